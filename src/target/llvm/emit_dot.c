// Sums of products within one lane: the machine's instruction where it has one, and else field by field.
#include <string.h>

#include "target/llvm/emitter.h"

// By the number of lanes. Quads only come from a pass that knows the machine to have them.
static const char *const x86_pairs[] = {
    [4] = "llvm.x86.sse2.pmadd.wd", [8] = "llvm.x86.avx2.pmadd.wd", [16] = "llvm.x86.avx512.pmaddw.d.512"};
static const char *const x86_quads[] = {
    [4] = "llvm.x86.avx512.vpdpbusd.128", [8] = "llvm.x86.avx512.vpdpbusd.256", [16] = "llvm.x86.avx512.vpdpbusd.512"};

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
  unsigned lanes = lanes_of(sum);
  bool is_pairs = opcode == SCALAR_FMA_PAIRS;
  if (type == TYPE_I32 && lanes < (unsigned)COUNT_OF(x86_pairs) && x86_pairs[lanes] &&
      !strncmp(LLVMGetTarget(emitter->module), "x86", 3)) {
    if (is_pairs) return LLVMBuildAdd(builder, sum, call_with_casts(emitter, x86_pairs[lanes], 2, operands), "");
    return call_with_casts(emitter, x86_quads[lanes], 3, (LLVMValueRef[]){sum, operands[0], operands[1]});
  }
  int bits = type_bits(type), count = is_pairs ? 2 : 4;
  for (int i = 0; i < count; i++) {
    LLVMValueRef left = build_field(emitter, operands[0], bits, bits / count, i, is_pairs);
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
  LLVMTypeRef position = element_type(emitter, TYPE_I32);
  if (!lanes) return LLVMBuildExtractElement(emitter->builder, value, LLVMConstNull(position), "");
  LLVMValueRef positions[lanes];
  for (unsigned i = 0; i < lanes; i++) positions[i] = LLVMConstInt(position, i % lanes_of(value), false);
  return LLVMBuildShuffleVector(emitter->builder, value, value, LLVMConstVector(positions, lanes), "");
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
