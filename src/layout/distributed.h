// What the planners ask of a layout that is distributed over threads, and the options that they share.
#pragma once

#include "layout/banks.h"
#include "layout/layout.h"

// Far beyond any GPU, and small enough that counts of bytes and passes cannot overflow.
enum { MAX_DISTRIBUTED_BITS = 40 };

typedef struct {
  int element_bits;       // 8, 16, 32, 64 or 128.
  int vector_bits;        // The most that a thread's plain load or store may move. 0 stands for 128.
  bool may_load_matrix;   // ldmatrix, from sm_75.
  bool may_store_matrix;  // stmatrix, from sm_90.
  // For conversions only.
  bool must_use_shared;  // Even where registers or shuffles would do.
  int64_t buffer_bytes;  // Rounds halve a larger buffer, as far as they can. 0 asks for the smallest.
  // The writer's first registers are neighbours in global memory and must stay so, in order, as cp.async needs. There
  // are then no rounds.
  bool keeps_writer_vector;
  int64_t writer_width;  // How many of them. 0 stands for all that fit in a vector.
} TransferOptions;

// The layout with just the inputs register, lane, warp and block, in that order. Fails if it has another input, more
// than 32 lanes or more than 2^40 slots or elements, or if the options make no sense.
Layout distributed_form(const Layout *layout, const TransferOptions *options);
// The same for two layouts of one tensor on the same threads, with the outputs of both in the source's order. If they
// are not that, or the source lacks an element of the target, `source` fails.
MUST_USE bool distributed_pair(Layout *source, Layout *target, const TransferOptions *options);

// In a distributed form, the span of the bases of the inputs from register to `last`.
Span distributed_span(const Layout *layout, const char *last);
// For a distributed pair: whether each element of the target is already in the source with the same value of `input`
// and of every later input. So LAYOUT_WARP asks whether no data leaves its warp.
bool distributed_stays_within(const Layout *source, const Layout *target, const char *input);

// The most elements in a plain access, as a number of bits.
int transfer_vector_bits(const TransferOptions *options);
