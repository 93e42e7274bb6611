// Makes one convolution of parallel ones that read the same data and are then scaled and added, as the branches of a
// RepVGG block are. A smaller window goes in the middle of the largest. This changes rounding.
//
//   s * sum(x * v) + t * sum(x * w) + rest  ->  sum(x * (s * v + t * w)) + rest
#include "transform/common/codes.h"
#include "transform/common/contraction.h"
#include "transform/common/uses.h"
#include "transform/passes.h"
#include "transform/simplify/affine.h"

enum { MOST_TERMS = 64 };

typedef struct {
  const Op *op;
  Scalar *data, *weights;
} Branch;

// An affine expression, taken apart. NULL stands for 0.
typedef struct {
  Context *context;
  const Map *uses;
  LIST(Branch) branches;  // With their factors in their weights.
  Branch widest;
  Scalar *shift, *rest;
  int term_count;
} Sum;

static bool match_branch(Context *context, const Op *op, Branch *branch) {
  branch->op = op;
  return match_weighted_sum(op, &branch->data, &branch->weights) && generic_starts_at_f32_zero(op) &&
         branch->data->type == TYPE_F32 && !find_codes(context, branch->weights);
}

// The condition on the wide branch's loops under which it reads what the narrow one does; NULL if it never does.
static Expr *find_overlap(Context *context, const Branch *narrow, const Branch *wide) {
  const Domain *own = &narrow->op->domain, *domain = &wide->op->domain;
  if (own->count != domain->count) return NULL;
  Expr *condition = expr_constant(context, 0);
  Rewriter rewriter = {.context = context};
  for (int loop = domain->parallel_count; loop < domain->count; loop++) {
    if (own->extents[loop] == domain->extents[loop]) continue;
    if (!expr_is(own->extents[loop], 1) || !expr_is_constant(domain->extents[loop]) || domain->extents[loop]->value < 1)
      return NULL;
    rewriter.variables[loop] = expr_constant(context, domain->extents[loop]->value / 2);
    condition =
        expr_min(context, condition,
                 expr_condition_equal(context, domain_variable(context, domain, loop), rewriter.variables[loop]));
  }
  return rewrite_scalar(&rewriter, wide->data) == narrow->data ? condition : NULL;
}

// Whether the node is the branch's sum, scaled by factors and added to other things.
static bool is_affine(Context *context, const Branch *branch, const Scalar *node) {
  if (node->opcode != SCALAR_ADD && node->opcode != SCALAR_MULTIPLY) return node->opcode == SCALAR_ACCUMULATOR;
  Scalar *other = node->operands[node->operands[0]->has_accumulator];
  return (node->opcode == SCALAR_ADD ? !other->has_accumulator : can_join_weights(context, branch->weights, other)) &&
         is_affine(context, branch, node->operands[!node->operands[0]->has_accumulator]);
}

// Whether the node reads, in its own place, a branch that can join the sum.
static bool admit_branch(Sum *sum, const Scalar *node, Branch *branch) {
  Context *context = sum->context;
  const Op *producer = unshared_producer(sum->uses, node);
  const Shape *shape = &sum->widest.op->result->shape;
  if (!producer || !shape_equal(&node->tensor->shape, shape) ||
      node != scalar_read(context, node->tensor, shape_variables(context, shape)) ||
      !match_branch(context, producer, branch) || !is_affine(context, branch, generic_store(branch->op)->value))
    return false;
  if ((branch->weights->variables ^ sum->widest.weights->variables) & (variable_bit(shape->rank) - 1)) return false;
  if (find_overlap(context, branch, &sum->widest)) return true;
  if (!find_overlap(context, &sum->widest, branch)) return false;
  sum->widest = *branch;
  return true;
}

// Adds `factor`, where NULL is 1, times a node of the branch's epilogue.
static void add_terms(Sum *sum, Branch branch, Scalar *node, Scalar *factor) {
  Context *context = sum->context;
  if (++sum->term_count > MOST_TERMS) return;
  int scaling = node->opcode == SCALAR_MULTIPLY && can_join_weights(context, branch.weights, node->operands[1]);
  Branch other;
  if (node->opcode == SCALAR_ACCUMULATOR) {
    branch.weights = combine_optional(context, SCALAR_MULTIPLY, factor, branch.weights);
    LIST_PUSH(&context->scratch, &sum->branches, branch);
  } else if (can_join_weights(context, branch.weights, node)) {
    sum->shift =
        combine_optional(context, SCALAR_ADD, sum->shift, combine_optional(context, SCALAR_MULTIPLY, factor, node));
  } else if (node->opcode == SCALAR_ADD) {
    for (int i = 0; i < 2; i++) add_terms(sum, branch, node->operands[i], factor);
  } else if (node->opcode == SCALAR_MULTIPLY && can_join_weights(context, branch.weights, node->operands[scaling])) {
    add_terms(sum, branch, node->operands[!scaling],
              combine_optional(context, SCALAR_MULTIPLY, factor, node->operands[scaling]));
  } else if (admit_branch(sum, node, &other)) {
    add_terms(sum, other, generic_store(other.op)->value, factor);
  } else {
    sum->rest =
        combine_optional(context, SCALAR_ADD, sum->rest, combine_optional(context, SCALAR_MULTIPLY, factor, node));
  }
}

// The largest affine part of the epilogue, if nothing else there uses the sum; otherwise NULL.
static Scalar *find_affine_part(Context *context, const Branch *branch) {
  Scalar *value = generic_store(branch->op)->value, *part = NULL;
  ScalarList nodes = scalar_nodes(context, value);
  FOR_EACH (node, nodes) part = is_affine(context, branch, node) ? node : part;
  return part && !scalar_replace(context, value, part, scalar_bits(context, TYPE_F32, 0))->has_accumulator ? part
                                                                                                           : NULL;
}

static void merge(Builder *builder, Op *op, const void *uses) {
  Context *context = builder->context;
  Sum sum = {.context = context, .uses = uses};
  Scalar *part = match_branch(context, op, &sum.widest) ? find_affine_part(context, &sum.widest) : NULL;
  if (part) add_terms(&sum, sum.widest, part, NULL);
  if (sum.branches.count < 2 || sum.term_count > MOST_TERMS) return;
  Scalar *weights = NULL, *total = scalar_accumulator(context, TYPE_F32, 0);
  FOR_EACH (branch, sum.branches) {
    Expr *overlap = find_overlap(context, &branch, &sum.widest);
    if (!overlap) return;
    weights = combine_optional(context, SCALAR_ADD, weights,
                               scalar_guard(context, overlap, branch.weights, scalar_bits(context, TYPE_F32, 0)));
  }
  FOR_EACH (branch, sum.branches) {
    if (branch.op != op) op->location = location_join(context, branch.op->location, op->location);
  }
  op->domain = sum.widest.op->domain;
  set_contraction_operands(context, op, sum.widest.data, weights);
  total = combine_optional(context, SCALAR_ADD, sum.rest, combine_optional(context, SCALAR_ADD, sum.shift, total));
  generic_store(op)->value = scalar_replace(context, generic_store(op)->value, part, total);
}

static void merge_branches(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  absorb_producers(context, function, merge);
}

const Pass merge_branches_pass = {"merge-branches", LEVEL_GRAPH, merge_branches};
