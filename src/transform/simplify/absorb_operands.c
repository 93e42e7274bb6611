// Lets contractions read quantised tensors themselves, rather than the floats or wide integers made of them.
//
//   sum(((a - za) * sa) * ((b - zb) * sb))  ->  f32(sum(i32(a - za) * i32(b - zb))) * (sa * sb)
//
// That sum is exact, where the floats' was rounded. Where only the weights are quantised, the contraction takes in
// their formula, which `pack-operands` then keeps them packed for. It also takes in a factor or a conversion of a
// decoder's keys, which would otherwise copy them all at each step.
#include "transform/common/codes.h"
#include "transform/common/dead_ops.h"
#include "transform/common/integer_operand.h"
#include "transform/common/outline.h"
#include "transform/common/resident.h"
#include "transform/passes.h"

enum { MAX_EXACT_STEPS = INT32_MAX / (255 * 255), MAX_FORMULA_DEPTH = 12, MAX_COPIES = 3 };
enum { WINOGRAD_OVERLAP = 7, WINOGRAD_STEPS = 9 * 32 };

static Scalar *formula_behind(Context *context, Scalar *read) {
  const Op *producer = read->opcode == SCALAR_READ && value_is(read->tensor, OP_GENERIC) ? read->tensor->op : NULL;
  if (!producer || generic_reduces(producer) || generic_store(producer)->value->depth > MAX_FORMULA_DEPTH) return read;
  return generic_value_at(context, producer, read->indices);
}

typedef struct {
  Scalar *steps;  // An i32.
  Scalar *scale;  // NULL stands for 1.
} Factored;

static bool factor(Context *context, const Op *op, Scalar *operand, Factored *factored) {
  if (operand->opcode == SCALAR_GUARD && operand->operands[1] == scalar_bits(context, operand->type, 0)) {
    if (!factor(context, op, operand->operands[0], factored)) return false;
    factored->steps = scalar_guard(context, operand->expr, factored->steps, scalar_bits(context, TYPE_I32, 0));
    return true;
  }
  operand = formula_behind(context, operand);
  factored->scale = operand->opcode == SCALAR_MULTIPLY && operand->type == TYPE_F32 ? operand->operands[1] : NULL;
  if (factored->scale && !is_fixed_along_sum(context, op, factored->scale)) return false;
  IntegerOperand integer;
  if (!match_integer_operand(context, op, factored->scale ? operand->operands[0] : operand, &integer)) return false;
  factored->steps = scalar_binary(context, SCALAR_SUBTRACT, scalar_convert(context, TYPE_I32, integer.code),
                                  scalar_convert(context, TYPE_I32, integer.zero_point));
  return true;
}

// Whether the data meets each of its elements so often, in a sum so long, that Winograd's algorithm is sure to pay.
static bool suits_winograd(Context *context, const Op *op, Scalar *data) {
  const Scalar *read = largest_plain_read(context, data);
  return read && outlined_size(op, read) / WINOGRAD_OVERLAP >= typical_size(context, read->tensor) &&
         expr_estimate(generic_step_count(context, op)) >= WINOGRAD_STEPS;
}

// Integers only gain where the weights have a loop to themselves, which a depthwise convolution's have not. A CPU that
// cannot multiply bytes gains less from them than from Winograd's algorithm on floats.
static bool gains_from_integers(Context *context, const Machine *machine, const Op *op, Scalar *const operands[2]) {
  int weights = operands[0]->is_dynamic;
  if (!machine->multiplies_bytes && !machine->block_bytes && suits_winograd(context, op, operands[!weights]))
    return false;
  return operands[0]->is_dynamic != operands[1]->is_dynamic &&
         operands[weights]->variables & ~operands[!weights]->variables &&
         generic_step_count(context, op)->bounds.max <= MAX_EXACT_STEPS;
}

typedef struct {
  Scalar *total, *scale;
} Scaling;

static Scalar *scale_sum(Rewriter *rewriter, Scalar *node) {
  const Scaling *scaling = rewriter->state;
  if (node->opcode == SCALAR_ACCUMULATOR)
    return scalar_binary(rewriter->context, SCALAR_MULTIPLY, scaling->total, scaling->scale);
  bool adds_bias = node->opcode == SCALAR_ADD && node->operands[0]->opcode == SCALAR_ACCUMULATOR &&
                   !node->operands[1]->has_accumulator;
  return adds_bias ? scalar_fma(rewriter->context, scaling->total, scaling->scale, node->operands[1]) : NULL;
}

static void sum_integers(Builder *builder, Op *op, const Factored factors[2]) {
  Context *context = builder->context;
  Scalar *sum = scalar_accumulator(context, TYPE_I32, 0);
  op->accumulators.items[0].update = scalar_fma(context, factors[0].steps, factors[1].steps, sum);
  if (op->accumulators.items[0].initial->type == TYPE_I32) return;
  op->accumulators.items[0].initial = scalar_bits(context, TYPE_I32, 0);
  Scaling scaling = {scalar_convert(context, TYPE_F32, sum), scalar_number(context, TYPE_F32, 1)};
  for (int i = 0; i < 2; i++) {
    if (factors[i].scale) scaling.scale = scalar_binary(context, SCALAR_MULTIPLY, scaling.scale, factors[i].scale);
  }
  if (!scaling.scale->is_dynamic && scalar_operand_count(scaling.scale))
    scaling.scale = outline(builder, op, scaling.scale, 0);
  Store *store = generic_store(op);
  store->value = rewrite_scalar(&(Rewriter){.context = context, .before = scale_sum, .state = &scaling}, store->value);
}

static Scalar *keep_packed(Context *context, Scalar *operand) {
  Scalar *formula = operand->is_dynamic ? operand : formula_behind(context, operand);
  // Narrow floats are widened for the sum.
  if (!operand->is_dynamic && operand->opcode == SCALAR_CONVERT) {
    formula = scalar_convert(context, operand->type, formula_behind(context, operand->operands[0]));
  }
  return find_codes(context, formula) ? formula : operand;
}

static bool converts_or_scales(const Scalar *formula) {
  if (formula->opcode == SCALAR_CONVERT || (formula->opcode == SCALAR_MULTIPLY && !formula->operands[1]->variables))
    return converts_or_scales(formula->operands[0]);
  return formula->opcode == SCALAR_READ;
}

// The operand in terms of the tensor that it is a converted or scaled copy of.
static Scalar *skip_copies(Context *context, Scalar *operand) {
  for (int depth = 0; depth < MAX_COPIES && converts_or_scales(operand); depth++) {
    Scalar *read = largest_plain_read(context, operand), *formula = read ? formula_behind(context, read) : NULL;
    if (formula == read || !converts_or_scales(formula)) break;
    operand = scalar_replace(context, operand, read, formula);
  }
  return operand;
}

static void absorb_into(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  Scalar *operands[2];
  if (!match_contraction(op, operands)) return;
  Factored factors[2];
  bool wants_integers = op->accumulators.items[0].initial->type == TYPE_I32 ||
                        (generic_starts_at_f32_zero(op) && gains_from_integers(context, machine, op, operands));
  if (wants_integers && factor(context, op, operands[0], &factors[0]) &&
      factor(context, op, operands[1], &factors[1])) {
    sum_integers(builder, op, factors);
    return;
  }
  Scalar *sources[2] = {skip_copies(context, operands[0]), skip_copies(context, operands[1])};
  int resident = find_resident_operand(context, op, sources);
  if (resident >= 0) operands[resident] = sources[resident];
  set_contraction_operands(context, op, keep_packed(context, operands[0]), keep_packed(context, operands[1]));
}

static void absorb_operands(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, absorb_into, machine);
  remove_dead_ops(context, function);
}

const Pass absorb_operands_pass = {"absorb-operands", LEVEL_GRAPH, absorb_operands};
