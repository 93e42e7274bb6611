// Layouts to and from lists of numbers.
#include "binding.h"

typedef struct {
  int64_t values[TEGULA_LAYOUT_MAX_BITS * TEGULA_LAYOUT_MAX_DIMS];
  int row_count, column_count;
} Rows;

static bool read_input(PyObject *pair, Names *inputs, Rows *rows) {
  PyObject *given = read_pair(pair, inputs);
  OWNED PyObject *bases = given ? read_items(given, TEGULA_LAYOUT_MAX_BITS - 2, "bases") : NULL;
  if (!bases) return false;
  tegula_layout_dim *input = &inputs->dims.items[inputs->dims.count - 1];
  input->size = (int64_t)1 << PyTuple_GET_SIZE(bases);
  for (int bit = 0; bit < PyTuple_GET_SIZE(bases); bit++) {
    tegula_layout_axes basis;
    if (rows->row_count == TEGULA_LAYOUT_MAX_BITS) return refuse("expected at most 64 bases in all");
    if (!read_axes(PyTuple_GET_ITEM(bases, bit), &basis)) return false;
    if (basis.count != rows->column_count)
      return refuse("input \"%s\": expected bases of %d values, one for each output, found %d", input->name,
                    rows->column_count, basis.count);
    memcpy(&rows->values[rows->row_count++ * basis.count], basis.items, basis.count * sizeof(int64_t));
  }
  return true;
}

static bool read_sizes(PyObject *given, tegula_layout_dims *outputs) {
  tegula_layout_axes sizes;
  if (!read_axes(given, &sizes)) return false;
  if (sizes.count != outputs->count) return refuse("out_dim_names and out_dim_sizes must have the same length");
  for (int i = 0; i < sizes.count; i++)
    if (!(outputs->items[i].size = sizes.items[i]))
      return refuse("output \"%s\": expected a power of two, found size 0", outputs->items[i].name);
  return true;
}

PyObject *from_bases(PyObject *Py_UNUSED(unused), PyObject *arguments, PyObject *keywords) {
  WITH_NAMES Names inputs = {0};
  WITH_NAMES Names outputs = {0};
  PyObject *bases, *sizes = Py_None;
  int must_be_surjective = true;
  if (!PARSE("OO&|Op:from_bases", KEYWORDS("bases", "out_dim_names", "out_dim_sizes", "require_surjective"), &bases,
             read_names, &outputs, &sizes, &must_be_surjective))
    return NULL;
  if (sizes == Py_None && !must_be_surjective)
    return refuse("out_dim_sizes must be provided when require_surjective is false");
  if (sizes != Py_None && !read_sizes(sizes, &outputs.dims)) return NULL;
  OWNED PyObject *pairs = read_items(bases, TEGULA_LAYOUT_MAX_DIMS, "inputs");
  if (!pairs) return NULL;
  Rows rows = {.column_count = outputs.dims.count};
  for (int i = 0; i < PyTuple_GET_SIZE(pairs); i++)
    if (!read_input(PyTuple_GET_ITEM(pairs, i), &inputs, &rows)) return NULL;
  RETURN_LAYOUT(tegula_layout_from_bases, &inputs.dims, &outputs.dims, rows.values, must_be_surjective);
}

static void read_basis(const tegula_layout *layout, int input, int64_t unit, int64_t *basis) {
  int64_t point[TEGULA_LAYOUT_MAX_DIMS] = {0};
  point[input] = unit;
  tegula_layout_apply(layout, point, basis);
}

PyObject *get_bases(PyObject *self, void *Py_UNUSED(unused)) {
  tegula_layout_dims inputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_INPUTS);
  int output_count = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_OUTPUTS).count;
  PyObject *pairs = PyList_New(0);
  for (int i = 0; pairs && i < inputs.count; i++) {
    PyObject *bases = PyList_New(0);
    for (int64_t unit = 1, basis[TEGULA_LAYOUT_MAX_DIMS]; bases && unit < inputs.items[i].size; unit *= 2) {
      read_basis(layout_of(self), i, unit, basis);
      append(&bases, list_of_integers(basis, output_count));
    }
    append(&pairs, Py_BuildValue("sN", inputs.items[i].name, bases));
  }
  return pairs;
}

PyObject *get_matrix_view(PyObject *self, PyObject *Py_UNUSED(unused)) {
  tegula_layout_dims inputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_INPUTS);
  tegula_layout_dims outputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_OUTPUTS);
  int64_t columns[TEGULA_LAYOUT_MAX_BITS][TEGULA_LAYOUT_MAX_DIMS], row[TEGULA_LAYOUT_MAX_BITS];
  int column_count = 0;
  for (int i = 0; i < inputs.count; i++)
    for (int64_t unit = 1; unit < inputs.items[i].size; unit *= 2)
      read_basis(layout_of(self), i, unit, columns[column_count++]);
  PyObject *rows = PyList_New(0);
  for (int i = 0; i < outputs.count; i++)
    for (int64_t unit = 1; rows && unit < outputs.items[i].size; unit *= 2) {
      for (int column = 0; column < column_count; column++) row[column] = (columns[column][i] & unit) != 0;
      append(&rows, list_of_integers(row, column_count));
    }
  return rows;
}

PyObject *apply(PyObject *self, PyObject *arguments, PyObject *keywords) {
  PyObject *given;
  if (!PARSE("O!:apply", KEYWORDS("inputs"), &PyDict_Type, &given)) return NULL;
  tegula_layout_dims inputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_INPUTS);
  tegula_layout_dims outputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_OUTPUTS);
  int64_t point[TEGULA_LAYOUT_MAX_DIMS], values[TEGULA_LAYOUT_MAX_DIMS];
  for (int i = 0; i < inputs.count; i++) {
    OWNED PyObject *value = Py_XNewRef(PyDict_GetItemString(given, inputs.items[i].name));
    if (!value) return refuse("apply: expected a value for the input \"%s\"", inputs.items[i].name);
    point[i] = (int64_t)PyLong_AsUnsignedLongLongMask(value);
    if (point[i] == -1 && PyErr_Occurred()) return NULL;
  }
  if (PyDict_GET_SIZE(given) != inputs.count)
    return refuse("apply: expected values for just the layout's %d inputs, found %zd", inputs.count,
                  PyDict_GET_SIZE(given));
  tegula_layout_apply(layout_of(self), point, values);
  return dict_of_values(&outputs, values);
}
