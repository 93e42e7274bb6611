#include "target/cuda/epilogue.h"

#include "support/integers.h"
#include "target/cuda/convert.h"
#include "target/llvm/emit.h"
#include "transform/predicate.h"

enum { SECTOR_BYTES = 32 };

typedef struct {
  MatrixVectors vectors;
  Layout layout;
  Scalar **sums;
} Results;

// Whether neighbouring lanes hold neighbouring vectors already, enough of them to fill a sector of memory.
static bool is_coalesced(const Layout *layout, MatrixVectors vectors, int element_bytes) {
  const char *axis = layout_dim(vectors.axis);
  if (layout->outputs.count > 2 || layout_consecutive_along(layout, LAYOUT_REGISTER, axis) != vectors.width)
    return false;
  int64_t run = vectors.width;
  for (int bit = 0; bit < WARP_LANE_BITS && layout_basis(layout, LAYOUT_LANE, bit, axis) == run; bit++) run *= 2;
  return run * element_bytes >= SECTOR_BYTES;
}

// The slices become the top registers, and are added in order.
static Results arrange(Threads *threads, const Epilogue *epilogue, const Layout *layout, Scalar *const *sums) {
  Context *context = threads->builder.context;
  const Store *store = &epilogue->store;
  int bytes = type_bytes(store->target->type);
  int64_t shape[2] = {layout_output_size(layout, layout_dim(0)), layout_output_size(layout, layout_dim(1))},
          slices = layout_output_size(layout, layout_dim(2)), each = max_of(shape[0] * shape[1] / threads->count, 1);
  int most = (int)min_of(min_of(GPU_ACCESS_BYTES / bytes, each), min_of(shape[0], shape[1]));
  MatrixVectors vectors = matrix_find_vectors(context, epilogue->extents, store->indices[0], store->condition, most);
  if (is_coalesced(layout, vectors, bytes))
    return (Results){vectors, *layout, COPY_ARRAY(&context->scratch, Scalar *, sums, each)};
  Results results = {vectors, matrix_coalesced_layout(vectors, shape, threads->count), NULL};
  Layout target = results.layout;
  if (layout->outputs.count > 2)
    target = layout_product(target, layout_identity(slices, LAYOUT_REGISTER, layout_dim(2)));
  results.sums = tile_convert(threads, *layout, target, sums);
  for (int64_t i = each; i < each * slices; i++)
    results.sums[i % each] = scalar_binary(context, SCALAR_ADD, results.sums[i % each], results.sums[i]);
  return results;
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
static void add_vector(Threads *threads, Op *assign, const Epilogue *epilogue, const Results *results, Value *sums,
                       int64_t first, Expr *const origin[2]) {
  Context *context = threads->builder.context;
  const Store *store = &epilogue->store;
  MatrixPlace place =
      matrix_place(threads, epilogue->extents, results->vectors, &results->layout, first, origin, (bool[]){true, true});
  Expr *lane = expr_variable(context, LANE_VARIABLE, sums->shape.extents[0]);
  map_put(&context->scratch, &place.rewriter->done, scalar_accumulator(context, sums->type, 0),
          scalar_read(context, sums, &lane));
  Expr *condition = expr_min(context, expr_min(context, place.is_inside[0], place.is_inside[1]),
                             matrix_is_owner(threads, &results->layout));
  if (store->condition) condition = expr_min(context, condition, rewrite_expr(place.rewriter, store->condition));
  if (expr_never_holds(context, condition)) return;
  Scalar *value = rewrite_scalar(place.rewriter, store->value);
  if (store->condition || reads_its_target(context, store))
    value = scalar_guard(context, condition, value, scalar_bits(context, value->type, 0));
  op_add_store(context, assign, store->target, rewrite_expr(place.rewriter, store->indices[0]),
               predicate_reads(&(Predicator){.context = context}, value),
               expr_always_holds(context, condition) ? NULL : condition);
}

void epilogue_store(Threads *threads, const Epilogue *epilogue, Layout layout, Scalar *const *sums,
                    Expr *const origin[2]) {
  Results results = arrange(threads, epilogue, &layout, sums);
  int width = results.vectors.width;
  ValueList vectors = {0};
  for (int64_t first = 0; first < layout_input_size(&results.layout, LAYOUT_REGISTER); first += width)
    LIST_PUSH(&threads->builder.context->scratch, &vectors, tile_pack(threads, results.sums + first, width));
  // In one statement the vectors share what they read, such as a bias.
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  FOR_EACH (vector, vectors)
    add_vector(threads, assign, epilogue, &results, vector, (int64_t)vector_index * width, origin);
}
