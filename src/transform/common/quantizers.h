// QuantizeLinear and DequantizeLinear with constant parameters, as they appear within a scalar body.
#pragma once

#include "transform/common/generic.h"

// convert(round_even(operand / step) + zero), or the reverse: (f32(operand) - zero) * step.
typedef struct {
  Scalar *operand;
  Scalar *steps;      // Of a quantiser: the quotient.
  double step, zero;  // The step is positive and moderate, and the zero point whole.
} Quantizer;

// The codes have at most 16 bits.
bool match_quantizer(Scalar *node, Quantizer *quantizer);
// The codes are bytes.
bool match_dequantizer(Scalar *node, Quantizer *quantizer);

bool is_power_of_two_step(double step);
bool is_whole_constant(const Scalar *scalar, double *value);
static inline bool is_byte(const Scalar *scalar) { return scalar->type == TYPE_U8 || scalar->type == TYPE_I8; }

enum { BYTE_VALUES = 256 };

// The bits of `function`, a byte that depends on nothing but the byte `code`, for all the bits that code may have.
void tabulate_function(Context *context, Scalar *function, Scalar *code, uint8_t table[BYTE_VALUES]);
bool table_is_identity(const uint8_t table[BYTE_VALUES]);
