// Leaves only the scalar ops that every machine has. Special functions are expanded, and floats narrower than f32
// become mere storage: they are computed in f32, and only f16 keeps a conversion, to and from f32. So does the
// rounding to bf16, where the machine has it.
#include "ops/special.h"
#include "transform/common/generic.h"
#include "transform/passes.h"
#include "transform/vector/narrow_floats.h"

static bool is_narrow(ElementType type) { return type_computed_in(type) != type; }

static Scalar *legalize_conversion(const Rewriter *rewriter, ElementType type, Scalar *operand) {
  Context *context = rewriter->context;
  const Machine *machine = rewriter->state;
  Scalar *value = narrow_float_decode(context, operand);
  if (type == TYPE_BF16 && value->type == TYPE_F32 && machine->converts_bf16)
    return scalar_convert(context, type, value);
  return is_narrow(type) ? narrow_float_encode(context, type, value) : scalar_convert(context, type, value);
}

// These give the same bits as rounding the result in f32.
static bool is_native(const Machine *machine, const Scalar *node) {
  ScalarOpcode opcode = node->opcode;
  return machine->computes_halves && type_bits(node->type) == 16 &&
         (opcode == SCALAR_ADD || opcode == SCALAR_SUBTRACT || opcode == SCALAR_MULTIPLY || opcode == SCALAR_MIN ||
          opcode == SCALAR_MAX);
}

static Scalar *expand_bf16_products(Context *context, const Scalar *node) {
  Scalar *sum = node->operands[2];
  for (int is_high = 2; is_high-- > 0;) {
    Scalar *factors[2];
    for (int i = 0; i < 2; i++) {
      Scalar *bits = scalar_binary(context, is_high ? SCALAR_AND : SCALAR_SHIFT_LEFT, node->operands[i],
                                   scalar_integer(context, TYPE_I32, is_high ? ~0xFFFF : 16));
      factors[i] = scalar_bitcast(context, TYPE_F32, bits);
    }
    sum = scalar_fma(context, factors[0], factors[1], sum);
  }
  return sum;
}

static Scalar *legalize_node(Rewriter *rewriter, Scalar *node) {
  Context *context = rewriter->context;
  const Machine *machine = rewriter->state;
  if (node->opcode == SCALAR_FMA_BF16 && (!machine->multiplies_bf16 || machine->emulates_bf16))
    return expand_bf16_products(context, node);
  unsigned traits = scalar_info[node->opcode].traits;
  if (traits & STRUCTURAL || node->opcode == SCALAR_BITCAST || node->opcode == SCALAR_SELECT) return node;
  if (node->opcode == SCALAR_CONVERT) return legalize_conversion(rewriter, node->type, node->operands[0]);
  if (!is_narrow(node->operands[0]->type)) return traits & SPECIAL ? expand_special(context, node) : node;
  if (is_native(machine, node)) return node;
  Scalar *operands[3] = {0};
  for (int i = 0; i < scalar_operand_count(node); i++) operands[i] = narrow_float_decode(context, node->operands[i]);
  return legalize_conversion(
      rewriter, node->type,
      legalize_node(rewriter, scalar_apply(context, node->opcode, type_computed_in(node->type), operands)));
}

static void legalize(Context *context, Function *function, const Machine *machine) {
  Rewriter rewriter = {
      .context = context, .before = expand_activation, .after = legalize_node, .state = (void *)machine};
  function_rewrite(function, &rewriter);
}

const Pass legalize_pass = {"legalize", LEVEL_VECTOR, legalize};
