#include "transform/common/quantizers.h"

#include <math.h>

#include "ir/evaluate.h"

enum { MAX_QUANTIZED_BITS = 16 };

static bool is_constant_between(const Scalar *scalar, double low, double high, double *value) {
  if (scalar->opcode != SCALAR_CONSTANT) return false;
  double found = bits_to_double(scalar->type, scalar->bits);
  if (!(found >= low && found <= high)) return false;
  *value = found;
  return true;
}

bool is_whole_constant(const Scalar *scalar, double *value) {
  double found;
  if (!is_constant_between(scalar, INT16_MIN, UINT16_MAX, &found) || found != floor(found)) return false;
  *value = found;
  return true;
}

static bool has_step(const Scalar *node, ScalarOpcode opcode, double *step) {
  return node->opcode == opcode && is_constant_between(node->operands[1], 0x1p-60, 0x1p60, step);
}

bool is_power_of_two_step(double step) { return frexp(step, &(int){0}) == 0.5; }

bool match_quantizer(Scalar *node, Quantizer *quantizer) {
  if (node->opcode != SCALAR_CONVERT || !type_is_integer(node->type) || type_bits(node->type) > MAX_QUANTIZED_BITS)
    return false;
  *quantizer = (Quantizer){.step = 1};
  Scalar *x = node->operands[0];
  if (x->opcode == SCALAR_ADD && is_whole_constant(x->operands[1], &quantizer->zero)) x = x->operands[0];
  if (x->type != TYPE_F32 || x->opcode != SCALAR_ROUND_EVEN) return false;
  x = quantizer->steps = x->operands[0];
  // A division by a power of two has become a product.
  double factor;
  if (has_step(x, SCALAR_MULTIPLY, &factor) && is_power_of_two_step(factor)) {
    quantizer->step = 1 / factor;
    x = x->operands[0];
  } else if (has_step(x, SCALAR_DIVIDE, &quantizer->step)) {
    x = x->operands[0];
  }
  quantizer->operand = x;
  return true;
}

bool match_dequantizer(Scalar *node, Quantizer *quantizer) {
  *quantizer = (Quantizer){0};
  if (node->type != TYPE_F32 || !has_step(node, SCALAR_MULTIPLY, &quantizer->step)) return false;
  Scalar *x = node->operands[0];
  if (x->opcode == SCALAR_SUBTRACT && is_whole_constant(x->operands[1], &quantizer->zero)) x = x->operands[0];
  quantizer->operand = x->operands[0];
  return x->opcode == SCALAR_CONVERT && is_byte(quantizer->operand);
}

void tabulate_function(Context *context, Scalar *function, Scalar *code, uint8_t table[BYTE_VALUES]) {
  ScalarWalk walk = {0};
  map_put(&context->scratch, &walk.seen, code, code);
  LIST_PUSH(&context->scratch, &walk.nodes, code);
  walk_scalar(context, &walk, function);
  Map columns = {0};
  FOR_EACH (node, walk.nodes) {
    int count = node == code ? 0 : scalar_operand_count(node);
    const Bits *sources[3] = {0};
    for (int i = 0; i < count; i++) sources[i] = map_get(&columns, node->operands[i]);
    Bits *results = NEW_ARRAY(&context->scratch, Bits, BYTE_VALUES);
    for (Bits value = 0; value < BYTE_VALUES; value++) {
      Bits operands[3] = {0};
      for (int i = 0; i < count; i++) operands[i] = sources[i][value];
      results[value] = count ? scalar_evaluate(node->opcode, node->type, node->operands[count - 1]->type, operands)
                             : (node == code ? value : node->bits);
    }
    map_put(&context->scratch, &columns, node, results);
  }
  const Bits *wanted = map_get(&columns, function);
  for (int value = 0; value < BYTE_VALUES; value++) table[value] = (uint8_t)wanted[value];
}

bool table_is_identity(const uint8_t table[BYTE_VALUES]) {
  for (int value = 0; value < BYTE_VALUES; value++) {
    if (table[value] != value) return false;
  }
  return true;
}
