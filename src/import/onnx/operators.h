// Each file of operators ends in a table with one row for each, which holds the checks that need no code of its own. A
// row gives the newest version's limits; where versions differ in meaning, the importer looks at the opset. Types are
// accepted wherever they have a meaning, even if an older version left them out.
#pragma once

#include <limits.h>

#include "import/onnx/node.h"
#include "ops/formula.h"

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29, MANY = INT_MAX, ON_SIGNED = 1 << KIND_SIGNED | ON_FLOAT };

// Among the kinds of a row: any input may be a sequence or an optional, which the importer then checks.
enum { ON_CONTAINER = 1 << 8 };

// Returns the first output, or NULL after an error, and stores any others in the node. The row's checks have passed.
typedef Value *Importer(Node *node);

typedef struct {
  const char *name;
  int since;                                       // The first opset that has it.
  int required_inputs, most_inputs, most_outputs;  // Of MANY inputs all are required, or else none.
  unsigned kinds;                                  // Of the first input's type.
  int typed_alike;                                 // How many leading inputs have that same type.
  Importer *import;
  int variant;
} Operator;

typedef struct {
  const char *domain;  // "" for the default one.
  const char *group;   // The heading in the manual, which tables may share.
  const Operator *rows;
  int count;
} OperatorTable;

#define OPERATOR_TABLE(name) extern const OperatorTable onnx_##name##_table;
#include "import/onnx/tables.inc"
#undef OPERATOR_TABLE

// All of them, and then NULL.
extern const OperatorTable *const operator_tables[];

// Before OLDEST_OPSET an operator is supported only in the version that it has there.
int operator_first_opset(const OperatorTable *table, const Operator *row);
// `opset` is the version of `domain`. NULL if it is unsupported, or does not exist in that opset.
const Operator *operator_find(const char *domain, const char *name, int64_t opset);
// Takes a node with its inputs, and fills in its outputs.
MUST_USE bool operator_import(const Operator *row, Node *node);
// Imports `node`, with other inputs, as the operator `name` of the default domain or else of its own. The checks of
// that operator's row are left to the caller.
Value *node_delegate(Node *node, const char *name, int opset, int input_count, Value *const *inputs);

// The function of that name, with its default parameters.
MUST_USE bool node_named_activation(Node *node, const char *name, Activation *activation);
// The activations of a recurrent node: `defaults` names those of one direction, and `activations` takes those of all.
MUST_USE bool node_activations(Node *node, int direction_count, int count, const char *const *defaults,
                               Activation *activations);
