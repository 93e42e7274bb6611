#include "target/cuda/product_form.h"

#include "support/integers.h"
#include "transform/common/contraction.h"

// Below these most of even the smallest tile would be padding.
enum { MIN_RESULTS = 32, MIN_DEPTH = 4 };

static Scalar *narrow_to(Context *context, Scalar *operand, ElementType type) {
  if (operand->opcode == SCALAR_GUARD) {
    Scalar *inside = narrow_to(context, operand->operands[0], type),
           *outside = inside ? narrow_to(context, operand->operands[1], type) : NULL;
    return outside ? scalar_guard(context, operand->expr, inside, outside) : NULL;
  }
  if (operand->opcode != SCALAR_CONVERT && operand->opcode != SCALAR_CONSTANT) return NULL;
  Scalar *narrow = operand->opcode == SCALAR_CONVERT ? operand->operands[0] : scalar_convert(context, type, operand);
  if (narrow->type != type && !type_contains(type, narrow->type)) return NULL;
  return scalar_convert(context, operand->type, narrow) == operand ? scalar_convert(context, type, narrow) : NULL;
}

Scalar *product_narrow_factor(Context *context, Scalar *operand) {
  if (operand->type != TYPE_F32 && operand->type != TYPE_I32) return operand;
  static const ElementType types[2][2] = {{TYPE_U8, TYPE_I8}, {TYPE_F16, TYPE_BF16}};
  for (int i = 0; i < 2; i++) {
    Scalar *narrow = narrow_to(context, operand, types[operand->type == TYPE_F32][i]);
    if (narrow) return narrow;
  }
  return operand;
}

static void choose_factors(Context *context, const Machine *machine, Product *product) {
  Scalar **factors = product->factors,
         *narrow[2] = {product_narrow_factor(context, factors[0]), product_narrow_factor(context, factors[1])};
  bool are_narrow = narrow[0] != factors[0] && narrow[1] != factors[1] &&
                    (narrow[0]->type == narrow[1]->type || factors[0]->type == TYPE_I32);
  product->uses_tensor_cores = are_narrow || (factors[0]->type == TYPE_F32 && machine->precision != PRECISION_DECLARED);
  for (int i = 0; are_narrow && i < 2; i++) factors[i] = narrow[i];
}

static void assign_axes(Context *context, Product *product, Scalar *const operands[2]) {
  const Op *op = product->op;
  // The columns get the innermost loop, along which the results lie.
  int columns = 1;
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (uses_loop(operands[0]->variables ^ operands[1]->variables, op, loop))
      columns = uses_loop(operands[1]->variables, op, loop);
  }
  product->factors[MMA_A] = operands[!columns];
  product->factors[MMA_B] = operands[columns];
  for (int axis = 0; axis < PRODUCT_AXES; axis++) product->extents[axis] = expr_constant(context, 1);
  for (int loop = 0; loop < op->domain.count; loop++) {
    bool in_a = uses_loop(operands[!columns]->variables, op, loop),
         in_b = uses_loop(operands[columns]->variables, op, loop);
    ProductAxis axis = loop >= op->domain.parallel_count ? PRODUCT_DEPTH
                       : in_a == in_b                    ? PRODUCT_BATCH
                       : in_a                            ? PRODUCT_ROWS
                                                         : PRODUCT_COLUMNS;
    product->axes[loop] = axis;
    product->extents[axis] = expr_multiply(context, product->extents[axis], op->domain.extents[loop]);
  }
}

bool product_match(Context *context, const Machine *machine, const Op *op, Product *product) {
  Scalar *operands[2];
  if (op->opcode != OP_GENERIC || !match_contraction(op, operands) ||
      op->accumulators.items[0].update->opcode != SCALAR_FMA || op->domain.count - op->domain.parallel_count > MAX_RANK)
    return false;
  ElementType type = operands[0]->type;
  if (type != TYPE_F32 && type != TYPE_I32 && type != TYPE_F64) return false;
  *product = (Product){.op = op};
  assign_axes(context, product, operands);
  choose_factors(context, machine, product);
  int64_t rows = product->extents[PRODUCT_ROWS]->bounds.max, columns = product->extents[PRODUCT_COLUMNS]->bounds.max;
  return rows > 1 && columns > 1 && saturating_multiply(rows, columns) >= MIN_RESULTS &&
         product->extents[PRODUCT_DEPTH]->bounds.max >= MIN_DEPTH;
}

// Gives the loops of an axis their values at `index`.
static void place_axis(const Product *product, ProductAxis axis, Expr *index, Rewriter *rewriter) {
  const Domain *domain = &product->op->domain;
  Shape shape = {0};
  for (int loop = 0; loop < domain->count; loop++) {
    if (product->axes[loop] == axis) shape.extents[shape.rank++] = domain->extents[loop];
  }
  Expr **indices = shape_delinearize(rewriter->context, &shape, index);
  for (int loop = 0; loop < domain->count; loop++) {
    if (product->axes[loop] == axis) rewriter->variables[domain->first + loop] = *indices++;
  }
}

Matrix product_operand(Context *context, const Product *product, MmaOperand operand, Expr *batch) {
  static const ProductAxis axes[2][2] = {{PRODUCT_ROWS, PRODUCT_DEPTH}, {PRODUCT_DEPTH, PRODUCT_COLUMNS}};
  Matrix matrix = {0};
  Rewriter rewriter = {.context = context};
  place_axis(product, PRODUCT_BATCH, batch, &rewriter);
  for (int i = 0; i < 2; i++) {
    matrix.extents[i] = product->extents[axes[operand][i]];
    matrix.is_zero_padded[i] = axes[operand][i] == PRODUCT_DEPTH;
    place_axis(product, axes[operand][i], matrix_variable(context, i, matrix.extents[i]), &rewriter);
  }
  matrix.element = rewrite_scalar(&rewriter, product->factors[operand]);
  // Masked copies lie a fixed distance apart, and so share one address. Anything else has its own in any case.
  Expr *line = matrix_variable(context, operand, matrix.extents[operand]);
  matrix.is_zero_padded[operand] = matrix.element->opcode == SCALAR_READ &&
                                   expr_stride(context, matrix.element->indices[0], (int)line->value) &&
                                   stage_examine(context, &matrix).is_asynchronous;
  return matrix;
}

Store product_store(Context *context, const Product *product, Expr *batch, Expr *row, Expr *column) {
  Store store = *generic_store(product->op);
  Scalar *initial = product->op->accumulators.items[0].initial, *sum = scalar_accumulator(context, initial->type, 0);
  if (initial != scalar_bits(context, initial->type, 0))
    store.value = scalar_replace(context, store.value, sum, scalar_binary(context, SCALAR_ADD, sum, initial));
  Rewriter rewriter = {.context = context};
  place_axis(product, PRODUCT_BATCH, batch, &rewriter);
  place_axis(product, PRODUCT_ROWS, row, &rewriter);
  place_axis(product, PRODUCT_COLUMNS, column, &rewriter);
  Expr *offset = rewrite_expr(&rewriter, store.indices[0]);
  return (Store){store.target, COPY_ARRAY(&context->arena, Expr *, &offset, 1), rewrite_scalar(&rewriter, store.value),
                 store.condition ? rewrite_expr(&rewriter, store.condition) : NULL};
}
