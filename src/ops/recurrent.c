#include "ops/recurrent.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/quantization.h"
#include "ops/view.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };
enum { ACTIVATES_GATES, ACTIVATES_CANDIDATE, ACTIVATES_OUTPUT };

// One step, seen from one element of the state.
typedef struct {
  Math m;
  Builder body;
  const Recurrence *layer;
  Shape state;
  Expr *time, *row, *unit;
  Value *projected;      // The input's share of every gate, with the biases.
  Value *hidden, *cell;  // As the step finds them, and then as it leaves them.
} Step;

static Expr *column_of(const Step *step, int gate) {
  return expr_add(step->m.context, expr_scale(step->m.context, step->state.extents[1], gate), step->unit);
}

static Scalar *state_element(const Step *step, Value *value) {
  return broadcast_read(step->m.context, value, &step->state);
}

// Contracts the last dimensions. `scales` is optional.
static Value *project(Builder *builder, Value *value, Value *weights, Value *scales) {
  int last = value->shape.rank - 1;
  if (!scales) return tensor_dot_along(builder, value, last, weights, 1, type_computed_in(value->type));
  Quantization range;
  Value *codes = tensor_quantize_by_range(builder, value, &range);
  Value *centred = tensor_dequantize(builder, codes, (Quantization){.zero_point = range.zero_point}, TYPE_I32);
  return tensor_scale_sums(builder, tensor_dot_along(builder, centred, last, weights, 1, TYPE_I32), 1, range.scale,
                           scales, NULL);
}

// The product of `state` with the recurrent weights of `count` gates.
static Value *state_product(Step *step, Value *state, int first_gate, int count) {
  Context *context = step->m.context;
  Expr *units = step->state.extents[1];
  Span gates = {expr_scale(context, units, first_gate), expr_scale(context, units, count), 1};
  Value *weights = tensor_slice_axis(&step->body, step->layer->recurrent_weights, 0, gates);
  return weights ? project(&step->body, state, weights, step->layer->recurrent_scales) : NULL;
}

static Scalar *share_of(const Step *step, Value *product, int gate) {
  return scalar_read(step->m.context, product, (Expr *[]){step->row, column_of(step, gate)});
}

static Scalar *parameter_of(const Step *step, Value *parameters, int gate) {
  return converted(step->m, scalar_read(step->m.context, parameters, (Expr *[]){column_of(step, gate)}));
}

// Adds the input's share of a gate to the state's, and activates the sum.
static Scalar *gate_value(const Step *step, int gate, int activation, Scalar *share) {
  Math m = step->m;
  Scalar *clip = step->layer->clip;
  Scalar *sum =
      add(m, share, scalar_read(m.context, step->projected, (Expr *[]){step->time, step->row, column_of(step, gate)}));
  if (clip) sum = formula_clamp(m.context, sum, negate(m, converted(m, clip)), converted(m, clip));
  return formula_activation(m.context, step->layer->activations[activation], sum);
}

// `active` where the row's sequence lasts beyond `time`.
static Scalar *if_row_lasts(const Step *step, Expr *time, Scalar *active, Scalar *finished) {
  Math m = {step->m.context, TYPE_I64};
  Value *lengths = step->layer->lengths;
  if (!lengths) return active;
  return choose(m, is_less(m, size_of(m, time), converted(m, scalar_read(m.context, lengths, &step->row))), active,
                finished);
}

static Value *while_active(Step *step, Scalar *active, Scalar *finished) {
  return build_map(&step->body, &step->state, if_row_lasts(step, step->time, active, finished));
}

static Scalar *lstm_gate(const Step *step, Value *product, int gate) {
  Scalar *share = share_of(step, product, gate);
  Value *peepholes = step->layer->peepholes;
  if (peepholes)
    share = multiply_add(step->m, parameter_of(step, peepholes, gate), state_element(step, step->cell), share);
  return gate_value(step, gate, ACTIVATES_GATES, share);
}

// These three give the next hidden state, or NULL after an error.
static Scalar *step_lstm(Step *step) {
  Math m = step->m;
  Value *product = state_product(step, step->hidden, 0, cell_gate_count(CELL_LSTM));
  if (!product) return NULL;
  Scalar *input = lstm_gate(step, product, LSTM_INPUT), *cell = state_element(step, step->cell);
  Scalar *forget = step->layer->couples_gates ? one_minus(m, input) : lstm_gate(step, product, LSTM_FORGET);
  Scalar *candidate = gate_value(step, LSTM_CANDIDATE, ACTIVATES_CANDIDATE, share_of(step, product, LSTM_CANDIDATE));
  step->cell = while_active(step, multiply_add(m, forget, cell, multiply(m, input, candidate)), cell);
  return multiply(
      m, lstm_gate(step, product, LSTM_OUTPUT),
      formula_activation(m.context, step->layer->activations[ACTIVATES_OUTPUT], state_element(step, step->cell)));
}

static Scalar *step_gru(Step *step) {
  Math m = step->m;
  const Recurrence *layer = step->layer;
  Value *product = state_product(step, step->hidden, 0, GRU_CANDIDATE + layer->resets_product);
  if (!product) return NULL;
  Scalar *update = gate_value(step, GRU_UPDATE, ACTIVATES_GATES, share_of(step, product, GRU_UPDATE));
  Scalar *reset = gate_value(step, GRU_RESET, ACTIVATES_GATES, share_of(step, product, GRU_RESET));
  Scalar *hidden = state_element(step, step->hidden), *share;
  if (layer->resets_product) {
    share = share_of(step, product, GRU_CANDIDATE);
    if (layer->biases)
      share = add(m, share, parameter_of(step, layer->biases, cell_gate_count(CELL_GRU) + GRU_CANDIDATE));
    share = multiply(m, reset, share);
  } else {
    product = state_product(step, build_map(&step->body, &step->state, multiply(m, reset, hidden)), GRU_CANDIDATE, 1);
    if (!product) return NULL;
    share = share_of(step, product, 0);
  }
  Scalar *candidate = gate_value(step, GRU_CANDIDATE, ACTIVATES_CANDIDATE, share);
  return multiply_add(m, update, hidden, multiply(m, one_minus(m, update), candidate));
}

static Scalar *step_plain(Step *step) {
  Value *product = state_product(step, step->hidden, 0, 1);
  return product ? gate_value(step, 0, ACTIVATES_GATES, share_of(step, product, 0)) : NULL;
}

// Yields the next hidden state, an LSTM's next cell, and the step's output.
static bool build_step(Builder *builder, Op *loop, Step *step) {
  CellKind kind = step->layer->kind;
  int carried = loop->arguments.count;
  step->body = builder_within(builder, loop);
  step->hidden = loop->arguments.items[0];
  step->cell = loop->arguments.items[carried - 1];
  Scalar *next = (kind == CELL_LSTM ? step_lstm : kind == CELL_GRU ? step_gru : step_plain)(step);
  if (!next) return false;
  Value *hidden = while_active(step, next, state_element(step, step->hidden)), *yields[3] = {hidden, step->cell};
  yields[carried] = step->layer->lengths ? while_active(step, state_element(step, hidden), number(step->m, 0)) : hidden;
  build_loop_finish(builder, loop, carried + 1, yields);
  return true;
}

// The two biases of a gate act as their sum, unless a reset gate comes between them.
static Value *project_inputs(Builder *builder, const Recurrence *layer, Math m) {
  Context *context = builder->context;
  Value *product = project(builder, layer->input, layer->input_weights, layer->input_scales);
  if (!product || !layer->biases) return product;
  const Shape *shape = &product->shape;
  Expr *column = expr_variable(context, 2, shape->extents[2]), *twin = expr_add(context, column, shape->extents[2]);
  Scalar *second = converted(m, scalar_read(context, layer->biases, &twin));
  if (layer->resets_product) {
    Expr *candidates = expr_scale(context, layer->recurrent_weights->shape.extents[1], GRU_CANDIDATE);
    second = scalar_guard(context, expr_condition_less(context, column, candidates), second, number(m, 0));
  }
  Scalar *bias = add(m, converted(m, scalar_read(context, layer->biases, &column)), second);
  return build_map(builder, shape,
                   add(m, broadcast_read(context, product, shape), broadcast_tabulate(builder, shape, bias)));
}

static Value *initial_state(Builder *builder, const Step *step, Value *given) {
  Scalar *zero = number(step->m, 0), *element = given ? converted(step->m, state_element(step, given)) : zero;
  return build_map(builder, &step->state, if_row_lasts(step, expr_constant(builder->context, 0), element, zero));
}

// Maps a step of the loop to its time, and back.
static Expr *in_direction(Context *context, const Recurrence *layer, Expr *step) {
  return layer->is_reversed ? expr_subtract(context, expr_offset(context, layer->input->shape.extents[0], -1), step)
                            : step;
}

static Value *finish(Builder *builder, const Recurrence *layer, Value *result, bool is_sequence) {
  Context *context = builder->context;
  Expr **indices = shape_variables(context, &result->shape);
  if (is_sequence) indices[0] = in_direction(context, layer, indices[0]);
  return build_map(builder, &result->shape,
                   scalar_convert(context, layer->input->type, scalar_read(context, result, indices)));
}

bool tensor_recurrence(Builder *builder, const Recurrence *layer, RecurrenceResults *results) {
  Context *context = builder->context;
  Math m = {context, type_computed_in(layer->input->type)};
  Expr *time = layer->input->shape.extents[0];
  Step step = {.m = m,
               .layer = layer,
               .state = {2, {layer->input->shape.extents[1], layer->recurrent_weights->shape.extents[1]}},
               .projected = project_inputs(builder, layer, m)};
  if (!step.projected) return false;
  if (layer->lengths) check_between(builder, "sequence lengths", layer->lengths, expr_constant(context, 0), time);
  step.row = expr_variable(context, 0, step.state.extents[0]);
  step.unit = expr_variable(context, 1, step.state.extents[1]);
  int carried = layer->kind == CELL_LSTM ? 2 : 1;
  Value *initial[2] = {layer->initial_hidden, layer->initial_cell};
  for (int i = 0; i < carried; i++) initial[i] = initial_state(builder, &step, initial[i]);
  Op *loop = build_loop(builder, time, carried, initial);
  step.time = in_direction(context, layer, loop->counter);
  if (!build_step(builder, loop, &step)) return false;
  results->hidden = finish(builder, layer, loop->results.items[0], false);
  results->cell = layer->kind == CELL_LSTM ? finish(builder, layer, loop->results.items[1], false) : NULL;
  results->sequence = finish(builder, layer, loop->results.items[carried], true);
  return true;
}
