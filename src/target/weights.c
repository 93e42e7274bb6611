#include "target/weights.h"

#include "runtime/pages.h"
#include "support/integers.h"
#include "target/buffer_layout.h"

WeightLayout weight_layout(Context *context, const Function *function) {
  Arena *arena = &context->arena;
  Map from_setup = {0}, placed = {0};
  FOR_EACH (op, function->setup) {
    if (op->result) map_put(arena, &from_setup, op->result, op);
  }
  WeightLayout layout = {0};
  FOR_EACH (op, function->body) {
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) {
      if (map_get(&placed, value) || !(value_is(value, OP_CONSTANT) || map_get(&from_setup, value))) continue;
      map_put(arena, &placed, value, value);
      LIST_PUSH(arena, &layout.weights, (Weight){value, layout.bytes});
      layout.bytes += round_up(buffer_static_bytes(context, value), BUFFER_ALIGNMENT);
    }
    arena_release(&context->scratch);
  }
  return layout;
}
