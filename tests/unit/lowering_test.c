// The passes from the graph level down. Each case is also interpreted before and after, which catches any access
// outside a buffer.
#include "support/pass_fixture.h"

static const char concatenation[] =
    "function graph { symbol n input \"x\" %x: f32[n, 3]"
    "  %a: f32[n, 3] = generic (d0 < n, d1 < 3) { %a[d0, d1] = exp(%x[d0, d1]) }"
    "  %y: f32[n, 9] = generic (d0 < n, d1 < 9) {"
    "    %y[d0, d1] = guard(d1 - 3 >= 0, guard(d1 - 6 >= 0, %a[d0, d1 - 6], %x[d0, d1 - 3]), %a[d0, d1]) }"
    "  output \"y\" %y }";

static void a_computed_piece_of_a_concatenation_is_stored_in_place(void **state) {
  const char *text = text_after(*state, "bufferize", concatenation);
  expect_count(text, "= buffer", 1);
  expect_count(text, "kernel", 3);
  expect_count(text, "guard", 0);
}

static void a_reshaped_result_is_computed_in_the_output(void **state) {
  const char *text = text_after(*state, "flatten",
                                "function graph { input \"x\" %x: f32[4, 6, 7]"
                                "  %s: f32[4, 6] = generic (d0 < 4, d1 < 6) reduce (d2 < 7) { a0 = f32(0) next a0 = "
                                "add(a0, %x[d0, d1, d2]) %s[d0, d1] = a0 }"
                                "  %y: f32[3, 8] = generic (d0 < 3, d1 < 8) { %y[d0, d1] = %s[(8*d0 + d1)/6, (8*d0 + "
                                "d1) % 6] } output \"y\" %y }");
  expect_count(text, "generic (d0 < 24) reduce (d1 < 7)", 1);
  expect_count(text, "generic", 1);
}

static void carried_values_may_swap(void **state) {
  const char *text =
      text_after(*state, "legalize",
                 "function graph { symbol step input \"a\" %a: f32[3] input \"b\" %b: f32[3]"
                 "  %y: f32[3], %z: f32[3] = loop step < 3 with %p: f32[3] = %a, %q: f32[3] = %b { yield %q, %p }"
                 "  output \"y\" %y output \"z\" %z }");
  expect_count(text, "yield", 0);
}

static const char *after_softmax(Context *context, const char *last, const char *more_outputs) {
  return text_after(
      context, last,
      arena_format(&context->arena,
                   "function graph { input \"x\" %%x: f32[301, 130]"
                   "  %%e: f32[301, 130] = generic (d0 < 301, d1 < 130) { %%e[d0, d1] = exp(%%x[d0, d1]) }"
                   "  %%s: f32[301] = generic (d0 < 301) reduce (d1 < 130) { a0 = f32(0) next a0 = add(a0, %%e[d0, "
                   "d1]) %%s[d0] = a0 }"
                   "  %%y: f32[301, 130] = generic (d0 < 301, d1 < 130) { %%y[d0, d1] = divide(%%e[d0, d1], %%s[d0]) }"
                   "  output \"y\" %%y %s }",
                   more_outputs));
}

static void a_softmax_is_one_kernel_unless_its_parts_are_wanted(void **state) {
  expect_count(after_softmax(*state, "tile-and-fuse", ""), "kernel", 1);
  expect_count(after_softmax(*state, "tile-and-fuse", "output \"s\" %s"), "kernel", 3);
}

static void only_a_long_sum_runs_across_the_lanes(void **state) {
  expect_count(after_softmax(*state, "legalize", "output \"s\" %s"), "across_lanes", 1);
  const char *text = text_after(*state, "legalize",
                                "function graph { input \"x\" %x: f32[9] %y: f32[] = generic () reduce (d0 < 9) {"
                                "  a0 = f32(0) next a0 = add(a0, %x[d0]) %y[] = a0 } output \"y\" %y }");
  expect_count(text, "across_lanes", 0);
}

// `%y` reads `%e` at rows that `window` gives, and a kernel of another shape reads it again.
static const char *after_shared_producer(Context *context, const char *window) {
  return text_after(
      context, "tile-and-fuse",
      arena_format(&context->arena,
                   "function graph { input \"x\" %%x: f32[803, 400]"
                   "  %%e: f32[803, 400] = generic (d0 < 803, d1 < 400) { %%e[d0, d1] = add(%%x[d0, d1], f32(1)) }"
                   "  %%y: f32[803, 100] = generic (d0 < 803, d1 < 100) reduce (d2 < 4) { a0 = f32(0)"
                   "    next a0 = add(a0, %s) %%y[d0, d1] = a0 }"
                   "  %%z: f32[2] = generic (d0 < 2) { %%z[d0] = %%e[802*d0, 399*d0] }"
                   "  output \"y\" %%y output \"z\" %%z }",
                   window));
}

static void a_tensor_with_other_readers_is_fused_only_where_tiles_partition_it(void **state) {
  expect_count(after_shared_producer(*state, "%e[d0, d1 + 100*d2]"), "kernel", 2);
  expect_count(after_shared_producer(*state, "guard(d0 - 1 >= 0, %e[d0 - 1, d1 + 100*d2], f32(0))"), "kernel", 3);
}

static void the_pieces_of_a_concatenation_share_their_scratch(void **state) {
  const char *text =
      text_after(*state, "tile-and-fuse",
                 "function graph { input \"x\" %x: f32[803, 200]"
                 "  %a: f32[803, 200] = generic (d0 < 803, d1 < 200) { %a[d0, d1] = add(%x[d0, d1], f32(1)) }"
                 "  %b: f32[803, 200] = generic (d0 < 803, d1 < 200) { %b[d0, d1] = multiply(%x[d0, d1], f32(3)) }"
                 "  %c: f32[803, 400] = generic (d0 < 803, d1 < 400) {"
                 "    %c[d0, d1] = guard(d1 - 200 >= 0, %b[d0, d1 - 200], %a[d0, d1]) }"
                 "  %y: f32[802, 400] = generic (d0 < 802, d1 < 400) reduce (d2 < 2) { a0 = f32(0)"
                 "    next a0 = max(a0, %c[d0 + d2, d1]) %y[d0, d1] = a0 } output \"y\" %y }");
  expect_count(text, "kernel", 1);
}

static void a_producer_is_computed_with_its_halo(void **state) {
  const char *text = text_after(
      *state, "legalize",
      "function graph { input \"x\" %x: f32[203, 400]"
      "  %e: f32[203, 400] = generic (d0 < 203, d1 < 400) { %e[d0, d1] = add(%x[d0, d1], f32(1)) }"
      "  %y: f32[203, 400] = generic (d0 < 203, d1 < 400) reduce (d2 < 3) { a0 = f32(0)"
      "    next a0 = add(a0, guard(d0 + d2 - 1 >= 0, guard(203 - d0 - d2 >= 0, %e[d0 + d2 - 1, d1], f32(0)), f32(0)))"
      "    %y[d0, d1] = a0 } output \"y\" %y }");
  expect_count(text, "kernel", 1);
}

static void a_divided_loop_is_split(void **state) {
  const char *text =
      text_after(*state, "flatten",
                 "function graph { input \"x\" %x: f32[32, 3]"
                 "  %y: f32[96] = generic (d0 < 96) { %y[d0] = exp(%x[d0 % 32, d0/32]) } output \"y\" %y }");
  expect_count(text, "generic (d0 < 3, d1 < 32)", 1);
}

static void a_product_with_symbolic_rows_and_ragged_columns_stays_in_bounds(void **state) {
  const char *text =
      text_after(*state, "legalize",
                 "function graph { symbol n input \"x\" %x: f32[n, 7]"
                 "  %w: f32[7, 150] = constant external"
                 "  %y: f32[n, 150] = generic (d0 < n, d1 < 150) reduce (d2 < 7) {"
                 "    a0 = f32(0) next a0 = fma(%x[d0, d2], %w[d2, d1], a0) %y[d0, d1] = erf(a0) } output \"y\" %y }");
  expect_count(text, "erf", 0);
  expect_count(text, "generic", 0);
}

static void the_guards_of_a_static_window_fold_away(void **state) {
  const char *text = text_after(*state, "vectorize",
                                "function graph { input \"x\" %x: f32[40, 32]"
                                "  %y: f32[40, 32] = generic (d0 < 40, d1 < 32) reduce (d2 < 3) { a0 = f32(-inf)"
                                "    next a0 = max(a0, guard(d0 + d2 - 1 >= 0, guard(40 - d0 - d2 >= 0, %x[d0 + d2 - "
                                "1, d1], f32(-inf)), f32(-inf)))"
                                "    %y[d0, d1] = a0 } output \"y\" %y }");
  expect_count(text, ">= 0", 0);
}

static void a_long_sum_is_cut_into_chunks_even_if_none_divides_it(void **state) {
  const char *text = text_after(
      *state, "tile-loops",
      "function graph { input \"x\" %x: f32[131101] %y: f32[] = generic () reduce (d0 < 131101) {"
      "  a0 = f32(-5) next a0 = max(a0, multiply(%x[d0], convert<f32>(index(d0)))) %y[] = a0 } output \"y\" %y }");
  expect_count(text, "kernel (d0 < ", 1);
}

static void a_loop_of_small_kernels_becomes_one_kernel(void **state) {
  const char *text =
      text_after(*state, "legalize",
                 "function graph { symbol n symbol step input \"x\" %x: f32[n, 3] input \"h\" %h: f32[3]"
                 "  %z: f32[3], %y: f32[n, 3] = loop step < n with %p: f32[3] = %h {"
                 "    %q: f32[3] = generic (d0 < 3) { %q[d0] = add(%p[2 - d0], %x[step, d0]) } yield %q, %q }"
                 "  output \"y\" %y output \"z\" %z }");
  expect_count(text, "loop", 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_computed_piece_of_a_concatenation_is_stored_in_place),
      IR_TEST(a_reshaped_result_is_computed_in_the_output),
      IR_TEST(carried_values_may_swap),
      IR_TEST(a_softmax_is_one_kernel_unless_its_parts_are_wanted),
      IR_TEST(only_a_long_sum_runs_across_the_lanes),
      IR_TEST(a_tensor_with_other_readers_is_fused_only_where_tiles_partition_it),
      IR_TEST(the_pieces_of_a_concatenation_share_their_scratch),
      IR_TEST(a_producer_is_computed_with_its_halo),
      IR_TEST(a_divided_loop_is_split),
      IR_TEST(a_long_sum_is_cut_into_chunks_even_if_none_divides_it),
      IR_TEST(a_loop_of_small_kernels_becomes_one_kernel),
      IR_TEST(a_product_with_symbolic_rows_and_ragged_columns_stays_in_bounds),
      IR_TEST(the_guards_of_a_static_window_fold_away),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
