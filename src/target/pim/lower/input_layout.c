#include "target/pim/lower/input_layout.h"

#include "support/integers.h"
#include "transform/common/contraction.h"

// How much a dimension gains by running over pixels.
typedef enum { HINT_NONE, HINT_CHANNEL, HINT_SHARES_WEIGHTS, HINT_POOLED, HINT_WINDOWED } Hint;

static Hint stronger(Hint a, Hint b) { return a > b ? a : b; }

static Hint *hints_of(Lowering *lowering, const Value *value) {
  Arena *scratch = &lowering->context->scratch;
  Hint *hints = map_get(&lowering->hints, value);
  if (!hints) map_put(scratch, &lowering->hints, value, hints = NEW_ARRAY(scratch, Hint, MAX_RANK));
  return hints;
}

static Hint hint_from_reader(Lowering *lowering, const Op *op, const Expr *index) {
  VariableSet parallel = index->variables & parallel_loops(&op->domain), reduced = index->variables & ~parallel;
  Hint hint = HINT_NONE;
  Scalar *factors[2];
  if (match_contraction(op, factors)) {
    if (!parallel || parallel & factors[factors[0]->is_dynamic]->variables) return HINT_CHANNEL;
    hint = HINT_SHARES_WEIGHTS;
  }
  if (reduced) return parallel ? HINT_WINDOWED : HINT_POOLED;
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (expr_uses(index, loop)) hint = stronger(hint, hints_of(lowering, op->result)[loop]);
  }
  return hint;
}

void find_layout_hints(Lowering *lowering) {
  const Block *body = &lowering->function->body;
  for (int i = body->count; i-- > 0;) {
    const Op *op = body->items[i];
    if (op->opcode != OP_GENERIC) continue;
    ScalarList reads = op_reads(lowering->context, op);
    FOR_EACH (read, reads) {
      Hint *hints = hints_of(lowering, read->tensor);
      for (int dimension = 0; dimension < read->tensor->shape.rank; dimension++)
        hints[dimension] = stronger(hints[dimension], hint_from_reader(lowering, op, read->indices[dimension]));
    }
  }
}

static const Placement *place_input(Lowering *lowering, const Value *value, VariableSet rows, VariableSet columns) {
  Domain domain = domain_of_shape(&value->shape);
  Frame frame = frame_create(&domain, rows, columns);
  Image *image = image_create(lowering, frame.sizes[AXIS_ROW], frame.sizes[AXIS_COLUMN], frame.sizes[AXIS_CHANNEL]);
  if (type_is_integer(value->type)) image->scale = type_bytes(value->type) == 1;
  return place_in_image(lowering, value, &frame, image);
}

// The two dimensions that gain most are the rows and the columns. Those of a matrix product all become pixels, but a
// batch of images goes into the channels, since a window must not slide from one image into the next.
const Placement *placement_of(Lowering *lowering, const Value *value) {
  const Placement *placement = map_get(&lowering->placements, value);
  if (placement) return placement;
  const Hint *hints = hints_of(lowering, value);
  int rank = value->shape.rank, count = 0;
  Hint strongest = HINT_NONE;
  for (int i = 0; i < rank; i++) strongest = stronger(strongest, hints[i]);
  VariableSet pixels = 0;
  for (Hint hint = strongest; hint >= HINT_SHARES_WEIGHTS; hint--) {
    for (int i = rank; i-- > 0 && (count < 2 || strongest == HINT_SHARES_WEIGHTS);) {
      if (hints[i] != hint || (hint < HINT_WINDOWED && expr_is(value->shape.extents[i], 1))) continue;
      pixels |= variable_bit(i);
      count++;
    }
  }
  // With only elementwise readers any layout will do, and pixels can be shared out among cores.
  if (strongest == HINT_NONE && rank > 2) pixels = variable_bit(rank - 1) | variable_bit(rank - 2);
  VariableSet columns = pixels ? variable_bit(highest_bit(pixels)) : 0;
  return place_input(lowering, value, pixels & ~columns, columns);
}

void place_input_along(Lowering *lowering, const Scalar *read, const Frame *frame) {
  VariableSet dimensions[AXIS_CHANNEL] = {0};
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    VariableSet loops = read->indices[i]->variables;
    for (int axis = 0; axis < AXIS_CHANNEL; axis++) {
      if (loops && !(loops & ~frame->loops[axis])) dimensions[axis] |= variable_bit(i);
    }
  }
  place_input(lowering, read->tensor, dimensions[AXIS_ROW], dimensions[AXIS_COLUMN]);
}
