// Moves work to where it is done least often. Whatever follows from constants alone goes to the function's setup, where
// it runs once, as generated code like any other, however many branches and loops asked for it. What the budget does
// not cover is left to each run. Whatever is the same on every trip of a loop goes before the loop.
#include "ir/requirements.h"
#include "transform/arrange/constant_budget.h"
#include "transform/common/twins.h"
#include "transform/common/views.h"
#include "transform/passes.h"

typedef struct {
  Context *context;
  Function *function;
  Map constants;     // The generics of the setup.
  Map replacements;  // From the result of a generic that was dropped to that of its twin.
  ConstantBudget budget;
} Hoister;

// What belongs to one loop.
typedef struct {
  Map ops;
  Bindings symbols;
} Varying;

static bool sizes_vary(const Varying *varying, int count, Expr *const *exprs) {
  return bindings_last_position(&varying->symbols, count, exprs) >= 0;
}

static bool is_invariant(Context *context, const Op *op, const Varying *varying) {
  if (op->opcode != OP_GENERIC) return false;
  ScalarList reads = op_reads(context, op);
  FOR_EACH (read, reads) {
    if (read->tensor->op && map_get(&varying->ops, read->tensor->op)) return false;
  }
  ExprList exprs = op_exprs(context, op);
  return !sizes_vary(varying, exprs.count, exprs.items) && !sizes_vary(varying, op->domain.count, op->domain.extents);
}

// Appends to `outside` the ops that need not be in the loop. A requirement on sizes from outside may be what keeps
// their reads in range, and only counts if there is a trip: unless there is sure to be one, nothing passes it.
static void hoist_from_loop(Context *context, Function *function, Op *loop, Block *outside) {
  Varying varying = {.symbols = loop_bindings(context, loop)};
  Block ops;
  rebuild_block(context, function, &loop->body, &ops);
  map_put(&context->scratch, &varying.ops, loop, loop);
  bool has_trip = !loop->is_conditional && loop->expr->bounds.min > 0, is_guarded = false;
  FOR_EACH (op, ops) {
    bool is_fixed_requirement = op->opcode == OP_REQUIRE && !sizes_vary(&varying, 1, &op->expr);
    is_guarded |= is_fixed_requirement && !has_trip;
    bool leaves = !is_guarded && (is_fixed_requirement || is_invariant(context, op, &varying));
    if (!leaves) map_put(&context->scratch, &varying.ops, op, op);
    LIST_PUSH(&context->arena, leaves ? outside : &loop->body, op);
  }
}

static Value *replacement_of(const Hoister *hoister, Value *value) {
  Value *twin = map_get(&hoister->replacements, value);
  return twin ? twin : value;
}

static Scalar *read_replacement(Rewriter *rewriter, Scalar *node) {
  if (!node->tensor) return node;
  return scalar_masked_read(rewriter->context, replacement_of(rewriter->state, node->tensor), node->indices,
                            node->expr);
}

static void replace_values(const Hoister *hoister, ValueList values) {
  FOR_EACH (value, values) values.items[value_index] = replacement_of(hoister, value);
}

static bool add_to_setup(Hoister *hoister, Op *op) {
  Context *context = hoister->context;
  const Op *twin = op->opcode == OP_GENERIC ? find_twin(context, &hoister->constants, op) : NULL;
  if (twin && !map_get(&hoister->budget.refused, twin->result)) {
    map_put(&context->scratch, &hoister->replacements, op->result, twin->result);
    return true;
  }
  if (!constant_budget_admits(context, &hoister->budget, op)) return false;
  LIST_PUSH(&context->arena, &hoister->function->setup, op);
  return true;
}

static void hoist_block(Hoister *hoister, Block *block) {
  Context *context = hoister->context;
  Block ops;
  rebuild_block(context, hoister->function, block, &ops);
  FOR_EACH (op, ops) {
    if (hoister->replacements.count)
      op_rewrite(op, &(Rewriter){.context = context, .after = read_replacement, .state = hoister});
    replace_values(hoister, op->operands);
    hoist_block(hoister, &op->body);
    replace_values(hoister, op->yields);
    if (op->opcode == OP_LOOP && op->expr->bounds.max > 1) hoist_from_loop(context, hoister->function, op, block);
    if (!op_is_constant_work(op) || !add_to_setup(hoister, op)) LIST_PUSH(&context->arena, block, op);
  }
}

static void hoist_constants(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  Hoister hoister = {.context = context, .function = function, .budget = constant_budget()};
  hoist_block(&hoister, &function->body);
  FOR_EACH (output, function->outputs)
    function->outputs.items[output_index].value = replacement_of(&hoister, output.value);
}

const Pass hoist_constants_pass = {"hoist-constants", LEVEL_GRAPH, hoist_constants};
