// What the tests of the IR share: a context for each test, seeded random numbers, and IR as text.
#pragma once

#include "ir/builder.h"
#include "unit_test.h"

// The test's `*state` is its Context.
#define IR_TEST(test) cmocka_unit_test_setup_teardown(test, context_setup, context_teardown)
int context_setup(void **state);
int context_teardown(void **state);

uint64_t random_bits(uint64_t *seed);
// In [low, high].
int64_t random_between(uint64_t *seed, int64_t low, int64_t high);

// At the start of an empty function.
Builder start_function(Context *context);

// These fail the test unless the text parses and verifies.
Function *must_parse(Context *context, const char *text);
Expr *must_parse_expr(Context *context, Function *function, const char *text);
const char *function_text(Context *context, const Function *function);
const char *expr_text(Context *context, const Expr *expr);
// Checks the whole of the context's error, and clears it.
void expect_error(Context *context, const char *message);
// Checks that the context's error contains `part`, and clears it.
void expect_error_with(Context *context, const char *part);

int count_occurrences(const char *text, const char *part);

#define expect_count(text, part, count)                                                                   \
  do {                                                                                                    \
    if (count_occurrences(text, part) != (count)) fail_msg("not %d of \"%s\" in\n%s", count, part, text); \
  } while (0)
