// Appends ops to a block. Builders trust their arguments: src/ops checks what comes from a model.
#pragma once

#include "ir/op.h"

typedef struct {
  Context *context;
  Function *function;
  Block *block;
  const Location *location;  // Given to each new op.
} Builder;

Op *build_op(Builder *builder, Opcode opcode);

// A builder for the body of `op`.
static inline Builder builder_within(const Builder *builder, Op *op) {
  return (Builder){builder->context, builder->function, &op->body, builder->location};
}

// `shape` is static and `data` outlives the context's use of it.
Value *build_constant(Builder *builder, ElementType type, const Shape *shape, const void *data);
// result[v...] = value, where v are shape_variables(shape).
Value *build_map(Builder *builder, const Shape *shape, Scalar *value);
// As build_map, with reduction variables numbered from shape->rank; `value` may use the accumulators. A contraction is
// one accumulator whose update is fma(a, b, accumulator).
Value *build_reduction(Builder *builder, const Shape *shape, int reduction_count, Expr *const *reduction_extents,
                       int accumulator_count, const Accumulator *accumulators, Scalar *value);
// Adds nothing if the condition always holds. Reports `message` and fails if it never does.
MUST_USE bool build_require(Builder *builder, Expr *condition, const char *message);
void build_check(Builder *builder, Value *condition, const char *message);
// A new symbol for the one i64 in `value`.
Expr *build_bind(Builder *builder, Value *value, const char *name, Interval bounds, const char *message);

// Adds a loop with a new counter and one argument for each initial value. Fill `loop->body` through another builder,
// then finish it: `yields` are the next arguments, followed by the values to stack.
Op *build_loop(Builder *builder, Expr *trip_count, int carried_count, Value *const *initial);
void build_loop_finish(Builder *builder, Op *loop, int yield_count, Value *const *yields);
// Has the loop carry a new symbol.
Expr *build_carried_size(Builder *builder, Op *loop, Expr *initial, Expr *next);

// Adds an update with one result for each initial value. Its variables are numbered from 0, the parallel ones first.
Op *build_update(Builder *builder, const Shape *parallel, const Shape *sequential, int count, Value *const *initial);
// Has the update store into its result `number`. `condition` is optional, and is no excuse for a read out of range.
void update_add_store(Context *context, Op *update, int number, Expr *const *indices, Scalar *value, Expr *condition);

Value *build_buffer(Builder *builder, ElementType type, const Shape *shape);
// A buffer in the memory of `storage`.
Value *build_buffer_in(Builder *builder, Value *storage, const Shape *shape);
// Adds a `for` over variable `number`, and gives a builder for its body.
Builder build_for(Builder *builder, int number, Expr *extent);

// Adds a `for` of one trip if `condition` holds, and of none otherwise.
Builder build_if_holds(Builder *builder, int number, Expr *condition);
Value *build_register(Builder *builder, ElementType type, int64_t count);
// Adds a store to an op below the graph level, whose target has rank 1. `condition` is optional.
void op_add_store(Context *context, Op *op, Value *target, Expr *index, Scalar *value, Expr *condition);

// Makes `value` the result of the generic that defines `fresh`, which has no uses.
void value_redefine(Value *value, const Value *fresh);
// What a generic without accumulators stores at `indices`.
Scalar *generic_value_at(Context *context, const Op *generic, Expr *const *indices);
