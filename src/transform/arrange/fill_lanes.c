// A map over rows of a few elements, such as points or pixels, fills its vectors only if all its reads run on from one
// row into the next, so that `flatten` can merge the loops. Where it has special functions, the reads that do not are
// first written out in the map's own shape, along with the cheap work around them.
#include "transform/common/contraction.h"
#include "transform/passes.h"

enum { COPIES_PER_FUNCTION = 4 };  // What one special function costs.

typedef struct {
  Builder *builder;
  const Op *op;
  int rows, vector;  // Two loops.
} Filler;

static int count_functions(Context *context, Scalar *part) {
  ScalarList nodes = scalar_nodes(context, part);
  int count = 0;
  FOR_EACH (node, nodes) count += (scalar_info[node->opcode].traits & SPECIAL) != 0;
  return count;
}

static bool runs_on(const Filler *filler, Scalar *part) {
  Context *context = filler->builder->context;
  ScalarList nodes = scalar_nodes(context, part);
  FOR_EACH (node, nodes) {
    Expr *index = node->tensor ? read_offset(context, node) : node->expr;
    if (!index) continue;
    Expr *outer = expr_stride(context, index, filler->rows), *inner = expr_stride(context, index, filler->vector);
    if (!outer || !inner || outer != expr_multiply(context, inner, filler->op->domain.extents[filler->vector]))
      return false;
  }
  return true;
}

// The largest cheap parts that do not run on. False if one lies beneath a guard, where it may not be evaluated.
static bool find_parts(const Filler *filler, Scalar *node, Map *seen, ScalarList *parts) {
  Context *context = filler->builder->context;
  if (map_get(seen, node) || runs_on(filler, node)) return true;
  map_put(&context->scratch, seen, node, node);
  if (!count_functions(context, node)) {
    LIST_PUSH(&context->scratch, parts, node);
    return true;
  }
  if (scalar_info[node->opcode].traits & STRUCTURAL) return false;
  for (int i = 0; i < scalar_operand_count(node); i++) {
    if (!find_parts(filler, node->operands[i], seen, parts)) return false;
  }
  return true;
}

static void fill_map(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  int vector = generic_vector_loop(op), rows = vector - 1;
  while (rows >= 0 && expr_is(op->domain.extents[rows], 1)) rows--;
  if (rows < 0 || generic_reduces(op) || value_is_constant(op->result)) return;
  Scalar *value = generic_store(op)->value;
  double lanes = machine_lanes(machine, value->type), width = (double)op->domain.extents[vector]->bounds.max;
  if (2 * width > lanes || (double)expr_estimate(op->domain.extents[rows]) < lanes) return;
  double copies_saved = COPIES_PER_FUNCTION * count_functions(context, value) * (1 - width / lanes);
  ScalarList parts = {0};
  if (copies_saved <= 1 || !find_parts(&(Filler){builder, op, rows, vector}, value, &(Map){0}, &parts) ||
      copies_saved <= parts.count + 1)
    return;
  Rewriter rewriter = {.context = context};
  FOR_EACH (part, parts) {
    Value *written = build_map(builder, &op->result->shape, part);
    map_put(&context->scratch, &rewriter.done, part, scalar_read(context, written, generic_store(op)->indices));
  }
  op_rewrite(op, &rewriter);
}

static void fill_lanes(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, fill_map, machine);
}

const Pass fill_lanes_pass = {"fill-lanes", LEVEL_GRAPH, fill_lanes};
