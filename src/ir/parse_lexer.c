#include "ir/parse_lexer.h"

#include <stdlib.h>
#include <string.h>

#include "support/text.h"

enum { LONGEST_SYMBOL_NAME = 32, LONGEST_WORD_NUMBER = 9 };

static const char DIGITS[] = "0123456789", HEX_DIGITS[] = "0123456789abcdefABCDEF", PUNCTUATION[] = "()[]{}<>,:=+-*/%";

static bool is_one_of(const char *set, char character) { return character && strchr(set, character); }
static bool is_digit(char character) { return character >= '0' && character <= '9'; }
static bool is_letter(char character) {
  return ((character | ' ') >= 'a' && (character | ' ') <= 'z') || character == '_';
}
static bool continues_word(char character) { return is_letter(character) || is_digit(character); }

static char peek(const Lexer *lexer, int ahead) { return lexer->end - lexer->next > ahead ? lexer->next[ahead] : '\0'; }

bool lexer_error(Lexer *lexer, Token at, const char *format, ...) {
  if (lexer->failed) return false;
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&lexer->context->scratch, format, arguments);
  va_end(arguments);
  lexer->failed = true;
  lexer->token = lexer->following = (Token){.text = ""};
  return error_at(lexer->context, &(Location){.file = lexer->file, .line = at.line, .column = at.column}, "%s",
                  message);
}

bool lexer_expected(Lexer *lexer, const char *what) {
  Token found = lexer->token;
  if (found.kind == TOKEN_END) return lexer_error(lexer, found, "expected %s, found the end of the text", what);
  if (found.kind == TOKEN_STRING) return lexer_error(lexer, found, "expected %s, found a string", what);
  return lexer_error(lexer, found, "expected %s, found `%.40s`", what, found.text);
}

static void skip_blanks(Lexer *lexer) {
  for (bool in_comment = false; lexer->next < lexer->end; lexer->next++) {
    if (*lexer->next == '\n') {
      lexer->line++;
      lexer->line_start = lexer->next + 1;
      in_comment = false;
    } else if (*lexer->next == '/' && peek(lexer, 1) == '/') {
      in_comment = true;
    } else if (!in_comment && !is_one_of(" \t\r", *lexer->next)) {
      return;
    }
  }
}

static Token scan_string(Lexer *lexer, Token token) {
  Text text = {.arena = &lexer->context->scratch};
  for (lexer->next++; peek(lexer, 0) != '"'; lexer->next++) {
    char character = peek(lexer, 0);
    if (!character || character == '\n') {
      lexer_error(lexer, token, "the string is not closed");
      return lexer->token;
    }
    if (character == '\\') {
      char digits[] = {peek(lexer, 1), peek(lexer, 2), '\0'};
      character = strspn(digits, HEX_DIGITS) == 2 ? (char)strtol(digits, NULL, 16) : '\0';
      if (!character) {
        lexer_error(lexer, token, "expected two hexadecimal digits, other than 00, after a backslash");
        return lexer->token;
      }
      lexer->next += 2;
    }
    text_append(&text, &character, 1);
  }
  lexer->next++;
  token.kind = TOKEN_STRING;
  token.text = text_string(&text);
  return token;
}

static bool continues_number(const Lexer *lexer) {
  char next = peek(lexer, 0);
  return continues_word(next) || next == '.' || (is_one_of("+-", next) && is_one_of("eE", lexer->next[-1]));
}

static Token scan(Lexer *lexer) {
  skip_blanks(lexer);
  const char *start = lexer->next;
  Token token = {.text = "", .line = lexer->line, .column = (int)(start - lexer->line_start) + 1};
  if (lexer->failed || start == lexer->end) return token;
  if (*start == '"') return scan_string(lexer, token);
  lexer->next++;
  if (is_letter(*start) || (is_one_of("$%", *start) && continues_word(peek(lexer, 0)))) {
    token.kind = *start == '%' ? TOKEN_VALUE : TOKEN_WORD;
    while (continues_word(peek(lexer, 0))) lexer->next++;
  } else if (is_digit(*start)) {
    token.kind = TOKEN_NUMBER;
    while (continues_number(lexer)) lexer->next++;
  } else if (is_one_of(PUNCTUATION, *start)) {
    token.kind = TOKEN_PUNCTUATION;
    if (*start == '>' && peek(lexer, 0) == '=') lexer->next++;
  } else {
    lexer_error(lexer, token, "unexpected byte 0x%02x", (unsigned char)*start);
    return token;
  }
  size_t length = (size_t)(lexer->next - start);
  token.text = memcpy(NEW_ARRAY(&lexer->context->scratch, char, length + 1), start, length);
  return token;
}

Lexer lexer_create(Context *context, const char *file, const char *text, size_t length) {
  static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
  Lexer lexer = {.context = context, .file = file, .next = text, .end = text + length, .line = 1};
  if (length >= sizeof(byte_order_mark) && memcmp(text, byte_order_mark, sizeof(byte_order_mark)) == 0)
    lexer.next += sizeof(byte_order_mark);
  lexer.line_start = lexer.next;
  lexer.following = scan(&lexer);
  lexer_take(&lexer);
  return lexer;
}

Token lexer_take(Lexer *lexer) {
  Token taken = lexer->token;
  lexer->token = lexer->following;
  lexer->following = scan(lexer);
  return taken;
}

bool token_is(Token token, const char *text) {
  return (token.kind == TOKEN_WORD || token.kind == TOKEN_PUNCTUATION) && strcmp(token.text, text) == 0;
}

bool lexer_accept(Lexer *lexer, const char *text) {
  if (!token_is(lexer->token, text)) return false;
  lexer_take(lexer);
  return true;
}

bool lexer_expect(Lexer *lexer, const char *text) {
  return lexer_accept(lexer, text) || lexer_expected(lexer, arena_format(&lexer->context->scratch, "`%s`", text));
}

int word_number(const char *word, char prefix) {
  if (*word != prefix) return -1;
  size_t length = strspn(word + 1, DIGITS);
  return length && length <= LONGEST_WORD_NUMBER && !word[1 + length] ? (int)strtol(word + 1, NULL, 10) : -1;
}

bool is_expr_function(const char *name) {
  static const char *const functions[] = {"min", "max", "select", "data", "and", "xor"};
  for (int i = 0; i < COUNT_OF(functions); i++)
    if (strcmp(name, functions[i]) == 0) return true;
  return false;
}

bool is_symbol_name(const char *name) {
  size_t length = 0;
  while (continues_word(name[length])) length++;
  if (!is_letter(*name) || name[length] || length > LONGEST_SYMBOL_NAME) return false;
  if (is_expr_function(name) || strcmp(name, "lane") == 0 || strcmp(name, "if") == 0) return false;
  return !is_one_of("ades", *name) || word_number(name, *name) < 0;
}
