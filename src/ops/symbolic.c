#include "ops/symbolic.h"

#include "ir/rewrite.h"
#include "ops/check.h"

enum { MAX_WORK = 1 << 20, MAX_UNROLLED_POINTS = 256, MAX_ELEMENT_DEPTH = 64 };

// An element is identified by its read, which is interned. One that cannot be known evaluates to that read.
typedef struct {
  Scalar *read;
  bool is_waiting;  // For the elements above it on the stack.
} Request;

typedef struct {
  SymbolicEvaluator *evaluator;
  LIST(Request) stack;
  Scalar *const *accumulators;
} Search;

static Scalar *substitute(Rewriter *rewriter, Scalar *scalar) {
  Search *search = rewriter->state;
  if (scalar->opcode == SCALAR_ACCUMULATOR) return search->accumulators[scalar->bits];
  if (scalar->opcode != SCALAR_READ) return scalar;
  // Reads within the indices come first.
  for (int i = 0; i < scalar->tensor->shape.rank; i++) {
    if (scalar->indices[i]->has_data) return scalar;
  }
  Scalar *known = map_get(&search->evaluator->elements, scalar);
  if (known && known != scalar) return known;
  LIST_PUSH(&rewriter->context->scratch, &search->stack, (Request){.read = scalar});
  return scalar;
}

static Rewriter rewriter_at(Search *search, const Scalar *read) {
  search->evaluator->work++;
  Rewriter rewriter = {.context = search->evaluator->context, .after = substitute, .state = search};
  for (int i = 0; i < read->tensor->shape.rank; i++) rewriter.variables[i] = read->indices[i];
  return rewriter;
}

// Unrolls the reduction loops of a generic, and leaves its accumulators in `search`.
static bool accumulate(Search *search, const Scalar *read) {
  Context *context = search->evaluator->context;
  const Op *op = read->tensor->op;
  Shape reduced = {.rank = op->domain.count - op->domain.parallel_count};
  if (reduced.rank > MAX_RANK) return false;
  for (int i = 0; i < reduced.rank; i++) reduced.extents[i] = op->domain.extents[op->domain.parallel_count + i];
  Expr *points = shape_element_count(context, &reduced);
  if (!expr_is_constant(points) || points->value > MAX_UNROLLED_POINTS) return false;
  for (int point = -1; point < points->value; point++) {
    Rewriter rewriter = rewriter_at(search, read);
    Expr **position = shape_delinearize(context, &reduced, expr_constant(context, point < 0 ? 0 : point));
    for (int i = 0; i < reduced.rank; i++) rewriter.variables[op->domain.parallel_count + i] = position[i];
    Scalar **next = NEW_ARRAY(&context->scratch, Scalar *, op->accumulators.count);
    for (int i = 0; i < op->accumulators.count; i++) {
      const Accumulator *accumulator = &op->accumulators.items[i];
      next[i] = rewrite_scalar(&rewriter, point < 0 ? accumulator->initial : accumulator->update);
    }
    search->accumulators = next;
  }
  return true;
}

// What the read's generic stores there, with the elements known so far. The others are pushed on the stack.
static Scalar *expand(Search *search, const Scalar *read) {
  SymbolicEvaluator *evaluator = search->evaluator;
  Value *stand_in = map_get(&evaluator->stand_ins, read->tensor);
  if (stand_in) return scalar_read(evaluator->context, stand_in, read->indices);
  if (evaluator->work > MAX_WORK) return NULL;
  if (!value_is(read->tensor, OP_GENERIC)) return evaluator->read_leaf ? evaluator->read_leaf(evaluator, read) : NULL;
  const Op *op = read->tensor->op;
  if (op->accumulators.count && !accumulate(search, read)) return NULL;
  Rewriter rewriter = rewriter_at(search, read);
  return rewrite_scalar(&rewriter, op->stores.items[0].value);
}

static bool is_usable(Context *context, Scalar *element) {
  if (!element || element->has_read || element->depth > MAX_ELEMENT_DEPTH) return false;
  Expr *expr = scalar_as_expr(context, element);
  return !expr || extent_is_tractable(expr);
}

// Settles the request on top of the stack, or pushes what it needs. False if it cannot be known.
static bool advance(Search *search) {
  SymbolicEvaluator *evaluator = search->evaluator;
  int top = search->stack.count - 1;
  Scalar *read = search->stack.items[top].read, *element = map_get(&evaluator->elements, read);
  search->stack.items[top].is_waiting = true;
  if (!element) element = expand(search, read);
  if (element && element->has_read && search->stack.count > top + 1) return true;
  search->stack.count = top + 1;
  if (!is_usable(evaluator->context, element)) return false;
  map_put(&evaluator->context->arena, &evaluator->elements, read, element);
  search->stack.count = top;
  return true;
}

Scalar *symbolic_element(SymbolicEvaluator *evaluator, Value *value, int64_t offset) {
  Context *context = evaluator->context;
  Scalar *root = scalar_read(context, value, shape_delinearize(context, &value->shape, expr_constant(context, offset)));
  if (!root->has_read) return root;
  Search search = {.evaluator = evaluator};
  LIST_PUSH(&context->scratch, &search.stack, (Request){.read = root});
  while (search.stack.count) {
    if (advance(&search)) continue;
    FOR_EACH (request, search.stack) {
      if (request.is_waiting) map_put(&context->arena, &evaluator->elements, request.read, request.read);
    }
    return NULL;
  }
  return map_get(&evaluator->elements, root);
}

void symbolic_assume(SymbolicEvaluator *evaluator, Value *value, Scalar *element) {
  Context *context = evaluator->context;
  map_put(&context->arena, &evaluator->elements, scalar_read(context, value, shape_variables(context, &value->shape)),
          element);
}
