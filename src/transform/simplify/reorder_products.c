// a (x w) -> (a x) w or (a w) x, where that takes far fewer multiplies. Two linear layers so become one, whose weights
// are multiplied at load; and attention with one query projects that query, and its result, in place of every key and
// value. A factor and a bias between the products come along. Results change by rounding.
#include "transform/common/contraction.h"
#include "transform/common/uses.h"
#include "transform/common/views.h"
#include "transform/passes.h"

enum { MAX_STEPS_BETWEEN = 8, LARGE_SIZE = 1 << 14, FEWEST_MULTIPLIES = 1 << 16 };

static const double MOST_KEPT = 0.7;

// scale * read + offset
typedef struct {
  Scalar *read, *scale, *offset;
} Affine;

// The product of three factors, over the outer product's loops and then the inner one's reductions.
typedef struct {
  Context *context;
  const Map *uses;
  Domain domain;
  VariableSet results, outer_steps, inner_steps;
} Chain;

static bool is_plain_read(Context *context, const Scalar *operand) {
  return operand->opcode == SCALAR_READ && !operand->depth && !operand->expr && read_is_in_range(context, operand);
}

static bool match_plain_product(Context *context, const Op *op, Scalar *operands[2]) {
  return match_contraction(op, operands) && generic_starts_at_f32_zero(op) && is_plain_read(context, operands[0]) &&
         is_plain_read(context, operands[1]);
}

// Whether this is the only read of a generic's result.
static bool is_only_read(const Chain *chain, const Scalar *read) {
  if (!unshared_producer(chain->uses, read)) return false;
  const Uses *uses = map_get(chain->uses, read->tensor);
  int count = 0;
  ScalarList reads = op_reads(chain->context, uses->readers.items[0]);
  FOR_EACH (other, reads) count += other->tensor == read->tensor;
  return count == 1;
}

// Follows `value` back to a reduction that nothing else needs.
static bool match_affine(const Chain *chain, Scalar *value, int steps, Affine *affine) {
  Context *context = chain->context;
  if (!steps || value->type != TYPE_F32 || !value->is_dynamic) return false;
  if (value->opcode == SCALAR_READ) {
    if (!is_plain_read(context, value) || !is_only_read(chain, value)) return false;
    Scalar *stored = generic_value_at(context, value->tensor->op, value->indices);
    if (!generic_reduces(value->tensor->op)) return match_affine(chain, stored, steps - 1, affine);
    *affine = (Affine){value, scalar_number(context, TYPE_F32, 1), NULL};
    return stored->opcode == SCALAR_ACCUMULATOR;
  }
  if (value->opcode != SCALAR_ADD && value->opcode != SCALAR_MULTIPLY) return false;
  int side = !value->operands[0]->is_dynamic;
  Scalar *other = value->operands[!side];
  if (other->is_dynamic || !match_affine(chain, value->operands[side], steps - 1, affine)) return false;
  if (value->opcode == SCALAR_ADD) {
    affine->offset = affine->offset ? scalar_binary(context, SCALAR_ADD, affine->offset, other) : other;
    return true;
  }
  affine->scale = scalar_binary(context, SCALAR_MULTIPLY, affine->scale, other);
  if (affine->offset) affine->offset = scalar_binary(context, SCALAR_MULTIPLY, affine->offset, other);
  return !other->variables;
}

// With `large`, an optional symbol, far above its estimate.
static double count_points(const Chain *chain, VariableSet loops, Expr *large) {
  Rewriter rewriter = {
      .context = chain->context, .symbol = large, .symbol_value = expr_constant(chain->context, LARGE_SIZE)};
  double points = 1;
  for (int loop = 0; loop < chain->domain.count; loop++) {
    if (loops & variable_bit(loop))
      points *= (double)expr_estimate(rewrite_expr(&rewriter, chain->domain.extents[loop]));
  }
  return points;
}

// `factors` are the outer product's own, the one that it is to meet first, and the last.
static bool saves_at(const Chain *chain, Scalar *const factors[3], Expr *large) {
  VariableSet first = factors[0]->variables | factors[1]->variables | chain->outer_steps;
  double before = count_points(chain, chain->results | chain->outer_steps, large) +
                  count_points(chain, factors[1]->variables | factors[2]->variables, large);
  double after = count_points(chain, chain->results | chain->inner_steps, large);
  if (factors[0]->is_dynamic || factors[1]->is_dynamic) after += count_points(chain, first, large);
  return before >= FEWEST_MULTIPLIES && after <= MOST_KEPT * before;
}

static bool saves(const Chain *chain, Scalar *const factors[3]) {
  if (factors[2]->variables & chain->outer_steps || !saves_at(chain, factors, NULL)) return false;
  for (int loop = 0; loop < chain->domain.count; loop++) {
    ExprList symbols = expr_symbols(chain->context, chain->domain.extents[loop]);
    FOR_EACH (symbol, symbols) {
      if (!saves_at(chain, factors, symbol)) return false;
    }
  }
  return true;
}

// Sums left * right over the outer product's steps, into a tensor along the other loops that they follow.
static Scalar *sum_outer_steps(Builder *builder, const Chain *chain, Scalar *left, Scalar *right) {
  Context *context = chain->context;
  VariableSet kept = (left->variables | right->variables) & ~chain->outer_steps;
  Rewriter rewriter = {.context = context};
  Shape shape = {0}, steps = {0};
  Expr *indices[MAX_RANK];
  for (int loop = 0; loop < chain->domain.count; loop++) {
    if (!(kept & variable_bit(loop))) continue;
    indices[shape.rank] = domain_variable(context, &chain->domain, loop);
    rewriter.variables[loop] = expr_variable(context, shape.rank, chain->domain.extents[loop]);
    shape.extents[shape.rank++] = chain->domain.extents[loop];
  }
  for (int loop = 0; loop < chain->domain.count; loop++) {
    if (!(chain->outer_steps & variable_bit(loop))) continue;
    rewriter.variables[loop] = expr_variable(context, shape.rank + steps.rank, chain->domain.extents[loop]);
    steps.extents[steps.rank++] = chain->domain.extents[loop];
  }
  Scalar *sum = scalar_accumulator(context, TYPE_F32, 0);
  Accumulator accumulator = {scalar_bits(context, TYPE_F32, 0),
                             rewrite_scalar(&rewriter, scalar_fma(context, left, right, sum))};
  return scalar_read(context, build_reduction(builder, &shape, steps.rank, steps.extents, 1, &accumulator, sum),
                     indices);
}

static void reorder(Builder *builder, const Chain *chain, Op *op, Scalar *const factors[3], Affine affine) {
  Context *context = chain->context;
  Scalar *sum = scalar_accumulator(context, TYPE_F32, 0),
         *result = scalar_binary(context, SCALAR_MULTIPLY, sum, affine.scale);
  if (affine.offset)
    result = scalar_binary(context, SCALAR_ADD, result, sum_outer_steps(builder, chain, factors[0], affine.offset));
  Scalar *update = scalar_fma(context, sum_outer_steps(builder, chain, factors[0], factors[1]), factors[2], sum);
  Rewriter rewriter = {.context = context};
  int first_step = op->domain.count;
  op->domain.count = op->domain.parallel_count;
  for (int loop = first_step; loop < chain->domain.count; loop++) {
    op->domain.extents[op->domain.count] = chain->domain.extents[loop];
    rewriter.variables[loop] = domain_variable(context, &op->domain, op->domain.count++);
  }
  op->accumulators.items[0].update = rewrite_scalar(&rewriter, update);
  generic_store(op)->value = scalar_replace(context, generic_store(op)->value, sum, result);
}

static bool try_operand(Builder *builder, const Map *uses, Op *op, Scalar *own, Scalar *operand) {
  Context *context = builder->context;
  Chain chain = {context, uses, op->domain, .results = variable_bit(op->domain.parallel_count) - 1};
  Affine affine;
  Scalar *factors[2];
  if (!match_affine(&chain, operand, MAX_STEPS_BETWEEN, &affine)) return false;
  const Op *inner = affine.read->tensor->op;
  const Domain *loops = &inner->domain;
  if (!match_plain_product(context, inner, factors) ||
      op->domain.count + loops->count - loops->parallel_count > MAX_RANK)
    return false;
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < loops->count; loop++) {
    if (loop >= loops->parallel_count) chain.domain.extents[chain.domain.count++] = loops->extents[loop];
    rewriter.variables[loop] = loop < loops->parallel_count
                                   ? affine.read->indices[loop]
                                   : domain_variable(context, &chain.domain, chain.domain.count - 1);
  }
  chain.outer_steps = variable_bit(op->domain.count) - 1 - chain.results;
  chain.inner_steps = variable_bit(chain.domain.count) - variable_bit(op->domain.count);
  for (int i = 0; i < 2; i++) {
    Scalar *order[] = {own, rewrite_scalar(&rewriter, factors[i]), rewrite_scalar(&rewriter, factors[!i])};
    if (!read_is_simple(order[1]) || !read_is_simple(order[2]) || !saves(&chain, order)) continue;
    builder->location = op->location = location_join(context, inner->location, op->location);
    reorder(builder, &chain, op, order, affine);
    return true;
  }
  return false;
}

static void visit_product(Builder *builder, Op *op, const void *uses) {
  Scalar *operands[2];
  if (match_plain_product(builder->context, op, operands) && !try_operand(builder, uses, op, operands[0], operands[1]))
    try_operand(builder, uses, op, operands[1], operands[0]);
}

static void reorder_products(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  absorb_producers(context, function, visit_product);
}

const Pass reorder_products_pass = {"reorder-products", LEVEL_GRAPH, reorder_products};
