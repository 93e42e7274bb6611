#include "transform/common/codes.h"

#include "transform/common/quotients.h"

enum { NIBBLE_BITS = 4 };

Scalar *find_codes(Context *context, Scalar *operand) {
  ScalarList nodes = scalar_nodes(context, operand);
  FOR_EACH (node, nodes) {
    if (node->opcode == SCALAR_GUARD || node->opcode == SCALAR_INDEX) return NULL;
  }
  Scalar *codes = largest_plain_read(context, operand);
  return codes && codes->variables == operand->variables && type_bytes(codes->type) < type_bytes(operand->type) ? codes
                                                                                                                : NULL;
}

// Cuts the last loop in two, if `size` divides it.
static bool split_last_loop(Context *context, Op *op, OuterProduct *product, Expr *size) {
  Domain *domain = &op->domain;
  int loop = domain->count - 1;
  if (loop < domain->parallel_count || domain->count == MAX_LOOPS ||
      !expr_is(expr_modulo(context, domain->extents[loop], size), 0))
    return false;
  domain->extents[loop] = expr_divide(context, domain->extents[loop], size);
  domain->extents[domain->count++] = size;
  Rewriter rewriter = {.context = context};
  rewriter.variables[loop] = expr_add(context, expr_multiply(context, domain_variable(context, domain, loop), size),
                                      domain_variable(context, domain, loop + 1));
  op_rewrite(op, &rewriter);
  product->rows = rewrite_scalar(&rewriter, product->rows);
  product->columns = rewrite_scalar(&rewriter, product->columns);
  return true;
}

// Whether only the codes change from each column and step to the next, once blocks have their loop.
static bool separate_blocks(Context *context, Op *op, OuterProduct *product) {
  for (;;) {
    const Scalar *codes = largest_plain_read(context, product->columns), *other = NULL;
    ScalarList reads = scalar_reads(context, product->columns);
    FOR_EACH (read, reads) {
      if (read != codes && !read->depth && read->variables == codes->variables) other = read;
    }
    if (!other) return true;
    Expr *block = find_divisor(read_offset(context, other), op->domain.count - 1);
    if (!block || !expr_is_constant(block) || !split_last_loop(context, op, product, block)) return false;
  }
}

// The codes of all the steps of the last loop.
static Scalar *join_nibbles(Context *context, const Op *op, Scalar *codes) {
  Scalar *word = scalar_bits(context, TYPE_I32, 0);
  for (int i = 0; i < CODES_PER_WORD; i++) {
    Rewriter rewriter = {.context = context};
    rewriter.variables[op->domain.count - 1] = expr_constant(context, i);
    Scalar *nibble =
        scalar_binary(context, SCALAR_AND, scalar_convert(context, TYPE_I32, rewrite_scalar(&rewriter, codes)),
                      scalar_integer(context, TYPE_I32, 15));
    nibble =
        scalar_binary(context, SCALAR_SHIFT_LEFT, nibble, scalar_integer(context, TYPE_I32, (int64_t)i * NIBBLE_BITS));
    word = scalar_binary(context, SCALAR_OR, word, nibble);
  }
  return word;
}

static Scalar *extract_nibble(Context *context, Scalar *word, Expr *place, bool is_signed) {
  Expr *offset = expr_scale(context, place, is_signed ? -NIBBLE_BITS : NIBBLE_BITS);
  Expr *top = expr_constant(context, 32 - NIBBLE_BITS);
  Scalar *shift =
      scalar_convert(context, TYPE_I32, scalar_index(context, is_signed ? expr_add(context, top, offset) : offset));
  word = scalar_binary(context, is_signed ? SCALAR_SHIFT_LEFT : SCALAR_SHIFT_RIGHT, word, shift);
  return scalar_binary(context, is_signed ? SCALAR_SHIFT_RIGHT : SCALAR_AND, word,
                       scalar_integer(context, TYPE_I32, is_signed ? top->value : 15));
}

Scalar *arrange_codes(Context *context, Op *generic, OuterProduct *product) {
  if (!separate_blocks(context, generic, product)) return NULL;
  Scalar *codes = largest_plain_read(context, product->columns);
  if (!type_is_integer(codes->type) || type_bits(codes->type) > NIBBLE_BITS ||
      !split_last_loop(context, generic, product, expr_constant(context, CODES_PER_WORD)))
    return codes;
  codes = largest_plain_read(context, product->columns);
  Scalar *word = join_nibbles(context, generic, codes);
  Scalar *nibble = extract_nibble(context, word, domain_variable(context, &generic->domain, generic->domain.count - 1),
                                  type_is_signed(codes->type));
  // What converts a code converts the i32 instead: vectors of 4-bit integers make poor code.
  Rewriter rewriter = {.context = context};
  ScalarList nodes = scalar_nodes(context, product->columns);
  FOR_EACH (node, nodes) {
    if (node == codes || (node->opcode == SCALAR_CONVERT && node->operands[0] == codes))
      map_put(&context->scratch, &rewriter.done, node, scalar_convert(context, node->type, nibble));
  }
  product->columns = rewrite_scalar(&rewriter, product->columns);
  return word;
}
