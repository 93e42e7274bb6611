// A recurrence's product gives all of one gate and then all of the next, though each unit of the state needs a column
// of every gate. This orders the columns by tiles of units instead, so that `tile-steps` can give a core all the work
// for some units:
//
//   product[row, gate * units + size * tile + i] -> product[row, tile, gate * size + i]

#include "support/integers.h"
#include "transform/common/cost.h"
#include "transform/common/dead_ops.h"
#include "transform/common/outline.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

enum { MAX_GATES = 8, MAX_TILE_VECTORS = 4 };

typedef struct {
  const Machine *machine;
  Map uses;
} Interleaver;

typedef struct {
  const Op *product;
  Value *interleaved;
  int64_t units, size;
} Gates;

// The length of the readers' vector loops if each reads whole gates along it, and otherwise 0.
static int64_t count_units(Context *context, const Op *product, Block readers) {
  int column = product->domain.parallel_count - 1;
  const Expr *units = NULL;
  FOR_EACH (reader, readers) {
    int loop = generic_vector_loop(reader);
    if (reader->opcode != OP_GENERIC || loop < 0 || (units && units != reader->domain.extents[loop])) return 0;
    units = reader->domain.extents[loop];
    ScalarList reads = op_reads(context, reader);
    FOR_EACH (read, reads) {
      if (read->tensor != product->result) continue;
      const Expr *first =
          expr_subtract(context, read->indices[column], domain_variable(context, &reader->domain, loop));
      if (!expr_is_constant(units) || !units->value || !expr_is_constant(first) || first->value % units->value ||
          read->expr || !read_is_in_range(context, read))
        return 0;
    }
  }
  return units ? units->value : 0;
}

// The longest that leaves the busiest core no more than any other would.
static int64_t choose_size(const Machine *machine, int64_t units) {
  int64_t lanes = machine_lanes(machine, TYPE_F32), best = lanes, least = INT64_MAX;
  for (int64_t size = MAX_TILE_VECTORS * lanes; size >= lanes; size /= 2) {
    int64_t busiest = ceil_divide(ceil_divide(units, size), machine->cores) * size;
    if (busiest >= least) continue;
    best = size;
    least = busiest;
  }
  return best;
}

static Value *build_interleaved(Builder *builder, const Gates *gates, const OuterProduct *product) {
  Context *context = builder->context;
  const Domain *old = &gates->product->domain;
  int column = product->vector_loop;
  Domain domain = {.parallel_count = old->parallel_count + 1, .count = old->count + 1};
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < old->count; loop++) {
    int moved = loop + (loop > column);
    domain.extents[moved] = old->extents[loop];
    rewriter.variables[loop] = domain_variable(context, &domain, moved);
  }
  domain.extents[column] = expr_constant(context, ceil_divide(gates->units, gates->size));
  domain.extents[column + 1] = expr_constant(context, old->extents[column]->value / gates->units * gates->size);
  Expr *size = expr_constant(context, gates->size), *place = domain_variable(context, &domain, column + 1);
  Expr *unit = expr_add(context, expr_multiply(context, domain_variable(context, &domain, column), size),
                        expr_modulo(context, place, size));
  rewriter.variables[column] =
      expr_add(context, expr_scale(context, expr_divide(context, place, size), gates->units), unit);
  Scalar *zero = scalar_bits(context, product->columns->type, 0), *sum = scalar_accumulator(context, zero->type, 0);
  Scalar *columns = scalar_guard(context, expr_condition_less(context, unit, expr_constant(context, gates->units)),
                                 rewrite_scalar(&rewriter, product->columns), zero);
  // `pack-operands` would leave weights that are an input where they are.
  if (columns->is_dynamic) columns = outline(builder, &(Op){.domain = domain}, columns, 0);
  return build_accumulation(builder, &domain, zero,
                            scalar_fma(context, rewrite_scalar(&rewriter, product->rows), columns, sum));
}

// The product's epilogue moves to its readers.
static Scalar *read_interleaved(Rewriter *rewriter, Scalar *read) {
  const Gates *gates = rewriter->state;
  Context *context = rewriter->context;
  if (read->tensor != gates->product->result) return read;
  int column = read->tensor->shape.rank - 1;
  Expr *indices[MAX_RANK], *units = expr_constant(context, gates->units), *size = expr_constant(context, gates->size);
  for (int i = 0; i < column; i++) indices[i] = read->indices[i];
  Expr *gate = expr_divide(context, read->indices[column], units),
       *unit = expr_modulo(context, read->indices[column], units);
  indices[column] = expr_divide(context, unit, size);
  indices[column + 1] = expr_add(context, expr_multiply(context, gate, size), expr_modulo(context, unit, size));
  return scalar_replace(context, generic_value_at(context, gates->product, read->indices),
                        scalar_accumulator(context, gates->interleaved->type, 0),
                        scalar_read(context, gates->interleaved, indices));
}

static bool has_fixed_weights(const Interleaver *interleaver, const Block *body, const Scalar *columns) {
  if (!columns->is_dynamic) return true;
  if (!columns->tensor || columns->depth) return false;
  for (int i = 0; i < columns->tensor->shape.rank; i++) {
    if (columns->indices[i]->is_late) return false;
  }
  const Uses *uses = map_get(&interleaver->uses, columns->tensor);
  return !columns->tensor->op || (uses && uses->block != body);
}

static void interleave(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Interleaver *interleaver = state;
  const Uses *uses = map_get(&interleaver->uses, op->result);
  OuterProduct product;
  if (builder->block == &builder->function->body || !uses || uses->is_pinned || !match_outer_product(op, &product))
    return;
  const Domain *domain = &op->domain;
  const Expr *columns = domain->extents[product.vector_loop];
  if (product.vector_loop != domain->parallel_count - 1 || domain->count >= MAX_RANK - 1 ||
      !expr_is_constant(columns) || !generic_starts_at_f32_zero(op) ||
      !has_fixed_weights(interleaver, builder->block, product.columns))
    return;
  Gates gates = {.product = op, .units = count_units(context, op, uses->readers)};
  if (!gates.units) return;
  int64_t count = columns->value / gates.units;
  CostModel model = cost_model(context, interleaver->machine, op);
  if (count < 2 || count > MAX_GATES || count * gates.units != columns->value ||
      cost_total_cycles(&model) < PARALLEL_CYCLES)
    return;
  gates.size = choose_size(interleaver->machine, gates.units);
  gates.interleaved = build_interleaved(builder, &gates, &product);
  FOR_EACH (reader, uses->readers)
    op_rewrite(reader, &(Rewriter){.context = context, .after = read_interleaved, .state = &gates});
}

static void interleave_gates(Context *context, Function *function, const Machine *machine) {
  bool has_loop = false;
  FOR_EACH (op, function->body) has_loop |= op->opcode == OP_LOOP;
  if (!has_loop) return;
  visit_generics(context, function, interleave, &(Interleaver){machine, find_uses(context, function)});
  remove_dead_ops(context, function);
}

const Pass interleave_gates_pass = {"interleave-gates", LEVEL_GRAPH, interleave_gates};
