#include "target/plan_builder.h"

#include <assert.h>

#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "runtime/device_queue.h"
#include "support/integers.h"
#include "target/buffer_layout.h"
#include "target/size_builder.h"

typedef struct {
  Context *context;
  Arena *kept;
  const Program *program;
  SizeBuilder sizes;
  Map addresses;
  Map weights;  // From a value to its Weight.
  LIST(Step) steps;
  int max_argument_count, growing_region_count;
  Map settled;             // From a growing buffer or a condition to the SizeScope in which a step has seen to it.
  ExprList scratch_sizes;  // In bytes, each once.
  Map known_scratch_sizes;
  Map lasting_flags;
} Planner;

static void set_address(Planner *planner, const Value *value, int region, Expr *offset_bytes) {
  Arena *arena = &planner->context->arena;
  Address address = {region, size_builder_slot(&planner->sizes, offset_bytes)};
  map_put(arena, &planner->addresses, value, COPY_ARRAY(arena, Address, &address, 1));
}

// Reading from a device stalls it, so the flags that are checked outside loops share their memory with nothing, and are
// all read at once. Returns the bytes that they take at the start of the workspace.
static int64_t place_flags(Planner *planner) {
  int64_t bytes = 0;
  FOR_EACH (op, planner->program->function->body) {
    if (op->opcode != OP_CHECK || bytes == QUEUE_LASTING_BYTES) continue;
    Value *flag = op->operands.items[0];
    if (!value_is(flag, OP_BUFFER) || buffer_storage(flag) != flag || map_get(&planner->addresses, flag)) continue;
    set_address(planner, flag, REGION_WORKSPACE, expr_constant(planner->context, bytes));
    map_put(&planner->context->arena, &planner->lasting_flags, flag, flag);
    bytes += BUFFER_ALIGNMENT;
  }
  return bytes;
}

// Returns the size of the workspace region.
static Expr *assign_addresses(Planner *planner) {
  Context *context = planner->context;
  const Function *function = planner->program->function;
  int region = REGION_PORTS;
  FOR_EACH (input, function->inputs) set_address(planner, input.value, region++, expr_constant(context, 0));
  FOR_EACH (output, function->outputs)
    set_address(planner, buffer_storage(output.value), region++, expr_constant(context, 0));
  FOR_EACH (weight, planner->program->weights.weights) {
    set_address(planner, weight.value, REGION_WEIGHTS, expr_constant(context, weight.offset_bytes));
    map_put(&context->arena, &planner->weights, weight.value, &planner->program->weights.weights.items[weight_index]);
  }
  Expr *flag_bytes = expr_constant(context, planner->program->is_for_device ? place_flags(planner) : 0);
  BufferLayout layout = buffer_layout_growing(context, function->body, &planner->addresses);
  FOR_EACH (placed, layout.buffers) {
    if (placed.growing_span < 0) {
      set_address(planner, placed.buffer, REGION_WORKSPACE, expr_add(context, flag_bytes, placed.offset_bytes));
    } else {
      set_address(planner, placed.buffer, region + placed.growing_span, placed.offset_bytes);
    }
  }
  planner->growing_region_count = layout.growing_span_count;
  return expr_add(context, flag_bytes, layout.bytes);
}

static void add_late_sizes(Planner *planner, const Location *location) {
  Step sizes = size_builder_take_step(&planner->sizes, location);
  if (sizes.instruction_count) LIST_PUSH(&planner->context->arena, &planner->steps, sizes);
}

static void add_step(Planner *planner, const Location *location, Step step) {
  add_late_sizes(planner, location);
  LIST_PUSH(&planner->context->arena, &planner->steps, step);
}

// Whether no step that is sure to have run has seen to `key`. The caller then adds one.
static bool is_unsettled(Planner *planner, const void *key) {
  const SizeScope *scope = map_get(&planner->settled, key);
  if (scope && !scope->has_ended) return false;
  map_put(&planner->context->arena, &planner->settled, key, planner->sizes.scope);
  return true;
}

static const char *describe_purpose(Planner *planner, const Location *location) {
  if (!location) return "a tensor";
  return arena_copy_text(planner->kept, location_describe(&planner->context->scratch, location));
}

static const Address *address_of(const Planner *planner, const Value *value) {
  const Address *address = map_get(&planner->addresses, buffer_storage(value));
  assert(address);
  return address;
}

// Memory is provided at a buffer's first use, when the requirements that make sense of its size have been checked.
static void grow(Planner *planner, const Value *buffer, const Location *location) {
  if (!is_unsettled(planner, buffer)) return;
  Step step = {
      .kind = STEP_GROW, .region = address_of(planner, buffer)->region, .message = describe_purpose(planner, location)};
  step.count = size_builder_slot(&planner->sizes, buffer_bytes(planner->context, buffer));
  add_step(planner, location, step);
}

static bool needs_growing(const Planner *planner, const Value *value) {
  const Function *function = planner->sizes.function;
  int output = address_of(planner, value)->region - REGION_PORTS - function->inputs.count;
  return output >= function->outputs.count || (output >= 0 && output_is_late(&function->outputs.items[output]));
}

static void set_arguments(Planner *planner, Step *step, ValueList values, const Location *location) {
  Address *arguments = NEW_ARRAY(planner->kept, Address, values.count);
  FOR_EACH (value, values) {
    if (needs_growing(planner, value)) grow(planner, value, location);
    arguments[value_index] = *address_of(planner, value);
  }
  step->arguments = arguments;
  step->argument_count = values.count;
  planner->max_argument_count = (int)max_of(planner->max_argument_count, values.count);
}

static void set_symbols(Planner *planner, Step *step, ExprList symbols) {
  Slot *slots = NEW_ARRAY(planner->kept, Slot, symbols.count);
  FOR_EACH (symbol, symbols) slots[symbol_index] = (Slot)symbol->value;
  step->symbols = slots;
  step->symbol_count = symbols.count;
}

static void set_nodes(Planner *planner, Step *step, const Location *location) {
  Arena *scratch = &planner->context->scratch;
  LocationList parts = location_parts(scratch, location);
  const char **nodes = NEW_ARRAY(planner->kept, const char *, parts.count);
  FOR_EACH (part, parts) {
    const char *place = part->node && part->operation ? part->node : location_describe(scratch, part);
    nodes[part_index] = arena_format(planner->kept, part->operation ? "%s (%s)" : "%s", place, part->operation);
  }
  step->nodes = nodes;
  step->node_count = parts.count;
}

static Expr *task_count(Context *context, const Domain *domain) {
  Expr *count = expr_constant(context, 1);
  for (int i = 0; i < domain->count; i++) {
    count = expr_multiply(context, count, expr_max(context, domain->extents[i], expr_constant(context, 0)));
  }
  return count;
}

static void require_scratch(Planner *planner, Expr *bytes, const Location *location) {
  if (bytes->is_late) {
    Slot count = size_builder_slot(&planner->sizes, bytes);
    add_step(planner, location,
             (Step){.kind = STEP_SCRATCH, .count = count, .message = describe_purpose(planner, location)});
    return;
  }
  if (map_get(&planner->known_scratch_sizes, bytes)) return;
  map_put(&planner->context->arena, &planner->known_scratch_sizes, bytes, bytes);
  LIST_PUSH(&planner->context->arena, &planner->scratch_sizes, bytes);
}

// Follows the innermost dimensions of the tasks that move the kernel's opening prefetch.
static Stream find_stream(Planner *planner, const Op *kernel, Slot count) {
  Context *context = planner->context;
  const Op *opening = kernel->body.count ? kernel->body.items[0] : NULL;
  const Weight *weight =
      opening && opening->opcode == OP_PREFETCH ? map_get(&planner->weights, opening->operands.items[0]) : NULL;
  if (!weight) return (Stream){0};
  int64_t element_bytes = type_bytes(weight->value->type);
  Stream stream = {.exists = true,
                   .task_count = count,
                   .offset_bytes = weight->offset_bytes + expr_constant_term(opening->expr) * element_bytes};
  Expr *repeats = expr_constant(context, 1);
  for (int i = kernel->domain.count, found = 0; i-- > 0 && found < COUNT_OF(stream.moves);) {
    Expr *stride = expr_stride(context, opening->expr, i), *extent = kernel->domain.extents[i];
    if (stride && expr_is_constant(stride) && stride->value) {
      stream.moves[found++] = (StreamMove){size_builder_slot(&planner->sizes, repeats),
                                           size_builder_slot(&planner->sizes, extent), stride->value * element_bytes};
    }
    repeats = expr_multiply(context, repeats, extent);
  }
  return stream;
}

static void link_streams(Planner *planner) {
  Stream next = {0};
  for (Step *step = planner->steps.items + planner->steps.count; step != planner->steps.items;) {
    (--step)->next_stream = next;
    if (step->stream.exists) next = step->stream;
  }
}

static void add_launch(Planner *planner, const Op *op) {
  Context *context = planner->context;
  const Kernel *kernel = kernel_table_find(&planner->program->kernels, op);
  Step step = {.kind = STEP_LAUNCH, .kernel = kernel->number, .name = arena_copy_text(planner->kept, kernel->name)};
  set_arguments(planner, &step, kernel->frame.arguments, op->location);
  set_symbols(planner, &step, kernel->frame.symbols);
  if (!planner->program->is_for_device) require_scratch(planner, kernel->frame.scratch_bytes, op->location);
  step.count = size_builder_slot(&planner->sizes, task_count(context, &op->domain));
  step.stream = find_stream(planner, op, step.count);
  step.flops = size_builder_slot(&planner->sizes, op->expr ? op->expr : expr_constant(context, 0));
  set_nodes(planner, &step, op->location);
  add_step(planner, op->location, step);
}

// For a check or a bind.
static void add_reading(Planner *planner, const Op *op, Step step) {
  step.message = op_failure_message(planner->kept, op);
  set_arguments(planner, &step, op->operands, op->location);
  add_step(planner, op->location, step);
}

static void add_check(Planner *planner, const Op *op, bool is_in_loop) {
  bool lasts = !is_in_loop && map_get(&planner->lasting_flags, op->operands.items[0]);
  add_reading(planner, op, (Step){.kind = STEP_CHECK, .flag_lasts = lasts});
}

static void add_bind(Planner *planner, const Op *op) {
  Interval bounds = op->symbol->bounds;
  add_reading(
      planner, op,
      (Step){.kind = STEP_BIND, .symbol = (Slot)op->symbol->value, .least = bounds.min, .greatest = bounds.max});
}

static void add_requirement(Planner *planner, const Op *op) {
  if (!is_unsettled(planner, op->expr)) return;
  Step step = {.kind = STEP_REQUIRE, .message = op_failure_message(planner->kept, op)};
  set_symbols(planner, &step, expr_symbols(planner->context, op->expr));
  step.count = size_builder_slot(&planner->sizes, op->expr);
  add_step(planner, op->location, step);
}

static void add_steps(Planner *planner, Block block, bool is_in_loop);

static void add_loop(Planner *planner, const Op *op) {
  Step step = {.kind = STEP_LOOP, .symbol = (Slot)op->counter->value};
  step.count = size_builder_slot(&planner->sizes, op->expr);
  set_arguments(planner, &step, op->operands, op->location);
  size_builder_carry(&planner->sizes, op, true);
  add_step(planner, op->location, step);
  int body_start = planner->steps.count;
  size_builder_enter_loop(&planner->sizes);
  add_steps(planner, op->body, true);
  size_builder_carry(&planner->sizes, op, false);
  add_late_sizes(planner, op->location);
  size_builder_leave_loop(&planner->sizes);
  planner->steps.items[body_start - 1].body_length = planner->steps.count - body_start;
}

static void add_steps(Planner *planner, Block block, bool is_in_loop) {
  FOR_EACH (op, block) {
    if (op->opcode == OP_KERNEL) add_launch(planner, op);
    if (op->opcode == OP_CHECK) add_check(planner, op, is_in_loop);
    if (op->opcode == OP_BIND) add_bind(planner, op);
    if (op->opcode == OP_REQUIRE && (is_in_loop || !op_is_checked_first(op))) add_requirement(planner, op);
    if (op->opcode == OP_LOOP) add_loop(planner, op);
  }
}

int64_t plan_build(Context *context, Arena *kept, const Program *program, Plan *plan) {
  const Function *function = program->function;
  Planner planner = {
      .context = context, .kept = kept, .program = program, .sizes = size_builder_start(context, kept, function)};
  require_scratch(&planner, expr_constant(context, 0), NULL);
  Expr *workspace_bytes = assign_addresses(&planner);
  add_steps(&planner, function->body, false);
  FOR_EACH (output, function->outputs) {
    if (output_is_late(&output)) grow(&planner, output.value, NULL);
  }
  *plan =
      (Plan){.max_argument_count = planner.max_argument_count, .growing_region_count = planner.growing_region_count};
  plan->workspace_bytes = size_builder_slot(&planner.sizes, workspace_bytes);
  Expr *scratch_bytes = expr_greatest(context, planner.scratch_sizes.count, planner.scratch_sizes.items);
  plan->scratch_bytes = size_builder_slot(&planner.sizes, scratch_bytes);
  plan->signature = size_builder_finish(&planner.sizes);
  add_late_sizes(&planner, NULL);
  link_streams(&planner);
  plan->step_count = planner.steps.count;
  plan->steps = COPY_ARRAY(kept, Step, planner.steps.items, planner.steps.count);
  arena_release(&context->scratch);

  Expr *total = expr_add(context, workspace_bytes, scratch_bytes);
  return expr_is_constant(total) && !plan->growing_region_count ? total->value : -1;
}
