// Chooses the order of every tensor's dimensions, for the whole graph in one forward sweep.
//
// A contraction puts last the dimension along which its weights vary, so that its vectors are whole rows of packed
// weights; for a convolution that is the channels. Every other op follows its largest operand. A reordered op leaves a
// transposing view in its place, which its readers compose, so a copy remains only where a caller sees the tensor.
#include <math.h>

#include "ops/reduction.h"
#include "support/integers.h"
#include "transform/arrange/gathers.h"
#include "transform/common/cost.h"
#include "transform/common/online_attention.h"
#include "transform/common/outline.h"
#include "transform/common/resident.h"
#include "transform/common/uses.h"
#include "transform/common/views.h"
#include "transform/passes.h"

// The generic's loops, outermost first.
typedef struct {
  int loops[MAX_LOOPS];
} Order;

static Scalar *largest_read(Context *context, const Op *op, ScalarList reads) {
  Scalar *largest = NULL;
  double largest_size = 0;
  FOR_EACH (read, reads) {
    // Among equals, a computed tensor has the layout that was chosen for a reason.
    double size = read->is_dynamic ? 2 * (double)outlined_size(op, read) + (read->tensor->op != NULL) : 0;
    if (size > largest_size && !read_offset(context, read)->has_data) {
      largest = read;
      largest_size = size;
    }
  }
  return largest;
}

// The parallel loop along which the read is contiguous, or -1.
static int contiguous_loop(Context *context, const Op *op, const Scalar *read) {
  Expr *offset = read_offset(context, read);
  int loop = op->domain.parallel_count - 1;
  while (loop >= 0 && (offset->has_data || typical_stride(context, offset, loop) != 1)) loop--;
  return loop;
}

// The largest read; but the pieces of a concatenation vote with their sizes, since those that lose are transposed.
static Scalar *leading_read(Context *context, const Op *op) {
  ScalarList reads = op_reads(context, op), winners = {0};
  if (!op_is_concatenation(op)) return largest_read(context, op, reads);
  int64_t votes[MAX_LOOPS + 1] = {0};
  int best = -1, *loops = NEW_ARRAY(&context->scratch, int, reads.count);
  FOR_EACH (read, reads) {
    int loop = loops[read_index] = contiguous_loop(context, op, read);
    int64_t size = loop >= 0 && read->is_dynamic ? typical_size(context, read->tensor) : 0;
    // A computed tensor has the layout that was chosen for a reason.
    votes[loop + 1] = saturating_add(votes[loop + 1], read->tensor->op ? saturating_multiply(size, 2) : size);
    if (votes[loop + 1] > votes[best + 1]) best = loop;
  }
  FOR_EACH (read, reads) {
    if (best < 0 || loops[read_index] == best) LIST_PUSH(&context->scratch, &winners, read);
  }
  return largest_read(context, op, winners);
}

// Sorts the loops in [first, end) that `read` follows by falling stride. The others keep their places.
static void follow_read(Context *context, const Scalar *read, int first, int end, Order *order) {
  if (!read) return;
  int64_t strides[MAX_LOOPS];
  Expr *offset = read_offset(context, read);
  for (int loop = first; loop < end; loop++) strides[loop] = typical_stride(context, offset, loop);
  for (int i = first; i < end; i++) {
    for (int j = i + 1; j < end; j++) {
      int outer = order->loops[i], inner = order->loops[j];
      if (!strides[outer] || strides[inner] <= strides[outer]) continue;
      order->loops[i] = inner;
      order->loops[j] = outer;
    }
  }
}

// Whether the operand meets its elements more than once, as the windows of a convolution do.
static bool is_windowed(Context *context, const Op *op, Scalar *operand) {
  const Scalar *read = largest_read(context, op, scalar_reads(context, operand));
  return read && outlined_size(op, read) > typical_size(context, read->tensor);
}

// Which operand is best laid out for the contraction, or -1 if neither stands out.
static int weights_operand(Context *context, const Op *op, Scalar *const operands[2]) {
  if (operands[0]->is_dynamic != operands[1]->is_dynamic) return operands[0]->is_dynamic;
  bool left_is_windowed = is_windowed(context, op, operands[0]);
  if (left_is_windowed != is_windowed(context, op, operands[1])) return left_is_windowed;
  return find_resident_operand(context, op, operands);
}

// The longest parallel loop among `candidates`, or -1.
static int longest_loop(const Op *op, VariableSet candidates) {
  int longest = -1;
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (!uses_loop(candidates, op, loop)) continue;
    if (longest < 0 || expr_estimate(op->domain.extents[loop]) >= expr_estimate(op->domain.extents[longest]))
      longest = loop;
  }
  return longest;
}

static void move_to_end(Order *order, int end, int loop) {
  int kept = 0;
  for (int i = 0; i < end; i++) {
    if (order->loops[i] != loop) order->loops[kept++] = order->loops[i];
  }
  order->loops[kept] = loop;
}

static int last_loop(const Op *op, const Order *order) {
  int place = op->domain.parallel_count - 1;
  while (place > 0 && expr_is(op->domain.extents[order->loops[place]], 1)) place--;
  return place < 0 ? -1 : order->loops[place];
}

// Rows, then the other loops that the weights follow, then the vector loop.
static void order_around_weights(const Op *op, const Scalar *weights, const Scalar *data, Order *order) {
  int vector = longest_loop(op, weights->variables & ~data->variables);
  if (vector < 0) vector = longest_loop(op, weights->variables);
  if (vector < 0 || vector == last_loop(op, order)) return;
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (uses_loop(weights->variables, op, loop)) move_to_end(order, op->domain.parallel_count, loop);
  }
  move_to_end(order, op->domain.parallel_count, vector);
}

// The elements under `root` that would have to be transposed if the loop ran across the lanes.
static double misplaced_elements(Context *context, const Op *op, Scalar *root, int loop) {
  double elements = 0;
  ScalarList reads = scalar_reads(context, root);
  FOR_EACH (read, reads) {
    if (read->is_dynamic && typical_stride(context, read_offset(context, read), loop) > 1)
      elements += (double)outlined_size(op, read);
  }
  return elements;
}

// Between two computed operands, weighs the shape of the register tiles against the transpositions around them.
static void order_by_cost(Context *context, const Machine *machine, const Op *op, Scalar *const operands[2],
                          Order *order) {
  const Domain *domain = &op->domain;
  int wanted = last_loop(op, order), best = -1, lanes = machine_lanes(machine, operands[0]->type);
  double best_cycles = INFINITY, results = (double)expr_estimate(generic_result_count(context, op));
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    if (!uses_loop(operands[0]->variables ^ operands[1]->variables, op, loop)) continue;
    OuterProduct product = {.columns = operands[uses_loop(operands[1]->variables, op, loop)]};
    Expr *rows = outer_product_row_count(context, op, &product);
    int64_t width = max_of(expr_estimate(domain->extents[loop]), 1),
            panel = choose_panel(machine, operands[0]->type, rows, domain->extents[loop]);
    double steps = (double)outlined_size(op, product.columns) / (double)width * (double)ceil_divide(width, panel);
    double moved = misplaced_elements(context, op, product.columns, loop) +
                   3 * misplaced_elements(context, op, generic_store(op)->value, loop);
    double cycles = steps * register_tile_cycles(machine, expr_estimate(rows), (int)(panel / lanes)) +
                    (moved + (loop == wanted ? 0 : results)) * TRANSPOSE_CYCLES / lanes;
    if (cycles < best_cycles) {
      best = loop;
      best_cycles = cycles;
    }
  }
  if (best >= 0 && best != wanted) move_to_end(order, domain->parallel_count, best);
}

// If a result is only transposed for a caller to see, the order of that transposition.
static void follow_view(Context *context, const Op *op, const Uses *uses, Order *order) {
  if (uses->is_pinned || uses->readers.count != 1 || !op_is_view(uses->readers.items[0])) return;
  const Op *view = uses->readers.items[0];
  const Scalar *read = generic_store(view)->value;
  for (int place = 0; read->tensor && place < view->domain.count; place++) {
    for (int loop = 0; loop < op->domain.parallel_count; loop++) {
      if (read->indices[loop] == domain_variable(context, &view->domain, place))
        move_to_end(order, op->domain.parallel_count, loop);
    }
  }
}

static Order choose_order(Context *context, const Machine *machine, const Op *op, const Uses *uses) {
  const Domain *domain = &op->domain;
  Order order;
  for (int loop = 0; loop < MAX_LOOPS; loop++) order.loops[loop] = loop;
  OnlineAttention attention;
  if (match_online_attention(context, op, &attention)) {
    const Scalar *query = uses->is_pinned ? NULL : largest_plain_read(context, attention.query);
    follow_read(context, query, 0, domain->parallel_count, &order);
    return order;
  }
  Scalar *operands[2];
  if (!match_contraction(op, operands)) {
    int row = gather_row_loop(context, op);
    if (row >= 0 && !(uses->is_pinned && gather_enlarges(context, op))) {
      move_to_end(&order, domain->parallel_count, row);
    } else if (!uses->is_pinned || generic_reduces(op)) {
      follow_read(context, leading_read(context, op), 0, domain->parallel_count, &order);
    }
    return order;
  }
  follow_view(context, op, uses, &order);
  int weights = weights_operand(context, op, operands);
  if (weights >= 0) {
    order_around_weights(op, operands[weights], operands[!weights], &order);
  } else {
    order_by_cost(context, machine, op, operands, &order);
    weights = last_loop(op, &order) < 0 || uses_loop(operands[1]->variables, op, last_loop(op, &order));
  }
  if (expr_estimate(generic_step_count(context, op)) > MAX_SHORT_SUM) {
    const Scalar *data = largest_read(context, op, scalar_reads(context, operands[!weights]));
    follow_read(context, data, domain->parallel_count, domain->count, &order);
  }
  return order;
}

typedef struct {
  const Machine *machine;
  Map uses;
} Chooser;

static void reorder(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  inline_views(context, op);
  if (op_is_view(op)) return;
  const Chooser *chooser = state;
  Order order = choose_order(context, chooser->machine, op, map_get(&chooser->uses, op->result));
  Domain domain = op->domain;
  Rewriter rewriter = {.context = context};
  Expr *indices[MAX_LOOPS];
  bool moves = false;
  for (int i = 0; i < domain.count; i++) {
    int loop = order.loops[i];
    domain.extents[i] = op->domain.extents[loop];
    rewriter.variables[loop] = domain_variable(context, &domain, i);
    indices[i] = domain_variable(context, &op->domain, loop);
    moves |= loop != i;
  }
  if (moves) generic_become(op, scalar_read(context, build_generic_over(builder, op, &domain, &rewriter), indices));
}

static void choose_layouts(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, reorder, &(Chooser){machine, find_uses(context, function)});
  simplify_pass.run(context, function, machine);
}

const Pass choose_layouts_pass = {"choose-layouts", LEVEL_GRAPH, choose_layouts};
