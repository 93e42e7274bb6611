// A second symbolic evaluator reads the elements of inputs from the facts. The first one never sees them, so what the
// function can compute at run time stays general.
#include "ops/specialize.h"

#include "ir/rewrite.h"
#include "ops/check.h"
#include "ops/sizes.h"

typedef struct Specializer {
  SymbolicEvaluator exact;  // First, so that it leads back here.
  const SymbolicEvaluator *general;
  Map input_numbers;  // From a value to an int.
  Map input_symbols;
  int64_t *sizes;  // Of those symbols, in the run.
  Map guarded;
  const char *wanted_input;  // The one that a request is for.
} Specializer;

bool specialize_request(Builder *builder, Guards *guards, const char *reason) {
  guards->lacks_facts = true;
  return REJECT(builder, "%s, so the model can only be compiled by a run", reason);
}

static Scalar *settle_element(Specializer *specializer, Value *value, int64_t offset);

static Expr *resolve_symbol(Specializer *specializer, Expr *symbol) {
  const char *input = map_get(&specializer->input_symbols, symbol);
  if (input && specializer->exact.guards->facts) return symbol;
  if (input) {
    specializer->wanted_input = input;
    return NULL;
  }
  Value *source = size_source(specializer->general, symbol);
  Scalar *bound = source ? settle_element(specializer, source, 0) : NULL;
  return bound ? scalar_as_expr(specializer->exact.context, bound) : NULL;
}

// The same over only the symbols of inputs, whose sizes the facts give; or NULL. `expr` is tractable.
static Expr *resolve(Specializer *specializer, Expr *expr) {
  if (expr->kind == EXPR_SYMBOL) return resolve_symbol(specializer, expr);
  if (expr_is_constant(expr)) return expr;
  if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_DATA) return NULL;
  Context *context = specializer->exact.context;
  Expr **operands = NEW_ARRAY(&context->scratch, Expr *, expr->count);
  for (int i = 0; i < expr->count; i++) {
    operands[i] = resolve(specializer, expr->operands[i]);
    if (!operands[i]) return NULL;
  }
  return expr_rebuild(context, expr, operands, NULL);
}

static void add_guard(Specializer *specializer, Expr *condition) {
  Arena *arena = &specializer->exact.context->arena;
  if (expr_is_constant(condition) || map_get(&specializer->guarded, condition)) return;
  map_put(arena, &specializer->guarded, condition, condition);
  LIST_PUSH(arena, &specializer->exact.guards->conditions, condition);
}

// Replaces `*expr` by what a guard can test.
static bool evaluate(Specializer *specializer, Expr **expr, int64_t *value) {
  *expr = extent_is_tractable(*expr) ? resolve(specializer, *expr) : NULL;
  if (*expr) *value = expr_evaluate(*expr, &(ExprBindings){.symbols = specializer->sizes});
  return *expr;
}

// These two give a constant, or NULL.
static Expr *settle_size(Specializer *specializer, Expr *size) {
  Context *context = specializer->exact.context;
  int64_t value;
  if (!evaluate(specializer, &size, &value)) return NULL;
  add_guard(specializer, expr_condition_equal(context, size, expr_constant(context, value)));
  return expr_constant(context, value);
}

static Expr *settle_condition(Specializer *specializer, Expr *condition) {
  Context *context = specializer->exact.context;
  if (expr_always_holds(context, condition)) return expr_constant(context, 0);
  if (expr_never_holds(context, condition)) return expr_constant(context, -1);
  int64_t value;
  if (!evaluate(specializer, &condition, &value)) return NULL;
  add_guard(specializer, value >= 0 ? condition : expr_condition_not(context, condition));
  return expr_constant(context, value >= 0 ? 0 : -1);
}

static Scalar *read_input(Specializer *specializer, Value *input, int number, Expr *const *indices) {
  Context *context = specializer->exact.context;
  Guards *guards = specializer->exact.guards;
  if (!guards->facts) {
    specializer->wanted_input = input->name;
    return NULL;
  }
  Expr *offset = settle_size(specializer, shape_linearize(context, &input->shape, indices));
  if (!offset) return NULL;
  // A read that a guard leaves unread may lie outside.
  Expr *count = shape_element_count(context, &input->shape);
  Expr *is_inside = settle_condition(specializer, expr_condition_less(context, offset, count));
  if (!is_inside) return NULL;
  if (offset->value < 0 || is_inside->value < 0) return scalar_bits(context, input->type, 0);
  Bits bits = fact_element(&guards->facts->items[number], input->type, offset->value);
  LIST_PUSH(&context->arena, &guards->elements, (ElementGuard){number, input->type, offset->value, bits});
  return scalar_bits(context, input->type, bits);
}

static Scalar *read_leaf(SymbolicEvaluator *exact, const Scalar *read) {
  Specializer *specializer = (Specializer *)exact;
  const int *number = map_get(&specializer->input_numbers, read->tensor);
  if (number) return read_input(specializer, read->tensor, *number, read->indices);
  if (!value_is(read->tensor, OP_CONSTANT)) return NULL;
  Expr *indices[MAX_RANK];
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    indices[i] = settle_size(specializer, read->indices[i]);
    if (!indices[i]) return NULL;
  }
  return scalar_read(exact->context, read->tensor, indices);
}

static Specializer *specializer_of(SymbolicEvaluator *evaluator) {
  if (evaluator->specializer) return evaluator->specializer;
  Arena *arena = &evaluator->context->arena;
  const Guards *guards = evaluator->guards;
  Specializer *specializer = evaluator->specializer = NEW(arena, Specializer);
  specializer->exact =
      (SymbolicEvaluator){.context = evaluator->context, .read_leaf = read_leaf, .guards = evaluator->guards};
  specializer->general = evaluator;
  specializer->sizes = NEW_ARRAY(arena, int64_t, guards->function->symbols.count);
  FOR_EACH (input, guards->function->inputs) {
    map_put(arena, &specializer->input_numbers, input.value, COPY_ARRAY(arena, int, &input_index, 1));
    for (int i = 0; i < input.shape.rank; i++) {
      const Expr *extent = input.shape.extents[i];
      if (extent->kind != EXPR_SYMBOL) continue;
      map_put(arena, &specializer->input_symbols, extent, (void *)input.name);
      if (guards->facts) specializer->sizes[extent->value] = guards->facts->items[input_index].extents[i];
    }
  }
  return specializer;
}

// Leaves a node as it is if its sizes cannot be settled.
static Scalar *settle_node(Rewriter *rewriter, Scalar *node) {
  Specializer *specializer = rewriter->state;
  if (node->opcode == SCALAR_INDEX) {
    Expr *size = settle_size(specializer, node->expr);
    return size ? scalar_index(rewriter->context, size) : node;
  }
  if (node->opcode != SCALAR_GUARD) return NULL;
  Expr *condition = settle_condition(specializer, node->expr);
  return condition ? rewrite_scalar(rewriter, node->operands[condition->value < 0]) : node;
}

static Scalar *settle_element(Specializer *specializer, Value *value, int64_t offset) {
  Context *context = specializer->exact.context;
  Scalar *element = symbolic_element(&specializer->exact, value, offset);
  if (!element) return NULL;
  Expr *condition = element->type == TYPE_BOOL ? scalar_as_condition(context, element) : NULL;
  if (condition) element = scalar_truth(context, condition);
  element = rewrite_scalar(&(Rewriter){.context = context, .before = settle_node, .state = specializer}, element);
  return element->opcode == SCALAR_CONSTANT ? element : NULL;
}

static bool report_unknown(Builder *builder, Specializer *specializer, const char *subject) {
  const char *input = specializer->wanted_input;
  if (input) {
    const char *reason = arena_format(&builder->context->scratch, "input \"%s\" decides %s", input, subject);
    return specialize_request(builder, specializer->exact.guards, reason);
  }
  return REJECT(builder,
                "expected %s to follow from constants, sizes and a few elements of the inputs, found a dependence on "
                "a loop or on a larger computation",
                subject);
}

Scalar *specialize_element(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Value *value,
                           int64_t offset) {
  Scalar *element = symbolic_element(evaluator, value, offset);
  if (element && element->opcode == SCALAR_CONSTANT) return element;
  Specializer *specializer = specializer_of(evaluator);
  element = settle_element(specializer, value, offset);
  if (!element) report_unknown(builder, specializer, subject);
  return element;
}

Expr *specialize_size(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Expr *size) {
  Expr *settled = expr_is_constant(size) ? size : settle_size(specializer_of(evaluator), size);
  if (!settled) report_unknown(builder, evaluator->specializer, subject);
  return settled;
}

bool specialize_condition(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Expr *condition,
                          bool *holds) {
  Expr *settled = settle_condition(specializer_of(evaluator), condition);
  *holds = settled && settled->value >= 0;
  return settled || report_unknown(builder, evaluator->specializer, subject);
}

bool specialize_can_decide(SymbolicEvaluator *evaluator, Expr *condition) {
  return settle_condition(specializer_of(evaluator), condition);
}

bool specialize_assume(Builder *builder, SymbolicEvaluator *evaluator, Expr *condition) {
  Context *context = builder->context;
  if (expr_always_holds(context, condition)) return true;
  if (condition->is_late || expr_never_holds(context, condition)) return false;
  Specializer *specializer = specializer_of(evaluator);
  if (evaluator->guards->facts) {
    Expr *settled = settle_condition(specializer, condition);
    return settled && settled->value >= 0;
  }
  add_guard(specializer, condition);
  return build_require(builder, condition, "expected the sizes that the model was compiled for");
}

bool specialize_hope(Builder *builder, Guards *guards, const Shape *shape, Scalar *holds) {
  if (guards->is_wary) return false;
  guards->is_hopeful = true;
  // Only a stand-alone model shows this.
  check_elements(builder, shape, holds,
                 "expected the usual data that the model was compiled for; this run needs another variant, so run the "
                 "model's source with tegula");
  return true;
}
