// The kernels of a function, with equal ones found so that each is compiled once. Lives in the context's arena.
#pragma once

#include "target/llvm/emit.h"

// Given its number.
#define KERNEL_NAME_FORMAT "kernel_%d"

// Equal kernels differ only in the arguments, the symbols and the scratch size of their frames; the rest is that of the
// first.
typedef struct {
  const Op *op;
  KernelFrame frame;
  int number;  // Its place in `distinct`.
  const char *name;
} Kernel;

typedef struct {
  LIST(const Kernel *) distinct;
  Map by_op, by_text;
  size_t text_bytes;  // Of the distinct ones.
} KernelTable;

// Releases the context's scratch arena as it goes.
KernelTable kernel_table_build(Context *context, const Function *function);
static inline const Kernel *kernel_table_find(const KernelTable *table, const Op *op) {
  return map_get(&table->by_op, op);
}
