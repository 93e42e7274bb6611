// Contractions. One whose operands follow its loops as those of a named op do becomes that op. Any other is a generic
// that multiplies and then adds, which is the form in which MLIR's passes recognise it.
#include <string.h>

#include "target/linalg/writer.h"
#include "transform/common/contraction.h"

typedef struct {
  const char *name;
  const char *loops[2];  // For each operand, the digit of the loop that each dimension follows.
  int parallel_count;    // One reduction loop comes after them.
  bool can_cast_unsigned;
} NamedContraction;

static const NamedContraction named_contractions[] = {
    {"dot", {"0", "0"}, 0, false},     {"matvec", {"01", "1"}, 1, false},         {"vecmat", {"1", "10"}, 1, false},
    {"matmul", {"02", "21"}, 2, true}, {"batch_matmul", {"013", "032"}, 3, true},
};

static bool follows_loops(Writer *writer, const Domain *domain, const Scalar *read, const char *loops) {
  if (!read || (size_t)read->tensor->shape.rank != strlen(loops)) return false;
  for (int axis = 0; loops[axis]; axis++) {
    int loop = loops[axis] - '0';
    if (read->indices[axis] != domain_variable(writer->context, domain, loop) ||
        !extents_agree(writer, read->tensor->shape.extents[axis], domain->extents[loop])) {
      return false;
    }
  }
  return true;
}

static const NamedContraction *find_named(Writer *writer, const Domain *domain, Scalar *const *factors) {
  for (int i = 0; i < COUNT_OF(named_contractions); i++) {
    const NamedContraction *named = &named_contractions[i];
    if (domain->parallel_count == named->parallel_count && domain->count == named->parallel_count + 1 &&
        follows_loops(writer, domain, find_source(writer, factors[0]), named->loops[0]) &&
        follows_loops(writer, domain, find_source(writer, factors[1]), named->loops[1])) {
      return named;
    }
  }
  return NULL;
}

// Whether the cast that a named op gives its operands does what the factor's conversion does.
static bool cast_suffices(Scalar *factor, bool casts_unsigned) {
  const Scalar *read = factor->opcode == SCALAR_CONVERT ? factor->operands[0] : factor;
  if (read->opcode != SCALAR_READ) return false;
  if (type_is_float(read->type)) return read == factor || type_is_float(factor->type);
  bool extends = type_is_float(factor->type) || type_bits(factor->type) > type_bits(read->type);
  return !extends || type_is_signed(read->type) != casts_unsigned;
}

// The factor's tensor, with its conversion and its zero point applied unless the named op's cast is enough.
static Ssa write_factor(Writer *writer, Scalar *factor, bool casts_unsigned) {
  Scalar *read = find_source(writer, factor);
  return cast_suffices(factor, casts_unsigned) ? find_node(writer, read->tensor)
                                               : write_over_source(writer, factor, read);
}

static Ssa write_named(Writer *writer, const NamedContraction *named, Scalar *const *factors, Ssa output,
                       const Location *location) {
  int gain = 0;
  for (int i = 0; i < 2; i++) gain += cast_suffices(factors[i], true) - cast_suffices(factors[i], false);
  bool casts_unsigned = named->can_cast_unsigned && gain > 0;
  SsaList inputs = {0};
  for (int i = 0; i < 2; i++) LIST_PUSH(writer->arena, &inputs, write_factor(writer, factors[i], casts_unsigned));
  return write_op(writer, output.type, "linalg.%s%s ins(%s) outs(%s : %s) -> %s%s", named->name,
                  spell_attributes(writer, casts_unsigned ? "cast = #linalg.type_fn<cast_unsigned>" : "", location),
                  spell_operands(writer, inputs), output.name, output.type, output.type,
                  spell_location(writer, location));
}

Ssa write_contraction(Writer *writer, const Op *generic, Ssa output) {
  Context *context = writer->context;
  Scalar *factors[2];
  if (!match_contraction(generic, factors)) return (Ssa){0};
  const NamedContraction *named = find_named(writer, &generic->domain, factors);
  if (named) return write_named(writer, named, factors, output, generic->location);
  Scalar *sum = scalar_binary(context, SCALAR_ADD, scalar_accumulator(context, factors[0]->type, 0),
                              scalar_binary(context, SCALAR_MULTIPLY, factors[0], factors[1]));
  return write_nest(writer, &(Nest){&generic->domain, {&sum, 1, 1}, ssa_list_of(&output), generic->location}).items[0];
}
