// What the parts of `tile-attention` share: a task's scratch, and a way to build generics over its tile. The names are
// plain words, so only those parts include this.
#pragma once

#include "ops/arithmetic.h"
#include "transform/common/attention_tiles.h"

// Where the next op goes.
typedef struct {
  Builder builder;
  int depth;
} Place;

typedef struct {
  Math m;
  const Machine *machine;
  const Op *op;
  OnlineAttention attention;
  AttentionTiles tiles;
  Expr *starts[MAX_LOOPS];         // Of the task, and of the block of keys.
  Expr *query_count, *key_count;   // In them.
  bool has_one_block;              // So there is nothing to carry.
  bool has_transposed_sums;        // They have the queries across the lanes too.
  Value *queries, *scores, *sums;  // Scratch, as tile_attention.c describes it.
  Value *maxima, *totals, *decays;
  Value *query_pairs, *weight_pairs;  // NULL, unless the products take pairs of bf16.
} Tiler;

// A generic, in no block yet, over some of the attention's loops.
typedef struct {
  Op *op;
  Expr *at[MAX_LOOPS];  // By the attention's loops: the position within the tile.
  Rewriter rewriter;    // From the attention's variables.
} Step;

typedef struct {
  int loop;
  Expr *extent;
} Span;

static inline Expr *constant(const Tiler *tiler, int64_t value) { return expr_constant(tiler->m.context, value); }

static inline Expr *extent_of(const Tiler *tiler, int loop) { return tiler->op->domain.extents[loop]; }

// attention_task.c
// A buffer without `rows` has one dimension, and its accesses have no `second` index.
Value *task_scratch(Place *place, ElementType type, Expr *rows, Expr *columns);
Scalar *task_read(const Tiler *tiler, Value *buffer, Expr *first, Expr *second);
Expr *task_enter_loop(Place *place, Expr *count);
void step_start(const Tiler *tiler, const Place *place, Step *step, int parallel_count, int count, const Span *spans);
void step_reduce(const Tiler *tiler, Step *step, Scalar *initial, Scalar *update);
void step_store(const Tiler *tiler, Step *step, Value *target, Expr *first, Expr *second, Scalar *value);
void step_add(const Tiler *tiler, const Place *place, const Step *step);

// attention_weights.c
void task_transpose_queries(const Tiler *tiler, Place *place);
// Leaves the current block's weights in `scores`, and brings `maxima`, `totals` and `decays` up to date.
// `width` covers the queries, in whole vectors. `rounded_keys` goes with pairs.
void task_build_weights(const Tiler *tiler, Place *place, Expr *width, Value *rounded_keys);

// attention_pairs.c
bool task_gains_from_pairs(const Tiler *tiler);
// Scratch for so many rows, two to a word.
Value *task_pair_scratch(const Tiler *tiler, Place *place, Expr *rows, Expr *columns);
// Fills it from scratch that has the queries across its `width` columns.
void task_pair_rows(const Tiler *tiler, const Place *place, Value *source, Span rows, Expr *width, Value *words);
Value *task_round_keys(const Tiler *tiler, Place *place);
// These give a step that has been started over a product's three loops its sum.
void step_sum_score_pairs(const Tiler *tiler, Step *step, Value *rounded_keys);
void step_sum_value_pairs(const Tiler *tiler, Place *place, Step *step);
