// The tokens of the IR's text form. After an error, which is reported once, every token is TOKEN_END.
#pragma once

#include "support/context.h"

typedef enum {
  TOKEN_END,
  TOKEN_WORD,  // Includes `$3`.
  TOKEN_VALUE,
  TOKEN_NUMBER,
  TOKEN_STRING,
  TOKEN_PUNCTUATION,
} TokenKind;

typedef struct {
  TokenKind kind;
  const char *text;  // In the scratch arena. A string's is unquoted.
  int line, column;
} Token;

typedef struct {
  Context *context;
  const char *file, *next, *end, *line_start;
  int line;
  bool failed;
  Token token, following;
} Lexer;

Lexer lexer_create(Context *context, const char *file, const char *text, size_t length);
// Returns the current token and moves on.
Token lexer_take(Lexer *lexer);
// Whether a token is this word or punctuation.
bool token_is(Token token, const char *text);
bool lexer_accept(Lexer *lexer, const char *text);
MUST_USE bool lexer_expect(Lexer *lexer, const char *text);

// These return false.
bool lexer_error(Lexer *lexer, Token at, const char *format, ...) PRINTF_LIKE(3, 4);
bool lexer_expected(Lexer *lexer, const char *what);

// n for a word like `d7`, given its prefix; otherwise -1.
int word_number(const char *word, char prefix);
// Whether an index expression calls this name, as it does `min`.
bool is_expr_function(const char *name);
// Whether a symbol can go by this name: it is one short word, and means nothing else in an expression.
bool is_symbol_name(const char *name);
