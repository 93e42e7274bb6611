// Updates and conditional loops, and the operations made of them.
#include "ir/interpret.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "support/pass_fixture.h"

static Value *add_input(Builder *builder, ElementType type, int64_t rows, int64_t columns) {
  Shape shape = {2, {expr_constant(builder->context, rows), expr_constant(builder->context, columns)}};
  return function_add_input(builder->context, builder->function, "x", type, &shape);
}

static void expect_result(Builder *builder, Value *result, const void *const *inputs, const void *expected,
                          size_t bytes) {
  function_add_output(builder->context, builder->function, "y", result);
  void *output = arena_allocate(&builder->context->arena, bytes, 1);
  Context own = {0};
  assert_true(interpret_function(&own, builder->function, inputs, &output, (int64_t[2]){0}));
  context_release(&own);
  assert_memory_equal(output, expected, bytes);
}

static void apply_binary(Context *context, const void *opcode, Scalar *const *arguments, Scalar **results) {
  results[0] = scalar_binary(context, *(const ScalarOpcode *)opcode, arguments[0], arguments[1]);
}

static const ScalarFunction add = {apply_binary, &(const ScalarOpcode){SCALAR_ADD}};

static void a_scatter_adds_repeated_windows_and_skips_those_that_do_not_fit(void **state) {
  Builder builder = start_function(*state);
  Value *base = add_input(&builder, TYPE_F32, 1, 5), *indices = add_input(&builder, TYPE_I32, 4, 1), *result;
  Shape shape = {3, {expr_constant(*state, 4), expr_constant(*state, 1), expr_constant(*state, 2)}};
  Value *updates = build_constant(&builder, TYPE_F32, &shape, (float[]){1, 2, 10, 20, 100, 200, 1000, 2000});
  tensor_scatter(&builder, &(Scatter){1, &base, &updates, indices, {1}, add}, &result);
  const void *inputs[] = {(float[]){0, 0, 0, 0, 7}, (int32_t[]){1, 4, 2, -1}};
  expect_result(&builder, result, inputs, (float[]){0, 1, 102, 200, 7}, 5 * sizeof(float));
}

static void a_scan_may_run_backwards(void **state) {
  Builder builder = start_function(*state);
  Value *x = add_input(&builder, TYPE_F32, 2, 3), *result;
  tensor_scan(&builder, 1, &x, 1, true, add, &result);
  expect_result(&builder, result, (const void *[]){(float[]){1, 2, 3, 4, 5, 6}}, (float[]){6, 5, 3, 15, 11, 6},
                6 * sizeof(float));
  text_after(*state, "legalize", function_text(*state, builder.function));
}

static void a_sort_is_stable_at_any_length_even_with_a_loose_comparator(void **state) {
  uint64_t seed = 1;
  for (int length = 4; length <= 37; length += 3) {
    float keys[37];
    int32_t expected[37], count = 0;
    for (int i = 0; i < length; i++) keys[i] = (float)random_between(&seed, 0, 5);
    for (int key = 0; key <= 5; key++) {
      for (int i = 0; i < length; i++) {
        if (keys[i] == (float)key) expected[count++] = i;
      }
    }
    Builder builder = start_function(*state);
    Value *x = add_input(&builder, TYPE_F32, 1, length), *results[2];
    tensor_sort(&builder, 1, &x, 1,
                (ScalarFunction){apply_binary, &(ScalarOpcode){length % 2 ? SCALAR_LESS : SCALAR_LESS_EQUAL}}, results);
    expect_result(&builder, results[1], (const void *[]){keys}, expected, length * sizeof(int32_t));
    builder.function->outputs.items[0].value = results[0];
    expect_count(text_after(*state, "legalize", function_text(*state, builder.function)), "kernel", 5);
  }
}

static const char *after_loop(Context *context, const char *last, const char *sum) {
  return text_after(context, last,
                    arena_format(&context->arena,
                                 "function graph { symbol step input \"x\" %%x: f32[6, 20]"
                                 "  %%true: bool[] = generic () { %%true[] = bool(1) }"
                                 "  %%zero: f32[] = generic () { %%zero[] = f32(0) }"
                                 "  %%c: bool[], %%y: f32[6, 20], %%z: f32[] = loop step < 100 while"
                                 "      with %%go: bool[] = %%true, %%a: f32[6, 20] = %%x, %%b: f32[] = %%zero {"
                                 "    %%e: f32[20] = generic (d0 < 20) { %%e[d0] = exp(%%x[0, d0]) }"
                                 "    %%u: f32[6, 20] = update (d0 < 20) with %%a { %%u[min(step, 5), d0] = "
                                 "fma(%%e[d0], %%e[19 - d0], %%u[min(step, 5), d0]) }"
                                 "    %%s: f32[] = generic () { %%s[] = add(%%b[], %s[1, 3]) }"
                                 "    %%more: bool[] = generic () { %%more[] = less(index(step), i64(3)) }"
                                 "    yield %%more, %%u, %%s }"
                                 "  output \"y\" %%y output \"z\" %%z }",
                                 sum));
}

static void an_update_of_a_carried_tensor_is_in_place_unless_the_old_one_is_read_later(void **state) {
  expect_count(after_loop(*state, "bufferize", "%u"), "f32[6, 20] = buffer", 1);
  expect_count(after_loop(*state, "bufferize", "%a"), "f32[6, 20] = buffer", 2);
  expect_count(after_loop(*state, "legalize", "%a"), " while %", 1);
}

static void invariant_work_leaves_its_loop(void **state) {
  expect_count(after_loop(*state, "hoist-constants", "%u"), "exp(%0[0, d0]) }\n  %", 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_scatter_adds_repeated_windows_and_skips_those_that_do_not_fit),
      IR_TEST(a_scan_may_run_backwards),
      IR_TEST(a_sort_is_stable_at_any_length_even_with_a_loose_comparator),
      IR_TEST(an_update_of_a_carried_tensor_is_in_place_unless_the_old_one_is_read_later),
      IR_TEST(invariant_work_leaves_its_loop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
