// What the parts of the MLIR writer share. Each `write_` function adds ops at the end of the text, and each `spell_`
// function only makes a string. Strings live in the context's arena.
#pragma once

#include "ir/op.h"
#include "support/text.h"
#include "target/listing.h"

// An MLIR value. A zeroed one stands for none.
typedef struct {
  const char *name, *type;
} Ssa;

typedef LIST(Ssa) SsaList;

// One MLIR region. What it has computed can be used until it ends.
typedef struct Scope {
  struct Scope *outer;
  Map values;        // From a Value, an Expr or a Scalar to its Ssa.
  Map eager_nodes;   // The Exprs and Scalars that every point of the region's loops evaluates, so that reads are in
                     // range.
  Map requirements;  // The conditions that it has asserted.
} Scope;

typedef struct {
  Context *context;
  Arena *arena;
  Listing *listing;
  Text text;  // Since the last weights.
  int depth, value_count;
  Scope *scope;
} Writer;

// writer.c: lines, values and regions.

Ssa new_ssa(Writer *writer, const char *type);
SsaList new_ssas_like(Writer *writer, SsaList models);
void bind_node(Writer *writer, const void *node, Ssa value);
Ssa find_node(const Writer *writer, const void *node);
// The MLIR values of tensors that have been written.
SsaList find_tensors(Writer *writer, ValueList tensors);
void bind_tensors(Writer *writer, ValueList tensors, SsaList values);
// Gives an MLIR tensor a Value, so that scalars can read it.
Value *adopt_tensor(Writer *writer, Ssa tensor, ElementType type, const Shape *shape);

void write_indent(Writer *writer);
void write_line(Writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);
// `%result = ...`
Ssa write_op(Writer *writer, const char *result_type, const char *format, ...) PRINTF_LIKE(3, 4);
// Ops whose result has the type of their last operand.
Ssa write_binary(Writer *writer, const char *op, Ssa left, Ssa right);
Ssa write_select(Writer *writer, Ssa condition, Ssa if_true, Ssa if_false);
// `predicate` is as "cmpi ult".
Ssa write_comparison(Writer *writer, const char *predicate, Ssa left, Ssa right);
// Nothing if the value has that type already.
Ssa write_cast(Writer *writer, const char *op, Ssa operand, const char *type);

void scope_open(Writer *writer);
void scope_close(Writer *writer);
// These indent a scope. The caller writes the braces.
void region_open(Writer *writer);
void region_close(Writer *writer, const char *terminator, SsaList yields);
// Ends an scf.if, whose first region has been closed.
void write_else_yield(Writer *writer, SsaList yields);

static inline SsaList ssa_list_of(Ssa *value) { return (SsaList){value, 1, 1}; }

// spelling.c: types, literals and lists.

const char *spell_element_type(Writer *writer, ElementType type);
const char *spell_tensor_type(Writer *writer, ElementType type, const Shape *shape);
const char *spell_literal(Writer *writer, ElementType type, Bits bits);
const char *spell_string(Writer *writer, const char *text);
// `%1, %2`, `f32, i8` and `%1, %2 : f32, i8`.
const char *spell_names(Writer *writer, SsaList values);
const char *spell_types(Writer *writer, SsaList values);
const char *spell_operands(Writer *writer, SsaList values);
// `%1: f32, %2: i8`
const char *spell_arguments(Writer *writer, SsaList values);
// ` loc(...)`, or "".
const char *spell_location(Writer *writer, const Location *location);
// `{...}` of the given attributes ("" for none) and those of the source op, after a space; or "".
const char *spell_attributes(Writer *writer, const char *own, const Location *location);
// Starts an item of a list.
void separate_item(Text *list);

// write_constant.c

Ssa write_literal(Writer *writer, ElementType type, Bits bits);
Ssa write_constant(Writer *writer, const Op *constant);

// write_index.c

Ssa write_index(Writer *writer, Expr *expr);
SsaList write_indices(Writer *writer, int count, Expr *const *exprs);
// As a list in which constants are literals.
const char *write_mixed_indices(Writer *writer, int count, Expr *const *exprs);
// As an i1.
Ssa write_condition(Writer *writer, Expr *condition);
// The result of an affine map over the loop variables, or NULL if the expression is not one.
const char *spell_affine(Writer *writer, const Expr *expr);

// write_scalar.c and write_conversion.c

// Says that the present region evaluates `root` at each of its points.
void mark_eager(Writer *writer, Scalar *root);
// Whether a read is in range at every point of the present region, wherever in a scalar it stands.
bool read_is_safe(Writer *writer, const Scalar *read);
Ssa write_scalar(Writer *writer, Scalar *scalar);
Ssa write_conversion(Writer *writer, Ssa operand, ElementType from, ElementType to);
Ssa write_bitcast(Writer *writer, Ssa operand, ElementType from, ElementType to);

// write_tensor.c

// Every `stride`th element from `offset`, in each dimension.
typedef struct {
  Shape shape;
  Expr *offsets[MAX_RANK], *strides[MAX_RANK];
} Slice;

Slice slice_from_origin(Context *context, const Shape *shape);
Ssa write_empty(Writer *writer, ElementType type, const Shape *shape);
Ssa write_extract_slice(Writer *writer, const Value *source, const Slice *slice);
// `source` may lack dimensions in which the slice has extent 1.
Ssa write_insert_slice(Writer *writer, Ssa source, Ssa destination, const Slice *slice);
// The tensor with `value` at each point of `shape`, if that is a mere reshape; otherwise none.
Ssa write_reshape(Writer *writer, const Shape *shape, const Scalar *value);

// write_padding.c

// A copy of a generic that reads padded tensors in place of guarding its reads.
Op *write_padding(Writer *writer, const Op *generic);

// write_nest.c

// One linalg.generic: at each point of `domain`, each of the `outputs` takes its entry in `values`. With reduction
// loops, accumulator i is the present element of output i.
typedef struct {
  const Domain *domain;
  ScalarList values;
  SsaList outputs;
  const Location *location;
} Nest;

SsaList write_nest(Writer *writer, const Nest *nest);
// The tensor with `value` at each point of `shape`, if that is a mere slice; otherwise none.
Ssa write_slice(Writer *writer, const Domain *domain, Scalar *value);
// Whether two extents are equal once the function's assertions have passed.
bool extents_agree(Writer *writer, Expr *left, Expr *right);
// Whether a scalar can be computed before the loops of its op.
bool is_loop_invariant(Context *context, Scalar *scalar);

// write_generic.c and write_contraction.c

// The one read through which `value` depends on its loops, or NULL; and `value` for each element of that read's tensor.
Scalar *find_source(Writer *writer, Scalar *value);
Ssa write_over_source(Writer *writer, Scalar *value, Scalar *source);
Ssa write_generic(Writer *writer, const Op *generic);
// Adds a contraction's sums to `output`. Gives none for any other generic.
Ssa write_contraction(Writer *writer, const Op *generic, Ssa output);

// write_loops.c and linalg.c

void write_update(Writer *writer, const Op *update);
void write_loop(Writer *writer, const Op *loop);
void write_block(Writer *writer, Block block);
// Whether a condition on sizes has been asserted on the way here.
bool is_required(const Writer *writer, const Expr *condition);
// Reads the one element of a tensor.
Ssa write_element(Writer *writer, Value *tensor);
