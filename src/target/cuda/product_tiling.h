// Chooses how a product is cut up, by estimating the time of each way on a large GPU.
#pragma once

#include "target/cuda/product_form.h"

typedef struct {
  Multiplier multiplier;
  int64_t depth;     // Of the tiles in shared memory. A block takes one step for each.
  int64_t slots;     // How many tiles of each operand are there at once.
  int64_t splits;    // So many blocks share each sum, and a second kernel adds up their parts.
  bool reads_early;  // There are registers to spare for what the epilogue reads.
  Expr *applies;     // The sizes for which it is used.
} Tiling;

typedef LIST(Tiling) TilingList;

// One tiling for static sizes, and else up to three, of which exactly one applies at any size.
TilingList product_tilings(Context *context, const Machine *machine, const Product *product);
