// Where most of a convolution's taps fall on padding, as widely dilated ones do, gives each tap a product of its own
// over just the results that it reaches, and adds those up.
#include "transform/common/bounder.h"
#include "transform/common/contraction.h"
#include "transform/common/views.h"
#include "transform/passes.h"

// With fewer channels, the partial results cost more than they save.
enum { MOST_TAPS = 9, FEWEST_CHANNELS = 256 };
static const double MOST_WORK_KEPT = 0.65;

typedef struct {
  const Op *op;
  OuterProduct product;  // Its rows are without their padding.
  ExprList conditions;
  Shape taps;  // For each reduction loop: its extent, if a condition follows it, and else 1.
} PaddedConvolution;

// The results that one tap reaches.
typedef struct {
  Expr **position;
  Expr *starts[MAX_RANK];
  Shape shape;
} Reach;

static bool match_padded(Context *context, const Op *op, PaddedConvolution *convolution) {
  const Domain *domain = &op->domain;
  *convolution = (PaddedConvolution){.op = op, .taps.rank = domain->count - domain->parallel_count};
  OuterProduct *product = &convolution->product;
  if (convolution->taps.rank > MAX_RANK || !match_outer_product(op, product) || product->rows->type != TYPE_F32)
    return false;
  VariableSet guarded = 0;
  Scalar *zero = scalar_bits(context, TYPE_F32, 0);
  for (; product->rows->opcode == SCALAR_GUARD && product->rows->operands[1] == zero;
       product->rows = product->rows->operands[0]) {
    LIST_PUSH(&context->scratch, &convolution->conditions, product->rows->expr);
    guarded |= product->rows->expr->variables;
  }
  for (int i = 0; i < convolution->taps.rank; i++) {
    int loop = domain->parallel_count + i;
    convolution->taps.extents[i] = uses_loop(guarded, op, loop) ? domain->extents[loop] : expr_constant(context, 1);
  }
  Expr *taps = shape_element_count(context, &convolution->taps);
  return expr_is_constant(taps) && taps->value > 1 && taps->value <= MOST_TAPS &&
         generic_step_count(context, op)->bounds.min >= FEWEST_CHANNELS * taps->value;
}

static Rewriter at_tap(Context *context, const PaddedConvolution *convolution, Expr *const *position) {
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < convolution->taps.rank; i++) {
    if (!expr_is(convolution->taps.extents[i], 1))
      rewriter.variables[convolution->op->domain.parallel_count + i] = position[i];
  }
  return rewriter;
}

// False unless each condition cuts one end off one loop.
static bool find_reach(Context *context, const PaddedConvolution *convolution, int tap, Reach *reach) {
  Expr *zero = expr_constant(context, 0);
  reach->position = shape_delinearize(context, &convolution->taps, expr_constant(context, tap));
  reach->shape = convolution->op->result->shape;
  Stretch reached[MAX_RANK] = {0};
  for (int i = 0; i < reach->shape.rank; i++) reached[i] = (Stretch){zero, reach->shape.extents[i]};
  Rewriter rewriter = at_tap(context, convolution, reach->position);
  FOR_EACH (condition, convolution->conditions) {
    Border border;
    if (!find_border(context, rewrite_expr(&rewriter, condition), &border)) return false;
    reached[border.variable] = stretch_within(context, reached[border.variable], border);
  }
  for (int i = 0; i < reach->shape.rank; i++) {
    reach->starts[i] = reached[i].first;
    reach->shape.extents[i] = expr_max(context, expr_subtract(context, reached[i].end, reached[i].first), zero);
  }
  return true;
}

// The tap's part of the sum, in the convolution's variables.
static Scalar *build_tap(Builder *builder, const PaddedConvolution *convolution, const Reach *reach) {
  Context *context = builder->context;
  const Domain *domain = &convolution->op->domain;
  int rank = domain->parallel_count;
  Rewriter rewriter = at_tap(context, convolution, reach->position);
  Expr **own = shape_variables(context, &reach->shape), *indices[MAX_RANK], *steps[MAX_RANK], *inside = NULL;
  for (int i = 0; i < rank; i++) {
    rewriter.variables[i] = expr_add(context, own[i], reach->starts[i]);
    indices[i] = expr_subtract(context, domain_variable(context, domain, i), reach->starts[i]);
  }
  for (int i = 0; i < convolution->taps.rank; i++)
    steps[i] = rewriter.variables[rank + i] ? expr_constant(context, 1) : domain->extents[rank + i];
  Scalar *zero = scalar_bits(context, TYPE_F32, 0), *sum = scalar_accumulator(context, TYPE_F32, 0);
  Accumulator accumulator = {zero, scalar_fma(context, rewrite_scalar(&rewriter, convolution->product.rows),
                                              rewrite_scalar(&rewriter, convolution->product.columns), sum)};
  Value *products = build_reduction(builder, &reach->shape, convolution->taps.rank, steps, 1, &accumulator, sum);
  rewriter = at_tap(context, convolution, reach->position);
  FOR_EACH (condition, convolution->conditions)
    inside = expr_condition_both(context, inside, rewrite_expr(&rewriter, condition));
  return scalar_guard(context, inside, scalar_read(context, products, indices), zero);
}

static void split_convolution(Builder *builder, Op *op, const void *state) {
  (void)state;
  Context *context = builder->context;
  PaddedConvolution convolution;
  if (!match_padded(context, op, &convolution)) return;
  int count = (int)shape_element_count(context, &convolution.taps)->value;
  Reach reaches[MOST_TAPS] = {0};
  double reached = 0;
  for (int tap = 0; tap < count; tap++) {
    if (!find_reach(context, &convolution, tap, &reaches[tap])) return;
    reached += (double)expr_estimate(shape_element_count(context, &reaches[tap].shape));
  }
  if (reached >= MOST_WORK_KEPT * count * (double)typical_size(context, op->result)) return;
  Scalar *sum = op->accumulators.items[0].initial;
  for (int tap = 0; tap < count; tap++) {
    if (!expr_is(shape_element_count(context, &reaches[tap].shape), 0))
      sum = scalar_binary(context, SCALAR_ADD, sum, build_tap(builder, &convolution, &reaches[tap]));
  }
  generic_become_epilogue(context, op, sum);
}

static void split_taps(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, split_convolution, NULL);
}

const Pass split_taps_pass = {"split-taps", LEVEL_GRAPH, split_taps};
