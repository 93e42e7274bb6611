#include "support/pim_sample.h"
#include "target/pim/report/report.h"

static const char *report_of(Context *context, const char *title, const PimProgram *program) {
  Chip chip = built_in_chip_with(context, (ChipOverrides){.core_count = 4});
  Timing timing;
  if (!pim_time(context, program, &chip, &timing)) fail_msg("%s", context->error);
  Text html = {.arena = &context->arena};
  pim_report(&html, title, program, &chip, &timing);
  return text_string(&html);
}

static void the_report_finds_the_bottleneck_and_states_its_terms(void **state) {
  PimProgram program = sample_pim_program(*state);
  const char *html = report_of(*state, "model", &program);
  expect_count(html, "The work of core 0 sets the pace", 1);
  expect_count(html, "above all on <span class=\"layer l1\"><i></i><b>dense</b>", 1);
  expect_count(html, "The cores are idle for 50% of the time", 1);
  expect_count(html, "<g transform", 4);
  expect_count(html, "<path class=\"mark layer l1\" d=\"M0 0h2v1h-2z\"/>", 1);
  expect_count(html, "<tr class=\"layer", 2);
  expect_count(html, "<code>ld</code></small><b>5&nbsp;B</b>", 1);
  expect_count(html, "8 / 8 / 8", 1);
  expect_count(html, "<td>f32[1, 2]</td><td>reversed</td>", 1);
  expect_count(html, "<b>softmax</b>", 1);
}

static void names_stay_text_and_nothing_is_fetched(void **state) {
  static const char name[] = "<u>\"%s\" & more";
  PimProgram program = sample_pim_program(*state);
  program.quantities.items[0].layer = program.quantities.items[1].layer = name;
  program.inputs.items[0].name = program.inputs.items[0].layout = name;
  const char *html = report_of(*state, name, &program);
  expect_count(html, "<h1>&#60;u&#62;&#34;%s&#34; &#38; more</h1>", 1);
  static const char *const absent[] = {"<u>", "http", "src=", "href=", "url("};
  for (int i = 0; i < COUNT_OF(absent); i++) expect_count(html, absent[i], 0);
}

static void a_program_that_does_nothing_still_has_a_page(void **state) {
  PimProgram program = {{8, 8, 8}, .core_count = 1, .cores = NEW(&((Context *)*state)->arena, CoreProgram)};
  const char *html = report_of(*state, "empty", &program);
  expect_count(html, "<small>Latency</small><b>0&nbsp;ns</b>", 1);
  expect_count(html, "nan", 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(the_report_finds_the_bottleneck_and_states_its_terms),
      IR_TEST(names_stay_text_and_nothing_is_fetched),
      IR_TEST(a_program_that_does_nothing_still_has_a_page),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
