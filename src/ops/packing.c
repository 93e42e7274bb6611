#include "ops/packing.h"

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "support/integers.h"

enum { MAX_GROUP_SIZE = 62 };

static int64_t place_value(Packing packing, int digit) {
  int64_t value = 1;
  while (digit--) value *= packing.radix;
  return value;
}

static int group_bits(Packing packing) {
  return highest_bit((uint64_t)place_value(packing, packing.group_size) - 1) + 1;
}

static Math group_math(Context *context, Packing packing) {
  return (Math){context, group_bits(packing) > 32 ? TYPE_U64 : TYPE_U32};
}

static Expr *group_count(Context *context, Packing packing, Expr *code_count) {
  return expr_ceil_divide(context, code_count, expr_constant(context, packing.group_size));
}

static Expr *word_count(Context *context, Packing packing, Expr *groups, ElementType word_type) {
  return expr_ceil_divide(context, expr_scale(context, groups, group_bits(packing)),
                          expr_constant(context, type_bits(word_type)));
}

// One element of a result that differs from `source` along one axis only.
typedef struct {
  Math m;
  Value *source;
  Shape shape;
  int axis;
  Expr *index;  // Along the axis.
} Row;

static Row row_of(Math m, Value *source, int axis, Expr *length) {
  Row row = {m, source, source->shape, axis, expr_variable(m.context, axis, length)};
  row.shape.extents[axis] = length;
  return row;
}

// 0 beyond the end.
static Scalar *read_row(const Row *row, Expr *index) {
  Context *context = row->m.context;
  Expr **indices = shape_variables(context, &row->shape);
  indices[row->axis] = index;
  Expr *exists = expr_condition_less(context, index, row->source->shape.extents[row->axis]);
  Scalar *element = scalar_convert(context, row->m.type, scalar_read(context, row->source, indices));
  return scalar_guard(context, exists, element, number(row->m, 0));
}

static Scalar *shift_by(Math m, ScalarOpcode direction, Scalar *x, Expr *count) {
  Expr *natural = expr_max(m.context, count, expr_constant(m.context, 0));
  return binary(m, direction, x, scalar_convert(m.context, m.type, scalar_index(m.context, natural)));
}

// Cuts a stream of fields that are `from` bits wide into fields of `to` bits.
static Scalar *recut(const Row *row, int from, int to) {
  Math m = row->m;
  Expr *start = expr_scale(m.context, row->index, to);
  Expr *first = expr_divide(m.context, start, expr_constant(m.context, from));
  bool is_aligned = from % to == 0 || to % from == 0;
  Scalar *field = number(m, 0);
  for (int i = 0; i < ceil_divide(to, from) + !is_aligned; i++) {
    Expr *index = expr_offset(m.context, first, i);
    Expr *place = expr_subtract(m.context, expr_scale(m.context, index, from), start);
    Scalar *piece = shift_by(m, SCALAR_SHIFT_RIGHT, read_row(row, index), expr_scale(m.context, place, -1));
    field = either(m, field, shift_by(m, SCALAR_SHIFT_LEFT, piece, place));
  }
  return both(m, field, scalar_bits(m.context, m.type, UINT64_MAX >> (64 - to)));
}

Value *tensor_pack_codes(Builder *builder, Value *codes, Packing packing, ElementType word_type) {
  Context *context = builder->context;
  Math m = group_math(context, packing);
  Expr *groups = group_count(context, packing, codes->shape.extents[packing.axis]);
  Row row = row_of(m, codes, packing.axis, groups);
  Scalar *group = number(m, 0);
  for (int digit = packing.group_size - 1; digit >= 0; digit--) {
    Expr *index = expr_offset(context, expr_scale(context, row.index, packing.group_size), digit);
    group = add(m, times(m, group, packing.radix), read_row(&row, index));
  }
  row = row_of(m, build_map(builder, &row.shape, group), packing.axis, word_count(context, packing, groups, word_type));
  return build_map(builder, &row.shape,
                   scalar_convert(context, word_type, recut(&row, group_bits(packing), type_bits(word_type))));
}

Value *tensor_unpack_codes(Builder *builder, Value *words, Packing packing, Expr *count) {
  Context *context = builder->context;
  Math m = group_math(context, packing);
  Expr *groups = group_count(context, packing, count), *size = expr_constant(context, packing.group_size);
  Row row = row_of(m, words, packing.axis, groups);
  if (!check_shape(builder, &(Shape){1, {count}}) ||
      !check_extent(builder, "the number of words in a row", words->shape.extents[packing.axis],
                    word_count(context, packing, groups, words->type))) {
    return NULL;
  }
  row = row_of(m, build_map(builder, &row.shape, recut(&row, type_bits(words->type), group_bits(packing))),
               packing.axis, count);
  if (!check_shape(builder, &row.shape)) return NULL;
  Scalar *places[MAX_GROUP_SIZE];
  for (int i = 0; i < packing.group_size; i++) places[i] = scalar_integer(context, m.type, place_value(packing, i));
  Scalar *place = scalar_choose(context, expr_modulo(context, row.index, size), packing.group_size, places);
  Scalar *digits = divide(m, read_row(&row, expr_divide(context, row.index, size)), place);
  return build_map(builder, &row.shape,
                   scalar_convert(context, TYPE_U8, binary(m, SCALAR_REMAINDER, digits, number(m, packing.radix))));
}
