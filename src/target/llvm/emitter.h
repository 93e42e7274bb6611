// What the parts of the LLVM emitter share.
//
// No LLVM optimisation runs on the result, so the emitter does the little that is needed: index arithmetic is placed
// in the outermost loop where its variables are known, equal nodes are emitted once, and registers become SSA values.
// A value is an LLVM vector if it depends on the lane, and is splat where it meets one that does.
#pragma once

#include <llvm-c/Core.h>

#include "target/llvm/emit.h"
#include "target/llvm/features.h"

// What has been computed directly within one loop, or for level 0 outside all loops.
typedef struct {
  LLVMBasicBlockRef before_inner;  // Ends in the branch to the loop of the next level.
  bool carries_registers;
  Map indices, conditions, addresses;
} Scope;

typedef struct {
  Context *context;
  LLVMContextRef llvm;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMTypeRef index_type, pointer_type;
  LLVMValueRef function;
  LLVMValueRef zeros, sink;  // Where a CPU's masked reads and stores go instead.
  LLVMBasicBlockRef block;   // The current block of the innermost loop.
  const char *features;
  bool is_gpu, has_neon, is_hurried;
  Map written;  // On a GPU, the buffers that may change while the kernel runs.
  int task_variables;
  int depth, level;  // The innermost scope, and the one being added to.
  Scope scopes[MAX_VARIABLES];
  Scope statement;  // For whatever reads memory.
  Map scalars;      // Of the current statement.
  Map buffers, registers;
  Map symbols;
  LLVMValueRef variables[MAX_VARIABLES];
} Emitter;

// emit_values.c
LLVMTypeRef element_type(const Emitter *emitter, ElementType type);
// The same, widened to whole bytes.
LLVMTypeRef memory_type(const Emitter *emitter, ElementType type);
LLVMTypeRef register_type(const Emitter *emitter, const Value *value);
// What `registers` holds it as. A GPU has narrow elements in words, since regrouping them any other way leaves moves.
LLVMTypeRef held_type(const Emitter *emitter, const Value *value);
LLVMValueRef get_register(Emitter *emitter, const Value *value);
void set_register(Emitter *emitter, const Value *target, LLVMValueRef value);
// 0 for a value that is not a vector.
unsigned lanes_of(LLVMValueRef value);
LLVMTypeRef with_lanes(LLVMTypeRef element, unsigned lanes);
// Leaves a vector as it is.
LLVMValueRef splat(Emitter *emitter, LLVMValueRef value, unsigned lanes);
// Splats the values to the lanes of the widest.
void match_lanes(Emitter *emitter, int count, LLVMValueRef *values);
// `count` of the lanes of the two vectors, which are numbered on from one to the other.
LLVMValueRef pick_lanes(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, unsigned count,
                        const unsigned *places);
// The same for the lanes from `first` on.
LLVMValueRef pick_run(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, unsigned count, unsigned first);
// An integer of the type and lanes of `like`.
LLVMValueRef constant_like(Emitter *emitter, LLVMValueRef like, int64_t value);
LLVMValueRef call_intrinsic(Emitter *emitter, const char *name, int type_count, LLVMTypeRef *types, int count,
                            LLVMValueRef *arguments);
// An intrinsic of fixed types, which differ between versions of LLVM in all but their sizes.
LLVMValueRef call_with_casts(Emitter *emitter, const char *name, int count, const LLVMValueRef *operands);
// An intrinsic whose arguments and result all have one type.
LLVMValueRef call_uniform(Emitter *emitter, const char *name, int count, LLVMValueRef *arguments);
LLVMValueRef build_select(Emitter *emitter, LLVMValueRef condition, LLVMValueRef if_true, LLVMValueRef if_false);

static inline LLVMValueRef word(const Emitter *emitter, int64_t value) {
  return LLVMConstInt(element_type(emitter, TYPE_I32), (uint64_t)value, true);
}

// Makes `block` the current one.
void start_block(Emitter *emitter, LLVMBasicBlockRef block);
LLVMBasicBlockRef new_block(const Emitter *emitter);
LLVMValueRef build_phi(Emitter *emitter, LLVMValueRef value, LLVMBasicBlockRef from);

// emit_index.c
LLVMValueRef emit_index(Emitter *emitter, Expr *expr);
// expr >= 0
LLVMValueRef emit_condition(Emitter *emitter, Expr *expr);
// The address of an element, at an offset that is the same for all lanes.
LLVMValueRef emit_address(Emitter *emitter, Value *buffer, Expr *offset);
// The terms of `expr` that depend on the lane.
Expr *lane_terms(Context *context, Expr *expr);

// emit_memory.c
LLVMValueRef emit_load(Emitter *emitter, Value *buffer, Expr *offset, Expr *condition);
// NULL unless the lanes read nearby elements in a constant pattern.
LLVMValueRef emit_pattern_read(Emitter *emitter, const Scalar *read);
LLVMValueRef emit_read(Emitter *emitter, const Scalar *read);
void emit_store(Emitter *emitter, const Store *store, LLVMValueRef value);
void emit_prefetch(Emitter *emitter, const Op *prefetch);

// emit_gpu.c
// Declares the function, and binds its buffers and symbols. Gives the number of the block.
LLVMValueRef begin_gpu_kernel(Emitter *emitter, const char *name, const Op *kernel, const KernelFrame *frame);
// The value that thread `source` of the warp has.
LLVMValueRef build_shuffle(Emitter *emitter, LLVMValueRef value, Expr *source);
// The back end splits an access to many bytes, but not one to the same bytes as words. A lasting cast is one that the
// optimiser does not fold back into the access.
LLVMTypeRef gpu_access_type(const Emitter *emitter, LLVMTypeRef type);
LLVMValueRef build_lasting_cast(Emitter *emitter, LLVMValueRef value, LLVMTypeRef type);
// Any op for a GPU that has no body and makes no ordinary store.
void emit_gpu_op(Emitter *emitter, const Op *op);
// One PTX instruction, whose result has the type of its first operand, if it has any.
LLVMValueRef build_instruction(Emitter *emitter, const char *text, const char *constraints, int count,
                               LLVMValueRef *operands);
// The bits of a value of any type, as a vector of words, and back.
LLVMValueRef to_words(Emitter *emitter, LLVMValueRef value);
LLVMValueRef from_words(Emitter *emitter, LLVMValueRef words, LLVMTypeRef type);

// emit_gpu_arithmetic.c
// Rounds an even number of f32 to bf16, two to a word. One at a time they would go through a much slower unit.
LLVMValueRef build_bf16_pairs(Emitter *emitter, LLVMValueRef values);
// A sum, difference, product, minimum or maximum of f16 or bf16, two at a time.
LLVMValueRef build_half_op(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands);
LLVMValueRef build_quick_exp2(Emitter *emitter, LLVMValueRef value);
LLVMValueRef build_quick_division(Emitter *emitter, LLVMValueRef *operands);
// The back end's own remainder is not exact.
LLVMValueRef build_exact_remainder(Emitter *emitter, LLVMValueRef dividend, LLVMValueRef divisor);

// emit_transpose.c
// Emits those of a statement's reads that are cheaper together.
void emit_transposed_reads(Emitter *emitter, ScalarList reads);

// emit_bytes.c
// Emits the values of the first few stores together, if they quantise floats.
void emit_packed_codes(Emitter *emitter, const Store *stores, int count);
// An `or` of shifted elements that are neighbours in memory, as one load. NULL for any other.
LLVMValueRef emit_joined_reads(Emitter *emitter, const Scalar *word);

// emit_table.c
// A read of a table of 64 words at indices from data, as permutations. NULL where that is not possible.
LLVMValueRef emit_table_read(Emitter *emitter, const Scalar *read);

// emit_dot.c
// SCALAR_FMA_PAIRS, SCALAR_FMA_QUADS or SCALAR_FMA_SIGNED.
LLVMValueRef build_dot_product(Emitter *emitter, ScalarOpcode opcode, ElementType type, LLVMValueRef *operands);
LLVMValueRef build_halves_fma(Emitter *emitter, LLVMValueRef *operands);
LLVMValueRef build_widened_bytes(Emitter *emitter, ElementType type, LLVMValueRef value);
// With the instructions of AVX512-BF16, which take subnormal numbers for 0.
LLVMValueRef build_bf16_dot_product(Emitter *emitter, LLVMValueRef *operands);
LLVMValueRef build_bf16_rounding(Emitter *emitter, LLVMValueRef value);

// emit_neon.c
// Four lanes of byte products, through `intrinsic`.
LLVMValueRef build_neon_quads(Emitter *emitter, ScalarOpcode opcode, const char *intrinsic, LLVMValueRef *operands);
// SCALAR_FMA_PAIRS of i32. NULL unless it has four lanes, and its first operand is the same in all.
LLVMValueRef build_neon_pairs(Emitter *emitter, LLVMValueRef *operands);
// Follows each new value of a statement that updates `sum_count` sums.
void keep_neon_order(Emitter *emitter, int sum_count, LLVMValueRef sum);

// emit_scalar.c
LLVMValueRef emit_scalar(Emitter *emitter, Scalar *scalar);
