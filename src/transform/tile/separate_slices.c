// Where tasks each write a slice of a tensor's last dimension, stores the slices one after another instead.
//
// A core's prefetcher runs on past its slice into the next, and takes the lines from the core that is writing them. Two
// cores then fill a tensor five times more slowly than if each has pages of its own.
#include "transform/common/contraction.h"
#include "transform/common/quotients.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

enum {
  PAGE_BYTES = 4096,  // Prefetchers stop at its end.
  MIN_SLICE = 32,     // A reader's loop over fewer would end too often.
  MIN_ROWS = 16,
};

typedef struct {
  Context *context;
  Value *joined, *sliced;
  Expr *width;
} Slicer;

static Expr *slice_of(const Slicer *slicer, Expr *const *indices) {
  return expr_divide(slicer->context, indices[slicer->joined->shape.rank - 1], slicer->width);
}

// The width of the slices that a kernel's tasks write, or NULL.
static Expr *find_slice_width(Context *context, const Op *kernel, const Op *writer) {
  const Store *store = generic_store(writer);
  const Shape *shape = &store->target->shape;
  if (!kernel->domain.count || shape->rank < 2 || shape->rank == MAX_RANK) return NULL;
  Expr *length = shape->extents[shape->rank - 1],
       *width = expr_stride(context, store->indices[shape->rank - 1], kernel->domain.count - 1);
  if (!width || !expr_is_constant(width) || !expr_is_constant(length) || width->value < MIN_SLICE ||
      length->value % width->value)
    return NULL;
  bool shares_pages = length->value * type_bytes(store->target->type) <= 2 * (int64_t)PAGE_BYTES;
  return shares_pages && expr_estimate(shape_element_count(context, shape)) >= MIN_ROWS * length->value ? width : NULL;
}

// Whether an access stays within one slice, or `flatten` can make a loop of the slices.
static bool stays_affine(const Slicer *slicer, const Op *op, Expr *const *indices) {
  Expr *slice = slice_of(slicer, indices);
  if (slice->has_data) return false;
  for (int loop = 0; loop < op->domain.count; loop++) {
    if (!uses_loop(slice->variables, op, loop)) continue;
    Expr *divisor = slice->kind == EXPR_DIVIDE ? find_divisor(slice, op->domain.first + loop) : NULL;
    if (!divisor || !expr_is(expr_modulo(slicer->context, op->domain.extents[loop], divisor), 0)) return false;
    if (loop < op->domain.parallel_count && match_outer_product(op, &(OuterProduct){0})) return false;
  }
  return true;
}

static bool kernel_can_follow(const Slicer *slicer, const Op *kernel) {
  FOR_EACH (op, kernel->body) {
    if (op->opcode == OP_BUFFER) continue;
    if (op->opcode != OP_GENERIC) return false;
    ScalarList reads = op_reads(slicer->context, op);
    FOR_EACH (read, reads) {
      if (read->tensor == slicer->joined && !stays_affine(slicer, op, read->indices)) return false;
    }
    if (generic_store(op)->target == slicer->joined && !stays_affine(slicer, op, generic_store(op)->indices))
      return false;
  }
  return true;
}

static Expr **sliced_indices(const Slicer *slicer, Expr *const *indices) {
  int rank = slicer->joined->shape.rank;
  Expr **sliced = NEW_ARRAY(&slicer->context->arena, Expr *, rank + 1);
  sliced[0] = slice_of(slicer, indices);
  for (int i = 0; i < rank - 1; i++) sliced[i + 1] = indices[i];
  sliced[rank] = expr_modulo(slicer->context, indices[rank - 1], slicer->width);
  return sliced;
}

static Scalar *read_slice(Rewriter *rewriter, Scalar *node) {
  const Slicer *slicer = rewriter->state;
  if (node->tensor != slicer->joined) return node;
  return scalar_masked_read(rewriter->context, slicer->sliced, sliced_indices(slicer, node->indices), node->expr);
}

static void follow_slices(Slicer *slicer, const Op *kernel) {
  FOR_EACH (op, kernel->body) {
    op_rewrite(op, &(Rewriter){.context = slicer->context, .after = read_slice, .state = slicer});
    Store *store = op->stores.count ? generic_store(op) : NULL;
    if (!store || store->target != slicer->joined) continue;
    store->indices = sliced_indices(slicer, store->indices);
    store->target = slicer->sliced;
  }
}

static void separate(Context *context, const Map *all_uses, const Op *kernel, const Op *writer) {
  Slicer slicer = {context, generic_store(writer)->target, NULL, find_slice_width(context, kernel, writer)};
  const Uses *uses = map_get(all_uses, slicer.joined);
  if (!slicer.width || !uses || uses->is_pinned || uses->writers.count != 1 || !kernel_can_follow(&slicer, kernel))
    return;
  FOR_EACH (reader, uses->readers) {
    if (!kernel_can_follow(&slicer, reader)) return;
  }
  const Shape *joined = &slicer.joined->shape;
  Shape shape = {joined->rank + 1, {expr_divide(context, joined->extents[joined->rank - 1], slicer.width)}};
  for (int i = 0; i < joined->rank - 1; i++) shape.extents[i + 1] = joined->extents[i];
  shape.extents[joined->rank] = slicer.width;
  Op *buffer = slicer.joined->op;
  buffer->result = slicer.sliced = value_create(context, slicer.joined->type, &shape, buffer);
  follow_slices(&slicer, kernel);
  FOR_EACH (reader, uses->readers) follow_slices(&slicer, reader);
}

static void separate_slices(Context *context, Function *function, const Machine *machine) {
  if (machine->cores == 1) return;
  Map uses = find_uses(context, function);
  FOR_EACH (kernel, function->body) {
    if (kernel->opcode != OP_KERNEL) continue;
    FOR_EACH (op, kernel->body) {
      if (op->opcode == OP_GENERIC) separate(context, &uses, kernel, op);
    }
  }
}

const Pass separate_slices_pass = {"separate-slices", LEVEL_TILE, separate_slices};
