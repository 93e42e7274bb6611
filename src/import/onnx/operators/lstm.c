// LSTM: checks the inputs, takes each direction's share of them, and stacks the directions' results.
#include "import/onnx/operators.h"
#include "ops/recurrent.h"
#include "ops/view.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_B, INPUT_LENGTHS, INPUT_H, INPUT_C, INPUT_P, INPUT_COUNT };
enum { ACTIVATION_COUNT = 3, MAX_DIRECTIONS = 2 };

typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } Direction;

typedef struct {
  Node *node;
  Direction direction;
  int direction_count;
  bool is_batch_first;
  Activation activations[MAX_DIRECTIONS * ACTIVATION_COUNT];
} Layer;

static bool check_inputs(const Layer *layer) {
  static const char *const names[INPUT_COUNT] = {"X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"};
  Node *node = layer->node;
  Context *context = node->context;
  Value *const *inputs = node->inputs;
  if (!node_check_rank(node, INPUT_X, 3, 3) || !node_check_rank(node, INPUT_R, 3, 3)) return false;
  Expr *directions = expr_constant(context, layer->direction_count), *hidden = inputs[INPUT_R]->shape.extents[2];
  Expr *batch = inputs[INPUT_X]->shape.extents[!layer->is_batch_first],
       *gates = expr_scale(context, hidden, GATE_COUNT);
  const AttributeProto *declared = node_attribute(node, "hidden_size", ATTRIBUTE_INTEGER);
  if (declared &&
      !check_extent(node->builder, "the last dimension of R", hidden, expr_constant(context, declared->integer)))
    return false;
  Shape state =
      layer->is_batch_first ? (Shape){3, {batch, directions, hidden}} : (Shape){3, {directions, batch, hidden}};
  const Shape shapes[INPUT_COUNT] = {
      [INPUT_W] = {3, {directions, gates, inputs[INPUT_X]->shape.extents[2]}},
      [INPUT_R] = {3, {directions, gates, hidden}},
      [INPUT_B] = {2, {directions, expr_scale(context, gates, 2)}},
      [INPUT_LENGTHS] = {1, {batch}},
      [INPUT_H] = state,
      [INPUT_C] = state,
      [INPUT_P] = {2, {directions, expr_scale(context, hidden, GATE_COUNT - 1)}},
  };
  for (int i = INPUT_W; i < INPUT_COUNT; i++) {
    if (inputs[i] &&
        (!check_type(node->builder, names[i], inputs[i], i == INPUT_LENGTHS ? TYPE_I32 : inputs[INPUT_X]->type) ||
         !check_extents(node->builder, names[i], &inputs[i]->shape, &shapes[i]))) {
      return false;
    }
  }
  return true;
}

static Value *share_of(const Layer *layer, int input, int direction) {
  Node *node = layer->node;
  int axis = layer->is_batch_first && (input == INPUT_H || input == INPUT_C);
  return node->inputs[input]
             ? tensor_select(node->builder, node->inputs[input], axis, expr_constant(node->context, direction))
             : NULL;
}

// B holds the biases of W and then those of R, which only ever act as their sum.
static Value *summed_bias(const Layer *layer, int direction) {
  Context *context = layer->node->context;
  Value *biases = share_of(layer, INPUT_B, direction);
  if (!biases) return NULL;
  Expr *gates = layer->node->inputs[INPUT_W]->shape.extents[1];
  Expr *first = expr_variable(context, 0, gates), *second = expr_add(context, first, gates);
  ElementType type = type_computed_in(biases->type);
  return build_map(
      layer->node->builder, &(Shape){1, {gates}},
      scalar_binary(context, SCALAR_ADD, scalar_convert(context, type, scalar_read(context, biases, &first)),
                    scalar_convert(context, type, scalar_read(context, biases, &second))));
}

static bool run_direction(const Layer *layer, int direction, LstmResults *results) {
  Node *node = layer->node;
  const AttributeProto *clip = node_attribute(node, "clip", ATTRIBUTE_FLOAT);
  const Activation *activations = &layer->activations[direction * ACTIVATION_COUNT];
  Lstm lstm = {
      .input = node->inputs[INPUT_X],
      .lengths = node->inputs[INPUT_LENGTHS],
      .clip = clip ? scalar_number(node->context, TYPE_F32, clip->number) : NULL,
      .gate_activation = activations[0],
      .cell_activation = activations[1],
      .output_activation = activations[2],
      .couples_gates = node_integer(node, "input_forget", 0),
      .is_reversed = layer->direction == REVERSE || direction == 1,
  };
  if (layer->is_batch_first) lstm.input = tensor_transpose(node->builder, lstm.input, (int[]){1, 0, 2});
  lstm.input_weights = share_of(layer, INPUT_W, direction);
  lstm.recurrent_weights = share_of(layer, INPUT_R, direction);
  lstm.bias = summed_bias(layer, direction);
  lstm.peepholes = share_of(layer, INPUT_P, direction);
  lstm.initial_hidden = share_of(layer, INPUT_H, direction);
  lstm.initial_cell = share_of(layer, INPUT_C, direction);
  return tensor_lstm(node->builder, &lstm, results);
}

// Joins results of [..., batch, hidden], with the batch at `axis`, as
// [..., direction, batch, hidden], or as [batch, ..., direction, hidden].
static Value *stack_directions(const Layer *layer, Value **parts, int axis) {
  Builder *builder = layer->node->builder;
  for (int i = 0; i < layer->direction_count; i++) {
    Shape shape = parts[i]->shape;
    for (int j = shape.rank++; j > axis; j--) shape.extents[j] = shape.extents[j - 1];
    shape.extents[axis] = expr_constant(builder->context, 1);
    parts[i] = tensor_reshape(builder, parts[i], &shape);
    if (!parts[i]) return NULL;
  }
  Value *stacked = tensor_concatenate(builder, layer->direction_count, parts, axis);
  if (!stacked || !layer->is_batch_first) return stacked;
  return tensor_transpose(builder, stacked, axis ? (int[]){2, 0, 1, 3} : (int[]){1, 0, 2});
}

static Value *import_lstm(Node *node) {
  Layer layer = {
      .node = node,
      .direction = node_choice(node, "direction", (const char *[]){"forward", "reverse", "bidirectional", NULL}),
      .is_batch_first = node_integer(node, "layout", 0)};
  layer.direction_count = layer.direction == BIDIRECTIONAL ? 2 : 1;
  if (!check_inputs(&layer) || !node_activations(node, layer.direction_count, ACTIVATION_COUNT,
                                                 (const char *[]){"Sigmoid", "Tanh", "Tanh"}, layer.activations)) {
    return NULL;
  }
  Value *parts[3][MAX_DIRECTIONS];
  for (int i = 0; i < layer.direction_count; i++) {
    LstmResults results;
    if (!run_direction(&layer, i, &results)) return NULL;
    parts[0][i] = results.sequence;
    parts[1][i] = results.hidden;
    parts[2][i] = results.cell;
  }
  for (int i = 0; i < COUNT_OF(parts); i++) {
    node->outputs[i] = stack_directions(&layer, parts[i], i == 0 ? 1 : 0);
    if (!node->outputs[i]) return NULL;
  }
  return node->outputs[0];
}

static const Operator rows[] = {
    {"LSTM", 1, 3, 8, 3, ON_FLOAT, 4, import_lstm, 0},
};

const OperatorTable onnx_lstm_table = {"", "Recurrent", rows, COUNT_OF(rows)};
