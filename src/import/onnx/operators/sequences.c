// Operators on sequences and optionals.
#include "import/onnx/containers.h"
#include "import/onnx/graph.h"
#include "import/onnx/iteration.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/sequence_pieces.h"

static bool check_kind(Node *node, int input, PortKind expected) {
  PortKind found = node->inputs[input] ? container_kind(node->inputs[input]) : expected;
  return found == expected || REJECT(node->builder, "expected %s as input %d, found %s", container_describe(expected),
                                     input, container_describe(found));
}

// Input 0, where all the others are tensors.
static Sequence *read_sequence(Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (!check_kind(node, i, i ? PORT_TENSOR : PORT_SEQUENCE)) return NULL;
  }
  return container_sequence(node, node->inputs[0]);
}

static Value *as_value(Node *node, Sequence *sequence) {
  return container_create(node->context, PORT_SEQUENCE, sequence, NULL);
}

static Expr *read_position(Node *node, int input, Expr *fallback) {
  return node->inputs[input] ? node_size(node, input, SIZE_SATURATED, "position") : fallback;
}

static Value *import_empty(Node *node) {
  ElementType type = TYPE_F32;
  if (!node_element_type(node, "dtype", &type)) return NULL;
  return as_value(node, sequence_of_list(node->builder, type, 0, NULL));
}

static Value *import_construct(Node *node) {
  return as_value(node, sequence_of_list(node->builder, node->inputs[0]->type, node->input_count, node->inputs));
}

static Value *import_length(Node *node) {
  if (!check_kind(node, 0, PORT_SEQUENCE)) return NULL;
  return build_map(node->builder, &(Shape){0}, scalar_index(node->context, container_length(node->inputs[0])));
}

static Value *import_at(Node *node) {
  Sequence *sequence = read_sequence(node);
  Expr *position = sequence ? read_position(node, 1, NULL) : NULL;
  return position ? sequence_at(node->builder, node->evaluator, sequence, position) : NULL;
}

static Value *import_insert(Node *node) {
  Sequence *sequence = read_sequence(node);
  Expr *position = sequence ? read_position(node, 2, sequence->count) : NULL;
  return position ? as_value(node, sequence_insert(node->builder, node->evaluator, sequence, position, node->inputs[1]))
                  : NULL;
}

static Value *import_erase(Node *node) {
  Sequence *sequence = read_sequence(node);
  Expr *position = sequence ? read_position(node, 1, expr_constant(node->context, -1)) : NULL;
  return position ? as_value(node, sequence_erase(node->builder, node->evaluator, sequence, position)) : NULL;
}

static Value *import_split(Node *node) {
  Value *value = node->inputs[0], *split = node->inputs[1];
  bool keeps_axis = node_integer(node, "keepdims", 1);
  int axis;
  if (!node_axis(node, 0, &axis) || (split && !node_check_rank(node, 1, 0, 1))) return NULL;
  if (!split && !keeps_axis) return as_value(node, sequence_unstack(node->builder, value, axis));
  if (split && !check_signed(node->builder, "input 1", split)) return NULL;
  if (split && split->shape.rank)
    return as_value(node, sequence_split(node->builder, node->evaluator, value, axis, split));
  Expr *length = split ? node_size(node, 1, SIZE_SATURATED, "split") : expr_constant(node->context, 1);
  return length ? as_value(node, sequence_split_evenly(node->builder, value, axis, length)) : NULL;
}

static Value *import_concatenate(Node *node) {
  Sequence *sequence = read_sequence(node);
  const AttributeProto *given = sequence ? node_required_attribute(node, "axis", ATTRIBUTE_INTEGER) : NULL;
  if (!given) return NULL;
  SequenceForm form = sequence_form(node->context, sequence);
  if (form.is_empty) return REJECT(node->builder, "expected a sequence with tensors, found an empty one");
  if (form.has_mixed_ranks && sequence->listed)
    return REJECT(node->builder, "expected tensors of one rank, found several");
  bool is_new = node_integer(node, "new_axis", 0);
  int axis;
  if (!node_resolve_axis(node, given->integer, form.shape.rank + is_new, &axis)) return NULL;
  return sequence_concatenate(node->builder, node->evaluator, sequence, axis, is_new);
}

static bool build_map_trip(Node *node, const void *body, Trip *trip) {
  ValueList inputs = {0};
  for (int i = 0; i < node->input_count; i++) {
    Value *input = node->inputs[i];
    if (container_kind(input) == PORT_SEQUENCE)
      input = sequence_at(trip->builder, node->evaluator, container_sequence(node, input), trip->number);
    if (!input) return false;
    LIST_PUSH(&node->context->scratch, &inputs, input);
  }
  if (!onnx_import_subgraph(node, body, trip->builder, trip->number, inputs, trip->yields)) return false;
  for (int i = 0; i < node->output_count; i++) {
    PortKind kind = container_kind(trip->yields[i]);
    if (kind != PORT_TENSOR)
      return REJECT(node->builder, "expected a tensor from the body, found %s", container_describe(kind));
    Sequence *done = container_sequence(node, trip->arguments[i]);
    trip->yields[i] =
        as_value(node, sequence_insert(trip->builder, node->evaluator, done, done->count, trip->yields[i]));
    if (!trip->yields[i]) return false;
  }
  return true;
}

// An empty sequence has no rank to import the body with, so the types are those that it declares.
static Value *map_nothing(Node *node, const GraphProto *body) {
  FOR_EACH (output, body->outputs)
    node->outputs[output_index] =
        as_value(node, sequence_of_list(node->builder, onnx_element_type(output.data_type), 0, NULL));
  return node->outputs[0];
}

static Value *import_map(Node *node) {
  const GraphProto *body = onnx_subgraph(node, "body", 0);
  if (!body || !check_kind(node, 0, PORT_SEQUENCE)) return NULL;
  Iteration loop = {.trip_count = container_length(node->inputs[0]),
                    .yield_count = node->output_count,
                    .build_trip = build_map_trip,
                    .state = body};
  for (int i = 0; i < node->input_count; i++) {
    if (container_kind(node->inputs[i]) == PORT_TENSOR) continue;
    if (!check_kind(node, i, PORT_SEQUENCE) || !container_sequence(node, node->inputs[i]) ||
        !check_extent(node->builder, "the length of each sequence", container_length(node->inputs[i]),
                      loop.trip_count)) {
      return NULL;
    }
  }
  SequenceForm form = sequence_form(node->context, container_sequence(node, node->inputs[0]));
  bool is_empty = expr_is(loop.trip_count, 0),
       lacks_rank = form.has_mixed_ranks && !form.shape.rank && !loop.trip_count->is_late;
  if (lacks_rank &&
      !node_decide(node, expr_scale(node->context, loop.trip_count, -1), "whether the sequence is empty", &is_empty))
    return NULL;
  if (is_empty) return map_nothing(node, body);
  for (int i = 0; i < node->output_count; i++)
    LIST_PUSH(&node->context->scratch, &loop.initial,
              as_value(node, sequence_of_list(node->builder, TYPE_COUNT, 0, NULL)));
  return iteration_build(node, node->builder, &loop, node->outputs) ? node->outputs[0] : NULL;
}

static Value *build_false(Node *node) {
  return build_map(node->builder, &(Shape){0}, scalar_bits(node->context, TYPE_BOOL, 0));
}

static Value *import_optional(Node *node) {
  if (node->inputs[0]) {
    node_attribute(node, "type", ATTRIBUTE_TYPE);
    return optional_wrap(node->builder, node->inputs[0]);
  }
  const AttributeProto *attribute = node_required_attribute(node, "type", ATTRIBUTE_TYPE);
  ElementType type;
  if (!attribute ||
      !onnx_check_element_type(node->context, node->builder->location, attribute->value_type->data_type, &type))
    return NULL;
  Sequence *none = sequence_of_list(node->builder, type, 0, NULL);
  PortKind kind = attribute->value_type->kind;
  return kind == PORT_TENSOR || kind == PORT_OPTIONAL
             ? container_create(node->context, PORT_OPTIONAL, none, NULL)
             : container_create(node->context, PORT_OPTIONAL_SEQUENCE, none, build_false(node));
}

static Value *import_has_element(Node *node) {
  return node->inputs[0] ? optional_is_present(node->builder, node->inputs[0]) : build_false(node);
}

static Value *import_get_element(Node *node) { return optional_unwrap(node, node->builder, node->inputs[0]); }

static Value *import_identity(Node *node) { return node->inputs[0]; }

enum { ON_ALL = ON_ANY | ON_CONTAINER };

static const Operator rows[] = {
    {"ConcatFromSequence", 11, 1, 1, 1, ON_ALL, 0, import_concatenate, 0},
    {"Identity", 1, 1, 1, 1, ON_ALL, 0, import_identity, 0},
    {"Optional", 15, 0, 1, 1, ON_ALL, 0, import_optional, 0},
    {"OptionalGetElement", 15, 1, 1, 1, ON_ALL, 0, import_get_element, 0},
    {"OptionalHasElement", 15, 0, 1, 1, ON_ALL, 0, import_has_element, 0},
    {"SequenceAt", 11, 2, 2, 1, ON_ALL, 0, import_at, 0},
    {"SequenceConstruct", 11, 1, MANY, 1, ON_ANY, MANY, import_construct, 0},
    {"SequenceEmpty", 11, 0, 0, 1, ON_ANY, 0, import_empty, 0},
    {"SequenceErase", 11, 1, 2, 1, ON_ALL, 0, import_erase, 0},
    {"SequenceInsert", 11, 2, 3, 1, ON_ALL, 0, import_insert, 0},
    {"SequenceLength", 11, 1, 1, 1, ON_ALL, 0, import_length, 0},
    {"SequenceMap", 17, 1, MANY, MANY, ON_ALL, 0, import_map, 0},
    {"SplitToSequence", 11, 1, 2, 1, ON_ANY, 0, import_split, 0},
};

const OperatorTable onnx_sequences_table = {"", "Sequences and optionals", rows, COUNT_OF(rows)};
