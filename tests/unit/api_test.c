// The public interface as a user calls it, on both targets.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/onnx_fixture.h"
#include "support/status_fixture.h"

// The caller frees the path.
static char *save(Message message) {
  char *path = strdup(P_tmpdir "/tegula api XXXXXX");
  int file = mkstemp(path);
  assert_int_equal(write(file, message.bytes, message.size), message.size);
  assert_int_equal(close(file), 0);
  return path;
}

// A test's state is the name of its target.
static tegula_model *open_model(void **state) {
  Message message = model_with("Mul");
  tegula_source source = source_of(&message);
  tegula_model *model;
  expect_success(tegula_model_open(&source, &(tegula_options){.target = *state, .threads = 2}, &model));
  explicit_bzero(&message, sizeof(message));
  return model;
}

static float x_data[] = {1, 2, 3, 4}, y_data[] = {4, 4, 4, 4};
static const float sum_data[] = {5, 6, 7, 8}, scaled_data[] = {50, 600, 70, 800};

static tegula_tensor matrix(const char *name, int64_t rows, float *data) {
  return (tegula_tensor){name, TEGULA_F32, 2, {rows, 2}, data, rows * 2 * sizeof(float)};
}

static void expect_matrix(const tegula_tensor *output, int64_t rows, const float *data) {
  assert_int_equal(output->type, TEGULA_F32);
  assert_int_equal(output->rank, 2);
  assert_memory_equal(output->dims, ((int64_t[]){rows, 2}), 2 * sizeof(int64_t));
  assert_int_equal(output->bytes, rows * 2 * sizeof(float));
  assert_non_null(output->data);
  assert_memory_equal(output->data, data, output->bytes);
}

static void expect_scaled(tegula_model *model, int64_t rows) {
  tegula_tensor inputs[] = {matrix("y", rows, rows ? y_data : NULL), matrix("x", rows, x_data)};
  tegula_tensor output = {.name = "scaled"};
  expect_success(tegula_model_run(model, inputs, 2, &output, 1));
  expect_matrix(&output, rows, scaled_data);
  tegula_free(output.data);
}

static void one_model_serves_every_batch_size(void **state) {
  tegula_model *model = open_model(state);
  for (int i = 0; i < 6; i++) expect_scaled(model, i % 3);
  tegula_model_destroy(model);
}

static void outputs_come_in_any_order_and_may_use_the_callers_memory(void **state) {
  tegula_model *model = open_model(state);
  float room[5] = {[4] = -1};
  tegula_tensor inputs[] = {matrix("x", 2, x_data), matrix("y", 2, y_data)};
  tegula_tensor outputs[] = {{.name = "scaled"}, {.name = "sum", .data = room, .bytes = 15}, {.name = "scaled"}};
  expect_status(tegula_model_run(model, inputs, 2, outputs, 3), TEGULA_BAD_DATA,
                "output \"sum\": expected room for 16 bytes, found 15");
  assert_null(outputs[0].data);
  outputs[1].bytes = sizeof(room);
  expect_success(tegula_model_run(model, inputs, 2, outputs, 3));
  tegula_model_destroy(model);
  expect_matrix(&outputs[0], 2, scaled_data);
  expect_matrix(&outputs[1], 2, sum_data);
  expect_matrix(&outputs[2], 2, scaled_data);
  assert_ptr_equal(outputs[1].data, room);
  assert_true(room[4] == -1);
  tegula_free(outputs[0].data);
  tegula_free(outputs[2].data);
}

static void wrong_inputs_are_refused_with_what_was_expected_and_found(void **state) {
  const struct {
    tegula_tensor y;
    const char *message;
  } cases[] = {
      {matrix("z", 2, y_data), "unknown input \"z\"; expected one of \"x\", \"y\""},
      {matrix("x", 2, y_data), "input \"x\" is given twice"},
      {{"y", TEGULA_I32, 2, {2, 2}, y_data, 16}, "input \"y\": expected type f32, found i32"},
      {{"y", TEGULA_F32, 1, {4}, y_data, 16}, "input \"y\": expected shape [batch, 2], found [4]: the rank must be 2"},
      {{"y", TEGULA_F32, 2, {2, 1}, y_data, 16}, "found [2, 1]: dimension 1 must be 2"},
      {{"y", TEGULA_F32, 2, {-2, 2}, y_data, 16}, "found [-2, 2]: an extent must be from 0 to"},
      {matrix("y", 3, (float[6]){0}), "node \"sum\" (Add): expected shapes that broadcast"},
      {{"y", TEGULA_F32, 2, {2, 2}, y_data, 12}, "input \"y\": expected 16 bytes of data, found 12"},
      {matrix("y", 2, NULL), "input \"y\": expected 16 bytes of data, found 0"},
  };
  tegula_model *model = open_model(state);
  tegula_tensor inputs[] = {matrix("x", 2, x_data), matrix("y", 2, y_data)};
  expect_status(tegula_model_run(model, inputs, 1, NULL, 0), TEGULA_BAD_DATA, "missing input \"y\"");
  expect_status(tegula_model_run(model, inputs, 2, &(tegula_tensor){.name = "x"}, 1), TEGULA_BAD_DATA,
                "unknown output \"x\"; expected one of \"sum\", \"scaled\"");
  for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
    inputs[1] = cases[i].y;
    expect_status(tegula_model_run(model, inputs, 2, NULL, 0), TEGULA_BAD_DATA, cases[i].message);
    expect_scaled(model, 2);
  }
  tegula_model_destroy(model);
}

static void an_open_model_does_not_need_its_file(void **state) {
  char *path = save(model_with("Mul"));
  tegula_model *model;
  expect_success(tegula_model_open(&(tegula_source){.path = path}, &(tegula_options){.target = *state}, &model));
  assert_int_equal(truncate(path, 0), 0);
  assert_int_equal(unlink(path), 0);
  expect_scaled(model, 2);
  tegula_model_destroy(model);
  expect_status(tegula_model_open(&(tegula_source){.path = path}, NULL, &model), TEGULA_BAD_MODEL, path);
  assert_null(model);
  free(path);
}

typedef struct {
  tegula_model *model;
  atomic_int started, wrong;
} Crowd;

static void *run_repeatedly(void *state) {
  Crowd *crowd = state;
  float mine = (float)crowd->started++, data[] = {mine, mine, mine, mine};
  for (int i = 0; i < 2000; i++) {
    int rows = 1 + i % 2;
    tegula_tensor inputs[] = {matrix("x", rows, data), matrix("y", rows, y_data)}, output = {.name = "scaled"};
    tegula_status *status = tegula_model_run(crowd->model, inputs, 2, &output, 1);
    crowd->wrong += status || output.dims[0] != rows || ((float *)output.data)[2 * rows - 1] != (mine + 4) * 100;
    tegula_status_destroy(status);
    tegula_free(output.data);
  }
  return NULL;
}

static void concurrent_runs_do_not_disturb_each_other(void **state) {
  enum { THREADS = 6 };
  Crowd crowd = {.model = open_model(state)};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_create(&threads[i], NULL, run_repeatedly, &crowd), 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  assert_int_equal(crowd.wrong, 0);
  tegula_model_destroy(crowd.model);
}

static void a_description_names_free_dimensions_and_shows_fixed_ones(void **state) {
  tegula_model *model = open_model(state);
  const tegula_description *described = tegula_model_describe(model);
  assert_string_equal(described->graph_name, "example");
  assert_int_equal(described->input_count, 2);
  assert_string_equal(described->outputs[1].name, "scaled");
  assert_memory_equal(described->inputs[0].dims, ((int64_t[]){-1, 2}), 2 * sizeof(int64_t));
  assert_string_equal(described->inputs[0].dim_names[0], "batch");
  assert_null(described->inputs[0].dim_names[1]);
  tegula_model_destroy(model);

  Message message = model_with("Mul");
  tegula_source source = source_of(&message);
  tegula_options options = {.target = *state, .dims = &(tegula_dim){"batch", 7}, .dim_count = 1};
  tegula_description *inspected;
  expect_success(tegula_inspect(&source, &options, &inspected));
  assert_int_equal(inspected->outputs[1].dims[0], 7);
  assert_true(inspected->weight_bytes >= (int64_t)sizeof(weights));
  assert_null(inspected->unsupported);
  tegula_description_destroy(inspected);
}

static void an_unsupported_model_can_be_inspected_but_not_opened(void **state) {
  (void)state;
  Message message = model_with("Frobnicate");
  tegula_source source = source_of(&message);
  tegula_model *model;
  expect_status(tegula_model_open(&source, NULL, &model), TEGULA_BAD_MODEL, "Frobnicate");
  tegula_description *description;
  expect_success(tegula_inspect(&source, NULL, &description));
  assert_non_null(strstr(description->unsupported, "Frobnicate"));
  assert_int_equal(description->operation_count, 2);
  tegula_description_destroy(description);
  source.byte_count /= 2;
  expect_status(tegula_inspect(&source, NULL, &description), TEGULA_BAD_MODEL, "");
}

static void senseless_options_are_refused(void **state) {
  (void)state;
  Message message = model_with("Mul");
  tegula_source source = source_of(&message);
  const struct {
    tegula_options options;
    const char *message;
  } cases[] = {
      {{.target = "abacus"}, "unknown target \"abacus\"; expected one of: cpu, reference, pim"},
      {{.cpu = "abacus"}, "unknown CPU \"abacus\"; expected one of: host"},
      {{.threads = -1}, "found -1"},
      {{.dims = &(tegula_dim){"batch", -1}, .dim_count = 1}, "dimension \"batch\": expected a size from 0"},
  };
  for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
    tegula_model *model;
    expect_status(tegula_model_open(&source, &cases[i].options, &model), TEGULA_BAD_ARGUMENT, cases[i].message);
  }
  char *text;
  expect_status(tegula_emit(&source, NULL, "poetry", NULL, &text), TEGULA_BAD_ARGUMENT, "ir, linalg, llvm, asm");
  expect_status(tegula_emit(&source, NULL, "ir", "polish", &text), TEGULA_BAD_ARGUMENT, "unknown pass \"polish\"");
}

static void expect_emitted(const char *cpu, const char *kind, const char *after_pass, const char *part) {
  Message message = model_with("Mul");
  tegula_source source = source_of(&message);
  char *text;
  expect_success(tegula_emit(&source, &(tegula_options){.cpu = cpu}, kind, after_pass, &text));
  if (!strstr(text, part)) fail_msg("expected \"%s\" in:\n%s", part, text);
  tegula_free(text);
}

static void every_level_can_be_emitted(void **state) {
  (void)state;
  expect_emitted(NULL, "ir", "import", "function graph");
  expect_emitted(NULL, "ir", NULL, "function vector");
  expect_emitted(NULL, "linalg", NULL, "func.func @main(");
  expect_emitted(NULL, "llvm", NULL, "void @kernel_0(");
  expect_emitted(NULL, "asm", NULL, "kernel_0:");
}

static void code_for_a_newer_cpu_is_emitted_but_not_run(void **state) {
  (void)state;
#ifdef __x86_64__
  expect_emitted("sapphirerapids", "llvm", NULL, "+avx512fp16");
  if (__builtin_cpu_supports("avx512bf16")) skip();
  Message message = model_with("Mul");
  tegula_source source = source_of(&message);
  tegula_model *model;
  expect_status(tegula_model_open(&source, &(tegula_options){.cpu = "sapphirerapids"}, &model), TEGULA_BAD_ARGUMENT,
                "avx512bf16");
#else
  skip();
#endif
}

static void a_profile_covers_every_node(void **state) {
  tegula_model *model = open_model(state);
  tegula_tensor inputs[] = {matrix("x", 2, x_data), matrix("y", 2, y_data)};
  tegula_profile *profile;
  expect_success(tegula_model_profile(model, inputs, 2, 3, &profile));
  bool has_sum = false, has_scaled = false;
  for (int i = 0; i < profile->kernel_count; i++) {
    const tegula_kernel_profile *kernel = &profile->kernels[i];
    assert_int_equal(kernel->launches, 1);
    assert_true(kernel->seconds > 0);
    for (int j = 0; j < kernel->node_count; j++) {
      has_sum |= !strcmp(kernel->nodes[j], "sum (Add)");
      has_scaled |= !strcmp(kernel->nodes[j], "scaled (Mul)");
    }
  }
  assert_true(has_sum && has_scaled);
  tegula_profile_destroy(profile);
  tegula_model_destroy(model);
}

static void a_tensor_file_is_read(void **state) {
  (void)state;
  char *path = save(weight_tensor());
  tegula_tensor tensor;
  expect_success(tegula_tensor_read(path, &tensor));
  assert_true(tensor.type == TEGULA_F32 && tensor.rank == 1 && tensor.dims[0] == 2 && tensor.bytes == sizeof(weights));
  assert_memory_equal(tensor.data, weights, sizeof(weights));
  tegula_free(tensor.data);
  assert_int_equal(truncate(path, 10), 0);
  expect_status(tegula_tensor_read(path, &tensor), TEGULA_BAD_DATA, path);
  assert_int_equal(unlink(path), 0);
  free(path);
}

// longer = SequenceInsert(list, x)
static tegula_model *open_appending_model(void **state) {
  Message sequence = {0}, type = {0}, graph = {0};
  put_message(&sequence, 1, matrix_type());
  put_message(&type, 4, sequence);
  put_message(&graph, 1, node("SequenceInsert", "list", "x", "longer"));
  put_message(&graph, 11, typed_port("list", type));
  put_message(&graph, 11, port("x"));
  put_message(&graph, 12, typed_port("longer", type));
  Message message = model_of(graph);
  tegula_source source = source_of(&message);
  tegula_model *model;
  expect_success(tegula_model_open(&source, &(tegula_options){.target = *state}, &model));
  return model;
}

static void a_sequence_is_one_block_that_can_be_fed_back(void **state) {
  tegula_model *model = open_appending_model(state);
  assert_true(tegula_model_describe(model)->inputs[0].is_sequence);
  tegula_tensor inputs[] = {{.name = "list", .type = TEGULA_SEQUENCE, .rank = 1}, matrix("x", 2, x_data)};
  tegula_tensor first = {.name = "longer"};
  expect_success(tegula_model_run(model, inputs, 2, &first, 1));
  inputs[0] = first;
  inputs[0].name = "list";
  inputs[1] = matrix("x", 1, y_data);

  tegula_tensor room[4], outputs[] = {{.name = "longer"}, {.name = "longer", .data = room, .bytes = sizeof(room[0])}};
  expect_status(tegula_model_run(model, inputs, 2, outputs, 2), TEGULA_BAD_DATA, "expected room for");
  assert_null(outputs[0].data);
  outputs[1].bytes = sizeof(room);
  expect_success(tegula_model_run(model, inputs, 2, &outputs[1], 1));
  assert_true(outputs[1].type == TEGULA_SEQUENCE && outputs[1].dims[0] == 2);
  expect_matrix(&room[0], 2, x_data);
  expect_matrix(&room[1], 1, y_data);

  inputs[0].bytes = 1;
  expect_status(tegula_model_run(model, inputs, 2, outputs, 1), TEGULA_BAD_DATA, "input \"list\": expected");
  tegula_free(first.data);
  tegula_model_destroy(model);
}

static void a_comparison_names_the_node_that_differs(void **state) {
  tegula_model *model = open_model(state), *other;
  Message message = model_with("Sub");
  tegula_source source = source_of(&message);
  expect_success(tegula_model_open(&source, NULL, &other));
  tegula_tensor inputs[] = {matrix("x", 2, x_data), matrix("y", 2, y_data)};
  int count;
  expect_success(tegula_compare(model, model, inputs, 2, 0, &count));
  assert_int_equal(count, 2);
  expect_status(tegula_compare(model, other, inputs, 2, -1, &count), TEGULA_BAD_DATA,
                "node \"scaled\" (Mul): output \"scaled\": 4 of 4 elements differ, first at [0, 0]: expected -5");
  assert_int_equal(count, 1);
  expect_status(tegula_compare(model, other, inputs, 1, -1, &count), TEGULA_BAD_DATA, "missing input");
  assert_int_equal(count, -1);
  tegula_model_destroy(other);
  tegula_model_destroy(model);
}

// present = Concat(past, rows), along the first axis
static tegula_model *open_decoder(void) {
  Message axis = {0}, join = node("Concat", "past", "rows", "present"), graph = {0};
  put_text(&axis, 1, "axis");
  put_number(&axis, 3, 0);
  put_number(&axis, 20, 2);
  put_message(&join, 5, axis);
  put_message(&graph, 1, join);
  put_message(&graph, 11, port("past"));
  put_message(&graph, 11, port("rows"));
  put_message(&graph, 12, port("present"));
  Message message = model_of(graph);
  tegula_source source = source_of(&message);
  tegula_model *model;
  expect_success(tegula_model_open(&source, NULL, &model));
  return model;
}

static void a_cache_grows_in_place_and_outlives_its_model(void **state) {
  (void)state;
  enum { STEPS = 5 };
  tegula_model *model = open_decoder(), *other = open_decoder();
  float row[] = {0, 0};
  tegula_tensor inputs[] = {{"past", TEGULA_F32, 2, {0, 2}, NULL, 0},
                            {"rows", TEGULA_F32, 2, {1, 2}, row, sizeof(row)}};
  tegula_cache *caches[STEPS];
  for (int step = 0; step < STEPS; step++) {
    tegula_tensor output = {.name = "present"};
    row[1] = (float)step;
    expect_success(tegula_model_step(model, inputs, 2, &output, 1));
    assert_int_equal(output.type, TEGULA_CACHE);
    inputs[0] = (tegula_tensor){"past", TEGULA_CACHE, .data = caches[step] = output.data};
  }
  assert_ptr_equal(caches[STEPS - 1]->tensor.data, caches[STEPS - 2]->tensor.data);
  float dense[2 * STEPS + 2];
  tegula_tensor own = {.name = "present", .data = dense, .bytes = sizeof(dense)};
  expect_status(tegula_model_step(other, inputs, 2, &own, 1), TEGULA_BAD_ARGUMENT, "a cache that this model gave");
  expect_status(tegula_model_run(model, inputs, 2, &own, 1), TEGULA_BAD_DATA, "expected type f32, found cache");
  expect_success(tegula_model_step(model, inputs, 2, &own, 1));
  assert_memory_equal(dense, ((float[]){0, 0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 4}), sizeof(dense));
  assert_true(tegula_cache_belongs_to(caches[0], model));
  tegula_model_destroy(other);
  tegula_model_destroy(model);
  for (int i = 0; i < 8; i++) {  // Each is likely to get the address of one before it.
    assert_false(tegula_cache_belongs_to(caches[0], model = open_decoder()));
    tegula_model_destroy(model);
  }
  for (int step = 0; step < STEPS; step++) {
    assert_int_equal(caches[step]->tensor.dims[0], step + 1);
    assert_memory_equal(caches[step]->tensor.data, dense, (step + 1) * sizeof(row));
    tegula_cache_destroy(caches[step]);
  }
}

#define ON_TARGET(test, target) {.name = #test " on " target, .test_func = (test), .initial_state = (target)}
#define ON_EACH_TARGET(test) ON_TARGET(test, "cpu"), ON_TARGET(test, "reference")

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_EACH_TARGET(one_model_serves_every_batch_size),
      ON_EACH_TARGET(outputs_come_in_any_order_and_may_use_the_callers_memory),
      ON_EACH_TARGET(wrong_inputs_are_refused_with_what_was_expected_and_found),
      ON_EACH_TARGET(an_open_model_does_not_need_its_file),
      ON_EACH_TARGET(concurrent_runs_do_not_disturb_each_other),
      ON_EACH_TARGET(a_description_names_free_dimensions_and_shows_fixed_ones),
      ON_EACH_TARGET(a_sequence_is_one_block_that_can_be_fed_back),
      ON_TARGET(a_comparison_names_the_node_that_differs, "reference"),
      ON_TARGET(a_profile_covers_every_node, "cpu"),
      cmocka_unit_test(an_unsupported_model_can_be_inspected_but_not_opened),
      cmocka_unit_test(a_cache_grows_in_place_and_outlives_its_model),
      cmocka_unit_test(senseless_options_are_refused),
      cmocka_unit_test(every_level_can_be_emitted),
      cmocka_unit_test(code_for_a_newer_cpu_is_emitted_but_not_run),
      cmocka_unit_test(a_tensor_file_is_read),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
