#include "ir/builder.h"

#include <assert.h>

#include "ir/rewrite.h"

Op *build_op(Builder *builder, Opcode opcode) {
  Op *op = NEW(&builder->context->arena, Op);
  op->opcode = opcode;
  op->location = builder->location;
  LIST_PUSH(&builder->context->arena, builder->block, op);
  return op;
}

static Value *build_value(Builder *builder, Opcode opcode, ElementType type, const Shape *shape) {
  Op *op = build_op(builder, opcode);
  op->result = value_create(builder->context, type, shape, op);
  return op->result;
}

Value *build_constant(Builder *builder, ElementType type, const Shape *shape, const void *data) {
  Value *result = build_value(builder, OP_CONSTANT, type, shape);
  result->op->data = data;
  return result;
}

Value *build_map(Builder *builder, const Shape *shape, Scalar *value) {
  return build_reduction(builder, shape, 0, NULL, 0, NULL, value);
}

Value *build_reduction(Builder *builder, const Shape *shape, int reduction_count, Expr *const *reduction_extents,
                       int accumulator_count, const Accumulator *accumulators, Scalar *value) {
  Context *context = builder->context;
  Value *result = build_value(builder, OP_GENERIC, value->type, shape);
  Op *op = result->op;
  op->domain = (Domain){.parallel_count = shape->rank, .count = shape->rank + reduction_count};
  assert(op->domain.count <= MAX_LOOPS);
  for (int i = 0; i < op->domain.count; i++) {
    op->domain.extents[i] = i < shape->rank ? shape->extents[i] : reduction_extents[i - shape->rank];
  }
  for (int i = 0; i < accumulator_count; i++) LIST_PUSH(&context->arena, &op->accumulators, accumulators[i]);
  LIST_PUSH(&context->arena, &op->stores, (Store){result, shape_variables(context, shape), value, NULL});
  return result;
}

bool build_require(Builder *builder, Expr *condition, const char *message) {
  if (expr_always_holds(builder->context, condition)) return true;
  if (expr_never_holds(builder->context, condition))
    return error_at(builder->context, builder->location, "%s", message);
  Op *op = build_op(builder, OP_REQUIRE);
  op->expr = condition;
  op->message = message;
  return true;
}

void build_check(Builder *builder, Value *condition, const char *message) {
  Op *op = build_op(builder, OP_CHECK);
  LIST_PUSH(&builder->context->arena, &op->operands, condition);
  op->message = message;
}

Expr *build_bind(Builder *builder, Value *value, const char *name, Interval bounds, const char *message) {
  Op *op = build_op(builder, OP_BIND);
  LIST_PUSH(&builder->context->arena, &op->operands, value);
  op->symbol = function_add_late_symbol(builder->context, builder->function, name, bounds);
  op->message = message;
  return op->symbol;
}

Op *build_loop(Builder *builder, Expr *trip_count, int carried_count, Value *const *initial) {
  Context *context = builder->context;
  Op *loop = build_op(builder, OP_LOOP);
  loop->expr = trip_count;
  const char *name = arena_format(&context->arena, "step%d", builder->function->symbols.count);
  loop->counter = function_add_late_symbol(context, builder->function, name, EXTENT_BOUNDS);
  for (int i = 0; i < carried_count; i++) {
    LIST_PUSH(&context->arena, &loop->operands, initial[i]);
    LIST_PUSH(&context->arena, &loop->arguments, value_create(context, initial[i]->type, &initial[i]->shape, loop));
  }
  return loop;
}

void build_loop_finish(Builder *builder, Op *loop, int yield_count, Value *const *yields) {
  Context *context = builder->context;
  for (int i = 0; i < yield_count; i++) {
    Shape shape = {0};
    if (i >= loop->arguments.count) shape.extents[shape.rank++] = loop->expr;
    assert(shape.rank + yields[i]->shape.rank <= MAX_RANK);
    for (int j = 0; j < yields[i]->shape.rank; j++) shape.extents[shape.rank++] = yields[i]->shape.extents[j];
    if (i < loop->arguments.count) shape = loop->arguments.items[i]->shape;
    LIST_PUSH(&context->arena, &loop->yields, yields[i]);
    LIST_PUSH(&context->arena, &loop->results, value_create(context, yields[i]->type, &shape, loop));
  }
}

Expr *build_carried_size(Builder *builder, Op *loop, Expr *initial, Expr *next) {
  Context *context = builder->context;
  const char *name = arena_format(&context->arena, "size%d", builder->function->symbols.count);
  Expr *symbol = function_add_late_symbol(context, builder->function, name, EXTENT_BOUNDS);
  LIST_PUSH(&context->arena, &loop->sizes, (CarriedSize){symbol, initial, next});
  return symbol;
}

Op *build_update(Builder *builder, const Shape *parallel, const Shape *sequential, int count, Value *const *initial) {
  Context *context = builder->context;
  Op *update = build_op(builder, OP_UPDATE);
  update->domain = (Domain){.parallel_count = parallel->rank, .count = parallel->rank + sequential->rank};
  for (int i = 0; i < update->domain.count; i++) {
    update->domain.extents[i] = i < parallel->rank ? parallel->extents[i] : sequential->extents[i - parallel->rank];
  }
  for (int i = 0; i < count; i++) {
    LIST_PUSH(&context->arena, &update->operands, initial[i]);
    LIST_PUSH(&context->arena, &update->results, value_create(context, initial[i]->type, &initial[i]->shape, update));
  }
  return update;
}

void update_add_store(Context *context, Op *update, int number, Expr *const *indices, Scalar *value, Expr *condition) {
  Value *target = update->results.items[number];
  if (condition && expr_always_holds(context, condition)) condition = NULL;
  LIST_PUSH(&context->arena, &update->stores,
            (Store){target, COPY_ARRAY(&context->arena, Expr *, indices, target->shape.rank), value, condition});
}

Value *build_buffer(Builder *builder, ElementType type, const Shape *shape) {
  return build_value(builder, OP_BUFFER, type, shape);
}

Value *build_buffer_in(Builder *builder, Value *storage, const Shape *shape) {
  Value *buffer = build_buffer(builder, storage->type, shape);
  LIST_PUSH(&builder->context->arena, &buffer->op->operands, storage);
  return buffer;
}

Value *build_register(Builder *builder, ElementType type, int64_t count) {
  return build_value(builder, OP_REGISTER, type, &(Shape){1, {expr_constant(builder->context, count)}});
}

void op_add_store(Context *context, Op *op, Value *target, Expr *index, Scalar *value, Expr *condition) {
  LIST_PUSH(&context->arena, &op->stores,
            (Store){target, COPY_ARRAY(&context->arena, Expr *, &index, 1), value, condition});
}

Builder build_if_holds(Builder *builder, int number, Expr *condition) {
  Context *context = builder->context;
  return build_for(builder, number,
                   expr_select(context, condition, expr_constant(context, 1), expr_constant(context, 0)));
}

Builder build_for(Builder *builder, int number, Expr *extent) {
  Op *op = build_op(builder, OP_FOR);
  op->domain = (Domain){.first = number, .parallel_count = 1, .count = 1, .extents = {extent}};
  return builder_within(builder, op);
}

void value_redefine(Value *value, const Value *fresh) {
  value->op = fresh->op;
  value->op->result = value->op->stores.items[0].target = value;
}

Scalar *generic_value_at(Context *context, const Op *generic, Expr *const *indices) {
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < generic->domain.parallel_count; i++) rewriter.variables[generic->domain.first + i] = indices[i];
  return rewrite_scalar(&rewriter, generic->stores.items[0].value);
}
