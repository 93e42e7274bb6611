// Moves a sum ahead of the product that it follows, where that leaves the product fewer rows: an average pool after a
// pointwise convolution, a mean over tokens after a linear layer. This changes rounding.
//
//   sum_r (sum_k x[r, k] * w[k] + b)  ->  sum_k (sum_r x[r, k]) * w[k] + count * b
#include "transform/common/contraction.h"
#include "transform/common/outline.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

typedef struct {
  Op *sum;
  const Op *product;
  // In the variables of the sum, followed by the product's own reduction variables. The bias may be NULL.
  Scalar *data, *weights, *bias;
} PooledProduct;

// False unless the product stores its sum, plus at most a bias.
static bool match_bias(const Op *product, Scalar **bias) {
  const Scalar *value = generic_store(product)->value;
  *bias = NULL;
  if (value->opcode != SCALAR_ADD) return value->opcode == SCALAR_ACCUMULATOR;
  int other = value->operands[0]->opcode == SCALAR_ACCUMULATOR;
  *bias = value->operands[other];
  return value->operands[!other]->opcode == SCALAR_ACCUMULATOR && !(*bias)->has_accumulator;
}

static bool match_pooled_product(Context *context, const Map *uses, Op *sum, PooledProduct *pooled) {
  const Scalar *read = generic_combined_term(sum);
  const Op *product = read && !read->depth ? unshared_producer(uses, read) : NULL;
  if (!product || generic_combiner(sum) != SCALAR_ADD || !generic_starts_at_f32_zero(sum)) return false;
  const Domain *loops = &product->domain;
  *pooled = (PooledProduct){.sum = sum, .product = product};
  if (!match_weighted_sum(product, &pooled->data, &pooled->weights) || pooled->data->type != TYPE_F32 ||
      !match_bias(product, &pooled->bias) || !generic_starts_at_f32_zero(product) ||
      sum->domain.count + loops->count - loops->parallel_count > MAX_RANK)
    return false;
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < loops->count; i++) {
    rewriter.variables[i] =
        i < loops->parallel_count
            ? read->indices[i]
            : expr_variable(context, sum->domain.count + i - loops->parallel_count, loops->extents[i]);
  }
  pooled->data = rewrite_scalar(&rewriter, pooled->data);
  pooled->weights = rewrite_scalar(&rewriter, pooled->weights);
  if (pooled->bias) pooled->bias = rewrite_scalar(&rewriter, pooled->bias);
  VariableSet window = variable_bit(sum->domain.count) - variable_bit(sum->domain.parallel_count);
  return !((pooled->weights->variables | (pooled->bias ? pooled->bias->variables : 0)) & window);
}

// The product's steps count as parallel loops here, and so come before the window.
static Op *sum_of_data(Context *context, const PooledProduct *pooled, Scalar **data) {
  const Domain *window = &pooled->sum->domain, *steps = &pooled->product->domain;
  int step_count = steps->count - steps->parallel_count;
  Op *op = NEW(&context->scratch, Op);
  op->domain = (Domain){0, window->parallel_count + step_count, window->count + step_count, {0}};
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < op->domain.count; i++) {
    bool is_step = i >= window->count;
    int place = is_step ? i - window->count + window->parallel_count : i < window->parallel_count ? i : i + step_count;
    op->domain.extents[place] =
        is_step ? steps->extents[steps->parallel_count + i - window->count] : window->extents[i];
    rewriter.variables[i] = domain_variable(context, &op->domain, place);
  }
  *data = rewrite_scalar(&rewriter, pooled->data);
  return op;
}

static void move_sum(Builder *builder, Op *sum, const void *uses) {
  enum { MIN_GAIN = 2, SUM_STEP_COST = 4 };
  Context *context = builder->context;
  PooledProduct pooled;
  if (!match_pooled_product(context, uses, sum, &pooled)) return;
  Scalar *data;
  Op *first = sum_of_data(context, &pooled, &data);
  Domain *domain = &sum->domain;
  double before = (double)expr_estimate(generic_point_count(context, pooled.product)),
         after = (double)expr_estimate(generic_result_count(context, first));
  if (MIN_GAIN * (after + SUM_STEP_COST * (double)outlined_size(first, data)) > before) return;

  Rewriter rewriter = {.context = context};
  for (int i = domain->parallel_count; i < first->domain.parallel_count; i++)
    rewriter.variables[i + domain->count - domain->parallel_count] = domain_variable(context, &first->domain, i);
  Scalar *total = scalar_accumulator(context, TYPE_F32, 0);
  sum->accumulators.items[0].update =
      scalar_fma(context, outline_sum(builder, first, data), rewrite_scalar(&rewriter, pooled.weights), total);
  if (pooled.bias) {
    Scalar *count = scalar_convert(context, TYPE_F32, scalar_index(context, generic_step_count(context, sum)));
    Store *store = generic_store(sum);
    store->value = scalar_replace(context, store->value, total, scalar_fma(context, pooled.bias, count, total));
  }
  for (domain->count = domain->parallel_count; domain->count < first->domain.parallel_count; domain->count++)
    domain->extents[domain->count] = first->domain.extents[domain->count];
  sum->location = location_join(context, pooled.product->location, sum->location);
}

static void pool_first(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  absorb_producers(context, function, move_sum);
}

const Pass pool_first_pass = {"pool-first", LEVEL_GRAPH, pool_first};
