// A kernel's function, its loops and its statements.
#include "target/llvm/emit.h"

#include "target/llvm/emitter.h"

enum { MAX_VECTOR_BYTES = 128 };
// The parameters of a CPU's kernel.
enum { ARGUMENTS, SYMBOLS, SCRATCH, TASK, UPCOMING, CANCEL };

static void emit_block(Emitter *emitter, const Block *block);

static bool reads_a_target(const Op *assign, ScalarList reads) {
  FOR_EACH (read, reads) {
    FOR_EACH (store, assign->stores) {
      if (store.target == read->tensor) return true;
    }
  }
  return false;
}

static LLVMValueRef emit_stored_value(Emitter *emitter, const Op *assign, int number) {
  emit_packed_codes(emitter, assign->stores.items + number, assign->stores.count - number);
  return emit_scalar(emitter, assign->stores.items[number].value);
}

static void emit_assign(Emitter *emitter, const Op *assign) {
  ScalarList reads = op_reads(emitter->context, assign);
  if (!emitter->is_gpu) emit_transposed_reads(emitter, reads);
  // A GPU's load must not wait behind a store that seems to be in its way.
  for (int i = 0; emitter->is_gpu && i < reads.count; i++) {
    if (!value_is(reads.items[i]->tensor, OP_REGISTER)) emit_scalar(emitter, reads.items[i]);
  }
  // A store that cannot change what the others read goes at once, which frees its register.
  if (reads_a_target(assign, reads)) {
    for (int i = 0; i < assign->stores.count; i++) {
      LLVMValueRef value = emit_stored_value(emitter, assign, i);
      if (emitter->has_neon) keep_neon_order(emitter, assign->stores.count, value);
    }
    FOR_EACH (read, reads) emit_scalar(emitter, read);
  }
  FOR_EACH (store, assign->stores) {
    LLVMValueRef value = emit_stored_value(emitter, assign, store_index);
    emit_store(emitter, &store, assign->opcode == OP_SHUFFLE ? build_shuffle(emitter, value, assign->expr) : value);
  }
}

// A register that a loop changes, and its values on the way in and at the head of the loop.
typedef struct {
  Value *target;
  LLVMValueRef initial, phi;
} Carried;

typedef LIST(Carried) CarriedList;

static void note_change(Emitter *emitter, Value *target, Map *seen, CarriedList *carried) {
  Arena *scratch = &emitter->context->scratch;
  LLVMValueRef initial = map_get(&emitter->registers, target);
  if (!initial || map_get(seen, target)) return;
  map_put(scratch, seen, target, initial);
  LIST_PUSH(scratch, carried, (Carried){target, initial, NULL});
}

static void find_carried(Emitter *emitter, const Block *block, Map *seen, CarriedList *carried) {
  FOR_EACH (op, *block) {
    find_carried(emitter, &op->body, seen, carried);
    FOR_EACH (store, op->stores) note_change(emitter, store.target, seen, carried);
    for (int i = 0; i < (op->opcode == OP_MMA ? 1 : op->operands.count); i++)
      note_change(emitter, op->operands.items[i], seen, carried);
  }
}

// LLVM then does not try to reduce the strength of what follows from a counter. It would see through a frozen one.
static LLVMValueRef hide_value(Emitter *emitter, LLVMValueRef value) {
  return call_uniform(emitter, "llvm.expect", 2, (LLVMValueRef[]){value, constant_like(emitter, value, 0)});
}

static void return_if_cancelled(Emitter *emitter) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef flag =
      LLVMBuildLoad2(builder, element_type(emitter, TYPE_U8), LLVMGetParam(emitter->function, CANCEL), "");
  LLVMSetOrdering(flag, LLVMAtomicOrderingMonotonic);
  LLVMBasicBlockRef going_on = new_block(emitter), cancelled = new_block(emitter);
  LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, flag, ""), going_on, cancelled);
  start_block(emitter, cancelled);
  LLVMBuildRetVoid(builder);
  start_block(emitter, going_on);
}

// Gives the registers their values after a loop that was entered from `before` and left from `last`.
static void settle_carried(Emitter *emitter, CarriedList carried, bool may_skip, LLVMBasicBlockRef before,
                           LLVMBasicBlockRef last) {
  FOR_EACH (one, carried) {
    LLVMValueRef final = map_get(&emitter->registers, one.target);
    if (one.phi) LLVMAddIncoming(one.phi, &final, &last, 1);
    if (!may_skip) continue;
    LLVMValueRef merged = build_phi(emitter, one.initial, before);
    LLVMAddIncoming(merged, &final, &last, 1);
    map_put(&emitter->context->scratch, &emitter->registers, one.target, merged);
  }
}

static void emit_for(Emitter *emitter, const Op *loop) {
  Context *context = emitter->context;
  LLVMBuilderRef builder = emitter->builder;
  Expr *extent = loop->domain.extents[0];
  bool repeats = extent->bounds.max > 1, may_skip = extent->bounds.min < 1;
  // A GPU takes two instructions for 64 bits.
  LLVMTypeRef type = emitter->is_gpu && extent->bounds.min >= INT32_MIN && extent->bounds.max <= INT32_MAX
                         ? element_type(emitter, TYPE_I32)
                         : emitter->index_type;
  LLVMValueRef end = LLVMBuildTruncOrBitCast(builder, emit_index(emitter, extent), type, ""),
               zero = LLVMConstNull(type);
  LLVMBasicBlockRef before = emitter->block, head = new_block(emitter), after = new_block(emitter);
  if (may_skip) {
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSGT, end, zero, ""), head, after);
  } else {
    LLVMBuildBr(builder, head);
  }
  CarriedList carried = {0};
  find_carried(emitter, &loop->body, &(Map){0}, &carried);
  emitter->scopes[emitter->depth].before_inner = before;
  emitter->level = ++emitter->depth;
  emitter->scopes[emitter->depth] = (Scope){.carries_registers = carried.count > 0};
  start_block(emitter, head);
  LLVMValueRef counter = repeats ? build_phi(emitter, zero, before) : zero;
  for (int i = 0; repeats && i < carried.count; i++) {
    carried.items[i].phi = build_phi(emitter, carried.items[i].initial, before);
    map_put(&context->scratch, &emitter->registers, carried.items[i].target, carried.items[i].phi);
  }
  LLVMValueRef variable = repeats && emitter->is_hurried ? hide_value(emitter, counter) : counter;
  emitter->variables[loop->domain.first] = LLVMBuildZExtOrBitCast(builder, variable, emitter->index_type, "");
  emit_block(emitter, &loop->body);
  if (repeats && loop->is_conditional && !emitter->is_gpu) return_if_cancelled(emitter);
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
  settle_carried(emitter, carried, may_skip, before, last);
}

static void emit_upcoming(Emitter *emitter, const Op *op) {
  Context *context = emitter->context;
  LLVMValueRef own = emit_address(emitter, op->operands.items[0], op->expr),
               other = LLVMGetParam(emitter->function, UPCOMING);
  if (op->operands.count > 1)
    other = emit_address(emitter, op->operands.items[1], expr_condition_not(context, op->expr));
  map_put(&context->scratch, &emitter->buffers, op->result,
          build_select(emitter, emit_condition(emitter, op->expr), own, other));
}

static void emit_block(Emitter *emitter, const Block *block) {
  FOR_EACH (op, *block) {
    emitter->scalars = (Map){0};
    emitter->statement = (Scope){0};
    switch (op->opcode) {
      case OP_FOR: emit_for(emitter, op); break;
      case OP_THREADS: emit_block(emitter, &op->body); break;
      case OP_SHUFFLE:
      case OP_ASSIGN: emit_assign(emitter, op); break;
      case OP_PREFETCH: emit_prefetch(emitter, op); break;
      case OP_UPCOMING: emit_upcoming(emitter, op); break;
      case OP_REGISTER:
        map_put(&emitter->context->scratch, &emitter->registers, op->result,
                LLVMGetUndef(held_type(emitter, op->result)));
        break;
      case OP_BUFFER: break;
      default: emit_gpu_op(emitter, op);
    }
  }
}

// Element `place` of the array that a parameter points to.
static LLVMValueRef load_parameter(Emitter *emitter, unsigned parameter, LLVMTypeRef type, int place) {
  LLVMValueRef number = LLVMConstInt(emitter->index_type, (unsigned)place, false);
  return LLVMBuildLoad2(
      emitter->builder, type,
      LLVMBuildGEP2(emitter->builder, type, LLVMGetParam(emitter->function, parameter), &number, 1, ""), "");
}

static void bind_buffers(Emitter *emitter, const KernelFrame *frame) {
  Arena *scratch = &emitter->context->scratch;
  LLVMBuilderRef builder = emitter->builder;
  FOR_EACH (argument, frame->arguments)
    map_put(scratch, &emitter->buffers, argument,
            load_parameter(emitter, ARGUMENTS, emitter->pointer_type, argument_index));
  FOR_EACH (slot, frame->scratch) {
    LLVMValueRef offset = emit_index(emitter, slot.offset_bytes);
    map_put(scratch, &emitter->buffers, slot.buffer,
            LLVMBuildGEP2(builder, element_type(emitter, TYPE_U8), LLVMGetParam(emitter->function, SCRATCH), &offset, 1,
                          ""));
  }
}

static void bind_task(Emitter *emitter, const Domain *tasks, LLVMValueRef task) {
  for (int i = tasks->count; i-- > 0;) {
    LLVMValueRef extent =
        LLVMBuildTrunc(emitter->builder, emit_index(emitter, tasks->extents[i]), LLVMTypeOf(task), "");
    emitter->variables[i] = LLVMBuildZExt(
        emitter->builder, i ? LLVMBuildURem(emitter->builder, task, extent, "") : task, emitter->index_type, "");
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

// Gives the number of the task.
static LLVMValueRef begin_cpu_kernel(Emitter *emitter, const char *name, const KernelFrame *frame) {
  LLVMTypeRef parameters[] = {emitter->pointer_type, emitter->pointer_type, emitter->pointer_type,
                              emitter->index_type,   emitter->pointer_type, emitter->pointer_type};
  emitter->function =
      LLVMAddFunction(emitter->module, name,
                      LLVMFunctionType(LLVMVoidTypeInContext(emitter->llvm), parameters, COUNT_OF(parameters), false));
  start_block(emitter, new_block(emitter));
  LLVMTypeRef vector_bytes = LLVMArrayType2(element_type(emitter, TYPE_U8), MAX_VECTOR_BYTES);
  emitter->zeros = zero_vector(emitter->module, vector_bytes);
  emitter->sink = LLVMBuildAlloca(emitter->builder, vector_bytes, "");
  FOR_EACH (symbol, frame->symbols)
    map_put(&emitter->context->scratch, &emitter->symbols, symbol,
            load_parameter(emitter, SYMBOLS, emitter->index_type, symbol_index));
  bind_buffers(emitter, frame);
  return LLVMGetParam(emitter->function, TASK);
}

LLVMValueRef llvm_emit_kernel(Context *context, LLVMModuleRef module, const char *name, const Op *kernel,
                              const KernelFrame *frame, const char *features, bool is_hurried) {
  LLVMContextRef llvm = LLVMGetModuleContext(module);
  bool is_gpu = kernel_threads(kernel);
  Emitter emitter = {.context = context,
                     .llvm = llvm,
                     .module = module,
                     .builder = LLVMCreateBuilderInContext(llvm),
                     .index_type = LLVMInt64TypeInContext(llvm),
                     .pointer_type = LLVMPointerTypeInContext(llvm, 0),
                     .features = features,
                     .is_gpu = is_gpu,
                     .has_neon = features_include(features, "+neon"),
                     .is_hurried = is_hurried,
                     .task_variables = kernel->domain.count + is_gpu};
  context_defer(context, dispose_builder, emitter.builder);
  bind_task(&emitter, &kernel->domain,
            is_gpu ? begin_gpu_kernel(&emitter, name, kernel, frame) : begin_cpu_kernel(&emitter, name, frame));
  emit_block(&emitter, &kernel->body);
  LLVMBuildRetVoid(emitter.builder);
  return emitter.function;
}
