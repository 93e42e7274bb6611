#include "ops/einsum.h"

#include <math.h>

#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/contraction.h"

// Its labels are distinct, and its extents are those of the labels.
typedef struct {
  Value *value;
  Subscripts subscripts;
} Term;

typedef struct {
  Builder *builder;
  Expr *extents[MAX_LABELS];
  int uses[MAX_LABELS];  // By the terms and the result.
  int count;
  Term *terms;
} Einsum;

int subscripts_find(const Subscripts *subscripts, int label) {
  for (int i = 0; i < subscripts->count; i++)
    if (subscripts->labels[i] == label) return i;
  return -1;
}

static void count_uses(Einsum *einsum, const Subscripts *subscripts, int change) {
  for (int i = 0; i < subscripts->count; i++) einsum->uses[subscripts->labels[i]] += change;
}

static bool include_extents(Einsum *einsum, const Value *operand, const Subscripts *subscripts) {
  for (int i = 0; i < subscripts->count; i++) {
    int label = subscripts->labels[i];
    Expr *extent = operand->shape.extents[i], *first = operand->shape.extents[subscripts_find(subscripts, label)];
    Shape joined = {1, {einsum->extents[label] ? einsum->extents[label] : extent}};
    if (!check_extent(einsum->builder, "each side of a diagonal", extent, first) ||
        !broadcast_include(einsum->builder, &joined, &(Shape){1, {extent}})) {
      return false;
    }
    einsum->extents[label] = joined.extents[0];
  }
  return true;
}

static Shape shape_of(const Einsum *einsum, const Subscripts *subscripts) {
  Shape shape = {.rank = subscripts->count};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = einsum->extents[subscripts->labels[i]];
  return shape;
}

// A view of `value`, whose dimensions have the labels `given`, with the labels `wanted`.
static Value *relabel(const Einsum *einsum, Value *value, const Subscripts *given, const Subscripts *wanted) {
  Context *context = einsum->builder->context;
  Shape shape = shape_of(einsum, wanted);
  Expr *at[MAX_RANK];
  for (int i = 0; i < given->count; i++) {
    int axis = subscripts_find(wanted, given->labels[i]);
    at[i] = axis < 0 ? expr_constant(context, 0)
                     : broadcast_index(context, expr_variable(context, axis, shape.extents[axis]),
                                       value->shape.extents[i], shape.extents[axis]);
  }
  return check_shape(einsum->builder, &shape) ? build_map(einsum->builder, &shape, scalar_read(context, value, at))
                                              : NULL;
}

// Takes diagonals, and drops the dimensions of extent 1.
static Term make_term(const Einsum *einsum, Value *operand, const Subscripts *subscripts) {
  Term term = {0};
  for (int i = 0; i < subscripts->count; i++) {
    int label = subscripts->labels[i];
    if (!expr_is(operand->shape.extents[i], 1) && subscripts_find(&term.subscripts, label) < 0)
      term.subscripts.labels[term.subscripts.count++] = label;
  }
  term.value = relabel(einsum, operand, subscripts, &term.subscripts);
  return term;
}

static void sum_private_labels(const Einsum *einsum, Term *term) {
  Subscripts kept = {0};
  AxisSet summed = 0;
  for (int i = 0; i < term->subscripts.count; i++) {
    int label = term->subscripts.labels[i];
    if (einsum->uses[label] == 1) {
      summed |= axis_bit(i);
    } else {
      kept.labels[kept.count++] = label;
    }
  }
  if (!summed) return;
  Value *wide = tensor_convert(einsum->builder, term->value, type_computed_in(term->value->type));
  *term = (Term){tensor_reduce(einsum->builder, wide, REDUCE_SUM, summed, false), kept};
}

// The number of multiplications. An outer product comes after every pair that shares a label.
static double cost_of_pair(const Einsum *einsum, const Term *left, const Term *right) {
  double cost = (double)expr_estimate(shape_element_count(einsum->builder->context, &left->value->shape));
  bool is_outer = left->subscripts.count && right->subscripts.count;
  for (int i = 0; i < right->subscripts.count; i++) {
    bool is_shared = subscripts_find(&left->subscripts, right->subscripts.labels[i]) >= 0;
    is_outer &= !is_shared;
    if (!is_shared) cost *= (double)expr_estimate(right->value->shape.extents[i]);
  }
  return is_outer ? cost * 0x1p100 : cost;
}

static AxisPair cheapest_pair(const Einsum *einsum) {
  AxisPair best = {0, 1};
  double least = INFINITY;
  for (int i = 0; i < einsum->count; i++) {
    for (int j = i + 1; j < einsum->count; j++) {
      double cost = cost_of_pair(einsum, &einsum->terms[i], &einsum->terms[j]);
      if (cost >= least) continue;
      least = cost;
      best = (AxisPair){i, j};
    }
  }
  return best;
}

static void append_free_labels(Subscripts *result, const Subscripts *own, const Subscripts *other) {
  for (int i = 0; i < own->count; i++)
    if (subscripts_find(other, own->labels[i]) < 0) result->labels[result->count++] = own->labels[i];
}

// Replaces `left` by the product, summed over the labels that nothing else uses.
static bool contract(Einsum *einsum, Term *left, const Term *right) {
  count_uses(einsum, &left->subscripts, -1);
  count_uses(einsum, &right->subscripts, -1);
  DotDimensions dimensions = {0};
  Term product = {0};
  for (int i = 0; i < left->subscripts.count; i++) {
    int label = left->subscripts.labels[i];
    AxisPair pair = {i, subscripts_find(&right->subscripts, label)};
    if (pair.right < 0) continue;
    if (einsum->uses[label]) {
      dimensions.batch[dimensions.batch_count++] = pair;
      product.subscripts.labels[product.subscripts.count++] = label;
    } else {
      dimensions.contracting[dimensions.contracting_count++] = pair;
    }
  }
  product.value =
      tensor_dot(einsum->builder, left->value, right->value, &dimensions, type_computed_in(left->value->type));
  if (!product.value) return false;
  append_free_labels(&product.subscripts, &left->subscripts, &right->subscripts);
  append_free_labels(&product.subscripts, &right->subscripts, &left->subscripts);
  count_uses(einsum, &product.subscripts, 1);
  *left = product;
  return true;
}

Value *tensor_einsum(Builder *builder, int count, Value *const *operands, const Subscripts *subscripts,
                     const Subscripts *result) {
  Einsum einsum = {.builder = builder, .count = count, .terms = NEW_ARRAY(&builder->context->scratch, Term, count)};
  for (int i = 0; i < count; i++)
    if (!include_extents(&einsum, operands[i], &subscripts[i])) return NULL;
  count_uses(&einsum, result, 1);
  for (int i = 0; i < count; i++) {
    einsum.terms[i] = make_term(&einsum, operands[i], &subscripts[i]);
    if (!einsum.terms[i].value) return NULL;
    count_uses(&einsum, &einsum.terms[i].subscripts, 1);
  }
  for (int i = 0; i < count; i++) sum_private_labels(&einsum, &einsum.terms[i]);
  while (einsum.count > 1) {
    AxisPair pair = cheapest_pair(&einsum);
    if (!contract(&einsum, &einsum.terms[pair.left], &einsum.terms[pair.right])) return NULL;
    einsum.terms[pair.right] = einsum.terms[--einsum.count];
  }
  Value *sum = tensor_convert(builder, einsum.terms->value, operands[0]->type);
  return relabel(&einsum, sum, &einsum.terms->subscripts, result);
}
