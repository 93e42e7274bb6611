// Looks up a byte that is a costly function of one other byte, such as a quantised activation with the quantisers
// around it, in a table made at compile time. A function that turns out to be the identity vanishes.
//
// Word i of a table holds the results for the codes i, i + 64, i + 128 and i + 192, so four vectors of 64 bytes hold it
// all, and a lookup is two permutations.
#include "transform/common/cost.h"
#include "transform/common/quantizers.h"
#include "transform/passes.h"

enum { TABLE_WORDS = BYTE_VALUES / 4, PERMUTED_CYCLES = 6, GATHERED_CYCLES = 20 };

typedef struct {
  Builder *builder;
  const Machine *machine;
  Map codes;  // From each node that depends on just one byte to that byte: the earliest such.
} Tabulator;

static Scalar *only_code(const Tabulator *tabulator, const Scalar *node) {
  if (scalar_info[node->opcode].traits & STRUCTURAL) return NULL;
  Scalar *code = NULL;
  for (int i = 0; i < scalar_operand_count(node); i++) {
    if (node->operands[i]->opcode == SCALAR_CONSTANT) continue;
    Scalar *own = map_get(&tabulator->codes, node->operands[i]);
    if (!own || (code && own != code)) return NULL;
    code = own;
  }
  return code;
}

static Scalar *look_up(Builder *builder, const uint8_t table[BYTE_VALUES], Scalar *code, ElementType type) {
  Context *context = builder->context;
  uint32_t *words = NEW_ARRAY(&context->arena, uint32_t, TABLE_WORDS);
  for (int i = 0; i < BYTE_VALUES; i++) words[i % TABLE_WORDS] |= (uint32_t)table[i] << i / TABLE_WORDS * 8;
  Shape shape = {1, {expr_constant(context, TABLE_WORDS)}};
  Scalar *bits = scalar_convert(context, TYPE_I32, scalar_convert(context, TYPE_U8, code));
  Scalar *place = scalar_binary(context, SCALAR_AND, bits, scalar_integer(context, TYPE_I32, TABLE_WORDS - 1));
  Expr *index = expr_data(context, scalar_convert(context, TYPE_I64, place), shape.extents[0]);
  Scalar *word = scalar_read(context, build_constant(builder, TYPE_U32, &shape, words), &index);
  Scalar *shift = scalar_binary(context, SCALAR_SHIFT_RIGHT, bits, scalar_integer(context, TYPE_I32, 3));
  shift = scalar_binary(context, SCALAR_AND, shift, scalar_integer(context, TYPE_I32, 24));
  return scalar_convert(context, type,
                        scalar_binary(context, SCALAR_SHIFT_RIGHT, word, scalar_convert(context, TYPE_U32, shift)));
}

static Scalar *replace_function(Rewriter *rewriter, Scalar *node) {
  Context *context = rewriter->context;
  const Tabulator *tabulator = rewriter->state;
  Scalar *code = is_byte(node) ? map_get(&tabulator->codes, node) : NULL;
  if (!code || code == node) return NULL;
  uint8_t table[BYTE_VALUES];
  tabulate_function(context, node, code, table);
  if (table_is_identity(table)) return scalar_convert(context, node->type, rewrite_scalar(rewriter, code));
  double lookup_cycles = 4 * tabulator->machine->vector_bytes >= BYTE_VALUES ? PERMUTED_CYCLES : GATHERED_CYCLES;
  if (scalar_cycles(context, node) - scalar_cycles(context, code) <= lookup_cycles) return NULL;
  return look_up(tabulator->builder, table, rewrite_scalar(rewriter, code), node->type);
}

static void tabulate_generic(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  if (value_is_constant(op->result)) return;
  Tabulator tabulator = {.builder = builder, .machine = machine};
  ScalarList nodes = op_scalars(context, op);
  FOR_EACH (node, nodes) {
    Scalar *code = only_code(&tabulator, node);
    if (code || is_byte(node)) map_put(&context->scratch, &tabulator.codes, node, code ? code : node);
  }
  if (tabulator.codes.count)
    op_rewrite(op, &(Rewriter){.context = context, .before = replace_function, .state = &tabulator});
}

static void tabulate_bytes(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, tabulate_generic, machine);
}

const Pass tabulate_bytes_pass = {"tabulate-bytes", LEVEL_GRAPH, tabulate_bytes};
