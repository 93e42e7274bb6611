// A table that fits four vectors of AVX-512 is permuted, which is several times as fast as a gather.
#include "target/llvm/emitter.h"

enum { LANES = 16, TABLE_WORDS = 4 * LANES };

// The i32 whose low bits alone are the index, which thus needs no clamp; or NULL.
static Scalar *masked_index(const Expr *index) {
  if (index->kind != EXPR_DATA || !expr_is(index->operands[0], TABLE_WORDS) || index->data->opcode != SCALAR_CONVERT)
    return NULL;
  const Scalar *masked = index->data->operands[0];
  bool matches = masked->type == TYPE_I32 && masked->opcode == SCALAR_AND &&
                 masked->operands[1]->opcode == SCALAR_CONSTANT && masked->operands[1]->bits == TABLE_WORDS - 1;
  return matches ? masked->operands[0] : NULL;
}

LLVMValueRef emit_table_read(Emitter *emitter, const Scalar *read) {
  Context *context = emitter->context;
  LLVMBuilderRef builder = emitter->builder;
  Scalar *index = read->type == TYPE_U32 ? masked_index(read->indices[0]) : NULL;
  if (!index || !features_include(emitter->features, "+avx512f")) return NULL;
  LLVMValueRef places = emit_scalar(emitter, index), quarters[4], halves[2];
  if (lanes_of(places) != LANES) return NULL;
  Expr *lane = expr_variable(context, LANE_VARIABLE, expr_constant(context, LANES));
  for (int64_t i = 0; i < 4; i++)
    quarters[i] = emit_load(emitter, read->tensor, expr_offset(context, lane, i * LANES), NULL);
  for (size_t i = 0; i < 2; i++) {
    halves[i] = call_with_casts(emitter, "llvm.x86.avx512.vpermi2var.d.512", 3,
                                (LLVMValueRef[]){quarters[2 * i], places, quarters[2 * i + 1]});
  }
  LLVMValueRef zero = constant_like(emitter, places, 0),
               upper = LLVMBuildAnd(builder, places, constant_like(emitter, places, TABLE_WORDS / 2), "");
  LLVMValueRef word = build_select(emitter, LLVMBuildICmp(builder, LLVMIntEQ, upper, zero, ""), halves[0], halves[1]);
  return read->expr ? build_select(emitter, emit_condition(emitter, read->expr), word, zero) : word;
}
