// Most of a dilated input is zeros. Results whose positions agree modulo the dilation, a phase, meet the inputs at the
// same taps of the kernel, so each phase is a small convolution of the undilated input. The phases become more output
// channels of one convolution, and a view interleaves them. Where the phases have unequal numbers of taps, each is a
// convolution of its own instead.
#include "ops/general_convolution.h"

#include <inttypes.h>

#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/view.h"
#include "support/integers.h"

enum { MOST_SEPARATE_PHASES = 9, FEWEST_SEPARATE_CHANNELS = 16 };

static Scalar *zero_of(Context *context, const Value *operand, Scalar *zero_point) {
  return zero_point ? zero_point : scalar_number(context, operand->type, 0);
}

// Moves the groups from the batch to the channels.
static Value *regroup_batch(Builder *builder, Value *input, const GeneralConvolution *convolution) {
  Context *context = builder->context;
  int batch = convolution->batch_axis, channel = convolution->plain.channel_axis;
  Expr *groups = expr_constant(context, convolution->batch_group_count), *const *extents = input->shape.extents;
  Shape shape = input->shape;
  if (!check_divides(builder, "batch entries", extents[batch], convolution->batch_group_count) ||
      !check_shape(builder, &(Shape){2, {groups, extents[channel]}})) {
    return NULL;
  }
  shape.extents[batch] = expr_divide(context, extents[batch], groups);
  shape.extents[channel] = expr_multiply(context, extents[channel], groups);
  Expr **indices = shape_variables(context, &shape), *group = expr_divide(context, indices[channel], extents[channel]);
  indices[batch] = expr_add(context, expr_multiply(context, group, shape.extents[batch]), indices[batch]);
  indices[channel] = expr_modulo(context, indices[channel], extents[channel]);
  return build_map(builder, &shape, scalar_read(context, input, indices));
}

// Along one dimension, result i is phase (i + shift) % count of window (i + shift) / count.
typedef struct {
  int64_t count, shift;
  int64_t full_count;  // In the later phases, the first tap is 0.
  Expr *result_extent;
  Expr *group_size;  // The output channels of one group and phase. Channels are ordered group, phase, rest.
} Phases;

static bool has_phases(const WindowDimension *dimension, int64_t dilation, const Expr *outputs) {
  return dimension->stride == 1 && dimension->dilation == 1 && expr_is_constant(dimension->low) &&
         expr_is_constant(dimension->size) && dilation <= dimension->size->value && outputs->bounds.min > 0;
}

// Rewrites the kernel and dimension `number` of the window. The shift aligns the kernel's last tap with an input, which
// makes the new kernel as short as it can be.
static Value *split_into_phases(Builder *builder, Value *kernel, Expr *extent, Convolution *plain, int number,
                                Phases *phases) {
  Context *context = builder->context;
  WindowDimension *dimension = &plain->window.dimensions[number];
  int output = plain->kernel_output_axis, tap = plain->kernel_window_axes[number];
  Expr *count = expr_constant(context, phases->count), *size = dimension->size;
  int64_t last = size->value - 1,
          low = -floor_divide(last - dimension->low->value, phases->count) + last / phases->count;
  phases->shift = low * phases->count + last % phases->count - dimension->low->value;
  phases->full_count = last % phases->count + 1;
  phases->group_size = expr_divide(context, kernel->shape.extents[output], expr_constant(context, plain->group_count));
  Shape shape = kernel->shape;
  shape.extents[output] = expr_multiply(context, shape.extents[output], count);
  shape.extents[tap] = dimension->size = expr_ceil_divide(context, size, count);
  if (!check_shape(builder, &shape)) return NULL;
  Expr *windows = expr_ceil_divide(context, expr_offset(context, phases->result_extent, phases->shift), count);
  dimension->low = expr_constant(context, low);
  dimension->high = expr_offset(context, expr_subtract(context, windows, extent), last / phases->count - low);

  Expr **indices = shape_variables(context, &shape), *block = expr_divide(context, indices[output], phases->group_size);
  indices[output] = expr_add(context, expr_multiply(context, expr_divide(context, block, count), phases->group_size),
                             expr_modulo(context, indices[output], phases->group_size));
  indices[tap] =
      expr_subtract(context, expr_offset(context, expr_multiply(context, indices[tap], count), last % phases->count),
                    expr_modulo(context, block, count));
  return build_map(builder, &shape,
                   scalar_guard_range(context, indices[tap], size, scalar_read(context, kernel, indices),
                                      zero_of(context, kernel, plain->zero_points.right)));
}

// `number` counts the phases of all the dimensions, the first changing fastest.
static Value *convolve_phase(Builder *builder, Value *input, Value *kernel, Convolution plain, const Phases *phases,
                             Expr *channels, int64_t number, ElementType result_type) {
  Context *context = builder->context;
  Span spans[MAX_RANK] = {0};
  spans[plain.kernel_output_axis] = (Span){expr_scale(context, channels, number), channels, 1};
  for (int i = 0; i < plain.window.rank; i++) {
    if (!phases[i].count) continue;
    if (number % phases[i].count >= phases[i].full_count) {
      WindowDimension *dimension = &plain.window.dimensions[i];
      dimension->size = expr_offset(context, dimension->size, -1);
      dimension->low = expr_offset(context, dimension->low, -1);
      spans[plain.kernel_window_axes[i]] = (Span){expr_constant(context, 1), dimension->size, 1};
    }
    number /= phases[i].count;
  }
  kernel = tensor_slice(builder, kernel, spans);
  return kernel ? tensor_convolve(builder, input, kernel, NULL, &plain, result_type) : NULL;
}

// A 3x3 kernel of stride 2 has phases of 4, 2, 2 and 1 taps, so one convolution would do 16 products for every 9.
static Value *convolve_phases(Builder *builder, Value *input, Value *kernel, const Convolution *plain,
                              const Phases *phases, ElementType result_type) {
  int64_t count = 1, full_count = 1;
  for (int i = 0; i < plain->window.rank; i++) {
    count = saturating_multiply(count, max_of(phases[i].count, 1));
    full_count = saturating_multiply(full_count, max_of(phases[i].full_count, 1));
  }
  Expr *channels = kernel->shape.extents[plain->kernel_output_axis];
  if (full_count == count || count > MOST_SEPARATE_PHASES || plain->group_count != 1 ||
      channels->bounds.min < count * FEWEST_SEPARATE_CHANNELS) {
    return tensor_convolve(builder, input, kernel, NULL, plain, result_type);
  }
  channels = expr_divide(builder->context, channels, expr_constant(builder->context, count));
  Value *parts[MOST_SEPARATE_PHASES];
  for (int i = 0; i < count; i++) {
    parts[i] = convolve_phase(builder, input, kernel, *plain, phases, channels, i, result_type);
    if (!parts[i]) return NULL;
  }
  return tensor_concatenate(builder, (int)count, parts, plain->channel_axis);
}

static Value *interleave_phases(Builder *builder, Value *result, int channel, int axis, const Phases *phases) {
  Context *context = builder->context;
  Expr *count = expr_constant(context, phases->count);
  Shape shape = result->shape;
  shape.extents[channel] = expr_divide(context, shape.extents[channel], count);
  shape.extents[axis] = phases->result_extent;
  Expr **indices = shape_variables(context, &shape), *position = expr_offset(context, indices[axis], phases->shift);
  Expr *group = expr_divide(context, indices[channel], phases->group_size);
  Expr *block = expr_add(context, expr_multiply(context, group, count), expr_modulo(context, position, count));
  indices[channel] = expr_add(context, expr_multiply(context, block, phases->group_size),
                              expr_modulo(context, indices[channel], phases->group_size));
  indices[axis] = expr_divide(context, position, count);
  return build_map(builder, &shape, scalar_read(context, result, indices));
}

// Takes the dilation of one dimension out of the input, or else writes it into the input.
static bool remove_dilation(Builder *builder, Value **input, Value **kernel, Convolution *plain, int number,
                            int64_t dilation, Phases *phases) {
  Context *context = builder->context;
  const WindowDimension *dimension = &plain->window.dimensions[number];
  if (!window_check_step(builder, "dilation", dilation)) return false;
  if (dilation == 1) return true;
  Padding padding = {.fill = zero_of(context, *input, plain->zero_points.left)};
  padding.interior[dimension->axis] = expr_constant(context, dilation - 1);
  Value *dilated = tensor_pad(builder, *input, &padding);
  if (!dilated) return false;
  Expr *outputs = (*kernel)->shape.extents[plain->kernel_output_axis];
  if (!has_phases(dimension, dilation, outputs)) {
    *input = dilated;
    return true;
  }
  *phases = (Phases){.count = dilation,
                     .result_extent = window_count(builder, dimension, dilated->shape.extents[dimension->axis])};
  if (!phases->result_extent || !check_divides(builder, "output channels", outputs, plain->group_count)) return false;
  *kernel = split_into_phases(builder, *kernel, (*input)->shape.extents[dimension->axis], plain, number, phases);
  return *kernel;
}

Value *tensor_convolve_general(Builder *builder, Value *input, Value *kernel, const GeneralConvolution *convolution,
                               ElementType result_type) {
  Convolution plain = convolution->plain;
  if (convolution->batch_group_count != 1) {
    if (plain.group_count != 1) {
      return REJECT(builder, "expected groups of the batch or of the features, found %" PRId64 " and %" PRId64,
                    convolution->batch_group_count, plain.group_count);
    }
    plain.group_count = convolution->batch_group_count;
    input = regroup_batch(builder, input, convolution);
    if (!input) return NULL;
  }
  Phases phases[MAX_RANK] = {0};
  for (int i = 0; i < plain.window.rank; i++) {
    if (convolution->is_reversed[i]) kernel = tensor_reverse(builder, kernel, plain.kernel_window_axes[i]);
    if (!remove_dilation(builder, &input, &kernel, &plain, i, convolution->input_dilations[i], &phases[i])) return NULL;
  }
  Value *result = convolve_phases(builder, input, kernel, &plain, phases, result_type);
  for (int i = plain.window.rank; result && i-- > 0;) {
    if (phases[i].count)
      result = interleave_phases(builder, result, plain.channel_axis, plain.window.dimensions[i].axis, &phases[i]);
  }
  return result;
}

static Value *add_bias(Builder *builder, Value *sums, Value *bias, int axis) {
  Context *context = builder->context;
  const Shape *shape = &sums->shape;
  if (!check_extents(builder, "the bias", &bias->shape, &(Shape){1, {shape->extents[axis]}})) return NULL;
  Expr **at = shape_variables(context, shape);
  return build_map(builder, shape,
                   scalar_binary(context, SCALAR_ADD, scalar_read(context, sums, at),
                                 scalar_convert(context, sums->type, scalar_read(context, bias, &at[axis]))));
}

Value *tensor_convolve_transposed(Builder *builder, Value *input, Value *kernel, Value *bias,
                                  const Convolution *convolution, Expr *const *extents) {
  Context *context = builder->context;
  GeneralConvolution general = {.plain = *convolution, .batch_group_count = 1};
  for (int i = 0; i < convolution->window.rank; i++) {
    WindowDimension *dimension = &general.plain.window.dimensions[i];
    Expr *span = window_span(builder, dimension), *count = input->shape.extents[dimension->axis];
    if (!span) return NULL;
    Expr *gaps = expr_max(context, expr_offset(context, count, -1), expr_constant(context, 0));
    Expr *spread = expr_add(context, count, expr_scale(context, gaps, dimension->stride - 1));
    dimension->high = expr_subtract(context, expr_add(context, extents[i], dimension->low), spread);
    dimension->low = expr_subtract(context, expr_offset(context, span, -1), dimension->low);
    general.input_dilations[i] = dimension->stride;
    general.is_reversed[i] = true;
    dimension->stride = 1;
  }
  Value *sums = tensor_convolve_general(builder, input, kernel, &general, type_computed_in(input->type));
  if (sums && bias) sums = add_bias(builder, sums, bias, convolution->channel_axis);
  return sums ? tensor_convert(builder, sums, input->type) : NULL;
}
