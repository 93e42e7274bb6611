// Questions about one layout, and its description in words.
#pragma once

#include "encodings.h"

enum { BANKS = 32, BANK_BYTES = 4, BANK_ROW_BYTES = BANKS * BANK_BYTES };

typedef enum { HELD_IN_REGISTERS, HELD_IN_SHARED, HELD_ELSEWHERE } Holder;

// By the names of its inputs.
Holder holder_of(const tegula_layout *layout);
int64_t input_size(const tegula_layout *layout, const char *input);
// The bits of all the dimensions on one side.
int side_bits(const tegula_layout *layout, tegula_layout_side side);
// Applies the layout with one input at `value`, and the others at 0. Gives the first output.
int64_t apply_one(const tegula_layout *layout, const char *input, int64_t value,
                  int64_t outputs[TEGULA_LAYOUT_MAX_DIMS]);

// `(1,2)`, or a single value alone.
void print_element(FILE *out, int rank, const int64_t *element);
// `[(0,1),(0,2)]`, for `count` bits of an input from `first`.
void print_bases(FILE *out, const tegula_layout *layout, const char *input, int first, int count);
// The notation on one line, without inputs that have no bases.
void print_notation(FILE *out, const tegula_layout *layout);
// `16x16 f16`
void print_tensor(FILE *out, const tegula_layout *layout, const TensorType *tensor);
// A few lines: the sizes, the bases, the runs of neighbours and the copies.
void print_facts(FILE *out, const tegula_layout *layout, const TensorType *tensor);
