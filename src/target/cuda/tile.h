// From a tile's linear layout, whose inputs are register, lane and warp, to what each thread does with it.
//
// The result is a layout's value, so an address is derived as any index is: compose the tile's layout with the inverse
// of a shared one, and ask for its output "offset".
#pragma once

#include "layout/encodings.h"
#include "target/cuda/threads.h"

static inline int64_t tile_register_count(const Layout *layout) { return layout_input_size(layout, LAYOUT_REGISTER); }

// One output for this thread's register number `slot`.
Expr *tile_index(const Threads *threads, const Layout *layout, int64_t slot, const char *output);
// The bits of a thread's number that move `output`.
int64_t tile_thread_bits(const Layout *layout, const char *output);
// The condition that none of those bits is set in this thread.
Expr *tile_is_first(const Threads *threads, int64_t bits);

// Combines each of `values` over the threads that differ only in `bits`, and leaves all of them with the same totals:
// by shuffles within a warp, and through shared memory between warps. All threads take part.
void tile_combine(Threads *threads, int64_t bits, ScalarOpcode combiner, int count, Scalar **values);
