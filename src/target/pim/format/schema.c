#include "target/pim/format/schema.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/integers.h"
#include "support/mapped_file.h"

enum { LONGEST_SHOWN = 60 };

typedef LIST(char) AnyList;

void json_file_close(JsonFile *file) {
  json_decref(file->root);
  file->root = NULL;
}

static void close_file(void *file) { json_file_close(file); }

// For the commonest slips, from the last character that Jansson read of the `length` before its error.
static const char *syntax_hint(const char *text, int length) {
  if (length < 1) return "";
  char last = text[--length];
  if (last == '/' || last == '#') return "; JSON has no comments";
  if (last == '`') return "; remove the code fence around it";
  while (length && strchr(" \t\r\n", text[length - 1])) length--;
  return length && text[length - 1] == ',' && (last == '}' || last == ']')
             ? "; JSON allows no comma after the last item"
             : "";
}

JsonFile *json_file_open(Context *context, const char *path, const char *role) {
  Bytes bytes;
  if (!mapped_file_open(context, path, role, &bytes)) return NULL;
  JsonFile *file = NEW(&context->arena, JsonFile);
  *file = (JsonFile){.context = context, .location = {.file = path}};
  context_defer(context, close_file, file);
  size_t mark = bytes.size >= 3 && !memcmp(bytes.data, "\xEF\xBB\xBF", 3) ? 3 : 0;
  const char *text = (const char *)bytes.data + mark;
  json_error_t error;
  file->root = json_loadb(text, bytes.size - mark, JSON_REJECT_DUPLICATES, &error);
  if (file->root) return file;
  if (!*error.text) longjmp(*context->arena.on_exhaustion, 1);
  Location place = {.file = path, .line = error.line, .column = error.column};
  error_at(context, &place, "the %s is not valid JSON in UTF-8: %s%s", role, error.text,
           syntax_hint(text, error.position));
  return NULL;
}

static void print_path(Text *text, const JsonPath *path) {
  if (!path) return;
  print_path(text, path->parent);
  if (path->key) {
    text_print(text, "%s%s", path->parent ? "." : "", path->key);
  } else {
    text_print(text, "[%d]", path->index);
  }
}

bool json_file_error(const JsonFile *file, const JsonPath *path, const char *format, ...) {
  Text place = {.arena = &file->context->scratch};
  print_path(&place, path);
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(place.arena, format, arguments);
  va_end(arguments);
  return error_at(file->context, &file->location, "%s%s%s", text_string(&place), path ? ": " : "", message);
}

static const char *describe(Arena *arena, const json_t *value) {
  if (!value) return "nothing";
  if (json_is_object(value)) return "an object";
  if (json_is_array(value)) return arena_format(arena, "an array of length %zu", json_array_size(value));
  char *shown = NEW_ARRAY(arena, char, LONGEST_SHOWN + 1);
  size_t length = json_dumpb(value, shown, LONGEST_SHOWN, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
  return length <= LONGEST_SHOWN ? shown : "a long string";
}

bool json_file_expected(const JsonFile *file, const JsonPath *path, const char *expected, const json_t *found) {
  return json_file_error(file, path, "expected %s, found %s", expected, describe(&file->context->scratch, found));
}

// Levenshtein's, of the keys' beginnings.
static int edit_distance(const char *a, const char *b) {
  int row[LONGEST_SHOWN + 1], length = (int)strnlen(b, LONGEST_SHOWN);
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 0; i < LONGEST_SHOWN && a[i]; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int replaced = diagonal + (a[i] != b[j - 1]);
      diagonal = row[j];
      row[j] = (int)min_of(replaced, min_of(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

static bool check_key(const JsonFile *file, const JsonPath *path, const char *key, const Field *object) {
  for (int i = 0; i < object->part_count; i++)
    if (!strcmp(key, object->parts[i].key)) return true;
  if (!object->part_count) return json_file_error(file, path, "unknown key \"%.*s\"", LONGEST_SHOWN, key);
  const char *nearest = object->parts[0].key;
  for (int i = 1; i < object->part_count; i++)
    if (edit_distance(key, object->parts[i].key) < edit_distance(key, nearest)) nearest = object->parts[i].key;
  return json_file_error(file, path, "unknown key \"%.*s\"; the nearest known here is \"%s\"", LONGEST_SHOWN, key,
                         nearest);
}

static bool read_object(const JsonFile *file, const JsonPath *path, json_t *value, const Field *field, void *data) {
  if (!json_is_object(value)) return json_file_expected(file, path, "an object", value);
  for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
    if (!check_key(file, path, json_object_iter_key(entry), field)) return false;
  for (const Field *part = field->parts; part < field->parts + field->part_count; part++) {
    json_t *member = json_object_get(value, part->key);
    if (!member && file->has_defaults) continue;
    if (!schema_read(file, &(JsonPath){path, part->key, 0}, member, part, data)) return false;
  }
  return true;
}

static bool read_tuple(const JsonFile *file, const JsonPath *path, json_t *value, const Field *field, void *data) {
  if (json_array_size(value) != (size_t)field->part_count) {
    const char *expected = arena_format(&file->context->scratch, "an array of length %d", field->part_count);
    return json_file_expected(file, path, expected, value);
  }
  for (int i = 0; i < field->part_count; i++)
    if (!schema_read(file, &(JsonPath){path, NULL, i}, json_array_get(value, i), &field->parts[i], data)) return false;
  return true;
}

static bool read_list(const JsonFile *file, const JsonPath *path, json_t *value, const Field *field, void *data) {
  if (!json_is_array(value) || json_array_size(value) > INT32_MAX)
    return json_file_expected(file, path, "an array", value);
  int count = (int)json_array_size(value);
  AnyList list = {arena_allocate(&file->context->arena, count, field->item_size), count, count};
  memcpy(data, &list, sizeof(list));
  for (int i = 0; i < count; i++) {
    char *item = list.items + (size_t)i * field->item_size;
    if (!schema_read(file, &(JsonPath){path, NULL, i}, json_array_get(value, i), field->parts, item)) return false;
  }
  return true;
}

static bool read_number(const JsonFile *file, const JsonPath *path, json_t *value, const Field *field, void *data) {
  double number = json_number_value(value);
  bool is_whole = field->kind != FIELD_REAL;
  if (!json_is_number(value) || number < field->min || number > field->max || (is_whole && number != floor(number))) {
    const char *expected = arena_format(&file->context->scratch, "a %snumber from %.15g to %.15g",
                                        is_whole ? "whole " : "", field->min, field->max);
    return json_file_expected(file, path, expected, value);
  }
  if (field->kind == FIELD_INT) *(int *)data = (int)number;
  if (field->kind == FIELD_INT64) *(int64_t *)data = (int64_t)number;
  if (field->kind == FIELD_REAL) *(double *)data = number;
  return true;
}

bool schema_read(const JsonFile *file, const JsonPath *path, json_t *value, const Field *field, void *data) {
  data = (char *)data + field->offset;
  switch (field->kind) {
    case FIELD_OBJECT: return read_object(file, path, value, field, data);
    case FIELD_TUPLE: return read_tuple(file, path, value, field, data);
    case FIELD_LIST: return read_list(file, path, value, field, data);
    case FIELD_IGNORED: return true;
    case FIELD_BOOL:
      *(bool *)data = json_is_true(value);
      return json_is_boolean(value) || json_file_expected(file, path, "true or false", value);
    case FIELD_STRING:
      if (!json_is_string(value)) return json_file_expected(file, path, "a string", value);
      *(const char **)data = arena_copy_text(&file->context->arena, json_string_value(value));
      return true;
    default: return read_number(file, path, value, field, data);
  }
}

// These return NULL when memory runs out, and Jansson's setters pass that on.
static json_t *build(const Field *field, const char *data);

// A model's names need not be UTF-8, but JSON must be.
static json_t *build_string(const char *string) {
  json_t *value = json_string(string ? string : "");
  char *ascii = value || !string ? NULL : strdup(string);
  if (!ascii) return value;
  for (char *next = ascii; *next; next++)
    if ((unsigned char)*next > 0x7F) *next = '?';
  value = json_string(ascii);
  free(ascii);
  return value;
}

static bool is_left_out(const Field *field, const char *data) {
  return field->kind == FIELD_IGNORED ||
         (field->kind == FIELD_INT64 && *(const int64_t *)(data + field->offset) == INT64_MAX);
}

static json_t *build_container(const Field *field, const char *data) {
  json_t *container = field->kind == FIELD_OBJECT ? json_object() : json_array();
  int failed = 0;
  if (field->kind == FIELD_LIST) {
    AnyList list;
    memcpy(&list, data, sizeof(list));
    for (int i = 0; i < list.count; i++)
      failed |= json_array_append_new(container, build(field->parts, list.items + (size_t)i * field->item_size));
  }
  for (int i = 0; i < field->part_count; i++) {
    const Field *part = &field->parts[i];
    if (is_left_out(part, data)) continue;
    failed |= field->kind == FIELD_OBJECT ? json_object_set_new(container, part->key, build(part, data))
                                          : json_array_append_new(container, build(part, data));
  }
  if (!failed) return container;
  json_decref(container);
  return NULL;
}

static json_t *build_real(double number) {
  return number == floor(number) && fabs(number) < 1e15 ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *build(const Field *field, const char *data) {
  data += field->offset;
  switch (field->kind) {
    case FIELD_INT: return json_integer(*(const int *)data);
    case FIELD_INT64: return json_integer(*(const int64_t *)data);
    case FIELD_REAL: return build_real(*(const double *)data);
    case FIELD_BOOL: return json_boolean(*(const bool *)data);
    case FIELD_STRING: return build_string(*(const char *const *)data);
    default: return build_container(field, data);
  }
}

void schema_print(Text *text, const Field *field, const void *data, size_t flags) {
  json_t *root = build(field, data);
  char *printed = json_dumps(root, flags);
  json_decref(root);
  jmp_buf on_exhaustion, *outer = text->arena->on_exhaustion;
  if (!printed) longjmp(*outer, 1);
  text->arena->on_exhaustion = &on_exhaustion;
  volatile bool is_appended = false;
  if (!setjmp(on_exhaustion)) {
    text_append(text, printed, strlen(printed));
    is_appended = true;
  }
  text->arena->on_exhaustion = outer;
  free(printed);
  if (!is_appended) longjmp(*outer, 1);
}
