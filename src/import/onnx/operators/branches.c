// If. A condition that is known leaves just its branch. Otherwise both are imported, each into a block of its own.
// Exporters write branches that only fit the sizes for which they are taken, so one that cannot be imported becomes an
// error of the runs that take it, and the model is specialised on the condition of two that differ in rank.
#include "import/onnx/containers.h"
#include "import/onnx/graph.h"
#include "import/onnx/operators.h"
#include "ops/control_flow.h"

typedef struct {
  const GraphProto *graph;
  Builder builder;
  Value **outputs;
  const char *failure;
} Side;

static bool import_side(Node *node, Side *side) {
  Context *context = node->context;
  side->builder = *node->builder;
  side->builder.block = NEW(&context->arena, Block);
  side->outputs = NEW_ARRAY(&context->scratch, Value *, node->output_count);
  const char *errors = context->error;
  if (onnx_import_subgraph(node, side->graph, &side->builder, NULL, (ValueList){0}, side->outputs)) return true;
  side->failure = onnx_retract_error(node, errors);
  return side->failure;
}

static Value *keep_only(Node *node, const Side *side) {
  if (side->failure) return REJECT(node->builder, "%s", side->failure);
  FOR_EACH (op, *side->builder.block) LIST_PUSH(&node->context->arena, node->builder->block, op);
  for (int i = 0; i < node->output_count; i++) node->outputs[i] = container_adopt(node->builder, side->outputs[i]);
  return node->outputs[0];
}

static Value *forbid_side(Node *node, Scalar *condition, const Side sides[2], int failed) {
  Scalar *is_avoided = failed ? condition : scalar_unary(node->context, SCALAR_NOT, condition);
  const char *message = arena_format(&node->context->arena, "expected the %s branch, since the other fails: %s",
                                     failed ? "then" : "else", sides[failed].failure);
  Expr *on_sizes = scalar_as_condition(node->context, is_avoided);
  if (!on_sizes) build_check(node->builder, build_map(node->builder, &(Shape){0}, is_avoided), message);
  return !on_sizes || build_require(node->builder, on_sizes, message) ? keep_only(node, &sides[!failed]) : NULL;
}

static bool ranks_differ(const Node *node, const Side sides[2]) {
  for (int i = 0; i < node->output_count; i++) {
    const Value *first = sides[0].outputs[i], *second = sides[1].outputs[i];
    if (container_kind(first) == PORT_TENSOR && container_kind(second) == PORT_TENSOR &&
        first->shape.rank != second->shape.rank)
      return true;
  }
  return false;
}

static Value *specialize(Node *node, Scalar *condition, const Side sides[2]) {
  static const char *const subject = "the condition of branches whose results differ in rank";
  Expr *on_sizes = scalar_as_condition(node->context, condition);
  bool holds;
  if (on_sizes) return node_decide(node, on_sizes, subject, &holds) ? keep_only(node, &sides[!holds]) : NULL;
  Scalar *known = node_constant_scalar(node, 0, subject);
  return known ? keep_only(node, &sides[!known->bits]) : NULL;
}

static Value *join(Node *node, Scalar *condition, Side sides[2], int first_local) {
  Arena *scratch = &node->context->scratch;
  CarriedForm *forms = NEW_ARRAY(scratch, CarriedForm, node->output_count);
  ValueList yields[2] = {0};
  for (int i = 0; i < node->output_count; i++) {
    bool is_widened = false;
    if (!carried_form_of(node, sides[0].outputs[i], &forms[i])) return NULL;
    for (int j = 0; j < 2; j++) {
      if (!carried_form_include(node, &forms[i], sides[j].outputs[i], first_local, &is_widened)) return NULL;
    }
    for (int j = 0; j < 2; j++) carried_flatten(&sides[j].builder, &forms[i], sides[j].outputs[i], &yields[j]);
  }
  Branch branches[2] = {{*sides[0].builder.block, yields[0].items}, {*sides[1].builder.block, yields[1].items}};
  Value **results = NEW_ARRAY(scratch, Value *, yields[0].count);
  if (!build_if(node->builder, build_map(node->builder, &(Shape){0}, condition), branches, yields[0].count, results))
    return NULL;
  for (int i = 0; i < node->output_count; i++) node->outputs[i] = carried_restore(node->builder, &forms[i], &results);
  return node->outputs[0];
}

static Value *import_if(Node *node) {
  Side sides[2] = {0};
  for (int i = 0; i < 2; i++) {
    sides[i].graph = onnx_subgraph(node, i ? "else_branch" : "then_branch", 0);
    if (!sides[i].graph) return NULL;
  }
  Value *given = onnx_as_scalar(node->builder, node->inputs[0], "the condition", TYPE_BOOL);
  if (!given) return NULL;
  node->inputs[0] = given;
  Scalar *condition = size_element(node->evaluator, given, 0);
  if (condition->opcode == SCALAR_CONSTANT) {
    return onnx_import_subgraph(node, sides[!condition->bits].graph, node->builder, NULL, (ValueList){0}, node->outputs)
               ? node->outputs[0]
               : NULL;
  }
  int first_local = node->builder->function->symbols.count;
  if (!import_side(node, &sides[0]) || !import_side(node, &sides[1])) return NULL;
  if (sides[0].failure || sides[1].failure) return forbid_side(node, condition, sides, sides[1].failure != NULL);
  return ranks_differ(node, sides) ? specialize(node, condition, sides) : join(node, condition, sides, first_local);
}

static const Operator rows[] = {{"If", 1, 1, 1, MANY, ON_BOOL, 1, import_if, 0}};

const OperatorTable onnx_branches_table = {"", "Control flow", rows, COUNT_OF(rows)};
