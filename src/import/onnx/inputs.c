#include "import/onnx/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/captures.h"
#include "import/onnx/tensor.h"
#include "ops/check.h"
#include "ops/specialize.h"
#include "support/text.h"

static void drop_initializers(GraphProto *graph, const Map *names) {
  int kept = 0;
  FOR_EACH (tensor, graph->initializers) {
    if (!map_get_named(names, tensor.name)) graph->initializers.items[kept++] = tensor;
  }
  graph->initializers.count = kept;
}

ValueInfoList onnx_choose_inputs(Context *context, const OnnxSource *source, GraphProto *graph) {
  Map constants = {0}, fed = {0}, overridden = {0};
  FOR_EACH (tensor, graph->initializers) map_put_named(&context->scratch, &constants, tensor.name, &constants);
  Facts facts = source->facts ? *source->facts : (Facts){0};
  FOR_EACH (fact, facts) {
    if (fact.name) map_put_named(&context->scratch, &fed, fact.name, &fed);
  }
  ValueInfoList inputs = {0}, overridable = {0};
  FOR_EACH (input, graph->inputs) {
    if (!map_get_named(&constants, input.name)) LIST_PUSH(&context->arena, &inputs, input);
  }
  FOR_EACH (input, graph->inputs) {
    if (!map_get_named(&constants, input.name) || map_get_named(&overridden, input.name)) continue;
    bool is_fed = map_get_named(&fed, input.name);
    LIST_PUSH(&context->arena, is_fed ? &inputs : &overridable, input);
    if (is_fed) map_put_named(&context->scratch, &overridden, input.name, &overridden);
  }
  drop_initializers(graph, &overridden);
  graph->inputs = inputs;
  return overridable;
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

// NULL for a dimension without a name of its own. "?" is what some exporters call every such one.
static const char *dimension_name(const DeclaredPort *port, int axis) {
  const char *name = port->extents[axis].name;
  return port->kind == PORT_TENSOR && name && strcmp(name, "?") != 0 ? name : NULL;
}

bool onnx_repeats_dimension(Context *context, DeclaredPortList inputs) {
  Map seen = {0};
  FOR_EACH (port, inputs) {
    for (int i = 0; i < port.rank; i++) {
      const char *name = dimension_name(&port, i);
      if (name && map_get_named(&seen, name)) return true;
      if (name) map_put_named(&context->scratch, &seen, name, &seen);
    }
  }
  return false;
}

// The input dimensions of one name. They share a symbol, unless the run gives them several sizes. Inputs that only one
// branch of an If reads count apart, after the batch: a run that takes the other feeds dummies, as a merged decoder's
// first does.
typedef struct {
  int64_t size;
  bool has_several_sizes;
  ExprList symbols;
} Dimension;

typedef struct {
  Builder *builder;
  Module *module;
  Map by_name[BRANCH_SETS];
  Map branches;  // From an input's name to the set of branches that read it.
  LIST(Dimension *) dimensions;
  ValueList *tensors;
} Inputs;

static Map *dimensions_for(Inputs *inputs, const DeclaredPort *port, int axis) {
  const unsigned *branches = axis ? map_get_named(&inputs->branches, port->name) : NULL;
  return &inputs->by_name[branches ? *branches : BRANCH_SETS - 1];
}

static void note_size(Inputs *inputs, Map *by_name, const char *name, int64_t size) {
  Arena *arena = &inputs->builder->context->arena;
  Dimension *dimension = map_get_named(by_name, name);
  if (!dimension) {
    dimension = COPY_ARRAY(arena, Dimension, &(Dimension){.size = size}, 1);
    map_put_named(arena, by_name, name, dimension);
    LIST_PUSH(arena, &inputs->dimensions, dimension);
  }
  dimension->has_several_sizes |= size != dimension->size;
}

static void gather_dimensions(Inputs *inputs) {
  const Facts *facts = inputs->module->guards.facts;
  int position = 0;
  FOR_EACH (port, inputs->module->inputs) {
    for (int i = 0; i < port.rank; i++) {
      const char *name = dimension_name(&port, i);
      if (name)
        note_size(inputs, dimensions_for(inputs, &port, i), name, facts ? facts->items[position].extents[i] : 0);
    }
    position += port_tensor_count(port.kind);
  }
}

// Keeps the runs in which the sizes agree to the variant that knows so, which is faster.
static void guard_several_sizes(Inputs *inputs, const Dimension *dimension) {
  Context *context = inputs->builder->context;
  Expr *equal = expr_constant(context, 0);
  FOR_EACH (symbol, dimension->symbols) {
    equal = expr_min(context, equal, expr_condition_equal(context, symbol, dimension->symbols.items[0]));
  }
  LIST_PUSH(&context->arena, &inputs->module->guards.conditions, expr_condition_not(context, equal));
}

static Expr *unnamed_extent(const Builder *builder, const char *input, int axis) {
  return function_add_symbol(builder->context, builder->function,
                             arena_format(&builder->context->arena, "%s.%d", input, axis));
}

static Expr *input_extent(Inputs *inputs, const DeclaredPort *port, int axis) {
  Context *context = inputs->builder->context;
  if (port->rank >= 0 && port->extents[axis].size >= 0) return expr_constant(context, port->extents[axis].size);
  const char *name = port->rank >= 0 ? dimension_name(port, axis) : NULL;
  if (!name) return unnamed_extent(inputs->builder, port->name, axis);
  Dimension *dimension = map_get_named(dimensions_for(inputs, port, axis), name);
  if (!dimension->symbols.count) {
    LIST_PUSH(&context->arena, &dimension->symbols, function_add_symbol(context, inputs->builder->function, name));
  } else if (dimension->has_several_sizes || !inputs->module->shares_dimensions) {
    LIST_PUSH(&context->arena, &dimension->symbols, unnamed_extent(inputs->builder, port->name, axis));
  }
  return dimension->symbols.items[dimension->symbols.count - 1];
}

// About the tensor that is added next; NULL before the first run.
static const InputFact *next_fact(const Inputs *inputs) {
  const Facts *facts = inputs->module->guards.facts;
  return facts ? &facts->items[inputs->builder->function->inputs.count] : NULL;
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
  const InputFact *table = next_fact(inputs);
  Expr *rank = expr_constant(context, table ? table->extents[1] : port->rank);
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
  if (!proto->has_shape && !next_fact(inputs))
    return specialize_request(builder, &inputs->module->guards, "the number of dimensions is not declared");
  if (port->kind != PORT_TENSOR) {
    add_sequence(inputs, port);
    return true;
  }
  Shape shape = {.rank = proto->has_shape ? port->rank : next_fact(inputs)->rank};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = input_extent(inputs, port, i);
  if (!check_shape(builder, &shape)) return false;
  add_tensor(inputs, port->name, type, &shape);
  return true;
}

bool onnx_add_inputs(Builder *builder, const GraphProto *graph, Module *module, ValueList *tensors) {
  Inputs inputs = {.builder = builder, .module = module, .tensors = tensors};
  inputs.branches = find_reading_branches(&builder->context->scratch, graph);
  gather_dimensions(&inputs);
  for (int i = 0; i < graph->inputs.count; i++) {
    if (!add_input(&inputs, &graph->inputs.items[i], &module->inputs.items[i])) return false;
  }
  FOR_EACH (dimension, inputs.dimensions) {
    if (dimension->has_several_sizes) guard_several_sizes(&inputs, dimension);
  }
  module->guards.function = COPY_ARRAY(&builder->context->arena, Function, builder->function, 1);
  return true;
}
