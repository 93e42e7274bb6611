// Kernels are compared by their text, which is made of very many short strings. vsnprintf is slow to start, and far
// slower once any library has registered a conversion of its own, as one that NumPy loads does.
#include "support/format.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// Digits are written backwards from `end`. Returns the first.
static const char *spell_integer(char *end, int64_t value, bool is_signed) {
  bool is_negative = is_signed && value < 0;
  uint64_t rest = is_negative ? -(uint64_t)value : (uint64_t)value;
  do {
    *--end = (char)('0' + rest % 10);
  } while (rest /= 10);
  if (is_negative) *--end = '-';
  return end;
}

// Knows only %%, %s, %d, %ld and %lu, and declines any other conversion.
static bool format_simply(char *buffer, size_t room, size_t *length, const char *format, va_list arguments) {
  char digits[sizeof("-9223372036854775808")] = {0}, *end = &digits[sizeof(digits) - 1];
  for (*length = 0; *format; format++) {
    const char *part = format;
    size_t count = 1;
    if (*format == '%') format++;
    if (format != part && *format != '%') {
      bool is_long = format[0] == 'l' && (format[1] == 'd' || format[1] == 'u');
      format += is_long;
      if (!is_long && *format != 's' && *format != 'd') return false;
      part = *format == 's'
                 ? va_arg(arguments, const char *)
                 : spell_integer(end, is_long ? va_arg(arguments, long) : va_arg(arguments, int), *format == 'd');
      if (!part) return false;
      count = strlen(part);
    }
    if (*length + count >= room) return false;
    memcpy(buffer + *length, part, count);
    *length += count;
  }
  if (room) buffer[*length] = '\0';
  return true;
}

size_t format_list(char *buffer, size_t room, const char *format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  size_t length;
  bool is_done = format_simply(buffer, room, &length, format, copy);
  va_end(copy);
  return is_done ? length : (size_t)vsnprintf(buffer, room, format, arguments);
}
