#include "target/pim/lower/quantized.h"

#include <math.h>

#include "target/pim/lower/access.h"
#include "target/pim/lower/constants.h"

// TOSA's double rounding chooses between two constants, on either side of a half.
static Scalar *mean_rounding(Context *context, Scalar *rounding) {
  if (is_constant(rounding)) return scalar_convert(context, TYPE_F64, rounding);
  if (rounding->opcode != SCALAR_SELECT || !is_constant(rounding->operands[1]) || !is_constant(rounding->operands[2]))
    return NULL;
  Scalar *total = scalar_binary(context, SCALAR_ADD, rounding->operands[1], rounding->operands[2]);
  return scalar_binary(context, SCALAR_MULTIPLY, scalar_convert(context, TYPE_F64, total),
                       scalar_number(context, TYPE_F64, 0.5));
}

bool match_rescaling(Context *context, Scalar *node, Rescaling *rescaling) {
  if (node->opcode != SCALAR_SHIFT_RIGHT || node->type != TYPE_I64 || !is_constant(node->operands[1]) ||
      node->operands[0]->opcode != SCALAR_ADD) {
    return false;
  }
  Scalar *const *terms = node->operands[0]->operands, *rounding = mean_rounding(context, terms[1]);
  if (terms[0]->opcode != SCALAR_MULTIPLY || !rounding) return false;
  Scalar *factor = scalar_binary(context, SCALAR_POWER, scalar_number(context, TYPE_F64, 0.5),
                                 scalar_convert(context, TYPE_F64, node->operands[1]));
  // The shift rounds down, which loses a half on average.
  *rescaling =
      (Rescaling){terms[0], factor, scalar_fma(context, rounding, factor, scalar_number(context, TYPE_F64, -0.5))};
  return true;
}

static double lowest_of(ElementType type) { return bits_to_double(type, bits_lowest(type)); }
static double highest_of(ElementType type) { return bits_to_double(type, bits_highest(type)); }

Scalar *unrounded_quantization(Context *context, Scalar *node) {
  if (node->opcode != SCALAR_CONVERT || !type_is_integer(node->type) || type_bytes(node->type) > 2) return NULL;
  Scalar *value = node->operands[0];
  Scalar *rounded = value->opcode == SCALAR_ADD && is_constant(value->operands[1]) ? value->operands[0] : value;
  if (rounded->opcode != SCALAR_ROUND_EVEN) return NULL;
  value = scalar_replace(context, value, rounded, rounded->operands[0]);
  value = scalar_binary(context, SCALAR_MAX, value, scalar_number(context, value->type, lowest_of(node->type)));
  return scalar_binary(context, SCALAR_MIN, value, scalar_number(context, value->type, highest_of(node->type)));
}

bool is_safe_narrowing(Context *context, Scalar *node) {
  if (node->opcode != SCALAR_CONVERT || !type_is_integer(node->type) || !type_is_integer(node->operands[0]->type))
    return false;
  Scalar *inner = node->operands[0];
  // TOSA leaves a rescaling undefined unless its result fits.
  if (node->type == TYPE_I32 && match_rescaling(context, inner, &(Rescaling){0})) return true;
  bool has_floor = false, has_ceiling = false;
  for (; inner->opcode == SCALAR_MIN || inner->opcode == SCALAR_MAX; inner = inner->operands[0]) {
    double bound = constant_value(inner->operands[1]);
    if (!(bound >= lowest_of(node->type) && bound <= highest_of(node->type))) break;
    *(inner->opcode == SCALAR_MAX ? &has_floor : &has_ceiling) = true;
  }
  return has_floor && has_ceiling;
}

double quantization_step(const Lowering *lowering, const Layer *layer, const Scalar *node) {
  if (type_is_integer(node->type) && type_bytes(node->type) == 1) return 1;
  if (node->opcode == SCALAR_ACCUMULATOR) return layer->kind == LAYER_MAX_POOL ? view_scale(&layer->input) : 0;
  if (node->opcode == SCALAR_READ) {
    const Placement *placement = map_get(&lowering->placements, node->tensor);
    if (!placement) return 0;
    View view = view_of_sources(&lowering->context->scratch, placement->frame.sizes[AXIS_CHANNEL], placement->sources);
    return view_scale(&view);
  }
  if (is_plain_conversion(node)) return quantization_step(lowering, layer, node->operands[0]);
  double constant = scalar_operand_count(node) == 2 ? constant_value(node->operands[1]) : NAN;
  if (!isfinite(constant) || node->opcode == SCALAR_GUARD) return 0;
  double step = quantization_step(lowering, layer, node->operands[0]);
  if (node->opcode == SCALAR_MULTIPLY) return step * fabs(constant);
  bool keeps_step = node->opcode == SCALAR_ADD || node->opcode == SCALAR_SUBTRACT || node->opcode == SCALAR_MAX ||
                    node->opcode == SCALAR_MIN;
  return keeps_step && step > 0 && fmod(constant, step) == 0 ? step : 0;
}
