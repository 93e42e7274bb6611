// Sequences as lists and absent optionals as None, as in ONNX Runtime.
#include "native.h"

// The result holds the tensors in its last item, and before that their arrays.
static PyObject *sequence_from_tuple(PyObject *items, const tegula_port *port, tegula_tensor *sequence) {
  Py_ssize_t count = PyTuple_GET_SIZE(items), bytes = count * (Py_ssize_t)sizeof(tegula_tensor);
  PyObject *holder = PyList_New(count + 1), *memory = holder ? PyByteArray_FromStringAndSize(NULL, bytes) : NULL;
  if (!memory || PyList_SetItem(holder, count, memory)) {
    Py_XDECREF(holder);
    return NULL;
  }
  tegula_tensor *members = (tegula_tensor *)PyByteArray_AS_STRING(memory);
  *sequence = (tegula_tensor){sequence->name, TEGULA_SEQUENCE, 1, {count}, members, (size_t)bytes};
  for (Py_ssize_t i = 0; holder && i < count; i++) {
    members[i] = (tegula_tensor){.name = sequence->name};
    PyObject *array = tensor_from_array(PyTuple_GET_ITEM(items, i), port, &members[i]);
    if (!array || PyList_SetItem(holder, i, array)) Py_CLEAR(holder);
  }
  return holder;
}

PyObject *tensor_from_value(PyObject *value, const tegula_port *port, tegula_tensor *tensor) {
  if (port && port->is_optional && value == Py_None) {
    tensor->type = TEGULA_NONE;
    return Py_NewRef(value);
  }
  if (!port || !port->is_sequence || !(PyList_Check(value) || PyTuple_Check(value)))
    return tensor_from_array(value, port, tensor);
  // Converting an item can run code that changes a list.
  PyObject *items = PySequence_Tuple(value), *holder = items ? sequence_from_tuple(items, port, tensor) : NULL;
  Py_XDECREF(items);
  return holder;
}

static PyObject *list_from_sequence(tegula_tensor *sequence) {
  const tegula_tensor *members = sequence->data;
  PyObject *owner = owner_of_data(sequence), *list = owner ? PyList_New(sequence->dims[0]) : NULL;
  for (Py_ssize_t i = 0; list && i < sequence->dims[0]; i++) {
    PyObject *array = array_within(owner, &members[i], NULL);
    if (!array || PyList_SetItem(list, i, array)) Py_CLEAR(list);
  }
  Py_XDECREF(owner);
  return list;
}

PyObject *value_from_tensor(tegula_tensor *tensor) {
  if (tensor->type == TEGULA_NONE) return Py_NewRef(Py_None);
  return tensor->type == TEGULA_SEQUENCE ? list_from_sequence(tensor) : array_from_tensor(tensor);
}
