#include "target/size_builder.h"

#include <assert.h>

#include "ir/print.h"
#include "target/buffer_layout.h"

typedef LIST(Requirement) RequirementList;

typedef struct {
  Slot slot;
  const SizeScope *scope;  // NULL unless it is late.
} KnownSlot;

static Slot add_slot(SizeBuilder *builder, int64_t initial, bool is_late) {
  LIST_PUSH(&builder->context->arena, &builder->initial_slots, initial);
  LIST_PUSH(&builder->context->arena, &builder->is_late, is_late);
  return builder->initial_slots.count - 1;
}

SizeBuilder size_builder_start(Context *context, Arena *kept, const Function *function) {
  SignatureSymbol *symbols = NEW_ARRAY(kept, SignatureSymbol, function->symbols.count);
  FOR_EACH (symbol, function->symbols) {
    symbols[symbol_index] = (SignatureSymbol){.name = arena_copy_text(kept, symbol->name), .input = -1};
  }
  FOR_EACH (input, function->inputs) {
    for (int i = 0; i < input.shape.rank; i++) {
      const Expr *extent = input.shape.extents[i];
      if (extent->kind != EXPR_SYMBOL || symbols[extent->value].input >= 0) continue;
      symbols[extent->value].input = input_index;
      symbols[extent->value].dimension = i;
    }
  }
  SizeBuilder builder = {.context = context, .kept = kept, .function = function, .symbols = symbols};
  FOR_EACH (symbol, function->symbols) add_slot(&builder, 0, symbol->is_late);
  size_builder_enter_loop(&builder);
  return builder;
}

void size_builder_enter_loop(SizeBuilder *builder) {
  builder->scope = COPY_ARRAY(&builder->context->arena, SizeScope, &(SizeScope){.outer = builder->scope}, 1);
}

void size_builder_leave_loop(SizeBuilder *builder) {
  builder->scope->has_ended = true;
  builder->scope = builder->scope->outer;
}

static Slot add_instruction(SizeBuilder *builder, SizeOpcode opcode, Slot a, Slot b, Slot c) {
  const bool *late = builder->is_late.items;
  bool is_late = late[a] || late[b] || late[c];
  SizeInstruction instruction = {opcode, add_slot(builder, 0, is_late), {a, b, c}};
  LIST_PUSH(&builder->context->arena, is_late ? &builder->late_instructions : &builder->instructions, instruction);
  return instruction.result;
}

static Slot add_binary(SizeBuilder *builder, SizeOpcode opcode, Slot a, Slot b) {
  return add_instruction(builder, opcode, a, b, b);
}

static Slot constant_slot(SizeBuilder *builder, int64_t value) {
  return size_builder_slot(builder, expr_constant(builder->context, value));
}

static Slot compile_sum(SizeBuilder *builder, const Expr *sum) {
  Slot total = constant_slot(builder, sum->value);
  for (int i = 0; i < sum->count; i++) {
    Slot operand = size_builder_slot(builder, sum->operands[i]);
    Slot term = add_binary(builder, SIZE_MULTIPLY, operand, constant_slot(builder, sum->coefficients[i]));
    total = add_binary(builder, SIZE_ADD, total, term);
  }
  return total;
}

static Slot compile_chain(SizeBuilder *builder, SizeOpcode opcode, const Expr *expr) {
  Slot result = size_builder_slot(builder, expr->operands[0]);
  for (int i = 1; i < expr->count; i++) {
    result = add_binary(builder, opcode, result, size_builder_slot(builder, expr->operands[i]));
  }
  return result;
}

static Slot compile_select(SizeBuilder *builder, const Expr *select) {
  Slot operands[3];
  for (int i = 0; i < 3; i++) operands[i] = size_builder_slot(builder, select->operands[i]);
  return add_instruction(builder, SIZE_SELECT, operands[0], operands[1], operands[2]);
}

static Slot compile(SizeBuilder *builder, const Expr *expr) {
  assert(!expr->variables && !expr->has_data);
  switch (expr->kind) {
    case EXPR_SYMBOL: return (Slot)expr->value;
    case EXPR_SUM: return compile_sum(builder, expr);
    case EXPR_PRODUCT: return compile_chain(builder, SIZE_MULTIPLY, expr);
    case EXPR_DIVIDE: return compile_chain(builder, SIZE_DIVIDE, expr);
    case EXPR_MIN: return compile_chain(builder, SIZE_MINIMUM, expr);
    case EXPR_MAX: return compile_chain(builder, SIZE_MAXIMUM, expr);
    case EXPR_SELECT: return compile_select(builder, expr);
    default: return add_slot(builder, expr->value, false);
  }
}

Slot size_builder_slot(SizeBuilder *builder, Expr *expr) {
  const KnownSlot *known = map_get(&builder->slots, expr);
  if (known && !(known->scope && known->scope->has_ended)) return known->slot;
  Arena *arena = &builder->context->arena;
  KnownSlot compiled = {compile(builder, expr), expr->is_late ? builder->scope : NULL};
  map_put(arena, &builder->slots, expr, COPY_ARRAY(arena, KnownSlot, &compiled, 1));
  return compiled.slot;
}

// All the values are copied first, since one may be another of the symbols.
void size_builder_carry(SizeBuilder *builder, const Op *loop, bool is_initial) {
  Context *context = builder->context;
  Slot zero = constant_slot(builder, 0), *values = NEW_ARRAY(&context->scratch, Slot, loop->sizes.count);
  FOR_EACH (size, loop->sizes) {
    values[size_index] =
        add_binary(builder, SIZE_ADD, size_builder_slot(builder, is_initial ? size.initial : size.next), zero);
  }
  FOR_EACH (size, loop->sizes) {
    LIST_PUSH(&context->arena, &builder->late_instructions,
              (SizeInstruction){SIZE_ADD, (Slot)size.symbol->value, {values[size_index], zero, zero}});
  }
}

Step size_builder_take_step(SizeBuilder *builder, const Location *location) {
  Step step = {.kind = STEP_SIZES, .instruction_count = builder->late_instructions.count};
  if (!step.instruction_count) return step;
  step.instructions =
      COPY_ARRAY(builder->kept, SizeInstruction, builder->late_instructions.items, step.instruction_count);
  step.message = located_message(builder->kept, location, "a size exceeds 64 bits");
  builder->late_instructions.count = 0;
  return step;
}

bool output_is_late(const Port *port) {
  bool is_late = buffer_storage(port->value) != port->value;
  for (int i = 0; i < port->shape.rank; i++) is_late |= port->shape.extents[i]->is_late;
  return is_late;
}

static SignaturePort describe_port(SizeBuilder *builder, const Port *port) {
  int rank = port->shape.rank - port->is_complex;
  Slot *extents = NEW_ARRAY(builder->kept, Slot, rank);
  Text shape = {.arena = &builder->context->arena};
  for (int i = 0; i < rank; i++) {
    extents[i] = size_builder_slot(builder, port->shape.extents[i]);
    if (i) text_print(&shape, ", ");
    print_expr(&shape, port->shape.extents[i]);
  }
  return (SignaturePort){
      .name = arena_copy_text(builder->kept, port->name),
      .shape = arena_format(builder->kept, "[%s]", text_string(&shape)),
      .rank = rank,
      .extents = extents,
      .bytes = size_builder_slot(builder, buffer_bytes(builder->context, port->value)),
      .is_late = output_is_late(port),
  };
}

static SignaturePort *describe_ports(SizeBuilder *builder, PortList ports) {
  SignaturePort *described = NEW_ARRAY(builder->kept, SignaturePort, ports.count);
  for (int i = 0; i < ports.count; i++) described[i] = describe_port(builder, &ports.items[i]);
  return described;
}

static void describe_all_ports(SizeBuilder *builder, Signature *signature) {
  const Function *function = builder->function;
  SignaturePort *inputs = describe_ports(builder, function->inputs),
                *outputs = describe_ports(builder, function->outputs);
  SignatureCache *caches = NEW_ARRAY(builder->kept, SignatureCache, function->caches.count);
  FOR_EACH (cache, function->caches) {
    int element_bytes = type_bytes(function->outputs.items[cache.output].value->type);
    caches[cache_index] =
        (SignatureCache){cache.input, cache.output, cache.axis, element_bytes, (Slot)cache.spare->value};
    inputs[cache.input].cache = outputs[cache.output].cache = &caches[cache_index];
  }
  signature->inputs = inputs;
  signature->outputs = outputs;
  signature->caches = caches;
  signature->cache_count = function->caches.count;
}

const char *located_message(Arena *arena, const Location *location, const char *message) {
  if (!location) return arena_format(arena, "%s", message);
  return arena_format(arena, "%s: %s", location_describe(arena, location), message);
}

const char *op_failure_message(Arena *arena, const Op *op) { return located_message(arena, op->location, op->message); }

static void collect_requirements(SizeBuilder *builder, Block block, RequirementList *requirements) {
  FOR_EACH (op, block) {
    if (!op_is_checked_first(op)) continue;
    LIST_PUSH(builder->kept, requirements,
              (Requirement){size_builder_slot(builder, op->expr), op_failure_message(builder->kept, op)});
  }
}

Signature size_builder_finish(SizeBuilder *builder) {
  const Function *function = builder->function;
  RequirementList requirements = {0};
  collect_requirements(builder, function->body, &requirements);
  Signature signature = {
      .max_extent = MAX_EXTENT,
      .symbol_count = function->symbols.count,
      .input_count = function->inputs.count,
      .output_count = function->outputs.count,
      .requirement_count = requirements.count,
      .symbols = builder->symbols,
      .requirements = requirements.items,
  };
  describe_all_ports(builder, &signature);
  Arena *kept = builder->kept;
  signature.sizes = (SizeProgram){
      .slot_count = builder->initial_slots.count,
      .initial_slots = COPY_ARRAY(kept, int64_t, builder->initial_slots.items, builder->initial_slots.count),
      .instruction_count = builder->instructions.count,
      .instructions = COPY_ARRAY(kept, SizeInstruction, builder->instructions.items, builder->instructions.count),
  };
  return signature;
}
