// The ops that apply a region to elements: reductions, windows, sorting and mapping.
#include <inttypes.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/regions.h"
#include "import/stablehlo/tables.h"
#include "ops/broadcast.h"
#include "ops/sort.h"

static Value **new_values(Operation *op, int count) { return NEW_ARRAY(&op->context->scratch, Value *, count); }

static bool read_fold(Operation *op, Fold *fold) {
  if (op->operand_count != 2 * op->result_count) {
    return REJECT(op->builder, "expected an input and an initial value for each of %d results, found %d operands",
                  op->result_count, op->operand_count);
  }
  ScalarRegion combiner;
  return operation_scalar_region(op, 0, &combiner) && combiner_read_fold(op, &combiner, 0, op->result_count, fold);
}

static bool import_reduce(Operation *op) {
  Fold fold;
  AxisList axes;
  if (!read_fold(op, &fold) || !operation_axes(op, "dimensions", op->inputs[0]->shape.rank, &axes)) return false;
  Value **results = new_values(op, fold.count);
  tensor_fold(op->builder, &fold, axes.set, results);
  return give_like_operands(op, results);
}

// `padding` is low, high, low, ...
static Window window_from_lists(int rank, Expr *const *sizes, const int64_t *strides, Expr *const *padding) {
  Window window = {.rank = rank};
  for (int i = 0, low = 0; i < rank; i++, low += 2) {
    window.dimensions[i] = (WindowDimension){.axis = i,
                                             .size = sizes[i],
                                             .stride = strides[i],
                                             .dilation = 1,
                                             .low = padding[low],
                                             .high = padding[low + 1],
                                             .may_be_empty = true};
  }
  return window;
}

static bool read_window(Operation *op, Window *window) {
  int rank = op->inputs[0]->shape.rank;
  Expr *sizes[MAX_RANK], *padding[2 * MAX_RANK];
  int64_t strides[MAX_RANK];
  if (!attribute_exprs(op, "window_dimensions", rank, NO_FALLBACK, sizes) ||
      !operation_fixed_integers(op, "window_strides", rank, 1, strides) ||
      !attribute_exprs(op, "padding", 2 * rank, 0, padding)) {
    return false;
  }
  for (int i = 0; i < rank; i++) {
    if (!window_check_step(op->builder, "window size", sizes[i]->value)) return false;
  }
  *window = window_from_lists(rank, sizes, strides, padding);
  return true;
}

static bool give_folded_windows(Operation *op, const Fold *fold, Window *window, const int64_t *base_dilations,
                                const int64_t *dilations) {
  Expr *gaps[MAX_RANK];
  for (int i = 0; i < window->rank; i++) {
    if (!window_check_step(op->builder, "base dilation", base_dilations[i])) return false;
    gaps[i] = expr_constant(op->context, base_dilations[i] - 1);
    window->dimensions[i].dilation = dilations[i];
  }
  Value **results = new_values(op, fold->count);
  return tensor_fold_windows(op->builder, fold, window, gaps, results) && give_like_operands(op, results);
}

static bool import_reduce_window(Operation *op) {
  Fold fold;
  Window window;
  int64_t base_dilations[MAX_RANK], dilations[MAX_RANK];
  return read_fold(op, &fold) && read_window(op, &window) &&
         operation_fixed_integers(op, "base_dilations", window.rank, 1, base_dilations) &&
         operation_fixed_integers(op, "window_dilations", window.rank, 1, dilations) &&
         give_folded_windows(op, &fold, &window, base_dilations, dilations);
}

// The inputs and initial values are followed by five operands that are reduce_window's attributes.
static bool import_dynamic_reduce_window(Operation *op) {
  int first = 2 * op->result_count, rank = op->inputs[0]->shape.rank;
  if (op->operand_count != first + 5) {
    return REJECT(op->builder, "expected %d operands, found %d", first + 5, op->operand_count);
  }
  ScalarRegion combiner;
  Fold fold;
  ExprList sizes, padding;
  MlirIntegers strides, base_dilations, dilations;
  if (!region_read_called(op, &combiner) || !combiner_read_fold(op, &combiner, 0, op->result_count, &fold) ||
      !operation_known_exprs(op, first, "the window's dimensions", rank, &sizes) ||
      !operation_known_integers(op, first + 1, "the strides", rank, &strides) ||
      !operation_known_integers(op, first + 2, "the base dilations", rank, &base_dilations) ||
      !operation_known_integers(op, first + 3, "the window's dilations", rank, &dilations) ||
      !operation_known_exprs(op, first + 4, "the padding", 2 * rank, &padding)) {
    return false;
  }
  Window window = window_from_lists(rank, sizes.items, strides.items, padding.items);
  return give_folded_windows(op, &fold, &window, base_dilations.items, dilations.items);
}

// A region that takes two elements of each of `count` operands in turn, and gives one bool. `places` is optional, and
// gets where the first of the two goes among the region's scalars, and then the second, for each real tensor.
static bool read_comparator(Operation *op, int count, ScalarRegion *comparator, int *places) {
  ElementType *types = NEW_ARRAY(&op->context->scratch, ElementType, 4 * count);
  int first = 0;
  for (int i = 0; i < count; i++) {
    int parts = op->operands[i].imaginary ? 2 : 1;
    for (int j = 0; j < 2 * parts; j++) {
      types[first + j] = op->inputs[i]->type;
      if (places) places[first + j] = first + j / 2 + j % 2 * parts;
    }
    first += 2 * parts;
  }
  return operation_scalar_region(op, 0, comparator) &&
         operation_check_signature(op, comparator, first, types, 1, &(ElementType){TYPE_BOOL});
}

static bool import_select_and_scatter(Operation *op) {
  SelectAndScatter scatter = {.candidates = imported_flatten(op->context, operation_operands(op, 0, 1)).items};
  ScalarRegion selector, combiner;
  if (!operand_check_like(op, 1, "the source", 0) || !read_window(op, &scatter.window) ||
      !read_comparator(op, 1, &selector, NULL) || !operation_scalar_region(op, 1, &combiner) ||
      !combiner_read_fold(op, &combiner, 1, 1, &scatter.fold)) {
    return false;
  }
  scatter.keeps = selector.function;
  Value *results[2];
  return tensor_select_and_scatter(op->builder, &scatter, results) && give_like_operands(op, results);
}

// Sorting pairs up the elements of each real tensor, while the region keeps the parts of a complex number together.
typedef struct {
  ScalarRegion region;
  int *places;
} Comparator;

static void compare_parts(Context *context, const void *state, Scalar *const *arguments, Scalar **results) {
  const Comparator *comparator = state;
  const ScalarRegion *region = &comparator->region;
  Scalar **placed = NEW_ARRAY(&context->scratch, Scalar *, region->argument_count);
  for (int i = 0; i < region->argument_count; i++) placed[comparator->places[i]] = arguments[i];
  region->function.apply(context, region->function.state, placed, results);
}

// Always stable.
static bool import_sort(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  int64_t axis = operation_integer(op, "dimension", -1);
  operation_integer(op, "is_stable", false);
  if (op->result_count != op->operand_count)
    return REJECT(op->builder, "expected %d results, found %d", op->operand_count, op->result_count);
  if (axis < -rank || axis >= rank)
    return REJECT(op->builder, "expected a dimension of a tensor of rank %d, found %" PRId64, rank, axis);
  ValueList tensors;
  if (!operand_tensors(op, 0, op->operand_count, "each input", &tensors)) return false;
  Comparator comparator = {.places = NEW_ARRAY(&op->context->scratch, int, 2 * tensors.count)};
  if (!read_comparator(op, op->operand_count, &comparator.region, comparator.places)) return false;
  Value **results = new_values(op, tensors.count + 1);
  tensor_sort(op->builder, tensors.count, tensors.items, (int)(axis < 0 ? axis + rank : axis),
              (ScalarFunction){compare_parts, &comparator}, results);
  return give_like_operands(op, results);
}

static bool import_map(Operation *op) {
  Context *context = op->context;
  const Shape *shape = &op->inputs[0]->shape;
  const MlirType *type = operation_result_type(op, 0);
  ValueList tensors;
  AxisList axes;
  if (!operand_tensors(op, 0, op->operand_count, "each input", &tensors) ||
      !operation_fixed_axes(op, "dimensions", shape->rank, shape->rank, &axes) ||
      !check_sorted(op, "dimensions", &axes)) {
    return false;
  }
  ElementType *types = NEW_ARRAY(&context->scratch, ElementType, tensors.count);
  Scalar **elements = NEW_ARRAY(&context->scratch, Scalar *, tensors.count), *parts[2];
  FOR_EACH (tensor, tensors) {
    types[tensor_index] = tensor->type;
    elements[tensor_index] = broadcast_read(context, tensor, shape);
  }
  ScalarRegion region;
  if (!operation_scalar_region(op, 0, &region) ||
      !operation_check_signature(op, &region, tensors.count, types, 1 + type->is_complex,
                                 (ElementType[]){type->element, type->element})) {
    return false;
  }
  region.function.apply(context, region.function.state, elements, parts);
  op->results[0].value = build_map(op->builder, shape, parts[0]);
  if (type->is_complex) op->results[0].imaginary = build_map(op->builder, shape, parts[1]);
  return true;
}

static const OpRow rows[] = {
    {"stablehlo.map", AT_LEAST(1), 1, 1, COMPLEX_TENSORS, import_map, 0},
    {"stablehlo.reduce", AT_LEAST(2), AT_LEAST(1), 1, COMPLEX_TENSORS, import_reduce, 0},
    {"stablehlo.reduce_window", AT_LEAST(2), AT_LEAST(1), 1, COMPLEX_TENSORS, import_reduce_window, 0},
    {"stablehlo.select_and_scatter", 3, 1, 2, COMPLEX_TENSORS, import_select_and_scatter, 0},
    {"stablehlo.sort", AT_LEAST(1), AT_LEAST(1), 1, COMPLEX_TENSORS, import_sort, 0},
    {"@stablehlo.dynamic_reduce_window", AT_LEAST(7), AT_LEAST(1), 0, COMPLEX_TENSORS, import_dynamic_reduce_window, 0},
};

const OpTable stablehlo_reduction_table = {rows, COUNT_OF(rows)};
