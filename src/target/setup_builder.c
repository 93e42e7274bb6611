// Each op of the setup becomes a small model of its own, whose inputs are all the values that it takes from outside.
#include "target/setup_builder.h"

#include <assert.h>

#include "target/buffer_layout.h"
#include "target/plan_builder.h"

typedef struct {
  Context *context;
  const Program *program;
  Map numbers;  // From a value to its place among the tensors.
  LIST(SetupTensor) tensors;
  LIST(SetupStep) steps;
  BytesList constants;
} SetupBuilder;

static const int *add_tensor(SetupBuilder *builder, const Value *value, int64_t offset_bytes) {
  Arena *arena = &builder->context->arena;
  SetupTensor tensor = {value->shape.extents[0]->value, buffer_static_bytes(builder->context, value), .constant = -1,
                        .offset_bytes = offset_bytes};
  if (value_is(value, OP_CONSTANT)) {
    tensor.constant = builder->constants.count;
    LIST_PUSH(arena, &builder->constants, (Bytes){value->op->data, (size_t)tensor.bytes, value->op->is_mapped});
  }
  int *number = COPY_ARRAY(arena, int, &builder->tensors.count, 1);
  map_put(arena, &builder->numbers, value, number);
  LIST_PUSH(arena, &builder->tensors, tensor);
  return number;
}

static void add_step(SetupBuilder *builder, Op *op) {
  Context *context = builder->context;
  Function alone = {.level = LEVEL_VECTOR, .body = {&op, 1, 1}};
  ValueList used = op_used_values(context, op);
  int *tensors = NEW_ARRAY(&context->arena, int, used.count);
  FOR_EACH (value, used) {
    const int *number = map_get(&builder->numbers, value);
    if (!number && value_is(value, OP_CONSTANT)) number = add_tensor(builder, value, -1);
    if (!number) continue;
    assert(builder->tensors.items);
    builder->tensors.items[*number].last_step = builder->steps.count;
    tensors[alone.inputs.count] = *number;
    LIST_PUSH(&context->arena, &alone.inputs, (Port){"", value, value->shape, false});
  }
  Program program = {&alone, builder->program->kernels, .is_for_device = builder->program->is_for_device};
  SetupStep step = {.tensors = tensors};
  plan_build(context, &context->arena, &program, &step.plan);
  LIST_PUSH(&context->arena, &builder->steps, step);
}

Setup setup_build(Context *context, const Program *program) {
  SetupBuilder builder = {.context = context, .program = program};
  FOR_EACH (weight, program->weights.weights) add_tensor(&builder, weight.value, weight.offset_bytes);
  FOR_EACH (op, program->function->setup) {
    if (op->opcode == OP_BUFFER && !map_get(&builder.numbers, op->result)) add_tensor(&builder, op->result, -1);
    if (!op->result) add_step(&builder, op);
  }
  return (Setup){builder.steps.count,   builder.tensors.count, builder.steps.items,
                 builder.tensors.items, builder.constants,     program->weights.bytes};
}
