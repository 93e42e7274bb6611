// Gives each generic and update a kernel that works on the places of its tensors, and makes the copies that placement
// could not avoid.
#include "transform/common/contraction.h"
#include "transform/passes.h"
#include "transform/tile/caches.h"
#include "transform/tile/placement.h"

static Scalar *read_from_place(Rewriter *rewriter, Scalar *node) {
  const Place *place = node->tensor ? map_get(rewriter->state, node->tensor) : NULL;
  if (!place) return node;
  Expr **indices = place_locate(rewriter->context, place, node->tensor->shape.rank, node->indices);
  return scalar_masked_read(rewriter->context, place->buffer, indices, node->expr);
}

static void build_kernel(Placement *placement, Builder *builder, Op *op) {
  Context *context = builder->context;
  op_rewrite(op, &(Rewriter){.context = context, .after = read_from_place, .state = &placement->places});
  Op *kernel = build_op(builder, OP_KERNEL);
  Expr *points = generic_point_count(context, op);
  kernel->expr = expr_scale(context, points, is_contraction(op) ? 2 * contraction_products(op) : 1);
  LIST_PUSH(&context->arena, &kernel->body, op);
}

// Does nothing if the value is there already. Gives the destination's buffer.
static Value *copy_to(Placement *placement, Builder *builder, Value *source, Place destination) {
  Context *context = builder->context;
  if (is_placed_at(placement, source, &destination)) return destination.buffer;
  Builder detached = {context, builder->function, &(Block){0}, builder->location};
  Op *copy =
      build_map(&detached, &source->shape, scalar_read(context, source, shape_variables(context, &source->shape)))->op;
  copy->result = NULL;
  generic_store(copy)->target = destination.buffer;
  generic_store(copy)->indices = destination.indices;
  build_kernel(placement, builder, copy);
  return destination.buffer;
}

static Place place_of(const Placement *placement, const Value *value) {
  return *(const Place *)map_get(&placement->places, value);
}

static void bufferize_update(Placement *placement, Builder *builder, const Op *update) {
  Op *lowered = generic_over(update, &update->domain, &(Rewriter){.context = builder->context});
  for (Store *store = lowered->stores.items; store < lowered->stores.items + lowered->stores.count; store++) {
    Place place = place_of(placement, store->target);
    store->indices = place_locate(builder->context, &place, store->target->shape.rank, store->indices);
    store->target = place.buffer;
  }
  if (!expr_is(generic_point_count(builder->context, update), 0)) build_kernel(placement, builder, lowered);
}

// Where a loop's or an update's `result` is while it has `shape`.
static Place place_with_shape(const Placement *placement, Builder *builder, const Value *result, const Shape *shape) {
  return value_is_resized(result) ? place_in_storage(placement, builder, result, shape) : place_of(placement, result);
}

static Place stacked_place(const Placement *placement, Builder *body, const Op *loop, int number) {
  Context *context = placement->context;
  const Shape *shape = &loop->yields.items[number]->shape;
  Shape so_far = {shape->rank + 1, {expr_offset(context, loop->counter, 1)}};
  Expr *indices[MAX_RANK] = {loop->counter}, **variables = shape_variables(context, shape);
  for (int i = 0; i < shape->rank; i++) {
    so_far.extents[i + 1] = shape->extents[i];
    indices[i + 1] = variables[i];
  }
  Place place = place_with_shape(placement, body, loop->results.items[number], &so_far);
  place.indices = place_locate(context, &place, shape->rank + 1, indices);
  return place;
}

static void start_results(Placement *placement, Builder *builder, const Op *op) {
  for (int i = 0; i < op->operands.count && i < op->results.count; i++) {
    Value *operand = op->operands.items[i];
    if (!value_is(operand, OP_BUFFER))
      copy_to(placement, builder, operand, place_with_shape(placement, builder, op->results.items[i], &operand->shape));
  }
}

// The runtime reads the operand of such an op from a buffer of its own.
static bool is_read_by_runtime(const Op *op) { return op->opcode == OP_CHECK || op->opcode == OP_BIND; }

static void bufferize_block(Placement *placement, Function *function, Block *block, const Op *loop, PortList outputs);

static void bufferize_loop(Placement *placement, Function *function, Op *loop) {
  Context *context = placement->context;
  bufferize_block(placement, function, &loop->body, loop, (PortList){0});
  Builder body = {context, function, &loop->body, loop->location};
  FOR_EACH (yield, loop->yields) {
    if (yield_index >= loop->arguments.count) {
      copy_to(placement, &body, yield, stacked_place(placement, &body, loop, yield_index));
    } else if (yield->op == loop && yield != loop->arguments.items[yield_index]) {
      // Another argument, which may be overwritten before its turn comes.
      loop->yields.items[yield_index] = copy_to(placement, &body, yield, place_create(&body, yield));
    }
  }
  for (int i = 0; i < loop->arguments.count; i++) {
    Value *yield = loop->yields.items[i];
    copy_to(placement, &body, yield, place_with_shape(placement, &body, loop->results.items[i], &yield->shape));
  }
  if (loop->is_conditional) loop->operands.items[0] = place_of(placement, loop->results.items[0]).buffer;
  loop->operands.count = loop->is_conditional;
  loop->arguments = loop->yields = loop->results = (ValueList){0};
}

static void bufferize_block(Placement *placement, Function *function, Block *block, const Op *loop, PortList outputs) {
  Context *context = placement->context;
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  ValueList whole = {0};
  FOR_EACH (op, ops) {
    if (is_read_by_runtime(op)) LIST_PUSH(&context->scratch, &whole, op->operands.items[0]);
  }
  FOR_EACH (output, outputs) LIST_PUSH(&context->scratch, &whole, output.value);
  Place *buffers = NEW_ARRAY(&context->scratch, Place, whole.count);
  place_block(placement, &builder, ops, loop, whole, buffers);
  FOR_EACH (op, ops) {
    builder.location = op->location;
    start_results(placement, &builder, op);
    if (op->opcode == OP_GENERIC) {
      const Block *pieces = map_get(&placement->pieces, op);
      FOR_EACH (piece, *pieces) build_kernel(placement, &builder, piece);
    }
    if (op->opcode == OP_UPDATE) bufferize_update(placement, &builder, op);
    if (op->opcode == OP_LOOP) bufferize_loop(placement, function, op);
    if (is_read_by_runtime(op)) op->operands.items[0] = copy_to(placement, &builder, op->operands.items[0], *buffers++);
    if (!op->stores.count) LIST_PUSH(&context->arena, block, op);
    const Block *declared = map_get(&placement->declarations, op);
    for (int i = 0; declared && i < declared->count; i++) LIST_PUSH(&context->arena, block, declared->items[i]);
  }
  FOR_EACH (output, outputs) outputs.items[output_index].value = copy_to(placement, &builder, output.value, *buffers++);
}

static void bufferize(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  Placement placement = {.context = context};
  bufferize_block(&placement, function, &function->setup, NULL, (PortList){0});
  Block body = {0};
  place_caches(&placement, &(Builder){context, function, &body, NULL}, find_caches(context, function));
  bufferize_block(&placement, function, &function->body, NULL, function->outputs);
  FOR_EACH (op, function->body) LIST_PUSH(&context->arena, &body, op);
  function->body = body;
  function->level = LEVEL_TILE;
}

const Pass bufferize_pass = {"bufferize", LEVEL_GRAPH, bufferize};
