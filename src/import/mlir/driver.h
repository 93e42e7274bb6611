// The state of one import, which the driver's files share.
#pragma once

#include "import/mlir/import.h"
#include "ops/symbolic.h"

// One call of a function.
typedef struct {
  const MlirOp *function;
  Imported *values;  // By their numbers.
} Frame;

// What holds for all the imports from one module.
typedef struct {
  Map rows;       // By name.
  Map functions;  // By name.
  const MlirOp *module;
} Program;

// What a fed constant is made of. Another tensor may have the same real part.
typedef struct {
  const MlirAttribute *elements;
  const Value *imaginary;
} Literal;

struct Driver {
  Context *context;
  const Program *program;
  Module *module;
  Frame *frame;
  Variables variables;
  SymbolicEvaluator evaluator, peeker;  // Only the first sees through fed constants.
  SelfCheck *self_check;                // NULL unless check ops count.
  Map fed_inputs, literals;             // From an attribute to its input, and from a real part to its Literal.
  Allowance discardable_bytes;
  int64_t op_count;
  int scalar_depth;   // How many scalar regions are being imported.
  int scratch_users;  // How many importers under way may hold scratch memory.
};

// rows.c

Program program_index(Context *context, const MlirOp *module, const OpTable *const *const *dialects);
// "stablehlo.add", or "@Sharding" for a custom call.
const char *op_row_name(Arena *arena, const MlirOp *op);
// NULL if the op is unsupported.
const OpRow *program_find_row(Context *context, const Program *program, const MlirOp *op);
// Reports an unknown name, or a function that is only declared.
const MlirOp *program_find_function(Context *context, const Program *program, const Location *location,
                                    const char *name);
const char *function_name(const MlirOp *function);
// As a user gives it, with or without its `@`.
bool function_has_name(const MlirOp *function, const char *name);
bool function_is_public(const MlirOp *function);
static inline const MlirRegion *function_body(const MlirOp *function) { return function->regions.items[0]; }
static inline bool function_has_body(const MlirOp *function) {
  return function->regions.count == 1 && function_body(function)->ops.count;
}
MlirTypeList function_result_types(const MlirOp *function);
// An entry of `arg_attrs`, or NULL.
const MlirAttribute *function_argument_attribute(const MlirOp *function, int argument, const char *name);
bool op_is(const MlirOp *op, const char *name);
bool op_is_terminator(const MlirOp *op);

// survey.c

// Lists the ops, weights and unsupported ops of `function` and all that it calls in `module`, without reporting the
// last. Fails on recursion, or if inlining would make too much.
MUST_USE bool survey_function(Context *context, const Program *program, const MlirOp *function, Module *module);
// Always returns false.
bool survey_report_unsupported(Context *context, const Module *module);
// Why an op cannot be imported, as "stablehlo.all_reduce (needs several devices)"; NULL if it can.
const char *survey_obstacle(Context *context, const Program *program, const MlirOp *op);

// driver.c

MUST_USE bool driver_import_op(Driver *driver, Builder *builder, const MlirOp *syntax);
MUST_USE bool driver_import_region(Driver *driver, Builder *builder, const MlirRegion *region, ImportedList arguments,
                                   ImportedList *results);
MUST_USE bool driver_inline(Driver *driver, Builder *builder, const MlirOp *function, ImportedList arguments,
                            ImportedList *results);
// Reports a function that is missing.
const MlirOp *operation_find_callee(Operation *op, const char *name);
OpImporter import_call;

// discardable.c

// In bytes: a fixed amount, and more for each op.
#define DISCARDABLE_ALLOWANCE ((Allowance){4 << 20, 1024})
// For Location's `attributes`, once the op's importer has run.
const char *operation_discardable_text(const Operation *op);

// ports.c

// Describes the ports of `function` as it declares them.
MUST_USE bool ports_declare(Context *context, const MlirRequest *request, const Program *program,
                            const MlirOp *function, Module *module);
bool ports_take_platform_index(const MlirOp *function);
// Adds the declared inputs to the builder's function, and gives the arguments that they make.
MUST_USE bool ports_add_inputs(Builder *builder, const MlirOp *function, const Module *module, int platform_index,
                               ImportedList *arguments);
// Adds an output for each tensor within `result`, and describes it as it was computed.
MUST_USE bool ports_add_output(Builder *builder, DeclaredPortList *ports, Imported result);
void ports_describe(Context *context, DeclaredPortList *ports, const char *name, Imported tensor);
// The comparison, if `op` is a shape assertion that two sizes are equal; otherwise NULL.
const MlirOp *asserted_equality(const MlirOp *op);

// constants.c and checks.c

extern const OpTable constant_table, check_table;
// Elements, or a number as the one element of its type. Reports anything else.
const MlirAttribute *literal_elements(Builder *builder, Arena *arena, const MlirAttribute *attribute);
