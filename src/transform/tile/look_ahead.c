// Tells each product with weights where the panel after its own lies, so that it can fetch that one as it computes.
//
// The next panel is that of the next product in the kernel, or of the next trip of a loop. What follows a task's last
// panel depends on the number of threads, so the runtime supplies it, from the prefetch that opens each kernel.
#include "transform/common/schedule.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

enum {
  MIN_PREFETCHED_BYTES = 64 << 10,
  MANY_TRIPS = 32,  // Over the same weights, which all but the first find in the cache.
};

// The start of a panel. Without a tensor there is none.
typedef struct {
  Value *tensor;
  Expr *offset;
} Place;

// The places that may come after some op: each one where its condition, if any, is the first that holds.
typedef struct Successor {
  Place place;
  Expr *condition;
  const struct Successor *otherwise;
} Successor;

typedef struct {
  Context *context;
  Function *function;
  const Machine *machine;
  Map weights;
} Planner;

// The read of weights that a product goes through once for all its rows, or NULL.
static Scalar *find_streamed_read(const Planner *planner, const Op *op) {
  OuterProduct product;
  if (op->domain.count == op->domain.parallel_count || !match_outer_product(op, &product)) return NULL;
  const Scalar *read = largest_plain_read(planner->context, product.columns);
  if (!read || !map_get(&planner->weights, read->tensor) ||
      expr_estimate(read->tensor->shape.extents[0]) * type_bytes(read->type) < MIN_PREFETCHED_BYTES)
    return NULL;
  Schedule schedule = choose_schedule(planner->context, planner->machine, op);
  return schedule.row_loop >= 0 ? schedule.panels : NULL;
}

static Place first_place(const Planner *planner, const Op *op);

static Place first_place_in(const Planner *planner, Block block) {
  Place place = {0};
  for (int i = 0; i < block.count && !place.tensor; i++) place = first_place(planner, block.items[i]);
  return place;
}

static Place first_place(const Planner *planner, const Op *op) {
  const Scalar *read = find_streamed_read(planner, op);
  Place place = read ? (Place){read->tensor, read->indices[0]} : first_place_in(planner, op->body);
  if (!place.tensor) return place;
  if (op->opcode == OP_FOR && !expr_uses(place.offset, op->domain.first) &&
      expr_estimate(op->domain.extents[0]) >= MANY_TRIPS &&
      weight_bytes(planner->context, &planner->weights, op) <= (double)planner->machine->l2_bytes)
    return (Place){0};
  Rewriter origin = {.context = planner->context};
  for (int loop = 0; loop < op->domain.count; loop++)
    origin.variables[op->domain.first + loop] = expr_constant(planner->context, 0);
  return (Place){place.tensor, rewrite_expr(&origin, place.offset)};
}

// The `expr` of the op, which gains a second operand if a successor lies in other weights.
static Expr *choose_place(Context *context, Op *upcoming, Place own, const Successor *successor) {
  if (!successor) return expr_constant(context, -1);
  Place place = successor->place;
  if (place.tensor != own.tensor) {
    LIST_PUSH(&context->arena, &upcoming->operands, place.tensor);
    return expr_condition_not(context, place.offset);
  }
  // Another variant of this product, or more rows for the same panel.
  if (place.offset == own.offset) return choose_place(context, upcoming, own, successor->otherwise);
  if (!successor->condition) return place.offset;
  return expr_select(context, successor->condition, place.offset,
                     choose_place(context, upcoming, own, successor->otherwise));
}

static void build_upcoming(Builder *builder, Place own, const Successor *successor) {
  Context *context = builder->context;
  Op *upcoming = build_op(builder, OP_UPCOMING);
  upcoming->result = value_create(context, own.tensor->type, &own.tensor->shape, upcoming);
  LIST_PUSH(&context->arena, &upcoming->operands, own.tensor);
  upcoming->expr = choose_place(context, upcoming, own, successor);
}

static Successor next_trip(const Planner *planner, const Op *loop, const Successor *after) {
  Context *context = planner->context;
  Place place = first_place_in(planner, loop->body);
  Expr *next = expr_offset(context, domain_variable(context, &loop->domain, 0), 1);
  place.offset = expr_substitute(context, place.offset, loop->domain.first, next);
  return (Successor){place, expr_condition_less(context, next, loop->domain.extents[0]), after};
}

static void look_ahead_in(const Planner *planner, Builder *builder, Block ops, const Successor *after) {
  Context *context = planner->context;
  // Entry i is for what starts at op i, and leads on to what follows that.
  Successor *from = NEW_ARRAY(&context->scratch, Successor, ops.count);
  for (int i = ops.count; i-- > 0;) {
    from[i] = (Successor){first_place(planner, ops.items[i]), NULL, after};
    if (from[i].place.tensor) after = &from[i];
  }
  FOR_EACH (op, ops) {
    const Successor *own = &from[op_index];
    if (own->place.tensor && op->opcode == OP_FOR) {
      Successor trip = next_trip(planner, op, own->otherwise);
      Block body;
      Builder inside = rebuild_block(context, planner->function, &op->body, &body);
      look_ahead_in(planner, &inside, body, op->domain.extents[0]->bounds.max > 1 ? &trip : own->otherwise);
    } else if (own->place.tensor) {
      build_upcoming(builder, own->place, own->otherwise);
    }
    LIST_PUSH(&context->arena, builder->block, op);
  }
}

// Whether most of the weights that a loop reads are still in the cores' caches from its last trip.
static bool keeps_weights_cached(const Planner *planner, const Op *loop) {
  double bytes = weight_bytes(planner->context, &planner->weights, loop);
  return loop->expr->bounds.max > 1 && bytes <= (double)planner->machine->l2_bytes * planner->machine->cores;
}

static void look_ahead_in_kernels(const Planner *planner, Block block) {
  Context *context = planner->context;
  FOR_EACH (op, block) {
    if (op->opcode == OP_LOOP && !keeps_weights_cached(planner, op)) look_ahead_in_kernels(planner, op->body);
    Place first = op->opcode == OP_KERNEL ? first_place_in(planner, op->body) : (Place){0};
    if (!first.tensor) continue;
    Block ops;
    Builder builder = rebuild_block(context, planner->function, &op->body, &ops);
    build_prefetch(&builder, first.tensor, first.offset);
    look_ahead_in(planner, &builder, ops, NULL);
  }
}

static void look_ahead(Context *context, Function *function, const Machine *machine) {
  look_ahead_in_kernels(&(Planner){context, function, machine, find_weights(context, function)}, function->body);
}

const Pass look_ahead_pass = {"look-ahead", LEVEL_TILE, look_ahead};
