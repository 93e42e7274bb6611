// How to move a tensor from one distributed layout to another, by the cheapest means that reaches far enough.
#pragma once

#include "layout/shuffles.h"
#include "layout/swizzle.h"

typedef enum {
  CONVERSION_FAILED,
  CONVERSION_NONE,
  CONVERSION_REGISTERS,
  CONVERSION_SHUFFLES,
  CONVERSION_SHARED,
} ConversionMethod;

typedef struct {
  ConversionMethod method;
  union {
    Layout failure;
    Layout rename;  // For none and registers: register -> register, where target[r] = source[rename(r)].
    Shuffles shuffles;
    Swizzle swizzle;
  };
} Conversion;

// The layouts are of one tensor, on the same numbers of lanes, warps and blocks. Either may hold copies.
Conversion conversion_plan(Layout source, Layout target, const TransferOptions *options);
