#include "api/inputs.h"

#include <string.h>

static void append_names(Failure *failure, const tegula_port *ports, int count) {
  for (int i = 0; i < count; i++) failure_append(failure, "%s\"%s\"", i ? ", " : "", ports[i].name);
  if (!count) failure_append(failure, "none");
}

static int find_port(const tegula_port *ports, int count, const Map *by_name, const char *role, const char *name,
                     int guess, Failure *failure) {
  if (name && guess < count && (name == ports[guess].name || !strcmp(name, ports[guess].name))) return guess;
  const tegula_port *port = name ? map_get_named(by_name, name) : NULL;
  if (port && port - ports < count) return (int)(port - ports);
  failure_report(failure, "unknown %s \"%s\"; expected %s", role, name ? name : "", count > 1 ? "one of " : "");
  append_names(failure, ports, count);
  return -1;
}

bool check_input_form(const tegula_port *port, const tegula_tensor *input, Failure *failure) {
  if (input->type != port->type && !(input->type == TEGULA_I64 && port->type == TEGULA_I48)) {
    return failure_report(failure, "input \"%s\": expected type %s, found %s", port->name, tegula_type_name(port->type),
                          tegula_type_name(input->type));
  }
  if (input->rank < 0 || input->rank > TEGULA_MAX_RANK) {
    return failure_report(failure, "input \"%s\": expected rank %d, found %d", port->name, port->rank, input->rank);
  }
  return true;
}

static bool take_input(const tegula_port *port, const tegula_tensor *input, TensorShape *shape, Failure *failure) {
  if (shape->rank != ABSENT) return failure_report(failure, "input \"%s\" is given twice", port->name);
  *shape = (TensorShape){input->rank, input->dims};
  return check_input_form(port, input, failure);
}

bool report_missing_inputs(const tegula_description *description, const TensorShape *shapes, int missing_count,
                           Failure *failure) {
  failure_report(failure, "missing input%s", missing_count > 1 ? "s" : "");
  const char *separator = " ";
  for (int i = 0; i < description->input_count; i++) {
    if (shapes[i].rank != ABSENT) continue;
    failure_append(failure, "%s\"%s\"", separator, description->inputs[i].name);
    separator = ", ";
  }
  failure_append(failure, "; expected ");
  append_names(failure, description->inputs, description->input_count);
  return false;
}

int find_input(const tegula_model *model, const char *name, int guess, Failure *failure) {
  const tegula_description *description = &model->description;
  return find_port(description->inputs, description->input_count, &model->input_ports, "input", name, guess, failure);
}

int find_output(const tegula_model *model, const char *name, int guess, Failure *failure) {
  const tegula_description *description = &model->description;
  return find_port(description->outputs, description->output_count, &model->output_ports, "output", name, guess,
                   failure);
}

bool check_input_bytes(const tegula_tensor *input, size_t needed, Failure *failure) {
  size_t found = input->data ? input->bytes : 0;
  return found >= needed || report_short_input(failure, input->name, needed, found);
}

bool check_output_room(const tegula_tensor *output, size_t needed, Failure *failure) {
  if (!output->data || output->bytes >= needed) return true;
  return report_short_output(failure, output->name, needed, output->bytes);
}

bool take_shapes(const tegula_model *model, TensorShape *shapes, const tegula_tensor *inputs, int count,
                 Failure *failure) {
  const tegula_description *description = &model->description;
  for (int i = 0; i < description->input_count; i++) shapes[i].rank = ABSENT;
  for (int i = 0; i < count; i++) {
    int number = find_input(model, inputs[i].name, i, failure);
    if (number < 0 || !take_input(&description->inputs[number], &inputs[i], &shapes[number], failure)) return false;
  }
  int missing_count = description->input_count - count;
  return !missing_count || report_missing_inputs(description, shapes, missing_count, failure);
}

bool bind_inputs(const tegula_model *model, Workspace *workspace, const tegula_tensor *inputs, int count,
                 Failure *failure) {
  state_describe(&model->plan.signature, workspace->shapes);
  if (!take_shapes(model, workspace->shapes, inputs, count, failure) || !workspace_bind(workspace, failure)) {
    return false;
  }
  const Signature *signature = &model->plan.signature;
  for (int i = 0; i < count; i++) {
    int number = find_input(model, inputs[i].name, i, failure);
    if (!check_input_bytes(&inputs[i], (size_t)workspace->slots[signature->inputs[number].bytes], failure))
      return false;
    workspace->inputs[number] = inputs[i].data;
  }
  for (int i = 0; i < signature->output_count; i++) workspace->outputs[i] = NULL;
  return true;
}
