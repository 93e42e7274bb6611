// A loop is imported by trying: whatever a trip changes about the forms and the extents of the carried values is taken
// to change, and the trip is imported again, until nothing more does. That ends, since each attempt only gives up
// knowledge. A short loop that had to give up any is unrolled instead, and so is one that cannot be imported as a loop.
#include "import/onnx/iteration.h"

#include "import/onnx/containers.h"
#include "import/onnx/graph.h"
#include "ops/repetition.h"
#include "ops/sequence_pieces.h"

enum { MAX_SHORT_TRIPS = 8 };

typedef struct {
  Node *node;
  Builder *builder;
  const Iteration *iteration;
  CarriedForm *forms;
  Repetition loop;
  Trip trip;
  ValueList yields;  // The trip's, as tensors.
  bool has_lost_sizes;
} Attempt;

static Value **new_values(Node *node, int count) { return NEW_ARRAY(&node->context->scratch, Value *, count); }

static void start_over(Attempt *attempt) {
  const Iteration *iteration = attempt->iteration;
  if (attempt->loop.op) repetition_abandon(attempt->builder, &attempt->loop);
  ValueList initial = {0};
  FOR_EACH (value, iteration->initial) carried_flatten(attempt->builder, &attempt->forms[value_index], value, &initial);
  attempt->loop = (Repetition){.trip_count = iteration->trip_count,
                               .condition = iteration->condition,
                               .carried_count = initial.count,
                               .initial = initial.items};
}

static bool try_trip(Attempt *attempt, bool *is_widened) {
  Node *node = attempt->node;
  const Iteration *iteration = attempt->iteration;
  Repetition *loop = &attempt->loop;
  repetition_begin(attempt->builder, loop);
  Trip *trip = &attempt->trip;
  *trip = (Trip){&loop->body, loop->op->counter, new_values(node, iteration->initial.count),
                 new_values(node, iteration->yield_count), NULL};
  Value **arguments = loop->arguments;
  for (int i = 0; i < iteration->initial.count; i++)
    trip->arguments[i] = carried_restore(&loop->body, &attempt->forms[i], &arguments);
  if (!iteration->build_trip(node, iteration->state, trip)) return false;
  for (int i = 0; i < iteration->initial.count; i++) {
    CarriedForm *form = &attempt->forms[i];
    if (!carried_form_include(node, form, trip->yields[i], (int)trip->number->value, is_widened)) return false;
    if (form->kind == PORT_TENSOR &&
        !check_alike(node->builder, "a carried value", trip->yields[i], trip->arguments[i]))
      return false;
  }
  return true;
}

static bool check_stacked(Node *node, const Iteration *iteration, const Trip *trip) {
  for (int i = iteration->initial.count; i < iteration->yield_count; i++) {
    PortKind kind = container_kind(trip->yields[i]);
    if (kind != PORT_TENSOR)
      return REJECT(node->builder, "expected a tensor as a scan output, found %s", container_describe(kind));
  }
  return true;
}

// Leaves the loop to be finished or abandoned.
static bool settle(Attempt *attempt) {
  const Iteration *iteration = attempt->iteration;
  Context *context = attempt->node->context;
  start_over(attempt);
  for (;; attempt->has_lost_sizes = true) {
    bool is_widened = false;
    if (!try_trip(attempt, &is_widened) || !check_stacked(attempt->node, iteration, &attempt->trip)) return false;
    if (is_widened) {
      start_over(attempt);
      continue;
    }
    attempt->yields = (ValueList){0};
    for (int i = 0; i < iteration->yield_count; i++) {
      if (i < iteration->initial.count)
        carried_flatten(&attempt->loop.body, &attempt->forms[i], attempt->trip.yields[i], &attempt->yields);
      else
        LIST_PUSH(&context->arena, &attempt->yields, attempt->trip.yields[i]);
    }
    if (!repetition_widen(&attempt->loop, attempt->yields.items)) return true;
  }
}

// A value that starts as an optional, but that trips yield as it is, ends as it is.
static bool finish(Attempt *attempt, Value **results) {
  Node *node = attempt->node;
  const Iteration *iteration = attempt->iteration;
  Value **tensors = new_values(node, attempt->yields.count);
  if (!repetition_finish(attempt->builder, node->evaluator, &attempt->loop, attempt->trip.condition,
                         attempt->yields.count, attempt->yields.items, tensors)) {
    return false;
  }
  for (int i = 0; i < iteration->initial.count; i++) {
    results[i] = carried_restore(attempt->builder, &attempt->forms[i], &tensors);
    if (container_kind(attempt->trip.yields[i]) != attempt->forms[i].kind)
      results[i] = optional_unwrap(node, attempt->builder, results[i]);
    if (!results[i]) return false;
  }
  for (int i = iteration->initial.count; i < iteration->yield_count; i++) results[i] = *tensors++;
  return true;
}

static bool runs_at_most(Node *node, const Iteration *iteration, int limit) {
  const Expr *count = iteration->trip_count;
  return count && expr_is_constant(count) && count->value > 0 && count->value <= limit &&
         condition_is_known_true(node->evaluator, iteration->condition);
}

static bool unroll(Node *node, Builder *builder, const Iteration *iteration, Value **results) {
  int carried = iteration->initial.count;
  ValueList *stacks = NEW_ARRAY(&node->context->scratch, ValueList, iteration->yield_count);
  Trip trip = {.builder = builder, .yields = iteration->initial.items};
  for (int number = 0; number < iteration->trip_count->value; number++) {
    Scalar *goes_on =
        trip.condition ? node_constant_element(node, trip.condition, 0, "the condition of a loop that must be unrolled")
                       : NULL;
    if (trip.condition && !goes_on) return false;
    if (goes_on && !goes_on->bits) break;
    trip = (Trip){builder, expr_constant(node->context, number), trip.yields, new_values(node, iteration->yield_count),
                  NULL};
    if (!iteration->build_trip(node, iteration->state, &trip) || !check_stacked(node, iteration, &trip)) return false;
    for (int i = carried; i < iteration->yield_count; i++)
      LIST_PUSH(&node->context->scratch, &stacks[i], trip.yields[i]);
  }
  for (int i = 0; i < iteration->yield_count; i++) {
    results[i] = i < carried ? trip.yields[i] : tensor_stack(builder, stacks[i].count, stacks[i].items, 0);
    if (!results[i]) return false;
  }
  return true;
}

static bool binds_sizes(const Block *block) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_BIND) return true;
  }
  return false;
}

bool iteration_build(Node *node, Builder *builder, const Iteration *iteration, Value **results) {
  if (runs_at_most(node, iteration, 1)) return unroll(node, builder, iteration, results);
  Attempt attempt = {.node = node,
                     .builder = builder,
                     .iteration = iteration,
                     .forms = NEW_ARRAY(&node->context->scratch, CarriedForm, iteration->initial.count)};
  FOR_EACH (value, iteration->initial) {
    if (!carried_form_of(node, value, &attempt.forms[value_index])) return false;
  }
  const char *errors = node->context->error;
  if (settle(&attempt)) {
    bool gains = attempt.has_lost_sizes || binds_sizes(&attempt.loop.op->body);
    if (!gains || !runs_at_most(node, iteration, MAX_SHORT_TRIPS) ||
        !condition_is_known_true(node->evaluator, attempt.trip.condition))
      return finish(&attempt, results);
  } else if (!runs_at_most(node, iteration, MAX_UNROLLED_TRIPS) || !onnx_retract_error(node, errors)) {
    return false;
  }
  repetition_abandon(builder, &attempt.loop);
  return unroll(node, builder, iteration, results);
}
