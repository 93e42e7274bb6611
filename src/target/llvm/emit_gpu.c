// What only a GPU's kernels have: their entry, and the instructions that a warp or a block executes together.
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

#include "ir/lanes.h"
#include "target/llvm/emitter.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, PTX_KERNEL_CONVENTION = 71, SHARED_ALIGNMENT = 128, WORD_BYTES = 4 };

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

LLVMValueRef build_instruction(Emitter *emitter, const char *text, const char *constraints, int count,
                               LLVMValueRef *operands) {
  LLVMTypeRef type = count ? LLVMTypeOf(operands[0]) : LLVMVoidTypeInContext(emitter->llvm);
  LLVMTypeRef signature = LLVMFunctionType(type, (LLVMTypeRef[]){type, type}, (unsigned)count, false);
  LLVMValueRef code = LLVMGetInlineAsm(signature, text, strlen(text), constraints, strlen(constraints), !count, false,
                                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef result = LLVMBuildCall2(emitter->builder, signature, code, operands, (unsigned)count, "");
  if (!count) return result;
  // So that equal instructions are merged, and unused ones dropped.
  static const char *const promises[] = {"memory", "nounwind", "willreturn"};
  for (int i = 0; i < COUNT_OF(promises); i++) {
    unsigned kind = LLVMGetEnumAttributeKindForName(promises[i], strlen(promises[i]));
    LLVMAddCallSiteAttribute(result, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(emitter->llvm, kind, 0));
  }
  return result;
}

static void note_stores(Emitter *emitter, const Op *op) {
  for (int i = 0; op->opcode == OP_FOLLOW && i < op->operands.count; i++)
    map_put(&emitter->context->scratch, &emitter->written, op->operands.items[i], emitter);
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

LLVMValueRef to_words(Emitter *emitter, LLVMValueRef value) {
  unsigned bits = (unsigned)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(emitter->module), LLVMTypeOf(value)),
           count = (bits + 31) / 32;
  value = LLVMBuildBitCast(emitter->builder, value, LLVMIntTypeInContext(emitter->llvm, bits), "");
  value = LLVMBuildZExt(emitter->builder, value, LLVMIntTypeInContext(emitter->llvm, 32 * count), "");
  return LLVMBuildBitCast(emitter->builder, value, LLVMVectorType(element_type(emitter, TYPE_I32), count), "");
}

LLVMValueRef from_words(Emitter *emitter, LLVMValueRef words, LLVMTypeRef type) {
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
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef words = to_words(emitter, value), first = LLVMBuildExtractElement(builder, words, word(emitter, 0), "");
  first = build_instruction(emitter, "mov.b32 $0, $1;", "=r,r", 1, &first);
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
    case OP_FOLLOW:
      build_instruction(emitter, "griddepcontrol.wait;", "~{memory}", 0, NULL);
      build_instruction(emitter, "griddepcontrol.launch_dependents;", "", 0, NULL);
      break;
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
