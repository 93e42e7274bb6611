// Gives two kinds of convolution a form that suits the register tiles, and Winograd after them.
//
// - Data that is reflected, wrapped or repeated on its way in is written out, since finding an element would take
//   longer than multiplying it.
// - With only a few output channels, several neighbouring results share a vector. They have one wider window, in which
//   each has its weights in its own place and zeros elsewhere.
#include "transform/arrange/convolution.h"
#include "transform/common/views.h"
#include "transform/passes.h"

enum { MIN_SHARED_STEPS = 32 };  // Of a sum that repays a separate pass over its results.
static const double MOST_WORK_KEPT = 0.7;

static bool has_affine_windows(Context *context, const Convolution *convolution, const Scalar *read) {
  for (int i = 0; i < convolution->axis_count; i++) {
    if (!expr_stride(context, read_offset(context, read), convolution->axes[i].tap)) return false;
  }
  return true;
}

// The convolution's own indices into a copy of its data that covers its windows.
static Expr **window_indices(Context *context, const Convolution *convolution) {
  const Domain *domain = &convolution->op->domain;
  Expr **indices = shape_variables(context, &convolution->op->result->shape);
  for (const Axis *axis = convolution->axes; axis < convolution->axes + convolution->axis_count; axis++) {
    indices[axis->output] = expr_add(context, expr_scale(context, indices[axis->output], axis->stride),
                                     expr_scale(context, domain_variable(context, domain, axis->tap), axis->dilation));
  }
  indices[convolution->product.vector_loop] = domain_variable(context, domain, convolution->channel);
  return indices;
}

static void sum_channels_last(Context *context, const Convolution *convolution) {
  Domain *domain = &convolution->op->domain, old = *domain;
  Rewriter rewriter = {.context = context};
  for (int loop = convolution->channel; loop < domain->count; loop++) {
    int place = loop == convolution->channel ? domain->count - 1 : loop - 1;
    domain->extents[place] = old.extents[loop];
    rewriter.variables[loop] = domain_variable(context, domain, place);
  }
  op_rewrite(convolution->op, &rewriter);
}

static void write_out_windows(Builder *builder, Op *op, const void *state) {
  (void)state;
  Context *context = builder->context;
  Convolution convolution;
  const Scalar *read =
      match_convolution(context, op, &convolution) ? largest_plain_read(context, convolution.product.rows) : NULL;
  if (!read || has_affine_windows(context, &convolution, read)) return;
  Shape shape = op->result->shape;
  shape.extents[shape.rank - 1] = op->domain.extents[convolution.channel];
  for (int i = 0; i < convolution.axis_count; i++)
    shape.extents[convolution.axes[i].output] = axis_span(context, &convolution, &convolution.axes[i]);
  Expr **variables = shape_variables(context, &shape), *positions[MAX_AXES];
  for (int i = 0; i < convolution.axis_count; i++) positions[i] = variables[convolution.axes[i].output];
  // Data that comes in planes stays so.
  bool has_channels_last = typical_stride(context, read_offset(context, read), convolution.channel) == 1;
  Scalar *copied = build_with_last(
      builder, &shape, has_channels_last ? shape.rank - 1 : convolution.axes[convolution.axis_count - 1].output,
      convolution_data_at(context, &convolution, positions, variables[shape.rank - 1]),
      window_indices(context, &convolution));
  set_contraction_operands(context, op, copied, convolution.product.columns);
  if (has_channels_last) sum_channels_last(context, &convolution);
}

// How many results along the last axis should share a vector; 1 if that does not pay.
static int64_t count_sharing(Context *context, const Machine *machine, const Convolution *convolution) {
  const Domain *domain = &convolution->op->domain;
  const Axis *axis = &convolution->axes[convolution->axis_count - 1];
  const Expr *channels = domain->extents[convolution->product.vector_loop];
  if (!expr_is_constant(channels) || channels->value < 1 || axis->dilation > 1 ||
      generic_step_count(context, convolution->op)->value < MIN_SHARED_STEPS)
    return 1;
  int64_t count = machine_lanes(machine, TYPE_F32) / channels->value;
  bool pays = count > 1 && expr_estimate(domain->extents[axis->output]) >= 2 * count &&
              (double)(axis->taps + (count - 1) * axis->stride) <= MOST_WORK_KEPT * (double)(count * axis->taps);
  return pays ? count : 1;
}

static Value *build_shared_windows(Builder *builder, const Convolution *convolution, int64_t count) {
  Context *context = builder->context;
  const Axis *axis = &convolution->axes[convolution->axis_count - 1];
  int column = convolution->product.vector_loop;
  Domain domain = convolution->op->domain;
  Expr *channels = domain.extents[column], *taps = domain.extents[axis->tap];
  domain.extents[axis->output] = expr_ceil_divide(context, domain.extents[axis->output], expr_constant(context, count));
  domain.extents[column] = expr_scale(context, channels, count);
  domain.extents[axis->tap] = expr_offset(context, taps, (count - 1) * axis->stride);

  Expr **indices = window_indices(context, convolution), *positions[MAX_AXES];
  for (int i = 0; i < convolution->axis_count; i++) positions[i] = indices[convolution->axes[i].output];
  Expr *tap = domain_variable(context, &domain, axis->tap), *lane = domain_variable(context, &domain, column);
  positions[convolution->axis_count - 1] = expr_add(
      context, expr_scale(context, domain_variable(context, &domain, axis->output), count * axis->stride), tap);
  Scalar *data = convolution_data_at(context, convolution, positions, indices[column]);

  Rewriter rewriter = {.context = context};
  rewriter.variables[column] = expr_modulo(context, lane, channels);
  Expr *own_tap = rewriter.variables[axis->tap] =
      expr_subtract(context, tap, expr_scale(context, expr_divide(context, lane, channels), axis->stride));
  Scalar *zero = scalar_bits(context, TYPE_F32, 0), *sum = scalar_accumulator(context, TYPE_F32, 0),
         *weights =
             scalar_guard_range(context, own_tap, taps, rewrite_scalar(&rewriter, convolution->product.columns), zero);
  return build_accumulation(builder, &domain, zero, scalar_fma(context, data, weights, sum));
}

static void share_windows(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  Convolution convolution;
  int64_t count = match_convolution(context, op, &convolution) ? count_sharing(context, machine, &convolution) : 1;
  if (count == 1) return;
  Expr **indices = shape_variables(context, &op->result->shape), *sharing = expr_constant(context, count);
  Expr **output = &indices[convolution.axes[convolution.axis_count - 1].output];
  int column = convolution.product.vector_loop;
  indices[column] =
      expr_add(context, indices[column],
               expr_multiply(context, expr_modulo(context, *output, sharing), op->domain.extents[column]));
  *output = expr_divide(context, *output, sharing);
  Scalar *sum = scalar_read(context, build_shared_windows(builder, &convolution, count), indices);
  generic_become_epilogue(context, op, sum);
}

static void arrange_windows(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, share_windows, machine);
  visit_generics(context, function, write_out_windows, NULL);
}

const Pass arrange_windows_pass = {"arrange-windows", LEVEL_GRAPH, arrange_windows};
