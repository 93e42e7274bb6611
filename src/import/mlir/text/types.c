// The builtin types, and those of dialects that importers need. Any other is passed as balanced text.
#include <inttypes.h>
#include <string.h>

#include "import/mlir/text/parser.h"
#include "support/integers.h"
#include "support/text.h"

static MlirType *type_create(Parser *parser, MlirTypeKind kind) {
  MlirType *type = NEW(parser->arena, MlirType);
  *type = (MlirType){.kind = kind, .element = TYPE_COUNT};
  return type;
}

// The IR spells floats as MLIR does.
static ElementType element_spelled(const char *spelling) {
  ElementType element = 0;
  while (element < TYPE_COUNT && strcmp(type_info[element].spelling, spelling) != 0) element++;
  return element;
}

// Returns whether `name` is a type at all.
static bool find_element(Arena *arena, const char *name, ElementType *element) {
  const char *letter = name + (name[0] == 's' || name[0] == 'u'), *width = letter + 1;
  if (*letter == 'i' && is_digit(*width) && !width[strspn(width, "0123456789")]) {
    const char *spelling = arena_format(arena, "%c%s", name[0] == 'u' ? 'u' : 'i', width);
    *element = strcmp(width, "1") == 0 ? TYPE_BOOL : element_spelled(spelling);
    return true;
  }
  if (strcmp(name, "index") == 0) {
    *element = TYPE_I64;
    return true;
  }
  *element = element_spelled(name);
  if (*element != TYPE_COUNT) return type_is_float(*element);
  return strcmp(name, "tf32") == 0 || (name[0] == 'f' && is_digit(name[1]));
}

const MlirType *scalar_type_named(Parser *parser, const char *name) {
  MlirType *type = map_get_named(&parser->scalar_types, name);
  if (type) return type;
  ElementType element;
  if (!find_element(parser->arena, name, &element)) return NULL;
  type = type_create(parser, MLIR_TYPE_SCALAR);
  type->element = element;
  type->text = type->element_text = name;
  type->is_index = strcmp(name, "index") == 0;
  map_put_named(parser->arena, &parser->scalar_types, name, type);
  return type;
}

static MlirType *shaped_type(Parser *parser, const MlirType *element, int rank, const int64_t *extents) {
  MlirType *type = type_create(parser, MLIR_TYPE_TENSOR);
  if (element->kind == MLIR_TYPE_SCALAR) *type = *element;
  type->kind = MLIR_TYPE_TENSOR;
  type->element_text = element->text;
  type->rank = rank;
  type->extents = COPY_ARRAY(parser->arena, int64_t, extents, max_of(rank, 0));
  return type;
}

static void check_shape(Parser *parser, Cursor place, int rank, const int64_t *extents) {
  int64_t count = 1;
  for (int i = 0; i < rank; i++) count = saturating_multiply(count, max_of(extents[i], 1));
  if (count > MAX_EXTENT) lex_fail(&parser->lexer, place, "expected a tensor of at most 2^40 elements");
}

const MlirType *tensor_type_of(Parser *parser, const MlirType *element, int rank, const int64_t *extents) {
  check_shape(parser, parser->lexer.cursor, rank, extents);
  Text text = {.arena = parser->arena};
  text_print(&text, "tensor<%s", rank == MLIR_UNRANKED ? "*x" : "");
  for (int i = 0; i < rank; i++) {
    if (extents[i] == MLIR_DYNAMIC) text_print(&text, "?x");
    if (extents[i] != MLIR_DYNAMIC) text_print(&text, "%" PRId64 "x", extents[i]);
  }
  text_print(&text, "%s>", element->text);
  MlirType *type = shaped_type(parser, element, rank, extents);
  type->text = text_string(&text);
  return type;
}

const MlirType *function_type_of(Parser *parser, MlirTypeList inputs, MlirTypeList results) {
  MlirType *type = type_create(parser, MLIR_TYPE_FUNCTION);
  type->text = type->element_text = "a function type";
  type->members = inputs;
  type->results = results;
  return type;
}

static void expect_times(Lexer *lexer) {
  if (lex_peek(lexer) != 'x') lex_fail_expecting(lexer, "`x`");
  lex_take(lexer, 1);
}

static MlirType *parse_tensor(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  lex_expect(lexer, "<");
  Cursor place = lexer->cursor;
  int64_t extents[MAX_RANK];
  int rank = lex_accept(lexer, "*") ? MLIR_UNRANKED : 0;
  if (rank == MLIR_UNRANKED) expect_times(lexer);
  while (rank != MLIR_UNRANKED && (is_digit(lex_peek(lexer)) || lex_peek(lexer) == '?')) {
    if (rank == MAX_RANK) lex_fail(lexer, place, "expected a tensor of at most %d dimensions", MAX_RANK);
    extents[rank++] = lex_accept(lexer, "?") ? MLIR_DYNAMIC : lex_count(lexer, "an extent");
    expect_times(lexer);
  }
  check_shape(parser, place, rank, extents);
  MlirType *type = shaped_type(parser, parse_single_type(parser), rank, extents);
  if (lex_accept(lexer, ",")) type->encoding = parse_attribute(parser);
  lex_expect(lexer, ">");
  return type;
}

static MlirType *parse_complex(Parser *parser) {
  lex_expect(&parser->lexer, "<");
  Cursor place = parser->lexer.cursor;
  const MlirType *part = parse_single_type(parser);
  if (part->kind != MLIR_TYPE_SCALAR || part->is_complex) {
    lex_fail(&parser->lexer, place, "expected the type of a complex number's parts, found %s", part->text);
  }
  lex_expect(&parser->lexer, ">");
  MlirType *type = type_create(parser, MLIR_TYPE_SCALAR);
  if (part->element != TYPE_COUNT && type_is_float(part->element)) type->element = part->element;
  type->is_complex = true;
  type->text = arena_format(parser->arena, "complex<%s>", part->text);
  return type;
}

static MlirTypeList parse_types_until(Parser *parser, const char *closing) {
  MlirTypeList types = {0};
  while (lex_list_continues(&parser->lexer, types.count, closing))
    LIST_PUSH(parser->arena, &types, parse_single_type(parser));
  return types;
}

static MlirType *parse_tuple(Parser *parser) {
  MlirType *type = type_create(parser, MLIR_TYPE_TUPLE);
  lex_expect(&parser->lexer, "<");
  type->members = parse_types_until(parser, ">");
  return type;
}

static MlirType *parse_function_type(Parser *parser) {
  MlirType *type = type_create(parser, MLIR_TYPE_FUNCTION);
  type->members = parse_type_group(parser);
  lex_expect(&parser->lexer, "->");
  type->results = parse_type_group(parser);
  return type;
}

static MlirType *parse_tosa_shape(Parser *parser) {
  lex_expect(&parser->lexer, "<");
  Cursor place = parser->lexer.cursor;
  int64_t length = lex_count(&parser->lexer, "a rank");
  check_shape(parser, place, 1, &length);
  lex_expect(&parser->lexer, ">");
  MlirType *type = shaped_type(parser, scalar_type_named(parser, "index"), 1, &length);
  type->kind = MLIR_TYPE_SHAPE;
  return type;
}

static MlirType *parse_opaque_type(Parser *parser) {
  if (lex_peek(&parser->lexer) == '<') lex_skip_brackets(&parser->lexer);
  return type_create(parser, MLIR_TYPE_OTHER);
}

// `!quant.uniform<i8:f32, ...>` is stored as i8.
static ElementType peek_storage_type(const Parser *parser) {
  Lexer ahead = parser->lexer;
  if (!lex_accept(&ahead, "<")) return TYPE_COUNT;
  const char *word = slice_string(parser->arena, lex_peek_word(&ahead));
  ElementType element = element_spelled(word + (word[0] == 's'));
  return element != TYPE_COUNT && type_is_integer(element) ? element : TYPE_COUNT;
}

static MlirType *parse_dialect_type(Parser *parser, Slice name) {
  if (slice_is(name, "!tosa.shape")) return parse_tosa_shape(parser);
  ElementType storage = slice_is(name, "!quant.uniform") ? peek_storage_type(parser) : TYPE_COUNT;
  MlirType *type = parse_opaque_type(parser);
  type->element = storage;
  if (slice_is(name, "!stablehlo.token")) type->kind = MLIR_TYPE_TOKEN;
  type->is_quantized = slice_starts_with(name, "!quant.");
  if (type->is_quantized) type->kind = MLIR_TYPE_SCALAR;
  return type;
}

typedef MlirType *TypeParser(Parser *parser);

static TypeParser *builtin_type_parser(Slice word) {
  static const struct {
    const char *keyword;
    TypeParser *parse;
  } types[] = {{"tensor", parse_tensor},      {"complex", parse_complex},    {"tuple", parse_tuple},
               {"vector", parse_opaque_type}, {"memref", parse_opaque_type}, {"none", parse_opaque_type}};
  for (int i = 0; i < COUNT_OF(types); i++)
    if (slice_is(word, types[i].keyword)) return types[i].parse;
  return NULL;
}

static const MlirType *peek_scalar_type(Parser *parser) {
  return scalar_type_named(parser, slice_string(parser->arena, lex_peek_word(&parser->lexer)));
}

bool at_type(Parser *parser) {
  char next = lex_peek(&parser->lexer);
  return next == '!' || next == '(' || builtin_type_parser(lex_peek_word(&parser->lexer)) || peek_scalar_type(parser);
}

static const MlirType *finish_type(Parser *parser, Cursor start, MlirType *type) {
  if (!type->text || type->kind == MLIR_TYPE_TENSOR || type->kind == MLIR_TYPE_SHAPE) {
    type->text = slice_string(parser->arena, lex_since(&parser->lexer, start));
  }
  if (!type->element_text) type->element_text = type->text;
  return type;
}

static const MlirType *parse_any_type(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Cursor start = lexer->cursor;
  if (lex_peek(lexer) == '(') return finish_type(parser, start, parse_function_type(parser));
  if (lex_peek(lexer) == '!') {
    Slice name = lex_name(lexer, '!', "a type");
    const Alias *alias = alias_named(parser, start, name);
    if (alias) parser->type_count += alias->type_count;
    return alias ? alias->type : finish_type(parser, start, parse_dialect_type(parser, name));
  }
  Slice word = lex_peek_word(lexer);
  TypeParser *parse = builtin_type_parser(word);
  const MlirType *scalar = parse ? NULL : peek_scalar_type(parser);
  if (!parse && !scalar) lex_fail_expecting(lexer, "a type");
  lex_take(lexer, word.length);
  return parse ? finish_type(parser, start, parse(parser)) : scalar;
}

const MlirType *parse_single_type(Parser *parser) {
  lex_descend(&parser->lexer);
  parser->type_count++;
  const MlirType *type = parse_any_type(parser);
  lex_ascend(&parser->lexer);
  return type;
}

MlirTypeList parse_types(Parser *parser) {
  MlirTypeList types = {0};
  do LIST_PUSH(parser->arena, &types, parse_single_type(parser));
  while (lex_accept(&parser->lexer, ","));
  return types;
}

MlirTypeList parse_type_group(Parser *parser) {
  if (lex_accept(&parser->lexer, "(")) return parse_types_until(parser, ")");
  MlirTypeList types = {0};
  LIST_PUSH(parser->arena, &types, parse_single_type(parser));
  return types;
}
