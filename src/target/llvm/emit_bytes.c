// Narrow elements in bulk. Floats become bytes four vectors at a time, through x86's saturating packs, which clamp and
// narrow in a third of the instructions. Neighbours that are joined into a word are one load.
#include "ir/rewrite.h"
#include "target/llvm/emitter.h"
#include "transform/common/quantizers.h"

enum { GROUP = 4, BLOCK_WORDS = 4, MAX_LANES = 16 };

typedef struct {
  const char *rounds, *pack_words, *pack_bytes[2];  // Unsigned, then signed.
} Instructions;

static const Instructions *instructions_for(unsigned lanes) {
  static const Instructions avx2 = {
      "llvm.x86.avx.cvt.ps2dq.256", "llvm.x86.avx2.packssdw", {"llvm.x86.avx2.packuswb", "llvm.x86.avx2.packsswb"}};
  static const Instructions avx512 = {"llvm.x86.avx512.mask.cvtps2dq.512",
                                      "llvm.x86.avx512.packssdw.512",
                                      {"llvm.x86.avx512.packuswb.512", "llvm.x86.avx512.packsswb.512"}};
  return lanes == 8 ? &avx2 : lanes == MAX_LANES ? &avx512 : NULL;
}

// Operands before their users, and the chains of all the roots abreast, so that none waits for its own latency.
static void emit_abreast(Emitter *emitter, int count, Scalar *const *roots) {
  ScalarWalk walks[GROUP] = {0};
  int longest = 0;
  for (int i = 0; i < count; i++) {
    walk_scalar(emitter->context, &walks[i], roots[i]);
    if (walks[i].nodes.count > longest) longest = walks[i].nodes.count;
  }
  for (int place = 0; place < longest; place++) {
    for (int i = 0; i < count; i++) {
      if (place < walks[i].nodes.count) emit_scalar(emitter, walks[i].nodes.items[place]);
    }
  }
}

// NaN and whatever is below the range of an i32 give its least value.
static LLVMValueRef build_rounding(Emitter *emitter, const Quantizer *quantizer, bool is_signed) {
  enum { CURRENT_DIRECTION = 4 };
  LLVMBuilderRef builder = emitter->builder;
  LLVMValueRef x = emit_scalar(emitter, quantizer->steps);
  unsigned lanes = lanes_of(x);
  LLVMTypeRef real = element_type(emitter, TYPE_F32);
  if (is_signed) {
    x = build_select(emitter, LLVMBuildFCmp(builder, LLVMRealUNO, x, x, ""), LLVMConstReal(real, -quantizer->zero), x);
  }
  LLVMValueRef limit = splat(emitter, LLVMConstReal(real, INT16_MAX), lanes);
  x = build_select(emitter, LLVMBuildFCmp(builder, LLVMRealOLT, limit, x, ""), limit, x);
  LLVMValueRef arguments[] = {x, splat(emitter, word(emitter, 0), lanes),
                              LLVMConstAllOnes(element_type(emitter, TYPE_U16)), word(emitter, CURRENT_DIRECTION)};
  return call_with_casts(emitter, instructions_for(lanes)->rounds, lanes == MAX_LANES ? 4 : 1, arguments);
}

// Gives the bytes of the four vectors in turn. The packs work within blocks, so a permutation of words follows them.
static LLVMValueRef build_packs(Emitter *emitter, LLVMValueRef words[GROUP], int64_t zero, bool is_signed) {
  unsigned lanes = lanes_of(words[0]), blocks = lanes / BLOCK_WORDS, positions[MAX_LANES];
  const Instructions *instructions = instructions_for(lanes);
  LLVMValueRef halves[2];
  for (size_t i = 0; i < 2; i++) {
    halves[i] = call_with_casts(emitter, instructions->pack_words, 2, words + 2 * i);
    if (!zero) continue;
    halves[i] =
        call_uniform(emitter, "llvm.sadd.sat", 2, (LLVMValueRef[]){halves[i], constant_like(emitter, halves[i], zero)});
  }
  LLVMValueRef bytes = call_with_casts(emitter, instructions->pack_bytes[is_signed], 2, halves);
  for (unsigned i = 0; i < lanes; i++) positions[i] = i % blocks * BLOCK_WORDS + i / blocks;
  LLVMValueRef packed = LLVMBuildBitCast(emitter->builder, bytes, LLVMTypeOf(words[0]), "");
  return LLVMBuildBitCast(emitter->builder, pick_lanes(emitter, packed, packed, lanes, positions), LLVMTypeOf(bytes),
                          "");
}

void emit_packed_codes(Emitter *emitter, const Store *stores, int count) {
  Quantizer quantizers[GROUP];
  Scalar *steps[GROUP];
  int found = 0;
  for (; found < count && found < GROUP; found++) {
    Scalar *code = stores[found].value;
    if (!is_byte(code) || code->type != stores->value->type || map_get(&emitter->scalars, code) ||
        !match_quantizer(code, &quantizers[found]) || quantizers[found].zero != quantizers->zero ||
        !(code->variables & variable_bit(LANE_VARIABLE)))
      break;
    steps[found] = quantizers[found].steps;
  }
  if (!found || quantizers->zero < INT8_MIN || quantizers->zero > UINT8_MAX ||
      !features_include(emitter->features, "+avx2"))
    return;
  emit_abreast(emitter, found, steps);
  unsigned lanes = lanes_of(emit_scalar(emitter, steps[0]));
  if (!instructions_for(lanes) || (lanes == MAX_LANES && !features_include(emitter->features, "+avx512bw"))) return;
  bool is_signed = type_is_signed(stores->value->type);
  LLVMValueRef words[GROUP];
  for (int i = 0; i < GROUP; i++)
    words[i] = i < found ? build_rounding(emitter, &quantizers[i], is_signed) : words[i % found];
  LLVMValueRef bytes = build_packs(emitter, words, (int64_t)quantizers->zero, is_signed);
  for (int i = 0; i < found; i++) {
    map_put(&emitter->context->scratch, &emitter->scalars, stores[i].value,
            pick_run(emitter, bytes, bytes, lanes, (unsigned)i * lanes));
  }
}

// The read that `part` of a word is, moved up by `bits`; or NULL.
static const Scalar *read_within(const Scalar *part, int bits) {
  if (bits) {
    if (part->opcode != SCALAR_SHIFT_LEFT || part->operands[1]->opcode != SCALAR_CONSTANT ||
        part->operands[1]->bits != (Bits)bits)
      return NULL;
    part = part->operands[0];
  }
  if (part->opcode != SCALAR_CONVERT || (part->operands[0]->type != TYPE_U8 && part->operands[0]->type != TYPE_U16))
    return NULL;
  part = part->operands[0];
  if (part->opcode == SCALAR_BITCAST) part = part->operands[0];
  bool is_plain = part->opcode == SCALAR_READ && !part->expr && !value_is(part->tensor, OP_REGISTER);
  return is_plain && type_bits(part->type) == 8 * type_bytes(part->type) ? part : NULL;
}

LLVMValueRef emit_joined_reads(Emitter *emitter, const Scalar *word) {
  if (emitter->is_gpu || word->type != TYPE_I32 || word->variables & variable_bit(LANE_VARIABLE)) return NULL;
  const Scalar *lowest = word;
  int count = 1;
  for (; lowest->opcode == SCALAR_OR && count < GROUP; count++) lowest = lowest->operands[0];
  const Scalar *first = read_within(lowest, 0);
  if (!first || count * type_bits(first->type) != 32) return NULL;
  for (int i = count - 1; i > 0; i--, word = word->operands[0]) {
    const Scalar *read = read_within(word->operands[1], i * type_bits(first->type));
    if (!read || read->tensor != first->tensor ||
        read->indices[0] != expr_offset(emitter->context, first->indices[0], i))
      return NULL;
  }
  LLVMValueRef load = LLVMBuildLoad2(emitter->builder, element_type(emitter, TYPE_I32),
                                     emit_address(emitter, first->tensor, first->indices[0]), "");
  LLVMSetAlignment(load, 1);
  return load;
}
