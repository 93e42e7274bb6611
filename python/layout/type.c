// The class LinearLayout, apart from its ordinary methods, and the module.
#include "binding.h"

int read_layout(PyObject *object, const tegula_layout **layout) {
  if (!Py_IS_TYPE(object, &layout_type))
    return PyErr_Format(PyExc_TypeError, "expected a LinearLayout, found %s", Py_TYPE(object)->tp_name) != NULL;
  *layout = layout_of(object);
  return true;
}

PyObject *wrap_layout(tegula_status *status, tegula_layout **made) {
  if (!succeeds(status)) return NULL;
  if (!*made) Py_RETURN_NONE;
  LayoutObject *object = PyObject_New(LayoutObject, &layout_type);
  if (object)
    object->layout = *made;
  else
    tegula_layout_destroy(*made);
  return (PyObject *)object;
}

PyObject *text_of(PyObject *self, tegula_layout_format format) {
  char *characters;
  if (!succeeds(tegula_layout_to_text(layout_of(self), format, &characters))) return NULL;
  PyObject *text = PyUnicode_FromString(characters);
  tegula_free(characters);
  return text;
}

static PyObject *create_empty(PyTypeObject *Py_UNUSED(type), PyObject *arguments, PyObject *keywords) {
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, ":LinearLayout", (char *[]){NULL})) return NULL;
  RETURN_LAYOUT(tegula_layout_strided, 0, 1, "", "");
}

static void destroy(PyObject *self) {
  tegula_layout_destroy(((LayoutObject *)self)->layout);
  PyObject_Free(self);
}

static PyObject *multiply(PyObject *inner, PyObject *outer) {
  if (Py_TYPE(inner) != Py_TYPE(outer)) Py_RETURN_NOTIMPLEMENTED;
  RETURN_LAYOUT(tegula_layout_product, layout_of(inner), layout_of(outer));
}

static PyObject *compare(PyObject *a, PyObject *b, int operation) {
  if (Py_TYPE(a) != Py_TYPE(b) || (operation != Py_EQ && operation != Py_NE)) Py_RETURN_NOTIMPLEMENTED;
  return PyBool_FromLong(tegula_layout_equal(layout_of(a), layout_of(b)) == (operation == Py_EQ));
}

static PyObject *describe(PyObject *self) { return text_of(self, TEGULA_LAYOUT_TABLE); }

static PyObject *get_notation(PyObject *self, void *Py_UNUSED(unused)) { return text_of(self, TEGULA_LAYOUT_NOTATION); }

static Py_hash_t hash(PyObject *self) {
  OWNED PyObject *notation = get_notation(self, NULL);
  return notation ? PyObject_Hash(notation) : -1;
}

// A getter's closure points at the side that it is for.
static tegula_layout_side inputs = TEGULA_LAYOUT_INPUTS, outputs = TEGULA_LAYOUT_OUTPUTS;

static PyObject *get_dims(PyObject *self, void *side) {
  tegula_layout_dims dims = tegula_layout_get_dims(layout_of(self), *(tegula_layout_side *)side);
  return list_of_dims(&dims, true);
}

static PyObject *get_dim_count(PyObject *self, void *side) {
  return PyLong_FromLong(tegula_layout_get_dims(layout_of(self), *(tegula_layout_side *)side).count);
}

static PyGetSetDef properties[] = {
    {"bases", get_bases, NULL, "Each input's name and bases, low bit first.", NULL},
    {"in_dims", get_dims, NULL, "Each input's name and size.", &inputs},
    {"out_dims", get_dims, NULL, "Each output's name and size.", &outputs},
    {"num_in_dims", get_dim_count, NULL, "The number of inputs.", &inputs},
    {"num_out_dims", get_dim_count, NULL, "The number of outputs.", &outputs},
    {"notation", get_notation, NULL, "The layout on one line, as `parse` reads it.", NULL},
    {0},
};

PyTypeObject layout_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tegula.layout.LinearLayout",
    .tp_doc = "An unchanging matrix over GF(2) from named inputs to named outputs. Without arguments, the empty one.",
    .tp_basicsize = sizeof(LayoutObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create_empty,
    .tp_dealloc = destroy,
    .tp_repr = describe,
    .tp_hash = hash,
    .tp_richcompare = compare,
    .tp_as_number = &(PyNumberMethods){.nb_multiply = multiply},
    .tp_methods = layout_methods,
    .tp_getset = properties,
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "tegula.layout", .m_size = -1, .m_methods = tensor_functions,
    .m_doc = "Linear layouts: their algebra, the standard encodings, and plans for moving data."};

PyMODINIT_FUNC PyInit_layout(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddType(module, &layout_type) || !add_planners(module))) Py_CLEAR(module);
  return module;
}
