#include "transform/affine.h"

Scalar *combine_optional(Context *context, ScalarOpcode opcode, Scalar *optional, Scalar *operand) {
  return optional ? scalar_binary(context, opcode, optional, operand) : operand;
}

bool can_join_weights(Context *context, const Scalar *weights, Scalar *part) {
  if (part->is_dynamic || part->has_accumulator || part->variables & ~weights->variables) return false;
  ScalarList reads = scalar_reads(context, part);
  FOR_EACH (read, reads) {
    if (!read_is_in_range(context, read)) return false;
  }
  return true;
}
