#include <string.h>

#include "support/files_fixture.h"
#include "support/pim_sample.h"

static void write_text(const char *path, const char *text) { write_whole_file(path, text, strlen(text)); }

static void write_chip(Context *context, const Chip *chip) {
  ChipTexts texts = chip_print(context, chip, false, "network.json");
  write_text("chip.json", texts.configuration);
  write_text("network.json", texts.network);
}

static Chip must_load(Context *context, ChipOverrides overrides) {
  Chip chip;
  if (!chip_load(context, "./chip.json", overrides, &chip)) fail_msg("%s", context->error);
  return chip;
}

static void the_built_in_chip_has_the_published_pass_time_and_a_mesh(void **state) {
  Chip chip = built_in_chip_with(*state, (ChipOverrides){0});
  assert_true(chip_crossbar_time(&chip, 8) == 5168);
  assert_true(chip_network_time(&chip, 0, 1, 8) == 4);
  assert_true(chip_network_time(&chip, 0, 63, 9) == 2 * 30);
  assert_true(chip_network_time(&chip, 5, GLOBAL_MEMORY, 1) == 15);
  assert_true(chip.global.size_bytes == INT64_MAX);
}

static void absent_keys_take_their_defaults_in_a_file_from_windows(void **state) {
  enter_temporary_folder(*state);
  write_text("chip.json",
             "\xEF\xBB\xBF{\r\n\"chip_config\": {\"core_cnt\": 6.0,\r\n"
             "\"core_config\": {\"controller_static_power\": 3, \"scalar_dynamic_power\": 0.25}}}\r\n");
  Chip chip = must_load(*state, (ChipOverrides){0});
  assert_int_equal(chip.mesh_rows, 2);
  assert_int_equal(chip.mesh_columns, 3);
  assert_int_equal(chip.cell_bits, 2);
  assert_int_equal(chip.local.size_bytes, 1 << 20);
  assert_true(chip.converters.period == 0.78125 && chip.vector_step_time == 8);
  assert_true(chip.power.scalar.dynamic_power == 0.25);
}

static void a_chip_survives_being_written_and_read(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  Chip chip = built_in_chip_with(context, (ChipOverrides){.core_count = 2});
  chip.route_times = (const double[]){0, 1, 2, 3, 0, 4.1, 5, 6, 0};
  chip.global.size_bytes = INT64_C(1) << 40;
  chip.power.vector_read_energy = 0.1;
  write_chip(context, &chip);
  Chip read = must_load(context, (ChipOverrides){0});
  assert_memory_equal(read.route_times, chip.route_times, 9 * sizeof(double));
  assert_true(read.global.size_bytes == chip.global.size_bytes && read.power.vector_read_energy == 0.1);
  assert_string_equal(chip_print(context, &read, false, "network.json").configuration,
                      read_whole_file(context, "chip.json", NULL));
  assert_non_null(strstr(read_whole_file(context, "network.json", NULL), "\"0\":{\"-10\":3,"));
  assert_non_null(strstr(chip_print(context, &read, true, "").configuration, "\"sim_mode\": 0"));
}

static void overrides_derive_the_converters_the_mesh_and_its_table(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  Chip chip = built_in_chip_with(context, (ChipOverrides){.core_count = 2});
  chip.converters.dac_count = 32;
  chip.route_times = (const double[]){0, 20, 20, 20, 0, 10, 20, 12, 0};
  write_chip(context, &chip);
  chip = must_load(context, (ChipOverrides){12, 5, 256, 64});
  assert_int_equal(chip.converters.dac_count, 64);
  assert_int_equal(chip.crossbars_per_core, 5);
  assert_int_equal(chip.mesh_columns, 4);
  assert_true(chip_network_time(&chip, 11, 0, 1) == 30 && chip_network_time(&chip, GLOBAL_MEMORY, 11, 1) == 20);
  assert_true(chip.route_energies[chip_route(&chip, 3, 7)] == 46);
  assert_false(chip_load(context, NULL, (ChipOverrides){.core_count = 5000}, &chip));
  expect_error(context, "expected 1 to 1024 cores, found 5000");
}

static void a_misspelt_or_inconsistent_chip_is_refused(void **state) {
  static const char *const cases[][4] = {
      {"chip.json", "xbar_size", "xbarsize",
       "chip.json: chip_config.core_config.matrix_config: unknown key \"xbarsize\"; the nearest known here is "
       "\"xbar_size\""},
      {"chip.json", "\"core_cnt\": 4", "\"core_cnt\": 5", "expected a mesh of core_cnt = 5 cores, found 2 x 2"},
      {"chip.json", "\"core_cnt\": 4", "\"core_cnt\": \"4\"", "expected a whole number from 1 to 1024, found \"4\""},
      {"chip.json", "\"rob_size\": 1", "\"rob_size\": 0", "rob_size: expected a whole number from 1 to 4096, found 0"},
      {"chip.json", "\"rob_size\": 1", "\"rob_size\": 1.5", "found 1.5"},
      {"chip.json", "\"rob_size\": 1", "\"rob_size\": 1, \"rob_size\": 2", "duplicate object key"},
      {"chip.json", "\"rob_size\": 1,", "\"rob_size\": 1, // in order", "near '/'; JSON has no comments"},
      {"chip.json", "\"report_verbose_level\": 1", "\"report_verbose_level\": 1,", "no comma after the last item"},
      {"chip.json", "{", "```json\n{", "remove the code fence around it"},
      {"chip.json", "128,", "", "xbar_size: expected an array of length 2, found an array of length 1"},
      {"chip.json", "-10", "-3", "expected the chip's -3 in core_config too, found -10"},
      {"chip.json", "\"dac_count\": 128", "\"dac_count\": 129", "at most a crossbar's 128 rows, found 129"},
      {"chip.json", "\"adc_count\": 2", "\"adc_count\": 256", "at most a crossbar's 128 columns, found 256"},
      {"chip.json", "network.json", "lost.json", "cannot read network file \"lost.json\""},
      {"network.json", "\"1\":4,", "", "latency: no entry from node 0 to node 1"},
      {"network.json", "\"1\":4,", "\"1\":-4,", "latency.0.1: expected a number from 0"},
      {"network.json", "energy", "enrgy", "the nearest known here is \"energy\""},
  };
  Context *context = *state;
  enter_temporary_folder(context);
  Chip chip = built_in_chip_with(context, (ChipOverrides){.core_count = 4}), read;
  for (int i = 0; i < COUNT_OF(cases); i++) {
    write_chip(context, &chip);
    edit_file(context, cases[i][0], cases[i][1], cases[i][2]);
    assert_false(chip_load(context, "chip.json", (ChipOverrides){0}, &read));
    expect_error_with(context, cases[i][3]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(the_built_in_chip_has_the_published_pass_time_and_a_mesh),
      IR_TEST(absent_keys_take_their_defaults_in_a_file_from_windows),
      IR_TEST(a_chip_survives_being_written_and_read),
      IR_TEST(overrides_derive_the_converters_the_mesh_and_its_table),
      IR_TEST(a_misspelt_or_inconsistent_chip_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
