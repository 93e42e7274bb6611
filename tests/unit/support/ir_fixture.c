#include "ir_fixture.h"

#include <stdlib.h>
#include <string.h>

#include "ir/parse.h"
#include "ir/print.h"

// No test comes near exhausting memory, so none has a place to unwind to.
int context_setup(void **state) {
  *state = calloc(1, sizeof(Context));
  return *state ? 0 : -1;
}

int context_teardown(void **state) {
  context_release(*state);
  free(*state);
  return 0;
}

uint64_t random_bits(uint64_t *seed) { return hash_combine(hash_combine(hash_combine(0, ++*seed), 1), 2); }

int64_t random_between(uint64_t *seed, int64_t low, int64_t high) {
  return low + (int64_t)(random_bits(seed) % (uint64_t)(high - low + 1));
}

Builder start_function(Context *context) {
  Function *function = function_create(context);
  return (Builder){.context = context, .function = function, .block = &function->body};
}

Function *must_parse(Context *context, const char *text) {
  Function *function = parse_function(context, "test", text, strlen(text));
  if (!function) fail_msg("%s\nin\n%s", context->error, text);
  return function;
}

Expr *must_parse_expr(Context *context, Function *function, const char *text) {
  Expr *expr = parse_expr(context, function, text);
  if (!expr) fail_msg("%s\nin\n%s", context->error, text);
  return expr;
}

const char *function_text(Context *context, const Function *function) {
  Text text = {.arena = &context->arena};
  print_function(&text, context, function);
  return text_string(&text);
}

const char *expr_text(Context *context, const Expr *expr) {
  Text text = {.arena = &context->arena};
  print_expr(&text, expr);
  return text_string(&text);
}

void expect_error(Context *context, const char *message) {
  assert_string_equal(context->error ? context->error : "no error", message);
  context->error = NULL;
}

void expect_error_with(Context *context, const char *part) {
  const char *error = context->error ? context->error : "no error";
  if (!strstr(error, part)) fail_msg("expected: %s\nfound: %s", part, error);
  context->error = NULL;
}

int count_occurrences(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}
