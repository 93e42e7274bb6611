// The scalar ops that a GPU has instructions of its own for, or lacks.
#include <math.h>

#include "target/llvm/emitter.h"

LLVMValueRef build_bf16_pairs(Emitter *emitter, LLVMValueRef values) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef word_type = element_type(emitter, TYPE_I32);
  LLVMValueRef words = LLVMGetPoison(LLVMVectorType(word_type, lanes_of(values) / 2));
  for (int64_t i = 0; i < lanes_of(words); i++) {
    LLVMValueRef high_and_low[] = {LLVMBuildExtractElement(builder, values, word(emitter, 2 * i + 1), ""),
                                   LLVMBuildExtractElement(builder, values, word(emitter, 2 * i), "")};
    LLVMValueRef pair = call_intrinsic(emitter, "llvm.nvvm.ff2bf16x2.rn", 0, NULL, 2, high_and_low);
    words =
        LLVMBuildInsertElement(builder, words, LLVMBuildBitCast(builder, pair, word_type, ""), word(emitter, i), "");
  }
  return words;
}

static LLVMValueRef build_for_each_lane(Emitter *emitter, const char *text, const char *constraints, int count,
                                        LLVMValueRef *operands) {
  LLVMValueRef result = operands[0];
  if (!lanes_of(result)) return build_instruction(emitter, text, constraints, count, operands);
  for (unsigned lane = 0; lane < lanes_of(result); lane++) {
    LLVMValueRef place = word(emitter, lane), elements[2];
    for (int i = 0; i < count; i++) elements[i] = LLVMBuildExtractElement(emitter->builder, operands[i], place, "");
    result = LLVMBuildInsertElement(emitter->builder, result,
                                    build_instruction(emitter, text, constraints, count, elements), place, "");
  }
  return result;
}

LLVMValueRef build_half_op(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands) {
  static const char *const names[SCALAR_OPCODE_COUNT] = {[SCALAR_ADD] = "add.rn",
                                                         [SCALAR_SUBTRACT] = "sub.rn",
                                                         [SCALAR_MULTIPLY] = "mul.rn",
                                                         [SCALAR_MIN] = "min.NaN",
                                                         [SCALAR_MAX] = "max.NaN"};
  const char *text =
      arena_format(&emitter->context->scratch, "%s.%sx2 $0, $1, $2;", names[opcode], type_info[type].spelling);
  LLVMValueRef words[] = {to_words(emitter, operands[0]), to_words(emitter, operands[1])};
  return from_words(emitter, build_for_each_lane(emitter, text, "=r,r,r", 2, words), LLVMTypeOf(operands[0]));
}

LLVMValueRef build_quick_exp2(Emitter *emitter, LLVMValueRef value) {
  return build_for_each_lane(emitter, "ex2.approx.ftz.f32 $0, $1;", "=f,f", 1, &value);
}

LLVMValueRef build_quick_division(Emitter *emitter, LLVMValueRef *operands) {
  return build_for_each_lane(emitter, "div.full.f32 $0, $1, $2;", "=f,f,f", 2, operands);
}

// Long division in binary: the divisor doubles while it fits, and then halves back. Every step is exact.
static LLVMValueRef reduce_magnitude(Emitter *emitter, LLVMValueRef dividend, LLVMValueRef divisor,
                                     LLVMValueRef is_needed) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMBasicBlockRef before = emitter->block, up = new_block(emitter), down = new_block(emitter),
                    after = new_block(emitter);
  LLVMBuildCondBr(builder, is_needed, up, after);
  start_block(emitter, up);
  LLVMValueRef multiple = build_phi(emitter, divisor, before), doubled = LLVMBuildFAdd(builder, multiple, multiple, "");
  LLVMAddIncoming(multiple, &doubled, &up, 1);
  LLVMBuildCondBr(builder, LLVMBuildFCmp(builder, LLVMRealOLE, doubled, dividend, ""), up, down);
  start_block(emitter, down);
  LLVMValueRef step = build_phi(emitter, multiple, up), rest = build_phi(emitter, dividend, up);
  LLVMValueRef less = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOGE, rest, step, ""),
                                      LLVMBuildFSub(builder, rest, step, ""), rest, "");
  LLVMValueRef halved = LLVMBuildFMul(builder, step, LLVMConstReal(LLVMTypeOf(step), 0.5), "");
  LLVMAddIncoming(step, &halved, &down, 1);
  LLVMAddIncoming(rest, &less, &down, 1);
  LLVMBuildCondBr(builder, LLVMBuildFCmp(builder, LLVMRealOGT, step, divisor, ""), down, after);
  start_block(emitter, after);
  LLVMValueRef result = build_phi(emitter, dividend, before);
  LLVMAddIncoming(result, &less, &down, 1);
  return result;
}

LLVMValueRef build_exact_remainder(Emitter *emitter, LLVMValueRef dividend, LLVMValueRef divisor) {
  LLVMBuilderRef builder = emitter->builder;
  for (unsigned lane = 0; lane < lanes_of(dividend); lane++) {
    LLVMValueRef place = word(emitter, lane), left = LLVMBuildExtractElement(builder, dividend, place, "");
    dividend = LLVMBuildInsertElement(
        builder, dividend, build_exact_remainder(emitter, left, LLVMBuildExtractElement(builder, divisor, place, "")),
        place, "");
  }
  if (lanes_of(dividend)) return dividend;
  LLVMTypeRef type = LLVMTypeOf(dividend);
  LLVMValueRef left = call_uniform(emitter, "llvm.fabs", 1, &dividend),
               right = call_uniform(emitter, "llvm.fabs", 1, &divisor);
  LLVMValueRef is_defined =
      LLVMBuildAnd(builder, LLVMBuildFCmp(builder, LLVMRealOLT, left, LLVMConstReal(type, INFINITY), ""),
                   LLVMBuildFCmp(builder, LLVMRealOGT, right, LLVMConstNull(type), ""), "");
  LLVMValueRef rest = call_uniform(emitter, "llvm.copysign", 2,
                                   (LLVMValueRef[]){reduce_magnitude(emitter, left, right, is_defined), dividend});
  return LLVMBuildSelect(builder, is_defined, rest, LLVMConstReal(type, NAN), "");
}
