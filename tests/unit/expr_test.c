// Index expressions, by form and by value: random trees are simplified, then compared with their plain evaluation.
#include <inttypes.h>

#include "support/integers.h"
#include "support/ir_fixture.h"

enum { VARIABLE_COUNT = 3, SYMBOL_COUNT = 2, NODE_COUNT = 14, POINT_COUNT = 48, TRIAL_COUNT = 4000 };

typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, CEIL_DIVIDE, MODULO, MIN, MAX, SELECT, SCALE, OFFSET, KIND_COUNT } Kind;

// An expression with what it must be at each point. It is undefined where some divisor within it is not positive.
typedef struct {
  Expr *expr;
  int64_t values[POINT_COUNT];
  bool is_undefined[POINT_COUNT];
} Sample;

typedef struct {
  Context *context;
  uint64_t seed;
  Function *function;
  Expr *extents[VARIABLE_COUNT];
  int64_t symbols[POINT_COUNT][SYMBOL_COUNT], variables[POINT_COUNT][VARIABLE_COUNT];
  Sample samples[SYMBOL_COUNT + VARIABLE_COUNT + NODE_COUNT];
  int sample_count;
} Trial;

static Function *function_with_symbols(Context *context) {
  Function *function = function_create(context);
  function_add_symbol(context, function, "m");
  function_add_symbol(context, function, "n");
  return function;
}

static int64_t value_at(const Trial *trial, const Expr *expr, int point) {
  return expr_evaluate(expr, &(ExprBindings){.symbols = trial->symbols[point], .variables = trial->variables[point]});
}

static void add_leaf(Trial *trial, Expr *leaf) {
  Sample *sample = &trial->samples[trial->sample_count++];
  sample->expr = leaf;
  for (int point = 0; point < POINT_COUNT; point++) sample->values[point] = value_at(trial, leaf, point);
}

// Constant, symbolic, or a tile's tail. Each is positive while the symbols are.
static Expr *random_extent(Trial *trial, int variable, bool is_symbolic) {
  Context *context = trial->context;
  Expr *constant = expr_constant(context, random_between(&trial->seed, 1, 12));
  Expr *symbol = trial->function->symbols.items[random_between(&trial->seed, 0, SYMBOL_COUNT - 1)];
  switch (random_between(&trial->seed, 0, is_symbolic ? 5 : 1)) {
    case 0: return constant;
    case 1:
      if (variable == 0) return constant;
      Expr *outer = expr_variable(context, variable - 1, trial->extents[variable - 1]);
      return expr_min(context, constant, expr_subtract(context, trial->extents[variable - 1], outer));
    case 2: return expr_multiply(context, symbol, constant);
    case 3: return expr_ceil_divide(context, symbol, constant);
    default: return symbol;
  }
}

static void begin_trial(Trial *trial, bool is_symbolic) {
  trial->function = function_with_symbols(trial->context);
  for (int point = 0; point < POINT_COUNT; point++)
    for (int i = 0; i < SYMBOL_COUNT; i++) trial->symbols[point][i] = random_between(&trial->seed, 1, 9);
  for (int i = 0; i < VARIABLE_COUNT; i++) {
    trial->extents[i] = random_extent(trial, i, is_symbolic);
    for (int point = 0; point < POINT_COUNT; point++) {
      int64_t last = value_at(trial, trial->extents[i], point) - 1, place = random_between(&trial->seed, 0, 3);
      trial->variables[point][i] = place == 0 ? 0 : place == 1 ? last : random_between(&trial->seed, 0, last);
    }
    add_leaf(trial, expr_variable(trial->context, i, trial->extents[i]));
  }
  for (int i = 0; is_symbolic && i < SYMBOL_COUNT; i++) add_leaf(trial, trial->function->symbols.items[i]);
}

static int64_t plain_value(Kind kind, int64_t a, int64_t b, int64_t c) {
  switch (kind) {
    case ADD:
    case OFFSET: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY:
    case SCALE: return a * b;
    case DIVIDE: return floor_divide(a, b);
    case CEIL_DIVIDE: return ceil_divide(a, b);
    case MODULO: return (a % b + b) % b;
    case MIN: return min_of(a, b);
    case MAX: return max_of(a, b);
    default: return a >= 0 ? b : c;
  }
}

static const Sample *random_sample(Trial *trial) {
  return &trial->samples[random_between(&trial->seed, 0, trial->sample_count - 1)];
}

static const Sample *add_random_node(Trial *trial) {
  static Expr *(*const constructors[])(Context *, Expr *, Expr *) = {
      expr_add, expr_subtract, expr_multiply, expr_divide,   expr_ceil_divide, expr_modulo,
      expr_min, expr_max,      NULL,          expr_multiply, expr_add};
  Kind kind = (Kind)random_between(&trial->seed, 0, KIND_COUNT - 1);
  bool divides = kind == DIVIDE || kind == CEIL_DIVIDE || kind == MODULO;
  const Sample *a = random_sample(trial), *b = random_sample(trial), *c = random_sample(trial);
  Sample constant = {.expr = expr_constant(trial->context, random_between(&trial->seed, divides ? 1 : -8, 12))};
  for (int point = 0; point < POINT_COUNT; point++) constant.values[point] = constant.expr->value;
  if (kind == SCALE || kind == OFFSET || (divides && random_between(&trial->seed, 0, 2))) b = &constant;
  if (kind != SELECT) c = &constant;

  Sample *node = &trial->samples[trial->sample_count++];
  node->expr = kind == SELECT ? expr_select(trial->context, a->expr, b->expr, c->expr)
                              : constructors[kind](trial->context, a->expr, b->expr);
  for (int point = 0; point < POINT_COUNT; point++) {
    bool is_huge = max_of(a->values[point], -a->values[point]) > INT32_MAX ||
                   max_of(b->values[point], -b->values[point]) > INT32_MAX;
    node->is_undefined[point] = a->is_undefined[point] || b->is_undefined[point] || c->is_undefined[point] || is_huge ||
                                (divides && b->values[point] < 1);
    if (!node->is_undefined[point])
      node->values[point] = plain_value(kind, a->values[point], b->values[point], c->values[point]);
  }
  return node;
}

static const char *trial_text(const Trial *trial, const Expr *expr) {
  Context *context = trial->context;
  return arena_format(&context->arena, "(d0 < %s, d1 < %s, d2 < %s): %s", expr_text(context, trial->extents[0]),
                      expr_text(context, trial->extents[1]), expr_text(context, trial->extents[2]),
                      expr_text(context, expr));
}

static void expect_values(const Trial *trial, const Sample *sample, Expr *expr, Context *context) {
  bool always = expr_always_holds(context, expr), never = expr_never_holds(context, expr);
  for (int point = 0; point < POINT_COUNT; point++) {
    int64_t expected = sample->values[point], found = value_at(trial, expr, point);
    const char *problem = found != expected                                            ? "has the wrong value"
                          : expected < expr->bounds.min || expected > expr->bounds.max ? "leaves its bounds"
                          : (always && expected < 0) || (never && expected >= 0)       ? "has the wrong sign proven"
                                                                                       : NULL;
    if (!problem || sample->is_undefined[point]) continue;
    const int64_t *variables = trial->variables[point], *symbols = trial->symbols[point];
    fail_msg("%s %s: expected %" PRId64 " at (%" PRId64 ", %" PRId64 ", %" PRId64 "), m = %" PRId64 ", n = %" PRId64,
             trial_text(trial, expr), problem, expected, variables[0], variables[1], variables[2], symbols[0],
             symbols[1]);
  }
}

static void run_trials(Context *context, bool is_symbolic, void (*check)(const Trial *, const Sample *)) {
  for (uint64_t number = 0; number < TRIAL_COUNT; number++) {
    Trial trial = {.context = context, .seed = number << 32};
    begin_trial(&trial, is_symbolic);
    for (int i = 0; i < NODE_COUNT; i++) check(&trial, add_random_node(&trial));
    context_release(context);
  }
}

static void check_value(const Trial *trial, const Sample *sample) {
  expect_values(trial, sample, sample->expr, trial->context);
}

static void simplifying_keeps_values_over_static_extents(void **state) { run_trials(*state, false, check_value); }
static void simplifying_keeps_values_over_symbolic_extents(void **state) { run_trials(*state, true, check_value); }

// Another context creates the nodes in another order.
static void check_text(const Trial *trial, const Sample *sample) {
  Context other = {0};
  Expr *parsed = must_parse_expr(&other, function_with_symbols(&other), trial_text(trial, sample->expr));
  expect_values(trial, sample, parsed, &other);
  assert_string_equal(expr_text(&other, parsed), expr_text(&other, sample->expr));
  context_release(&other);
}

static void expressions_survive_printing_and_parsing(void **state) {
  run_trials(*state, false, check_text);
  run_trials(*state, true, check_text);
}

static void expect_form(Context *context, const char *text, const char *simplified) {
  Expr *expr = must_parse_expr(context, function_with_symbols(context), text);
  assert_string_equal(expr_text(context, expr), simplified);
}

static void modulo_is_dropped_only_when_the_dividend_cannot_wrap(void **state) {
  expect_form(*state, "(d0 < 8): d0 % 8", "d0");
  expect_form(*state, "(d0 < 9): d0 % 8", "d0 % 8");
  expect_form(*state, "(d0 < 8): (d0 - 1) % 8", "(d0 + 7) % 8");
  expect_form(*state, "(d0 < m, d1 < n): (n*d0 + d1) % n", "d1");
}

static void quotients_cancel_and_merge(void **state) {
  expect_form(*state, "(d0 < m, d1 < n): (n*d0 + d1)/n", "d0");
  expect_form(*state, "(d0 < 9, d1 < 4): (4*d0 + d1)/12", "d0/3");
  expect_form(*state, "(d0 < 9, d1 < 5): (4*d0 + d1)/12", "(4*d0 + d1)/12");
  expect_form(*state, "(d0 < n): d0/2/3", "d0/6");
}

static void ranges_decide_minima_and_selections(void **state) {
  expect_form(*state, "(d0 < n): min(d0, n - 1)", "d0");
  expect_form(*state, "(d0 < n): min(d0, n - 2)", "min(d0, n - 2)");
  expect_form(*state, "(): min(9223372036854775807, m*n - 2)", "n*m - 2");
  expect_form(*state, "(d0 < (n + 3)/4, d1 < min(4, n - 4*d0)): select(n - 1 >= 4*d0 + d1, 1, 2)", "1");
  expect_form(*state, "(d0 < (n + 3)/4, d1 < 4): select(n - 1 >= 4*d0 + d1, 1, 2)",
              "select(-4*d0 - d1 + n - 1 >= 0, 1, 2)");
}

// Groups `factors` into dimensions at random.
static Shape random_shape(Context *context, uint64_t *seed, int count, Expr *const *factors) {
  Shape shape = {0};
  for (int i = 0; i < count; i++) {
    if (i == 0 || random_between(seed, 0, 1)) shape.extents[shape.rank++] = expr_constant(context, 1);
    shape.extents[shape.rank - 1] = expr_multiply(context, shape.extents[shape.rank - 1], factors[i]);
  }
  return shape;
}

static void reshaping_back_to_the_first_shape_cancels(void **state) {
  enum { FACTOR_COUNT = 5, CHAIN_COUNT = 2000 };
  Context *context = *state;
  for (uint64_t number = 0; number < CHAIN_COUNT; number++) {
    uint64_t seed = number << 32;
    Function *function = function_with_symbols(context);
    Expr *factors[FACTOR_COUNT];
    for (int i = 0; i < FACTOR_COUNT; i++) {
      int64_t choice = random_between(&seed, number % 2 ? -SYMBOL_COUNT : 0, 6);
      factors[i] = choice < 0 ? function->symbols.items[-choice - 1] : expr_constant(context, choice + 1);
    }
    Shape first = random_shape(context, &seed, FACTOR_COUNT, factors), shape = first;
    Expr **variables = shape_variables(context, &first), **indices = variables;
    for (int remaining = 3; remaining-- > 0;) {
      Shape next = remaining ? random_shape(context, &seed, FACTOR_COUNT, factors) : first;
      indices = shape_delinearize(context, &next, shape_linearize(context, &shape, indices));
      shape = next;
    }
    for (int i = 0; i < first.rank; i++)
      assert_string_equal(expr_text(context, indices[i]), expr_text(context, variables[i]));
    context_release(context);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(simplifying_keeps_values_over_static_extents),
      IR_TEST(simplifying_keeps_values_over_symbolic_extents),
      IR_TEST(expressions_survive_printing_and_parsing),
      IR_TEST(modulo_is_dropped_only_when_the_dividend_cannot_wrap),
      IR_TEST(quotients_cancel_and_merge),
      IR_TEST(ranges_decide_minima_and_selections),
      IR_TEST(reshaping_back_to_the_first_shape_cancels),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
