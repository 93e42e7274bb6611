// How products are blocked, on a machine whose caches are small enough for the interpreter to fill.
#include <string.h>

#include "support/pass_fixture.h"

static const Machine machine = {
    .vector_bytes = 16, .vector_registers = 16, .cores = 2, .l1_bytes = 1 << 10, .l2_bytes = 16 << 10};

// The sizes are constants or the symbol n.
static const char *product_after(Context *context, const char *last, const char *rows, int steps, int columns) {
  const char *source = arena_format(
      &context->arena,
      "function graph { symbol n input \"n\" %%n: f32[n] input \"x\" %%x: f32[%s, %d] %%w: f32[%d, %d] = constant "
      "external"
      "  %%y: f32[%s, %d] = generic (d0 < %s, d1 < %d) reduce (d2 < %d) {"
      "    a0 = f32(0) next a0 = fma(%%x[d0, d2], %%w[d2, d1], a0) %%y[d0, d1] = max(a0, f32(0)) } output \"y\" %%y }",
      rows, steps, steps, columns, rows, columns, rows, columns, steps);
  return strstr(text_after_for(context, &machine, last, source), "input");
}

static void only_a_long_sum_goes_through_scratch(void **state) {
  expect_count(product_after(*state, "tile-loops", "9", 211, 29), "guard(-d", 1);
  expect_count(product_after(*state, "tile-loops", "9", 20, 29), "guard(-d", 0);
}

static void chunks_stay_in_bounds(void **state) {
  expect_count(product_after(*state, "legalize", "19", 211, 29), "generic", 0);
  expect_count(product_after(*state, "legalize", "n", 211, 29), "generic", 0);
}

static void cores_share_out_rows_if_each_gets_enough(void **state) {
  expect_count(product_after(*state, "tile-loops", "97", 8, 96), "kernel (d0 < 2, d1 < 12)", 1);
  expect_count(product_after(*state, "tile-loops", "30", 16, 192), "kernel (d0 < 24)", 1);
}

static void a_short_last_panel_has_tiles_of_its_own(void **state) {
  expect_count(product_after(*state, "tile-loops", "12", 5, 19), "generic (d", 3);
  expect_count(product_after(*state, "tile-loops", "12", 5, 23), "generic (d", 2);
  expect_count(product_after(*state, "legalize", "n", 5, 19), "generic", 0);
}

static void only_large_weights_are_prefetched(void **state) {
  assert_non_null(strstr(product_after(*state, "legalize", "3", 212, 80), "upcoming"));
  expect_count(product_after(*state, "legalize", "3", 212, 70), "upcoming", 0);
}

static void rows_are_prefetched_if_few_panels_use_them(void **state) {
  assert_non_null(strstr(product_after(*state, "legalize", "8", 7, 24), "prefetch %1["));
  expect_count(product_after(*state, "legalize", "8", 7, 240), "prefetch", 0);
}

static void only_large_results_are_prefetched(void **state) {
  assert_non_null(strstr(product_after(*state, "legalize", "9", 20, 240), "prefetch"));
  expect_count(product_after(*state, "legalize", "8", 20, 240), "prefetch", 0);
}

static void one_row_reads_a_long_panel_in_several_places(void **state) {
  expect_count(product_after(*state, "legalize", "1", 1100, 8), " < 275) {", 1);
  expect_count(product_after(*state, "legalize", "1", 1000, 8), " < 500) {", 0);
}

static void only_a_narrow_product_of_even_length_takes_two_steps_at_once(void **state) {
  assert_non_null(strstr(product_after(*state, "legalize", "17", 64, 2), "fma_halves"));
  assert_non_null(strstr(product_after(*state, "legalize", "n", 64, 2), "fma_halves"));
  expect_count(product_after(*state, "widen-products", "17", 63, 2), "fma_halves", 0);
  expect_count(product_after(*state, "widen-products", "17", 30, 2), "fma_halves", 0);
  expect_count(product_after(*state, "widen-products", "17", 64, 12), "fma_halves", 0);
}

static void symbolic_rows_have_a_variant_for_one_if_the_columns_are_large(void **state) {
  expect_count(product_after(*state, "tile-loops", "n", 100, 96), " reduce ", 2);
  expect_count(product_after(*state, "tile-loops", "n", 100, 48), " reduce ", 1);
}

static const char *slices_read_by(Context *context, const char *index) {
  const char *source = arena_format(
      &context->arena,
      "function tile { input \"x\" %%x: f32[17, 96] %%a: f32[17, 96] = buffer %%y: f32[17] = buffer"
      "  kernel (d0 < 3) { generic (d1 < 17, d2 < 32) { %%a[d1, 32*d0 + d2] = negate(%%x[d1, 32*d0 + d2]) } }"
      "  kernel () { generic (d0 < 17) reduce (d1 < 96) {"
      "    a0 = f32(0) next a0 = fma(%%a[d0, %s], %%x[0, d1], a0) %%y[d0] = a0 } } output \"y\" %%y }",
      index);
  return text_after_only(context, &separate_slices_pass, source);
}

static void the_slices_of_tasks_lie_apart_if_their_readers_can_follow(void **state) {
  expect_count(slices_read_by(*state, "d1"), "f32[3, 17, 32] = buffer", 1);
  expect_count(slices_read_by(*state, "min(d1 + 1, 95)"), "f32[17, 96] = buffer", 1);
}

static void a_few_rows_take_panels_that_fit_the_first_cache(void **state) {
  expect_count(product_after(*state, "tile-loops", "8", 40, 48), "guard(-d", 1);
  expect_count(product_after(*state, "tile-loops", "9", 40, 48), "guard(-d", 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(only_a_long_sum_goes_through_scratch),
      IR_TEST(chunks_stay_in_bounds),
      IR_TEST(cores_share_out_rows_if_each_gets_enough),
      IR_TEST(a_short_last_panel_has_tiles_of_its_own),
      IR_TEST(one_row_reads_a_long_panel_in_several_places),
      IR_TEST(only_a_narrow_product_of_even_length_takes_two_steps_at_once),
      IR_TEST(symbolic_rows_have_a_variant_for_one_if_the_columns_are_large),
      IR_TEST(the_slices_of_tasks_lie_apart_if_their_readers_can_follow),
      IR_TEST(a_few_rows_take_panels_that_fit_the_first_cache),
      IR_TEST(only_large_weights_are_prefetched),
      IR_TEST(rows_are_prefetched_if_few_panels_use_them),
      IR_TEST(only_large_results_are_prefetched),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
