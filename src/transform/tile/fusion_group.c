#include "transform/tile/fusion_group.h"

#include "support/integers.h"

static bool reads_tensor(Context *context, const Op *generic, const Value *tensor) {
  ScalarList reads = op_reads(context, generic);
  FOR_EACH (read, reads) {
    if (buffer_storage(read->tensor) == buffer_storage(tensor)) return true;
  }
  return false;
}

static Expr *store_shift(Context *context, const Op *generic, int loop) {
  return expr_subtract(context, generic_store(generic)->indices[loop],
                       domain_variable(context, &generic->domain, loop));
}

static const Value *kernel_target(const Op *kernel) { return generic_store(kernel->body.items[0])->target; }

static int count_among(Block kernels, Op *const *root, int count) {
  int found = 0;
  // A tensor with more users than a group has members is not worth the search.
  for (int i = 0; i < min_of(kernels.count, 8 * MAX_MEMBERS); i++) {
    for (int back = 0; back < count; back++) found += root[-back] == kernels.items[i];
  }
  return found;
}

bool kernel_can_feed(Context *context, const Map *all_uses, Op *const *root, int back) {
  const Op *generic = root[-back]->body.items[0];
  const Value *target = generic_store(generic)->target;
  const Uses *uses = map_get(all_uses, target), *root_uses = map_get(all_uses, kernel_target(*root));
  if (uses->is_pinned || target->shape.rank != generic->domain.parallel_count ||
      !count_among(uses->readers, root, back))
    return false;
  for (int i = 0; i < target->shape.rank; i++) {
    if (store_shift(context, generic, i)->variables) return false;
  }
  // Only in a pinned buffer does one tensor take the place of another.
  return !root_uses->is_pinned || !reads_tensor(context, generic, kernel_target(*root));
}

bool kernels_own_tensor(const Map *all_uses, Op *const *root, int count, int back) {
  const Uses *uses = map_get(all_uses, kernel_target(root[-back]));
  return count_among(uses->readers, root, count) == uses->readers.count &&
         count_among(uses->writers, root - 1, count - 1) == uses->writers.count;
}

bool kernel_can_join(Context *context, const Map *uses, Op *const *root, int back) {
  return kernel_can_feed(context, uses, root, back) && kernels_own_tensor(uses, root, back + 1, back);
}

static const Region *group_region(const FusionGroup *group, const Value *tensor) {
  for (int i = 0; i < group->reads.count; i++) {
    if (group->reads.items[i].tensor == tensor) return &group->reads.items[i];
  }
  return NULL;
}

static Range whole(Context *context, Expr *extent) { return (Range){expr_constant(context, 0), extent}; }

static Range unite(Context *context, Range a, Range b, Expr *extent) {
  if (a.first == b.first && a.count == b.count) return a;
  Expr *shift = expr_subtract(context, b.first, a.first);
  if (shift->variables) return whole(context, extent);
  Expr *low = expr_min(context, shift, expr_constant(context, 0)),
       *high = expr_max(context, a.count, expr_add(context, shift, b.count));
  return (Range){expr_add(context, a.first, low), expr_subtract(context, high, low)};
}

static Range range_within_tile(const FusionGroup *group, Expr *index, Expr *extent) {
  Context *context = group->context;
  Range range;
  bool moves = index_range(context, index, ~(variable_bit(group->tiles.count) - 1), &range) && range.first->variables;
  if (!moves || expr_always_holds(context, expr_subtract(context, range.count, extent))) return whole(context, extent);
  return range;
}

// One of the indices at which a generic reads one dimension of a tensor.
typedef struct {
  Value *tensor;
  int dimension;
  Expr *index;
} Subscript;

typedef LIST(Subscript) SubscriptList;

static bool subscripts_equal(const void *stored, const void *sought) {
  const Subscript *a = stored, *b = sought;
  return a->tensor == b->tensor && a->dimension == b->dimension && a->index == b->index;
}

// A generic is tried in very many groups, and a transform's many reads have few distinct subscripts. A tensor of rank 0
// has one without an index.
static SubscriptList subscripts_of(FusionGroup *group, const Op *generic) {
  Arena *scratch = &group->context->scratch;
  SubscriptList *list = map_get(&group->subscripts, generic);
  if (list) return *list;
  map_put(scratch, &group->subscripts, generic, list = NEW(scratch, SubscriptList));
  Map seen = {0};
  ScalarList reads = op_reads(group->context, generic);
  FOR_EACH (read, reads) {
    for (int i = 0; i < max_of(read->tensor->shape.rank, 1); i++) {
      Subscript *subscript = NEW(scratch, Subscript);
      *subscript = (Subscript){read->tensor, i, read->tensor->shape.rank ? read->indices[i] : NULL};
      uint64_t hash = hash_combine((uintptr_t)read->tensor + i, (uintptr_t)subscript->index);
      if (map_find(&seen, hash, subscript, subscripts_equal)) continue;
      map_insert(scratch, &seen, hash, subscript, subscripts_equal, subscript);
      LIST_PUSH(scratch, list, *subscript);
    }
  }
  return *list;
}

// `rewriter` takes the member's loops to the tile's.
static void add_subscript(FusionGroup *group, Rewriter *rewriter, Subscript subscript) {
  Context *context = group->context;
  Range *known = &((Region *)group_region(group, subscript.tensor))->ranges[subscript.dimension];
  Expr *extent = subscript.tensor->shape.extents[subscript.dimension], *index = subscript.index;
  bool is_whole = index->has_data || !index->variables || (known->count == extent && expr_is(known->first, 0));
  Range range = is_whole ? whole(context, extent) : range_within_tile(group, rewrite_expr(rewriter, index), extent);
  *known = known->count ? unite(context, *known, range, extent) : range;
}

static void add_member(FusionGroup *group, const Op *member) {
  Context *context = group->context;
  const Range *ranges = group->domains[group->count];
  group->is_kept[group->count] = false;
  group->members[group->count++] = member;
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < member->domain.count; loop++) {
    Range range = loop < member->domain.parallel_count ? ranges[loop] : whole(context, member->domain.extents[loop]);
    rewriter.variables[loop] =
        expr_add(context, range.first, expr_variable(context, group->tiles.count + loop, range.count));
  }
  SubscriptList subscripts = subscripts_of(group, member);
  FOR_EACH (subscript, subscripts) {
    if (!group_region(group, subscript.tensor))
      LIST_PUSH(&context->scratch, &group->reads, (Region){.tensor = subscript.tensor});
  }
  Arena mark = context->scratch;
  FOR_EACH (subscript, subscripts) {
    if (subscript.index) add_subscript(group, &rewriter, subscript);
  }
  arena_rewind(&context->scratch, mark);
}

void group_start(FusionGroup *group, Context *context, const Op *root, const int64_t *sizes) {
  group->context = context;
  group->tiles = (Domain){0};
  group->count = group->reads.count = 0;
  for (int loop = 0; loop < root->domain.parallel_count; loop++) {
    Expr *extent = root->domain.extents[loop], *size = expr_constant(context, sizes[loop]);
    group->domains[0][loop] = whole(context, extent);
    if (!sizes[loop] || expr_is(extent, 1)) continue;
    int number = group->tiles.count++;
    group->tiles.extents[number] = expr_ceil_divide(context, extent, size);
    group->domains[0][loop] =
        (Range){expr_multiply(context, size, domain_variable(context, &group->tiles, number)), size};
  }
  group->tiles.parallel_count = group->tiles.count;
  add_member(group, root);
}

void group_add(FusionGroup *group, const Op *producer) {
  const Region *region = group_region(group, generic_store(producer)->target);
  for (int i = 0; i < region->tensor->shape.rank; i++) {
    Range range = region->ranges[i];
    range.first = expr_subtract(group->context, range.first, store_shift(group->context, producer, i));
    group->domains[group->count][i] =
        range.first->variables ? range : whole(group->context, producer->domain.extents[i]);
  }
  add_member(group, producer);
}

bool group_partitions(const FusionGroup *group, int member) {
  Context *context = group->context;
  const Domain *domain = &group->members[member]->domain;
  VariableSet unused = variable_bit(group->tiles.count) - 1;
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    Range range = group->domains[member][loop];
    if (!range.first->variables) continue;
    if (!(range.first->variables & unused)) return false;
    int tile = lowest_bit(range.first->variables & unused);
    if (range.first != expr_multiply(context, range.count, domain_variable(context, &group->tiles, tile)) ||
        group->tiles.extents[tile] != expr_ceil_divide(context, domain->extents[loop], range.count))
      return false;
    unused &= ~variable_bit(tile);
  }
  return !unused;
}

typedef struct {
  const FusionGroup *group;
  Map buffers;  // From a member's tensor to its scratch.
} Scratch;

static Expr **scratch_indices(const Scratch *scratch, const Value *tensor, Expr *const *indices) {
  Context *context = scratch->group->context;
  const Region *region = group_region(scratch->group, tensor);
  Expr **shifted = NEW_ARRAY(&context->arena, Expr *, tensor->shape.rank);
  for (int i = 0; i < tensor->shape.rank; i++) shifted[i] = expr_subtract(context, indices[i], region->ranges[i].first);
  return shifted;
}

static Scalar *read_scratch(Rewriter *rewriter, Scalar *node) {
  const Scratch *scratch = rewriter->state;
  Value *buffer = node->tensor ? map_get(&scratch->buffers, node->tensor) : NULL;
  return buffer ? scalar_masked_read(rewriter->context, buffer, scratch_indices(scratch, node->tensor, node->indices),
                                     node->expr)
                : node;
}

// The member over the part of its region that lies within its tensor.
static Op *clipped_member(const FusionGroup *group, int number) {
  Context *context = group->context;
  const Op *member = group->members[number];
  Expr *starts[MAX_LOOPS] = {0}, *extents[MAX_LOOPS] = {0};
  for (int loop = 0; loop < member->domain.parallel_count; loop++) {
    Range range = group->domains[number][loop];
    starts[loop] = expr_max(context, range.first, expr_constant(context, 0));
    Expr *rest = expr_subtract(context, member->domain.extents[loop], starts[loop]);
    Expr *length = expr_add(context, range.count, expr_min(context, range.first, expr_constant(context, 0)));
    extents[loop] = expr_max(context, expr_min(context, length, rest), expr_constant(context, 0));
  }
  return generic_slice(context, member, group->tiles.count, starts, extents);
}

// Long rows start on cache lines. Short ones stay dense, so that loops can run across them.
static Expr *align_row(Context *context, Expr *length) {
  enum { LINE_ELEMENTS = 16 };
  if (length->bounds.max < 3 * LINE_ELEMENTS) return length;
  return expr_scale(context, expr_ceil_divide(context, length, expr_constant(context, LINE_ELEMENTS)), LINE_ELEMENTS);
}

static Shape scratch_shape(const FusionGroup *group, int member) {
  const Region *region = group_region(group, generic_store(group->members[member])->target);
  Shape shape = region->tensor->shape;
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = region->ranges[i].count;
  if (shape.rank > 1) shape.extents[shape.rank - 1] = align_row(group->context, shape.extents[shape.rank - 1]);
  return shape;
}

void group_build(const FusionGroup *group, Function *function, Op *const *root, int64_t most_scratch_bytes) {
  Context *context = group->context;
  Op *kernel = *root;
  for (int back = 1; back < group->count; back++) kernel->expr = expr_add(context, kernel->expr, root[-back]->expr);
  for (int back = 0; back < group->count; back++) root[-back]->body = (Block){0};
  kernel->location = NULL;
  Builder builder = {context, function, &kernel->body, NULL};
  Scratch scratch = {.group = group};
  kernel->domain = group->tiles;
  for (int i = group->count; i-- > 0;) {
    Op *member = clipped_member(group, i);
    op_rewrite(member, &(Rewriter){.context = context, .after = read_scratch, .state = &scratch});
    Store *store = generic_store(member);
    Shape shape = i ? scratch_shape(group, i) : (Shape){0};
    int64_t bytes =
        saturating_multiply(shape_element_count(context, &shape)->bounds.max, type_bytes(store->target->type));
    if (i > 0 && !group->is_kept[i] && bytes <= most_scratch_bytes) {
      Value *buffer = map_get(&scratch.buffers, store->target);
      if (!buffer) buffer = build_buffer(&builder, store->target->type, &shape);
      map_put(&context->scratch, &scratch.buffers, store->target, buffer);
      store->indices = scratch_indices(&scratch, store->target, store->indices);
      store->target = buffer;
    }
    LIST_PUSH(&context->arena, &kernel->body, member);
    kernel->location = location_join(context, kernel->location, member->location);
  }
}

void remove_empty_kernels(Block *block) {
  int kept = 0;
  FOR_EACH (op, *block) {
    if (op->opcode != OP_KERNEL || op->body.count) block->items[kept++] = op;
  }
  block->count = kept;
}
