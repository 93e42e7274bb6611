#include "target/pim/lower/reshape_inputs.h"

#include "transform/common/views.h"

// The reshape that is the one use of an input, or NULL.
static Op *only_reshape(Context *context, const Map *readers, const Value *input) {
  const Block *ops = map_get(readers, input);
  Op *op = ops->count == 1 ? ops->items[0] : NULL;
  if (!op || op->opcode != OP_GENERIC || generic_reduces(op) || !shape_is_static(&input->shape)) return NULL;
  const Store *store = generic_store(op);
  const Shape *shape = &op->result->shape;
  bool is_reshape = store->value->tensor == input &&
                    read_offset(context, store->value) == store_offset(context, store) &&
                    shape_element_count(context, shape) == shape_element_count(context, &input->shape);
  return is_reshape && shape->rank > input->shape.rank ? op : NULL;
}

static void reshape_inputs(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  Map readers = {0};
  FOR_EACH (input, function->inputs) map_put(&context->scratch, &readers, input.value, NEW(&context->scratch, Block));
  FOR_EACH (op, function->body) {
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) {
      if (!value->op) LIST_PUSH(&context->scratch, (Block *)map_get(&readers, value), op);
    }
  }
  FOR_EACH (output, function->outputs) {
    if (!output.value->op) ((Block *)map_get(&readers, output.value))->count = 0;
  }
  for (Port *port = function->inputs.items; port < function->inputs.items + function->inputs.count; port++) {
    Op *reshape = only_reshape(context, &readers, port->value);
    if (!reshape) continue;
    port->value = value_create(context, port->value->type, &reshape->result->shape, NULL);
    port->value->name = port->name;
    generic_become(reshape, scalar_read(context, port->value, generic_store(reshape)->indices));
  }
}

const Pass reshape_inputs_pass = {"reshape-inputs", LEVEL_GRAPH, reshape_inputs};
