// One direction of a recurrent layer, as a loop over time. The inputs of all steps are projected at once, before the
// loop, which leaves the small contractions of the hidden state and the gates inside it.
#pragma once

#include "ir/builder.h"
#include "ops/formula.h"

typedef enum {
  CELL_PLAIN,  // One gate and one activation.
  CELL_GRU,    // Gates: update, reset, candidate. Activations: of the gates, of the candidate.
  CELL_LSTM,   // Gates: input, output, forget, candidate. Activations: the same two, and that of the output.
} CellKind;

enum { MAX_CELL_ACTIVATIONS = 3 };

static inline int cell_gate_count(CellKind kind) { return kind == CELL_PLAIN ? 1 : kind == CELL_GRU ? 3 : 4; }
static inline int cell_activation_count(CellKind kind) { return kind == CELL_PLAIN ? 1 : kind == CELL_GRU ? 2 : 3; }

// Floats, whose shapes the caller has checked. "Gates" is one block of `hidden` for each gate, in order.
typedef struct {
  CellKind kind;
  Value *input;              // [time, batch, features]
  Value *input_weights;      // [gates, features]
  Value *recurrent_weights;  // [gates, hidden]
  // Optional:
  Value *biases;  // [2 * gates]: those of the input's product, then those of the state's.
  // Of an LSTM whose weights are centred codes of i32: [gates] or []. What they multiply is quantised by its range.
  Value *input_scales, *recurrent_scales;
  Value *peepholes;                      // An LSTM's [gates], less the candidate's.
  Value *initial_hidden, *initial_cell;  // [batch, hidden]
  // [batch] integers. Later steps output 0 and keep the state, and the state of a row without steps is 0.
  Value *lengths;
  Scalar *clip;  // Bounds the magnitude of what each gate's activation is given.

  const Activation *activations;
  bool couples_gates;   // An LSTM's forget gate is 1 less its input gate.
  bool resets_product;  // A GRU's reset gate scales the state's product and bias, and not the state.
  bool is_reversed;
} Recurrence;

// In the type of the input; the state is carried in the type that that is computed in.
typedef struct {
  Value *sequence;       // [time, batch, hidden]
  Value *hidden, *cell;  // [batch, hidden], after the last step. Only an LSTM has a cell.
} RecurrenceResults;

MUST_USE bool tensor_recurrence(Builder *builder, const Recurrence *layer, RecurrenceResults *results);
