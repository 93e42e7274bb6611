#include "target/pim/lower/one_sample.h"

#include "transform/common/generic.h"

bool symbol_is_batch(const Function *function, const Expr *symbol) {
  bool is_first = false;
  FOR_EACH (input, function->inputs) {
    for (int i = 0; i < input.shape.rank; i++) {
      if (i > 0 && expr_mentions(input.shape.extents[i], symbol)) return false;
      is_first |= input.shape.extents[i] == symbol;
    }
  }
  return is_first;
}

typedef struct {
  Context *context;
  Expr *symbol, *one;
  Map values;  // From each old value to its new one. Reads are interned, so a value cannot change its shape.
} Fixer;

static Expr *fix_extent(const Fixer *fixer, Expr *extent) {
  return rewrite_expr(&(Rewriter){.context = fixer->context, .symbol = fixer->symbol, .symbol_value = fixer->one},
                      extent);
}

static Value *fix_value(Fixer *fixer, const Value *old) {
  Value *value = COPY_ARRAY(&fixer->context->arena, Value, old, 1);
  for (int i = 0; i < old->shape.rank; i++) value->shape.extents[i] = fix_extent(fixer, old->shape.extents[i]);
  map_put(&fixer->context->scratch, &fixer->values, old, value);
  return value;
}

static Scalar *read_fixed_value(Rewriter *rewriter, Scalar *node) {
  const Fixer *fixer = rewriter->state;
  if (node->opcode != SCALAR_READ) return NULL;
  Expr *indices[MAX_RANK];
  for (int i = 0; i < node->tensor->shape.rank; i++) indices[i] = rewrite_expr(rewriter, node->indices[i]);
  return scalar_masked_read(fixer->context, map_get(&fixer->values, node->tensor), indices,
                            node->expr ? rewrite_expr(rewriter, node->expr) : NULL);
}

static void fix_op(Fixer *fixer, Op *op) {
  Rewriter rewriter = {.context = fixer->context,
                       .symbol = fixer->symbol,
                       .symbol_value = fixer->one,
                       .before = read_fixed_value,
                       .state = fixer};
  for (int i = 0; i < op->domain.count; i++) {
    op->domain.extents[i] = fix_extent(fixer, op->domain.extents[i]);
    rewriter.variables[i] = domain_variable(fixer->context, &op->domain, i);
  }
  op_rewrite(op, &rewriter);
  if (op->expr) op->expr = fix_extent(fixer, op->expr);
  if (op->result) op->result = fix_value(fixer, op->result);
  if (op->opcode == OP_GENERIC) generic_store(op)->target = op->result;
  for (int i = 0; i < op->operands.count; i++) op->operands.items[i] = map_get(&fixer->values, op->operands.items[i]);
}

static void fix_ports(const Fixer *fixer, PortList ports) {
  for (Port *port = ports.items; port < ports.items + ports.count; port++) {
    port->value = map_get(&fixer->values, port->value);
    port->shape = port->value->shape;
  }
}

static void take_one_sample(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  // The lowering refuses what is left as it is.
  FOR_EACH (symbol, function->symbols) {
    if (!symbol_is_batch(function, symbol)) return;
  }
  FOR_EACH (op, function->body) {
    if (op->opcode == OP_UPDATE || op->opcode == OP_LOOP) return;
  }
  FOR_EACH (symbol, function->symbols) {
    Fixer fixer = {context, symbol, expr_constant(context, 1), {0}};
    FOR_EACH (input, function->inputs) fix_value(&fixer, input.value);
    FOR_EACH (op, function->body) fix_op(&fixer, op);
    fix_ports(&fixer, function->inputs);
    fix_ports(&fixer, function->outputs);
  }
  function->symbols.count = 0;
}

const Pass one_sample_pass = {"one-sample", LEVEL_GRAPH, take_one_sample};
