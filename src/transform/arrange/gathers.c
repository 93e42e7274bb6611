#include "transform/arrange/gathers.h"

#include "transform/common/outline.h"

enum { MIN_ROW = 8, MIN_TAPS_WORTH_A_COPY = 4, COPIES_PER_GATHER = 4, MIN_ENLARGEMENT = 2 };

// The generic's largest read of a computed tensor, if data places it.
static Scalar *largest_gather(Context *context, const Op *generic, int *tap_count) {
  ScalarList reads = op_reads(context, generic);
  Scalar *largest = NULL;
  FOR_EACH (read, reads) {
    if (read->tensor->op && value_is_constant(read->tensor)) continue;
    if (!largest || outlined_size(generic, read) > outlined_size(generic, largest)) largest = read;
  }
  if (!largest || !read_offset(context, largest)->has_data) return NULL;
  *tap_count = 0;
  FOR_EACH (read, reads) *tap_count += read->tensor == largest->tensor;
  return largest;
}

// The one dimension that the loop steps through, if data has no say in it; otherwise -1.
static int row_axis(Context *context, const Op *generic, const Scalar *read, int loop) {
  int axis = -1;
  if (expr_estimate(generic->domain.extents[loop]) < MIN_ROW) return -1;
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    if (!expr_uses(read->indices[i], loop)) continue;
    if (axis >= 0 || read->indices[i]->has_data || !has_unit_stride(context, read->indices[i], loop)) return -1;
    axis = i;
  }
  return axis;
}

// An interpolation in two dimensions or more; along one, the gathers stay within a line.
static bool is_worth_a_copy(Context *context, const Op *generic, const Scalar *read, int tap_count) {
  int placed = 0;
  for (int i = 0; i < read->tensor->shape.rank; i++) placed += read->indices[i]->has_data;
  int64_t copied = typical_size(context, read->tensor);
  return placed >= 2 && tap_count >= MIN_TAPS_WORTH_A_COPY &&
         outlined_size(generic, read) >= copied / COPIES_PER_GATHER / tap_count;
}

int gather_row_loop(Context *context, const Op *generic) {
  int tap_count, best = -1;
  const Scalar *read = largest_gather(context, generic, &tap_count);
  for (int loop = 0; read && loop < generic->domain.parallel_count; loop++) {
    if (row_axis(context, generic, read, loop) < 0) continue;
    if (typical_stride(context, read_offset(context, read), loop) == 1) return loop;
    if (is_worth_a_copy(context, generic, read, tap_count)) best = loop;
  }
  return best;
}

bool gather_enlarges(Context *context, const Op *generic) {
  const Scalar *read = largest_gather(context, generic, &(int){0});
  return read && outlined_size(generic, read) / MIN_ENLARGEMENT >= typical_size(context, read->tensor);
}

typedef struct {
  const Value *original;
  Value *copy;
  int axis;
} Transposition;

static Scalar *read_copy(Rewriter *rewriter, Scalar *node) {
  const Transposition *transposition = rewriter->state;
  if (node->opcode != SCALAR_READ || node->tensor != transposition->original) return node;
  int rank = node->tensor->shape.rank, axis = transposition->axis;
  Expr *indices[MAX_RANK];
  for (int i = 0; i < rank; i++) indices[i == axis ? rank - 1 : i - (i > axis)] = node->indices[i];
  return scalar_read(rewriter->context, transposition->copy, indices);
}

void gather_from_rows(Builder *builder, Op *generic) {
  Context *context = builder->context;
  int tap_count, vector = generic_vector_loop(generic);
  Scalar *read = vector < 0 ? NULL : largest_gather(context, generic, &tap_count);
  if (!read || !(is_worth_a_copy(context, generic, read, tap_count) || gather_enlarges(context, generic))) return;
  int axis = row_axis(context, generic, read, vector);
  if (axis < 0 || typical_stride(context, read_offset(context, read), vector) == 1) return;
  Expr **variables = shape_variables(context, &read->tensor->shape);
  Scalar *element = scalar_read(context, read->tensor, variables);
  Transposition transposition = {
      read->tensor, build_with_last(builder, &read->tensor->shape, axis, element, variables)->tensor, axis};
  op_rewrite(generic, &(Rewriter){.context = context, .after = read_copy, .state = &transposition});
}
