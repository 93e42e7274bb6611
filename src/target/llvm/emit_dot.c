// Sums of products within one lane: the machine's instruction where it has one, and else field by field.
#include "target/llvm/emitter.h"

typedef struct {
  ScalarOpcode opcode;
  unsigned lanes;  // Of i32.
  const char *feature, *intrinsic;
} DotInstruction;

static const DotInstruction instructions[] = {
    {SCALAR_FMA_PAIRS, 4, "+sse2", "llvm.x86.sse2.pmadd.wd"},
    {SCALAR_FMA_PAIRS, 8, "+avx2", "llvm.x86.avx2.pmadd.wd"},
    {SCALAR_FMA_PAIRS, 16, "+avx512bw", "llvm.x86.avx512.pmaddw.d.512"},
    {SCALAR_FMA_QUADS, 4, "+avxvnni", "llvm.x86.avx512.vpdpbusd.128"},
    {SCALAR_FMA_QUADS, 8, "+avxvnni", "llvm.x86.avx512.vpdpbusd.256"},
    {SCALAR_FMA_QUADS, 4, "+avx512vnni", "llvm.x86.avx512.vpdpbusd.128"},
    {SCALAR_FMA_QUADS, 8, "+avx512vnni", "llvm.x86.avx512.vpdpbusd.256"},
    {SCALAR_FMA_QUADS, 16, "+avx512vnni", "llvm.x86.avx512.vpdpbusd.512"},
    {SCALAR_FMA_QUADS, 4, "+i8mm", "llvm.aarch64.neon.usdot"},
    {SCALAR_FMA_SIGNED, 4, "+dotprod", "llvm.aarch64.neon.sdot"},
};

// Or NULL.
static const char *find_intrinsic(const Emitter *emitter, ScalarOpcode opcode, unsigned lanes) {
  for (const DotInstruction *one = instructions; one < instructions + COUNT_OF(instructions); one++) {
    if (one->opcode == opcode && one->lanes == lanes && features_include(emitter->features, one->feature))
      return one->intrinsic;
  }
  return NULL;
}

// Field number `which` of `width` bits, in an integer of `bits`.
static LLVMValueRef build_field(Emitter *emitter, LLVMValueRef value, int bits, int width, int which, bool is_signed) {
  if (!width) return constant_like(emitter, value, 0);
  value = LLVMBuildShl(emitter->builder, value, constant_like(emitter, value, bits - width * (which + 1)), "");
  return LLVMBuildBinOp(emitter->builder, is_signed ? LLVMAShr : LLVMLShr, value,
                        constant_like(emitter, value, bits - width), "");
}

LLVMValueRef build_dot_product(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef sum = operands[2];
  bool is_pairs = opcode == SCALAR_FMA_PAIRS;
  const char *intrinsic = type == TYPE_I32 ? find_intrinsic(emitter, opcode, lanes_of(sum)) : NULL;
  if (intrinsic && emitter->has_neon) return build_neon_quads(emitter, opcode, intrinsic, operands);
  LLVMValueRef pairs = emitter->has_neon && is_pairs && type == TYPE_I32 ? build_neon_pairs(emitter, operands) : NULL;
  if (pairs) return pairs;
  if (intrinsic && is_pairs) return LLVMBuildAdd(builder, sum, call_with_casts(emitter, intrinsic, 2, operands), "");
  if (intrinsic) return call_with_casts(emitter, intrinsic, 3, (LLVMValueRef[]){sum, operands[0], operands[1]});
  int bits = type_bits(type), count = is_pairs ? 2 : 4;
  for (int i = 0; i < count; i++) {
    LLVMValueRef left = build_field(emitter, operands[0], bits, bits / count, i, opcode != SCALAR_FMA_QUADS);
    sum = LLVMBuildAdd(builder, sum,
                       LLVMBuildMul(builder, left, build_field(emitter, operands[1], bits, bits / count, i, true), ""),
                       "");
  }
  return sum;
}

LLVMValueRef build_halves_fma(Emitter *emitter, LLVMValueRef *operands) {
  unsigned lanes = lanes_of(operands[2]);
  LLVMTypeRef floats = with_lanes(element_type(emitter, TYPE_F32), 2 * (lanes ? lanes : 1));
  LLVMValueRef halves[3];
  for (int i = 0; i < 3; i++) halves[i] = LLVMBuildBitCast(emitter->builder, operands[i], floats, "");
  return LLVMBuildBitCast(emitter->builder, call_uniform(emitter, "llvm.fma", 3, halves), LLVMTypeOf(operands[2]), "");
}

LLVMValueRef build_widened_bytes(Emitter *emitter, ElementType type, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  unsigned half = (unsigned)type_bits(type) / 2, lanes = lanes_of(value), fields = 2 * (lanes ? lanes : 1);
  if (half < 2) return constant_like(emitter, value, 0);
  LLVMTypeRef wide = LLVMIntTypeInContext(emitter->llvm, half);
  LLVMValueRef low = LLVMBuildTrunc(builder, value, with_lanes(wide, lanes), "");
  low = LLVMBuildBitCast(builder, low, with_lanes(LLVMIntTypeInContext(emitter->llvm, half / 2), fields), "");
  return LLVMBuildBitCast(builder, LLVMBuildSExt(builder, low, with_lanes(wide, fields), ""), LLVMTypeOf(value), "");
}

// The first lanes of a value; more lanes than it has hold copies. 0 lanes is a scalar.
static LLVMValueRef resize(Emitter *emitter, LLVMValueRef value, unsigned lanes) {
  if (lanes_of(value) == lanes || !lanes_of(value)) return splat(emitter, value, lanes);
  if (!lanes) return LLVMBuildExtractElement(emitter->builder, value, word(emitter, 0), "");
  unsigned places[lanes];
  for (unsigned i = 0; i < lanes; i++) places[i] = i % lanes_of(value);
  return pick_lanes(emitter, value, value, lanes, places);
}

// Calls the intrinsic for 8 lanes, or else the one for 16, whose result has elements of `type`.
static LLVMValueRef call_widened(Emitter *emitter, const char *const names[2], ElementType type, int count,
                                 LLVMValueRef *operands) {
  unsigned lanes = lanes_of(operands[0]), whole = lanes > 8 ? 16 : 8;
  for (int i = 0; i < count; i++) operands[i] = resize(emitter, operands[i], whole);
  LLVMValueRef result = call_with_casts(emitter, names[lanes > 8], count, operands);
  result = LLVMBuildBitCast(emitter->builder, result, with_lanes(element_type(emitter, type), whole), "");
  return resize(emitter, result, lanes);
}

LLVMValueRef build_bf16_dot_product(Emitter *emitter, LLVMValueRef *operands) {
  static const char *const names[] = {"llvm.x86.avx512bf16.dpbf16ps.256", "llvm.x86.avx512bf16.dpbf16ps.512"};
  return call_widened(emitter, names, TYPE_F32, 3, (LLVMValueRef[]){operands[2], operands[0], operands[1]});
}

LLVMValueRef build_bf16_rounding(Emitter *emitter, LLVMValueRef value) {
  static const char *const names[] = {"llvm.x86.avx512bf16.cvtneps2bf16.256", "llvm.x86.avx512bf16.cvtneps2bf16.512"};
  return call_widened(emitter, names, TYPE_BF16, 1, &value);
}
