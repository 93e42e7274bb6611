// Reads a mnemonic as a set of words, whose order matters only among types and among layouts.
#include "runtime/emulator/opcodes.h"

#include <string.h>

typedef struct {
  const char *word;
  PtxType type;
} NamedType;

static const NamedType named_types[] = {
    {"pred", {PTX_PREDICATE, 1, 1, 0, 0}},  {"b8", {PTX_BITS, 8, 1, 0, 0}},       {"b16", {PTX_BITS, 16, 1, 0, 0}},
    {"b32", {PTX_BITS, 32, 1, 0, 0}},       {"b64", {PTX_BITS, 64, 1, 0, 0}},     {"u8", {PTX_UNSIGNED, 8, 1, 0, 0}},
    {"u16", {PTX_UNSIGNED, 16, 1, 0, 0}},   {"u32", {PTX_UNSIGNED, 32, 1, 0, 0}}, {"u64", {PTX_UNSIGNED, 64, 1, 0, 0}},
    {"u16x2", {PTX_UNSIGNED, 16, 2, 0, 0}}, {"s8", {PTX_SIGNED, 8, 1, 0, 0}},     {"s16", {PTX_SIGNED, 16, 1, 0, 0}},
    {"s32", {PTX_SIGNED, 32, 1, 0, 0}},     {"s64", {PTX_SIGNED, 64, 1, 0, 0}},   {"s16x2", {PTX_SIGNED, 16, 2, 0, 0}},
    {"f16", {PTX_FLOAT, 16, 1, 5, 0}},      {"f16x2", {PTX_FLOAT, 16, 2, 5, 0}},  {"bf16", {PTX_FLOAT, 16, 1, 8, 0}},
    {"bf16x2", {PTX_FLOAT, 16, 2, 8, 0}},   {"tf32", {PTX_FLOAT, 32, 1, 8, 13}},  {"f32", {PTX_FLOAT, 32, 1, 8, 0}},
    {"f64", {PTX_FLOAT, 64, 1, 11, 0}},
};

typedef enum {
  SETS_NOTHING,
  SETS_SPACE,
  SETS_ROUNDING,
  SETS_COMPARISON,
  SETS_JOIN,
  SETS_VECTOR,
  SETS_LAYOUT,
  SETS_SHAPE
} Setting;

typedef struct {
  const char *word;
  Setting setting;
  int value, flags;
} Modifier;

#define SHAPE(m, n, k) {"m" #m "n" #n "k" #k, SETS_SHAPE, (m) << 16 | (n) << 8 | (k), 0}

// Words that are not here, such as cache hints, only choose the opcode.
static const Modifier modifiers[] = {
    {"global", SETS_SPACE, SPACE_GLOBAL, 0},
    {"shared", SETS_SPACE, SPACE_SHARED, 0},
    {"shared::cta", SETS_SPACE, SPACE_SHARED, 0},
    {"local", SETS_SPACE, SPACE_LOCAL, 0},
    {"const", SETS_SPACE, SPACE_CONST, 0},
    {"param", SETS_SPACE, SPACE_PARAM, 0},
    {"param::entry", SETS_SPACE, SPACE_PARAM, 0},
    {"rz", SETS_ROUNDING, TO_ZERO, 0},
    {"rm", SETS_ROUNDING, TO_NEGATIVE, 0},
    {"rp", SETS_ROUNDING, TO_POSITIVE, 0},
    {"rna", SETS_ROUNDING, TO_NEAREST_AWAY, 0},
    {"rni", SETS_ROUNDING, TO_NEAREST_EVEN, FLAG_INTEGRAL},
    {"rzi", SETS_ROUNDING, TO_ZERO, FLAG_INTEGRAL},
    {"rmi", SETS_ROUNDING, TO_NEGATIVE, FLAG_INTEGRAL},
    {"rpi", SETS_ROUNDING, TO_POSITIVE, FLAG_INTEGRAL},
    {"eq", SETS_COMPARISON, WHEN_EQUAL, 0},
    {"ne", SETS_COMPARISON, WHEN_LESS | WHEN_GREATER, 0},
    {"lt", SETS_COMPARISON, WHEN_LESS, 0},
    {"le", SETS_COMPARISON, WHEN_LESS | WHEN_EQUAL, 0},
    {"gt", SETS_COMPARISON, WHEN_GREATER, 0},
    {"ge", SETS_COMPARISON, WHEN_GREATER | WHEN_EQUAL, 0},
    {"lo", SETS_COMPARISON, WHEN_LESS, 0},
    {"ls", SETS_COMPARISON, WHEN_LESS | WHEN_EQUAL, 0},
    {"hi", SETS_COMPARISON, WHEN_GREATER, FLAG_HIGH},
    {"hs", SETS_COMPARISON, WHEN_GREATER | WHEN_EQUAL, 0},
    {"equ", SETS_COMPARISON, WHEN_UNORDERED | WHEN_EQUAL, 0},
    {"neu", SETS_COMPARISON, WHEN_UNORDERED | WHEN_LESS | WHEN_GREATER, 0},
    {"ltu", SETS_COMPARISON, WHEN_UNORDERED | WHEN_LESS, 0},
    {"leu", SETS_COMPARISON, WHEN_UNORDERED | WHEN_LESS | WHEN_EQUAL, 0},
    {"gtu", SETS_COMPARISON, WHEN_UNORDERED | WHEN_GREATER, 0},
    {"geu", SETS_COMPARISON, WHEN_UNORDERED | WHEN_GREATER | WHEN_EQUAL, 0},
    {"num", SETS_COMPARISON, WHEN_LESS | WHEN_EQUAL | WHEN_GREATER, 0},
    {"nan", SETS_COMPARISON, WHEN_UNORDERED, 0},
    {"and", SETS_JOIN, JOIN_AND, 0},
    {"or", SETS_JOIN, JOIN_OR, 0},
    {"xor", SETS_JOIN, JOIN_XOR, 0},
    {"v2", SETS_VECTOR, 2, 0},
    {"v4", SETS_VECTOR, 4, 0},
    {"x2", SETS_VECTOR, 2, 0},
    {"x4", SETS_VECTOR, 4, 0},
    {"row", SETS_LAYOUT, false, 0},
    {"col", SETS_LAYOUT, true, 0},
    SHAPE(16, 8, 4),
    SHAPE(16, 8, 8),
    SHAPE(16, 8, 16),
    SHAPE(16, 8, 32),
    SHAPE(16, 16, 8),
    SHAPE(16, 16, 16),
    SHAPE(32, 8, 16),
    SHAPE(8, 32, 16),
    {"ftz", .flags = FLAG_FLUSH},
    {"sat", .flags = FLAG_SATURATE},
    {"satfinite", .flags = FLAG_FINITE},
    {"relu", .flags = FLAG_RELU},
    {"NaN", .flags = FLAG_NAN},
    {"r", .flags = FLAG_RIGHT},
    {"clamp", .flags = FLAG_CLAMP},
    {"shiftamt", .flags = FLAG_SHIFT_AMOUNT},
    {"volatile", .flags = FLAG_STRONG},
    {"relaxed", .flags = FLAG_STRONG},
    {"acquire", .flags = FLAG_STRONG},
    {"release", .flags = FLAG_STRONG},
    {"nc", .flags = FLAG_NON_COHERENT},
    {"trans", .flags = FLAG_TRANSPOSE},
};

static const PtxOpcode *const families[] = {integer_opcodes, float_opcodes,  conversion_opcodes, access_opcodes,
                                            warp_opcodes,    matrix_opcodes, control_opcodes};

// A word ends at a dot, a space or the end of its text.
static size_t word_length(const char *word) { return strcspn(word, ". "); }
static const char *next_word(const char *word) {
  word += word_length(word);
  return word + strspn(word, ". ");
}

static bool same_word(const char *a, const char *b) {
  if (*a != *b) return false;
  size_t length = word_length(a);
  return length == word_length(b) && !memcmp(a, b, length);
}

static bool has_word(const char *words, const char *sought) {
  for (const char *word = words; *word; word = next_word(word))
    if (same_word(word, sought)) return true;
  return false;
}

const PtxType *ptx_type_named(const char *word) {
  for (int i = 0; i < COUNT_OF(named_types); i++)
    if (same_word(named_types[i].word, word)) return &named_types[i].type;
  return NULL;
}

static bool opcode_fits(const PtxOpcode *opcode, const char *mnemonic) {
  if (!same_word(opcode->name, mnemonic)) return false;
  for (const char *word = opcode->name; *word; word = next_word(word))
    if (!has_word(mnemonic, word)) return false;
  int type_count = 0;
  for (const char *word = mnemonic; *word; word = next_word(word)) {
    if (!has_word(opcode->name, word) && !has_word(opcode->words, word)) return false;
    type_count += ptx_type_named(word) != NULL;
  }
  return type_count == opcode->type_count;
}

static void apply_modifier(Instruction *instruction, const Modifier *modifier) {
  int value = modifier->value;
  instruction->flags |= modifier->flags;
  switch (modifier->setting) {
    case SETS_NOTHING: break;
    case SETS_SPACE: instruction->space = value; break;
    case SETS_ROUNDING: instruction->rounding = value; break;
    case SETS_COMPARISON: instruction->comparison = value; break;
    case SETS_JOIN: instruction->join = value; break;
    case SETS_VECTOR: instruction->vector = value; break;
    case SETS_LAYOUT: instruction->is_column_major[instruction->layout_count++ % 2] = value; break;
    case SETS_SHAPE: instruction->m = value >> 16, instruction->n = value >> 8, instruction->k = value; break;
  }
}

static Instruction instantiate(const PtxOpcode *opcode, const char *mnemonic) {
  Instruction instruction = {.compute = opcode->compute,
                             .act = opcode->act,
                             .flow = opcode->flow == FLOW_COMPUTE && opcode->act ? FLOW_ACT : opcode->flow,
                             .needs = opcode->needs,
                             .variant = opcode->variant,
                             .vector = 1};
  for (const char *word = next_word(mnemonic); *word; word = next_word(word)) {
    const PtxType *type = ptx_type_named(word);
    if (type) instruction.types[instruction.type_count++] = *type;
    for (int i = 0; i < COUNT_OF(modifiers); i++)
      if (same_word(modifiers[i].word, word)) apply_modifier(&instruction, &modifiers[i]);
  }
  return instruction;
}

const PtxOpcode *ptx_decode_mnemonic(const char *mnemonic, Instruction *instruction) {
  for (int i = 0; i < COUNT_OF(families); i++)
    for (const PtxOpcode *opcode = families[i]; opcode->name; opcode++)
      if (opcode_fits(opcode, mnemonic)) {
        *instruction = instantiate(opcode, mnemonic);
        return opcode;
      }
  return NULL;
}
