// The CPU that code is generated for: the host, or one chosen by name.
#pragma once

#include "target/llvm/codegen.h"
#include "transform/machine.h"

typedef struct {
  Machine machine;               // Caches and cores are the host's, unless the CPU is foreign.
  CodegenTarget codegen;         // Has a triple only if the CPU is foreign: of another architecture than the host.
  const char *missing_features;  // Those that the host lacks; NULL if it can run the code.
} Cpu;

// Either may be NULL. A name alone implies its triple; a foreign triple alone, the least of its CPUs; neither, the
// host. What is unknown is reported with what is known. Strings are in the context's arena.
MUST_USE bool cpu_find(Context *context, const char *triple, const char *name, Cpu *cpu);
