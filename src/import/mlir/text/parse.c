// The top level of a file: aliases, ops and resources.
#include "import/mlir/parse.h"

#include <string.h>

#include "import/mlir/text/format.h"
#include "import/mlir/text/parser.h"

// Aliases of tuples of aliases would otherwise make types of exponential size.
enum { MAX_TYPES_IN_ALIAS = 1024 };

static void parse_alias_definition(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Cursor place = lexer->cursor;
  const char *name = slice_string(parser->arena, lex_name(lexer, lex_peek(lexer), "an alias's name"));
  if (map_get_named(parser->aliases, name))
    lex_fail(lexer, place, "expected one definition of %.80s, found a second", name);
  lex_expect(lexer, "=");
  Alias *alias = NEW(parser->arena, Alias);
  Cursor start = lexer->cursor;
  parser->type_count = 0;
  if (name[0] == '#') {
    alias->attribute = parse_attribute(parser);
  } else {
    alias->type = parse_single_type(parser);
    alias->type_count = parser->type_count;
  }
  if (alias->type_count > MAX_TYPES_IN_ALIAS) {
    lex_fail(lexer, place, "expected an alias of at most %d types, found more", MAX_TYPES_IN_ALIAS);
  }
  alias->source = lex_since(lexer, start);
  map_put_named(parser->arena, parser->aliases, name, alias);
}

static const MlirOp *parse_part(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  MlirRegion *body = NEW(parser->arena, MlirRegion);
  MlirOp *module = NEW(parser->arena, MlirOp);
  lex_take(lexer, 0);
  *module = (MlirOp){.name = "builtin.module", .location = lex_location(lexer, lexer->cursor)};
  LIST_PUSH(parser->arena, &module->regions, body);
  while (!lex_is_finished(lexer)) {
    if (lex_peek(lexer) == '#' || lex_peek(lexer) == '!') {
      parse_alias_definition(parser);
    } else if (lex_accept(lexer, "{-#")) {
      parse_file_metadata(parser);
    } else {
      LIST_PUSH(parser->arena, &body->ops, parse_op(parser));
    }
  }
  resolve_locations(parser);
  resolve_resources(parser);
  const MlirOp *only = body->ops.count == 1 ? body->ops.items[0] : NULL;
  return only && strcmp(only->name, module->name) == 0 && only->regions.count == 1 ? only : module;
}

static const MlirOp *try_parse_part(Parser *parser) {
  if (setjmp(parser->lexer.on_error)) return NULL;
  return parse_part(parser);
}

const MlirOp *mlir_parse(Context *context, MlirSource *source) {
  if (!source->offset && !check_is_text(context, source)) {
    source->offset = source->bytes.size;
    return NULL;
  }
  Arena *arena = &context->arena;
  const char *text = source->bytes.data;
  const char *start = text + (source->offset ? source->offset : byte_order_mark_length(source->bytes));
  Parser parser = {.arena = arena, .aliases = NEW(arena, Map), .sparse_bytes = MEMORY_ALLOWANCE};
  parser.lexer = (Lexer){.context = context,
                         .arena = arena,
                         .path = source->path,
                         .file = source->bytes,
                         .end = text + source->bytes.size,
                         .cursor = {.at = start, .line_start = start, .line = source->line + 1}};
  const MlirOp *module = try_parse_part(&parser);
  lex_leave_part(&parser.lexer);
  source->offset = (size_t)(parser.lexer.cursor.at - text);
  source->line = parser.lexer.cursor.line - 1;
  return module;
}
