// Joins runs of kernels into fusion groups, so that what one passes to the next stays in a core's cache: softmax and
// the products around it, a normalisation, the layers of an inverted bottleneck.
//
// Each kernel is tried as a root with a few tilings, each with ever more of the kernels before it. A shortest path
// through those choices, by the cost model, decides the groups. The time is linear in the number of kernels.
#include "support/integers.h"
#include "transform/fusion_cost.h"
#include "transform/passes.h"
#include "transform/uses.h"

typedef struct {
  int64_t sizes[MAX_RANK];
} Tiling;

// The best way found to compute a block's kernels up to one of them.
typedef struct {
  Op *kernel;
  bool follows_barrier;  // A check, a loop or an update comes before it.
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

static Op *generic_of(const Step *step) { return step->kernel->body.items[0]; }

static bool reads_tensor(Context *context, const Op *generic, const Value *tensor) {
  ScalarList reads = op_reads(context, generic);
  FOR_EACH (read, reads) {
    if (buffer_storage(read->tensor) == buffer_storage(tensor)) return true;
  }
  return false;
}

// Whether the kernel `back` steps before the root computes a whole tensor just for the kernels after it.
static bool can_join(Fuser *fuser, const Step *root, int back) {
  Context *context = fuser->context;
  const Op *generic = generic_of(root - back);
  const Store *store = generic_store(generic);
  const Uses *uses = map_get(&fuser->uses, store->target);
  const Shape *shape = &store->target->shape;
  if (uses->is_pinned || uses->writers.count != 1 || !uses->readers.count ||
      shape->rank != generic->domain.parallel_count)
    return false;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->extents[i] != generic->domain.extents[i] ||
        store->indices[i] != domain_variable(context, &generic->domain, i))
      return false;
  }
  FOR_EACH (reader, uses->readers) {
    int position = 0;
    while (position < back && root[-position].kernel != reader) position++;
    if (position == back) return false;
  }
  return !reads_tensor(context, generic, generic_store(generic_of(root))->target);
}

static void try_tiling(Fuser *fuser, Step *root, int most_members, const Tiling *tiling) {
  group_start(&fuser->group, fuser->context, generic_of(root), tiling->sizes);
  double unfused = root->alone;
  for (int back = 1; back < most_members; back++) {
    group_add(&fuser->group, generic_of(root - back));
    GroupCycles cycles = estimate_group(&fuser->estimator, &fuser->group);
    unfused += root[-back].alone;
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
    try_sizes(fuser, root, most_members, slab, loop, 1);
    slab.sizes[loop] = 1;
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
  while (most_members < MAX_MEMBERS && !root[1 - most_members].follows_barrier && can_join(fuser, root, most_members))
    most_members++;
  // Work that one thread does at once stays in its cache without help.
  if (most_members > 1 && root->total - root[-most_members].total > PARALLEL_CYCLES)
    try_tilings(fuser, root, most_members);
}

// Leaves the producers' kernels empty.
static void build_group(Fuser *fuser, Step *root) {
  group_start(&fuser->group, fuser->context, generic_of(root), root->tiling.sizes);
  for (int back = 1; back < root->member_count; back++) {
    Op *kernel = root[-back].kernel;
    group_add(&fuser->group, generic_of(root - back));
    root->kernel->expr = expr_add(fuser->context, root->kernel->expr, kernel->expr);
    kernel->body.count = 0;
  }
  root->kernel->body = (Block){0};
  root->kernel->location = NULL;
  group_build(&fuser->group, fuser->function, root->kernel);
}

static void fuse_block(Fuser *fuser, Block *block) {
  Step *steps = NEW_ARRAY(&fuser->context->scratch, Step, block->count + 1), *last = steps;
  bool follows_barrier = true;
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP) fuse_block(fuser, &op->body);
    bool is_update = op->opcode == OP_KERNEL && op->body.items[0]->opcode == OP_UPDATE;
    follows_barrier |= op->opcode == OP_LOOP || op->opcode == OP_CHECK || is_update;
    if (op->opcode != OP_KERNEL || is_update) continue;
    *++last = (Step){.kernel = op, .follows_barrier = follows_barrier};
    choose_group(fuser, last);
    follows_barrier = false;
  }
  for (; last > steps; last -= last->member_count) {
    if (last->member_count > 1) build_group(fuser, last);
  }
  int kept = 0;
  FOR_EACH (op, *block) {
    if (op->opcode != OP_KERNEL || op->body.count) block->items[kept++] = op;
  }
  block->count = kept;
}

static void tile_and_fuse(Context *context, Function *function, const Machine *machine) {
  Fuser fuser = {context, function, estimator_create(context, machine, function), find_uses(context, function), {0}};
  fuse_block(&fuser, &function->body);
}

const Pass tile_and_fuse_pass = {"tile-and-fuse", LEVEL_TILE, tile_and_fuse};
