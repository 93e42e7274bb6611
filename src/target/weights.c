#include "target/weights.h"

#include "runtime/pages.h"
#include "support/integers.h"
#include "target/buffer_layout.h"
#include "transform/common/uses.h"

WeightLayout weight_layout(Context *context, const Function *function) {
  Arena *arena = &context->arena;
  Map setup_results = find_weights(context, function), placed = {0};
  Arena mark = context->scratch;
  WeightLayout layout = {0};
  FOR_EACH (op, function->body) {
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) {
      if (map_get(&placed, value) || !value_is_weight(&setup_results, value)) continue;
      map_put(arena, &placed, value, value);
      LIST_PUSH(arena, &layout.weights, (Weight){value, layout.bytes});
      layout.bytes += round_up(buffer_static_bytes(context, value), BUFFER_ALIGNMENT);
    }
    arena_rewind(&context->scratch, mark);
  }
  arena_release(&context->scratch);
  return layout;
}
