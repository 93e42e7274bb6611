// nanopb's stream functions read the wire format; the field numbers here are those of onnx.proto. The first fault stops
// the decoder, after which every message looks empty, so only the entry points check for one.
#include "import/onnx/proto.h"

#include <pb_decode.h>
#include <string.h>

enum { MAX_NODES = 500000 };

typedef struct {
  Arena *arena;
  Bytes file;
  const char *fault;
  NameList external_files;
  int graph_depth, node_count;
} Decoder;

// A message being read, at one of its fields.
typedef struct {
  Decoder *decoder;
  pb_istream_t stream;
  uint32_t number;
  pb_wire_type_t wire_type;
  uint64_t bits;  // A varint or a fixed-width number.
  Bytes bytes;    // A string, a message or packed numbers.
} Field;

static Field fields_of(Decoder *decoder, Bytes message) {
  return (Field){.decoder = decoder, .stream = pb_istream_from_buffer(message.data, message.size)};
}

static bool fail(const Field *field, const char *fault) {
  Decoder *decoder = field->decoder;
  if (decoder->fault) return false;
  ptrdiff_t offset = (const char *)field->stream.state - (const char *)decoder->file.data;
  decoder->fault = arena_format(decoder->arena, "%s at byte %td of %zu", fault, offset, decoder->file.size);
  return false;
}

static bool read_payload(Field *field) {
  pb_istream_t *stream = &field->stream;
  uint32_t word = 0;
  bool is_whole;
  switch (field->wire_type) {
    case PB_WT_VARINT: is_whole = pb_decode_varint(stream, &field->bits); break;
    case PB_WT_64BIT: is_whole = pb_decode_fixed64(stream, &field->bits); break;
    case PB_WT_32BIT:
      is_whole = pb_decode_fixed32(stream, &word);
      field->bits = word;
      break;
    case PB_WT_STRING:
      is_whole = pb_decode_varint(stream, &field->bits);
      field->bytes = (Bytes){stream->state, field->bits, field->decoder->file.is_mapped};
      is_whole = is_whole && pb_read(stream, NULL, field->bits);
      break;
    default: return fail(field, "data that is not protobuf");
  }
  return is_whole || fail(field, "a field that is cut off or damaged");
}

static bool next_field(Field *field) {
  if (field->decoder->fault || !field->stream.bytes_left) return false;
  bool at_end;
  if (!pb_decode_tag(&field->stream, &field->wire_type, &field->number, &at_end) || !field->number) {
    return fail(field, "data that is not protobuf");
  }
  return read_payload(field);
}

static bool has_wire_type(const Field *field, pb_wire_type_t expected) {
  return field->wire_type == expected || fail(field, "a field of the wrong type");
}

static int64_t as_integer(const Field *field) { return has_wire_type(field, PB_WT_VARINT) ? (int64_t)field->bits : 0; }

static float as_float(const Field *field) {
  return has_wire_type(field, PB_WT_32BIT) ? (float)bits_to_double(TYPE_F32, field->bits) : 0;
}

static Bytes as_bytes(const Field *field) {
  return has_wire_type(field, PB_WT_STRING) ? field->bytes : (Bytes){.data = ""};
}

static Field as_message(const Field *field) { return fields_of(field->decoder, as_bytes(field)); }

static const char *as_string(const Field *field) {
  Bytes bytes = as_bytes(field);
  return memcpy(arena_allocate(field->decoder->arena, bytes.size + 1, 1), bytes.data, bytes.size);
}

// A repeated field comes one number at a time or packed. This makes a run of either, for next_number.
static Field as_numbers(const Field *field, pb_wire_type_t wire_type) {
  Field run = field->wire_type == wire_type ? *field : as_message(field);
  if (field->wire_type == wire_type) run.stream.bytes_left = 0;
  run.wire_type = wire_type;
  return run;
}

static bool next_number(Field *run) {
  bool is_unpacked = run->number;
  run->number = 0;
  return is_unpacked || (run->stream.bytes_left && read_payload(run));
}

static void append_integers(const Field *field, IntegerList *list) {
  for (Field run = as_numbers(field, PB_WT_VARINT); next_number(&run);)
    LIST_PUSH(field->decoder->arena, list, as_integer(&run));
}

static void append_floats(const Field *field, FloatList *list) {
  for (Field run = as_numbers(field, PB_WT_32BIT); next_number(&run);)
    LIST_PUSH(field->decoder->arena, list, as_float(&run));
}

static Property decode_property(Field field) {
  Property property = {"", ""};
  while (next_field(&field)) {
    if (field.number == 1) property.key = as_string(&field);
    if (field.number == 2) property.value = as_string(&field);
  }
  return property;
}

static TensorProto decode_tensor(Decoder *decoder, Bytes message) {
  TensorProto tensor = {.name = "", .message = message};
  for (Field field = fields_of(decoder, message); next_field(&field);) {
    switch (field.number) {
      case 1: append_integers(&field, &tensor.dims); break;
      case 2: tensor.data_type = as_integer(&field); break;
      case 3: tensor.is_segment = true; break;
      case 8: tensor.name = as_string(&field); break;
      case 9: tensor.raw_data = as_bytes(&field); break;
      case 13: LIST_PUSH(decoder->arena, &tensor.external_data, decode_property(as_message(&field))); break;
      case 14: tensor.is_external = as_integer(&field); break;
      default: break;
    }
  }
  FOR_EACH (property, tensor.external_data) {
    if (tensor.is_external && !strcmp(property.key, "location"))
      LIST_PUSH(decoder->arena, &decoder->external_files, property.value);
  }
  return tensor;
}

static TensorProto *decode_inner_tensor(const Field *field) {
  TensorProto tensor = decode_tensor(field->decoder, as_bytes(field));
  return COPY_ARRAY(field->decoder->arena, TensorProto, &tensor, 1);
}

static TensorProto *decode_sparse_tensor(Field field) {
  TensorProto *tensor = NEW(field.decoder->arena, TensorProto);
  while (next_field(&field)) {
    if (field.number == 1) tensor->values = decode_inner_tensor(&field);
    if (field.number == 2) tensor->indices = decode_inner_tensor(&field);
    if (field.number == 3) append_integers(&field, &tensor->dims);
  }
  if (!tensor->values || !tensor->indices) fail(&field, "a sparse tensor without values or indices");
  tensor->name = tensor->values ? tensor->values->name : "";
  tensor->data_type = tensor->values ? tensor->values->data_type : 0;
  return tensor;
}

// Exporters also write a negative size, or an empty name, for a dimension that they know nothing about.
static DeclaredExtent decode_dimension(Field field) {
  DeclaredExtent extent = {.size = -1};
  while (next_field(&field)) {
    if (field.number == 1 && as_integer(&field) >= 0) extent = (DeclaredExtent){.size = as_integer(&field)};
    if (field.number == 2 && as_bytes(&field).size) extent = (DeclaredExtent){.size = -1, .name = as_string(&field)};
  }
  return extent;
}

static void decode_tensor_type(Field field, ValueInfoProto *value) {
  value->has_tensors = true;
  while (next_field(&field)) {
    if (field.number == 1) value->data_type = as_integer(&field);
    if (field.number != 2) continue;
    value->has_shape = true;
    for (Field shape = as_message(&field); next_field(&shape);) {
      if (shape.number == 1) LIST_PUSH(field.decoder->arena, &value->dims, decode_dimension(as_message(&shape)));
    }
  }
}

// `value->kind` says what the type lies within.
static void decode_type(Field field, ValueInfoProto *value) {
  while (next_field(&field)) {
    if (field.number == 1) decode_tensor_type(as_message(&field), value);
    if (field.number == 4 && value->kind == PORT_TENSOR)
      value->kind = PORT_SEQUENCE;
    else if (field.number == 4 && value->kind == PORT_OPTIONAL)
      value->kind = PORT_OPTIONAL_SEQUENCE;
    else if (field.number == 9 && value->kind == PORT_TENSOR)
      value->kind = PORT_OPTIONAL;
    else
      continue;
    for (Field container = as_message(&field); next_field(&container);) {
      if (container.number == 1) decode_type(as_message(&container), value);
    }
  }
}

static ValueInfoProto decode_value_info(Field field) {
  ValueInfoProto value = {.name = ""};
  while (next_field(&field)) {
    if (field.number == 1) value.name = as_string(&field);
    if (field.number == 2) decode_type(as_message(&field), &value);
  }
  return value;
}

static void decode_graph(Field field, GraphProto *graph);

static GraphProto *decode_subgraph(Field field) {
  Decoder *decoder = field.decoder;
  GraphProto *graph = COPY_ARRAY(decoder->arena, GraphProto, (&(GraphProto){.name = "", .doc_string = ""}), 1);
  if (++decoder->graph_depth > MAX_GRAPH_DEPTH)
    fail(&field, arena_format(decoder->arena, "graphs nested more than %d deep", MAX_GRAPH_DEPTH));
  decode_graph(field, graph);
  decoder->graph_depth--;
  return graph;
}

static AttributeProto decode_attribute(Field field) {
  Arena *arena = field.decoder->arena;
  AttributeProto attribute = {.name = "", .string = ""};
  while (next_field(&field)) {
    switch (field.number) {
      case 1: attribute.name = as_string(&field); break;
      case 2: attribute.number = as_float(&field); break;
      case 3: attribute.integer = as_integer(&field); break;
      case 4: attribute.string = as_string(&field); break;
      case 5: attribute.tensor = decode_inner_tensor(&field); break;
      case 6: attribute.graph = decode_subgraph(as_message(&field)); break;
      case 7: append_floats(&field, &attribute.numbers); break;
      case 8: append_integers(&field, &attribute.integers); break;
      case 9: LIST_PUSH(arena, &attribute.strings, as_string(&field)); break;
      case 14:
        attribute.value_type = NEW(arena, ValueInfoProto);
        decode_type(as_message(&field), attribute.value_type);
        break;
      case 20: attribute.type = as_integer(&field); break;
      case 21: attribute.reference = as_bytes(&field).size ? as_string(&field) : NULL; break;
      case 22: attribute.tensor = decode_sparse_tensor(as_message(&field)); break;
      default: break;
    }
  }
  return attribute;
}

// Another name for "".
static const char *const default_domain = "ai.onnx";

static const char *as_domain(const Field *field) {
  const char *domain = as_string(field);
  return strcmp(domain, default_domain) ? domain : "";
}

static NodeProto decode_node(Field field) {
  Arena *arena = field.decoder->arena;
  NodeProto node = {.name = "", .op_type = "", .domain = "", .overload = ""};
  if (++field.decoder->node_count > MAX_NODES) fail(&field, arena_format(arena, "more than %d nodes", MAX_NODES));
  while (next_field(&field)) {
    switch (field.number) {
      case 1: LIST_PUSH(arena, &node.inputs, as_string(&field)); break;
      case 2: LIST_PUSH(arena, &node.outputs, as_string(&field)); break;
      case 3: node.name = as_string(&field); break;
      case 4: node.op_type = as_string(&field); break;
      case 5: LIST_PUSH(arena, &node.attributes, decode_attribute(as_message(&field))); break;
      case 7: node.domain = as_domain(&field); break;
      case 8: node.overload = as_string(&field); break;
      default: break;
    }
  }
  return node;
}

static void decode_graph(Field field, GraphProto *graph) {
  Arena *arena = field.decoder->arena;
  while (next_field(&field)) {
    switch (field.number) {
      case 1: LIST_PUSH(arena, &graph->nodes, decode_node(as_message(&field))); break;
      case 2: graph->name = as_string(&field); break;
      case 5: LIST_PUSH(arena, &graph->initializers, decode_tensor(field.decoder, as_bytes(&field))); break;
      case 10: graph->doc_string = as_string(&field); break;
      case 11: LIST_PUSH(arena, &graph->inputs, decode_value_info(as_message(&field))); break;
      case 12: LIST_PUSH(arena, &graph->outputs, decode_value_info(as_message(&field))); break;
      case 15: LIST_PUSH(arena, &graph->initializers, *decode_sparse_tensor(as_message(&field))); break;
      default: break;
    }
  }
}

static void decode_opset(Field field, Opsets *opsets) {
  Arena *arena = field.decoder->arena;
  OperationSet opset = {.domain = ""};
  while (next_field(&field)) {
    if (field.number == 1) opset.domain = as_domain(&field);
    if (field.number == 2) opset.version = as_integer(&field);
  }
  LIST_PUSH(arena, &opsets->list, opset);
  map_put_named(arena, &opsets->versions, opset.domain, COPY_ARRAY(arena, int64_t, &opset.version, 1));
}

static FunctionProto decode_function(Field field) {
  Arena *arena = field.decoder->arena;
  FunctionProto function = {.domain = "", .overload = "", .graph = {.name = "", .doc_string = ""}};
  GraphProto *graph = &function.graph;
  while (next_field(&field)) {
    switch (field.number) {
      case 1: graph->name = as_string(&field); break;
      case 4: LIST_PUSH(arena, &graph->inputs, (ValueInfoProto){.name = as_string(&field)}); break;
      case 5: LIST_PUSH(arena, &graph->outputs, (ValueInfoProto){.name = as_string(&field)}); break;
      case 7: LIST_PUSH(arena, &graph->nodes, decode_node(as_message(&field))); break;
      case 9: decode_opset(as_message(&field), &function.opsets); break;
      case 10: function.domain = as_domain(&field); break;
      case 11: LIST_PUSH(arena, &function.defaults, decode_attribute(as_message(&field))); break;
      case 13: function.overload = as_string(&field); break;
      default: break;
    }
  }
  return function;
}

const char *proto_decode_model(Context *context, Bytes bytes, ModelProto *model) {
  Decoder decoder = {.arena = &context->arena, .file = bytes};
  *model = (ModelProto){.producer_name = "",
                        .producer_version = "",
                        .domain = "",
                        .doc_string = "",
                        .graph = {.name = "", .doc_string = ""}};
  for (Field field = fields_of(&decoder, bytes); next_field(&field);) {
    switch (field.number) {
      case 2: model->producer_name = as_string(&field); break;
      case 3: model->producer_version = as_string(&field); break;
      case 4: model->domain = as_string(&field); break;
      case 5: model->model_version = as_integer(&field); break;
      case 6: model->doc_string = as_string(&field); break;
      case 7:
        model->has_graph = true;
        decode_graph(as_message(&field), &model->graph);
        break;
      case 8: decode_opset(as_message(&field), &model->opsets); break;
      case 14: LIST_PUSH(decoder.arena, &model->metadata, decode_property(as_message(&field))); break;
      case 25: LIST_PUSH(decoder.arena, &model->functions, decode_function(as_message(&field))); break;
      default: break;
    }
  }
  model->external_files = decoder.external_files;
  return decoder.fault;
}

const char *proto_decode_tensor(Context *context, Bytes bytes, TensorProto *tensor) {
  Decoder decoder = {.arena = &context->arena, .file = bytes};
  *tensor = decode_tensor(&decoder, bytes);
  return decoder.fault;
}

typedef struct {
  uint32_t number;
  pb_wire_type_t wire_type;
} ElementField;

// Narrow floats are kept as their bits, in the field of 32-bit integers.
static ElementField element_field_of(ElementType type) {
  switch (type) {
    case TYPE_F32: return (ElementField){4, PB_WT_32BIT};
    case TYPE_F64: return (ElementField){10, PB_WT_64BIT};
    case TYPE_I64: return (ElementField){7, PB_WT_VARINT};
    case TYPE_U32:
    case TYPE_U64: return (ElementField){11, PB_WT_VARINT};
    default: return (ElementField){5, PB_WT_VARINT};
  }
}

const char *proto_decode_elements(Context *context, const TensorProto *tensor, ElementType type, int64_t capacity,
                                  void *elements, int64_t *count) {
  Decoder decoder = {.arena = &context->arena, .file = tensor->message};
  ElementField holder = element_field_of(type);
  *count = 0;
  for (Field field = fields_of(&decoder, tensor->message); next_field(&field);) {
    if (field.number != holder.number) continue;
    for (Field run = as_numbers(&field, holder.wire_type); next_number(&run); ++*count) {
      if (*count < capacity) bits_store(type, elements, *count, type == TYPE_BOOL ? run.bits != 0 : run.bits);
    }
  }
  return decoder.fault;
}

int64_t proto_opset(const Opsets *opsets, const char *domain) {
  const int64_t *version = map_get_named(&opsets->versions, domain);
  return version ? *version : 0;
}

OperationSet proto_operation_set(const char *domain, int64_t version) {
  return (OperationSet){*domain ? domain : default_domain, version};
}

const char *proto_decode_parts(Context *context, Bytes message, uint32_t number, MessageList *parts) {
  Decoder decoder = {.arena = &context->arena, .file = message};
  *parts = (MessageList){0};
  for (Field field = fields_of(&decoder, message); next_field(&field);) {
    if (field.number == number) LIST_PUSH(decoder.arena, parts, as_bytes(&field));
  }
  return decoder.fault;
}
