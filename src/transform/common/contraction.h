// Contractions: generics with one accumulator whose update is fma(a, b, accumulator). Matrix products and
// convolutions of every kind are told apart only by which loops each operand follows.
#pragma once

#include "transform/common/generic.h"
#include "transform/machine.h"

// For weights of 4 bits or fewer.
enum { CODES_PER_WORD = 8 };

// Whether the generic is a contraction; if so, gives its two operands.
bool match_contraction(const Op *generic, Scalar *operands[2]);
static inline bool is_contraction(const Op *generic) { return match_contraction(generic, (Scalar *[2]){0}); }
// Whether it is a contraction of which just one operand is constant; if so, gives the two.
bool match_weighted_sum(const Op *generic, Scalar **data, Scalar **weights);
// The op that merges two partial results of the generic's one accumulator; SCALAR_CONSTANT if there is none.
ScalarOpcode generic_combiner(const Op *generic);
// How many products each step of a contraction adds.
int64_t contraction_products(const Op *contraction);

// A contraction in which just one operand follows the vector loop, so that a block of results is a sum of outer
// products. The row loops are the parallel loops that `columns` does not follow.
typedef struct {
  Scalar *rows, *columns;
  int vector_loop;
} OuterProduct;

bool match_outer_product(const Op *generic, OuterProduct *product);

typedef enum { ROLE_BATCH, ROLE_ROW, ROLE_COLUMN } Role;

// Of a parallel loop.
Role outer_product_role(const Op *op, const OuterProduct *product, int loop);
// Of the reads whose indices need no data, that of the largest tensor; or NULL. For columns it is their panels.
Scalar *largest_plain_read(Context *context, Scalar *operand);
void set_contraction_operands(Context *context, Op *generic, Scalar *left, Scalar *right);
// The product of the extents of the row loops.
Expr *outer_product_row_count(Context *context, const Op *generic, const OuterProduct *product);
// The width of the panels that `columns` is packed in; failing that, the best width for a register tile.
int64_t outer_product_panel(Context *context, const Machine *machine, const Op *generic, const OuterProduct *product);

int machine_lanes(const Machine *machine, ElementType type);
// The most rows of a block of results, `vectors` wide, that can be held in registers.
int register_tile_rows(const Machine *machine, int vectors);
// Cycles for one reduction step over `rows` rows of one panel.
double register_tile_cycles(const Machine *machine, int64_t rows, int vectors);
// How wide the tiles are in the last of the panels that hold `vector_count` vectors.
int last_panel_vectors(int64_t vector_count, int vectors);
// Cycles for one reduction step over all those panels.
double panels_cycles(const Machine *machine, int64_t rows, int64_t vector_count, int vectors);
// The panel width, in whole vectors' worth of columns, that computes the product soonest.
int64_t choose_panel(const Machine *machine, ElementType type, const Expr *rows, const Expr *columns);
