#include "ops/scalar_function.h"

static void apply_binary(Context *context, const void *opcode, Scalar *const *arguments, Scalar **results) {
  results[0] = scalar_binary(context, *(const ScalarOpcode *)opcode, arguments[0], arguments[1]);
}

ScalarFunction scalar_function_of(const ScalarOpcode *opcode) { return (ScalarFunction){apply_binary, opcode}; }
