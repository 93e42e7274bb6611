// Operators on codes that are packed into bytes or words.
#include "ops/packing.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/operators/quantization.h"
#include "ops/gguf.h"

static bool read_packing(Node *node, Packing *packing) {
  const AttributeProto *bits = node_attribute(node, "bits", ATTRIBUTE_INTEGER);
  const AttributeProto *radix = node_attribute(node, "radix", ATTRIBUTE_INTEGER);
  const AttributeProto *size = node_attribute(node, "group_size", ATTRIBUTE_INTEGER);
  if (bits ? radix || size : !radix || !size)
    return REJECT(node->builder, "expected either \"bits\", or \"radix\" and \"group_size\", found another choice");
  if (!node_axis(node, -1, &packing->axis)) return false;
  if (bits) {
    if (bits->integer < 1 || bits->integer > 8)
      return REJECT(node->builder, "expected from 1 to 8 bits, found %" PRId64, bits->integer);
    packing->radix = 1 << bits->integer;
    packing->group_size = 1;
    return true;
  }
  bool is_valid = radix->integer >= 2 && radix->integer <= 256 && size->integer >= 1;
  for (int64_t i = 0, power = 1; is_valid && i < size->integer; i++)
    is_valid = !__builtin_mul_overflow(power, radix->integer, &power);
  packing->radix = (int)radix->integer;
  packing->group_size = (int)size->integer;
  return is_valid || REJECT(node->builder,
                            "expected a radix from 2 to 256 and groups of 1 to 63 bits, found radix %" PRId64
                            " and group_size %" PRId64,
                            radix->integer, size->integer);
}

static bool check_word_type(Node *node, ElementType type) {
  return type == TYPE_U8 || type == TYPE_U32 ||
         REJECT(node->builder, "expected words of u8 or u32, found %s", type_info[type].spelling);
}

static Value *import_pack(Node *node) {
  Packing packing;
  ElementType type = TYPE_U8;
  if (!read_packing(node, &packing) || !check_type(node->builder, "the codes", node->inputs[0], TYPE_U8) ||
      !node_element_type(node, "output_type", &type) || !check_word_type(node, type)) {
    return NULL;
  }
  return tensor_pack_codes(node->builder, node->inputs[0], packing, type);
}

static Value *import_unpack(Node *node) {
  Packing packing;
  if (!read_packing(node, &packing) || !check_word_type(node, node->inputs[0]->type)) return NULL;
  Expr *count = node_size(node, 1, SIZE_NATURAL, "the count");
  return count ? tensor_unpack_codes(node->builder, node->inputs[0], packing, count) : NULL;
}

static const GgufFormat *read_format(Node *node) {
  static const char prefix[] = "gguf:";
  const AttributeProto *name = node_required_attribute(node, "format", ATTRIBUTE_STRING);
  if (!name) return NULL;
  const GgufFormat *format =
      strncmp(name->string, prefix, strlen(prefix)) ? NULL : gguf_format_find(name->string + strlen(prefix));
  return format ? format
                : REJECT(node->builder, "expected a format of GGUF other than iq1, iq2 and iq3, found \"%s\"",
                         name->string);
}

static Value *import_dequantize_packed(Node *node) {
  const GgufFormat *format = read_format(node);
  ElementType type = TYPE_F32;
  Shape shape;
  if (!format || !check_type(node->builder, "the packed bytes", node->inputs[0], TYPE_U8) ||
      !node_element_type(node, "output_dtype", &type) || !node_shape(node, (ListSource){"shape", 1, INT_MAX}, &shape)) {
    return NULL;
  }
  if (!shape.rank || !type_is_float(type)) {
    return REJECT(node->builder, "expected to give floats of at least 1 dimension, found %s%s",
                  type_info[type].spelling, describe_shape(node->context, &shape));
  }
  return tensor_decode_gguf(node->builder, node->inputs[0], format, &shape, type);
}

static const Operator rows[] = {
    {"DequantizePacked", 29, 1, 1, 1, ON_INTEGER, 1, import_dequantize_packed, 0},
    {"Pack", 29, 1, 1, 1, ON_INTEGER, 1, import_pack, 0},
    {"Unpack", 29, 2, 2, 1, ON_INTEGER, 1, import_unpack, 0},
};

const OperatorTable onnx_packing_table = {"", "Quantisation", rows, COUNT_OF(rows)};
