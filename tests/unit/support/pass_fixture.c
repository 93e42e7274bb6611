#include "pass_fixture.h"

#include <math.h>

#include "ir/interpret.h"
#include "target/cpu/pipeline.h"

static const Machine machine = {
    .vector_bytes = 64, .vector_registers = 32, .cores = 2, .l1_bytes = 48 << 10, .l2_bytes = 1 << 20};
static const int64_t symbols[] = {5, 5, 5, 5};

static int64_t port_size(Context *context, const Port *port) {
  return expr_evaluate(shape_element_count(context, &port->shape), &(ExprBindings){.symbols = symbols});
}

static float *random_floats(Context *context, int64_t count, uint64_t seed) {
  float *values = NEW_ARRAY(&context->arena, float, count);
  for (int64_t i = 0; i < count; i++) values[i] = (float)random_between(&seed, 1, 2000) / 1000 - 0.9F;
  return values;
}

static void **run(Context *context, const Function *function) {
  const void **inputs = NEW_ARRAY(&context->arena, const void *, function->inputs.count);
  void **outputs = NEW_ARRAY(&context->arena, void *, function->outputs.count);
  FOR_EACH (input, function->inputs)
    inputs[input_index] = random_floats(context, port_size(context, &input), input_index + 1);
  FOR_EACH (output, function->outputs)
    outputs[output_index] = NEW_ARRAY(&context->arena, float, port_size(context, &output));
  Context own = {0};
  if (!interpret_function(&own, function, inputs, outputs, symbols)) fail_msg("%s", own.error);
  context_release(&own);
  return outputs;
}

static const char *text_through(Context *context, const Machine *target, Pipeline pipeline, const char *last,
                                const char *source) {
  Function *function = must_parse(context, source);
  FOR_EACH (op, function->body) {
    if (op->opcode != OP_CONSTANT || op->data) continue;
    op->data = random_floats(context, shape_element_count(context, &op->result->shape)->value, op_index + 100);
  }
  void **before = run(context, function);
  if (!pipeline_run(context, function, target, pipeline, last)) fail_msg("%s", context->error);
  void **after = run(context, function);
  FOR_EACH (output, function->outputs) {
    const float *expected = before[output_index], *found = after[output_index];
    double error = 0, norm = 0;
    for (int64_t i = port_size(context, &output); i-- > 0;) {
      error += pow(found[i] - expected[i], 2);
      norm += pow(expected[i], 2);
    }
    assert_true(sqrt(error) <= 1e-5 * sqrt(norm));
  }
  const char *text = function_text(context, function);
  assert_string_equal(function_text(context, must_parse(context, text)), text);
  return text;
}

const char *text_after(Context *context, const char *last, const char *source) {
  return text_after_for(context, &machine, last, source);
}

const char *text_after_for(Context *context, const Machine *target, const char *last, const char *source) {
  return text_through(context, target, cpu_pipeline, last, source);
}

const char *text_after_only(Context *context, const Pass *pass, const char *source) {
  return text_through(context, &machine, (Pipeline){&pass, 1}, pass->name, source);
}
