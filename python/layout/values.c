// Arguments and results other than layouts.
#include "binding.h"

static PyObject *raise_error(const char *class_name, PyObject *message) {
  OWNED PyObject *errors = message ? PyImport_ImportModule("tegula.errors") : NULL;
  OWNED PyObject *error = errors ? PyObject_CallMethod(errors, class_name, "O", message) : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  return NULL;
}

PyObject *refuse(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  OWNED PyObject *message = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  return raise_error("InvalidArgument", message);
}

bool succeeds(tegula_status *status) {
  if (!status) return true;
  OWNED PyObject *message = PyUnicode_FromFormat("%s", tegula_status_message(status));
  raise_error(tegula_status_code(status) == TEGULA_OUT_OF_MEMORY ? "OutOfMemory" : "InvalidArgument", message);
  tegula_status_destroy(status);
  return false;
}

PyObject *read_items(PyObject *sequence, int limit, const char *what) {
  if (PyUnicode_Check(sequence) || !PySequence_Check(sequence))
    return PyErr_Format(PyExc_TypeError, "expected a sequence of %s, found %s", what, Py_TYPE(sequence)->tp_name);
  Py_ssize_t count = PySequence_Size(sequence);
  if (count > limit) return refuse("expected at most %d %s, found %zd", limit, what, count);
  PyObject *items = count < 0 ? NULL : PyTuple_New(count);
  for (Py_ssize_t i = 0; items && i < count; i++) {
    PyObject *item = PySequence_GetItem(sequence, i);
    PyTuple_SET_ITEM(items, i, item);
    if (!item) Py_CLEAR(items);
  }
  return items;
}

int read_integer(PyObject *object, int64_t *integer) {
  int overflow;
  *integer = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow) refuse("expected an integer of at most 63 bits");
  return *integer != -1 || !PyErr_Occurred();
}

int read_axes(PyObject *object, tegula_layout_axes *axes) {
  OWNED PyObject *items = read_items(object, TEGULA_LAYOUT_MAX_DIMS, "integers");
  if (!items) return false;
  for (axes->count = 0; axes->count < PyTuple_GET_SIZE(items); axes->count++)
    if (!read_integer(PyTuple_GET_ITEM(items, axes->count), &axes->items[axes->count])) return false;
  return true;
}

int read_action(PyObject *object, Action *action) {
  OWNED PyObject *items = read_items(object, TEGULA_LAYOUT_MAX_BITS, "bits");
  if (!items) return false;
  for (action->count = 0; action->count < PyTuple_GET_SIZE(items); action->count++)
    if (!PyArg_Parse(PyTuple_GET_ITEM(items, action->count), "i", &action->bits[action->count])) return false;
  return true;
}

static bool keep(Names *names, PyObject *object) {
  if (!names->strings) names->strings = PyList_New(0);
  return names->strings && !PyList_Append(names->strings, object);
}

static bool add_name(PyObject *string, Names *names) {
  const char *name;
  if (!PyUnicode_Check(string))
    return PyErr_Format(PyExc_TypeError, "expected a name as a str, found %s", Py_TYPE(string)->tp_name);
  if (!PyArg_Parse(string, "s", &name) || !keep(names, string)) return false;
  names->names.items[names->names.count++] = name;
  names->dims.items[names->dims.count++] = (tegula_layout_dim){name, 0};
  return true;
}

int read_names(PyObject *object, Names *names) {
  OWNED PyObject *items = read_items(object, TEGULA_LAYOUT_MAX_DIMS, "names");
  for (int i = 0; items && i < PyTuple_GET_SIZE(items); i++)
    if (!add_name(PyTuple_GET_ITEM(items, i), names)) return false;
  return items != NULL;
}

PyObject *read_pair(PyObject *pair, Names *names) {
  OWNED PyObject *items = read_items(pair, 2, "items in a pair");
  if (items && PyTuple_GET_SIZE(items) != 2) return refuse("expected a pair of a name and its value");
  return items && keep(names, items) && add_name(PyTuple_GET_ITEM(items, 0), names) ? PyTuple_GET_ITEM(items, 1) : NULL;
}

int read_dims(PyObject *object, Names *names) {
  OWNED PyObject *pairs = PyDict_Check(object) ? PyDict_Items(object) : Py_NewRef(object);
  OWNED PyObject *items = pairs ? read_items(pairs, TEGULA_LAYOUT_MAX_DIMS, "dimensions") : NULL;
  for (int i = 0; items && i < PyTuple_GET_SIZE(items); i++) {
    PyObject *size = read_pair(PyTuple_GET_ITEM(items, i), names);
    if (!size || !read_integer(size, &names->dims.items[i].size)) return false;
  }
  return items != NULL;
}

void append(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item))) Py_CLEAR(*list);
  Py_XDECREF(item);
}

PyObject *list_of_integers(const int64_t *integers, int count) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < count; i++) append(&list, PyLong_FromLongLong(integers[i]));
  return list;
}

PyObject *list_of_dims(const tegula_layout_dims *dims, bool has_sizes) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < dims->count; i++)
    append(&list, Py_BuildValue(has_sizes ? "sL" : "s", dims->items[i].name, (long long)dims->items[i].size));
  return list;
}

PyObject *dict_of_values(const tegula_layout_dims *dims, const int64_t *values) {
  PyObject *dict = PyDict_New();
  for (int i = 0; dict && i < dims->count; i++) {
    OWNED PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyDict_SetItemString(dict, dims->items[i].name, value)) Py_CLEAR(dict);
  }
  return dict;
}
