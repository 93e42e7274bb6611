// Small ONNX models, for tests of the public interface.
#pragma once

#include "tegula/tegula.h"

// Just enough of a protobuf writer for small models. Field numbers are those of onnx.proto.
typedef struct {
  uint8_t bytes[1024];
  size_t size;
} Message;

void put_number(Message *message, uint32_t field, uint64_t number);
void put_text(Message *message, uint32_t field, const char *text);
void put_message(Message *message, uint32_t field, Message inner);
// f32[batch, 2]
Message matrix_type(void);
Message typed_port(const char *name, Message type);
Message port(const char *name);
Message node(const char *operation, const char *left, const char *right, const char *result);
extern const float weights[2];
Message weight_tensor(void);
Message model_of(Message graph);
// sum = x + y; scaled = OPERATION(sum, w)
Message model_with(const char *operation);
tegula_source source_of(const Message *message);
