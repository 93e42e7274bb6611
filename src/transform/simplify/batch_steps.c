// Takes out of a counted loop the products that follow its counter but nothing that it carries, such as a recurrent
// net's projections of its inputs. All the trips become the rows of one product, which reads the weights once and
// which threads share without meeting at every step.
#include "support/integers.h"
#include "transform/common/contraction.h"
#include "transform/common/views.h"
#include "transform/passes.h"

enum {
  MOST_GROWTH = 16,  // Of the stacked result over the sequence that it is computed from.
  ENOUGH_ROWS = 96,  // A product with this many has nothing to gain.
};

// What is known of an op of the body that needs nothing carried.
typedef struct {
  int64_t sequence_size;  // The elements of the largest tensor with a slice for each trip that it comes from.
  bool follows_counter, leaves;
} Independent;

typedef struct {
  Context *context;
  const Op *loop;
  Map inside;       // The ops of the loop so far, and the loop itself.
  Map independent;  // From some of those.
} Analysis;

static bool mentions(int count, Expr *const *exprs, const Expr *symbol) {
  for (int i = 0; i < count; i++) {
    if (expr_mentions(exprs[i], symbol)) return true;
  }
  return false;
}

static Independent *independence_of(const Analysis *analysis, const Value *tensor) {
  return tensor->op ? map_get(&analysis->independent, tensor->op) : NULL;
}

static int64_t sequence_size(const Analysis *analysis, const Scalar *read) {
  const Independent *source = independence_of(analysis, read->tensor);
  if (source && source->follows_counter) return source->sequence_size;
  const Shape *shape = &read->tensor->shape;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->extents[i] == analysis->loop->expr && expr_mentions(read->indices[i], analysis->loop->counter))
      return typical_size(analysis->context, read->tensor);
  }
  return 0;
}

static bool is_independent(const Analysis *analysis, const Op *op, Independent *found) {
  Context *context = analysis->context;
  const Expr *counter = analysis->loop->counter;
  if (!op->result || op->domain.parallel_count == MAX_RANK || op->domain.count == MAX_LOOPS ||
      mentions(op->domain.count, op->domain.extents, counter))
    return false;
  ExprList exprs = op_exprs(context, op);
  *found = (Independent){.follows_counter = mentions(exprs.count, exprs.items, counter)};
  ScalarList reads = op_reads(context, op);
  bool is_in_range = true;
  FOR_EACH (read, reads) {
    const Independent *source = independence_of(analysis, read->tensor);
    is_in_range &= read_is_in_range(context, read);
    if (!source && read->tensor->op && map_get(&analysis->inside, read->tensor->op)) return false;
    found->follows_counter |= source && source->follows_counter;
    found->sequence_size = max_of(found->sequence_size, sequence_size(analysis, read));
  }
  return found->follows_counter || is_in_range;  // The others will run even if there is no trip.
}

// Whether just one operand changes from trip to trip, and it has few rows.
static bool gains_by_batching(const Analysis *analysis, const Op *op) {
  Context *context = analysis->context;
  Scalar *operands[2];
  if (!match_contraction(op, operands)) return false;
  int64_t sizes[2] = {0};
  for (int i = 0; i < 2; i++) {
    ScalarList reads = scalar_reads(context, operands[i]);
    FOR_EACH (read, reads) sizes[i] = max_of(sizes[i], sequence_size(analysis, read));
  }
  if (!sizes[0] == !sizes[1]) return false;
  Expr *rows = outer_product_row_count(context, op, &(OuterProduct){.columns = operands[sizes[0] > 0]});
  int64_t stacked = saturating_multiply(expr_estimate(analysis->loop->expr), typical_size(context, op->result));
  return expr_estimate(rows) < ENOUGH_ROWS && stacked / MOST_GROWTH <= max_of(sizes[0], sizes[1]);
}

// A bias or an activation goes with its product, whose epilogue it will be.
static bool follows_leaving_op(const Analysis *analysis, const Op *op) {
  ScalarList reads = generic_reduces(op) || op_is_view(op) ? (ScalarList){0} : op_reads(analysis->context, op);
  FOR_EACH (read, reads) {
    const Independent *source = independence_of(analysis, read->tensor);
    if (source && source->leaves && shape_equal(&read->tensor->shape, &op->result->shape)) return true;
  }
  return false;
}

// A check may be what keeps later reads in range, and other ops bind symbols.
static bool can_be_passed(Context *context, const Op *loop, const Op *op) {
  if (op->opcode != OP_REQUIRE || loop->expr->kind != EXPR_SYMBOL)
    return op->opcode == OP_GENERIC || op->opcode == OP_CONSTANT || op->opcode == OP_UPDATE;
  Expr *some_trips = expr_offset(context, expr_variable(context, 0, expr_constant(context, MAX_EXTENT)), 1);
  Rewriter rewriter = {.context = context, .symbol = loop->expr, .symbol_value = some_trips};
  return expr_always_holds(context, rewrite_expr(&rewriter, op->expr));
}

static void find_leaving_ops(Analysis *analysis, Block ops) {
  Context *context = analysis->context;
  map_put(&context->scratch, &analysis->inside, analysis->loop, analysis);
  FOR_EACH (op, ops) {
    if (!can_be_passed(context, analysis->loop, op)) break;
    map_put(&context->scratch, &analysis->inside, op, analysis);
    Independent found;
    if (!is_independent(analysis, op, &found)) continue;
    found.leaves = gains_by_batching(analysis, op) || follows_leaving_op(analysis, op);
    map_put(&context->scratch, &analysis->independent, op, COPY_ARRAY(&context->scratch, Independent, &found, 1));
  }
  for (int i = ops.count; i-- > 0;) {
    const Independent *found = map_get(&analysis->independent, ops.items[i]);
    ScalarList reads = found && found->leaves ? op_reads(context, ops.items[i]) : (ScalarList){0};
    FOR_EACH (read, reads) {
      Independent *source = independence_of(analysis, read->tensor);
      if (source) source->leaves = true;
    }
  }
}

// Builds the op for all the trips, and leaves it a view of one.
static void stack_trips(Builder *before, const Op *loop, Op *op) {
  Context *context = before->context;
  inline_views(context, op);
  Domain domain = {
      .parallel_count = op->domain.parallel_count + 1, .count = op->domain.count + 1, .extents = {loop->expr}};
  Rewriter rewriter = {
      .context = context, .symbol = loop->counter, .symbol_value = domain_variable(context, &domain, 0)};
  Expr *indices[MAX_LOOPS] = {loop->counter};
  for (int i = 0; i < op->domain.count; i++) {
    domain.extents[i + 1] = op->domain.extents[i];
    rewriter.variables[i] = domain_variable(context, &domain, i + 1);
    indices[i + 1] = domain_variable(context, &op->domain, i);
  }
  before->location = op->location;
  generic_become(op, scalar_read(context, build_generic_over(before, op, &domain, &rewriter), indices));
}

static bool batch_loop(Builder *before, Op *loop) {
  Context *context = before->context;
  Analysis analysis = {.context = context, .loop = loop};
  Block ops;
  rebuild_block(context, before->function, &loop->body, &ops);
  find_leaving_ops(&analysis, ops);
  bool changes = false;
  FOR_EACH (op, ops) {
    const Independent *found = map_get(&analysis.independent, op);
    bool leaves = found && found->leaves;
    if (leaves && found->follows_counter) stack_trips(before, loop, op);
    LIST_PUSH(&context->arena, leaves && !found->follows_counter ? before->block : &loop->body, op);
    changes |= leaves;
  }
  return changes;
}

static bool batch_block(Context *context, Function *function, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  bool changes = false;
  FOR_EACH (op, ops) {
    if (op->opcode == OP_LOOP) changes |= batch_block(context, function, &op->body);
    if (op->opcode == OP_LOOP && !op->is_conditional && !op->sizes.count && op->expr->bounds.max > 1)
      changes |= batch_loop(&builder, op);
    LIST_PUSH(&context->arena, block, op);
  }
  return changes;
}

static void batch_steps(Context *context, Function *function, const Machine *machine) {
  if (batch_block(context, function, &function->body)) simplify_pass.run(context, function, machine);
}

const Pass batch_steps_pass = {"batch-steps", LEVEL_GRAPH, batch_steps};
