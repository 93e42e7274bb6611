// Operators that rearrange or repeat a whole tensor.
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/specialize.h"
#include "ops/view.h"

// The shape that a Reshape asks for. An entry of -1 stands for what is left, and one of 0 for the input's extent.
typedef struct {
  Node *node;
  ScalarList entries;
  bool allows_zero;
  int inferred;  // The entry that is the constant -1, or -1.
  Shape shape;   // NULL where only a run can tell what the entry means.
} Target;

// What an entry of 0 stands for, unless that is 0.
static Expr *copied_extent(const Target *target, int axis) {
  const Shape *input = &target->node->inputs[0]->shape;
  return !target->allows_zero && axis < input->rank ? input->extents[axis] : NULL;
}

static bool resolve_constant(Target *target, int axis) {
  Node *node = target->node;
  Expr **entry = &target->shape.extents[axis];
  if (expr_is(*entry, -1)) {
    if (target->inferred >= 0) return REJECT(node->builder, "expected at most one -1, found two");
    target->inferred = axis;
  }
  if (!expr_is(*entry, 0) || target->allows_zero) return true;
  *entry = copied_extent(target, axis);
  return *entry || REJECT(node->builder, "expected a dimension %d to copy, found shape %s", axis,
                          describe_shape(node->context, &node->inputs[0]->shape));
}

// Whether the entries, taken literally, hold the input's elements whatever the sizes, and only this one is late.
// Copying an extent in its place would then give an empty tensor elements.
static bool must_mean_itself(const Target *target, int axis) {
  Context *context = target->node->context;
  for (int i = 0; i < target->shape.rank; i++) {
    if (!target->shape.extents[i] || target->shape.extents[i]->is_late != (i == axis)) return false;
  }
  return shape_element_count(context, &target->shape) == shape_element_count(context, &target->node->inputs[0]->shape);
}

// An entry that is computed from sizes nearly always means itself, which keeps the extents plain.
static bool resolve_size(Target *target, int axis) {
  Node *node = target->node;
  Context *context = node->context;
  Expr *entry = target->shape.extents[axis], *copied = copied_extent(target, axis), *means_itself = entry;
  if (entry == copied) return true;
  if (copied)
    means_itself =
        expr_max(context, expr_offset(context, entry, -1), expr_min(context, entry, expr_scale(context, copied, -1)));
  if (must_mean_itself(target, axis)) {
    return require_that(node->builder, means_itself, "expected the size %s to be positive, found 0 or less",
                        describe_extent(context, entry));
  }
  if (!expr_always_holds(context, means_itself) && !node_assume(node, means_itself)) target->shape.extents[axis] = NULL;
  return true;
}

// Negative, and so an error, where the other extents hold no element and any size would do.
static Scalar *infer_extent(Math m, const Shape *input, int rank, Scalar *const *extents) {
  Scalar *others = number(m, 1);
  for (int i = 0; i < rank; i++) others = multiply(m, others, except(m, is_below(m, extents[i], 0), 1, extents[i]));
  Scalar *total = scalar_index(m.context, shape_element_count(m.context, input));
  return except(m, equals(m, others, 0), -1, divide(m, total, others));
}

static bool resolve_at_run_time(Target *target) {
  Node *node = target->node;
  Math m = {node->context, TYPE_I64};
  Shape *shape = &target->shape;
  Scalar *extents[MAX_RANK], *inferred_count = number(m, 0);
  for (int i = 0; i < shape->rank; i++) {
    Scalar *entry = target->entries.items[i];
    Expr *copied = copied_extent(target, i);
    extents[i] = shape->extents[i] ? scalar_index(m.context, shape->extents[i])
                 : copied          ? choose(m, equals(m, entry, 0), scalar_index(m.context, copied), entry)
                                   : entry;
    if (!shape->extents[i] || i == target->inferred)
      inferred_count = add(m, inferred_count, scalar_convert(m.context, TYPE_I64, equals(m, entry, -1)));
  }
  if (!check_truth(node->builder, is_below(m, inferred_count, 2), "expected at most one -1, found more")) return false;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->extents[i]) continue;
    Scalar *extent = extents[i], *is_inferred = equals(m, target->entries.items[i], -1);
    if (target->inferred < 0)
      extent = choose(m, is_inferred, infer_extent(m, &node->inputs[0]->shape, shape->rank, extents), extent);
    const char *name = arena_format(&m.context->scratch, "shape[%d]", i);
    shape->extents[i] =
        size_abbreviate(node->builder, node->evaluator,
                        size_from_scalar(node->builder, node->evaluator, extent, SIZE_NATURAL, name), name);
  }
  return true;
}

static Value *import_reshape(Node *node) {
  Target target = {.node = node, .allows_zero = node_integer(node, "allowzero", 0), .inferred = -1};
  if (!node_scalar_list(node, (ListSource){.name = "shape", .input = 1}, MAX_RANK, &target.entries)) return NULL;
  Shape *shape = &target.shape;
  FOR_EACH (entry, target.entries) {
    Expr *known = shape->extents[shape->rank++] = scalar_as_expr(node->context, entry);
    if (known && expr_is_constant(known) && !resolve_constant(&target, entry_index)) return NULL;
  }
  bool is_resolved = true;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->extents[i] && !expr_is_constant(shape->extents[i]) && !resolve_size(&target, i)) return NULL;
    if (!shape->extents[i]) is_resolved = false;
  }
  if (!is_resolved && !resolve_at_run_time(&target)) return NULL;
  if (target.inferred >= 0) return tensor_reshape_inferring(node->builder, node->inputs[0], shape, target.inferred);
  return tensor_reshape(node->builder, node->inputs[0], shape);
}

static Value *import_flatten(Node *node) {
  const Shape *input = &node->inputs[0]->shape;
  int axis = input->rank;
  if (node_integer(node, "axis", 1) != input->rank && !node_axis(node, 1, &axis)) return NULL;
  Shape shape = {2,
                 {expr_product(node->context, axis, input->extents),
                  expr_product(node->context, input->rank - axis, input->extents + axis)}};
  return tensor_reshape(node->builder, node->inputs[0], &shape);
}

static const ListSource squeezed_axes = {"axes", 1, 13};

// The rank of the result cannot wait for a late size, so that may be 1 only if the inputs tell it.
static bool is_squeezed(Node *node, Expr *extent, bool *is_unit) {
  Context *context = node->context;
  Expr *is_one = expr_condition_equal(context, extent, expr_constant(context, 1));
  Expr *is_other = expr_condition_not(context, is_one);
  *is_unit = false;
  if (expr_always_holds(context, is_other)) return true;
  if (is_one->is_late &&
      specialize_hope(node->builder, node->evaluator->guards, &(Shape){0}, scalar_truth(context, is_other)))
    return true;
  if (is_one->is_late && !specialize_can_decide(node->evaluator, is_one)) {
    return require_that(
        node->builder, is_other,
        "expected the size %s not to be 1, which would change the result's rank; name the axes to squeeze",
        describe_extent(context, extent));
  }
  return node_assume(node, is_other) || node_decide(node, is_one, "which dimensions are squeezed", is_unit);
}

static bool find_unit_axes(Node *node, AxisSet *units) {
  const Shape *shape = &node->inputs[0]->shape;
  for (int i = 0; i < shape->rank; i++) {
    bool is_unit;
    if (!is_squeezed(node, shape->extents[i], &is_unit)) return false;
    if (is_unit) *units |= axis_bit(i);
  }
  return true;
}

static Value *import_squeeze(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0];
  Axes axes;
  if (!node_axes(node, squeezed_axes, value->shape.rank, &axes)) return NULL;
  if (!axes.count && !node->inputs[1] && !find_unit_axes(node, &axes.set)) return NULL;
  Shape shape = {0};
  Expr *indices[MAX_RANK];
  for (int i = 0; i < value->shape.rank; i++) {
    Expr *extent = value->shape.extents[i];
    if (axes.set & axis_bit(i)) {
      if (!check_extent(node->builder, "the size of a squeezed dimension", extent, expr_constant(context, 1)))
        return NULL;
      indices[i] = expr_constant(context, 0);
    } else {
      indices[i] = expr_variable(context, shape.rank, extent);
      shape.extents[shape.rank++] = extent;
    }
  }
  return build_map(node->builder, &shape, scalar_read(context, value, indices));
}

static Value *import_unsqueeze(Node *node) {
  Value *value = node->inputs[0];
  ExprList list;
  if (!node_constant_list(node, squeezed_axes, MAX_RANK, &list)) return NULL;
  if (!list.items) return REJECT(node->builder, "expected \"axes\", found none");
  Shape shape = {.rank = value->shape.rank + list.count};
  Axes axes;
  if (!check_rank(node->builder, shape.rank) || !node_resolve_axes(node, list, shape.rank, &axes)) return NULL;
  for (int i = 0, kept = 0; i < shape.rank; i++) {
    shape.extents[i] = axes.set & axis_bit(i) ? expr_constant(node->context, 1) : value->shape.extents[kept++];
  }
  return tensor_reshape(node->builder, value, &shape);
}

static Value *import_transpose(Node *node) {
  int rank = node->inputs[0]->shape.rank, permutation[MAX_RANK];
  const AttributeProto *given = node_attribute(node, "perm", ATTRIBUTE_INTEGERS);
  if (given && given->integers.count != rank) {
    return REJECT(node->builder, "expected a permutation of %d axes, found %d", rank, given->integers.count);
  }
  for (int i = 0; i < rank; i++) {
    if (!node_resolve_axis(node, given ? given->integers.items[i] : rank - 1 - i, rank, &permutation[i])) return NULL;
  }
  return tensor_transpose(node->builder, node->inputs[0], permutation);
}

static Value *import_expand(Node *node) {
  Shape shape;
  if (!node_shape(node, (ListSource){.name = "shape", .input = 1}, &shape)) return NULL;
  return tensor_broadcast(node->builder, node->inputs[0], &shape);
}

static Value *import_tile(Node *node) {
  Shape repeats;
  if (!node_shape(node, (ListSource){.name = "repeats", .input = 1}, &repeats) ||
      !node_check_rank(node, 0, repeats.rank, repeats.rank)) {
    return NULL;
  }
  return tensor_tile(node->builder, node->inputs[0], &repeats);
}

static const Operator rows[] = {
    {"Expand", 8, 2, 2, 1, ON_ANY, 1, import_expand, 0},
    {"Flatten", 1, 1, 1, 1, ON_ANY, 1, import_flatten, 0},
    {"Reshape", 1, 2, 2, 1, ON_ANY, 1, import_reshape, 0},
    {"Squeeze", 1, 1, 2, 1, ON_ANY, 1, import_squeeze, 0},
    {"Tile", 1, 2, 2, 1, ON_ANY, 1, import_tile, 0},
    {"Transpose", 1, 1, 1, 1, ON_ANY, 1, import_transpose, 0},
    {"Unsqueeze", 1, 1, 2, 1, ON_ANY, 1, import_unsqueeze, 0},
};

const OperatorTable onnx_shapes_table = {"", "Shapes", rows, COUNT_OF(rows)};
