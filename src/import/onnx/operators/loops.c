// Loop and Scan.
#include <inttypes.h>

#include "import/onnx/containers.h"
#include "import/onnx/graph.h"
#include "import/onnx/iteration.h"
#include "import/onnx/operators.h"
#include "ops/view.h"

static ValueList list_of(Value **values, int count) { return (ValueList){values, count, count}; }

static bool check_present(Node *node, int first) {
  for (int i = first; i < node->input_count; i++) {
    if (!node->inputs[i]) return REJECT(node->builder, "expected input %d, found none", i);
  }
  return true;
}

// A body may declare the number of the trip and the condition to have one dimension.
static Value *build_declared(Builder *builder, const GraphProto *body, int input, Scalar *element) {
  bool is_list = input < body->inputs.count && body->inputs.items[input].dims.count == 1;
  return build_map(builder, &(Shape){is_list, {expr_constant(builder->context, 1)}}, element);
}

static bool build_loop_trip(Node *node, const void *state, Trip *trip) {
  Context *context = node->context;
  const GraphProto *body = state;
  ValueList inputs = {0};
  LIST_PUSH(&context->scratch, &inputs, build_declared(trip->builder, body, 0, scalar_index(context, trip->number)));
  LIST_PUSH(&context->scratch, &inputs, build_declared(trip->builder, body, 1, scalar_bits(context, TYPE_BOOL, 1)));
  for (int i = 2; i < node->input_count; i++) LIST_PUSH(&context->scratch, &inputs, trip->arguments[i - 2]);
  Value **outputs = NEW_ARRAY(&context->scratch, Value *, body->outputs.count);
  if (!onnx_import_subgraph(node, body, trip->builder, trip->number, inputs, outputs)) return false;
  trip->yields = outputs + 1;
  trip->condition = onnx_as_scalar(trip->builder, outputs[0], "the body's condition", TYPE_BOOL);
  return trip->condition;
}

// The body's condition ends even a loop that is given none, as it does in ONNX Runtime and in onnx.reference.
static Value *import_loop(Node *node) {
  const GraphProto *body = onnx_subgraph(node, "body", 1);
  if (!body || !check_present(node, 2)) return NULL;
  int carried = node->input_count > 2 ? node->input_count - 2 : 0;
  if (carried > node->output_count)
    return REJECT(node->builder, "expected an output for each of %d carried values, found %d", carried,
                  node->output_count);
  Iteration loop = {.initial = list_of(node->inputs + 2, carried),
                    .yield_count = node->output_count,
                    .build_trip = build_loop_trip,
                    .state = body};
  if (node->inputs[0]) {
    node->inputs[0] = onnx_as_scalar(node->builder, node->inputs[0], "the trip count", TYPE_I64);
    loop.trip_count = node->inputs[0] ? node_size(node, 0, SIZE_SATURATED, "trips") : NULL;
    if (!loop.trip_count) return NULL;
  }
  if (node->inputs[1]) {
    loop.condition = onnx_as_scalar(node->builder, node->inputs[1], "the condition", TYPE_BOOL);
    if (!loop.condition) return NULL;
  }
  return iteration_build(node, node->builder, &loop, node->outputs) ? node->outputs[0] : NULL;
}

typedef struct {
  const GraphProto *body;
  int state_count, input_count;
  const int64_t *axes, *reverses;  // For each scanned input.
  // Of one run of the scan: the states and then the scanned inputs, and how much of those is scanned.
  Value **operands;
  Expr *length;
} Scan;

// A list of `count` entries, which are 0 if it is absent.
static int64_t *read_entries(Node *node, const char *name, int count, bool are_flags) {
  const AttributeProto *attribute = node_attribute(node, name, ATTRIBUTE_INTEGERS);
  if (attribute && attribute->integers.count != count)
    return REJECT(node->builder, "expected %d entries in \"%s\", found %d", count, name, attribute->integers.count);
  int64_t *entries = NEW_ARRAY(&node->context->scratch, int64_t, count + 1);
  for (int i = 0; attribute && i < count; i++) {
    entries[i] = attribute->integers.items[i];
    if (are_flags && entries[i] != 0 && entries[i] != 1)
      return REJECT(node->builder, "expected 0 or 1 in \"%s\", found %" PRId64, name, entries[i]);
  }
  return entries;
}

static bool build_scan_trip(Node *node, const void *state, Trip *trip) {
  Context *context = node->context;
  const Scan *scan = state;
  ValueList inputs = {0};
  for (int i = 0; i < scan->state_count; i++) LIST_PUSH(&context->scratch, &inputs, trip->arguments[i]);
  Expr *from_end = expr_subtract(context, expr_offset(context, scan->length, -1), trip->number);
  for (int i = 0; i < scan->input_count; i++) {
    Value *whole = scan->operands[scan->state_count + i];
    LIST_PUSH(&context->scratch, &inputs,
              tensor_select(trip->builder, whole, (int)scan->axes[i], scan->reverses[i] ? from_end : trip->number));
  }
  return onnx_import_subgraph(node, scan->body, trip->builder, trip->number, inputs, trip->yields);
}

static bool run_scan(Node *node, Builder *builder, const Scan *scan, Value **results) {
  Iteration loop = {.trip_count = scan->length,
                    .initial = list_of(scan->operands, scan->state_count),
                    .yield_count = node->output_count,
                    .build_trip = build_scan_trip,
                    .state = scan};
  return iteration_build(node, builder, &loop, results);
}

// Has `extent` be the size of all the operands from `first` on, along `axes` or else along `axis`.
static bool agree_on_extent(Node *node, const Scan *scan, int first, int64_t *axes, int axis, Expr **extent) {
  for (int i = first; i < scan->state_count + scan->input_count; i++) {
    const Shape *shape = &scan->operands[i]->shape;
    if (!node_resolve_axis(node, axes ? axes[i - first] : axis, shape->rank, &axis)) return false;
    if (axes) axes[i - first] = axis;
    if (i > first && !check_extent(node->builder, "the scanned size of each input", shape->extents[axis], *extent))
      return false;
    *extent = i > first ? extent_simpler(*extent, shape->extents[axis]) : shape->extents[axis];
  }
  return true;
}

// One entry of the batch of opset 8. What lies beyond its length is 0 in the scan outputs.
static bool build_batch_trip(Node *node, const void *state, Trip *trip) {
  Context *context = node->context;
  const Scan *batch = state;
  Scan scan = *batch;
  scan.operands = NEW_ARRAY(&context->scratch, Value *, scan.state_count + scan.input_count);
  for (int i = 0; i < scan.state_count + scan.input_count; i++)
    scan.operands[i] = tensor_select(trip->builder, batch->operands[i], 0, trip->number);
  if (node->inputs[0]) {
    scan.length = size_from_scalar(trip->builder, node->evaluator, scalar_read(context, node->inputs[0], &trip->number),
                                   SIZE_NATURAL, "sequence_lens");
    if (!require_that(trip->builder, expr_min(context, scan.length, expr_subtract(context, batch->length, scan.length)),
                      "expected sequence_lens from 0 to the length of the inputs, found another"))
      return false;
  }
  if (!run_scan(node, trip->builder, &scan, trip->yields)) return false;
  for (int i = scan.state_count; node->inputs[0] && i < node->output_count; i++) {
    Shape shape = trip->yields[i]->shape;
    shape.extents[0] = batch->length;
    Expr **at = shape_variables(context, &shape);
    Scalar *element =
        scalar_guard(context, expr_condition_less(context, at[0], scan.length),
                     scalar_read(context, trip->yields[i], at), scalar_bits(context, trip->yields[i]->type, 0));
    trip->yields[i] = build_map(trip->builder, &shape, element);
  }
  return true;
}

static Value *scan_batch(Node *node, Scan *scan) {
  Iteration loop = {.yield_count = node->output_count, .build_trip = build_batch_trip, .state = scan};
  scan->axes = NEW_ARRAY(&node->context->scratch, int64_t, scan->input_count);
  scan->reverses = read_entries(node, "directions", scan->input_count, true);
  if (!scan->reverses || !agree_on_extent(node, scan, 0, NULL, 0, &loop.trip_count) ||
      !agree_on_extent(node, scan, scan->state_count, NULL, 1, &scan->length)) {
    return NULL;
  }
  Value *lengths = node->inputs[0];
  if (lengths && (!check_type(node->builder, "sequence_lens", lengths, TYPE_I64) ||
                  !check_extents(node->builder, "sequence_lens", &lengths->shape, &(Shape){1, {loop.trip_count}}))) {
    return NULL;
  }
  return iteration_build(node, node->builder, &loop, node->outputs) ? node->outputs[0] : NULL;
}

static Value *place_scan_output(Node *node, Value *stack, int64_t given_axis, bool is_reversed) {
  int axis;
  if (!node_resolve_axis(node, given_axis, stack->shape.rank, &axis)) return NULL;
  return tensor_move_axis(node->builder, is_reversed ? tensor_reverse(node->builder, stack, 0) : stack, 0, axis);
}

static Value *scan_along_axes(Node *node, Scan *scan) {
  int stack_count = node->output_count - scan->state_count;
  int64_t *axes = read_entries(node, "scan_input_axes", scan->input_count, false);
  scan->axes = axes;
  scan->reverses = axes ? read_entries(node, "scan_input_directions", scan->input_count, true) : NULL;
  const int64_t *output_axes = scan->reverses ? read_entries(node, "scan_output_axes", stack_count, false) : NULL;
  const int64_t *prepends = output_axes ? read_entries(node, "scan_output_directions", stack_count, true) : NULL;
  if (!prepends || !agree_on_extent(node, scan, scan->state_count, axes, 0, &scan->length) ||
      !run_scan(node, node->builder, scan, node->outputs))
    return NULL;
  for (int i = 0; i < stack_count; i++) {
    Value **output = &node->outputs[scan->state_count + i];
    *output = place_scan_output(node, *output, output_axes[i], prepends[i]);
    if (!*output) return NULL;
  }
  return node->outputs[0];
}

static Value *import_scan(Node *node) {
  int first = node->opset == 8, operand_count = node->input_count - first;
  const GraphProto *body = onnx_subgraph(node, "body", 0);
  const AttributeProto *scanned = body ? node_required_attribute(node, "num_scan_inputs", ATTRIBUTE_INTEGER) : NULL;
  if (!scanned || !check_present(node, first)) return NULL;
  if (scanned->integer < 1 || scanned->integer > operand_count ||
      operand_count - scanned->integer > node->output_count) {
    return REJECT(node->builder,
                  "expected num_scan_inputs to leave states that are inputs and outputs, found %" PRId64
                  " with %d inputs and %d outputs",
                  scanned->integer, operand_count, node->output_count);
  }
  Scan scan = {.body = body,
               .state_count = operand_count - (int)scanned->integer,
               .input_count = (int)scanned->integer,
               .operands = node->inputs + first};
  return first ? scan_batch(node, &scan) : scan_along_axes(node, &scan);
}

static const Operator rows[] = {
    {"Loop", 1, 0, MANY, MANY, ON_ANY | ON_CONTAINER, 0, import_loop, 0},
    {"Scan", 8, 0, MANY, MANY, ON_ANY, 0, import_scan, 0},
};

const OperatorTable onnx_loops_table = {"", "Control flow", rows, COUNT_OF(rows)};
