// Interning scalar expressions, and their constructors. The algebra that they apply is in scalar_fold.c.
#include "ir/scalar.h"

#include <assert.h>
#include <string.h>

#include "ir/op.h"
#include "ir/scalar_fold.h"
#include "support/integers.h"

#define AS_INFO(opcode, ...) [SCALAR_##opcode] = {__VA_ARGS__},
const ScalarInfo scalar_info[SCALAR_OPCODE_COUNT] = {FOR_EACH_SCALAR_OP(AS_INFO)};

static int index_count(const Scalar *scalar) { return scalar->tensor ? scalar->tensor->shape.rank : 0; }

static bool scalars_equal(const void *stored, const void *sought) {
  const Scalar *a = stored, *b = sought;
  bool equal = a->opcode == b->opcode && a->type == b->type && a->bits == b->bits && a->expr == b->expr &&
               a->tensor == b->tensor && memcmp(a->operands, b->operands, sizeof(a->operands)) == 0;
  for (int i = 0; equal && i < index_count(a); i++) equal = a->indices[i] == b->indices[i];
  return equal;
}

static void absorb_expr(Scalar *scalar, const Expr *expr) {
  scalar->variables |= expr->variables;
  scalar->has_read |= expr->has_data;
  scalar->is_dynamic |= expr->is_dynamic;
  if (expr->has_data) scalar->depth = (int)max_of(scalar->depth, expr->depth + 1);
}

static void derive_members(Scalar *scalar) {
  scalar->has_read = scalar->opcode == SCALAR_READ;
  scalar->has_accumulator = scalar->opcode == SCALAR_ACCUMULATOR;
  scalar->is_dynamic = scalar->tensor && !value_is_constant(scalar->tensor);
  if (scalar->expr) absorb_expr(scalar, scalar->expr);
  for (int i = 0; i < index_count(scalar); i++) absorb_expr(scalar, scalar->indices[i]);
  for (int i = 0; i < scalar_operand_count(scalar); i++) {
    const Scalar *operand = scalar->operands[i];
    scalar->variables |= operand->variables;
    scalar->has_read |= operand->has_read;
    scalar->is_dynamic |= operand->is_dynamic;
    scalar->has_accumulator |= operand->has_accumulator;
    scalar->depth = (int)max_of(scalar->depth, operand->depth + 1);
  }
  scalar->only_chooses_reads = scalar->opcode == SCALAR_GUARD
                                   ? scalar->operands[0]->only_chooses_reads && scalar->operands[1]->only_chooses_reads
                                   : scalar->opcode == SCALAR_READ || !scalar->has_read;
  if (scalar->opcode == SCALAR_ACROSS_LANES) scalar->variables &= ~variable_bit(LANE_VARIABLE);
}

static Scalar *intern(Context *context, const Scalar *key) {
  uint64_t hash = hash_combine((uint64_t)key->opcode << 8 | key->type, key->bits);
  hash = hash_combine(hash_combine(hash, (uintptr_t)key->expr), (uintptr_t)key->tensor);
  for (int i = 0; i < scalar_operand_count(key); i++) hash = hash_combine(hash, (uintptr_t)key->operands[i]);
  for (int i = 0; i < index_count(key); i++) hash = hash_combine(hash, (uintptr_t)key->indices[i]);
  Scalar *scalar = map_find(&context->scalars, hash, key, scalars_equal);
  if (scalar) return scalar;
  scalar = COPY_ARRAY(&context->arena, Scalar, key, 1);
  if (key->tensor) scalar->indices = COPY_ARRAY(&context->arena, Expr *, key->indices, index_count(key));
  derive_members(scalar);
  map_insert(&context->arena, &context->scalars, hash, scalar, scalars_equal, scalar);
  return scalar;
}

Scalar *scalar_bits(Context *context, ElementType type, Bits bits) {
  return intern(context, &(Scalar){.opcode = SCALAR_CONSTANT, .type = type, .bits = bits});
}

Scalar *scalar_number(Context *context, ElementType type, double value) {
  return scalar_bits(context, type, bits_from_double(type, value));
}

Scalar *scalar_integer(Context *context, ElementType type, int64_t value) {
  return scalar_bits(context, type, bits_from_integer(type, value));
}

Scalar *scalar_index(Context *context, Expr *expr) {
  if (expr_is_constant(expr)) return scalar_integer(context, TYPE_I64, expr->value);
  return intern(context, &(Scalar){.opcode = SCALAR_INDEX, .type = TYPE_I64, .expr = expr});
}

Scalar *scalar_accumulator(Context *context, ElementType type, int number) {
  return intern(context, &(Scalar){.opcode = SCALAR_ACCUMULATOR, .type = type, .bits = (Bits)number});
}

static Scalar *read_known_element(Context *context, Value *tensor, Expr *const *indices) {
  if (!value_is(tensor, OP_CONSTANT) || !tensor->op->data) return NULL;
  int64_t offset = 0;
  for (int i = 0; i < tensor->shape.rank; i++) {
    int64_t extent = tensor->shape.extents[i]->value;
    if (!expr_is_constant(indices[i]) || indices[i]->value < 0 || indices[i]->value >= extent) return NULL;
    offset = offset * extent + indices[i]->value;
  }
  return scalar_bits(context, tensor->type, bits_load(tensor->type, tensor->op->data, offset));
}

Scalar *scalar_read(Context *context, Value *tensor, Expr *const *indices) {
  return scalar_masked_read(context, tensor, indices, NULL);
}

Scalar *scalar_masked_read(Context *context, Value *tensor, Expr *const *indices, Expr *condition) {
  if (condition && expr_always_holds(context, condition)) condition = NULL;
  if (condition && expr_never_holds(context, condition)) return scalar_bits(context, tensor->type, 0);
  Scalar *known = condition ? NULL : read_known_element(context, tensor, indices);
  if (known) return known;
  Scalar key = {
      .opcode = SCALAR_READ, .type = tensor->type, .expr = condition, .tensor = tensor, .indices = (Expr **)indices};
  return intern(context, &key);
}

Scalar *scalar_guard(Context *context, Expr *condition, Scalar *if_holds, Scalar *otherwise) {
  assert(if_holds->type == otherwise->type);
  if (if_holds == otherwise || expr_always_holds(context, condition)) return if_holds;
  if (expr_never_holds(context, condition)) return otherwise;
  Scalar key = {.opcode = SCALAR_GUARD, .type = if_holds->type, .expr = condition, .operands = {if_holds, otherwise}};
  return intern(context, &key);
}

Scalar *scalar_truth(Context *context, Expr *condition) {
  return scalar_guard(context, condition, scalar_bits(context, TYPE_BOOL, 1), scalar_bits(context, TYPE_BOOL, 0));
}

Scalar *scalar_guard_range(Context *context, Expr *index, Expr *extent, Scalar *inside, Scalar *outside) {
  Scalar *below = scalar_guard(context, expr_condition_less(context, index, extent), inside, outside);
  return scalar_guard(context, index, below, outside);
}

Scalar *scalar_choose(Context *context, Expr *index, int count, Scalar *const *choices) {
  if (count == 1) return choices[0];
  int half = count / 2;
  Expr *beyond = expr_offset(context, index, -half);
  Scalar *low = scalar_choose(context, index, half, choices);
  return scalar_guard(context, beyond, scalar_choose(context, beyond, count - half, choices + half), low);
}

Scalar *scalar_across_lanes(Context *context, ScalarOpcode combiner, Scalar *operand) {
  return intern(
      context,
      &(Scalar){.opcode = SCALAR_ACROSS_LANES, .type = operand->type, .bits = combiner, .operands = {operand}});
}

static inline bool is_well_typed(const Scalar *node) {
  int count = scalar_operand_count(node);
  for (int i = 0; i < count; i++) {
    if (!node->operands[i]) return false;
  }
  if (count < 1 || scalar_info[node->opcode].traits & STRUCTURAL) return false;
  ElementType type = node->operands[count - 1]->type;
  for (int i = 0; i < count; i++) {
    if (node->operands[i]->type != scalar_operand_type(node->opcode, i, type)) return false;
  }
  return scalar_accepts(node->opcode, type);
}

Scalar *scalar_apply(Context *context, ScalarOpcode opcode, ElementType type, Scalar *const *operands) {
  const ScalarInfo *info = &scalar_info[opcode];
  Scalar key = {.opcode = opcode, .type = type};
  memcpy(key.operands, operands, (size_t)info->operand_count * sizeof(Scalar *));
  assert(is_well_typed(&key));
  if (info->traits & COMBINER && operands[0]->opcode == SCALAR_CONSTANT) {
    key.operands[0] = operands[1];
    key.operands[1] = operands[0];
  }
  Scalar *folded = scalar_fold(context, &key);
  return folded ? folded : intern(context, &key);
}

Scalar *scalar_convert(Context *context, ElementType type, Scalar *operand) {
  return scalar_apply(context, SCALAR_CONVERT, type, (Scalar *[3]){operand});
}

Scalar *scalar_bitcast(Context *context, ElementType type, Scalar *operand) {
  assert(type_bytes(type) == type_bytes(operand->type));
  return scalar_apply(context, SCALAR_BITCAST, type, (Scalar *[3]){operand});
}

Scalar *scalar_unary(Context *context, ScalarOpcode opcode, Scalar *operand) {
  return scalar_apply(context, opcode, operand->type, (Scalar *[3]){operand});
}

Scalar *scalar_binary(Context *context, ScalarOpcode opcode, Scalar *left, Scalar *right) {
  ElementType type = scalar_info[opcode].traits & COMPARISON ? TYPE_BOOL : left->type;
  return scalar_apply(context, opcode, type, (Scalar *[3]){left, right});
}

Scalar *scalar_select(Context *context, Scalar *condition, Scalar *if_true, Scalar *if_false) {
  return scalar_apply(context, SCALAR_SELECT, if_true->type, (Scalar *[]){condition, if_true, if_false});
}

Scalar *scalar_fma(Context *context, Scalar *left, Scalar *right, Scalar *addend) {
  return scalar_apply(context, SCALAR_FMA, left->type, (Scalar *[]){left, right, addend});
}

Scalar *scalar_identity(Context *context, ScalarOpcode combiner, ElementType type) {
  switch (combiner) {
    case SCALAR_MULTIPLY: return scalar_integer(context, type, 1);
    case SCALAR_MIN: return scalar_bits(context, type, bits_highest(type));
    case SCALAR_MAX: return scalar_bits(context, type, bits_lowest(type));
    case SCALAR_AND: return scalar_integer(context, type, -1);
    default: return scalar_bits(context, type, 0);
  }
}
