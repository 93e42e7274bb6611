// The algebra of layouts, by worked examples.
#include "support/layout_fixture.h"

#define W parsed("i:[(0,1),(0,2),(1,1),(2,2)] -> r:4 c:4")

static Layout id(int64_t size) { return layout_identity(size, "i", "dim0"); }

static void bases_without_sizes_must_be_surjective(void **state) {
  (void)state;
  expect_failure(layout_from_bases(LAYOUT_DIMS({"i", 4}), LAYOUT_DIMS({"o", 0}), SHAPE(1, 4), true), "span 2 of the 3");
  expect_layout(layout_from_bases(LAYOUT_DIMS({"i", 4}), LAYOUT_DIMS({"o", 0}), SHAPE(1, 3), true), "i:[1,3] -> o:4");
  expect_failure(layout_from_bases(LAYOUT_DIMS({"i", 2}), LAYOUT_DIMS({"o", 4}), SHAPE(4), false), "0 to 3, found 4");
  expect_failure(layout_from_bases(LAYOUT_DIMS({"i", 2}), LAYOUT_DIMS({"o", 0}), SHAPE(-1), false), "found -1");
  expect_failure(layout_from_bases(LAYOUT_DIMS({"i", 1}, {"i", 1}), (LayoutDims){0}, NULL, false), "listed twice");
}

static void lines_have_their_sizes(void **state) {
  (void)state;
  expect_layout(layout_strided(4, 2, "i", "o"), "i:[2,4] -> o:8");
  expect_layout(layout_zeros(4, "i", "o", 2), "i:[0,0] -> o:2");
  expect_layout(id(1), "i:[] -> dim0:1");
  expect_layout(id(0), "");
  expect_failure(id(3), "found size 3");
  expect_failure(layout_strided(4, 0, "i", "o"), "found stride 0");
  expect_failure(layout_strided(4, bit_at(61), "i", "o"), "at most 2^62");
}

static void apply_ignores_bits_beyond_an_input(void **state) {
  (void)state;
  Layout w = W;
  for (int64_t point = 6; point <= 22; point += 16) {
    assert_int_equal(layout_apply_one(&w, "i", point, "r"), 1);
    assert_int_equal(layout_apply_one(&w, "i", point, "c"), 3);
    assert_int_equal(layout_apply(&w, point), 1 + 4 * 3);
  }
}

static void order_and_unit_dimensions_count_for_equality(void **state) {
  (void)state;
  assert_true(layout_equal(AT(parsed("a:[1] b:[]")), AT(parsed("a:[1] b:[]"))));
  assert_false(layout_equal(AT(parsed("a:[1] b:[]")), AT(parsed("b:[] a:[1]"))));
  assert_false(layout_equal(AT(parsed("a:[1] b:[]")), AT(parsed("a:[1]"))));
}

static void products_are_block_diagonal(void **state) {
  (void)state;
  Layout zeros = layout_zeros(2, "i", "dim0", 1), a = layout_identity(2, "i", "a"), b = layout_identity(2, "i", "b");
  expect_layout(layout_product(id(4), zeros), "i:[1,2,0]");
  expect_layout(layout_product(zeros, id(4)), "i:[0,1,2]");
  expect_layout(layout_product(layout_product(a, b), a), "i:[(1,0),(0,1),(2,0)] -> a b");
  expect_layout(layout_product(a, layout_product(b, a)), "i:[(0,1),(1,0),(0,2)] -> b a");
  expect_failure(layout_product(layout_product(a, b), layout_product(b, a)), "conflicting orders");
}

static void every_bit_of_a_word_is_usable(void **state) {
  (void)state;
  Layout half = layout_identity(bit_at(32), "a", "x"), unit = layout_identity(1, "c", "z");
  Layout whole = LAYOUT_PRODUCT(half, layout_identity(bit_at(32), "b", "y"), unit);
  assert_true(layout_apply(&whole, UINT64_MAX) == UINT64_MAX);
  assert_true(layout_equal(AT(layout_invert(layout_invert(whole))), &whole));
  assert_true(layout_equal(AT(layout_invert_and_compose(whole, whole)), AT(layout_identity_on(whole.inputs))));
  assert_int_equal(layout_input_size(AT(layout_divide_left(whole, half)), "a"), 1);
  expect_failure(layout_product(whole, id(2)), "at most 64 bits");
  expect_failure(layout_product(half, half), "above 2^62");
  expect_failure(layout_flatten_inputs(whole), "at most 62 bits");
}

static void division_finds_the_other_factor(void **state) {
  (void)state;
  expect_layout(layout_divide_left(parsed("i:[1,2,8,4]"), id(4)), "i:[2,1]");
  expect_failure(layout_divide_left(parsed("i:[1,2,5]"), id(4)), "not a factor");
  expect_layout(layout_divide_right(parsed("i:[2,1,4]"), id(2)), "i:[2,1]");
  expect_layout(layout_divide_left(parsed("i:[1] j:[2]"), id(2)), "i:[] j:[1]");
  expect_failure(layout_divide_left(id(2), id(4)), "missing or smaller");
}

static void composition_matches_dimensions_by_name(void **state) {
  (void)state;
  expect_layout(layout_compose(parsed("i:[2,1] -> m"), parsed("m:[1,3]")), "i:[3,1]");
  expect_layout(layout_compose(W, parsed("c:[1,2] r:[4,8,16]")), "i:[1,2,5,10] -> dim0:32");
  expect_failure(layout_compose(W, parsed("c:[1,2] r:[4]")), "input \"r\" of size 4 or more");
  expect_failure(layout_compose(W, parsed("c:[1,2] r:[4,8] x:[]")), "the second has 3 inputs");
}

static void solving_takes_the_smallest_preimage(void **state) {
  (void)state;
  expect_layout(layout_invert_and_compose(parsed("i:[2,1,4]"), parsed("j:[0,2,1,4]")), "i:[2,4,8] -> j:16");
  expect_failure(layout_invert_and_compose(id(4), parsed("j:[1] -> dim0:4")), "the second does not");
  expect_layout(layout_invert(parsed("i:[2,3]")), "dim0:[3,1] -> i");
  expect_layout(layout_pseudoinvert(parsed("i:[0,1,1]")), "dim0:[2] -> i:8");
  expect_failure(layout_invert(parsed("i:[0,1]")), "found 2 and 1");
  expect_failure(layout_invert(parsed("i:[1,1] -> o:4")), "surjective");
}

static void an_input_with_the_same_bases_maps_to_itself(void **state) {
  (void)state;
  expect_layout(layout_invert_and_compose(parsed("r:[1] w:[0]"), parsed("r:[1] w:[0]")), "r:[(1,0)] w:[(0,1)] -> r w");
  expect_layout(layout_invert_and_compose(parsed("a:[1] b:[2]"), parsed("a:[1] b:[3]")), "a:[(1,0)] b:[(1,1)] -> a b");
}

static void dimensions_are_reordered_and_regrouped(void **state) {
  (void)state;
  expect_layout(layout_transpose_outputs(W, LAYOUT_NAMES("c", "r")), "i:[(1,0),(2,0),(1,1),(2,2)] -> c r");
  expect_layout(layout_transpose_inputs(parsed("a:[1] b:[2]"), LAYOUT_NAMES("b", "a")), "b:[2] a:[1]");
  expect_failure(layout_transpose_outputs(W, LAYOUT_NAMES("c", "c")), "listed twice");
  expect_failure(layout_transpose_outputs(W, LAYOUT_NAMES("c")), "all 2 outputs");
  expect_layout(layout_flatten_outputs(W), "i:[4,8,5,10] -> r");
  expect_layout(layout_reshape_inputs(W, LAYOUT_DIMS({"a", 2}, {"b", 8})), "a:[(0,1)] b:[(0,2),(1,1),(2,2)] -> r c");
  expect_failure(layout_reshape_outputs(W, LAYOUT_DIMS({"a", 8})), "2^4, found 2^3");
}

static void parts_are_taken_and_joined(void **state) {
  (void)state;
  expect_layout(layout_sublayout(W, LAYOUT_NAMES("i"), LAYOUT_NAMES("r")), "i:[0,0,1,2] -> r");
  expect_failure(layout_sublayout(W, LAYOUT_NAMES("i"), LAYOUT_NAMES("x")), "no output \"x\"");
  Layout two = parsed("a:[(1,0)] b:[(0,1)] -> x y");
  assert_true(layout_is_zero(AT(layout_sublayout(two, LAYOUT_NAMES("a"), LAYOUT_NAMES("y")))));
  assert_false(layout_is_zero(AT(layout_sublayout(two, LAYOUT_NAMES("a"), LAYOUT_NAMES("x")))));
  expect_layout(layout_concat_inputs(parsed("i:[1] -> o:4"), parsed("j:[2] -> o:4")), "i:[1] j:[2] -> o");
  expect_layout(layout_concat_outputs(parsed("i:[1,0] -> x"), parsed("i:[0,1] -> y")), "i:[(1,0),(0,1)] -> x y");
  expect_failure(layout_concat_inputs(W, W), "listed twice");
  expect_failure(layout_concat_outputs(W, id(2)), "the same inputs");
}

static void a_quotient_needs_no_coupling_either_way(void **state) {
  (void)state;
  Layout layout = parsed("a:[(2,0),(1,0)] b:[(0,1)] -> a b");
  expect_layout(layout_quotient(layout, LAYOUT_NAMES("b")), "a:[2,1] -> a");
  expect_failure(layout_quotient(layout, LAYOUT_NAMES("a")), "not trivial");
  assert_false(layout_is_trivial_over(AT(parsed("a:[(1,1)] b:[(0,1)] -> a b")), LAYOUT_NAMES("a")));
  assert_false(layout_is_trivial_over(AT(parsed("a:[(1,1)] b:[(0,1)] -> a b")), LAYOUT_NAMES("b")));
  assert_false(layout_is_trivial_over(&layout, LAYOUT_NAMES("c")));
}

static void copies_and_runs_are_found(void **state) {
  (void)state;
  assert_int_equal(layout_free_mask(AT(parsed("i:[1,0,2,3]")), "i"), 0xa);
  assert_int_equal(layout_consecutive_count(AT(parsed("r:[1,2,8] l:[4]"))), 4);
  assert_int_equal(layout_consecutive_count(AT(parsed("r:[1,2] l:[6] -> o"))), 2);
  assert_int_equal(layout_consecutive_count(AT(parsed("r:[(1,0),(2,1)] l:[(0,1)]"))), 2);
  assert_int_equal(layout_consecutive_count(AT(parsed(""))), 1);
}

static void a_column_action_moves_bases_and_values_alike(void **state) {
  (void)state;
  expect_layout(layout_remove_zero_bases(parsed("i:[1,0,2]"), "i"), "i:[1,2]");
  expect_layout(layout_select_bases(id(8), "i", ORDER(2, 0, 1), 3), "i:[4,1,2]");
  for (int i = 0; i < 8; i++) assert_int_equal(action_source(ORDER(2, 0, 1), 3, i), ORDER(0, 4, 1, 5, 2, 6, 3, 7)[i]);
  expect_failure(layout_select_bases(id(8), "i", ORDER(1, 1), 2), "distinct bits below 3");
  expect_failure(layout_remove_zero_bases(id(8), "j"), "no input \"j\"");
}

static void a_failure_passes_through(void **state) {
  (void)state;
  expect_failure(layout_flatten_inputs(layout_compose(id(2), layout_invert(layout_product(id(2), id(5))))), "size 5");
}

static void the_notation_points_at_mistakes(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"i[1]", "column 2"},
      {"i:[1,]", "column 6 of the layout: expected a number"},
      {"i:[1 2]", "expected \",\" or \"]\""},
      {"i:[(1,2),1]", "equal lengths"},
      {"i:[(1,2]", "expected \")\""},
      {"i:[99999999999999999999]", "a smaller number"},
      {"i:[1] - o", "expected \"->\""},
      {"i:[1] -> a b", "bases of 2 values"},
      {"i:[1] -> a:0", "a power of two"},
      {"i:[1] -> a, b", "expected a name"},
      {"-> a b c d e f g h i j k l m n o p q", "at most 16"},
      {"i:[1,4]", "surjective"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) expect_failure(layout_parse(&layout_arena, cases[i][0]), cases[i][1]);
  assert_string_equal(printed(parsed(" i : [ (0, 1) ]j:[]->r:2 c")), "i:[(0,1)] j:[] -> r:2 c:2");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bases_without_sizes_must_be_surjective),
      cmocka_unit_test(lines_have_their_sizes),
      cmocka_unit_test(apply_ignores_bits_beyond_an_input),
      cmocka_unit_test(order_and_unit_dimensions_count_for_equality),
      cmocka_unit_test(products_are_block_diagonal),
      cmocka_unit_test(every_bit_of_a_word_is_usable),
      cmocka_unit_test(division_finds_the_other_factor),
      cmocka_unit_test(composition_matches_dimensions_by_name),
      cmocka_unit_test(solving_takes_the_smallest_preimage),
      cmocka_unit_test(an_input_with_the_same_bases_maps_to_itself),
      cmocka_unit_test(dimensions_are_reordered_and_regrouped),
      cmocka_unit_test(parts_are_taken_and_joined),
      cmocka_unit_test(a_quotient_needs_no_coupling_either_way),
      cmocka_unit_test(copies_and_runs_are_found),
      cmocka_unit_test(a_column_action_moves_bases_and_values_alike),
      cmocka_unit_test(a_failure_passes_through),
      cmocka_unit_test(the_notation_points_at_mistakes),
  };
  return cmocka_run_group_tests(tests, NULL, release_layouts);
}
