// The messages of onnx.proto, as far as the reader uses them. Strings are copied into the context's arena; the elements
// of tensors stay where they are. Graphs nest to a depth of MAX_GRAPH_DEPTH at most.
#pragma once

#include "ir/module.h"
#include "support/mapped_file.h"

enum { MAX_GRAPH_DEPTH = 64 };

typedef struct GraphProto GraphProto;
typedef LIST(int64_t) IntegerList;
typedef LIST(float) FloatList;
typedef LIST(const char *) NameList;

// A SparseTensorProto too, under the name and the type of its values.
typedef struct TensorProto {
  const char *name;
  int64_t data_type;
  IntegerList dims;
  Bytes raw_data;  // `data` is NULL if there is none.
  bool is_external, is_segment;
  PropertyList external_data;
  Bytes message;                         // All of it, for proto_decode_elements.
  struct TensorProto *values, *indices;  // NULL unless it is sparse.
} TensorProto;

// A lone TypeProto too, without a name.
typedef struct {
  const char *name;
  bool has_tensors;  // Dense ones, in one of the ways that `kind` can tell.
  PortKind kind;
  bool has_shape;
  int64_t data_type;
  LIST(DeclaredExtent) dims;
} ValueInfoProto;

typedef enum {
  ATTRIBUTE_FLOAT = 1,
  ATTRIBUTE_INTEGER = 2,
  ATTRIBUTE_STRING = 3,
  ATTRIBUTE_TENSOR = 4,
  ATTRIBUTE_GRAPH = 5,
  ATTRIBUTE_FLOATS = 6,
  ATTRIBUTE_INTEGERS = 7,
  ATTRIBUTE_STRINGS = 8,
  ATTRIBUTE_SPARSE_TENSOR = 11,
  ATTRIBUTE_TYPE = 13,
} AttributeType;

typedef struct {
  const char *name;
  int64_t type;           // An AttributeType, or one that no supported operator has.
  const char *reference;  // NULL, or the attribute of the enclosing function that this one stands for.
  float number;
  int64_t integer;
  const char *string;
  TensorProto *tensor;
  GraphProto *graph;
  ValueInfoProto *value_type;
  FloatList numbers;
  IntegerList integers;
  NameList strings;
} AttributeProto;

typedef LIST(AttributeProto) AttributeList;

typedef struct {
  const char *name, *op_type, *domain, *overload;
  NameList inputs, outputs;
  AttributeList attributes;
} NodeProto;

typedef LIST(ValueInfoProto) ValueInfoList;

typedef struct {
  LIST(OperationSet) list;
  Map versions;  // From a domain to its last version in the list.
} Opsets;

struct GraphProto {
  const char *name, *doc_string;
  LIST(NodeProto) nodes;
  LIST(TensorProto) initializers;
  ValueInfoList inputs, outputs;
};

typedef struct {
  const char *domain, *overload;
  GraphProto graph;  // Its inputs and outputs have only names.
  AttributeList defaults;
  Opsets opsets;
} FunctionProto;

typedef struct {
  const char *producer_name, *producer_version, *domain, *doc_string;
  int64_t model_version;
  Opsets opsets;
  PropertyList metadata;
  bool has_graph;
  GraphProto graph;
  LIST(FunctionProto) functions;
  NameList external_files;  // Of every tensor, with repeats.
  int64_t expanded_nodes;   // With every call expanded. The survey sets it.
} ModelProto;

// These return NULL, or what is wrong with the bytes.
const char *proto_decode_model(Context *context, Bytes bytes, ModelProto *model);
const char *proto_decode_tensor(Context *context, Bytes bytes, TensorProto *tensor);
// Stores the first `capacity` numbers that a tensor holds outside `raw_data`, and counts them all.
const char *proto_decode_elements(Context *context, const TensorProto *tensor, ElementType type, int64_t capacity,
                                  void *elements, int64_t *count);

// The version of a domain, or 0.
int64_t proto_opset(const Opsets *opsets, const char *domain);
// As users know it: the default domain is "ai.onnx".
OperationSet proto_operation_set(const char *domain, int64_t version);

typedef LIST(Bytes) MessageList;

// The messages in field `number` of another, undecoded. Returns NULL, or what is wrong with the bytes.
const char *proto_decode_parts(Context *context, Bytes message, uint32_t number, MessageList *parts);
