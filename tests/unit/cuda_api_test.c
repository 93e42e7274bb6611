// What only the C interface offers on a GPU, against the mock driver: a stream, supplied outputs and profiles.
#include <string.h>

#include "runtime/driver_api.h"
#include "support/status_fixture.h"
#include "tegula/cuda.h"

#define DECLARE(name, ...) CudaResult name(__VA_ARGS__);
FOR_EACH_DRIVER_FUNCTION(DECLARE)

#define IN_CONTEXT(fixture, call)                                 \
  do {                                                            \
    assert_int_equal(cuCtxPushCurrent_v2((fixture)->context), 0); \
    assert_int_equal(call, 0);                                    \
    assert_int_equal(cuCtxPopCurrent_v2(&(fixture)->context), 0); \
  } while (0)

static const char negation[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %y = stablehlo.negate %x : tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n"
    "}";
static const float values[] = {1, 2, 3, 4}, negated[] = {-1, -2, -3, -4};

typedef struct {
  tegula_model *model;
  CudaContext context;
  CudaStream stream;
  char *memory;
  tegula_tensor input;  // It is on its way to the GPU, on the stream.
} Fixture;

static tegula_model *open_for(const char *target) {
  tegula_model *model;
  tegula_source source = {.bytes = negation, .byte_count = strlen(negation)};
  expect_success(tegula_model_open(&source, &(tegula_options){.target = target}, &model));
  return model;
}

static int set_up(void **state) {
  Fixture *fixture = *state = test_calloc(1, sizeof(Fixture));
  fixture->model = open_for("cuda");
  assert_int_equal(cuDevicePrimaryCtxRetain(&fixture->context, 0), 0);
  CudaAddress address;
  IN_CONTEXT(fixture, cuStreamCreate(&fixture->stream, DRIVER_CU_STREAM_NON_BLOCKING));
  IN_CONTEXT(fixture, cuMemAlloc_v2(&address, 4 * sizeof(values)));
  IN_CONTEXT(fixture, cuMemcpyAsync(address, (uintptr_t)values, sizeof(values), fixture->stream));
  fixture->memory = (char *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
  fixture->input = (tegula_tensor){"arg0", TEGULA_F32, 1, {4}, fixture->memory, sizeof(values)};
  return 0;
}

// The last release fails if anything is left.
static int tear_down(void **state) {
  Fixture *fixture = *state;
  tegula_model_destroy(fixture->model);
  IN_CONTEXT(fixture, cuCtxSynchronize());
  IN_CONTEXT(fixture, cuMemFree_v2((uintptr_t)fixture->memory));
  IN_CONTEXT(fixture, cuStreamDestroy_v2(fixture->stream));
  test_free(fixture);
  return (int)cuDevicePrimaryCtxRelease_v2(0);
}

static void expect_negated(Fixture *fixture, const void *memory) {
  float found[4];
  IN_CONTEXT(fixture, cuMemcpyAsync((uintptr_t)found, (uintptr_t)memory, sizeof(found), NULL));
  assert_memory_equal(found, negated, sizeof(found));
}

static void a_run_waits_for_the_stream_and_fills_outputs_wherever_they_are(void **state) {
  Fixture *fixture = *state;
  float on_host[4];
  tegula_tensor outputs[] = {{"result0", .data = on_host, sizeof(on_host)},
                             {.name = "result0"},
                             {"result0", .data = fixture->memory + sizeof(values) + 1, sizeof(values)}};
  assert_int_equal(tegula_model_describe(fixture->model)->device, 0);
  expect_success(tegula_cuda_run(fixture->model, &fixture->input, 1, outputs, 3, fixture->stream));
  assert_memory_equal(on_host, negated, sizeof(negated));
  expect_negated(fixture, outputs[2].data);

  tegula_model_destroy(fixture->model);
  fixture->model = NULL;
  assert_int_equal(outputs[1].type, TEGULA_CACHE);
  tegula_cache *fresh = outputs[1].data;
  assert_int_equal(fresh->tensor.bytes, sizeof(negated));
  expect_negated(fixture, fresh->tensor.data);
  tegula_cache_destroy(fresh);
}

static void a_profile_has_the_device_s_times(void **state) {
  Fixture *fixture = *state;
  IN_CONTEXT(fixture, cuStreamSynchronize(fixture->stream));
  tegula_profile *profile;
  expect_success(tegula_model_profile(fixture->model, &fixture->input, 1, 3, &profile));
  assert_int_equal(profile->kernel_count, 1);
  assert_float_equal(profile->kernels[0].seconds, 1e-3, 1e-9);
  assert_null(profile->counters);
  tegula_profile_destroy(profile);
}

static void other_targets_take_no_stream(void **state) {
  (void)state;
  tegula_model *model = open_for("cuda-emulated");
  expect_status(tegula_cuda_run(model, NULL, 0, NULL, 0, NULL), TEGULA_BAD_ARGUMENT, "");
  tegula_model_destroy(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(a_run_waits_for_the_stream_and_fills_outputs_wherever_they_are, set_up,
                                      tear_down),
      cmocka_unit_test_setup_teardown(a_profile_has_the_device_s_times, set_up, tear_down),
      cmocka_unit_test(other_targets_take_no_stream),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
