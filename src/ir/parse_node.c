// Recursive descent straight into the constructors, which simplify. What they would assert is checked first, and sizes
// are bounded, since a few short definitions can describe an enormous expression.
#include "ir/parse_node.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 256, MAX_SCALAR_DEPTH = 4096, MAX_EXPR_DEPTH = 256, MAX_TERMS = 512, MAX_FACTORS = 64 };

// The most nodes that an index expression may have when written out as a tree, which is how it is evaluated.
#define MAX_EXPR_SIZE (1 << 20)

bool parser_descend(Parser *parser) {
  return ++parser->nesting <= MAX_NESTING ||
         lexer_error(&parser->lexer, parser->lexer.token, "the text is nested more than %d deep", MAX_NESTING);
}

int variable_number(Token token) {
  if (token.kind != TOKEN_WORD) return -1;
  int number = word_number(token.text, 'd');
  return token_is(token, "lane") ? LANE_VARIABLE : number < LANE_VARIABLE ? number : -1;
}

// `base` is as for strtoull.
static bool read_unsigned(Token token, int base, uint64_t *value) {
  char *end;
  errno = 0;
  *value = strtoull(token.text, &end, base);
  return token.kind == TOKEN_NUMBER && !*end && !errno;
}

static int64_t tree_size(Parser *parser, Expr *expr) {
  if (!expr->count || expr->kind == EXPR_VARIABLE) return 1;
  int64_t *size = map_get(&parser->tree_sizes, expr);
  if (size) return *size;
  size = NEW(&parser->context->scratch, int64_t);
  *size = 1;
  for (int i = 0; i < expr->count; i++) *size += tree_size(parser, expr->operands[i]);
  map_put(&parser->context->scratch, &parser->tree_sizes, expr, size);
  return *size;
}

static bool has_too_many_factors(const Expr *expr) {
  for (int i = 0; expr->kind == EXPR_SUM && i < expr->count; i++)
    if (has_too_many_factors(expr->operands[i])) return true;
  return expr->kind == EXPR_PRODUCT && expr->count > MAX_FACTORS;
}

static Expr *too_large(Parser *parser, Token at) {
  lexer_error(&parser->lexer, at, "the expression is too large");
  return NULL;
}

static Expr *bounded(Parser *parser, Token at, Expr *expr) {
  if (!expr) return NULL;
  bool is_large = expr->count > MAX_TERMS || has_too_many_factors(expr) || tree_size(parser, expr) > MAX_EXPR_SIZE ||
                  expr->depth > (expr->has_data ? MAX_SCALAR_DEPTH : MAX_EXPR_DEPTH);
  return is_large ? too_large(parser, at) : expr;
}

static bool at_definition_of(const Parser *parser, char prefix) {
  const Lexer *lexer = &parser->lexer;
  return lexer->token.kind == TOKEN_WORD && word_number(lexer->token.text, prefix) >= 0 &&
         token_is(lexer->following, "=");
}

bool at_node_definition(const Parser *parser) { return at_definition_of(parser, 'e') || at_definition_of(parser, '$'); }

// Gives an Expr or a Scalar, as the name says.
static void *define_node(Parser *parser) {
  Token name = lexer_take(&parser->lexer);
  lexer_take(&parser->lexer);
  void *node = *name.text == 'e' ? (void *)parse_sum(parser) : (void *)parse_scalar(parser);
  if (node) map_put_named(&parser->context->scratch, &parser->nodes, name.text, node);
  return node;
}

bool parse_node_definition(Parser *parser) { return define_node(parser) != NULL; }

static void *look_up(Parser *parser, const Map *names, Token name) {
  void *found = map_get_named(names, name.text);
  if (!found) lexer_error(&parser->lexer, name, "`%.40s` is not defined", name.text);
  return found;
}

static Expr *parse_next_sum(Parser *parser) { return lexer_expect(&parser->lexer, ",") ? parse_sum(parser) : NULL; }

static Expr *parse_data(Parser *parser, Token name) {
  Scalar *data = parse_scalar(parser);
  Expr *extent = data ? parse_next_sum(parser) : NULL;
  if (!extent) return NULL;
  if (data->type == TYPE_I64) return expr_data(parser->context, data, extent);
  lexer_error(&parser->lexer, name, "data: expected i64, found %s", type_info[data->type].spelling);
  return NULL;
}

static Expr *parse_expr_arguments(Parser *parser, Token name) {
  if (token_is(name, "data")) return parse_data(parser, name);
  bool is_select = token_is(name, "select");
  Expr *first = is_select ? parse_condition(parser) : parse_sum(parser);
  Expr *second = first ? parse_next_sum(parser) : NULL;
  if (!second) return NULL;
  if (token_is(name, "and") || token_is(name, "xor"))
    return (token_is(name, "and") ? expr_and : expr_xor)(parser->context, first, second);
  if (!is_select) return (token_is(name, "min") ? expr_min : expr_max)(parser->context, first, second);
  Expr *third = parse_next_sum(parser);
  return third ? expr_select(parser->context, first, second, third) : NULL;
}

static Expr *parse_name(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Token name = lexer_take(lexer);
  if (is_expr_function(name.text)) {
    Expr *call = lexer_expect(lexer, "(") ? parse_expr_arguments(parser, name) : NULL;
    return call && lexer_expect(lexer, ")") ? call : NULL;
  }
  int variable = variable_number(name);
  if (variable >= 0) {
    if (!parser->variables[variable]) lexer_error(lexer, name, "variable %s is not in scope", name.text);
    return parser->variables[variable];
  }
  if (word_number(name.text, 'e') >= 0) return look_up(parser, &parser->nodes, name);
  if (parser->adds_symbols && !map_get_named(&parser->symbols, name.text)) {
    Expr *symbol = function_add_symbol(parser->context, parser->function, name.text);
    map_put_named(&parser->context->scratch, &parser->symbols, name.text, symbol);
  }
  return look_up(parser, &parser->symbols, name);
}

static Expr *parse_factor(Parser *parser);

static Expr *parse_bare_factor(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token.kind == TOKEN_WORD) return parse_name(parser);
  if (lexer_accept(lexer, "-")) {
    Expr *operand = parse_factor(parser);
    return operand ? expr_scale(parser->context, operand, -1) : NULL;
  }
  if (lexer_accept(lexer, "(")) {
    Expr *inner = at_definition_of(parser, 'e') ? define_node(parser) : parse_sum(parser);
    return inner && lexer_expect(lexer, ")") ? inner : NULL;
  }
  // 2^63 is allowed so that it can be negated.
  uint64_t value;
  if (!read_unsigned(lexer->token, 10, &value) || value > (uint64_t)INT64_MAX + 1) {
    lexer_expected(lexer, "an index expression");
    return NULL;
  }
  lexer_take(lexer);
  return expr_constant(parser->context, (int64_t)value);
}

static Expr *parse_factor(Parser *parser) {
  Token start = parser->lexer.token;
  if (!parser_descend(parser)) return NULL;
  Expr *factor = bounded(parser, start, parse_bare_factor(parser));
  parser->nesting--;
  return factor;
}

static int term_count(const Expr *expr) { return expr->kind == EXPR_SUM ? expr->count + (expr->value != 0) : 1; }

static Expr *parse_product(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Expr *left = parse_factor(parser);
  while (left && (token_is(lexer->token, "*") || token_is(lexer->token, "/") || token_is(lexer->token, "%"))) {
    Token sign = lexer_take(lexer);
    Expr *right = parse_factor(parser);
    if (!right) return NULL;
    if (term_count(left) * term_count(right) > MAX_TERMS) return too_large(parser, sign);
    Expr *(*build)(Context *, Expr *, Expr *) = *sign.text == '*'   ? expr_multiply
                                                : *sign.text == '/' ? expr_divide
                                                                    : expr_modulo;
    left = bounded(parser, sign, build(parser->context, left, right));
  }
  return left;
}

Expr *parse_sum(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Expr *left = parse_product(parser);
  while (left && (token_is(lexer->token, "+") || token_is(lexer->token, "-"))) {
    Token sign = lexer_take(lexer);
    Expr *right = parse_product(parser);
    if (!right) return NULL;
    left = bounded(parser, sign, (*sign.text == '+' ? expr_add : expr_subtract)(parser->context, left, right));
  }
  return left;
}

Expr *parse_condition(Parser *parser) {
  Expr *left = parse_sum(parser);
  Expr *right = left && lexer_expect(&parser->lexer, ">=") ? parse_sum(parser) : NULL;
  return right ? expr_subtract(parser->context, left, right) : NULL;
}

Value *parse_value(Parser *parser) {
  if (parser->lexer.token.kind == TOKEN_VALUE) return look_up(parser, &parser->values, lexer_take(&parser->lexer));
  lexer_expected(&parser->lexer, "a value");
  return NULL;
}

bool parse_access(Parser *parser, Store *access) {
  Lexer *lexer = &parser->lexer;
  Token start = lexer->token;
  *access = (Store){.target = parse_value(parser)};
  if (!access->target || !lexer_expect(lexer, "[")) return false;
  ExprList indices = {0};
  while (!token_is(lexer->token, "]") && !token_is(lexer->token, "if")) {
    Expr *index = indices.count ? parse_next_sum(parser) : parse_sum(parser);
    if (!index) return false;
    LIST_PUSH(&parser->context->arena, &indices, index);
  }
  int rank = access->target->shape.rank;
  if (indices.count != rank)
    return lexer_error(lexer, start, "expected %d indices for %.40s, found %d", rank, start.text, indices.count);
  access->indices = indices.items;
  if (lexer_accept(lexer, "if") && !(access->condition = parse_condition(parser))) return false;
  return lexer_expect(lexer, "]");
}

static bool find_type(Token token, ElementType *type) {
  for (*type = 0; *type < TYPE_COUNT; ++*type)
    if (token_is(token, type_info[*type].spelling)) return true;
  return false;
}

bool parse_type(Parser *parser, ElementType *type) {
  if (!find_type(parser->lexer.token, type)) return lexer_expected(&parser->lexer, "an element type");
  lexer_take(&parser->lexer);
  return true;
}

static bool read_float(Token token, ElementType type, bool is_negative, Bits *bits) {
  if (strncmp(token.text, "0x", 2) == 0)
    return !is_negative && read_unsigned(token, 16, bits) && *bits <= type_mask(type);
  char *end;
  double value = strtod(token.text, &end);
  *bits = bits_from_double(type, is_negative ? -value : value);
  if (token_is(token, "inf") || token_is(token, "nan")) return true;
  return token.kind == TOKEN_NUMBER && !*end && isfinite(bits_to_double(type, *bits));
}

static bool read_integer(Token token, ElementType type, bool is_negative, Bits *bits) {
  uint64_t magnitude;
  if (!read_unsigned(token, 10, &magnitude) || magnitude > (is_negative ? bits_lowest : bits_highest)(type))
    return false;
  *bits = bits_from_integer(type, (int64_t)(is_negative ? -magnitude : magnitude));
  return true;
}

bool parse_element(Parser *parser, ElementType type, Bits *bits) {
  Lexer *lexer = &parser->lexer;
  bool is_negative = lexer_accept(lexer, "-");
  if (!(type_is_float(type) ? read_float : read_integer)(lexer->token, type, is_negative, bits))
    return lexer_expected(lexer,
                          arena_format(&parser->context->scratch, "a number that fits %s", type_info[type].spelling));
  lexer_take(lexer);
  return true;
}

static bool parse_scalar_opcode(Parser *parser, ScalarOpcode *opcode) {
  for (*opcode = 0; *opcode < SCALAR_OPCODE_COUNT; ++*opcode) {
    bool is_call = scalar_info[*opcode].operand_count || *opcode == SCALAR_INDEX;
    if (is_call && lexer_accept(&parser->lexer, scalar_info[*opcode].spelling)) return true;
  }
  return lexer_expected(&parser->lexer, "a scalar");
}

// The `<f32>` of a conversion or the `<add>` of across_lanes.
static bool parse_parameter(Parser *parser, Scalar *call) {
  Lexer *lexer = &parser->lexer;
  if (call->opcode == SCALAR_CONVERT || call->opcode == SCALAR_BITCAST)
    return lexer_expect(lexer, "<") && parse_type(parser, &call->type) && lexer_expect(lexer, ">");
  if (call->opcode != SCALAR_ACROSS_LANES) return true;
  if (!lexer_expect(lexer, "<")) return false;
  for (call->bits = 0; call->bits < SCALAR_OPCODE_COUNT; call->bits++) {
    const ScalarInfo *combiner = &scalar_info[call->bits];
    if (combiner->traits & COMBINER && lexer_accept(lexer, combiner->spelling)) return lexer_expect(lexer, ">");
  }
  return lexer_expected(lexer, "a combiner");
}

static bool parse_operands(Parser *parser, Scalar *call) {
  Lexer *lexer = &parser->lexer;
  if (!lexer_expect(lexer, "(")) return false;
  if (call->opcode == SCALAR_INDEX && !(call->expr = parse_sum(parser))) return false;
  if (call->opcode == SCALAR_GUARD && !(call->expr = parse_condition(parser))) return false;
  for (int i = 0; i < scalar_operand_count(call); i++) {
    if ((i || call->expr) && !lexer_expect(lexer, ",")) return false;
    if (!(call->operands[i] = parse_scalar(parser))) return false;
  }
  return lexer_expect(lexer, ")");
}

static bool check_operands(Parser *parser, Token name, const Scalar *call) {
  int count = scalar_operand_count(call);
  ElementType type = call->operands[count - 1]->type;
  const char *spelling = type_info[type].spelling;
  for (int i = 0; i < count; i++) {
    ElementType expected = scalar_operand_type(call->opcode, i, type), found = call->operands[i]->type;
    if (found != expected) {
      return lexer_error(&parser->lexer, name, "%s: expected %s for operand %d, found %s", name.text,
                         type_info[expected].spelling, i, type_info[found].spelling);
    }
  }
  if (!scalar_accepts(call->opcode == SCALAR_ACROSS_LANES ? (ScalarOpcode)call->bits : call->opcode, type))
    return lexer_error(&parser->lexer, name, "%s does not accept %s", name.text, spelling);
  if (call->opcode == SCALAR_BITCAST && (call->type == TYPE_BOOL || type_bytes(call->type) != type_bytes(type)))
    return lexer_error(&parser->lexer, name, "cannot bitcast %s to %s", spelling, type_info[call->type].spelling);
  return true;
}

static Scalar *parse_call(Parser *parser) {
  Context *context = parser->context;
  Token name = parser->lexer.token;
  Scalar call = {0};
  if (!parse_scalar_opcode(parser, &call.opcode) || !parse_parameter(parser, &call) || !parse_operands(parser, &call))
    return NULL;
  if (call.opcode == SCALAR_INDEX) return scalar_index(context, call.expr);
  if (!check_operands(parser, name, &call)) return NULL;
  switch (call.opcode) {
    case SCALAR_GUARD: return scalar_guard(context, call.expr, call.operands[0], call.operands[1]);
    case SCALAR_ACROSS_LANES: return scalar_across_lanes(context, (ScalarOpcode)call.bits, call.operands[0]);
    case SCALAR_CONVERT:
    case SCALAR_BITCAST: break;
    default:
      call.type = scalar_info[call.opcode].traits & COMPARISON ? TYPE_BOOL
                                                               : call.operands[scalar_operand_count(&call) - 1]->type;
  }
  return scalar_apply(context, call.opcode, call.type, call.operands);
}

static Scalar *parse_constant(Parser *parser, ElementType type) {
  Lexer *lexer = &parser->lexer;
  Bits bits;
  lexer_take(lexer);
  bool is_valid = lexer_expect(lexer, "(") && parse_element(parser, type, &bits) && lexer_expect(lexer, ")");
  return is_valid ? scalar_bits(parser->context, type, bits) : NULL;
}

static Scalar *parse_bare_scalar(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Token start = lexer->token;
  if (start.kind == TOKEN_VALUE) {
    Store read;
    if (!parse_access(parser, &read)) return NULL;
    return scalar_masked_read(parser->context, read.target, read.indices, read.condition);
  }
  if (token_is(start, "(") && word_number(lexer->following.text, '$') >= 0) {
    lexer_take(lexer);
    Scalar *inner = at_definition_of(parser, '$') ? define_node(parser) : parse_scalar(parser);
    return inner && lexer_expect(lexer, ")") ? inner : NULL;
  }
  ElementType type;
  if (find_type(start, &type)) return parse_constant(parser, type);
  bool is_name = start.kind == TOKEN_WORD && (*start.text == '$' || word_number(start.text, 'a') >= 0);
  return is_name ? look_up(parser, &parser->nodes, lexer_take(lexer)) : parse_call(parser);
}

Scalar *parse_scalar(Parser *parser) {
  Token start = parser->lexer.token;
  if (!parser_descend(parser)) return NULL;
  Scalar *scalar = parse_bare_scalar(parser);
  parser->nesting--;
  if (!scalar || scalar->depth <= MAX_SCALAR_DEPTH) return scalar;
  lexer_error(&parser->lexer, start, "the scalar is more than %d operations deep", MAX_SCALAR_DEPTH);
  return NULL;
}
