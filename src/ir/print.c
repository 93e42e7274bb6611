// Ops, blocks and functions. An op is a header, then in braces either its statements or its body.
#include "ir/print.h"

#include <inttypes.h>
#include <string.h>

#include "ir/lanes.h"
#include "ir/parse_lexer.h"
#include "ir/print_node.h"

enum { LINE_WIDTH = 120 };

typedef struct {
  Printer printer;
  Context *context;
  Text *text;
  int depth;
  bool with_locations, with_names;
} OpPrinter;

void print_quoted(Text *text, const char *string) {
  text_append(text, "\"", 1);
  for (const unsigned char *next = (const unsigned char *)string; *next; next++) {
    bool is_plain = *next >= ' ' && *next <= '~' && *next != '"' && *next != '\\';
    text_print(text, is_plain ? "%c" : "\\%02x", *next);
  }
  text_append(text, "\"", 1);
}

static void print_shape(Text *text, Printer *printer, const Shape *shape) {
  text_append(text, "[", 1);
  for (int i = 0; i < shape->rank; i++) text_print(text, "%s%s", i ? ", " : "", spell_expr(printer, shape->extents[i]));
  text_append(text, "]", 1);
}

static void begin_line(OpPrinter *out) { text_print(out->text, "%*s", 2 * out->depth, ""); }

// Starts a line, and with it a scope for the names of nodes.
static void begin_item(OpPrinter *out) {
  out->printer.nodes = (NodeTable){0};
  begin_line(out);
}

static void print_declaration(OpPrinter *out, Value *value) {
  text_print(out->text, "%s: %s", spell_value(&out->printer, value), type_info[value->type].spelling);
  print_shape(out->text, &out->printer, &value->shape);
  if (!out->with_names || !value->name || !value->op) return;
  text_append(out->text, " ", 1);
  print_quoted(out->text, value->name);
}

static void print_results(OpPrinter *out, const Op *op) {
  if (op->result) print_declaration(out, op->result);
  FOR_EACH (result, op->results) {
    if (result_index) text_print(out->text, ", ");
    print_declaration(out, result);
  }
  if (op->result || op->results.count) text_print(out->text, " = ");
}

static void print_loops(OpPrinter *out, int first, int count, Expr *const *extents) {
  text_print(out->text, " (");
  for (int i = 0; i < count; i++) {
    const char *variable = spell_variable(&out->printer, first + i);
    text_print(out->text, "%s%s < %s", i ? ", " : "", variable, spell_expr(&out->printer, extents[i]));
    if (first + i < MAX_VARIABLES) out->printer.extents[first + i] = extents[i];
  }
  text_print(out->text, ")");
}

static void print_domain(OpPrinter *out, const Op *op) {
  const Domain *domain = &op->domain;
  int split = op->opcode == OP_FOR || op->opcode == OP_THREADS ? domain->count : domain->parallel_count;
  print_loops(out, domain->first, split, domain->extents);
  if (split == domain->count) return;
  text_print(out->text, op->opcode == OP_UPDATE ? " in_order" : " reduce");
  print_loops(out, domain->first + split, domain->count - split, domain->extents + split);
}

static void print_data(OpPrinter *out, const Op *constant) {
  const Value *value = constant->result;
  Expr *count = shape_element_count(out->context, &value->shape);
  if (!expr_is_constant(count) || count->value > MAX_PRINTED_ELEMENTS || (count->value && !constant->data)) {
    text_print(out->text, " external");
    return;
  }
  text_print(out->text, " {");
  for (int i = 0; i < count->value; i++) {
    Bits element = bits_load(value->type, constant->data, i);
    text_print(out->text, "%s%s", i ? ", " : "", spell_element(&out->printer, value->type, element));
  }
  text_print(out->text, "}");
}

static void print_operands(OpPrinter *out, const Op *op, const char *before) {
  FOR_EACH (operand, op->operands)
    text_print(out->text, "%s%s", operand_index ? ", " : before, spell_value(&out->printer, operand));
}

static void print_loop_header(OpPrinter *out, const Op *loop) {
  text_print(out->text, " %s", spell_expr(&out->printer, loop->counter));
  text_print(out->text, " < %s", spell_expr(&out->printer, loop->expr));
  FOR_EACH (size, loop->sizes) {
    text_print(out->text, " size %s", spell_expr(&out->printer, size.symbol));
    text_print(out->text, " = %s", spell_expr(&out->printer, size.initial));
    text_print(out->text, " next %s", spell_expr(&out->printer, size.next));
  }
  if (loop->is_conditional) text_print(out->text, " while");
  if (loop->is_conditional && !loop->arguments.count) print_operands(out, loop, " ");
  FOR_EACH (argument, loop->arguments) {
    text_print(out->text, argument_index ? ", " : " with ");
    print_declaration(out, argument);
    if (argument_index < loop->operands.count)
      text_print(out->text, " = %s", spell_value(&out->printer, loop->operands.items[argument_index]));
  }
}

static void print_header(OpPrinter *out, const Op *op) {
  Printer *printer = &out->printer;
  print_results(out, op);
  text_print(out->text, "%s", op_info[op->opcode].spelling);
  switch (op->opcode) {
    case OP_CONSTANT: print_data(out, op); break;
    case OP_REQUIRE: text_print(out->text, " %s ", spell_condition(printer, op->expr)); break;
    case OP_CHECK: text_print(out->text, " %s ", spell_value(printer, op->operands.items[0])); break;
    case OP_BIND:
      text_print(out->text, " %s = %s ", spell_expr(printer, op->symbol), spell_value(printer, op->operands.items[0]));
      break;
    case OP_BUFFER: print_operands(out, op, " in "); break;
    case OP_LOOP: print_loop_header(out, op); break;
    case OP_GENERIC:
    case OP_UPDATE:
    case OP_FOR:
    case OP_THREADS:
    case OP_KERNEL:
      print_domain(out, op);
      if (op->is_conditional) text_print(out->text, " until_cancelled");
      print_operands(out, op, " with ");
      if (op->expr) text_print(out->text, " work %s", spell_expr(printer, op->expr));
      break;
    default: {
      print_operands(out, op, " ");
      if (op->expr) text_print(out->text, "[%s]", spell_expr(printer, op->expr));
      Expr *lanes = assign_lane_count(out->context, op);
      if (lanes) print_loops(out, LANE_VARIABLE, 1, &lanes);
    }
  }
  if (op->message) print_quoted(out->text, op->message);
}

// Only the nodes of the source graph: a place in an IR file would change with every printing.
static void print_location(OpPrinter *out, const Location *location) {
  const char *separator = " from ";
  LocationList parts = location_parts(out->printer.arena, location);
  FOR_EACH (part, parts) {
    if (!part->node) continue;
    text_print(out->text, "%s", separator);
    separator = ", ";
    print_quoted(out->text, part->node);
    if (!part->operation) continue;
    text_append(out->text, ":", 1);
    print_quoted(out->text, part->operation);
  }
}

static void count_uses(Printer *printer, const Op *op) {
  FOR_EACH (accumulator, op->accumulators) {
    count_scalar_use(printer, accumulator.initial);
    count_scalar_use(printer, accumulator.update);
  }
  FOR_EACH (store, op->stores) {
    for (int i = 0; i < store.target->shape.rank; i++) count_expr_use(printer, store.indices[i]);
    if (store.condition) count_expr_use(printer, store.condition);
    count_scalar_use(printer, store.value);
  }
}

static Lines spell_statements(Printer *printer, const Op *op) {
  Arena *arena = printer->arena;
  Lines lines = {0};
  printer->nodes.definitions = &lines;
  count_uses(printer, op);
  FOR_EACH (accumulator, op->accumulators) {
    const char *initial = spell_scalar(printer, accumulator.initial);
    LIST_PUSH(arena, &lines, arena_format(arena, "a%d = %s", accumulator_index, initial));
  }
  FOR_EACH (accumulator, op->accumulators) {
    const char *update = spell_scalar(printer, accumulator.update);
    LIST_PUSH(arena, &lines, arena_format(arena, "next a%d = %s", accumulator_index, update));
  }
  FOR_EACH (store, op->stores) {
    const char *place = spell_access(printer, store.target, store.indices, store.condition);
    LIST_PUSH(arena, &lines, arena_format(arena, "%s = %s", place, spell_scalar(printer, store.value)));
  }
  printer->nodes.definitions = NULL;
  return lines;
}

static void open_braces(OpPrinter *out) {
  text_print(out->text, " {\n");
  out->depth++;
}

static void close_braces(OpPrinter *out) {
  out->depth--;
  begin_line(out);
  text_print(out->text, "}");
}

static void print_statements(OpPrinter *out, const Op *op, size_t column) {
  Lines lines = spell_statements(&out->printer, op);
  if (lines.count == 1 && column + strlen(lines.items[0]) + strlen(" {  }") <= LINE_WIDTH) {
    text_print(out->text, " { %s }", lines.items[0]);
    return;
  }
  open_braces(out);
  FOR_EACH (line, lines) {
    begin_line(out);
    text_print(out->text, "%s\n", line);
  }
  close_braces(out);
}

static void print_one(OpPrinter *out, const Op *op);

static void print_body(OpPrinter *out, const Op *op) {
  // A kernel's location covers all that is in it.
  bool with_locations = out->with_locations;
  if (op->opcode == OP_KERNEL) out->with_locations = false;
  open_braces(out);
  FOR_EACH (child, op->body) print_one(out, child);
  if (op->yields.count) {
    begin_line(out);
    FOR_EACH (yield, op->yields)
      text_print(out->text, "%s%s", yield_index ? ", " : "yield ", spell_value(&out->printer, yield));
    text_print(out->text, "\n");
  }
  close_braces(out);
  out->with_locations = with_locations;
}

static void print_one(OpPrinter *out, const Op *op) {
  size_t start = out->text->length;
  begin_item(out);
  print_header(out, op);
  if (out->with_locations) print_location(out, op->location);
  if (op->opcode == OP_GENERIC || op->opcode == OP_UPDATE || op_is_statement(op))
    print_statements(out, op, out->text->length - start);
  if (op->opcode == OP_LOOP || op->opcode == OP_KERNEL || op->opcode == OP_FOR || op->opcode == OP_THREADS)
    print_body(out, op);
  text_print(out->text, "\n");
  for (int i = op->domain.first; i < op->domain.first + op->domain.count && i < MAX_VARIABLES; i++)
    out->printer.extents[i] = NULL;
  out->printer.extents[LANE_VARIABLE] = NULL;
}

static void print_symbols(OpPrinter *out, const Function *function) {
  Printer *printer = &out->printer;
  Map taken = {0};
  FOR_EACH (symbol, function->symbols) {
    begin_item(out);
    if (is_symbol_name(symbol->name) && !map_get_named(&taken, symbol->name)) {
      map_put_named(printer->arena, &taken, symbol->name, symbol);
      map_put(printer->arena, &printer->named_symbols, symbol, symbol);
      text_print(out->text, "symbol %s", symbol->name);
    } else {
      text_print(out->text, "symbol s%d ", symbol_index);
      print_quoted(out->text, symbol->name);
    }
    if (symbol->bounds.min || symbol->bounds.max != MAX_EXTENT)
      text_print(out->text, " in [%" PRId64 ", %" PRId64 "]", symbol->bounds.min, symbol->bounds.max);
    text_print(out->text, "\n");
  }
}

static void print_ports(OpPrinter *out, PortList ports, bool are_inputs) {
  FOR_EACH (port, ports) {
    begin_item(out);
    text_print(out->text, are_inputs ? "input " : "output ");
    print_quoted(out->text, port.name);
    text_print(out->text, " ");
    if (are_inputs) {
      print_declaration(out, port.value);
    } else {
      text_print(out->text, "%s", spell_value(&out->printer, port.value));
    }
    if (!shape_equal(&port.shape, &port.value->shape)) {
      text_print(out->text, " as ");
      print_shape(out->text, &out->printer, &port.shape);
    }
    text_print(out->text, "\n");
  }
}

void print_function(Text *text, Context *context, const Function *function) {
  OpPrinter out = {{.arena = text->arena}, context, text, .with_locations = true, .with_names = true};
  text_print(text, "function %s", level_spelling(function->level));
  open_braces(&out);
  print_symbols(&out, function);
  print_ports(&out, function->inputs, true);
  FOR_EACH (cache, function->caches) {
    begin_line(&out);
    text_print(text, "cache %d in %d along %d spare %s\n", cache.input, cache.output, cache.axis,
               spell_expr(&out.printer, cache.spare));
  }
  if (function->setup.count) {
    begin_line(&out);
    text_print(text, "setup");
    print_body(&out, &(Op){.body = function->setup});
    text_print(text, "\n");
  }
  FOR_EACH (op, function->body) print_one(&out, op);
  print_ports(&out, function->outputs, false);
  close_braces(&out);
  text_print(text, "\n");
}

static void collect_ops(Arena *arena, Map *ops, const Op *op) {
  map_put(arena, ops, op, ops);
  FOR_EACH (child, op->body)
    if (child->result || child->body.count) collect_ops(arena, ops, child);
}

OpInterface print_op(Text *text, Context *context, const Op *op) {
  OpPrinter out = {{.arena = text->arena, .renumbers_symbols = true}, context, text, .with_locations = false};
  print_one(&out, op);
  Map inside = {0};
  collect_ops(text->arena, &inside, op);
  ValueList outside = {0};
  FOR_EACH (value, out.printer.values) {
    if (value->op && map_get(&inside, value->op)) continue;
    LIST_PUSH(text->arena, &outside, value);
    begin_item(&out);
    text_print(text, "where ");
    print_declaration(&out, value);
    text_print(text, "\n");
  }
  FOR_EACH (symbol, out.printer.symbols)
    text_print(text, "where s%d in [%" PRId64 ", %" PRId64 "]\n", symbol_index, symbol->bounds.min, symbol->bounds.max);
  return (OpInterface){outside, out.printer.symbols};
}

void print_expr(Text *text, const Expr *expr) {
  Printer printer = {.arena = text->arena, .names_all_symbols = true};
  text_print(text, "%s", spell_expr(&printer, expr));
}

void print_type(Text *text, ElementType type, const Shape *shape) {
  Printer printer = {.arena = text->arena, .names_all_symbols = true};
  text_print(text, "%s", type_info[type].spelling);
  print_shape(text, &printer, shape);
}

const char *level_spelling(Level level) {
  return level == LEVEL_GRAPH ? "graph" : level == LEVEL_TILE ? "tile" : "vector";
}
