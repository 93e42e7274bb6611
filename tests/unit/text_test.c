// The printer and the parser: round trips, the size of the text, and text that is wrong, cut off or mangled.
#include <string.h>

#include "ir/builder.h"
#include "ir/parse.h"
#include "ir/print.h"
#include "support/ir_fixture.h"
#include "support/ir_samples.h"

static const char *const samples[] = {graph_sample, tile_sample, vector_sample, loop_sample};

static void expect_canonical(Context *context, const char *text) {
  assert_string_equal(function_text(context, must_parse(context, text)), text);
}

// Another context creates the nodes in another order.
static size_t expect_round_trip(Context *context, const Function *function) {
  Context other = {0};
  const char *text = function_text(context, function);
  expect_canonical(&other, text);
  context_release(&other);
  return strlen(text);
}

static void every_level_round_trips(void **state) {
  for (int i = 0; i < COUNT_OF(samples); i++) expect_canonical(*state, samples[i]);
}

static void byte_order_marks_carriage_returns_and_comments_are_skipped(void **state) {
  Context *context = *state;
  Text text = {.arena = &context->arena};
  text_print(&text, "\xef\xbb\xbf");
  for (const char *next = tile_sample; *next; next++)
    text_print(&text, *next == '\n' ? " // } \"\r%c\t\r\n" : "%c", *next);
  assert_string_equal(function_text(context, must_parse(context, text_string(&text))), tile_sample);
}

static void awkward_names_are_quoted(void **state) {
  Context *context = *state;
  const char *names[] = {"batch", "batch", "d0", "s0", "min", "and", "xor", "", "a \"b\" \\ %n\n\xc3\xa9"};
  Function *function = function_create(context);
  Shape shape = {.rank = COUNT_OF(names)};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = function_add_symbol(context, function, names[i]);
  function_add_input(context, function, names[shape.rank - 1], TYPE_U8, &shape);
  expect_round_trip(context, function);
  const char *text = function_text(context, function);
  assert_non_null(
      strstr(text, "input \"a \\22b\\22 \\5c %n\\0a\\c3\\a9\" %0: u8[batch, s1, s2, s3, s4, s5, s6, s7, s8]"));
  Function *parsed = must_parse(context, text);
  for (int i = 0; i < shape.rank; i++) assert_string_equal(parsed->symbols.items[i]->name, names[i]);
}

static void constants_keep_every_bit(void **state) {
  Context *context = *state;
  Shape shape = {1, {expr_constant(context, MAX_PRINTED_ELEMENTS)}};
  uint64_t seed = 0;
  for (int trial = 0; trial < 20 * TYPE_COUNT; trial++) {
    ElementType type = (ElementType)(trial % TYPE_COUNT);
    Bits data[MAX_PRINTED_ELEMENTS];
    for (int i = 0; i < MAX_PRINTED_ELEMENTS; i++) data[i] = random_bits(&seed);
    Bits extremes[] = {bits_lowest(type), bits_highest(type), bits_from_double(type, -0.0), 1};
    for (int i = 0; i < COUNT_OF(extremes); i++) bits_store(type, data, i, extremes[i]);
    Function *function = function_create(context);
    build_constant(&(Builder){context, function, &function->body, NULL}, type, &shape, data);
    const void *parsed = must_parse(context, function_text(context, function))->body.items[0]->data;
    for (int i = 0; i < MAX_PRINTED_ELEMENTS; i++)
      assert_int_equal(bits_load(type, parsed, i), bits_load(type, data, i));
  }
}

static void large_constants_are_external(void **state) {
  Context *context = *state;
  static const uint8_t data[MAX_PRINTED_ELEMENTS + 1] = {0};
  Function *function = function_create(context);
  Shape shape = {1, {expr_constant(context, COUNT_OF(data))}};
  build_constant(&(Builder){context, function, &function->body, NULL}, TYPE_U8, &shape, data);
  const char *text = function_text(context, function);
  assert_string_equal(text, "function graph {\n  %0: u8[65] = constant external\n}\n");
  assert_null(must_parse(context, text)->body.items[0]->data);
}

static void shared_nodes_are_written_once(void **state) {
  enum { SCALAR_STEPS = 500, EXPR_STEPS = 14, BYTES_PER_STEP = 400 };
  Context *context = *state;
  Function *function = function_create(context);
  Shape whole = {1, {function_add_symbol(context, function, "n")}}, part = whole;
  Value *input = function_add_input(context, function, "x", TYPE_F32, &whole);
  for (int i = 0; i < EXPR_STEPS; i++) {
    Expr *third = expr_divide(context, part.extents[0], expr_constant(context, 3));
    part.extents[0] = expr_select(context, expr_offset(context, third, -100 - i), third, whole.extents[0]);
  }
  Builder builder = {context, function, &function->body, NULL};
  Scalar *scalar = scalar_read(context, input, shape_variables(context, &part));
  build_map(&builder, &part, scalar);
  size_t length = expect_round_trip(context, function);
  assert_in_range(length, 0, EXPR_STEPS * BYTES_PER_STEP);

  for (int i = 0; i < SCALAR_STEPS; i++) scalar = scalar_binary(context, SCALAR_MULTIPLY, scalar, scalar);
  function->body.items[0]->stores.items[0].value = scalar;
  assert_in_range(expect_round_trip(context, function), length, length + SCALAR_STEPS * BYTES_PER_STEP / 10);
}

static void kernels_have_equal_text_exactly_when_they_are_the_same_code(void **state) {
  Context *context = *state;
  Function *function =
      must_parse(context,
                 "function tile { symbol s0 \"n\" symbol s1 \"n\" input \"x\" %x: f32[s0, s1]"
                 "  %a: f32[4] \"a\" = buffer  %b: f32[4] = buffer  %c: f32[4] = buffer  %wide: f32[5] = buffer"
                 "  kernel (d0 < s0) from \"first\" { generic (d1 < 4) { %a[d1] = negate(%b[d1]) } }"
                 "  kernel (d0 < s0) from \"other buffers\" { generic (d1 < 4) { %c[d1] = negate(%a[d1]) } }"
                 "  kernel (d0 < s0) from \"in place\" { generic (d1 < 4) { %a[d1] = negate(%a[d1]) } }"
                 "  kernel (d0 < s0) from \"other shape\" { generic (d1 < 4) { %a[d1] = negate(%wide[d1]) } }"
                 "  kernel (d0 < s1) from \"other symbol\" { generic (d1 < 4) { %a[d1] = negate(%b[d1]) } } }");
  const char *first =
      "kernel (d0 < s0) {\n  generic (d1 < 4) { %0[d1] = negate(%1[d1]) }\n}\nwhere %0: f32[4]\nwhere %1: f32[4]\n"
      "where s0 in [0, 1099511627776]\n";
  for (int i = 0; i < 5; i++) {
    Text text = {.arena = &context->arena};
    print_op(&text, context, function->body.items[4 + i]);
    assert_int_equal(strcmp(text_string(&text), first) == 0, i < 2 || i == 4);
  }
}

static void expect_refused(Context *context, const char *ops, const char *message) {
  const char *text = arena_format(&context->arena, "function graph { input \"x\" %%x: f32[4]\n%s\n}", ops);
  assert_null(parse_function(context, "test", text, strlen(text)));
  expect_error(context, message);
}

static void errors_point_at_their_token(void **state) {
  static const char *const cases[][2] = {
      {"frobnicate", "test:2:1: expected an op, found `frobnicate`"},
      {"%y: f31[4] = buffer", "test:2:5: expected an element type, found `f31`"},
      {"%x: f32[] = constant {1}", "test:2:1: `%x` is already defined"},
      {"%y: f32[m] = constant {}", "test:2:9: `m` is not defined"},
      {"%y: i8[1] = constant {128}", "test:2:23: expected a number that fits i8, found `128`"},
      {"%y: u8[1] = constant {-1}", "test:2:24: expected a number that fits u8, found `1`"},
      {"%y: f16[1] = constant {1e9}", "test:2:24: expected a number that fits f16, found `1e9`"},
      {"%y: i8[2] = constant {1}", "test:2:22: expected the elements of i8[2], found 1"},
      {"%y: i8[1048576, 1048577] = constant external",
       "test:2:7: the shape has a negative extent, or more than 2^40 elements"},
      {"constant {1}", "test:2:1: constant: expected one result, found 0"},
      {"check %x \"open", "test:2:10: the string is not closed"},
      {"check %x ?", "test:2:10: unexpected byte 0x3f"},
      {"%y: f32[] = generic (d1 < 2) {}", "test:2:22: expected `d0`, found `d1`"},
      {"%y: f32[] = generic () { %y[] = %x[d0] }", "test:2:36: variable d0 is not in scope"},
      {"%y: f32[] = generic () { %y[] = %x[] }", "test:2:33: expected 1 indices for %x, found 0"},
      {"%y: f32[] = generic () { %y[] = add(%x[0], i8(1)) }", "test:2:33: add: expected i8 for operand 0, found f32"},
      {"%y: f32[] = generic () { %y[] = not(%x[0]) }", "test:2:33: not does not accept f32"},
      {"%y: f32[] = generic () { %y[] = bitcast<i8>(%x[0]) }", "test:2:33: cannot bitcast f32 to i8"},
      {"%y: f32[] = generic () { %y[] = %x[data(%x[0], 4)] }", "test:2:36: data: expected i64, found f32"},
      {"} }", "test:2:3: expected the end of the text, found `}`"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) expect_refused(*state, cases[i][0], cases[i][1]);
}

static void expect_too_large(Context *context, const char *start, const char *repeated, const char *message) {
  Text text = {.arena = &context->arena};
  text_print(&text, "function graph { symbol n input \"x\" %%x: f32[n] %%y: f32[] = generic () { %s", start);
  for (int i = 0; i < 10000; i++) text_print(&text, "%s", repeated);
  assert_null(parse_function(context, "test", text.characters, text.length));
  expect_error_with(context, message);
}

static void enormous_expressions_are_refused(void **state) {
  expect_too_large(*state, "e0 = ", "(", "nested more than 256 deep");
  expect_too_large(*state, "e0 = ", "-", "nested more than 256 deep");
  expect_too_large(*state, "$0 = ", "abs(", "nested more than 256 deep");
  expect_too_large(*state, "$0 = %x[0]", " $0 = exp($0)", "more than 4096 operations deep");
  expect_too_large(*state, "e0 = n", " e0 = e0*e0", "the expression is too large");
  expect_too_large(*state, "e0 = n + n/2 + n/3 + n/5", " e0 = e0*e0", "the expression is too large");
  expect_too_large(*state, "e0 = n", " e0 = select(e0 - 7 >= 0, e0/2, e0/3)", "the expression is too large");
}

static void text_cut_off_anywhere_is_an_error(void **state) {
  Context *context = *state;
  for (int i = 0; i < COUNT_OF(samples); i++) {
    for (size_t length = 0; length + 1 < strlen(samples[i]); length++) {
      assert_null(parse_function(context, "test", samples[i], length));
      assert_non_null(context->error);
      assert_null(strchr(context->error, '\n'));
      context_release(context);
    }
  }
}

// Replaces a short stretch by another stretch of some sample, or by any byte.
static Text mutate(Context *context, uint64_t *seed) {
  const char *sample = samples[random_between(seed, 0, COUNT_OF(samples) - 1)];
  const char *donor = samples[random_between(seed, 0, COUNT_OF(samples) - 1)];
  int64_t longest = random_between(seed, 0, 1) ? 1 : 24,
          start = random_between(seed, 0, (int64_t)strlen(sample) - longest);
  char byte = (char)random_bits(seed);
  Text text = {.arena = &context->arena};
  text_append(&text, sample, (size_t)start);
  if (random_between(seed, 0, 9) == 0) text_append(&text, &byte, 1);
  donor += random_between(seed, 0, (int64_t)strlen(donor) - longest);
  text_append(&text, donor, (size_t)random_between(seed, 0, longest));
  text_print(&text, "%s", sample + start + random_between(seed, 0, longest));
  return text;
}

static void mangled_text_is_an_error_or_a_function_that_round_trips(void **state) {
  Context *context = *state;
  for (uint64_t trial = 0; trial < 20000; trial++) {
    Text text = mutate(context, &(uint64_t){trial << 32});
    Function *function = parse_function(context, "test", text.characters, text.length);
    assert_true(!function != !context->error);
    if (function) expect_round_trip(context, function);
    context_release(context);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(every_level_round_trips),
      IR_TEST(byte_order_marks_carriage_returns_and_comments_are_skipped),
      IR_TEST(awkward_names_are_quoted),
      IR_TEST(constants_keep_every_bit),
      IR_TEST(large_constants_are_external),
      IR_TEST(shared_nodes_are_written_once),
      IR_TEST(kernels_have_equal_text_exactly_when_they_are_the_same_code),
      IR_TEST(errors_point_at_their_token),
      IR_TEST(enormous_expressions_are_refused),
      IR_TEST(text_cut_off_anywhere_is_an_error),
      IR_TEST(mangled_text_is_an_error_or_a_function_that_round_trips),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
