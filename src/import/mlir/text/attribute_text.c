// An attribute's source with its aliases written out. Aliases can double in size at each level, so the growth is
// bounded.
#include "import/mlir/text/parser.h"
#include "support/text.h"

enum { MAX_ALIAS_DEPTH = 32 };

typedef struct {
  Text text;
  const Map *aliases;
  Allowance *bytes;
} Expansion;

// A string, a comment, a word with any sigil, or one character.
static Slice first_token(const char *start, const char *end) {
  const char *at = start + 1;
  if (*start == '"') {
    while (at < end && *at != '"') at += *at == '\\' && at + 1 < end ? 2 : 1;
    at += at < end;
  } else if (*start == '/' && at < end && *at == '/') {
    while (at < end && *at != '\n' && *at != '\r') at++;
  } else if (*start == '#' || *start == '!' || is_word_part(*start)) {
    while (at < end && is_word_part(*at)) at++;
  }
  return (Slice){start, (size_t)(at - start)};
}

static bool expand(Expansion *expansion, Slice source, int depth) {
  if (!allowance_spend(expansion->bytes, (int64_t)source.length)) return false;
  const char *end = source.start + source.length;
  for (const char *at = source.start; at < end;) {
    Slice token = first_token(at, end);
    at += token.length;
    if (slice_is(token, "dense_resource") || (depth && slice_is(token, "loc"))) return false;
    bool may_be_alias = (*token.start == '#' || *token.start == '!') && (at == end || *at != '<');
    const Alias *alias =
        may_be_alias ? map_get_named(expansion->aliases, slice_string(expansion->text.arena, token)) : NULL;
    if (alias && (depth == MAX_ALIAS_DEPTH || !expand(expansion, alias->source, depth + 1))) return false;
    if (alias || slice_starts_with(token, "//")) continue;
    text_append(&expansion->text, *token.start == '\n' || *token.start == '\r' ? " " : token.start, token.length);
  }
  return true;
}

const char *mlir_attribute_text(Arena *arena, const MlirAttribute *attribute, Allowance *bytes) {
  Expansion expansion = {{.arena = arena}, attribute->aliases, bytes};
  bool has_text =
      attribute->source_length && expand(&expansion, (Slice){attribute->source, attribute->source_length}, 0);
  return has_text ? text_string(&expansion.text) : NULL;
}
