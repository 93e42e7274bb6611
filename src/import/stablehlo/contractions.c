// Dots and convolutions. Operands are converted to the type that the result is computed in, which is at least as
// precise as any `precision_config` or `algorithm` asks for, so those are accepted and change nothing.
#include <string.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/tables.h"
#include "ops/broadcast.h"
#include "ops/einsum.h"
#include "ops/general_convolution.h"
#include "ops/view.h"

// A function that is linear in each of two real tensors.
typedef Value *Product(Builder *builder, Value *left, Value *right, const void *description, ElementType result_type);

static Value *imaginary_part(Operation *op, Imported tensor) {
  if (tensor.imaginary) return tensor.imaginary;
  return build_map(op->builder, &tensor.value->shape, scalar_number(op->context, tensor.value->type, 0));
}

// (a + bi)(c + di) = ac - bd + (ad + bc)i
static bool give_product(Operation *op, Imported left, Imported right, Product *product, const void *description) {
  const MlirType *type = operation_result_type(op, 0);
  operation_attribute(op, "precision_config");
  operation_attribute(op, "algorithm");
  if (!type->is_complex) {
    if (left.imaginary || right.imaginary)
      return REJECT(op->builder, "expected a complex result, found %s", type->text);
    return operation_give(op, product(op->builder, left.value, right.value, description, type->element));
  }
  Value *lefts[] = {left.value, imaginary_part(op, left)}, *rights[] = {right.value, imaginary_part(op, right)},
        *terms[4];
  for (int i = 0; i < COUNT_OF(terms); i++) {
    terms[i] = product(op->builder, lefts[i / 2], rights[i % 2], description, type->element);
    if (!terms[i]) return false;
  }
  op->results[0].value = tensor_merge_contractions(op->builder, SCALAR_SUBTRACT, terms[0], terms[3]);
  op->results[0].imaginary = tensor_merge_contractions(op->builder, SCALAR_ADD, terms[1], terms[2]);
  return true;
}

// Unlike tensor_dot's, these batch dimensions do not broadcast.
static Value *dot(Builder *builder, Value *left, Value *right, const void *description, ElementType result_type) {
  const DotDimensions *dimensions = description;
  Shape shape = right->shape;
  for (int i = 0; i < dimensions->batch_count; i++)
    shape.extents[dimensions->batch[i].right] = left->shape.extents[dimensions->batch[i].left];
  right = tensor_conform(builder, "the right operand, by the left one's batch,", right, &shape);
  return right ? tensor_dot(builder, left, right, dimensions, result_type) : NULL;
}

static bool import_dot(Operation *op) {
  for (int i = 0; i < 2; i++) {
    const Shape *shape = &op->inputs[i]->shape;
    if (shape->rank != 1 && shape->rank != 2)
      return REJECT(op->builder, "expected a vector or a matrix, found shape %s", describe_shape(op->context, shape));
  }
  DotDimensions dimensions = {.contracting_count = 1, .contracting = {{op->inputs[0]->shape.rank - 1, 0}}};
  return give_product(op, op->operands[0], op->operands[1], dot, &dimensions);
}

static bool import_dot_general(Operation *op) {
  int left_rank = op->inputs[0]->shape.rank, right_rank = op->inputs[1]->shape.rank;
  AxisList batch[2], summed[2];
  if (!operation_required(op, "dot_dimension_numbers") ||
      !operation_axes(op, "dot_dimension_numbers/lhs_batching_dimensions", left_rank, &batch[0]) ||
      !operation_fixed_axes(op, "dot_dimension_numbers/rhs_batching_dimensions", right_rank, batch[0].count,
                            &batch[1]) ||
      !operation_axes(op, "dot_dimension_numbers/lhs_contracting_dimensions", left_rank, &summed[0]) ||
      !operation_fixed_axes(op, "dot_dimension_numbers/rhs_contracting_dimensions", right_rank, summed[0].count,
                            &summed[1])) {
    return false;
  }
  for (int side = 0; side < 2; side++) {
    if (!check_disjoint(op, "the batching and the contracting dimensions", batch[side].set, summed[side].set))
      return false;
  }
  DotDimensions dimensions = {.batch_count = batch[0].count, .contracting_count = summed[0].count};
  for (int i = 0; i < batch[0].count; i++) dimensions.batch[i] = (AxisPair){batch[0].items[i], batch[1].items[i]};
  for (int i = 0; i < summed[0].count; i++)
    dimensions.contracting[i] = (AxisPair){summed[0].items[i], summed[1].items[i]};
  return give_product(op, op->operands[0], op->operands[1], dot, &dimensions);
}

typedef struct {
  Subscripts operands[2], result;
} Equation;

static Value *einsum(Builder *builder, Value *left, Value *right, const void *description, ElementType result_type) {
  const Equation *equation = description;
  ElementType type = result_type == TYPE_BOOL ? TYPE_I64 : type_computed_in(result_type);
  Value *operands[2];
  for (int i = 0; i < 2; i++) operands[i] = tensor_convert(builder, i ? right : left, type);
  Value *sum = tensor_einsum(builder, 2, operands, equation->operands, &equation->result);
  return sum ? tensor_convert(builder, sum, result_type) : NULL;
}

// Passes letters, and `ending` after them.
static bool read_subscripts(const char **text, const char *ending, Subscripts *subscripts) {
  size_t count = strspn(*text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
  if (count > MAX_RANK || !mlir_name_starts_with(*text + count, ending)) return false;
  while (subscripts->count < (int)count) subscripts->labels[subscripts->count++] = (unsigned char)*(*text)++;
  *text += strlen(ending);
  return true;
}

static bool read_equation(const Operation *op, const char *text, Equation *equation) {
  Subscripts *operands = equation->operands, *result = &equation->result;
  for (int i = 0; i < op->operand_count; i++) {
    if (!read_subscripts(&text, i + 1 < op->operand_count ? "," : "->", &operands[i]) ||
        operands[i].count != op->inputs[i]->shape.rank)
      return false;
  }
  if (!read_subscripts(&text, "", result) || *text) return false;
  for (int i = 0; i < result->count; i++) {
    int label = result->labels[i];
    bool is_given = subscripts_find(&operands[0], label) >= 0 || subscripts_find(&operands[1], label) >= 0;
    if (!is_given || subscripts_find(result, label) != i) return false;
  }
  return true;
}

// A lone operand is multiplied by 1.
static bool import_einsum(Operation *op) {
  const char *text = operation_string(op, "einsum_config", "");
  Equation equation = {0};
  if (!read_equation(op, text, &equation)) {
    return REJECT(op->builder,
                  "expected an equation like \"ab,bc->ac\", with a letter for each dimension and distinct ones of the "
                  "operands' for the result, found \"%s\"",
                  text);
  }
  Imported right = op->operands[op->operand_count - 1];
  if (op->operand_count == 1)
    right = (Imported){.value = build_map(op->builder, &(Shape){0}, scalar_integer(op->context, right.value->type, 1))};
  return give_product(op, op->operands[0], right, einsum, &equation);
}

// The dimensions of a convolution's input, kernel or result: two named ones, and then the spatial ones.
typedef struct {
  int first, second;
  AxisList spatial;
} Layout;

static bool read_layout(Operation *op, const char *tensor, const char *first, const char *second, Layout *layout) {
  Arena *scratch = &op->context->scratch;
  int rank = op->inputs[0]->shape.rank;
  const char *subject = arena_format(scratch, "the dimensions of the %s", tensor);
  return operation_axis(op, arena_format(scratch, "dimension_numbers/%s_%s_dimension", tensor, first), rank,
                        &layout->first) &&
         operation_axis(op, arena_format(scratch, "dimension_numbers/%s_%s_dimension", tensor, second), rank,
                        &layout->second) &&
         operation_fixed_axes(op, arena_format(scratch, "dimension_numbers/%s_spatial_dimensions", tensor), rank,
                              rank - 2, &layout->spatial) &&
         check_disjoint(op, subject, axis_bit(layout->first), axis_bit(layout->second)) &&
         check_disjoint(op, subject, axis_bit(layout->first) | axis_bit(layout->second), layout->spatial.set);
}

static bool read_convolution_window(Operation *op, const Layout *input, const Layout *kernel,
                                    GeneralConvolution *convolution) {
  int rank = convolution->plain.window.rank = input->spatial.count;
  int64_t strides[MAX_RANK], dilations[MAX_RANK], reversals[MAX_RANK];
  ExprList padding = {.items = (Expr * [2 * MAX_RANK]){0}};
  bool has_padding = op->operand_count > 2 ? operation_known_exprs(op, 2, "the padding", 2 * rank, &padding)
                                           : attribute_exprs(op, "padding", 2 * rank, 0, padding.items);
  if (!has_padding || !operation_fixed_integers(op, "window_strides", rank, 1, strides) ||
      !operation_fixed_integers(op, "lhs_dilation", rank, 1, convolution->input_dilations) ||
      !operation_fixed_integers(op, "rhs_dilation", rank, 1, dilations) ||
      !operation_fixed_integers(op, "window_reversal", rank, false, reversals)) {
    return false;
  }
  for (int i = 0, low = 0; i < rank; i++, low += 2) {
    if (!check_padding(op->builder, padding.items[low]) || !check_padding(op->builder, padding.items[low + 1]))
      return false;
    int tap = convolution->plain.kernel_window_axes[i] = kernel->spatial.items[i];
    convolution->is_reversed[i] = reversals[i];
    convolution->plain.window.dimensions[i] = (WindowDimension){.axis = input->spatial.items[i],
                                                                .size = op->inputs[1]->shape.extents[tap],
                                                                .stride = strides[i],
                                                                .dilation = dilations[i],
                                                                .low = padding.items[low],
                                                                .high = padding.items[low + 1],
                                                                .may_be_empty = true};
  }
  return true;
}

typedef struct {
  GeneralConvolution convolution;
  int permutation[MAX_RANK];  // From the input's order of dimensions to the result's.
} LaidOutConvolution;

static Value *convolve(Builder *builder, Value *input, Value *kernel, const void *description,
                       ElementType result_type) {
  const LaidOutConvolution *laid_out = description;
  Value *result = tensor_convolve_general(builder, input, kernel, &laid_out->convolution, result_type);
  return result ? tensor_transpose(builder, result, laid_out->permutation) : NULL;
}

static bool import_convolution(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  if (rank < 2) return REJECT(op->builder, "expected an input of rank 2 or more, found rank %d", rank);
  Layout input, kernel, output;
  if (!operand_check_rank(op, 1, "the kernel", rank) || !read_layout(op, "input", "batch", "feature", &input) ||
      !read_layout(op, "kernel", "output_feature", "input_feature", &kernel) ||
      !read_layout(op, "output", "batch", "feature", &output)) {
    return false;
  }
  LaidOutConvolution laid_out = {
      .convolution = {.plain = {.channel_axis = input.second,
                                .kernel_output_axis = kernel.first,
                                .kernel_input_axis = kernel.second,
                                .group_count = operation_integer(op, "feature_group_count", 1)},
                      .batch_axis = input.first,
                      .batch_group_count = operation_integer(op, "batch_group_count", 1)}};
  laid_out.permutation[output.first] = input.first;
  laid_out.permutation[output.second] = input.second;
  for (int i = 0; i < rank - 2; i++) laid_out.permutation[output.spatial.items[i]] = input.spatial.items[i];
  return read_convolution_window(op, &input, &kernel, &laid_out.convolution) &&
         give_product(op, op->operands[0], op->operands[1], convolve, &laid_out);
}

static const OpRow rows[] = {
    {"stablehlo.convolution", 2, 1, 0, COMPLEX_TENSORS, import_convolution, 0},
    {"stablehlo.dot", 2, 1, 0, COMPLEX_TENSORS, import_dot, 0},
    {"stablehlo.dot_general", 2, 1, 0, COMPLEX_TENSORS, import_dot_general, 0},
    {"stablehlo.dynamic_conv", 3, 1, 0, COMPLEX_TENSORS, import_convolution, 0},
    {"stablehlo.einsum", 2, 1, 0, COMPLEX_TENSORS, import_einsum, 0},
    {"stablehlo.unary_einsum", 1, 1, 0, COMPLEX_TENSORS, import_einsum, 0},
};

const OpTable stablehlo_contraction_table = {rows, COUNT_OF(rows)};
