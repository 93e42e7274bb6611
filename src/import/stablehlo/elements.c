#include "import/stablehlo/elements.h"

#include "ops/broadcast.h"
#include "ops/view.h"

bool elements_check_types(Operation *op, int first, unsigned kinds, bool allows_complex) {
  const MlirType *type = operation_operand_type(op, first);
  for (int i = first + 1; i < op->operand_count; i++) {
    const MlirType *other = operation_operand_type(op, i);
    if (other->element != type->element || other->is_complex != type->is_complex)
      return REJECT(op->builder, "expected operands of one element type, found %s and %s", type->element_text,
                    other->element_text);
  }
  bool suits =
      type->is_complex ? allows_complex && type_is_float(type->element) : kinds & 1U << type_info[type->element].kind;
  if (suits && type->element != TYPE_I48) return true;
  const char *expected = !(kinds & ON_INTEGER) ? "floating-point" : kinds & ON_FLOAT ? "numeric" : "integer";
  return REJECT(op->builder, "expected %s%s%s elements, found %s", kinds & ON_BOOL ? "boolean or " : "", expected,
                allows_complex     ? " or complex"
                : type->is_complex ? " real"
                                   : "",
                type->element_text);
}

// Gives the operand of lower rank the dimensions that `broadcast_dimensions` assigns to it, and extents of 1 between.
static bool align_dimensions(Operation *op) {
  int lower = op->inputs[1]->shape.rank < op->inputs[0]->shape.rank;
  const Shape *own = &op->inputs[lower]->shape;
  Shape aligned = {.rank = op->inputs[!lower]->shape.rank};
  AxisList axes;
  if (!operation_axes(op, "broadcast_dimensions", aligned.rank, &axes)) return false;
  if (!axes.count) return true;
  if (axes.count != own->rank)
    return REJECT(op->builder, "expected %d broadcast dimensions, found %d", own->rank, axes.count);
  for (int i = 0; i < aligned.rank; i++) aligned.extents[i] = expr_constant(op->context, 1);
  for (int i = 0; i < axes.count; i++) {
    if (i && axes.items[i] < axes.items[i - 1])
      return REJECT(op->builder, "expected increasing broadcast dimensions, found %d before %d", axes.items[i - 1],
                    axes.items[i]);
    aligned.extents[axes.items[i]] = own->extents[i];
  }
  Imported *operand = &op->operands[lower];
  if (operand->imaginary) operand->imaginary = tensor_reshape(op->builder, operand->imaginary, &aligned);
  operand->value = tensor_reshape(op->builder, operand->value, &aligned);
  return operand->value;
}

// Widens `shape` by the shape of an operand, which without broadcasting has to be the same.
static bool include_shape(Operation *op, Shape *shape, const Shape *other) {
  if (op->variant & BROADCASTS) return broadcast_include(op->builder, shape, other);
  if (!check_extents(op->builder, "each operand", other, shape)) return false;
  for (int i = 0; i < shape->rank; i++) shape->extents[i] = extent_simpler(shape->extents[i], other->extents[i]);
  return true;
}

static Scalar *read_part(Operation *op, Value *part, const Shape *shape) {
  if (!part) return NULL;
  if (op->variant & BROADCASTS) return broadcast_read(op->context, part, shape);
  return scalar_read(op->context, part, shape_variables(op->context, shape));
}

bool elements_read(Operation *op, unsigned may_be_scalar, Elements *elements) {
  if (op->variant & BROADCASTS && op->operand_count == 2 && !align_dimensions(op)) return false;
  *elements = (Elements){.shape = op->operands[may_be_scalar & 1].value->shape};
  for (int i = 0; i < op->operand_count; i++) {
    const Shape *shape = &op->operands[i].value->shape;
    if ((shape->rank || !(may_be_scalar >> i & 1)) && !include_shape(op, &elements->shape, shape)) return false;
  }
  for (int i = 0; i < op->operand_count; i++) {
    elements->items[i] = (Complex){read_part(op, op->operands[i].value, &elements->shape),
                                   read_part(op, op->operands[i].imaginary, &elements->shape)};
  }
  return true;
}

bool elements_give(Operation *op, const Shape *shape, Complex element) {
  op->results[0].value = build_map(op->builder, shape, element.real);
  if (element.imaginary) op->results[0].imaginary = build_map(op->builder, shape, element.imaginary);
  return true;
}
