#include "ops/linear_attention.h"

#include "ops/arithmetic.h"
#include "ops/attention.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/view.h"
#include "support/integers.h"

enum { STATE_BATCH, STATE_HEAD, STATE_KEY, STATE_VALUE, STATE_RANK };

// One trip of the loop.
typedef struct {
  Builder builder;
  Math m;
  Expr *token;
  const Shape *state;
} Step;

// A token's features as [batch, state heads, rows, features], where there are `rows` heads for each of the state's.
static Value *rows_of(Step *step, Value *sequence, int64_t rows) {
  Context *context = step->m.context;
  Expr *heads = step->state->extents[STATE_HEAD];
  Shape shape = {4,
                 {step->state->extents[STATE_BATCH], heads, expr_constant(context, rows),
                  sequence->shape.extents[ATTENTION_FEATURE]}};
  Expr **at = shape_variables(context, &shape);
  int64_t sharing = heads->value * rows / sequence->shape.extents[ATTENTION_HEAD]->value;
  Expr *head = expr_add(context, expr_scale(context, at[1], rows), at[2]);
  at[ATTENTION_HEAD] = expr_divide(context, head, expr_constant(context, sharing));
  at[ATTENTION_TOKEN] = step->token;
  return build_map(&step->builder, &shape, scalar_read(context, sequence, at));
}

// A token's features along the state's key dimension.
static Scalar *read_column(Step *step, Value *sequence) {
  Value *column = tensor_transpose(&step->builder, rows_of(step, sequence, 1), (int[]){0, 1, 3, 2});
  return scalar_convert(step->m.context, step->m.type, broadcast_read(step->m.context, column, step->state));
}

// v, or rate * (v - k S).
static Value *correction(Step *step, const LinearAttention *attention, Value *state) {
  Math m = step->m;
  Value *value = tensor_convert(&step->builder, rows_of(step, attention->value, 1), m.type);
  if (!attention->rates) return value;
  Value *recalled = tensor_matmul(&step->builder, rows_of(step, attention->key, 1), state, m.type);
  if (!recalled) return NULL;
  const Shape *shape = &value->shape;
  Scalar *rate =
      scalar_convert(m.context, m.type, broadcast_read(m.context, rows_of(step, attention->rates, 1), shape));
  Scalar *error = subtract(m, broadcast_read(m.context, value, shape), broadcast_read(m.context, recalled, shape));
  return build_map(&step->builder, shape, multiply(m, rate, error));
}

static bool build_step(Builder *builder, Op *loop, const LinearAttention *attention, Value *gates, int64_t group) {
  Context *context = builder->context;
  Value *state = loop->arguments.items[0];
  const Shape *shape = &state->shape;
  Math m = {context, state->type};
  Step step = {builder_within(builder, loop), m, loop->counter, shape};
  if (gates)
    state =
        build_map(&step.builder, shape, multiply(m, broadcast_read(context, state, shape), read_column(&step, gates)));
  Value *added = correction(&step, attention, state);
  if (!added) return false;
  Scalar *key = read_column(&step, attention->key);
  state = build_map(&step.builder, shape,
                    multiply_add(m, key, broadcast_read(context, added, shape), broadcast_read(context, state, shape)));
  Value *output = tensor_matmul(&step.builder, rows_of(&step, attention->query, group), state, m.type);
  if (!output) return false;
  output = build_map(&step.builder, &output->shape,
                     multiply(m, broadcast_read(context, output, &output->shape), attention->scale));
  build_loop_finish(builder, loop, 2 + attention->keeps_states, (Value *[]){state, output, state});
  return true;
}

bool tensor_linear_attention(Builder *builder, const LinearAttention *attention, LinearAttentionResults *results) {
  Context *context = builder->context;
  Math m = {context, attention->scale->type};
  Expr *const *extents = attention->value->shape.extents, *heads = extents[ATTENTION_HEAD];
  Shape shape = attention->value->shape;
  shape.extents[STATE_KEY] = attention->key->shape.extents[ATTENTION_FEATURE];
  if (!check_shape(builder, &shape)) return false;
  Value *state =
      attention->state ? tensor_convert(builder, attention->state, m.type) : build_map(builder, &shape, number(m, 0));
  Value *gates = attention->decay;
  if (gates) {
    Scalar *decay = scalar_convert(context, m.type, broadcast_read(context, gates, &gates->shape));
    gates = build_map(builder, &gates->shape, unary(m, SCALAR_EXP, decay));
  }
  int64_t group = max_of(attention->query->shape.extents[ATTENTION_HEAD]->value / heads->value, 1);
  Op *loop = build_loop(builder, extents[ATTENTION_TOKEN], 1, &state);
  if (!build_step(builder, loop, attention, gates, group)) return false;

  Value **stacks = loop->results.items;
  *results = (LinearAttentionResults){.state = stacks[0]};
  if (attention->keeps_states) results->states = tensor_transpose(builder, stacks[2], (int[]){1, 0, 2, 3, 4});
  Shape output = attention->value->shape;
  output.extents[ATTENTION_HEAD] = expr_scale(context, heads, group);
  results->output = tensor_reshape(builder, tensor_transpose(builder, stacks[1], (int[]){1, 2, 3, 0, 4}), &output);
  return results->output;
}
