#include "transform/common/generic.h"

int generic_vector_loop(const Op *generic) {
  int loop = generic->domain.parallel_count - 1;
  while (loop >= 0 && expr_is(generic->domain.extents[loop], 1)) loop--;
  return loop;
}

int generic_last_step_loop(const Op *generic) {
  int loop = generic->domain.count - 1;
  while (loop >= generic->domain.parallel_count && expr_is(generic->domain.extents[loop], 1)) loop--;
  return loop < generic->domain.parallel_count ? -1 : loop;
}

VariableSet find_selector_loops(Context *context, const Op *generic) {
  VariableSet choosing = 0, selectors = 0;
  ScalarList guards = scalars_with_opcode(context, op_scalars(context, generic), SCALAR_GUARD);
  FOR_EACH (guard, guards) {
    bool chooses = guard->operands[0]->has_read && guard->operands[1]->has_read;
    if (chooses && __builtin_popcountll(guard->expr->variables) == 1) choosing |= guard->expr->variables;
  }
  int64_t points = 1;
  for (int loop = generic_vector_loop(generic); loop-- > 0;) {
    int64_t extent = generic->domain.extents[loop]->bounds.max;
    if (!uses_loop(choosing, generic, loop) || extent > MAX_SELECTOR_EXTENT) continue;
    points *= extent;
    if (points <= MAX_SELECTOR_POINTS) selectors |= variable_bit(generic->domain.first + loop);
  }
  return selectors;
}

Expr *domain_size(Context *context, const Domain *domain, int first, int end) {
  return expr_product(context, end - first, domain->extents + first);
}

Expr *generic_result_count(Context *context, const Op *generic) {
  return domain_size(context, &generic->domain, 0, generic->domain.parallel_count);
}

Expr *generic_step_count(Context *context, const Op *generic) {
  return domain_size(context, &generic->domain, generic->domain.parallel_count, generic->domain.count);
}

Expr *generic_point_count(Context *context, const Op *generic) {
  return domain_size(context, &generic->domain, 0, generic->domain.count);
}

Shape domain_shape(const Domain *domain) {
  Shape shape = {.rank = domain->parallel_count};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = domain->extents[i];
  return shape;
}

int64_t typical_size(Context *context, const Value *tensor) {
  return expr_estimate(shape_element_count(context, &tensor->shape));
}

Scalar *generic_combined_term(const Op *generic) {
  if (generic->accumulators.count != 1) return NULL;
  const Scalar *update = generic->accumulators.items[0].update;
  if (!(scalar_info[update->opcode].traits & COMBINER)) return NULL;
  int side = update->operands[0]->opcode == SCALAR_ACCUMULATOR;
  Scalar *term = update->operands[side];
  return update->operands[!side]->opcode == SCALAR_ACCUMULATOR && !term->has_accumulator ? term : NULL;
}

bool generic_starts_at_f32_zero(const Op *generic) {
  const Scalar *initial = generic->accumulators.items[0].initial;
  return initial->opcode == SCALAR_CONSTANT && initial->type == TYPE_F32 && !initial->bits;
}

void op_rewrite(Op *op, Rewriter *rewriter) {
  for (int i = 0; i < op->accumulators.count; i++) {
    Accumulator *accumulator = &op->accumulators.items[i];
    *accumulator =
        (Accumulator){rewrite_scalar(rewriter, accumulator->initial), rewrite_scalar(rewriter, accumulator->update)};
  }
  for (int i = 0; i < op->stores.count; i++) {
    Store *store = &op->stores.items[i];
    int rank = store->target->shape.rank;
    store->indices = COPY_ARRAY(&rewriter->context->arena, Expr *, store->indices, rank);
    for (int j = 0; j < rank; j++) store->indices[j] = rewrite_expr(rewriter, store->indices[j]);
    store->value = rewrite_scalar(rewriter, store->value);
    if (store->condition) store->condition = rewrite_expr(rewriter, store->condition);
  }
}

static void rewrite_block(Block block, const Rewriter *rewriter) {
  FOR_EACH (op, block) {
    Rewriter own = *rewriter;
    op_rewrite(op, &own);
    rewrite_block(op->body, rewriter);
  }
}

void function_rewrite(Function *function, const Rewriter *rewriter) {
  rewrite_block(function->setup, rewriter);
  rewrite_block(function->body, rewriter);
}

Op *generic_over(const Op *generic, const Domain *domain, Rewriter *rewriter) {
  Arena *arena = &rewriter->context->arena;
  Op *copy = NEW(arena, Op);
  *copy = (Op){.opcode = generic->opcode, .location = generic->location, .domain = *domain};
  FOR_EACH (accumulator, generic->accumulators) LIST_PUSH(arena, &copy->accumulators, accumulator);
  FOR_EACH (store, generic->stores) LIST_PUSH(arena, &copy->stores, store);
  op_rewrite(copy, rewriter);
  return copy;
}

Value *build_over_domain(Builder *builder, const Domain *domain, int accumulator_count, const Accumulator *accumulators,
                         Scalar *value) {
  Shape shape = domain_shape(domain);
  return build_reduction(builder, &shape, domain->count - shape.rank, domain->extents + shape.rank, accumulator_count,
                         accumulators, value);
}

Value *build_generic_over(Builder *builder, const Op *generic, const Domain *domain, Rewriter *rewriter) {
  Op *copy = generic_over(generic, domain, rewriter);
  return build_over_domain(builder, domain, copy->accumulators.count, copy->accumulators.items,
                           generic_store(copy)->value);
}

Value *build_accumulation(Builder *builder, const Domain *domain, Scalar *initial, Scalar *update) {
  return build_over_domain(builder, domain, 1, &(Accumulator){initial, update},
                           scalar_accumulator(builder->context, update->type, 0));
}

Op *generic_slice(Context *context, const Op *generic, int first, Expr *const *starts, Expr *const *extents) {
  Domain domain = generic->domain;
  domain.first = first;
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < domain.count; loop++) {
    if (extents[loop]) domain.extents[loop] = extents[loop];
    Expr *variable = domain_variable(context, &domain, loop);
    rewriter.variables[generic->domain.first + loop] =
        starts[loop] ? expr_add(context, starts[loop], variable) : variable;
  }
  return generic_over(generic, &domain, &rewriter);
}

ExprList op_exprs(Context *context, const Op *op) {
  ExprList exprs = {0};
  ScalarList nodes = op_scalars(context, op);
  FOR_EACH (node, nodes) {
    if (node->expr) LIST_PUSH(&context->scratch, &exprs, node->expr);
    for (int i = 0; node->tensor && i < node->tensor->shape.rank; i++)
      LIST_PUSH(&context->scratch, &exprs, node->indices[i]);
  }
  FOR_EACH (store, op->stores) {
    if (store.condition) LIST_PUSH(&context->scratch, &exprs, store.condition);
    for (int i = 0; i < store.target->shape.rank; i++) LIST_PUSH(&context->scratch, &exprs, store.indices[i]);
  }
  return exprs;
}

Expr *read_offset(Context *context, const Scalar *read) {
  return shape_linearize(context, &read->tensor->shape, read->indices);
}

Expr *store_offset(Context *context, const Store *store) {
  return shape_linearize(context, &store->target->shape, store->indices);
}

int64_t typical_stride(Context *context, Expr *offset, int variable) {
  Expr *moved = expr_substitute(context, offset, variable, expr_constant(context, 1));
  int64_t stride = expr_estimate(expr_subtract(context, moved, offset));
  return stride < 0 ? -stride : stride;
}

bool has_unit_stride(Context *context, Expr *index, int variable) {
  Expr *stride = expr_stride(context, index, variable);
  return stride && expr_is(stride, 1);
}

bool read_lies_along(Context *context, const Scalar *scalar, int variable) {
  return scalar->opcode == SCALAR_READ && has_unit_stride(context, read_offset(context, scalar), variable);
}

bool index_is_within(Context *context, Expr *index, Expr *extent) {
  return expr_always_holds(context, index) && expr_always_holds(context, expr_condition_less(context, index, extent));
}

bool read_is_in_range(Context *context, const Scalar *read) {
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    if (!index_is_within(context, read->indices[i], read->tensor->shape.extents[i])) return false;
  }
  return true;
}

bool reads_are_in_range(Context *context, Scalar *root) {
  ScalarList reads = scalar_reads(context, root);
  FOR_EACH (read, reads) {
    if (!read_is_in_range(context, read)) return false;
  }
  return true;
}

Builder rebuild_block(Context *context, Function *function, Block *block, Block *ops) {
  *ops = *block;
  *block = (Block){0};
  return (Builder){context, function, block, NULL};
}

static void visit_block(Context *context, Function *function, Block *block, GenericVisitor *visit, const void *state) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    builder.location = op->location;
    if (op->opcode == OP_GENERIC) visit(&builder, op, state);
    visit_block(context, function, &op->body, visit, state);
    LIST_PUSH(&context->arena, block, op);
  }
}

void visit_generics(Context *context, Function *function, GenericVisitor *visit, const void *state) {
  visit_block(context, function, &function->setup, visit, state);
  visit_block(context, function, &function->body, visit, state);
}

Scalar *update_only_where(Context *context, Scalar *update, ScalarOpcode combiner, Expr *condition) {
  if (scalar_operand_count(update) < 2) return update;
  Scalar *identity = scalar_identity(context, combiner, update->type), *operands[3] = {0};
  for (int i = 0; i < scalar_operand_count(update); i++) {
    operands[i] = update->operands[i];
    if (operands[i]->opcode != SCALAR_ACCUMULATOR)
      operands[i] = scalar_guard(context, condition, operands[i], identity);
  }
  return scalar_apply(context, update->opcode, update->type, operands);
}

Scalar *build_with_last(Builder *builder, const Shape *shape, int last, Scalar *value, Expr *const *indices) {
  Context *context = builder->context;
  Shape stored = {.rank = shape->rank};
  Expr *moved[MAX_RANK];
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < shape->rank; i++) {
    int place = i == last ? shape->rank - 1 : i - (i > last);
    stored.extents[place] = shape->extents[i];
    rewriter.variables[i] = expr_variable(context, place, shape->extents[i]);
    moved[place] = indices[i];
  }
  return scalar_read(context, build_map(builder, &stored, rewrite_scalar(&rewriter, value)), moved);
}

void build_prefetch(Builder *builder, Value *buffer, Expr *offset) {
  Op *prefetch = build_op(builder, OP_PREFETCH);
  LIST_PUSH(&builder->context->arena, &prefetch->operands, buffer);
  prefetch->expr = offset;
}

bool op_has_special_function(Context *context, const Op *op) {
  ScalarList nodes = op_scalars(context, op);
  FOR_EACH (node, nodes) {
    if (scalar_info[node->opcode].traits & SPECIAL) return true;
  }
  return false;
}
