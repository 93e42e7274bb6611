// Size programs: straight-line integer code that computes extents, offsets and task counts from a model's symbols.
// Every such number has a slot in one array, which starts with the symbols.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/arena.h"

typedef int Slot;

typedef enum {
  SIZE_ADD,
  SIZE_MULTIPLY,
  SIZE_DIVIDE,  // floor(a / max(b, 1))
  SIZE_MINIMUM,
  SIZE_MAXIMUM,
  SIZE_SELECT,  // a >= 0 ? b : c
} SizeOpcode;

typedef struct {
  SizeOpcode opcode;
  Slot result, operands[3];
} SizeInstruction;

typedef struct {
  int slot_count;
  const int64_t *initial_slots;  // The constants; zero elsewhere.
  int instruction_count;
  const SizeInstruction *instructions;  // Run when the inputs' shapes change. Steps compute the late sizes.
} SizeProgram;

// Fills every result, and returns false if any overflowed.
MUST_USE bool sizes_evaluate(const SizeInstruction *instructions, int count, int64_t *slots);
