#include "import/onnx/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/tensor.h"
#include "ops/check.h"
#include "support/text.h"

void onnx_drop_constant_inputs(Context *context, GraphProto *graph) {
  Map constants = {0};
  FOR_EACH (tensor, graph->initializers) map_put_named(&context->scratch, &constants, tensor.name, &constants);
  ValueInfoList inputs = {0};
  FOR_EACH (input, graph->inputs) {
    if (!map_get_named(&constants, input.name)) LIST_PUSH(&context->arena, &inputs, input);
  }
  graph->inputs = inputs;
}

DeclaredPortList onnx_declare_ports(Context *context, const OnnxSource *source, ValueInfoList values) {
  DeclaredPortList ports = {0};
  FOR_EACH (value, values) {
    DeclaredPort port = {.name = value.name, .kind = value.kind, .type = onnx_element_type(value.data_type)};
    port.rank = value.has_shape && value.dims.count <= MAX_RANK ? value.dims.count : -1;
    for (int i = 0; i < port.rank; i++) {
      const char *name = value.dims.items[i].name;
      port.extents[i] = value.dims.items[i];
      for (int j = 0; name && j < source->override_count; j++) {
        if (!strcmp(name, source->overrides[j].name))
          port.extents[i] = (DeclaredExtent){.size = source->overrides[j].size};
      }
    }
    LIST_PUSH(&context->arena, &ports, port);
  }
  return ports;
}

bool onnx_check_overrides(Context *context, const OnnxSource *source, const GraphProto *graph) {
  Map known = {0};
  Text names = {.arena = &context->scratch};
  FOR_EACH (input, graph->inputs) {
    FOR_EACH (extent, input.dims) {
      if (!extent.name || map_get_named(&known, extent.name)) continue;
      map_put_named(&context->scratch, &known, extent.name, &known);
      text_print(&names, "%s\"%s\"", names.length ? ", " : "", extent.name);
    }
  }
  for (int i = 0; i < source->override_count; i++) {
    DimensionOverride override = source->overrides[i];
    if (!map_get_named(&known, override.name)) {
      return error_at(context, NULL, "expected the name of an input dimension (%s), found \"%s\"",
                      names.length ? text_string(&names) : "the model has none", override.name);
    }
    if (override.size < 0 || override.size > MAX_EXTENT) {
      return error_at(context, NULL, "expected a size from 0 to %" PRId64 " for \"%s\", found %" PRId64, MAX_EXTENT,
                      override.name, override.size);
    }
  }
  return true;
}

typedef struct {
  Builder *builder;
  Map symbols;
  ValueList *tensors;
} Inputs;

static Expr *unnamed_extent(const Builder *builder, const char *input, int axis) {
  return function_add_symbol(builder->context, builder->function,
                             arena_format(&builder->context->arena, "%s.%d", input, axis));
}

// "?" is what some exporters call every dimension that has no name.
static Expr *input_extent(Inputs *inputs, const DeclaredPort *port, int axis) {
  Context *context = inputs->builder->context;
  DeclaredExtent declared = port->extents[axis];
  if (declared.size >= 0) return expr_constant(context, declared.size);
  if (!declared.name || !strcmp(declared.name, "?")) return unnamed_extent(inputs->builder, port->name, axis);
  Expr *symbol = map_get_named(&inputs->symbols, declared.name);
  if (!symbol) {
    symbol = function_add_symbol(context, inputs->builder->function, declared.name);
    map_put_named(&context->arena, &inputs->symbols, declared.name, symbol);
  }
  return symbol;
}

static void add_tensor(Inputs *inputs, const char *name, ElementType type, const Shape *shape) {
  Context *context = inputs->builder->context;
  LIST_PUSH(&context->arena, inputs->tensors,
            function_add_input(context, inputs->builder->function, name, type, shape));
}

// The shape that is declared for the tensors of a sequence is often that of only one of them, so just its rank counts.
static void add_sequence(Inputs *inputs, const DeclaredPort *port) {
  const Builder *builder = inputs->builder;
  Context *context = builder->context;
  const char *shapes = arena_format(&context->arena, "%s.shapes", port->name);
  add_tensor(inputs, port->name, port->type, &(Shape){1, {unnamed_extent(builder, port->name, 0)}});
  Expr *count = unnamed_extent(builder, shapes, 0);
  Expr *rank = port->rank < 0 ? unnamed_extent(builder, shapes, 1) : expr_constant(context, port->rank);
  add_tensor(inputs, shapes, TYPE_I64, &(Shape){2, {count, rank}});
  if (port->kind == PORT_OPTIONAL_SEQUENCE)
    add_tensor(inputs, arena_format(&context->arena, "%s.present", port->name), TYPE_BOOL, &(Shape){0});
}

static bool add_input(Inputs *inputs, const ValueInfoProto *proto, const DeclaredPort *port) {
  Builder *builder = inputs->builder;
  Arena *arena = &builder->context->arena;
  builder->location =
      COPY_ARRAY(arena, Location, &(Location){.file = arena_format(arena, "input \"%s\"", port->name)}, 1);
  ElementType type;
  if (!proto->has_tensors)
    return REJECT(builder, "expected a dense tensor, a sequence or an optional, found another kind of value");
  if (!onnx_check_element_type(builder->context, builder->location, proto->data_type, &type)) return false;
  if (!check_rank(builder, proto->dims.count)) return false;
  if (port->kind != PORT_TENSOR) {
    add_sequence(inputs, port);
    return true;
  }
  if (!proto->has_shape) return REJECT(builder, "expected the number of dimensions to be declared, found no shape");
  Shape shape = {.rank = port->rank};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = input_extent(inputs, port, i);
  if (!check_shape(builder, &shape)) return false;
  add_tensor(inputs, port->name, type, &shape);
  return true;
}

bool onnx_add_inputs(Builder *builder, const GraphProto *graph, const Module *module, ValueList *tensors) {
  Inputs inputs = {.builder = builder, .tensors = tensors};
  for (int i = 0; i < graph->inputs.count; i++) {
    if (!add_input(&inputs, &graph->inputs.items[i], &module->inputs.items[i])) return false;
  }
  return true;
}
