#include "transform/common/contraction.h"

#include <math.h>

#include "support/integers.h"
#include "transform/common/quotients.h"

enum {
  MAX_TILE_ROWS = 14,
  FMA_LATENCY = 4,
  VECTORS_WORTH_ONE_IDLE = 40,  // Less waste than that does not repay the time to compile another tile.
  // What an unknown number of rows or columns is taken to be: large, and a multiple of every tile.
  MANY = 13440,
};

// A last panel that is narrower takes more code, and makes tasks unequal.
#define RAGGED_COST 1.02

static int max_tile_vectors(const Machine *machine) { return machine->vector_registers / 4; }

bool match_contraction(const Op *generic, Scalar *operands[2]) {
  if (generic->accumulators.count != 1) return false;
  Scalar *update = generic->accumulators.items[0].update;
  bool adds_products = update->opcode == SCALAR_FMA || update->opcode == SCALAR_FMA_PAIRS ||
                       update->opcode == SCALAR_FMA_QUADS || update->opcode == SCALAR_FMA_SIGNED ||
                       update->opcode == SCALAR_FMA_BF16 || update->opcode == SCALAR_FMA_HALVES;
  if (!adds_products || update->operands[2]->opcode != SCALAR_ACCUMULATOR) return false;
  operands[0] = update->operands[0];
  operands[1] = update->operands[1];
  return !operands[0]->has_accumulator && !operands[1]->has_accumulator;
}

bool match_weighted_sum(const Op *generic, Scalar **data, Scalar **weights) {
  Scalar *operands[2];
  if (!match_contraction(generic, operands) || operands[0]->is_dynamic == operands[1]->is_dynamic) return false;
  *data = operands[operands[1]->is_dynamic];
  *weights = operands[operands[0]->is_dynamic];
  return true;
}

ScalarOpcode generic_combiner(const Op *generic) {
  if (is_contraction(generic)) return SCALAR_ADD;
  return generic_combined_term(generic) ? generic->accumulators.items[0].update->opcode : SCALAR_CONSTANT;
}

int64_t contraction_products(const Op *contraction) {
  const Scalar *update = contraction->accumulators.items[0].update;
  if (update->opcode == SCALAR_FMA_QUADS || update->opcode == SCALAR_FMA_SIGNED) return 4;
  return update->opcode == SCALAR_FMA_BF16 || update->opcode == SCALAR_FMA_HALVES ||
                 update->operands[1]->opcode == SCALAR_WIDEN_BYTES
             ? 2
             : 1;
}

bool match_outer_product(const Op *generic, OuterProduct *product) {
  Scalar *operands[2];
  int loop = generic_vector_loop(generic);
  if (loop < 0 || !match_contraction(generic, operands)) return false;
  bool follows = uses_loop(operands[1]->variables, generic, loop);
  *product = (OuterProduct){operands[!follows], operands[follows], loop};
  return uses_loop(operands[0]->variables, generic, loop) != follows;
}

Role outer_product_role(const Op *op, const OuterProduct *product, int loop) {
  if (expr_is(op->domain.extents[loop], 1)) return ROLE_BATCH;
  if (!uses_loop(product->columns->variables, op, loop)) return ROLE_ROW;
  return uses_loop(product->rows->variables, op, loop) ? ROLE_BATCH : ROLE_COLUMN;
}

Scalar *largest_plain_read(Context *context, Scalar *operand) {
  if (operand->tensor && !operand->depth) return operand;
  Scalar *largest = NULL;
  ScalarList reads = scalar_reads(context, operand);
  FOR_EACH (read, reads) {
    if (!read->depth && (!largest || typical_size(context, read->tensor) > typical_size(context, largest->tensor)))
      largest = read;
  }
  return largest;
}

void set_contraction_operands(Context *context, Op *generic, Scalar *left, Scalar *right) {
  Scalar **update = &generic->accumulators.items[0].update;
  *update =
      scalar_apply(context, (*update)->opcode, (*update)->type, (Scalar *[]){left, right, (*update)->operands[2]});
}

Expr *outer_product_row_count(Context *context, const Op *generic, const OuterProduct *product) {
  Expr *count = expr_constant(context, 1);
  for (int i = 0; i < generic->domain.parallel_count; i++) {
    if (!uses_loop(product->columns->variables, generic, i))
      count = expr_multiply(context, count, generic->domain.extents[i]);
  }
  return count;
}

int64_t outer_product_panel(Context *context, const Machine *machine, const Op *generic, const OuterProduct *product) {
  const Scalar *columns = product->columns, *panels = largest_plain_read(context, product->columns);
  Expr *divisor =
      panels ? find_divisor(read_offset(context, panels), generic->domain.first + product->vector_loop) : NULL;
  int lanes = machine_lanes(machine, columns->type);
  if (divisor && expr_is_constant(divisor) && divisor->value % lanes == 0 &&
      divisor->value / lanes <= max_tile_vectors(machine))
    return divisor->value;
  return choose_panel(machine, columns->type, outer_product_row_count(context, generic, product),
                      generic->domain.extents[product->vector_loop]);
}

int machine_lanes(const Machine *machine, ElementType type) {
  return machine->vector_bytes / (int)max_of(type_bytes(type), 4);
}

int register_tile_rows(const Machine *machine, int vectors) {
  // Beside the accumulators: one row of the panel, and the broadcast element. A single row needs neither kept.
  return (int)max_of(min_of((machine->vector_registers - vectors - 1) / vectors, MAX_TILE_ROWS), 1);
}

double register_tile_cycles(const Machine *machine, int64_t rows, int vectors) {
  double tiles = (double)ceil_divide(max_of(rows, 1), register_tile_rows(machine, vectors)),
         height = (double)rows / tiles;
  // Two multiply-adds issue in a cycle, and two loads that together fill about a cache line. Half a vector of the panel
  // arrives from the second-level cache.
  double arithmetic = height * vectors / 2, issued = (height + vectors) / 2, panel = 2.0 * vectors;
  double loads = machine->vector_bytes > 32 ? 1.9 * issued : issued;
  return tiles * (fmax(fmax(arithmetic, loads), fmax(panel, FMA_LATENCY)) + (issued + panel / 4 + 1) / 8);
}

int last_panel_vectors(int64_t vector_count, int vectors) {
  int left = (int)(vector_count % vectors);
  return left && (vectors - left) * VECTORS_WORTH_ONE_IDLE > vector_count ? left : vectors;
}

double panels_cycles(const Machine *machine, int64_t rows, int64_t vector_count, int vectors) {
  return (double)(ceil_divide(vector_count, vectors) - 1) * register_tile_cycles(machine, rows, vectors) +
         register_tile_cycles(machine, rows, last_panel_vectors(vector_count, vectors));
}

int64_t choose_panel(const Machine *machine, ElementType type, const Expr *rows, const Expr *columns) {
  int64_t row_count = expr_is_constant(rows) ? rows->value : min_of(rows->bounds.max, MANY);
  int64_t column_count = expr_is_constant(columns) ? columns->value : min_of(columns->bounds.max, MANY);
  int64_t vector_count = ceil_divide(max_of(column_count, 1), machine_lanes(machine, type));
  int best = 1;
  double best_cycles = INFINITY;
  for (int vectors = 1; vectors <= min_of(max_tile_vectors(machine), vector_count); vectors++) {
    double cycles = panels_cycles(machine, row_count, vector_count, vectors);
    if (vector_count % vectors) cycles *= RAGGED_COST;
    if (cycles < best_cycles) {
      best = vectors;
      best_cycles = cycles;
    }
  }
  return (int64_t)best * machine_lanes(machine, type);
}
