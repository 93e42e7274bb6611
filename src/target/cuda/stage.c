#include "target/cuda/stage.h"

#include <assert.h>

#include "support/integers.h"
#include "target/cuda/convert.h"
#include "target/llvm/emit.h"
#include "transform/common/contraction.h"
#include "transform/vector/predicate.h"

static Scalar *predicated(Context *context, Scalar *value) {
  return predicate_reads(&(Predicator){.context = context}, value);
}

// The read that decides the vectors. A gather is as good as any.
static const Scalar *main_read(Context *context, Scalar *element) {
  return element->opcode == SCALAR_READ ? element : largest_plain_read(context, element);
}

Fetching stage_examine(Context *context, const Matrix *matrix) {
  Scalar *element = predicated(context, matrix->element);
  const Scalar *read = main_read(context, element);
  int bytes = type_bytes(element->type);
  if (!read) return (Fetching){{1, 1}, false};
  MatrixVectors vectors =
      matrix_find_vectors(context, matrix->extents, read->indices[0], read->expr, GPU_ACCESS_BYTES / bytes);
  return (Fetching){vectors, read == element && vectors.width * bytes >= MIN_COPY_BYTES};
}

static int64_t tile_size(const Stage *stage) { return layout_input_size(&stage->shared, LAYOUT_OFFSET); }

Stage stage_create(Threads *threads, const Matrix *matrix, Layout reader, int64_t slots) {
  int64_t shape[2] = {layout_output_size(&reader, layout_dim(0)), layout_output_size(&reader, layout_dim(1))};
  return stage_create_in_parts(threads, matrix, reader, shape, slots);
}

Stage stage_create_in_parts(Threads *threads, const Matrix *matrix, Layout part, const int64_t shape[2],
                            int64_t slots) {
  Context *context = threads->builder.context;
  Stage stage = {.matrix = *matrix, .fetching = stage_examine(context, matrix)};
  MatrixVectors *vectors = &stage.fetching.vectors;
  vectors->width = (int)min_of(vectors->width, shape[vectors->axis]);
  stage.writer = matrix_coalesced_layout(*vectors, shape, threads->count);
  TransferOptions options = tile_transfer_options(matrix->element->type);
  options.keeps_writer_vector = true;
  options.writer_width = vectors->width;
  // To the search, the other parts are those of further warps.
  Layout reader = part, writer = stage.writer;
  for (int axis = 0; axis < 2; axis++) {
    int64_t count = shape[axis] / layout_output_size(&part, layout_dim(axis));
    reader = layout_product(reader, layout_identity(count, LAYOUT_WARP, layout_dim(axis)));
    writer = layout_product(writer, layout_zeros(count, LAYOUT_WARP, layout_dim(axis), 1));
  }
  stage.shared = swizzle_search(writer, reader, &options).shared;
  assert(!stage.shared.has_failed);
  Shape size = {1, {expr_constant(context, slots * tile_size(&stage))}};
  stage.buffer = build_buffer(&threads->builder, matrix->element->type, &size);
  return stage;
}

static int stage_width(const Stage *stage) { return stage->fetching.vectors.width; }

static Expr *each_lane(Context *context, const Stage *stage) { return vector_lane(context, stage_width(stage)); }

static Scalar *vector_to_fetch(const Threads *threads, const Stage *stage, Expr *const origin[2], int64_t first) {
  Context *context = threads->builder.context;
  const Matrix *matrix = &stage->matrix;
  MatrixPlace place = matrix_place(threads, matrix->extents, stage->fetching.vectors, &stage->writer, first, origin,
                                   (bool[]){!matrix->is_zero_padded[0], !matrix->is_zero_padded[1]});
  Scalar *value = rewrite_scalar(place.rewriter, matrix->element);
  for (int axis = 0; axis < 2; axis++) {
    if (matrix->is_zero_padded[axis])
      value = scalar_guard(context, place.is_inside[axis], value, scalar_bits(context, value->type, 0));
  }
  return predicated(context, value);
}

// Whether simplifying has left the vector what examining found it to be.
static bool can_copy(Context *context, const Stage *stage, const Scalar *vector) {
  if (vector->opcode != SCALAR_READ || (vector->expr && expr_uses(vector->expr, LANE_VARIABLE))) return false;
  return !expr_uses(expr_subtract(context, vector->indices[0], each_lane(context, stage)), LANE_VARIABLE);
}

// Stores one value for each of the writer's vectors.
static void fill_slot(Threads threads, const Stage *stage, ScalarList vectors, Expr *slot) {
  Context *context = threads.builder.context;
  Layout offsets = layout_invert_and_compose(stage->writer, stage->shared);
  Expr *start = expr_add(context, expr_scale(context, slot, tile_size(stage)), each_lane(context, stage));
  threads_enter_if(&threads, matrix_is_owner(&threads, &stage->writer));
  FOR_EACH (vector, vectors) {
    bool copies = stage->fetching.is_asynchronous && can_copy(context, stage, vector);
    Expr *offset = tile_index(&threads, &offsets, (int64_t)vector_index * stage_width(stage), LAYOUT_OFFSET);
    op_add_store(context, build_op(&threads.builder, copies ? OP_COPY : OP_ASSIGN), stage->buffer,
                 expr_add(context, start, offset), vector, NULL);
  }
}

Fetch stage_fetch(Threads *threads, const Stage *stage, Expr *const origin[2], Expr *slot) {
  Context *context = threads->builder.context;
  Fetch fetch = {.slot = slot};
  ScalarList vectors = {0};
  for (int64_t first = 0; first < tile_register_count(&stage->writer); first += stage_width(stage))
    LIST_PUSH(&context->scratch, &vectors, vector_to_fetch(threads, stage, origin, first));
  if (stage->fetching.is_asynchronous) {
    fill_slot(*threads, stage, vectors, slot);
    return fetch;
  }
  FOR_EACH (vector, vectors)
    LIST_PUSH(&context->scratch, &fetch.registers, build_register(&threads->builder, vector->type, stage_width(stage)));
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  FOR_EACH (vector, vectors)
    op_add_store(context, assign, fetch.registers.items[vector_index], each_lane(context, stage), vector, NULL);
  return fetch;
}

void stage_finish(Threads *threads, const Stage *stage, const Fetch *fetch) {
  Context *context = threads->builder.context;
  ScalarList vectors = {0};
  FOR_EACH (held, fetch->registers)
    LIST_PUSH(&context->scratch, &vectors, scalar_read(context, held, (Expr *[]){each_lane(context, stage)}));
  if (vectors.count) fill_slot(*threads, stage, vectors, fetch->slot);
}

void stage_commit(Threads *threads) { build_op(&threads->builder, OP_COMMIT); }

void stage_await(Threads *threads, int64_t pending) {
  build_op(&threads->builder, OP_AWAIT)->expr = expr_constant(threads->builder.context, pending);
}

// The moved part is planned as that of a second block, so that its instructions are known to fit there too.
Scalar **stage_load(Threads *threads, const Stage *stage, Layout part, const int64_t origin[2], Expr *slot) {
  LayoutDims inputs = part.inputs;
  inputs.items[inputs.count++] = (LayoutDim){LAYOUT_BLOCK, 2};
  Layout both = layout_project(&part, inputs, stage->writer.outputs);
  both.bases[dims_bits(&part.inputs)] = dims_pack(&both.outputs, origin);
  TransferOptions options = tile_transfer_options(stage->buffer->type);
  SharedAccess access = access_plan(both, stage->shared, false, 1, &options);
  assert(!access.address.has_failed);
  return tile_load_block(threads, &access, stage->buffer, expr_scale(threads->builder.context, slot, tile_size(stage)),
                         1);
}
