// Merges generics where no element is then computed twice: an elementwise producer into its one reader, and an
// elementwise reader into a reduction as its epilogue. Going backwards, every reader has found its final op by the time
// a producer is considered, so the branches of a diamond (GELU, SiLU) count as one reader.
#include "transform/common/contraction.h"
#include "transform/common/uses.h"
#include "transform/common/views.h"
#include "transform/passes.h"

// These bound a fused body, and so the work for each op and the depth of every later recursion.
enum { MAX_BODY_NODES = 160, MAX_BODY_DEPTH = 64 };

typedef struct {
  Context *context;
  Function *function;
  Map uses;
  Map merged;           // From an op to the one that took over its work.
  bool only_epilogues;  // Nothing moves into a reduction's loops, beneath a guard or into a gather.
} Fuser;

static Op *final_op(const Fuser *fuser, Op *op) {
  for (Op *next; (next = map_get(&fuser->merged, op));) op = next;
  return op;
}

static Op *only_reader(const Fuser *fuser, const Op *producer) {
  const Uses *uses = map_get(&fuser->uses, producer->result);
  if (uses->is_pinned || !uses->readers.count) return NULL;
  Op *reader = final_op(fuser, uses->readers.items[0]);
  FOR_EACH (other, uses->readers) {
    if (final_op(fuser, other) != reader) return NULL;
  }
  return reader;
}

static Scalar *only_read(ScalarList nodes, const Value *tensor) {
  Scalar *read = NULL;
  FOR_EACH (node, nodes) {
    if (node->depth > MAX_BODY_DEPTH || (node->tensor == tensor && read)) return NULL;
    if (node->tensor == tensor) read = node;
  }
  return read;
}

static bool is_read_in_reduction(Context *context, const Op *reader, Scalar *read) {
  ScalarWalk walk = {0};
  FOR_EACH (accumulator, reader->accumulators) walk_scalar(context, &walk, accumulator.update);
  return reader->opcode == OP_UPDATE || map_get(&walk.seen, read);
}

static Op *inline_producer(const Fuser *fuser, const Op *producer, Op *reader, Scalar *read) {
  Context *context = fuser->context;
  bool in_reduction = is_read_in_reduction(context, reader, read);
  if (fuser->only_epilogues &&
      (in_reduction || read_offset(context, read)->has_data || !read_is_in_range(context, read)))
    return NULL;
  if (in_reduction && is_contraction(reader)) return NULL;
  Expr *evaluations = in_reduction ? generic_point_count(context, reader) : generic_result_count(context, reader);
  if (expr_estimate(evaluations) > typical_size(context, producer->result)) return NULL;
  Scalar *value = generic_value_at(context, producer, read->indices);
  ScalarList reads = scalar_reads(context, value);
  FOR_EACH (inlined, reads) {
    if (!read_is_simple(inlined)) return NULL;
  }
  Rewriter rewriter = {.context = context};
  map_put(&context->scratch, &rewriter.done, read, value);
  op_rewrite(reader, &rewriter);
  return reader;
}

// If the reader visits each element once, as a reshape or a transpose does, gives its variables in terms of the
// variables of the tensor that it reads.
static bool invert_read(Context *context, const Op *reader, const Scalar *read, Expr **variables) {
  const Shape *shape = &read->tensor->shape;
  Expr *offset = read_offset(context, read), *stride = expr_constant(context, 1);
  int rank = reader->domain.parallel_count, loops[MAX_RANK], first = MAX_RANK;
  for (int loop = 0; loop < rank; loop++) {
    if (!expr_uses(offset, loop) || expr_stride(context, offset, loop) != stride) continue;
    offset = expr_substitute(context, offset, loop, expr_constant(context, 0));
    stride = expr_multiply(context, stride, reader->domain.extents[loop]);
    loops[--first] = loop;
    loop = -1;
  }
  if (!expr_is(offset, 0) || stride != shape_element_count(context, shape) ||
      stride != generic_result_count(context, reader)) {
    return false;
  }
  Shape visited = {0};
  for (int i = first; i < MAX_RANK; i++) visited.extents[visited.rank++] = reader->domain.extents[loops[i]];
  Expr **indices =
      shape_delinearize(context, &visited, shape_linearize(context, shape, shape_variables(context, shape)));
  for (int i = 0; i < visited.rank; i++) variables[loops[first + i]] = indices[i];
  return true;
}

// The fused op keeps the reduction's loops, and the reader becomes a view of it.
static Op *absorb_reader(Fuser *fuser, const Op *reduction, Op *reader, Scalar *read) {
  Context *context = fuser->context;
  Rewriter rewriter = {.context = context};
  if (reader->opcode == OP_UPDATE || generic_reduces(reader) || op_is_view(reader) ||
      !invert_read(context, reader, read, rewriter.variables))
    return NULL;
  map_put(&context->scratch, &rewriter.done, read, generic_store(reduction)->value);
  Builder builder = {context, fuser->function, &(Block){0}, reader->location};
  Value *fused =
      build_over_domain(&builder, &reduction->domain, reduction->accumulators.count, reduction->accumulators.items,
                        rewrite_scalar(&rewriter, generic_store(reader)->value));
  generic_become(reader, scalar_read(context, fused, read->indices));
  map_put(&context->arena, &fuser->merged, reader, fused->op);
  return fused->op;
}

static bool fuse_into_reader(Fuser *fuser, Op *producer) {
  Context *context = fuser->context;
  Op *reader = only_reader(fuser, producer);
  // A concatenation's pieces are computed in place, and what is constant is computed only once.
  if (!reader || op_is_concatenation(producer) || op_is_concatenation(reader)) return false;
  if (value_is_constant(producer->result) && !(reader->result && value_is_constant(reader->result))) return false;
  ScalarList nodes = op_scalars(context, reader);
  Scalar *read = only_read(nodes, producer->result);
  if (!read || nodes.count + op_scalars(context, producer).count > MAX_BODY_NODES) return false;
  Op *fused = generic_reduces(producer) ? absorb_reader(fuser, producer, reader, read)
                                        : inline_producer(fuser, producer, reader, read);
  if (!fused) return false;
  fused->location = location_join(context, producer->location, fused->location);
  map_put(&context->arena, &fuser->merged, producer, fused);
  return true;
}

static void fuse_block(Fuser *fuser, Block *block) {
  Block ops;
  rebuild_block(fuser->context, fuser->function, block, &ops);
  for (int i = ops.count; i-- > 0;) {
    if (ops.items[i]->opcode == OP_LOOP) fuse_block(fuser, &ops.items[i]->body);
    Arena mark = fuser->context->scratch;
    if (ops.items[i]->opcode == OP_GENERIC && fuse_into_reader(fuser, ops.items[i])) ops.items[i] = NULL;
    arena_rewind(&fuser->context->scratch, mark);
  }
  FOR_EACH (op, ops) {
    if (!op) continue;
    if (final_op(fuser, op) != op) LIST_PUSH(&fuser->context->arena, block, final_op(fuser, op));
    LIST_PUSH(&fuser->context->arena, block, op);
  }
}

static void fuse_function(Context *context, Function *function, const Machine *machine, bool only_epilogues) {
  fuse_block(&(Fuser){context, function, find_uses(context, function), {0}, only_epilogues}, &function->body);
  simplify_pass.run(context, function, machine);
}

static void fuse_elementwise(Context *context, Function *function, const Machine *machine) {
  fuse_function(context, function, machine, false);
}

// For machines whose reductions can only read stored values.
static void fuse_epilogues(Context *context, Function *function, const Machine *machine) {
  fuse_function(context, function, machine, true);
}

const Pass fuse_elementwise_pass = {"fuse-elementwise", LEVEL_GRAPH, fuse_elementwise};
const Pass fuse_epilogues_pass = {"fuse-epilogues", LEVEL_GRAPH, fuse_epilogues};
