// What one run asks of a model, checked against what the model declares, so that no mistake of that kind costs a
// compilation.
#pragma once

#include "api/sequences.h"

typedef LIST(const char *) ValueNames;

// It borrows the caller's tensors.
typedef struct {
  TensorList inputs;  // As a variant takes them, but for their names.
  Facts facts;        // About those.
  ValueNames values;  // The distinct intermediate values that are wanted.
  bool is_wary;       // A hopeful variant has failed it.
} Demand;

// Whether a run feeds an overridable input, or wants an intermediate value.
bool names_further_ports(const tegula_model *model, TensorList inputs, TensorList outputs);
MUST_USE bool demand_create(Arena *arena, const tegula_model *model, TensorList inputs, TensorList outputs,
                            Demand *demand, Failure *failure);
