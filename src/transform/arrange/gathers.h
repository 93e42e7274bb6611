// Generics that read a computed tensor where data says, as interpolations do. Such a read is one plain load of a vector
// if the lanes run along a dimension that the data leaves alone, and that dimension is innermost.
#pragma once

#include "transform/common/generic.h"

// The parallel loop that should run across the lanes for that reason, or -1.
int gather_row_loop(Context *context, const Op *generic);
// Whether its result is several times the tensor that it gathers from, which is then the cheaper one to transpose.
bool gather_enlarges(Context *context, const Op *generic);
// Makes the generic read a transposed copy, if that turns its gathers into loads and costs less than they do.
void gather_from_rows(Builder *builder, Op *generic);
