// The part of the interpreter that evaluates scalars: a DAG is flattened once into a list of steps, operands first.
#pragma once

#include "ir/op.h"

typedef struct {
  const Value *value;
  char *data;  // NULL while the tensor is not live.
  bool owns_data;
  int64_t extents[MAX_RANK];
  size_t bytes, capacity;
} Tensor;

// The state of one run.
typedef struct {
  Context *context;
  int64_t *symbols;
  int64_t variables[MAX_VARIABLES];
  Bits *accumulators;
  Map tensors_by_value;
  LIST(Tensor *) tensors;
  const bool *cancel;
  bool *lacks_memory;
} Interpreter;

Tensor *tensor_of(Interpreter *interpreter, const Value *value);

typedef struct Program Program;
typedef struct Step Step;

Program *program_create(Interpreter *interpreter, const Op *op, int lane_count);
// These add what is missing of a DAG to the program and give its last step. The step of an expression gives an i64.
Step *program_add_scalar(Program *program, const Scalar *scalar);
Step *program_add_expr(Program *program, const Expr *expr);
// Gives the row-major offset of `indices`.
Step *program_add_offset(Program *program, const Value *tensor, Expr *const *indices);

#define ALL_VARIABLES (~(VariableSet)0)

// Recomputes the steps that use an accumulator or a `changed` variable; given ALL_VARIABLES, every step.
void program_run(Program *program, VariableSet changed);
// Fails if the result came from an access outside a tensor. On the unused side of a guard, such an access is no error.
MUST_USE bool program_result(Program *program, const Step *step, int lane, Bits *result);
