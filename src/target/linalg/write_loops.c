// Updates and loops, as `scf` ops that carry tensors.
#include "target/linalg/writer.h"

// `%1, %2 = `, or "".
static const char *spell_results(Writer *writer, SsaList results) {
  return results.count ? arena_format(writer->arena, "%s = ", spell_names(writer, results)) : "";
}

// `%3 = %1, %4 = %2`
static const char *spell_initialized(Writer *writer, SsaList arguments, SsaList initial) {
  Text list = {.arena = writer->arena};
  FOR_EACH (argument, arguments) {
    separate_item(&list);
    text_print(&list, "%s = %s", argument.name, initial.items[argument_index].name);
  }
  return text_string(&list);
}

// Opens an scf.for whose variable is `counter`, and replaces `carried` by its arguments. Gives its results.
static SsaList open_for(Writer *writer, const Expr *counter, Expr *extent, SsaList *carried) {
  Context *context = writer->context;
  SsaList range = write_indices(writer, 3, (Expr *[]){expr_constant(context, 0), extent, expr_constant(context, 1)});
  SsaList results = new_ssas_like(writer, *carried);
  Ssa variable = new_ssa(writer, "index");
  SsaList arguments = new_ssas_like(writer, *carried);
  const char *carries = results.count
                            ? arena_format(writer->arena, " iter_args(%s) -> (%s)",
                                           spell_initialized(writer, arguments, *carried), spell_types(writer, results))
                            : "";
  write_line(writer, "%sscf.for %s = %s to %s step %s%s {", spell_results(writer, results), variable.name,
             range.items[0].name, range.items[1].name, range.items[2].name, carries);
  region_open(writer);
  bind_node(writer, counter, variable);
  *carried = arguments;
  return results;
}

static void close_loop(Writer *writer, SsaList yields, const Location *location) {
  region_close(writer, "scf.yield", yields);
  write_line(writer, "}%s", spell_location(writer, location));
}

// Opens the first region of an scf.if with results like `models`, and gives them.
static SsaList open_if(Writer *writer, Ssa condition, SsaList models) {
  SsaList results = new_ssas_like(writer, models);
  write_line(writer, "%sscf.if %s -> (%s) {", spell_results(writer, results), condition.name,
             spell_types(writer, results));
  region_open(writer);
  return results;
}

typedef struct {
  Ssa value, condition;
  SsaList indices;
} EvaluatedStore;

static Ssa write_insert(Writer *writer, const EvaluatedStore *store, Ssa tensor) {
  Ssa result = store->condition.name ? open_if(writer, store->condition, ssa_list_of(&tensor)).items[0] : (Ssa){0};
  Ssa changed = write_op(writer, tensor.type, "tensor.insert %s into %s[%s] : %s", store->value.name, tensor.name,
                         spell_names(writer, store->indices), tensor.type);
  if (!result.name) return changed;
  region_close(writer, "scf.yield", ssa_list_of(&changed));
  write_else_yield(writer, ssa_list_of(&tensor));
  return result;
}

// All the reads come before the first insertion, so bufferization needs no copies.
static SsaList write_stores(Writer *writer, const Op *update, SsaList carried) {
  scope_open(writer);
  bind_tensors(writer, update->results, carried);
  FOR_EACH (store, update->stores) mark_eager(writer, store.value);
  EvaluatedStore *evaluated = NEW_ARRAY(writer->arena, EvaluatedStore, update->stores.count);
  FOR_EACH (store, update->stores) {
    evaluated[store_index].value = write_scalar(writer, store.value);
    evaluated[store_index].indices = write_indices(writer, store.target->shape.rank, store.indices);
    if (store.condition) evaluated[store_index].condition = write_condition(writer, store.condition);
  }
  FOR_EACH (store, update->stores) {
    bind_node(writer, store.target, write_insert(writer, &evaluated[store_index], find_node(writer, store.target)));
  }
  SsaList results = find_tensors(writer, update->results);
  scope_close(writer);
  return results;
}

static SsaList write_update_from(Writer *writer, const Op *update, int loop, SsaList carried) {
  const Domain *domain = &update->domain;
  while (loop < domain->count && expr_is(domain->extents[loop], 1)) loop++;
  if (loop == domain->count) return write_stores(writer, update, carried);
  SsaList results = open_for(writer, domain_variable(writer->context, domain, loop), domain->extents[loop], &carried);
  close_loop(writer, write_update_from(writer, update, loop + 1, carried), update->location);
  return results;
}

void write_update(Writer *writer, const Op *update) {
  bind_tensors(writer, update->results, write_update_from(writer, update, 0, find_tensors(writer, update->operands)));
}

// Gives the next values of `carried`: the loop's arguments, and then its stacks.
static SsaList write_iteration(Writer *writer, const Op *loop, SsaList carried) {
  bind_tensors(writer, loop->arguments, carried);
  write_block(writer, loop->body);
  SsaList next = find_tensors(writer, loop->yields);
  for (int i = loop->arguments.count; i < next.count; i++) {
    Slice row = slice_from_origin(writer->context, &loop->results.items[i]->shape);
    row.offsets[0] = loop->counter;
    row.shape.extents[0] = expr_constant(writer->context, 1);
    next.items[i] = write_insert_slice(writer, next.items[i], carried.items[i], &row);
  }
  return next;
}

static SsaList write_for(Writer *writer, const Op *loop, SsaList carried) {
  for (int i = loop->arguments.count; i < loop->results.count; i++) {
    const Value *stack = loop->results.items[i];
    LIST_PUSH(writer->arena, &carried, write_empty(writer, stack->type, &stack->shape));
  }
  SsaList results = open_for(writer, loop->counter, loop->expr, &carried);
  close_loop(writer, write_iteration(writer, loop, carried), loop->location);
  return results;
}

static SsaList write_if(Writer *writer, const Op *loop, SsaList initial) {
  SsaList results = open_if(writer, write_element(writer, loop->operands.items[0]), initial);
  bind_node(writer, loop->counter, write_index(writer, expr_constant(writer->context, 0)));
  region_close(writer, "scf.yield", write_iteration(writer, loop, initial));
  write_else_yield(writer, initial);
  return results;
}

// The counter is carried last.
static SsaList write_while(Writer *writer, const Op *loop, SsaList initial) {
  Context *context = writer->context;
  int counter = initial.count;
  LIST_PUSH(writer->arena, &initial, write_index(writer, expr_constant(context, 0)));
  Ssa limit = write_index(writer, loop->expr);
  SsaList results = new_ssas_like(writer, initial), tested = new_ssas_like(writer, initial);
  const char *types = spell_types(writer, initial);
  write_line(writer, "%sscf.while (%s) : (%s) -> (%s) {", spell_results(writer, results),
             spell_initialized(writer, tested, initial), types, types);
  region_open(writer);
  bind_tensors(writer, loop->arguments, tested);
  Ssa holds = write_element(writer, loop->arguments.items[0]);
  holds = write_binary(writer, "arith.andi", holds, write_comparison(writer, "cmpi slt", tested.items[counter], limit));
  region_close(writer, arena_format(writer->arena, "scf.condition(%s)", holds.name), tested);

  SsaList arguments = new_ssas_like(writer, initial);
  write_line(writer, "} do {");
  write_line(writer, "^bb0(%s):", spell_arguments(writer, arguments));
  region_open(writer);
  bind_node(writer, loop->counter, arguments.items[counter]);
  SsaList next = write_iteration(writer, loop, arguments);
  LIST_PUSH(writer->arena, &next, write_index(writer, expr_offset(context, loop->counter, 1)));
  close_loop(writer, next, loop->location);
  return results;
}

void write_loop(Writer *writer, const Op *loop) {
  SsaList initial = find_tensors(writer, loop->operands);
  SsaList results = !loop->is_conditional    ? write_for(writer, loop, initial)
                    : expr_is(loop->expr, 1) ? write_if(writer, loop, initial)
                                             : write_while(writer, loop, initial);
  bind_tensors(writer, loop->results, results);
}
