#include "syntax.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, POINTER_BITS = 64 };

struct Owned {
  void *object;
  void (*destroy)(void *object);
  Owned *next;
};

void *reader_own(Reader *reader, void *object, void (*destroy)(void *object)) {
  Owned *owned = allocate(1, sizeof(Owned));
  *owned = (Owned){object, destroy, reader->owned};
  reader->owned = owned;
  return object;
}

void reader_reset(Reader *reader) {
  for (Owned *owned = reader->owned, *next; owned; owned = next) {
    next = owned->next;
    owned->destroy(owned->object);
    free(owned);
  }
  reader->owned = NULL;
  reader->has_failed = false;
}

void reader_release(Reader *reader) {
  reader_reset(reader);
  json_decref(reader->aliases);
  free(reader->values);
}

// A part of the line, and a mark under the place.
static void show_place(Place place, const char *line) {
  enum { BEFORE = 60, AFTER = 40 };
  const char *from = place.at - line > BEFORE ? place.at - BEFORE : line;
  size_t before = (size_t)(place.at - from), after = strcspn(place.at, "\r\n");
  char *text = format_text("  %.*s\n  %*s^", (int)(before + (after < AFTER ? after : AFTER)), from, (int)before, "");
  for (char *tab = text; (tab = strchr(tab, '\t'));) *tab = ' ';
  say_lines(stderr, "", text);
  free(text);
}

void *reader_fail(Reader *reader, Place place, const char *format, ...) {
  if (reader->has_failed) return NULL;
  reader->has_failed = true;
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  int number = 1;
  const char *line = place.text;
  for (const char *end; (end = memchr(line, '\n', (size_t)(place.at - line))); line = end + 1) number++;
  fail("%s:%d:%d: %s", place.name, number, (int)(place.at - line) + 1, message);
  show_place(place, line);
  return NULL;
}

static size_t word_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.') length++;
  return length;
}

static const char *after_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

// Where the value starts, if `text` is at `#name =`.
static const char *defined_value(const char *text) {
  size_t length = *text == '#' ? word_length(text + 1) : 0;
  const char *sign = length ? after_spaces(text + 1 + length) : "";
  return *sign == '=' ? sign + 1 : NULL;
}

void reader_note_aliases(Reader *reader, Place start, const char *end) {
  if (!reader->aliases) reader->aliases = must_exist(json_object());
  for (const char *mark = start.at; (mark = memchr(mark, '#', (size_t)(end - mark))); mark++) {
    if (!defined_value(mark)) continue;
    size_t number = reader->value_count++;
    if (!(number & (number - 1)))
      reader->values = must_exist(reallocarray(reader->values, 2 * number + 1, sizeof(Place)));
    reader->values[number] = (Place){start.name, start.text, defined_value(mark)};
    char *name = must_exist(strndup(mark + 1, word_length(mark + 1)));
    json_object_set_new(reader->aliases, name, must_exist(json_integer((json_int_t)number)));
    free(name);
  }
}

typedef struct {
  Reader *reader;
  Place place;
  int depth;
} Parser;

static char peek(Parser *parser) {
  parser->place.at = after_spaces(parser->place.at);
  return parser->reader->has_failed ? '\0' : *parser->place.at;
}

static bool accept(Parser *parser, char character) {
  if (peek(parser) != character) return false;
  parser->place.at++;
  return true;
}

static void mistake(Parser *parser, const char *expected) {
  enum { MAX_QUOTED = 40 };
  if (!peek(parser)) {
    reader_fail(parser->reader, parser->place, "expected %s, found the end", expected);
    return;
  }
  size_t length = word_length(parser->place.at + 1) + 1;
  if (!word_length(parser->place.at)) length = 1;
  reader_fail(parser->reader, parser->place, "expected %s, found \"%.*s\"", expected,
              (int)(length < MAX_QUOTED ? length : MAX_QUOTED), parser->place.at);
}

static void expect(Parser *parser, char character, const char *expected) {
  if (!accept(parser, character)) mistake(parser, expected);
}

static const char *parse_word(Parser *parser, const char *expected) {
  size_t length = peek(parser) ? word_length(parser->place.at) : 0;
  if (!length) mistake(parser, expected);
  char *word = reader_own(parser->reader, must_exist(strndup(parser->place.at, length)), free);
  parser->place.at += length;
  return word;
}

static int64_t parse_number(Parser *parser) {
  char *end;
  errno = 0;
  int64_t number = strtoll(parser->place.at, &end, 10);
  if (errno) mistake(parser, "a smaller number");
  parser->place.at = end;
  return number;
}

static Node *parse_value(Parser *parser);

static void parse_list(Parser *parser, Node *list) {
  list->kind = NODE_LIST;
  if (accept(parser, ']')) return;
  Node **last = &list->first;
  do last = &(*last = parse_value(parser))->next;
  while (accept(parser, ','));
  expect(parser, ']', "\",\" or \"]\"");
}

static Node **parse_fields(Parser *parser, Node **last) {
  do {
    const char *key = parse_word(parser, "the name of a field");
    expect(parser, '=', "\"=\"");
    *last = parse_value(parser);
    (*last)->key = key;
    last = &(*last)->next;
  } while (accept(parser, ','));
  return last;
}

// Either pair of brackets may be left out, and more fields may follow the inner pair.
static void parse_encoding(Parser *parser, Node *encoding) {
  encoding->kind = NODE_ENCODING;
  const char *dot = strrchr(encoding->word, '.');
  if (dot) encoding->word = dot + 1;
  if (!strcmp(encoding->word, "padded_shared"))
    reader_fail(parser->reader, encoding->place, "expected a linear layout, found padding, which is not linear");
  bool has_angles = accept(parser, '<'), has_braces = accept(parser, '{');
  Node **last = parse_fields(parser, &encoding->first);
  if (has_braces) expect(parser, '}', "\",\" or \"}\"");
  if (has_braces && has_angles && accept(parser, ',')) parse_fields(parser, last);
  if (has_angles) expect(parser, '>', "\">\"");
}

// `16x16`, or `16x16x` before an element.
static tegula_layout_axes parse_shape(Parser *parser) {
  tegula_layout_axes shape = {0};
  while (isdigit((unsigned char)peek(parser))) {
    if (shape.count == TEGULA_LAYOUT_MAX_DIMS) {
      mistake(parser, "at most 16 axes");
      break;
    }
    shape.items[shape.count++] = parse_number(parser);
    if (!accept(parser, 'x')) break;
  }
  return shape;
}

static void parse_element(Parser *parser, Node *type) {
  bool is_pointer = accept(parser, '!');
  Place start = parser->place;
  type->word = parse_word(parser, "an element type");
  type->number = is_pointer && !strcmp(type->word, "tt.ptr") ? POINTER_BITS : element_bits(type->word);
  if (!type->number) reader_fail(parser->reader, start, "expected a type of 8 to 128 bits, found \"%s\"", type->word);
  if (!is_pointer) return;
  parser->place.at += strcspn(parser->place.at, ">\n");
  expect(parser, '>', "\">\"");
}

// tensor<16x16xf16, #blocked> or !ttg.memdesc<16x16xf16, #shared, #smem, mutable, 2x16x16>
static void parse_type(Parser *parser, Node *type) {
  type->kind = NODE_TYPE;
  expect(parser, '<', "\"<\"");
  type->shape = parse_shape(parser);
  if (!type->shape.count) mistake(parser, "a shape such as 16x16");
  parse_element(parser, type);
  expect(parser, ',', "\",\" and a layout");
  type->first = parse_value(parser);
  while (accept(parser, ',')) {
    if (isdigit((unsigned char)peek(parser))) {
      type->whole = parse_shape(parser);
    } else {
      parse_value(parser);
    }
  }
  expect(parser, '>', "\">\"");
}

static void parse_named(Parser *parser, Node *node) {
  if (!accept(parser, '#')) accept(parser, '!');
  node->kind = NODE_NAME;
  node->word = parse_word(parser, parser->depth > 1 ? "a value" : "a layout");
  const char *dot = strrchr(node->word, '.');
  if (!strcmp(node->word, "tensor") || !strcmp(dot ? dot + 1 : node->word, "memdesc")) {
    parse_type(parser, node);
  } else if (peek(parser) == '<' || peek(parser) == '{') {
    parse_encoding(parser, node);
  }
}

static Node *parse_value(Parser *parser) {
  Node *node = reader_own(parser->reader, allocate(1, sizeof(Node)), free);
  peek(parser);
  node->place = parser->place;
  if (++parser->depth > MAX_DEPTH) {
    mistake(parser, "at most 32 levels of brackets");
  } else if (isdigit((unsigned char)peek(parser))) {
    node->number = parse_number(parser);
  } else if (accept(parser, '[')) {
    parse_list(parser, node);
  } else {
    parse_named(parser, node);
  }
  parser->depth--;
  return node;
}

Node *read_value(Reader *reader, Place *place) {
  Parser parser = {reader, *place, 0};
  Node *node = parse_value(&parser);
  *place = parser.place;
  return node;
}

Node *read_last_value(Reader *reader, Place place) {
  Parser parser = {reader, place, 0};
  for (;;) {
    const char *value = defined_value(after_spaces(parser.place.at));
    if (value) parser.place.at = value;
    Node *node = parse_value(&parser);
    if (!value && peek(&parser)) mistake(&parser, "the end of the layout");
    if (!peek(&parser)) return node;
  }
}

Node *read_encoding(Reader *reader, Node *node) {
  for (int depth = 0; node->kind == NODE_NAME && !reader->has_failed; depth++) {
    const json_t *alias = json_object_get(reader->aliases, node->word);
    if (!alias) {
      reader_fail(reader, node->place, "#%s is not defined: put \"#%s = ...\" before it, or name its file with --ir",
                  node->word, node->word);
    } else if (depth == MAX_DEPTH) {
      reader_fail(reader, node->place, "#%s is defined by itself", node->word);
    } else {
      Place value = reader->values[json_integer_value(alias)];
      node = read_value(reader, &value);
    }
  }
  if (node->kind != NODE_ENCODING) reader_fail(reader, node->place, "expected a layout such as #ttg.blocked<{...}>");
  return node;
}

int element_bits(const char *type) {
  static const char *const families[] = {"f", "bf", "tf", "fp", "float", "bfloat", "i", "u", "si", "ui", "int", "uint"};
  if (!strcmp(type, "i1") || !strcmp(type, "bool")) return 8;
  size_t length = strcspn(type, "0123456789");
  char *rest;
  long bits = strtol(type + length, &rest, 10);
  if (type[word_length(type)]) return 0;
  if (bits < 8 || bits > 128 || bits & (bits - 1) || (*rest && (bits != 8 || tolower((unsigned char)*rest) != 'e')))
    return 0;
  for (size_t i = 0; i < sizeof families / sizeof families[0]; i++) {
    if (strlen(families[i]) == length && !strncmp(type, families[i], length)) return (int)bits;
  }
  return 0;
}
