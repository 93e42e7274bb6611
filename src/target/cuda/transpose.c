// A block takes one tile of the two loops. It reads the transposed operands in a layout whose lanes follow their
// memory, converts them to one whose lanes follow the result's, and computes the rest of the map there.
#include "target/cuda/transpose.h"

#include "support/integers.h"
#include "target/cuda/convert.h"
#include "target/cuda/tile.h"
#include "target/llvm/emit.h"
#include "transform/common/generic.h"
#include "transform/vector/predicate.h"

enum {
  BLOCK_THREADS = 128,
  TILE_BYTES = 4096,
  MIN_TILE_ELEMENTS = 256,  // A smaller matrix lies within a few cache lines, which neighbouring threads share anyway.
  MAX_TRANSPOSED_READS = 4,
};

// The tile's axes.
typedef enum { ALONG_READS, ALONG_STORE } Axis;

typedef struct {
  const Op *op;
  Store store;  // Its reads carry their masks.
  ScalarList reads;
  int loops[2];
  int64_t shape[2];
  const Domain *grid;  // The op's loops, with those two counting tiles.
} Transposition;

// The other loop along which a read is contiguous, if it strides along the store's; or -1.
static int transposed_loop(Context *context, const Op *op, const Scalar *read, int store_loop) {
  Expr *offset = read->indices[0];
  if (offset->has_data || (read->expr && read->expr->has_data)) return -1;
  if (typical_stride(context, offset, op->domain.first + store_loop) <= 1) return -1;
  for (int loop = 0; loop < op->domain.count; loop++) {
    if (has_unit_stride(context, offset, op->domain.first + loop)) return loop;
  }
  return -1;
}

// The largest transposed read settles the loop, and others along the same one join it.
static bool find_reads(Context *context, Transposition *transposition) {
  ScalarList reads = scalar_reads(context, transposition->store.value);
  int *loops = transposition->loops;
  int64_t largest = -1;
  FOR_EACH (read, reads) {
    int loop = transposed_loop(context, transposition->op, read, loops[ALONG_STORE]);
    int64_t size = expr_estimate(read->tensor->shape.extents[0]);
    if (loop < 0 || size <= largest) continue;
    largest = size;
    loops[ALONG_READS] = loop;
  }
  FOR_EACH (read, reads) {
    if (largest >= 0 && transposition->reads.count < MAX_TRANSPOSED_READS &&
        transposed_loop(context, transposition->op, read, loops[ALONG_STORE]) == loops[ALONG_READS])
      LIST_PUSH(&context->scratch, &transposition->reads, read);
  }
  return transposition->reads.count > 0;
}

static int64_t tile_elements(const Transposition *transposition) {
  return transposition->shape[ALONG_READS] * transposition->shape[ALONG_STORE];
}

// As near a square as the extents allow.
static void choose_shape(Transposition *transposition) {
  int64_t *shape = transposition->shape, bytes = min_of(type_bytes(transposition->reads.items[0]->type),
                                                        type_bytes(transposition->store.target->type));
  shape[ALONG_READS] = shape[ALONG_STORE] = 1;
  for (int64_t side = 1; side < TILE_BYTES; side *= 2) {
    for (Axis axis = ALONG_READS; axis <= ALONG_STORE; axis++) {
      const Expr *extent = transposition->op->domain.extents[transposition->loops[axis]];
      if (side < extent->bounds.max && tile_elements(transposition) * bytes < TILE_BYTES) shape[axis] *= 2;
    }
  }
}

static bool match_transposition(Context *context, const Op *op, Transposition *transposition) {
  if (op->opcode != OP_GENERIC || generic_reduces(op) || op->domain.parallel_count != op->domain.count) return false;
  Store store = *generic_store(op);
  int loop = generic_vector_loop(op);
  if (loop < 0 || store.indices[0]->has_data || !has_unit_stride(context, store.indices[0], op->domain.first + loop))
    return false;
  if (store.condition) {
    if (store.condition->has_data) return false;
    store.value = scalar_guard(context, store.condition, store.value, scalar_bits(context, store.value->type, 0));
  }
  store.value = predicate_reads(&(Predicator){.context = context}, store.value);
  *transposition = (Transposition){.op = op, .store = store, .loops[ALONG_STORE] = loop};
  if (!find_reads(context, transposition)) return false;
  choose_shape(transposition);
  return tile_elements(transposition) >= MIN_TILE_ELEMENTS;
}

// One side of the tile: how it lies in memory, and how the threads hold it. The lowest registers make a vector.
typedef struct {
  const Transposition *transposition;
  Axis axis;
  int width;
  Layout layout;
} Side;

// A vector is aligned, and lies wholly inside or outside both the loop and the condition.
static int64_t aligned_width(Context *context, const Op *op, int loop, const Store *access) {
  int variable = op->domain.first + loop;
  if (access->condition && expr_uses(access->condition, variable)) return 1;
  Expr *start = expr_substitute(context, access->indices[0], variable, expr_constant(context, 0));
  return (int64_t)bit_at(lowest_bit(expr_possible_bits(start) | expr_possible_bits(op->domain.extents[loop]) |
                                    GPU_ACCESS_BYTES / type_bytes(access->target->type)));
}

// A thread's vectors are in neighbouring rows, so that the two sides have registers in common, and shared memory can be
// reached by vectors too.
static Side choose_side(const Threads *threads, const Transposition *transposition, Axis axis, const Store *access) {
  const int64_t *shape = transposition->shape;
  int64_t own[2], lanes[2], warps[2], registers = tile_elements(transposition) / threads->count;
  own[axis] = min_of(aligned_width(threads->builder.context, transposition->op, transposition->loops[axis], access),
                     min_of(registers, shape[axis]));
  lanes[axis] = min_of(shape[axis] / own[axis], WARP_THREADS);
  warps[axis] = min_of(shape[axis] / own[axis] / lanes[axis], threads->count / WARP_THREADS);
  lanes[!axis] = WARP_THREADS / lanes[axis];
  warps[!axis] = threads->count / WARP_THREADS / warps[axis];
  own[!axis] = shape[!axis] / lanes[!axis] / warps[!axis];
  return (Side){transposition, axis, (int)own[axis],
                layout_blocked(2, shape, own, lanes, warps, (int[]){(int)axis, !axis})};
}

// Has `rewriter` give the op at the vector that starts in register `slot`. Returns the condition that it is in range.
static Expr *place_vector(const Threads *threads, const Side *side, int64_t slot, Rewriter *rewriter) {
  Context *context = threads->builder.context;
  const Transposition *transposition = side->transposition;
  const Domain *domain = &transposition->op->domain;
  Expr **variables = rewriter->variables + domain->first, *inside[2];
  for (int loop = 0; loop < domain->count; loop++)
    variables[loop] = domain_variable(context, transposition->grid, loop);
  for (Axis axis = ALONG_READS; axis <= ALONG_STORE; axis++) {
    int loop = transposition->loops[axis];
    variables[loop] = expr_add(context, expr_scale(context, variables[loop], transposition->shape[axis]),
                               tile_index(threads, &side->layout, slot, layout_dim((int)axis)));
    inside[axis] = expr_condition_less(context, variables[loop], domain->extents[loop]);
  }
  Expr **along = variables + transposition->loops[side->axis];
  *along = expr_add(context, *along, vector_lane(context, side->width));
  return expr_min(context, inside[ALONG_READS], inside[ALONG_STORE]);
}

static Scalar **read_in_layout(Threads *threads, const Transposition *transposition, Scalar *read, Layout target) {
  Context *context = threads->builder.context;
  Side side = choose_side(threads, transposition, ALONG_READS, &(Store){read->tensor, read->indices, NULL, read->expr});
  int64_t count = tile_register_count(&side.layout);
  Scalar **values = NEW_ARRAY(&context->scratch, Scalar *, count);
  for (int64_t slot = 0; slot < count; slot += side.width) {
    Rewriter rewriter = {.context = context};
    Expr *mask = place_vector(threads, &side, slot, &rewriter), *offset = rewrite_expr(&rewriter, read->indices[0]);
    if (read->expr) mask = expr_min(context, mask, rewrite_expr(&rewriter, read->expr));
    Value *vector = build_register(&threads->builder, read->type, side.width);
    threads_assign(threads, vector, tile_lane(context, vector),
                   scalar_masked_read(context, read->tensor, &offset, mask));
    tile_unpack(context, vector, values + slot);
  }
  return tile_convert(threads, side.layout, target, values);
}

// `tiles` has the values of each transposed read.
static void store_vector(Threads threads, const Side *side, int64_t slot, Scalar **const *tiles) {
  Context *context = threads.builder.context;
  const Store *store = &side->transposition->store;
  Rewriter rewriter = {.context = context};
  Expr *inside = place_vector(&threads, side, slot, &rewriter);
  threads_enter_if(&threads,
                   store->condition ? expr_min(context, inside, rewrite_expr(&rewriter, store->condition)) : inside);
  FOR_EACH (read, side->transposition->reads) {
    Value *vector = tile_pack(&threads, tiles[read_index] + slot, side->width);
    map_put(&context->scratch, &rewriter.done, read, tile_vector(context, vector));
  }
  threads_assign(&threads, store->target, rewrite_expr(&rewriter, store->indices[0]),
                 rewrite_scalar(&rewriter, store->value));
}

bool transpose_over_grid(Context *context, Function *function, Op *kernel, const Op *op) {
  Transposition transposition;
  if (!match_transposition(context, op, &transposition)) return false;
  transposition.grid = &kernel->domain;
  kernel->domain = op->domain;
  kernel->domain.first = 0;
  for (Axis axis = ALONG_READS; axis <= ALONG_STORE; axis++) {
    Expr **extent = &kernel->domain.extents[transposition.loops[axis]];
    *extent = expr_ceil_divide(context, *extent, expr_constant(context, transposition.shape[axis]));
  }
  Threads threads = threads_begin(context, function, kernel, BLOCK_THREADS);
  Side side = choose_side(&threads, &transposition, ALONG_STORE, &transposition.store);
  Scalar **tiles[MAX_TRANSPOSED_READS] = {0};
  FOR_EACH (read, transposition.reads) tiles[read_index] = read_in_layout(&threads, &transposition, read, side.layout);
  for (int64_t slot = 0; slot < tile_register_count(&side.layout); slot += side.width)
    store_vector(threads, &side, slot, tiles);
  return true;
}
