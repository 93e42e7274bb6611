// Each rule of the verifier, broken once: in text where the parser lets it through, and otherwise in memory.
#include "ir/verify.h"

#include <string.h>

#include "ir/parse.h"
#include "support/ir_fixture.h"
#include "support/ir_samples.h"

typedef struct {
  const char *ops, *message;
} Case;

static void expect_invalid(Context *context, const char *level, int count, const Case *cases) {
  for (int i = 0; i < count; i++) {
    const char *text =
        arena_format(&context->arena, "function %s { symbol n symbol m symbol step input \"x\" %%x: f32[n]\n%s\n}",
                     level, cases[i].ops);
    assert_null(parse_function(context, "test", text, strlen(text)));
    expect_error(context, cases[i].message);
  }
}

static void graph_rules_are_enforced(void **state) {
  static const Case cases[] = {
      {"%y: f32[4] = register", "test:2:1: register: is not allowed at the graph level"},
      {"%y: f32[4] = buffer in %x",
       "test:2:1: buffer: can only lie in a buffer with memory of its own, outside kernels and below the graph level"},
      {"bind step = %x \"\"", "test:2:1: bind: the operand must be one i64, but is f32[n]"},
      {"%a: i64[] = constant {1}\nbind n = %a \"\"", "test:3:1: bind: the size n already has a value"},
      {"%y: f32[n] = constant external", "test:2:1: constant: the shape must be static, but is f32[n]"},
      {"check %x \"\"", "test:2:1: check: the condition must be one bool, but is f32[n]"},
      {"require step >= 1 \"\"",
       "test:2:1: require: symbol step is neither an extent of an input nor bound by an op in scope"},
      {"%y: f32[] = generic () {}", "test:2:1: generic: must have one store, but has 0"},
      {"%y: i8[] = generic () { %y[] = %x[0] }", "test:2:1: generic: the stored value must be i8, but is f32"},
      {"%y: f32[] = generic () { %y[] = %y[] }", "test:2:1: generic: uses a value of type f32[] before its definition"},
      {"%y: f32[2] = generic (d0 < 2) { %y[1 - d0] = %x[0] }",
       "test:2:1: generic: must store each element of its result, f32[2], at its parallel variables"},
      {"%y: f32[] = generic () reduce (d0 < n) { %y[] = %x[d0] }", "test:2:1: generic: variable d0 is not in scope"},
      {"%y: f32[] = generic () reduce (d0 < n) { a0 = %x[d0] next a0 = a0 %y[] = a0 }",
       "test:2:1: generic: variable d0 is not in scope"},
      {"%y: f32[] = generic () { a0 = f32(0) a1 = a0 %y[] = a0 }",
       "test:2:1: generic: an initial value uses an accumulator"},
      {"%y: f32[] = generic () { a0 = f32(0) next a0 = i8(0) %y[] = a0 }",
       "test:2:1: generic: an accumulator's update must be f32, but is i8"},
      {"%y: f32[] = generic () { %y[] = across_lanes<add>(%x[0]) }",
       "test:2:1: generic: across_lanes has no lanes to combine"},
      {"output \"y\" %x as [n, 2]", "function: \"y\" is f32[n, 2], but its value is f32[n]"},
  };
  expect_invalid(*state, "graph", COUNT_OF(cases), cases);
}

static void loops_keep_their_signature_and_scope(void **state) {
  static const Case cases[] = {
      {"loop n < 2 {}", "test:2:1: loop: the counter n already has a value"},
      {"loop 0 < 2 {}", "test:2:1: loop: the counter must be a symbol"},
      {"loop step < 2 with %a: f32[n] = %x {}",
       "test:2:1: loop: 1 operands, 1 arguments, 0 yields and 0 results do not match"},
      {"%y: f32[n] = loop step < 2 with %a: i8[n] = %x { yield %a }",
       "test:2:1: loop: argument 0 must be f32[n], but is i8[n]"},
      {"%y: f32[n] = loop step < 2 { yield %x }", "test:2:1: loop: result 0 must be f32[2, n], but is f32[n]"},
      {"loop step < 2 { %a: i64[] = constant {1} bind m = %a \"\" }\nrequire m >= 1 \"\"",
       "test:3:1: require: symbol m is neither an extent of an input nor bound by an op in scope"},
      {"%y: f32[m] = loop step < 2 size m = n next m + 1 with %a: f32[m] = %x { yield %a }",
       "test:2:1: loop: yield 0 must be f32[m + 1], but is f32[m]"},
      {"loop step < 2 { %a: bool[] = constant {1} }\ncheck %a \"\"",
       "test:3:1: check: uses a value of type bool[] outside its block"},
  };
  expect_invalid(*state, "graph", COUNT_OF(cases), cases);
}

static void tile_rules_are_enforced(void **state) {
  static const Case cases[] = {
      {"for (d0 < 2) {}", "test:2:1: for: must be within a kernel"},
      {"kernel () { kernel () {} }", "test:2:13: kernel: must not be within a kernel"},
      {"kernel () { for (d0 < 2, d1 < 2) {} }", "test:2:13: for: must have one loop, but has 2"},
      {"kernel () { generic () { %x[0] = f32(0) } }",
       "test:2:13: generic: stores into a read-only value of type f32[n]"},
      {"setup { %w: i8[] = buffer }\nkernel () { generic () { %w[] = i8(0) } }",
       "test:3:13: generic: stores into a read-only value of type i8[]"},
      {"setup { %w: i8[n] = buffer }", "test:2:9: buffer: setup depends on the size n"},
      {"setup { check %x \"\" }", "test:2:9: check: setup uses input \"x\""},
      {"output \"y\" %x", "function: output \"y\" must be a buffer of its own in the body"},
      {"%y: i8[] = buffer output \"y\" %y output \"z\" %y",
       "function: output \"z\" must be a buffer of its own in the body"},
  };
  expect_invalid(*state, "tile", COUNT_OF(cases), cases);
}

static void vector_rules_are_enforced(void **state) {
  static const Case cases[] = {
      {"%y: f32[2, 2] = buffer", "test:2:1: buffer: values have rank 1 at the vector level, found f32[2, 2]"},
      {"kernel () { %r: f32[4] = register\nassign { %r[4] = f32(0) } }",
       "test:3:1: assign: a register of type f32[4] has no fixed elements at index 4"},
      {"%y: f32[n] = buffer kernel () {\nassign (lane < n) { %y[lane] = f32(0) } }",
       "test:3:1: assign: the lane count must be a constant in 1..1024, but is n"},
  };
  expect_invalid(*state, "vector", COUNT_OF(cases), cases);
}

static void a_variable_must_have_the_extent_of_its_loop(void **state) {
  Context *context = *state;
  Function *function = must_parse(context, graph_sample);
  function->body.items[1]->domain.extents[1] = expr_constant(context, 5);
  assert_false(verify_function(context, function));
  expect_error(context, "test:5:3: generic: variable d1 has extent 6, but its loop has 5");
  assert_non_null(strstr(function_text(context, function), "%1[(d1 < 6)]"));
}

static void accumulators_must_exist_and_keep_their_type(void **state) {
  Context *context = *state;
  Function *function = must_parse(context, graph_sample);
  Store *store = function->body.items[1]->stores.items;
  store->value = scalar_accumulator(context, TYPE_F32, 1);
  assert_false(verify_function(context, function));
  expect_error(context, "test:5:3: generic: uses accumulator 1, but has 1");
  store->value = scalar_convert(context, TYPE_F32, scalar_accumulator(context, TYPE_F64, 0));
  assert_false(verify_function(context, function));
  expect_error(context, "test:5:3: generic: a use of an accumulator must be f32, but is f64");
}

static void a_value_is_defined_once(void **state) {
  Context *context = *state;
  Function *function = must_parse(context, graph_sample);
  LIST_PUSH(&context->arena, &function->body, function->body.items[0]);
  assert_false(verify_function(context, function));
  expect_error(context, "test:4:3: constant: defines a value for the second time");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(graph_rules_are_enforced),
      IR_TEST(loops_keep_their_signature_and_scope),
      IR_TEST(tile_rules_are_enforced),
      IR_TEST(vector_rules_are_enforced),
      IR_TEST(a_variable_must_have_the_extent_of_its_loop),
      IR_TEST(accumulators_must_exist_and_keep_their_type),
      IR_TEST(a_value_is_defined_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
