#include "transform/common/integer_operand.h"

#include "transform/common/contraction.h"
#include "transform/common/outline.h"

bool is_fixed_along_sum(Context *context, const Op *generic, Scalar *part) {
  return !(part->variables >> generic->domain.parallel_count) && reads_are_in_range(context, part);
}

static Scalar *code_within(Scalar *widened) {
  Scalar *code = widened->opcode == SCALAR_CONVERT ? widened->operands[0] : NULL;
  return code && type_is_integer(code->type) && type_bytes(code->type) == 1 ? code : NULL;
}

// `widened` in `type`, if that loses nothing.
static Scalar *narrow_zero_point(Context *context, Scalar *widened, ElementType type) {
  Scalar *narrow = widened->opcode == SCALAR_CONSTANT ? scalar_convert(context, type, widened) : code_within(widened);
  return narrow && narrow->type == type && scalar_convert(context, widened->type, narrow) == widened ? narrow : NULL;
}

bool match_integer_operand(Context *context, const Op *generic, Scalar *operand, IntegerOperand *match) {
  if (operand->opcode == SCALAR_GUARD) {
    int padded = operand->operands[1] == scalar_bits(context, operand->type, 0);
    if (operand->operands[padded] != scalar_bits(context, operand->type, 0) ||
        !match_integer_operand(context, generic, operand->operands[!padded], match))
      return false;
    Scalar *sides[2] = {match->code, match->code};
    sides[padded] = match->zero_point;
    match->code = scalar_guard(context, operand->expr, sides[0], sides[1]);
    return true;
  }
  bool is_shifted = operand->opcode == SCALAR_SUBTRACT;
  match->code = code_within(is_shifted ? operand->operands[0] : operand);
  if (!match->code) return false;
  match->zero_point = is_shifted ? narrow_zero_point(context, operand->operands[1], match->code->type)
                                 : scalar_bits(context, match->code->type, 0);
  return match->zero_point && is_fixed_along_sum(context, generic, match->zero_point);
}

bool match_integer_product(Context *context, const Op *generic, Scalar *operands[2], IntegerOperand matches[2]) {
  return match_contraction(generic, operands) && operands[0]->type == TYPE_I32 &&
         match_integer_operand(context, generic, operands[0], &matches[0]) &&
         match_integer_operand(context, generic, operands[1], &matches[1]);
}

// -factor * sum(part)
static Scalar *correction(Builder *builder, const Op *op, Scalar *factor, Scalar *part, bool stores_term) {
  Context *context = builder->context;
  factor = scalar_unary(context, SCALAR_NEGATE, scalar_convert(context, TYPE_I32, factor));
  if (factor == scalar_bits(context, TYPE_I32, 0)) return factor;
  Scalar *term = scalar_binary(context, SCALAR_MULTIPLY,
                               outline_sum(builder, op, scalar_convert(context, TYPE_I32, part)), factor);
  bool is_no_larger = term->variables == (part->variables & term->variables);
  return is_no_larger && (stores_term || !term->is_dynamic) ? outline(builder, op, term, 0) : term;
}

void subtract_zero_points(Builder *builder, Op *generic, Scalar *za, Scalar *a_less_za, IntegerOperand b,
                          bool stores_terms) {
  Context *context = builder->context;
  Scalar *by_column = correction(builder, generic, za, b.code, stores_terms);
  Scalar *by_row = correction(builder, generic, b.zero_point, a_less_za, stores_terms);
  Scalar **initial = &generic->accumulators.items[0].initial;
  *initial = scalar_binary(context, SCALAR_ADD, *initial, scalar_binary(context, SCALAR_ADD, by_column, by_row));
}
