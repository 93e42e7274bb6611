#include "import/onnx/operators.h"

#include <string.h>

#include "import/onnx/containers.h"
#include "ops/sizes.h"
#include "support/integers.h"

const OperatorTable *const operator_tables[] = {
#define OPERATOR_TABLE(name) &onnx_##name##_table,
#include "import/onnx/tables.inc"
    NULL};

// The operators that changed between opsets 1 and OLDEST_OPSET, by the last opset that changed them.
static const char *const early_changes[OLDEST_OPSET + 1] = {
    [2] = " GlobalLpPool LpPool Pad Split ",
    [4] = " Concat ",
    [5] = " Reshape ",
    [6] =
        " Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max Mean Min Neg Reciprocal "
        "Relu Selu Sigmoid Sqrt Sum Tanh Tile ",
    [7] =
        " Add And AveragePool BatchNormalization Div Dropout Equal GRU Gemm Greater LSTM Less Mul Or PRelu Pow RNN Sub "
        "Upsample Xor ",
};

static bool lists_word(const char *words, const char *word) {
  for (const char *at = words; at && (at = strstr(at, word)); at++) {
    if (at[-1] == ' ' && at[strlen(word)] == ' ') return true;
  }
  return false;
}

int operator_first_opset(const OperatorTable *table, const Operator *row) {
  for (int opset = OLDEST_OPSET; !*table->domain && opset > row->since; opset--) {
    if (lists_word(early_changes[opset], row->name)) return opset;
  }
  return row->since;
}

const Operator *operator_find(const char *domain, const char *name, int64_t opset) {
  for (const OperatorTable *const *table = operator_tables; *table; table++) {
    if (strcmp((*table)->domain, domain) != 0) continue;
    for (const Operator *row = (*table)->rows; row < (*table)->rows + (*table)->count; row++) {
      if (!strcmp(row->name, name)) return opset >= operator_first_opset(*table, row) ? row : NULL;
    }
  }
  return NULL;
}

static const char *describe_kinds(unsigned kinds) {
  switch (kinds) {
    case ON_BOOL: return "bools";
    case ON_INTEGER: return "integers";
    case ON_FLOAT: return "floats";
    case ON_SIGNED: return "floats or signed integers";
    default: return "numbers";
  }
}

static bool check_counts(const Operator *row, Node *node) {
  if (node->input_count > row->most_inputs) {
    return REJECT(node->builder, "expected at most %d inputs, found %d", row->most_inputs, node->input_count);
  }
  if (node->output_count > row->most_outputs) {
    return REJECT(node->builder, "expected at most %d outputs, found %d", row->most_outputs, node->output_count);
  }
  int required =
      row->most_inputs == MANY && row->required_inputs ? (int)max_of(node->input_count, 1) : row->required_inputs;
  for (int i = 0; i < required; i++) {
    if (i >= node->input_count || !node->inputs[i]) return REJECT(node->builder, "expected input %d, found none", i);
  }
  return true;
}

static bool check_types(const Operator *row, Node *node) {
  if (row->kinds & ON_CONTAINER) return true;
  for (int i = 0; i < node->input_count; i++) {
    PortKind kind = node->inputs[i] ? container_kind(node->inputs[i]) : PORT_TENSOR;
    if (kind != PORT_TENSOR)
      return REJECT(node->builder, "expected a tensor as input %d, found %s", i, container_describe(kind));
  }
  if (!node->input_count || !node->inputs[0]) return true;
  ElementType type = node->inputs[0]->type;
  if (!(row->kinds & 1U << type_info[type].kind)) {
    return REJECT(node->builder, "expected %s as input 0, found %s", describe_kinds(row->kinds),
                  type_info[type].spelling);
  }
  for (int i = 1; i < min_of(node->input_count, row->typed_alike); i++) {
    const char *subject = arena_format(&node->context->scratch, "input %d, like input 0,", i);
    if (node->inputs[i] && !check_type(node->builder, subject, node->inputs[i], type)) return false;
  }
  return true;
}

// Room for `count` values, or for `most` if that is a real limit. A node may leave out even its first output, and a
// Loop its first two inputs.
static Value **make_room(Node *node, int count, int most) {
  return NEW_ARRAY(&node->context->scratch, Value *, (most == MANY ? count : most) + 2);
}

bool operator_import(const Operator *row, Node *node) {
  if (!check_counts(row, node) || !check_types(row, node)) return false;
  Value **given = node->inputs;
  node->inputs = make_room(node, node->input_count, row->most_inputs);
  for (int i = 0; i < node->input_count; i++) node->inputs[i] = given[i];
  node->outputs = make_room(node, node->output_count, row->most_outputs);
  node->attributes_used = NEW_ARRAY(&node->context->scratch, bool, node->proto->attributes.count);
  node->variant = row->variant;
  node->outputs[0] = row->import(node);
  if (!node->outputs[0] || !node_check_attributes(node)) return false;
  for (int i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && container_kind(node->outputs[i]) == PORT_TENSOR)
      node->outputs[i] = tensor_with_short_extents(node->builder, node->evaluator, node->outputs[i]);
  }
  return true;
}

Value *node_delegate(Node *node, const char *name, int opset, int input_count, Value *const *inputs) {
  const Operator *row = operator_find("", name, opset);
  if (!row) row = operator_find(node->proto->domain, name, opset);
  NodeProto proto = *node->proto;
  proto.op_type = name;
  Node delegate = *node;
  delegate.proto = &proto;
  delegate.opset = opset;
  delegate.variant = row->variant;
  delegate.input_count = input_count;
  delegate.inputs = make_room(node, input_count, row->most_inputs);
  for (int i = 0; i < input_count; i++) delegate.inputs[i] = inputs[i];
  delegate.outputs = make_room(node, node->output_count, (int)max_of(row->most_outputs, node->output_count));
  Value *result = row->import(&delegate);
  for (int i = 1; i < node->output_count; i++) node->outputs[i] = delegate.outputs[i];
  node->has_bad_attribute = delegate.has_bad_attribute;
  return result;
}
