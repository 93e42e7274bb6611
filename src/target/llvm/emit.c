// A kernel's function, its loops and its statements.
#include "target/llvm/emit.h"

#include "target/llvm/emitter.h"

enum { MAX_VECTOR_BYTES = 128 };

static void emit_block(Emitter *emitter, const Block *block);

static bool reads_a_target(const Op *assign, ScalarList reads) {
  FOR_EACH (read, reads) {
    FOR_EACH (store, assign->stores) {
      if (store.target == read->tensor) return true;
    }
  }
  return false;
}

static void emit_assign(Emitter *emitter, const Op *assign) {
  emitter->scalars = (Map){0};
  emitter->statement = (Scope){0};
  ScalarList reads = op_reads(emitter->context, assign);
  emit_transposed_reads(emitter, reads);
  // A store that cannot change what the others read goes at once, which frees its register.
  if (reads_a_target(assign, reads)) {
    FOR_EACH (store, assign->stores) emit_scalar(emitter, store.value);
    FOR_EACH (read, reads) emit_scalar(emitter, read);
  }
  FOR_EACH (store, assign->stores) emit_store(emitter, &store, emit_scalar(emitter, store.value));
}

// A register that a loop changes, and its values on the way in and at the head of the loop.
typedef struct {
  Value *target;
  LLVMValueRef initial, phi;
} Carried;

typedef LIST(Carried) CarriedList;

static void find_carried(Emitter *emitter, const Block *block, Map *seen, CarriedList *carried) {
  Arena *scratch = &emitter->context->scratch;
  FOR_EACH (op, *block) {
    find_carried(emitter, &op->body, seen, carried);
    FOR_EACH (store, op->stores) {
      LLVMValueRef initial = map_get(&emitter->registers, store.target);
      if (!initial || map_get(seen, store.target)) continue;
      map_put(scratch, seen, store.target, initial);
      LIST_PUSH(scratch, carried, (Carried){store.target, initial, NULL});
    }
  }
}

static void start_block(Emitter *emitter, LLVMBasicBlockRef block) {
  LLVMAppendExistingBasicBlock(emitter->function, block);
  LLVMPositionBuilderAtEnd(emitter->builder, block);
  emitter->block = block;
}

static LLVMValueRef build_phi(Emitter *emitter, LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMValueRef phi = LLVMBuildPhi(emitter->builder, LLVMTypeOf(value), "");
  LLVMAddIncoming(phi, &value, &from, 1);
  return phi;
}

static void emit_for(Emitter *emitter, const Op *loop) {
  Context *context = emitter->context;
  LLVMBuilderRef builder = emitter->builder;
  Expr *extent = loop->domain.extents[0];
  bool repeats = extent->bounds.max > 1, may_skip = extent->bounds.min < 1;
  LLVMValueRef end = emit_index(emitter, extent), zero = LLVMConstNull(emitter->index_type);
  LLVMBasicBlockRef before = emitter->block, head = LLVMCreateBasicBlockInContext(emitter->llvm, ""),
                    after = LLVMCreateBasicBlockInContext(emitter->llvm, "");
  if (may_skip) {
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSGT, end, zero, ""), head, after);
  } else {
    LLVMBuildBr(builder, head);
  }
  CarriedList carried = {0};
  find_carried(emitter, &loop->body, &(Map){0}, &carried);
  emitter->scopes[emitter->depth].before_inner = before;
  emitter->level = ++emitter->depth;
  emitter->scopes[emitter->depth] = (Scope){0};
  start_block(emitter, head);
  LLVMValueRef counter = emitter->variables[loop->domain.first] = repeats ? build_phi(emitter, zero, before) : zero;
  for (int i = 0; repeats && i < carried.count; i++) {
    carried.items[i].phi = build_phi(emitter, carried.items[i].initial, before);
    map_put(&context->scratch, &emitter->registers, carried.items[i].target, carried.items[i].phi);
  }
  emit_block(emitter, &loop->body);
  LLVMBasicBlockRef last = emitter->block;
  if (repeats) {
    LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, constant_like(emitter, counter, 1), "");
    LLVMAddIncoming(counter, &next, &last, 1);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next, end, ""), head, after);
  } else {
    LLVMBuildBr(builder, after);
  }
  emitter->level = --emitter->depth;
  start_block(emitter, after);
  FOR_EACH (one, carried) {
    LLVMValueRef final = map_get(&emitter->registers, one.target);
    if (repeats) LLVMAddIncoming(one.phi, &final, &last, 1);
    if (!may_skip) continue;
    LLVMValueRef merged = build_phi(emitter, one.initial, before);
    LLVMAddIncoming(merged, &final, &last, 1);
    map_put(&context->scratch, &emitter->registers, one.target, merged);
  }
}

static void emit_block(Emitter *emitter, const Block *block) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_FOR) emit_for(emitter, op);
    if (op->opcode == OP_ASSIGN) emit_assign(emitter, op);
    if (op->opcode == OP_PREFETCH) emit_prefetch(emitter, op);
  }
}

static void bind_buffers(Emitter *emitter, const KernelFrame *frame) {
  Arena *scratch = &emitter->context->scratch;
  LLVMBuilderRef builder = emitter->builder;
  for (int i = 0; i < frame->arguments.count; i++) {
    LLVMValueRef number = LLVMConstInt(emitter->index_type, (unsigned)i, false);
    LLVMValueRef slot =
        LLVMBuildGEP2(builder, emitter->pointer_type, LLVMGetParam(emitter->function, 0), &number, 1, "");
    map_put(scratch, &emitter->buffers, frame->arguments.items[i],
            LLVMBuildLoad2(builder, emitter->pointer_type, slot, ""));
  }
  FOR_EACH (slot, frame->scratch) {
    LLVMValueRef offset = emit_index(emitter, slot.offset_bytes);
    map_put(scratch, &emitter->buffers, slot.buffer,
            LLVMBuildGEP2(builder, element_type(emitter, TYPE_U8), LLVMGetParam(emitter->function, 2), &offset, 1, ""));
  }
}

static void bind_task(Emitter *emitter, const Domain *tasks) {
  LLVMValueRef task = LLVMGetParam(emitter->function, 3);
  for (int i = tasks->count; i-- > 0;) {
    LLVMValueRef extent = emit_index(emitter, tasks->extents[i]);
    emitter->variables[i] = i ? LLVMBuildURem(emitter->builder, task, extent, "") : task;
    if (i) task = LLVMBuildUDiv(emitter->builder, task, extent, "");
  }
}

static LLVMValueRef zero_vector(LLVMModuleRef module, LLVMTypeRef type) {
  LLVMValueRef zeros = LLVMGetNamedGlobal(module, "zeros");
  if (zeros) return zeros;
  zeros = LLVMAddGlobal(module, type, "zeros");
  LLVMSetInitializer(zeros, LLVMConstNull(type));
  LLVMSetGlobalConstant(zeros, true);
  LLVMSetLinkage(zeros, LLVMPrivateLinkage);
  LLVMSetAlignment(zeros, 64);
  return zeros;
}

static void dispose_builder(void *builder) { LLVMDisposeBuilder(builder); }

LLVMValueRef llvm_emit_kernel(Context *context, LLVMModuleRef module, const char *name, const Op *kernel,
                              const KernelFrame *frame) {
  LLVMContextRef llvm = LLVMGetModuleContext(module);
  Emitter emitter = {.context = context,
                     .llvm = llvm,
                     .module = module,
                     .builder = LLVMCreateBuilderInContext(llvm),
                     .index_type = LLVMInt64TypeInContext(llvm),
                     .pointer_type = LLVMPointerTypeInContext(llvm, 0),
                     .task_variables = kernel->domain.count};
  context_defer(context, dispose_builder, emitter.builder);
  LLVMTypeRef parameters[] = {emitter.pointer_type, emitter.pointer_type, emitter.pointer_type, emitter.index_type};
  emitter.function = LLVMAddFunction(
      module, name, LLVMFunctionType(LLVMVoidTypeInContext(llvm), parameters, COUNT_OF(parameters), false));
  emitter.symbols = LLVMGetParam(emitter.function, 1);
  start_block(&emitter, LLVMCreateBasicBlockInContext(llvm, ""));
  LLVMTypeRef vector_bytes = LLVMArrayType2(element_type(&emitter, TYPE_U8), MAX_VECTOR_BYTES);
  emitter.zeros = zero_vector(module, vector_bytes);
  emitter.sink = LLVMBuildAlloca(emitter.builder, vector_bytes, "");
  FOR_EACH (symbol, frame->symbols)
    map_put(&context->scratch, &emitter.symbol_places, symbol,
            LLVMConstInt(emitter.index_type, (unsigned)symbol_index, false));
  bind_buffers(&emitter, frame);
  bind_task(&emitter, &kernel->domain);
  emit_block(&emitter, &kernel->body);
  LLVMBuildRetVoid(emitter.builder);
  return emitter.function;
}
