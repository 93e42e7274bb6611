// Tells the cost models how large the symbols probably are. The side of an image or the length of a recording is
// divided by many strides, and at the usual estimate nothing would be left of it in the last layers.
#include "support/integers.h"
#include "transform/common/contraction.h"
#include "transform/passes.h"

enum { FEWEST_FRAMES = 64, FEWEST_PIXELS_IN_LINE = 10, LARGEST_ESTIMATE = 1 << 16 };

// NULL if there are several.
static Expr *only_symbol(Expr *expr) {
  Expr *symbol = expr->kind == EXPR_SYMBOL ? expr : NULL;
  for (int i = 0; i < expr->count; i++) {
    if (!expr->operands[i]->is_dynamic) continue;
    Expr *within = only_symbol(expr->operands[i]);
    if (!within || (symbol && within != symbol)) return NULL;
    symbol = within;
  }
  return symbol;
}

// Only an extent that is a fraction of the symbol says anything; and a minimum may never reach `least`.
static void raise_estimate(Expr *symbol, const Expr *extent, int64_t least) {
  int64_t before = symbol->typical;
  if (expr_estimate(extent) > before / 2) return;
  while (expr_estimate(extent) < least && symbol->typical <= LARGEST_ESTIMATE)
    symbol->typical += round_up(symbol->typical / 8, TYPICAL_SYMBOL);
  if (symbol->typical > LARGEST_ESTIMATE) symbol->typical = before;
}

static void note_convolution(Builder *builder, Op *op, const void *state) {
  (void)builder;
  (void)state;
  if (!is_contraction(op)) return;
  Expr *symbols[MAX_LOOPS];
  int count = 0;
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    Expr *extent = op->domain.extents[loop];
    symbols[loop] = extent->depth && !extent->is_late ? only_symbol(extent) : NULL;
    count += symbols[loop] != NULL;
  }
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (symbols[loop])
      raise_estimate(symbols[loop], op->domain.extents[loop], count > 1 ? FEWEST_PIXELS_IN_LINE : FEWEST_FRAMES);
  }
}

static void estimate_sizes(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, note_convolution, NULL);
}

const Pass estimate_sizes_pass = {"estimate-sizes", LEVEL_GRAPH, estimate_sizes};
