#include "import/mlir/text/lexer.h"

#include <limits.h>
#include <string.h>

enum { MAX_DEPTH = 200 };

int hex_digit_value(char character) {
  if (is_digit(character)) return character - '0';
  return (character | ' ') >= 'a' && (character | ' ') <= 'f' ? (character | ' ') - 'a' + 10 : -1;
}

bool slice_starts_with(Slice slice, const char *prefix) {
  return slice.length >= strlen(prefix) && memcmp(slice.start, prefix, strlen(prefix)) == 0;
}

bool slice_is(Slice slice, const char *text) { return slice.length == strlen(text) && slice_starts_with(slice, text); }

const char *slice_string(Arena *arena, Slice slice) {
  return memcpy(arena_allocate(arena, slice.length + 1, 1), slice.start, slice.length);
}

static const char *file_end(const Lexer *lexer) { return (const char *)lexer->file.data + lexer->file.size; }

const Location *lex_location(Lexer *lexer, Cursor place) {
  Location *location = NEW(lexer->arena, Location);
  ptrdiff_t offset = place.at - place.line_start;
  *location = (Location){.file = lexer->path, .line = place.line, .text_end = file_end(lexer)};
  location->column = offset < INT_MAX ? (int)offset + 1 : INT_MAX;
  location->text = offset < INT_MAX ? place.line_start : NULL;
  return location;
}

void lex_fail(Lexer *lexer, Cursor place, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(lexer->arena, format, arguments);
  va_end(arguments);
  if (lexer->subject) message = arena_format(lexer->arena, "%.80s: %s", lexer->subject, message);
  error_at(lexer->context, lex_location(lexer, place), "%s", message);
  longjmp(lexer->on_error, 1);
}

static size_t word_end(const Lexer *lexer, size_t offset) {
  while (is_word_part(lex_peek_at(lexer, offset))) offset++;
  return offset;
}

static const char *describe_next(Lexer *lexer) {
  if (lex_is_finished(lexer)) return lexer->end == file_end(lexer) ? "the end of the file" : "the end of the part";
  char next = lex_peek(lexer);
  if (next == '"') return "a string";
  if (next == '\n' || next == '\r') return "the end of the line";
  if (next == '\x1B') return "a terminal's colour code";
  if (next == '\xC2' && lex_peek_at(lexer, 1) == '\xA0') return "a no-break space";
  if (next < ' ' || next > '~') return arena_format(lexer->arena, "the byte 0x%02X", (unsigned char)next);
  Slice token = {lexer->cursor.at, is_word_part(next) || strchr("%#!^@-", next) ? word_end(lexer, 1) : 1};
  return arena_format(lexer->arena, "`%.*s`", SLICE_ARGUMENTS(token));
}

void lex_fail_expecting(Lexer *lexer, const char *what) {
  lex_fail(lexer, lexer->cursor, "expected %s, found %s", what, describe_next(lexer));
}

void lex_descend(Lexer *lexer) {
  if (++lexer->depth > MAX_DEPTH) lex_fail(lexer, lexer->cursor, "expected at most %d levels of nesting", MAX_DEPTH);
}

static bool is_blank(char character) { return character == ' ' || character == '\t' || character == '\r'; }

// A carriage return does so only on its own.
static bool ends_line(const char *at, const char *end) {
  return at < end && (*at == '\n' || (*at == '\r' && at + 1 < end && at[1] != '\n'));
}

static const char *skip_blanks(const char *at, const char *end) {
  while (at < end && is_blank(*at) && !ends_line(at, end)) at++;
  return at;
}

static const char *line_end(const Lexer *lexer) {
  const char *at = lexer->cursor.at, *end = file_end(lexer);
  while (at < end && !ends_line(at, end)) at++;
  return at;
}

// Only the marker alone on its line, so that a comment ruled with dashes stays a comment.
static bool is_separator(const char *line_start, const char *end) {
  static const char marker[] = "// -----";
  const char *at = skip_blanks(line_start, end);
  return slice_starts_with((Slice){at, (size_t)(end - at)}, marker) && skip_blanks(at + strlen(marker), end) == end;
}

static void pass_newline(Cursor *cursor) {
  cursor->line_start = ++cursor->at;
  cursor->line += cursor->line < INT_MAX;
}

Slice lex_take(Lexer *lexer, size_t length) {
  Cursor *cursor = &lexer->cursor;
  Slice taken = {cursor->at, length};
  cursor->previous_end = cursor->at += length;
  while (true) {
    cursor->at = skip_blanks(cursor->at, lexer->end);
    if (ends_line(cursor->at, lexer->end)) {
      pass_newline(cursor);
    } else if (lex_peek(lexer) != '/' || lex_peek_at(lexer, 1) != '/') {
      return taken;
    } else if (is_separator(cursor->line_start, line_end(lexer))) {
      lexer->end = cursor->at;
    } else {
      cursor->at = line_end(lexer);
    }
  }
}

Slice lex_since(const Lexer *lexer, Cursor start) {
  return (Slice){start.at, (size_t)(lexer->cursor.previous_end - start.at)};
}

void lex_leave_part(Lexer *lexer) {
  Cursor *cursor = &lexer->cursor;
  for (bool has_left = false; !has_left && cursor->at < file_end(lexer);) {
    cursor->at = line_end(lexer);
    has_left = is_separator(cursor->line_start, cursor->at);
    if (cursor->at < file_end(lexer)) pass_newline(cursor);
  }
}

bool lex_accept(Lexer *lexer, const char *token) {
  size_t length = 0;
  for (; token[length]; length++)
    if (lex_peek_at(lexer, length) != token[length]) return false;
  if (is_word_part(token[0]) && is_word_part(lex_peek_at(lexer, length))) return false;
  lex_take(lexer, length);
  return true;
}

void lex_expect(Lexer *lexer, const char *token) {
  if (!lex_accept(lexer, token)) lex_fail_expecting(lexer, arena_format(lexer->arena, "`%s`", token));
}

bool lex_list_continues(Lexer *lexer, int64_t index, const char *closing) {
  if (lex_accept(lexer, closing)) return false;
  if (index && !lex_accept(lexer, ",")) lex_fail_expecting(lexer, arena_format(lexer->arena, "`,` or `%s`", closing));
  return true;
}

Slice lex_peek_word(const Lexer *lexer) {
  return (Slice){lexer->cursor.at, is_letter(lex_peek(lexer)) || lex_peek(lexer) == '_' ? word_end(lexer, 0) : 0};
}

Slice lex_word(Lexer *lexer, const char *what) {
  size_t length = lex_peek_word(lexer).length;
  if (!length) lex_fail_expecting(lexer, what);
  return lex_take(lexer, length);
}

Slice lex_name(Lexer *lexer, char sigil, const char *what) {
  if (lex_peek(lexer) != sigil) lex_fail_expecting(lexer, what);
  size_t length = word_end(lexer, 1);
  while (lex_peek_at(lexer, length) == '-' && lex_peek_at(lexer, length + 1) != '>') {
    length = word_end(lexer, length + 1);
  }
  if (length == 1) lex_fail_expecting(lexer, what);
  return lex_take(lexer, length);
}

int64_t lex_count(Lexer *lexer, const char *what) {
  int64_t count = 0;
  size_t length = 0;
  for (char digit; is_digit(digit = lex_peek_at(lexer, length)); length++) {
    if (__builtin_mul_overflow(count, 10, &count) || __builtin_add_overflow(count, digit - '0', &count)) {
      lex_fail_expecting(lexer, arena_format(lexer->arena, "%s below 2^63", what));
    }
  }
  if (!length) lex_fail_expecting(lexer, what);
  lex_take(lexer, length);
  return count;
}

// With both quotes.
static size_t string_length(Lexer *lexer) {
  if (lex_peek(lexer) != '"') lex_fail_expecting(lexer, "a string");
  size_t available = (size_t)(lexer->end - lexer->cursor.at);
  const char *text = lexer->cursor.at;
  for (size_t i = 1; i < available && text[i] != '\n'; i++) {
    if (text[i] == '"') return i + 1;
    i += text[i] == '\\' && lex_peek_at(lexer, i + 1) != '\n';
  }
  lex_fail(lexer, lexer->cursor, "expected the string to end on its line");
}

// Returns how many characters follow the backslash at `offset`.
static size_t resolve_escape(Lexer *lexer, size_t offset, char *resolved) {
  static const char letters[] = "\"\\nt", meanings[] = "\"\\\n\t";
  char first = lex_peek_at(lexer, offset + 1);
  const char *letter = first ? strchr(letters, first) : NULL;
  if (letter) {
    *resolved = meanings[letter - letters];
    return 1;
  }
  int high = hex_digit_value(first), low = hex_digit_value(lex_peek_at(lexer, offset + 2));
  if (high < 0 || low < 0) {
    lexer->cursor.at += offset;
    lex_fail(lexer, lexer->cursor, "expected `\"`, `\\`, `n`, `t` or two hexadecimal digits after the backslash");
  }
  *resolved = (char)(high << 4 | low);
  return 2;
}

Slice lex_string(Lexer *lexer) {
  size_t quoted_length = string_length(lexer), length = 0;
  char *characters = arena_allocate(lexer->arena, quoted_length, 1);
  for (size_t i = 1; i + 1 < quoted_length; i++, length++) {
    characters[length] = lexer->cursor.at[i];
    if (characters[length] == '\\') i += resolve_escape(lexer, i, &characters[length]);
  }
  lex_take(lexer, quoted_length);
  return (Slice){characters, length};
}

const char *lex_key(Lexer *lexer, const char *what) {
  return lex_peek(lexer) == '"' ? lex_string(lexer).start : slice_string(lexer->arena, lex_word(lexer, what));
}

void lex_skip_brackets(Lexer *lexer) {
  static const char pairs[] = "()[]{}<>";
  Cursor start = lexer->cursor;
  const char *pair = lex_peek(lexer) ? strchr(pairs, lex_peek(lexer)) : NULL;
  if (!pair || (pair - pairs) % 2) lex_fail_expecting(lexer, "an opening bracket");
  size_t depth = 0;
  do {
    if (lex_is_finished(lexer)) lex_fail(lexer, start, "expected this `%c` to be closed", pair[0]);
    char next = lex_peek(lexer), second = lex_peek_at(lexer, 1);
    bool is_operator = (next == '-' && second == '>') || (depth && (next == '<' || next == '>') && second == '=');
    if (!is_operator && next == pair[0]) depth++;
    if (!is_operator && next == pair[1]) depth--;
    lex_take(lexer, next == '"' ? string_length(lexer) : is_word_part(next) ? word_end(lexer, 1) : is_operator ? 2 : 1);
  } while (depth);
}
