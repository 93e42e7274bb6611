// Runs a program on real data, instruction by instruction.
//
// By default an f32 shadows each element, and a change of width changes nothing. The instruction set leaves its
// arithmetic open, so these are the rules:
// - Instructions compute on the real numbers that elements stand for. `vvsll` and `vvsra` multiply and divide by a
//   power of two, and each byte of an `lldi` is a signed 8-bit element.
// - The bound of `vrsu` and `vrsl` is such a number too. One that reaches the limit of the narrower width, as a signed
//   integer, asks only for the conversion.
//
// At the declared widths:
// - Weights are signed, with a step for each column of each matrix that just reaches the column's largest magnitude.
// - Inputs, constants and the result of every matrix and vector instruction are rounded to the nearest multiple of
//   their Quantity's step, ties to even, and saturate at the ends of their width. Copies are exact. An f32 holds the
//   result, so widths above 24 bits are no finer than that.
// - A step that the model gives is kept. Its integers are signed, and shifted by a zero point if the calibration values
//   only fit that way.
// - Any other step comes from f32 runs on the calibration samples. A constant's range reaches its largest magnitude.
//   Otherwise, below 12 bits, the range is clipped where the squared error is least, and it is unsigned if no value
//   was negative. From 12 bits on it is signed, and every four bits past 8 double it beyond the largest magnitude.
#pragma once

#include "target/pim/program.h"

// For each of the program's inputs, `count` row-major tensors, one after the other.
typedef struct {
  int64_t count;
  const float *const *inputs;
} Samples;

// Takes a program that `pim_check` accepts, and fails only if cancelled or in a round that it did not reach. A program
// that repeats runs the samples as consecutive rounds, in flight together; any other runs once for each. `outputs` has
// room for as many tensors of each output, and gets them with the host's operation applied. `calibration` is NULL for
// f32, and otherwise has at least one sample and asks for the declared widths; it may be `&samples`. Works in the
// scratch arena.
MUST_USE bool pim_execute(Context *context, const PimProgram *program, const Chip *chip, Samples samples,
                          const Samples *calibration, float *const *outputs);
