// Gives each contraction operands that can be copied in aligned vectors.
//
// - Weights are laid out along the sum, which suits every tile and a matrix-vector product too, so one copy made at
//   load serves all sizes. Those of a depthwise convolution lie along the channels. Narrow ones stay narrow.
// - An image whose windows have no vectors is copied with its channels last, and few channels are padded with zeros.
// - A conversion that a large product would repeat for every tile is done once, before it.
// - Products of bytes lose their zero points.
#include "support/integers.h"
#include "target/cuda/pipeline.h"
#include "target/cuda/product_form.h"
#include "target/llvm/emit.h"
#include "transform/common/codes.h"
#include "transform/common/dead_ops.h"
#include "transform/common/integer_operand.h"
#include "transform/common/outline.h"
#include "transform/common/write_out.h"

enum {
  SHORT_SUM = 32,  // Shorter sums keep their order, and a thread does all of one.
  // A launch of its own pays for a copy that is used so often, by so much work.
  MANY_USES = 256,
  MUCH_WORK = 1 << 30,
};

static bool is_windowed(Context *context, const Op *op, const Scalar *read) {
  return outlined_size(op, read) > 2 * typical_size(context, read->tensor);
}

// Whether the steps of `loop` are neighbours, in aligned runs of `bytes` that no guard cuts.
static bool has_runs(Context *context, const Op *op, Scalar *factor, int loop, int bytes) {
  const Scalar *read = largest_plain_read(context, factor);
  Expr *start = expr_subtract(context, read_offset(context, read), domain_variable(context, &op->domain, loop));
  uint64_t bits = expr_possible_bits(start) | expr_possible_bits(op->domain.extents[loop]);
  for (const Scalar *guard = factor; guard->opcode == SCALAR_GUARD; guard = guard->operands[0]) {
    if (expr_uses(guard->expr, loop)) return false;
  }
  return !expr_uses(start, loop) && bits * (uint64_t)type_bytes(read->type) % (uint64_t)bytes == 0;
}

static void get_factors(Context *context, const Op *op, Scalar *factors[2]) {
  for (int i = 0; i < 2; i++)
    factors[i] = product_narrow_factor(context, op->accumulators.items[0].update->operands[i]);
}

static void set_factors(Context *context, Op *op, Scalar *const factors[2]) {
  ElementType type = op->accumulators.items[0].initial->type;
  set_contraction_operands(context, op, scalar_convert(context, type, factors[0]),
                           scalar_convert(context, type, factors[1]));
}

static void remove_zero_points(Builder *builder, Op *op) {
  Context *context = builder->context;
  Scalar *operands[2];
  IntegerOperand integers[2];
  if (!match_integer_product(context, op, operands, integers)) return;
  int weights = operands[0]->is_dynamic;
  subtract_zero_points(builder, op, integers[!weights].zero_point, operands[!weights], integers[weights], false);
  set_factors(context, op, (Scalar *[]){integers[0].code, integers[1].code});
}

// The dimension of `read` that only the loop moves, apart from groups; or -1.
static int dimension_of(Context *context, const Product *product, const Scalar *read, int loop) {
  const Domain *domain = &product->op->domain;
  VariableSet groups = 0;
  for (int i = 0; i < domain->count; i++) groups |= product->axes[i] == PRODUCT_BATCH ? variable_bit(i) : 0;
  int found = -1;
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    if (!expr_uses(read->indices[i], loop)) continue;
    if (found >= 0 ||
        expr_subtract(context, read->indices[i], domain_variable(context, domain, loop))->variables & ~groups)
      return -1;
    found = i;
  }
  return found;
}

// The longest loop of the sum that has a dimension to itself, or -1.
static int channel_loop(Context *context, const Product *product, const Scalar *read) {
  const Domain *domain = &product->op->domain;
  int longest = -1;
  for (int loop = domain->parallel_count; loop < domain->count; loop++) {
    if (dimension_of(context, product, read, loop) < 0) continue;
    if (longest < 0 || expr_estimate(domain->extents[loop]) > expr_estimate(domain->extents[longest])) longest = loop;
  }
  return longest;
}

// Whole vectors, or for a few channels the least that one copy can move.
static Expr *padded_length(Context *context, Expr *length, ElementType type) {
  if (!expr_is_constant(length)) return length;
  int64_t unit = GPU_ACCESS_BYTES / type_bytes(type);
  while (unit / 2 >= length->value && unit / 2 * type_bytes(type) >= MIN_COPY_BYTES) unit /= 2;
  return expr_constant(context, round_up(length->value, unit));
}

// Makes `loop` the last of the sum, and `length` long. The factors that are not `filled` yet get zeros at the new
// steps.
static void move_last(Context *context, Op *op, int loop, Expr *length, int filled) {
  Domain *domain = &op->domain;
  Expr *old_length = domain->extents[loop];
  Rewriter rewriter = {.context = context};
  for (int i = loop; i < domain->count; i++) {
    bool is_last = i == domain->count - 1;
    domain->extents[i] = is_last ? length : domain->extents[i + 1];
    rewriter.variables[is_last ? loop : i + 1] = domain_variable(context, domain, i);
  }
  Scalar *factors[2];
  get_factors(context, op, factors);
  Expr *is_old = expr_condition_less(context, rewriter.variables[loop], old_length);
  for (int i = 0; i < 2; i++) {
    factors[i] = rewrite_scalar(&rewriter, factors[i]);
    if (i != filled) factors[i] = scalar_guard(context, is_old, factors[i], scalar_bits(context, factors[i]->type, 0));
  }
  set_factors(context, op, factors);
}

// A read like `read`, of a copy in `type` whose last dimension is that one, padded to `length`.
static Scalar *copy_with_last(Builder *builder, const Scalar *read, ElementType type, int dimension, Expr *length) {
  Context *context = builder->context;
  const Shape *old = &read->tensor->shape;
  Shape shape = {.rank = old->rank};
  Expr *sources[MAX_RANK] = {0}, *indices[MAX_RANK];
  for (int i = 0; i < old->rank; i++) {
    int place = i == dimension ? old->rank - 1 : i - (i > dimension);
    shape.extents[place] = i == dimension ? length : old->extents[i];
    sources[i] = expr_variable(context, place, shape.extents[place]);
    indices[place] = read->indices[i];
  }
  Scalar *value = scalar_guard(context, expr_condition_less(context, sources[dimension], old->extents[dimension]),
                               scalar_convert(context, type, scalar_read(context, read->tensor, sources)),
                               scalar_bits(context, type, 0));
  return scalar_read(context, build_map(builder, &shape, value), indices);
}

// The read of a factor that only pads and converts it, or NULL.
static Scalar *padded_read(Scalar *factor) {
  while (factor->opcode == SCALAR_GUARD && !factor->operands[1]->variables && !factor->expr->has_data)
    factor = factor->operands[0];
  if (factor->opcode == SCALAR_CONVERT) factor = factor->operands[0];
  return factor->opcode == SCALAR_READ && !factor->depth ? factor : NULL;
}

// False if the factor has no channels.
static bool put_channels_last(Builder *builder, Op *op, const Product *product, int side) {
  Context *context = builder->context;
  Scalar *factors[2];
  get_factors(context, op, factors);
  Scalar *read = padded_read(factors[side]);
  int loop = channel_loop(context, product, read);
  if (loop < 0) return false;
  int dimension = dimension_of(context, product, read, loop);
  ElementType type = factors[side]->type;
  Expr *channels = read->tensor->shape.extents[dimension], *length = op->domain.extents[loop];
  if (channels == length) channels = length = padded_length(context, length, type);
  factors[side] = scalar_replace(context, factors[side], scalar_convert(context, type, read),
                                 copy_with_last(builder, read, type, dimension, channels));
  set_factors(context, op, factors);
  move_last(context, op, loop, length, side);
  return true;
}

static bool is_worth_a_copy(Context *context, const Op *op, const Scalar *read) {
  int64_t work = expr_estimate(generic_point_count(context, op));
  return work >= MUCH_WORK && work / max_of(typical_size(context, read->tensor), 1) >= MANY_USES;
}

// Gives whether the order of the sum has changed.
static bool arrange_data(Builder *builder, Op *op, const Product *product, int side) {
  Context *context = builder->context;
  Scalar *factors[2];
  get_factors(context, op, factors);
  const Scalar *read = padded_read(factors[side]);
  if (!read || !read->is_dynamic) return false;
  // Tensor cores can take bytes only along the sum.
  bool wants_runs =
      is_windowed(context, op, read) || (type_bytes(read->type) == 1 && is_worth_a_copy(context, op, read));
  if (wants_runs && !has_runs(context, op, factors[side], generic_last_step_loop(op), 2 * MIN_COPY_BYTES) &&
      product->extents[PRODUCT_DEPTH]->bounds.max > SHORT_SUM / 2 && put_channels_last(builder, op, product, side))
    return true;
  if (read->type != factors[side]->type && is_worth_a_copy(context, op, read)) {
    factors[side] = write_out(builder, factors[side]);
    set_factors(context, op, factors);
  }
  return false;
}

static bool is_weights(Context *context, const Op *op, Scalar *factor) {
  const Scalar *read = factor->is_dynamic ? NULL : largest_plain_read(context, factor);
  return read && !is_windowed(context, op, read);
}

// Zeros at the end of the sum align each column of the weights.
static void pad_odd_sum(Context *context, Op *op) {
  Scalar *factors[2];
  get_factors(context, op, factors);
  int loop = generic_last_step_loop(op);
  for (int i = 0; i < 2; i++) {
    Expr *length = op->domain.extents[loop];
    ElementType type = factors[i]->type;
    if (!is_weights(context, op, factors[i]) || find_codes(context, factors[i]) || !expr_is_constant(length) ||
        length->value < SHORT_SUM || (length->value % 2 == 0 && length->value * type_bytes(type) % MIN_COPY_BYTES == 0))
      continue;
    move_last(context, op, loop, padded_length(context, length, type), -1);
  }
}

static bool lies_along_sum(Context *context, const Op *op, const Scalar *part) {
  int loop = generic_last_step_loop(op);
  return loop >= 0 && read_lies_along(context, part, loop);
}

static Scalar *pack_weights(Builder *builder, const Op *op, Scalar *factor, bool is_along_sum) {
  Context *context = builder->context;
  Scalar *codes = find_codes(context, factor), *part = codes ? codes : factor;
  int vector = generic_vector_loop(op);
  if (is_along_sum ? lies_along_sum(context, op, part) : vector < 0 || read_lies_along(context, part, vector))
    return factor;
  return scalar_replace(context, factor, part,
                        is_along_sum ? outline_along_sum(builder, op, part) : outline(builder, op, part, 0));
}

// Without tiles, the threads of a warp take either neighbouring steps of a long sum or neighbouring results.
static bool threads_share_sums(Context *context, const Op *op, const Scalar *data) {
  int vector = generic_vector_loop(op);
  return (vector < 0 || !uses_loop(data->variables, op, vector)) &&
         generic_step_count(context, op)->bounds.max >= SHORT_SUM;
}

static void arrange_contraction(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  Scalar *factors[2];
  if (!match_contraction(op, factors) || value_is_constant(op->result)) return;
  Product product;
  bool has_tiles = product_match(context, machine, op, &product);
  int reordered = -1;
  if (has_tiles) {
    remove_zero_points(builder, op);
    for (int side = 0; side < 2 && reordered < 0; side++)
      reordered = arrange_data(builder, op, &product, side) ? side : -1;
    pad_odd_sum(context, op);
  }
  get_factors(context, op, factors);
  for (int i = 0; i < 2; i++) {
    if (is_weights(context, op, factors[i]) || reordered == !i)
      factors[i] = pack_weights(builder, op, factors[i], has_tiles || threads_share_sums(context, op, factors[!i]));
  }
  set_factors(context, op, factors);
}

static void arrange_operands(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, arrange_contraction, machine);
  remove_dead_ops(context, function);
}

const Pass arrange_operands_pass = {"arrange-operands", LEVEL_GRAPH, arrange_operands};
