// The syntax tree of MLIR text. Every op is in its generic form, whichever way it was written: see normal_form.h.
//
// The tree is well-formed as MLIR: each operand is defined earlier, in its op's block or one around it, and has the
// type that its use spells. Nothing is known about an op's meaning, so its counts of operands, results and regions, and
// its attributes, are for an importer to check. Everything lives in the context's arena. Strings are NUL-terminated.
// Source text, which locations refer to so that error_at can show their line, is borrowed.
#pragma once

#include "ir/op.h"
#include "support/allowance.h"

typedef struct MlirType MlirType;
typedef struct MlirAttribute MlirAttribute;
typedef struct MlirOp MlirOp;

typedef LIST(const MlirType *) MlirTypeList;

typedef enum {
  MLIR_TYPE_SCALAR,    // `f32`, `complex<f32>`, `index`, `!quant.uniform<...>`: described as a tensor of rank 0 is.
  MLIR_TYPE_TENSOR,    // Any encoding, such as bounds or sparsity, is in `encoding`.
  MLIR_TYPE_TUPLE,     // `members`
  MLIR_TYPE_FUNCTION,  // `members` -> `results`
  MLIR_TYPE_TOKEN,     // `!stablehlo.token`
  MLIR_TYPE_SHAPE,     // `!tosa.shape<N>`: described as tensor<Nxindex> is.
  MLIR_TYPE_OTHER,     // Only `text` is known.
} MlirTypeKind;

enum { MLIR_DYNAMIC = -1, MLIR_UNRANKED = -1 };

struct MlirType {
  MlirTypeKind kind;
  const char *text;  // For messages: "tensor<2x?xf32>".
  // The element, or each part of a complex one. Signless integers are signed, `i1` is bool and `index` is i64.
  // A quantised one is the integer that stores it.
  // TYPE_COUNT if the IR has no such type (`f80`, `i128`) or `kind` has no elements.
  ElementType element;
  const char *element_text;  // "ui8", "complex<f32>", "!quant.uniform<i8:f32, 0.5>"; else the same as `text`.
  bool is_complex, is_index, is_quantized;
  int rank;                // At most MAX_RANK, or MLIR_UNRANKED.
  const int64_t *extents;  // Each at most MAX_EXTENT, as is the product of the static ones, or MLIR_DYNAMIC.
  const MlirAttribute *encoding;
  MlirTypeList members, results;
};

// A token counts as a tuple of nothing.
static inline bool mlir_is_tuple(const MlirType *type) {
  return type->kind == MLIR_TYPE_TUPLE || type->kind == MLIR_TYPE_TOKEN;
}
// Encodings are ignored.
bool mlir_types_equal(const MlirType *a, const MlirType *b);
// -1 unless the shape is static.
int64_t mlir_element_count(const MlirType *type);

typedef struct {
  const char *name;
  const MlirAttribute *value;
  // Written in `<{...}>` or by an op's own syntax, and not in `{...}`. Printers put some inherent attributes in `{...}`
  // too, so an attribute is discardable if this is false and its op does not define it.
  bool is_property;
} MlirEntry;

typedef LIST(MlirEntry) MlirDictionary;

typedef enum {
  MLIR_UNIT,
  MLIR_INTEGER,     // `integer`, with `type`. `true` and `false` are i1. A ui64 keeps its bits.
  MLIR_FLOAT,       // `number`, rounded to `type`.
  MLIR_STRING,      // `string`, of `length` bytes, with its escapes resolved.
  MLIR_SYMBOL,      // `string`, without the `@`.
  MLIR_KEYWORD,     // `string` is the `LT` of `LT`, `#stablehlo<comparison_direction LT>` or `#tosa.mode<LT>`.
  MLIR_TYPE,        // `type`
  MLIR_ARRAY,       // `items`: `[...]` and `array<i64: ...>`.
  MLIR_DICTIONARY,  // `entries`: `{a = 1}`, and structures like `#stablehlo.gather<a = 1>`, whose name is in `string`.
  MLIR_ELEMENTS,    // `data`, with a static `type`: `dense`, `dense_resource` and `sparse`.
  MLIR_OPAQUE,      // Only its source is known, and in `string` its name: "sdy.sharding".
} MlirAttributeKind;

struct MlirAttribute {
  MlirAttributeKind kind;
  const MlirType *type;
  int64_t integer;
  double number;
  const char *string;
  size_t length;
  LIST(const MlirAttribute *) items;
  MlirDictionary entries;
  // Row-major elements as bits_load reads them, a complex one as its two parts in turn; just one if `is_splat`. NULL if
  // the element type is TYPE_COUNT. Aligned, and good for as long as the context.
  const void *data;
  bool is_splat;
  // As written, and not NUL-terminated. For an alias, that of its definition. Empty if an op's syntax implied it.
  const char *source;
  size_t source_length;
  const Map *aliases;  // Those that `source` may use.
};

typedef struct {
  const MlirType *type;
  const char *name;         // For messages: "%0", "%arg1", "%3#1".
  const char *source_name;  // The `x` of a block argument's `loc("x")`, or NULL.
  const MlirOp *op;         // NULL for a block argument.
  int number;               // Counts from 0 within the enclosing function: see MlirOp's `value_count`.
} MlirValue;

typedef LIST(const MlirValue *) MlirValueList;

// A region and its only block; a second block is refused. A function that is only declared has no ops.
typedef struct {
  MlirValueList arguments;
  LIST(const MlirOp *) ops;  // The terminator, if one is written, is the last.
} MlirRegion;

struct MlirOp {
  const char *name;  // With its dialect: "func.return", "builtin.module".
  const Location *location;
  MlirValueList operands, results;
  MlirDictionary attributes;
  LIST(const MlirRegion *) regions;
  int value_count;  // Of a function: how many values its body defines, nested regions included.
};

bool mlir_name_starts_with(const char *name, const char *prefix);

// Lookups give NULL for a missing name, and accessors take NULL, so they chain:
//   mlir_as_integers(arena, mlir_field(mlir_attribute(op, "dimension_numbers"), "offset_dims"), &dimensions)
const MlirAttribute *mlir_lookup(const MlirDictionary *dictionary, const char *name);
const MlirAttribute *mlir_attribute(const MlirOp *op, const char *name);
const MlirAttribute *mlir_field(const MlirAttribute *dictionary, const char *name);

typedef struct {
  int64_t *items;
  int count;
} MlirIntegers;

// These report nothing. They return false, and leave the result alone, if the attribute is NULL or of another kind.
// An integer or a bool, or elements that hold exactly one.
bool mlir_as_integer(const MlirAttribute *attribute, int64_t *value);
// Likewise, floats too.
bool mlir_as_number(const MlirAttribute *attribute, double *value);
// Integers or bools from `array<...>`, `[...]` or elements, row-major, of which there may be at most 65536.
bool mlir_as_integers(Arena *arena, const MlirAttribute *attribute, MlirIntegers *values);
// The characters of a string, a symbol or a keyword; else NULL.
const char *mlir_as_string(const MlirAttribute *attribute);
// Scalar `index` of elements with data, splat or not. A complex element `i` has its parts at `2*i` and `2*i + 1`.
Bits mlir_element(const MlirAttribute *elements, int64_t index);
// Text that means the same in any file, with aliases replaced by their definitions. NULL if there is none: the
// attribute has no source, refers to a resource, or would take more source, aliases included, than `bytes` allows.
const char *mlir_attribute_text(Arena *arena, const MlirAttribute *attribute, Allowance *bytes);
