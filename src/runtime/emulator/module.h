// A PTX module, read from its text. Anything that the emulator cannot run is refused here, with its line.
#pragma once

#include "runtime/emulator/kernel.h"
#include "runtime/emulator/memory.h"
#include "support/map.h"

typedef struct {
  Arena arena;
  Map kernels;               // PtxKernels by name.
  LIST(uint64_t) variables;  // The addresses of its global and constant variables.
} PtxModule;

// Variables are allocated in `memory`. NULL on failure.
PtxModule *ptx_module_create(const char *text, int architecture, GlobalMemory *memory, Failure *failure);
void ptx_module_destroy(PtxModule *module, GlobalMemory *memory);
