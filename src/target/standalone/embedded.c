#include "target/standalone/embedded.h"

#include <string.h>

#include "runtime/standalone/features.h"

#define EMBED(name, path)                                                                                     \
  __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  __attribute__((visibility("hidden"))) extern const char name[], name##_end[]
#define EMBEDDED(name) ((Bytes){.data = name, .size = (uintptr_t)name##_end - (uintptr_t)name})

EMBED(x86_runtime, BITCODE_FOLDER "/x86_64.bc");
EMBED(aarch64_runtime, BITCODE_FOLDER "/aarch64.bc");
EMBED(interface_text, INTERFACE_PATH);

#define AS_NAME(name, ...) name,
static const char *const x86_features[] = {FOR_EACH_X86_FEATURE(AS_NAME)};
static const char *const aarch64_features[] = {FOR_EACH_AARCH64_FEATURE(AS_NAME)};

EmbeddedRuntime embedded_runtime(const Architecture *architecture) {
  if (!strcmp(architecture->name, "aarch64"))
    return (EmbeddedRuntime){EMBEDDED(aarch64_runtime), aarch64_features, COUNT_OF(aarch64_features)};
  return (EmbeddedRuntime){EMBEDDED(x86_runtime), x86_features, COUNT_OF(x86_features)};
}

Bytes embedded_interface(void) { return EMBEDDED(interface_text); }
