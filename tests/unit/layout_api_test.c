// tegula/layout.h, through the shared library that has nothing else. The Python tests call the rest of it.

#include <link.h>
#include <string.h>

#include "support/status_fixture.h"
#include "tegula/layout.h"

static tegula_layout *parsed(const char *text) {
  tegula_layout *layout;
  assert_null(tegula_layout_parse(text, &layout));
  return layout;
}

static void expect_refusal(tegula_status *status, const char *words) {
  expect_status(status, TEGULA_BAD_ARGUMENT, words);
}

static int is_llvm(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(library->dlpi_name, "LLVM") != NULL;
}

static void llvm_is_not_loaded(void **state) {
  (void)state;
  assert_false(dl_iterate_phdr(is_llvm, NULL));
}

static void a_layout_owns_its_names(void **state) {
  (void)state;
  char name[] = "lane", *text;
  tegula_layout *lanes, *product;
  assert_null(tegula_layout_strided(4, 1, name, "dim0", &lanes));
  name[0] = '?';
  assert_null(tegula_layout_product(lanes, lanes, &product));
  tegula_layout_destroy(lanes);
  assert_null(tegula_layout_to_text(product, TEGULA_LAYOUT_NOTATION, &text));
  assert_string_equal(text, "lane:[1,2,4,8] -> dim0:16");
  tegula_free(text);
  tegula_layout_destroy(product);
}

static void no_quotient_is_not_a_failure(void **state) {
  (void)state;
  tegula_layout *whole = parsed("i:[1,2,5]"), *divisor = parsed("i:[1,2]"), *quotient = whole;
  assert_null(tegula_layout_divide_left(whole, divisor, &quotient));
  assert_null(quotient);
  expect_refusal(tegula_layout_divide_left(whole, quotient, &quotient), "found NULL");
  tegula_layout_destroy(whole);
  tegula_layout_destroy(divisor);
}

static void bad_arguments_are_refused(void **state) {
  (void)state;
  tegula_layout *layout = parsed("i:[1,2]"), *result = layout;
  char *text;
  tegula_layout_dims one = {1, {{"i", 2}}};
  expect_refusal(tegula_layout_invert(NULL, &result), "found NULL");
  assert_null(result);
  expect_refusal(tegula_layout_from_bases(&one, &one, NULL, false, &result), "found NULL");
  expect_refusal(tegula_layout_from_bases(&(tegula_layout_dims){.count = 17}, &one, NULL, false, &result),
                 "at most 16");
  expect_refusal(tegula_layout_zeros(2, NULL, "o", 1, &result), "a name");
  expect_refusal(tegula_layout_quotient(layout, &(tegula_layout_names){.count = 1}, &result), "names");
  expect_refusal(tegula_layout_reshape(layout, &(tegula_layout_axes){.count = -1}, &result), "at most 16");
  expect_refusal(tegula_layout_select_bases(layout, "i", (int[]){0}, -1, &result), "distinct bits");
  expect_refusal(tegula_layout_to_text(layout, (tegula_layout_format)7, &text), "formats");
  tegula_layout_destroy(layout);
}

static void a_plan_owns_its_layouts(void **state) {
  (void)state;
  tegula_layout *source = parsed("register:[1] lane:[2] warp:[4]"), *target = parsed("register:[1] lane:[4] warp:[2]");
  tegula_conversion plan;
  expect_refusal(tegula_conversion_plan(source, target, NULL, &plan), "elements of 8");
  tegula_conversion_release(&plan);
  assert_null(tegula_conversion_plan(source, target, &(tegula_transfer_options){.element_bits = 32}, &plan));
  tegula_layout_destroy(source);
  tegula_layout_destroy(target);
  assert_true(plan.method == TEGULA_CONVERT_SHARED && plan.store.width == 2 && plan.buffer_bytes == 32);
  assert_true(tegula_layout_is_invertible(plan.shared));
  tegula_conversion_release(&plan);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(llvm_is_not_loaded),           cmocka_unit_test(a_layout_owns_its_names),
      cmocka_unit_test(no_quotient_is_not_a_failure), cmocka_unit_test(bad_arguments_are_refused),
      cmocka_unit_test(a_plan_owns_its_layouts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
