// The attributes that an op's importer did not ask for, as text for the MLIR writer to pass on. Aliases and inlining
// can repeat one without end, so all the ops of an import share an allowance, and what exceeds it is discarded.
#include <string.h>

#include "import/mlir/driver.h"
#include "support/text.h"

static bool is_bare_name(const char *name) {
  const char *letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
  if (!strspn(name, letters)) return false;
  while (*name && (strchr(letters, *name) || strchr("0123456789.$", *name))) name++;
  return !*name;
}

// Quotes the text unless it `is_plain`.
static void print_word(Text *text, const char *word, bool is_plain) {
  if (is_plain) {
    text_print(text, "%s", word);
    return;
  }
  text_print(text, "\"");
  for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
    text_print(text, *c < ' ' || *c == '"' || *c == '\\' ? "\\%02X" : "%c", *c);
  }
  text_print(text, "\"");
}

// Whether any MLIR tool can read the value: it has no `#attribute` or `!type` of a dialect.
static bool is_builtin_value(const char *value) {
  for (bool in_string = false; *value; value++) {
    if (!in_string && (*value == '#' || *value == '!')) return false;
    if (*value == '"') in_string = !in_string;
    if (*value == '\\' && value[1]) value++;
  }
  return true;
}

const char *operation_discardable_text(const Operation *op) {
  Text text = {.arena = &op->context->arena};
  Allowance *bytes = &op->driver->discardable_bytes;
  allowance_earn(bytes, 1);
  FOR_EACH (entry, op->syntax->attributes) {
    if (entry.is_property || op->attributes_used[entry_index]) continue;
    const char *value =
        entry.value->kind == MLIR_UNIT ? "" : mlir_attribute_text(&op->context->scratch, entry.value, bytes);
    if (!value || !allowance_spend(bytes, (int64_t)strlen(entry.name))) continue;
    if (text.length) text_print(&text, ", ");
    print_word(&text, entry.name, is_bare_name(entry.name));
    if (*value) text_print(&text, " = ");
    print_word(&text, value, is_builtin_value(value));
  }
  return text.length ? text_string(&text) : NULL;
}
