// Code for a named CPU uses exactly the features listed for it and is only tuned by name, so that a machine's ability
// to run the code is known for certain.
#include "target/cpu/cpu.h"

#include <llvm-c/TargetMachine.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cores.h"
#include "support/text.h"
#include "target/cpu/architecture.h"
#include "target/llvm/features.h"
#include "target/llvm/message.h"

static const char *missing_features(Arena *arena, const char *wanted, const char *present) {
  Text missing = {.arena = arena};
  for (const char *feature = wanted; *feature;) {
    size_t length = strcspn(feature, ",");
    const char *name = arena_format(arena, "%.*s", (int)length, feature);
    if (!features_include(present, name)) text_print(&missing, "%s%s", missing.length ? ", " : "", name + 1);
    feature += length + (feature[length] == ',');
  }
  return missing.length ? text_string(&missing) : NULL;
}

static int64_t system_value(int name, int64_t otherwise) {
  int64_t value = sysconf(name);
  return value > 0 ? value : otherwise;
}

static Machine machine_with(const char *features, bool is_foreign) {
  // AVX-512 without its byte and word instructions is not worth using.
  bool has_avx512 = features_include(features, "+avx512bw"), has_dot = features_include(features, "+dotprod");
  Machine machine = {
      .vector_bytes = has_avx512 ? 64 : (features_include(features, "+avx2") ? 32 : 16),
      .vector_registers = has_avx512 || !features_include(features, "+sse2") ? 32 : 16,
      // A modest machine, for when the host says nothing about the one that will run the code.
      .cores = 4,
      .l1_bytes = 32 << 10,
      .l2_bytes = 512 << 10,
      .multiplies_bytes = features_include(features, "+avx512vnni") ||
                          (!has_avx512 && features_include(features, "+avxvnni")) || has_dot,
      .needs_signed_bytes = has_dot && !features_include(features, "+i8mm"),
      .packs_bytes = features_include(features, "+avx2"),
      // On Intel's cores since Sapphire Rapids, the instruction takes twice as long as two multiply-adds. Only AMD's
      // have SSE4a.
      .multiplies_bf16 = has_avx512 && features_include(features, "+avx512bf16") &&
                         (features_include(features, "+sse4a") || !features_include(features, "+avx512fp16")),
  };
  if (is_foreign) return machine;
  machine.cores = cores_available();
  machine.l1_bytes = system_value(_SC_LEVEL1_DCACHE_SIZE, machine.l1_bytes);
  machine.l2_bytes = system_value(_SC_LEVEL2_CACHE_SIZE, machine.l2_bytes);
  return machine;
}

static bool is_host(const Architecture *architecture) { return architecture == architecture_of_host(); }

static bool report_unknown_cpu(Context *context, const Architecture *architecture, const char *name) {
  Text known = {.arena = &context->arena};
  if (is_host(architecture)) text_print(&known, "host, host-bf16, ");
  for (int i = 0; i < architecture->cpu_count; i++)
    text_print(&known, "%s%s", i ? ", " : "", architecture->cpus[i].name);
  return error_at(context, NULL, "unknown CPU \"%s\"; expected one of: %s (for %s-linux-gnu)", name,
                  text_string(&known), architecture->name);
}

static Cpu host_cpu(Context *context, bool emulates_bf16) {
  const char *name = llvm_keep_message(context, LLVMGetHostCPUName()),
             *features = llvm_keep_message(context, LLVMGetHostCPUFeatures());
  Cpu cpu = {.machine = machine_with(features, false), .codegen = {name, features, .tuning = name}};
  if (emulates_bf16) cpu.machine.multiplies_bf16 = cpu.machine.emulates_bf16 = true;
  return cpu;
}

static Cpu named_cpu(Context *context, const Architecture *architecture, const NamedCpu *named) {
  bool is_foreign = !is_host(architecture);
  // The levels of the x86-64 ABI are not CPUs, and LLVM refuses to tune for them.
  const char *tuning = strncmp(named->name, "x86-64", strlen("x86-64")) ? named->name : "generic";
  const char *host_features = is_foreign ? "" : llvm_keep_message(context, LLVMGetHostCPUFeatures());
  return (Cpu){
      .machine = machine_with(named->features, is_foreign),
      .codegen = {architecture->cpus[0].name, named->features, tuning, is_foreign ? architecture->triple : NULL},
      .missing_features = missing_features(&context->arena, named->features, host_features)};
}

bool cpu_find(Context *context, const char *triple, const char *name, Cpu *cpu) {
  const Architecture *architecture = triple ? architecture_of_triple(context, triple) : architecture_of_cpu(name);
  if (!architecture) return false;
  bool emulates_bf16 = name && !strcmp(name, "host-bf16");
  if (is_host(architecture) && (!name || !strcmp(name, "host") || emulates_bf16)) {
    *cpu = host_cpu(context, emulates_bf16);
    return true;
  }
  const NamedCpu *named = architecture_find_cpu(architecture, name ? name : "generic");
  if (!named) return report_unknown_cpu(context, architecture, name);
  *cpu = named_cpu(context, architecture, named);
  return true;
}
