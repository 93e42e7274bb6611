// Questions about generics, and ways to rebuild them, that several passes share.
#pragma once

#include "ir/builder.h"
#include "ir/rewrite.h"

enum { MAX_SELECTOR_EXTENT = 10, MAX_SELECTOR_POINTS = 64 };

static inline Store *generic_store(const Op *generic) { return &generic->stores.items[0]; }
static inline bool generic_reduces(const Op *generic) { return generic->accumulators.count > 0; }

// Whether `variables` has the variable of one of the generic's loops.
static inline bool uses_loop(VariableSet variables, const Op *generic, int loop) {
  return variables & variable_bit(generic->domain.first + loop);
}

// The innermost parallel loop that is longer than 1, along which results lie side by side; -1 if there is none.
int generic_vector_loop(const Op *generic);
// The innermost reduction loop that is longer than 1, or -1.
int generic_last_step_loop(const Op *generic);
// The short parallel loops whose value alone chooses between formulas, as the rows of a small transform do.
VariableSet find_selector_loops(Context *context, const Op *generic);
// The product of the extents of loops [first, end).
Expr *domain_size(Context *context, const Domain *domain, int first, int end);
// Those of the parallel loops, of the reduction loops, and of both.
Expr *generic_result_count(Context *context, const Op *generic);
Expr *generic_step_count(Context *context, const Op *generic);
Expr *generic_point_count(Context *context, const Op *generic);
// The extents of the parallel loops.
Shape domain_shape(const Domain *domain);
// An estimate of its elements.
int64_t typical_size(Context *context, const Value *tensor);

// x, if the one accumulator's update is a COMBINER of that accumulator and x; otherwise NULL.
Scalar *generic_combined_term(const Op *generic);
// Whether the first accumulator is an f32 that starts as +0.
bool generic_starts_at_f32_zero(const Op *generic);

// An update that combines one accumulator with a term, changed to leave it alone where `condition` fails.
Scalar *update_only_where(Context *context, Scalar *update, ScalarOpcode combiner, Expr *condition);
// Rewrites the op's own scalars and index expressions, in place.
void op_rewrite(Op *op, Rewriter *rewriter);
// Likewise every op of the function, each with a copy of `rewriter`, which is unused so far.
void function_rewrite(Function *function, const Rewriter *rewriter);
// A copy of `generic`, in no block, over `domain`; `rewriter` gives the old variables in terms of the new.
Op *generic_over(const Op *generic, const Domain *domain, Rewriter *rewriter);
// Appends such a copy as a graph-level op with a result of its own.
Value *build_generic_over(Builder *builder, const Op *generic, const Domain *domain, Rewriter *rewriter);
// Such a copy in which each loop runs over `extents` from `starts`, within `first` enclosing loops. A NULL
// start is 0, and a NULL extent is the loop's own.
Op *generic_slice(Context *context, const Op *generic, int first, Expr *const *starts, Expr *const *extents);
// As build_reduction, over the loops of `domain`.
Value *build_over_domain(Builder *builder, const Domain *domain, int accumulator_count, const Accumulator *accumulators,
                         Scalar *value);
// Appends a graph-level generic that stores its one accumulator as it is.
Value *build_accumulation(Builder *builder, const Domain *domain, Scalar *initial, Scalar *update);
// As build_map, but stored with dimension `last` innermost. Gives its element at `indices`, which follow `shape`.
Scalar *build_with_last(Builder *builder, const Shape *shape, int last, Scalar *value, Expr *const *indices);
// Adds a hint that element `offset` of the buffer is needed later.
void build_prefetch(Builder *builder, Value *buffer, Expr *offset);

bool op_has_special_function(Context *context, const Op *op);
// Every index expression in the op: indices, guards and conditions. In the scratch arena.
ExprList op_exprs(Context *context, const Op *op);

// The row-major offset that a read or a store accesses.
Expr *read_offset(Context *context, const Scalar *read);
Expr *store_offset(Context *context, const Store *store);
// How far `offset` typically moves when the variable goes from 0 to 1.
int64_t typical_stride(Context *context, Expr *offset, int variable);
// Whether `index` always moves by 1 with the variable.
bool has_unit_stride(Context *context, Expr *index, int variable);
// Whether the scalar is a read whose offset does so.
bool read_lies_along(Context *context, const Scalar *scalar, int variable);
// Whether it is proven that 0 <= index < extent.
bool index_is_within(Context *context, Expr *index, Expr *extent);
// Whether the indices are in range even where no guard protects them.
bool read_is_in_range(Context *context, const Scalar *read);
// Whether that goes for all the reads under `root`.
bool reads_are_in_range(Context *context, Scalar *root);

// A builder that refills `block`, whose former ops are returned through `ops`.
Builder rebuild_block(Context *context, Function *function, Block *block, Block *ops);
// Calls `visit` on each generic of the function, nested ones included, with a builder that inserts just before it.
typedef void GenericVisitor(Builder *builder, Op *generic, const void *state);
void visit_generics(Context *context, Function *function, GenericVisitor *visit, const void *state);
