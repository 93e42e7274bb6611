// A function is visited once however often it is called, so the walk is linear in the file even where the expansion
// would be exponential.
#include "import/onnx/survey.h"

#include <string.h>

#include "import/onnx/functions.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "support/integers.h"

typedef struct {
  bool is_finished;
  int64_t expanded_nodes;
} Visit;

typedef struct {
  Context *context;
  const ModelProto *model;
  Module *module;
  FunctionTable functions;
  Map visits, operation_places;
  Map foreign_types;  // From the name of each initializer whose type is unsupported to the name of that type.
  int depth;
  int64_t node_count;
  const char *fault;
} Survey;

static void count_operation(Survey *survey, const NodeProto *node) {
  Context *context = survey->context;
  const char *name =
      *node->domain ? arena_format(&context->arena, "%s.%s", node->domain, node->op_type) : node->op_type;
  int *place = map_get_named(&survey->operation_places, name);
  if (!place) {
    place = COPY_ARRAY(&context->scratch, int, &survey->module->operations.count, 1);
    map_put_named(&context->scratch, &survey->operation_places, name, place);
    LIST_PUSH(&context->arena, &survey->module->operations, (OperationCount){.name = name});
  }
  survey->module->operations.items[*place].count++;
}

static void count_weight(Survey *survey, const TensorProto *tensor) {
  survey->module->weight_bytes = saturating_add(survey->module->weight_bytes, onnx_tensor_bytes(tensor));
}

static const char *name_if_foreign(int64_t data_type) {
  return data_type > 0 && onnx_element_type(data_type) == TYPE_COUNT ? onnx_data_type_name(data_type) : NULL;
}

// The name of an unsupported type that the node makes or takes from an initializer, or NULL.
static const char *find_foreign_type(const Survey *survey, const NodeProto *node) {
  const char *found = NULL;
  FOR_EACH (attribute, node->attributes) {
    if (!found && attribute.tensor) found = name_if_foreign(attribute.tensor->data_type);
    if (!found && !strcmp(attribute.name, "to")) found = name_if_foreign(attribute.integer);
    if (!found && !strncmp(attribute.name, "value_string", strlen("value_string"))) found = "STRING";
  }
  FOR_EACH (name, node->inputs) {
    if (!found) found = map_get_named(&survey->foreign_types, name);
  }
  return found;
}

static void list_unsupported(Survey *survey, const char *name, const char *what, OperationSet set) {
  LIST_PUSH(&survey->context->arena, &survey->module->unsupported, (UnsupportedNode){name, what, set});
}

static void check_operator(Survey *survey, const FunctionProto *within, const NodeProto *node) {
  Arena *arena = &survey->context->arena;
  OperationSet set = proto_operation_set(node->domain, function_opset(survey->model, within, node->domain));
  bool is_supported =
      operator_find(node->domain, node->op_type, set.version) && !(within && set.version > NEWEST_OPSET);
  const char *type = is_supported ? find_foreign_type(survey, node) : NULL;
  if (is_supported && !type) return;
  list_unsupported(survey, within ? arena_format(arena, "%s/%s", within->graph.name, node->name) : node->name,
                   type ? arena_format(arena, "%s of %s", node->op_type, type) : node->op_type, set);
}

static int64_t survey_graph(Survey *survey, const FunctionProto *within, const GraphProto *graph);

static int64_t survey_function(Survey *survey, const FunctionProto *function) {
  Context *context = survey->context;
  Visit *visit = map_get(&survey->visits, function);
  if (!visit) {
    visit = NEW(&context->scratch, Visit);
    map_put(&context->scratch, &survey->visits, function, visit);
    *visit = (Visit){true, survey_graph(survey, function, &function->graph)};
  } else if (!visit->is_finished) {
    survey->fault = arena_format(&context->arena, "expected no recursion, found that the function \"%s\" calls itself",
                                 function->graph.name);
  }
  return visit->expanded_nodes;
}

static int64_t survey_node(Survey *survey, const FunctionProto *within, const NodeProto *node) {
  const FunctionProto *called = functions_find(&survey->functions, node);
  survey->node_count += node_weight(node);
  count_operation(survey, node);
  if (!called) check_operator(survey, within, node);
  int64_t expanded = saturating_add(node_weight(node), called ? survey_function(survey, called) : 0);
  FOR_EACH (attribute, node->attributes) {
    if (attribute.tensor) count_weight(survey, attribute.tensor);
    if (attribute.graph) expanded = saturating_add(expanded, survey_graph(survey, within, attribute.graph));
  }
  return expanded;
}

// Gives the number of its nodes once all calls are expanded. A node is named after its first output, by which its user
// can find it.
static int64_t survey_graph(Survey *survey, const FunctionProto *within, const GraphProto *graph) {
  Context *context = survey->context;
  if (survey->depth > MAX_GRAPH_DEPTH) {
    survey->fault = arena_format(&context->arena, "expected subgraphs and calls nested at most %d deep, found more",
                                 MAX_GRAPH_DEPTH);
    return 0;
  }
  FOR_EACH (tensor, graph->initializers) {
    const char *type = name_if_foreign(tensor.data_type);
    if (type) map_put_named(&context->scratch, &survey->foreign_types, tensor.name, (void *)type);
    count_weight(survey, &tensor);
  }
  int64_t expanded = 0;
  survey->depth++;
  for (int i = 0; i < graph->nodes.count; i++) {
    NodeProto *node = &graph->nodes.items[i];
    if (!*node->name && node->outputs.count) node->name = node->outputs.items[0];
    if (!*node->name) node->name = arena_format(&context->arena, "#%d", i);
    expanded = saturating_add(expanded, survey_node(survey, within, node));
  }
  survey->depth--;
  return expanded;
}

static void check_inputs(Survey *survey) {
  OperationSet set = proto_operation_set("", proto_opset(&survey->model->opsets, ""));
  FOR_EACH (input, survey->model->graph.inputs) {
    const char *type = input.has_tensors ? name_if_foreign(input.data_type) : "a type other than dense tensors";
    if (type) list_unsupported(survey, input.name, arena_format(&survey->context->arena, "input of %s", type), set);
  }
}

const char *onnx_survey(Context *context, ModelProto *model, Module *module) {
  Survey survey = {.context = context, .model = model, .module = module, .functions = functions_index(context, model)};
  check_inputs(&survey);
  int64_t expanded = model->expanded_nodes = survey_graph(&survey, NULL, &model->graph);
  if (survey.fault || expanded - survey.node_count <= MAX_ADDED_OPERATIONS) return survey.fault;
  return arena_format(&context->arena, "expected calls that expand to at most %d further nodes, found more",
                      MAX_ADDED_OPERATIONS);
}
