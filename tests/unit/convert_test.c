#include "layout/notation.h"
#include "support/conversion_fixture.h"

// `make bench-conversions` runs a thousand, beside Triton's.
enum { TRIAL_COUNT = 100 };

static DeviceCounters must_convert(Context *context, const Trial *trial) {
  TrialKernel kernel = trial_compile(context, trial);
  DeviceCounters counters;
  Failure failure;
  if (!trial_run(context, &kernel, trial->type, &counters, &failure)) {
    Text text = {.arena = &context->arena};
    layout_print(&text, &trial->source);
    text_print(&text, " to ");
    layout_print(&text, &trial->target);
    fail_msg("%s from %s: %s", type_info[trial->type].spelling, text_string(&text), failure.message);
  }
  return counters;
}

static void random_conversions_place_every_element_without_a_bank_conflict(void **state) {
  int counts[CONVERSION_SHARED + 1] = {0};
  for (uint64_t seed = 0; seed < TRIAL_COUNT; seed++) {
    Trial trial = trial_random(seed);
    ConversionMethod method = trial_plan(&trial).method;
    DeviceCounters counters = must_convert(*state, &trial);
    assert_int_equal(counters.bank_conflicts, 0);
    assert_int_equal(counters.shared_accesses > 0, method == CONVERSION_SHARED);
    counts[method]++;
  }
  for (int method = CONVERSION_NONE; method <= CONVERSION_SHARED; method++) assert_true(counts[method] > 0);
}

static Trial parse_trial(Context *context, const char *source, const char *target, ElementType type) {
  return (Trial){layout_parse(&context->arena, source), layout_parse(&context->arena, target), type, 0};
}

static void bases_of_several_bits_and_types_of_few_are_converted(void **state) {
  static const char *const source = "register:[1,2,4] lane:[8,17,32,66,128] warp:[256]";
  static const char *const targets[] = {"register:[9,2,132] lane:[1,16,36,64,4] warp:[256]",
                                        "register:[257,2,68] lane:[1,24,32,4,128] warp:[8]"};
  static const ElementType types[] = {TYPE_U8, TYPE_BF16, TYPE_F64, TYPE_BOOL, TYPE_U4};
  for (int i = 0; i < (int)COUNT_OF(types); i++) {
    for (int j = 0; j < (int)COUNT_OF(targets); j++) {
      Trial trial = parse_trial(*state, source, targets[j], types[i]);
      assert_int_equal(trial_plan(&trial).method, j ? CONVERSION_SHARED : CONVERSION_SHUFFLES);
      assert_int_equal(must_convert(*state, &trial).bank_conflicts, 0);
    }
  }
}

static void a_kernel_that_misplaces_elements_is_caught(void **state) {
  Trial trial = parse_trial(*state, "register:[1] lane:[2,4,8,16,32]", "register:[2] lane:[1,4,8,16,32]", TYPE_U8);
  TrialKernel kernel = trial_compile(*state, &trial);
  kernel.output = kernel.input;
  Failure failure;
  assert_false(trial_run(*state, &kernel, trial.type, &(DeviceCounters){0}, &failure));
  assert_string_equal(failure.message, "place 1 of the output has the wrong element");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(random_conversions_place_every_element_without_a_bank_conflict),
      IR_TEST(bases_of_several_bits_and_types_of_few_are_converted),
      IR_TEST(a_kernel_that_misplaces_elements_is_caught),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
