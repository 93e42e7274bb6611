// The scalar ops that legalisation leaves, with the meaning that ir/evaluate.c gives them.
#include <assert.h>
#include <math.h>

#include "target/llvm/emitter.h"

// The direct translation of an op: an instruction, a comparison or an intrinsic.
typedef struct {
  LLVMOpcode instruction;
  int predicate;
  const char *intrinsic;
} Translation;

static const Translation float_translations[SCALAR_OPCODE_COUNT] = {
    [SCALAR_ABS] = {.intrinsic = "llvm.fabs"},        [SCALAR_SQRT] = {.intrinsic = "llvm.sqrt"},
    [SCALAR_FLOOR] = {.intrinsic = "llvm.floor"},     [SCALAR_CEIL] = {.intrinsic = "llvm.ceil"},
    [SCALAR_ROUND_EVEN] = {.intrinsic = "llvm.rint"}, [SCALAR_FMA] = {.intrinsic = "llvm.fma"},
    [SCALAR_ADD] = {.instruction = LLVMFAdd},         [SCALAR_SUBTRACT] = {.instruction = LLVMFSub},
    [SCALAR_MULTIPLY] = {.instruction = LLVMFMul},    [SCALAR_DIVIDE] = {.instruction = LLVMFDiv},
    [SCALAR_REMAINDER] = {.instruction = LLVMFRem},   [SCALAR_EQUAL] = {.predicate = LLVMRealOEQ},
    [SCALAR_LESS] = {.predicate = LLVMRealOLT},       [SCALAR_LESS_EQUAL] = {.predicate = LLVMRealOLE},
};

// Unsigned, then signed where that differs.
static const Translation integer_translations[SCALAR_OPCODE_COUNT][2] = {
    [SCALAR_ADD] = {{.instruction = LLVMAdd}},
    [SCALAR_SUBTRACT] = {{.instruction = LLVMSub}},
    [SCALAR_MULTIPLY] = {{.instruction = LLVMMul}},
    [SCALAR_AND] = {{.instruction = LLVMAnd}},
    [SCALAR_OR] = {{.instruction = LLVMOr}},
    [SCALAR_XOR] = {{.instruction = LLVMXor}},
    [SCALAR_MIN] = {{.intrinsic = "llvm.umin"}, {.intrinsic = "llvm.smin"}},
    [SCALAR_MAX] = {{.intrinsic = "llvm.umax"}, {.intrinsic = "llvm.smax"}},
    [SCALAR_EQUAL] = {{.predicate = LLVMIntEQ}},
    [SCALAR_LESS] = {{.predicate = LLVMIntULT}, {.predicate = LLVMIntSLT}},
    [SCALAR_LESS_EQUAL] = {{.predicate = LLVMIntULE}, {.predicate = LLVMIntSLE}},
};

static LLVMTypeRef bits_type(const Emitter *emitter, ElementType type) {
  return LLVMIntTypeInContext(emitter->llvm, (unsigned)type_bits(type));
}

static LLVMValueRef build_constant(Emitter *emitter, ElementType type, Bits bits, unsigned lanes) {
  LLVMTypeRef integer = bits_type(emitter, type);
  return splat(emitter, LLVMConstBitCast(LLVMConstInt(integer, bits, false), element_type(emitter, type)), lanes);
}

static LLVMValueRef translate(Emitter *emitter, Translation translation, bool is_float, int count,
                              LLVMValueRef *operands) {
  LLVMBuilderRef builder = emitter->builder;
  if (translation.intrinsic) return call_uniform(emitter, translation.intrinsic, count, operands);
  if (translation.instruction) return LLVMBuildBinOp(builder, translation.instruction, operands[0], operands[1], "");
  assert(translation.predicate);
  return is_float ? LLVMBuildFCmp(builder, (LLVMRealPredicate)translation.predicate, operands[0], operands[1], "")
                  : LLVMBuildICmp(builder, (LLVMIntPredicate)translation.predicate, operands[0], operands[1], "");
}

// A failed comparison gives the first operand, NaN or not, which is one instruction; the second may be known not to be
// NaN.
static LLVMValueRef build_float_extremum(Emitter *emitter, ScalarOpcode opcode, LLVMValueRef *operands,
                                         bool second_is_number) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef beats =
      LLVMBuildFCmp(builder, opcode == SCALAR_MIN ? LLVMRealOLT : LLVMRealOGT, operands[1], operands[0], "");
  LLVMValueRef result = LLVMBuildSelect(builder, beats, operands[1], operands[0], "");
  if (second_is_number) return result;
  return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, operands[1], operands[1], ""), operands[1],
                         result, "");
}

static LLVMValueRef is_constant(Emitter *emitter, LLVMValueRef value, int64_t constant) {
  return LLVMBuildICmp(emitter->builder, LLVMIntEQ, value, constant_like(emitter, value, constant), "");
}

static LLVMValueRef build_division(Emitter *emitter, bool is_signed, LLVMValueRef dividend, LLVMValueRef divisor) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef by_zero = is_constant(emitter, divisor, 0), one = constant_like(emitter, divisor, 1);
  LLVMValueRef safe = LLVMBuildSelect(builder, by_zero, one, divisor, ""), quotient;
  if (is_signed) {
    LLVMValueRef negates = is_constant(emitter, divisor, -1);
    quotient = LLVMBuildSDiv(builder, dividend, LLVMBuildSelect(builder, negates, one, safe, ""), "");
    quotient = LLVMBuildSelect(builder, negates, LLVMBuildNeg(builder, dividend, ""), quotient, "");
  } else {
    quotient = LLVMBuildUDiv(builder, dividend, safe, "");
  }
  return LLVMBuildSelect(builder, by_zero, constant_like(emitter, divisor, -1), quotient, "");
}

static LLVMValueRef build_shift(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef value,
                                LLVMValueRef count) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef most = constant_like(emitter, count, type_bits(type) - 1);
  LLVMValueRef too_far = LLVMBuildICmp(builder, LLVMIntUGT, count, most, "");
  count = LLVMBuildSelect(builder, too_far, most, count, "");
  if (opcode == SCALAR_SHIFT_RIGHT && type_is_signed(type)) return LLVMBuildAShr(builder, value, count, "");
  LLVMValueRef shifted = LLVMBuildBinOp(builder, opcode == SCALAR_SHIFT_LEFT ? LLVMShl : LLVMLShr, value, count, "");
  return LLVMBuildSelect(builder, too_far, constant_like(emitter, value, 0), shifted, "");
}

static LLVMValueRef build_integer_op(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef a = operands[0], b = operands[1];
  bool is_signed = type_is_signed(type);
  switch (opcode) {
    case SCALAR_NEGATE: return LLVMBuildNeg(builder, a, "");
    case SCALAR_NOT: return LLVMBuildNot(builder, a, "");
    case SCALAR_ABS:
      return is_signed ? call_uniform(emitter, "llvm.smax", 2, (LLVMValueRef[]){a, LLVMBuildNeg(builder, a, "")}) : a;
    case SCALAR_COUNT_ONES: return call_uniform(emitter, "llvm.ctpop", 1, operands);
    case SCALAR_LEADING_ZEROS:  // The flag says that 0 is a defined argument.
      return call_intrinsic(emitter, "llvm.ctlz", 1, (LLVMTypeRef[]){LLVMTypeOf(a)}, 2,
                            (LLVMValueRef[]){a, build_constant(emitter, TYPE_BOOL, 0, 0)});
    case SCALAR_DIVIDE: return build_division(emitter, is_signed, a, b);
    case SCALAR_REMAINDER:
      return LLVMBuildSub(builder, a, LLVMBuildMul(builder, b, build_division(emitter, is_signed, a, b), ""), "");
    case SCALAR_SHIFT_LEFT:
    case SCALAR_SHIFT_RIGHT: return build_shift(emitter, opcode, type, a, b);
    case SCALAR_FMA_PAIRS:
    case SCALAR_FMA_QUADS:
    case SCALAR_FMA_SIGNED: return build_dot_product(emitter, opcode, type, operands);
    case SCALAR_WIDEN_BYTES: return build_widened_bytes(emitter, type, a);
    case SCALAR_FMA: return LLVMBuildAdd(builder, LLVMBuildMul(builder, a, b, ""), operands[2], "");
    default: break;
  }
  const Translation *translations = integer_translations[opcode];
  bool differs = is_signed && (translations[1].intrinsic || translations[1].predicate);
  return translate(emitter, translations[differs], false, 2, operands);
}

static LLVMValueRef build_op(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands,
                             bool second_is_number) {
  if (opcode == SCALAR_FMA_HALVES) return build_halves_fma(emitter, operands);
  if (!type_is_float(type)) return build_integer_op(emitter, opcode, type, operands);
  if (type_bits(type) == 16) return build_half_op(emitter, opcode, type, operands);
  if (opcode == SCALAR_QUICK_DIVIDE) return build_quick_division(emitter, operands);
  if (opcode == SCALAR_NEGATE) return LLVMBuildFNeg(emitter->builder, operands[0], "");
  if (opcode == SCALAR_FMA_BF16) return build_bf16_dot_product(emitter, operands);
  if (opcode == SCALAR_QUICK_EXP2) return build_quick_exp2(emitter, operands[0]);
  if (emitter->is_gpu && opcode == SCALAR_REMAINDER) return build_exact_remainder(emitter, operands[0], operands[1]);
  bool has_extrema = emitter->has_neon || (emitter->is_gpu && type == TYPE_F32);
  if (has_extrema && (opcode == SCALAR_MIN || opcode == SCALAR_MAX))
    return call_uniform(emitter, opcode == SCALAR_MIN ? "llvm.minimum" : "llvm.maximum", 2, operands);
  if (opcode == SCALAR_MIN || opcode == SCALAR_MAX)
    return build_float_extremum(emitter, opcode, operands, second_is_number);
  return translate(emitter, float_translations[opcode], true, scalar_info[opcode].operand_count, operands);
}

// The limits of a short integer are exact as floats, so a clamp does it.
static LLVMValueRef build_short_saturation(Emitter *emitter, ElementType to, ElementType from, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  unsigned lanes = lanes_of(value);
  if (type_is_signed(to)) {
    value = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealORD, value, value, ""), value,
                            LLVMConstNull(LLVMTypeOf(value)), "");
  }
  Bits limits[] = {bits_lowest(to), bits_highest(to)};
  for (int i = 0; i < 2; i++) {
    LLVMValueRef limit = build_constant(emitter, from, bits_from_double(from, bits_to_double(to, limits[i])), lanes);
    value = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, i ? LLVMRealOLT : LLVMRealOGT, value, limit, ""), value,
                            limit, "");
  }
  value = LLVMBuildFPToSI(builder, value, with_lanes(element_type(emitter, TYPE_I32), lanes), "");
  return LLVMBuildTrunc(builder, value, with_lanes(element_type(emitter, to), lanes), "");
}

static LLVMValueRef build_saturation(Emitter *emitter, ElementType to, ElementType from, LLVMValueRef value) {
  if (type_bits(to) <= 16) return build_short_saturation(emitter, to, from, value);
  LLVMBuilderRef builder = emitter->builder;
  unsigned lanes = lanes_of(value);
  LLVMValueRef result = LLVMBuildCast(builder, type_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, value,
                                      with_lanes(element_type(emitter, to), lanes), "");
  Bits limits[] = {bits_lowest(to), bits_highest(to)};
  for (int i = 0; i < 2; i++) {
    LLVMValueRef limit = build_constant(emitter, from, bits_from_double(from, bits_to_double(to, limits[i])), lanes);
    LLVMValueRef reaches = LLVMBuildFCmp(builder, i ? LLVMRealOGE : LLVMRealOLE, value, limit, "");
    result = LLVMBuildSelect(builder, reaches, build_constant(emitter, to, limits[i], lanes), result, "");
  }
  return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, value, value, ""),
                         constant_like(emitter, result, 0), result, "");
}

static LLVMValueRef build_conversion(Emitter *emitter, ElementType to, ElementType from, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef type = with_lanes(element_type(emitter, to), lanes_of(value)),
              half = with_lanes(LLVMHalfTypeInContext(emitter->llvm), lanes_of(value));
  LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(value));
  if (from == TYPE_F16) return LLVMBuildFPExt(builder, LLVMBuildBitCast(builder, value, half, ""), type, "");
  if (to == TYPE_F16) return LLVMBuildBitCast(builder, LLVMBuildFPTrunc(builder, value, half, ""), type, "");
  if (to == TYPE_BF16) {
    if (!emitter->is_gpu) return build_bf16_rounding(emitter, value);
    if (lanes_of(value) && lanes_of(value) % 2 == 0)
      return LLVMBuildBitCast(builder, build_bf16_pairs(emitter, value), type, "");
    LLVMTypeRef brain = with_lanes(LLVMBFloatTypeInContext(emitter->llvm), lanes_of(value));
    return LLVMBuildBitCast(builder, LLVMBuildFPTrunc(builder, value, brain, ""), type, "");
  }
  if (type_is_float(from)) {
    if (to == TYPE_BOOL) return LLVMBuildFCmp(builder, LLVMRealUNE, value, zero, "");
    return type_is_float(to) ? LLVMBuildFPCast(builder, value, type, "") : build_saturation(emitter, to, from, value);
  }
  if (to == TYPE_BOOL) return LLVMBuildICmp(builder, LLVMIntNE, value, zero, "");
  if (type_is_float(to)) return LLVMBuildCast(builder, type_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value, type, "");
  return LLVMBuildIntCast2(builder, value, type, type_is_signed(from), "");
}

static LLVMValueRef build_bitcast(Emitter *emitter, ElementType to, ElementType from, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  unsigned lanes = lanes_of(value);
  if (type_bits(to) != type_bits(from)) {
    value = LLVMBuildBitCast(builder, value, with_lanes(bits_type(emitter, from), lanes), "");
    value = LLVMBuildIntCast2(builder, value, with_lanes(bits_type(emitter, to), lanes), false, "");
  }
  return LLVMBuildBitCast(builder, value, with_lanes(element_type(emitter, to), lanes), "");
}

static LLVMValueRef build_across_lanes(Emitter *emitter, ScalarOpcode combiner, ElementType type, LLVMValueRef value) {
  for (unsigned count = lanes_of(value) / 2; count > 0; count /= 2) {
    LLVMValueRef halves[3] = {0};
    for (unsigned i = 0; i < 2; i++) {
      halves[i] = count == 1 ? LLVMBuildExtractElement(emitter->builder, value, word(emitter, i), "")
                             : pick_run(emitter, value, LLVMGetPoison(LLVMTypeOf(value)), count, i * count);
    }
    value = build_op(emitter, combiner, type, halves, false);
  }
  return value;
}

static LLVMValueRef build_scalar(Emitter *emitter, const Scalar *scalar) {
  LLVMValueRef joined = scalar->opcode == SCALAR_OR ? emit_joined_reads(emitter, scalar) : NULL;
  if (joined) return joined;
  int count = scalar_operand_count(scalar);
  LLVMValueRef operands[3] = {0};
  for (int i = 0; i < count; i++) operands[i] = emit_scalar(emitter, scalar->operands[i]);
  match_lanes(emitter, count, operands);
  switch (scalar->opcode) {
    case SCALAR_CONSTANT: return build_constant(emitter, scalar->type, scalar->bits, 0);
    case SCALAR_INDEX: return emit_index(emitter, scalar->expr);
    case SCALAR_READ: return emit_read(emitter, scalar);
    case SCALAR_GUARD: return build_select(emitter, emit_condition(emitter, scalar->expr), operands[0], operands[1]);
    case SCALAR_SELECT: return build_select(emitter, operands[0], operands[1], operands[2]);
    case SCALAR_ACROSS_LANES: return build_across_lanes(emitter, (ScalarOpcode)scalar->bits, scalar->type, operands[0]);
    case SCALAR_CONVERT: return build_conversion(emitter, scalar->type, scalar->operands[0]->type, operands[0]);
    case SCALAR_BITCAST: return build_bitcast(emitter, scalar->type, scalar->operands[0]->type, operands[0]);
    default: break;
  }
  const Scalar *last = scalar->operands[count - 1];
  return build_op(emitter, scalar->opcode, last->type, operands,
                  last->opcode == SCALAR_CONSTANT && !isnan(bits_to_double(last->type, last->bits)));
}

LLVMValueRef emit_scalar(Emitter *emitter, Scalar *scalar) {
  LLVMValueRef value = map_get(&emitter->scalars, scalar);
  if (value) return value;
  value = build_scalar(emitter, scalar);
  map_put(&emitter->context->scratch, &emitter->scalars, scalar, value);
  return value;
}
