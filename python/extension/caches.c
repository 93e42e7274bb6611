// Caches as arrays: a strided view, whose base leads back to the cache when the array is fed to the same model.
#include "native.h"

static const char capsule_name[] = "tegula.cache";

static void destroy_cache(PyObject *capsule) { tegula_cache_destroy(PyCapsule_GetPointer(capsule, capsule_name)); }

PyObject *array_from_cache(tegula_tensor *tensor) {
  const tegula_cache *cache = tensor->data;
  PyObject *owner = PyCapsule_New(tensor->data, capsule_name, destroy_cache);
  if (!owner) return NULL;
  tensor->data = NULL;
  PyObject *array = array_within(owner, &cache->tensor, cache->strides_bytes);
  if (array && cache->is_shared) PyArray_CLEARFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
  Py_DECREF(owner);
  return array;
}

bool tensor_from_cache(const tegula_model *model, PyObject *value, tegula_tensor *tensor) {
  PyArrayObject *array = (PyArrayObject *)value;
  PyObject *owner = PyArray_CheckExact(value) ? PyArray_BASE(array) : NULL;
  if (!owner || !PyCapsule_IsValid(owner, capsule_name)) return false;
  tegula_cache *cache = PyCapsule_GetPointer(owner, capsule_name);
  if (!tegula_cache_belongs_to(cache, model)) return false;
  // An array's shape, strides and type can all be assigned to.
  bool is_intact = PyArray_NDIM(array) == cache->tensor.rank && PyArray_DATA(array) == cache->tensor.data &&
                   array_has_type(array, cache->tensor.type);
  for (int axis = 0; is_intact && axis < cache->tensor.rank; axis++)
    is_intact = PyArray_DIM(array, axis) == cache->tensor.dims[axis] &&
                PyArray_STRIDE(array, axis) == cache->strides_bytes[axis];
  if (is_intact) *tensor = (tegula_tensor){tensor->name, TEGULA_CACHE, .data = cache};
  return is_intact;
}
