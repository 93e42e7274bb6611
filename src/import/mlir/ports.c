// The inputs and outputs of the imported function: `arg0`, `arg1`, ... and `result0`, ..., with tuples flattened.
//
// Each `?` of an input is a symbol. jax.export wraps a function in one that asserts which of these are equal and then
// passes them on under their names. That is read here, before anything is built, so equal dimensions are one symbol.
#include <string.h>

#include "import/mlir/driver.h"
#include "support/text.h"

typedef struct {
  Context *context;
  const MlirOp *function;
  DeclaredPortList *ports;
  DeclaredPort **by_argument;  // NULL for an argument that is not one input.
} Inputs;

static bool is_platform_index(const MlirOp *function, int argument) {
  const char *name = mlir_as_string(function_argument_attribute(function, argument, "jax.global_constant"));
  return name && !strcmp(name, "_platform_index");
}

// Older exports pass their tokens as empty tensors.
static bool is_supplied(const MlirOp *function, int argument) {
  const MlirType *type = function_body(function)->arguments.items[argument]->type;
  if (type->element == TYPE_COUNT || type->is_complex) return false;
  return (is_platform_index(function, argument) && !type->rank) ||
         (function_argument_attribute(function, argument, "jax.token") && !mlir_element_count(type));
}

bool ports_take_platform_index(const MlirOp *function) { return is_platform_index(function, 0); }

static void declare(Context *context, DeclaredPortList *ports, const char *prefix, const MlirType *type) {
  if (mlir_is_tuple(type)) {
    FOR_EACH (member, type->members) declare(context, ports, prefix, member);
    return;
  }
  DeclaredPort port = {.name = arena_format(&context->arena, "%s%d", prefix, ports->count),
                       .type = type->element,
                       .rank = type->rank,
                       .is_complex = type->is_complex};
  for (int i = 0; i < port.rank; i++) port.extents[i].size = type->extents[i];
  LIST_PUSH(&context->arena, ports, port);
}

static void declare_inputs(Inputs *inputs) {
  Context *context = inputs->context;
  MlirValueList arguments = function_body(inputs->function)->arguments;
  int *firsts = NEW_ARRAY(&context->scratch, int, arguments.count + 1);
  FOR_EACH (argument, arguments) {
    if (!is_supplied(inputs->function, argument_index)) declare(context, inputs->ports, "arg", argument->type);
    firsts[argument_index + 1] = inputs->ports->count;
  }
  inputs->by_argument = NEW_ARRAY(&context->scratch, DeclaredPort *, inputs->function->value_count);
  FOR_EACH (argument, arguments) {
    if (firsts[argument_index + 1] != firsts[argument_index] + 1) continue;
    DeclaredPort *port = inputs->by_argument[argument->number] = &inputs->ports->items[firsts[argument_index]];
    port->source_name = argument->source_name;
  }
}

// The `?` of an input that a value is the size of, or NULL.
static DeclaredExtent *extent_measured_by(const Inputs *inputs, const MlirValue *size) {
  while (op_is(size->op, "stablehlo.convert") && size->op->operands.count == 1) {
    if (size->type->element != TYPE_I32 && size->type->element != TYPE_I64) return NULL;
    size = size->op->operands.items[0];
  }
  if (!op_is(size->op, "stablehlo.get_dimension_size") || size->op->operands.count != 1) return NULL;
  DeclaredPort *port = inputs->by_argument[size->op->operands.items[0]->number];
  int64_t axis;
  if (!port || !mlir_as_integer(mlir_attribute(size->op, "dimension"), &axis)) return NULL;
  return 0 <= axis && axis < port->rank && port->extents[axis].size < 0 ? &port->extents[axis] : NULL;
}

static void name_after_callee(const Inputs *inputs, const Program *program, const MlirOp *call) {
  const char *name = mlir_as_string(mlir_attribute(call, "callee"));
  const MlirOp *callee = name ? map_get_named(&program->functions, name) : NULL;
  if (!callee || !mlir_name_starts_with(name, "_wrapped_jax_export_main") || !function_has_body(callee) ||
      function_body(callee)->arguments.count != call->operands.count) {
    return;
  }
  FOR_EACH (operand, call->operands) {
    DeclaredPort *port = inputs->by_argument[operand->number];
    if (port && !port->source_name)
      port->source_name = function_body(callee)->arguments.items[operand_index]->source_name;
    DeclaredExtent *extent = extent_measured_by(inputs, operand);
    if (extent)
      extent->name = mlir_as_string(function_argument_attribute(callee, operand_index, "jax.global_constant"));
  }
}

static const char *default_extent_name(Context *context, const DeclaredPort *port, int axis) {
  return arena_format(&context->arena, "%s.%d", port->name, axis);
}

static void name_extents(const Inputs *inputs, const Program *program) {
  Context *context = inputs->context;
  const MlirRegion *body = function_body(inputs->function);
  FOR_EACH (op, body->ops) {
    if (op_is(op, "func.call")) name_after_callee(inputs, program, op);
  }
  for (int number = 0; number < inputs->ports->count; number++) {
    DeclaredPort *port = &inputs->ports->items[number];
    for (int i = 0; i < port->rank; i++) {
      if (port->extents[i].size < 0 && !port->extents[i].name)
        port->extents[i].name = default_extent_name(context, port, i);
    }
  }
  // Each assertion has a further dimension on its left, and the one that defines a variable on its right.
  FOR_EACH (op, body->ops) {
    const MlirOp *equality = asserted_equality(op);
    DeclaredExtent *left = equality ? extent_measured_by(inputs, equality->operands.items[0]) : NULL;
    DeclaredExtent *right = left ? extent_measured_by(inputs, equality->operands.items[1]) : NULL;
    if (right) left->name = right->name;
  }
}

static bool attribute_is(const MlirOp *op, const char *name, const char *text) {
  const char *found = mlir_as_string(mlir_attribute(op, name));
  return found && !strcmp(found, text);
}

const MlirOp *asserted_equality(const MlirOp *op) {
  if (!op_is(op, "stablehlo.custom_call") || !attribute_is(op, "call_target_name", "shape_assertion")) return NULL;
  const MlirOp *comparison = op->operands.count ? op->operands.items[0]->op : NULL;
  bool is_equality = comparison && op_is(comparison, "stablehlo.compare") && comparison->operands.count == 2 &&
                     attribute_is(comparison, "comparison_direction", "EQ");
  return is_equality ? comparison : NULL;
}

static bool apply_override(Context *context, DeclaredPortList ports, DimensionOverride override) {
  Map listed = {0};
  Text names = {.arena = &context->scratch};
  for (int i = 0; i < ports.count; i++) {
    DeclaredPort *port = &ports.items[i];
    for (DeclaredExtent *extent = port->extents; extent < port->extents + port->rank; extent++) {
      if (!extent->name) continue;
      if (!strcmp(extent->name, override.name)) extent->size = override.size;
      if (!map_get_named(&listed, extent->name)) text_print(&names, "%s\"%s\"", names.length ? ", " : "", extent->name);
      map_put_named(&context->scratch, &listed, extent->name, extent);
    }
  }
  return map_get_named(&listed, override.name) ||
         error_at(context, NULL, "expected the name of an input dimension (%s), found \"%s\"",
                  names.length ? text_string(&names) : "the model has none", override.name);
}

bool ports_declare(Context *context, const MlirRequest *request, const Program *program, const MlirOp *function,
                   Module *module) {
  Inputs inputs = {.context = context, .function = function, .ports = &module->inputs};
  declare_inputs(&inputs);
  name_extents(&inputs, program);
  MlirTypeList results = function_result_types(function);
  FOR_EACH (type, results) declare(context, &module->outputs, "result", type);
  for (int i = 0; i < request->override_count; i++) {
    if (!apply_override(context, module->inputs, request->overrides[i])) return false;
  }
  return true;
}

typedef struct {
  Builder *builder;
  const DeclaredPort *next;
  Map symbols;
} InputBuilder;

static Expr *input_extent(InputBuilder *inputs, DeclaredExtent declared) {
  Context *context = inputs->builder->context;
  if (declared.size >= 0) return expr_constant(context, declared.size);
  Expr *symbol = map_get_named(&inputs->symbols, declared.name);
  if (!symbol) symbol = function_add_symbol(context, inputs->builder->function, declared.name);
  map_put_named(&context->scratch, &inputs->symbols, declared.name, symbol);
  return symbol;
}

static bool add_input(InputBuilder *inputs, const MlirType *type, Imported *argument) {
  Builder *builder = inputs->builder;
  *argument = (Imported){0};
  if (mlir_is_tuple(type)) {
    FOR_EACH (member_type, type->members) {
      Imported member;
      if (!add_input(inputs, member_type, &member)) return false;
      LIST_PUSH(&builder->context->arena, &argument->members, member);
    }
    return true;
  }
  const DeclaredPort *port = inputs->next++;
  if (port->rank < 0 || port->type == TYPE_COUNT) {
    return REJECT(builder, "expected %s to be a ranked tensor of a supported type, found %s", port->name, type->text);
  }
  Shape shape = {.rank = port->rank};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = input_extent(inputs, port->extents[i]);
  if ((port->is_complex && !imported_add_parts_dimension(builder, &shape)) || !check_shape(builder, &shape))
    return false;
  Value *input = function_add_input(builder->context, builder->function, port->name, port->type, &shape);
  *argument = port->is_complex ? imported_split_parts(builder, input) : (Imported){.value = input};
  return true;
}

bool ports_add_inputs(Builder *builder, const MlirOp *function, const Module *module, int platform_index,
                      ImportedList *arguments) {
  Context *context = builder->context;
  InputBuilder inputs = {.builder = builder, .next = module->inputs.items};
  FOR_EACH (declared, function_body(function)->arguments) {
    Imported argument = {0};
    if (is_supplied(function, declared_index)) {
      Shape shape = static_shape_of(context, declared->type);
      argument.value = build_map(builder, &shape, scalar_integer(context, declared->type->element, platform_index));
    } else if (!add_input(&inputs, declared->type, &argument)) {
      return false;
    }
    LIST_PUSH(&context->arena, arguments, argument);
  }
  return true;
}

void ports_describe(Context *context, DeclaredPortList *ports, const char *name, Imported tensor) {
  const Shape *shape = &tensor.value->shape;
  DeclaredPort port = {.name = name, .type = tensor.value->type, .rank = shape->rank, .is_complex = tensor.imaginary};
  for (int i = 0; i < shape->rank; i++) {
    const Expr *extent = shape->extents[i];
    port.extents[i] = (DeclaredExtent){expr_is_constant(extent) ? extent->value : -1, extent->name};
  }
  LIST_PUSH(&context->arena, ports, port);
}

bool ports_add_output(Builder *builder, DeclaredPortList *ports, Imported result) {
  Context *context = builder->context;
  FOR_EACH (member, result.members) {
    if (!ports_add_output(builder, ports, member)) return false;
  }
  if (!result.value) return true;
  Value *output = imported_join_parts(builder, result);
  if (!output) return false;
  const char *name = arena_format(&context->arena, "result%d", ports->count);
  function_add_output(context, builder->function, name, output);
  ports_describe(context, ports, name, result);
  return true;
}
