// A vector-level function with all that planning and loading it need, in the context's arena.
#pragma once

#include "target/llvm/kernel_table.h"
#include "target/weights.h"

typedef struct {
  const Function *function;
  KernelTable kernels;
  WeightLayout weights;
  bool is_for_device;
} Program;

static inline Program program_create(Context *context, const Function *function, bool is_for_device) {
  KernelTable kernels = kernel_table_build(context, function);
  return (Program){function, kernels, weight_layout(context, function), is_for_device};
}
