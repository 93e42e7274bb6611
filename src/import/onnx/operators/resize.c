// Resize and its forerunner Upsample: finds each dimension's scale and size.
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/image_resize.h"
#include "ops/view.h"

enum { INPUT_REGION = 1, INPUT_SCALES, INPUT_SIZES };

typedef enum { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER } AspectPolicy;

// Opset 11 has no optional region or scales, so exporters pass empty tensors.
static bool is_given(const Node *node, int input) {
  return node->inputs[input] && !expr_is(shape_element_count(node->context, &node->inputs[input]->shape), 0);
}

// The `count` floats of an input, each without reads if it can be.
static bool read_floats(Node *node, int input, const char *subject, int count, Scalar **floats) {
  Value *value = node->inputs[input];
  if (!value || !type_is_float(value->type)) {
    return REJECT(node->builder, "expected floats as %s, found %s", subject,
                  value ? type_info[value->type].spelling : "none");
  }
  value = tensor_conform(node->builder, subject, value, &(Shape){1, {expr_constant(node->context, count)}});
  for (int i = 0; value && i < count; i++) floats[i] = size_element(node->evaluator, value, i);
  return value;
}

static Expr *extent_of(const Node *node, const ResizedDimension *dimension) {
  return node->inputs[0]->shape.extents[dimension->axis];
}

// Rounds a float down.
static Expr *computed_size(Node *node, Scalar *size) {
  return size_from_scalar(node->builder, node->evaluator, scalar_convert(node->context, TYPE_I64, size), SIZE_NATURAL,
                          "resized");
}

// floor(extent * scale), with the product in f32 as ONNX Runtime has it: 10 elements times 0.7 are 7. A scale of a
// few binary digits needs no rounding, and gives an index expression.
static Expr *scaled_extent(Node *node, Expr *extent, Scalar *scale) {
  enum { EXACT_DENOMINATOR = 256, MAX_EXACT_SCALE = 1 << 16 };
  Context *context = node->context;
  Math m = {context, TYPE_F32};
  if (scale->opcode != SCALAR_CONSTANT) {
    check_elements(node->builder, &(Shape){0}, both(m, is_above(m, scale, 0), is_finite(m, scale)),
                   "expected positive, finite scales, found another");
  } else {
    double factor = bits_to_double(TYPE_F32, scale->bits), steps = factor * EXACT_DENOMINATOR;
    if (!(factor > 0 && isfinite(factor)))
      return REJECT(node->builder, "expected positive, finite scales, found %g", factor);
    if (factor <= MAX_EXACT_SCALE && steps == floor(steps))
      return expr_divide(context, expr_scale(context, extent, (int64_t)steps),
                         expr_constant(context, EXACT_DENOMINATOR));
  }
  return computed_size(node, multiply(m, size_of(m, extent), scale));
}

static bool apply_scales(Node *node, Scalar *const *scales, Resize *resize) {
  Math m = {node->context, TYPE_F32};
  for (int i = 0; i < resize->count; i++) {
    ResizedDimension *dimension = &resize->dimensions[i];
    dimension->numerator = converted(m, scales[i]);
    dimension->denominator = number(m, 1);
    dimension->count = scaled_extent(node, extent_of(node, dimension), dimension->numerator);
    if (!dimension->count) return false;
  }
  return true;
}

static bool read_scales(Node *node, int input, Resize *resize) {
  Scalar *scales[MAX_RANK];
  return read_floats(node, input, "the scales", resize->count, scales) && apply_scales(node, scales, resize);
}

// Gives every dimension the least or the greatest of their scales, and rounds the sizes half up.
static bool keep_aspect_ratio(Node *node, AspectPolicy policy, Resize *resize) {
  Math m = {node->context, TYPE_F64};
  Scalar *numerator = resize->dimensions[0].numerator, *denominator = resize->dimensions[0].denominator;
  for (int i = 1; i < resize->count; i++) {
    const ResizedDimension *other = &resize->dimensions[i];
    Scalar *own = multiply(m, numerator, other->denominator), *theirs = multiply(m, other->numerator, denominator);
    Scalar *yields = policy == ASPECT_NOT_LARGER ? is_less(m, theirs, own) : is_less(m, own, theirs);
    numerator = choose(m, yields, other->numerator, numerator);
    denominator = choose(m, yields, other->denominator, denominator);
  }
  for (int i = 0; i < resize->count; i++) {
    ResizedDimension *dimension = &resize->dimensions[i];
    Scalar *size = divide(m, multiply(m, dimension->denominator, numerator), denominator);
    dimension->count = computed_size(node, plus(m, size, 0.5));
    if (!dimension->count) return false;
    dimension->numerator = numerator;
    dimension->denominator = denominator;
  }
  return true;
}

static bool read_sizes(Node *node, AspectPolicy policy, Resize *resize) {
  Math m = {node->context, TYPE_F64};
  Shape sizes;
  if (!node_shape(node, (ListSource){.name = "sizes", .input = INPUT_SIZES}, &sizes) ||
      !check_shape(node->builder, &sizes)) {
    return false;
  }
  if (sizes.rank != resize->count)
    return REJECT(node->builder, "expected %d sizes, found %d", resize->count, sizes.rank);
  for (int i = 0; i < resize->count; i++) {
    ResizedDimension *dimension = &resize->dimensions[i];
    dimension->count = sizes.extents[i];
    dimension->numerator = size_of(m, dimension->count);
    dimension->denominator = size_of(m, extent_of(node, dimension));
  }
  return policy == ASPECT_STRETCH || keep_aspect_ratio(node, policy, resize);
}

static bool read_region(Node *node, Resize *resize) {
  Scalar *ends[2 * MAX_RANK];
  if (!read_floats(node, INPUT_REGION, "the region", 2 * resize->count, ends)) return false;
  for (int i = 0; i < resize->count; i++) {
    resize->dimensions[i].start = ends[i];
    resize->dimensions[i].end = ends[resize->count + i];
  }
  return true;
}

static bool read_axes(Node *node, Resize *resize) {
  int rank = node->inputs[0]->shape.rank;
  Axes axes = {0};
  if (node->opset >= 18 && !node_attribute_axes(node, rank, &axes)) return false;
  resize->count = axes.count ? axes.count : rank;
  for (int i = 0; i < resize->count; i++) resize->dimensions[i].axis = axes.count ? axes.items[i] : i;
  return true;
}

static FilterKind read_mode(Node *node) {
  return node_choice(node, "mode", (const char *[]){"nearest", "linear", "cubic", NULL});
}

static bool read_scales_attribute(Node *node, Resize *resize) {
  const AttributeProto *attribute = node_required_attribute(node, "scales", ATTRIBUTE_FLOATS);
  if (!attribute) return false;
  if (attribute->numbers.count != resize->count || node->inputs[1])
    return REJECT(node->builder, "expected %d scales as an attribute, found %d", resize->count,
                  attribute->numbers.count);
  Scalar *scales[MAX_RANK];
  for (int i = 0; i < resize->count; i++)
    scales[i] = scalar_number(node->context, TYPE_F32, attribute->numbers.items[i]);
  return apply_scales(node, scales, resize);
}

static Value *import_upsample(Node *node) {
  Resize resize = {.filter = {read_mode(node), BORDER_EDGE, -0.75},
                   .alignment = ALIGN_ORIGINS,
                   .nearest_rule = NEAREST_CEIL_IF_SHRINKING};
  if (node->input_count > 2)
    return REJECT(node->builder, "expected at most 2 inputs in opset %d, found %d", node->opset, node->input_count);
  if (!read_axes(node, &resize) ||
      !(node->opset < 9 ? read_scales_attribute(node, &resize) : read_scales(node, 1, &resize))) {
    return NULL;
  }
  return tensor_resize(node->builder, node->inputs[0], &resize);
}

static Value *import_resize(Node *node) {
  static const char *const alignments[] = {[ALIGN_CENTRES] = "half_pixel",
                                           [ALIGN_CENTRES_SYMMETRIC] = "half_pixel_symmetric",
                                           [ALIGN_CENTRES_UNLESS_ONE] = "pytorch_half_pixel",
                                           [ALIGN_CORNERS] = "align_corners",
                                           [ALIGN_ORIGINS] = "asymmetric",
                                           [ALIGN_CROP] = "tf_crop_and_resize",
                                           [ALIGN_CENTRE_TO_ORIGIN] = "tf_half_pixel_for_nn",
                                           NULL};
  static const char *const rules[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
  static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
  if (node->opset < 11) return import_upsample(node);
  Resize resize = {.filter = {read_mode(node), node_integer(node, "exclude_outside", 0) ? BORDER_EXCLUDED : BORDER_EDGE,
                              node_float(node, "cubic_coeff_a", -0.75)},
                   .alignment = node_choice(node, "coordinate_transformation_mode", alignments),
                   .nearest_rule = node_choice(node, "nearest_mode", rules),
                   .antialiases = node_integer(node, "antialias", 0),
                   .fill = node_float(node, "extrapolation_value", 0)};
  if (resize.filter.kind == FILTER_NEAREST) resize.filter.border = BORDER_EDGE;
  AspectPolicy policy = node_choice(node, "keep_aspect_ratio_policy", policies);
  bool has_sizes = is_given(node, INPUT_SIZES);
  if (has_sizes == is_given(node, INPUT_SCALES))
    return REJECT(node->builder, "expected either scales or sizes, found %s", has_sizes ? "both" : "neither");
  if (!read_axes(node, &resize) || (resize.alignment == ALIGN_CROP && !read_region(node, &resize)) ||
      !(has_sizes ? read_sizes(node, policy, &resize) : read_scales(node, INPUT_SCALES, &resize))) {
    return NULL;
  }
  return tensor_resize(node->builder, node->inputs[0], &resize);
}

static const Operator rows[] = {
    {"Resize", 10, 1, 4, 1, ON_ANY, 1, import_resize, 0},
    {"Upsample", 7, 1, 2, 1, ON_ANY, 1, import_upsample, 0},
};

const OperatorTable onnx_resize_table = {"", "Images", rows, COUNT_OF(rows)};
