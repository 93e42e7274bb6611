// Index expressions, conditions and addresses, each hoisted as far out as its variables allow. None of them can trap,
// so it does not matter whether the loops that they leave ever run.
#include "ir/polynomial.h"
#include "support/integers.h"
#include "target/llvm/emitter.h"

static int level_of(const Emitter *emitter, const Expr *expr) {
  if (expr->has_data) return emitter->depth;
  VariableSet loops = (expr->variables & ~variable_bit(LANE_VARIABLE)) >> emitter->task_variables;
  return loops ? highest_bit(loops) + 1 : 0;
}

static Scope *scope_of(Emitter *emitter, const Expr *expr) {
  return expr->has_data ? &emitter->statement : &emitter->scopes[level_of(emitter, expr)];
}

// Gives the level that was left.
static int move_to_level(Emitter *emitter, int level) {
  int left = emitter->level;
  emitter->level = level;
  if (level == emitter->depth) {
    LLVMPositionBuilderAtEnd(emitter->builder, emitter->block);
  } else {
    LLVMPositionBuilderBefore(emitter->builder, LLVMGetBasicBlockTerminator(emitter->scopes[level].before_inner));
  }
  return left;
}

typedef LLVMValueRef IndexBuilder(Emitter *emitter, Expr *expr, void *subject);

static LLVMValueRef emit_once(Emitter *emitter, Map *done, Expr *expr, IndexBuilder *build, void *subject) {
  LLVMValueRef value = map_get(done, expr);
  if (value) return value;
  int left = move_to_level(emitter, level_of(emitter, expr));
  value = build(emitter, expr, subject);
  move_to_level(emitter, left);
  map_put(&emitter->context->scratch, done, expr, value);
  return value;
}

Expr *lane_terms(Context *context, Expr *expr) {
  Expr *terms = expr_constant(context, 0);
  for (int i = 0; expr_uses(expr, LANE_VARIABLE) && i < expr_term_count(expr) - 1; i++) {
    Term term = expr_term(expr, i);
    if (expr_uses(term.monomial, LANE_VARIABLE)) terms = expr_add(context, terms, term_to_expr(context, term));
  }
  return terms;
}

// The part of a sum to add last: its constant, else its lanes, else the terms of its innermost loop.
static Expr *last_part(const Emitter *emitter, Expr *expr) {
  Context *context = emitter->context;
  if (expr_constant_term(expr)) return expr_constant(context, expr_constant_term(expr));
  Expr *part = lane_terms(context, expr);
  if (!expr_is(part, 0) && part != expr) return part;
  part = expr_constant(context, 0);
  for (int i = 0; i < expr_term_count(expr) - 1; i++) {
    Term term = expr_term(expr, i);
    if (level_of(emitter, term.monomial) == level_of(emitter, expr))
      part = expr_add(context, part, term_to_expr(context, term));
  }
  return part;
}

static LLVMValueRef build_binary(Emitter *emitter, LLVMOpcode opcode, LLVMValueRef left, LLVMValueRef right) {
  LLVMValueRef operands[] = {left, right};
  match_lanes(emitter, 2, operands);
  return LLVMBuildBinOp(emitter->builder, opcode, operands[0], operands[1], "");
}

static LLVMValueRef build_sum(Emitter *emitter, Expr *sum) {
  Context *context = emitter->context;
  if (sum->count == 1 && !sum->value) {
    return build_binary(emitter, LLVMMul, emit_index(emitter, sum->operands[0]),
                        emit_index(emitter, expr_constant(context, sum->coefficients[0])));
  }
  Expr *last = last_part(emitter, sum);
  if (last == sum) last = term_to_expr(context, expr_term(sum, sum->count - 1));
  LLVMValueRef rest = emit_index(emitter, expr_subtract(context, sum, last));
  return build_binary(emitter, LLVMAdd, rest, emit_index(emitter, last));
}

static LLVMValueRef build_product(Emitter *emitter, Expr *product) {
  Expr *innermost = product->operands[0];
  for (int i = 1; i < product->count; i++) {
    if (level_of(emitter, product->operands[i]) > level_of(emitter, innermost)) innermost = product->operands[i];
  }
  LLVMValueRef rest = emit_index(emitter, expr_divisible_part(emitter->context, product, (Term){1, innermost}));
  return build_binary(emitter, LLVMMul, rest, emit_index(emitter, innermost));
}

static LLVMValueRef resize(Emitter *emitter, LLVMValueRef value, unsigned bits) {
  LLVMTypeRef type = with_lanes(LLVMIntTypeInContext(emitter->llvm, bits), lanes_of(value));
  return LLVMBuildIntCast2(emitter->builder, value, type, false, "");
}

static LLVMValueRef build_quotient(Emitter *emitter, Expr *quotient) {
  Context *context = emitter->context;
  Expr *dividend = quotient->operands[0],
       *divisor = expr_max(context, quotient->operands[1], expr_constant(context, 1));
  LLVMValueRef value = emit_index(emitter, dividend), by = emit_index(emitter, divisor);
  if (!expr_always_holds(context, dividend)) {
    // For x < 0, floor(x / n) is ~(~x / n).
    LLVMValueRef sign = LLVMBuildAShr(emitter->builder, value, constant_like(emitter, value, 63), "");
    return build_binary(emitter, LLVMXor,
                        build_binary(emitter, LLVMUDiv, build_binary(emitter, LLVMXor, value, sign), by), sign);
  }
  unsigned bits =
      dividend->bounds.max <= INT32_MAX && divisor->bounds.max <= INT32_MAX && (lanes_of(value) || emitter->is_gpu)
          ? 32
          : 64;
  return resize(emitter, build_binary(emitter, LLVMUDiv, resize(emitter, value, bits), resize(emitter, by, bits)), 64);
}

static LLVMValueRef lane_numbers(LLVMTypeRef type, int64_t lanes, int64_t factor) {
  LLVMValueRef numbers[lanes];
  for (int64_t i = 0; i < lanes; i++) numbers[i] = LLVMConstInt(type, (uint64_t)(i * factor), true);
  return LLVMConstVector(numbers, (unsigned)lanes);
}

static LLVMValueRef build_clamp(Emitter *emitter, LLVMValueRef value, int64_t low, LLVMValueRef high) {
  value = call_uniform(emitter, "llvm.smin", 2, (LLVMValueRef[]){value, high});
  return call_uniform(emitter, "llvm.smax", 2, (LLVMValueRef[]){value, constant_like(emitter, value, low)});
}

static LLVMValueRef build_index(Emitter *emitter, Expr *expr, void *subject) {
  (void)subject;
  LLVMValueRef first, second;
  switch (expr->kind) {
    case EXPR_CONSTANT: return LLVMConstInt(emitter->index_type, (uint64_t)expr->value, true);
    case EXPR_SYMBOL: return map_get(&emitter->symbols, expr);
    case EXPR_VARIABLE: return lane_numbers(emitter->index_type, expr->operands[0]->value, 1);
    case EXPR_SUM: return build_sum(emitter, expr);
    case EXPR_PRODUCT: return build_product(emitter, expr);
    case EXPR_DIVIDE: return build_quotient(emitter, expr);
    case EXPR_DATA:
      first = emit_scalar(emitter, expr->data);
      return build_clamp(emitter, first, 0, emit_index(emitter, expr_offset(emitter->context, expr->operands[0], -1)));
    default: break;
  }
  first = emit_index(emitter, expr->operands[expr->count - 2]);
  second = emit_index(emitter, expr->operands[expr->count - 1]);
  if (expr->kind == EXPR_AND || expr->kind == EXPR_XOR)
    return build_binary(emitter, expr->kind == EXPR_AND ? LLVMAnd : LLVMXor, first, second);
  if (expr->kind == EXPR_SELECT)
    return build_select(emitter, emit_condition(emitter, expr->operands[0]), first, second);
  return call_uniform(emitter, expr->kind == EXPR_MIN ? "llvm.smin" : "llvm.smax", 2, (LLVMValueRef[]){first, second});
}

LLVMValueRef emit_index(Emitter *emitter, Expr *expr) {
  if (expr->kind == EXPR_VARIABLE && expr->value != LANE_VARIABLE) return emitter->variables[expr->value];
  return emit_once(emitter, &scope_of(emitter, expr)->indices, expr, build_index, NULL);
}

// base + stride * lane >= 0, compared in 32 bits, which is the width of most masks.
static LLVMValueRef build_lane_condition(Emitter *emitter, Expr *base, Term lanes) {
  int64_t count = lanes.monomial->operands[0]->value,
          reach = count * (lanes.coefficient < 0 ? -lanes.coefficient : lanes.coefficient);
  LLVMValueRef value = emit_index(emitter, base);
  if (base->bounds.min < INT32_MIN || base->bounds.max > INT32_MAX)
    value = build_clamp(emitter, value, -reach, constant_like(emitter, value, reach));
  LLVMValueRef limits = lane_numbers(LLVMInt32TypeInContext(emitter->llvm), count, -lanes.coefficient);
  return LLVMBuildICmp(emitter->builder, LLVMIntSGE, splat(emitter, resize(emitter, value, 32), (unsigned)count),
                       limits, "");
}

static bool fits_word(Context *context, Expr *expr) {
  return expr_always_holds(context, expr_offset(context, expr, INT32_MAX)) &&
         expr_always_holds(context, expr_subtract(context, expr_constant(context, INT32_MAX), expr));
}

// Within a loop a GPU compares the terms that change with those that do not, in 32 bits if it can: one instruction.
static LLVMValueRef build_loop_condition(Emitter *emitter, Expr *expr) {
  Context *context = emitter->context;
  Expr *moving = expr_scale(context, last_part(emitter, expr_offset(context, expr, -expr_constant_term(expr))), -1);
  Expr *fixed = expr_add(context, expr, moving);
  unsigned bits = fits_word(context, fixed) && fits_word(context, moving) ? 32 : 64;
  // Conditions that differ by constants would each keep two registers, where they can share one sum.
  if (bits == 64) {
    moving = expr_constant(context, -expr_constant_term(expr));
    fixed = expr_add(context, expr, moving);
  }
  LLVMValueRef left = resize(emitter, emit_index(emitter, fixed), bits);
  return LLVMBuildICmp(emitter->builder, LLVMIntSGE, left, resize(emitter, emit_index(emitter, moving), bits), "");
}

static LLVMValueRef build_condition(Emitter *emitter, Expr *expr, void *subject) {
  (void)subject;
  if (expr->kind == EXPR_MIN || expr->kind == EXPR_MAX) {
    LLVMValueRef first = emit_condition(emitter, expr->operands[0]);
    return build_binary(emitter, expr->kind == EXPR_MIN ? LLVMAnd : LLVMOr, first,
                        emit_condition(emitter, expr->operands[1]));
  }
  Expr *truth = expr_offset(emitter->context, expr, 1);
  if (truth->kind == EXPR_DATA && truth->data->opcode == SCALAR_CONVERT &&
      truth->data->operands[0]->type == TYPE_BOOL && expr_is(truth->operands[0], 2)) {
    return emit_scalar(emitter, truth->data->operands[0]);
  }
  Expr *lanes = lane_terms(emitter->context, expr);
  Term term = expr_term(lanes, 0);
  if (!emitter->is_gpu && expr_term_count(lanes) == 2 && term.monomial->kind == EXPR_VARIABLE &&
      term.coefficient > -INT16_MAX && term.coefficient < INT16_MAX) {
    return build_lane_condition(emitter, expr_subtract(emitter->context, expr, lanes), term);
  }
  if (emitter->is_gpu && expr_is(lanes, 0) && !expr->has_data && level_of(emitter, expr) &&
      expr->magnitude <= MAX_EXTENT)
    return build_loop_condition(emitter, expr);
  LLVMValueRef value = emit_index(emitter, expr);
  return LLVMBuildICmp(emitter->builder, LLVMIntSGE, value, constant_like(emitter, value, 0), "");
}

LLVMValueRef emit_condition(Emitter *emitter, Expr *expr) {
  return emit_once(emitter, &scope_of(emitter, expr)->conditions, expr, build_condition, NULL);
}

static LLVMValueRef build_address(Emitter *emitter, Expr *offset, void *buffer) {
  Expr *last = last_part(emitter, offset);
  LLVMValueRef base = emit_address(emitter, buffer, expr_subtract(emitter->context, offset, last)),
               step = emit_index(emitter, last);
  LLVMTypeRef type = LLVMIntTypeInContext(emitter->llvm, 8 * (unsigned)type_bytes(((Value *)buffer)->type));
  LLVMValueRef address = LLVMBuildGEP2(emitter->builder, type, base, &step, 1, "");
  // LLVM's strength reduction would spend a third of compiling on ways to regroup the terms of a hoisted address, so it
  // is shown none. Only within a reduction, whose loops may be short, does it gain anything.
  bool is_settled =
      !emitter->is_gpu && emitter->level < emitter->depth && !emitter->scopes[emitter->level].carries_registers;
  return is_settled ? LLVMBuildFreeze(emitter->builder, address, "") : address;
}

LLVMValueRef emit_address(Emitter *emitter, Value *buffer, Expr *offset) {
  if (expr_is(offset, 0)) return map_get(&emitter->buffers, buffer);
  // A constant is added where it is used, as part of the instruction.
  if (expr_constant_term(offset)) return build_address(emitter, offset, buffer);
  Map *buffers = &scope_of(emitter, offset)->addresses, *done = map_get(buffers, buffer);
  if (!done) {
    done = NEW(&emitter->context->scratch, Map);
    map_put(&emitter->context->scratch, buffers, buffer, done);
  }
  return emit_once(emitter, done, offset, build_address, buffer);
}
