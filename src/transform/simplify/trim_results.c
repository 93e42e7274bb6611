// Computes only the part of each tensor that is read. Going backwards, one slice so shrinks everything that leads up to
// it: a classifier that looks at one token needs only that token's row of the last layer.
//
// What a read takes is a box, with a stride along each dimension. A generic is cut down to one box around all its
// reads, or to a box for each of a few where that is much less, as for queries, keys and values from one product.
#include <string.h>

#include "support/integers.h"
#include "transform/common/generic.h"
#include "transform/common/ranges.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

enum { MAX_PIECES = 4 };

// A smaller saving is not worth the odd sizes that it leaves.
static const double MOST_KEPT = 0.8;

// first + stride * i, for i in [0, count)
typedef struct {
  Expr *first, *stride, *count;
} Progression;

typedef struct {
  Progression along[MAX_RANK];
} Box;

typedef struct {
  Context *context;
  Function *function;
  Map uses;
  Map reads;         // From a tensor to the ScalarList of its reads so far.
  Map replacements;  // From a read.
} Trimmer;

static Progression span(Context *context, Expr *first, Expr *end) {
  Expr *count = expr_max(context, expr_subtract(context, end, first), expr_constant(context, 0));
  return (Progression){first, expr_constant(context, 1), count};
}

static Expr *end_of(Context *context, Progression places) {
  Expr *last = expr_multiply(context, places.stride, expr_offset(context, places.count, -1));
  return expr_offset(context, expr_add(context, places.first, last), 1);
}

// The places that an index takes, as far as they lie within `extent`.
static Progression places_of(Context *context, Expr *index, Expr *extent) {
  Expr *zero = expr_constant(context, 0);
  Range range;
  // A late symbol may have no value yet where the tensor is computed.
  if (!index_range(context, index, ~(VariableSet)0, &range) || range.first->is_late || range.count->is_late)
    return span(context, zero, extent);
  Expr *end = expr_add(context, range.first, range.count);
  Progression places = span(context, expr_max(context, range.first, zero), expr_min(context, end, extent));
  if (__builtin_popcountll(index->variables) > 1 || !index_is_within(context, index, extent)) return places;
  if (!index->variables) return (Progression){index, range.count, range.count};
  Expr *stride = expr_stride(context, index, lowest_bit(index->variables));
  if (!stride || stride->is_late || !expr_always_holds(context, expr_offset(context, stride, -1))) return places;
  return (Progression){range.first, stride, expr_ceil_divide(context, range.count, stride)};
}

static Box box_of(Context *context, const Scalar *read) {
  Box box = {0};
  for (int i = 0; i < read->tensor->shape.rank; i++)
    box.along[i] = places_of(context, read->indices[i], read->tensor->shape.extents[i]);
  return box;
}

static void widen_box(Context *context, Box *box, const Box *other, const Shape *shape) {
  for (int i = 0; i < shape->rank; i++) {
    Progression a = box->along[i], b = other->along[i];
    if (!memcmp(&a, &b, sizeof(a))) continue;
    Expr *end = expr_max(context, end_of(context, a), end_of(context, b));
    box->along[i] = span(context, expr_min(context, a.first, b.first), expr_min(context, end, shape->extents[i]));
  }
}

// Of the whole tensor.
static double share_of(const Box *box, const Shape *shape) {
  double share = 1;
  for (int i = 0; i < shape->rank; i++)
    share *=
        (double)max_of(expr_estimate(box->along[i].count), 1) / (double)max_of(expr_estimate(shape->extents[i]), 1);
  return share;
}

static int find_box(const Box *boxes, int count, const Box *box) {
  int number = 0;
  while (number < count && memcmp(&boxes[number], box, sizeof(Box)) != 0) number++;
  return number;
}

// Gives how many boxes to compute; 0 for the whole tensor.
static int choose_boxes(Context *context, const Shape *shape, ScalarList reads, Box boxes[MAX_PIECES]) {
  Box hull = box_of(context, reads.items[0]);
  int count = 0;
  double apart = 0;
  FOR_EACH (read, reads) {
    Box box = box_of(context, read);
    if (share_of(&box, shape) > MOST_KEPT) return 0;
    if (count <= MAX_PIECES && find_box(boxes, count, &box) == count) {
      if (count < MAX_PIECES) boxes[count] = box;
      count++;
      apart += share_of(&box, shape);
    }
    widen_box(context, &hull, &box, shape);
    // Ever longer formulas for symbolic bounds would cost more than they save.
    if (count > MAX_PIECES && !shape_is_static(shape)) return 0;
  }
  if (count <= MAX_PIECES && apart <= MOST_KEPT * share_of(&hull, shape)) return count;
  boxes[0] = hull;
  return share_of(&hull, shape) <= MOST_KEPT;
}

static Value *build_piece(Builder *builder, const Op *op, const Box *box) {
  Context *context = builder->context;
  Domain domain = op->domain;
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < domain.parallel_count; loop++) {
    Progression places = box->along[loop];
    domain.extents[loop] = places.count;
    rewriter.variables[loop] =
        expr_add(context, places.first, expr_multiply(context, places.stride, domain_variable(context, &domain, loop)));
  }
  return build_generic_over(builder, op, &domain, &rewriter);
}

static Scalar *read_piece(Context *context, const Scalar *read, Value *piece, const Box *box) {
  Expr *indices[MAX_RANK];
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    indices[i] =
        expr_divide(context, expr_subtract(context, read->indices[i], box->along[i].first), box->along[i].stride);
  }
  return scalar_masked_read(context, piece, indices, read->expr);
}

// Appends the generics that take the place of `op`, if any.
static void trim_generic(Trimmer *trimmer, Builder *builder, const Op *op) {
  Context *context = trimmer->context;
  const ScalarList *reads = map_get(&trimmer->reads, op->result);
  const Uses *uses = map_get(&trimmer->uses, op->result);
  if (!reads || uses->is_pinned || value_is_constant(op->result)) return;
  Box boxes[MAX_PIECES];
  Value *pieces[MAX_PIECES] = {0};
  int count = choose_boxes(context, &op->result->shape, *reads, boxes);
  for (int i = 0; i < count; i++) pieces[i] = build_piece(builder, op, &boxes[i]);
  for (int i = 0; count && i < reads->count; i++) {
    Scalar *read = reads->items[i];
    Box box = box_of(context, read);
    int number = count > 1 ? find_box(boxes, count, &box) : 0;
    map_put(&context->scratch, &trimmer->replacements, read, read_piece(context, read, pieces[number], &boxes[number]));
  }
}

static void note_reads(Trimmer *trimmer, const Op *op) {
  Arena *scratch = &trimmer->context->scratch;
  ScalarList reads = op_reads(trimmer->context, op);
  FOR_EACH (read, reads) {
    ScalarList *known = map_get(&trimmer->reads, read->tensor);
    if (!known) map_put(scratch, &trimmer->reads, read->tensor, known = NEW(scratch, ScalarList));
    LIST_PUSH(scratch, known, read);
  }
}

static Scalar *replace_read(Rewriter *rewriter, Scalar *node) {
  Scalar *replacement = node->tensor ? map_get(rewriter->state, node) : NULL;
  return replacement ? rewrite_scalar(rewriter, replacement) : NULL;
}

static void trim_block(Trimmer *trimmer, Block *block) {
  Context *context = trimmer->context;
  Block ops;
  Builder builder = rebuild_block(context, trimmer->function, block, &ops);
  for (int i = ops.count; i-- > 0;) {
    Op *op = ops.items[i];
    int done = block->count;
    builder.location = op->location;
    if (op->opcode == OP_LOOP) trim_block(trimmer, &op->body);
    if (op->opcode == OP_GENERIC) trim_generic(trimmer, &builder, op);
    if (block->count == done) LIST_PUSH(&context->arena, block, op);
    while (done < block->count) note_reads(trimmer, block->items[done++]);
  }
  for (int low = 0, high = block->count - 1; low < high; low++, high--) {
    Op *moved = block->items[low];
    block->items[low] = block->items[high];
    block->items[high] = moved;
  }
  if (!trimmer->replacements.count) return;
  Rewriter rewriter = {.context = context, .before = replace_read, .state = &trimmer->replacements};
  FOR_EACH (op, *block) op_rewrite(op, &rewriter);
}

static void trim_results(Context *context, Function *function, const Machine *machine) {
  Trimmer trimmer = {context, function, find_uses(context, function), {0}, {0}};
  trim_block(&trimmer, &function->body);
  if (trimmer.replacements.count) simplify_pass.run(context, function, machine);
}

const Pass trim_results_pass = {"trim-results", LEVEL_GRAPH, trim_results};
