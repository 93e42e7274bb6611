// Places the buffers that a block declares within one span of memory, so that buffers whose lifetimes do not overlap
// can share it. Offsets are expressions of the symbols and hold for all their values.
#pragma once

#include "ir/op.h"

typedef struct {
  Value *buffer;
  Expr *offset_bytes;  // A multiple of BUFFER_ALIGNMENT.
  int growing_span;    // Its number, or -1 for a buffer in the main span.
} PlacedBuffer;

typedef struct {
  LIST(PlacedBuffer) buffers;
  Expr *bytes;
  int growing_span_count;
} BufferLayout;

Expr *buffer_bytes(Context *context, const Value *buffer);
int64_t buffer_static_bytes(Context *context, const Value *buffer);

// Covers the buffers of `block` and of its loops, but not those private to its kernels, nor the keys of `excluded`
// (optional). The result is in the context's arena.
BufferLayout buffer_layout(Context *context, Block block, const Map *excluded);
// The same, but a buffer whose size is late, or in which others lie, starts a span that a run grows when it gets there.
// Such spans are shared too. The buffers that lie in others are left out.
BufferLayout buffer_layout_growing(Context *context, Block block, const Map *excluded);
