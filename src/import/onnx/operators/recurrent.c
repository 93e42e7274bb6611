// RNN, GRU and LSTM: checks the inputs, takes each direction's share of them, and stacks the directions' results.
#include "ops/recurrent.h"

#include "import/onnx/operators.h"
#include "ops/quantization.h"
#include "ops/view.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_B, INPUT_LENGTHS, INPUT_H, INPUT_C, INPUT_P, INPUT_COUNT };
enum { INPUT_W_SCALE = INPUT_COUNT, INPUT_W_ZERO_POINT, INPUT_R_SCALE, INPUT_R_ZERO_POINT };
enum { MAX_DIRECTIONS = 2 };

typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } Direction;

typedef struct {
  Node *node;
  CellKind kind;
  Direction direction;
  int direction_count;
  bool is_batch_first;
  Activation activations[MAX_DIRECTIONS * MAX_CELL_ACTIVATIONS];
} Layer;

static bool check_inputs(const Layer *layer) {
  static const char *const names[INPUT_COUNT] = {"X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"};
  Node *node = layer->node;
  Context *context = node->context;
  Value *const *inputs = node->inputs;
  if (!node_check_rank(node, INPUT_X, 3, 3) || !node_check_rank(node, INPUT_R, 3, 3)) return false;
  Expr *directions = expr_constant(context, layer->direction_count), *hidden = inputs[INPUT_R]->shape.extents[2];
  Expr *batch = inputs[INPUT_X]->shape.extents[!layer->is_batch_first],
       *gates = expr_scale(context, hidden, cell_gate_count(layer->kind));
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
      [INPUT_P] = {2, {directions, expr_subtract(context, gates, hidden)}},
  };
  for (int i = INPUT_W; i < node->input_count && i < INPUT_COUNT; i++) {
    bool is_integer = i == INPUT_LENGTHS || (i <= INPUT_R && node->input_count > INPUT_COUNT);
    if (inputs[i] && (!check_type(node->builder, names[i], inputs[i], is_integer ? TYPE_I32 : inputs[INPUT_X]->type) ||
                      !check_extents(node->builder, names[i], &inputs[i]->shape, &shapes[i]))) {
      return false;
    }
  }
  return true;
}

static Value *share_of(const Layer *layer, int input, int direction) {
  Node *node = layer->node;
  int axis = layer->is_batch_first && (input == INPUT_H || input == INPUT_C);
  return input < node->input_count && node->inputs[input]
             ? tensor_select(node->builder, node->inputs[input], axis, expr_constant(node->context, direction))
             : NULL;
}

static bool run_direction(const Layer *layer, int direction, RecurrenceResults *results) {
  Node *node = layer->node;
  const AttributeProto *clip = node_attribute(node, "clip", ATTRIBUTE_FLOAT);
  Recurrence recurrence = {
      .kind = layer->kind,
      .input = node->inputs[INPUT_X],
      .lengths = node->inputs[INPUT_LENGTHS],
      .clip = clip ? scalar_number(node->context, TYPE_F32, clip->number) : NULL,
      .activations = &layer->activations[direction * cell_activation_count(layer->kind)],
      .couples_gates = layer->kind == CELL_LSTM && node_integer(node, "input_forget", 0),
      .resets_product = layer->kind == CELL_GRU && node_integer(node, "linear_before_reset", 0),
      .is_reversed = layer->direction == REVERSE || direction == 1,
  };
  if (layer->is_batch_first) recurrence.input = tensor_transpose(node->builder, recurrence.input, (int[]){1, 0, 2});
  recurrence.input_weights = share_of(layer, INPUT_W, direction);
  recurrence.recurrent_weights = share_of(layer, INPUT_R, direction);
  recurrence.input_scales = share_of(layer, INPUT_W_SCALE, direction);
  recurrence.recurrent_scales = share_of(layer, INPUT_R_SCALE, direction);
  recurrence.biases = share_of(layer, INPUT_B, direction);
  recurrence.peepholes = share_of(layer, INPUT_P, direction);
  recurrence.initial_hidden = share_of(layer, INPUT_H, direction);
  recurrence.initial_cell = share_of(layer, INPUT_C, direction);
  return tensor_recurrence(node->builder, &recurrence, results);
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

static Value *import_recurrent(Node *node) {
  Layer layer = {
      .node = node,
      .kind = node->variant,
      .direction = node_choice(node, "direction", (const char *[]){"forward", "reverse", "bidirectional", NULL}),
      .is_batch_first = node_integer(node, "layout", 0)};
  layer.direction_count = layer.direction == BIDIRECTIONAL ? 2 : 1;
  static const char *const defaults[] = {"Sigmoid", "Tanh", "Tanh"};
  if (!check_inputs(&layer) || !node_activations(node, layer.direction_count, cell_activation_count(layer.kind),
                                                 defaults + (layer.kind == CELL_PLAIN), layer.activations)) {
    return NULL;
  }
  Value *parts[3][MAX_DIRECTIONS];
  for (int i = 0; i < layer.direction_count; i++) {
    RecurrenceResults results;
    if (!run_direction(&layer, i, &results)) return NULL;
    parts[0][i] = results.sequence;
    parts[1][i] = results.hidden;
    parts[2][i] = results.cell;
  }
  for (int i = 0; i < (layer.kind == CELL_LSTM ? 3 : 2); i++) {
    node->outputs[i] = stack_directions(&layer, parts[i], i == 0 ? 1 : 0);
    if (!node->outputs[i]) return NULL;
  }
  return node->outputs[0];
}

// Replaces codes of [directions, features, gates] by centred ones, with the gates first as in LSTM. The scale and the
// zero point after it are for each direction, or for each of its gates too.
static bool center_weights(Node *node, int input, int scale_input) {
  Builder *builder = node->builder;
  Value *codes = node->inputs[input], *scale = node->inputs[scale_input], *zero_point = node->inputs[scale_input + 1];
  if (!scale || !zero_point) return REJECT(builder, "expected input %d, found none", scale_input + !!scale);
  if (!node_check_rank(node, input, 3, 3) || !node_check_rank(node, scale_input, 1, 2) ||
      !check_type(builder, "the zero point", zero_point, codes->type)) {
    return false;
  }
  Expr *one = expr_constant(node->context, 1), *directions = codes->shape.extents[0];
  Shape each = {scale->shape.rank, {directions, codes->shape.extents[2]}};
  if (!type_is_integer(codes->type))
    return REJECT(builder, "expected integers as weights, found %s", type_info[codes->type].spelling);
  if (!check_extents(builder, "the scale", &scale->shape, &each) ||
      !check_extents(builder, "the zero point", &zero_point->shape, &each)) {
    return false;
  }
  zero_point = tensor_collapse_uniform(builder, zero_point);
  Shape aligned = {3, {directions, one, each.rank == 2 ? each.extents[1] : one}};
  if (zero_point->shape.rank && !(zero_point = tensor_reshape(builder, zero_point, &aligned))) return false;
  node->inputs[input] = tensor_move_axis(
      builder, tensor_dequantize(builder, codes, (Quantization){.zero_point = zero_point}, TYPE_I32), 2, 1);
  return true;
}

static Value *import_quantized_lstm(Node *node) {
  bool is_valid = check_type(node->builder, "X", node->inputs[INPUT_X], TYPE_F32) &&
                  center_weights(node, INPUT_W, INPUT_W_SCALE) && center_weights(node, INPUT_R, INPUT_R_SCALE);
  return is_valid ? import_recurrent(node) : NULL;
}

static const Operator rows[] = {
    {"GRU", 1, 3, 6, 2, ON_FLOAT, 4, import_recurrent, CELL_GRU},
    {"LSTM", 1, 3, 8, 3, ON_FLOAT, 4, import_recurrent, CELL_LSTM},
    {"RNN", 1, 3, 6, 2, ON_FLOAT, 4, import_recurrent, CELL_PLAIN},
};

static const Operator microsoft_rows[] = {
    {"DynamicQuantizeLSTM", 1, 3, 12, 3, ON_FLOAT, 1, import_quantized_lstm, CELL_LSTM},
};

const OperatorTable onnx_recurrent_table = {"", "Recurrent", rows, COUNT_OF(rows)};
const OperatorTable onnx_recurrent_microsoft_table = {"com.microsoft", "Quantisation", microsoft_rows,
                                                      COUNT_OF(microsoft_rows)};
