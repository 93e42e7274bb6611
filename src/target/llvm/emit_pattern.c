// Reads whose lanes follow a pattern that is known at compile time, within two short runs of memory. Two loads and a
// shuffle take a fraction of the time of a gather.
#include "ir/rewrite.h"
#include "support/integers.h"
#include "target/llvm/emitter.h"

enum { MAX_LANES = 16 };

typedef struct {
  unsigned lanes;
  int64_t places[MAX_LANES];  // From the lowest that is read; -1 for a lane that is masked off.
  int64_t lowest, span;
  int64_t piece;    // The length of the runs, one at each end of the span: a power of two.
  Expr *condition;  // What is left of the mask, the same for every lane; or NULL.
} Pattern;

static bool follows_only_lane(const Expr *expr) {
  return expr->variables == variable_bit(LANE_VARIABLE) && !expr->is_dynamic && !expr->has_data;
}

static unsigned lane_count(const Expr *expr) {
  if (expr->kind == EXPR_VARIABLE) return (unsigned)expr->operands[0]->value;
  int operand = 0;
  while (!expr->operands[operand]->variables) operand++;
  return lane_count(expr->operands[operand]);
}

static int64_t at_lane(const Expr *expr, unsigned lane) {
  int64_t variables[MAX_VARIABLES] = {[LANE_VARIABLE] = lane};
  return expr_evaluate(expr, &(ExprBindings){.variables = variables});
}

// Clears the bits of the lanes that the condition masks off. False if those are only known at run time.
static bool apply_mask(Context *context, Expr *condition, Pattern *pattern, unsigned *active) {
  if (!expr_uses(condition, LANE_VARIABLE)) {
    pattern->condition = expr_condition_both(context, pattern->condition, condition);
  } else if (follows_only_lane(condition)) {
    for (unsigned lane = 0; lane < pattern->lanes; lane++)
      *active &= ~((unsigned)(at_lane(condition, lane) < 0) << lane);
  } else {
    return condition->kind == EXPR_MIN && apply_mask(context, condition->operands[0], pattern, active) &&
           apply_mask(context, condition->operands[1], pattern, active);
  }
  return true;
}

static bool reads_only_ends(const Pattern *pattern, int64_t length) {
  for (unsigned lane = 0; lane < pattern->lanes; lane++) {
    if (pattern->places[lane] >= length && pattern->places[lane] < pattern->span - length) return false;
  }
  return true;
}

static bool find_pattern(Context *context, const Expr *spread, Expr *condition, Pattern *pattern) {
  if (spread->kind == EXPR_VARIABLE || !follows_only_lane(spread)) return false;
  *pattern = (Pattern){.lanes = lane_count(spread), .lowest = INT64_MAX};
  if (pattern->lanes > MAX_LANES || spread->magnitude > INT16_MAX) return false;
  unsigned active = (1U << pattern->lanes) - 1;
  if ((condition && !apply_mask(context, condition, pattern, &active)) || !active) return false;
  for (unsigned lane = 0; lane < pattern->lanes; lane++) {
    if (active >> lane & 1) pattern->lowest = min_of(pattern->lowest, at_lane(spread, lane));
  }
  for (unsigned lane = 0; lane < pattern->lanes; lane++) {
    pattern->places[lane] = active >> lane & 1 ? at_lane(spread, lane) - pattern->lowest : -1;
    pattern->span = max_of(pattern->span, pattern->places[lane] + 1);
  }
  pattern->piece = min_of((int64_t)1 << highest_bit((uint64_t)pattern->span), pattern->lanes);
  return reads_only_ends(pattern, pattern->piece);
}

// `value` in the lanes that read `place` or beyond, and `otherwise` in the rest.
static LLVMValueRef blend_from(Emitter *emitter, const Pattern *pattern, int64_t place, LLVMValueRef value,
                               LLVMValueRef otherwise) {
  LLVMValueRef bits[MAX_LANES];
  for (unsigned lane = 0; lane < pattern->lanes; lane++)
    bits[lane] = LLVMConstInt(element_type(emitter, TYPE_BOOL), pattern->places[lane] >= place, false);
  return build_select(emitter, LLVMConstVector(bits, pattern->lanes), value, otherwise);
}

static LLVMValueRef load_and_shuffle(Emitter *emitter, Value *buffer, Expr *start, const Pattern *pattern) {
  Context *context = emitter->context;
  int64_t piece = pattern->piece, gap = pattern->span - piece;
  Expr *offset = expr_add(context, start, expr_variable(context, LANE_VARIABLE, expr_constant(context, piece)));
  LLVMValueRef low = emit_load(emitter, buffer, offset, pattern->condition);
  LLVMValueRef high = gap ? emit_load(emitter, buffer, expr_offset(context, offset, gap), pattern->condition) : low;
  unsigned places[MAX_LANES];
  for (unsigned lane = 0; lane < pattern->lanes; lane++) {
    int64_t place = max_of(pattern->places[lane], 0);
    places[lane] = (unsigned)(place < piece ? place : place - gap + piece);
  }
  return pick_lanes(emitter, low, high, pattern->lanes, places);
}

LLVMValueRef emit_pattern_read(Emitter *emitter, const Scalar *read) {
  Context *context = emitter->context;
  Expr *spread = lane_terms(context, read->indices[0]);
  Pattern pattern;
  if (emitter->is_gpu || type_bytes(read->type) != 4 || !find_pattern(context, spread, read->expr, &pattern))
    return NULL;
  Expr *start = expr_offset(context, expr_subtract(context, read->indices[0], spread), pattern.lowest);
  LLVMValueRef value;
  if (reads_only_ends(&pattern, 1)) {
    LLVMValueRef last =
        emit_load(emitter, read->tensor, expr_offset(context, start, pattern.span - 1), pattern.condition);
    value = blend_from(emitter, &pattern, 1, last, emit_load(emitter, read->tensor, start, pattern.condition));
  } else {
    value = load_and_shuffle(emitter, read->tensor, start, &pattern);
  }
  return blend_from(emitter, &pattern, 0, value, LLVMConstNull(LLVMTypeOf(value)));
}
