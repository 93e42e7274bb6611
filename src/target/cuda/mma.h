// Multiplies tiles that lie in the registers of a block: on tensor cores, or else by multiply-adds. Only the layouts
// tell the two apart. A is rows by depth, and B is depth by columns.
#pragma once

#include "target/cuda/stage.h"

typedef struct {
  ElementType types[2];    // Of A and B.
  bool uses_tensor_cores;  // For f16, bf16, bytes, and f32 rounded to tf32. Else both types are that of the sums.
  int64_t shape[2];        // Of the block's sums. Each warp has at least 16 by 8 of them.
  int64_t warps[2];
  int64_t slices;  // So many such grids of warps share the depth, each with partial sums of its own.
} Multiplier;

ElementType multiplier_sum_type(const Multiplier *multiplier);
int multiplier_threads(const Multiplier *multiplier);
// The least depth of an operand.
int64_t multiplier_depth(const Multiplier *multiplier);
// With several slices there is a third axis, for them.
Layout multiplier_sum_layout(const Multiplier *multiplier);
Layout multiplier_operand_layout(const Multiplier *multiplier, MmaOperand operand, int64_t depth);

// A tile in registers that can change, grouped as the instructions take them.
typedef struct {
  Layout layout;
  int group;  // The elements in each register.
  ValueList registers;
} Fragments;

// Zeros.
Fragments fragments_of_sums(Threads *threads, const Multiplier *multiplier);
// Takes one scalar for each register of the layout.
Fragments fragments_of_operand(Threads *threads, const Multiplier *multiplier, MmaOperand operand, int64_t depth,
                               Scalar *const *values);
// Steps `first` to `first + depth` of a staged operand, whose reader is its multiplier_operand_layout.
Fragments fragments_load(Threads *threads, const Multiplier *multiplier, MmaOperand operand, const Stage *stage,
                         Expr *slot, int64_t first, int64_t depth);
// Reads of the registers, which see later changes.
Scalar **fragments_values(Context *context, const Fragments *fragments);
// Changes all the registers at once.
void fragments_assign(Threads *threads, const Fragments *fragments, Scalar *const *values);
void fragments_copy(Threads *threads, const Fragments *target, const Fragments *source);

// sums += a * b
void fragments_multiply(Threads *threads, const Multiplier *multiplier, const Fragments *sums, const Fragments *a,
                        const Fragments *b);
