// Makes a convolution whose groups have at most a vector of channels each run like a depthwise one.
//
// As a matrix product, such a group leaves lanes idle and needs a load for every multiply-add. With the groups merged
// into one loop, a vector holds several, each lane takes its own group's element of the data, and the taps of
// neighbouring results share those.
#include "transform/arrange/convolution.h"
#include "transform/common/views.h"
#include "transform/passes.h"

static bool has_small_groups(const Machine *machine, const Convolution *convolution) {
  const Op *op = convolution->op;
  int vector = convolution->product.vector_loop;
  const Expr *width = op->domain.extents[vector];
  return vector > 0 && outer_product_role(op, &convolution->product, vector - 1) == ROLE_BATCH &&
         expr_is_constant(op->domain.extents[vector - 1]) && op->domain.extents[vector - 1]->value > 1 &&
         expr_is_constant(width) && width->value > 0 && machine_lanes(machine, TYPE_F32) % width->value == 0;
}

static void merge(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  Convolution convolution;
  if (!match_convolution(context, op, &convolution) || !has_small_groups(machine, &convolution)) return;
  const Domain *old = &op->domain;
  int group = convolution.product.vector_loop - 1, last_tap = convolution.axes[convolution.axis_count - 1].tap;
  Expr *width = old->extents[group + 1], **indices = shape_variables(context, &op->result->shape);
  Domain domain = *old;
  domain.count = domain.parallel_count = group + 1;
  domain.extents[group] = expr_multiply(context, old->extents[group], width);
  Rewriter rewriter = {.context = context};
  rewriter.variables[group] = expr_divide(context, domain_variable(context, &domain, group), width);
  rewriter.variables[group + 1] = expr_modulo(context, domain_variable(context, &domain, group), width);
  for (int place = old->parallel_count; place <= old->count; place++) {
    if (place == last_tap) continue;
    int loop = place < old->count ? place : last_tap;
    domain.extents[domain.count] = old->extents[loop];
    rewriter.variables[loop] = domain_variable(context, &domain, domain.count++);
  }
  indices[group] = expr_add(context, expr_multiply(context, indices[group], width), indices[group + 1]);
  generic_become(op, scalar_read(context, build_generic_over(builder, op, &domain, &rewriter), indices));
}

static void merge_groups(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, merge, machine);
  simplify_pass.run(context, function, machine);
}

const Pass merge_groups_pass = {"merge-groups", LEVEL_GRAPH, merge_groups};
