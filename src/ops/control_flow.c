// Counted loops are recognised from what their bodies compute, after they are built, so it does not matter how a model
// spells the step or the test. An argument that need not be carried turns into the result of a generic at the top of
// the body, which `simplify` then composes into its readers.
#include "ops/control_flow.h"

#include "ops/check.h"
#include "ops/symbolic.h"
#include "ops/view.h"
#include "support/integers.h"

static Op *build_conditional_loop(Builder *builder, int64_t trips, Value *condition, int count, Value *const *initial) {
  Value **operands = NEW_ARRAY(&builder->context->scratch, Value *, count + 1);
  for (int i = 0; i <= count; i++) operands[i] = i ? initial[i - 1] : condition;
  Op *loop = build_loop(builder, expr_constant(builder->context, trips), count + 1, operands);
  loop->is_conditional = true;
  return loop;
}

// The condition, then each value in the very shape of its argument.
static Value **conform_yields(Builder *body, const Op *loop, Value *condition, Value *const *values) {
  Value **yields = NEW_ARRAY(&body->context->scratch, Value *, loop->arguments.count);
  FOR_EACH (argument, loop->arguments) {
    Value *value = argument_index ? values[argument_index - 1] : condition;
    yields[argument_index] = tensor_conform(body, "the yielded value", value, &argument->shape);
    if (!yields[argument_index]) return NULL;
  }
  return yields;
}

bool build_branch(Builder *builder, Value *condition, Block block, int count, Value *const *yields, Value **results) {
  for (int i = 0; i < count; i++) {
    if (!results[i]) results[i] = build_buffer(builder, yields[i]->type, &yields[i]->shape);
  }
  Op *loop = build_conditional_loop(builder, 1, condition, count, results);
  loop->body = block;
  Builder body = builder_within(builder, loop);
  Value **conformed = conform_yields(&body, loop, loop->arguments.items[0], yields);
  if (!conformed) return false;
  build_loop_finish(builder, loop, count + 1, conformed);
  for (int i = 0; i < count; i++) results[i] = loop->results.items[i + 1];
  return true;
}

// One symbol serves all the extents that go from the same `initial` to the same `next`.
static Expr *size_for_change(Builder *builder, Op *loop, Expr *initial, Expr *next) {
  if (initial == next) return initial;
  FOR_EACH (size, loop->sizes) {
    if (size.initial == initial && size.next == next) return size.symbol;
  }
  return build_carried_size(builder, loop, initial, next);
}

// As build_branch, but the results take the shapes of the yields too.
static void build_resizing_branch(Builder *builder, Value *condition, const Branch *branch, int count,
                                  Value **results) {
  Op *loop = build_conditional_loop(builder, 1, condition, count, results);
  loop->body = branch->block;
  Value **yields = NEW_ARRAY(&builder->context->scratch, Value *, count + 1);
  yields[0] = loop->arguments.items[0];
  for (int i = 0; i < count; i++) {
    Shape *shape = &loop->arguments.items[i + 1]->shape;
    yields[i + 1] = branch->yields[i];
    for (int j = 0; j < shape->rank; j++)
      shape->extents[j] = size_for_change(builder, loop, shape->extents[j], branch->yields[i]->shape.extents[j]);
  }
  build_loop_finish(builder, loop, count + 1, yields);
  for (int i = 0; i < count; i++) results[i] = loop->results.items[i + 1];
}

// Each branch has symbols of its own, so an extent that both give is one from outside.
bool build_if(Builder *builder, Value *condition, const Branch branches[2], int count, Value **results) {
  Context *context = builder->context;
  for (int i = 0; i < count; i++) {
    const Value *first = branches[0].yields[i], *second = branches[1].yields[i];
    if (!check_alike(builder, "a result of the second branch, like that of the first,", second, first)) return false;
    Shape shared = first->shape;
    for (int j = 0; j < shared.rank; j++) {
      if (shared.extents[j] != second->shape.extents[j]) shared.extents[j] = expr_constant(context, 0);
    }
    results[i] = build_buffer(builder, first->type, &shared);
  }
  Value *opposite =
      build_map(builder, &(Shape){0}, scalar_unary(context, SCALAR_NOT, scalar_read(context, condition, NULL)));
  build_resizing_branch(builder, condition, &branches[0], count, results);
  build_resizing_branch(builder, opposite, &branches[1], count, results);
  return true;
}

While while_begin(Builder *builder, Value *condition, int count, Value *const *initial) {
  Op *loop = build_conditional_loop(builder, MAX_EXTENT, condition, count, initial);
  return (While){loop, builder_within(builder, loop), loop->arguments.items + 1};
}

// A carried integer that is start + step * trip.
typedef struct {
  Expr *start;
  int64_t step;      // Positive; 0 if the value is no such integer.
  Expr *trip_count;  // NULL unless this integer alone decides it.
} Induction;

static Expr *induction_at(Context *context, const Induction *induction, Expr *trip) {
  return expr_add(context, induction->start, expr_scale(context, trip, induction->step));
}

static Expr *known_integer(SymbolicEvaluator *evaluator, Value *value) {
  Scalar *element = symbolic_element(evaluator, value, 0);
  return element ? scalar_as_expr(evaluator->context, element) : NULL;
}

// A trip that starts at start + x is followed by another while limit - x >= 0, and the first needs x = -step to pass.
static Expr *count_trips(SymbolicEvaluator *evaluator, const Op *loop, Value *condition, int64_t step) {
  Context *context = evaluator->context;
  Scalar *continues = symbolic_element(evaluator, condition, 0);
  if (!continues || continues->opcode != SCALAR_GUARD || continues != scalar_truth(context, continues->expr))
    return NULL;
  Expr *limit = expr_add(context, continues->expr, loop->counter), *first = expr_offset(context, limit, step);
  if (expr_mentions(limit, loop->counter) || limit->bounds.min >= MAX_EXTENT / 2) return NULL;
  if (symbolic_element(evaluator, loop->operands.items[0], 0) != scalar_truth(context, first)) return NULL;
  return expr_max(context, expr_offset(context, expr_divide(context, first, expr_constant(context, step)), 1),
                  expr_constant(context, 0));
}

// Evaluates the body with the argument at start + x, for any x >= 0; the loop's counter stands in for x.
static Induction find_induction(Context *context, const Op *loop, Value *const *yields, int number) {
  Value *argument = loop->arguments.items[number];
  if (argument->shape.rank || (argument->type != TYPE_I32 && argument->type != TYPE_I64)) return (Induction){0};
  SymbolicEvaluator evaluator = {.context = context};
  Expr *start = known_integer(&evaluator, loop->operands.items[number]);
  if (!start || start->bounds.min > INT32_MAX || start->bounds.max < INT32_MIN) return (Induction){0};
  Expr *present = expr_add(context, start, loop->counter);
  symbolic_assume(&evaluator, argument, scalar_convert(context, argument->type, scalar_index(context, present)));
  Expr *next = known_integer(&evaluator, yields[number]), *step = next ? expr_subtract(context, next, present) : NULL;
  if (!step || !expr_is_constant(step) || step->value < 1 || step->value > INT16_MAX) return (Induction){0};
  return (Induction){start, step->value, count_trips(&evaluator, loop, yields[0], step->value)};
}

// Index expressions do not wrap. Sizes are taken to fit 32 bits, as elsewhere, and so is counting up to one.
static bool stays_in_range(Context *context, const Induction *induction, ElementType type, Expr *trip_count) {
  Expr *last = induction_at(context, induction, trip_count);
  if (type == TYPE_I64 || last->bounds.max <= INT32_MAX) return true;
  return !expr_is_constant(last) && (induction->step == 1 || induction->trip_count == trip_count);
}

static Value *build_induction(Builder *builder, const Induction *induction, ElementType type, Expr *trip) {
  Context *context = builder->context;
  Scalar *value = scalar_index(context, induction_at(context, induction, trip));
  return build_map(builder, &(Shape){0}, scalar_convert(context, type, value));
}

// Stops carrying the values that have a result already, and fills in the other results.
static void finish_carrying(Builder *builder, Op *loop, Value **yields, Value **results) {
  int count = loop->arguments.count, kept = 0;
  for (int i = 0; i < count; i++) {
    if (results[i]) continue;
    loop->operands.items[kept] = loop->operands.items[i];
    loop->arguments.items[kept] = loop->arguments.items[i];
    yields[kept++] = yields[i];
  }
  loop->operands.count = loop->arguments.count = kept;
  build_loop_finish(builder, loop, kept, yields);
  for (int i = count; i-- > 0;) {
    if (!results[i]) results[i] = loop->results.items[--kept];
  }
}

// Gives the results that a counted loop need not carry.
static void make_counted(Builder *builder, Op *loop, Value *const *yields, Value **results) {
  Context *context = builder->context;
  Induction *inductions = NEW_ARRAY(&context->scratch, Induction, loop->arguments.count);
  Expr *trip_count = NULL;
  FOR_EACH (argument, loop->arguments) {
    Induction *induction = &inductions[argument_index];
    *induction = find_induction(context, loop, yields, argument_index);
    if (induction->trip_count && stays_in_range(context, induction, argument->type, induction->trip_count))
      trip_count = induction->trip_count;
  }
  if (!trip_count) return;
  Block ops = loop->body;
  loop->body = (Block){0};
  loop->expr = trip_count;
  loop->is_conditional = false;
  results[0] = loop->operands.items[0];
  Builder body = builder_within(builder, loop);
  FOR_EACH (argument, loop->arguments) {
    const Induction *induction = &inductions[argument_index];
    if (!induction->step || !stays_in_range(context, induction, argument->type, trip_count)) continue;
    value_redefine(argument, build_induction(&body, induction, argument->type, loop->counter));
    results[argument_index] = build_induction(builder, induction, argument->type, trip_count);
  }
  FOR_EACH (op, ops) LIST_PUSH(&context->arena, &loop->body, op);
}

bool while_finish(Builder *builder, While *loop, Value *condition, Value *const *next, Value **results) {
  int count = loop->loop->arguments.count;
  Value **yields = conform_yields(&loop->body, loop->loop, condition, next);
  if (!yields) return false;
  Value **all = NEW_ARRAY(&builder->context->scratch, Value *, count);
  make_counted(builder, loop->loop, yields, all);
  finish_carrying(builder, loop->loop, yields, all);
  for (int i = 1; i < count; i++) results[i - 1] = all[i];
  return true;
}
