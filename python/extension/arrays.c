// NumPy arrays to tensors and back. An array is never converted to another element type: the run refuses it instead.
#include "native.h"

// A type has a number in NumPy, or else a name in ml_dtypes.
static const int type_numbers[TEGULA_TYPE_COUNT] = {
    [TEGULA_BOOL] = NPY_BOOL,  [TEGULA_I8] = NPY_INT8,       [TEGULA_I16] = NPY_INT16,       [TEGULA_I32] = NPY_INT32,
    [TEGULA_I64] = NPY_INT64,  [TEGULA_U8] = NPY_UINT8,      [TEGULA_U16] = NPY_UINT16,      [TEGULA_U32] = NPY_UINT32,
    [TEGULA_U64] = NPY_UINT64, [TEGULA_F16] = NPY_FLOAT16,   [TEGULA_F32] = NPY_FLOAT32,     [TEGULA_F64] = NPY_FLOAT64,
    [TEGULA_I48] = NPY_INT64,  [TEGULA_C64] = NPY_COMPLEX64, [TEGULA_C128] = NPY_COMPLEX128,
};
static const char *const ml_dtypes_names[TEGULA_TYPE_COUNT] = {
    [TEGULA_BF16] = "bfloat16",
    [TEGULA_I2] = "int2",
    [TEGULA_I4] = "int4",
    [TEGULA_U2] = "uint2",
    [TEGULA_U4] = "uint4",
    [TEGULA_F8E5M2] = "float8_e5m2",
    [TEGULA_F8E4M3] = "float8_e4m3",
    [TEGULA_F8E3M4] = "float8_e3m4",
    [TEGULA_F8E4M3FN] = "float8_e4m3fn",
    [TEGULA_F8E4M3FNUZ] = "float8_e4m3fnuz",
    [TEGULA_F8E4M3B11FNUZ] = "float8_e4m3b11fnuz",
    [TEGULA_F8E5M2FNUZ] = "float8_e5m2fnuz",
    [TEGULA_F8E8M0FNU] = "float8_e8m0fnu",
    [TEGULA_F6E2M3FN] = "float6_e2m3fn",
    [TEGULA_F6E3M2FN] = "float6_e3m2fn",
    [TEGULA_F4E2M1FN] = "float4_e2m1fn",
};

PyArray_Descr *dtype_of(tegula_type type) {
  if (!ml_dtypes_names[type]) return PyArray_DescrFromType(type_numbers[type]);
  PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes");
  PyObject *scalar_type = ml_dtypes ? PyObject_GetAttrString(ml_dtypes, ml_dtypes_names[type]) : NULL;
  PyArray_Descr *dtype = scalar_type ? PyArray_DescrFromTypeObject(scalar_type) : NULL;
  Py_XDECREF(scalar_type);
  Py_XDECREF(ml_dtypes);
  return dtype;
}

bool array_has_type(PyArrayObject *array, tegula_type type) {
  int number = PyArray_TYPE(array);
  // `long long` has a number of its own, even where it is the same as `long`.
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  const char *name = ml_dtypes_names[type], *dot = name ? strrchr(PyArray_DESCR(array)->typeobj->tp_name, '.') : NULL;
  return PyArray_ISNOTSWAPPED(array) && (name ? dot && !strcmp(dot + 1, name) : type_numbers[type] == number);
}

static bool find_type(PyArrayObject *array, const tegula_port *port, tegula_tensor *tensor) {
  // An i48 is given as an i64, which is what messages then call it.
  tensor->type = port && port->type < TEGULA_TYPE_COUNT && port->type != TEGULA_I48 ? port->type : TEGULA_I64;
  if (array_has_type(array, tensor->type)) return true;
  for (tensor->type = 0; tensor->type < TEGULA_TYPE_COUNT; tensor->type++) {
    if (array_has_type(array, tensor->type)) return true;
  }
  return raise_invalid_argument(
      "input \"%s\": expected booleans, integers or floats of up to 64 bits, or complex numbers, found %S",
      tensor->name, PyArray_DESCR(array));
}

// Replaces the exception that NumPy raised with one that names the input.
static void blame_input(const char *name) {
  if (!PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_OverflowError)) return;
  PyObject *type, *reason, *traceback;
  PyErr_Fetch(&type, &reason, &traceback);
  PyErr_NormalizeException(&type, &reason, &traceback);
  raise_invalid_argument("input \"%s\": %S", name, reason);
  Py_XDECREF(type);
  Py_XDECREF(reason);
  Py_XDECREF(traceback);
}

static bool is_untyped(PyObject *value) {
  return PyList_Check(value) || PyTuple_Check(value) || PyLong_Check(value) || PyFloat_CheckExact(value) ||
         PyComplex_CheckExact(value);
}

// Whether plain numbers, which NumPy made into `natural`, can take `type` without losing a fraction.
static bool can_adopt(PyArrayObject *natural, tegula_type type) {
  bool is_complex = PyTypeNum_ISCOMPLEX(type_numbers[type]);
  bool is_float =
      ml_dtypes_names[type] ? strstr(ml_dtypes_names[type], "float") != NULL : PyTypeNum_ISFLOAT(type_numbers[type]);
  return !PyArray_SIZE(natural) || PyArray_ISBOOL(natural) || PyArray_ISINTEGER(natural) ||
         ((is_float || is_complex) && PyArray_ISFLOAT(natural)) || (is_complex && PyArray_ISCOMPLEX(natural));
}

static PyObject *as_array(PyObject *value, const tegula_port *port, const char *name) {
  if (PyArray_Check(value) && PyArray_IS_C_CONTIGUOUS((PyArrayObject *)value) &&
      PyArray_ISNOTSWAPPED((PyArrayObject *)value)) {
    return Py_NewRef(value);
  }
  PyObject *array = PyArray_CheckFromAny(value, NULL, 0, 0, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_NOTSWAPPED, NULL);
  if (array && port && port->type < TEGULA_TYPE_COUNT && is_untyped(value) &&
      can_adopt((PyArrayObject *)array, port->type)) {
    Py_DECREF(array);
    // Converting the numbers again, rather than casting, has NumPy refuse those that are out of range.
    PyArray_Descr *dtype = dtype_of(port->type);
    array = dtype ? PyArray_FromAny(value, dtype, 0, 0, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_FORCECAST, NULL) : NULL;
  }
  if (!array) blame_input(name);
  return array;
}

// NumPy takes any byte but 0 for true, and Pillow's masks hold 255.
static bool has_stray_booleans(PyArrayObject *array) {
  if (!PyArray_ISBOOL(array)) return false;
  const uint8_t *bytes = PyArray_DATA(array);
  uint8_t seen = 0;
  for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++) seen |= bytes[i];
  return seen > 1;
}

static PyObject *with_plain_booleans(PyArrayObject *array) {
  PyObject *copy = PyArray_NewCopy(array, NPY_CORDER);
  if (!copy) return NULL;
  uint8_t *bytes = PyArray_DATA((PyArrayObject *)copy);
  for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++) bytes[i] = bytes[i] != 0;
  return copy;
}

static bool describe_array(PyArrayObject *array, const tegula_port *port, tegula_tensor *tensor) {
  tensor->rank = PyArray_NDIM(array);
  if (tensor->rank > TEGULA_MAX_RANK) {
    return raise_invalid_argument("input \"%s\": expected at most %d dimensions, found %d", tensor->name,
                                  TEGULA_MAX_RANK, tensor->rank);
  }
  for (int axis = 0; axis < tensor->rank; axis++) tensor->dims[axis] = PyArray_DIM(array, axis);
  tensor->data = PyArray_DATA(array);
  tensor->bytes = (size_t)PyArray_NBYTES(array);
  return find_type(array, port, tensor);
}

PyObject *tensor_from_array(PyObject *value, const tegula_port *port, tegula_tensor *tensor) {
  PyObject *array = as_array(value, port, tensor->name);
  if (array && has_stray_booleans((PyArrayObject *)array)) {
    Py_SETREF(array, with_plain_booleans((PyArrayObject *)array));
  }
  if (array && !describe_array((PyArrayObject *)array, port, tensor)) Py_CLEAR(array);
  return array;
}

static void free_output(PyObject *capsule) { tegula_free(PyCapsule_GetPointer(capsule, NULL)); }

PyObject *owner_of_data(tegula_tensor *tensor) {
  PyObject *owner = PyCapsule_New(tensor->data, NULL, free_output);
  if (owner) tensor->data = NULL;
  return owner;
}

PyObject *array_within(PyObject *owner, const tegula_tensor *tensor, const int64_t *strides_bytes) {
  npy_intp dims[TEGULA_MAX_RANK], strides[TEGULA_MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) {
    dims[axis] = tensor->dims[axis];
    if (strides_bytes) strides[axis] = strides_bytes[axis];
  }
  PyArray_Descr *dtype = dtype_of(tensor->type);
  if (!dtype) return NULL;
  PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, tensor->rank, dims, strides_bytes ? strides : NULL,
                                         tensor->data, NPY_ARRAY_CARRAY, NULL);
  if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner))) Py_CLEAR(array);
  return array;
}

PyObject *array_from_tensor(tegula_tensor *tensor) {
  tegula_tensor view = *tensor;
  PyObject *owner = owner_of_data(tensor), *array = owner ? array_within(owner, &view, NULL) : NULL;
  Py_XDECREF(owner);
  return array;
}
