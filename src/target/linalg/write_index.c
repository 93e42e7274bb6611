// Index expressions, as arithmetic on `index` values and as the results of affine maps.
#include <inttypes.h>

#include "target/linalg/writer.h"

static Ssa write_index_constant(Writer *writer, int64_t value) {
  return write_index(writer, expr_constant(writer->context, value));
}

static Ssa write_sum(Writer *writer, const Expr *sum) {
  Ssa total = {0};
  for (int i = 0; i < sum->count; i++) {
    Ssa term = write_index(writer, sum->operands[i]);
    bool subtracts = total.name && sum->coefficients[i] == -1;
    if (!subtracts && sum->coefficients[i] != 1) {
      term = write_binary(writer, "arith.muli", term, write_index_constant(writer, sum->coefficients[i]));
    }
    total = total.name ? write_binary(writer, subtracts ? "arith.subi" : "arith.addi", total, term) : term;
  }
  return sum->value ? write_binary(writer, "arith.addi", total, write_index_constant(writer, sum->value)) : total;
}

static Ssa write_chain(Writer *writer, const char *op, const Expr *expr) {
  Ssa result = write_index(writer, expr->operands[0]);
  for (int i = 1; i < expr->count; i++)
    result = write_binary(writer, op, result, write_index(writer, expr->operands[i]));
  return result;
}

static Ssa write_quotient(Writer *writer, Expr *dividend, Expr *divisor) {
  Ssa left = write_index(writer, dividend), right = write_index(writer, divisor);
  // Not through expr_max, whose proofs take loops to be non-empty and divisors to be positive.
  if (divisor->bounds.min < 1) right = write_binary(writer, "arith.maxsi", right, write_index_constant(writer, 1));
  return write_binary(writer, dividend->bounds.min >= 0 ? "arith.divsi" : "arith.floordivsi", left, right);
}

static Ssa write_data(Writer *writer, const Expr *data) {
  Ssa index = write_cast(writer, "arith.index_cast", write_scalar(writer, data->data), "index");
  Ssa last = write_index(writer, expr_offset(writer->context, data->operands[0], -1));
  index = write_binary(writer, "arith.minsi", index, last);
  return write_binary(writer, "arith.maxsi", index, write_index_constant(writer, 0));
}

static Ssa write_choice(Writer *writer, const Expr *select) {
  Ssa holds = write_condition(writer, select->operands[0]);
  SsaList sides = write_indices(writer, 2, select->operands + 1);
  return write_select(writer, holds, sides.items[0], sides.items[1]);
}

static Ssa write_new_index(Writer *writer, const Expr *expr) {
  switch (expr->kind) {
    case EXPR_CONSTANT: return write_op(writer, "index", "arith.constant %" PRId64 " : index", expr->value);
    // The variables of scf loops are bound where those begin, as are all symbols.
    case EXPR_VARIABLE: return write_op(writer, "index", "linalg.index %" PRId64 " : index", expr->value);
    case EXPR_SUM: return write_sum(writer, expr);
    case EXPR_PRODUCT: return write_chain(writer, "arith.muli", expr);
    case EXPR_DIVIDE: return write_quotient(writer, expr->operands[0], expr->operands[1]);
    case EXPR_AND: return write_chain(writer, "arith.andi", expr);
    case EXPR_XOR: return write_chain(writer, "arith.xori", expr);
    case EXPR_MIN: return write_chain(writer, "arith.minsi", expr);
    case EXPR_MAX: return write_chain(writer, "arith.maxsi", expr);
    case EXPR_SELECT: return write_choice(writer, expr);
    case EXPR_DATA: return write_data(writer, expr);
    case EXPR_SYMBOL: break;
  }
  __builtin_unreachable();
}

Ssa write_index(Writer *writer, Expr *expr) {
  Ssa value = find_node(writer, expr);
  if (!value.name) bind_node(writer, expr, value = write_new_index(writer, expr));
  return value;
}

SsaList write_indices(Writer *writer, int count, Expr *const *exprs) {
  SsaList values = {NEW_ARRAY(writer->arena, Ssa, count), count, count};
  for (int i = 0; i < count; i++) values.items[i] = write_index(writer, exprs[i]);
  return values;
}

const char *write_mixed_indices(Writer *writer, int count, Expr *const *exprs) {
  Text list = {.arena = writer->arena};
  for (int i = 0; i < count; i++) {
    separate_item(&list);
    text_print(&list, "%s",
               expr_is_constant(exprs[i]) ? spell_affine(writer, exprs[i]) : write_index(writer, exprs[i]).name);
  }
  return text_string(&list);
}

Ssa write_condition(Writer *writer, Expr *condition) {
  // data(convert(truth), 2) - 1 >= 0 is the truth itself.
  const Scalar *data = condition->kind == EXPR_SUM ? condition->operands[0]->data : NULL;
  if (data && data->opcode == SCALAR_CONVERT && data->operands[0]->type == TYPE_BOOL &&
      condition == expr_condition_true(writer->context, data->operands[0])) {
    return write_scalar(writer, data->operands[0]);
  }
  Ssa value = write_index(writer, condition);
  return write_comparison(writer, "cmpi sge", value, write_index_constant(writer, 0));
}

static const char *spell_affine_sum(Writer *writer, const Expr *sum) {
  Text text = {.arena = writer->arena};
  for (int i = 0; i < sum->count; i++) {
    const char *term = spell_affine(writer, sum->operands[i]);
    if (!term) return NULL;
    text_print(&text, "%s%s", i ? " + " : "", term);
    if (sum->coefficients[i] != 1) text_print(&text, " * %" PRId64, sum->coefficients[i]);
  }
  if (sum->value) text_print(&text, " + %" PRId64, sum->value);
  return text_string(&text);
}

const char *spell_affine(Writer *writer, const Expr *expr) {
  if (expr_is_constant(expr)) return arena_format(writer->arena, "%" PRId64, expr->value);
  if (expr->kind == EXPR_VARIABLE) return arena_format(writer->arena, "d%" PRId64, expr->value);
  if (expr->kind == EXPR_SUM) return spell_affine_sum(writer, expr);
  if (expr->kind != EXPR_DIVIDE || !expr_is_constant(expr->operands[1])) return NULL;
  const char *dividend = spell_affine(writer, expr->operands[0]);
  if (!dividend) return NULL;
  const char *divisor = spell_affine(writer, expr->operands[1]);
  if (expr->operands[0]->kind == EXPR_SUM) return arena_format(writer->arena, "(%s) floordiv %s", dividend, divisor);
  return arena_format(writer->arena, "%s floordiv %s", dividend, divisor);
}
