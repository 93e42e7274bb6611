// A model's description as lists, tuples and dictionaries, for the package to wrap.
#include "native.h"

PyObject *make_list(const void *items, int count, ItemAt item_at) {
  PyObject *list = PyList_New(count);
  for (int i = 0; list && i < count; i++) {
    PyObject *item = item_at(items, i);
    if (!item || PyList_SetItem(list, i, item)) Py_CLEAR(list);
  }
  return list;
}

static PyObject *extent_at(const void *owner, int axis) {
  const tegula_port *port = owner;
  if (port->dims[axis] >= 0) return PyLong_FromLongLong(port->dims[axis]);
  return port->dim_names[axis] ? decode_text(port->dim_names[axis]) : Py_NewRef(Py_None);
}

static PyObject *port_at(const void *ports, int index) {
  const tegula_port *port = (const tegula_port *)ports + index;
  // As in ONNX Runtime, an unknown shape is an empty one.
  return Py_BuildValue("(NsNii)", decode_text(port->name), tegula_type_name(port->type),
                       make_list(port, port->rank < 0 ? 0 : port->rank, extent_at), port->is_sequence,
                       port->is_optional);
}

static PyObject *value_name_at(const void *values, int index) {
  return decode_text(((const tegula_value *)values)[index].name);
}

static PyObject *property_at(const void *properties, int index) {
  const tegula_property *property = (const tegula_property *)properties + index;
  return Py_BuildValue("(NN)", decode_text(property->key), decode_text(property->value));
}

PyObject *description_to_python(const tegula_description *description) {
  // clang-format off
  return Py_BuildValue("{sN sN sN sN sN sN sN sN sN sN sN sL}",
      "inputs", make_list(description->inputs, description->input_count, port_at),
      "overridable", make_list(description->inputs + description->input_count, description->overridable_count, port_at),
      "values", make_list(description->values, description->value_count, value_name_at),
      "outputs", make_list(description->outputs, description->output_count, port_at),
      "properties", make_list(description->properties, description->property_count, property_at),
      "producer", decode_text(description->producer),
      "graph_name", decode_text(description->graph_name),
      "domain", decode_text(description->domain),
      "documentation", decode_text(description->documentation),
      "graph_documentation", decode_text(description->graph_documentation),
      "pim", pim_description_to_python(description),
      "version", (long long)description->version);
  // clang-format on
}
