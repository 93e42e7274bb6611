#pragma once

#include "support/arena.h"

// As vsnprintf, and several times as fast for the common conversions.
size_t format_list(char *buffer, size_t room, const char *format, va_list arguments) PRINTF_LIKE(3, 0);
