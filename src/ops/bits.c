#include "ops/bits.h"

#include "ops/arithmetic.h"
#include "ops/check.h"

ElementType integer_type_of(TypeKind kind, int bits) {
  ElementType type = 0;
  while (type < TYPE_COUNT && (type_info[type].kind != kind || type_bits(type) != bits)) type++;
  return type;
}

// In the unsigned type whose bytes hold the bits of `type`.
static Math storage_math(Context *context, ElementType type) {
  return (Math){context, integer_type_of(KIND_UNSIGNED, 8 * type_bytes(type))};
}

static Scalar *reinterpret(Context *context, ElementType type, Scalar *x) {
  return type == TYPE_BOOL || x->type == TYPE_BOOL ? scalar_convert(context, type, x)
                                                   : scalar_bitcast(context, type, x);
}

static Scalar *pattern(Math m, Bits bits) { return scalar_bits(m.context, m.type, bits & type_mask(m.type)); }
static Scalar *masked(Math m, Scalar *x, Bits mask) { return both(m, x, pattern(m, mask)); }
static Scalar *has_any(Math m, Scalar *x, Bits mask) {
  return scalar_convert(m.context, TYPE_BOOL, masked(m, x, mask));
}
static Scalar *shifted(Math m, ScalarOpcode opcode, Scalar *x, int count) {
  return count ? binary(m, opcode, x, number(m, count)) : x;
}

Scalar *total_order_key(Context *context, Scalar *x) {
  if (x->type == TYPE_BOOL) return scalar_convert(context, TYPE_U8, x);
  if (!type_is_float(x->type)) return x;
  Math m = storage_math(context, x->type);
  Bits sign = float_landmarks(x->type).sign;
  Scalar *bits = reinterpret(context, m.type, x);
  return binary(m, SCALAR_XOR, bits,
                choose(m, has_any(m, bits, sign), pattern(m, type_mask(x->type)), pattern(m, sign)));
}

// Equal numbers differ at most in their sign bits.
Scalar *float_extremum(Context *context, ScalarOpcode opcode, Scalar *x, Scalar *y) {
  Math m = storage_math(context, x->type);
  Scalar *merged = binary(m, opcode == SCALAR_MAX ? SCALAR_AND : SCALAR_OR, reinterpret(context, m.type, x),
                          reinterpret(context, m.type, y));
  return choose(m, is_equal(m, x, y), reinterpret(context, x->type, merged), binary(m, opcode, x, y));
}

Scalar *float_next_after(Context *context, Scalar *x, Scalar *target) {
  Math m = storage_math(context, x->type);
  Bits sign = float_landmarks(x->type).sign;
  Scalar *bits = reinterpret(context, m.type, x), *is_zero = unary(m, SCALAR_NOT, has_any(m, bits, ~sign));
  bits = choose(m, both(m, is_zero, is_less(m, target, x)), pattern(m, sign), except(m, is_zero, 0, bits));
  Scalar *grows = binary(m, SCALAR_XOR, has_any(m, bits, sign), is_less(m, x, target));
  bits = add(m, bits, choose(m, grows, number(m, 1), pattern(m, UINT64_MAX)));
  if (type_info[x->type].encoding.style == FLOAT_NAN_AS_MINUS_ZERO)
    bits = except(m, is_equal(m, bits, pattern(m, sign)), 0, bits);
  Scalar *differs = either(m, is_less(m, x, target), is_less(m, target, x));
  return choose(m, differs, reinterpret(context, x->type, bits), choose(m, is_nan(m, x), x, target));
}

// To nearest, and ties to even. A carry goes on into the exponent.
static Scalar *drop_low_bits(Math m, Scalar *bits, int count) {
  Bits dropped = ((Bits)1 << count) - 1;
  Scalar *half = add(m, masked(m, shifted(m, SCALAR_SHIFT_RIGHT, bits, count), 1), pattern(m, dropped / 2));
  return masked(m, add(m, bits, half), ~dropped);
}

static Scalar *limit_exponent(Math m, Scalar *bits, ElementType type, int exponent_bits) {
  FloatEncoding encoding = type_info[type].encoding;
  FloatLandmarks landmarks = float_landmarks(type);
  Bits bias = (Bits)encoding.bias, reach = ((Bits)1 << (exponent_bits - 1)) - 1;
  Scalar *exponent = masked(m, bits, landmarks.overflow), *zero = masked(m, bits, landmarks.sign);
  Scalar *overflows = is_less(m, pattern(m, (bias + reach) << encoding.fraction_bits), exponent);
  Scalar *is_normal = is_less(m, pattern(m, (bias - reach) << encoding.fraction_bits), exponent);
  return choose(m, overflows, either(m, zero, pattern(m, landmarks.overflow)), choose(m, is_normal, bits, zero));
}

Scalar *float_reduce_precision(Context *context, Scalar *x, int exponent_bits, int fraction_bits) {
  ElementType type = type_info[x->type].encoding.style == FLOAT_IEEE ? x->type : TYPE_F32;
  int own_fraction_bits = type_info[type].encoding.fraction_bits;
  Math m = storage_math(context, type);
  Scalar *bits = reinterpret(context, m.type, scalar_convert(context, type, x));
  if (fraction_bits < own_fraction_bits) bits = drop_low_bits(m, bits, own_fraction_bits - fraction_bits);
  if (exponent_bits < type_bits(type) - 1 - own_fraction_bits) bits = limit_exponent(m, bits, type, exponent_bits);
  Scalar *reduced = scalar_convert(context, x->type, reinterpret(context, type, bits));
  return choose(m, is_nan(m, x), fraction_bits ? x : scalar_number(context, x->type, INFINITY), reduced);
}

Scalar *integer_as_position(Context *context, Scalar *x) {
  if (x->type == TYPE_U64) x = scalar_binary(context, SCALAR_MIN, x, scalar_integer(context, TYPE_U64, INT64_MAX));
  return scalar_convert(context, TYPE_I64, x);
}

// At 64 bits, by long multiplication of halves. The upper halves carry the signs, so this suits both kinds.
Scalar *integer_multiply_high(Context *context, Scalar *x, Scalar *y) {
  ElementType type = x->type;
  Math m = {context, type_is_signed(type) ? TYPE_I64 : TYPE_U64};
  if (type != m.type) {
    Scalar *product = multiply(m, scalar_convert(context, m.type, x), scalar_convert(context, m.type, y));
    return scalar_convert(context, type, shifted(m, SCALAR_SHIFT_RIGHT, product, type_bits(type)));
  }
  Scalar *x_low = masked(m, x, UINT32_MAX), *x_high = shifted(m, SCALAR_SHIFT_RIGHT, x, 32);
  Scalar *y_low = masked(m, y, UINT32_MAX), *y_high = shifted(m, SCALAR_SHIFT_RIGHT, y, 32);
  Scalar *carry = masked(m, shifted(m, SCALAR_SHIFT_RIGHT, multiply(m, x_low, y_low), 32), UINT32_MAX);
  Scalar *first = multiply_add(m, x_high, y_low, carry);
  Scalar *second = multiply_add(m, x_low, y_high, masked(m, first, UINT32_MAX));
  return multiply_add(m, x_high, y_high,
                      add(m, shifted(m, SCALAR_SHIFT_RIGHT, first, 32), shifted(m, SCALAR_SHIFT_RIGHT, second, 32)));
}

static Value *split_elements(Builder *builder, Value *value, ElementType type) {
  Context *context = builder->context;
  Shape shape = value->shape;
  if (!check_rank(builder, shape.rank + 1)) return NULL;
  shape.extents[shape.rank++] = expr_constant(context, type_bits(value->type) / type_bits(type));
  if (!check_shape(builder, &shape)) return NULL;
  Math m = storage_math(context, value->type);
  Expr **indices = shape_variables(context, &shape);
  Scalar *place = scalar_index(context, expr_scale(context, indices[shape.rank - 1], type_bits(type)));
  Scalar *whole = reinterpret(context, m.type, scalar_read(context, value, indices));
  Scalar *piece =
      masked(m, binary(m, SCALAR_SHIFT_RIGHT, whole, scalar_convert(context, m.type, place)), type_mask(type));
  return build_map(builder, &shape,
                   reinterpret(context, type, scalar_convert(context, storage_math(context, type).type, piece)));
}

static Value *join_elements(Builder *builder, Value *value, ElementType type) {
  Context *context = builder->context;
  Shape shape = value->shape;
  int width = type_bits(value->type), count = type_bits(type) / width;
  if (!shape.rank) return REJECT(builder, "expected a last dimension of %d, found a tensor of rank 0", count);
  Expr **indices = shape_variables(context, &shape);
  if (!check_extent(builder, "the last dimension", shape.extents[--shape.rank], expr_constant(context, count)))
    return NULL;
  Math m = storage_math(context, type);
  Scalar *whole = number(m, 0);
  for (int i = 0; i < count; i++) {
    indices[shape.rank] = expr_constant(context, i);
    Scalar *piece = reinterpret(context, storage_math(context, value->type).type, scalar_read(context, value, indices));
    whole = either(m, whole, shifted(m, SCALAR_SHIFT_LEFT, scalar_convert(context, m.type, piece), i * width));
  }
  return build_map(builder, &shape, reinterpret(context, type, whole));
}

Value *tensor_bitcast(Builder *builder, Value *value, ElementType type) {
  Context *context = builder->context;
  int from = type_bits(value->type), to = type_bits(type);
  if (from % to && to % from) {
    return REJECT(builder, "expected one width to divide the other, found %s and %s", type_info[value->type].spelling,
                  type_info[type].spelling);
  }
  if (from != to) return from > to ? split_elements(builder, value, type) : join_elements(builder, value, type);
  Scalar *element = scalar_read(context, value, shape_variables(context, &value->shape));
  return build_map(builder, &value->shape, reinterpret(context, type, element));
}

static Scalar *unpacked_element(Context *context, Value *bytes, ElementType type, const Shape *shape) {
  Expr **indices = shape_variables(context, shape), *per_byte = expr_constant(context, 8 / type_bits(type));
  Expr *shift = expr_scale(context, expr_modulo(context, indices[shape->rank - 1], per_byte), type_bits(type));
  indices[shape->rank - 1] = expr_divide(context, indices[shape->rank - 1], per_byte);
  Scalar *bits = scalar_binary(context, SCALAR_SHIFT_RIGHT, scalar_read(context, bytes, indices),
                               scalar_convert(context, TYPE_U8, scalar_index(context, shift)));
  return scalar_bitcast(context, type, bits);
}

Value *tensor_unpack(Builder *builder, Value *bytes, ElementType type, const Shape *shape) {
  return build_map(builder, shape, unpacked_element(builder->context, bytes, type, shape));
}

Value *tensor_packed_bytes(Context *context, const Value *value) {
  if (!value_is(value, OP_GENERIC) || !value->shape.rank || type_bits(value->type) > 4) return NULL;
  ScalarList reads = op_reads(context, value->op);
  Value *bytes = reads.count == 1 ? reads.items[0]->tensor : NULL;
  if (!bytes || bytes->type != TYPE_U8 || bytes->shape.rank != value->shape.rank || value->type == TYPE_BOOL)
    return NULL;
  return value->op->stores.items[0].value == unpacked_element(context, bytes, value->type, &value->shape) ? bytes
                                                                                                          : NULL;
}
