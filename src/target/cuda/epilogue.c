#include "target/cuda/epilogue.h"

#include "support/integers.h"
#include "target/cuda/convert.h"
#include "target/llvm/emit.h"
#include "transform/vector/predicate.h"

enum { SECTOR_BYTES = 32 };

// How the threads hold the results when they store them.
typedef struct {
  MatrixVectors vectors;
  Layout layout;
} Arrangement;

// Whether neighbouring lanes hold neighbouring vectors already, enough of them to fill a sector of memory.
static bool is_coalesced(const Layout *layout, MatrixVectors vectors, int element_bytes) {
  const char *axis = layout_dim(vectors.axis);
  if (layout->outputs.count > 2 || layout_consecutive_along(layout, LAYOUT_REGISTER, axis) != vectors.width)
    return false;
  int64_t run = vectors.width;
  for (int bit = 0; bit < WARP_LANE_BITS && layout_basis(layout, LAYOUT_LANE, bit, axis) == run; bit++) run *= 2;
  return run * element_bytes >= SECTOR_BYTES;
}

static Arrangement arrange(const Threads *threads, const Epilogue *epilogue, const Layout *layout) {
  const Store *store = &epilogue->store;
  int bytes = type_bytes(store->target->type);
  int64_t shape[2] = {layout_output_size(layout, layout_dim(0)), layout_output_size(layout, layout_dim(1))},
          each = max_of(shape[0] * shape[1] / threads->count, 1);
  int most = (int)min_of(min_of(GPU_ACCESS_BYTES / bytes, each), min_of(shape[0], shape[1]));
  MatrixVectors vectors =
      matrix_find_vectors(threads->builder.context, epilogue->extents, store->indices[0], store->condition, most);
  return (Arrangement){vectors, is_coalesced(layout, vectors, bytes)
                                    ? *layout
                                    : matrix_coalesced_layout(vectors, shape, threads->count)};
}

static int64_t result_count(const Arrangement *arrangement) { return tile_register_count(&arrangement->layout); }

// The slices become the top registers, and are added in order.
static Scalar **gather_sums(Threads *threads, const Arrangement *arrangement, const Layout *layout,
                            Scalar *const *sums) {
  Layout target = arrangement->layout;
  int64_t slices = layout_output_size(layout, layout_dim(2)), count = result_count(arrangement);
  if (layout->outputs.count > 2)
    target = layout_product(target, layout_identity(slices, LAYOUT_REGISTER, layout_dim(2)));
  Scalar **totals = tile_convert(threads, *layout, target, sums);
  for (int64_t i = count; i < count * slices; i++)
    totals[i % count] = scalar_binary(threads->builder.context, SCALAR_ADD, totals[i % count], totals[i]);
  return totals;
}

static bool reads_its_target(Context *context, const Store *store) {
  ScalarList reads = scalar_reads(context, store->value);
  FOR_EACH (read, reads) {
    if (read->tensor == store->target) return true;
  }
  return false;
}

// Past the end a thread computes the last results again, so that no read is masked and all can start at once. That
// would be a race only for a store in place.
static Store vector_store(const Threads *threads, const Epilogue *epilogue, const Arrangement *arrangement,
                          int64_t first, Expr *const origin[2]) {
  Context *context = threads->builder.context;
  const Store *store = &epilogue->store;
  MatrixPlace place = matrix_place(threads, epilogue->extents, arrangement->vectors, &arrangement->layout, first,
                                   origin, (bool[]){true, true});
  Expr *condition = expr_min(context, expr_min(context, place.is_inside[0], place.is_inside[1]),
                             matrix_is_owner(threads, &arrangement->layout));
  if (store->condition) condition = expr_min(context, condition, rewrite_expr(place.rewriter, store->condition));
  Scalar *value = rewrite_scalar(place.rewriter, store->value);
  if (store->condition || reads_its_target(context, store))
    value = scalar_guard(context, condition, value, scalar_bits(context, value->type, 0));
  Expr *offset = rewrite_expr(place.rewriter, store->indices[0]);
  return (Store){store->target, COPY_ARRAY(&context->arena, Expr *, &offset, 1),
                 predicate_reads(&(Predicator){.context = context}, value),
                 expr_always_holds(context, condition) ? NULL : condition};
}

void epilogue_read_early(Threads *threads, Epilogue *epilogue, Layout layout, Expr *const origin[2]) {
  Context *context = threads->builder.context;
  Arrangement arrangement = arrange(threads, epilogue, &layout);
  int width = arrangement.vectors.width;
  ScalarWalk walk = {0};
  for (int64_t first = 0; first < result_count(&arrangement); first += width)
    walk_scalar(context, &walk, vector_store(threads, epilogue, &arrangement, first, origin).value);
  ScalarList reads = scalars_with_opcode(context, walk.nodes, SCALAR_READ);
  if (reads.count * width > MAX_EARLY_REGISTERS) return;
  FOR_EACH (read, reads) {
    if (read->depth || read->tensor == epilogue->store.target) continue;
    Value *held =
        build_register(&threads->builder, read->type, read->variables & variable_bit(LANE_VARIABLE) ? width : 1);
    threads_assign(threads, held, tile_lane(context, held), read);
    map_put(&context->scratch, &epilogue->early, read, held);
  }
}

typedef struct {
  const Map *early;
  Value *sums;
} Held;

static Scalar *read_held(Rewriter *rewriter, Scalar *node) {
  const Held *held = rewriter->state;
  Value *source = node->opcode == SCALAR_ACCUMULATOR ? held->sums : map_get(held->early, node);
  return source ? tile_vector(rewriter->context, source) : NULL;
}

void epilogue_store(Threads *threads, const Epilogue *epilogue, Layout layout, Scalar *const *sums,
                    Expr *const origin[2]) {
  Context *context = threads->builder.context;
  Arrangement arrangement = arrange(threads, epilogue, &layout);
  Scalar **totals = gather_sums(threads, &arrangement, &layout, sums);
  int width = arrangement.vectors.width;
  ValueList vectors = {0};
  for (int64_t first = 0; first < result_count(&arrangement); first += width)
    LIST_PUSH(&context->scratch, &vectors, tile_pack(threads, totals + first, width));
  // In one statement the vectors share what they read, such as a bias.
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  FOR_EACH (vector, vectors) {
    Store store = vector_store(threads, epilogue, &arrangement, (int64_t)vector_index * width, origin);
    if (store.condition && expr_never_holds(context, store.condition)) continue;
    Rewriter rewriter = {.context = context, .before = read_held, .state = &(Held){&epilogue->early, vector}};
    store.value = rewrite_scalar(&rewriter, store.value);
    LIST_PUSH(&context->arena, &assign->stores, store);
  }
}
