// What only a GPU's kernels have: their entry, and the instructions that a warp or a block executes together.
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <math.h>

#include "ir/lanes.h"
#include "target/llvm/emitter.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, PTX_KERNEL_CONVENTION = 71, SHARED_ALIGNMENT = 128, WORD_BYTES = 4 };

static LLVMValueRef word(const Emitter *emitter, int64_t value) {
  return LLVMConstInt(element_type(emitter, TYPE_I32), (uint64_t)value, true);
}

static LLVMValueRef call(Emitter *emitter, const char *name, int count, LLVMValueRef *arguments) {
  return call_intrinsic(emitter, name, 0, NULL, count, arguments);
}

static LLVMValueRef shared_memory(const Emitter *emitter) {
  LLVMValueRef memory = LLVMGetNamedGlobal(emitter->module, "shared_memory");
  if (memory) return memory;
  memory = LLVMAddGlobalInAddressSpace(emitter->module, LLVMArrayType2(element_type(emitter, TYPE_U8), 0),
                                       "shared_memory", SHARED_SPACE);
  LLVMSetAlignment(memory, SHARED_ALIGNMENT);
  return memory;
}

static void note_stores(Emitter *emitter, const Op *op) {
  FOR_EACH (store, op->stores) map_put(&emitter->context->scratch, &emitter->written, store.target, emitter);
  FOR_EACH (inner, op->body) note_stores(emitter, inner);
}

LLVMValueRef begin_gpu_kernel(Emitter *emitter, const char *name, const Op *kernel, const KernelFrame *frame) {
  Arena *scratch = &emitter->context->scratch;
  int count = frame->arguments.count + frame->symbols.count;
  LLVMTypeRef *parameters = NEW_ARRAY(scratch, LLVMTypeRef, count);
  for (int i = 0; i < count; i++)
    parameters[i] =
        i < frame->arguments.count ? LLVMPointerTypeInContext(emitter->llvm, GLOBAL_SPACE) : emitter->index_type;
  LLVMValueRef function = emitter->function =
      LLVMAddFunction(emitter->module, name,
                      LLVMFunctionType(LLVMVoidTypeInContext(emitter->llvm), parameters, (unsigned)count, false));
  LLVMSetFunctionCallConv(function, PTX_KERNEL_CONVENTION);
  start_block(emitter, new_block(emitter));
  FOR_EACH (argument, frame->arguments)
    map_put(scratch, &emitter->buffers, argument, LLVMGetParam(function, (unsigned)argument_index));
  FOR_EACH (symbol, frame->symbols)
    map_put(scratch, &emitter->symbols, symbol,
            LLVMGetParam(function, (unsigned)(frame->arguments.count + symbol_index)));
  FOR_EACH (slot, frame->scratch) {
    LLVMValueRef offset = emit_index(emitter, slot.offset_bytes);
    map_put(scratch, &emitter->buffers, slot.buffer,
            LLVMBuildGEP2(emitter->builder, element_type(emitter, TYPE_U8), shared_memory(emitter), &offset, 1, ""));
  }
  note_stores(emitter, kernel);
  emitter->variables[kernel->domain.count] =
      LLVMBuildZExt(emitter->builder, call(emitter, "llvm.nvvm.read.ptx.sreg.tid.x", 0, NULL), emitter->index_type, "");
  return call(emitter, "llvm.nvvm.read.ptx.sreg.ctaid.x", 0, NULL);
}

// The bits of a value of any type, as a vector of words.
static LLVMValueRef to_words(Emitter *emitter, LLVMValueRef value) {
  unsigned bits = (unsigned)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(emitter->module), LLVMTypeOf(value)),
           count = (bits + 31) / 32;
  value = LLVMBuildBitCast(emitter->builder, value, LLVMIntTypeInContext(emitter->llvm, bits), "");
  value = LLVMBuildZExt(emitter->builder, value, LLVMIntTypeInContext(emitter->llvm, 32 * count), "");
  return LLVMBuildBitCast(emitter->builder, value, LLVMVectorType(element_type(emitter, TYPE_I32), count), "");
}

static LLVMValueRef from_words(Emitter *emitter, LLVMValueRef words, LLVMTypeRef type) {
  unsigned bits = (unsigned)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(emitter->module), type);
  words = LLVMBuildBitCast(emitter->builder, words, LLVMIntTypeInContext(emitter->llvm, 32 * lanes_of(words)), "");
  return LLVMBuildBitCast(emitter->builder,
                          LLVMBuildTrunc(emitter->builder, words, LLVMIntTypeInContext(emitter->llvm, bits), ""), type,
                          "");
}

LLVMValueRef build_shuffle(Emitter *emitter, LLVMValueRef value, Expr *source) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef words = to_words(emitter, value),
               lane = LLVMBuildTrunc(builder, emit_index(emitter, source), element_type(emitter, TYPE_I32), "");
  for (unsigned i = 0; i < lanes_of(words); i++) {
    LLVMValueRef arguments[] = {word(emitter, -1), LLVMBuildExtractElement(builder, words, word(emitter, i), ""), lane,
                                word(emitter, 31)};
    words = LLVMBuildInsertElement(builder, words, call(emitter, "llvm.nvvm.shfl.sync.idx.i32", 4, arguments),
                                   word(emitter, i), "");
  }
  return from_words(emitter, words, LLVMTypeOf(value));
}

LLVMTypeRef gpu_access_type(const Emitter *emitter, LLVMTypeRef type) {
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind || LLVMGetElementType(type) != element_type(emitter, TYPE_U8))
    return type;
  unsigned bytes = LLVMGetVectorSize(type);
  return bytes % (2 * WORD_BYTES) ? type : LLVMVectorType(element_type(emitter, TYPE_I32), bytes / WORD_BYTES);
}

// One word passes through an instruction that the optimiser cannot see into.
LLVMValueRef build_lasting_cast(Emitter *emitter, LLVMValueRef value, LLVMTypeRef type) {
  if (LLVMTypeOf(value) == type) return value;
  static const char move[] = "mov.b32 $0, $1;", constraints[] = "=r,r";
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef words = to_words(emitter, value), first = LLVMBuildExtractElement(builder, words, word(emitter, 0), "");
  LLVMTypeRef word_type = LLVMTypeOf(first), signature = LLVMFunctionType(word_type, &word_type, 1, false);
  LLVMValueRef code = LLVMGetInlineAsm(signature, move, sizeof(move) - 1, constraints, sizeof(constraints) - 1, false,
                                       false, LLVMInlineAsmDialectATT, false);
  first = LLVMBuildCall2(builder, signature, code, &first, 1, "");
  return from_words(emitter, LLVMBuildInsertElement(builder, words, first, word(emitter, 0), ""), type);
}

static LLVMValueRef first_address(Emitter *emitter, Value *buffer, Expr *offset) {
  return emit_address(emitter, buffer, expr_subtract(emitter->context, offset, lane_terms(emitter->context, offset)));
}

// A masked copy reads no byte, whatever its address, and stores zeros.
static void emit_copy(Emitter *emitter, const Store *store, int bytes) {
  const Scalar *read = store->value;
  if (read->opcode != SCALAR_READ) {
    emit_store(emitter, store, emit_scalar(emitter, store->value));
    return;
  }
  LLVMValueRef arguments[3] = {first_address(emitter, store->target, store->indices[0]),
                               first_address(emitter, read->tensor, read->indices[0])};
  if (read->expr) {
    // Frozen, a conjunction stays one predicate, where it would become a chain of selects.
    LLVMValueRef mask = LLVMBuildFreeze(emitter->builder, emit_condition(emitter, read->expr), "");
    arguments[2] = build_select(emitter, mask, word(emitter, bytes), word(emitter, 0));
  }
  const char *name = arena_format(&emitter->context->scratch, "llvm.nvvm.cp.async.%s.shared.global.%d%s",
                                  bytes == GPU_ACCESS_BYTES ? "cg" : "ca", bytes, read->expr ? ".s" : "");
  call(emitter, name, read->expr ? 3 : 2, arguments);
}

static unsigned register_words(const Value *value) {
  return (unsigned)(value->shape.extents[0]->value * type_bytes(value->type) / WORD_BYTES);
}

// Fills a register from the words that an instruction gave, starting at `first`.
static void take_results(Emitter *emitter, const Value *target, LLVMValueRef results, unsigned first) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef word_type = element_type(emitter, TYPE_I32);
  LLVMValueRef words = LLVMGetPoison(LLVMVectorType(word_type, register_words(target)));
  bool is_one = LLVMGetTypeKind(LLVMTypeOf(results)) != LLVMStructTypeKind;
  for (unsigned i = 0; i < register_words(target); i++) {
    LLVMValueRef one = is_one ? results : LLVMBuildExtractValue(builder, results, first + i, "");
    words = LLVMBuildInsertElement(builder, words, LLVMBuildBitCast(builder, one, word_type, ""), word(emitter, i), "");
  }
  set_register(emitter, target, words);
}

static void emit_matrix_load(Emitter *emitter, const Op *op) {
  unsigned count = 0;
  for (int i = 1; i < op->operands.count; i++) count += register_words(op->operands.items[i]);
  LLVMValueRef address = emit_address(emitter, op->operands.items[0], op->expr);
  const char *name = arena_format(&emitter->context->scratch, "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x%u%s.b16", count,
                                  op->opcode == OP_LOAD_TRANSPOSED ? ".trans" : "");
  LLVMValueRef results = call_intrinsic(emitter, name, 1, (LLVMTypeRef[]){LLVMTypeOf(address)}, 1, &address);
  count = 0;
  for (int i = 1; i < op->operands.count; count += register_words(op->operands.items[i++]))
    take_results(emitter, op->operands.items[i], results, count);
}

static const char *mma_form(ElementType left, ElementType right) {
  switch (left) {
    case TYPE_F16: return "k16.row.col.f32.f32";
    case TYPE_BF16: return "k16.row.col.bf16";
    case TYPE_F32: return "k8.row.col.tf32";
    case TYPE_I8: return right == left ? "k32.row.col.s8" : "k32.row.col.s8.u8";
    default: return right == left ? "k32.row.col.u8" : "k32.row.col.u8.s8";
  }
}

static void emit_mma(Emitter *emitter, const Op *op) {
  Value *const *operands = op->operands.items;
  LLVMValueRef arguments[10];
  int count = 0;
  for (int i = 1; i <= 3; i++) {
    LLVMValueRef words =
        LLVMBuildBitCast(emitter->builder, map_get(&emitter->registers, operands[i % 3]),
                         LLVMVectorType(element_type(emitter, TYPE_I32), register_words(operands[i % 3])), "");
    for (unsigned j = 0; j < lanes_of(words); j++)
      arguments[count++] = LLVMBuildExtractElement(emitter->builder, words, word(emitter, j), "");
  }
  const char *name =
      arena_format(&emitter->context->scratch, "llvm.nvvm.mma.m16n8%s", mma_form(operands[1]->type, operands[2]->type));
  take_results(emitter, operands[0], call_with_casts(emitter, name, count, arguments), 0);
}

void emit_gpu_op(Emitter *emitter, const Op *op) {
  Expr *lanes = assign_lane_count(emitter->context, op);
  switch (op->opcode) {
#if LLVM_VERSION_MAJOR < 21
    case OP_BARRIER: call(emitter, "llvm.nvvm.barrier0", 0, NULL); break;
#else
    case OP_BARRIER:
      call(emitter, "llvm.nvvm.barrier.cta.sync.aligned.all", 1, (LLVMValueRef[]){word(emitter, 0)});
      break;
#endif
    case OP_WARP_BARRIER: call(emitter, "llvm.nvvm.bar.warp.sync", 1, (LLVMValueRef[]){word(emitter, -1)}); break;
    case OP_COMMIT: call(emitter, "llvm.nvvm.cp.async.commit.group", 0, NULL); break;
    case OP_AWAIT:
      call(emitter, "llvm.nvvm.cp.async.wait.group", 1, (LLVMValueRef[]){word(emitter, op->expr->value)});
      break;
    case OP_COPY:
      FOR_EACH (store, op->stores)
        emit_copy(emitter, &store, type_bytes(store.target->type) * (lanes ? (int)lanes->value : 1));
      break;
    case OP_MMA: emit_mma(emitter, op); break;
    default: emit_matrix_load(emitter, op);
  }
}

LLVMValueRef build_bf16_pairs(Emitter *emitter, LLVMValueRef values) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef word_type = element_type(emitter, TYPE_I32);
  LLVMValueRef words = LLVMGetPoison(LLVMVectorType(word_type, lanes_of(values) / 2));
  for (int64_t i = 0; i < lanes_of(words); i++) {
    LLVMValueRef high_and_low[] = {LLVMBuildExtractElement(builder, values, word(emitter, 2 * i + 1), ""),
                                   LLVMBuildExtractElement(builder, values, word(emitter, 2 * i), "")};
    LLVMValueRef pair = call(emitter, "llvm.nvvm.ff2bf16x2.rn", 2, high_and_low);
    words =
        LLVMBuildInsertElement(builder, words, LLVMBuildBitCast(builder, pair, word_type, ""), word(emitter, i), "");
  }
  return words;
}

LLVMValueRef build_quick_exp2(Emitter *emitter, LLVMValueRef value) {
#if LLVM_VERSION_MAJOR < 22
  return call(emitter, "llvm.nvvm.ex2.approx.ftz.f", 1, &value);
#else
  return call_uniform(emitter, "llvm.nvvm.ex2.approx.ftz", 1, &value);
#endif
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
