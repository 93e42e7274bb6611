#include "target/llvm/kernel_table.h"

#include "ir/print.h"

// `renamed` starts as the map from each symbol to its replacement.
static Expr *rename_symbols(Context *context, Map *renamed, Expr *size) {
  Expr *result = size->is_dynamic ? map_get(renamed, size) : size;
  if (result) return result;
  Expr **operands = NEW_ARRAY(&context->scratch, Expr *, size->count);
  for (int i = 0; i < size->count; i++) operands[i] = rename_symbols(context, renamed, size->operands[i]);
  result = expr_rebuild(context, size, operands, NULL);
  map_put(&context->scratch, renamed, size, result);
  return result;
}

static Expr *scratch_bytes_with(Context *context, const KernelFrame *frame, ExprList symbols) {
  Map renamed = {0};
  FOR_EACH (symbol, symbols) map_put(&context->scratch, &renamed, frame->symbols.items[symbol_index], symbol);
  return rename_symbols(context, &renamed, frame->scratch_bytes);
}

static void add_kernel(Context *context, KernelTable *table, const Op *op) {
  Arena *arena = &context->arena;
  Text text = {.arena = &context->scratch};
  OpInterface outside = print_op(&text, context, op);
  const Kernel *equal = map_get_named(&table->by_text, text_string(&text));
  Kernel *kernel = NEW(arena, Kernel);
  if (equal) {
    *kernel = *equal;
    kernel->frame.scratch_bytes = scratch_bytes_with(context, &equal->frame, outside.symbols);
  } else {
    int number = table->distinct.count;
    *kernel = (Kernel){op, kernel_frame(context, op), number, arena_format(arena, KERNEL_NAME_FORMAT, number)};
    map_put_named(arena, &table->by_text, arena_copy_text(arena, text_string(&text)), kernel);
    LIST_PUSH(arena, &table->distinct, kernel);
    table->text_bytes += text.length;
  }
  // Only the text's order is sure to agree between equal kernels: a walk orders the terms of a sum by their age.
  kernel->frame.arguments = outside.values;
  kernel->frame.arguments.items = COPY_ARRAY(arena, Value *, outside.values.items, outside.values.count);
  kernel->frame.symbols = outside.symbols;
  kernel->frame.symbols.items = COPY_ARRAY(arena, Expr *, outside.symbols.items, outside.symbols.count);
  map_put(arena, &table->by_op, op, kernel);
  arena_release(&context->scratch);
}

static void add_kernels(Context *context, KernelTable *table, Block block) {
  FOR_EACH (op, block) {
    if (op->opcode == OP_KERNEL) add_kernel(context, table, op);
    if (op->opcode == OP_LOOP) add_kernels(context, table, op->body);
  }
}

KernelTable kernel_table_build(Context *context, const Function *function) {
  KernelTable table = {0};
  add_kernels(context, &table, function->body);
  add_kernels(context, &table, function->setup);
  return table;
}
