// Has the ops of a quantised model pass bytes to each other, rather than the floats that its graph spells out between
// them. No result changes.
//
// - A tensor that is only ever quantised is stored so. Going backwards, that reaches the pieces of a concatenation.
// - A dequantised tensor is stored as its codes, unless a reader would convert them more than once.
// - Between a dequantiser and its inverse, a maximum is that of the codes.
#include <math.h>

#include "transform/common/contraction.h"
#include "transform/common/quantizers.h"
#include "transform/common/uses.h"
#include "transform/common/views.h"
#include "transform/passes.h"

// A formula of one value is written as one of the first accumulator.
static Scalar *as_formula(Context *context, Scalar *root, Scalar *argument) {
  return scalar_replace(context, root, argument, scalar_accumulator(context, argument->type, 0));
}

static Scalar *apply_formula(Context *context, Scalar *formula, Scalar *argument) {
  return scalar_replace(context, formula, scalar_accumulator(context, argument->type, 0), argument);
}

static Scalar *apply_beneath_guards(Context *context, Scalar *formula, Scalar *value) {
  if (value->opcode != SCALAR_GUARD || !value->only_chooses_reads) return apply_formula(context, formula, value);
  return scalar_guard(context, value->expr, apply_beneath_guards(context, formula, value->operands[0]),
                      apply_beneath_guards(context, formula, value->operands[1]));
}

static bool is_quantized_maximum(Context *context, const Op *op) {
  Quantizer quantizer;
  Scalar *greatest = scalar_accumulator(context, TYPE_F32, 0);
  if (op->accumulators.count != 1 || !match_quantizer(generic_store(op)->value, &quantizer)) return false;
  const Scalar *update = op->accumulators.items[0].update;
  return quantizer.operand == greatest && update->opcode == SCALAR_MAX && update->operands[0] == greatest &&
         !update->operands[1]->has_accumulator && op->accumulators.items[0].initial->opcode == SCALAR_CONSTANT;
}

// quantizer(value), if that takes no arithmetic; or NULL.
static Scalar *recover_codes(Context *context, Scalar *quantizer, Scalar *value) {
  if (value->opcode == SCALAR_GUARD) {
    Scalar *sides[] = {recover_codes(context, quantizer, value->operands[0]),
                       recover_codes(context, quantizer, value->operands[1])};
    return sides[0] && sides[1] ? scalar_guard(context, value->expr, sides[0], sides[1]) : NULL;
  }
  Scalar *code = apply_formula(context, quantizer, value);
  if (value->opcode == SCALAR_CONSTANT) return isnan(bits_to_double(value->type, value->bits)) ? NULL : code;
  Quantizer source;
  if (!match_dequantizer(value, &source) || source.operand->type != code->type) return NULL;
  uint8_t table[BYTE_VALUES];
  tabulate_function(context, code, source.operand, table);
  return table_is_identity(table) ? source.operand : NULL;
}

// quantize(max(dequantize(codes))) -> max(codes)
static void pool_codes(Context *context, Op *op) {
  if (!is_quantized_maximum(context, op)) return;
  Accumulator *accumulator = &op->accumulators.items[0];
  Scalar **value = &generic_store(op)->value, *initial = recover_codes(context, *value, accumulator->initial),
         *codes = recover_codes(context, *value, accumulator->update->operands[1]);
  if (!initial || !codes) return;
  *value = scalar_accumulator(context, codes->type, 0);
  *accumulator = (Accumulator){initial, scalar_binary(context, SCALAR_MAX, *value, codes)};
}

// A tensor of floats, and the one of bytes that takes its place.
typedef struct {
  const Value *floats;
  Value *codes;
  Scalar *formula;  // The quantiser that all readers apply, or the dequantiser that they are to.
} Exchange;

static void store_instead(Context *context, Op *op, Scalar *value, Exchange *exchange) {
  Store *store = generic_store(op);
  op->result = store->target = exchange->codes = value_create(context, value->type, &op->result->shape, op);
  op->result->name = exchange->floats->name;
  store->value = value;
}

// The read of the floats that `node` quantises, or NULL.
static Scalar *quantized_read(const Exchange *exchange, Scalar *node) {
  Quantizer quantizer;
  bool matches = is_byte(node) && match_quantizer(node, &quantizer) && quantizer.operand->tensor == exchange->floats;
  return matches ? quantizer.operand : NULL;
}

// Until there are codes, this only notes the quantiser, and hides the reads beneath it.
static Scalar *skip_quantizer(Rewriter *rewriter, Scalar *node) {
  Exchange *exchange = rewriter->state;
  Scalar *read = quantized_read(exchange, node);
  if (!read || read->depth) return NULL;
  if (exchange->codes) return scalar_read(rewriter->context, exchange->codes, read->indices);
  Scalar *formula = as_formula(rewriter->context, node, read);
  if (!exchange->formula) exchange->formula = formula;
  return formula == exchange->formula ? scalar_bits(rewriter->context, node->type, 0) : NULL;
}

static bool only_quantizes(Context *context, const Op *reader, Exchange *exchange) {
  bool quantizes = false;
  ScalarList nodes = op_scalars(context, reader);
  FOR_EACH (node, nodes) quantizes |= quantized_read(exchange, node) != NULL;
  if (!quantizes) return false;
  Rewriter rewriter = {.context = context, .before = skip_quantizer, .state = exchange};
  ScalarList others = op_reads(context, generic_over(reader, &reader->domain, &rewriter));
  FOR_EACH (read, others) {
    if (read->tensor == exchange->floats) return false;
  }
  return true;
}

static bool quantize_early(Context *context, Op *op, Block readers) {
  Exchange exchange = {.floats = op->result};
  FOR_EACH (reader, readers) {
    if (reader->opcode != OP_GENERIC || !only_quantizes(context, reader, &exchange)) return false;
  }
  store_instead(context, op, apply_beneath_guards(context, exchange.formula, generic_store(op)->value), &exchange);
  FOR_EACH (reader, readers)
    op_rewrite(reader, &(Rewriter){.context = context, .before = skip_quantizer, .state = &exchange});
  return true;
}

static Scalar *dequantize_read(Rewriter *rewriter, Scalar *node) {
  const Exchange *exchange = rewriter->state;
  if (node->tensor != exchange->floats) return node;
  return apply_formula(rewriter->context, exchange->formula,
                       scalar_read(rewriter->context, exchange->codes, node->indices));
}

static bool takes_codes(Context *context, const Op *reader, const Value *tensor) {
  if (reader->opcode != OP_GENERIC || op_is_concatenation(reader)) return false;
  if (is_quantized_maximum(context, reader)) return true;
  int loops = reader->domain.parallel_count;
  FOR_EACH (accumulator, reader->accumulators) {
    ScalarList reads = scalar_reads(context, accumulator.update);
    FOR_EACH (read, reads) loops = read->tensor == tensor ? reader->domain.count : loops;
  }
  if (loops > reader->domain.parallel_count && is_contraction(reader)) return false;
  bool joins_pieces = !generic_reduces(reader) && generic_store(reader)->value->opcode == SCALAR_GUARD;
  return joins_pieces ||
         expr_estimate(domain_size(context, &reader->domain, 0, loops)) <= typical_size(context, tensor);
}

static void dequantize_late(Context *context, Op *op, Block readers) {
  Quantizer source;
  Scalar *value = generic_store(op)->value;
  if (!match_dequantizer(value, &source)) return;
  FOR_EACH (reader, readers) {
    if (!takes_codes(context, reader, op->result)) return;
  }
  Exchange exchange = {.floats = op->result, .formula = as_formula(context, value, source.operand)};
  store_instead(context, op, source.operand, &exchange);
  FOR_EACH (reader, readers) {
    op_rewrite(reader, &(Rewriter){.context = context, .after = dequantize_read, .state = &exchange});
    pool_codes(context, reader);
  }
}

// Returns whether any tensor changed.
static bool store_block(Context *context, const Map *all_uses, Block block) {
  bool has_changed = false;
  for (int i = block.count; i-- > 0;) {
    Op *op = block.items[i];
    has_changed |= store_block(context, all_uses, op->body);
    if (op->opcode != OP_GENERIC || value_is_constant(op->result)) continue;
    const Value *before = op->result;
    const Uses *uses = map_get(all_uses, before);
    Arena mark = context->scratch;
    if (before->type == TYPE_F32 && !uses->is_pinned && uses->readers.count &&
        !quantize_early(context, op, uses->readers))
      dequantize_late(context, op, uses->readers);
    pool_codes(context, op);
    arena_rewind(&context->scratch, mark);
    has_changed |= op->result != before;
  }
  return has_changed;
}

static void store_codes(Context *context, Function *function, const Machine *machine) {
  Map uses = find_uses(context, function);
  if (store_block(context, &uses, function->body)) simplify_pass.run(context, function, machine);
}

const Pass store_codes_pass = {"store-codes", LEVEL_GRAPH, store_codes};
