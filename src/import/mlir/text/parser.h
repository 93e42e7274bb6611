// The productions of MLIR's grammar, by recursive descent. None returns on failure: see lexer.h.
#pragma once

#include "import/mlir/syntax.h"
#include "import/mlir/text/hex.h"

// What `#name` or `!name` stands for.
typedef struct {
  Slice source;
  const MlirAttribute *attribute;
  const MlirType *type;
  int64_t type_count;  // How many types it is made of, with the aliases in it written out.
} Alias;

// `dense_resource<name>`, whose data comes at the end of the file.
typedef struct {
  MlirAttribute *elements;
  const char *name;
  Cursor place;
} ResourceUse;

// An argument's `loc(#alias)`, which may be defined later.
typedef struct {
  MlirValue *argument;
  const char *alias;
} LocationUse;

typedef struct Binding Binding;

// The values that are visible at the cursor.
typedef struct {
  Binding *newest;
  int region_depth;
  int function_depth;  // The `region_depth` of the innermost function's body: it sees nothing shallower.
  int value_count;
} Scope;

typedef struct {
  Lexer lexer;
  Arena *arena;
  Map *aliases;  // By name, with its sigil.
  Map scalar_types, resources, bindings, forms;
  int64_t type_count, op_count;
  Allowance sparse_bytes;  // For sparse constants, once dense.
  Scope scope;
  LIST(ResourceUse) resource_uses;
  LIST(LocationUse) location_uses;
} Parser;

// types.c
// NULL unless `name` is an integer, float or index type.
const MlirType *scalar_type_named(Parser *parser, const char *name);
const MlirType *tensor_type_of(Parser *parser, const MlirType *element, int rank, const int64_t *extents);
const MlirType *function_type_of(Parser *parser, MlirTypeList inputs, MlirTypeList results);
bool at_type(Parser *parser);
const MlirType *parse_single_type(Parser *parser);
// One or more, between commas.
MlirTypeList parse_types(Parser *parser);
// One type, or any number in parentheses.
MlirTypeList parse_type_group(Parser *parser);

// attributes.c
const Alias *alias_named(Parser *parser, Cursor place, Slice name);
MlirAttribute *attribute_create(Parser *parser, MlirAttributeKind kind);
const MlirAttribute *attribute_of_integer(Parser *parser, int64_t value);
MlirAttribute *attribute_of_string(Parser *parser, MlirAttributeKind kind, const char *string);
MlirAttribute *attribute_of_type(Parser *parser, const MlirType *type);
void dictionary_add(Parser *parser, MlirDictionary *dictionary, Cursor place, MlirEntry entry);
MlirAttribute *parse_symbol(Parser *parser);
const MlirAttribute *parse_attribute(Parser *parser);
// As in an op's own syntax, where a `:` after a number or a string belongs to the op.
const MlirAttribute *parse_untyped_attribute(Parser *parser);
// Adds the entries of `{...}`.
void parse_dictionary(Parser *parser, MlirDictionary *dictionary, bool are_properties);
// Passes any `loc(...)`. If it is a name, that becomes the source name of `argument`, which may be NULL.
void parse_optional_location(Parser *parser, MlirValue *argument);
void resolve_locations(Parser *parser);

// dialect_attributes.c
// Whatever starts with `#` and is not an alias, or with `<`.
MlirAttribute *parse_dialect_attribute(Parser *parser);
// `<name = value, ...>`
MlirAttribute *parse_structure(Parser *parser);
// `[b, 0, f]x[0, i, o]->[b, 0, f]`
MlirAttribute *parse_convolution_dimensions(Parser *parser);
// `<["x"=2], device_ids=[1, 0]>`
MlirAttribute *parse_mesh(Parser *parser);

// elements.c. These start after their keyword.
MlirAttribute *parse_dense(Parser *parser);
MlirAttribute *parse_sparse(Parser *parser);
MlirAttribute *parse_dense_resource(Parser *parser);
void parse_file_metadata(Parser *parser);
void resolve_resources(Parser *parser);

// ops.c
typedef LIST(MlirValue *) ArgumentList;

MlirValue *new_value(Parser *parser, const char *name, const MlirType *type);
const MlirValue *parse_operand(Parser *parser);
// Any number, between commas. A comma that something else follows is left.
void parse_operands(Parser *parser, MlirOp *op);
// `%name: type`
MlirValue *parse_argument(Parser *parser);
// `(%name: type, ...)`
ArgumentList parse_arguments(Parser *parser);
// Adds `{...}` to the op's regions. It has `arguments`, unless its block has a label that declares them.
void parse_region(Parser *parser, MlirOp *op, ArgumentList arguments);
// Any `({...}, {...})`.
void parse_optional_regions(Parser *parser, MlirOp *op);
// Checks the operands against the types that the text at `place` gives them.
void check_operand_types(Parser *parser, const MlirOp *op, Cursor place, MlirTypeList types);
void add_result(Parser *parser, MlirOp *op, const MlirType *type);
void add_results(Parser *parser, MlirOp *op, MlirTypeList types);
// `(operand types) -> result types`
void parse_signature(Parser *parser, MlirOp *op);
// What follows the operands of a generic op.
void parse_generic_tail(Parser *parser, MlirOp *op);
const MlirOp *parse_op(Parser *parser);
