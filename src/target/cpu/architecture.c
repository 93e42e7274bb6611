// LLVM's C API can neither list a CPU's features nor check a name, and LLVM ends the process on one that it does not
// know. So only what is listed here ever reaches it.
#include "target/cpu/architecture.h"

#include <string.h>

#define X86_V1 "+sse2"
#define X86_V2 X86_V1 ",+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
#define X86_V3 X86_V2 ",+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
#define X86_V4 X86_V3 ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
#define ICE_LAKE X86_V4 ",+avx512vnni,+avx512vbmi,+avx512vbmi2,+gfni"

#define ARM_NEON "+neon"
#define ARM_DOT ARM_NEON ",+dotprod"
#define ARM_I8MM ARM_DOT ",+i8mm"

static const NamedCpu x86_cpus[] = {
    {"x86-64", X86_V1},
    {"generic", X86_V1},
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

static const NamedCpu arm_cpus[] = {
    {"generic", ARM_NEON},     {"cortex-a53", ARM_NEON},  {"cortex-a57", ARM_NEON},  {"cortex-a72", ARM_NEON},
    {"cortex-a73", ARM_NEON},  {"cortex-a55", ARM_DOT},   {"cortex-a75", ARM_DOT},   {"cortex-a76", ARM_DOT},
    {"cortex-a77", ARM_DOT},   {"cortex-a78", ARM_DOT},   {"cortex-x1", ARM_DOT},    {"cortex-a510", ARM_I8MM},
    {"cortex-a520", ARM_I8MM}, {"cortex-a710", ARM_I8MM}, {"cortex-a715", ARM_I8MM}, {"cortex-a720", ARM_I8MM},
    {"cortex-x2", ARM_I8MM},   {"cortex-x3", ARM_I8MM},   {"cortex-x4", ARM_I8MM},   {"neoverse-n1", ARM_DOT},
    {"neoverse-n2", ARM_I8MM}, {"neoverse-v1", ARM_I8MM}, {"neoverse-v2", ARM_I8MM}, {"ampere1", ARM_I8MM},
    {"apple-m1", ARM_DOT},     {"apple-m2", ARM_I8MM},    {"apple-m3", ARM_I8MM},
};

enum { X86, ARM, ARCHITECTURE_COUNT };

static const Architecture architectures[ARCHITECTURE_COUNT] = {
    [X86] = {"x86_64", "amd64", "x86_64-unknown-linux-gnu", x86_cpus, COUNT_OF(x86_cpus)},
    [ARM] = {"aarch64", "arm64", "aarch64-unknown-linux-gnu", arm_cpus, COUNT_OF(arm_cpus)},
};

const Architecture *architecture_of_host(void) {
#if defined(__x86_64__)
  return &architectures[X86];
#elif defined(__aarch64__)
  return &architectures[ARM];
#else
#error "tegula generates code for x86-64 and AArch64 only"
#endif
}

// Whether it is `name` on Linux with the GNU C library, as any toolchain spells that.
static bool is_linux_triple(const char *triple, const char *name) {
  static const char *const endings[] = {
      "", "-linux", "-linux-gnu", "-unknown-linux-gnu", "-pc-linux-gnu", "-none-linux-gnu", "-redhat-linux"};
  size_t length = strlen(name);
  for (int i = 0; i < COUNT_OF(endings); i++) {
    if (!strncmp(triple, name, length) && !strcmp(triple + length, endings[i])) return true;
  }
  return false;
}

const Architecture *architecture_of_triple(Context *context, const char *triple) {
  for (const Architecture *one = architectures; one < architectures + ARCHITECTURE_COUNT; one++) {
    if (is_linux_triple(triple, one->name) || is_linux_triple(triple, one->alias)) return one;
  }
  error_at(context, NULL, "unsupported triple \"%s\"; expected one of: x86_64-linux-gnu, aarch64-linux-gnu", triple);
  return NULL;
}

const Architecture *architecture_of_cpu(const char *name) {
  const Architecture *host = architecture_of_host();
  if (!name || architecture_find_cpu(host, name)) return host;
  for (const Architecture *one = architectures; one < architectures + ARCHITECTURE_COUNT; one++) {
    if (architecture_find_cpu(one, name)) return one;
  }
  return host;
}

const NamedCpu *architecture_find_cpu(const Architecture *architecture, const char *name) {
  for (int i = 0; i < architecture->cpu_count; i++) {
    if (!strcmp(name, architecture->cpus[i].name)) return &architecture->cpus[i];
  }
  return NULL;
}
