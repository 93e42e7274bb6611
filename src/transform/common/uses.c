#include "transform/common/uses.h"

#include "transform/common/dead_ops.h"

static void pin(const Map *all, const Value *value) {
  Uses *uses = map_get(all, value);
  if (uses) uses->is_pinned = true;
}

static void add_user(Context *context, const Map *all, const Value *value, Block *block, Op *user, bool writes) {
  Uses *uses = map_get(all, value);
  if (!uses) return;
  Block *users = writes ? &uses->writers : &uses->readers;
  if (uses->block != block) {
    uses->is_pinned = true;
  } else if (!users->count || users->items[users->count - 1] != user) {
    LIST_PUSH(&context->scratch, users, user);
  }
}

static void add_accesses(Context *context, const Map *all, Block *block, Op *user, const Op *op) {
  ScalarList reads = op_reads(context, op);
  FOR_EACH (read, reads) add_user(context, all, read->tensor, block, user, false);
  FOR_EACH (store, op->stores) add_user(context, all, store.target, block, user, true);
  FOR_EACH (inner, op->body) add_accesses(context, all, block, user, inner);
}

static void add_block(Context *context, Map *all, Block *block) {
  FOR_EACH (op, *block) {
    if (op->result)
      map_put(&context->scratch, all, op->result, COPY_ARRAY(&context->scratch, Uses, &(Uses){.block = block}, 1));
    if (op->result && buffer_storage(op->result) != op->result) pin(all, op->result);
    if (op->opcode == OP_LOOP) {
      add_block(context, all, &op->body);
    } else {
      add_accesses(context, all, block, op, op);
    }
    FOR_EACH (operand, op->operands) pin(all, operand);
    FOR_EACH (yield, op->yields) pin(all, yield);
  }
}

Map find_uses(Context *context, Function *function) {
  Map all = {0};
  add_block(context, &all, &function->setup);
  add_block(context, &all, &function->body);
  FOR_EACH (output, function->outputs) pin(&all, output.value);
  return all;
}

const Op *unshared_producer(const Map *uses, const Scalar *node) {
  const Uses *own = node->tensor && value_is(node->tensor, OP_GENERIC) ? map_get(uses, node->tensor) : NULL;
  return own && !own->is_pinned && own->readers.count == 1 ? node->tensor->op : NULL;
}

void absorb_producers(Context *context, Function *function, GenericVisitor *visit) {
  Map uses = find_uses(context, function);
  visit_generics(context, function, visit, &uses);
  remove_dead_ops(context, function);
}

Map find_weights(Context *context, const Function *function) {
  Map weights = {0};
  FOR_EACH (op, function->setup) {
    if (op->result) map_put(&context->scratch, &weights, op->result, op);
  }
  return weights;
}

double weight_bytes(Context *context, const Map *weights, const Op *op) {
  double bytes = 0;
  ValueList values = op_used_values(context, op);
  FOR_EACH (value, values) {
    if (map_get(weights, value)) bytes += (double)typical_size(context, value) * type_bytes(value->type);
  }
  return bytes;
}
