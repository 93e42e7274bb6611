// PTX text as tokens: words (names, directives and whole mnemonics), numbers, strings and single characters.
#pragma once

#include <setjmp.h>
#include <stdint.h>

#include "runtime/failure.h"

enum { PTX_MAX_TOKEN_BYTES = 1024 };

typedef struct {
  const char *next;
  int line;                             // Of the current token.
  char token[PTX_MAX_TOKEN_BYTES + 1];  // Empty at the end of the text. A string is just its opening quote.
  Failure *failure;
  jmp_buf on_error;  // The first error ends the reading.
} PtxLexer;

typedef struct {
  uint64_t bits;
  int float_bits;  // 32 or 64; 0 for an integer.
} PtxNumber;

_Noreturn void ptx_reject(PtxLexer *lexer, const char *format, ...) PRINTF_LIKE(2, 3);
_Noreturn void ptx_reject_token(PtxLexer *lexer, const char *expected);

void ptx_advance(PtxLexer *lexer);
// For the directives that end with their line.
void ptx_skip_line(PtxLexer *lexer);
bool ptx_at(const PtxLexer *lexer, const char *token);
bool ptx_at_name(const PtxLexer *lexer);
bool ptx_at_number(const PtxLexer *lexer);
bool ptx_accept(PtxLexer *lexer, const char *token);
void ptx_expect(PtxLexer *lexer, const char *token);
const char *ptx_read_name(PtxLexer *lexer, Arena *arena);
PtxNumber ptx_read_number(PtxLexer *lexer);
// An integer from 0 to `limit`.
int64_t ptx_read_count(PtxLexer *lexer, int64_t limit);
