// `run_ir FILE` interprets a function in the IR's text form, and prints its outputs. Every symbol is 2, and the inputs'
// elements count up from 1. The text must be just as tegula prints it.
#include <stdio.h>
#include <string.h>

#include "ir/interpret.h"
#include "ir/parse.h"
#include "ir/print.h"

enum { SYMBOL_VALUE = 2 };

static bool check_canonical(Context *context, const Function *function, Bytes source) {
  Text text = {.arena = &context->arena};
  print_function(&text, context, function);
  const char *printed = text_string(&text);
  if (strlen(printed) == source.size && !memcmp(printed, source.data, source.size)) return true;
  return error_at(context, NULL, "expected the text as it is printed:\n%s", printed);
}

static int64_t element_count(Context *context, const Port *port, const int64_t *symbols) {
  return expr_evaluate(shape_element_count(context, &port->shape), &(ExprBindings){.symbols = symbols});
}

static const void **make_inputs(Context *context, const Function *function, const int64_t *symbols) {
  const void **inputs = NEW_ARRAY(&context->arena, const void *, function->inputs.count);
  int64_t next = 1;
  FOR_EACH (input, function->inputs) {
    ElementType type = input.value->type;
    int64_t count = element_count(context, &input, symbols);
    Bits *elements = NEW_ARRAY(&context->arena, Bits, count);
    for (int64_t i = 0; i < count; i++) bits_store(type, elements, i, bits_from_integer(type, next++));
    inputs[input_index] = elements;
  }
  return inputs;
}

static bool run_file(Context *context, Context *run, const char *path) {
  Bytes source;
  if (!mapped_file_open(context, path, "IR file", &source)) return false;
  const Function *function = parse_function(context, path, source.data, source.size);
  if (!function || !check_canonical(context, function, source)) return false;

  int64_t *symbols = NEW_ARRAY(&context->arena, int64_t, function->symbols.count);
  for (int i = 0; i < function->symbols.count; i++) symbols[i] = SYMBOL_VALUE;
  const Bytes *outputs = interpret_outputs(run, function, make_inputs(context, function, symbols), symbols, NULL, NULL);
  if (!outputs) return error_at(context, NULL, "%s", run->error);
  FOR_EACH (output, function->outputs) {
    ElementType type = output.value->type;
    printf("%s:", output.name);
    for (int64_t i = 0, count = element_count(context, &output, symbols); i < count; i++)
      printf(" %g", bits_to_double(type, bits_load(type, outputs[output_index].data, i)));
    putchar('\n');
  }
  return true;
}

int main(int argc, char **argv) {
  Context context = {0}, run = {0};
  bool has_run = argc == 2 ? run_file(&context, &run, argv[1]) : error_at(&context, NULL, "usage: run_ir FILE");
  if (!has_run) fprintf(stderr, "%s\n", context.error);
  context_release(&run);
  context_release(&context);
  return !has_run;
}
