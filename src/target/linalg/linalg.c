// The function: its signature, the assertions on its inputs' sizes, and its ops in order.
#include "target/linalg/linalg.h"

#include "ir/print.h"
#include "target/linalg/writer.h"
#include "target/size_builder.h"
#include "transform/passes.h"

static const Pass *const passes[] = {&simplify_around_contractions_pass};

const Pipeline linalg_pipeline = {passes, COUNT_OF(passes)};

static void write_assertion(Writer *writer, Ssa holds, const char *message) {
  write_line(writer, "cf.assert %s, %s", holds.name, spell_string(writer, message));
}

Ssa write_element(Writer *writer, Value *tensor) {
  Context *context = writer->context;
  return write_scalar(writer, scalar_read(context, tensor, shape_variables(context, &tensor->shape)));
}

// A condition that holds is the minimum of others that hold, such as the two halves of an equation.
static void remember_requirement(Writer *writer, Expr *condition) {
  if (is_required(writer, condition)) return;
  map_put(writer->arena, &writer->scope->requirements, condition, condition);
  for (int i = 0; condition->kind == EXPR_MIN && i < condition->count; i++)
    remember_requirement(writer, condition->operands[i]);
}

bool is_required(const Writer *writer, const Expr *condition) {
  for (const Scope *scope = writer->scope; scope; scope = scope->outer) {
    if (map_get(&scope->requirements, condition)) return true;
  }
  return false;
}

static void write_requirement(Writer *writer, const Op *op) {
  if (is_required(writer, op->expr)) return;
  write_assertion(writer, write_condition(writer, op->expr), op_failure_message(writer->arena, op));
  remember_requirement(writer, op->expr);
}

static void write_bind(Writer *writer, const Op *op) {
  Ssa value = write_element(writer, op->operands.items[0]);
  Ssa least = write_literal(writer, TYPE_I64, (Bits)op->symbol->bounds.min);
  Ssa greatest = write_literal(writer, TYPE_I64, (Bits)op->symbol->bounds.max);
  Ssa is_enough = write_comparison(writer, "cmpi sge", value, least);
  Ssa fits = write_binary(writer, "arith.andi", is_enough, write_comparison(writer, "cmpi sle", value, greatest));
  write_assertion(writer, fits, op_failure_message(writer->arena, op));
  bind_node(writer, op->symbol, write_cast(writer, "arith.index_cast", value, "index"));
}

void write_block(Writer *writer, Block block) {
  FOR_EACH (op, block) {
    switch (op->opcode) {
      case OP_CONSTANT: bind_node(writer, op->result, write_constant(writer, op)); break;
      case OP_BUFFER: bind_node(writer, op->result, write_empty(writer, op->result->type, &op->result->shape)); break;
      case OP_GENERIC: bind_node(writer, op->result, write_generic(writer, op)); break;
      case OP_UPDATE: write_update(writer, op); break;
      case OP_LOOP: write_loop(writer, op); break;
      case OP_REQUIRE: write_requirement(writer, op); break;
      case OP_BIND: write_bind(writer, op); break;
      case OP_CHECK:
        write_assertion(writer, write_element(writer, op->operands.items[0]), op_failure_message(writer->arena, op));
        break;
      default: break;  // The other ops are of lower levels.
    }
    arena_release(&writer->context->scratch);
  }
}

static bool check_loops(Context *context, Block block) {
  FOR_EACH (op, block) {
    if (op->sizes.count)
      return error_at(context, op->location,
                      "a loop or a branch that changes the size of a tensor cannot be written as MLIR");
    if (!check_loops(context, op->body)) return false;
  }
  return true;
}

static Ssa write_dimension(Writer *writer, const Value *input, int axis) {
  Ssa tensor = find_node(writer, input), position = write_index(writer, expr_constant(writer->context, axis));
  return write_op(writer, "index", "tensor.dim %s, %s : %s", tensor.name, position.name, tensor.type);
}

static void write_size_assertion(Writer *writer, const Port *input, int axis) {
  Text message = {.arena = writer->arena};
  text_print(&message, "input \"%s\": dimension %d must be ", input->name, axis);
  print_expr(&message, input->shape.extents[axis]);
  Ssa found = write_dimension(writer, input->value, axis), expected = write_index(writer, input->shape.extents[axis]);
  write_assertion(writer, write_comparison(writer, "cmpi eq", found, expected), text_string(&message));
}

// The first dimension that is a symbol defines it. Every other dynamic dimension is then checked.
static void write_symbols(Writer *writer, PortList inputs) {
  uint32_t *unchecked = NEW_ARRAY(writer->arena, uint32_t, inputs.count);
  FOR_EACH (input, inputs) {
    for (int axis = 0; axis < input.shape.rank; axis++) {
      const Expr *extent = input.shape.extents[axis];
      if (extent->kind == EXPR_SYMBOL && !find_node(writer, extent).name) {
        bind_node(writer, extent, write_dimension(writer, input.value, axis));
      } else if (!expr_is_constant(extent)) {
        unchecked[input_index] |= 1U << axis;
      }
    }
  }
  FOR_EACH (input, inputs) {
    for (int axis = 0; axis < input.shape.rank; axis++) {
      if (unchecked[input_index] >> axis & 1) write_size_assertion(writer, &input, axis);
    }
  }
}

// The type, with what MLIR's types cannot say: the name, and that integers are unsigned.
static const char *spell_port(Writer *writer, const Port *port) {
  ElementType type = port->value->type;
  return arena_format(writer->arena, "%s {tegula.name = %s%s}", spell_tensor_type(writer, type, &port->shape),
                      spell_string(writer, port->name),
                      type_info[type].kind == KIND_UNSIGNED ? ", tegula.unsigned" : "");
}

static void open_function(Writer *writer, const Function *function) {
  SsaList arguments = {0}, results = {0};
  scope_open(writer);
  FOR_EACH (input, function->inputs) {
    const char *name = arena_format(writer->arena, "%%arg%d", input_index);
    bind_node(writer, input.value, (Ssa){name, spell_tensor_type(writer, input.value->type, &input.shape)});
    LIST_PUSH(writer->arena, &arguments, (Ssa){name, spell_port(writer, &input)});
  }
  FOR_EACH (output, function->outputs) LIST_PUSH(writer->arena, &results, (Ssa){.type = spell_port(writer, &output)});
  write_line(writer, "func.func @main(%s) -> (%s) {", spell_arguments(writer, arguments), spell_types(writer, results));
  region_open(writer);
}

bool linalg_write(Listing *listing, Context *context, const Function *function) {
  if (!check_loops(context, function->body)) return false;
  Writer writer = {.context = context, .arena = &context->arena, .listing = listing, .text.arena = &context->arena};
  open_function(&writer, function);
  write_symbols(&writer, function->inputs);
  write_block(&writer, function->body);
  SsaList results = {0};
  FOR_EACH (output, function->outputs) LIST_PUSH(writer.arena, &results, find_node(&writer, output.value));
  region_close(&writer, "return", results);
  write_line(&writer, "}");
  listing_add_text(writer.arena, listing, text_string(&writer.text));
  return true;
}
