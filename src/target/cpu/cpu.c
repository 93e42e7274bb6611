// Code for a named CPU uses exactly the features listed here and is only tuned by name. LLVM's C API can neither list a
// CPU's features nor check a name, and this way the host's ability to run the code is known for certain.
#include "target/cpu/cpu.h"

#include <llvm-c/TargetMachine.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"
#include "target/llvm/message.h"

#define X86_V1 "+sse2"
#define X86_V2 X86_V1 ",+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
#define X86_V3 X86_V2 ",+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
#define X86_V4 X86_V3 ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
#define ICE_LAKE X86_V4 ",+avx512vnni,+avx512vbmi,+avx512vbmi2,+gfni"

static const struct {
  const char *name, *features;
} named_cpus[] = {
    {"x86-64", X86_V1},
    {"x86-64-v2", X86_V2},
    {"x86-64-v3", X86_V3},
    {"x86-64-v4", X86_V4},
    {"nehalem", X86_V2},
    {"sandybridge", X86_V2 ",+avx"},
    {"ivybridge", X86_V2 ",+avx,+f16c"},
    {"haswell", X86_V3},
    {"broadwell", X86_V3},
    {"skylake", X86_V3},
    {"alderlake", X86_V3 ",+avxvnni"},
    {"raptorlake", X86_V3 ",+avxvnni"},
    {"meteorlake", X86_V3 ",+avxvnni"},
    {"skylake-avx512", X86_V4},
    {"cascadelake", X86_V4 ",+avx512vnni"},
    {"cooperlake", X86_V4 ",+avx512vnni,+avx512bf16"},
    {"icelake-client", ICE_LAKE},
    {"icelake-server", ICE_LAKE},
    {"tigerlake", ICE_LAKE},
    {"sapphirerapids", ICE_LAKE ",+avx512bf16,+avx512fp16,+avxvnni"},
    {"emeraldrapids", ICE_LAKE ",+avx512bf16,+avx512fp16,+avxvnni"},
    {"graniterapids", ICE_LAKE ",+avx512bf16,+avx512fp16,+avxvnni"},
    {"znver1", X86_V3},
    {"znver2", X86_V3},
    {"znver3", X86_V3},
    {"znver4", ICE_LAKE ",+avx512bf16"},
    {"znver5", ICE_LAKE ",+avx512bf16,+avxvnni"},
};

#ifdef __x86_64__
enum { NAMED_CPU_COUNT = COUNT_OF(named_cpus) };
#else
enum { NAMED_CPU_COUNT = 0 };
#endif

// `features` is a list such as "+avx,-avx2", and `feature` has `length` characters, including its sign.
static bool lists_feature(const char *features, const char *feature, size_t length) {
  for (const char *at = features; (at = memmem(at, strlen(at), feature, length)); at += length) {
    if (at[length] == ',' || !at[length]) return true;
  }
  return false;
}

static bool has_feature(const char *features, const char *feature) {
  return lists_feature(features, feature, strlen(feature));
}

static const char *missing_features(Arena *arena, const char *wanted, const char *present) {
  Text missing = {.arena = arena};
  for (const char *feature = wanted; *feature;) {
    size_t length = strcspn(feature, ",");
    if (!lists_feature(present, feature, length)) {
      text_print(&missing, "%s%.*s", missing.length ? ", " : "", (int)length - 1, feature + 1);
    }
    feature += length + (feature[length] == ',');
  }
  return missing.length ? text_string(&missing) : NULL;
}

static int64_t system_value(int name, int64_t otherwise) {
  int64_t value = sysconf(name);
  return value > 0 ? value : otherwise;
}

static Machine machine_with(const char *features) {
  // AVX-512 without its byte and word instructions is not worth using.
  bool has_avx512 = has_feature(features, "+avx512bw");
  return (Machine){
      .vector_bytes = has_avx512 ? 64 : (has_feature(features, "+avx2") ? 32 : 16),
      .vector_registers = has_avx512 || !has_feature(features, "+sse2") ? 32 : 16,
      .cores = (int)system_value(_SC_NPROCESSORS_ONLN, 1),
      .l1_bytes = system_value(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
      .l2_bytes = system_value(_SC_LEVEL2_CACHE_SIZE, 512 << 10),
      .multiplies_bytes = has_feature(features, "+avx512vnni") || (!has_avx512 && has_feature(features, "+avxvnni")),
      .packs_bytes = has_feature(features, "+avx2"),
      // On Intel's cores since Sapphire Rapids, the instruction takes twice as long as two multiply-adds. Only AMD's
      // have SSE4a.
      .multiplies_bf16 = has_avx512 && has_feature(features, "+avx512bf16") &&
                         (has_feature(features, "+sse4a") || !has_feature(features, "+avx512fp16")),
  };
}

static bool report_unknown(Context *context, const char *name) {
  Text known = {.arena = &context->arena};
  for (int i = 0; i < NAMED_CPU_COUNT; i++) text_print(&known, ", %s", named_cpus[i].name);
  return error_at(context, NULL, "unknown CPU \"%s\"; expected one of: host, host-bf16%s", name, text_string(&known));
}

bool cpu_find(Context *context, const char *name, Cpu *cpu) {
  const char *host_features = llvm_keep_message(context, LLVMGetHostCPUFeatures());
  bool emulates_bf16 = name && !strcmp(name, "host-bf16");
  if (!name || !strcmp(name, "host") || emulates_bf16) {
    const char *host = llvm_keep_message(context, LLVMGetHostCPUName());
    *cpu = (Cpu){.machine = machine_with(host_features), .codegen = {host, host_features, .tuning = host}};
    if (emulates_bf16) cpu->machine.multiplies_bf16 = cpu->machine.emulates_bf16 = true;
    return true;
  }
  for (int i = 0; i < NAMED_CPU_COUNT; i++) {
    if (strcmp(name, named_cpus[i].name) != 0) continue;
    const char *features = named_cpus[i].features;
    // The levels of the x86-64 ABI are not CPUs, and LLVM refuses to tune for them.
    const char *tuning = strncmp(name, "x86-64", strlen("x86-64")) ? named_cpus[i].name : "generic";
    *cpu = (Cpu){.machine = machine_with(features),
                 .codegen = {"x86-64", features, .tuning = tuning},
                 .missing_features = missing_features(&context->arena, features, host_features)};
    return true;
  }
  return report_unknown(context, name);
}
