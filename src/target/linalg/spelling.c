// MLIR's words for types, literals, strings and lists.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/print.h"
#include "target/linalg/writer.h"

// Integers are signless: the ops on them say how to read their bits.
const char *spell_element_type(Writer *writer, ElementType type) {
  return type_is_float(type) ? type_info[type].spelling : arena_format(writer->arena, "i%d", type_bits(type));
}

const char *spell_tensor_type(Writer *writer, ElementType type, const Shape *shape) {
  Text text = {.arena = writer->arena};
  text_print(&text, "tensor<");
  for (int i = 0; i < shape->rank; i++) {
    if (expr_is_constant(shape->extents[i])) {
      text_print(&text, "%" PRId64 "x", shape->extents[i]->value);
    } else {
      text_print(&text, "?x");
    }
  }
  text_print(&text, "%s>", spell_element_type(writer, type));
  return text_string(&text);
}

static const char *spell_float(Writer *writer, ElementType type, Bits bits) {
  double value = bits_to_double(type, bits);
  if (!isfinite(value)) return arena_format(writer->arena, "0x%" PRIX64, bits);
  // Six digits after the point are MLIR's own choice, wherever they are exact.
  for (int digits = 6;; digits++) {
    char *text = arena_format(writer->arena, "%.*e", digits, value);
    if (digits < DBL_DECIMAL_DIG && bits_from_double(type, strtod(text, NULL)) != bits) continue;
    text[strspn(text, "-0123456789")] = '.';  // Whatever the host's locale prefers.
    return text;
  }
}

const char *spell_literal(Writer *writer, ElementType type, Bits bits) {
  if (type == TYPE_BOOL) return bits ? "true" : "false";
  if (type_is_float(type)) return spell_float(writer, type, bits);
  if (type_is_signed(type)) return arena_format(writer->arena, "%" PRId64, bits_to_integer(type, bits));
  return arena_format(writer->arena, "%" PRIu64, bits);
}

const char *spell_string(Writer *writer, const char *text) {
  Text quoted = {.arena = writer->arena};
  print_quoted(&quoted, text);
  return text_string(&quoted);
}

void separate_item(Text *list) {
  if (list->length) text_append(list, ", ", 2);
}

static const char *spell_list(Writer *writer, SsaList values, bool with_names, bool with_types) {
  Text text = {.arena = writer->arena};
  FOR_EACH (value, values) {
    separate_item(&text);
    text_print(&text, "%s%s%s", with_names ? value.name : "", with_names && with_types ? ": " : "",
               with_types ? value.type : "");
  }
  return text_string(&text);
}

const char *spell_names(Writer *writer, SsaList values) { return spell_list(writer, values, true, false); }
const char *spell_types(Writer *writer, SsaList values) { return spell_list(writer, values, false, true); }
const char *spell_arguments(Writer *writer, SsaList values) { return spell_list(writer, values, true, true); }

const char *spell_operands(Writer *writer, SsaList values) {
  if (!values.count) return "";
  return arena_format(writer->arena, "%s : %s", spell_names(writer, values), spell_types(writer, values));
}

static const Location *first_place(const Location *location) {
  while (location && location->first) location = location->first;
  return location;
}

const char *spell_location(Writer *writer, const Location *location) {
  const Location *place = first_place(location);
  if (place && place->file && place->line) {
    return arena_format(writer->arena, " loc(%s:%d:%d)", spell_string(writer, place->file), place->line, place->column);
  }
  if (!place || !place->node || !*place->node) return "";
  return arena_format(writer->arena, " loc(%s)", spell_string(writer, place->node));
}

const char *spell_attributes(Writer *writer, const char *own, const Location *location) {
  const Location *place = first_place(location);
  const char *kept = place && place->attributes ? place->attributes : "";
  if (!*own && !*kept) return "";
  return arena_format(writer->arena, " {%s%s%s}", own, *own && *kept ? ", " : "", kept);
}
