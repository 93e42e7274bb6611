// The Model class, from which InferenceSession inherits `run`. A model is opened once, and runs need no lock.
#include "native.h"

typedef struct {
  PyObject ob_base;
  tegula_model *model;
  const tegula_description *description;
  PyObject *input_indices, *output_indices;  // From name to position.
} Model;

static bool index_name(PyObject *indices, const char *text, int position) {
  PyObject *name = decode_text(text), *index = PyLong_FromLong(position);
  bool is_added = name && index && !PyDict_SetItem(indices, name, index);
  Py_XDECREF(name);
  Py_XDECREF(index);
  return is_added;
}

static PyObject *index_ports(const tegula_port *ports, int count) {
  PyObject *indices = PyDict_New();
  for (int i = 0; indices && i < count; i++) {
    const char *other = ports[i].source_name;
    if (!index_name(indices, ports[i].name, i) || (other && !index_name(indices, other, i))) Py_CLEAR(indices);
  }
  return indices;
}

static bool open_model(Model *self, const tegula_source *source, const tegula_options *options) {
  tegula_model *model;
  PyThreadState *thread = PyEval_SaveThread();
  tegula_status *status = tegula_model_open(source, options, &model);
  PyEval_RestoreThread(thread);
  if (!check_status(status)) return false;

  const tegula_description *description = tegula_model_describe(model);
  PyObject *inputs = index_ports(description->inputs, description->input_count + description->overridable_count);
  PyObject *outputs = inputs ? index_ports(description->outputs, description->output_count) : NULL;
  if (outputs && !self->model) {
    *self = (Model){self->ob_base, model, description, inputs, outputs};
    return true;
  }
  if (outputs) PyErr_SetString(PyExc_RuntimeError, "this session already has a model");
  Py_XDECREF(inputs);
  Py_XDECREF(outputs);
  tegula_model_destroy(model);
  return false;
}

// `pairs` is a tuple of (name, size). The names stay its own.
static tegula_dim *parse_dims(PyObject *pairs) {
  tegula_dim *dims = PyMem_New(tegula_dim, PyTuple_GET_SIZE(pairs));
  if (!dims) PyErr_NoMemory();
  for (Py_ssize_t i = 0; dims && i < PyTuple_GET_SIZE(pairs); i++) {
    long long size;
    if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(sL):dims", &dims[i].name, &size)) {
      PyMem_Free(dims);
      return NULL;
    }
    dims[i].size = size;
  }
  return dims;
}

static int model_initialize(PyObject *self, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"source", "is_path", "target",    "cpu",    "function", "threads",
                          "dims",   "pim",     "precision", "device", "triple",   NULL};
  PyObject *bytes, *pairs, *pim_values;
  int is_path;
  tegula_pim_options pim;
  tegula_options options = {.pim = &pim};
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "SpzzziO!O!ziz", names, &bytes, &is_path, &options.target,
                                   &options.cpu, &options.function, &options.threads, &PyTuple_Type, &pairs,
                                   &PyTuple_Type, &pim_values, &options.precision, &options.device, &options.triple) ||
      !parse_pim_options(pim_values, &pim)) {
    return -1;
  }
  char *path = NULL;
  if (is_path && PyBytes_AsStringAndSize(bytes, &path, NULL)) return -1;
  tegula_source source = {.path = path};
  if (!is_path) source = (tegula_source){NULL, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
  tegula_dim *dims = parse_dims(pairs);
  options.dims = dims;
  options.dim_count = (int)PyTuple_GET_SIZE(pairs);
  bool opened = dims && open_model((Model *)self, &source, &options);
  PyMem_Free(dims);
  return opened ? 0 : -1;
}

static void model_deallocate(PyObject *object) {
  Model *self = (Model *)object;
  tegula_model_destroy(self->model);
  Py_XDECREF(self->input_indices);
  Py_XDECREF(self->output_indices);
  Py_TYPE(object)->tp_free(object);
}

static bool require_open(const Model *self) {
  if (!self->model) PyErr_SetString(PyExc_RuntimeError, "this session has no model: __init__ did not complete");
  return self->model;
}

static PyObject *model_describe(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  Model *self = (Model *)object;
  return require_open(self) ? description_to_python(self->description) : NULL;
}

static PyObject *model_data_files(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  PyObject *names = PyList_New(0);
  const char *text;
  for (int i = 0; names && (text = tegula_model_data_file(((Model *)object)->model, i)); i++) {
    PyObject *name = PyBytes_FromString(text);
    if (!name || PyList_Append(names, name)) Py_CLEAR(names);
    Py_XDECREF(name);
  }
  return names;
}

static PyObject *model_keeps_source(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  size_t size = 0;
  return check_status(tegula_model_read_source(((Model *)object)->model, NULL, &size)) ? PyBool_FromLong(size > 0)
                                                                                       : NULL;
}

static PyObject *model_read_source(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tegula_model *model = ((Model *)object)->model;
  size_t size = 0;
  if (!check_status(tegula_model_read_source(model, NULL, &size))) return NULL;
  PyObject *source = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
  if (source && !check_status(tegula_model_read_source(model, PyBytes_AS_STRING(source), &size))) Py_CLEAR(source);
  return source;
}

// One run's tensors, with the Python objects whose memory they borrow while the GIL is released.
typedef struct {
  tegula_tensor *inputs, *outputs;
  int input_count, output_count;
  PyObject **names, **values;  // One of each for every input.
  bool is_on_gpu;              // Some input is, so the outputs stay there.
} Call;

static bool call_allocate(Call *call, Py_ssize_t input_count, Py_ssize_t output_count) {
  if (input_count + output_count > INT_MAX) return raise_invalid_argument("there are too many inputs and outputs");
  size_t tensor_count = (size_t)(input_count + output_count);
  tegula_tensor *tensors = PyMem_Calloc(1, tensor_count * sizeof(tegula_tensor) + input_count * sizeof(PyObject *[2]));
  if (!tensors) return PyErr_NoMemory();
  PyObject **names = (PyObject **)(tensors + tensor_count);
  *call =
      (Call){tensors, tensors + input_count, (int)input_count, (int)output_count, names, names + input_count, false};
  return true;
}

static void call_release(Call *call) {
  for (int i = 0; i < call->input_count; i++) {
    Py_XDECREF(call->names[i]);
    Py_XDECREF(call->values[i]);
  }
  for (int i = 0; i < call->output_count; i++) {
    if (call->outputs[i].type == TEGULA_CACHE) {
      tegula_cache_destroy(call->outputs[i].data);
    } else {
      tegula_free(call->outputs[i].data);
    }
  }
  PyMem_Free(call->inputs);
}

// Names `tensor`, and sets `*port` if a port has that name. Any other is left to the run.
static bool name_tensor(PyObject *name, PyObject *indices, const tegula_port *ports, tegula_tensor *tensor,
                        const tegula_port **port) {
  if (!PyUnicode_Check(name)) return PyErr_Format(PyExc_TypeError, "expected a name as str, found %R", name);
  PyObject *index = PyDict_GetItemWithError(indices, name);
  if (!index && PyErr_Occurred()) return false;
  *port = index ? &ports[PyLong_AsLong(index)] : NULL;
  if (*port) tensor->name = (*port)->name;
  return *port || PyArg_Parse(name, "s", &tensor->name);
}

// Returns what holds the tensor's elements.
static PyObject *bind_input(const Model *self, Call *call, PyObject *value, const tegula_port *port,
                            tegula_tensor *tensor) {
  bool is_plain = port && !port->is_sequence && !port->is_optional;
  if (is_plain && tensor_from_cache(self->model, value, tensor)) return Py_NewRef(value);
  int device, wanted = self->description->device;
  if (!find_gpu(value, &device)) return NULL;
  if (device < 0) return tensor_from_value(value, port, tensor);
  call->is_on_gpu = true;
  if (device == wanted) return tensor_from_gpu(self->model, value, tensor);
  raise_invalid_argument("input \"%s\" is on GPU %d, which needs a session with target=\"cuda\" and device=%d",
                         tensor->name, device, device);
  return NULL;
}

static bool bind_inputs(const Model *self, Call *call, PyObject *feed) {
  // Converting a value can run code that changes the dictionary, so it is read to the end first.
  PyObject *name, *value;
  for (Py_ssize_t i = 0, position = 0; i < call->input_count && PyDict_Next(feed, &position, &name, &value); i++) {
    call->names[i] = Py_NewRef(name);
    call->values[i] = Py_NewRef(value);
  }
  for (int i = 0; i < call->input_count; i++) {
    const tegula_port *port = NULL;
    if (!name_tensor(call->names[i], self->input_indices, self->description->inputs, &call->inputs[i], &port)) {
      return false;
    }
    Py_SETREF(call->values[i], bind_input(self, call, call->values[i], port, &call->inputs[i]));
    if (!call->values[i]) return false;
  }
  return true;
}

// `wanted` is a tuple of names; none stands for all.
static bool bind_outputs(const Model *self, Call *call, PyObject *wanted) {
  const tegula_port *ports = self->description->outputs, *port;
  for (int i = 0; i < call->output_count; i++) {
    if (!PyTuple_GET_SIZE(wanted)) {
      call->outputs[i].name = ports[i].name;
    } else if (!name_tensor(PyTuple_GET_ITEM(wanted, i), self->output_indices, ports, &call->outputs[i], &port)) {
      return false;
    }
  }
  return true;
}

typedef struct {
  tegula_model *model;
  Call *call;
  const Call *calibration;  // Even an empty one asks for the declared widths of a PIM program.
} Job;

static tegula_status *call_model(void *state) {
  const Job *job = state;
  tegula_model *model = job->model;
  const Call *call = job->call, *calibration = job->calibration;
  if (calibration) {
    return tegula_pim_run_quantized(model, calibration->inputs, calibration->input_count, call->inputs,
                                    call->input_count, call->outputs, call->output_count);
  }
  if (call->is_on_gpu)
    return tegula_cuda_run(model, call->inputs, call->input_count, call->outputs, call->output_count, NULL);
  return tegula_model_step(model, call->inputs, call->input_count, call->outputs, call->output_count);
}

static PyObject *take_output(const tegula_model *model, const Call *call, tegula_tensor *output) {
  if (output->type != TEGULA_CACHE) return value_from_tensor(output);
  return call->is_on_gpu ? device_tensor_from_cache(model, output) : array_from_cache(output);
}

static PyObject *execute(const Model *self, Call *call, const Call *calibration, PyObject *options) {
  bool has_run = run_interruptibly(call_model, &(Job){self->model, call, calibration}, options);
  PyObject *results = has_run ? PyList_New(call->output_count) : NULL;
  for (int i = 0; results && i < call->output_count; i++) {
    PyObject *array = take_output(self->model, call, &call->outputs[i]);
    if (!array || PyList_SetItem(results, i, array)) Py_CLEAR(results);
  }
  return results;
}

static PyObject *as_name_tuple(PyObject *names) {
  if (names == Py_None) return PyTuple_New(0);
  if (PyUnicode_Check(names)) return PyErr_Format(PyExc_TypeError, "expected a list of output names, found %R", names);
  return PySequence_Tuple(names);
}

static PyObject *as_dictionary(PyObject *feed) {
  if (PyDict_Check(feed)) return Py_NewRef(feed);
  if (PyObject_HasAttrString(feed, "keys")) return PyObject_CallOneArg((PyObject *)&PyDict_Type, feed);
  return PyErr_Format(PyExc_TypeError, "expected a mapping from input names to arrays, found %s",
                      Py_TYPE(feed)->tp_name);
}

static PyObject *run(const Model *self, PyObject *output_names, PyObject *input_feed, const Call *calibration,
                     PyObject *options) {
  PyObject *wanted = as_name_tuple(output_names), *feed = wanted ? as_dictionary(input_feed) : NULL, *results = NULL;
  if (feed) {
    Py_ssize_t output_count = PyTuple_GET_SIZE(wanted) ? PyTuple_GET_SIZE(wanted) : self->description->output_count;
    Call call = {0};
    if (call_allocate(&call, PyDict_GET_SIZE(feed), output_count) && bind_inputs(self, &call, feed) &&
        bind_outputs(self, &call, wanted)) {
      results = execute(self, &call, calibration, options);
    }
    call_release(&call);
  }
  Py_XDECREF(feed);
  Py_XDECREF(wanted);
  return results;
}

static PyObject *run_with_keywords(PyObject *object, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"output_names", "input_feed", "run_options", NULL};
  const Model *self = (Model *)object;
  PyObject *output_names, *input_feed, *run_options = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|O:run", names, &output_names, &input_feed, &run_options) ||
      !require_open(self)) {
    return NULL;
  }
  return run(self, output_names, input_feed, NULL, run_options);
}

// Parsing arguments takes a tenth of a small model's run, so the usual call goes without.
static PyObject *model_run(PyObject *object, PyObject *arguments, PyObject *keywords) {
  if (keywords || PyTuple_GET_SIZE(arguments) != 2) return run_with_keywords(object, arguments, keywords);
  const Model *self = (Model *)object;
  return require_open(self) ? run(self, PyTuple_GET_ITEM(arguments, 0), PyTuple_GET_ITEM(arguments, 1), NULL, Py_None)
                            : NULL;
}

static PyObject *model_run_quantized(PyObject *object, PyObject *arguments) {
  const Model *self = (Model *)object;
  PyObject *output_names, *input_feed, *samples;
  if (!PyArg_ParseTuple(arguments, "OOO", &output_names, &input_feed, &samples) || !require_open(self)) return NULL;
  PyObject *feed = as_dictionary(samples), *results = NULL;
  Call calibration = {0};
  if (feed && call_allocate(&calibration, PyDict_GET_SIZE(feed), 0) && bind_inputs(self, &calibration, feed)) {
    results = run(self, output_names, input_feed, &calibration, Py_None);
  }
  call_release(&calibration);
  Py_XDECREF(feed);
  return results;
}

static PyObject *model_measure(PyObject *object, PyObject *wants_report) {
  return pim_measure(((Model *)object)->model, wants_report == Py_True);
}

static PyObject *model_save(PyObject *object, PyObject *arguments) {
  return pim_save(((Model *)object)->model, arguments);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))model_run, METH_VARARGS | METH_KEYWORDS,
     "run($self, /, output_names, input_feed, run_options=None)\n--\n\n"
     "Runs the model and returns the outputs named, or all of them for None, as new arrays."},
    {"_describe", model_describe, METH_NOARGS, NULL},
    {"_data_files", model_data_files, METH_NOARGS, NULL},
    {"_keeps_source", model_keeps_source, METH_NOARGS, NULL},
    {"_read_source", model_read_source, METH_NOARGS, NULL},
    {"_run_quantized", model_run_quantized, METH_VARARGS, NULL},
    {"_measure", model_measure, METH_O, NULL},
    {"_save", model_save, METH_VARARGS, NULL},
    {0},
};

PyTypeObject model_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tegula._native.Model",
    .tp_basicsize = sizeof(Model),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = model_initialize,
    .tp_dealloc = model_deallocate,
    .tp_methods = methods,
};
