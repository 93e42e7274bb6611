// A self-checking MLIR file. It is parsed once, and each of its cases is compiled as a model of its own.
#include <string.h>

#include "api/check.h"
#include "api/tensor.h"

static tegula_tensor *feed_inputs(Arena *arena, const tegula_description *description, const SelfCheck *self_check) {
  tegula_tensor *inputs = NEW_ARRAY(arena, tegula_tensor, description->input_count);
  FOR_EACH (data, self_check->feeds) {
    const tegula_port *port = &description->inputs[data_index];
    tegula_tensor *input = &inputs[data_index];
    *input = (tegula_tensor){port->name, port->type, port->rank, {0}, (void *)data, 0};
    memcpy(input->dims, port->dims, sizeof(input->dims));
    input->bytes = dense_bytes(input);
  }
  return inputs;
}

static void run_case(Checker *checker, const TestCase *test, tegula_model *model) {
  const SelfCheck *self_check = test->self_check;
  const tegula_tensor *inputs = feed_inputs(&checker->context->arena, &model->description, self_check);
  const tegula_tensor *outputs = checker_run(checker, test->function->location, model, inputs, self_check->feeds.count);
  if (!outputs) return;
  checker->report->check_count += self_check->inner_check_count;
  FOR_EACH (expectation, self_check->expectations) {
    const MlirAttribute *literal = expectation.literal;
    const void *expected = literal ? literal->data : outputs[expectation.expected].data;
    const char *mismatch = elements_mismatch(&checker->context->arena, &expectation.tolerance,
                                             &outputs[expectation.actual], expected, literal && literal->is_splat);
    if (!checker_judge(checker, expectation.location, mismatch)) return;
  }
}

static void release_model(void *slot) {
  tegula_model **model = slot;
  tegula_model_destroy(*model);
  *model = NULL;
}

// `model` is where the context finds the open model, should memory run out.
static void check_part(Checker *checker, const MlirOp *tree, tegula_model **model) {
  Context *context = checker->context;
  MlirOpList functions = mlir_test_cases(context, tree, checker->options->function);
  FOR_EACH (function, functions) {
    TestCase test = {tree, function, &(SelfCheck){.arena = &context->arena}};
    tegula_status *status = model_open_test_case(checker->source, checker->options, &test, model);
    if (checker_accept(checker, NULL, status)) run_case(checker, &test, *model);
    release_model(model);
  }
}

void check_mlir_file(Checker *checker) {
  Context *context = checker->context;
  Bytes bytes;
  if (!source_open(context, checker->source, &bytes)) return;
  if (bytes.size && mlir_format(bytes) == MLIR_FORMAT_NONE) {
    error_at(context, NULL, "expected MLIR text or an ONNX test folder, found another kind of file");
    return;
  }
  tegula_model **model = NEW(&context->arena, tegula_model *);
  context_defer(context, release_model, model);
  MlirSource source = source_as_mlir(checker->source, bytes);
  while (!mlir_source_is_finished(&source)) {
    const MlirOp *tree = mlir_parse(context, &source);
    if (tree) check_part(checker, tree, model);
    checker_collect(checker);
  }
}
