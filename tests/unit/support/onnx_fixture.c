#include "onnx_fixture.h"

#include <pb_encode.h>
#include <string.h>

#include "unit_test.h"

static void put_bytes(Message *message, uint32_t field, const void *bytes, size_t size) {
  pb_ostream_t stream = pb_ostream_from_buffer(message->bytes + message->size, sizeof(message->bytes) - message->size);
  assert_true(pb_encode_tag(&stream, PB_WT_STRING, field) && pb_encode_string(&stream, bytes, size));
  message->size += stream.bytes_written;
}

void put_number(Message *message, uint32_t field, uint64_t number) {
  pb_ostream_t stream = pb_ostream_from_buffer(message->bytes + message->size, sizeof(message->bytes) - message->size);
  assert_true(pb_encode_tag(&stream, PB_WT_VARINT, field) && pb_encode_varint(&stream, number));
  message->size += stream.bytes_written;
}

void put_text(Message *message, uint32_t field, const char *text) { put_bytes(message, field, text, strlen(text)); }

void put_message(Message *message, uint32_t field, Message inner) {
  put_bytes(message, field, inner.bytes, inner.size);
}

Message matrix_type(void) {
  Message batch = {0}, two = {0}, shape = {0}, tensor = {0}, type = {0};
  put_text(&batch, 2, "batch");
  put_number(&two, 1, 2);
  put_message(&shape, 1, batch);
  put_message(&shape, 1, two);
  put_number(&tensor, 1, 1);
  put_message(&tensor, 2, shape);
  put_message(&type, 1, tensor);
  return type;
}

Message typed_port(const char *name, Message type) {
  Message info = {0};
  put_text(&info, 1, name);
  put_message(&info, 2, type);
  return info;
}

Message port(const char *name) { return typed_port(name, matrix_type()); }

Message node(const char *operation, const char *left, const char *right, const char *result) {
  Message message = {0};
  put_text(&message, 1, left);
  put_text(&message, 1, right);
  put_text(&message, 2, result);
  put_text(&message, 3, result);
  put_text(&message, 4, operation);
  return message;
}

const float weights[] = {10, 100};

Message weight_tensor(void) {
  Message tensor = {0};
  put_number(&tensor, 1, 2);
  put_number(&tensor, 2, 1);
  put_text(&tensor, 8, "w");
  put_bytes(&tensor, 9, weights, sizeof(weights));
  return tensor;
}

Message model_of(Message graph) {
  Message operator_set = {0}, model = {0};
  put_number(&operator_set, 2, 17);
  put_number(&model, 1, 8);
  put_message(&model, 7, graph);
  put_message(&model, 8, operator_set);
  return model;
}

Message model_with(const char *operation) {
  Message graph = {0};
  put_message(&graph, 1, node("Add", "x", "y", "sum"));
  put_message(&graph, 1, node(operation, "sum", "w", "scaled"));
  put_text(&graph, 2, "example");
  put_message(&graph, 5, weight_tensor());
  put_message(&graph, 11, port("x"));
  put_message(&graph, 11, port("y"));
  put_message(&graph, 12, port("sum"));
  put_message(&graph, 12, port("scaled"));
  return model_of(graph);
}

tegula_source source_of(const Message *message) {
  return (tegula_source){.bytes = message->bytes, .byte_count = message->size};
}
