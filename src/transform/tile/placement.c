#include "transform/tile/placement.h"

#include <limits.h>
#include <string.h>

#include "ir/requirements.h"
#include "transform/common/bounder.h"
#include "transform/common/views.h"

// Positions in a block. A value that the block does not define is defined at -1.
typedef struct {
  int definition, last_use;
} Lifetime;

typedef struct {
  Placement *placement;
  Builder *builder;
  Map lifetimes, initializers;
  Bindings bindings;
  Map appends;  // The concatenations whose first piece is in place already.
} Placer;

Place place_create(Builder *builder, const Value *value) {
  return (Place){build_buffer(builder, value->type, &value->shape), shape_variables(builder->context, &value->shape),
                 NULL, INT_MAX};
}

Place place_in_storage(const Placement *placement, Builder *builder, const Value *result, const Shape *shape) {
  Value *buffer = build_buffer_in(builder, map_get(&placement->storages, result), shape);
  return (Place){buffer, shape_variables(builder->context, shape), NULL, INT_MAX};
}

// Buffers in one storage start at the same byte.
static bool buffers_coincide(const Value *left, const Value *right) {
  return buffer_storage(left) == buffer_storage(right) && shape_equal(&left->shape, &right->shape);
}

bool is_placed_at(const Placement *placement, const Value *value, const Place *place) {
  const Place *own = map_get(&placement->places, value);
  return own && buffers_coincide(own->buffer, place->buffer) &&
         !memcmp(own->indices, place->indices, (size_t)place->buffer->shape.rank * sizeof(Expr *));
}

Expr **place_locate(Context *context, const Place *place, int rank, Expr *const *indices) {
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < rank; i++) rewriter.variables[i] = indices[i];
  Expr **located = NEW_ARRAY(&context->arena, Expr *, place->buffer->shape.rank);
  for (int i = 0; i < place->buffer->shape.rank; i++) located[i] = rewrite_expr(&rewriter, place->indices[i]);
  return located;
}

static Lifetime *lifetime_of(Placer *placer, const Value *value) {
  Lifetime *lifetime = map_get(&placer->lifetimes, value);
  if (lifetime) return lifetime;
  Arena *scratch = &placer->builder->context->scratch;
  lifetime = COPY_ARRAY(scratch, Lifetime, (&(Lifetime){-1, -1}), 1);
  map_put(scratch, &placer->lifetimes, value, lifetime);
  return lifetime;
}

static bool exists_at(const Placer *placer, const Place *place, int position) {
  const Shape *shape = &place->buffer->shape;
  return bindings_last_position(&placer->bindings, shape->rank, shape->extents) < position &&
         bindings_last_position(&placer->bindings, shape->rank, place->indices) < position;
}

static const Place *set_place(Placement *placement, const Value *value, Place place) {
  Place *stored = COPY_ARRAY(&placement->context->scratch, Place, &place, 1);
  map_put(&placement->context->scratch, &placement->places, value, stored);
  return stored;
}

static const Place *ensure_place(Placer *placer, const Value *value) {
  const Place *place = map_get(&placer->placement->places, value);
  return place ? place : set_place(placer->placement, value, place_create(placer->builder, value));
}

// From each value that `op` uses only as the initial value of one result, to that result.
static const Map *find_initializers(Placer *placer, const Op *op) {
  Context *context = placer->builder->context;
  Map *results = map_get(&placer->initializers, op);
  if (results) return results;
  map_put(&context->scratch, &placer->initializers, op, results = NEW(&context->scratch, Map));
  Op rest = *op;
  rest.operands.count = 0;
  ValueList others = op_used_values(context, &rest);
  Map seen = {0};
  FOR_EACH (other, others) map_put(&context->scratch, &seen, other, other);
  FOR_EACH (operand, op->operands) {
    map_put(&context->scratch, results, operand, map_get(&seen, operand) ? NULL : op->results.items[operand_index]);
    map_put(&context->scratch, &seen, operand, operand);
  }
  return results;
}

static bool only_initializes(Placer *placer, const Value *value, const Value *result) {
  return result->op->operands.count && map_get(find_initializers(placer, result->op), value) == result;
}

static bool try_place(Placer *placer, const Value *value, Place place) {
  Lifetime lifetime = *lifetime_of(placer, value);
  if (lifetime.definition < 0 || map_get(&placer->placement->places, value) ||
      lifetime.last_use >= place.overwritten_at || !exists_at(placer, &place, lifetime.definition))
    return false;
  int taken_until = place.previous ? lifetime_of(placer, place.previous)->last_use : -1;
  if (taken_until > lifetime.definition) return false;
  if (taken_until == lifetime.definition && !only_initializes(placer, place.previous, value)) return false;
  set_place(placer->placement, value, place);
  return true;
}

static Op *generic_over_range(Context *context, const Op *op, int loop, Expr *first, Expr *end, Scalar *value) {
  Domain domain = op->domain;
  domain.extents[loop] = expr_subtract(context, end, first);
  Rewriter rewriter = {.context = context};
  rewriter.variables[loop] = expr_add(context, first, domain_variable(context, &domain, loop));
  map_put(&context->scratch, &rewriter.done, generic_store(op)->value, rewrite_scalar(&rewriter, value));
  return generic_over(op, &domain, &rewriter);
}

// With `is_forced`, also at a guard with one side that reads nothing.
static void split_into_pieces(Context *context, Op *op, bool is_forced, Block *pieces) {
  Scalar *guard = generic_store(op)->value;
  bool is_choice = is_forced ? guard->opcode == SCALAR_GUARD && !generic_reduces(op) : op_is_concatenation(op);
  Border border;
  if (!is_choice || !find_border(context, guard->expr, &border)) {
    if (!expr_is(generic_result_count(context, op), 0)) LIST_PUSH(&context->scratch, pieces, op);
    return;
  }
  int loop = border.variable;
  Expr *zero = expr_constant(context, 0), *extent = op->domain.extents[loop],
       *cut = expr_clamp(context, border.place, zero, extent);
  split_into_pieces(context, generic_over_range(context, op, loop, zero, cut, guard->operands[border.rises]), false,
                    pieces);
  split_into_pieces(context, generic_over_range(context, op, loop, cut, extent, guard->operands[!border.rises]), false,
                    pieces);
}

// If the piece copies a whole tensor in order, tries to place that tensor at the piece's destination.
static bool place_source(Placer *placer, const Op *piece, Place place) {
  Context *context = placer->builder->context;
  const Store *store = generic_store(piece);
  const Value *source = store->value->tensor;
  if (!source || generic_reduces(piece)) return false;
  Shape shape = domain_shape(&piece->domain);
  if (shape_element_count(context, &shape) != shape_element_count(context, &source->shape) ||
      read_offset(context, store->value) != shape_linearize(context, &shape, shape_variables(context, &shape))) {
    return false;
  }
  // The source cannot start from the previous tensor in place, being laid out differently.
  if (place.previous && lifetime_of(placer, place.previous)->last_use >= lifetime_of(placer, source)->definition)
    return false;
  Expr **variables = shape_variables(context, &source->shape);
  if (!shape_equal(&shape, &source->shape))
    variables = shape_delinearize(context, &shape, shape_linearize(context, &source->shape, variables));
  place.indices = store->indices;
  place.indices = place_locate(context, &place, shape.rank, variables);
  return try_place(placer, source, place);
}

static Block pieces_at(Context *context, const Op *op, const Place *place, bool is_forced) {
  Op *whole = generic_over(op, &op->domain, &(Rewriter){.context = context});
  generic_store(whole)->target = place->buffer;
  generic_store(whole)->indices = place->indices;
  Block pieces = {0};
  split_into_pieces(context, whole, is_forced, &pieces);
  return pieces;
}

// Whether the piece would copy elements onto themselves, as the start of a cache would.
static bool is_there_already(const Placement *placement, const Op *piece) {
  const Store *store = generic_store(piece);
  const Scalar *read = store->value;
  const Place *source = read->tensor && !generic_reduces(piece) ? map_get(&placement->places, read->tensor) : NULL;
  return source && source->buffer == store->target &&
         !memcmp(place_locate(placement->context, source, read->tensor->shape.rank, read->indices), store->indices,
                 (size_t)store->target->shape.rank * sizeof(Expr *));
}

// The pieces of a concatenation may lie side by side already, within a longer one, as a DenseNet's layers do.
static void place_around_pieces(Placer *placer, const Op *op) {
  Context *context = placer->builder->context;
  const Shape *shape = &op->result->shape;
  Place place = {op->result, shape_variables(context, shape), NULL, INT_MAX};
  Block pieces = pieces_at(context, op, &place, false);
  const Store *first = pieces.count ? generic_store(pieces.items[0]) : NULL;
  const Scalar *read = first ? first->value : NULL;
  const Place *source = read && read->tensor ? map_get(&placer->placement->places, read->tensor) : NULL;
  if (!source || source->previous || source->overwritten_at != INT_MAX || source->buffer->shape.rank != shape->rank ||
      lifetime_of(placer, read->tensor)->definition < 0 || buffer_storage(source->buffer) != source->buffer)
    return;
  Expr **located = place_locate(context, source, read->tensor->shape.rank, read->indices);
  place = (Place){source->buffer, NEW_ARRAY(&context->arena, Expr *, shape->rank), NULL, INT_MAX};
  for (int i = 0; i < shape->rank; i++) {
    Expr *start = expr_subtract(context, located[i], first->indices[i]);
    if (start->variables) return;
    place.indices[i] = expr_add(context, start, shape_variables(context, shape)[i]);
  }
  pieces = pieces_at(context, op, &place, false);
  FOR_EACH (piece, pieces) {
    if (!is_there_already(placer->placement, piece)) return;
  }
  try_place(placer, op->result, place);
}

static void place_generic(Placer *placer, const Op *op) {
  Context *context = placer->builder->context;
  if (op_is_concatenation(op) && !map_get(&placer->placement->places, op->result)) place_around_pieces(placer, op);

  const Place *place = ensure_place(placer, op->result);
  bool appends = map_get(&placer->appends, op);
  Block pieces = pieces_at(context, op, place, appends), *needed = NEW(&context->scratch, Block);
  FOR_EACH (piece, pieces) {
    if ((!piece_index && appends) || is_there_already(placer->placement, piece)) continue;
    if (!place_source(placer, piece, *place)) LIST_PUSH(&context->scratch, needed, piece);
  }
  map_put(&context->scratch, &placer->placement->pieces, op, needed);
}

// Whether `yield` is the elements of `argument` and then others, so that it can grow around them.
static bool appends_to(Context *context, const Value *yield, const Value *argument, const Place *place) {
  if (!value_is(yield, OP_GENERIC)) return false;
  Block pieces = pieces_at(context, yield->op, place, true);
  if (pieces.count < 2) return false;
  const Op *first = pieces.items[0];
  const Store *store = generic_store(first);
  Shape shape = domain_shape(&first->domain);
  Expr *offset = shape_linearize(context, &shape, shape_variables(context, &shape));
  return store->value->tensor == argument && shape_equal(&shape, &argument->shape) &&
         read_offset(context, store->value) == offset && store_offset(context, store) == offset;
}

static void place_yield(Placer *placer, const Op *loop, int number) {
  Placement *placement = placer->placement;
  const Value *argument = loop->arguments.items[number], *yield = loop->yields.items[number];
  const Place *carried = map_get(&placement->places, argument);
  Place place = {carried->buffer, carried->indices, NULL, INT_MAX};
  if (!shape_equal(&yield->shape, &argument->shape)) {
    place = place_in_storage(placement, placer->builder, loop->results.items[number], &yield->shape);
    if (appends_to(placement->context, yield, argument, &place) && try_place(placer, yield, place))
      map_put(&placement->context->scratch, &placer->appends, yield->op, yield->op);
  }
  place.previous = argument;
  try_place(placer, yield, place);
}

static bool is_handed_over(Placer *placer, const Value *operand, const Value *result, int position) {
  return lifetime_of(placer, operand)->last_use == position && only_initializes(placer, operand, result);
}

// A result that starts as another resized one, which nothing else needs, takes over its storage.
static void place_resized(Placer *placer, const Op *loop, int position) {
  Placement *placement = placer->placement;
  Context *context = placement->context;
  FOR_EACH (result, loop->results) {
    if (!value_is_resized(result)) continue;
    const Value *operand = result_index < loop->operands.count ? loop->operands.items[result_index] : NULL;
    Value *storage = operand ? map_get(&placement->storages, operand) : NULL;
    if (!storage || lifetime_of(placer, operand)->definition < 0 || !is_handed_over(placer, operand, result, position))
      storage = build_buffer(placer->builder, result->type, &(Shape){1, {expr_constant(context, 0)}});
    map_put(&context->scratch, &placement->storages, result, storage);
    set_place(placement, result, place_in_storage(placement, placer->builder, result, &result->shape));
  }
}

// Whether a resized value comes from one of two exclusive branches, so that its storage only ever has one size. Only
// such a storage can be memory that the caller supplies.
static bool is_sized_once(const Value *value) {
  for (int branch = 0; branch < 2 && value_is(value, OP_LOOP); branch++) {
    const Op *loop = value->op;
    int number = 0;
    while (loop->results.items[number] != value) number++;
    if (!loop->is_conditional || !expr_is(loop->expr, 1) || number >= loop->operands.count) return false;
    value = loop->operands.items[number];
  }
  return value_is(value, OP_BUFFER);
}

static Place place_whole(Placer *placer, const Value *value, Map *taken) {
  Placement *placement = placer->placement;
  bool has_buffer =
      map_get(&placement->caches, value) ||
      (map_get(&placement->storages, value) && lifetime_of(placer, value)->definition >= 0 && is_sized_once(value));
  if (has_buffer && !map_get(taken, value)) {
    map_put(&placement->context->scratch, taken, value, taken);
    return *ensure_place(placer, value);
  }
  Place place = place_create(placer->builder, value);
  try_place(placer, value, place);
  return place;
}

// For an update or a loop.
static void place_results(Placer *placer, const Op *op, int position) {
  FOR_EACH (result, op->results) {
    Place place = *ensure_place(placer, result);
    if (result_index >= op->operands.count || value_is_resized(result)) continue;
    const Value *operand = op->operands.items[result_index];
    Lifetime *lifetime = lifetime_of(placer, operand);
    if (is_handed_over(placer, operand, result, position)) {
      lifetime->last_use--;
      place.overwritten_at = position;
      try_place(placer, operand, place);
      lifetime->last_use++;
    }
    if (op->opcode == OP_LOOP) set_place(placer->placement, op->arguments.items[result_index], place);
  }
}

static void find_lifetimes(Placer *placer, Block ops, const Op *loop) {
  Context *context = placer->builder->context;
  FOR_EACH (op, ops) {
    if (op->opcode == OP_GENERIC) lifetime_of(placer, op->result)->definition = op_index;
    FOR_EACH (result, op->results) lifetime_of(placer, result)->definition = op_index;
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) lifetime_of(placer, value)->last_use = op_index;
  }
  for (int i = 0; loop && i < loop->yields.count; i++) lifetime_of(placer, loop->yields.items[i])->last_use = ops.count;
}

void place_caches(Placement *placement, Builder *builder, CacheList caches) {
  Context *context = builder->context;
  Function *function = builder->function;
  Map spares = {0};  // By length: the layers of a decoder share one, and so their kernels are equal.
  FOR_EACH (cache, caches) {
    const Value *input = function->inputs.items[cache.input].value,
                *output = function->outputs.items[cache.output].value;
    Shape room = output->shape;
    Expr **length = &room.extents[cache.axis];
    cache.spare = map_get(&spares, *length);
    if (!cache.spare)
      map_put(&context->scratch, &spares, *length, cache.spare = function_add_symbol(context, function, "spare"));
    *length = expr_add(context, *length, cache.spare);
    Value *buffer = build_buffer(builder, output->type, &room);
    set_place(placement, input, (Place){buffer, shape_variables(context, &input->shape), NULL, INT_MAX});
    set_place(placement, output, (Place){buffer, shape_variables(context, &output->shape), NULL, INT_MAX});
    map_put(&context->scratch, &placement->caches, output, buffer);
    LIST_PUSH(&context->arena, &function->caches, cache);
  }
}

static void declare_buffers(const Placer *placer, Block ops, Block *start) {
  Context *context = placer->builder->context;
  Map *declarations = &placer->placement->declarations;
  FOR_EACH (buffer, *placer->builder->block) {
    int position = bindings_last_position(&placer->bindings, buffer->result->shape.rank, buffer->result->shape.extents);
    Block *block = position < 0 ? start : map_get(declarations, ops.items[position]);
    if (!block) map_put(&context->scratch, declarations, ops.items[position], block = NEW(&context->scratch, Block));
    LIST_PUSH(&context->arena, block, buffer);
  }
}

void place_block(Placement *placement, Builder *builder, Block ops, const Op *loop, ValueList whole, Place *buffers) {
  Placer placer = {.placement = placement,
                   .builder = &(Builder){builder->context, builder->function, &(Block){0}, builder->location}};
  placer.bindings = block_bindings(builder->context, ops);
  find_lifetimes(&placer, ops, loop);
  FOR_EACH (value, whole) lifetime_of(&placer, value)->last_use = ops.count;
  FOR_EACH (op, ops) {
    // The runtime reads a loop's condition from a buffer of its own.
    if (op->is_conditional) ensure_place(&placer, op->results.items[0]);
    place_resized(&placer, op, op_index);
  }
  Map taken = {0};
  FOR_EACH (value, whole) buffers[value_index] = place_whole(&placer, value, &taken);
  for (int i = 0; loop && i < loop->arguments.count; i++) {
    const Value *argument = loop->arguments.items[i];
    if (value_is_resized(argument))
      set_place(placement, argument,
                place_in_storage(placement, placer.builder, loop->results.items[i], &argument->shape));
    place_yield(&placer, loop, i);
  }
  for (int i = ops.count; i-- > 0;) {
    if (ops.items[i]->opcode == OP_GENERIC) place_generic(&placer, ops.items[i]);
    place_results(&placer, ops.items[i], i);
  }
  declare_buffers(&placer, ops, builder->block);
}
