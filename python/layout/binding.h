// tegula.layout: a thin binding of tegula/layout.h. It is a module of its own so that it can be built without LLVM.
// Functions that return a pointer give NULL with an exception set.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tegula/layout.h"

// Variables that release what they hold when they go out of scope.
#define OWNED __attribute__((cleanup(release_object)))
#define WITH_NAMES __attribute__((cleanup(release_names)))
#define KEYWORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define WITH_KEYWORDS(function) (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

#define PARSE(format, names, ...) PyArg_ParseTupleAndKeywords(arguments, keywords, format, names, __VA_ARGS__)

// values.c

// Names, with or without sizes, and the strings that they borrow from.
typedef struct {
  tegula_layout_names names;
  tegula_layout_dims dims;
  PyObject *strings;
} Names;

typedef struct {
  int bits[TEGULA_LAYOUT_MAX_BITS], count;
} Action;

static inline void release_object(PyObject **object) { Py_XDECREF(*object); }
static inline void release_names(Names *names) { Py_XDECREF(names->strings); }

// Raises tegula.InvalidArgument, with PyUnicode_FromFormat's formats. Always returns NULL.
PyObject *refuse(const char *format, ...);
// Raises what `status` says and destroys it, unless it is NULL.
bool succeeds(tegula_status *status);

// A tuple of the items, of which there may be at most `limit`. A string is not taken for a sequence.
PyObject *read_items(PyObject *sequence, int limit, const char *what);
// Converters for "O&". A dict may stand for the pairs of a name and a size.
int read_integer(PyObject *object, int64_t *integer);
int read_axes(PyObject *object, tegula_layout_axes *axes);
int read_action(PyObject *object, Action *action);
int read_names(PyObject *object, Names *names);
int read_dims(PyObject *object, Names *names);
// Adds a pair's name to the list, and lends its second item.
PyObject *read_pair(PyObject *pair, Names *names);

// Appends `item` and releases it. On a failure, or if either is NULL, the list is released and becomes NULL.
void append(PyObject **list, PyObject *item);
PyObject *list_of_integers(const int64_t *integers, int count);
PyObject *list_of_dims(const tegula_layout_dims *dims, bool has_sizes);
PyObject *dict_of_values(const tegula_layout_dims *dims, const int64_t *values);

// type.c

typedef struct {
  PyObject ob_base;
  tegula_layout *layout;
} LayoutObject;

extern PyTypeObject layout_type;

static inline const tegula_layout *layout_of(PyObject *object) { return ((LayoutObject *)object)->layout; }
int read_layout(PyObject *object, const tegula_layout **layout);
// Takes over what a call stored in `made`. NULL without a failure gives None.
PyObject *wrap_layout(tegula_status *status, tegula_layout **made);
PyObject *text_of(PyObject *self, tegula_layout_format format);
#define RETURN_LAYOUT(function, ...)                         \
  do {                                                       \
    tegula_layout *made;                                     \
    return wrap_layout(function(__VA_ARGS__, &made), &made); \
  } while (0)

// bases.c

PyObject *from_bases(PyObject *unused, PyObject *arguments, PyObject *keywords);
PyObject *get_bases(PyObject *self, void *unused);
PyObject *get_matrix_view(PyObject *self, PyObject *unused);
PyObject *apply(PyObject *self, PyObject *arguments, PyObject *keywords);

// methods.c, functions.c and plans.c

extern PyMethodDef layout_methods[], tensor_functions[];
bool add_planners(PyObject *module);
