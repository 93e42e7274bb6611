// Messages and exit statuses. Everything printed here is escaped, so a name from a model cannot drive the terminal.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "tegula/tegula.h"

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

// A function that returns one has already reported the failure.
typedef enum { SUCCESS = 0, FAILURE = 1, BAD_USAGE = 2 } ExitStatus;

// Selects UTF-8, whatever the environment says. Call it first.
void console_initialize(void);

// Prints one line on standard output.
void say(const char *format, ...) PRINTF_LIKE(1, 2);
// Prints each line of `text` after `prefix`. An indented line gets only a prefix that is itself an indent.
void say_lines(FILE *stream, const char *prefix, const char *text);
// Says what the command is doing, as its line of progress, until the next line is printed.
void announce(const char *format, ...) PRINTF_LIKE(1, 2);

// "s", unless `count` is 1.
static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

// These print one line on standard error.
ExitStatus fail(const char *format, ...) PRINTF_LIKE(1, 2);
ExitStatus fail_usage(const char *format, ...) PRINTF_LIKE(1, 2);
// Reports and destroys the library's `status`, unless it is NULL.
ExitStatus check(tegula_status *status);

// For bookkeeping, not for tensors: these end the process when memory runs out. The caller frees the result.
void *must_exist(void *memory);
void *allocate(size_t count, size_t size);
char *format_text(const char *format, ...) PRINTF_LIKE(1, 2);
// Adds to the end of `*text`, which may start as NULL.
void append_text(char **text, const char *format, ...) PRINTF_LIKE(2, 3);
// Valid UTF-8, in which control characters and stray bytes are spelled \xNN.
char *escape_text(const char *text);
