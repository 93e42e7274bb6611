// Makes one kernel of a recurrence's product and the elementwise work after it, with a task for each tile of units. A
// core then keeps its own weights and its own part of the state, and a step costs one hand-over.
//
// Every task reads all of the hidden state, so that gets two copies, which the steps write in turn.
#include "support/integers.h"
#include "transform/common/cost.h"
#include "transform/common/quotients.h"
#include "transform/passes.h"
#include "transform/tile/fusion_group.h"

enum { MAX_MAPS = 12 };

typedef struct {
  Context *context;
  Op *loop;
  Op *product, *maps[MAX_MAPS];
  Op *kernels[MAX_MAPS + 1];  // The product's first.
  int map_count;
  int unit_loop;  // Of the maps.
  Expr *size;     // Of a tile.
  int writer;     // The map that changes what the product reads, or -1.
} Run;

static Op *only_generic(const Op *op) {
  bool is_plain = op->opcode == OP_KERNEL && op->body.count == 1 && op->body.items[0]->opcode == OP_GENERIC;
  return is_plain ? op->body.items[0] : NULL;
}

static int tile_loop(const Run *run) { return run->product->domain.parallel_count - 2; }

// Whether each element has a place of its own, at its variables.
static bool stores_in_order(Context *context, const Op *generic) {
  const Store *store = generic_store(generic);
  if (store->condition || buffer_storage(store->target) != store->target ||
      store->target->shape.rank != generic->domain.parallel_count)
    return false;
  for (int i = 0; i < store->target->shape.rank; i++) {
    if (store->target->shape.extents[i] != generic->domain.extents[i] ||
        store->indices[i] != domain_variable(context, &generic->domain, i))
      return false;
  }
  return true;
}

// Whether `reader` reads what `writer` stores at any other point than the same one.
static bool reads_across(Context *context, const Op *reader, const Op *writer) {
  const Store *store = generic_store(writer);
  ScalarList reads = op_reads(context, reader);
  FOR_EACH (read, reads) {
    if (buffer_storage(read->tensor) != buffer_storage(store->target)) continue;
    if (generic_reduces(reader) || read != scalar_read(context, store->target, store->indices)) return true;
  }
  return false;
}

// Whether the map reads only its own tile of the product. The first such read tells the size of the tiles.
static bool stays_in_tile(Run *run, const Op *map) {
  Context *context = run->context;
  ScalarList reads = op_reads(context, map);
  FOR_EACH (read, reads) {
    if (read->tensor != generic_store(run->product)->target) continue;
    Expr *tile = read->indices[tile_loop(run)];
    if (!run->size) run->size = find_divisor(tile, run->unit_loop);
    if (!run->size || !expr_is_constant(run->size) ||
        tile != expr_divide(context, domain_variable(context, &map->domain, run->unit_loop), run->size) ||
        expr_ceil_divide(context, map->domain.extents[run->unit_loop], run->size) !=
            run->product->domain.extents[tile_loop(run)])
      return false;
  }
  return run->size;
}

static bool can_join(Run *run, const Op *map) {
  Context *context = run->context;
  const Value *target = buffer_storage(generic_store(map)->target);
  if (!run->map_count) run->unit_loop = generic_vector_loop(map);
  const Domain *first = run->map_count ? &run->maps[0]->domain : &map->domain;
  if (generic_reduces(map) || run->unit_loop < 0 || map->domain.count != first->count ||
      target == generic_store(run->product)->target)
    return false;
  for (int loop = 0; loop < first->count; loop++) {
    if (map->domain.extents[loop] != first->extents[loop]) return false;
  }
  for (int i = 0; i < run->map_count; i++) {
    const Op *other = run->maps[i];
    if (buffer_storage(generic_store(other)->target) == target || reads_across(context, map, other) ||
        reads_across(context, other, map))
      return false;
  }
  return stays_in_tile(run, map);
}

// Whether the map stores into a box, within which lies all that `reader` reads of that buffer.
static bool covers_reads(Context *context, const Op *map, const Op *reader) {
  const Store *store = generic_store(map);
  ScalarList reads = op_reads(context, reader);
  for (int i = 0; i < store->target->shape.rank; i++) {
    Expr *index = store->indices[i], *first = index, *count = expr_constant(context, 1);
    if (index->variables) {
      int loop = lowest_bit(index->variables);
      first = expr_subtract(context, index, domain_variable(context, &map->domain, loop));
      count = map->domain.extents[loop];
    }
    if (first->variables) return false;
    FOR_EACH (read, reads) {
      if (read->tensor != store->target || count == store->target->shape.extents[i]) continue;
      if (!index_is_within(context, expr_subtract(context, read->indices[i], first), count)) return false;
    }
  }
  return true;
}

// Whether the state can be given two copies: the map alone writes it, at the same places on every trip, and plain
// kernels read only those.
static bool can_alternate(const Run *run, const Op *map) {
  const Store *store = generic_store(map);
  const Value *state = store->target;
  if (run->writer >= 0 || run->loop->is_conditional || store->condition || buffer_storage(state) != state ||
      state->shape.rank == MAX_RANK || store_offset(run->context, store)->is_late ||
      generic_point_count(run->context, map)->is_late)
    return false;
  FOR_EACH (op, run->loop->body) {
    if (op->result == state) return false;
    const Op *generic = only_generic(op);
    ValueList used = op_used_values(run->context, op);
    FOR_EACH (value, used) {
      if (buffer_storage(value) != state) continue;
      if (value != state || !generic || (generic != map && generic_store(generic)->target == state) ||
          !covers_reads(run->context, map, generic))
        return false;
    }
  }
  return true;
}

// Takes in the maps that follow the product, which is at `position` of the loop's body.
static void gather_maps(Run *run, int position) {
  Block body = run->loop->body;
  while (++position < body.count && run->map_count < MAX_MAPS) {
    Op *map = only_generic(body.items[position]);
    if (!map || !can_join(run, map)) return;
    if (reads_across(run->context, run->product, map)) {
      if (!can_alternate(run, map)) return;
      run->writer = run->map_count;
    }
    run->maps[run->map_count++] = map;
    run->kernels[run->map_count] = body.items[position];
  }
}

typedef struct {
  Value *state, *copies;
  Expr *copy;
} Alternation;

static Expr **in_copy(Context *context, const Alternation *alternation, Expr *const *indices) {
  Expr **longer = NEW_ARRAY(&context->arena, Expr *, alternation->copies->shape.rank);
  longer[0] = expr_modulo(context, alternation->copy, expr_constant(context, 2));
  for (int i = 0; i < alternation->state->shape.rank; i++) longer[i + 1] = indices[i];
  return longer;
}

static Scalar *read_copy(Rewriter *rewriter, Scalar *read) {
  const Alternation *alternation = rewriter->state;
  if (read->tensor != alternation->state) return read;
  return scalar_masked_read(rewriter->context, alternation->copies,
                            in_copy(rewriter->context, alternation, read->indices), read->expr);
}

static void build_copy(Builder *builder, Domain domain, Value *target, Expr **indices, Scalar *value) {
  Op *kernel = build_op(builder, OP_KERNEL);
  Builder within = builder_within(builder, kernel);
  Op *copy = build_op(&within, OP_GENERIC);
  kernel->expr = domain_size(builder->context, &domain, 0, domain.count);
  copy->domain = domain;
  LIST_PUSH(&builder->context->arena, &copy->stores, (Store){target, indices, value, NULL});
}

static void alternate_state(const Run *run, Builder *before, Builder *after) {
  Context *context = run->context;
  const Op *writer = run->maps[run->writer];
  Store *store = generic_store(writer);
  Value *state = store->target;
  Shape shape = {state->shape.rank + 1, {expr_constant(context, 2)}};
  for (int i = 0; i < state->shape.rank; i++) shape.extents[i + 1] = state->shape.extents[i];
  Alternation alternation = {state, build_buffer(before, state->type, &shape), expr_constant(context, 0)};
  Expr **element = store->indices;
  build_copy(before, writer->domain, alternation.copies, in_copy(context, &alternation, element),
             scalar_read(context, state, element));
  alternation.copy = run->loop->expr;
  build_copy(after, writer->domain, state, element,
             scalar_read(context, alternation.copies, in_copy(context, &alternation, element)));
  alternation.copy = run->loop->counter;
  FOR_EACH (op, run->loop->body) {
    FOR_EACH (inner, op->body)
      op_rewrite(inner, &(Rewriter){.context = context, .after = read_copy, .state = &alternation});
    if (op == run->kernels[run->writer + 1]) alternation.copy = expr_offset(context, alternation.copy, 1);
  }
  store->target = alternation.copies;
  store->indices = in_copy(context, &alternation, element);
}

static void add_slice(const Run *run, Op *kernel, const Op *generic, int loop, Expr *size) {
  Context *context = run->context;
  Expr *starts[MAX_LOOPS] = {0}, *extents[MAX_LOOPS] = {0};
  starts[loop] = expr_multiply(context, domain_variable(context, &kernel->domain, 0), size);
  extents[loop] = expr_min(context, size, expr_subtract(context, generic->domain.extents[loop], starts[loop]));
  LIST_PUSH(&context->arena, &kernel->body, generic_slice(context, generic, 1, starts, extents));
}

// Prefetches all that `read` takes, where its `last` loop goes along a line.
static void prefetch_read(const Builder *builder, const Op *generic, Scalar *read, int last) {
  Context *context = builder->context;
  Expr *offset = read_offset(context, read);
  if (offset->has_data || !has_unit_stride(context, offset, generic->domain.first + last)) return;
  Builder inner = *builder;
  Rewriter rewriter = {.context = context};
  for (int loop = 0, depth = generic->domain.first; loop < generic->domain.count; loop++) {
    if (!uses_loop(offset->variables, generic, loop)) continue;
    Expr *step = expr_constant(context, loop == last ? CACHE_LINE_BYTES / type_bytes(read->type) : 1),
         *count = expr_ceil_divide(context, generic->domain.extents[loop], step);
    rewriter.variables[generic->domain.first + loop] =
        expr_multiply(context, expr_variable(context, depth, count), step);
    inner = build_for(&inner, depth++, count);
  }
  build_prefetch(&inner, read->tensor, rewrite_expr(&rewriter, offset));
}

// What changes from step to step was last with another core, or in memory. Asked for at once, it arrives at once.
static void prefetch_operands(const Run *run, Op *kernel) {
  Block ops;
  Builder builder = rebuild_block(run->context, NULL, &kernel->body, &ops);
  FOR_EACH (op, ops) {
    ScalarList reads = op_reads(run->context, op);
    FOR_EACH (read, reads) {
      bool is_new = expr_mentions(read_offset(run->context, read), run->loop->counter);
      FOR_EACH (other, ops) is_new &= !op_index || generic_store(other)->target != read->tensor;
      if (is_new) prefetch_read(&builder, op, read, op_index ? run->unit_loop : op->domain.count - 1);
    }
  }
  FOR_EACH (op, ops) LIST_PUSH(&run->context->arena, &kernel->body, op);
}

static void join_kernels(const Run *run) {
  Context *context = run->context;
  Op *kernel = run->kernels[0];
  kernel->body = (Block){0};
  kernel->domain = domain_of_shape(&(Shape){1, {run->product->domain.extents[tile_loop(run)]}});
  add_slice(run, kernel, run->product, tile_loop(run), expr_constant(context, 1));
  for (int i = 0; i < run->map_count; i++) {
    add_slice(run, kernel, run->maps[i], run->unit_loop, run->size);
    kernel->location = location_join(context, kernel->location, run->kernels[i + 1]->location);
    run->kernels[i + 1]->body = (Block){0};
  }
  prefetch_operands(run, kernel);
}

static void tile_loop_body(Builder *before, Op *loop, Builder *after) {
  Context *context = before->context;
  FOR_EACH (op, loop->body) {
    Run run = {.context = context, .loop = loop, .product = only_generic(op), .kernels = {op}, .writer = -1};
    if (!run.product || !match_outer_product(run.product, &(OuterProduct){0}) || tile_loop(&run) < 0 ||
        !stores_in_order(context, run.product))
      continue;
    gather_maps(&run, op_index);
    if (run.writer >= 0) alternate_state(&run, before, after);
    if (run.map_count) join_kernels(&run);
  }
  remove_empty_kernels(&loop->body);
}

static void tile_block(Context *context, Function *function, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    Block later = {0};
    builder.location = op->location;
    if (op->opcode == OP_LOOP) {
      tile_block(context, function, &op->body);
      tile_loop_body(&builder, op, &(Builder){context, function, &later, op->location});
    }
    LIST_PUSH(&context->arena, block, op);
    FOR_EACH (copy, later) LIST_PUSH(&context->arena, block, copy);
  }
}

static void tile_steps(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  tile_block(context, function, &function->body);
}

const Pass tile_steps_pass = {"tile-steps", LEVEL_TILE, tile_steps};
