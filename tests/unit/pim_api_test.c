// What only a C caller of the PIM target can do or get wrong. The rest is tested from Python.
#include <stdlib.h>

#include "support/status_fixture.h"
#include "tegula/pim.h"

static const char product[] =
    "func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {\n"
    "  %w = stablehlo.constant dense<[[10.0], [100.0]]> : tensor<2x1xf32>\n"
    "  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]\n"
    "      : (tensor<1x2xf32>, tensor<2x1xf32>) -> tensor<1x1xf32>\n"
    "  return %y : tensor<1x1xf32>\n"
    "}\n";
static const tegula_source source = {.bytes = product, .byte_count = sizeof product - 1};

static void samples_go_to_the_callers_memory_if_it_has_room(void **state) {
  (void)state;
  tegula_model *model;
  assert_null(tegula_model_open(&source, &(tegula_options){.target = "pim"}, &model));
  assert_int_equal(tegula_model_describe(model)->pim->core_count, 64);
  float samples[] = {1, 2, 3, 4}, results[2] = {0};
  tegula_tensor input = {"arg0", TEGULA_F32, 2, {2, 2}, samples, sizeof samples};
  tegula_tensor output = {.name = "result0", .data = results, .bytes = sizeof(float)};
  expect_status(tegula_model_run(model, &input, 1, &output, 1), TEGULA_BAD_DATA, "expected room for 8 bytes");
  assert_int_equal(output.rank, 0);
  output.bytes = sizeof results;
  assert_null(tegula_model_run(model, &input, 1, &output, 1));
  assert_true(output.dims[0] == 2 && results[0] == 210 && results[1] == 430);
  input.dims[0] = INT64_MAX;
  expect_status(tegula_model_run(model, &input, 1, &output, 1), TEGULA_BAD_DATA, "bytes of data, found 16");
  tegula_model_destroy(model);
}

static void another_target_neither_reads_pim_options_nor_has_a_program(void **state) {
  (void)state;
  tegula_options options = {.target = "pim", .pim = &(tegula_pim_options){.chip.core_count = -1}};
  tegula_model *model;
  expect_status(tegula_model_open(&source, &options, &model), TEGULA_BAD_ARGUMENT, "positive");
  options.target = "reference";
  assert_null(tegula_model_open(&source, &options, &model));
  assert_null(tegula_model_describe(model)->pim);
  tegula_pim_figures figures;
  expect_status(tegula_pim_measure(model, &figures, NULL), TEGULA_BAD_ARGUMENT, "found reference");
  expect_status(tegula_pim_save(model, "program", TEGULA_PIM_BINARY), TEGULA_BAD_ARGUMENT, "found reference");
  expect_status(tegula_pim_run_quantized(NULL, NULL, 0, NULL, 0, NULL, 0), TEGULA_BAD_ARGUMENT, "found NULL");
  tegula_model_destroy(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(samples_go_to_the_callers_memory_if_it_has_room),
      cmocka_unit_test(another_target_neither_reads_pim_options_nor_has_a_program),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
