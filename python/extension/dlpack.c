// Tensors on a GPU, in and out through DLPack. The structures are those of its ABI, version 1.
//
// A producer is asked to order its work before CUDA's legacy default stream, which a run waits for. A run is complete
// when it returns, so a consumer has nothing to wait for.
#include "native.h"

enum { DLPACK_CUDA = 2, DLPACK_CUDA_MANAGED = 13, DLPACK_READ_ONLY = 1, LEGACY_STREAM = 1 };

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} PackedType;

typedef struct {
  void *data;
  int32_t device_type, device, rank;
  PackedType type;
  int64_t *shape, *strides;  // Strides count elements, and NULL means dense.
  uint64_t offset_bytes;
} PackedTensor;

typedef struct Unversioned {
  PackedTensor tensor;
  void *owner;
  void (*release)(struct Unversioned *self);
} Unversioned;

typedef struct Versioned {
  uint32_t major, minor;
  void *owner;
  void (*release)(struct Versioned *self);
  uint64_t flags;
  PackedTensor tensor;
} Versioned;

static const char unversioned_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

// DLPack packs the types of under 8 bits, and tegula does not, so they have no lanes here.
static const PackedType packed_types[TEGULA_TYPE_COUNT] = {
    [TEGULA_I8] = {0, 8, 1},
    [TEGULA_I16] = {0, 16, 1},
    [TEGULA_I32] = {0, 32, 1},
    [TEGULA_I64] = {0, 64, 1},
    [TEGULA_I48] = {0, 64, 1},
    [TEGULA_U8] = {1, 8, 1},
    [TEGULA_U16] = {1, 16, 1},
    [TEGULA_U32] = {1, 32, 1},
    [TEGULA_U64] = {1, 64, 1},
    [TEGULA_F16] = {2, 16, 1},
    [TEGULA_F32] = {2, 32, 1},
    [TEGULA_F64] = {2, 64, 1},
    [TEGULA_BF16] = {4, 16, 1},
    [TEGULA_C64] = {5, 64, 1},
    [TEGULA_C128] = {5, 128, 1},
    [TEGULA_BOOL] = {6, 8, 1},
    [TEGULA_F8E3M4] = {7, 8, 1},
    [TEGULA_F8E4M3] = {8, 8, 1},
    [TEGULA_F8E4M3B11FNUZ] = {9, 8, 1},
    [TEGULA_F8E4M3FN] = {10, 8, 1},
    [TEGULA_F8E4M3FNUZ] = {11, 8, 1},
    [TEGULA_F8E5M2] = {12, 8, 1},
    [TEGULA_F8E5M2FNUZ] = {13, 8, 1},
    [TEGULA_F8E8M0FNU] = {14, 8, 1},
};

typedef struct {
  PyObject ob_base;
  tegula_cache *cache;
  int device;
  int64_t strides[TEGULA_MAX_RANK];
} DeviceTensor;

bool find_gpu(PyObject *value, int *device) {
  *device = -1;
  if (PyArray_Check(value) || !PyObject_HasAttrString(value, "__dlpack_device__")) return true;
  PyObject *place = PyObject_CallMethod(value, "__dlpack_device__", NULL);
  int type, number;
  bool is_known = place && PyArg_Parse(place, "(ii):__dlpack_device__", &type, &number);
  if (is_known && (type == DLPACK_CUDA || type == DLPACK_CUDA_MANAGED)) *device = number;
  Py_XDECREF(place);
  return is_known;
}

static bool unpack_type(PackedType packed, tegula_tensor *tensor) {
  for (tensor->type = 0; packed.lanes == 1 && tensor->type < TEGULA_TYPE_COUNT; tensor->type++) {
    if (!memcmp(&packed_types[tensor->type], &packed, sizeof(packed))) return true;
  }
  return raise_invalid_argument("input \"%s\": tegula has no type for DLPack's code %d with %d bits and %d lanes",
                                tensor->name, packed.code, packed.bits, packed.lanes);
}

static bool unpack(const PackedTensor *packed, tegula_tensor *tensor) {
  if (packed->rank < 0 || packed->rank > TEGULA_MAX_RANK) {
    return raise_invalid_argument("input \"%s\": expected at most %d dimensions, found %d", tensor->name,
                                  TEGULA_MAX_RANK, packed->rank);
  }
  if (!unpack_type(packed->type, tensor)) return false;
  tensor->rank = packed->rank;
  size_t count = 1;
  bool is_dense = true;
  for (int axis = tensor->rank; axis-- > 0;) {
    tensor->dims[axis] = packed->shape[axis];
    is_dense &= !packed->strides || packed->shape[axis] == 1 || (size_t)packed->strides[axis] == count;
    count *= (size_t)packed->shape[axis];
  }
  tensor->data = count ? (char *)packed->data + packed->offset_bytes : NULL;
  tensor->bytes = count * tegula_type_bytes(tensor->type);
  return is_dense || !count ||
         raise_invalid_argument("input \"%s\": expected a contiguous tensor on the GPU, found a strided one",
                                tensor->name);
}

// The capsule is never marked as consumed, so that dropping it releases the tensor.
PyObject *tensor_from_gpu(const tegula_model *model, PyObject *value, tegula_tensor *tensor) {
  const DeviceTensor *own = (DeviceTensor *)value;
  if (Py_IS_TYPE(value, &device_tensor_type) && tegula_cache_belongs_to(own->cache, model)) {
    *tensor = (tegula_tensor){tensor->name, TEGULA_CACHE, .data = own->cache};
    return Py_NewRef(value);
  }
  PyObject *export = PyObject_GetAttrString(value, "__dlpack__");
  PyObject *keywords = export ? Py_BuildValue("{si}", "stream", LEGACY_STREAM) : NULL;
  PyObject *capsule = keywords ? PyObject_VectorcallDict(export, NULL, 0, keywords) : NULL;
  const Unversioned *packed = capsule ? PyCapsule_GetPointer(capsule, unversioned_name) : NULL;
  if (!packed || !unpack(&packed->tensor, tensor)) Py_CLEAR(capsule);
  Py_XDECREF(keywords);
  Py_XDECREF(export);
  return capsule;
}

PyObject *device_tensor_from_cache(const tegula_model *model, tegula_tensor *tensor) {
  DeviceTensor *self = PyObject_New(DeviceTensor, &device_tensor_type);
  if (!self) return NULL;
  self->cache = tensor->data;
  self->device = tegula_model_describe(model)->device;
  tensor->data = NULL;
  for (int axis = 0; axis < self->cache->tensor.rank; axis++)
    self->strides[axis] = self->cache->strides_bytes[axis] / (int64_t)tegula_type_bytes(self->cache->tensor.type);
  return (PyObject *)self;
}

static void device_tensor_deallocate(PyObject *object) {
  tegula_cache_destroy(((DeviceTensor *)object)->cache);
  PyObject_Free(object);
}

// A consumer may let go on any thread, and after the interpreter has ended.
static void release_export(void *export, PyObject *owner) {
  free(export);
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(owner);
  PyGILState_Release(state);
}

static void release_unversioned(Unversioned *export) { release_export(export, export->owner); }
static void release_versioned(Versioned *export) { release_export(export, export->owner); }

// A consumer renames the capsule.
static void release_unconsumed(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, unversioned_name))
    release_unversioned(PyCapsule_GetPointer(capsule, unversioned_name));
  if (PyCapsule_IsValid(capsule, versioned_name)) release_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

static PyObject *pack(DeviceTensor *self, bool is_versioned) {
  tegula_tensor *tensor = &self->cache->tensor;
  PackedTensor packed = {tensor->data,
                         DLPACK_CUDA,
                         self->device,
                         tensor->rank,
                         packed_types[tensor->type],
                         tensor->dims,
                         self->strides,
                         0};
  if (!packed.type.lanes)
    return PyErr_Format(PyExc_BufferError, "DLPack has no type for %s", tegula_type_name(tensor->type));
  union {
    Unversioned unversioned;
    Versioned versioned;
  } *export = malloc(sizeof(*export));
  if (!export) return PyErr_NoMemory();
  if (is_versioned) {
    export->versioned =
        (Versioned){1, 1, self, release_versioned, self->cache->is_shared ? DLPACK_READ_ONLY : 0, packed};
  } else {
    export->unversioned = (Unversioned){packed, self, release_unversioned};
  }
  Py_INCREF(self);
  PyObject *capsule = PyCapsule_New(export, is_versioned ? versioned_name : unversioned_name, release_unconsumed);
  if (!capsule) release_export(export, (PyObject *)self);
  return capsule;
}

static PyObject *device_tensor_export(PyObject *object, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
  DeviceTensor *self = (DeviceTensor *)object;
  PyObject *stream = Py_None, *version = Py_None, *place = Py_None, *copy = Py_None;
  int major = 0, minor = 0, type = DLPACK_CUDA, device = self->device;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__", names, &stream, &version, &place, &copy) ||
      (version != Py_None && !PyArg_Parse(version, "(ii):max_version", &major, &minor)) ||
      (place != Py_None && !PyArg_Parse(place, "(ii):dl_device", &type, &device))) {
    return NULL;
  }
  if (copy == Py_True || type != DLPACK_CUDA || device != self->device)
    return PyErr_Format(PyExc_BufferError, "this tensor can only be shared, on GPU %d, and not copied", self->device);
  return pack(self, major >= 1);
}

static PyObject *device_tensor_place(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  return Py_BuildValue("(ii)", DLPACK_CUDA, ((DeviceTensor *)object)->device);
}

static PyObject *extent_at(const void *extents, int index) {
  return PyLong_FromLongLong(((const int64_t *)extents)[index]);
}

static PyObject *device_tensor_shape(PyObject *object, void *Py_UNUSED(closure)) {
  const tegula_tensor *tensor = &((DeviceTensor *)object)->cache->tensor;
  PyObject *list = make_list(tensor->dims, tensor->rank, extent_at), *shape = list ? PyList_AsTuple(list) : NULL;
  Py_XDECREF(list);
  return shape;
}

static PyObject *device_tensor_dtype(PyObject *object, void *Py_UNUSED(closure)) {
  return (PyObject *)dtype_of(((DeviceTensor *)object)->cache->tensor.type);
}

static PyMethodDef methods[] = {
    {"__dlpack__", (PyCFunction)(void (*)(void))device_tensor_export, METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", device_tensor_place, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"shape", .get = device_tensor_shape}, {"dtype", .get = device_tensor_dtype}, {0}};

PyTypeObject device_tensor_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tegula.DeviceTensor",
    .tp_doc = "An output in a GPU's memory, for torch.from_dlpack and the like, or for another run.",
    .tp_basicsize = sizeof(DeviceTensor),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = device_tensor_deallocate,
    .tp_methods = methods,
    .tp_getset = properties,
};
