// Functions with late symbols, written as text, through the passes and the runtime.
#include <string.h>

#include "support/jit_fixture.h"
#include "support/pass_fixture.h"
#include "target/cpu/cpu.h"
#include "target/cpu/pipeline.h"

#define HEADER "function graph { symbol n symbol step symbol other symbol s symbol t input \"x\" %x: f32[n]"
// Binds s to n - 2, as if from data.
#define BIND_S "%size: i64[] = generic () { %size[] = index(n - 2) } bind s = %size \"expected a size\""

// Appends x + step in each trip, and stacks the last element, until that reaches 3000.
static const char growing_loop[] = HEADER
    "%go: bool[] = constant {1}"
    "%c: bool[], %y: f32[s], %z: f32[t] = loop step < 1000000 size s = n next s + n size t = 0 next step + 1"
    "    while with %p: bool[] = %go, %a: f32[s] = %x {"
    "  %new: f32[n] = generic (d0 < n) { %new[d0] = add(%x[d0], convert<f32>(index(step))) }"
    "  %b: f32[s + n] = generic (d0 < s + n) { %b[d0] = guard(d0 - s >= 0, %new[d0 - s], %a[d0]) }"
    "  %last: f32[] = generic () { %last[] = %b[s + n - 1] }"
    "  %q: bool[] = generic () { %q[] = less(%last[], f32(3000)) }"
    "  yield %q, %b, %last }"
    "%sum: f32[2] = generic (d0 < 2) { %sum[d0] = guard(d0 - 1 >= 0, %y[s - 1], %z[t - 2]) }"
    "output \"sum\" %sum }";

// x squared if x[0] is negative, and otherwise its first element.
static const char uneven_branches[] = HEADER
    "%yes: bool[] = generic () { %yes[] = less(%x[0], f32(0)) } %no: bool[] = generic () { %no[] = not(%yes[]) }"
    "%none: f32[0] = buffer"
    "%c: bool[], %first: f32[s] = loop step < 1 size s = 0 next n while with %p: bool[] = %yes, %a: f32[s] = %none {"
    "  require n - 2 >= 0 \"expected two elements\""
    "  %u: f32[n] = generic (d0 < n) { %u[d0] = multiply(%x[d0], %x[d0]) } yield %p, %u }"
    "%d: bool[], %y: f32[t] = loop other < 1 size t = s next 1 while with %q: bool[] = %no, %b: f32[t] = %first {"
    "  %v: f32[1] = generic (d0 < 1) { %v[0] = %x[0] } yield %q, %v }"
    "output \"y\" %y }";

static void a_piece_computed_before_a_bind_is_not_placed_in_a_buffer_sized_by_it(void **state) {
  const char *text =
      text_after(*state, "bufferize",
                 HEADER "%a: f32[n] = generic (d0 < n) { %a[d0] = exp(%x[d0]) }" BIND_S
                        "%b: f32[s] = generic (d0 < s) { %b[d0] = tanh(%x[d0]) }"
                        "%c: f32[n + s] = generic (d0 < n + s) { %c[d0] = guard(d0 - n >= 0, %b[d0 - n], %a[d0]) }"
                        "%y: f32[] = generic () reduce (d0 < n + s) { a0 = f32(0) next a0 = add(a0, %c[d0]) %y[] = a0 }"
                        "output \"y\" %y }");
  expect_count(text, "f32[n] = buffer", 1);
  expect_count(text, "f32[s] = buffer", 0);
}

static void a_carried_tensor_grows_in_place(void **state) {
  expect_count(text_after(*state, "bufferize", growing_loop), "generic (d0 < s)", 0);
  Loaded *loaded = load_function(*state, must_parse(*state, text_after(*state, "legalize", growing_loop)));
  float sum[2];
  loaded->workspace->shapes[0] = (TensorShape){1, (int64_t[]){3}};
  loaded->workspace->inputs[0] = (char *)(float[]){7, 7, 0.5F};
  loaded->workspace->outputs[0] = (char *)sum;
  assert_true(loaded_run(loaded));
  assert_memory_equal(sum, ((float[]){2999.5F, 3000.5F}), sizeof(sum));
}

static Loaded *load_branches(Context *context) {
  Function *function = must_parse(context, uneven_branches);
  Cpu cpu;
  assert_true(cpu_find(context, NULL, NULL, &cpu));
  assert_true(pipeline_run(context, function, &cpu.machine, cpu_pipeline, NULL));
  return load_function(context, function);
}

static bool run_into(Loaded *loaded, int64_t length, const float *input, float *output, size_t room_bytes) {
  Workspace *workspace = loaded->workspace;
  workspace->shapes[0] = (TensorShape){1, &length};
  workspace->inputs[0] = (char *)input;
  workspace->outputs[0] = (char *)output;
  workspace->growths[0] = (Growth){.owner = OWNER_CALLER, .room_bytes = room_bytes};
  return loaded_run(loaded);
}

static void a_branch_computes_into_the_memory_of_the_caller(void **state) {
  Loaded *loaded = load_branches(*state);
  assert_int_equal(loaded->plan.growing_region_count, 0);
  float output[3] = {0};
  assert_true(run_into(loaded, 3, (float[]){4, 5, 6}, output, sizeof(float)));
  assert_memory_equal(output, ((float[]){4, 0, 0}), sizeof(output));
  assert_true(run_into(loaded, 3, (float[]){-4, 5, 6}, output, sizeof(output)));
  assert_memory_equal(output, ((float[]){16, 25, 36}), sizeof(output));
  assert_false(run_into(loaded, 3, (float[]){-4, 5, 6}, output, sizeof(float)));
  assert_string_equal(loaded->failure.message, "output \"y\": expected room for 12 bytes, found 4");
}

static void a_requirement_only_counts_in_a_branch_that_runs(void **state) {
  Loaded *loaded = load_branches(*state);
  float output;
  assert_true(run_into(loaded, 1, (float[]){1}, &output, sizeof(output)));
  assert_false(run_into(loaded, 1, (float[]){-1}, &output, sizeof(output)));
  assert_non_null(strstr(loaded->failure.message, "expected two elements; found n = 1"));
}

static void nothing_leaves_a_loop_past_a_requirement_or_a_bind(void **state) {
  const char *text =
      text_after(*state, "hoist-constants",
                 HEADER
                 "%y: f32[n, 1] = loop step < n {"
                 "  %a: f32[1] = generic (d0 < 1) { %a[0] = exp(%x[3]) } require n - 4 >= 0 \"\" yield %a }"
                 "%z: f32[2] = loop other < 2 {" BIND_S
                 "  %b: f32[] = generic () { %b[] = exp(%x[s]) } yield %b }"
                 "output \"y\" %y output \"z\" %z }");
  assert_true(strstr(text, "loop step") < strstr(text, "require") && strstr(text, "require") < strstr(text, "[3]"));
  assert_true(strstr(text, "bind") < strstr(text, "[s]"));
}

static void weights_that_two_loops_use_are_packed_once(void **state) {
#define PRODUCT(result)                                                                                                \
  result                                                                                                               \
      ": f32[8, 32] = generic (d0 < 8, d1 < 32) reduce (d2 < 32) { a0 = f32(0) next a0 = fma(%x[d0, d2], %w[d1, d2], " \
      "a0)" result "[d0, d1] = a0 } yield " result
  const char *text = text_after(*state, "hoist-constants",
                                "function graph { symbol step input \"x\" %x: f32[8, 32] %w: f32[32, 32] = constant external"
                                "%y: f32[1, 8, 32] = loop step < 1 {" PRODUCT("%a") "}"
                                "%z: f32[1, 8, 32] = loop step < 1 {" PRODUCT("%b") "} output \"y\" %y output \"z\" %z }");
  expect_count(text, "= generic", 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_piece_computed_before_a_bind_is_not_placed_in_a_buffer_sized_by_it),
      IR_TEST(a_carried_tensor_grows_in_place),
      IR_TEST(a_branch_computes_into_the_memory_of_the_caller),
      IR_TEST(a_requirement_only_counts_in_a_branch_that_runs),
      IR_TEST(nothing_leaves_a_loop_past_a_requirement_or_a_bind),
      IR_TEST(weights_that_two_loops_use_are_packed_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
