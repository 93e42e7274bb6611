// ONNX's element types, and the contents of a TensorProto wherever they are stored.
#pragma once

#include "import/onnx/external.h"
#include "import/onnx/onnx.h"
#include "ir/builder.h"
#include "support/allowance.h"

// TYPE_COUNT if tegula has no such type.
ElementType onnx_element_type(int64_t data_type);
const char *onnx_data_type_name(int64_t data_type);
MUST_USE bool onnx_check_element_type(Context *context, const Location *location, int64_t data_type, ElementType *type);
// What a tensor declares; 0 if that makes no sense.
int64_t onnx_tensor_bytes(const TensorProto *proto);

// Makes one constant of each TensorProto, however many calls and unrolled trips meet it.
typedef struct {
  ExternalFiles files;
  Allowance sparse_bytes;  // For the sparse tensors that are read, once dense.
  Map constants;
  Block nested;  // Those first met outside the function's own block, which they must go before.
} TensorReader;

TensorReader onnx_tensor_reader(Context *context, const OnnxSource *source);
// A constant. Elements of 2 or 4 bits, in rows of whole bytes, stay packed: they are a generic over a constant of u8.
Value *onnx_build_tensor(Builder *builder, TensorReader *reader, const TensorProto *proto);
