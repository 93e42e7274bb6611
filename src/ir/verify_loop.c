// Loops: the values and the sizes that they carry, and what they stack.
#include "ir/verifier.h"

// What `value`, an argument or a result of the loop, is before the first trip or else after a trip.
static Value with_carried_sizes(const Op *loop, const Value *value, bool is_initial) {
  Value substituted = *value;
  for (int i = 0; i < value->shape.rank; i++) {
    const CarriedSize *size = loop_find_size(loop, value->shape.extents[i]);
    if (size) substituted.shape.extents[i] = is_initial ? size->initial : size->next;
  }
  return substituted;
}

static bool verify_carried(Verifier *verifier, const Op *loop, int number) {
  const Value *argument = loop->arguments.items[number];
  Value initial = with_carried_sizes(loop, argument, true), next = with_carried_sizes(loop, argument, false);
  return verify_same_type(verifier, "argument", number, loop->operands.items[number], &initial) &&
         verify_same_type(verifier, "yield", number, &next, loop->yields.items[number]) &&
         verify_same_type(verifier, "result", number, argument, loop->results.items[number]);
}

static bool verify_stacked(Verifier *verifier, const Op *loop, int number) {
  const Value *yield = loop->yields.items[number];
  if (yield->shape.rank >= MAX_RANK)
    return verifier_fail(verifier, "yield %d has too many dimensions to stack", number);
  Expr *length = loop->is_conditional ? expr_offset(verifier->context, loop->counter, 1) : loop->expr;
  Value expected = {.type = yield->type, .shape = {yield->shape.rank + 1, {length}}};
  for (int i = 0; i < yield->shape.rank; i++) expected.shape.extents[i + 1] = yield->shape.extents[i];
  Value found = with_carried_sizes(loop, loop->results.items[number], false);
  return verify_same_type(verifier, "result", number, &expected, &found);
}

static bool verify_loop_signature(Verifier *verifier, const Op *loop) {
  int carried = loop->operands.count;
  if (loop->is_conditional) {
    if (!carried) return verifier_fail(verifier, "must carry its condition");
    if (!verify_condition(verifier, loop->operands.items[0])) return false;
    carried -= verifier->function->level != LEVEL_GRAPH;
  }
  if (loop->arguments.count != carried || loop->yields.count < carried || loop->results.count != loop->yields.count) {
    return verifier_fail(verifier, "%d operands, %d arguments, %d yields and %d results do not match", carried,
                         loop->arguments.count, loop->yields.count, loop->results.count);
  }
  if (verifier->function->level != LEVEL_GRAPH && loop->yields.count)
    return verifier_fail(verifier, "yields below the graph level");
  for (int i = 0; i < loop->yields.count; i++)
    if (!(i < carried ? verify_carried : verify_stacked)(verifier, loop, i)) return false;
  return true;
}

bool verify_loop(Verifier *verifier, const Op *loop) {
  if (!verify_expr(verifier, loop->expr) || !verify_loop_signature(verifier, loop)) return false;
  if (!verify_operands(verifier, loop)) return false;
  FOR_EACH (size, loop->sizes)
    if (!verify_size(verifier, size.initial)) return false;
  FOR_EACH (size, loop->sizes)
    if (!verifier_bind_symbol(verifier, "the size", size.symbol)) return false;

  int outer_count = verifier->scope.count, outer_symbol_count = verifier->bound_symbols.count;
  FOR_EACH (argument, loop->arguments)
    if (!verifier_define(verifier, argument)) return false;
  if (!verifier_bind_symbol(verifier, "the counter", loop->counter) || !verify_block(verifier, loop->body))
    return false;
  verifier_focus(verifier, loop);
  FOR_EACH (yield, loop->yields)
    if (!verify_use(verifier, yield)) return false;
  FOR_EACH (size, loop->sizes)
    if (!verify_size(verifier, size.next)) return false;
  verifier_unbind_symbols(verifier, outer_symbol_count);
  verifier_close_scope(verifier, outer_count);
  verifier_focus(verifier, loop);
  FOR_EACH (result, loop->results)
    if (!verifier_define(verifier, result)) return false;
  return true;
}
