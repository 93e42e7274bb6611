// Ops, regions and the names of values. One table holds the visible binding of each name; leaving a region restores
// what its bindings hid.
#include <inttypes.h>
#include <string.h>

#include "import/mlir/text/forms.h"
#include "support/integers.h"

enum { MAX_OPS = 500000 };

struct Binding {
  const char *name;
  const MlirValue *const *values;  // `%name#0` and on.
  int64_t count;
  int region_depth;
  Binding *hidden, *previous;
};

static void bind_name(Parser *parser, Cursor place, const char *name, const MlirValue *const *values, int64_t count) {
  Scope *scope = &parser->scope;
  Binding *hidden = map_get_named(&parser->bindings, name), *binding = NEW(parser->arena, Binding);
  if (hidden && hidden->region_depth == scope->region_depth) {
    lex_fail(&parser->lexer, place, "expected one definition of %.80s, found a second", name);
  }
  *binding = (Binding){name, values, count, scope->region_depth, hidden, scope->newest};
  scope->newest = binding;
  map_put_named(parser->arena, &parser->bindings, name, binding);
}

static void leave_region(Parser *parser) {
  Scope *scope = &parser->scope;
  for (; scope->newest && scope->newest->region_depth == scope->region_depth; scope->newest = scope->newest->previous) {
    map_put_named(parser->arena, &parser->bindings, scope->newest->name, scope->newest->hidden);
  }
  scope->region_depth--;
}

MlirValue *new_value(Parser *parser, const char *name, const MlirType *type) {
  MlirValue *value = NEW(parser->arena, MlirValue);
  *value = (MlirValue){.type = type, .name = name, .number = parser->scope.value_count++};
  return value;
}

const MlirValue *parse_operand(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Cursor place = lexer->cursor;
  const char *name = slice_string(parser->arena, lex_name(lexer, '%', "an operand"));
  const Binding *binding = map_get_named(&parser->bindings, name);
  if (!binding || binding->region_depth < parser->scope.function_depth) {
    lex_fail(lexer, place, "expected %.80s to be defined before its use", name);
  }
  int64_t index = lex_accept(lexer, "#") ? lex_count(lexer, "a result's number") : 0;
  if (index >= binding->count) {
    lex_fail(lexer, place, "expected a result of %.80s below %" PRId64 ", found #%" PRId64, name, binding->count,
             index);
  }
  return binding->values[index];
}

void parse_operands(Parser *parser, MlirOp *op) {
  Lexer *lexer = &parser->lexer;
  while (lex_peek(lexer) == '%') {
    LIST_PUSH(parser->arena, &op->operands, parse_operand(parser));
    Cursor after = lexer->cursor;
    if (!lex_accept(lexer, ",") || lex_peek(lexer) != '%') {
      lexer->cursor = after;
      return;
    }
  }
}

MlirValue *parse_argument(Parser *parser) {
  const char *name = slice_string(parser->arena, lex_name(&parser->lexer, '%', "an argument's name"));
  lex_expect(&parser->lexer, ":");
  return new_value(parser, name, parse_single_type(parser));
}

ArgumentList parse_arguments(Parser *parser) {
  ArgumentList arguments = {0};
  lex_expect(&parser->lexer, "(");
  while (lex_list_continues(&parser->lexer, arguments.count, ")")) {
    MlirValue *argument = parse_argument(parser);
    parse_optional_location(parser, argument);
    LIST_PUSH(parser->arena, &arguments, argument);
  }
  return arguments;
}

void parse_region(Parser *parser, MlirOp *op, ArgumentList arguments) {
  Lexer *lexer = &parser->lexer;
  MlirRegion *region = NEW(parser->arena, MlirRegion);
  Cursor place = lexer->cursor;
  lex_descend(lexer);
  lex_expect(lexer, "{");
  if (lex_peek(lexer) == '^') {
    lex_name(lexer, '^', "a block's label");
    if (lex_peek(lexer) == '(') arguments = parse_arguments(parser);
    lex_expect(lexer, ":");
  }
  parser->scope.region_depth++;
  FOR_EACH (argument, arguments) LIST_PUSH(parser->arena, &region->arguments, argument);
  for (int i = 0; i < arguments.count; i++)
    bind_name(parser, place, arguments.items[i]->name, &region->arguments.items[i], 1);
  while (!lex_accept(lexer, "}")) {
    if (lex_peek(lexer) == '^') lex_fail(lexer, lexer->cursor, "expected a region of one block, found a second");
    if (lex_is_finished(lexer)) lex_fail_expecting(lexer, arena_format(parser->arena, "a `}` for line %d", place.line));
    LIST_PUSH(parser->arena, &region->ops, parse_op(parser));
  }
  leave_region(parser);
  lex_ascend(lexer);
  LIST_PUSH(parser->arena, &op->regions, region);
}

void parse_optional_regions(Parser *parser, MlirOp *op) {
  if (!lex_accept(&parser->lexer, "(")) return;
  for (int i = 0; lex_list_continues(&parser->lexer, i, ")"); i++) parse_region(parser, op, (ArgumentList){0});
}

void check_operand_types(Parser *parser, const MlirOp *op, Cursor place, MlirTypeList types) {
  if (types.count != op->operands.count) {
    lex_fail(&parser->lexer, place, "expected a type for each of %d operands, found %d", op->operands.count,
             types.count);
  }
  for (int i = 0; i < types.count; i++) {
    const MlirValue *operand = op->operands.items[i];
    if (mlir_types_equal(operand->type, types.items[i])) continue;
    lex_fail(&parser->lexer, place, "expected %.80s to have the type it was defined with, %s, found %s", operand->name,
             operand->type->text, types.items[i]->text);
  }
}

void add_result(Parser *parser, MlirOp *op, const MlirType *type) {
  MlirValue *result = new_value(parser, "an unnamed result", type);
  result->op = op;
  LIST_PUSH(parser->arena, &op->results, result);
}

void add_results(Parser *parser, MlirOp *op, MlirTypeList types) {
  FOR_EACH (type, types) add_result(parser, op, type);
}

void parse_signature(Parser *parser, MlirOp *op) {
  Cursor place = parser->lexer.cursor;
  const MlirType *type = parse_single_type(parser);
  if (type->kind != MLIR_TYPE_FUNCTION)
    lex_fail(&parser->lexer, place, "expected a function type, found %s", type->text);
  check_operand_types(parser, op, place, type->members);
  add_results(parser, op, type->results);
}

void parse_generic_tail(Parser *parser, MlirOp *op) {
  Lexer *lexer = &parser->lexer;
  if (lex_accept(lexer, "<")) {
    parse_dictionary(parser, &op->attributes, true);
    lex_expect(lexer, ">");
  }
  parse_optional_regions(parser, op);
  parse_optional_attributes(parser, op);
  lex_expect(lexer, ":");
  parse_signature(parser, op);
}

static void parse_generic_form(Parser *parser, MlirOp *op, Cursor place) {
  lex_expect(&parser->lexer, "(");
  while (lex_list_continues(&parser->lexer, op->operands.count, ")")) {
    LIST_PUSH(parser->arena, &op->operands, parse_operand(parser));
  }
  parse_generic_tail(parser, op);
  if (strcmp(op->name, "tosa.variable") == 0) normalize_tosa_variable(parser, op, place);
}

// `%name`, or `%name:count`.
typedef struct {
  Cursor place;
  const char *name;
  int64_t count;
} ResultGroup;

typedef LIST(ResultGroup) ResultGroupList;

static ResultGroupList parse_result_names(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  ResultGroupList groups = {0};
  if (lex_peek(lexer) != '%') return groups;
  while (lex_list_continues(lexer, groups.count, "=")) {
    ResultGroup group = {.place = lexer->cursor};
    group.name = slice_string(parser->arena, lex_name(lexer, '%', "a result's name"));
    group.count = lex_accept(lexer, ":") ? lex_count(lexer, "a number of results") : 1;
    LIST_PUSH(parser->arena, &groups, group);
  }
  return groups;
}

static void name_results(Parser *parser, MlirOp *op, ResultGroupList groups) {
  int64_t total = 0, first = 0;
  FOR_EACH (group, groups) total = saturating_add(total, group.count);
  if (groups.count && (total != op->results.count || !total)) {
    lex_fail(&parser->lexer, groups.items[0].place, "expected names for %d results, found %" PRId64, op->results.count,
             total);
  }
  FOR_EACH (group, groups) {
    bind_name(parser, group.place, group.name, op->results.items + first, group.count);
    for (int i = 0; i < group.count; i++) {
      MlirValue *result = (MlirValue *)op->results.items[first++];
      result->name = group.count == 1 ? group.name : arena_format(parser->arena, "%.80s#%d", group.name, i);
    }
  }
}

// The builtin and func dialects may go unnamed, and MLIR 20 spells two of TOSA's ops otherwise.
static const char *parse_op_name(Lexer *lexer) {
  static const char *const synonyms[][2] = {{"module", "builtin.module"},
                                            {"return", "func.return"},
                                            {"call", "func.call"},
                                            {"tosa.variable.read", "tosa.variable_read"},
                                            {"tosa.variable.write", "tosa.variable_write"}};
  const char *name = lex_key(lexer, "an operation");
  for (int i = 0; i < COUNT_OF(synonyms); i++)
    if (strcmp(name, synonyms[i][0]) == 0) return synonyms[i][1];
  return name;
}

const MlirOp *parse_op(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  const char *outer_subject = lexer->subject;
  lexer->subject = NULL;
  if (++parser->op_count > MAX_OPS) lex_fail(lexer, lexer->cursor, "expected at most %d ops, found more", MAX_OPS);
  ResultGroupList groups = parse_result_names(parser);
  Cursor place = lexer->cursor;
  MlirOp *op = NEW(parser->arena, MlirOp);
  op->location = lex_location(lexer, place);
  lexer->subject = op->name = parse_op_name(lexer);
  Scope outer = parser->scope;
  bool is_function = strcmp(op->name, "func.func") == 0;
  if (is_function) {
    parser->scope.function_depth = outer.region_depth + 1;
    parser->scope.value_count = 0;
  }
  (*place.at == '"' ? parse_generic_form : parse_custom_form)(parser, op, place);
  if (is_function) {
    if (op->results.count) lex_fail(lexer, place, "expected no results, found %d", op->results.count);
    op->value_count = parser->scope.value_count;
    parser->scope = outer;
  }
  parse_optional_location(parser, NULL);
  name_results(parser, op, groups);
  lexer->subject = outer_subject;
  return op;
}
