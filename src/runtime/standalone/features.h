// The CPU features that a stand-alone model can check for, and so the only ones that its code may use.
#pragma once

#include "runtime/failure.h"

// LLVM's name; CPUID's leaf, subleaf, register and bit; and the registers that the system must save.
#define FOR_EACH_X86_FEATURE(X)            \
  X("sse2", 1, 0, EDX, 26, 0)              \
  X("sse3", 1, 0, ECX, 0, 0)               \
  X("ssse3", 1, 0, ECX, 9, 0)              \
  X("sse4.1", 1, 0, ECX, 19, 0)            \
  X("sse4.2", 1, 0, ECX, 20, 0)            \
  X("movbe", 1, 0, ECX, 22, 0)             \
  X("popcnt", 1, 0, ECX, 23, 0)            \
  X("avx", 1, 0, ECX, 28, YMM)             \
  X("fma", 1, 0, ECX, 12, YMM)             \
  X("f16c", 1, 0, ECX, 29, YMM)            \
  X("bmi", 7, 0, EBX, 3, 0)                \
  X("bmi2", 7, 0, EBX, 8, 0)               \
  X("gfni", 7, 0, ECX, 8, 0)               \
  X("avx2", 7, 0, EBX, 5, YMM)             \
  X("avx512f", 7, 0, EBX, 16, ZMM)         \
  X("avx512dq", 7, 0, EBX, 17, ZMM)        \
  X("avx512cd", 7, 0, EBX, 28, ZMM)        \
  X("avx512bw", 7, 0, EBX, 30, ZMM)        \
  X("avx512vl", 7, 0, EBX, 31, ZMM)        \
  X("avx512vbmi", 7, 0, ECX, 1, ZMM)       \
  X("avx512vbmi2", 7, 0, ECX, 6, ZMM)      \
  X("avx512vnni", 7, 0, ECX, 11, ZMM)      \
  X("avx512bitalg", 7, 0, ECX, 12, ZMM)    \
  X("avx512vpopcntdq", 7, 0, ECX, 14, ZMM) \
  X("avx512fp16", 7, 0, EDX, 23, ZMM)      \
  X("avxvnni", 7, 1, EAX, 4, YMM)          \
  X("avx512bf16", 7, 1, EAX, 5, ZMM)       \
  X("lzcnt", 0x80000001, 0, ECX, 5, 0)     \
  X("prfchw", 0x80000001, 0, ECX, 8, 0)

// LLVM's name, and the entry and the bit of Linux's auxiliary vector.
#define FOR_EACH_AARCH64_FEATURE(X) \
  X("fp-armv8", AT_HWCAP, 0)        \
  X("neon", AT_HWCAP, 1)            \
  X("fullfp16", AT_HWCAP, 10)       \
  X("dotprod", AT_HWCAP, 20)        \
  X("i8mm", AT_HWCAP2, 13)          \
  X("bf16", AT_HWCAP2, 14)

// Fails with a list of those that this CPU lacks.
MUST_USE bool features_check(const char *const *names, int count, Failure *failure);
