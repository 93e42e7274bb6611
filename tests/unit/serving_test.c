// Many threads on a few models, and cancelling. The one argument, if any, is the number of runs in all.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/arena.h"
#include "support/onnx_fixture.h"
#include "support/unit_test.h"

enum { THREAD_COUNT = 16, MOST_ELEMENTS = 1 << 16, MOST_GROWTH_BYTES = 8 << 20 };

static int total_runs = 1600;
static float numbers[MOST_ELEMENTS + THREAD_COUNT];

static const char layers[] =
    "func.func @main(%x: tensor<?x128xf32>, %w: tensor<128x128xf32>) -> tensor<?x128xf32> {\n"
    "  %a = stablehlo.dot %x, %w : (tensor<?x128xf32>, tensor<128x128xf32>) -> tensor<?x128xf32>\n"
    "  %b = stablehlo.tanh %a : tensor<?x128xf32>\n"
    "  %c = stablehlo.dot %b, %w : (tensor<?x128xf32>, tensor<128x128xf32>) -> tensor<?x128xf32>\n"
    "  return %c : tensor<?x128xf32>\n}";

// Gives how many runs came before.
static const char counter[] =
    "module { tosa.variable @total = dense<0> : tensor<1xi32>\n"
    "func.func @main() -> tensor<1xi32> {\n"
    "  %one = \"tosa.const\"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>\n"
    "  %old = tosa.variable_read @total : tensor<1xi32>\n"
    "  %new = tosa.add %old, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>\n"
    "  tosa.variable_write @total, %new : tensor<1xi32>\n"
    "  return %old : tensor<1xi32>\n}}";

// Halves a number until it is below 1, which infinity never is.
static const char halving[] =
    "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
    "  %one = stablehlo.constant dense<1.0> : tensor<f32>\n"
    "  %half = stablehlo.constant dense<0.5> : tensor<f32>\n"
    "  %y = stablehlo.while(%v = %x) : tensor<f32> cond {\n"
    "    %c = stablehlo.compare GE, %v, %one : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %c : tensor<i1>\n"
    "  } do {\n"
    "    %n = stablehlo.multiply %v, %half : tensor<f32>\n"
    "    stablehlo.return %n : tensor<f32>\n"
    "  }\n"
    "  return %y : tensor<f32>\n}";

// NULL on failure: only the main thread may assert.
static tegula_model *open_source(tegula_source source, const char *target, int threads) {
  tegula_model *model;
  tegula_status *status = tegula_model_open(&source, &(tegula_options){target, .threads = threads}, &model);
  if (status) print_error("%s\n", tegula_status_message(status));
  tegula_status_destroy(status);
  return model;
}

static tegula_source text(const char *text) { return (tegula_source){.bytes = text, .byte_count = strlen(text)}; }

// The model's first output, or the code of the failure.
static tegula_code run(tegula_model *model, const tegula_tensor *inputs, int count, tegula_tensor *output) {
  *output = (tegula_tensor){.name = tegula_model_describe(model)->outputs[0].name};
  tegula_status *status = tegula_model_run(model, inputs, count, output, 1);
  tegula_code code = tegula_status_code(status);
  tegula_status_destroy(status);
  return code;
}

// Each thread has its own data, so that a run which got another's memory would show.
typedef struct {
  int model;
  int64_t rows[2], columns;
  tegula_tensor expected[THREAD_COUNT];
} Request;

enum { MODEL_COUNT = 4 };

typedef struct {
  Message sums;
  tegula_model *models[MODEL_COUNT], *counter;
  Request requests[8];
  int runs_each;
  atomic_int next_thread, wrong_count;
  atomic_llong counted;
} Server;

static void open_models(Server *server, int threads) {
  static const char *const targets[MODEL_COUNT] = {"cpu", "cpu", "reference", "cuda-emulated"};
  for (int i = 0; i < MODEL_COUNT; i++) {
    server->models[i] = open_source(i ? source_of(&server->sums) : text(layers), targets[i], threads);
    assert_non_null(server->models[i]);
  }
}

static void close_models(Server *server) {
  for (int i = 0; i < MODEL_COUNT; i++) tegula_model_destroy(server->models[i]);
}

static bool answer(tegula_model *model, const Request *request, int thread, tegula_tensor *output) {
  tegula_tensor inputs[2];
  for (int i = 0; i < 2; i++) {
    inputs[i] = (tegula_tensor){tegula_model_describe(model)->inputs[i].name,
                                TEGULA_F32,
                                2,
                                {request->rows[i], request->columns},
                                numbers + thread,
                                request->rows[i] * request->columns * sizeof(float)};
  }
  return run(model, inputs, 2, output) == TEGULA_OK;
}

static void check_answer(Server *server, tegula_model *model, const Request *request, int thread) {
  const tegula_tensor *expected = &request->expected[thread];
  tegula_tensor found = {0};
  server->wrong_count += !model || !answer(model, request, thread, &found) || found.bytes != expected->bytes ||
                         memcmp(found.data, expected->data, found.bytes) != 0;
  tegula_free(found.data);
}

static void *serve(void *state) {
  Server *server = state;
  int thread = server->next_thread++ % THREAD_COUNT;
  if (thread % 4 == 0) {
    tegula_model *own = open_source(source_of(&server->sums), "cpu", 2);
    check_answer(server, own, &server->requests[2], thread);
    tegula_model_destroy(own);
  }
  for (int i = 0; i < server->runs_each; i++) {
    const Request *request = &server->requests[(thread + i) % COUNT_OF(server->requests)];
    check_answer(server, server->models[request->model], request, thread);
    tegula_tensor count;
    if (run(server->counter, NULL, 0, &count) == TEGULA_OK) server->counted += *(int32_t *)count.data;
    tegula_free(count.data);
  }
  return NULL;
}

static void serve_on_all_threads(Server *server) {
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++) assert_int_equal(pthread_create(&threads[i], NULL, serve, server), 0);
  for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
}

static int64_t resident_bytes(void) {
  malloc_trim(0);
  char line[128] = "";
  int file = open("/proc/self/statm", O_RDONLY);
  assert_true(read(file, line, sizeof(line) - 1) > 0);
  close(file);
  return strtoll(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void many_threads_get_the_bits_of_one_in_flat_memory(void **state) {
  (void)state;
  enum { ROUNDS = 5 };
  for (int i = 0; i < COUNT_OF(numbers); i++) numbers[i] = (float)(i * 7919 % 1009 - 504) / 997;
  // One row against several needs a further variant.
  Server server = {.sums = model_with("Mul"),
                   .counter = open_source(text(counter), "cpu", 2),
                   .requests = {{0, {96, 128}, 128},
                                {0, {3, 128}, 128},
                                {1, {5, 5}, 2},
                                {1, {30000, 30000}, 2},
                                {1, {7, 1}, 2},
                                {2, {4, 4}, 2},
                                {2, {1, 3}, 2},
                                {3, {6, 6}, 2}},
                   .runs_each = total_runs / THREAD_COUNT / ROUNDS};
  assert_non_null(server.counter);
  Request *end = server.requests + COUNT_OF(server.requests);
  open_models(&server, 1);
  for (Request *request = server.requests; request < end; request++) {
    for (int i = 0; i < THREAD_COUNT; i++)
      assert_true(answer(server.models[request->model], request, i, &request->expected[i]));
  }
  close_models(&server);

  open_models(&server, 3);
  int64_t resident[ROUNDS], runs = (int64_t)server.runs_each * THREAD_COUNT * ROUNDS;
  for (int round = 0; round < ROUNDS; round++) {
    serve_on_all_threads(&server);
    resident[round] = resident_bytes();
    print_message("%.1f MiB\n", (double)resident[round] / (1 << 20));
  }
  assert_int_equal(server.wrong_count, 0);
  assert_int_equal(server.counted, runs * (runs - 1) / 2);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They hold on to freed memory.
  assert_true(resident[ROUNDS - 1] - resident[1] < MOST_GROWTH_BYTES);
#endif
  close_models(&server);
  tegula_model_destroy(server.counter);
  for (Request *request = server.requests; request < end; request++) {
    for (int i = 0; i < THREAD_COUNT; i++) tegula_free(request->expected[i].data);
  }
}

static tegula_code halve(tegula_model *model, float *number) {
  tegula_tensor input = {"arg0", TEGULA_F32, .data = number, .bytes = sizeof(float)}, output;
  tegula_code code = run(model, &input, 1, &output);
  if (code == TEGULA_OK) *number = *(float *)output.data;
  tegula_free(output.data);
  return code;
}

static void *cancel_soon(void *cancel) {
  usleep(30000);
  tegula_cancel_request(cancel);
  return NULL;
}

static void a_request_stops_an_endless_run_and_stands(void **target) {
  tegula_model *model = open_source(text(halving), *target, 2);
  assert_non_null(model);
  tegula_cancel cancel = {0};
  assert_null(tegula_cancel_watch(&cancel));
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, cancel_soon, &cancel), 0);
  assert_int_equal(halve(model, &(float){__builtin_inff()}), TEGULA_CANCELLED);
  pthread_join(thread, NULL);
  float number = 12;
  assert_int_equal(halve(model, &number), TEGULA_CANCELLED);
  assert_ptr_equal(tegula_cancel_watch(NULL), &cancel);
  assert_int_equal(halve(model, &number), TEGULA_OK);
  assert_true(number == 0.75F);
  tegula_model_destroy(model);
}

static void a_request_leaves_compiling_alone(void **target) {
  tegula_cancel cancel = {0};
  tegula_cancel_request(&cancel);
  tegula_cancel_watch(&cancel);
  tegula_model *model = open_source(text(halving), *target, 2);
  assert_ptr_equal(tegula_cancel_watch(NULL), &cancel);
  assert_non_null(model);
  assert_int_equal(halve(model, &(float){3}), TEGULA_OK);
  tegula_model_destroy(model);
}

int main(int argc, char **argv) {
  if (argc > 1) total_runs = (int)strtol(argv[1], NULL, 10);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(many_threads_get_the_bits_of_one_in_flat_memory),
      cmocka_unit_test_prestate(a_request_stops_an_endless_run_and_stands, "cpu"),
      cmocka_unit_test_prestate(a_request_stops_an_endless_run_and_stands, "reference"),
      cmocka_unit_test_prestate(a_request_stops_an_endless_run_and_stands, "cuda-emulated"),
      cmocka_unit_test_prestate(a_request_leaves_compiling_alone, "cuda-emulated"),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
