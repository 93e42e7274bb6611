// tegula._native: the part of the Python package that calls the C interface. `run` lives here whole, because a Python
// frame would cost as much as the rest of a small model's run.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tegula_numpy_api
#ifndef DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stdbool.h>

#include "tegula/cuda.h"
#include "tegula/pim.h"

// Functions that return a pointer or a bool give NULL or false with an exception set.

// module.c

// Raises the class of that name in tegula.errors, and releases `message`. Always returns false.
bool raise_error(const char *class_name, PyObject *message);
// Raises tegula.InvalidArgument, with PyUnicode_FromFormat's formats. Always returns false.
bool raise_invalid_argument(const char *format, ...);
// Raises what `status` says and destroys it, unless it is NULL.
bool check_status(tegula_status *status);
// A model's text need not be valid UTF-8.
PyObject *decode_text(const char *text);

// arrays.c

// Points `tensor` at the elements of `value`, converted only if they have to be, and returns the array that holds them.
// Lists and Python numbers take the type of `port`, which may be NULL.
PyObject *tensor_from_array(PyObject *value, const tegula_port *port, tegula_tensor *tensor);
// The array takes over the tensor's data, without a copy. After a failure the data is either taken or still there.
PyObject *array_from_tensor(tegula_tensor *tensor);
// An object that takes over the tensor's data, and an array whose elements lie within such data.
PyObject *owner_of_data(tegula_tensor *tensor);
// Without `strides_bytes` it is dense.
PyObject *array_within(PyObject *owner, const tegula_tensor *tensor, const int64_t *strides_bytes);
PyArray_Descr *dtype_of(tegula_type type);
bool array_has_type(PyArrayObject *array, tegula_type type);

// caches.c

// As array_from_tensor, for a TEGULA_CACHE.
PyObject *array_from_cache(tegula_tensor *tensor);
// Makes `tensor` the cache of `model` that `value` shows. False, with no exception, if it shows none.
bool tensor_from_cache(const tegula_model *model, PyObject *value, tegula_tensor *tensor);

// dlpack.c

extern PyTypeObject device_tensor_type;
// Sets `*device` to the number of the GPU that holds `value`, or to -1.
bool find_gpu(PyObject *value, int *device);
// As tensor_from_array and array_from_cache, on a GPU.
PyObject *tensor_from_gpu(const tegula_model *model, PyObject *value, tegula_tensor *tensor);
PyObject *device_tensor_from_cache(const tegula_model *model, tegula_tensor *tensor);

// values.c

// As those for arrays, but a sequence is a list of arrays, and an absent optional is None.
PyObject *tensor_from_value(PyObject *value, const tegula_port *port, tegula_tensor *tensor);
PyObject *value_from_tensor(tegula_tensor *tensor);

// description.c

typedef PyObject *(*ItemAt)(const void *items, int index);
PyObject *make_list(const void *items, int count, ItemAt item_at);
// The description as a dictionary of plain values.
PyObject *description_to_python(const tegula_description *description);

// pim.c

// The options borrow their strings from the tuple. An empty path stands for none.
bool parse_pim_options(PyObject *values, tegula_pim_options *options);
// A dictionary of plain values, or None for another target.
PyObject *pim_description_to_python(const tegula_description *model);
// A dictionary of the figures, and the report or "".
PyObject *pim_measure(const tegula_model *model, bool wants_report);
// `arguments` are the folder, and whether instructions are written as JSON.
PyObject *pim_save(const tegula_model *model, PyObject *arguments);

// control_c.c

bool control_c_initialize(void);
// On the main thread, gives what Ctrl-C requests from now until `control_c_end`. Otherwise NULL, with no exception.
tegula_cancel *control_c_begin(void);
void control_c_end(void);

// interrupts.c

bool interrupts_initialize(void);
typedef tegula_status *Work(void *state);
// Does `work`, a run, without the GIL, until Ctrl-C or `options`, a RunOptions or None, stops it.
bool run_interruptibly(Work *work, void *state, PyObject *options);
// Stops the runs that were given `options`.
PyObject *terminate_runs(PyObject *module, PyObject *options);

// model.c

extern PyTypeObject model_type;
