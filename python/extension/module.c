// The module itself, and how a failure becomes an exception.
#define DEFINES_NUMPY_API
#include "native.h"

bool raise_error(const char *class_name, PyObject *message) {
  PyObject *errors = message ? PyImport_ImportModule("tegula.errors") : NULL;
  PyObject *error_class = errors ? PyObject_GetAttrString(errors, class_name) : NULL;
  if (error_class) PyErr_SetObject(error_class, message);
  Py_XDECREF(error_class);
  Py_XDECREF(errors);
  Py_XDECREF(message);
  return false;
}

bool raise_invalid_argument(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyObject *message = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  return raise_error("InvalidArgument", message);
}

bool check_status(tegula_status *status) {
  static const char *const class_names[] = {
      [TEGULA_BAD_ARGUMENT] = "InvalidArgument", [TEGULA_BAD_MODEL] = "InvalidModel",
      [TEGULA_BAD_DATA] = "InvalidArgument",     [TEGULA_OUT_OF_MEMORY] = "OutOfMemory",
      [TEGULA_DEVICE_FAILURE] = "DeviceError",   [TEGULA_CANCELLED] = "Cancelled",
  };
  if (!status) return true;
  raise_error(class_names[tegula_status_code(status)], decode_text(tegula_status_message(status)));
  tegula_status_destroy(status);
  return false;
}

PyObject *decode_text(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static PyMethodDef functions[] = {{"terminate_runs", terminate_runs, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tegula._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
  import_array();
  if (!interrupts_initialize()) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddType(module, &model_type) || PyModule_AddType(module, &device_tensor_type) ||
                 PyModule_AddStringConstant(module, "version", TEGULA_VERSION))) {
    Py_CLEAR(module);
  }
  return module;
}
