#include "import/stablehlo/regions.h"

#include "import/stablehlo/operands.h"
#include "ops/broadcast.h"

static bool is_promotable(ElementType from, ElementType to) {
  return type_is_float(from) == type_is_float(to) && type_is_integer(from) == type_is_integer(to) &&
         type_bits(from) <= type_bits(to);
}

bool region_read_called(Operation *op, ScalarRegion *scalars) {
  const MlirAttribute *names = operation_required(op, "called_computations");
  if (!names) return false;
  const char *name = names->items.count == 1 ? mlir_as_string(names->items.items[0]) : NULL;
  if (!name) return REJECT(op->builder, "expected one called computation, found %d", names->items.count);
  return operation_scalar_callee(op, name, scalars);
}

bool combiner_promote(Operation *op, const ScalarRegion *combiner, ValueList tensors) {
  ElementType *types = NEW_ARRAY(&op->context->scratch, ElementType, 2 * tensors.count);
  FOR_EACH (tensor, tensors) {
    ElementType type = tensor_index < combiner->result_count ? combiner->result_types[tensor_index] : tensor->type;
    types[tensor_index] = types[tensors.count + tensor_index] = is_promotable(tensor->type, type) ? type : tensor->type;
    tensors.items[tensor_index] = tensor_convert(op->builder, tensor, types[tensor_index]);
  }
  return operation_check_signature(op, combiner, 2 * tensors.count, types, tensors.count, types);
}

bool combiner_read_fold(Operation *op, const ScalarRegion *combiner, int first, int count, Fold *fold) {
  Context *context = op->context;
  for (int i = first; i < first + count; i++) {
    if (!operand_check_rank(op, count + i, "an initial value", 0) ||
        !operand_check_like(op, count + i, "an initial value", i))
      return false;
  }
  ValueList operands, initial = imported_flatten(context, operation_operands(op, first + count, count));
  if (!operand_tensors(op, first, count, "each input", &operands) || !combiner_promote(op, combiner, operands))
    return false;
  Scalar **scalars = NEW_ARRAY(&context->scratch, Scalar *, initial.count);
  FOR_EACH (value, initial) {
    Scalar *known = operation_peek(op, value, 0);
    scalars[value_index] = scalar_convert(context, operands.items[value_index]->type,
                                          known ? known : broadcast_read(context, value, &value->shape));
  }
  *fold = (Fold){operands.count, operands.items, scalars, combiner->function};
  return true;
}
