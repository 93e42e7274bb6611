#include "import/mlir/imported.h"

#include "ops/check.h"
#include "ops/view.h"

static void flatten_into(Arena *arena, ValueList *tensors, ImportedList values) {
  FOR_EACH (imported, values) {
    if (imported.value) LIST_PUSH(arena, tensors, imported.value);
    if (imported.imaginary) LIST_PUSH(arena, tensors, imported.imaginary);
    flatten_into(arena, tensors, imported.members);
  }
}

ValueList imported_flatten(Context *context, ImportedList values) {
  ValueList tensors = {0};
  flatten_into(&context->arena, &tensors, values);
  return tensors;
}

static ImportedList rebuild_from(Arena *arena, ImportedList like, Value *const **next) {
  ImportedList values = {0};
  FOR_EACH (pattern, like) {
    Imported imported = {.members = rebuild_from(arena, pattern.members, next)};
    if (pattern.value) imported.value = *(*next)++;
    if (pattern.imaginary) imported.imaginary = *(*next)++;
    LIST_PUSH(arena, &values, imported);
  }
  return values;
}

ImportedList imported_rebuild(Context *context, ImportedList like, Value *const *tensors) {
  return rebuild_from(&context->arena, like, &tensors);
}

Imported imported_with_shape(Builder *builder, Imported tensor, const Shape *shape) {
  if (shape_equal(&tensor.value->shape, shape)) return tensor;
  Context *context = builder->context;
  Expr **indices = shape_variables(context, shape);
  tensor.value = build_map(builder, shape, scalar_read(context, tensor.value, indices));
  if (tensor.imaginary) tensor.imaginary = build_map(builder, shape, scalar_read(context, tensor.imaginary, indices));
  return tensor;
}

static bool reject_type(Builder *builder, const char *subject, const Imported *found, const MlirType *type) {
  if (!found->value) {
    return REJECT(builder, "expected %s to have type %s, found a tuple of %d", subject, type->text,
                  found->members.count);
  }
  return REJECT(builder, "expected %s to have type %s, found %s%s%s", subject, type->text,
                found->imaginary ? "complex " : "", type_info[found->value->type].spelling,
                describe_shape(builder->context, &found->value->shape));
}

static bool conform_tensor(Builder *builder, const char *subject, Imported *tensor, const MlirType *type) {
  Context *context = builder->context;
  if (!tensor->value || tensor->value->type != type->element || !tensor->imaginary == type->is_complex) {
    return reject_type(builder, subject, tensor, type);
  }
  if (type->rank == MLIR_UNRANKED) return true;
  Shape shape = tensor->value->shape;
  if (shape.rank != type->rank) return reject_type(builder, subject, tensor, type);
  for (int i = 0; i < shape.rank; i++) {
    if (type->extents[i] == MLIR_DYNAMIC || expr_is(shape.extents[i], type->extents[i])) continue;
    if (expr_is_constant(shape.extents[i])) return reject_type(builder, subject, tensor, type);
    shape.extents[i] = expr_constant(context, type->extents[i]);
  }
  if (!check_extents(builder, subject, &tensor->value->shape, &shape)) return false;
  *tensor = imported_with_shape(builder, *tensor, &shape);
  return true;
}

bool imported_conform(Builder *builder, const char *subject, Imported *imported, const MlirType *type) {
  if (!mlir_is_tuple(type)) return conform_tensor(builder, subject, imported, type);
  ImportedList *members = &imported->members;
  if (imported->value || members->count != type->members.count) return reject_type(builder, subject, imported, type);
  // Another value may share the members.
  members->items = COPY_ARRAY(&builder->context->arena, Imported, members->items, members->count);
  members->capacity = members->count;
  FOR_EACH (member, type->members) {
    if (!imported_conform(builder, subject, &members->items[member_index], member)) return false;
  }
  return true;
}

bool imported_add_parts_dimension(Builder *builder, Shape *shape) {
  if (shape->rank == MAX_RANK) {
    return REJECT(builder, "expected a complex tensor of at most %d dimensions, found %d", MAX_RANK - 1, MAX_RANK);
  }
  shape->extents[shape->rank++] = expr_constant(builder->context, 2);
  return true;
}

Imported imported_split_parts(Builder *builder, Value *interleaved) {
  int axis = interleaved->shape.rank - 1;
  Value *real = tensor_select(builder, interleaved, axis, expr_constant(builder->context, 0));
  return (Imported){real, tensor_select(builder, interleaved, axis, expr_constant(builder->context, 1)), {0}};
}

Value *imported_join_parts(Builder *builder, Imported tensor) {
  if (!tensor.imaginary) return tensor.value;
  Context *context = builder->context;
  Shape shape = tensor.value->shape;
  if (!imported_add_parts_dimension(builder, &shape)) return NULL;
  Expr **indices = shape_variables(context, &shape);
  Scalar *parts[] = {scalar_read(context, tensor.value, indices), scalar_read(context, tensor.imaginary, indices)};
  return build_map(builder, &shape, scalar_choose(context, indices[shape.rank - 1], 2, parts));
}

Shape static_shape_of(Context *context, const MlirType *type) {
  Shape shape = {.rank = type->rank};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = expr_constant(context, type->extents[i]);
  return shape;
}
