// The emulator as a Device: what lasts from one command to the next. Its instructions are tested from Python.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "runtime/device.h"
#include "support/unit_test.h"

static const char text[] =
    ".version 8.0 .target sm_80 .address_size 64\n"
    ".entry move(.param .u64 to, .param .u64 from) {\n"
    "  .reg .b64 %rd<2>; .reg .b16 %byte;\n"
    "  ld.param.u64 %rd0, [to]; ld.param.u64 %rd1, [from];\n"
    "  ld.global.nc.u8 %byte, [%rd1]; st.global.u8 [%rd0], %byte;\n"
    "}\n";

enum { BYTES = 64 };

typedef struct {
  Device *device;
  DeviceModule *module;
  DeviceKernel *kernel;
  char *first, *second;
  Failure failure;
} Fixture;

static int set_up(void **state) {
  Fixture *f = *state = test_calloc(1, sizeof(Fixture));
  f->device = emulator_open(80, &f->failure);
  f->module = f->device->methods->load(f->device, text, &f->failure);
  f->kernel = f->device->methods->find(f->device, f->module, "move", 0, &f->failure);
  f->first = f->device->methods->allocate(f->device, BYTES, "a test", &f->failure);
  f->second = f->device->methods->allocate(f->device, BYTES, "a test", &f->failure);
  return !f->kernel || !f->first || !f->second;
}

static int tear_down(void **state) {
  Fixture *f = *state;
  f->device->methods->unload(f->device, f->module);
  f->device->methods->close(f->device);
  test_free(f);
  return 0;
}

static bool copy(Fixture *f, DeviceCommandKind kind, DeviceCopy what) {
  return f->device->methods->submit(f->device, NULL, &(DeviceCommand){kind, .copy = what}, NULL, &f->failure);
}

static bool move_byte(Fixture *f, char *to, const char *from, uint32_t shared_bytes) {
  uint64_t parameters[] = {(uintptr_t)to, (uintptr_t)from};
  DeviceCommand command = {COMMAND_LAUNCH, .launch = {f->kernel, 1, 1, shared_bytes, 2, .parameters = parameters}};
  return f->device->methods->submit(f->device, NULL, &command, NULL, &f->failure);
}

static void expect_failure(const Fixture *f, bool succeeded, const char *message) {
  assert_false(succeeded);
  if (!strstr(f->failure.message, message)) fail_msg("expected \"%s\" in \"%s\"", message, f->failure.message);
}

static void copies_carry_which_bytes_were_written(void **state) {
  Fixture *f = *state;
  assert_true(copy(f, COMMAND_UPLOAD, (DeviceCopy){f->first + 14, "abcdef", 3, 2, 5, 3}));
  assert_true(copy(f, COMMAND_COPY, (DeviceCopy){f->second + 9, f->first + 13, 10, .runs = 1}));
  expect_failure(f, move_byte(f, f->second, f->second + 13, 0), "unwritten memory");
  assert_true(move_byte(f, f->second + 14, f->second + 12, 0));
  char found[10];
  assert_true(copy(f, COMMAND_DOWNLOAD, (DeviceCopy){found, f->second + 9, sizeof(found), .runs = 1}));
  assert_memory_equal(found, "\377abc\377cdef\377", sizeof(found));
}

static void a_launch_is_ordered_after_the_one_before(void **state) {
  Fixture *f = *state;
  assert_true(copy(f, COMMAND_UPLOAD, (DeviceCopy){f->first, "x", 1, .runs = 1}));
  assert_true(move_byte(f, f->second, f->first, 0));
  assert_true(move_byte(f, f->first, f->second, 0));
}

static void only_allocated_memory_can_be_reached(void **state) {
  Fixture *f = *state;
  assert_true(copy(f, COMMAND_UPLOAD, (DeviceCopy){f->first, "xy", 1, 2, BYTES - 1, 1}));
  expect_failure(f, copy(f, COMMAND_UPLOAD, (DeviceCopy){f->first, "xy", 1, 2, BYTES, 1}), "out of range");
  expect_failure(f, move_byte(f, f->first, text, 0), "nothing is allocated");
  f->device->methods->free(f->device, f->second);
  expect_failure(f, move_byte(f, f->second, f->first, 0), "nothing is allocated");
  expect_failure(f, f->device->methods->allocate(f->device, SIZE_MAX, "a test", &f->failure), "out of memory");
}

static void more_than_48_kib_of_shared_memory_must_be_asked_for(void **state) {
  Fixture *f = *state;
  assert_true(copy(f, COMMAND_UPLOAD, (DeviceCopy){f->first, "x", 1, .runs = 1}));
  assert_true(move_byte(f, f->second, f->first, 48 << 10));
  expect_failure(f, move_byte(f, f->second, f->first, (48 << 10) + 1), "0 to 49152 bytes of shared memory");
  expect_failure(f, f->device->methods->find(f->device, f->module, "move", 164 << 10, &f->failure), "at most 166912");
  assert_non_null(f->device->methods->find(f->device, f->module, "move", 163 << 10, &f->failure));
  assert_true(move_byte(f, f->second, f->first, 163 << 10));
}

static void a_module_must_suit_the_device_and_have_the_kernel(void **state) {
  Fixture *f = *state;
  const char *newer = ".version 8.0 .target sm_90 .address_size 64";
  expect_failure(f, f->device->methods->load(f->device, newer, &f->failure), "for sm_90, and the device is sm_80");
  expect_failure(f, f->device->methods->find(f->device, f->module, "other", 0, &f->failure), "no kernel other");
}

#define WITH_DEVICE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_DEVICE(copies_carry_which_bytes_were_written),
      WITH_DEVICE(a_launch_is_ordered_after_the_one_before),
      WITH_DEVICE(only_allocated_memory_can_be_reached),
      WITH_DEVICE(more_than_48_kib_of_shared_memory_must_be_asked_for),
      WITH_DEVICE(a_module_must_suit_the_device_and_have_the_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
