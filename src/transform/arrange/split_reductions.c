// Makes a reduction two: partial results, and a short reduction over those. This reorders the sum, in a way that
// depends on its shape alone.
//
// - A long reduction is cut into chunks of an outer loop, if it has too few results to share out among threads, or if
//   its rounding errors would pile up, as over the pixels of a large image.
// - So is the mean of a large image, so that it can be fused with the convolution before it.
// - One over whole channels of an image that has its channels last, as in group normalisation, sums each channel apart.
#include "support/integers.h"
#include "transform/common/contraction.h"
#include "transform/common/quotients.h"
#include "transform/passes.h"

enum { MIN_SPLIT_POINTS = 1 << 17, FEW_RESULTS = 128, MIN_CHUNKS = 8, MAX_CHUNKS = 32, MIN_PIXELS = 32 };
// For one accumulator; a sum along memory has some for each lane. Up to four times as many are left alone.
enum { CHUNK_TERMS = 1000, ACCUMULATORS_ALONG_MEMORY = 64, SHORT_CHUNK_TERMS = 64 };

// A count that divides the extent if there is one, since then no chunk needs a guard.
static int64_t count_chunks(int64_t extent) {
  for (int64_t count = MAX_CHUNKS / 2; count <= MAX_CHUNKS; count += 2) {
    if (extent % count == 0) return count;
  }
  for (int64_t count = MAX_CHUNKS; count >= MIN_CHUNKS; count--) {
    if (extent % count == 0) return count;
  }
  return MAX_CHUNKS / 2;
}

static Value *build_partial(Builder *builder, const Domain *domain, ScalarOpcode combiner, Scalar *update) {
  return build_accumulation(builder, domain, scalar_identity(builder->context, combiner, update->type), update);
}

// The chunks become the outermost parallel loop.
static Value *build_chunks(Builder *builder, const Op *op, ScalarOpcode combiner, int loop, Expr *chunks) {
  Context *context = builder->context;
  Domain domain = {0, op->domain.parallel_count + 1, op->domain.count + 1, {chunks}};
  Expr *extent = op->domain.extents[loop], *length = expr_ceil_divide(context, extent, domain.extents[0]);
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < op->domain.count; i++) {
    domain.extents[i + 1] = i == loop ? length : op->domain.extents[i];
    rewriter.variables[i] = domain_variable(context, &domain, i + 1);
  }
  Expr *position =
      expr_add(context, expr_multiply(context, length, domain_variable(context, &domain, 0)), rewriter.variables[loop]);
  rewriter.variables[loop] = position;
  Scalar *update = rewrite_scalar(&rewriter, op->accumulators.items[0].update);
  if (scalar_operand_count(update) < 2) return NULL;
  return build_partial(builder, &domain, combiner,
                       update_only_where(context, update, combiner, expr_condition_less(context, position, extent)));
}

// `op` now reduces `partial`, over one loop whose extent is set already.
static void reduce_partial_results(Context *context, Op *op, Value *partial, Expr *const *indices) {
  op->accumulators.items[0].update =
      scalar_binary(context, generic_combiner(op), scalar_accumulator(context, partial->type, 0),
                    scalar_read(context, partial, indices));
  op->domain.count = op->domain.parallel_count + 1;
}

// NULL if the reduction has enough results or is short.
static Expr *chunks_for_threads(Context *context, const Op *op, const Expr *extent) {
  Expr *points = generic_point_count(context, op);
  if (!expr_is_constant(points) || points->value < MIN_SPLIT_POINTS ||
      generic_result_count(context, op)->value > FEW_RESULTS)
    return NULL;
  return expr_constant(context, count_chunks(extent->value));
}

// NULL if the reduction is exact or short.
static Expr *chunks_for_accuracy(Context *context, const Op *op, Expr *extent) {
  const Domain *domain = &op->domain;
  Scalar *update = op->accumulators.items[0].update;
  const Scalar *read = largest_plain_read(context, update);
  if (!read || generic_combiner(op) != SCALAR_ADD || !type_is_float(update->type)) return NULL;
  Expr *steps = generic_step_count(context, op);
  // Attention's rows are better kept whole, to be fused with what is around them.
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    if (domain->extents[loop] == steps) return NULL;
  }
  bool is_along_memory = typical_stride(context, read_offset(context, read), generic_last_step_loop(op)) == 1;
  int64_t terms = is_along_memory ? CHUNK_TERMS * ACCUMULATORS_ALONG_MEMORY : CHUNK_TERMS;
  // A symbol may be far above its estimate. Rows along memory can afford that, and products are not worth a second
  // kernel for it.
  bool is_total = expr_is(generic_result_count(context, op), 1);
  bool plans_for_longest = is_total || (!is_along_memory && !is_contraction(op));
  if ((plans_for_longest ? steps->bounds.max : expr_estimate(steps)) <= 4 * terms) return NULL;

  Expr *chunks = expr_ceil_divide(context, steps, expr_constant(context, terms));
  // A symbolic sum has its second kernel at every size, so a small one may as well gain from it.
  if (steps->is_dynamic && !is_along_memory) {
    Expr *short_chunks = expr_divide(context, steps, expr_constant(context, SHORT_CHUNK_TERMS));
    chunks = expr_max(context, chunks, expr_min(context, short_chunks, expr_constant(context, MAX_CHUNKS)));
  }
  return expr_max(context, expr_min(context, chunks, extent), expr_constant(context, 1));
}

static void split_loop(Builder *builder, Op *op, int loop, Expr *chunks) {
  Context *context = builder->context;
  Domain *domain = &op->domain;
  int rank = domain->parallel_count;
  Value *partial = build_chunks(builder, op, generic_combiner(op), loop, chunks);
  if (!partial) return;
  domain->extents[rank] = partial->shape.extents[0];
  Expr *indices[MAX_RANK] = {domain_variable(context, domain, rank)};
  for (int i = 0; i < rank; i++) indices[i + 1] = domain_variable(context, domain, i);
  reduce_partial_results(context, op, partial, indices);
}

static void split_into_chunks(Builder *builder, Op *op) {
  Context *context = builder->context;
  const Domain *domain = &op->domain;
  int loop = domain->parallel_count;
  while (loop < domain->count && expr_estimate(domain->extents[loop]) < MAX_CHUNKS) loop++;
  if (loop == domain->count) return;
  Expr *chunks = chunks_for_threads(context, op, domain->extents[loop]),
       *accurate = chunks_for_accuracy(context, op, domain->extents[loop]);
  if (!chunks || (accurate && accurate->value > chunks->value)) chunks = accurate;
  if (chunks) split_loop(builder, op, loop, chunks);
}

// Partial sums over a few rows of a large image can be taken as those rows are computed, while they are in the cache.
static void split_by_rows(Builder *builder, Op *op) {
  enum { MIN_ROWS = 28 };
  Context *context = builder->context;
  const Domain *domain = &op->domain;
  int loop = domain->parallel_count, vector = generic_vector_loop(op);
  const Scalar *read = largest_plain_read(context, op->accumulators.items[0].update);
  if (!read || vector < 0 || domain->count < loop + 2 || !value_is(read->tensor, OP_GENERIC) ||
      !is_contraction(read->tensor->op) || typical_stride(context, read_offset(context, read), vector) != 1)
    return;
  Expr *image = expr_multiply(context, domain->extents[vector], domain_size(context, domain, loop, domain->count));
  if (expr_is_constant(image) && image->value >= MIN_SPLIT_POINTS && domain->extents[loop]->value >= MIN_ROWS)
    split_loop(builder, op, loop, expr_constant(context, count_chunks(domain->extents[loop]->value)));
}

// The channel is `members * group + loop / pixels`, where `group` is a parallel loop, or -1 for one group.
typedef struct {
  int group, loop;
  Expr *members, *pixels;
} Channels;

static bool match_channels(Context *context, const Op *op, Channels *channels) {
  const Domain *domain = &op->domain;
  const Scalar *read = largest_plain_read(context, op->accumulators.items[0].update);
  if (!read || !read->tensor->shape.rank) return false;
  Expr *channel = read->indices[read->tensor->shape.rank - 1];
  if (!(channel->variables >> domain->parallel_count)) return false;
  int loop = highest_bit(channel->variables), first = lowest_bit(channel->variables);
  Expr *pixels = find_divisor(channel, loop), *extent = domain->extents[loop];
  if (!pixels && loop == generic_last_step_loop(op)) return false;
  pixels = pixels ? pixels : expr_constant(context, 1);
  *channels =
      (Channels){first < domain->parallel_count ? first : -1, loop, expr_divide(context, extent, pixels), pixels};
  if (!expr_is_constant(channels->members) || expr_multiply(context, channels->members, pixels) != extent) return false;
  Expr *expected = expr_divide(context, domain_variable(context, domain, loop), pixels);
  if (channels->group >= 0)
    expected =
        expr_add(context, expected, expr_multiply(context, channels->members, domain_variable(context, domain, first)));
  return channel == expected && expr_estimate(generic_step_count(context, op)) >= MIN_PIXELS * channels->members->value;
}

// The channels become the innermost parallel loop.
static void split_by_channel(Builder *builder, Op *op, Channels channels) {
  Context *context = builder->context;
  Domain *old = &op->domain, domain = {0, old->parallel_count + 1, old->count + 1, {0}};
  int rank = old->parallel_count;
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < old->count; i++) {
    int moved = i + (i >= rank);
    domain.extents[moved] = i == channels.loop    ? channels.pixels
                            : i == channels.group ? expr_constant(context, 1)
                                                  : old->extents[i];
    rewriter.variables[i] = domain_variable(context, &domain, moved);
  }
  domain.extents[rank] =
      channels.group < 0 ? channels.members : expr_multiply(context, channels.members, old->extents[channels.group]);
  Expr *channel = domain_variable(context, &domain, rank), *member = expr_modulo(context, channel, channels.members);
  if (channels.group >= 0) rewriter.variables[channels.group] = expr_divide(context, channel, channels.members);
  rewriter.variables[channels.loop] =
      expr_add(context, expr_multiply(context, member, channels.pixels), rewriter.variables[channels.loop]);
  Scalar *update = rewrite_scalar(&rewriter, op->accumulators.items[0].update);
  Value *partial = build_partial(builder, &domain, generic_combiner(op), update);

  old->extents[rank] = channels.members;
  Expr *indices[MAX_RANK];
  for (int i = 0; i <= rank; i++) indices[i] = domain_variable(context, old, i);
  if (channels.group >= 0) {
    indices[rank] = expr_add(context, indices[rank], expr_multiply(context, channels.members, indices[channels.group]));
    indices[channels.group] = expr_constant(context, 0);
  }
  reduce_partial_results(context, op, partial, indices);
}

// An outer product has its own way of filling the registers, which short sums would not pay for.
static bool can_split(const Op *op) {
  return generic_combiner(op) != SCALAR_CONSTANT && !match_outer_product(op, &(OuterProduct){0}) &&
         op->domain.parallel_count < MAX_RANK && op->domain.count < MAX_LOOPS;
}

static void split_channels(Builder *builder, Op *op, const void *state) {
  (void)state;
  Channels channels;
  if (can_split(op) && match_channels(builder->context, op, &channels)) split_by_channel(builder, op, channels);
}

static void split_steps(Builder *builder, Op *op, const void *state) {
  (void)state;
  if (!can_split(op)) return;
  split_into_chunks(builder, op);
  split_by_rows(builder, op);
}

static void split_reductions(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, split_channels, NULL);
  visit_generics(context, function, split_steps, NULL);
}

const Pass split_reductions_pass = {"split-reductions", LEVEL_GRAPH, split_reductions};
