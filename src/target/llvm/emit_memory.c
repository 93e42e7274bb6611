// Reads and stores. How the offset follows the lane decides between an element, a contiguous vector and a gather.
#include <llvm/Config/llvm-config.h>

#include "ir/rewrite.h"
#include "support/integers.h"
#include "target/llvm/emitter.h"

typedef struct {
  LLVMValueRef address;   // A vector of them for a gather or a scatter.
  LLVMValueRef mask;      // Or NULL.
  LLVMValueRef is_whole;  // Optional: whether the mask has every lane.
  LLVMTypeRef type;       // In memory.
  unsigned lanes, alignment;
  bool is_invariant;  // Nothing changes it while the kernel runs.
} Access;

// A GPU's buffers are aligned to its widest access, and an access must be to its own size.
static unsigned alignment_of(const Emitter *emitter, const Value *buffer, const Expr *offset) {
  if (!emitter->is_gpu) return 1;
  return 1U << lowest_bit(expr_possible_bits(offset) * (uint64_t)type_bytes(buffer->type) | GPU_ACCESS_BYTES);
}

// NEON has no masked access, so LLVM tests and moves the lanes one by one. Only the ends of a row need that.
static LLVMValueRef emit_whole_condition(Emitter *emitter, Expr *condition, unsigned lanes) {
  Context *context = emitter->context;
  if (!emitter->has_neon || !condition || condition->has_data || !expr_uses(condition, LANE_VARIABLE)) return NULL;
  Expr *whole = NULL;
  for (unsigned lane = 0; lane < lanes; lane++) {
    whole = expr_condition_both(context, whole,
                                expr_substitute(context, condition, LANE_VARIABLE, expr_constant(context, lane)));
  }
  return expr_never_holds(context, whole) ? NULL : emit_condition(emitter, whole);
}

// On a CPU, an access that is masked as a whole goes to `elsewhere`, which is cheaper than a mask.
static Access prepare_access(Emitter *emitter, Value *buffer, Expr *offset, Expr *condition, LLVMValueRef elsewhere) {
  Context *context = emitter->context;
  Expr *spread = lane_terms(context, offset);
  Access access = {.address = emit_address(emitter, buffer, expr_subtract(context, offset, spread)),
                   .mask = condition ? emit_condition(emitter, condition) : NULL,
                   .type = memory_type(emitter, buffer->type),
                   .is_invariant = emitter->is_gpu && !map_get(&emitter->written, buffer),
                   .alignment = alignment_of(emitter, buffer, expr_subtract(context, offset, spread))};
  if (spread->kind == EXPR_VARIABLE) {
    access.lanes = (unsigned)spread->operands[0]->value;
    access.is_whole = emit_whole_condition(emitter, condition, access.lanes);
  } else if (!expr_is(spread, 0) || (access.mask && lanes_of(access.mask))) {
    LLVMValueRef offsets = splat(emitter, emit_index(emitter, spread), access.mask ? lanes_of(access.mask) : 0);
    access.lanes = lanes_of(offsets);
    access.alignment = alignment_of(emitter, buffer, expr_constant(context, 1));
    if (spread->bounds.min > INT32_MIN && spread->bounds.max < INT32_MAX) {
      offsets =
          LLVMBuildTrunc(emitter->builder, offsets, with_lanes(element_type(emitter, TYPE_I32), access.lanes), "");
    }
    access.address = LLVMBuildGEP2(emitter->builder, access.type, access.address, &offsets, 1, "");
    access.mask =
        splat(emitter, access.mask ? access.mask : LLVMConstAllOnes(element_type(emitter, TYPE_BOOL)), access.lanes);
  }
  if (access.mask && !lanes_of(access.mask) && elsewhere) {
    access.address = LLVMBuildSelect(emitter->builder, access.mask, access.address, elsewhere, "");
    access.mask = NULL;
  }
  access.type = with_lanes(access.type, access.lanes);
  return access;
}

// In these, `value` is what to store, or NULL to read.
static LLVMValueRef build_plain_access(Emitter *emitter, Access access, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMTypeRef type = emitter->is_gpu ? gpu_access_type(emitter, access.type) : access.type;
  LLVMValueRef done = value ? LLVMBuildStore(builder, build_lasting_cast(emitter, value, type), access.address)
                            : LLVMBuildLoad2(builder, type, access.address, "");
  LLVMSetAlignment(done, access.alignment);
  if (!value && access.is_invariant) {
    static const char kind[] = "invariant.load";
    LLVMSetMetadata(done, LLVMGetMDKindIDInContext(emitter->llvm, kind, sizeof(kind) - 1),
                    LLVMMetadataAsValue(emitter->llvm, LLVMMDNodeInContext2(emitter->llvm, NULL, 0)));
  }
  return value ? done : build_lasting_cast(emitter, done, access.type);
}

static LLVMValueRef build_skipped_access(Emitter *emitter, Access access, LLVMValueRef value) {
  LLVMBasicBlockRef before = emitter->block, taken = new_block(emitter), after = new_block(emitter);
  LLVMBuildCondBr(emitter->builder, access.mask, taken, after);
  start_block(emitter, taken);
  LLVMValueRef done = build_plain_access(emitter, access, value);
  LLVMBuildBr(emitter->builder, after);
  start_block(emitter, after);
  if (value) return done;
  LLVMValueRef merged = build_phi(emitter, LLVMConstNull(access.type), before);
  LLVMAddIncoming(merged, &done, &taken, 1);
  return merged;
}

static LLVMValueRef build_masked_access(Emitter *emitter, Access access, LLVMValueRef value) {
  static const char *const names[2][2] = {{"llvm.masked.load", "llvm.masked.gather"},
                                          {"llvm.masked.store", "llvm.masked.scatter"}};
  LLVMValueRef arguments[4];
  int count = 0;
  if (value) arguments[count++] = value;
  arguments[count++] = access.address;
#if LLVM_VERSION_MAJOR < 22
  arguments[count++] = word(emitter, access.alignment);
#endif
  arguments[count++] = access.mask;
  if (!value) arguments[count++] = LLVMConstNull(access.type);
  const char *name = names[value != NULL][lanes_of(access.address) > 0];
  LLVMValueRef call =
      call_intrinsic(emitter, name, 2, (LLVMTypeRef[]){access.type, LLVMTypeOf(access.address)}, count, arguments);
#if LLVM_VERSION_MAJOR >= 22
  LLVMSetInstrParamAlignment(call, value ? 2 : 1, access.alignment);
#endif
  return call;
}

static void mark_as_likely(Emitter *emitter, LLVMValueRef branch) {
  static const char kind[] = "prof", name[] = "branch_weights";
  LLVMMetadataRef weights[] = {LLVMMDStringInContext2(emitter->llvm, name, sizeof(name) - 1),
                               LLVMValueAsMetadata(word(emitter, 1000)), LLVMValueAsMetadata(word(emitter, 1))};
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(emitter->llvm, kind, sizeof(kind) - 1),
                  LLVMMetadataAsValue(emitter->llvm, LLVMMDNodeInContext2(emitter->llvm, weights, COUNT_OF(weights))));
}

static LLVMValueRef build_whole_or_masked_access(Emitter *emitter, Access access, LLVMValueRef value) {
  LLVMBasicBlockRef whole = new_block(emitter), part = new_block(emitter), after = new_block(emitter);
  mark_as_likely(emitter, LLVMBuildCondBr(emitter->builder, access.is_whole, whole, part));
  start_block(emitter, whole);
  LLVMValueRef plain = build_plain_access(emitter, access, value);
  LLVMBuildBr(emitter->builder, after);
  start_block(emitter, part);
  LLVMValueRef masked = build_masked_access(emitter, access, value);
  LLVMBuildBr(emitter->builder, after);
  start_block(emitter, after);
  if (value) return plain;
  LLVMValueRef merged = build_phi(emitter, plain, whole);
  LLVMAddIncoming(merged, &masked, &part, 1);
  return merged;
}

static LLVMValueRef build_access(Emitter *emitter, Access access, LLVMValueRef value) {
  if (!access.mask) return build_plain_access(emitter, access, value);
  if (!lanes_of(access.mask)) return build_skipped_access(emitter, access, value);
  return (access.is_whole ? build_whole_or_masked_access : build_masked_access)(emitter, access, value);
}

LLVMValueRef emit_load(Emitter *emitter, Value *buffer, Expr *offset, Expr *condition) {
  Access access = prepare_access(emitter, buffer, offset, condition, emitter->zeros);
  LLVMValueRef value = build_access(emitter, access, NULL);
  if (buffer->type == TYPE_BOOL)
    return LLVMBuildICmp(emitter->builder, LLVMIntNE, value, LLVMConstNull(access.type), "");
  return LLVMBuildTruncOrBitCast(emitter->builder, value, with_lanes(element_type(emitter, buffer->type), access.lanes),
                                 "");
}

static bool is_whole_register(const Value *value, const Expr *index) {
  const Expr *count = value->shape.extents[0];
  return expr_is(count, 1) || (index->kind == EXPR_VARIABLE && index->operands[0] == count);
}

// The lanes from `index` on, if they are some of the words that the register is held in; else NULL.
static LLVMValueRef read_words(Emitter *emitter, const Value *source, Expr *index) {
  Expr *lanes = lane_terms(emitter->context, index);
  if (held_type(emitter, source) == register_type(emitter, source) || lanes->kind != EXPR_VARIABLE) return NULL;
  int64_t in_word = 32 / type_bits(source->type), count = lanes->operands[0]->value;
  if (count % in_word || index->bounds.min % in_word) return NULL;
  LLVMValueRef words = map_get(&emitter->registers, source);
  words = pick_run(emitter, words, words, (unsigned)(count / in_word), (unsigned)(index->bounds.min / in_word));
  return LLVMBuildBitCast(emitter->builder, words, with_lanes(element_type(emitter, source->type), (unsigned)count),
                          "");
}

static LLVMValueRef read_register(Emitter *emitter, const Scalar *read) {
  LLVMValueRef words = read_words(emitter, read->tensor, read->indices[0]);
  if (words) return words;
  LLVMValueRef whole = get_register(emitter, read->tensor);
  if (is_whole_register(read->tensor, read->indices[0])) return whole;
  LLVMValueRef places = emit_index(emitter, read->indices[0]);
  if (!lanes_of(places)) return LLVMBuildExtractElement(emitter->builder, whole, places, "");
  places = LLVMBuildTrunc(emitter->builder, places, with_lanes(element_type(emitter, TYPE_I32), lanes_of(places)), "");
  return LLVMBuildShuffleVector(emitter->builder, whole, whole, places, "");
}

static LLVMValueRef write_register(Emitter *emitter, const Store *store, LLVMValueRef value) {
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef whole = get_register(emitter, store->target);
  if (is_whole_register(store->target, store->indices[0])) return splat(emitter, value, lanes_of(whole));
  LLVMValueRef places = emit_index(emitter, store->indices[0]);
  if (!lanes_of(places)) return LLVMBuildInsertElement(builder, whole, value, places, "");
  value = splat(emitter, value, lanes_of(places));
  for (unsigned lane = 0; lane < lanes_of(places); lane++) {
    LLVMValueRef element = LLVMBuildExtractElement(builder, value, LLVMConstInt(emitter->index_type, lane, false), "");
    whole = LLVMBuildInsertElement(builder, whole, element, LLVMGetAggregateElement(places, lane), "");
  }
  return whole;
}

LLVMValueRef emit_read(Emitter *emitter, const Scalar *read) {
  if (value_is(read->tensor, OP_REGISTER)) {
    LLVMValueRef value = read_register(emitter, read);
    return read->expr
               ? build_select(emitter, emit_condition(emitter, read->expr), value, LLVMConstNull(LLVMTypeOf(value)))
               : value;
  }
  LLVMValueRef shuffled = emit_pattern_read(emitter, read);
  if (!shuffled) shuffled = emit_table_read(emitter, read);
  return shuffled ? shuffled : emit_load(emitter, read->tensor, read->indices[0], read->expr);
}

void emit_store(Emitter *emitter, const Store *store, LLVMValueRef value) {
  if (value_is(store->target, OP_REGISTER)) {
    if (store->condition) {
      LLVMValueRef old = read_register(emitter, &(Scalar){.tensor = store->target, .indices = store->indices});
      value = build_select(emitter, emit_condition(emitter, store->condition), value, old);
    }
    set_register(emitter, store->target, write_register(emitter, store, value));
    return;
  }
  Access access = prepare_access(emitter, store->target, store->indices[0], store->condition, emitter->sink);
  value = splat(emitter, value, access.lanes);
  if (LLVMTypeOf(value) != access.type)
    value = LLVMBuildIntCast2(emitter->builder, value, access.type, store->target->type == TYPE_I48, "");
  build_access(emitter, access, value);
}

void emit_prefetch(Emitter *emitter, const Op *prefetch) {
  enum { FOR_READING = 0, INTO_SECOND_LEVEL = 2, INTO_FIRST_LEVEL = 3, AS_DATA = 1 };
  Value *buffer = prefetch->operands.items[0];
  LLVMValueRef address;
  if (value_is(buffer, OP_UPCOMING)) {
    // It starts within loops, so addresses in it cannot be hoisted as others are.
    LLVMValueRef offset = emit_index(emitter, prefetch->expr);
    address = LLVMBuildGEP2(emitter->builder, memory_type(emitter, buffer->type), map_get(&emitter->buffers, buffer),
                            &offset, 1, "");
  } else {
    address = emit_address(emitter, buffer, prefetch->expr);
  }
  int cache = value_is(buffer, OP_UPCOMING) ? INTO_SECOND_LEVEL : INTO_FIRST_LEVEL;
  LLVMValueRef arguments[] = {address, word(emitter, FOR_READING), word(emitter, cache), word(emitter, AS_DATA)};
  call_intrinsic(emitter, "llvm.prefetch", 1, &emitter->pointer_type, COUNT_OF(arguments), arguments);
}
