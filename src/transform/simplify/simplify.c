// Composes views into their readers, merges equal ops and removes dead ones, and moves requirements up. Rebuilding a
// scalar folds it, so constants and shape arithmetic fold on the way. One sweep suffices, since operands are final
// before their users.
#include "ir/requirements.h"
#include "transform/common/contraction.h"
#include "transform/common/dead_ops.h"
#include "transform/common/twins.h"
#include "transform/common/views.h"
#include "transform/passes.h"

static Scalar *take_initial(Rewriter *rewriter, Scalar *node) {
  const Op *op = rewriter->state;
  return node->opcode == SCALAR_ACCUMULATOR ? op->accumulators.items[node->bits].initial : NULL;
}

// An empty result needs no operands, and an empty reduction leaves its accumulators as they began.
static void remove_empty_loops(Context *context, Op *op) {
  Scalar *value = generic_store(op)->value;
  if (expr_is(generic_result_count(context, op), 0)) {
    generic_become(op, scalar_bits(context, value->type, 0));
  } else if (!value->has_accumulator || expr_is(generic_point_count(context, op), 0)) {
    generic_become(op, rewrite_scalar(&(Rewriter){.context = context, .before = take_initial, .state = op}, value));
  }
}

// For uses that are not reads, which a view cannot be composed into.
static Value *skip_identity(Context *context, Value *value) {
  if (!value->op || !op_is_view(value->op)) return value;
  Scalar *read = generic_store(value->op)->value;
  bool is_identity = read->tensor && shape_equal(&read->tensor->shape, &value->shape) &&
                     read == scalar_read(context, read->tensor, generic_store(value->op)->indices);
  return is_identity ? read->tensor : value;
}

static void skip_identities(Context *context, ValueList *values) {
  for (int i = 0; i < values->count; i++) values->items[i] = skip_identity(context, values->items[i]);
}

static bool is_passed_check(const Op *op) {
  if (op->opcode != OP_CHECK || !value_is(op->operands.items[0], OP_GENERIC)) return false;
  const Scalar *condition = generic_store(op->operands.items[0]->op)->value;
  return condition->opcode == SCALAR_CONSTANT && condition->bits;
}

static void simplify_generic(Context *context, Map *seen, Op *op, bool keeps_contractions) {
  bool is_kept = keeps_contractions && is_contraction(op);
  if (!is_kept) inline_views(context, op);
  remove_empty_loops(context, op);
  if (is_kept || op_is_view(op)) return;
  const Op *twin = find_twin(context, seen, op);
  if (twin) generic_become(op, scalar_read(context, twin->result, generic_store(op)->indices));
}

static void simplify_block(Context *context, Block *block, bool keeps_contractions) {
  Map seen = {0};
  int kept = 0;
  FOR_EACH (op, *block) {
    if (op->opcode == OP_GENERIC) simplify_generic(context, &seen, op, keeps_contractions);
    if (op->opcode == OP_UPDATE) inline_views(context, op);
    skip_identities(context, &op->operands);
    simplify_block(context, &op->body, keeps_contractions);
    skip_identities(context, &op->yields);
    if (!is_passed_check(op)) block->items[kept++] = op;
  }
  block->count = kept;
  *block = block_with_early_requirements(context, *block);
}

static void simplify_function(Context *context, Function *function, bool keeps_contractions) {
  simplify_block(context, &function->body, keeps_contractions);
  for (int i = 0; i < function->outputs.count; i++) {
    function->outputs.items[i].value = skip_identity(context, function->outputs.items[i].value);
  }
  remove_dead_ops(context, function);
}

static void simplify(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  simplify_function(context, function, false);
}

// Each contraction stays an op of its own, and reads the tensors that its source gave it.
static void simplify_around_contractions(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  simplify_function(context, function, true);
}

const Pass simplify_pass = {"simplify", LEVEL_GRAPH, simplify};
const Pass simplify_around_contractions_pass = {"simplify-around-contractions", LEVEL_GRAPH,
                                                simplify_around_contractions};
