// Copies what a reader found into the public description, which outlives the reader's context.
#include "api/model.h"

static tegula_type port_type(const DeclaredPort *port) {
  if (port->type == TYPE_COUNT) return TEGULA_TYPE_COUNT;
  if (port->is_complex) return port->type == TYPE_F32 ? TEGULA_C64 : TEGULA_C128;
  return (tegula_type)port->type;
}

// Of ports that share a name, the first has it.
static void index_ports(Arena *arena, const tegula_port *ports, int count, Map *by_name) {
  for (tegula_port *port = (tegula_port *)ports; port < ports + count; port++) {
    if (!map_get_named(by_name, port->name)) map_put_named(arena, by_name, port->name, port);
    if (port->source_name) map_put_named(arena, by_name, port->source_name, port);
  }
}

static const tegula_port *describe_ports(Arena *arena, DeclaredPortList declared, Map *by_name) {
  tegula_port *ports = NEW_ARRAY(arena, tegula_port, declared.count);
  FOR_EACH (from, declared) {
    tegula_port *port = &ports[from_index];
    *port = (tegula_port){.name = arena_copy_text(arena, from.name), .type = port_type(&from), .rank = from.rank};
    port->is_sequence = from.kind == PORT_SEQUENCE || from.kind == PORT_OPTIONAL_SEQUENCE;
    port->is_optional = from.kind == PORT_OPTIONAL || from.kind == PORT_OPTIONAL_SEQUENCE;
    for (int i = 0; i < from.rank; i++) {
      port->dims[i] = from.extents[i].size;
      if (port->dims[i] < 0) port->dim_names[i] = arena_copy_text(arena, from.extents[i].name);
    }
  }
  index_ports(arena, ports, declared.count, by_name);
  // A source name counts only if nothing else has it.
  FOR_EACH (from, declared) {
    if (!from.source_name || !*from.source_name || map_get_named(by_name, from.source_name)) continue;
    ports[from_index].source_name = arena_copy_text(arena, from.source_name);
    map_put_named(arena, by_name, ports[from_index].source_name, &ports[from_index]);
  }
  return ports;
}

static const tegula_property *describe_properties(Arena *arena, const Module *module) {
  tegula_property *properties = NEW_ARRAY(arena, tegula_property, module->properties.count);
  FOR_EACH (property, module->properties) {
    properties[property_index] =
        (tegula_property){arena_copy_text(arena, property.key), arena_copy_text(arena, property.value)};
  }
  return properties;
}

static const tegula_operation *describe_operations(Arena *arena, const Module *module) {
  tegula_operation *operations = NEW_ARRAY(arena, tegula_operation, module->operations.count);
  FOR_EACH (operation, module->operations) {
    operations[operation_index] = (tegula_operation){arena_copy_text(arena, operation.name), operation.count};
  }
  return operations;
}

static void index_values(tegula_model *model) {
  tegula_value *values = (tegula_value *)model->description.values;
  for (int i = 0; i < model->description.value_count; i++)
    map_put_named(&model->arena, &model->values, values[i].name, &values[i]);
}

void model_index_names(tegula_model *model) {
  const tegula_description *ports = &model->description;
  index_ports(&model->arena, ports->inputs, ports->input_count + ports->overridable_count, &model->input_ports);
  index_ports(&model->arena, ports->outputs, ports->output_count, &model->output_ports);
  index_values(model);
}

void model_describe_variety(tegula_model *model, const Module *module) {
  Arena *arena = &model->arena;
  tegula_value *values = NEW_ARRAY(arena, tegula_value, module->values.count);
  FOR_EACH (from, module->values) {
    tegula_value *value = &values[from_index];
    *value = (tegula_value){arena_copy_text(arena, from.name), arena_copy_text(arena, from.node),
                            arena_copy_text(arena, from.operation)};
  }
  model->description.values = values;
  model->description.value_count = module->values.count;
  index_values(model);
  model->description.overridable_count = module->overridable.count;
}

static DeclaredPortList inputs_and_overridable(Arena *scratch, const Module *module) {
  DeclaredPortList ports = {0};
  FOR_EACH (port, module->inputs) LIST_PUSH(scratch, &ports, port);
  FOR_EACH (port, module->overridable) LIST_PUSH(scratch, &ports, port);
  return ports;
}

void model_describe(tegula_model *model, const Module *module) {
  Arena *arena = &model->arena;
  model->description = (tegula_description){
      .inputs = describe_ports(arena, inputs_and_overridable(&model->context.scratch, module), &model->input_ports),
      .outputs = describe_ports(arena, module->outputs, &model->output_ports),
      .input_count = module->inputs.count,
      .output_count = module->outputs.count,
      .producer = arena_copy_text(arena, module->producer),
      .graph_name = arena_copy_text(arena, module->graph_name),
      .domain = arena_copy_text(arena, module->domain),
      .documentation = arena_copy_text(arena, module->description),
      .graph_documentation = arena_copy_text(arena, module->graph_description),
      .version = module->version,
      .properties = describe_properties(arena, module),
      .property_count = module->properties.count,
      .operations = describe_operations(arena, module),
      .operation_count = module->operations.count,
      .weight_bytes = -1,
      .workspace_bytes = -1,
      .device = -1,
  };
}
