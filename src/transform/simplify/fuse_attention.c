// Finds attention among a graph's generics, and makes it one generic with an online softmax.
//
// A chain is all that is computed from one contraction, up to a second one, which must be its only way out. Writing the
// chain's elementwise ops out in the second contraction's variables leaves a formula for the weight of each key, over
// the first product and over reductions along the keys. Since scalars are interned, comparing pointers then tells
// whether those reductions are the maximum and the sum of this very row, however it was reshaped on the way.
//
// The weight is exp(score - c) under any factors and conditions that are the same for all keys, so these apply to the
// finished sum instead. Roundings between the score and the second product are dropped.
#include <math.h>

#include "ops/formula.h"
#include "transform/common/attention_tiles.h"
#include "transform/common/contraction.h"
#include "transform/common/dead_ops.h"
#include "transform/common/online_attention.h"
#include "transform/common/resident.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

enum {
  MAX_CHAIN_OPS = 40,
  MAX_EXPANSIONS = 256,
  MAX_SCORE_NODES = 96,
  MAX_SCALINGS = 8,
  MAX_MASK_DEPTH = 3,
  MAX_MASK_NODES = 12,
};

typedef struct {
  Context *context;
  const Op *first;
  Op *second;
  Map members;        // The results of the first contraction and of the ops between.
  Rewriter expander;  // Writes out the elementwise members.
  Rewriter finisher;  // Puts accumulators in place of the reducing ones.
  int expansions_left;
  Scalar *power;  // exp(score - offset)
  Scalar *score, *offset;
  bool has_failed;
} Chain;

static bool is_matrix_product(const Op *op) {
  return op->opcode == OP_GENERIC && op->domain.count == op->domain.parallel_count + 1 && is_contraction(op) &&
         generic_starts_at_f32_zero(op);
}

static bool gather_members(Chain *chain, const Map *all_uses, const Op *member) {
  const Uses *uses = map_get(all_uses, member->result);
  if (map_get(&chain->members, member->result)) return true;
  if (uses->is_pinned || chain->members.count == MAX_CHAIN_OPS) return false;
  map_put(&chain->context->scratch, &chain->members, member->result, member->result);
  FOR_EACH (reader, uses->readers) {
    if (reader->opcode != OP_GENERIC) return false;
    if (!is_contraction(reader)) {
      if (!gather_members(chain, all_uses, reader)) return false;
    } else if (chain->second && chain->second != reader) {
      return false;
    } else {
      chain->second = reader;
    }
  }
  return true;
}

static bool is_member(const Chain *chain, const Scalar *node) {
  return node->tensor && map_get(&chain->members, node->tensor);
}

static ScalarList member_reads(const Chain *chain, Scalar *root) {
  ScalarList reads = scalar_reads(chain->context, root), members = {0};
  FOR_EACH (read, reads) {
    if (is_member(chain, read)) LIST_PUSH(&chain->context->scratch, &members, read);
  }
  return members;
}

// Gives `stand_in`, so that a rewrite can run to its end.
static Scalar *fail(Chain *chain, Scalar *stand_in) {
  chain->has_failed = true;
  return stand_in;
}

static Scalar *expand_member(Rewriter *rewriter, Scalar *node) {
  Chain *chain = rewriter->state;
  if (!is_member(chain, node)) return node;
  if (node->expr || node->depth || chain->expansions_left-- <= 0) return fail(chain, node);
  if (generic_reduces(node->tensor->op)) return node;
  return rewrite_scalar(rewriter, generic_value_at(chain->context, node->tensor->op, node->indices));
}

// A part of the reduction that `read` reads, at that place and with `step` for its reduction's variable.
static Scalar *part_at(Chain *chain, const Scalar *read, Scalar *part, Expr *step) {
  Rewriter rewriter = {.context = chain->context};
  int rank = read->tensor->shape.rank;
  for (int i = 0; i < rank; i++) rewriter.variables[i] = read->indices[i];
  rewriter.variables[rank] = step;
  return rewrite_scalar(&chain->expander, rewrite_scalar(&rewriter, part));
}

static bool is_up_to_single(ElementType type) { return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16; }

static Scalar *skip_roundings(Scalar *scalar) {
  while (scalar->opcode == SCALAR_CONVERT && is_up_to_single(scalar->type) &&
         is_up_to_single(scalar->operands[0]->type))
    scalar = scalar->operands[0];
  return scalar;
}

static Scalar *skip_widening(Scalar *scalar) {
  bool widens = scalar->opcode == SCALAR_CONVERT && type_contains(scalar->type, scalar->operands[0]->type);
  return widens ? scalar->operands[0] : scalar;
}

static bool is_number(const Scalar *scalar, double number) {
  return scalar->opcode == SCALAR_CONSTANT && bits_to_double(scalar->type, scalar->bits) == number;
}

// Whether an expanded scalar differs from key to key.
static bool follows_keys(const Chain *chain, Scalar *scalar) {
  ScalarList reads = member_reads(chain, scalar);
  FOR_EACH (read, reads) {
    if (read->tensor == chain->first->result) return true;
  }
  return uses_loop(scalar->variables, chain->second, online_key_loop(chain->second));
}

// What a scalar that is the same for all keys comes to, once the accumulators have seen them all.
static Scalar *finished(Chain *chain, Scalar *scalar) {
  return follows_keys(chain, scalar) ? fail(chain, scalar) : rewrite_scalar(&chain->finisher, scalar);
}

// The accumulators count in units of exp(shift), and the graph in units of exp(offset). An offset of -inf so makes a
// row without a finite score NaN, as it is in the graph.
static Scalar *sum_of_powers(Chain *chain, Scalar *power, int accumulator) {
  Context *context = chain->context;
  const Scalar *difference = skip_roundings(power->operands[0]);
  if (difference->opcode != SCALAR_SUBTRACT || (chain->power && chain->power != power)) return NULL;
  if (!chain->power) {
    chain->power = power;
    chain->score = skip_widening(difference->operands[0]);
    chain->offset = scalar_convert(context, TYPE_F32, finished(chain, difference->operands[1]));
  }
  if (!chain->offset) return NULL;
  Scalar *shift = online_attention_shift(context, online_accumulator(context, ONLINE_MAXIMUM));
  Scalar *unit = scalar_unary(context, SCALAR_EXP, scalar_binary(context, SCALAR_SUBTRACT, shift, chain->offset));
  return scalar_binary(context, SCALAR_MULTIPLY, online_accumulator(context, accumulator), unit);
}

static Scalar *sum_over_keys(Chain *chain, Scalar *weight, int accumulator);

// A weight that is replaced by 0 where it is NaN, or where a condition on the whole row says so. If one weight of a
// row is NaN then so is their total, and the others are NaN or 0.
static Scalar *sum_of_kept(Chain *chain, const Scalar *select, int accumulator) {
  Context *context = chain->context;
  Scalar *condition = select->operands[0], *zero = scalar_bits(context, TYPE_F32, 0);
  bool keeps_if_true = is_number(select->operands[2], 0);
  if (!keeps_if_true && !is_number(select->operands[1], 0)) return NULL;
  Scalar *weight = select->operands[keeps_if_true ? 1 : 2], *sum = sum_over_keys(chain, weight, accumulator);
  if (!sum) return NULL;
  if (!keeps_if_true) condition = scalar_unary(context, SCALAR_NOT, condition);
  if (condition->opcode != SCALAR_EQUAL || skip_widening(condition->operands[0]) != skip_widening(weight) ||
      condition->operands[0] != condition->operands[1])
    return scalar_select(context, finished(chain, condition), sum, zero);
  Scalar *total =
      scalar_replace(context, sum, online_accumulator(context, accumulator), online_accumulator(context, ONLINE_TOTAL));
  return scalar_select(context, formula_is_nan(context, total), zero, sum);
}

// With ONLINE_TOTAL, the sum of the weights; with ONLINE_SUM, that of their products with the values. Or NULL.
static Scalar *sum_over_keys(Chain *chain, Scalar *weight, int accumulator) {
  weight = skip_roundings(weight);
  if (!is_up_to_single(weight->type) || chain->expansions_left-- <= 0) return NULL;
  if (weight->opcode == SCALAR_EXP) return sum_of_powers(chain, weight, accumulator);
  if (weight->opcode == SCALAR_SELECT) return sum_of_kept(chain, weight, accumulator);
  if (weight->opcode != SCALAR_MULTIPLY && weight->opcode != SCALAR_DIVIDE) return NULL;
  int varying = weight->opcode == SCALAR_MULTIPLY && !follows_keys(chain, weight->operands[0]);
  Scalar *sum = sum_over_keys(chain, weight->operands[varying], accumulator);
  if (!sum) return NULL;
  Scalar *factor = scalar_convert(chain->context, TYPE_F32, finished(chain, weight->operands[!varying]));
  // One reciprocal serves all the features of a row.
  if (weight->opcode == SCALAR_DIVIDE) factor = formula_reciprocal(chain->context, factor);
  return scalar_binary(chain->context, SCALAR_MULTIPLY, sum, factor);
}

// and(score == -inf) over the keys, or its negation or(score != -inf); or NULL.
static Scalar *test_of_masking(const Chain *chain, ScalarOpcode combiner, Scalar *term) {
  Context *context = chain->context;
  Scalar *equality = combiner == SCALAR_OR ? scalar_unary(context, SCALAR_NOT, term) : term;
  if (equality->opcode != SCALAR_EQUAL || skip_widening(equality->operands[0]) != chain->score ||
      !is_number(equality->operands[1], -INFINITY))
    return NULL;
  Scalar *is_masked = scalar_binary(context, SCALAR_EQUAL, online_accumulator(context, ONLINE_MAXIMUM),
                                    scalar_number(context, TYPE_F32, -INFINITY));
  return combiner == SCALAR_OR ? scalar_unary(context, SCALAR_NOT, is_masked) : is_masked;
}

static Scalar *reduce_over_keys(Chain *chain, ScalarOpcode combiner, Scalar *term) {
  if (combiner == SCALAR_ADD) return sum_over_keys(chain, term, ONLINE_TOTAL);
  if (combiner == SCALAR_MAX)
    return skip_widening(term) == chain->score ? online_accumulator(chain->context, ONLINE_MAXIMUM) : NULL;
  bool is_logical = term->type == TYPE_BOOL && (combiner == SCALAR_AND || combiner == SCALAR_OR);
  return is_logical ? test_of_masking(chain, combiner, term) : NULL;
}

static Scalar *finish_reduction(Rewriter *rewriter, Scalar *read) {
  Chain *chain = rewriter->state;
  Context *context = chain->context;
  if (!is_member(chain, read)) return read;
  const Op *reduction = read->tensor->op;
  const Domain *loops = &reduction->domain, *outer = &chain->second->domain;
  Scalar *term = generic_combined_term(reduction);
  if (chain->has_failed || !term || loops->count != loops->parallel_count + 1 ||
      loops->extents[loops->parallel_count] != outer->extents[outer->parallel_count])
    return fail(chain, read);
  Accumulator own = reduction->accumulators.items[0];
  ScalarOpcode combiner = own.update->opcode;
  Scalar *variable = scalar_accumulator(context, own.update->type, 0);
  Expr *key = domain_variable(context, outer, outer->parallel_count);
  Scalar *reduced = reduce_over_keys(chain, combiner, part_at(chain, read, term, key));
  if (!reduced) return fail(chain, read);
  reduced = scalar_convert(context, variable->type, reduced);
  if (own.initial != scalar_identity(context, combiner, variable->type))
    reduced = scalar_binary(context, combiner, reduced, finished(chain, part_at(chain, read, own.initial, key)));
  // The product's accumulator is number 0 too, but no finished scalar mentions it.
  return scalar_replace(context, finished(chain, part_at(chain, read, generic_store(reduction)->value, key)), variable,
                        reduced);
}

// The operand without the factors, the same for every element, that it was given on its way from another tensor. They
// cost less on the product than as passes over the queries and the keys.
static Scalar *take_out_factors(Context *context, Scalar *operand, Scalar **product) {
  Scalar *source = operand;
  for (int step = 0; step < MAX_SCALINGS; step++) {
    source = skip_widening(source);
    if (source->opcode == SCALAR_READ && !source->expr && value_is(source->tensor, OP_GENERIC) &&
        !generic_reduces(source->tensor->op))
      source = skip_widening(generic_value_at(context, source->tensor->op, source->indices));
    if (source->opcode != SCALAR_MULTIPLY && source->opcode != SCALAR_DIVIDE) break;
    int side = source->opcode == SCALAR_MULTIPLY && !source->operands[0]->variables;
    Scalar *factor = source->operands[!side], *read = skip_widening(source->operands[side]);
    if (!is_up_to_single(source->type) || factor->variables || read->opcode != SCALAR_READ || read->depth) break;
    *product = scalar_binary(context, source->opcode, *product, scalar_convert(context, TYPE_F32, factor));
    source = operand = scalar_convert(context, TYPE_F32, read);
  }
  return operand;
}

static Scalar *expand_mask(Rewriter *rewriter, Scalar *read) {
  if (read->opcode != SCALAR_READ || read->expr || read->depth || !value_is(read->tensor, OP_GENERIC)) return read;
  const Op *producer = read->tensor->op;
  if (generic_reduces(producer) || generic_store(producer)->value->depth > MAX_MASK_DEPTH) return read;
  return generic_value_at(rewriter->context, producer, read->indices);
}

// A mask is a tensor of its own once an index condition has met one from data. Its formula shows which keys to skip.
static void uncover_index_conditions(Context *context, OnlineAttention *attention) {
  OnlineAttention deeper = *attention;
  int most = scalar_nodes(context, attention->score).count + MAX_MASK_NODES;
  for (int level = 0; level < MAX_MASK_DEPTH && !online_visibility(context, attention)->variables; level++) {
    deeper.score = rewrite_scalar(&(Rewriter){.context = context, .after = expand_mask}, deeper.score);
    if (scalar_nodes(context, deeper.score).count > most) return;
    if (online_visibility(context, &deeper)->variables) *attention = deeper;
  }
}

// Finds the query and the key behind the chain's score.
static bool find_product(Chain *chain, OnlineAttention *attention) {
  Context *context = chain->context;
  ScalarList reads = member_reads(chain, chain->score);
  if (reads.count != 1 || reads.items[0]->tensor != chain->first->result || !read_is_in_range(context, reads.items[0]))
    return false;
  const Op *first = chain->first;
  Scalar *read = reads.items[0], *operands[2], *sum = online_accumulator(context, ONLINE_PRODUCT), *scaled = sum;
  Expr *step = expr_variable(context, online_depth_loop(chain->second), first->domain.extents[first->domain.count - 1]);
  match_contraction(first, operands);
  bool follows[2];
  for (int i = 0; i < 2; i++) {
    operands[i] = take_out_factors(context, part_at(chain, read, operands[i], step), &scaled);
    follows[i] = follows_keys(chain, operands[i]);
  }
  Scalar *product = scalar_replace(context, part_at(chain, read, generic_store(first)->value, step), sum, scaled);
  attention->query = operands[follows[0]];
  attention->key = operands[!follows[0]];
  attention->score = scalar_convert(context, TYPE_F32, scalar_replace(context, chain->score, read, product));
  return !(follows[0] && follows[1]) && attention->score->has_accumulator &&
         scalar_nodes(context, attention->score).count <= MAX_SCORE_NODES;
}

// Gives the weighted sum of the values, or NULL.
static Scalar *match_chain(Chain *chain, OnlineAttention *attention) {
  Scalar *operands[2];
  match_contraction(chain->second, operands);
  int side = !member_reads(chain, operands[0]).count;
  attention->value = operands[!side];
  if (member_reads(chain, attention->value).count || member_reads(chain, generic_store(chain->second)->value).count)
    return NULL;
  Scalar *sum = sum_over_keys(chain, rewrite_scalar(&chain->expander, operands[side]), ONLINE_SUM);
  return sum && !chain->has_failed && find_product(chain, attention) ? sum : NULL;
}

// Whether the target has a kernel for it that beats separate ones. `chain->second` does not have its depth loop yet.
typedef bool Suits(const Machine *machine, const Chain *chain, const OnlineAttention *attention);

static bool suits_tensor_cores(const Machine *machine, const Chain *chain, const OnlineAttention *attention) {
  (void)chain;
  ElementType key_type, value_type;
  return online_operand_types(machine, attention, &key_type, &value_type);
}

// A decoder's step has too few queries, and is bound by reading its caches.
static bool suits_vectors(const Machine *machine, const Chain *chain, const OnlineAttention *attention) {
  Scalar *operands[2];
  match_contraction(chain->second, operands);
  return find_attention_tiles(machine, chain->second, attention, &(AttentionTiles){0}) &&
         find_resident_operand(chain->context, chain->second, operands) < 0;
}

typedef struct {
  const Machine *machine;
  Suits *suits;
  Map uses;
} Fuser;

static void fuse_from(Context *context, const Fuser *fuser, const Op *first) {
  Chain chain = {.context = context, .first = first, .expansions_left = MAX_EXPANSIONS};
  chain.expander = (Rewriter){.context = context, .after = expand_member, .state = &chain};
  chain.finisher = (Rewriter){.context = context, .after = finish_reduction, .state = &chain};
  Expr *depth = first->domain.extents[first->domain.count - 1];
  if (!expr_is_constant(depth) || depth->value < 2 || depth->value > MAX_ONLINE_DEPTH) return;
  if (!gather_members(&chain, &fuser->uses, first) || !chain.second || !is_matrix_product(chain.second)) return;
  OnlineAttention attention;
  Scalar *sum = match_chain(&chain, &attention);
  if (!sum || !fuser->suits(fuser->machine, &chain, &attention)) return;
  uncover_index_conditions(context, &attention);
  Op *op = chain.second;
  Expr *has_keys = expr_offset(context, op->domain.extents[online_key_loop(op)], -1);
  sum = scalar_guard(context, has_keys, sum, scalar_bits(context, TYPE_F32, 0));
  generic_store(op)->value =
      scalar_replace(context, generic_store(op)->value, scalar_accumulator(context, TYPE_F32, 0), sum);
  op->domain.extents[op->domain.count++] = depth;
  op->location = location_join(context, first->location, op->location);
  set_online_attention(context, op, &attention);
}

static void fuse_block(Context *context, const Fuser *fuser, const Block *block) {
  FOR_EACH (op, *block) {
    fuse_block(context, fuser, &op->body);
    Arena mark = context->scratch;
    if (is_matrix_product(op)) fuse_from(context, fuser, op);
    arena_rewind(&context->scratch, mark);
  }
}

static void fuse_attention(Context *context, Function *function, const Machine *machine) {
  Suits *suits = machine->block_bytes ? suits_tensor_cores : suits_vectors;
  fuse_block(context, &(Fuser){machine, suits, find_uses(context, function)}, &function->body);
  remove_dead_ops(context, function);
}

const Pass fuse_attention_pass = {"fuse-attention", LEVEL_GRAPH, fuse_attention};
