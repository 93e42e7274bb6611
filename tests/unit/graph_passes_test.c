// The passes of the graph level. Each case is also interpreted before and after.
#include "support/pass_fixture.h"

// x is 8 by 6, and %p is its product with constant weights, 8 by 20.
static const char *after_product(Context *context, const char *last, const char *ops) {
  return text_after(context, last,
                    arena_format(&context->arena,
                                 "function graph { input \"x\" %%x: f32[8, 6] input \"r\" %%r: f32[8, 20]"
                                 "  %%w: f32[6, 20] = constant external"
                                 "  %%c: f32[20] = constant external"
                                 "  %%p: f32[8, 20] = generic (d0 < 8, d1 < 20) reduce (d2 < 6) {"
                                 "    a0 = f32(0) next a0 = fma(%%x[d0, d2], %%w[d2, d1], a0) %%p[d0, d1] = a0 }"
                                 "  %s output \"y\" %%y }",
                                 ops));
}

static void a_chain_of_views_becomes_one_read(void **state) {
  const char *text =
      text_after(*state, "simplify",
                 "function graph { symbol n input \"x\" %x: f32[n, 12]"
                 "  %a: f32[n, 3, 4] = generic (d0 < n, d1 < 3, d2 < 4) { %a[d0, d1, d2] = %x[d0, 4*d1 + d2] }"
                 "  %b: f32[3*n, 4] = generic (d0 < 3*n, d1 < 4) { %b[d0, d1] = %a[d0/3, d0 % 3, d1] }"
                 "  %c: f32[n, 2] = generic (d0 < n, d1 < 2) { %c[d0, d1] = %b[3*d0 + 1, d1 + 1] }"
                 "  %y: f32[n, 2] = generic (d0 < n, d1 < 2) { %y[d0, d1] = exp(%c[d0, d1]) } output \"y\" %y }");
  expect_count(text, "generic", 1);
  expect_count(text, "exp(%0[d0, d1 + 5])", 1);
}

static const char *with_padded_rows(Context *context, const char *rows) {
  return text_after(
      context, "pack-operands",
      arena_format(
          &context->arena,
          "function graph { symbol m symbol n input \"x\" %%x: f32[n, 4, m] %%w: f32[8, 16] = constant external"
          "  %%y: f32[m*n, 16] = generic (d0 < m*n, d1 < 16) reduce (d2 < 8) {"
          "    a0 = f32(0) next a0 = fma(guard(3 - d2 >= 0, %s, f32(0)), %%w[d2, d1], a0) %%y[d0, d1] = a0 }"
          "  output \"y\" %%y }",
          rows));
}

static void written_out_padding_stays_within_its_source(void **state) {
  expect_count(with_padded_rows(*state, "%x[d0/m, d2, d0 % m]"), "f32[n, 8, m] = generic", 1);
  expect_count(with_padded_rows(*state, "%x[d0/m, d2, m - 1 - d0 % m]"), "guard(", 3);
}

static void equal_ops_merge_and_dead_ones_go(void **state) {
  const char *text =
      text_after(*state, "simplify",
                 "function graph { input \"x\" %x: f32[4]"
                 "  %a: f32[4] = generic (d0 < 4) { %a[d0] = exp(%x[d0]) }"
                 "  %b: f32[4] = generic (d0 < 4) { %b[d0] = exp(%x[d0]) }"
                 "  %c: f32[4] = generic (d0 < 4) { %c[d0] = exp(%x[3 - d0]) }"
                 "  %d: f32[4] = generic (d0 < 4) { %d[d0] = tanh(%x[d0]) }"
                 "  %y: f32[4] = generic (d0 < 4) { %y[d0] = fma(%a[d0], %b[d0], %c[d0]) } output \"y\" %y }");
  expect_count(text, "exp(", 2);
  expect_count(text, "tanh", 0);
}

static void only_the_rows_that_are_read_are_computed(void **state) {
  const char *text = after_product(*state, "trim-results",
                                   "%e: f32[8, 20] = generic (d0 < 8, d1 < 20) { %e[d0, d1] = exp(%p[d0, d1]) }"
                                   "%y: f32[2, 20] = generic (d0 < 2, d1 < 20) { %y[d0, d1] = abs(%e[4*d0 + 3, d1]) }");
  expect_count(text, "generic (d0 < 2, d1 < 20)", 3);
}

static void parts_of_different_shapes_are_computed_apart(void **state) {
  const char *text = after_product(*state, "trim-results",
                                   "%y: f32[8, 10] = generic (d0 < 8, d1 < 10) {"
                                   "  %y[d0, d1] = add(%p[7, d1], %p[d0, d1 + 10]) }");
  expect_count(text, "generic (d0 < 1, d1 < 10) reduce", 1);
  expect_count(text, "generic (d0 < 8, d1 < 10) reduce", 1);
}

static void a_padded_read_trims_to_what_lies_inside(void **state) {
  const char *text = after_product(*state, "trim-results",
                                   "%y: f32[5, 20] = generic (d0 < 5, d1 < 20) {"
                                   "  %y[d0, d1] = abs(guard(d0 - 2 >= 0, %p[d0 - 2, d1], f32(1))) }");
  expect_count(text, "generic (d0 < 3, d1 < 20) reduce", 1);
}

static void a_tensor_that_is_read_in_halves_stays_whole(void **state) {
  const char *text = after_product(*state, "trim-results",
                                   "%y: f32[8, 10] = generic (d0 < 8, d1 < 10) {"
                                   "  %y[d0, d1] = add(%p[d0, d1], %p[d0, d1 + 10]) }");
  expect_count(text, "generic (d0 < 8, d1 < 20) reduce", 1);
}

static void a_diamond_becomes_the_epilogue_of_a_product(void **state) {
  const char *text =
      after_product(*state, "fuse-elementwise",
                    "%s: f32[8, 20] = generic (d0 < 8, d1 < 20) { %s[d0, d1] = sigmoid(%p[d0, d1]) }"
                    "%y: f32[8, 20] = generic (d0 < 8, d1 < 20) { %y[d0, d1] = multiply(%p[d0, d1], %s[d0, d1]) }");
  expect_count(text, "generic", 1);
}

static void an_epilogue_reaches_through_a_transposed_reshape(void **state) {
  const char *text =
      after_product(*state, "fuse-elementwise",
                    "%y: f32[5, 8, 4] = generic (d0 < 5, d1 < 8, d2 < 4) { %y[d0, d1, d2] = tanh(%p[d1, 4*d0 + d2]) }");
  expect_count(text, "tanh(a0)", 1);
}

static void nothing_is_fused_that_would_be_computed_twice(void **state) {
  const char *broadcast =
      after_product(*state, "fuse-elementwise",
                    "%y: f32[8, 20, 2] = generic (d0 < 8, d1 < 20, d2 < 2) { %y[d0, d1, d2] = tanh(%p[d0, d1]) }");
  expect_count(broadcast, "generic", 2);
  const char *two_places =
      after_product(*state, "fuse-elementwise",
                    "%y: f32[8, 20] = generic (d0 < 8, d1 < 20) { %y[d0, d1] = add(%p[d0, d1], %p[7 - d0, d1]) }");
  expect_count(two_places, "generic", 2);
}

static void a_constant_factor_for_each_column_folds_into_the_weights(void **state) {
  const char *text = after_product(
      *state, "fold-scales",
      "%y: f32[8, 20] = generic (d0 < 8, d1 < 20) { %y[d0, d1] = multiply(add(%p[d0, d1], f32(2)), %c[d1]) }");
  expect_count(text, "= add(a0, %", 1);
  expect_count(text, "multiply(", 2);
}

static void other_factors_stay_in_the_epilogue(void **state) {
  static const char *const epilogues[] = {"multiply(%p[d0, d1], %c[d0])", "multiply(%p[d0, d1], %r[0, d1])",
                                          "add(multiply(%p[d0, d1], %c[d1]), %p[d0, d1])",
                                          "guard(d1 - 1 >= 0, multiply(%p[d0, d1], %c[d1 - 1]), f32(0))"};
  Context *context = *state;
  for (int i = 0; i < COUNT_OF(epilogues); i++) {
    const char *ops =
        arena_format(&context->arena, "%%y: f32[8, 20] = generic (d0 < 8, d1 < 20) { %%y[d0, d1] = %s }", epilogues[i]);
    expect_count(after_product(context, "fold-scales", ops), "multiply(a0, ", 1);
  }
}

static void weights_are_packed_in_panels_once_at_load(void **state) {
  const char *text = after_product(*state, "hoist-constants",
                                   "%y: f32[8, 20] = generic (d0 < 8, d1 < 20) { %y[d0, d1] = tanh(%p[d0, d1]) }");
  expect_count(text, "setup", 1);
  expect_count(text, "f32[1, 6, 32] = generic", 1);
}

// A 3x3 convolution of 32 channels, then ReLU and a sum over the image.
static const char *after_convolution(Context *context, const char *last, int stride) {
  return text_after(
      context, last,
      arena_format(
          &context->arena,
          "function graph { input \"x\" %%x: f32[32, 40, 40]"
          "  %%w: f32[32, 32, 3, 3] = constant external"
          "  %%c: f32[32, 19, 20] = generic (d0 < 32, d1 < 19, d2 < 20) reduce (d3 < 32, d4 < 3, d5 < 3) { a0 = f32(0)"
          "    next a0 = fma(guard(%d*d1 + d4 - 1 >= 0, guard(%d*d2 + d5 - 1 >= 0, %%x[d3, %d*d1 + d4 - 1, %d*d2 + d5 "
          "- 1], f32(0)), f32(0)), %%w[d0, d3, d4, d5], a0)"
          "    %%c[d0, d1, d2] = max(a0, f32(0)) }"
          "  %%y: f32[32] = generic (d0 < 32) reduce (d1 < 19, d2 < 20) {"
          "    a0 = f32(0) next a0 = add(a0, %%c[d0, d1, d2]) %%y[d0] = a0 } output \"y\" %%y }",
          stride, stride, stride, stride));
}

static void a_convolution_puts_channels_last_and_its_reader_follows(void **state) {
  const char *text = after_convolution(*state, "choose-layouts", 2);
  expect_count(text, "f32[19, 20, 32] = generic", 1);
  expect_count(text, "generic", 2);
}

static void winograd_puts_transforms_around_a_product(void **state) {
  expect_count(after_convolution(*state, "split-taps", 1), "generic", 2);
  assert_true(count_occurrences(after_convolution(*state, "winograd", 1), "generic") >= 4);
}

// At the usual estimate of 64, only two rows of two pixels would be left, which do not repay the larger weights.
static void a_deep_layer_of_an_image_of_any_size_takes_winograd(void **state) {
  const char *text = text_after(
      *state, "winograd",
      "function graph { symbol h symbol w input \"x\" %x: f32[h, w, 128]"
      "  %w: f32[3, 3, 128, 128] = constant external"
      "  %y: f32[h/32, w/32, 128] = generic (d0 < h/32, d1 < w/32, d2 < 128) reduce (d3 < 3, d4 < 3, d5 < 128) {"
      "    a0 = f32(0) next a0 = fma(%x[d0 + d3, d1 + d4, d5], %w[d3, d4, d5, d2], a0) %y[d0, d1, d2] = a0 }"
      "  output \"y\" %y }");
  expect_count(text, "d3 < 3, d4 < 3, d5 < 128", 0);
}

static void padding_is_written_out_before_a_dense_convolution(void **state) {
  const char *text = after_convolution(*state, "pack-operands", 2);
  expect_count(text, "f32[32, 39, 41] = generic", 1);
  expect_count(text, "fma(%", 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_chain_of_views_becomes_one_read),
      IR_TEST(written_out_padding_stays_within_its_source),
      IR_TEST(equal_ops_merge_and_dead_ones_go),
      IR_TEST(only_the_rows_that_are_read_are_computed),
      IR_TEST(parts_of_different_shapes_are_computed_apart),
      IR_TEST(a_padded_read_trims_to_what_lies_inside),
      IR_TEST(a_tensor_that_is_read_in_halves_stays_whole),
      IR_TEST(a_diamond_becomes_the_epilogue_of_a_product),
      IR_TEST(an_epilogue_reaches_through_a_transposed_reshape),
      IR_TEST(nothing_is_fused_that_would_be_computed_twice),
      IR_TEST(a_constant_factor_for_each_column_folds_into_the_weights),
      IR_TEST(other_factors_stay_in_the_epilogue),
      IR_TEST(weights_are_packed_in_panels_once_at_load),
      IR_TEST(a_convolution_puts_channels_last_and_its_reader_follows),
      IR_TEST(winograd_puts_transforms_around_a_product),
      IR_TEST(a_deep_layer_of_an_image_of_any_size_takes_winograd),
      IR_TEST(padding_is_written_out_before_a_dense_convolution),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
