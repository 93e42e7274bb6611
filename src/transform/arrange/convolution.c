#include "transform/arrange/convolution.h"

#include <stdlib.h>

#include "ir/polynomial.h"
#include "ops/reduction.h"

// The terms that are not linear in the two loops, as those of a reflection are not. Adds their operands to `insides`.
static Expr *curved_terms(Context *context, Expr *expr, const Axis *axis, ExprList *insides) {
  Expr *curved = expr_constant(context, 0);
  for (int i = 0; i < expr_term_count(expr) - 1; i++) {
    Term term = expr_term(expr, i);
    if (expr_stride(context, term.monomial, axis->tap) && expr_stride(context, term.monomial, axis->output)) continue;
    curved = expr_add(context, curved, term_to_expr(context, term));
    for (int j = 0; j < term.monomial->count; j++) LIST_PUSH(&context->scratch, insides, term.monomial->operands[j]);
  }
  return curved;
}

// Whether the expression has the two loops only within multiples of one position. The first of those sets the axis's
// stride and dilation, which start as 0.
static bool follows_position(Context *context, Expr *expr, Axis *axis) {
  if (!expr_uses(expr, axis->tap) && !expr_uses(expr, axis->output)) return true;
  if (expr->has_data) return false;
  ExprList insides = {0};
  Expr *straight = expr_subtract(context, expr, curved_terms(context, expr, axis, &insides));
  Expr *stride = expr_stride(context, straight, axis->output), *dilation = expr_stride(context, straight, axis->tap);
  if (!stride || !dilation || !expr_is_constant(stride) || !expr_is_constant(dilation)) return false;
  if (!axis->stride && stride->value) {
    axis->stride = llabs(stride->value);
    axis->dilation = llabs(dilation->value);
  }
  bool follows = axis->stride
                     ? expr_scale(context, stride, axis->dilation) == expr_scale(context, dilation, axis->stride)
                     : !dilation->value;
  FOR_EACH (inside, insides) follows = follows && follows_position(context, inside, axis);
  return follows;
}

static bool has_simple_steps(const Axis *axis) {
  return (axis->stride == 1 && axis->dilation > 0) || (axis->dilation == 1 && axis->stride <= axis->taps);
}

static bool find_axis(Context *context, const Convolution *convolution, ExprList exprs, int tap, Axis *axis) {
  *axis = (Axis){.tap = tap, .taps = convolution->op->domain.extents[tap]->value};
  for (; axis->output < convolution->product.vector_loop; axis->output++) {
    axis->stride = axis->dilation = 0;
    bool slides = !uses_loop(convolution->product.columns->variables, convolution->op, axis->output);
    for (const Axis *other = convolution->axes; other < axis; other++) slides &= other->output != axis->output;
    FOR_EACH (expr, exprs) slides = slides && follows_position(context, expr, axis);
    if (slides && has_simple_steps(axis)) return true;
  }
  return false;
}

// The indices, and then the conditions.
static ExprList exprs_under(Context *context, Scalar *root) {
  ScalarList nodes = scalar_nodes(context, root);
  ExprList exprs = {0};
  FOR_EACH (node, nodes) {
    for (int i = 0; node->tensor && i < node->tensor->shape.rank; i++)
      LIST_PUSH(&context->scratch, &exprs, node->indices[i]);
    if (node->expr) LIST_PUSH(&context->scratch, &exprs, node->expr);
  }
  return exprs;
}

bool match_convolution(Context *context, Op *op, Convolution *convolution) {
  const Domain *domain = &op->domain;
  *convolution = (Convolution){.op = op, .channel = -1};
  OuterProduct *product = &convolution->product;
  if (!match_outer_product(op, product) || product->columns->is_dynamic || product->columns->type != TYPE_F32 ||
      op->accumulators.items[0].update->opcode != SCALAR_FMA || product->vector_loop != domain->parallel_count - 1 ||
      !generic_starts_at_f32_zero(op))
    return false;
  ExprList exprs = exprs_under(context, product->rows);
  for (int loop = domain->parallel_count; loop < domain->count; loop++) {
    if (!expr_is_constant(domain->extents[loop]) || expr_is(domain->extents[loop], 0)) return false;
    if (expr_is(domain->extents[loop], 1)) continue;
    if (convolution->axis_count < MAX_AXES &&
        find_axis(context, convolution, exprs, loop, &convolution->axes[convolution->axis_count])) {
      convolution->axis_count++;
    } else if (convolution->channel < 0) {
      convolution->channel = loop;
    } else {
      return false;
    }
  }
  return convolution->axis_count > 0 && convolution->channel >= 0 &&
         generic_step_count(context, op)->value > MAX_SHORT_SUM;
}

// Only meaningful if there is a window.
static Expr *end_of_last_window(Context *context, const Convolution *convolution, const Axis *axis) {
  Expr *last = expr_offset(context, convolution->op->domain.extents[axis->output], -1);
  return expr_offset(context, expr_scale(context, last, axis->stride), (axis->taps - 1) * axis->dilation + 1);
}

Expr *axis_span(Context *context, const Convolution *convolution, const Axis *axis) {
  return expr_select(context, expr_offset(context, convolution->op->domain.extents[axis->output], -1),
                     end_of_last_window(context, convolution, axis), expr_constant(context, 0));
}

// Whether padding makes the value 0 already where the condition fails.
static bool is_zero_unless(Context *context, const Scalar *value, Expr *condition) {
  if (value->opcode != SCALAR_GUARD || value->operands[1] != scalar_bits(context, TYPE_F32, 0)) return false;
  Expr *margin = expr_subtract(context, condition, value->expr);
  return (!margin->variables && expr_always_holds(context, margin)) ||
         is_zero_unless(context, value->operands[0], condition);
}

Scalar *convolution_data_at(Context *context, const Convolution *convolution, Expr *const *positions, Expr *channel) {
  Rewriter rewriter = {.context = context};
  rewriter.variables[convolution->channel] = channel;
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    Expr *stride = expr_constant(context, axis->stride);
    rewriter.variables[axis->output] = expr_divide(context, positions[i], stride);
    rewriter.variables[axis->tap] = expr_modulo(context, positions[i], stride);
  }
  Scalar *value = rewrite_scalar(&rewriter, convolution->product.rows);
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    Expr *inside = expr_condition_less(context, positions[i], end_of_last_window(context, convolution, axis));
    if (!is_zero_unless(context, value, inside))
      value = scalar_guard(context, inside, value, scalar_bits(context, TYPE_F32, 0));
  }
  return value;
}
