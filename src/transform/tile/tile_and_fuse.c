// Joins runs of kernels into fusion groups, so that what one passes to the next stays in a core's cache: softmax and
// the products around it, a normalisation, the layers of an inverted bottleneck.
//
// Each kernel is tried as a root with a few tilings, each with ever more of the kernels before it. A shortest path
// through those choices, by the cost model, decides the groups. The time is linear in the number of kernels.
#include "support/integers.h"
#include "transform/common/uses.h"
#include "transform/passes.h"
#include "transform/tile/fusion_cost.h"

typedef struct {
  int64_t sizes[MAX_RANK];
} Tiling;

// The best way found to compute a block's kernels up to one of them.
typedef struct {
  Op *const *kernel;     // Within the list of them all.
  bool follows_barrier;  // A check, a loop, an update or a kernel with tiles of its own comes before it.
  double alone, total;
  int member_count;
  Tiling tiling;
} Step;

typedef struct {
  Context *context;
  Function *function;
  Estimator estimator;
  Map uses;
  FusionGroup group;
} Fuser;

static Op *generic_of(const Step *step) { return (*step->kernel)->body.items[0]; }

// Decides which members of the group so far are kept. False if one of them cannot be.
static bool keep_shared_tensors(Fuser *fuser, const Step *root) {
  FusionGroup *group = &fuser->group;
  bool is_sound = true;
  for (int back = 1; back < group->count; back++) {
    group->is_kept[back] = !kernels_own_tensor(&fuser->uses, root->kernel, group->count, back);
    is_sound = is_sound && (!group->is_kept[back] || group_partitions(group, back));
  }
  return is_sound;
}

static void try_tiling(Fuser *fuser, Step *root, int most_members, const Tiling *tiling) {
  group_start(&fuser->group, fuser->context, generic_of(root), tiling->sizes);
  double unfused = root->alone;
  for (int back = 1; back < most_members; back++) {
    group_add(&fuser->group, generic_of(root - back));
    unfused += root[-back].alone;
    if (!kernels_own_tensor(&fuser->uses, root->kernel, most_members, back) && !group_partitions(&fuser->group, back))
      return;
    if (!keep_shared_tensors(fuser, root)) continue;
    GroupCycles cycles = estimate_group(&fuser->estimator, &fuser->group);
    if (cycles.arithmetic > 1.5 * unfused) return;
    double total = root[-back - 1].total + cycles.total;
    if (total >= root->total) continue;
    root->total = total;
    root->member_count = back + 1;
    root->tiling = *tiling;
  }
}

static void try_sizes(Fuser *fuser, Step *root, int most_members, Tiling tiling, int loop, int64_t multiple) {
  static const int64_t sizes[] = {1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 24, 28, 32, 48, 64, 96, 128, 192, 256};
  const Expr *extent = generic_of(root)->domain.extents[loop];
  for (int i = 0; i < COUNT_OF(sizes) &&
                  sizes[i] * multiple < min_of(extent->bounds.max, 4 * estimate_size(&fuser->estimator, extent));
       i++) {
    int64_t size = tiling.sizes[loop] = sizes[i] * multiple;
    // Lengths that do not divide the extent are only worth having where they fill register tiles.
    bool divides = expr_is_constant(extent) && extent->value % size == 0;
    if (divides || size % 4 == 0 || size == 1) try_tiling(fuser, root, most_members, &tiling);
  }
}

// Tiles are slabs in storage order, or slices of the vector loop.
static void try_tilings(Fuser *fuser, Step *root, int most_members) {
  const Op *generic = generic_of(root);
  int vector = generic_vector_loop(generic);
  Tiling slab = {0}, slice = {0};
  if (shape_is_static(&generic_store(generic)->target->shape)) try_tiling(fuser, root, most_members, &slab);
  for (int loop = 0; loop < vector; loop++) {
    int64_t period = loop_period(&fuser->estimator, generic, loop);
    try_sizes(fuser, root, most_members, slab, loop, period);
    slab.sizes[loop] = period;
  }
  slice.sizes[0] = vector > 1;
  if (vector > 0)
    try_sizes(fuser, root, most_members, slice, vector,
              machine_lanes(fuser->estimator.machine, generic_store(generic)->target->type));
}

static void choose_group(Fuser *fuser, Step *root) {
  root->alone = estimate_alone(&fuser->estimator, generic_of(root));
  root->total = root[-1].total + root->alone;
  root->member_count = 1;
  int most_members = 1;
  while (most_members < MAX_MEMBERS && !root[1 - most_members].follows_barrier &&
         kernel_can_feed(fuser->context, &fuser->uses, root->kernel, most_members))
    most_members++;
  // Work that one thread does at once stays in its cache without help.
  if (most_members > 1 && root->total - root[-most_members].total > PARALLEL_CYCLES)
    try_tilings(fuser, root, most_members);
}

static void build_group(Fuser *fuser, Step *root) {
  group_start(&fuser->group, fuser->context, generic_of(root), root->tiling.sizes);
  for (int back = 1; back < root->member_count; back++) group_add(&fuser->group, generic_of(root - back));
  keep_shared_tensors(fuser, root);
  group_build(&fuser->group, fuser->function, root->kernel, INT64_MAX);
}

static void fuse_block(Fuser *fuser, Block *block) {
  Step *steps = NEW_ARRAY(&fuser->context->scratch, Step, block->count + 1), *last = steps;
  Op **kernel = NEW_ARRAY(&fuser->context->scratch, Op *, block->count + 1);
  bool follows_barrier = true;
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP) fuse_block(fuser, &op->body);
    bool stands_apart = op->opcode == OP_KERNEL && (op->domain.count || op->body.items[0]->opcode != OP_GENERIC);
    follows_barrier |= op->opcode == OP_LOOP || op->opcode == OP_CHECK || stands_apart;
    if (op->opcode != OP_KERNEL || stands_apart) continue;
    *++kernel = op;
    *++last = (Step){.kernel = kernel, .follows_barrier = follows_barrier};
    choose_group(fuser, last);
    follows_barrier = false;
  }
  for (; last > steps; last -= last->member_count) {
    if (last->member_count > 1) build_group(fuser, last);
  }
  remove_empty_kernels(block);
}

static void tile_and_fuse(Context *context, Function *function, const Machine *machine) {
  Fuser fuser = {context, function, estimator_create(context, machine, function), find_uses(context, function), {0}};
  fuse_block(&fuser, &function->body);
}

const Pass tile_and_fuse_pass = {"tile-and-fuse", LEVEL_TILE, tile_and_fuse};
