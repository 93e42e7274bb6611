// Preloaded into a process on x86-64 Linux, makes its CPU look like one whose instructions end at AVX2.
//
// ONNX Runtime chooses its kernels from CPUID and has no setting for it. So the kernel is asked to make CPUID fault,
// which new threads inherit, and the handler runs the instruction itself and clears the newer features. Libraries ask
// once, as they start, so the runs that are timed pay nothing.
#if defined(__x86_64__)
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EXTENDED_FEATURES_LEAF = 7 };
static const unsigned char cpuid_opcode[] = {0x0f, 0xa2};

static bool allow_cpuid(bool is_allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, (long)is_allowed) == 0; }

static void emulate_cpuid(int number, siginfo_t *cause, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const void *instruction;
  memcpy(&instruction, &registers[REG_RIP], sizeof instruction);
  if (cause->si_code != SI_KERNEL || memcmp(instruction, cpuid_opcode, sizeof cpuid_opcode) != 0) {
    signal(number, SIG_DFL);  // A real fault, which now happens again and ends the process.
    return;
  }
  unsigned leaf = (unsigned)registers[REG_RAX], subleaf = (unsigned)registers[REG_RCX], eax, ebx, ecx, edx;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allow_cpuid(false);
  if (leaf == EXTENDED_FEATURES_LEAF) {  // AVX-512, VNNI, AMX and AVX10 are all told here.
    ebx &= subleaf == 0 ? bit_AVX2 | bit_BMI | bit_BMI2 : 0;
    eax = ecx = edx = 0;
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += sizeof cpuid_opcode;
}

__attribute__((constructor)) static void hide_avx512(void) {
  struct sigaction action = {.sa_sigaction = emulate_cpuid, .sa_flags = SA_SIGINFO};
  if (sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(false)) return;
  perror("cannot make CPUID fault");
  exit(EXIT_FAILURE);
}
#endif
