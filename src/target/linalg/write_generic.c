// Our generic does in one op what takes MLIR three: it starts its accumulators, reduces into them, and computes its
// result from them. The first and the last are maps, and a map is written as the plainest op that does its job.
#include "support/integers.h"
#include "target/linalg/writer.h"
#include "transform/common/generic.h"

static Ssa write_fill(Writer *writer, const Shape *shape, Scalar *value) {
  Ssa element = write_scalar(writer, value), empty = write_empty(writer, value->type, shape);
  return write_op(writer, empty.type, "linalg.fill ins(%s : %s) outs(%s : %s) -> %s", element.name, element.type,
                  empty.name, empty.type, empty.type);
}

// Matches guard(variable - start, high, low), which joins two pieces along the variable's axis. Gives the axis, or -1.
static int find_seam(Context *context, const Shape *shape, const Scalar *value, Expr **start) {
  if (value->opcode != SCALAR_GUARD || value->expr->has_data || __builtin_popcountll(value->expr->variables) != 1)
    return -1;
  if (!value->operands[0]->has_read && !value->operands[1]->has_read) return -1;
  int axis = lowest_bit(value->expr->variables);
  *start = expr_subtract(context, expr_variable(context, axis, shape->extents[axis]), value->expr);
  if ((*start)->variables) return -1;
  return (*start)->bounds.min >= 0 && expr_subtract(context, shape->extents[axis], *start)->bounds.min >= 0 ? axis : -1;
}

static Ssa write_map(Writer *writer, const Shape *shape, Scalar *value, const Location *location);

// Writes `value` over the slice `place` of `destination`, piece by piece.
static Ssa write_pieces(Writer *writer, Ssa destination, const Slice *place, Scalar *value, const Location *location) {
  Context *context = writer->context;
  Expr *start;
  int axis = find_seam(context, &place->shape, value, &start);
  if (axis < 0)
    return write_insert_slice(writer, write_map(writer, &place->shape, value, location), destination, place);
  Expr *edges[] = {expr_constant(context, 0), start, place->shape.extents[axis]};
  for (int side = 0; side < 2; side++) {
    Slice piece = *place;
    piece.offsets[axis] = expr_add(context, place->offsets[axis], edges[side]);
    piece.shape.extents[axis] = expr_subtract(context, edges[side + 1], edges[side]);
    Rewriter rewriter = {.context = context};
    rewriter.variables[axis] = expr_add(context, edges[side], expr_variable(context, axis, piece.shape.extents[axis]));
    if (expr_is(piece.shape.extents[axis], 0)) continue;
    destination =
        write_pieces(writer, destination, &piece, rewrite_scalar(&rewriter, value->operands[1 - side]), location);
  }
  return destination;
}

// The tensor with `value` at each point of `shape`.
static Ssa write_map(Writer *writer, const Shape *shape, Scalar *value, const Location *location) {
  Context *context = writer->context;
  if (expr_is(shape_element_count(context, shape), 0)) return write_empty(writer, value->type, shape);
  if (!value->variables && !value->has_read) return write_fill(writer, shape, value);
  Domain domain = domain_of_shape(shape);
  Ssa result = write_reshape(writer, shape, value);
  if (!result.name) result = write_slice(writer, &domain, value);
  if (result.name) return result;
  result = write_empty(writer, value->type, shape);
  if (find_seam(context, shape, value, &(Expr *){NULL}) < 0) {
    return write_nest(writer, &(Nest){&domain, {&value, 1, 1}, ssa_list_of(&result), location}).items[0];
  }
  Slice whole = slice_from_origin(context, shape);
  return write_pieces(writer, result, &whole, value, location);
}

Scalar *find_source(Writer *writer, Scalar *value) {
  Context *context = writer->context;
  ScalarList reads = scalar_reads(context, value);
  Scalar *source = NULL;
  FOR_EACH (read, reads) {
    if (!source || read->variables) source = read;
  }
  FOR_EACH (read, reads) {
    if (read == source ? read->expr != NULL : !read_is_safe(writer, read)) return NULL;
  }
  if (!source) return NULL;
  // Not a constant, which might fold the rest away.
  Scalar *unknown = scalar_read(context, value_create(context, source->type, &(Shape){0}, NULL), NULL);
  return is_loop_invariant(context, scalar_replace(context, value, source, unknown)) ? source : NULL;
}

Ssa write_over_source(Writer *writer, Scalar *value, Scalar *source) {
  Context *context = writer->context;
  const Shape *shape = &source->tensor->shape;
  Scalar *element = scalar_read(context, source->tensor, shape_variables(context, shape));
  return write_map(writer, shape, scalar_replace(context, value, source, element), NULL);
}

// The accumulators' last values.
static SsaList write_reduction(Writer *writer, const Op *generic, const Shape *shape) {
  Nest nest = {.domain = &generic->domain, .location = generic->location};
  FOR_EACH (accumulator, generic->accumulators) {
    LIST_PUSH(writer->arena, &nest.outputs, write_map(writer, shape, accumulator.initial, NULL));
    LIST_PUSH(writer->arena, &nest.values, accumulator.update);
  }
  Ssa sums = write_contraction(writer, generic, nest.outputs.items[0]);
  if (!sums.name) return write_nest(writer, &nest);
  nest.outputs.items[0] = sums;
  return nest.outputs;
}

Ssa write_generic(Writer *writer, const Op *generic) {
  Context *context = writer->context;
  const Shape *shape = &generic->result->shape;
  generic = write_padding(writer, generic);
  Scalar *value = generic_store(generic)->value;
  if (!generic_reduces(generic)) return write_map(writer, shape, value, generic->location);
  SsaList totals = write_reduction(writer, generic, shape);
  Rewriter rewriter = {.context = context};
  FOR_EACH (accumulator, generic->accumulators) {
    ElementType type = accumulator.update->type;
    Value *total = adopt_tensor(writer, totals.items[accumulator_index], type, shape);
    map_put(&context->scratch, &rewriter.done, scalar_accumulator(context, type, accumulator_index),
            scalar_read(context, total, shape_variables(context, shape)));
  }
  // The source op's attributes have gone to the reduction.
  return write_map(writer, shape, rewrite_scalar(&rewriter, value), NULL);
}
