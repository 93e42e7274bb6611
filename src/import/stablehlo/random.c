// Random bits from a state that the model passes along, and random numbers from a fixed key.
#include "ops/random.h"

#include "import/stablehlo/tables.h"

static bool import_random_bits(Operation *op) {
  enum { DEFAULT, PHILOX, THREE_FRY };
  int choice = operation_choice(op, "rng_algorithm", (const char *[]){"DEFAULT", "PHILOX", "THREE_FRY", NULL});
  Shape shape;
  // The custom call, which JAX writes for a symbolic shape, has that as an operand.
  if (op->operand_count > 1 ? !operation_known_shape(op, 1, "the output shape", &shape)
                            : !operation_static_shape(op, 1, &shape))
    return false;
  op->results[1].value =
      tensor_random_bits(op->builder, choice == THREE_FRY ? RANDOM_THREE_FRY : RANDOM_PHILOX, op->inputs[0],
                         operation_result_type(op, 1)->element, &shape, &op->results[0].value);
  return op->results[1].value;
}

static bool import_random(Operation *op) {
  Context *context = op->context;
  bool is_normal = operation_choice(op, "rng_distribution", (const char *[]){"UNIFORM", "NORMAL", NULL});
  ElementType type = op->inputs[0]->type;
  Shape shape;
  Scalar *parameters[2];
  for (int i = 0; i < 2; i++) {
    if (!check_type(op->builder, "a parameter", op->inputs[i], type) ||
        !check_extents(op->builder, "a parameter", &op->inputs[i]->shape, &(Shape){0}))
      return false;
    parameters[i] = scalar_read(context, op->inputs[i], NULL);
  }
  if (is_normal && !type_is_float(type))
    return REJECT(op->builder, "expected floats for a normal distribution, found %s", type_info[type].spelling);
  if (!operation_known_shape(op, 2, "the shape", &shape)) return false;
  Scalar *element = (is_normal ? random_normal : random_uniform)(context, random_fixed_stream(op->builder), &shape,
                                                                 parameters[0], parameters[1]);
  return operation_give(op, build_map(op->builder, &shape, element));
}

static const OpRow rows[] = {
    {"stablehlo.rng_bit_generator", 1, 2, 0, REAL_TENSORS, import_random_bits, 0},
    {"@stablehlo.dynamic_rng_bit_generator", 2, 2, 0, REAL_TENSORS, import_random_bits, 0},
    {"stablehlo.rng", 3, 1, 0, REAL_TENSORS, import_random, 0},
};

const OpTable stablehlo_random_table = {rows, COUNT_OF(rows)};
