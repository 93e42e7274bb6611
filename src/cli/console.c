#include "console.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "progress.h"

void console_initialize(void) { setlocale(LC_CTYPE, "C.UTF-8"); }

void *must_exist(void *memory) {
  if (memory) return memory;
  progress_hide();
  fputs("tegula: out of memory\n", stderr);
  exit(FAILURE);
}

void *allocate(size_t count, size_t size) { return must_exist(calloc(count ? count : 1, size)); }

static PRINTF_LIKE(1, 0) char *format_list(const char *format, va_list arguments) {
  char *text;
  return must_exist(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

// Declares `text` as what the enclosing function's `format` and `...` spell.
#define FORMAT_ARGUMENTS(text, format)         \
  va_list arguments;                           \
  va_start(arguments, format);                 \
  char *text = format_list(format, arguments); \
  va_end(arguments)

char *format_text(const char *format, ...) {
  FORMAT_ARGUMENTS(text, format);
  return text;
}

void append_text(char **text, const char *format, ...) {
  FORMAT_ARGUMENTS(tail, format);
  char *joined = format_text("%s%s", *text ? *text : "", tail);
  free(tail);
  free(*text);
  *text = joined;
}

static bool is_harmless(wchar_t character) {
  bool reorders_line = (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
  return character == '\t' || (iswprint((wint_t)character) && !reorders_line);
}

char *escape_text(const char *text) {
  size_t remaining = strlen(text);
  char *escaped = allocate(remaining + 1, strlen("\\xNN")), *end = escaped;
  while (remaining) {
    wchar_t character;
    size_t length = mbrtowc(&character, text, remaining, &(mbstate_t){0});
    if (length <= remaining && is_harmless(character)) {
      end = mempcpy(end, text, length);
    } else {
      end += sprintf(end, "\\x%02x", (unsigned char)*text);
      length = 1;
    }
    text += length;
    remaining -= length;
  }
  return escaped;
}

// Frees `line`.
static void print_line(FILE *stream, const char *prefix, char *line) {
  char *escaped = escape_text(line);
  progress_hide();
  fprintf(stream, "%s%s\n", prefix, escaped);
  free(escaped);
  free(line);
}

void say(const char *format, ...) {
  FORMAT_ARGUMENTS(line, format);
  print_line(stdout, "", line);
}

void announce(const char *format, ...) {
  FORMAT_ARGUMENTS(activity, format);
  progress_show(escape_text(activity));
  free(activity);
}

void say_lines(FILE *stream, const char *prefix, const char *text) {
  while (*text) {
    size_t length = strcspn(text, "\n");
    // An indented line continues a message, with source text or a command to copy.
    print_line(stream, prefix[0] != ' ' && text[0] == ' ' ? "" : prefix, must_exist(strndup(text, length)));
    text += length + (text[length] == '\n');
  }
}

ExitStatus fail(const char *format, ...) {
  FORMAT_ARGUMENTS(line, format);
  print_line(stderr, "tegula: ", line);
  return FAILURE;
}

ExitStatus fail_usage(const char *format, ...) {
  FORMAT_ARGUMENTS(line, format);
  print_line(stderr, "tegula: ", line);
  fputs("Try 'tegula --help'.\n", stderr);
  return BAD_USAGE;
}

ExitStatus check(tegula_status *status) {
  if (!status) return SUCCESS;
  ExitStatus result = tegula_status_code(status) == TEGULA_BAD_ARGUMENT ? BAD_USAGE : FAILURE;
  say_lines(stderr, "tegula: ", tegula_status_message(status));
  tegula_status_destroy(status);
  return result;
}
