// The constructors' folding must not change what a scalar computes. Random DAGs over constants, indices and reads are
// built and interpreted, and compared with applying the evaluator to each op as it was asked for.
#include <inttypes.h>
#include <math.h>

#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/interpret.h"
#include "ir/print.h"
#include "support/ir_fixture.h"

enum { POINT_COUNT = 12, NODE_COUNT = 40, TRIAL_COUNT = 3000 };

typedef struct {
  Scalar *scalar;
  Bits values[POINT_COUNT];
} Sample;

typedef struct {
  Context *context;
  uint64_t seed;
  Function *function;
  Shape shape;
  ElementType types[3];
  LIST(Sample) samples;
  LIST(const void *) inputs;
} Trial;

static Bits random_element(Trial *trial, ElementType type) {
  static const double notable[] = {0, -0.0, 1, -1, 2, 3, 4, -5, 0.5, 100, 127, 255, INFINITY, -INFINITY, NAN};
  return bits_from_double(type, notable[random_between(&trial->seed, 0, COUNT_OF(notable) - 1)]);
}

static Sample constant_sample(Trial *trial, ElementType type) {
  Sample sample = {.scalar = scalar_bits(trial->context, type, random_element(trial, type))};
  for (int point = 0; point < POINT_COUNT; point++) sample.values[point] = sample.scalar->bits;
  return sample;
}

static Sample read_sample(Trial *trial, ElementType type) {
  Context *context = trial->context;
  Value *input = function_add_input(context, trial->function, "x", type, &trial->shape);
  Sample sample = {.scalar = scalar_read(context, input, shape_variables(context, &trial->shape))};
  void *data = NEW_ARRAY(&context->arena, Bits, POINT_COUNT);
  for (int point = 0; point < POINT_COUNT; point++)
    bits_store(type, data, point, sample.values[point] = random_element(trial, type));
  LIST_PUSH(&context->arena, &trial->inputs, data);
  return sample;
}

static Sample apply(Trial *trial, ScalarOpcode opcode, ElementType type, const Sample *operands) {
  int count = scalar_info[opcode].operand_count;
  Scalar *scalars[] = {operands[0].scalar, operands[1].scalar, operands[2].scalar};
  Sample sample = {.scalar = scalar_apply(trial->context, opcode, type, scalars)};
  for (int point = 0; point < POINT_COUNT; point++) {
    Bits values[] = {operands[0].values[point], operands[1].values[point], operands[2].values[point]};
    sample.values[point] = scalar_evaluate(opcode, type, scalars[count - 1]->type, values);
  }
  return sample;
}

static Sample index_sample(Trial *trial, ElementType type) {
  Sample operands[3] = {{.scalar = scalar_index(trial->context, *shape_variables(trial->context, &trial->shape))}};
  for (int point = 0; point < POINT_COUNT; point++) operands[0].values[point] = (Bits)point;
  return apply(trial, SCALAR_CONVERT, type, operands);
}

static Sample random_operand(Trial *trial, ElementType type) {
  int64_t choice = random_between(&trial->seed, 0, 9);
  for (int attempt = 0; choice > 3 && trial->samples.count && attempt < 8; attempt++) {
    Sample earlier = trial->samples.items[random_between(&trial->seed, 0, trial->samples.count - 1)];
    if (earlier.scalar->type == type) return earlier;
  }
  return choice == 0 ? read_sample(trial, type) : choice < 3 ? constant_sample(trial, type) : index_sample(trial, type);
}

static bool is_nan(ElementType type, Bits bits) { return type_is_float(type) && isnan(bits_to_double(type, bits)); }

static void add_random_node(Trial *trial) {
  ScalarOpcode opcode = (ScalarOpcode)random_between(&trial->seed, SCALAR_CONVERT, SCALAR_FMA);
  ElementType operand_type = trial->types[random_between(&trial->seed, 0, 2)], type = operand_type;
  if (!scalar_accepts(opcode, operand_type)) opcode = SCALAR_CONVERT;
  if (opcode == SCALAR_CONVERT || opcode == SCALAR_BITCAST) type = trial->types[random_between(&trial->seed, 0, 2)];
  if (scalar_info[opcode].traits & COMPARISON) type = TYPE_BOOL;
  // The bits of a NaN are not defined, so floats are not cast to integers.
  if (opcode == SCALAR_BITCAST &&
      (type == TYPE_BOOL || type_is_float(operand_type) || type_bytes(type) != type_bytes(operand_type)))
    opcode = SCALAR_CONVERT;
  Sample operands[3] = {0};
  for (int i = 0; i < scalar_info[opcode].operand_count; i++)
    operands[i] = random_operand(trial, opcode == SCALAR_SELECT && i == 0 ? TYPE_BOOL : operand_type);
  Sample sample = apply(trial, opcode, type, operands);
  // These may give either zero, and adding +0 settles which.
  if (type_is_float(type) && (opcode == SCALAR_MIN || opcode == SCALAR_MAX))
    sample = apply(trial, SCALAR_ADD, type, (Sample[3]){sample, {.scalar = scalar_bits(trial->context, type, 0)}});
  LIST_PUSH(&trial->context->arena, &trial->samples, sample);
}

static void check_samples(Trial *trial) {
  Context *context = trial->context, run = {0};
  Builder builder = {context, trial->function, &trial->function->body, NULL};
  void *outputs[NODE_COUNT];
  FOR_EACH (sample, trial->samples) {
    function_add_output(context, trial->function, "y", build_map(&builder, &trial->shape, sample.scalar));
    outputs[sample_index] = NEW_ARRAY(&context->arena, Bits, POINT_COUNT);
  }
  assert_true(interpret_function(&run, trial->function, trial->inputs.items, outputs, NULL));
  context_release(&run);
  FOR_EACH (sample, trial->samples) {
    ElementType type = sample.scalar->type;
    for (int point = 0; point < POINT_COUNT; point++) {
      Bits expected = sample.values[point], found = bits_load(type, outputs[sample_index], point);
      if (found == expected || (is_nan(type, found) && is_nan(type, expected))) continue;
      Text text = {.arena = &context->arena};
      print_op(&text, context, trial->function->body.items[sample_index]);
      fail_msg("trial %d: element %d is 0x%" PRIx64 ", not 0x%" PRIx64 ", in\n%s", (int)(trial->seed >> 32), point,
               found, expected, text_string(&text));
    }
  }
}

static void check_text(Trial *trial) {
  Context other = {0};
  const char *text = function_text(trial->context, trial->function);
  assert_string_equal(function_text(&other, must_parse(&other, text)), text);
  context_release(&other);
}

static void folding_keeps_values_and_the_result_round_trips(void **state) {
  Context *context = *state;
  for (uint64_t number = 0; number < TRIAL_COUNT; number++) {
    Trial trial = {context, number << 32, function_create(context),
                   .shape = {1, {expr_constant(context, POINT_COUNT)}}};
    for (int i = 0; i < COUNT_OF(trial.types); i++)
      trial.types[i] = (ElementType)random_between(&trial.seed, 0, TYPE_COUNT - 1);
    for (int i = 0; i < NODE_COUNT; i++) add_random_node(&trial);
    check_samples(&trial);
    if (number % 8 == 0) check_text(&trial);
    context_release(context);
  }
}

static int64_t evaluate_i8(ScalarOpcode opcode, int64_t left, int64_t right) {
  Bits operands[] = {bits_from_integer(TYPE_I8, left), bits_from_integer(TYPE_I8, right), 0};
  return bits_to_integer(TYPE_I8, scalar_evaluate(opcode, TYPE_I8, TYPE_I8, operands));
}

static void integer_ops_are_defined_everywhere(void **state) {
  (void)state;
  assert_int_equal(evaluate_i8(SCALAR_DIVIDE, -7, 2), -3);
  assert_int_equal(evaluate_i8(SCALAR_DIVIDE, 7, 0), -1);
  assert_int_equal(evaluate_i8(SCALAR_DIVIDE, -128, -1), -128);
  assert_int_equal(evaluate_i8(SCALAR_REMAINDER, -7, 2), -1);
  assert_int_equal(evaluate_i8(SCALAR_REMAINDER, 7, 0), 7);
  assert_int_equal(evaluate_i8(SCALAR_SHIFT_LEFT, 1, 8), 0);
  assert_int_equal(evaluate_i8(SCALAR_SHIFT_RIGHT, -8, 2), -2);
  assert_int_equal(evaluate_i8(SCALAR_SHIFT_RIGHT, -8, -1), -1);
  assert_int_equal(evaluate_i8(SCALAR_ADD, 127, 1), -128);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(folding_keeps_values_and_the_result_round_trips),
      cmocka_unit_test(integer_ops_are_defined_everywhere),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
