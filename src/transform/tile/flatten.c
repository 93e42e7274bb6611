// Resolves every access to a base buffer and one offset, whose coefficients are its strides, and then puts each
// generic's loops in the form that fits those offsets: a loop that is divided is split, so that the offsets are affine,
// and loops that walk memory as one are merged.
#include "transform/common/contraction.h"
#include "transform/common/online_attention.h"
#include "transform/common/quotients.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

// Later passes add loops of their own.
enum { MAX_SPLIT_LOOPS = 16 };

typedef struct {
  Context *context;
  const Machine *machine;
  Map uses;
  Map flat;  // From each value.
} Flattener;

static Value *flatten_value(Flattener *flattener, const Value *value) {
  Context *context = flattener->context;
  Value *flat =
      value_create(context, value->type, &(Shape){1, {shape_element_count(context, &value->shape)}}, value->op);
  flat->name = value->name;
  map_put(&context->scratch, &flattener->flat, value, flat);
  return flat;
}

static Scalar *flatten_read(Rewriter *rewriter, Scalar *node) {
  if (!node->tensor) return node;
  Expr *offset = read_offset(rewriter->context, node);
  return scalar_masked_read(rewriter->context, map_get(rewriter->state, node->tensor), &offset, node->expr);
}

// The domain with `removed` loops from `loop` on replaced by `added` ones. The rewriter renumbers the other loops.
static Domain splice_loops(const Op *op, int loop, int removed, int added, Expr *const *extents, Rewriter *rewriter) {
  const Domain *old = &op->domain;
  Domain domain = {old->first,
                   old->parallel_count + (loop < old->parallel_count ? added - removed : 0),
                   old->count + added - removed,
                   {0}};
  for (int i = 0; i < added; i++) domain.extents[loop + i] = extents[i];
  for (int i = 0; i < old->count; i++) {
    if (i >= loop && i < loop + removed) continue;
    int moved = i < loop ? i : i + added - removed;
    domain.extents[moved] = old->extents[i];
    rewriter->variables[old->first + i] = domain_variable(rewriter->context, &domain, moved);
  }
  return domain;
}

typedef struct {
  Expr *condition;
  int inner;  // The variable that can pass the end.
} Overhang;

static Scalar *guard_overhanging_read(Rewriter *rewriter, Scalar *node) {
  const Overhang *overhang = rewriter->state;
  Context *context = rewriter->context;
  if (!node->tensor) return NULL;
  Expr *offset = rewrite_expr(rewriter, node->indices[0]);
  Scalar *read = scalar_read(context, node->tensor, &offset);
  if (!expr_uses(offset, overhang->inner) && read_is_in_range(context, node)) return read;
  return scalar_guard(context, overhang->condition, read, scalar_bits(context, node->type, 0));
}

static Op *split_loop(Context *context, const Op *op, int loop, Expr *size) {
  Expr *extent = op->domain.extents[loop];
  Rewriter rewriter = {.context = context};
  bool divides = expr_is(expr_modulo(context, extent, size), 0);
  Expr *count = divides ? expr_divide(context, extent, size) : expr_ceil_divide(context, extent, size);
  Domain domain = splice_loops(op, loop, 1, 2, (Expr *[]){count, size}, &rewriter);
  // An outer loop of at most one trip stays out of the position, so that the inner one alone decides the guards.
  Expr *outer = count->bounds.max > 1 ? domain_variable(context, &domain, loop) : expr_constant(context, 0);
  Expr *position = expr_add(context, expr_multiply(context, outer, size), domain_variable(context, &domain, loop + 1));
  rewriter.variables[domain.first + loop] = position;
  if (divides) return generic_over(op, &domain, &rewriter);
  Overhang overhang = {expr_condition_less(context, position, extent), domain.first + loop + 1};
  rewriter.before = guard_overhanging_read;
  rewriter.state = &overhang;
  Op *split = generic_over(op, &domain, &rewriter);
  Store *store = generic_store(split);
  store->condition = expr_condition_both(context, store->condition, overhang.condition);
  return split;
}

// The size to split a loop by, or NULL.
static Expr *choose_split(const Flattener *flattener, const Op *op, ExprList exprs, int loop) {
  Context *context = flattener->context;
  int variable = op->domain.first + loop;
  bool is_parallel = loop < op->domain.parallel_count;
  // An outer product finds its rows one at a time, and its panels by their quotient.
  if (is_parallel && match_outer_product(op, &(OuterProduct){0})) return NULL;
  // A selector that the last tile cuts short is unrolled whole, with a condition on its stores.
  const Expr *extent = op->domain.extents[loop];
  if (!expr_is_constant(extent) && extent->bounds.max > 1 && !generic_reduces(op) &&
      uses_loop(find_selector_loops(context, op), op, loop)) {
    return expr_constant(context, extent->bounds.max);
  }
  FOR_EACH (expr, exprs) {
    Expr *size = find_divisor(expr, variable);
    if (!size || size == op->domain.extents[loop]) continue;
    int lanes = machine_lanes(flattener->machine, generic_store(op)->target->type);
    // A contraction keeps its vectors whole across groups of channels.
    bool holds_groups = expr_is_constant(size) && lanes % size->value == 0 && is_contraction(op);
    if (loop == generic_vector_loop(op) && (size->bounds.max < lanes / 2 || holds_groups)) continue;
    bool is_selector =
        is_parallel && !generic_reduces(op) && expr_is_constant(size) && size->value <= MAX_SELECTOR_EXTENT;
    if (is_selector || expr_is(expr_modulo(context, op->domain.extents[loop], size), 0)) return size;
  }
  return NULL;
}

static bool continues_into_next(Context *context, const Op *op, ExprList exprs, int loop) {
  if (loop + 1 == op->domain.parallel_count || loop + 1 == op->domain.count) return false;
  int variable = op->domain.first + loop;
  FOR_EACH (expr, exprs) {
    Expr *outer = expr_stride(context, expr, variable), *inner = expr_stride(context, expr, variable + 1);
    if (!outer || !inner || outer != expr_multiply(context, inner, op->domain.extents[loop + 1])) return false;
  }
  return true;
}

// Removes `loop`, which is of extent 1 or continues into the next.
static Op *remove_loop(Context *context, const Op *op, int loop, bool merges) {
  Rewriter rewriter = {.context = context};
  Expr *extent = domain_size(context, &op->domain, loop, loop + 1 + merges);
  Domain domain = splice_loops(op, loop, 1 + merges, merges, &extent, &rewriter);
  rewriter.variables[domain.first + loop] = expr_constant(context, 0);
  if (merges) rewriter.variables[domain.first + loop + 1] = domain_variable(context, &domain, loop);
  return generic_over(op, &domain, &rewriter);
}

static Op *normalize_loops(const Flattener *flattener, Op *op) {
  Context *context = flattener->context;
  ExprList exprs = op_exprs(context, op);
  for (int loop = 0; op->opcode == OP_GENERIC && loop < op->domain.count && op->domain.count < MAX_SPLIT_LOOPS;
       loop++) {
    Expr *size = choose_split(flattener, op, exprs, loop);
    if (!size) continue;
    op = split_loop(context, op, loop--, size);
    exprs = op_exprs(context, op);
  }
  for (int loop = op->domain.count; loop-- > 0;) {
    bool is_unit = expr_is(op->domain.extents[loop], 1);
    if (!is_unit && !continues_into_next(context, op, exprs, loop)) continue;
    op = remove_loop(context, op, loop, !is_unit);
    exprs = op_exprs(context, op);
  }
  return op;
}

static Op *flatten_generic(Flattener *flattener, Op *op) {
  Context *context = flattener->context;
  op_rewrite(op, &(Rewriter){.context = context, .after = flatten_read, .state = &flattener->flat});
  for (Store *store = op->stores.items; store < op->stores.items + op->stores.count; store++) {
    Expr *offset = store_offset(context, store);
    store->indices = COPY_ARRAY(&context->arena, Expr *, &offset, 1);
    store->target = map_get(&flattener->flat, store->target);
  }
  // Attention is known by its two reduction loops.
  return match_online_attention(context, op, &(OnlineAttention){0}) ? op : normalize_loops(flattener, op);
}

static void flatten_block(Flattener *flattener, Block *block) {
  int kept = 0;
  FOR_EACH (op, *block) {
    const Uses *uses = op->opcode == OP_BUFFER ? map_get(&flattener->uses, op->result) : NULL;
    if (uses && !uses->is_pinned && !uses->writers.count && !uses->readers.count) continue;
    if (op->result) op->result = flatten_value(flattener, op->result);
    for (int i = 0; i < op->operands.count; i++)
      op->operands.items[i] = map_get(&flattener->flat, op->operands.items[i]);
    if (op->opcode == OP_FOR) {
      Rewriter rewriter = {.context = flattener->context, .after = flatten_read, .state = &flattener->flat};
      op->domain.extents[0] = rewrite_expr(&rewriter, op->domain.extents[0]);
    }
    flatten_block(flattener, &op->body);
    block->items[kept++] = op->stores.count ? flatten_generic(flattener, op) : op;
  }
  block->count = kept;
}

static void flatten(Context *context, Function *function, const Machine *machine) {
  Flattener flattener = {context, machine, find_uses(context, function), {0}};
  Port *inputs = function->inputs.items, *outputs = function->outputs.items;
  for (int i = 0; i < function->inputs.count; i++) inputs[i].value = flatten_value(&flattener, inputs[i].value);
  flatten_block(&flattener, &function->setup);
  flatten_block(&flattener, &function->body);
  for (int i = 0; i < function->outputs.count; i++) outputs[i].value = map_get(&flattener.flat, outputs[i].value);
}

const Pass flatten_pass = {"flatten", LEVEL_TILE, flatten};
