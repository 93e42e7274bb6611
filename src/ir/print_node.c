// Each node is spelled once, from the spellings of its operands. One that is long, or shared and not tiny, gets a name,
// so the text is linear in the size of the DAG. Operands that the IR orders by creation are printed in an order that
// depends on structure alone: outer variables first, then by a structural hash.
#include "ir/print_node.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/integers.h"
#include "support/text.h"

// The longest spellings, in characters, that go without a name.
enum { LONGEST_OPERAND = 72, LONGEST_SHARED_EXPR = 40, LONGEST_SHARED_SCALAR = 20 };

typedef enum { BINDS_AS_SUM, BINDS_AS_PRODUCT, BINDS_AS_ATOM } Binding;

typedef struct {
  uint64_t hash;
  int use_count;
  const char *text;
  Binding binding;
} Spelling;

typedef struct {
  const Expr *expr;
  int64_t coefficient;
  int64_t modulus;  // If not 0, the term is `coefficient * (expr % modulus)`.
  uint64_t hash;
} Term;

typedef LIST(Term) TermList;

static Spelling *spelling_of(Printer *printer, const void *node) {
  Spelling *spelling = map_get(&printer->nodes.spellings, node);
  if (!spelling) map_put(printer->arena, &printer->nodes.spellings, node, spelling = NEW(printer->arena, Spelling));
  return spelling;
}

static uint64_t hash_used_scalar(Printer *printer, const Scalar *scalar);

static uint64_t hash_used_expr(Printer *printer, const Expr *expr) {
  if (!expr) return 0;
  Spelling *spelling = spelling_of(printer, expr);
  if (spelling->use_count++) return spelling->hash;
  bool is_ordered = expr->kind == EXPR_DIVIDE || expr->kind == EXPR_SELECT;
  uint64_t hash = hash_combine(hash_combine(0, expr->kind + 1), (uint64_t)expr->value);
  for (int i = 0; i < expr->count && expr->kind != EXPR_VARIABLE; i++) {
    int64_t role = expr->kind == EXPR_SUM ? expr->coefficients[i] : is_ordered ? i : 0;
    hash += hash_combine(hash_used_expr(printer, expr->operands[i]), (uint64_t)role);
  }
  if (expr->data) hash += hash_used_scalar(printer, expr->data);
  return spelling->hash = hash_combine(hash, 0);
}

static uint64_t hash_used_scalar(Printer *printer, const Scalar *scalar) {
  Spelling *spelling = spelling_of(printer, scalar);
  if (spelling->use_count++) return spelling->hash;
  uint64_t hash = hash_combine(hash_combine(0, (scalar->opcode + 1) * TYPE_COUNT + scalar->type), scalar->bits);
  hash = hash_combine(hash, hash_used_expr(printer, scalar->expr));
  for (int i = 0; i < scalar_operand_count(scalar); i++)
    hash = hash_combine(hash, hash_used_scalar(printer, scalar->operands[i]));
  if (scalar->tensor) {
    const int *number = map_get(&printer->value_numbers, scalar->tensor);
    hash = hash_combine(hash, number ? (uint64_t)*number + 1 : 0);
    for (int i = 0; i < scalar->tensor->shape.rank; i++)
      hash = hash_combine(hash, hash_used_expr(printer, scalar->indices[i]));
  }
  return spelling->hash = hash;
}

void count_scalar_use(Printer *printer, const Scalar *scalar) { (void)hash_used_scalar(printer, scalar); }
void count_expr_use(Printer *printer, const Expr *expr) { (void)hash_used_expr(printer, expr); }

// Returns what to write at this use; later uses find the name in `spelling`.
static Spelling name_if_longer(Printer *printer, Spelling *spelling, size_t limit, const char *prefix) {
  if (strlen(spelling->text) <= limit) return *spelling;
  const char *name = arena_format(printer->arena, "%s%d", prefix, printer->nodes.named_count++);
  const char *definition = arena_format(printer->arena, "%s = %s", name, spelling->text);
  spelling->text = name;
  spelling->binding = BINDS_AS_ATOM;
  if (!printer->nodes.definitions)
    return (Spelling){.text = arena_format(printer->arena, "(%s)", definition), .binding = BINDS_AS_ATOM};
  LIST_PUSH(printer->arena, printer->nodes.definitions, definition);
  return *spelling;
}

static void compose_expr(Printer *printer, const Expr *expr, Spelling *spelling);
static const char *compose_scalar(Printer *printer, const Scalar *scalar);

static const char *use_expr(Printer *printer, const Expr *expr, size_t longest_unshared, Binding needed) {
  Spelling *spelling = spelling_of(printer, expr);
  if (!spelling->use_count) count_expr_use(printer, expr);
  if (!spelling->text) compose_expr(printer, expr, spelling);
  size_t limit = spelling->use_count > 1 ? LONGEST_SHARED_EXPR : longest_unshared;
  Spelling use = name_if_longer(printer, spelling, limit, "e");
  return use.binding >= needed ? use.text : arena_format(printer->arena, "(%s)", use.text);
}

static const char *use_scalar(Printer *printer, const Scalar *scalar, size_t longest_unshared) {
  Spelling *spelling = spelling_of(printer, scalar);
  if (!spelling->text) spelling->text = compose_scalar(printer, scalar);
  bool is_shared = spelling->use_count > 1 && scalar->opcode != SCALAR_CONSTANT;
  return name_if_longer(printer, spelling, is_shared ? LONGEST_SHARED_SCALAR : longest_unshared, "$").text;
}

const char *spell_expr(Printer *printer, const Expr *expr) { return use_expr(printer, expr, SIZE_MAX, BINDS_AS_SUM); }
const char *spell_scalar(Printer *printer, const Scalar *scalar) { return use_scalar(printer, scalar, SIZE_MAX); }

static const char *spell_operand(Printer *printer, const Expr *operand, Binding needed) {
  return use_expr(printer, operand, LONGEST_OPERAND, needed);
}

static int outermost_variable(const Expr *expr) {
  return expr->variables ? lowest_bit(expr->variables) : MAX_VARIABLES + expr_is_constant(expr);
}

static int compare_terms(const void *left_term, const void *right_term) {
  const Term *left = left_term, *right = right_term;
  int order = outermost_variable(left->expr) - outermost_variable(right->expr);
  if (!order) order = (left->modulus != 0) - (right->modulus != 0);
  if (!order) order = (int)left->expr->kind - (int)right->expr->kind;
  return order ? order : (left->hash > right->hash) - (left->hash < right->hash);
}

static TermList sorted_operands(Printer *printer, const Expr *expr) {
  TermList terms = {.items = NEW_ARRAY(printer->arena, Term, expr->count), .count = expr->count};
  for (int i = 0; i < expr->count; i++) {
    terms.items[i] = (Term){.expr = expr->operands[i],
                            .coefficient = expr->kind == EXPR_SUM ? expr->coefficients[i] : 1,
                            .hash = spelling_of(printer, expr->operands[i])->hash};
  }
  qsort(terms.items, (size_t)terms.count, sizeof(Term), compare_terms);
  return terms;
}

static Term *find_multiple(TermList terms, const Expr *expr, int64_t coefficient, int64_t factor) {
  int64_t product;
  if (__builtin_mul_overflow(coefficient, factor, &product)) return NULL;
  for (Term *term = terms.items; term < terms.items + terms.count; term++)
    if (term->expr == expr && !term->modulus && term->coefficient == product) return term;
  return NULL;
}

// k * x - k * n * (x / n) -> k * (x % n), where `quotient` is the second term. The terms of x get coefficient 0.
static void recognize_modulo(TermList terms, Term *quotient, int64_t *constant) {
  if (quotient->modulus || quotient->expr->kind != EXPR_DIVIDE) return;
  Expr *const *dividend = &quotient->expr->operands[0];
  const Expr *divisor = quotient->expr->operands[1];
  if (!expr_is_constant(divisor) || divisor->value < 2) return;
  if (!quotient->coefficient || quotient->coefficient % divisor->value) return;

  bool is_sum = (*dividend)->kind == EXPR_SUM;
  int count = is_sum ? (*dividend)->count : 1;
  Expr *const *parts = is_sum ? (*dividend)->operands : dividend;
  const int64_t one = 1, *coefficients = is_sum ? (*dividend)->coefficients : &one;
  int64_t factor = -(quotient->coefficient / divisor->value), rest;
  if (__builtin_mul_overflow(factor, is_sum ? (*dividend)->value : 0, &rest)) return;
  if (__builtin_sub_overflow(*constant, rest, &rest)) return;
  for (int i = 0; i < count; i++)
    if (!find_multiple(terms, parts[i], coefficients[i], factor)) return;

  for (int i = 0; i < count; i++) find_multiple(terms, parts[i], coefficients[i], factor)->coefficient = 0;
  *constant = rest;
  *quotient = (Term){.expr = *dividend, .coefficient = factor, .modulus = divisor->value};
}

// Appends the sign that goes before a term, and returns the term's magnitude.
static uint64_t append_sign(Text *text, int64_t coefficient) {
  const char *sign = text->length ? (coefficient < 0 ? " - " : " + ") : (coefficient < 0 ? "-" : "");
  text_append(text, sign, strlen(sign));
  return coefficient < 0 ? -(uint64_t)coefficient : (uint64_t)coefficient;
}

static void append_term(Printer *printer, Text *text, Term term) {
  bool follows_minus = !text->length && term.coefficient < 0;
  uint64_t magnitude = append_sign(text, term.coefficient);
  if (magnitude != 1) text_print(text, "%" PRIu64 "*", magnitude);
  bool is_scaled = magnitude != 1 || follows_minus;
  if (term.modulus) {
    const char *dividend = spell_operand(printer, term.expr, BINDS_AS_ATOM);
    text_print(text, is_scaled ? "(%s %% %" PRId64 ")" : "%s %% %" PRId64, dividend, term.modulus);
  } else {
    bool encloses = is_scaled && term.expr->kind == EXPR_DIVIDE;
    text_print(text, "%s", spell_operand(printer, term.expr, encloses ? BINDS_AS_ATOM : BINDS_AS_PRODUCT));
  }
}

static const char *compose_sum(Printer *printer, const Expr *sum) {
  TermList terms = sorted_operands(printer, sum);
  int64_t constant = sum->value;
  for (int i = 0; i < terms.count; i++) recognize_modulo(terms, &terms.items[i], &constant);
  Text text = {.arena = printer->arena};
  FOR_EACH (term, terms) {
    if (!term.coefficient) continue;
    if (!text.length && term.coefficient < 0 && constant > 0) {
      text_print(&text, "%" PRId64, constant);
      constant = 0;
    }
    append_term(printer, &text, term);
  }
  if (constant) text_print(&text, "%" PRIu64, append_sign(&text, constant));
  return text_string(&text);
}

static const char *join_operands(Printer *printer, const Expr *expr, const char *separator, Binding needed) {
  Text text = {.arena = printer->arena};
  TermList terms = sorted_operands(printer, expr);
  FOR_EACH (term, terms)
    text_print(&text, "%s%s", term_index ? separator : "", spell_operand(printer, term.expr, needed));
  return text_string(&text);
}

const char *spell_variable(Printer *printer, int number) {
  return number == LANE_VARIABLE ? "lane" : arena_format(printer->arena, "d%d", number);
}

// A variable that disagrees with its loop is a bug, which the text must not hide.
static const char *compose_variable(Printer *printer, const Expr *variable) {
  const char *name = spell_variable(printer, (int)variable->value);
  const Expr *declared = printer->extents[variable->value], *extent = variable->operands[0];
  if (!declared || declared == extent) return name;
  return arena_format(printer->arena, "(%s < %s)", name, spell_operand(printer, extent, BINDS_AS_SUM));
}

static const char *compose_symbol(Printer *printer, const Expr *symbol) {
  if (printer->names_all_symbols || map_get(&printer->named_symbols, symbol)) return symbol->name;
  if (!printer->renumbers_symbols) return arena_format(printer->arena, "s%" PRId64, symbol->value);
  char *spelling = map_get(&printer->symbol_spellings, symbol);
  if (spelling) return spelling;
  spelling = arena_format(printer->arena, "s%d", printer->symbols.count);
  map_put(printer->arena, &printer->symbol_spellings, symbol, spelling);
  LIST_PUSH(printer->arena, &printer->symbols, (Expr *)symbol);
  return spelling;
}

static void compose_expr(Printer *printer, const Expr *expr, Spelling *spelling) {
  Arena *arena = printer->arena;
  const char *text = NULL, *first, *second;
  switch (expr->kind) {
    case EXPR_CONSTANT: text = arena_format(arena, "%" PRId64, expr->value); break;
    case EXPR_SYMBOL: text = compose_symbol(printer, expr); break;
    case EXPR_VARIABLE: text = compose_variable(printer, expr); break;
    case EXPR_SUM: text = compose_sum(printer, expr); break;
    case EXPR_PRODUCT: text = join_operands(printer, expr, "*", BINDS_AS_ATOM); break;
    case EXPR_MIN: text = arena_format(arena, "min(%s)", join_operands(printer, expr, ", ", BINDS_AS_SUM)); break;
    case EXPR_MAX: text = arena_format(arena, "max(%s)", join_operands(printer, expr, ", ", BINDS_AS_SUM)); break;
    case EXPR_AND: text = arena_format(arena, "and(%s)", join_operands(printer, expr, ", ", BINDS_AS_SUM)); break;
    case EXPR_XOR: text = arena_format(arena, "xor(%s)", join_operands(printer, expr, ", ", BINDS_AS_SUM)); break;
    case EXPR_DIVIDE:
      first = spell_operand(printer, expr->operands[0], BINDS_AS_ATOM);
      text = arena_format(arena, "%s/%s", first, spell_operand(printer, expr->operands[1], BINDS_AS_ATOM));
      break;
    case EXPR_SELECT:
      first = spell_condition(printer, expr->operands[0]);
      second = spell_operand(printer, expr->operands[1], BINDS_AS_SUM);
      text = arena_format(arena, "select(%s, %s, %s)", first, second,
                          spell_operand(printer, expr->operands[2], BINDS_AS_SUM));
      break;
    case EXPR_DATA:
      first = use_scalar(printer, expr->data, LONGEST_OPERAND);
      text = arena_format(arena, "data(%s, %s)", first, spell_operand(printer, expr->operands[0], BINDS_AS_SUM));
      break;
  }
  spelling->text = text;
  spelling->binding = expr->kind == EXPR_SUM                                    ? BINDS_AS_SUM
                      : expr->kind == EXPR_PRODUCT || expr->kind == EXPR_DIVIDE ? BINDS_AS_PRODUCT
                                                                                : BINDS_AS_ATOM;
}

const char *spell_condition(Printer *printer, const Expr *condition) {
  return arena_format(printer->arena, "%s >= 0", spell_operand(printer, condition, BINDS_AS_SUM));
}

const char *spell_value(Printer *printer, Value *value) {
  int *number = map_get(&printer->value_numbers, value);
  if (!number) {
    number = COPY_ARRAY(printer->arena, int, &printer->values.count, 1);
    map_put(printer->arena, &printer->value_numbers, value, number);
    LIST_PUSH(printer->arena, &printer->values, value);
  }
  return arena_format(printer->arena, "%%%d", *number);
}

const char *spell_access(Printer *printer, Value *tensor, Expr *const *indices, const Expr *condition) {
  Text text = {.arena = printer->arena};
  text_print(&text, "%s[", spell_value(printer, tensor));
  for (int i = 0; i < tensor->shape.rank; i++)
    text_print(&text, "%s%s", i ? ", " : "", spell_expr(printer, indices[i]));
  if (condition) text_print(&text, "%sif %s", tensor->shape.rank ? " " : "", spell_condition(printer, condition));
  text_append(&text, "]", 1);
  return text_string(&text);
}

const char *spell_element(Printer *printer, ElementType type, Bits bits) {
  if (type_is_signed(type)) return arena_format(printer->arena, "%" PRId64, bits_to_integer(type, bits));
  if (!type_is_float(type)) return arena_format(printer->arena, "%" PRIu64, bits);
  double value = bits_to_double(type, bits);
  if (isnan(value)) return arena_format(printer->arena, "0x%" PRIx64, bits);
  // %g drops trailing zeros, so starting at its default of six digits misses nothing shorter that matters.
  for (int digits = 6;; digits++) {
    const char *text = arena_format(printer->arena, "%.*g", digits, value);
    if (digits == DBL_DECIMAL_DIG || bits_from_double(type, strtod(text, NULL)) == bits) return text;
  }
}

static const char *compose_call(Printer *printer, const Scalar *scalar) {
  Text text = {.arena = printer->arena};
  text_print(&text, "%s", scalar_info[scalar->opcode].spelling);
  if (scalar->opcode == SCALAR_ACROSS_LANES) text_print(&text, "<%s>", scalar_info[scalar->bits].spelling);
  if (scalar->opcode == SCALAR_CONVERT || scalar->opcode == SCALAR_BITCAST)
    text_print(&text, "<%s>", type_info[scalar->type].spelling);
  text_append(&text, "(", 1);
  if (scalar->opcode == SCALAR_INDEX) text_print(&text, "%s", spell_expr(printer, scalar->expr));
  if (scalar->opcode == SCALAR_GUARD) text_print(&text, "%s, ", spell_condition(printer, scalar->expr));
  for (int i = 0; i < scalar_operand_count(scalar); i++)
    text_print(&text, "%s%s", i ? ", " : "", use_scalar(printer, scalar->operands[i], LONGEST_OPERAND));
  text_append(&text, ")", 1);
  return text_string(&text);
}

static const char *compose_scalar(Printer *printer, const Scalar *scalar) {
  switch (scalar->opcode) {
    case SCALAR_CONSTANT:
      return arena_format(printer->arena, "%s(%s)", type_info[scalar->type].spelling,
                          spell_element(printer, scalar->type, scalar->bits));
    case SCALAR_ACCUMULATOR: return arena_format(printer->arena, "a%" PRIu64, scalar->bits);
    case SCALAR_READ: return spell_access(printer, scalar->tensor, scalar->indices, scalar->expr);
    default: return compose_call(printer, scalar);
  }
}
