// The instructions that the emulator knows. Each family's file ends in a table of its own.
#pragma once

#include "runtime/emulator/kernel.h"

typedef struct {
  // The words that a mnemonic must have, as in "mul.hi", and the others that it may have, as in "s32 u32". The first
  // opcode that fits is taken.
  const char *name, *words;
  int type_count;
  // A letter for each operand: `d` a result, `q` a result or `d|p`, `D` results in braces or one alone, `s` a source,
  // `p` a source that may be negated, `S` sources in braces or one alone, `n` a literal, `a` an address, `l` a label.
  // Those after `?` may be left out.
  const char *operands;
  LaneFunction *compute;
  WarpFunction *act;
  int variant;
  Needs needs;
  Flow flow;  // FLOW_COMPUTE with an `act` means FLOW_ACT.
  // Optional: checks what the letters cannot, and may choose another function. Returns what is wrong, or NULL.
  const char *(*prepare)(Instruction *instruction, const PtxKernel *kernel);
} PtxOpcode;

// Each ends in a row without a name.
extern const PtxOpcode integer_opcodes[], float_opcodes[], conversion_opcodes[], access_opcodes[], warp_opcodes[],
    matrix_opcodes[], control_opcodes[];

#define BIT_TYPES " b16 b32 b64 "
#define INTEGER_TYPES " u16 u32 u64 s16 s32 s64 "
#define FLOAT_TYPES " f16 f16x2 bf16 bf16x2 f32 f64 "
#define ROUNDINGS " rn rz rm rp "

// Finds the opcode for a mnemonic such as "ld.global.v4.f32", and fills in all of `instruction` but its operands.
// NULL if there is none.
const PtxOpcode *ptx_decode_mnemonic(const char *mnemonic, Instruction *instruction);
// NULL if `word`, which has no dot, names no type.
const PtxType *ptx_type_named(const char *word);
