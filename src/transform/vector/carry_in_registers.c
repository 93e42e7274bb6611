// Holds in registers the small state that a folded loop passes from one trip to the next. Through memory, each use
// waits for the store before it, which takes longer than the arithmetic of a scan over numbers.
#include "transform/common/generic.h"
#include "transform/passes.h"

typedef struct {
  Value *buffer, *held;
  Expr *whole;  // The index of every access, or NULL if one takes only a part.
  bool is_read, is_written, is_local;
} State;

typedef struct {
  Context *context;
  Map states;  // By buffer.
  LIST(State *) in_order;
} Carrier;

static bool is_whole(const Value *buffer, const Expr *index) {
  const Expr *count = buffer->shape.extents[0];
  if (expr_is(count, 1)) return expr_is(index, 0);
  return index->kind == EXPR_VARIABLE && index->value == LANE_VARIABLE && index->operands[0] == count;
}

static State *note_access(Carrier *carrier, Value *buffer, Expr *index, const Expr *condition) {
  Arena *scratch = &carrier->context->scratch;
  State *state = map_get(&carrier->states, buffer);
  if (!state) {
    bool is_plain =
        value_is(buffer, OP_BUFFER) && buffer_storage(buffer) == buffer && type_bits(buffer->type) % 32 == 0;
    state = COPY_ARRAY(scratch, State, (&(State){.buffer = buffer, .whole = is_plain ? index : NULL}), 1);
    map_put(scratch, &carrier->states, buffer, state);
    LIST_PUSH(scratch, &carrier->in_order, state);
  }
  if (condition || !index || !is_whole(buffer, index)) state->whole = NULL;
  return state;
}

static void note_accesses(Carrier *carrier, Block block) {
  FOR_EACH (op, block) {
    ScalarList reads = op_reads(carrier->context, op);
    FOR_EACH (read, reads) note_access(carrier, read->tensor, read->indices[0], read->expr)->is_read = true;
    FOR_EACH (store, op->stores)
      note_access(carrier, store.target, store.indices[0], store.condition)->is_written = true;
    FOR_EACH (operand, op->operands) note_access(carrier, operand, NULL, NULL);
    note_accesses(carrier, op->body);
  }
}

static Value *holder_of(const Carrier *carrier, Value *buffer) {
  const State *state = map_get(&carrier->states, buffer);
  return state && state->held ? state->held : buffer;
}

static Scalar *read_held(Rewriter *rewriter, Scalar *node) {
  if (!node->tensor) return node;
  return scalar_masked_read(rewriter->context, holder_of(rewriter->state, node->tensor), node->indices, node->expr);
}

static void use_registers(Carrier *carrier, Block *block) {
  int kept = 0;
  FOR_EACH (op, *block) {
    State *declared = op->opcode == OP_BUFFER ? map_get(&carrier->states, op->result) : NULL;
    if (declared && declared->held) {
      declared->is_local = true;
      continue;
    }
    op_rewrite(op, &(Rewriter){.context = carrier->context, .after = read_held, .state = carrier});
    FOR_EACH (store, op->stores) op->stores.items[store_index].target = holder_of(carrier, store.target);
    use_registers(carrier, &op->body);
    block->items[kept++] = op;
  }
  block->count = kept;
}

static void build_moves(const Carrier *carrier, Builder *builder, bool is_loading) {
  Context *context = carrier->context;
  FOR_EACH (state, carrier->in_order) {
    if (!state->held || state->is_local) continue;
    Scalar *value = scalar_read(context, is_loading ? state->buffer : state->held, &state->whole);
    op_add_store(context, build_op(builder, OP_ASSIGN), is_loading ? state->held : state->buffer, state->whole, value,
                 NULL);
  }
}

static void carry_in_kernel(Context *context, Function *function, Op *kernel) {
  Carrier carrier = {.context = context};
  note_accesses(&carrier, kernel->body);
  Block ops;
  Builder builder = rebuild_block(context, function, &kernel->body, &ops);
  FOR_EACH (state, carrier.in_order) {
    if (state->whole && state->is_read && state->is_written)
      state->held = build_register(&builder, state->buffer->type, state->buffer->shape.extents[0]->value);
  }
  if (kernel->body.count) use_registers(&carrier, &ops);
  build_moves(&carrier, &builder, true);
  FOR_EACH (op, ops) LIST_PUSH(&context->arena, &kernel->body, op);
  build_moves(&carrier, &builder, false);
}

static void carry_in_block(Context *context, Function *function, Block block) {
  FOR_EACH (op, block) {
    if (op->opcode == OP_LOOP) carry_in_block(context, function, op->body);
    bool is_one_loop = op->opcode == OP_KERNEL && op->body.count == 1 && op->body.items[0]->opcode == OP_FOR;
    if (is_one_loop && !op->domain.count) carry_in_kernel(context, function, op);
  }
}

static void carry_in_registers(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  carry_in_block(context, function, function->body);
}

const Pass carry_in_registers_pass = {"carry-in-registers", LEVEL_VECTOR, carry_in_registers};
