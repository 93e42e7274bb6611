#include "ops/scatter.h"

#include "ops/bits.h"

Expr *window_start_from_data(Context *context, Scalar *start, Expr *size, Expr *extent) {
  return expr_data(context, integer_as_position(context, start),
                   expr_offset(context, expr_subtract(context, extent, size), 1));
}

Value *tensor_update_slice(Builder *builder, Value *base, Value *update, Scalar *const *starts) {
  Context *context = builder->context;
  Op *op = build_update(builder, &update->shape, &(Shape){0}, 1, &base);
  Expr **variables = shape_variables(context, &update->shape), *indices[MAX_RANK];
  for (int i = 0; i < base->shape.rank; i++) {
    indices[i] =
        expr_add(context, window_start_from_data(context, starts[i], update->shape.extents[i], base->shape.extents[i]),
                 variables[i]);
  }
  update_add_store(context, op, 0, indices, scalar_read(context, update, variables), NULL);
  return op->results.items[0];
}

// Windows can only overlap along a dimension that data moves them in, so the others are parallel. Gives the variable of
// each dimension of the updates.
static Op *build_loops(Builder *builder, const Scatter *scatter, Expr **variables) {
  const Shape *shape = &scatter->updates[0]->shape;
  bool is_ordered[MAX_RANK] = {true};
  for (int i = 0; i < scatter->indices->shape.extents[1]->value; i++)
    is_ordered[1 + scatter->dimension_map[i]] = !expr_is(shape->extents[0], 1);
  Shape loops[2] = {0};
  for (int ordered = 0; ordered < 2; ordered++) {
    for (int i = 0; i < shape->rank; i++) {
      if (is_ordered[i] != ordered) continue;
      variables[i] = expr_variable(builder->context, loops[0].rank + loops[1].rank, shape->extents[i]);
      loops[ordered].extents[loops[ordered].rank++] = shape->extents[i];
    }
  }
  return build_update(builder, &loops[0], &loops[1], scatter->count, scatter->bases);
}

void tensor_scatter(Builder *builder, const Scatter *scatter, Value **results) {
  Context *context = builder->context;
  const Shape *shape = &scatter->bases[0]->shape, *windows = &scatter->updates[0]->shape;
  Expr *variables[MAX_RANK] = {0}, *indices[MAX_RANK];
  Op *op = build_loops(builder, scatter, variables);
  for (int i = 0; i < shape->rank; i++) indices[i] = variables[1 + i];
  Scalar *fits = scalar_bits(context, TYPE_BOOL, 1);
  for (int column = 0; column < scatter->indices->shape.extents[1]->value; column++) {
    int i = scatter->dimension_map[column];
    Scalar *wanted = integer_as_position(
        context, scalar_read(context, scatter->indices, (Expr *[]){variables[0], expr_constant(context, column)}));
    Expr *start = window_start_from_data(context, wanted, windows->extents[1 + i], shape->extents[i]);
    fits = scalar_binary(context, SCALAR_AND, fits,
                         scalar_binary(context, SCALAR_EQUAL, scalar_index(context, start), wanted));
    indices[i] = expr_add(context, start, indices[i]);
  }
  Scalar **arguments = NEW_ARRAY(&context->scratch, Scalar *, 3 * scatter->count),
         **values = arguments + scatter->count;
  for (int i = 0; i < scatter->count; i++) {
    results[i] = op->results.items[i];
    arguments[i] = scalar_read(context, results[i], indices);
    values[i] = scalar_read(context, scatter->updates[i], variables);
  }
  if (scatter->combine.apply)
    scatter->combine.apply(context, scatter->combine.state, arguments, values += scatter->count);
  for (int i = 0; i < scatter->count; i++)
    update_add_store(context, op, i, indices, values[i], expr_condition_true(context, fits));
}
