#include "api/demand.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "api/inputs.h"

// The number of an input or an overridable one, or -1.
static int input_number(const tegula_model *model, const char *name) {
  const tegula_port *port = name ? map_get_named(&model->input_ports, name) : NULL;
  return port ? (int)(port - model->description.inputs) : -1;
}

static bool is_intermediate(const tegula_model *model, const char *name) {
  return name && !map_get_named(&model->output_ports, name) && map_get_named(&model->values, name);
}

bool names_further_ports(const tegula_model *model, TensorList inputs, TensorList outputs) {
  for (int i = 0; i < inputs.count; i++) {
    if (input_number(model, inputs.items[i].name) >= model->description.input_count) return true;
  }
  for (int i = 0; i < outputs.count; i++) {
    if (is_intermediate(model, outputs.items[i].name)) return true;
  }
  return false;
}

// `given` gets the tensor for each port, or NULL.
static bool sort_inputs(const tegula_model *model, TensorList inputs, const tegula_tensor **given, Failure *failure) {
  for (const tegula_tensor *input = inputs.items; input < inputs.items + inputs.count; input++) {
    int number = input_number(model, input->name);
    if (number < 0) return find_input(model, input->name, INT_MAX, failure) >= 0;
    if (given[number]) return failure_report(failure, "input \"%s\" is given twice", input->name);
    given[number] = input;
  }
  return true;
}

static bool check_all_given(Arena *arena, const tegula_description *model, const tegula_tensor **given,
                            Failure *failure) {
  TensorShape *shapes = NEW_ARRAY(arena, TensorShape, model->input_count);
  int missing_count = 0;
  for (int i = 0; i < model->input_count; i++) {
    if (given[i] || model->inputs[i].is_optional) continue;
    shapes[i].rank = ABSENT;
    missing_count++;
  }
  return !missing_count || report_missing_inputs(model, shapes, missing_count, failure);
}

static void report_shape(const tegula_port *port, const tegula_tensor *input, Failure *failure) {
  failure_report(failure, "input \"%s\": expected shape [", port->name);
  for (int i = 0; i < port->rank; i++) {
    if (i) failure_append(failure, ", ");
    if (port->dims[i] >= 0) failure_append(failure, "%" PRId64, port->dims[i]);
    if (port->dims[i] < 0) failure_append(failure, "%s", port->dim_names[i] ? port->dim_names[i] : "?");
  }
  failure_append(failure, "], found ");
  failure_append_shape(failure, (TensorShape){input->rank, input->dims});
  failure_append(failure, ": ");
}

static bool check_declared_shape(const tegula_port *port, const tegula_tensor *input, Failure *failure) {
  if (port->rank >= 0 && input->rank != port->rank) {
    report_shape(port, input, failure);
    failure_append(failure, "the rank must be %d, not %d", port->rank, input->rank);
    return false;
  }
  for (int i = 0; i < port->rank; i++) {
    if (port->dims[i] < 0 || port->dims[i] == input->dims[i]) continue;
    report_shape(port, input, failure);
    failure_append(failure, "dimension %d must be %" PRId64, i, port->dims[i]);
    return false;
  }
  return true;
}

static bool check_tensor(const tegula_port *port, tegula_tensor tensor, Failure *failure) {
  tensor.name = port->name;
  if (!check_input_form(port, &tensor, failure)) return false;
  for (int i = 0; i < tensor.rank; i++) {
    if (tensor.dims[i] < 0 || tensor.dims[i] > MAX_EXTENT) {
      return failure_report(failure, "input \"%s\": expected extents from 0 to %" PRId64 ", found %" PRId64, port->name,
                            MAX_EXTENT, tensor.dims[i]);
    }
  }
  return check_input_bytes(&tensor, dense_bytes(&tensor), failure);
}

// The tensors within a value that is present.
static bool find_members(const tegula_port *port, const tegula_tensor *input, TensorList *members, Failure *failure) {
  *members = tensor_list(input, 1);
  if (!port->is_sequence) return true;
  if (input->type != TEGULA_SEQUENCE) {
    return failure_report(failure, "input \"%s\": expected a sequence, found %s", port->name,
                          tegula_type_name(input->type));
  }
  if (input->rank != 1 || input->dims[0] < 0 || input->dims[0] > INT_MAX)
    return failure_report(failure, "input \"%s\": expected a sequence to have one extent, its length", port->name);
  *members = tensor_list(input->data, (int)input->dims[0]);
  return check_input_bytes(input, members->count * sizeof(tegula_tensor), failure);
}

static bool check_on_host(Device *device, const tegula_port *port, const void *data, Failure *failure) {
  bool is_on_device;
  if (!device_locate(device, data, &is_on_device, failure)) return false;
  return !is_on_device ||
         failure_report(failure, "input \"%s\": expected a sequence or an optional on the host, found it on the GPU",
                        port->name);
}

static bool add_input(Arena *arena, Device *device, const tegula_port *port, const tegula_tensor *input,
                      TensorList *flat, Failure *failure) {
  bool is_absent = port->is_optional && input->type == TEGULA_NONE;
  TensorList members = {0};
  if (!is_absent && !find_members(port, input, &members, failure)) return false;
  FOR_EACH (member, members) {
    if (!check_tensor(port, member, failure)) return false;
    if (port_kind(port) != PORT_TENSOR && !check_on_host(device, port, member.data, failure)) return false;
  }
  int first = flat->count;
  if (port_kind(port) == PORT_TENSOR) {
    if (!check_declared_shape(port, input, failure)) return false;
    LIST_PUSH(arena, flat, *input);
  } else {
    sequence_flatten(arena, port, is_absent, members, flat);
  }
  flat->items[first].name = port->name;
  return true;
}

// A device that fails here fails the run that follows too.
static void read_from_device(void *device, void *target, const void *source, size_t bytes) {
  Failure ignored;
  if (!device_read(device, target, source, bytes, &ignored)) memset(target, 0, bytes);
}

static bool take_inputs(Arena *arena, const tegula_model *model, TensorList inputs, Demand *demand, Failure *failure) {
  const tegula_description *description = &model->description;
  int port_count = description->input_count + description->overridable_count;
  const tegula_tensor **given = NEW_ARRAY(arena, const tegula_tensor *, port_count);
  if (!sort_inputs(model, inputs, given, failure) || !check_all_given(arena, description, given, failure)) return false;
  for (int i = 0; i < port_count; i++) {
    if (i >= description->input_count && !given[i]) continue;
    const tegula_tensor *input = given[i] ? given[i] : &(tegula_tensor){.type = TEGULA_NONE};
    if (!add_input(arena, model->device, &description->inputs[i], input, &demand->inputs, failure)) return false;
  }
  for (int i = 0; i < demand->inputs.count; i++) {
    const tegula_tensor *input = &demand->inputs.items[i];
    bool is_on_device;
    if (!device_locate(model->device, input->data, &is_on_device, failure)) return false;
    LIST_PUSH(arena, &demand->facts,
              (InputFact){input->name, input->rank, input->dims, input->data, is_on_device ? read_from_device : NULL,
                          model->device});
  }
  return true;
}

static bool take_outputs(Arena *arena, const tegula_model *model, TensorList outputs, Demand *demand,
                         Failure *failure) {
  Map seen = {0};
  for (int i = 0; i < outputs.count; i++) {
    const char *name = outputs.items[i].name;
    if (!is_intermediate(model, name)) {
      if (find_output(model, name, i, failure) < 0) return false;
    } else if (!map_get_named(&seen, name)) {
      map_put_named(arena, &seen, name, &seen);
      LIST_PUSH(arena, &demand->values, name);
    }
  }
  return true;
}

bool demand_create(Arena *arena, const tegula_model *model, TensorList inputs, TensorList outputs, Demand *demand,
                   Failure *failure) {
  *demand = (Demand){0};
  return take_inputs(arena, model, inputs, demand, failure) && take_outputs(arena, model, outputs, demand, failure);
}
