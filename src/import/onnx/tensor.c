#include "import/onnx/tensor.h"

#include <inttypes.h>

#include "ops/bits.h"
#include "support/integers.h"
#include "support/text.h"

// Indexed by TensorProto.DataType.
static const struct {
  const char *name;
  ElementType type;
} data_types[] = {
    {"UNDEFINED", TYPE_COUNT},
    {"FLOAT", TYPE_F32},
    {"UINT8", TYPE_U8},
    {"INT8", TYPE_I8},
    {"UINT16", TYPE_U16},
    {"INT16", TYPE_I16},
    {"INT32", TYPE_I32},
    {"INT64", TYPE_I64},
    {"STRING", TYPE_COUNT},
    {"BOOL", TYPE_BOOL},
    {"FLOAT16", TYPE_F16},
    {"DOUBLE", TYPE_F64},
    {"UINT32", TYPE_U32},
    {"UINT64", TYPE_U64},
    {"COMPLEX64", TYPE_COUNT},
    {"COMPLEX128", TYPE_COUNT},
    {"BFLOAT16", TYPE_BF16},
    {"FLOAT8E4M3FN", TYPE_F8E4M3FN},
    {"FLOAT8E4M3FNUZ", TYPE_F8E4M3FNUZ},
    {"FLOAT8E5M2", TYPE_F8E5M2},
    {"FLOAT8E5M2FNUZ", TYPE_F8E5M2FNUZ},
    {"UINT4", TYPE_U4},
    {"INT4", TYPE_I4},
    {"FLOAT4E2M1", TYPE_F4E2M1FN},
    {"FLOAT8E8M0", TYPE_F8E8M0FNU},
    {"UINT2", TYPE_U2},
    {"INT2", TYPE_I2},
    {"FLOAT6E2M3", TYPE_F6E2M3FN},
    {"FLOAT6E3M2", TYPE_F6E3M2FN},
};

static bool is_known(int64_t data_type) { return data_type >= 0 && data_type < COUNT_OF(data_types); }

ElementType onnx_element_type(int64_t data_type) {
  return is_known(data_type) ? data_types[data_type].type : TYPE_COUNT;
}

const char *onnx_data_type_name(int64_t data_type) {
  return is_known(data_type) ? data_types[data_type].name : "unknown";
}

bool onnx_check_element_type(Context *context, const Location *location, int64_t data_type, ElementType *type) {
  *type = onnx_element_type(data_type);
  if (*type != TYPE_COUNT) return true;
  return error_at(context, location,
                  "expected bool, or integers or floats of a supported width, found element type %" PRId64 " (%s)",
                  data_type, onnx_data_type_name(data_type));
}

// -1 if a size is negative, or if the others multiply to more than MAX_EXTENT.
static int64_t element_count_of(const TensorProto *proto) {
  int64_t count = 1;
  bool is_empty = false;
  FOR_EACH (size, proto->dims) {
    count = saturating_multiply(count, size ? size : 1);
    if (count < 0 || count > MAX_EXTENT) return -1;
    is_empty |= !size;
  }
  return is_empty ? 0 : count;
}

static bool is_packed(ElementType type) { return type != TYPE_BOOL && type_bits(type) < 8; }

// Packed elements form one stream of bits, the lowest first.
static int64_t stored_bytes(ElementType type, int64_t count) {
  return is_packed(type) ? ceil_divide(count * type_bits(type), 8) : count * type_bytes(type);
}

int64_t onnx_tensor_bytes(const TensorProto *proto) {
  ElementType type = onnx_element_type(proto->data_type);
  return type == TYPE_COUNT ? 0 : stored_bytes(type, max_of(element_count_of(proto), 0));
}

static bool shares_bytes_evenly(ElementType type) { return is_packed(type) && 8 % type_bits(type) == 0; }

// Whether the elements are found packed. Outside `raw_data` those of 6 bits are listed one by one.
static bool is_stored_packed(const TensorProto *proto, ElementType type) {
  if (proto->values) return false;
  return proto->is_external || proto->raw_data.data ? is_packed(type) : shares_bytes_evenly(type);
}

static Bytes unpack(Arena *arena, ElementType type, int64_t count, Bytes packed) {
  const uint8_t *bytes = packed.data;
  uint8_t *elements = NEW_ARRAY(arena, uint8_t, count);
  for (int64_t i = 0, bit = 0; i < count; i++, bit += type_bits(type)) {
    unsigned window = bytes[bit / 8] | (bit % 8 + type_bits(type) > 8 ? bytes[bit / 8 + 1] << 8 : 0);
    elements[i] = window >> bit % 8 & type_mask(type);
  }
  return (Bytes){.data = elements, .size = (size_t)count};
}

static bool read_listed_elements(Context *context, const Location *location, const TensorProto *proto,
                                 OnnxTensor *tensor) {
  bool lists_bytes = is_stored_packed(proto, tensor->type);
  ElementType type = lists_bytes ? TYPE_U8 : tensor->type;
  int64_t expected = lists_bytes ? onnx_tensor_bytes(proto) : element_count_of(proto);
  // Each element takes at least a byte of the message, which bounds what a false shape can make this allocate.
  int64_t capacity = min_of(expected, (int64_t)proto->message.size), found;
  void *elements = arena_allocate(&context->arena, (size_t)capacity, (size_t)type_bytes(type));
  const char *fault = proto_decode_elements(context, proto, type, capacity, elements, &found);
  if (fault) return error_at(context, location, "expected the elements of a tensor, found %s", fault);
  if (found != expected) {
    return error_at(context, location, "expected %" PRId64 " %s, found %" PRId64, expected,
                    lists_bytes ? "bytes of elements" : "elements", found);
  }
  tensor->elements = (Bytes){.data = elements, .size = (size_t)(expected * type_bytes(type))};
  return true;
}

// Generated code relies on a bool being 0 or 1.
static Bytes normalize_bools(Arena *arena, Bytes bools) {
  bool *normal = NEW_ARRAY(arena, bool, bools.size);
  for (size_t i = 0; i < bools.size; i++) normal[i] = ((const char *)bools.data)[i];
  return (Bytes){.data = normal, .size = bools.size};
}

static bool read_tensor(TensorReader *reader, const Location *location, const TensorProto *proto, OnnxTensor *tensor);

// The indices are offsets, [n], or coordinates, [n, rank]. -1 if those of value `number` lie outside.
static int64_t sparse_offset(const OnnxTensor *indices, int64_t number, const TensorProto *proto) {
  int64_t offset = 0, depth = indices->rank == 1 ? 1 : indices->extents[1];
  for (int i = 0; i < depth; i++) {
    int64_t extent = indices->rank == 1 ? element_count_of(proto) : proto->dims.items[i];
    int64_t index =
        bits_to_integer(indices->type, bits_load(indices->type, indices->elements.data, number * depth + i));
    if (index < 0 || index >= extent) return -1;
    offset = offset * extent + index;
  }
  return offset;
}

static bool read_sparse_elements(TensorReader *reader, const Location *location, const TensorProto *proto,
                                 OnnxTensor *tensor) {
  Context *context = reader->files.context;
  OnnxTensor values, indices;
  if (!read_tensor(reader, location, proto->values, &values) ||
      !read_tensor(reader, location, proto->indices, &indices))
    return false;
  bool has_rows = indices.rank == 1 || (indices.rank == 2 && indices.extents[1] == tensor->rank);
  if (values.rank != 1 || !type_is_signed(indices.type) || !has_rows || indices.extents[0] != values.extents[0]) {
    return error_at(context, location,
                    "expected a list of values with an offset or %d coordinates for each, found others", tensor->rank);
  }
  int64_t size = element_count_of(proto) * type_bytes(tensor->type);
  allowance_earn(&reader->sparse_bytes, (int64_t)(values.elements.size + indices.elements.size));
  if (!allowance_spend(&reader->sparse_bytes, size)) {
    return error_at(context, location,
                    "expected a sparse tensor of at most %" PRId64 " bytes once dense, found %" PRId64,
                    reader->sparse_bytes.left, size);
  }
  void *elements = arena_allocate(&context->arena, (size_t)size, 1);
  for (int64_t i = 0; i < values.extents[0]; i++) {
    int64_t offset = sparse_offset(&indices, i, proto);
    if (offset < 0)
      return error_at(context, location, "expected indices within the sparse tensor, found entry %" PRId64 " outside",
                      i);
    bits_store(tensor->type, elements, offset, bits_load(tensor->type, values.elements.data, i));
  }
  tensor->elements = (Bytes){.data = elements, .size = (size_t)size};
  return true;
}

static bool read_elements(TensorReader *reader, const Location *location, const TensorProto *proto,
                          OnnxTensor *tensor) {
  Context *context = reader->files.context;
  size_t size = (size_t)onnx_tensor_bytes(proto);
  if (proto->values) return read_sparse_elements(reader, location, proto, tensor);
  if (proto->is_external) {
    if (!external_find(&reader->files, location, proto, size, &tensor->elements)) return false;
  } else if (proto->raw_data.data) {
    if (proto->raw_data.size != size) {
      return error_at(context, location, "expected %zu bytes of elements, found %zu", size, proto->raw_data.size);
    }
    tensor->elements = proto->raw_data;
  } else {
    return read_listed_elements(context, location, proto, tensor);
  }
  if (tensor->type == TYPE_BOOL) tensor->elements = normalize_bools(&context->arena, tensor->elements);
  return true;
}

// Leaves packed elements as they are.
static bool read_stored(TensorReader *reader, const Location *location, const TensorProto *proto, OnnxTensor *tensor) {
  Context *context = reader->files.context;
  *tensor = (OnnxTensor){.name = proto->name, .rank = proto->dims.count, .elements = {.data = ""}};
  if (!onnx_check_element_type(context, location, proto->data_type, &tensor->type)) return false;
  if (proto->is_segment) return error_at(context, location, "expected a whole tensor, found a segment of one");
  if (tensor->rank > MAX_RANK) {
    return error_at(context, location, "expected at most %d dimensions, found %d", MAX_RANK, tensor->rank);
  }
  Text shape = {.arena = &context->scratch};
  for (int i = 0; i < tensor->rank; i++) {
    tensor->extents[i] = proto->dims.items[i];
    text_print(&shape, "%s%" PRId64, i ? ", " : "", tensor->extents[i]);
  }
  if (element_count_of(proto) < 0) {
    return error_at(context, location, "expected no negative size and at most %" PRId64 " elements, found shape [%s]",
                    MAX_EXTENT, text_string(&shape));
  }
  return read_elements(reader, location, proto, tensor);
}

static bool read_tensor(TensorReader *reader, const Location *location, const TensorProto *proto, OnnxTensor *tensor) {
  if (!read_stored(reader, location, proto, tensor)) return false;
  if (is_stored_packed(proto, tensor->type))
    tensor->elements = unpack(&reader->files.context->arena, tensor->type, element_count_of(proto), tensor->elements);
  return true;
}

static bool has_rows_of_whole_bytes(const TensorProto *proto) {
  ElementType type = onnx_element_type(proto->data_type);
  return type != TYPE_COUNT && shares_bytes_evenly(type) && is_stored_packed(proto, type) && proto->dims.count &&
         proto->dims.items[proto->dims.count - 1] % (8 / type_bits(type)) == 0;
}

TensorReader onnx_tensor_reader(Context *context, const OnnxSource *source) {
  return (TensorReader){.files = external_files(context, source), .sparse_bytes = MEMORY_ALLOWANCE};
}

static Shape shape_of(Context *context, const TensorProto *proto) {
  Shape shape = {0};
  FOR_EACH (size, proto->dims) shape.extents[shape.rank++] = expr_constant(context, size);
  return shape;
}

// Rows of whole bytes are given as those.
static Value *build_stored(Builder *builder, TensorReader *reader, const TensorProto *proto) {
  OnnxTensor tensor;
  bool stays_packed = has_rows_of_whole_bytes(proto);
  if (!(stays_packed ? read_stored : read_tensor)(reader, builder->location, proto, &tensor)) return NULL;
  Shape shape = shape_of(builder->context, proto);
  if (stays_packed) {
    int last = shape.rank - 1;
    shape.extents[last] = expr_constant(builder->context, stored_bytes(tensor.type, tensor.extents[last]));
  }
  Value *value = build_constant(builder, stays_packed ? TYPE_U8 : tensor.type, &shape, tensor.elements.data);
  value->op->is_mapped = tensor.elements.is_mapped;
  return value;
}

Value *onnx_build_tensor(Builder *builder, TensorReader *reader, const TensorProto *proto) {
  Value *stored = map_get(&reader->constants, proto);
  if (!stored) {
    Builder home = *builder;
    if (home.block != &home.function->body) home.block = &reader->nested;
    stored = build_stored(&home, reader, proto);
    if (!stored) return NULL;
    map_put(&builder->context->arena, &reader->constants, proto, stored);
  }
  if (!has_rows_of_whole_bytes(proto)) return stored;
  Shape shape = shape_of(builder->context, proto);
  return tensor_unpack(builder, stored, onnx_element_type(proto->data_type), &shape);
}

bool onnx_read_tensor(Context *context, const OnnxSource *source, OnnxTensor *tensor) {
  const Location *location = source->path ? &(Location){.file = source->path} : NULL;
  TensorProto proto;
  const char *fault = source->bytes.size ? proto_decode_tensor(context, source->bytes, &proto) : "an empty file";
  if (fault) return error_at(context, location, "expected an ONNX tensor, found %s", fault);
  TensorReader reader = onnx_tensor_reader(context, source);
  return read_tensor(&reader, location, &proto, tensor);
}
