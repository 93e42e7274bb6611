#include "transform/common/cost.h"

#include <math.h>

#include "support/integers.h"

static double node_cycles(const Scalar *node) {
  if (node->opcode == SCALAR_SIN || node->opcode == SCALAR_COS || node->opcode == SCALAR_TAN) return 50;
  if (scalar_info[node->opcode].traits & SPECIAL) return 9;
  if (node->opcode == SCALAR_DIVIDE || node->opcode == SCALAR_SQRT || node->opcode == SCALAR_REMAINDER) return 10;
  return node->opcode == SCALAR_CONSTANT || node->opcode == SCALAR_ACCUMULATOR ? 0 : 0.5;
}

bool comes_from_memory(const Machine *machine, const Scalar *read) {
  return read && expr_estimate(read->tensor->shape.extents[0]) >= 2 * machine->l2_bytes / type_bytes(read->type);
}

double scalar_cycles(Context *context, Scalar *root) {
  ScalarList nodes = scalar_nodes(context, root);
  double cycles = 0;
  FOR_EACH (node, nodes) cycles += node_cycles(node);
  return cycles;
}

// Such loops are unrolled, and their points share the work of the whole body.
static int64_t selector_points(Context *context, const Op *generic) {
  VariableSet selectors = find_selector_loops(context, generic);
  int64_t points = 1;
  for (int loop = 0; loop < generic->domain.count; loop++) {
    if (uses_loop(selectors, generic, loop)) points *= generic->domain.extents[loop]->bounds.max;
  }
  return points;
}

// `pack-operands` leaves such columns as the second operand. Scratch can only hold a sum of a known length.
static double decode_cycles(Context *context, const Op *generic, const OuterProduct *product) {
  Scalar *columns = product->columns;
  const Scalar *read = largest_plain_read(context, columns);
  bool is_bounded = true;
  for (int loop = generic->domain.parallel_count; loop < generic->domain.count; loop++)
    is_bounded &= !generic->domain.extents[loop]->is_dynamic;
  if (!read || !is_bounded || !type_is_float(columns->type) ||
      generic->accumulators.items[0].update->operands[1] != columns)
    return 0;
  bool is_across =
      typical_stride(context, read_offset(context, read), generic->domain.first + product->vector_loop) > 1;
  return (is_across ? TRANSPOSE_CYCLES : 0) + (read != columns ? 0.5 + scalar_cycles(context, columns) / 2 : 0);
}

CostModel cost_model(Context *context, const Machine *machine, const Op *generic) {
  Scalar *value = generic_store(generic)->value;
  CostModel model = {.machine = machine, .generic = generic, .lanes = machine_lanes(machine, value->type)};
  // A map is bound by the second-level cache more often than by its arithmetic.
  model.store_cycles = (generic_reduces(generic) ? 1 : 3) +
                       scalar_cycles(context, value) / sqrt((double)selector_points(context, generic));
  FOR_EACH (accumulator, generic->accumulators)
    model.update_cycles += fmin(scalar_cycles(context, accumulator.update), 1.5 + accumulator.update->depth / 4.0);
  if (generic->opcode == OP_UPDATE) model.update_cycles = model.store_cycles *= 4 * generic->stores.count;
  model.is_outer_product = match_outer_product(generic, &model.product);
  if (model.is_outer_product) {
    model.lanes = machine_lanes(machine, model.product.columns->type);
    model.vectors = (int)ceil_divide(outer_product_panel(context, machine, generic, &model.product), model.lanes);
    model.decode_cycles = decode_cycles(context, generic, &model.product);
  }
  return model;
}

double cost_cycles(const CostModel *model, const int64_t *extents) {
  const Op *generic = model->generic;
  int vector = generic_vector_loop(generic);
  double rows = 1, others = 1, steps = 1, width = vector < 0 ? 1 : (double)extents[vector];
  for (int loop = 0; loop < generic->domain.count; loop++) {
    bool is_row = model->is_outer_product && !uses_loop(model->product.columns->variables, generic, loop);
    if (loop != vector)
      *(loop >= generic->domain.parallel_count ? &steps : is_row ? &rows : &others) *= (double)extents[loop];
  }
  double vectors = ceil(width / model->lanes), stores = others * rows * vectors * model->store_cycles;
  if (!model->is_outer_product) {
    // A reduction along its rows ends each one with a sum across lanes.
    return stores + others * width * (steps * model->update_cycles + (steps > 1 && vector >= 0 ? 8 : 0)) / model->lanes;
  }
  double step = panels_cycles(model->machine, (int64_t)fmin(rows, 1e15), max_of((int64_t)vectors, 1), model->vectors);
  return stores +
         others * (steps + 3) * (step + ceil(vectors / model->vectors) * model->vectors * model->decode_cycles);
}

double cost_total_cycles(const CostModel *model) {
  int64_t extents[MAX_LOOPS];
  for (int loop = 0; loop < model->generic->domain.count; loop++)
    extents[loop] = expr_estimate(model->generic->domain.extents[loop]);
  return cost_cycles(model, extents);
}

double overlapped_cycles(double arithmetic, double memory) {
  return fmax(arithmetic, memory) + 0.4 * fmin(arithmetic, memory);
}

int64_t even_strip(const Expr *extent, int64_t limit, int64_t multiple) {
  limit = max_of(limit, multiple);
  if (!expr_is_constant(extent)) return limit / multiple * multiple;
  if (extent->value <= limit) return limit;
  int64_t fewest = ceil_divide(extent->value, limit);
  for (int64_t count = fewest; count <= min_of(fewest + fewest / 2 + 1, fewest + 64); count++) {
    int64_t size = extent->value / count;
    if (extent->value % count == 0 && (size % multiple == 0 || size >= 4 * multiple)) return size;
  }
  return round_up(ceil_divide(extent->value, fewest), multiple);
}
