// linalg.generic. A read becomes an operand if it is always in range, and each of its indices is affine or steps
// through a slice. Any other read stays in the body, as a tensor.extract.
#include <string.h>

#include "support/integers.h"
#include "target/linalg/writer.h"
#include "transform/common/generic.h"

// How an operand is cut from its tensor, and then indexed.
typedef struct {
  Slice slice;
  bool is_whole;
  const char *results[MAX_RANK];  // Of its indexing map.
  VariableSet measured;           // The loops that are, alone, a result: MLIR takes their extents from the operand.
} Access;

typedef struct {
  ScalarList reads;  // One for each of the first `tensors`.
  SsaList tensors, elements;
  Text maps;
  VariableSet measured;
} Operands;

bool extents_agree(Writer *writer, Expr *left, Expr *right) {
  return left == right || is_required(writer, expr_condition_equal(writer->context, left, right));
}

bool is_loop_invariant(Context *context, Scalar *scalar) {
  if (scalar->variables) return false;
  ScalarWalk walk = {0};
  walk_scalar(context, &walk, scalar);
  return !scalars_with_opcode(context, walk.nodes, SCALAR_ACCUMULATOR).count;
}

static void follow_loop(Writer *writer, Access *access, int axis, int loop) {
  access->results[axis] = arena_format(writer->arena, "d%d", loop);
  access->measured |= variable_bit(loop);
}

// A loop of extent 1 leaves no trace in an index, but MLIR knows contractions and elementwise ops by maps without
// constants. Gives such a loop for the axis to follow, or -1.
static int find_unit_loop(const Domain *domain, const Access *access, int axis) {
  if (access->slice.shape.rank == domain->parallel_count && expr_is(domain->extents[axis], 1)) return axis;
  for (int loop = domain->parallel_count; loop < domain->count; loop++) {
    if (expr_is(domain->extents[loop], 1) && !(access->measured & variable_bit(loop))) return loop;
  }
  return -1;
}

// Matches offset + stride * variable, or a mere offset.
static bool step_through_slice(Writer *writer, const Domain *domain, Expr *index, Access *access, int axis) {
  Context *context = writer->context;
  if (__builtin_popcountll(index->variables) > 1) return false;
  Expr *one = expr_constant(context, 1), *offset = index, *stride = one, *size = one;
  int loop = index->variables ? lowest_bit(index->variables) : find_unit_loop(domain, access, axis);
  if (index->variables) {
    stride = expr_stride(context, index, loop);
    if (!stride || !expr_is_constant(stride) || stride->value < 1) return false;
    offset = expr_substitute(context, index, loop, expr_constant(context, 0));
    size = domain->extents[loop];
  }
  if (!is_loop_invariant(context, scalar_index(context, offset))) return false;
  access->results[axis] = "0";
  if (loop >= 0) follow_loop(writer, access, axis, loop);
  Slice *slice = &access->slice;
  if (expr_is(offset, 0) && stride == one && extents_agree(writer, size, slice->shape.extents[axis])) return true;
  slice->offsets[axis] = offset;
  slice->strides[axis] = stride;
  slice->shape.extents[axis] = size;
  access->is_whole = false;
  return true;
}

static bool plan_access(Writer *writer, const Domain *domain, const Scalar *read, Access *access) {
  if (!read_is_safe(writer, read)) return false;
  *access = (Access){.slice = slice_from_origin(writer->context, &read->tensor->shape), .is_whole = true};
  for (int axis = 0; axis < read->tensor->shape.rank; axis++) {
    if (step_through_slice(writer, domain, read->indices[axis], access, axis)) continue;
    access->results[axis] = spell_affine(writer, read->indices[axis]);
    if (!access->results[axis]) return false;
  }
  return true;
}

// Plans the accesses of the reads that can have one. This is done in a scope of its own, for what it knows of ranges
// holds only within the loops.
static Access *plan_accesses(Writer *writer, const Domain *domain, ScalarList values, ScalarList *planned) {
  Context *context = writer->context;
  ScalarWalk walk = {0};
  scope_open(writer);
  FOR_EACH (value, values) {
    mark_eager(writer, value);
    walk_scalar(context, &walk, value);
  }
  ScalarList reads = scalars_with_opcode(context, walk.nodes, SCALAR_READ);
  Access *accesses = NEW_ARRAY(&context->scratch, Access, reads.count);
  FOR_EACH (read, reads) {
    if (plan_access(writer, domain, read, &accesses[planned->count])) LIST_PUSH(writer->arena, planned, read);
  }
  scope_close(writer);
  return accesses;
}

static Ssa write_operand(Writer *writer, const Scalar *read, const Access *access) {
  return access->is_whole ? find_node(writer, read->tensor) : write_extract_slice(writer, read->tensor, &access->slice);
}

// The access of a tensor with one dimension for each of `loops`.
static Access access_over(Writer *writer, const Domain *domain, VariableSet loops) {
  Access access = {.is_whole = true};
  Shape *shape = &access.slice.shape;
  for (int loop = 0; loop < domain->count && shape->rank < MAX_RANK; loop++) {
    if (!(loops & variable_bit(loop))) continue;
    follow_loop(writer, &access, shape->rank, loop);
    shape->extents[shape->rank++] = domain->extents[loop];
  }
  return access;
}

static VariableSet first_loops(int count) { return variable_bit(count) - 1; }

Ssa write_slice(Writer *writer, const Domain *domain, Scalar *value) {
  if (value->opcode != SCALAR_READ || value->tensor->shape.rank != domain->count) return (Ssa){0};
  ScalarList reads = {0};
  const Access *accesses = plan_accesses(writer, domain, (ScalarList){&value, 1, 1}, &reads);
  if (!reads.count || reads.items[reads.count - 1] != value) return (Ssa){0};
  Access access = accesses[reads.count - 1], identity = access_over(writer, domain, first_loops(domain->count));
  for (int axis = 0; axis < domain->count; axis++) {
    if (strcmp(access.results[axis], identity.results[axis]) != 0) return (Ssa){0};
  }
  // Extents that agree may still differ in whether they are static.
  access.slice.shape = identity.slice.shape;
  const char *type = spell_tensor_type(writer, value->type, &access.slice.shape);
  access.is_whole &= strcmp(type, find_node(writer, value->tensor).type) == 0;
  return write_operand(writer, value, &access);
}

static void add_map(Writer *writer, Operands *operands, const Domain *domain, const Access *access) {
  Text loops = {.arena = writer->arena}, results = {.arena = writer->arena};
  for (int loop = 0; loop < domain->count; loop++) text_print(&loops, "%sd%d", loop ? ", " : "", loop);
  for (int i = 0; i < access->slice.shape.rank; i++) text_print(&results, "%s%s", i ? ", " : "", access->results[i]);
  separate_item(&operands->maps);
  text_print(&operands->maps, "affine_map<(%s) -> (%s)>", text_string(&loops), text_string(&results));
  operands->measured |= access->measured;
}

static void add_input(Writer *writer, Operands *operands, const Domain *domain, const Access *access, Ssa tensor,
                      ElementType type) {
  LIST_PUSH(writer->arena, &operands->tensors, tensor);
  LIST_PUSH(writer->arena, &operands->elements, new_ssa(writer, spell_element_type(writer, type)));
  add_map(writer, operands, domain, access);
}

static Operands write_inputs(Writer *writer, const Nest *nest) {
  const Domain *domain = nest->domain;
  Operands operands = {.maps.arena = writer->arena, .measured = first_loops(domain->parallel_count)};
  const Access *accesses = plan_accesses(writer, domain, nest->values, &operands.reads);
  FOR_EACH (read, operands.reads) {
    const Access *access = &accesses[read_index];
    add_input(writer, &operands, domain, access, write_operand(writer, read, access), read->type);
  }
  // As in MLIR's pooling ops, an operand that is never read gives the extents of the remaining loops.
  for (VariableSet missing; (missing = first_loops(domain->count) & ~operands.measured);) {
    Access window = access_over(writer, domain, missing);
    add_input(writer, &operands, domain, &window, write_empty(writer, TYPE_BOOL, &window.slice.shape), TYPE_BOOL);
  }
  return operands;
}

static const char *spell_iterators(Writer *writer, const Domain *domain) {
  Text list = {.arena = writer->arena};
  for (int loop = 0; loop < domain->count; loop++) {
    separate_item(&list);
    text_print(&list, loop < domain->parallel_count ? "\"parallel\"" : "\"reduction\"");
  }
  return text_string(&list);
}

static void write_body(Writer *writer, const Nest *nest, const Operands *operands) {
  write_line(writer, "^bb0(%s):", spell_arguments(writer, operands->elements));
  region_open(writer);
  const Ssa *elements = operands->elements.items, *present = elements + operands->tensors.count;
  FOR_EACH (read, operands->reads) bind_node(writer, read, elements[read_index]);
  FOR_EACH (value, nest->values) {
    bind_node(writer, scalar_accumulator(writer->context, value->type, value_index), present[value_index]);
    mark_eager(writer, value);
  }
  SsaList yields = {0};
  FOR_EACH (value, nest->values) LIST_PUSH(writer->arena, &yields, write_scalar(writer, value));
  region_close(writer, "linalg.yield", yields);
}

SsaList write_nest(Writer *writer, const Nest *nest) {
  const Domain *domain = nest->domain;
  Operands operands = write_inputs(writer, nest);
  Access output = access_over(writer, domain, first_loops(domain->parallel_count));
  FOR_EACH (value, nest->values) {
    LIST_PUSH(writer->arena, &operands.elements, new_ssa(writer, spell_element_type(writer, value->type)));
    add_map(writer, &operands, domain, &output);
  }
  const char *inputs =
      operands.tensors.count ? arena_format(writer->arena, " ins(%s)", spell_operands(writer, operands.tensors)) : "";
  const char *attributes = spell_attributes(writer, "", nest->location);
  SsaList results = new_ssas_like(writer, nest->outputs);
  write_line(writer, "%s = linalg.generic {indexing_maps = [%s], iterator_types = [%s]}%s outs(%s)%s%s {",
             spell_names(writer, results), text_string(&operands.maps), spell_iterators(writer, domain), inputs,
             spell_operands(writer, nest->outputs), *attributes ? " attrs =" : "", attributes);
  write_body(writer, nest, &operands);
  write_line(writer, results.count > 1 ? "} -> (%s)%s" : "} -> %s%s", spell_types(writer, results),
             spell_location(writer, nest->location));
  return results;
}
