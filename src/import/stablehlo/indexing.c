// Gather and scatter. Both relate an operand to a tensor of slices, gather's result or scatter's updates, through the
// same dimension numbers under different names. Each dimension of the slices either runs within a slice, or follows a
// dimension of the indices and so picks the slice.
#include <inttypes.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/regions.h"
#include "import/stablehlo/tables.h"
#include "ops/broadcast.h"
#include "ops/scatter.h"
#include "ops/view.h"

typedef struct {
  const char *within, *dropped, *operand_batch, *index_batch, *map, *vector_axis;
} Names;

static const Names gather_names = {
    "dimension_numbers/offset_dims",           "dimension_numbers/collapsed_slice_dims",
    "dimension_numbers/operand_batching_dims", "dimension_numbers/start_indices_batching_dims",
    "dimension_numbers/start_index_map",       "dimension_numbers/index_vector_dim",
};

static const Names scatter_names = {
    "scatter_dimension_numbers/update_window_dims",           "scatter_dimension_numbers/inserted_window_dims",
    "scatter_dimension_numbers/input_batching_dims",          "scatter_dimension_numbers/scatter_indices_batching_dims",
    "scatter_dimension_numbers/scatter_dims_to_operand_dims", "scatter_dimension_numbers/index_vector_dim",
};

typedef struct {
  Value *indices;
  int vector_axis;  // Of the indices. If it is their rank, each index is a vector of one.
  Shape picks;      // The indices' other dimensions.
  int rank;         // Of the slices.
  AxisList map;     // The operand's dimension for each entry of an index vector.
  // Pairs of a dimension of the operand and the dimension of the picks that indexes it.
  AxisList operand_batch, pick_batch;
  // The dimension of the slices for each of the picks, and for each of the operand's: ABSENT if a slice lacks it.
  int pick_axes[MAX_RANK], operand_axes[MAX_RANK];
} Indexing;

enum { ABSENT = -1 };

static bool read_index_vectors(Operation *op, const Names *names, Indexing *indexing) {
  const Shape *shape = &indexing->indices->shape;
  int64_t axis = operation_integer(op, names->vector_axis, 0);
  if (axis < 0 || axis > shape->rank)
    return REJECT(op->builder, "expected `%s` from 0 to %d, found %" PRId64, names->vector_axis, shape->rank, axis);
  indexing->vector_axis = (int)axis;
  for (int i = 0; i < shape->rank; i++) {
    if (i != axis) indexing->picks.extents[indexing->picks.rank++] = shape->extents[i];
  }
  return operation_axes(op, names->map, op->inputs[0]->shape.rank, &indexing->map) &&
         check_extent(op->builder, "the length of an index vector",
                      axis < shape->rank ? shape->extents[axis] : expr_constant(op->context, 1),
                      expr_constant(op->context, indexing->map.count));
}

static bool read_batch(Operation *op, const Names *names, Indexing *indexing) {
  const Shape *operand = &op->inputs[0]->shape;
  AxisList *batch = &indexing->operand_batch, *picks = &indexing->pick_batch;
  if (!operation_axes(op, names->operand_batch, operand->rank, batch) ||
      !check_sorted(op, names->operand_batch, batch) ||
      !operation_fixed_axes(op, names->index_batch, indexing->indices->shape.rank, batch->count, picks) ||
      !check_disjoint(op, "the indexed and the batching dimensions", indexing->map.set, batch->set) ||
      !check_disjoint(op, "the index vector and the batching dimensions", axis_bit(indexing->vector_axis),
                      picks->set)) {
    return false;
  }
  for (int i = 0; i < batch->count; i++) {
    picks->items[i] -= picks->items[i] > indexing->vector_axis;
    if (!check_extent(op->builder, "a batch size of the indices", indexing->picks.extents[picks->items[i]],
                      operand->extents[batch->items[i]]))
      return false;
  }
  return true;
}

static bool read_indexing(Operation *op, const Names *names, int indices, Indexing *indexing) {
  int operand_rank = op->inputs[0]->shape.rank;
  *indexing = (Indexing){.indices = op->inputs[indices]};
  operation_integer(op, "indices_are_sorted", false);
  AxisList dropped, within;
  if (!operand_check_integers(op, indices, "the indices") || !read_index_vectors(op, names, indexing) ||
      !read_batch(op, names, indexing) || !operation_axes(op, names->dropped, operand_rank, &dropped) ||
      !check_sorted(op, names->dropped, &dropped) ||
      !check_disjoint(op, "the collapsed and the batching dimensions", dropped.set, indexing->operand_batch.set)) {
    return false;
  }
  int slice_rank = operand_rank - dropped.count - indexing->operand_batch.count;
  indexing->rank = indexing->picks.rank + slice_rank;
  if (!check_rank(op->builder, indexing->rank) ||
      !operation_fixed_axes(op, names->within, indexing->rank, slice_rank, &within) ||
      !check_sorted(op, names->within, &within)) {
    return false;
  }
  for (int i = 0, next = 0; i < operand_rank; i++)
    indexing->operand_axes[i] =
        (dropped.set | indexing->operand_batch.set) & axis_bit(i) ? ABSENT : within.items[next++];
  for (int i = 0, next = 0; i < indexing->rank; i++) {
    if (!(within.set & axis_bit(i))) indexing->pick_axes[next++] = i;
  }
  return true;
}

static Scalar *read_index(Context *context, const Indexing *indexing, Expr *const *pick, Expr *entry) {
  Expr *at[MAX_RANK];
  for (int i = 0; i < indexing->indices->shape.rank; i++)
    at[i] = i == indexing->vector_axis ? entry : pick[i - (i > indexing->vector_axis)];
  return scalar_read(context, indexing->indices, at);
}

// The shape of the slices, given each one's extent in every dimension of the operand.
static Shape slices_shape(const Indexing *indexing, const Shape *slice) {
  Shape shape = {.rank = indexing->rank};
  for (int i = 0; i < indexing->picks.rank; i++) shape.extents[indexing->pick_axes[i]] = indexing->picks.extents[i];
  for (int i = 0; i < slice->rank; i++) {
    if (indexing->operand_axes[i] != ABSENT) shape.extents[indexing->operand_axes[i]] = slice->extents[i];
  }
  return shape;
}

static bool read_slice_sizes(Operation *op, const Indexing *indexing, Shape *slice) {
  Context *context = op->context;
  const Shape *operand = &op->inputs[0]->shape;
  slice->rank = operand->rank;
  bool is_read = op->operand_count > 2 ? operation_known_shape(op, 2, "the slice sizes", slice)
                                       : attribute_exprs(op, "slice_sizes", operand->rank, NO_FALLBACK, slice->extents);
  if (!is_read || !check_shape(op->builder, slice) || !check_fits_within(op->builder, "a slice", slice, operand))
    return false;
  for (int i = 0; i < operand->rank; i++) {
    if (indexing->operand_axes[i] != ABSENT) continue;
    if (!require_that(op->builder, expr_subtract(context, expr_constant(context, 1), slice->extents[i]),
                      "expected a slice size of at most 1 in collapsed or batching dimension %d, found %s", i,
                      describe_extent(context, slice->extents[i]))) {
      return false;
    }
    slice->extents[i] = expr_constant(context, 1);
  }
  return true;
}

// A slice of an operand without elements has nothing to read.
static Scalar *read_if_present(Context *context, Value *operand, Expr *const *at) {
  Scalar *element = scalar_read(context, operand, at);
  return expr_is(shape_element_count(context, &operand->shape), 0) ? scalar_bits(context, operand->type, 0) : element;
}

// That an index can be clamped into the operand, unless no element of `slices` asks for one.
static bool check_indexable(Operation *op, const Shape *slices) {
  Context *context = op->context;
  const Shape *operand = &op->inputs[0]->shape;
  Expr *count = shape_element_count(context, operand),
       *is_unused = expr_scale(context, shape_element_count(context, slices), -1);
  return expr_is(count, 0) ||
         require_that(op->builder, expr_max(context, expr_offset(context, count, -1), is_unused),
                      "expected an operand with elements to index, found shape %s", describe_shape(context, operand));
}

static bool import_gather(Operation *op) {
  Context *context = op->context;
  Value *operand = op->inputs[0];
  Indexing indexing;
  Shape slice;
  if (!read_indexing(op, &gather_names, 1, &indexing) || !read_slice_sizes(op, &indexing, &slice)) return false;
  Shape shape = slices_shape(&indexing, &slice);
  if (!check_shape(op->builder, &shape) || !check_indexable(op, &shape)) return false;
  Expr **variables = shape_variables(context, &shape), *pick[MAX_RANK], *at[MAX_RANK];
  for (int i = 0; i < indexing.picks.rank; i++) pick[i] = variables[indexing.pick_axes[i]];
  for (int i = 0; i < slice.rank; i++)
    at[i] = indexing.operand_axes[i] == ABSENT ? expr_constant(context, 0) : variables[indexing.operand_axes[i]];
  for (int i = 0; i < indexing.operand_batch.count; i++)
    at[indexing.operand_batch.items[i]] = pick[indexing.pick_batch.items[i]];
  for (int i = 0; i < indexing.map.count; i++) {
    int axis = indexing.map.items[i];
    Scalar *start = read_index(context, &indexing, pick, expr_constant(context, i));
    at[axis] = expr_add(context, at[axis],
                        window_start_from_data(context, start, slice.extents[axis], operand->shape.extents[axis]));
  }
  return operation_give(op, build_map(op->builder, &shape, read_if_present(context, operand, at)));
}

// result[outer..., i..., inner...] = operand[outer..., index[batch..., i...], inner...], where outer starts with batch.
static bool import_torch_index_select(Operation *op) {
  Context *context = op->context;
  Value *operand = op->inputs[0], *index = op->inputs[1];
  int rank = operand->shape.rank;
  int64_t axis = operation_integer(op, "dim", 0), batch_count = operation_integer(op, "batch_dims", 0);
  if (axis < 0) axis += rank;
  if (batch_count < 0) batch_count += index->shape.rank;
  if (batch_count < 0 || batch_count > index->shape.rank || axis < batch_count || axis >= rank) {
    return REJECT(op->builder,
                  "expected a dimension below %d that follows the batch, found %" PRId64 " and %" PRId64
                  " batch dimensions",
                  rank, axis, batch_count);
  }
  int added = index->shape.rank - (int)batch_count;
  Shape shape = {.rank = rank - 1 + added}, picks = index->shape;
  if (!operand_check_integers(op, 1, "the index") || !check_rank(op->builder, shape.rank)) return false;
  for (int i = 0; i < shape.rank; i++) {
    bool is_picked = i >= axis && i < axis + added;
    shape.extents[i] =
        is_picked ? picks.extents[batch_count + i - axis] : operand->shape.extents[i < axis ? i : i - added + 1];
    if (i < batch_count) picks.extents[i] = shape.extents[i];
  }
  if (!check_extents(op->builder, "the index", &index->shape, &picks) || !check_shape(op->builder, &shape) ||
      !check_indexable(op, &shape))
    return false;
  Expr **variables = shape_variables(context, &shape), *pick[MAX_RANK], *at[MAX_RANK];
  for (int i = 0; i < picks.rank; i++) pick[i] = variables[i < batch_count ? i : axis + i - batch_count];
  for (int i = 0; i < rank; i++) {
    at[i] = i != axis ? variables[i < axis ? i : i + added - 1]
                      : window_start_from_data(context, scalar_read(context, index, pick), expr_constant(context, 1),
                                               operand->shape.extents[i]);
  }
  return operation_give(op, build_map(op->builder, &shape, read_if_present(context, operand, at)));
}

// One row for each pick: its index vector, and then its position in each batch dimension. These are all views.
static Value *flatten_indices(Builder *builder, const Indexing *indexing, Expr *row_count) {
  Context *context = builder->context;
  Shape shape = {2, {row_count, expr_constant(context, indexing->map.count)}};
  Expr **variables = shape_variables(context, &shape),
       **pick = shape_delinearize(context, &indexing->picks, variables[0]);
  Scalar *index = read_index(context, indexing, pick, variables[1]);
  bool may_not_hold_batch = indexing->pick_batch.count && type_bits(index->type) < 32;
  if (may_not_hold_batch) index = scalar_convert(context, TYPE_I64, index);
  Value *columns[MAX_RANK + 1] = {build_map(builder, &shape, index)};
  shape.extents[1] = expr_constant(context, 1);
  for (int i = 0; i < indexing->pick_batch.count; i++) {
    Scalar *position = scalar_index(context, pick[indexing->pick_batch.items[i]]);
    columns[1 + i] = build_map(builder, &shape, scalar_convert(context, index->type, position));
  }
  return tensor_concatenate(builder, 1 + indexing->pick_batch.count, columns, 1);
}

// `shape` is the number of picks, and then a slice's extent in every dimension of the operand.
static Value *flatten_updates(Builder *builder, const Indexing *indexing, const Shape *shape, Value *updates) {
  Context *context = builder->context;
  Expr **variables = shape_variables(context, shape), *at[MAX_RANK];
  Expr **pick = shape_delinearize(context, &indexing->picks, variables[0]);
  for (int i = 0; i < indexing->picks.rank; i++) at[indexing->pick_axes[i]] = pick[i];
  for (int i = 1; i < shape->rank; i++) {
    if (indexing->operand_axes[i - 1] != ABSENT) at[indexing->operand_axes[i - 1]] = variables[i];
  }
  return build_map(builder, shape, scalar_read(context, updates, at));
}

// Checks the shape of operand `updates`, and gives it as flatten_updates takes it.
static bool read_update_shape(Operation *op, const Indexing *indexing, int updates, Shape *flat) {
  Context *context = op->context;
  const Shape *operand = &op->inputs[0]->shape, *shape = &op->inputs[updates]->shape;
  if (!check_rank(op->builder, operand->rank + 1) || !operand_check_rank(op, updates, "the updates", indexing->rank))
    return false;
  *flat = (Shape){operand->rank + 1, {shape_element_count(context, &indexing->picks)}};
  Shape slice = *operand;
  for (int i = 0; i < operand->rank; i++) {
    int axis = indexing->operand_axes[i];
    if (axis != ABSENT) slice.extents[i] = shape->extents[axis];
    flat->extents[1 + i] = axis == ABSENT ? expr_constant(context, 1) : slice.extents[i];
  }
  Shape expected = slices_shape(indexing, &slice);
  return check_extents(op->builder, "the updates", shape, &expected) &&
         check_fits_within(op->builder, "a window of the updates", &slice, operand) && check_indexable(op, shape);
}

static bool import_scatter(Operation *op) {
  int count = op->result_count;
  if (op->operand_count != 2 * count + 1) {
    return REJECT(op->builder, "expected indices, and an input and updates for each of %d results, found %d operands",
                  count, op->operand_count);
  }
  for (int i = 0; i < count; i++) {
    if (!operand_check_like(op, count + 1 + i, "the updates", i)) return false;
  }
  operation_integer(op, "unique_indices", false);
  Indexing indexing;
  Shape flat;
  ScalarRegion combiner;
  ValueList bases, updates;
  if (!read_indexing(op, &scatter_names, count, &indexing) || !read_update_shape(op, &indexing, count + 1, &flat) ||
      !operand_tensors(op, 0, count, "each input", &bases) ||
      !operand_tensors(op, count + 1, count, "all the updates", &updates) ||
      !operation_scalar_region(op, 0, &combiner) || !combiner_promote(op, &combiner, bases) ||
      !combiner_promote(op, &combiner, updates)) {
    return false;
  }
  if (expr_is(shape_element_count(op->context, &op->inputs[0]->shape), 0)) return give_like_operands(op, bases.items);
  FOR_EACH (update, updates) updates.items[update_index] = flatten_updates(op->builder, &indexing, &flat, update);
  Scatter scatter = {.count = bases.count,
                     .bases = bases.items,
                     .updates = updates.items,
                     .indices = flatten_indices(op->builder, &indexing, flat.extents[0]),
                     .combine = combiner.function};
  if (!scatter.indices) return false;
  for (int i = 0; i < indexing.map.count; i++) scatter.dimension_map[i] = indexing.map.items[i];
  for (int i = 0; i < indexing.operand_batch.count; i++)
    scatter.dimension_map[indexing.map.count + i] = indexing.operand_batch.items[i];
  Value **results = NEW_ARRAY(&op->context->scratch, Value *, bases.count);
  tensor_scatter(op->builder, &scatter, results);
  return give_like_operands(op, results);
}

static const OpRow rows[] = {
    {"stablehlo.dynamic_gather", 3, 1, 0, PART_BY_PART, import_gather, 0},
    {"stablehlo.gather", 2, 1, 0, PART_BY_PART, import_gather, 0},
    {"stablehlo.scatter", AT_LEAST(3), AT_LEAST(1), 1, COMPLEX_TENSORS, import_scatter, 0},
    {"stablehlo.torch_index_select", 2, 1, 0, PART_BY_PART, import_torch_index_select, 0},
};

const OpTable stablehlo_indexing_table = {rows, COUNT_OF(rows)};
