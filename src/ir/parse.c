// Ops, blocks and functions, in the order that print.c writes them. The parser only resolves names and keeps the
// constructors safe; every other rule is left to the verifier.
#include "ir/parse.h"

#include <string.h>

#include "ir/parse_node.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/integers.h"

typedef struct {
  Token name;
  Value *value;
} Declaration;

static bool parse_string(Parser *parser, const char **string) {
  if (parser->lexer.token.kind != TOKEN_STRING) return lexer_expected(&parser->lexer, "a string");
  *string = arena_format(&parser->context->arena, "%s", lexer_take(&parser->lexer).text);
  return true;
}

static bool parse_shape(Parser *parser, Shape *shape) {
  Lexer *lexer = &parser->lexer;
  Token start = lexer->token;
  if (!lexer_expect(lexer, "[")) return false;
  int64_t element_count = 1;
  for (shape->rank = 0; !lexer_accept(lexer, "]"); shape->rank++) {
    if (shape->rank == MAX_RANK) return lexer_error(lexer, start, "the shape has more than %d dimensions", MAX_RANK);
    Expr *extent = !shape->rank || lexer_expect(lexer, ",") ? parse_sum(parser) : NULL;
    if (!extent) return false;
    element_count = saturating_multiply(element_count, max_of(extent->bounds.min, 1));
    if (extent->bounds.max < 0 || element_count > MAX_EXTENT)
      return lexer_error(lexer, start, "the shape has a negative extent, or more than 2^40 elements");
    shape->extents[shape->rank] = extent;
  }
  return true;
}

// `%3: f32[2, n] "name"`
static bool parse_declaration(Parser *parser, Op *op, Declaration *declaration) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token.kind != TOKEN_VALUE) return lexer_expected(lexer, "a value");
  Value *value = value_create(parser->context, TYPE_BOOL, &(Shape){0}, op);
  *declaration = (Declaration){lexer_take(lexer), value};
  if (!lexer_expect(lexer, ":") || !parse_type(parser, &value->type) || !parse_shape(parser, &value->shape))
    return false;
  return lexer->token.kind != TOKEN_STRING || parse_string(parser, &value->name);
}

static bool bind_name(Parser *parser, Map *names, Token name, void *meaning) {
  if (map_get_named(names, name.text))
    return lexer_error(&parser->lexer, name, "`%.40s` is already defined", name.text);
  map_put_named(&parser->context->scratch, names, name.text, meaning);
  return true;
}

static Value *declare_value(Parser *parser, Op *op) {
  Declaration declaration = {0};
  bool is_valid = parse_declaration(parser, op, &declaration) &&
                  bind_name(parser, &parser->values, declaration.name, declaration.value);
  return is_valid ? declaration.value : NULL;
}

static bool push_value(Parser *parser, ValueList *list, Value *value) {
  if (value) LIST_PUSH(&parser->context->arena, list, value);
  return value != NULL;
}

static bool parse_value_list(Parser *parser, ValueList *list) {
  do {
    if (!push_value(parser, list, parse_value(parser))) return false;
  } while (lexer_accept(&parser->lexer, ","));
  return true;
}

// `d3 < n`, which brings the variable into scope.
static Expr *parse_range(Parser *parser, int number) {
  Lexer *lexer = &parser->lexer;
  if (variable_number(lexer->token) != number) {
    lexer_expected(lexer,
                   number == LANE_VARIABLE ? "`lane`" : arena_format(&parser->context->scratch, "`d%d`", number));
    return NULL;
  }
  lexer_take(lexer);
  Expr *extent = lexer_expect(lexer, "<") ? parse_sum(parser) : NULL;
  if (extent) parser->variables[number] = expr_variable(parser->context, number, extent);
  return extent;
}

static bool parse_loops(Parser *parser, Domain *domain) {
  Lexer *lexer = &parser->lexer;
  if (!lexer_expect(lexer, "(")) return false;
  for (int start = domain->count; !lexer_accept(lexer, ")"); domain->count++) {
    if (domain->count == MAX_LOOPS || domain->first + domain->count == LANE_VARIABLE)
      return lexer_error(lexer, lexer->token, "there are too many loops");
    if (domain->count > start && !lexer_expect(lexer, ",")) return false;
    if (!(domain->extents[domain->count] = parse_range(parser, domain->first + domain->count))) return false;
  }
  return true;
}

static bool parse_domain(Parser *parser, Op *op) {
  Domain *domain = &op->domain;
  while (parser->variables[domain->first]) domain->first++;
  if (!parse_loops(parser, domain)) return false;
  domain->parallel_count = domain->count;
  op->is_conditional = op->opcode == OP_FOR && lexer_accept(&parser->lexer, "until_cancelled");
  if (op->opcode == OP_GENERIC) return !lexer_accept(&parser->lexer, "reduce") || parse_loops(parser, domain);
  if (op->opcode == OP_UPDATE) {
    if (lexer_accept(&parser->lexer, "in_order") && !parse_loops(parser, domain)) return false;
    return !lexer_accept(&parser->lexer, "with") || parse_value_list(parser, &op->operands);
  }
  return op->opcode != OP_KERNEL || !lexer_accept(&parser->lexer, "work") || (op->expr = parse_sum(parser));
}

static bool parse_data(Parser *parser, Op *constant) {
  Lexer *lexer = &parser->lexer;
  Token start = lexer->token;
  if (lexer_accept(lexer, "external")) return true;
  if (!lexer_expect(lexer, "{")) return false;
  const Value *value = constant->result;
  LIST(Bits) elements = {0};
  while (!lexer_accept(lexer, "}")) {
    Bits element;
    if ((elements.count && !lexer_expect(lexer, ",")) || !parse_element(parser, value->type, &element)) return false;
    LIST_PUSH(&parser->context->scratch, &elements, element);
  }
  if (!shape_is_static(&value->shape) ||
      !expr_is(shape_element_count(parser->context, &value->shape), elements.count)) {
    Text type = {.arena = &parser->context->scratch};
    print_type(&type, value->type, &value->shape);
    return lexer_error(lexer, start, "expected the elements of %s, found %d", text_string(&type), elements.count);
  }
  void *data = arena_allocate(&parser->context->arena, (size_t)elements.count, (size_t)type_bytes(value->type));
  FOR_EACH (element, elements) bits_store(value->type, data, element_index, element);
  constant->data = data;
  return true;
}

static bool parse_loop_header(Parser *parser, Op *loop) {
  Lexer *lexer = &parser->lexer;
  if (!(loop->counter = parse_sum(parser)) || !lexer_expect(lexer, "<") || !(loop->expr = parse_sum(parser)))
    return false;
  while (lexer_accept(lexer, "size")) {
    CarriedSize size;
    if (!(size.symbol = parse_sum(parser)) || !lexer_expect(lexer, "=") || !(size.initial = parse_sum(parser)) ||
        !lexer_expect(lexer, "next") || !(size.next = parse_sum(parser)))
      return false;
    LIST_PUSH(&parser->context->arena, &loop->sizes, size);
  }
  loop->is_conditional = lexer_accept(lexer, "while");
  if (loop->is_conditional && lexer->token.kind == TOKEN_VALUE) return parse_value_list(parser, &loop->operands);
  for (const char *separator = "with"; lexer_accept(lexer, separator); separator = ",") {
    if (!push_value(parser, &loop->arguments, declare_value(parser, loop)) || !lexer_expect(lexer, "=")) return false;
    if (!push_value(parser, &loop->operands, parse_value(parser))) return false;
  }
  return true;
}

static bool parse_place(Parser *parser, Op *op) {
  return lexer_expect(&parser->lexer, "[") && (op->expr = parse_sum(parser)) && lexer_expect(&parser->lexer, "]");
}

static bool parse_header(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  switch (op->opcode) {
    case OP_CONSTANT: return parse_data(parser, op);
    case OP_REQUIRE: return (op->expr = parse_condition(parser)) && parse_string(parser, &op->message);
    case OP_CHECK: return parse_value_list(parser, &op->operands) && parse_string(parser, &op->message);
    case OP_BIND:
      return (op->symbol = parse_sum(parser)) && lexer_expect(lexer, "=") && parse_value_list(parser, &op->operands) &&
             parse_string(parser, &op->message);
    case OP_BUFFER: return !lexer_accept(lexer, "in") || parse_value_list(parser, &op->operands);
    case OP_LOOP: return parse_loop_header(parser, op);
    case OP_GENERIC:
    case OP_UPDATE:
    case OP_KERNEL:
    case OP_THREADS:
    case OP_FOR: return parse_domain(parser, op);
    case OP_SHUFFLE:
      if (!parse_place(parser, op)) return false;
      __attribute__((fallthrough));
    case OP_COPY:
    case OP_ASSIGN:
      return !lexer_accept(lexer, "(") || (parse_range(parser, LANE_VARIABLE) && lexer_expect(lexer, ")"));
    case OP_PREFETCH:
    case OP_UPCOMING:
    case OP_LOAD_MATRIX:
    case OP_LOAD_TRANSPOSED: return parse_value_list(parser, &op->operands) && parse_place(parser, op);
    case OP_AWAIT: return parse_place(parser, op);
    case OP_FOLLOW:
    case OP_MMA: return parse_value_list(parser, &op->operands);
    default: return true;
  }
}

// `from "conv1":"Conv", "relu1"`
static bool parse_origins(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  for (const char *separator = "from"; lexer_accept(lexer, separator); separator = ",") {
    Location *origin = NEW(&parser->context->arena, Location);
    if (!parse_string(parser, &origin->node)) return false;
    if (lexer_accept(lexer, ":") && !parse_string(parser, &origin->operation)) return false;
    op->location = location_join(parser->context, op->location, origin);
  }
  return true;
}

static bool parse_initial(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  const char *name = arena_format(&parser->context->scratch, "a%d", op->accumulators.count);
  Token at = lexer->token;
  Scalar *initial = lexer_expect(lexer, name) && lexer_expect(lexer, "=") ? parse_scalar(parser) : NULL;
  if (!initial) return false;
  Scalar *accumulator = scalar_accumulator(parser->context, initial->type, op->accumulators.count);
  LIST_PUSH(&parser->context->arena, &op->accumulators, (Accumulator){initial, NULL});
  return bind_name(parser, &parser->nodes, at, accumulator);
}

static bool parse_update(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  int number = lexer->token.kind == TOKEN_WORD ? word_number(lexer->token.text, 'a') : -1;
  if (number < 0 || number >= op->accumulators.count || op->accumulators.items[number].update)
    return lexer_expected(lexer, "an accumulator that has no update yet");
  lexer_take(lexer);
  return lexer_expect(lexer, "=") && (op->accumulators.items[number].update = parse_scalar(parser));
}

static bool parse_statement(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  if (at_node_definition(parser)) return parse_node_definition(parser);
  if (op->opcode == OP_GENERIC && lexer_accept(lexer, "next")) return parse_update(parser, op);
  if (op->opcode == OP_GENERIC && lexer->token.kind == TOKEN_WORD) return parse_initial(parser, op);
  Store store;
  if (!parse_access(parser, &store) || !lexer_expect(lexer, "=") || !(store.value = parse_scalar(parser))) return false;
  LIST_PUSH(&parser->context->arena, &op->stores, store);
  return true;
}

static bool parse_statements(Parser *parser, Op *op) {
  if (!lexer_expect(&parser->lexer, "{")) return false;
  while (!lexer_accept(&parser->lexer, "}"))
    if (!parse_statement(parser, op)) return false;
  return true;
}

static bool parse_op(Parser *parser, Block *block);

// `yields` is NULL where the block can have none.
static bool parse_block(Parser *parser, Block *block, ValueList *yields) {
  Lexer *lexer = &parser->lexer;
  if (!lexer_expect(lexer, "{") || !parser_descend(parser)) return false;
  while (!token_is(lexer->token, "}") && !token_is(lexer->token, "yield"))
    if (!parse_op(parser, block)) return false;
  parser->nesting--;
  if (yields && lexer_accept(lexer, "yield") && !parse_value_list(parser, yields)) return false;
  return lexer_expect(lexer, "}");
}

static bool parse_opcode(Parser *parser, Opcode *opcode) {
  for (*opcode = 0; *opcode < OP_COUNT; ++*opcode)
    if (lexer_accept(&parser->lexer, op_info[*opcode].spelling)) return true;
  return lexer_expected(&parser->lexer, "an op");
}

static bool parse_results_and_opcode(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  Token start = lexer->token;
  ValueList results = {0};
  if (start.kind == TOKEN_VALUE) {
    do {
      if (!push_value(parser, &results, declare_value(parser, op))) return false;
    } while (lexer_accept(lexer, ","));
    if (!lexer_expect(lexer, "=")) return false;
  }
  if (!parse_opcode(parser, &op->opcode)) return false;
  if (op->opcode == OP_LOOP || op->opcode == OP_UPDATE) {
    op->results = results;
    return true;
  }
  int expected = op->opcode == OP_CONSTANT || op->opcode == OP_BUFFER || op->opcode == OP_REGISTER ||
                 op->opcode == OP_UPCOMING || (op->opcode == OP_GENERIC && parser->function->level == LEVEL_GRAPH);
  if (results.count != expected) {
    return lexer_error(lexer, start, "%s: expected %s, found %d", op_info[op->opcode].spelling,
                       expected ? "one result" : "no results", results.count);
  }
  op->result = results.count ? results.items[0] : NULL;
  return true;
}

static bool parse_contents(Parser *parser, Op *op) {
  switch (op->opcode) {
    case OP_GENERIC:
    case OP_UPDATE:
    case OP_SHUFFLE:
    case OP_COPY:
    case OP_ASSIGN: return parse_statements(parser, op);
    case OP_LOOP: return parse_block(parser, &op->body, &op->yields);
    case OP_KERNEL:
    case OP_THREADS:
    case OP_FOR: return parse_block(parser, &op->body, NULL);
    default: return true;
  }
}

static bool parse_op(Parser *parser, Block *block) {
  Arena *arena = &parser->context->arena;
  Token start = parser->lexer.token;
  Location place = {.file = parser->lexer.file, .line = start.line, .column = start.column};
  Op *op = NEW(arena, Op);
  op->location = COPY_ARRAY(arena, Location, &place, 1);
  LIST_PUSH(arena, block, op);
  parser->nodes = (Map){0};
  if (!parse_results_and_opcode(parser, op) || !parse_header(parser, op)) return false;
  if (!parse_origins(parser, op) || !parse_contents(parser, op)) return false;
  for (int i = 0; i < op->domain.count; i++) parser->variables[op->domain.first + i] = NULL;
  parser->variables[LANE_VARIABLE] = NULL;
  return true;
}

static bool parse_bound(Parser *parser, const char *before, int64_t *bound) {
  Token start = parser->lexer.token;
  Expr *expr = lexer_expect(&parser->lexer, before) ? parse_sum(parser) : NULL;
  if (!expr) return false;
  *bound = expr->value;
  return (expr_is_constant(expr) && *bound >= -MAX_EXTENT && *bound <= MAX_EXTENT) ||
         lexer_error(&parser->lexer, start, "expected a constant bound from -2^40 to 2^40");
}

typedef LIST(const char *) Spellings;

static bool parse_symbol(Parser *parser, Spellings *spellings) {
  Lexer *lexer = &parser->lexer;
  Token word = lexer->token;
  if (word.kind != TOKEN_WORD || (!is_symbol_name(word.text) && word_number(word.text, 's') < 0))
    return lexer_expected(lexer, "the name of a symbol");
  const char *name = lexer_take(lexer).text;
  if (lexer->token.kind == TOKEN_STRING) name = lexer_take(lexer).text;
  Interval bounds = EXTENT_BOUNDS;
  if (lexer_accept(lexer, "in") &&
      !(parse_bound(parser, "[", &bounds.min) && parse_bound(parser, ",", &bounds.max) && lexer_expect(lexer, "]")))
    return false;
  if (bounds.min > bounds.max) return lexer_error(lexer, word, "the symbol's bounds leave it no value");
  Expr *symbol = expr_symbol(parser->context, parser->function->symbols.count, name, bounds, false);
  LIST_PUSH(&parser->context->arena, &parser->function->symbols, symbol);
  LIST_PUSH(&parser->context->scratch, spellings, word.text);
  return bind_name(parser, &parser->symbols, word, symbol);
}

// The text does not say which symbols are late: they are those that have not turned out to be extents of inputs.
static void find_late_symbols(Parser *parser, Spellings spellings) {
  Context *context = parser->context;
  Function *function = parser->function;
  Map extents = {0};
  FOR_EACH (input, function->inputs) {
    for (int i = 0; i < input.shape.rank; i++) map_put(&context->scratch, &extents, input.shape.extents[i], function);
  }
  FOR_EACH (cache, function->caches) map_put(&context->scratch, &extents, cache.spare, function);
  FOR_EACH (spelling, spellings) {
    Expr **symbol = &function->symbols.items[spelling_index];
    if (map_get(&extents, *symbol)) continue;
    *symbol = expr_symbol(context, spelling_index, (*symbol)->name, (*symbol)->bounds, true);
    map_put_named(&context->scratch, &parser->symbols, spelling, *symbol);
  }
}

static bool parse_port(Parser *parser, PortList *ports) {
  Port port = {0};
  bool is_input = ports == &parser->function->inputs;
  parser->nodes = (Map){0};
  if (!parse_string(parser, &port.name)) return false;
  if (!(port.value = is_input ? declare_value(parser, NULL) : parse_value(parser))) return false;
  if (is_input) port.value->name = port.name;
  port.shape = port.value->shape;
  if (lexer_accept(&parser->lexer, "as") && !parse_shape(parser, &port.shape)) return false;
  LIST_PUSH(&parser->context->arena, ports, port);
  return true;
}

static bool parse_position(Parser *parser, int *position, const char *next) {
  Expr *number = parse_sum(parser);
  *position = number && expr_is_constant(number) && number->value <= INT32_MAX ? (int)max_of(number->value, -1) : -1;
  return number && lexer_expect(&parser->lexer, next);
}

static bool parse_cache(Parser *parser) {
  Cache cache;
  if (!parse_position(parser, &cache.input, "in") || !parse_position(parser, &cache.output, "along") ||
      !parse_position(parser, &cache.axis, "spare") || !(cache.spare = parse_sum(parser)))
    return false;
  LIST_PUSH(&parser->context->arena, &parser->function->caches, cache);
  return true;
}

static bool parse_level(Parser *parser) {
  for (Level level = LEVEL_GRAPH; level <= LEVEL_VECTOR; level *= 2) {
    parser->function->level = level;
    if (lexer_accept(&parser->lexer, level_spelling(level))) return true;
  }
  return lexer_expected(&parser->lexer, "`graph`, `tile` or `vector`");
}

static bool parse_end(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  return lexer->token.kind == TOKEN_END ? !lexer->failed : lexer_expected(lexer, "the end of the text");
}

static bool parse_whole_function(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Function *function = parser->function;
  if (!lexer_expect(lexer, "function") || !parse_level(parser) || !lexer_expect(lexer, "{")) return false;
  Spellings spellings = {0};
  while (lexer_accept(lexer, "symbol"))
    if (!parse_symbol(parser, &spellings)) return false;
  while (lexer_accept(lexer, "input"))
    if (!parse_port(parser, &function->inputs)) return false;
  while (lexer_accept(lexer, "cache"))
    if (!parse_cache(parser)) return false;
  find_late_symbols(parser, spellings);
  if (lexer_accept(lexer, "setup") && !parse_block(parser, &function->setup, NULL)) return false;
  while (!token_is(lexer->token, "output") && !token_is(lexer->token, "}"))
    if (!parse_op(parser, &function->body)) return false;
  while (lexer_accept(lexer, "output"))
    if (!parse_port(parser, &function->outputs)) return false;
  return lexer_expect(lexer, "}") && parse_end(parser);
}

Function *parse_function(Context *context, const char *file, const char *text, size_t length) {
  Lexer lexer = lexer_create(context, arena_format(&context->arena, "%s", file), text, length);
  Parser parser = {.context = context, .lexer = lexer, .function = function_create(context)};
  return parse_whole_function(&parser) && verify_function(context, parser.function) ? parser.function : NULL;
}

Expr *parse_expr(Context *context, Function *function, const char *text) {
  Lexer lexer = lexer_create(context, "expression", text, strlen(text));
  Parser parser = {.context = context, .lexer = lexer, .function = function, .adds_symbols = true};
  FOR_EACH (symbol, function->symbols) map_put_named(&context->scratch, &parser.symbols, symbol->name, symbol);
  if (strchr(text, ':') && !(parse_loops(&parser, &(Domain){0}) && lexer_expect(&parser.lexer, ":"))) return NULL;
  Expr *expr = parse_sum(&parser);
  return expr && parse_end(&parser) ? expr : NULL;
}
