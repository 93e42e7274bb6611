#include "ops/gguf.h"

#include <string.h>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/quantization.h"

// One element of a block. Numbers in the decoders are offsets in bytes, unless they are named.
typedef struct {
  Builder *builder;
  Math real, whole;
  Value *bytes;
  Expr *start;     // Of the block within `bytes`.
  Expr *position;  // Of the element within the block.
} Element;

struct GgufFormat {
  const char *name;
  int element_count, size_bytes;
  Scalar *(*decode)(const Element *e);
};

// Fields of a few bits, from `offset` on. A `run` of bytes gives the lowest field of each, then the next field of each,
// and so on; then the next run follows.
typedef struct {
  int offset, bits, run;
} Planes;

static Expr *constant(const Element *e, int64_t value) { return expr_constant(e->real.context, value); }
static Expr *quotient(const Element *e, Expr *x, int n) { return expr_divide(e->real.context, x, constant(e, n)); }
static Expr *residue(const Element *e, Expr *x, int n) { return expr_modulo(e->real.context, x, constant(e, n)); }
// The number of the element's group, where groups have `size` elements.
static Expr *group(const Element *e, int size) { return quotient(e, e->position, size); }

static Scalar *real(const Element *e, Scalar *x) { return scalar_convert(e->real.context, TYPE_F32, x); }
static Scalar *whole(const Element *e, Scalar *x) { return scalar_convert(e->real.context, TYPE_I32, x); }

static Scalar *byte_at(const Element *e, int offset, Expr *index) {
  Context *context = e->real.context;
  Expr *at = expr_add(context, expr_offset(context, e->start, offset), index);
  return whole(e, scalar_read(context, e->bytes, &at));
}

static Scalar *signed_byte_at(const Element *e, int offset, Expr *index) {
  return scalar_convert(e->real.context, TYPE_I8, byte_at(e, offset, index));
}

// `high` above the lowest `bits` of `low`.
static Scalar *joined(const Element *e, Scalar *low, int bits, Scalar *high) {
  return either(e->whole, low, binary(e->whole, SCALAR_SHIFT_LEFT, high, number(e->whole, bits)));
}

static Scalar *float_at(const Element *e, int offset, ElementType type) {
  Context *context = e->real.context;
  Scalar *bits = number(e->whole, 0);
  for (int i = 0; i < type_bytes(type); i++) bits = joined(e, bits, 8 * i, byte_at(e, offset, constant(e, i)));
  return real(e, scalar_bitcast(context, type, scalar_convert(context, type == TYPE_F16 ? TYPE_I16 : TYPE_I32, bits)));
}

static Scalar *half_at(const Element *e, int offset) { return float_at(e, offset, TYPE_F16); }

static Scalar *bits_of(const Element *e, Scalar *x, Expr *first, int count) {
  Scalar *shifted = binary(e->whole, SCALAR_SHIFT_RIGHT, x, whole(e, scalar_index(e->real.context, first)));
  return both(e->whole, shifted, number(e->whole, (1 << count) - 1));
}

static Scalar *field(const Element *e, Planes planes, Expr *index) {
  Context *context = e->real.context;
  int per_byte = 8 / planes.bits;
  Expr *plane = quotient(e, index, planes.run);
  Expr *at =
      expr_add(context, expr_scale(context, quotient(e, plane, per_byte), planes.run), residue(e, index, planes.run));
  return bits_of(e, byte_at(e, planes.offset, at), expr_scale(context, residue(e, plane, per_byte), planes.bits),
                 planes.bits);
}

static Scalar *split_field(const Element *e, Planes low, Planes high, Expr *index) {
  return joined(e, field(e, low, index), low.bits, field(e, high, index));
}

static Scalar *code(const Element *e, Planes planes) { return field(e, planes, e->position); }
static Scalar *split_code(const Element *e, Planes low, Planes high) { return split_field(e, low, high, e->position); }

// scale * (x - zero_point)
static Scalar *scaled(const Element *e, Scalar *scale, Scalar *x, int zero_point) {
  return multiply(e->real, scale, real(e, plus(e->whole, whole(e, x), -zero_point)));
}

static Scalar *decode_q4_0(const Element *e) { return scaled(e, half_at(e, 0), code(e, (Planes){2, 4, 16}), 8); }

static Scalar *decode_q4_1(const Element *e) {
  return add(e->real, scaled(e, half_at(e, 0), code(e, (Planes){4, 4, 16}), 0), half_at(e, 2));
}

static Scalar *decode_q5_0(const Element *e) {
  return scaled(e, half_at(e, 0), split_code(e, (Planes){6, 4, 16}, (Planes){2, 1, 1}), 16);
}

static Scalar *decode_q5_1(const Element *e) {
  return add(e->real, scaled(e, half_at(e, 0), split_code(e, (Planes){8, 4, 16}, (Planes){4, 1, 1}), 0), half_at(e, 2));
}

static Scalar *decode_q8_0(const Element *e) { return scaled(e, half_at(e, 0), signed_byte_at(e, 2, e->position), 0); }
static Scalar *decode_q8_1(const Element *e) { return scaled(e, half_at(e, 0), signed_byte_at(e, 4, e->position), 0); }

static Scalar *decode_q8_k(const Element *e) {
  return scaled(e, float_at(e, 0, TYPE_F32), signed_byte_at(e, 4, e->position), 0);
}

// Each group has a scale and a minimum, which are multiples of the two halves at `offset`.
static Scalar *less_minimum(const Element *e, int offset, Scalar *scale, Scalar *minimum, Scalar *x) {
  return subtract(e->real, scaled(e, scaled(e, half_at(e, offset), scale, 0), x, 0),
                  scaled(e, half_at(e, offset + 2), minimum, 0));
}

static Scalar *decode_q2_k(const Element *e) {
  Scalar *pair = byte_at(e, 0, group(e, 16));
  return less_minimum(e, 80, bits_of(e, pair, constant(e, 0), 4), bits_of(e, pair, constant(e, 4), 4),
                      code(e, (Planes){16, 2, 32}));
}

static Scalar *decode_q3_k(const Element *e) {
  Scalar *scale = scaled(e, half_at(e, 108), split_field(e, (Planes){96, 4, 8}, (Planes){104, 2, 4}, group(e, 16)), 32);
  return scaled(e, scale, split_code(e, (Planes){32, 2, 32}, (Planes){0, 1, 32}), 4);
}

// The scale (0) or the minimum (1) of the group. The first four have the low six bits of a byte. The others have the
// rest of those bytes, above a nibble from further on.
static Scalar *six_bits(const Element *e, int which) {
  Context *context = e->real.context;
  Expr *slot = residue(e, group(e, 32), 4);
  Scalar *shared = byte_at(e, 4 + 4 * which, slot);
  Scalar *late =
      joined(e, bits_of(e, byte_at(e, 12, slot), constant(e, 4L * which), 4), 4, bits_of(e, shared, constant(e, 6), 2));
  return scalar_guard(context, expr_offset(context, group(e, 32), -4), late, bits_of(e, shared, constant(e, 0), 6));
}

static Scalar *decode_q4_k(const Element *e) {
  return less_minimum(e, 0, six_bits(e, 0), six_bits(e, 1), code(e, (Planes){16, 4, 32}));
}

static Scalar *decode_q5_k(const Element *e) {
  return less_minimum(e, 0, six_bits(e, 0), six_bits(e, 1), split_code(e, (Planes){48, 4, 32}, (Planes){16, 1, 32}));
}

static Scalar *decode_q6_k(const Element *e) {
  Scalar *scale = scaled(e, half_at(e, 208), signed_byte_at(e, 192, group(e, 16)), 0);
  return scaled(e, scale, split_code(e, (Planes){0, 4, 64}, (Planes){128, 2, 32}), 32);
}

static Scalar *scaled_level(const Element *e, Scalar *scale, const float *levels, Planes planes) {
  return multiply(e->real, scale, quantization_level(e->builder, levels, code(e, planes)));
}

static const float nonlinear_levels[LEVEL_COUNT] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                    1,    13,   25,  38,  53,  69,  89,  113};

static Scalar *decode_iq4_nl(const Element *e) {
  return scaled_level(e, half_at(e, 0), nonlinear_levels, (Planes){2, 4, 16});
}

static Scalar *decode_iq4_xs(const Element *e) {
  Scalar *scale = scaled(e, half_at(e, 0), split_field(e, (Planes){4, 4, 1}, (Planes){2, 2, 1}, group(e, 32)), 32);
  return scaled_level(e, scale, nonlinear_levels, (Planes){8, 4, 16});
}

// Twice the values of E2M1. They go with half the scale, which is finite even at the greatest exponent.
static const float doubled_levels[LEVEL_COUNT] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static Scalar *decode_mxfp4(const Element *e) {
  Scalar *exponent = scalar_convert(e->real.context, TYPE_I64, byte_at(e, 0, constant(e, 0)));
  Math m = {e->real.context, TYPE_F64};  // Where every such power of two is normal.
  FloatEncoding wide = type_info[m.type].encoding;
  Scalar *bits =
      binary(m, SCALAR_SHIFT_LEFT, add(m, exponent, integer(m, wide.bias - 128)), integer(m, wide.fraction_bits));
  return scaled_level(e, real(e, from_bits(m, bits)), doubled_levels, (Planes){1, 4, 16});
}

// The scale is an E4M3 without a sign. What would be NaN is 0, or with the spare bit set one more step.
static Scalar *decode_nvfp4(const Element *e) {
  Context *context = e->real.context;
  Scalar *byte = byte_at(e, 0, group(e, 16));
  Scalar *bits = scalar_convert(context, TYPE_U8, bits_of(e, byte, constant(e, 0), 7));
  Scalar *scale = real(e, scalar_bitcast(context, TYPE_F8E4M3FN, bits));
  scale = except(e->real, equals(e->whole, byte, 0x7f), 0, except(e->real, equals(e->whole, byte, 0xff), 480, scale));
  return scaled_level(e, times(e->real, scale, 0.5), doubled_levels, (Planes){4, 4, 8});
}

// A byte is a fraction of 256, whose leading digits in base 3 are the codes. `first` is the run's first element.
static Scalar *ternary_digit(const Element *e, int offset, int run, int first) {
  Context *context = e->real.context;
  Math m = e->whole;
  Expr *index = expr_offset(context, e->position, -first);
  Scalar *powers[] = {number(m, 1), number(m, 3), number(m, 9), number(m, 27), number(m, 81)};
  Scalar *power = scalar_choose(context, quotient(e, index, run), COUNT_OF(powers), powers);
  Scalar *fraction = bits_of(e, multiply(m, byte_at(e, offset, residue(e, index, run)), power), constant(e, 0), 8);
  return bits_of(e, times(m, fraction, 3), constant(e, 8), 2);
}

static Scalar *decode_tq1_0(const Element *e) {
  Context *context = e->real.context;
  Scalar *late = scalar_guard(context, expr_offset(context, e->position, -240), ternary_digit(e, 48, 4, 240),
                              ternary_digit(e, 32, 16, 160));
  return scaled(e, half_at(e, 52),
                scalar_guard(context, expr_offset(context, e->position, -160), late, ternary_digit(e, 0, 32, 0)), 1);
}

static Scalar *decode_tq2_0(const Element *e) { return scaled(e, half_at(e, 64), code(e, (Planes){0, 2, 32}), 1); }
static Scalar *decode_q2_0(const Element *e) { return scaled(e, half_at(e, 0), code(e, (Planes){2, 2, 1}), 1); }

static Scalar *decode_q1_0(const Element *e) {
  return scaled(e, half_at(e, 0), times(e->whole, code(e, (Planes){2, 1, 1}), 2), 1);
}

static const GgufFormat formats[] = {
    {"iq4_nl", 32, 18, decode_iq4_nl}, {"iq4_xs", 256, 136, decode_iq4_xs}, {"mxfp4", 32, 17, decode_mxfp4},
    {"nvfp4", 64, 36, decode_nvfp4},   {"q1_0", 128, 18, decode_q1_0},      {"q2_0", 64, 18, decode_q2_0},
    {"q2_k", 256, 84, decode_q2_k},    {"q3_k", 256, 110, decode_q3_k},     {"q4_0", 32, 18, decode_q4_0},
    {"q4_1", 32, 20, decode_q4_1},     {"q4_k", 256, 144, decode_q4_k},     {"q5_0", 32, 22, decode_q5_0},
    {"q5_1", 32, 24, decode_q5_1},     {"q5_k", 256, 176, decode_q5_k},     {"q6_k", 256, 210, decode_q6_k},
    {"q8_0", 32, 34, decode_q8_0},     {"q8_1", 32, 36, decode_q8_1},       {"q8_k", 256, 292, decode_q8_k},
    {"tq1_0", 256, 54, decode_tq1_0},  {"tq2_0", 256, 66, decode_tq2_0},
};

const GgufFormat *gguf_format_find(const char *name) {
  for (int i = 0; i < COUNT_OF(formats); i++) {
    if (!strcmp(formats[i].name, name)) return &formats[i];
  }
  return NULL;
}

Value *tensor_decode_gguf(Builder *builder, Value *bytes, const GgufFormat *format, const Shape *shape,
                          ElementType type) {
  Context *context = builder->context;
  Element e = {.builder = builder, .real = {context, TYPE_F32}, .whole = {context, TYPE_I32}, .bytes = bytes};
  int last = shape->rank - 1;
  if (!check_shape(builder, shape) ||
      !require_that(builder, expr_scale(context, residue(&e, shape->extents[last], format->element_count), -1),
                    "expected rows of whole blocks of %d elements, found shape %s", format->element_count,
                    describe_shape(context, shape))) {
    return NULL;
  }
  Shape blocks = quantization_blocks(context, shape, last, format->element_count);
  Shape stored = {1, {expr_scale(context, shape_element_count(context, &blocks), format->size_bytes)}};
  if (!check_extents(builder, "the packed bytes", &bytes->shape, &stored)) return NULL;
  Expr **indices = shape_variables(context, shape);
  e.position = residue(&e, indices[last], format->element_count);
  indices[last] = quotient(&e, indices[last], format->element_count);
  e.start = expr_scale(context, shape_linearize(context, &blocks, indices), format->size_bytes);
  return build_map(builder, shape, scalar_convert(context, type, format->decode(&e)));
}
