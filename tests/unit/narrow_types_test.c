// Generated code for the types that machines lack, against the interpreter: every op on every pair of elements of up to
// a byte, and conversions at and around every tie. The unused bits of the inputs hold noise.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/builder.h"
#include "ir/interpret.h"
#include "support/jit_fixture.h"
#include "target/cpu/cpu.h"
#include "target/cpu/pipeline.h"

enum { MAX_PORTS = 64 };

typedef LIST(Bits) BitsList;

// A function whose ports are all vectors of one length.
typedef struct {
  Builder builder;
  Shape shape;
  uint64_t seed;
  void *inputs[MAX_PORTS];
} Case;

static Case case_start(Context *context, int64_t length) {
  return (Case){start_function(context), {1, {expr_constant(context, length)}}, .seed = 1};
}

static Scalar *add_input(Case *test, ElementType type, const Bits *elements) {
  Context *context = test->builder.context;
  int64_t length = test->shape.extents[0]->value;
  char *data = test->inputs[test->builder.function->inputs.count] =
      NEW_ARRAY(&context->arena, char, length *type_bytes(type));
  for (int64_t i = 0; i < length; i++) {
    Bits noisy = elements[i] | (random_bits(&test->seed) & ~type_mask(type));
    memcpy(data + i * type_bytes(type), &noisy, (size_t)type_bytes(type));
  }
  Value *input = function_add_input(context, test->builder.function, "x", type, &test->shape);
  return scalar_read(context, input, shape_variables(context, &test->shape));
}

static void add_output(Case *test, Scalar *value) {
  Context *context = test->builder.context;
  const char *name = arena_format(&context->arena, "%s<%s> of %s", scalar_info[value->opcode].spelling,
                                  type_info[value->type].spelling, type_info[value->operands[0]->type].spelling);
  function_add_output(context, test->builder.function, name, build_map(&test->builder, &test->shape, value));
}

static void compare(const Port *output, int64_t length, const char *expected, const char *found) {
  ElementType type = output->value->type;
  bool may_give_either_zero = !strncmp(output->name, "min", 3) || !strncmp(output->name, "max", 3);
  // A NaN's sign is not defined, and where it converts to a zero neither is that one's.
  may_give_either_zero |= type_info[type].encoding.style == FLOAT_FINITE && !strstr(output->name, "convert");
  for (int64_t i = 0, bytes = type_bytes(type); i < length; i++) {
    if (!memcmp(expected + i * bytes, found + i * bytes, (size_t)bytes)) continue;
    Bits wanted = bits_load(type, expected, i), got = bits_load(type, found, i);
    double a = bits_to_double(type, wanted), b = bits_to_double(type, got);
    if ((isnan(a) && isnan(b)) || (type_is_float(type) && may_give_either_zero && a == 0 && b == 0)) continue;
    fail_msg("%s: element %" PRId64 " is 0x%" PRIx64 ", not 0x%" PRIx64, output->name, i, got, wanted);
  }
}

static void case_check(Case *test) {
  Context *context = test->builder.context, own = {0};
  Function *function = test->builder.function;
  int64_t length = test->shape.extents[0]->value;
  void *expected[MAX_PORTS];
  FOR_EACH (output, function->outputs)
    expected[output_index] = NEW_ARRAY(&context->arena, char, length *type_bytes(output.value->type));
  assert_true(interpret_function(&own, function, (const void *const *)test->inputs, expected, NULL));
  context_release(&own);
  Cpu cpu;
  assert_true(cpu_find(context, NULL, NULL, &cpu) && pipeline_run(context, function, &cpu.machine, cpu_pipeline, NULL));
  Loaded *loaded = load_function(context, function);
  for (int i = 0; i < function->inputs.count; i++) {
    loaded->workspace->shapes[i] = (TensorShape){1, &length};
    loaded->workspace->inputs[i] = test->inputs[i];
  }
  FOR_EACH (output, function->outputs)
    loaded->workspace->outputs[output_index] = NEW_ARRAY(&context->arena, char, length *type_bytes(output.value->type));
  assert_true(loaded_run(loaded));
  FOR_EACH (output, function->outputs)
    compare(&output, length, expected[output_index], loaded->workspace->outputs[output_index]);
  context_release(context);
}

// Element `number` of 256 for an i48: small ones, and those around its limits.
static Bits sample(ElementType type, int64_t number) {
  return (type == TYPE_I48 ? (Bits)(number / 2 - 64) + ((Bits)(number % 2) << 47) : (Bits)number) & type_mask(type);
}

static void check_ops(Context *context, ElementType type, bool is_thorough) {
  int64_t count = type == TYPE_I48 ? 256 : (int64_t)type_mask(type) + 1;
  Case test = case_start(context, count * count);
  Bits *pairs = NEW_ARRAY(&context->arena, Bits, 2 * count * count);
  for (int64_t i = 0; i < count * count; i++) {
    pairs[i] = sample(type, i / count);
    pairs[count * count + i] = sample(type, i % count);
  }
  Scalar *x = add_input(&test, type, pairs), *operands[] = {x, add_input(&test, type, pairs + count * count), x};
  for (ScalarOpcode opcode = SCALAR_NEGATE; opcode <= SCALAR_FMA; opcode++) {
    unsigned traits = scalar_info[opcode].traits;
    if (opcode == SCALAR_SELECT || opcode == SCALAR_QUICK_EXP2 || opcode == SCALAR_QUICK_DIVIDE ||
        !scalar_accepts(opcode, type) || (!is_thorough && opcode != SCALAR_DIVIDE))
      continue;
    add_output(&test, scalar_apply(context, opcode, traits & COMPARISON ? TYPE_BOOL : type, operands));
  }
  case_check(&test);
}

// Floats share their ops' code, so one with each kind of special value stands for the others.
static void ops_agree_on_every_pair(void **state) {
  for (ElementType type = TYPE_I2; type < TYPE_COUNT; type++)
    check_ops(*state, type, !type_is_float(type) || type == TYPE_F8E4M3 || type == TYPE_F4E2M1FN);
}

static void conversions_from_every_element_agree(void **state) {
  static const ElementType targets[] = {TYPE_BOOL, TYPE_I4, TYPE_I32, TYPE_U64, TYPE_F32, TYPE_F8E5M2FNUZ};
  Context *context = *state;
  for (ElementType type = TYPE_I2; type < TYPE_COUNT; type++) {
    Bits elements[257];  // A vector loop and a tail.
    Case test = case_start(context, COUNT_OF(elements));
    for (int i = 0; i < COUNT_OF(elements); i++) elements[i] = sample(type, i);
    Scalar *x = add_input(&test, type, elements);
    for (int i = 0; i < COUNT_OF(targets); i++)
      if (targets[i] != type) add_output(&test, scalar_convert(context, targets[i], x));
    add_output(&test, scalar_bitcast(context, type == TYPE_I48 ? TYPE_F64 : TYPE_U8, x));
    case_check(&test);
  }
}

// The ties of every narrow type are among the numbers of 9 significant bits, as are 0, the infinities and NaNs.
static Bits near_tie(ElementType type, int64_t number) {
  double tie = bits_to_double(TYPE_F32, (Bits)(number / 3) << 15);
  return (bits_from_double(type, tie) + (Bits)(number % 3 - 1)) & type_mask(type);
}

static void conversions_round_once_at_every_tie(void **state) {
  enum { COUNT = 3 << 17 };
  static const ElementType sources[] = {TYPE_F32, TYPE_F64, TYPE_I64};
  Context *context = *state;
  for (int i = 0; i < COUNT_OF(sources); i++) {
    Case test = case_start(context, COUNT);
    Bits *elements = NEW_ARRAY(&context->arena, Bits, COUNT);
    for (int j = 0; j < COUNT; j++) elements[j] = near_tie(sources[i], j);
    Scalar *x = add_input(&test, sources[i], elements);
    add_output(&test, scalar_convert(context, TYPE_BF16, x));
    for (ElementType type = TYPE_I2; type < TYPE_COUNT; type++) add_output(&test, scalar_convert(context, type, x));
    case_check(&test);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(ops_agree_on_every_pair),
      IR_TEST(conversions_from_every_element_agree),
      IR_TEST(conversions_round_once_at_every_tie),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
