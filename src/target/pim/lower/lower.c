// Each generic becomes one layer, or only a new way to refer to channels. An op that cannot be lowered is reported, and
// its result is then treated as an input, so that one run finds them all.
#include "target/pim/lower/lower.h"

#include "support/text.h"
#include "target/pim/lower/access.h"
#include "target/pim/lower/constants.h"
#include "target/pim/lower/epilogue.h"
#include "target/pim/lower/host.h"
#include "target/pim/lower/input_layout.h"
#include "target/pim/lower/one_sample.h"
#include "target/pim/lower/operand.h"
#include "target/pim/lower/optimize.h"
#include "target/pim/lower/ports.h"
#include "target/pim/lower/quantized.h"
#include "target/pim/lower/reshape_inputs.h"
#include "target/pim/lower/zero_points.h"
#include "transform/passes.h"

static const Pass *const passes[] = {&one_sample_pass,           &reshape_inputs_pass, &simplify_pass,
                                     &subtract_zero_points_pass, &simplify_pass,       &fuse_epilogues_pass};
const Pipeline pim_pipeline = {passes, COUNT_OF(passes)};

typedef struct {
  Lowering lowering;
  Map reported;   // The places that errors have named.
  Map postponed;  // From a view or concatenation that takes too many copies, to the reason. An output may need none.
} Driver;

static bool report(Driver *driver, const Location *location, const char *reason) {
  Context *context = driver->lowering.context;
  Text places = {.arena = &context->scratch};
  LocationList parts = location_parts(&context->scratch, location);
  bool is_new = !parts.count;
  FOR_EACH (part, parts) {
    const char *place = location_describe(&context->scratch, part);
    is_new |= !map_get_named(&driver->reported, place);
    text_print(&places, "%s%s", places.length ? ", " : "", place);
    map_put_named(&context->scratch, &driver->reported, place, driver);
  }
  if (!is_new) return false;
  return error_at(context, NULL, "%s%sa PIM chip cannot compute this: %s", text_string(&places),
                  places.length ? ": " : "", reason);
}

static void report_if_postponed(Driver *driver, const Value *value) {
  const char *reason = map_get(&driver->postponed, value);
  if (reason) report(driver, value->op->location, reason);
}

static const char *layer_name(Context *context, const Location *location) {
  LocationList parts = location_parts(&context->scratch, location);
  if (!parts.count) return "layer";
  const Location *first = parts.items[0];
  const char *name = first->node && *first->node ? first->node
                     : first->line               ? arena_format(&context->scratch, "line %d", first->line)
                     : first->operation          ? first->operation
                                                 : "layer";
  return arena_format(&context->arena, parts.count > 1 ? "%s +%d" : "%s", name, parts.count - 1);
}

static bool has_fitting_size(Context *context, const Value *value) {
  int64_t count = shape_element_count(context, &value->shape)->value;
  return count > 0 && count <= MAX_ELEMENTS;
}

static bool check_size(Driver *driver, const Value *value, const char *name) {
  Context *context = driver->lowering.context;
  if (has_fitting_size(context, value)) return true;
  const char *reason = arena_format(&context->scratch, "expected a tensor of 1 to %d elements, found %lld",
                                    MAX_ELEMENTS, (long long)shape_element_count(context, &value->shape)->value);
  return name ? error_at(context, NULL, "\"%s\" does not suit a PIM chip: %s", name, reason)
              : report(driver, value->op->location, reason);
}

static bool check_symbols(Driver *driver) {
  const Function *function = driver->lowering.function;
  Context *context = driver->lowering.context;
  FOR_EACH (symbol, function->symbols) {
    bool is_extent = false;
    FOR_EACH (input, function->inputs) {
      for (int i = 0; i < input.shape.rank; i++) is_extent |= input.shape.extents[i] == symbol;
    }
    if (is_extent && !symbol_is_batch(function, symbol))
      error_at(context, NULL,
               "a PIM program has fixed sizes, but dimension \"%s\" has none: give it one with --dim %s=N",
               symbol->name, symbol->name);
  }
  return !context->error;
}

static void run_check(Driver *driver, const Op *check) {
  Value *condition = check->operands.items[0];
  float holds = 0;
  if (!value_is_constant(condition)) {
    report(driver, check->location, "it cannot check its data as it runs");
  } else if (!compute_tensor(&driver->lowering, condition, &holds, NULL, NULL) || holds == 0) {
    error_at(driver->lowering.context, check->location, "%s", check->message);
  }
}

static void check_opcodes(Driver *driver) {
  FOR_EACH (op, driver->lowering.function->body) {
    if (op->opcode == OP_REQUIRE && expr_never_holds(driver->lowering.context, op->expr))
      error_at(driver->lowering.context, op->location,
               "%s (a PIM program takes one sample, unless --dim fixes the batch size)", op->message);
    if (op->opcode == OP_CHECK) run_check(driver, op);
    if (op->opcode == OP_LOOP) report(driver, op->location, "it has no loops or branches");
    if (op->opcode == OP_BIND) report(driver, op->location, "its sizes cannot depend on data");
    if (op->opcode == OP_UPDATE) report(driver, op->location, "it cannot scatter, scan or sort");
  }
}

static bool check_sizes(Driver *driver) {
  const Function *function = driver->lowering.function;
  bool all_fit = true;
  FOR_EACH (input, function->inputs) all_fit &= check_size(driver, input.value, input.name);
  FOR_EACH (output, function->outputs) all_fit = all_fit && check_size(driver, output.value, output.name);
  FOR_EACH (op, function->body) {
    if (op->opcode == OP_GENERIC && !value_is_constant(op->result))
      all_fit = all_fit && check_size(driver, op->result, NULL);
    FOR_EACH (result, op->results) all_fit = all_fit && check_size(driver, result, NULL);
  }
  return all_fit;
}

// Whether the op copies elements and nothing else.
static bool only_moves(Context *context, const Op *op) {
  Scalar *value = generic_store(op)->value;
  return !generic_reduces(op) && is_choice(context, value) &&
         choice_constants(context, value) == scalar_bits(context, value->type, 0);
}

static bool lower_move(Lowering *lowering, const Op *op) {
  Arena *scratch = &lowering->context->scratch;
  Placement placement = {.frame = choose_frame(lowering, &op->domain, generic_store(op)->value, NULL, 0)};
  placement.sources = choice_sources(lowering, &placement.frame, generic_store(op)->value, false);
  if (placement.sources)
    map_put(scratch, &lowering->placements, op->result, COPY_ARRAY(scratch, Placement, &placement, 1));
  return placement.sources;
}

static bool lower_layer(Lowering *lowering, const Op *op) {
  Draft draft;
  if (!generic_reduces(op)) {
    draft_map(lowering, op, generic_store(op)->value, &draft);
  } else if (!draft_reduction(lowering, op, &draft)) {
    return false;
  }
  if (!build_epilogue(lowering, &draft)) return false;
  place_in_image(lowering, op->result, &draft.frame, layer_finish(lowering, draft.layer));
  return true;
}

static void lower_generic(Driver *driver, const Op *op) {
  Lowering *lowering = &driver->lowering;
  Context *context = lowering->context;
  bool is_move = only_moves(context, op);
  lowering->name = layer_name(context, op->location);
  lowering->refusal = NULL;
  ScalarList reads = op_reads(context, op);
  FOR_EACH (read, reads) {
    if (is_move && map_get(&driver->postponed, read->tensor))
      refuse(lowering, "%s", (const char *)map_get(&driver->postponed, read->tensor));
    if (!is_move) report_if_postponed(driver, read->tensor);
  }
  if (!is_move) {
    if (!lower_layer(lowering, op)) report(driver, op->location, lowering->refusal);
  } else if (lowering->refusal || !lower_move(lowering, op)) {
    map_put(&context->scratch, &driver->postponed, op->result, (void *)lowering->refusal);
  }
}

// The values that the chip has to compute.
static Map find_needed(Context *context, const Function *function, const HostWork *work) {
  Map needed = {0};
  FOR_EACH (output, function->outputs) map_put(&context->scratch, &needed, work[output_index].value, output.value);
  for (int i = function->body.count; i-- > 0;) {
    const Op *op = function->body.items[i];
    if (op->opcode == OP_CHECK || (op->result && !map_get(&needed, op->result))) continue;
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) map_put(&context->scratch, &needed, value, value);
  }
  return needed;
}

static bool lower_output(Driver *driver, const Port *output, HostWork work) {
  Lowering *lowering = &driver->lowering;
  NetworkPort port;
  if (!output_in_place(lowering, output, work.value, &port)) {
    report_if_postponed(driver, work.value);
    lowering->name = output->name;
    lowering->refusal = NULL;
    const Value *copy = copy_for_output(lowering, work.value);
    if (!copy || !output_in_place(lowering, output, copy, &port))
      return report(driver, work.value->op->location, lowering->refusal);
  }
  port.port.host = work.operation;
  port.port.host_length = work.length;
  LIST_PUSH(&lowering->context->arena, &lowering->network->outputs, port);
  return !lowering->context->error;
}

static void release_context(void *context) { context_release(context); }

bool pim_lower(Context *context, Function *function, Network *network) {
  *network = (Network){0};
  Driver driver = {.lowering = {context, function, network, .interpreter = NEW(&context->arena, Context)}};
  Lowering *lowering = &driver.lowering;
  context_defer(context, release_context, lowering->interpreter);
  if (!check_symbols(&driver)) return false;
  check_opcodes(&driver);
  if (function->symbols.count || !check_sizes(&driver)) return false;

  HostWork *work = NEW_ARRAY(&context->scratch, HostWork, function->outputs.count);
  FOR_EACH (output, function->outputs) work[output_index] = split_host_work(lowering, output.value);
  Map needed = find_needed(context, function, work);
  int kept = 0;
  FOR_EACH (op, function->body) {
    if (op->opcode == OP_GENERIC && map_get(&needed, op->result) && !value_is_constant(op->result))
      function->body.items[kept++] = op;
  }
  function->body.count = kept;
  find_layout_hints(lowering);
  FOR_EACH (op, function->body) lower_generic(&driver, op);
  if (context->error) return false;

  FOR_EACH (input, function->inputs) LIST_PUSH(&context->arena, &network->inputs, input_port(lowering, &input));
  FOR_EACH (output, function->outputs) {
    if (!lower_output(&driver, &output, work[output_index])) return false;
  }
  remove_dead_layers(lowering);
  merge_sibling_layers(lowering);
  return true;
}
