#include "runtime/standalone/features.h"

#include <string.h>

#define AS_ROW(...) {__VA_ARGS__},

#ifdef __x86_64__
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
enum { YMM = 0x06, ZMM = 0xe6 };

typedef struct {
  const char *name;
  unsigned leaf, subleaf, word, bit, state;
} Feature;

static const Feature features[] = {FOR_EACH_X86_FEATURE(AS_ROW)};

// Under a hypervisor CPUID is slow, so the last answer is kept.
typedef struct {
  unsigned leaf, subleaf, words[4], saved_state;
} Probe;

static void ask(Probe *probe, unsigned leaf, unsigned subleaf) {
  if (probe->leaf == leaf && probe->subleaf == subleaf) return;
  *probe = (Probe){leaf, subleaf, .saved_state = probe->saved_state};
  unsigned *words = probe->words;
  __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
}

static Probe start_probe(void) {
  Probe probe = {0};
  ask(&probe, 1, 0);
  if (probe.words[ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(probe.saved_state) : "c"(0) : "edx");
  return probe;
}

static bool is_present(Probe *probe, const Feature *feature) {
  ask(probe, feature->leaf, feature->subleaf);
  return probe->words[feature->word] >> feature->bit & 1 && (probe->saved_state & feature->state) == feature->state;
}
#else
#include <sys/auxv.h>

typedef struct {
  const char *name;
  unsigned entry, bit;
} Feature;

static const Feature features[] = {FOR_EACH_AARCH64_FEATURE(AS_ROW)};

typedef struct {
  unsigned long first, second;
} Probe;

static Probe start_probe(void) { return (Probe){getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}; }

static bool is_present(Probe *probe, const Feature *feature) {
  return (feature->entry == AT_HWCAP ? probe->first : probe->second) >> feature->bit & 1;
}
#endif

static bool has_feature(Probe *probe, const char *name) {
  for (int i = 0; i < COUNT_OF(features); i++) {
    if (!strcmp(name, features[i].name)) return is_present(probe, &features[i]);
  }
  return false;
}

bool features_check(const char *const *names, int count, Failure *failure) {
  Probe probe = start_probe();
  int missing_count = 0;
  failure_report(failure, "this CPU cannot run the model: it lacks ");
  for (int i = 0; i < count; i++) {
    if (!has_feature(&probe, names[i])) failure_append(failure, "%s%s", missing_count++ ? ", " : "", names[i]);
  }
  failure_append(failure, ". Compile the model on this machine, or with a --cpu that suits it");
  return !missing_count;
}
