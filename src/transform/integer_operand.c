#include "transform/integer_operand.h"

bool is_fixed_along_sum(Context *context, const Op *generic, Scalar *part) {
  if (part->variables >> generic->domain.parallel_count) return false;
  ScalarList reads = scalar_reads(context, part);
  FOR_EACH (read, reads) {
    if (!read_is_in_range(context, read)) return false;
  }
  return true;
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
