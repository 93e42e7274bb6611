#include "runtime/emulator/lexer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ptx_reject(PtxLexer *lexer, const char *format, ...) {
  char message[sizeof(lexer->failure->message)];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  failure_report(lexer->failure, "PTX line %d: %s", lexer->line, message);
  longjmp(lexer->on_error, 1);
}

void ptx_reject_token(PtxLexer *lexer, const char *expected) {
  if (!lexer->token[0]) ptx_reject(lexer, "expected %s, found the end of the text", expected);
  ptx_reject(lexer, "expected %s, found \"%s\"", expected, lexer->token);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool starts_name(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%'; }
static bool is_in_word(char c) { return starts_name(c) || is_digit(c) || c == '.'; }

static void skip_past(PtxLexer *lexer, const char *closing) {
  const char *end = strstr(lexer->next, closing);
  if (!end) ptx_reject(lexer, "expected %s, found the end of the text", closing);
  for (; lexer->next < end + strlen(closing); lexer->next++) lexer->line += *lexer->next == '\n';
}

static void skip_blanks(PtxLexer *lexer) {
  for (;;) {
    const char *next = lexer->next;
    if (*next == ' ' || (*next >= '\t' && *next <= '\r')) {
      lexer->line += *lexer->next++ == '\n';
    } else if (next[0] == '/' && next[1] == '/') {
      lexer->next = strchrnul(next, '\n');
    } else if (next[0] == '/' && next[1] == '*') {
      lexer->next += 2;
      skip_past(lexer, "*/");
    } else {
      return;
    }
  }
}

static const char *end_of_word(const char *end) {
  while (is_in_word(*end) || (end[0] == ':' && end[1] == ':')) end += *end == ':' ? 2 : 1;
  return end;
}

void ptx_advance(PtxLexer *lexer) {
  skip_blanks(lexer);
  const char *start = lexer->next, *end = is_in_word(*start) ? end_of_word(start) : start + (*start != '\0');
  if (end - start > PTX_MAX_TOKEN_BYTES) ptx_reject(lexer, "a word is longer than %d bytes", PTX_MAX_TOKEN_BYTES);
  memcpy(lexer->token, start, end - start);
  lexer->token[end - start] = '\0';
  lexer->next = end;
  if (*start == '"') skip_past(lexer, "\"");
}

void ptx_skip_line(PtxLexer *lexer) {
  lexer->next = strchrnul(lexer->next, '\n');
  ptx_advance(lexer);
}

bool ptx_at(const PtxLexer *lexer, const char *token) {
  return *lexer->token == *token && !strcmp(lexer->token, token);
}
bool ptx_at_name(const PtxLexer *lexer) { return starts_name(*lexer->token); }
bool ptx_at_number(const PtxLexer *lexer) { return is_digit(*lexer->token) || *lexer->token == '-'; }

bool ptx_accept(PtxLexer *lexer, const char *token) {
  if (!ptx_at(lexer, token)) return false;
  ptx_advance(lexer);
  return true;
}

void ptx_expect(PtxLexer *lexer, const char *token) {
  if (!ptx_accept(lexer, token)) ptx_reject_token(lexer, token);
}

const char *ptx_read_name(PtxLexer *lexer, Arena *arena) {
  if (!ptx_at_name(lexer)) ptx_reject_token(lexer, "a name");
  const char *name = arena_copy(arena, lexer->token, strlen(lexer->token) + 1, 1);
  ptx_advance(lexer);
  return name;
}

// Digits with a point and no exponent. `strtod` would depend on the host's locale.
static uint64_t decimal_bits(char *text, char **end) {
  double whole = (double)strtoull(text, end, 10);
  char *fraction = *end + 1;
  double digits = (double)strtoull(fraction, end, 10), scale = 1;
  for (; fraction < *end; fraction++) scale *= 10;
  union {
    double value;
    uint64_t bits;
  } number = {(whole * scale + digits) / scale};
  return number.bits;
}

PtxNumber ptx_read_number(PtxLexer *lexer) {
  bool is_negative = ptx_accept(lexer, "-");
  char *text = lexer->token, *end;
  if (!is_digit(*text)) ptx_reject_token(lexer, "a number");
  int prefix = *text == '0' ? text[1] | 32 : 0;
  PtxNumber number;
  if (prefix == 'f' || prefix == 'd') {
    number = (PtxNumber){strtoull(text + 2, &end, 16), prefix == 'f' ? 32 : 64};
  } else if (strchr(text, '.')) {
    number = (PtxNumber){decimal_bits(text, &end), 64};
  } else {
    number = (PtxNumber){prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0), 0};
    end += *end == 'U';
  }
  if (*end) ptx_reject_token(lexer, "a number");
  if (is_negative) number.bits = number.float_bits ? number.bits ^ 1ULL << (number.float_bits - 1) : -number.bits;
  ptx_advance(lexer);
  return number;
}

int64_t ptx_read_count(PtxLexer *lexer, int64_t limit) {
  PtxNumber number = ptx_read_number(lexer);
  if (number.float_bits || number.bits > (uint64_t)limit)
    ptx_reject(lexer, "expected an integer from 0 to %" PRId64, limit);
  return (int64_t)number.bits;
}
