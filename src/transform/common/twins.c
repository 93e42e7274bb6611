#include "transform/common/twins.h"

#include <string.h>

static uint64_t hash_generic(const Op *op) {
  uint64_t hash = (uintptr_t)generic_store(op)->value;
  for (int i = 0; i < op->domain.count; i++) hash = hash_combine(hash, (uintptr_t)op->domain.extents[i]);
  FOR_EACH (accumulator, op->accumulators) hash = hash_combine(hash, (uintptr_t)accumulator.update);
  return hash_combine(hash, 0);
}

static bool generics_equal(const void *stored, const void *sought) {
  const Op *a = stored, *b = sought;
  return generic_store(a)->value == generic_store(b)->value && a->domain.parallel_count == b->domain.parallel_count &&
         a->domain.count == b->domain.count && a->accumulators.count == b->accumulators.count &&
         memcmp(a->domain.extents, b->domain.extents, (size_t)a->domain.count * sizeof(Expr *)) == 0 &&
         (!generic_reduces(a) || memcmp(a->accumulators.items, b->accumulators.items,
                                        (size_t)a->accumulators.count * sizeof(Accumulator)) == 0);
}

const Op *find_twin(Context *context, Map *seen, Op *generic) {
  const Op *twin = map_find(seen, hash_generic(generic), generic, generics_equal);
  if (!twin) map_insert(&context->scratch, seen, hash_generic(generic), generic, generics_equal, generic);
  return twin;
}

Value *merge_last_with_twin(Builder *builder, Map *seen) {
  Op *last = builder->block->items[builder->block->count - 1];
  const Op *twin = builder->block == &builder->function->body ? find_twin(builder->context, seen, last) : NULL;
  builder->block->count -= twin != NULL;
  return (twin ? twin : last)->result;
}
