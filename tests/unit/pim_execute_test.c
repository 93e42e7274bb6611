#include <math.h>

#include "support/pim_sketch.h"
#include "target/pim/simulate/check.h"
#include "target/pim/simulate/execute.h"

// The input is at address 0 of global memory and of core 0.
enum { RESULT = 1000, OUTPUT = 8000, MOST_VALUES = 16 };

static Sketch load_input(Context *context, int core_count, int count, double scale) {
  Sketch sketch = sketch_start(context, core_count);
  sketch_quantity(&sketch, (Quantity){"input", scale, false});
  LIST_PUSH(&context->arena, &sketch.program.inputs, sketch_port(&sketch, 0, count, false));
  sketch_operation(&sketch, 0, PIM_LD, 0, 0, 0, count);
  return sketch;
}

static void store_output(Sketch *sketch, int core, int address, int count, bool is_reversed) {
  LIST_PUSH(&sketch->context->arena, &sketch->program.outputs, sketch_port(sketch, OUTPUT, count, is_reversed));
  sketch_operation(sketch, core, PIM_ST, OUTPUT, address, 0, count);
}

#define FLOATS(...) ((const float[MOST_VALUES]){__VA_ARGS__})
#define SAMPLES(count, values) (&(Samples){count, (const float *[]){values}})

static void expect_outputs(Sketch *sketch, const Samples *samples, const Samples *calibration, const float *expected) {
  float found[MOST_VALUES] = {0};
  if (!pim_check(sketch->context, &sketch->program, &sketch->chip) ||
      !pim_execute(sketch->context, &sketch->program, &sketch->chip, *samples, calibration, (float *[]){found}))
    fail_msg("%s", sketch->context->error);
  for (int i = 0; i < MOST_VALUES && i < samples->count * sketch->program.outputs.items[0].extents[0]; i++) {
    if (!(fabsf(found[i] - expected[i]) <= 1e-5F))
      fail_msg("element %d: expected %g, found %g", i, expected[i], found[i]);
  }
}

static void each_vector_instruction_has_its_meaning(void **state) {
  static const struct {
    PimOpcode code;
    int rs2, count;
    float expected[MOST_VALUES];
  } cases[] = {{PIM_VVADD, 2, 2, {5, -1}},
               {PIM_VVSUB, 2, 2, {1, 0}},
               {PIM_VVMUL, 2, 2, {6, 0.25F}},
               {PIM_VVDMUL, 2, 1, {6.25F}},
               {PIM_VVMAX, 1, 2, {3, 2}},
               {PIM_VVSLL, 2, 2, {12, -0.353553F}},
               {PIM_VVSRA, 2, 2, {0.75F, -0.707107F}},
               {PIM_VAVG, 2, 1, {2.5F}},
               {PIM_VRELU, 0, 2, {3, 0}},
               {PIM_VTANH, 0, 2, {0.995055F, -0.462117F}},
               {PIM_VSIGM, 0, 2, {0.952574F, 0.377541F}},
               {PIM_VMV, 2, 2, {3, 2}},
               {PIM_VRSU, 1, 2, {1, -0.5F}},
               {PIM_VRSL, 1, 2, {3, 1}},
               {PIM_LMV, 0, 2, {3, -0.5F}},
               {PIM_LLDI, 254, 2, {-2, -2}}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Sketch sketch = load_input(*state, 1, 4, 0);
    sketch_operation(&sketch, 0, cases[i].code, RESULT, 0, cases[i].rs2, 2);
    store_output(&sketch, 0, RESULT, cases[i].count, false);
    expect_outputs(&sketch, SAMPLES(1, FLOATS(3, -0.5F, 2, -0.5F)), NULL, cases[i].expected);
  }
}

static void scalars_and_offsets_make_addresses(void **state) {
  Sketch sketch = load_input(*state, 1, 4, 0);
  static const Instruction instructions[] = {{.code = PIM_SLDI, .rd = 8, .a = 5},
                                             {.code = PIM_SMULI, .rd = 9, .rs1 = 8, .a = 40},
                                             {.code = PIM_SMUL, .rd = 9, .rs1 = 9, .a = 8},  // RESULT
                                             {.code = PIM_SADDI, .rd = 10, .rs1 = 8, .a = -2},
                                             {.code = PIM_SADD, .rd = 11, .rs1 = 10, .a = 10},
                                             {.code = PIM_SSUB, .rd = 11, .rs1 = 11, .a = 8},  // 1
                                             {.code = PIM_VVSUB, .rd = 9, .rs1 = 11, .a = 11, .b = 4, .c = 1, .d = 2}};
  for (int i = 0; i < COUNT_OF(instructions); i++) sketch_instruction(&sketch, 0, instructions[i]);
  store_output(&sketch, 0, RESULT, 2, false);
  expect_outputs(&sketch, SAMPLES(1, FLOATS(1, 2, 4, 8)), NULL, FLOATS(-2, -4));
}

static void a_product_reads_its_rows_and_writes_its_group(void **state) {
  Sketch sketch = load_input(*state, 1, 2, 0);
  sketch_widths(&sketch, 0, 8, 32);
  sketch_operation(&sketch, 0, PIM_LLDI, 2, 0, 0, sketch.chip.crossbar_rows - 2);
  sketch_product(&sketch, 0, RESULT, 0, (Matrix){2, 5, FLOATS(1, 2, 3, 4, 5, 100, 200, 300, 400, 500)});
  sketch_widths(&sketch, 0, 32, 8);
  sketch_operation(&sketch, 0, PIM_VRSU, 0, RESULT, 127, 128);
  store_output(&sketch, 0, 0, 6, true);
  expect_outputs(&sketch, SAMPLES(2, FLOATS(1, 2, 0.5F, 0)), NULL,
                 FLOATS(0, 1005, 804, 603, 402, 201, 0, 2.5F, 2, 1.5F, 1, 0.5F));
}

static void a_product_needs_every_row_of_its_input_written(void **state) {
  Sketch sketch = load_input(*state, 1, 2, 0);
  sketch_product(&sketch, 0, RESULT, 0, (Matrix){2, 1, FLOATS(1, 2)});
  store_output(&sketch, 0, RESULT, 1, false);
  assert_false(pim_check(sketch.context, &sketch.program, &sketch.chip));
  expect_error_with(sketch.context, "reads local address 2 before anything has written it");
}

static void samples_in_flight_keep_apart(void **state) {
  Sketch sketch = load_input(*state, 2, 2, 0);
  sketch.program.repeats = true;
  sketch_message(&sketch, 0, PIM_SEND, 1, 0, 2);
  sketch_message(&sketch, 1, PIM_RECV, 0, RESULT, 2);
  sketch_operation(&sketch, 1, PIM_LD, 0, 0, 0, 2);
  sketch_operation(&sketch, 1, PIM_VVMUL, RESULT, RESULT, 0, 2);
  store_output(&sketch, 1, RESULT, 2, false);
  expect_outputs(&sketch, SAMPLES(4, FLOATS(1, 2, 3, 4, 5, 6, 7, 8)), NULL, FLOATS(1, 4, 9, 16, 25, 36, 49, 64));
}

static void the_host_applies_its_operation_to_each_run(void **state) {
  Sketch sketch = load_input(*state, 1, 4, 0);
  store_output(&sketch, 0, 0, 4, false);
  PimPort *output = sketch.program.outputs.items;
  output->host_length = 2;
  output->host = HOST_SOFTMAX;
  expect_outputs(&sketch, SAMPLES(1, FLOATS(500, 500, 0, logf(3))), NULL, FLOATS(0.5F, 0.5F, 0.25F, 0.75F));
  output->host = HOST_LOG_SOFTMAX;
  expect_outputs(&sketch, SAMPLES(1, FLOATS(0, -500, 1, 1)), NULL, FLOATS(0, -500, -logf(2), -logf(2)));
}

static void results_round_to_even_and_saturate(void **state) {
  Sketch sketch = load_input(*state, 1, 6, 1);
  sketch_quantity(&sketch, (Quantity){"copy", 2, false});
  sketch_operation(&sketch, 0, PIM_VVMAX, RESULT, 0, 0, 6);
  store_output(&sketch, 0, RESULT, 6, false);
  const Samples *calibration = SAMPLES(1, FLOATS(-1, 1, 0, 0, 0, 0));
  expect_outputs(&sketch, SAMPLES(1, FLOATS(1, 3, -5, 2.5F, 1000, -1000)), calibration, FLOATS(0, 4, -4, 2, 128, -128));
}

static void a_given_step_gets_a_zero_point_only_if_it_needs_one(void **state) {
  Sketch sketch = load_input(*state, 1, 2, 1);
  store_output(&sketch, 0, 0, 2, false);
  const Samples *extremes = SAMPLES(1, FLOATS(-1000, 1000));
  expect_outputs(&sketch, extremes, SAMPLES(1, FLOATS(0, 127)), FLOATS(-128, 127));
  expect_outputs(&sketch, extremes, SAMPLES(1, FLOATS(0, 128)), FLOATS(0, 255));
  expect_outputs(&sketch, extremes, SAMPLES(1, FLOATS(-55, 200)), FLOATS(-55, 200));
}

static void a_calibrated_range_is_unsigned_if_it_can_be(void **state) {
  Sketch sketch = load_input(*state, 1, 3, 0);
  store_output(&sketch, 0, 0, 3, false);
  const Samples *samples = SAMPLES(1, FLOATS(-1000, 1000, 3.2F));
  expect_outputs(&sketch, samples, SAMPLES(1, FLOATS(0, 255, 1)), FLOATS(0, 255, 3));
  expect_outputs(&sketch, samples, SAMPLES(1, FLOATS(-1, 254, 1)), FLOATS(-256, 254, 4));
}

static void a_range_calibrated_on_zeros_reaches_one(void **state) {
  Sketch sketch = load_input(*state, 1, 3, 0);
  store_output(&sketch, 0, 0, 3, false);
  expect_outputs(&sketch, SAMPLES(1, FLOATS(-2, 2, 0.2F)), SAMPLES(1, FLOATS(0, -0.0F, 0)), FLOATS(0, 1, 0.2F));
}

static void calibration_clips_a_rare_outlier(void **state) {
  enum { COUNT = 1 << 16 };
  Sketch sketch = load_input(*state, 1, 1, 0);
  sketch.program.repeats = true;
  store_output(&sketch, 0, 0, 1, false);
  float *values = NEW_ARRAY(&sketch.context->arena, float, COUNT), clipped;
  for (int i = 0; i < COUNT; i++) values[i] = i ? (float)(i % 100) - 50 : 1000;
  assert_true(pim_execute(*state, &sketch.program, &sketch.chip, *SAMPLES(1, values), SAMPLES(COUNT, values),
                          (float *[]){&clipped}));
  assert_in_range(clipped, 700, 800);  // (1000 - c)^2 + COUNT * (c / 127)^2 / 12 is least at c = 747.
}

static void each_column_of_weights_has_its_own_step(void **state) {
  Sketch sketch = load_input(*state, 1, 2, 1);
  sketch.program.widths.weights = 3;
  sketch_quantity(&sketch, (Quantity){"product", 0.5, false});
  sketch_operation(&sketch, 0, PIM_LLDI, 2, 0, 0, sketch.chip.crossbar_rows - 2);
  sketch_product(&sketch, 0, RESULT, 0, (Matrix){2, 2, FLOATS(3, -30, 1.4F, 16)});
  store_output(&sketch, 0, RESULT, 2, false);
  const Samples *samples = SAMPLES(1, FLOATS(0, 1));
  expect_outputs(&sketch, samples, samples, FLOATS(1, 20));
}

static void a_constant_is_rounded_within_its_own_range(void **state) {
  Sketch sketch = load_input(*state, 1, 1, 0);
  sketch_quantity(&sketch, (Quantity){"bias", 0, true});
  ConstantBlock block = {100, 2, 8, sketch.program.quantities.count - 1, FLOATS(1270, 14)};
  LIST_PUSH(&sketch.context->arena, &sketch.program.constants, block);
  sketch_operation(&sketch, 0, PIM_LD, RESULT, 100, 0, 2);
  store_output(&sketch, 0, RESULT, 2, false);
  const Samples *samples = SAMPLES(1, FLOATS(0));
  expect_outputs(&sketch, samples, NULL, block.values);
  expect_outputs(&sketch, samples, samples, FLOATS(1270, 10));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(each_vector_instruction_has_its_meaning),
      IR_TEST(scalars_and_offsets_make_addresses),
      IR_TEST(a_product_reads_its_rows_and_writes_its_group),
      IR_TEST(a_product_needs_every_row_of_its_input_written),
      IR_TEST(samples_in_flight_keep_apart),
      IR_TEST(the_host_applies_its_operation_to_each_run),
      IR_TEST(results_round_to_even_and_saturate),
      IR_TEST(a_given_step_gets_a_zero_point_only_if_it_needs_one),
      IR_TEST(a_calibrated_range_is_unsigned_if_it_can_be),
      IR_TEST(a_range_calibrated_on_zeros_reaches_one),
      IR_TEST(calibration_clips_a_rare_outlier),
      IR_TEST(each_column_of_weights_has_its_own_step),
      IR_TEST(a_constant_is_rounded_within_its_own_range),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
