#include "ops/sizes.h"

#include <inttypes.h>

#include "ops/bits.h"
#include "ops/check.h"

// Shape arithmetic is short, and a longer chain only costs a symbol that could have been shared.
enum { MAX_COPIES_FOLLOWED = 64 };
// A late symbol knows less and costs more, so a size that follows from the inputs stays an expression for longer.
enum { MAX_LATE_DEPTH = 8, MAX_SPELLED_NODES = 160 };

typedef struct {
  const Op *bind;
  int position;  // In its block.
} Binding;

static Scalar *skip_copies(Context *context, Scalar *read) {
  for (int i = 0; i < MAX_COPIES_FOLLOWED && read->tensor && value_is(read->tensor, OP_GENERIC); i++) {
    const Op *producer = read->tensor->op;
    if (producer->accumulators.count) break;
    Scalar *source = generic_value_at(context, producer, read->indices);
    if (!source->tensor || source->depth) break;
    read = source;
  }
  return read;
}

Scalar *size_element(SymbolicEvaluator *evaluator, Value *value, int64_t offset) {
  Context *context = evaluator->context;
  Scalar *known = symbolic_element(evaluator, value, offset);
  if (known) return known;
  Expr **indices = shape_delinearize(context, &value->shape, expr_constant(context, offset));
  return skip_copies(context, scalar_read(context, value, indices));
}

static bool stands_in(const Binding *binding, const Block *block) {
  return binding->position < block->count && block->items[binding->position] == binding->bind;
}

static Expr *bind(Builder *builder, SymbolicEvaluator *evaluator, Scalar *integer, int64_t least, const char *name) {
  const char *message =
      arena_format(&builder->context->arena, "expected %s to be from %" PRId64 " to %" PRId64, name, least, MAX_EXTENT);
  Value *source = build_map(builder, &(Shape){0}, integer);
  Expr *symbol = build_bind(builder, source, name, (Interval){least, MAX_EXTENT}, message);
  map_put(&builder->context->arena, &evaluator->bindings, symbol, source);
  return symbol;
}

static Expr *bind_once(Builder *builder, SymbolicEvaluator *evaluator, Scalar *integer, int64_t least,
                       const char *name) {
  Context *context = builder->context;
  const Binding *earlier = map_get(&evaluator->bindings, integer);
  if (earlier && (stands_in(earlier, builder->block) || stands_in(earlier, &builder->function->body)) &&
      earlier->bind->symbol->bounds.min >= least) {
    return earlier->bind->symbol;
  }
  Expr *symbol = bind(builder, evaluator, integer, least, name);
  Binding binding = {builder->block->items[builder->block->count - 1], builder->block->count - 1};
  map_put(&context->arena, &evaluator->bindings, integer, COPY_ARRAY(&context->arena, Binding, &binding, 1));
  return symbol;
}

static Scalar *saturate(Context *context, Scalar *integer) {
  integer = scalar_binary(context, SCALAR_MAX, integer, scalar_integer(context, TYPE_I64, -MAX_EXTENT));
  return scalar_binary(context, SCALAR_MIN, integer, scalar_integer(context, TYPE_I64, MAX_EXTENT));
}

Expr *size_from_scalar(Builder *builder, SymbolicEvaluator *evaluator, Scalar *integer, SizeRange range,
                       const char *name) {
  Context *context = builder->context;
  if (integer->has_read) {
    Builder apart = {context, builder->function, &(Block){0}, builder->location};
    Scalar *known = symbolic_element(evaluator, build_map(&apart, &(Shape){0}, integer), 0);
    integer = known ? known : skip_copies(context, integer);
  }
  integer = integer_as_position(context, integer);
  Expr *known = scalar_as_expr(context, integer);
  if (known) return known;
  if (range == SIZE_SATURATED) integer = saturate(context, integer);
  return bind_once(builder, evaluator, integer, range == SIZE_NATURAL ? 0 : -MAX_EXTENT, name);
}

Value *size_source(const SymbolicEvaluator *evaluator, const Expr *symbol) {
  return map_get(&evaluator->bindings, symbol);
}

Expr *size_abbreviate(Builder *builder, SymbolicEvaluator *evaluator, Expr *extent, const char *name) {
  if (!extent->is_late || extent->depth <= MAX_LATE_DEPTH) return extent;
  return bind(builder, evaluator, scalar_index(builder->context, extent), 0, name);
}

Value *tensor_with_short_extents(Builder *builder, SymbolicEvaluator *evaluator, Value *value) {
  Context *context = builder->context;
  Shape shape = value->shape;
  for (int i = 0; i < shape.rank; i++) {
    if (extent_node_count(shape.extents[i]) > MAX_SPELLED_NODES)
      shape.extents[i] = bind_once(builder, evaluator, scalar_index(context, shape.extents[i]), 0, "a size");
  }
  if (shape_equal(&shape, &value->shape)) return value;
  return build_map(builder, &shape, scalar_read(context, value, shape_variables(context, &shape)));
}
