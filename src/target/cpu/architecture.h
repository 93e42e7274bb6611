// The instruction sets that code can be generated for, and the CPUs of each that are known by name.
#pragma once

#include "support/context.h"

typedef struct {
  const char *name, *features;  // In LLVM's spelling.
} NamedCpu;

typedef struct {
  const char *name, *alias;  // As a triple starts.
  const char *triple;        // In LLVM's spelling.
  const NamedCpu *cpus;      // The first has only what all of them have.
  int cpu_count;
} Architecture;

const Architecture *architecture_of_host(void);
// Reports a triple that is not supported, and gives NULL.
MUST_USE const Architecture *architecture_of_triple(Context *context, const char *triple);
// The host's, unless only another has a CPU of that name. `name` may be NULL.
const Architecture *architecture_of_cpu(const char *name);
// NULL if there is none.
const NamedCpu *architecture_find_cpu(const Architecture *architecture, const char *name);
