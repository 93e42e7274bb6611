// Tensor literals. Their type comes after them, so a literal is passed once to reach its type, and then read straight
// into a buffer of the right size. No literal allocates more than a multiple of its own length, but for `sparse`.
#include <inttypes.h>
#include <string.h>

#include "import/mlir/text/number.h"
#include "import/mlir/text/parser.h"

enum { RESOURCE_HEADER_BYTES = 4 };

typedef struct {
  const uint8_t *bytes;
  size_t count;
  bool may_be_splat;
} RawBytes;

typedef struct {
  HexString string;
  const uint8_t *bytes;  // NULL until it is first used.
} Resource;

// A literal that has been passed.
typedef struct {
  Cursor start;
  size_t length;
  HexString hex;  // If it starts with a quote.
} Literal;

static int part_count(const MlirType *type) { return type->is_complex ? 2 : 1; }
static size_t element_bytes(const MlirType *type) {
  return (size_t)part_count(type) * (size_t)type_bytes(type->element);
}

static MlirAttribute *parse_elements_type(Parser *parser) {
  MlirAttribute *elements = attribute_create(parser, MLIR_ELEMENTS);
  lex_expect(&parser->lexer, ">");
  lex_expect(&parser->lexer, ":");
  Cursor place = parser->lexer.cursor;
  const MlirType *type = elements->type = parse_single_type(parser);
  bool is_shaped = type->kind == MLIR_TYPE_TENSOR || type->kind == MLIR_TYPE_OTHER;
  if (!is_shaped || mlir_element_count(type) < 0) {
    lex_fail(&parser->lexer, place, "expected a tensor type with a static shape, found %s", type->text);
  }
  return elements;
}

static const void *unpack_bits(Arena *arena, const uint8_t *packed, size_t count) {
  uint8_t *bools = NEW_ARRAY(arena, uint8_t, count);
  for (size_t i = 0; i < count; i++) bools[i] = packed[i / 8] >> i % 8 & 1;
  return bools;
}

// Gives each scalar the size and the unused bits that it has in memory.
static const void *widen_scalars(Arena *arena, ElementType type, RawBytes raw, size_t written_bytes) {
  size_t count = raw.count / written_bytes;
  void *data = arena_allocate(arena, count, (size_t)type_bytes(type));
  for (size_t i = 0; i < count; i++) {
    Bits bits = 0;
    memcpy(&bits, raw.bytes + i * written_bytes, written_bytes);
    bits_store(type, data, (int64_t)i, type == TYPE_BOOL ? bits != 0 : bits & type_mask(type));
  }
  return data;
}

// MLIR writes each scalar in as few whole bytes as hold it, and a splat as one element. Up to version 22 it packs
// bools eight to a byte, where a splat is a byte of equal bits.
static void adopt_bytes(Parser *parser, MlirAttribute *elements, Cursor place, RawBytes raw) {
  ElementType type = elements->type->element;
  size_t count = (size_t)mlir_element_count(elements->type), scalar_bytes = (size_t)(type_bits(type) + 7) / 8;
  size_t written_bytes = scalar_bytes * (size_t)part_count(elements->type);
  if (type == TYPE_BOOL && raw.count == (count + 7) / 8) {
    elements->data = unpack_bits(parser->arena, raw.bytes, count);
    return;
  }
  elements->is_splat = raw.may_be_splat && raw.count == written_bytes;
  if (!elements->is_splat && raw.count != count * written_bytes) {
    lex_fail(&parser->lexer, place, "expected %zu bytes for %s, found %zu", count * written_bytes, elements->type->text,
             raw.count);
  }
  bool is_as_in_memory = type_bits(type) == 8 * type_bytes(type);
  elements->data = is_as_in_memory ? raw.bytes : widen_scalars(parser->arena, type, raw, scalar_bytes);
}

typedef struct {
  Lexer *lexer;
  const MlirType *type;
  void *data;
  int64_t scalar_count;
} ListReader;

static void read_scalar(ListReader *reader) {
  Number number = number_scan(reader->lexer);
  Bits bits = number_bits(reader->lexer, &number, reader->type->element);
  bits_store(reader->type->element, reader->data, reader->scalar_count++, bits);
}

static void read_element(ListReader *reader) {
  if (reader->type->is_complex) {
    lex_expect(reader->lexer, "(");
    read_scalar(reader);
    lex_expect(reader->lexer, ",");
  }
  read_scalar(reader);
  if (reader->type->is_complex) lex_expect(reader->lexer, ")");
}

static void read_list(ListReader *reader, int dimension) {
  Lexer *lexer = reader->lexer;
  if (dimension == reader->type->rank) {
    read_element(reader);
    return;
  }
  Cursor start = lexer->cursor;
  int64_t extent = reader->type->extents[dimension], count = 0;
  lex_expect(lexer, "[");
  bool has_more;
  for (; (has_more = lex_list_continues(lexer, count, "]")) && count < extent; count++)
    read_list(reader, dimension + 1);
  if (has_more || count < extent) {
    lex_fail(lexer, start, "expected %" PRId64 " items in dimension %d of %s, found %s", extent, dimension,
             reader->type->text, has_more ? "more" : arena_format(lexer->arena, "%" PRId64, count));
  }
}

static Literal skip_literal(Lexer *lexer) {
  Literal literal = {.start = lexer->cursor};
  char first = lex_peek(lexer);
  if (first == '"') {
    literal.hex = hex_skip(lexer);
  } else if (first == '[' || first == '(') {
    lex_skip_brackets(lexer);
  } else if (first != '>') {
    number_scan(lexer);
  }
  literal.length = (size_t)(lexer->cursor.at - literal.start.at);
  return literal;
}

static void read_literal(Parser *parser, const Literal *literal, MlirAttribute *elements) {
  Lexer *lexer = &parser->lexer;
  const MlirType *type = elements->type;
  int64_t count = mlir_element_count(type);
  if (literal->hex.digits.at) {
    adopt_bytes(parser, elements, literal->start,
                (RawBytes){hex_decode(lexer, literal->hex), literal->hex.byte_count, true});
    return;
  }
  Cursor after = lexer->cursor;
  lexer->cursor = literal->start;
  elements->is_splat = literal->length && lex_peek(lexer) != '[';
  // A list too short for its type fails before it has given more elements than it has characters.
  size_t capacity = elements->is_splat ? 1 : (size_t)count < literal->length ? (size_t)count : literal->length;
  ListReader reader = {lexer, type, arena_allocate(parser->arena, capacity, element_bytes(type)), 0};
  if (literal->length || count) read_list(&reader, elements->is_splat ? type->rank : 0);
  elements->data = reader.data;
  lexer->cursor = after;
}

MlirAttribute *parse_dense(Parser *parser) {
  lex_expect(&parser->lexer, "<");
  Literal literal = skip_literal(&parser->lexer);
  MlirAttribute *elements = parse_elements_type(parser);
  if (elements->type->element != TYPE_COUNT) read_literal(parser, &literal, elements);
  return elements;
}

// How many positions the indices of a sparse literal list. A lone number is one, with that index in every dimension.
static int64_t count_positions(Lexer *lexer, const Literal *indices) {
  Cursor after = lexer->cursor;
  lexer->cursor = indices->start;
  int64_t count = 1;
  if (lex_accept(lexer, "[")) {
    for (count = 0; lex_list_continues(lexer, count, "]"); count++) skip_literal(lexer);
  }
  lexer->cursor = after;
  return count;
}

static MlirAttribute *read_indices(Parser *parser, const Literal *literal, int rank) {
  Lexer *lexer = &parser->lexer;
  int64_t shape[] = {count_positions(lexer, literal), rank};
  if (literal->hex.digits.at && rank) shape[0] = (int64_t)(literal->hex.byte_count / sizeof(int64_t)) / rank;
  bool is_nested = literal->length && memchr(literal->start.at + 1, '[', literal->length - 1);
  MlirAttribute *indices = attribute_create(parser, MLIR_ELEMENTS);
  indices->type = tensor_type_of(parser, scalar_type_named(parser, "i64"), rank == 1 && !is_nested ? 1 : 2, shape);
  read_literal(parser, literal, indices);
  return indices;
}

static void scatter_values(Parser *parser, const Literal *index_literal, const Literal *value_literal,
                           MlirAttribute *elements) {
  const MlirType *type = elements->type;
  size_t size = element_bytes(type), count = (size_t)mlir_element_count(type);
  allowance_earn(&parser->sparse_bytes, (int64_t)(index_literal->length + value_literal->length));
  int64_t most = parser->sparse_bytes.left;
  if (!allowance_spend(&parser->sparse_bytes, (int64_t)(count * size))) {
    lex_fail(&parser->lexer, index_literal->start,
             "expected a sparse constant of at most %" PRId64 " bytes once dense, found %s", most, type->text);
  }
  const MlirAttribute *indices = read_indices(parser, index_literal, type->rank);
  MlirType list_type = *type;
  list_type.text = "the list of values";
  list_type.rank = 1;
  list_type.extents = indices->type->extents;
  MlirAttribute values = {.type = &list_type};
  read_literal(parser, value_literal, &values);
  char *data = arena_allocate(parser->arena, count, size);
  for (int64_t i = 0; i < list_type.extents[0]; i++) {
    size_t offset = 0;
    for (int dimension = 0; dimension < type->rank; dimension++) {
      Bits index = mlir_element(indices, i * type->rank + dimension), extent = (Bits)type->extents[dimension];
      if (index >= extent) {
        lex_fail(&parser->lexer, index_literal->start, "expected indices within %s, found %" PRId64 " in dimension %d",
                 type->text, (int64_t)index, dimension);
      }
      offset = offset * extent + index;
    }
    memcpy(data + offset * size, (const char *)values.data + (values.is_splat ? 0 : (size_t)i * size), size);
  }
  elements->data = data;
}

// <indices, values> or <>
MlirAttribute *parse_sparse(Parser *parser) {
  lex_expect(&parser->lexer, "<");
  Literal indices = skip_literal(&parser->lexer);
  if (indices.length) lex_expect(&parser->lexer, ",");
  Literal values = skip_literal(&parser->lexer);
  MlirAttribute *elements = parse_elements_type(parser);
  if (elements->type->element == TYPE_COUNT) return elements;
  elements->is_splat = !indices.length;
  if (elements->is_splat) {
    elements->data = arena_allocate(parser->arena, 1, element_bytes(elements->type));
  } else {
    scatter_values(parser, &indices, &values, elements);
  }
  return elements;
}

MlirAttribute *parse_dense_resource(Parser *parser) {
  lex_expect(&parser->lexer, "<");
  ResourceUse use = {.place = parser->lexer.cursor};
  use.name = lex_key(&parser->lexer, "a resource's name");
  use.elements = parse_elements_type(parser);
  LIST_PUSH(parser->arena, &parser->resource_uses, use);
  return use.elements;
}

static const char *parse_metadata_key(Lexer *lexer) {
  const char *key = lex_key(lexer, "a name");
  lex_expect(lexer, ":");
  return key;
}

static void parse_builtin_resources(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  lex_expect(lexer, "{");
  for (int i = 0; lex_list_continues(lexer, i, "}"); i++) {
    const char *name = parse_metadata_key(lexer);
    Cursor place = lexer->cursor;
    Resource *resource = NEW(parser->arena, Resource);
    resource->string = hex_skip(lexer);
    if (resource->string.byte_count < RESOURCE_HEADER_BYTES) {
      lex_fail(lexer, place, "expected a resource to start with its alignment, in 4 bytes");
    }
    resource->string.digits.at += (size_t)2 * RESOURCE_HEADER_BYTES;
    resource->string.byte_count -= RESOURCE_HEADER_BYTES;
    map_put_named(parser->arena, &parser->resources, name, resource);
  }
}

// dialect_resources: { builtin: { name: "0x...", ... }, ... }, ... #-}
void parse_file_metadata(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  for (int i = 0; lex_list_continues(lexer, i, "#-}"); i++) {
    bool is_of_dialects = strcmp(parse_metadata_key(lexer), "dialect_resources") == 0;
    lex_expect(lexer, "{");
    for (int j = 0; lex_list_continues(lexer, j, "}"); j++) {
      if (strcmp(parse_metadata_key(lexer), "builtin") == 0 && is_of_dialects) {
        parse_builtin_resources(parser);
      } else {
        lex_skip_brackets(lexer);
      }
    }
  }
}

void resolve_resources(Parser *parser) {
  FOR_EACH (use, parser->resource_uses) {
    Resource *resource = map_get_named(&parser->resources, use.name);
    if (!resource) {
      lex_fail(&parser->lexer, use.place,
               "expected the data of `%.80s` in the file's dialect_resources, found it elided: print the model again, "
               "without a limit on the size of its constants",
               use.name);
    }
    if (use.elements->type->element == TYPE_COUNT) continue;
    if (!resource->bytes) resource->bytes = hex_decode(&parser->lexer, resource->string);
    adopt_bytes(parser, use.elements, use.place, (RawBytes){resource->bytes, resource->string.byte_count, false});
  }
}
