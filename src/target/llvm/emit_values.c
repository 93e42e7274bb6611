// LLVM's types, registers, shuffles, intrinsics and blocks.
#include <string.h>

#include "target/llvm/emitter.h"

// Floats of 16 bits or fewer are carried as their bits.
LLVMTypeRef element_type(const Emitter *emitter, ElementType type) {
  if (type == TYPE_F32) return LLVMFloatTypeInContext(emitter->llvm);
  if (type == TYPE_F64) return LLVMDoubleTypeInContext(emitter->llvm);
  return LLVMIntTypeInContext(emitter->llvm, (unsigned)type_bits(type));
}

LLVMTypeRef memory_type(const Emitter *emitter, ElementType type) {
  int bits = 8 * type_bytes(type);
  return bits == type_bits(type) ? element_type(emitter, type) : LLVMIntTypeInContext(emitter->llvm, (unsigned)bits);
}

LLVMTypeRef register_type(const Emitter *emitter, const Value *value) {
  int64_t count = value->shape.extents[0]->value;
  return with_lanes(element_type(emitter, value->type), count > 1 ? (unsigned)count : 0);
}

LLVMTypeRef held_type(const Emitter *emitter, const Value *value) {
  int64_t bits = type_bits(value->type), all = bits * value->shape.extents[0]->value;
  if (!emitter->is_gpu || (bits != 8 && bits != 16) || all % 32) return register_type(emitter, value);
  return LLVMVectorType(element_type(emitter, TYPE_I32), (unsigned)(all / 32));
}

LLVMValueRef get_register(Emitter *emitter, const Value *value) {
  return LLVMBuildBitCast(emitter->builder, map_get(&emitter->registers, value), register_type(emitter, value), "");
}

void set_register(Emitter *emitter, const Value *target, LLVMValueRef value) {
  map_put(&emitter->context->scratch, &emitter->registers, target,
          LLVMBuildBitCast(emitter->builder, value, held_type(emitter, target), ""));
}

unsigned lanes_of(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 0;
}

LLVMTypeRef with_lanes(LLVMTypeRef element, unsigned lanes) { return lanes ? LLVMVectorType(element, lanes) : element; }

LLVMValueRef splat(Emitter *emitter, LLVMValueRef value, unsigned lanes) {
  if (!lanes || lanes_of(value)) return value;
  LLVMTypeRef position = LLVMInt32TypeInContext(emitter->llvm);
  LLVMValueRef poison = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), lanes));
  LLVMValueRef first = LLVMBuildInsertElement(emitter->builder, poison, value, LLVMConstNull(position), "");
  return LLVMBuildShuffleVector(emitter->builder, first, poison, LLVMConstNull(LLVMVectorType(position, lanes)), "");
}

void match_lanes(Emitter *emitter, int count, LLVMValueRef *values) {
  unsigned lanes = 0;
  for (int i = 0; i < count && !lanes; i++) lanes = lanes_of(values[i]);
  for (int i = 0; i < count; i++) values[i] = splat(emitter, values[i], lanes);
}

LLVMValueRef pick_lanes(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, unsigned count,
                        const unsigned *places) {
  LLVMValueRef mask[count];
  for (unsigned i = 0; i < count; i++) mask[i] = word(emitter, places[i]);
  return LLVMBuildShuffleVector(emitter->builder, left, right, LLVMConstVector(mask, count), "");
}

LLVMValueRef pick_run(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, unsigned count, unsigned first) {
  unsigned places[count];
  for (unsigned i = 0; i < count; i++) places[i] = first + i;
  return pick_lanes(emitter, left, right, count, places);
}

LLVMValueRef constant_like(Emitter *emitter, LLVMValueRef like, int64_t value) {
  LLVMTypeRef type = lanes_of(like) ? LLVMGetElementType(LLVMTypeOf(like)) : LLVMTypeOf(like);
  uint64_t bits = (uint64_t)value & UINT64_MAX >> (64 - LLVMGetIntTypeWidth(type));
  return splat(emitter, LLVMConstInt(type, bits, false), lanes_of(like));
}

LLVMValueRef call_intrinsic(Emitter *emitter, const char *name, int type_count, LLVMTypeRef *types, int count,
                            LLVMValueRef *arguments) {
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(emitter->module, LLVMLookupIntrinsicID(name, strlen(name)), types,
                                                      (size_t)type_count);
  return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments, (unsigned)count, "");
}

LLVMValueRef call_with_casts(Emitter *emitter, const char *name, int count, const LLVMValueRef *operands) {
  LLVMTypeRef parameters[count];
  LLVMGetParamTypes(LLVMIntrinsicGetType(emitter->llvm, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0),
                    parameters);
  LLVMValueRef arguments[count];
  for (int i = 0; i < count; i++) arguments[i] = LLVMBuildBitCast(emitter->builder, operands[i], parameters[i], "");
  return call_intrinsic(emitter, name, 0, NULL, count, arguments);
}

LLVMValueRef call_uniform(Emitter *emitter, const char *name, int count, LLVMValueRef *arguments) {
  match_lanes(emitter, count, arguments);
  return call_intrinsic(emitter, name, 1, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])}, count, arguments);
}

LLVMValueRef build_select(Emitter *emitter, LLVMValueRef condition, LLVMValueRef if_true, LLVMValueRef if_false) {
  LLVMValueRef values[] = {condition, if_true, if_false};
  match_lanes(emitter, 3, values);
  return LLVMBuildSelect(emitter->builder, values[0], values[1], values[2], "");
}

// The function owns it at once, in case memory runs out before it is started.
LLVMBasicBlockRef new_block(const Emitter *emitter) {
  return LLVMAppendBasicBlockInContext(emitter->llvm, emitter->function, "");
}

void start_block(Emitter *emitter, LLVMBasicBlockRef block) {
  LLVMBasicBlockRef last = LLVMGetLastBasicBlock(emitter->function);
  if (block != last) LLVMMoveBasicBlockAfter(block, last);
  LLVMPositionBuilderAtEnd(emitter->builder, block);
  emitter->block = block;
}

LLVMValueRef build_phi(Emitter *emitter, LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMValueRef phi = LLVMBuildPhi(emitter->builder, LLVMTypeOf(value), "");
  LLVMAddIncoming(phi, &value, &from, 1);
  return phi;
}
