#include "transform/simplify/affine.h"

Scalar *combine_optional(Context *context, ScalarOpcode opcode, Scalar *optional, Scalar *operand) {
  return optional ? scalar_binary(context, opcode, optional, operand) : operand;
}

bool can_join_weights(Context *context, const Scalar *weights, Scalar *part) {
  return !part->is_dynamic && !part->has_accumulator && !(part->variables & ~weights->variables) &&
         reads_are_in_range(context, part);
}
