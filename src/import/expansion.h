// The limit on how far inlining and unrolling may grow a model, which all the readers share.
#pragma once

// Beyond the operations that the file itself has.
enum { MAX_ADDED_OPERATIONS = 500000 };

// How many operations one counts as. Each copy costs time for all its operands, results and attributes.
static inline int operation_weight(int part_count) { return 1 + part_count / 16; }
