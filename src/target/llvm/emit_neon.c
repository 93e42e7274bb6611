// NEON's integer products. Each has a form that takes one factor from a lane of a register, so a row's element needs
// only a plain load: a load that broadcasts takes a slot from the multiplies, and an addition for its address.
#include "target/llvm/emitter.h"

enum { WORDS = 4, CROWDING_REGISTERS = 20 };

// The same 16 bytes as elements of `type`. LLVM merges no shuffle across this, and emits nothing for it.
static LLVMValueRef build_fenced_cast(Emitter *emitter, LLVMValueRef vector, ElementType type) {
  LLVMValueRef floats =
      LLVMBuildBitCast(emitter->builder, vector, with_lanes(element_type(emitter, TYPE_F32), WORDS), "");
  return LLVMBuildBitCast(emitter->builder, call_uniform(emitter, "llvm.arithmetic.fence", 1, &floats),
                          with_lanes(element_type(emitter, type), 4 * WORDS / (unsigned)type_bytes(type)), "");
}

static LLVMValueRef take_elements(Emitter *emitter, LLVMValueRef vector, unsigned count, const unsigned *places) {
  return pick_lanes(emitter, vector, LLVMGetPoison(LLVMTypeOf(vector)), count, places);
}

static LLVMValueRef repeat_element(Emitter *emitter, LLVMValueRef vector, unsigned place) {
  return take_elements(emitter, vector, WORDS, (unsigned[]){place, place, place, place});
}

// If every lane of `value` is a copy of the first lane of a vector like it, that vector; else NULL.
static LLVMValueRef splat_source(LLVMValueRef value) {
  if (lanes_of(value) != WORDS || !LLVMIsAShuffleVectorInst(value)) return NULL;
  for (unsigned lane = 0; lane < WORDS; lane++) {
    if (LLVMGetMaskValue(value, lane)) return NULL;
  }
  LLVMValueRef source = LLVMGetOperand(value, 0);
  return lanes_of(source) == WORDS ? source : NULL;
}

LLVMValueRef build_neon_quads(Emitter *emitter, ScalarOpcode opcode, const char *intrinsic, LLVMValueRef *operands) {
  LLVMValueRef sum = operands[2], row = splat_source(operands[0]);
  row = row ? repeat_element(emitter, build_fenced_cast(emitter, row, TYPE_I32), 0) : operands[0];
  LLVMTypeRef bytes = with_lanes(element_type(emitter, TYPE_I8), 4 * WORDS);
  // sdot takes a lane only as its last factor. For usdot, LLVM turns to sudot.
  bool swaps = opcode == SCALAR_FMA_SIGNED;
  LLVMValueRef factors[] = {LLVMBuildBitCast(emitter->builder, row, bytes, ""),
                            LLVMBuildBitCast(emitter->builder, operands[1], bytes, "")};
  return call_intrinsic(emitter, intrinsic, 2, (LLVMTypeRef[]){LLVMTypeOf(sum), bytes}, 3,
                        (LLVMValueRef[]){sum, factors[swaps], factors[!swaps]});
}

// The low halves of the columns go to one end of a register and the high ones to the other, for smlal and smlal2.
LLVMValueRef build_neon_pairs(Emitter *emitter, LLVMValueRef *operands) {
  static const unsigned apart[] = {0, 2, 4, 6, 1, 3, 5, 7}, ends[2][WORDS] = {{0, 1, 2, 3}, {4, 5, 6, 7}};
  LLVMValueRef sum = operands[2], row = splat_source(operands[0]);
  if (!row) return NULL;
  row = build_fenced_cast(emitter, row, TYPE_I16);
  LLVMValueRef columns = LLVMBuildBitCast(emitter->builder, operands[1], LLVMTypeOf(row), "");
  columns = build_fenced_cast(emitter, take_elements(emitter, columns, 2 * WORDS, apart), TYPE_I16);
  for (unsigned half = 0; half < 2; half++) {
    LLVMValueRef factors[] = {take_elements(emitter, columns, WORDS, ends[half]), repeat_element(emitter, row, half)};
    LLVMValueRef product =
        call_intrinsic(emitter, "llvm.aarch64.neon.smull", 1, (LLVMTypeRef[]){LLVMTypeOf(sum)}, 2, factors);
    sum = LLVMBuildAdd(emitter->builder, sum, product, "");
  }
  return sum;
}

// LLVM's scheduler would load a tile's later rows early, and spill sums to make room for them. So each sum is shown to
// an empty piece of assembly, which must come after it and before any later load.
void keep_neon_order(Emitter *emitter, int sum_count, LLVMValueRef sum) {
  LLVMTypeRef element = lanes_of(sum) == WORDS ? LLVMGetElementType(LLVMTypeOf(sum)) : NULL;
  bool is_of_words = element == element_type(emitter, TYPE_F32) || element == element_type(emitter, TYPE_I32);
  if (sum_count < CROWDING_REGISTERS || !is_of_words || !emitter->scopes[emitter->depth].carries_registers) return;
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(emitter->llvm), (LLVMTypeRef[]){LLVMTypeOf(sum)}, 1, false);
  LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, "w", 1, true, false, LLVMInlineAsmDialectATT, false);
  LLVMBuildCall2(emitter->builder, type, nothing, &sum, 1, "");
}
