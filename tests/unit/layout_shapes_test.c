// Layouts of tensors: the utilities, at the edges where they are easy to get wrong, and the standard encodings.
#include "support/layout_fixture.h"

static SquareKind square(const char *layout, LayoutNames dims) { return layout_square_kind(AT(parsed(layout)), dims); }

static void squares_are_compared_by_name(void **state) {
  (void)state;
  LayoutNames a = LAYOUT_NAMES("a"), both = LAYOUT_NAMES("a", "b");
  assert_int_equal(square("a:[1,2] -> a", a), SQUARE_IDENTITY);
  assert_int_equal(square("a:[2,1] -> a", a), SQUARE_PERMUTATION);
  assert_int_equal(square("a:[1,3] -> a", a), SQUARE_OTHER);
  assert_int_equal(square("a:[1,1] -> a:4", a), SQUARE_OTHER);
  assert_int_equal(square("a:[1] -> a:4", a), SQUARE_OTHER);
  assert_int_equal(square("a:[1,3] -> a", (LayoutNames){0}), SQUARE_IDENTITY);
  assert_int_equal(square("a:[1] -> a", both), SQUARE_MISSING_DIM);
  assert_int_equal(square("a:[(1,1)] b:[(0,1)] -> a b", a), SQUARE_IDENTITY);
  assert_int_equal(square("a:[(0,1)] b:[(1,0)] -> b a", both), SQUARE_IDENTITY);
  assert_int_equal(square("a:[(1,0)] b:[(0,1)] -> b a", both), SQUARE_PERMUTATION);
}

static Layout shrunk(const char *layout, int64_t size, bool broadcast_registers) {
  return layout_shrink(parsed(layout), dims_standard(1, &size), broadcast_registers);
}

static void shrinking_makes_copies_or_deletes_registers(void **state) {
  (void)state;
  expect_layout(shrunk("register:[1,8] lane:[2,4]", 4, true), "register:[1,0] lane:[2,0]");
  expect_layout(shrunk("register:[1,8] lane:[2,4]", 4, false), "register:[1] lane:[2,0]");
  expect_layout(shrunk("register:[0,1,2]", 2, false), "register:[0,1]");
  expect_layout(layout_shrink(parsed("i:[1,2]"), (LayoutDims){0}, true), "i:[1,2]");
  expect_failure(layout_shrink(parsed("i:[(1,0),(0,1)]"), LAYOUT_DIMS({"dim0", 2}), true), "lacks the output \"dim1\"");
  expect_failure(shrunk("i:[1,2]", 3, true), "found size 3");
}

static void shrinking_takes_any_bases(void **state) {
  (void)state;
  expect_layout(shrunk("i:[1,3]", 2, true), "i:[1,1]");
  expect_layout(shrunk("i:[2,3]", 2, true), "i:[0,1]");
  expect_layout(shrunk("register:[1,2] lane:[2]", 2, true), "register:[1,0] lane:[0]");
  expect_layout(shrunk("i:[1,4] -> dim0:8", 2, true), "i:[1,0]");
  expect_layout(shrunk("i:[1,4] -> dim0:8", 8, true), "i:[1,4] -> dim0:8");
  expect_layout(shrunk("lane:[1,2]", 2, false), "lane:[1,0]");
  expect_layout(
      layout_shrink(parsed("register:[(2,1)] lane:[(1,0)] -> dim0 dim1"), dims_standard(2, SHAPE(2, 2)), false),
      "register:[(0,1)] lane:[(1,0)]");
}

static void growing_repeats_the_first_input(void **state) {
  (void)state;
  expect_layout(layout_grow(parsed("register:[1] lane:[2]"), LAYOUT_DIMS({"dim0", 16})), "register:[1,4,8] lane:[2]");
  expect_layout(layout_grow(parsed("offset:[1,2]"), LAYOUT_DIMS({"dim0", 2})), "offset:[1,2]");
  expect_layout(layout_grow(parsed("register:[] -> dim1 dim0"), dims_standard(2, SHAPE(2, 2))),
                "register:[(1,0),(0,1)] -> dim1 dim0");
  expect_failure(layout_grow(parsed("lane:[2] register:[1]"), LAYOUT_DIMS({"dim0", 16})), "found \"lane\"");
}

static void standard_dimensions_are_numbered(void **state) {
  (void)state;
  LayoutDims dims = dims_standard(2, SHAPE(4, 8));
  assert_true(dims_equal(&dims, &LAYOUT_DIMS({"dim0", 4}, {"dim1", 8})));
  LayoutNames names = names_standard(2);
  assert_true(names.count == 2 && same_name(names.items[0], "dim0") && same_name(names.items[1], "dim1"));
  expect_layout(layout_identity_nd("i", 2, SHAPE(2, 4), ORDER(1, 0)), "i:[(1,0),(2,0),(0,1)] -> dim1 dim0");
  expect_failure(layout_identity_nd("i", 2, SHAPE(2, 4), ORDER(1, 1)), "each axis from 0 to 1 once");
}

// Each letter is a name. NULL for a conflict.
static const char *supremum(const char *x, const char *y) {
  LayoutNames lists[2] = {0}, merged;
  for (int i = 0; i < 2; i++)
    for (const char *letter = i ? y : x; *letter; letter++)
      lists[i].items[lists[i].count++] = arena_format(&layout_arena, "%c", *letter);
  if (names_supremum(&lists[0], &lists[1], &merged)) return NULL;
  Text text = {.arena = &layout_arena};
  FOR_EACH (name, merged) text_print(&text, "%s", name);
  return text_string(&text);
}

static void a_supremum_keeps_both_orders_or_fails(void **state) {
  (void)state;
  assert_string_equal(supremum("ab", "ac"), "abc");
  assert_string_equal(supremum("ab", "bc"), "abc");
  assert_string_equal(supremum("ab", "ca"), "cab");
  assert_null(supremum("ab", "ba"));
  assert_null(supremum("abc", "bca"));
}

static bool is_subsequence(const char *part, const char *whole) {
  for (; *whole; whole++) part += *part == *whole;
  return !*part;
}

static void every_conflict_among_four_names_is_reported(void **state) {
  (void)state;
  const char *lists[65] = {""};
  int count = 1, conflicts = 0;
  for (int i = 0; i < count; i++)
    for (int letter = 'a'; letter <= 'd'; letter++)
      if (!strchr(lists[i], letter)) lists[count++] = arena_format(&layout_arena, "%s%c", lists[i], letter);
  for (int i = 0; i < count * count; i++) {
    const char *x = lists[i / count], *y = lists[i % count], *merged = supremum(x, y);
    conflicts += !merged;
    if (!merged) continue;
    assert_true(is_subsequence(x, merged) && is_subsequence(y, merged));
    for (const char *letter = merged; *letter; letter++) assert_null(strchr(letter + 1, *letter));
  }
  assert_true(count * count == 4225 && conflicts == 2292);
}

static void reshapes_and_transposes_go_by_axis(void **state) {
  (void)state;
  expect_layout(layout_reshape(parsed("i:[1,2,4]"), 2, SHAPE(2, 4)), "i:[(0,1),(0,2),(1,0)]");
  expect_layout(layout_reshape(layout_identity_nd("i", 2, SHAPE(2, 4), ORDER(1, 0)), 1, SHAPE(8)), "i:[1,2,4]");
  expect_failure(layout_reshape(parsed("i:[1,2,4]"), 1, SHAPE(4)), "2^3, found 2^2");
  expect_layout(layout_transpose(parsed("i:[(0,1),(0,2),(1,0)]"), 2, ORDER(1, 0)), "i:[(1,0),(2,0),(0,1)]");
  expect_layout(layout_transpose(parsed("i:[(0,1)] -> dim0:2 dim1:2"), 2, ORDER(1, 0)), "i:[(1,0)] -> dim0:2 dim1:2");
  expect_failure(layout_transpose(parsed("i:[(0,1),(1,0)]"), 2, ORDER(0, 2)), "each axis");
  expect_failure(layout_transpose(parsed("i:[(0,1),(1,0)]"), 1, ORDER(0)), "each axis");
}

static void blocked_layouts_are_fitted_and_sliced(void **state) {
  (void)state;
  Layout blocked = layout_blocked(2, SHAPE(16, 16), SHAPE(1, 4), SHAPE(4, 8), SHAPE(2, 1), ORDER(1, 0));
  expect_layout(blocked, "register:[(0,1),(0,2),(8,0)] lane:[(0,4),(0,8),(0,0),(1,0),(2,0)] warp:[(4,0)]");
  expect_layout(layout_slice(blocked, 1), "register:[8] lane:[0,0,0,1,2] warp:[4]");
  expect_failure(layout_slice(blocked, 2), "an axis below 2");
  expect_layout(layout_over_blocks(parsed("lane:[(1,0),(0,1)]"), 2, SHAPE(2, 4), SHAPE(2, 2), ORDER(1, 0)),
                "lane:[(1,0),(0,1)] block:[(0,2),(0,0),(2,0)]");
  expect_failure(layout_over_blocks(parsed("lane:[1]"), 1, SHAPE(2), SHAPE(4), ORDER(0)), "as many splits as blocks");
}

#define MMA_LANES " lane:[(0,2),(0,4),(1,0),(2,0),(4,0)] "
#define B_LANES " lane:[(2,0),(4,0),(0,1),(0,2),(0,4)] "

static void mma_fragments_are_the_instructions(void **state) {
  (void)state;
  MmaGrid one = {2, 2, {1, 1}, 0}, four = {2, 2, {2, 2}, 0};
  expect_layout(layout_mma_accumulator(&one, SHAPE(16, 8)), "register:[(0,1),(8,0)]" MMA_LANES "warp:[]");
  expect_layout(layout_mma_accumulator(&four, SHAPE(64, 32)),
                "register:[(0,1),(8,0),(0,16),(32,0)]" MMA_LANES "warp:[(0,8),(16,0)]");
  expect_layout(layout_mma_operand(&one, MMA_A, 2, SHAPE(16, 16)), "register:[(0,1),(8,0),(0,8)]" MMA_LANES "warp:[]");
  expect_layout(layout_mma_operand(&one, MMA_B, 2, SHAPE(16, 8)), "register:[(1,0),(8,0)]" B_LANES "warp:[]");
  expect_layout(layout_mma_operand(&four, MMA_A, 2, SHAPE(32, 16)),
                "register:[(0,1),(8,0),(0,8)]" MMA_LANES "warp:[(0,0),(16,0)]");
  expect_layout(layout_mma_operand(&four, MMA_B, 2, SHAPE(16, 16)),
                "register:[(1,0),(8,0)]" B_LANES "warp:[(0,8),(0,0)]");
  expect_failure(layout_mma_operand(&one, MMA_A, 3, SHAPE(16, 16)), "k width of 3");
}

static void wgmma_has_its_warps_along_m(void **state) {
  (void)state;
  MmaGrid group = {3, 2, {4, 1}, 32};
  const char *bases = "register:[(0,1),(8,0),(0,8),(0,16)]" MMA_LANES "warp:[(16,0),(32,0)]";
  expect_layout(layout_mma_accumulator(&group, SHAPE(64, 32)), bases);
  expect_layout(layout_mma_operand(&group, MMA_A, 2, SHAPE(64, 32)), bases);
  expect_failure(layout_mma_operand(&group, MMA_B, 2, SHAPE(64, 32)), "1 in version 2");
}

static void shared_rows_are_swizzled(void **state) {
  (void)state;
  expect_layout(layout_swizzled_shared(2, SHAPE(4, 8), 2, 1, 4, ORDER(1, 0)), "offset:[(0,1),(0,2),(0,4),(1,2),(2,4)]");
  expect_layout(layout_mma_shared(SHAPE(16, 128), 128, 16, false),
                "offset:[(0,1),(0,2),(0,4),(0,8),(0,16),(0,32),(1,8),(2,16),(4,32),(8,0),(0,64)]");
  expect_layout(layout_mma_shared(SHAPE(8, 8), 32, 32, true), "offset:[(1,0),(2,0),(4,0),(0,1),(0,2),(4,4)]");
  expect_failure(layout_mma_shared(SHAPE(16, 32), 128, 16, false), "at least 16x64");
  expect_failure(layout_swizzled_shared(2, SHAPE(4, 8), 2, 0, 4, ORDER(1, 0)), "powers of two");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(squares_are_compared_by_name),
      cmocka_unit_test(shrinking_makes_copies_or_deletes_registers),
      cmocka_unit_test(shrinking_takes_any_bases),
      cmocka_unit_test(growing_repeats_the_first_input),
      cmocka_unit_test(standard_dimensions_are_numbered),
      cmocka_unit_test(a_supremum_keeps_both_orders_or_fails),
      cmocka_unit_test(every_conflict_among_four_names_is_reported),
      cmocka_unit_test(reshapes_and_transposes_go_by_axis),
      cmocka_unit_test(blocked_layouts_are_fitted_and_sliced),
      cmocka_unit_test(mma_fragments_are_the_instructions),
      cmocka_unit_test(wgmma_has_its_warps_along_m),
      cmocka_unit_test(shared_rows_are_swizzled),
  };
  return cmocka_run_group_tests(tests, NULL, release_layouts);
}
