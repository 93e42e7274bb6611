// A run of generics computed tile by tile. The last, the root, is cut into tiles; for each tile, every earlier member
// computes just the region that later members read, halo included, into scratch memory. A tensor that other kernels use
// too is kept where it is.
#pragma once

#include "transform/common/generic.h"
#include "transform/common/ranges.h"
#include "transform/common/uses.h"

enum { MAX_MEMBERS = 10 };

// A box of a tensor, over the tile variables. It may stick out of the tensor; its size is the same for every tile.
typedef struct {
  Value *tensor;
  Range ranges[MAX_RANK];
} Region;

typedef struct {
  Context *context;
  Domain tiles;
  int count;
  const Op *members[MAX_MEMBERS];        // The root first, then backwards.
  Range domains[MAX_MEMBERS][MAX_RANK];  // What each member's parallel loops cover.
  bool is_kept[MAX_MEMBERS];             // Whether a member stores into its tensor, and not into scratch.
  LIST(Region) reads;                    // What the members read of each tensor.
  Map subscripts;  // Of each generic that has been tried, which must not be tried again once it is built into a group.
} FusionGroup;

// `sizes` has a tile size for each parallel loop of the root; 0 leaves a loop whole.
void group_start(FusionGroup *group, Context *context, const Op *root, const int64_t *sizes);
// Adds the generic of a kernel that can feed the group.
void group_add(FusionGroup *group, const Op *producer);
// Whether each result of the member lies in exactly one tile, as it must for the member to be kept.
bool group_partitions(const FusionGroup *group, int member);

// In these, `root` points into a list of kernels of one generic each, in program order.
// Whether the kernel `back` places before the root computes a box of a tensor that a kernel after it reads.
bool kernel_can_feed(Context *context, const Map *uses, Op *const *root, int back);
// Whether the last `count` kernels are all that use the tensor which that kernel stores into.
bool kernels_own_tensor(const Map *uses, Op *const *root, int count, int back);
// Whether it can feed them, and they and it own its tensor.
bool kernel_can_join(Context *context, const Map *uses, Op *const *root, int back);
// Makes the root's kernel compute the group, and leaves the others empty. A member whose scratch might be larger than
// `most_scratch_bytes` keeps its tensor, which is only sound if no two tiles compute the same element.
void group_build(const FusionGroup *group, Function *function, Op *const *root, int64_t most_scratch_bytes);
void remove_empty_kernels(Block *block);
