// SequenceProto and OptionalProto, which only appear in the files of test cases.
#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// The two messages number their fields alike. Theirs end at 7, and a TensorProto given in their place has raw data
// at 9.
enum { TENSOR_FIELD = 3, SEQUENCE_FIELD = 5, RAW_DATA_FIELD = 9 };

static bool reject(Context *context, const OnnxSource *source, PortKind kind, const char *found) {
  const char *expected = kind == PORT_SEQUENCE   ? "sequence of tensors"
                         : kind == PORT_OPTIONAL ? "optional tensor"
                                                 : "optional sequence";
  return error_at(context, source->path ? &(Location){.file = source->path} : NULL, "expected an ONNX %s, found %s",
                  expected, found);
}

static bool read_contents(Context *context, const OnnxSource *source, PortKind kind, MessageList *contents) {
  uint32_t wanted = kind == PORT_OPTIONAL_SEQUENCE ? SEQUENCE_FIELD : TENSOR_FIELD;
  for (uint32_t number = TENSOR_FIELD; number <= RAW_DATA_FIELD; number++) {
    MessageList parts;
    const char *fault = proto_decode_parts(context, source->bytes, number, &parts);
    if (!fault && number != wanted && parts.count) fault = "another kind of value";
    if (fault) return reject(context, source, kind, fault);
    if (number == wanted) *contents = parts;
  }
  return kind == PORT_SEQUENCE || contents->count <= 1 || reject(context, source, kind, "several values");
}

bool onnx_read_value(Context *context, const OnnxSource *source, PortKind kind, OnnxValue *value) {
  if (kind == PORT_TENSOR) {
    OnnxTensor tensor;
    if (!onnx_read_tensor(context, source, &tensor)) return false;
    LIST_PUSH(&context->arena, &value->tensors, tensor);
    return true;
  }
  MessageList contents = {0};
  if (!read_contents(context, source, kind, &contents)) return false;
  value->is_absent = kind != PORT_SEQUENCE && !contents.count;
  FOR_EACH (message, contents) {
    OnnxSource part = {.bytes = message, .path = source->path};
    if (!onnx_read_value(context, &part, kind == PORT_OPTIONAL_SEQUENCE ? PORT_SEQUENCE : PORT_TENSOR, value))
      return false;
  }
  return true;
}
