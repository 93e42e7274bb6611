#include "checks.h"

#include <stdio.h>
#include <stdlib.h>

#include "ir/print.h"
#include "ir/verify.h"

static void give_up(const char *promise, const Context *context) {
  (void)fprintf(stderr, "%s: %s\n", promise, context->error ? context->error : "");
  abort();
}

static void read_guarded(Context *context, bool (*read)(Context *context, Input input), Input input) {
  jmp_buf on_exhaustion;
  context_unwind_to(context, &on_exhaustion);
  if (setjmp(on_exhaustion)) return;
  if (!read(context, input) && !context->error) give_up("a refusal has no message", context);
}

int fuzz_in_context(bool (*read)(Context *context, Input input), const uint8_t *data, size_t size) {
  Context context = {0};
  read_guarded(&context, read, (Input){data, size});
  context_release(&context);
  return 0;
}

void fuzz_check_function(Context *context, const Function *function) {
  if (!verify_function(context, function)) give_up("a reader built invalid IR", context);
  print_function(&(Text){.arena = &context->scratch}, context, function);
}
