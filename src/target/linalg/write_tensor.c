// The `tensor` ops that make, cut and reshape whole tensors.
#include "target/linalg/writer.h"
#include "transform/common/generic.h"

Slice slice_from_origin(Context *context, const Shape *shape) {
  Slice slice = {.shape = *shape};
  for (int i = 0; i < shape->rank; i++) {
    slice.offsets[i] = expr_constant(context, 0);
    slice.strides[i] = expr_constant(context, 1);
  }
  return slice;
}

Ssa write_empty(Writer *writer, ElementType type, const Shape *shape) {
  SsaList sizes = {0};
  for (int i = 0; i < shape->rank; i++) {
    if (!expr_is_constant(shape->extents[i])) LIST_PUSH(writer->arena, &sizes, write_index(writer, shape->extents[i]));
  }
  const char *spelling = spell_tensor_type(writer, type, shape);
  return write_op(writer, spelling, "tensor.empty(%s) : %s", spell_names(writer, sizes), spelling);
}

static const char *write_slice_lists(Writer *writer, const Slice *slice) {
  int rank = slice->shape.rank;
  const char *offsets = write_mixed_indices(writer, rank, slice->offsets);
  const char *sizes = write_mixed_indices(writer, rank, slice->shape.extents);
  return arena_format(writer->arena, "[%s] [%s] [%s]", offsets, sizes,
                      write_mixed_indices(writer, rank, slice->strides));
}

Ssa write_extract_slice(Writer *writer, const Value *source, const Slice *slice) {
  Ssa whole = find_node(writer, source);
  const char *type = spell_tensor_type(writer, source->type, &slice->shape);
  return write_op(writer, type, "tensor.extract_slice %s%s : %s to %s", whole.name, write_slice_lists(writer, slice),
                  whole.type, type);
}

Ssa write_insert_slice(Writer *writer, Ssa source, Ssa destination, const Slice *slice) {
  return write_op(writer, destination.type, "tensor.insert_slice %s into %s%s : %s into %s", source.name,
                  destination.name, write_slice_lists(writer, slice), source.type, destination.type);
}

// `[[0, 1, 2]]`
static const char *spell_one_group(Writer *writer, int rank) {
  Text axes = {.arena = writer->arena};
  for (int i = 0; i < rank; i++) text_print(&axes, "%s%d", i ? ", " : "", i);
  return arena_format(writer->arena, "[[%s]]", text_string(&axes));
}

static int count_dynamic_extents(const Shape *shape) {
  int count = 0;
  for (int i = 0; i < shape->rank; i++) count += !expr_is_constant(shape->extents[i]);
  return count;
}

// By way of a vector, which MLIR's canonicalizer leaves out where the dimensions group more simply.
Ssa write_reshape(Writer *writer, const Shape *shape, const Scalar *value) {
  Context *context = writer->context;
  if (value->opcode != SCALAR_READ || value->expr) return (Ssa){0};
  const Shape *from = &value->tensor->shape, flat = {1, {shape_element_count(context, shape)}};
  if (!shape->rank || !from->rank || flat.extents[0] != shape_element_count(context, from) ||
      read_offset(context, value) != shape_linearize(context, shape, shape_variables(context, shape))) {
    return (Ssa){0};
  }
  Ssa tensor = find_node(writer, value->tensor);
  if (shape_equal(shape, from)) return tensor;
  if (count_dynamic_extents(shape) > 1) return (Ssa){0};  // MLIR 22 cannot lower such an expansion.
  if (from->rank > 1) {
    const char *type = spell_tensor_type(writer, value->type, &flat);
    tensor = write_op(writer, type, "tensor.collapse_shape %s %s : %s into %s", tensor.name,
                      spell_one_group(writer, from->rank), tensor.type, type);
  }
  if (shape->rank == 1) return tensor;
  const char *type = spell_tensor_type(writer, value->type, shape);
  return write_op(writer, type, "tensor.expand_shape %s %s output_shape [%s] : %s into %s", tensor.name,
                  spell_one_group(writer, shape->rank), write_mixed_indices(writer, shape->rank, shape->extents),
                  tensor.type, type);
}
