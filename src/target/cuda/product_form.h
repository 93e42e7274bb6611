// Sees a contraction as a batch of matrix products. Each loop joins one of four axes, by which operands follow it: for
// a convolution the rows are the pixels, the depth is the window and the channels, and the batch is the groups.
#pragma once

#include "target/cuda/epilogue.h"
#include "target/cuda/mma.h"
#include "transform/machine.h"

typedef enum { PRODUCT_ROWS, PRODUCT_COLUMNS, PRODUCT_DEPTH, PRODUCT_BATCH, PRODUCT_AXES } ProductAxis;

typedef struct {
  const Op *op;
  Scalar *factors[2];  // A follows the rows and B the columns. For tensor cores they are not yet widened.
  bool uses_tensor_cores;
  ProductAxis axes[MAX_LOOPS];  // Of each loop.
  Expr *extents[PRODUCT_AXES];
} Product;

// False unless the op is a contraction that tiles suit: with a single row or column, no operand is used twice.
bool product_match(Context *context, const Machine *machine, const Op *op, Product *product);
// The f16, bf16 or byte that `operand` widens, padding included; failing that, `operand`.
Scalar *product_narrow_factor(Context *context, Scalar *operand);

// These need flat buffers.
Matrix product_operand(Context *context, const Product *product, MmaOperand operand, Expr *batch);
// What the op stores, where accumulator 0 is the sum of the products alone.
Store product_store(Context *context, const Product *product, Expr *batch, Expr *row, Expr *column);
