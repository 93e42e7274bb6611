#include "ops/repetition.h"

#include <string.h>

#include "ir/requirements.h"
#include "ops/check.h"

void repetition_abandon(Builder *builder, Repetition *loop) {
  Block *block = builder->block;
  int position = block->count - 1;
  while (block->items[position] != loop->op) position--;
  memmove(block->items + position, block->items + position + 1, (size_t)(--block->count - position) * sizeof(Op *));
  loop->op = NULL;
}

void repetition_begin(Builder *builder, Repetition *loop) {
  Context *context = builder->context;
  if (loop->op) repetition_abandon(builder, loop);
  if (!loop->changing) loop->changing = NEW_ARRAY(&context->arena, AxisSet, loop->carried_count);
  Expr *most = expr_constant(context, MAX_EXTENT);
  Expr *trip_count = loop->trip_count ? expr_clamp(context, loop->trip_count, expr_constant(context, 0), most) : most;
  Op *op = loop->op = build_loop(builder, trip_count, loop->carried_count, loop->initial);
  FOR_EACH (argument, op->arguments) {
    for (int i = 0; i < argument->shape.rank; i++) {
      Expr **extent = &argument->shape.extents[i];
      if (loop->changing[argument_index] & axis_bit(i)) *extent = build_carried_size(builder, op, *extent, NULL);
    }
  }
  loop->body = builder_within(builder, op);
  loop->arguments = COPY_ARRAY(&context->arena, Value *, op->arguments.items, op->arguments.count);
}

bool repetition_widen(Repetition *loop, Value *const *yields) {
  bool is_widened = false;
  for (int number = 0; number < loop->carried_count; number++) {
    const Shape *present = &loop->arguments[number]->shape, *next = &yields[number]->shape;
    for (int i = 0; present->rank == next->rank && i < next->rank; i++) {
      if (present->extents[i] == next->extents[i] || loop->changing[number] & axis_bit(i)) continue;
      loop->changing[number] |= axis_bit(i);
      is_widened = true;
    }
  }
  return is_widened;
}

// The sizes were added in the order in which this meets them.
static bool carry_sizes(Builder *builder, const Repetition *loop, Value *const *yields) {
  CarriedSize *size = loop->op->sizes.items;
  for (int number = 0; number < loop->carried_count; number++) {
    const Value *yield = yields[number];
    if (!check_alike(builder, "a carried value", yield, loop->initial[number])) return false;
    for (int i = 0; i < yield->shape.rank; i++) {
      if (loop->changing[number] & axis_bit(i)) size++->next = yield->shape.extents[i];
    }
  }
  return true;
}

bool condition_is_known_true(SymbolicEvaluator *evaluator, Value *condition) {
  return !condition || symbolic_element(evaluator, condition, 0) == scalar_bits(evaluator->context, TYPE_BOOL, 1);
}

static void prepend(Context *context, ValueList *list, Value *value) {
  LIST_PUSH(&context->arena, list, value);
  memmove(list->items + 1, list->items, (size_t)(list->count - 1) * sizeof(Value *));
  list->items[0] = value;
}

static Value *build_condition(Builder *builder, Value *condition) {
  return condition ? condition : build_map(builder, &(Shape){0}, scalar_bits(builder->context, TYPE_BOOL, 1));
}

// Carries the extents of a stack that only the body knows. Without a trip they are 0.
static bool settle_stack(Repetition *loop, Expr *length, Shape *stack) {
  Context *context = loop->body.context;
  Op *op = loop->op;
  Bindings local = loop_bindings(context, op);
  stack->extents[0] = length;
  for (int i = 1; i < stack->rank; i++) {
    Expr *extent = stack->extents[i];
    if (bindings_last_position(&local, 1, &extent) < 0) continue;
    stack->extents[i] = build_carried_size(&loop->body, op, expr_constant(context, 0), extent);
    Expr *is_kept = expr_max(context, expr_scale(context, op->counter, -1),
                             expr_condition_equal(context, extent, stack->extents[i]));
    if (!require_that(&loop->body, is_kept,
                      "expected a stacked value to keep its shape, found that dimension %d changes", i - 1))
      return false;
  }
  return true;
}

bool repetition_finish(Builder *builder, SymbolicEvaluator *evaluator, Repetition *loop, Value *condition,
                       int yield_count, Value *const *yields, Value **results) {
  Context *context = builder->context;
  Op *op = loop->op;
  loop->body.location = op->location;
  if (!carry_sizes(builder, loop, yields)) return false;
  ValueList all = {0};
  for (int i = 0; i < yield_count; i++) {
    if (i >= loop->carried_count && !check_rank(builder, yields[i]->shape.rank + 1)) return false;
    LIST_PUSH(&context->arena, &all, yields[i]);
  }
  op->is_conditional =
      !condition_is_known_true(evaluator, loop->condition) || !condition_is_known_true(evaluator, condition);
  if (op->is_conditional) {
    prepend(context, &op->operands, build_condition(builder, loop->condition));
    prepend(context, &op->arguments, value_create(context, TYPE_BOOL, &(Shape){0}, op));
    prepend(context, &all, build_condition(&loop->body, condition));
  } else if (expr_is(op->expr, MAX_EXTENT)) {
    return REJECT(builder, "expected a loop that can end, found neither a limit nor a condition that can be false");
  }
  build_loop_finish(builder, op, all.count, all.items);
  Expr *length = op->expr, *zero = expr_constant(context, 0);
  if (op->is_conditional && yield_count > loop->carried_count)
    length = build_carried_size(builder, op, zero, expr_offset(context, op->counter, 1));
  for (int i = 0; i < yield_count; i++) {
    results[i] = op->results.items[op->is_conditional + i];
    if (i >= loop->carried_count && !settle_stack(loop, length, &results[i]->shape)) return false;
  }
  repetition_abandon(builder, loop);
  LIST_PUSH(&context->arena, builder->block, op);
  return true;
}
