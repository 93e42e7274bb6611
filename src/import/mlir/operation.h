// What the importer of one MLIR op sees. A dialect is a list of tables with a row for each op; the driver finds the
// row, checks what it states, calls its importer, and checks the results against the op's declared types.
//
// Errors go to the builder's location, which is the op's: `return REJECT(op->builder, "expected ..., found ...")`.
// The scratch arena lasts at least until the importer returns. The driver has rows of its own for func.*, check.* and
// all constants (stablehlo, chlo, arith, util, tosa.const and tosa.const_shape), and it handles terminators.
#pragma once

#include "import/mlir/imported.h"
#include "import/mlir/variables.h"
#include "ops/check.h"
#include "ops/reduction.h"
#include "ops/scalar_function.h"

typedef struct Driver Driver;

typedef struct {
  Context *context;
  Builder *builder;
  const MlirOp *syntax;
  int variant;  // From the row.
  int operand_count, result_count;
  Value **inputs;      // The `value` of each operand.
  Imported *operands;  // They have their declared types, though a `?` there may be static here.
  Imported *results;   // Zeroed, for the importer to fill.
  // The driver's own:
  Driver *driver;
  bool *attributes_used;
  bool has_bad_attribute;
} Operation;

typedef bool OpImporter(Operation *op);

// What an op's operands and results may be.
typedef enum {
  REAL_TENSORS,
  // The op only moves elements, or is linear with real factors. If an operand is complex the importer runs twice, on
  // the real parts and on the imaginary parts, and sees the real operands (such as indices) both times.
  PART_BY_PART,
  COMPLEX_TENSORS,  // Real or complex ones.
  ANY_VALUES,       // Tuples and tokens too.
} ValueKinds;

// A count in a row is a number, or one of these.
#define BETWEEN(least, most) (-((least) << 8 | (most)) - 1)
#define AT_LEAST(least) BETWEEN(least, 0)
#define ANY_COUNT AT_LEAST(0)

typedef struct {
  const char *name;  // "stablehlo.add", or "@Sharding" for the stablehlo.custom_call of that target.
  int operand_count, result_count, region_count;
  ValueKinds kinds;
  OpImporter *import;
  int variant;
} OpRow;

typedef struct {
  const OpRow *rows;
  int count;
} OpTable;

// Sets result 0 to a real tensor, which is NULL after an error: `return operation_give(op, tensor_reshape(...))`.
MUST_USE bool operation_give(Operation *op, Value *result);
// Declared types. A tensor's element type is supported, but it may be unranked.
static inline const MlirType *operation_operand_type(const Operation *op, int operand) {
  return op->syntax->operands.items[operand]->type;
}
static inline const MlirType *operation_result_type(const Operation *op, int result) {
  return op->syntax->results.items[result]->type;
}
// The declared shape of a result, for an op that has no other source for it. A `?` is an error.
MUST_USE bool operation_static_shape(Operation *op, int result, Shape *shape);
// Each operand is a result.
OpImporter operation_pass_through;

// Attributes. A name may lead into a structure: "dimension_numbers/offset_dims". An attribute in `{...}` that is not
// asked for through these is discardable, and goes into the location of what the op builds.

// NULL if it is absent.
const MlirAttribute *operation_attribute(Operation *op, const char *name);
// Reports that as well.
const MlirAttribute *operation_required(Operation *op, const char *name);
// These give the fallback for an absent attribute. One of another kind is reported and then looks absent: the op fails
// once its importer returns. Bools are integers.
int64_t operation_integer(Operation *op, const char *name, int64_t fallback);
double operation_number(Operation *op, const char *name, double fallback);
const char *operation_string(Operation *op, const char *name, const char *fallback);
// The place of a keyword or string among the NULL-terminated `choices`, whose first is the default.
int operation_choice(Operation *op, const char *name, const char *const *choices);
// A list of integers or bools, which is empty if it is absent.
MUST_USE bool operation_integers(Operation *op, const char *name, MlirIntegers *values);
// Exactly `count` of them. If the list is absent or empty, each is `fallback`; with NO_FALLBACK that is an error.
#define NO_FALLBACK INT64_MIN
MUST_USE bool operation_fixed_integers(Operation *op, const char *name, int count, int64_t fallback, int64_t *values);
// A required dimension in [0, rank).
MUST_USE bool operation_axis(Operation *op, const char *name, int rank, int *axis);

typedef struct {
  int count, items[MAX_RANK];
  AxisSet set;
} AxisList;

// Distinct dimensions in [0, rank), in their given order; none if the list is absent.
MUST_USE bool operation_axes(Operation *op, const char *name, int rank, AxisList *axes);
// Exactly `count` of them.
MUST_USE bool operation_fixed_axes(Operation *op, const char *name, int rank, int count, AxisList *axes);

// Operands that must be known at compile time, such as shapes and paddings. Row-major, and in the scratch arena.
// `subject` names the operand in errors: "the output shape".

// Integers, in terms of the sizes of the model's inputs. There must be `count`, unless that is ANY_COUNT.
MUST_USE bool operation_known_exprs(Operation *op, int operand, const char *subject, int count, ExprList *exprs);
// The same as a checked shape.
MUST_USE bool operation_known_shape(Operation *op, int operand, const char *subject, Shape *shape);
// Plain numbers.
MUST_USE bool operation_known_integers(Operation *op, int operand, const char *subject, int count,
                                       MlirIntegers *values);
// An element of any tensor of static shape as a scalar without reads, or NULL; reports nothing. This is for making code
// better, so under `tegula check` it does not know the constants that are fed at run time, while the three above do.
Scalar *operation_peek(Operation *op, Value *tensor, int64_t offset);

// Regions and functions, which may be imported any number of times. Arguments are checked against their declared types.
// Results are in the context's arena.

// Appends the ops of a region to the block of `builder`, such as a loop's body, and gives its terminator's operands.
MUST_USE bool operation_import_region(Operation *op, int region, Builder *builder, ImportedList arguments,
                                      ImportedList *results);
// Inlines the function of this name in place of the op.
MUST_USE bool operation_call(Operation *op, const char *function, ImportedList arguments, ImportedList *results);
static inline ImportedList operation_operands(const Operation *op, int first, int count) {
  return (ImportedList){op->operands + first, count, count};
}
// Sets all the results, having checked their number.
MUST_USE bool operation_give_all(Operation *op, ImportedList results);

// A region or function over tensors of rank 0, as a function on scalars, in which a complex value is two of them. It
// may capture values and call functions, and hold whatever comes down to elementwise ops.
typedef struct {
  ScalarFunction function;
  int argument_count, result_count;
  const ElementType *argument_types, *result_types;
} ScalarRegion;

MUST_USE bool operation_scalar_region(Operation *op, int region, ScalarRegion *scalars);
MUST_USE bool operation_scalar_callee(Operation *op, const char *function, ScalarRegion *scalars);
// That `scalars` has this signature.
MUST_USE bool operation_check_signature(Operation *op, const ScalarRegion *scalars, int argument_count,
                                        const ElementType *argument_types, int result_count,
                                        const ElementType *result_types);

// Ops of the module itself, which declare them, are imported before the function is.
Variables *operation_variables(Operation *op);
