// Says how data moves between layouts, and what that costs.
#pragma once

#include "facts.h"

enum { MAX_LAYOUTS = 3 };

// Registers to registers, to or from shared memory, or through a given layout of it.
typedef struct {
  const tegula_layout *layouts[MAX_LAYOUTS];
  int count;
  TensorType tensor;
  tegula_transfer_options options;
} Journey;

// Returns NULL, or why there is no such journey, for the caller to free. `*chosen` gets the shared layout that the
// planner chose, if it chose one, for the caller to destroy.
char *explain_journey(FILE *out, const Journey *journey, tegula_layout **chosen);
