#include "support/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "support/unit_test.h"

// With every amount of room, from none to more than enough.
PRINTF_LIKE(1, 2) static void expect_as_printf(const char *format, ...) {
  for (size_t room = 0; room < 80; room++) {
    char found[80] = "", expected[80] = "";
    va_list arguments;
    va_start(arguments, format);
    size_t length = format_list(found, room, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    assert_int_equal(length, vsnprintf(expected, room, format, arguments));
    va_end(arguments);
    assert_string_equal(found, expected);
  }
}

static void formats_as_printf_does(void **state) {
  (void)state;
  expect_as_printf("%s", "");
  expect_as_printf("%%%d of %s, %d%%", 0, "text", INT32_MIN);
  expect_as_printf("%" PRId64 " %" PRId64 " %" PRIu64, INT64_MIN, INT64_MAX, UINT64_MAX);
  expect_as_printf("%s %lx %5d %.2s %g", "first", 255UL, 7, "cut", 0.5);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(formats_as_printf_does)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
