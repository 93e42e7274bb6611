// Buffers are assigned to bins as values are to registers, in one scan over the ops. A bin is as large as its largest
// buffer and the bins lie end to end, so no two sizes ever need to be compared exactly: estimates only steer the
// choice. The scan prefers the bin that was freed last, which is the likeliest to be in a cache. Time is linear in the
// ops for each level of nesting.
#include "target/buffer_layout.h"

#include <assert.h>
#include <string.h>

#include "ir/polynomial.h"
#include "runtime/pages.h"
#include "support/integers.h"

enum {
  SEARCHED_BINS = 32,
  MAX_OFFSET_TERMS = 32,
  // A buffer takes no bin that is this many times too large, since a larger buffer would then need a new one.
  MAX_SLACK = 8,
};

typedef struct {
  ExprList sizes;  // In bytes, of its buffers.
  Expr *offset_bytes;
  int64_t estimate;
  int growing_span;
} Bin;

typedef LIST(Bin *) BinList;

typedef struct {
  Value *buffer;
  const Block *scope;
  const Op *last_user;  // Among the ops of `scope`, so a buffer used within a loop lives through all of it.
  Bin *bin;
  bool grows;
} Lifetime;

typedef LIST(Lifetime *) LifetimeList;

typedef struct {
  Context *context;
  const Map *excluded;
  Map lifetime_of;
  LifetimeList lifetimes;
  BinList bins, free_bins, free_growing_bins;  // The last freed is last.
  bool may_grow;
  int growing_span_count;
} Scan;

Expr *buffer_bytes(Context *context, const Value *buffer) {
  Expr *count = expr_max(context, shape_element_count(context, &buffer->shape), expr_constant(context, 0));
  return expr_scale(context, count, type_bytes(buffer->type));
}

int64_t buffer_static_bytes(Context *context, const Value *buffer) {
  Expr *bytes = buffer_bytes(context, buffer);
  assert(expr_is_constant(bytes));
  return bytes->value;
}

// The most recently freed bin that suits, or else the largest that is too small; -1 if there is neither.
static int choose_free_bin(const Scan *scan, int64_t estimate) {
  Bin *const *bins = scan->free_bins.items;
  int largest = -1;
  for (int i = scan->free_bins.count - 1; i >= 0 && i >= scan->free_bins.count - SEARCHED_BINS; i--) {
    if (bins[i]->estimate >= estimate) {
      if (bins[i]->estimate / MAX_SLACK < max_of(estimate, BUFFER_ALIGNMENT)) return i;
    } else if (largest < 0 || bins[i]->estimate > bins[largest]->estimate) {
      largest = i;
    }
  }
  return largest;
}

static Bin *take_bin(Scan *scan, Expr *bytes) {
  Context *context = scan->context;
  int64_t estimate = expr_estimate(bytes);
  int chosen = scan->free_bins.count ? choose_free_bin(scan, estimate) : -1;
  if (chosen < 0) {
    Bin *bin = NEW(&context->scratch, Bin);
    *bin = (Bin){.estimate = estimate, .growing_span = -1};
    LIST_PUSH(&context->scratch, &bin->sizes, bytes);
    LIST_PUSH(&context->scratch, &scan->bins, bin);
    return bin;
  }
  Bin **place = &scan->free_bins.items[chosen], *bin = *place;
  memmove(place, place + 1, (--scan->free_bins.count - chosen) * sizeof(Bin *));
  if (bytes != bin->sizes.items[bin->sizes.count - 1]) LIST_PUSH(&context->scratch, &bin->sizes, bytes);
  bin->estimate = max_of(bin->estimate, estimate);
  return bin;
}

static Bin *take_growing_bin(Scan *scan) {
  if (scan->free_growing_bins.count) return scan->free_growing_bins.items[--scan->free_growing_bins.count];
  Bin bin = {.offset_bytes = expr_constant(scan->context, 0), .growing_span = scan->growing_span_count++};
  return COPY_ARRAY(&scan->context->scratch, Bin, &bin, 1);
}

static void declare(Scan *scan, const Block *scope, Value *buffer) {
  if (buffer_storage(buffer) != buffer || (scan->excluded && map_get(scan->excluded, buffer))) return;
  Arena *scratch = &scan->context->scratch;
  Lifetime *lifetime = NEW(scratch, Lifetime);
  *lifetime = (Lifetime){.buffer = buffer, .scope = scope};
  lifetime->grows = scan->may_grow && buffer_bytes(scan->context, buffer)->is_late;
  map_put(scratch, &scan->lifetime_of, buffer, lifetime);
  LIST_PUSH(scratch, &scan->lifetimes, lifetime);
}

// For each op of a block, the block's own buffers that it uses.
static LifetimeList *find_uses(Scan *scan, const Block *block) {
  Arena *scratch = &scan->context->scratch;
  LifetimeList *uses = NEW_ARRAY(scratch, LifetimeList, block->count);
  int lifetime_count = scan->lifetimes.count;
  FOR_EACH (op, *block) {
    if (op->opcode == OP_BUFFER) declare(scan, block, op->result);
    if (op->opcode == OP_BUFFER || scan->lifetimes.count == lifetime_count) continue;
    ValueList used = op_used_values(scan->context, op);
    FOR_EACH (value, used) {
      Lifetime *lifetime = map_get(&scan->lifetime_of, buffer_storage(value));
      if (!lifetime || lifetime->scope != block) continue;
      lifetime->grows |= value != lifetime->buffer;
      if (lifetime->last_user == op) continue;
      lifetime->last_user = op;
      LIST_PUSH(scratch, &uses[op_index], lifetime);
    }
  }
  return uses;
}

static void scan_block(Scan *scan, const Block *block) {
  LifetimeList *uses = find_uses(scan, block);
  FOR_EACH (op, *block) {
    FOR_EACH (lifetime, uses[op_index]) {
      if (lifetime->bin) continue;
      lifetime->bin =
          lifetime->grows ? take_growing_bin(scan) : take_bin(scan, buffer_bytes(scan->context, lifetime->buffer));
    }
    if (op->opcode != OP_KERNEL) scan_block(scan, &op->body);
    FOR_EACH (lifetime, uses[op_index]) {
      BinList *free_bins = lifetime->grows ? &scan->free_growing_bins : &scan->free_bins;
      if (lifetime->last_user == op) LIST_PUSH(&scan->context->scratch, free_bins, lifetime->bin);
    }
  }
}

// Wraps a long sum as the one term max(0, sum). Each offset would otherwise repeat the terms of all before it.
static Expr *keep_short(Context *context, Expr *offset) {
  if (expr_term_count(offset) <= MAX_OFFSET_TERMS) return offset;
  return expr_intern(context,
                     &(Expr){.kind = EXPR_MAX, .count = 2, .operands = (Expr *[]){expr_constant(context, 0), offset}});
}

static BufferLayout lay_out(Context *context, Block block, const Map *excluded, bool may_grow) {
  Scan scan = {.context = context, .excluded = excluded, .may_grow = may_grow};
  scan_block(&scan, &block);
  Expr *zero = expr_constant(context, 0), *alignment = expr_constant(context, BUFFER_ALIGNMENT);
  BufferLayout layout = {.bytes = zero, .growing_span_count = scan.growing_span_count};
  FOR_EACH (bin, scan.bins) {
    bin->offset_bytes = layout.bytes;
    Expr *bytes = expr_greatest(context, bin->sizes.count, bin->sizes.items);
    Expr *rounded = expr_multiply(context, expr_ceil_divide(context, bytes, alignment), alignment);
    layout.bytes = expr_add(context, keep_short(context, layout.bytes), rounded);
  }
  FOR_EACH (lifetime, scan.lifetimes) {
    Bin bin = lifetime->bin ? *lifetime->bin : (Bin){.offset_bytes = zero, .growing_span = -1};
    LIST_PUSH(&context->arena, &layout.buffers, (PlacedBuffer){lifetime->buffer, bin.offset_bytes, bin.growing_span});
  }
  return layout;
}

BufferLayout buffer_layout(Context *context, Block block, const Map *excluded) {
  return lay_out(context, block, excluded, false);
}

BufferLayout buffer_layout_growing(Context *context, Block block, const Map *excluded) {
  return lay_out(context, block, excluded, true);
}
