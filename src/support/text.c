#include "support/text.h"

#include <string.h>

#include "support/format.h"

static void reserve(Text *text, size_t extra) {
  if (text->length + extra < text->capacity) return;
  text->capacity = 2 * (text->length + extra) + 64;
  char *grown = arena_allocate(text->arena, text->capacity, 1);
  if (text->length) memcpy(grown, text->characters, text->length);
  text->characters = grown;
}

void text_append(Text *text, const char *characters, size_t length) {
  reserve(text, length);
  memcpy(text->characters + text->length, characters, length);
  text->length += length;
  text->characters[text->length] = '\0';
}

void text_print(Text *text, const char *format, ...) {
  for (size_t length = 0;;) {
    reserve(text, length);
    size_t room = text->capacity - text->length;
    va_list arguments;
    va_start(arguments, format);
    length = format_list(text->characters + text->length, room, format, arguments);
    va_end(arguments);
    if (length < room) {
      text->length += length;
      return;
    }
  }
}

const char *text_string(const Text *text) { return text->characters ? text->characters : ""; }
