#include "transform/tile/attention_task.h"

#include <string.h>

Value *task_scratch(Place *place, ElementType type, Expr *rows, Expr *columns) {
  return build_buffer(&place->builder, type, rows ? &(Shape){2, {rows, columns}} : &(Shape){1, {columns}});
}

Scalar *task_read(const Tiler *tiler, Value *buffer, Expr *first, Expr *second) {
  return scalar_read(tiler->m.context, buffer, (Expr *[]){first, second});
}

Expr *task_enter_loop(Place *place, Expr *count) {
  Expr *variable = expr_variable(place->builder.context, place->depth, count);
  if (!expr_is(count, 1)) place->builder = build_for(&place->builder, place->depth++, count);
  return variable;
}

void step_start(const Tiler *tiler, const Place *place, Step *step, int parallel_count, int count, const Span *spans) {
  Context *context = tiler->m.context;
  *step = (Step){.op = NEW(&context->arena, Op), .rewriter.context = context};
  *step->op = (Op){.opcode = OP_GENERIC, .location = tiler->op->location};
  Domain *domain = &step->op->domain;
  *domain = (Domain){place->depth, parallel_count, count, {0}};
  memcpy(step->rewriter.variables, tiler->starts, sizeof(tiler->starts));
  for (int i = 0; i < count; i++) {
    int loop = spans[i].loop;
    domain->extents[i] = spans[i].extent;
    step->at[loop] = domain_variable(context, domain, i);
    step->rewriter.variables[loop] = expr_add(context, tiler->starts[loop], step->at[loop]);
  }
}

void step_reduce(const Tiler *tiler, Step *step, Scalar *initial, Scalar *update) {
  LIST_PUSH(&tiler->m.context->arena, &step->op->accumulators, (Accumulator){initial, update});
}

void step_store(const Tiler *tiler, Step *step, Value *target, Expr *first, Expr *second, Scalar *value) {
  Arena *arena = &tiler->m.context->arena;
  Expr *indices[] = {first, second};
  LIST_PUSH(arena, &step->op->stores, (Store){target, COPY_ARRAY(arena, Expr *, indices, 2), value, NULL});
}

void step_add(const Tiler *tiler, const Place *place, const Step *step) {
  LIST_PUSH(&tiler->m.context->arena, place->builder.block, step->op);
}
