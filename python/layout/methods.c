// The methods of LinearLayout. Those of Triton's binding keep its names, keywords included.
#include "binding.h"

static PyObject *identity_1d(PyObject *Py_UNUSED(unused), PyObject *arguments, PyObject *keywords) {
  int64_t size;
  const char *input, *output;
  if (!PARSE("O&ss:identity_1d", KEYWORDS("size", "inDim", "outDim"), read_integer, &size, &input, &output))
    return NULL;
  RETURN_LAYOUT(tegula_layout_strided, size, 1, input, output);
}

static PyObject *strided_1d(PyObject *Py_UNUSED(unused), PyObject *arguments, PyObject *keywords) {
  int64_t size, stride;
  const char *input, *output;
  if (!PARSE("O&O&ss:strided_1d", KEYWORDS("size", "stride", "inDim", "outDim"), read_integer, &size, read_integer,
             &stride, &input, &output))
    return NULL;
  RETURN_LAYOUT(tegula_layout_strided, size, stride, input, output);
}

static PyObject *zeros_1d(PyObject *Py_UNUSED(unused), PyObject *arguments, PyObject *keywords) {
  int64_t size, output_size = 1;
  const char *input, *output;
  if (!PARSE("O&ss|O&:zeros_1d", KEYWORDS("size", "inDim", "outDim", "outDimSize"), read_integer, &size, &input,
             &output, read_integer, &output_size))
    return NULL;
  RETURN_LAYOUT(tegula_layout_zeros, size, input, output, output_size);
}

static PyObject *parse(PyObject *Py_UNUSED(unused), PyObject *argument) {
  const char *text;
  if (!PyArg_Parse(argument, "s:parse", &text)) return NULL;
  RETURN_LAYOUT(tegula_layout_parse, text);
}

// Methods that differ only in the function that they call, and in what follows their one argument.
#define QUESTION(name, wrap, function) \
  static PyObject *name(PyObject *self, PyObject *Py_UNUSED(unused)) { return wrap(function(layout_of(self))); }
#define UNARY(name, function, ...)                                     \
  static PyObject *name(PyObject *self, PyObject *Py_UNUSED(unused)) { \
    RETURN_LAYOUT(function, layout_of(self), ##__VA_ARGS__);           \
  }
#define BINARY(name, function, ...)                                 \
  static PyObject *name(PyObject *self, PyObject *argument) {       \
    const tegula_layout *other;                                     \
    if (!read_layout(argument, &other)) return NULL;                \
    RETURN_LAYOUT(function, layout_of(self), other, ##__VA_ARGS__); \
  }
#define ON_LIST(name, kind, function, ...)                               \
  static PyObject *name(PyObject *self, PyObject *argument) {            \
    WITH_NAMES Names list = {0};                                         \
    if (!read_##kind(argument, &list)) return NULL;                      \
    RETURN_LAYOUT(function, layout_of(self), ##__VA_ARGS__, &list.kind); \
  }

QUESTION(is_surjective, PyBool_FromLong, tegula_layout_is_surjective)
QUESTION(is_injective, PyBool_FromLong, tegula_layout_is_injective)
QUESTION(is_invertible, PyBool_FromLong, tegula_layout_is_invertible)
QUESTION(get_num_consecutive_in_out, PyLong_FromLongLong, tegula_layout_consecutive_count)
UNARY(invert, tegula_layout_invert)
UNARY(pseudoinvert, tegula_layout_pseudoinvert)
UNARY(flatten_ins, tegula_layout_flatten_dims, TEGULA_LAYOUT_INPUTS)
UNARY(flatten_outs, tegula_layout_flatten_dims, TEGULA_LAYOUT_OUTPUTS)
BINARY(compose, tegula_layout_compose)
BINARY(invert_and_compose, tegula_layout_invert_and_compose)
BINARY(divide_left, tegula_layout_divide_left)
BINARY(divide_right, tegula_layout_divide_right)
BINARY(concat_ins, tegula_layout_concat, TEGULA_LAYOUT_INPUTS)
BINARY(concat_outs, tegula_layout_concat, TEGULA_LAYOUT_OUTPUTS)
ON_LIST(quotient, names, tegula_layout_quotient)
ON_LIST(transpose_ins, names, tegula_layout_transpose_dims, TEGULA_LAYOUT_INPUTS)
ON_LIST(transpose_outs, names, tegula_layout_transpose_dims, TEGULA_LAYOUT_OUTPUTS)
ON_LIST(reshape_ins, dims, tegula_layout_reshape_dims, TEGULA_LAYOUT_INPUTS)
ON_LIST(reshape_outs, dims, tegula_layout_reshape_dims, TEGULA_LAYOUT_OUTPUTS)

static PyObject *names_of(PyObject *self, tegula_layout_side side) {
  tegula_layout_dims dims = tegula_layout_get_dims(layout_of(self), side);
  return list_of_dims(&dims, false);
}

static PyObject *get_in_dim_names(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return names_of(self, TEGULA_LAYOUT_INPUTS);
}

static PyObject *get_out_dim_names(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return names_of(self, TEGULA_LAYOUT_OUTPUTS);
}

static PyObject *view(PyObject *self, PyObject *wants_hardware, tegula_layout_format tensor,
                      tegula_layout_format hardware) {
  int choice = PyObject_IsTrue(wants_hardware);
  return choice < 0 ? NULL : text_of(self, choice ? hardware : tensor);
}

static PyObject *get_distributed_view(PyObject *self, PyObject *argument) {
  return view(self, argument, TEGULA_LAYOUT_DISTRIBUTED_TENSOR, TEGULA_LAYOUT_DISTRIBUTED_HARDWARE);
}

static PyObject *get_shared_view(PyObject *self, PyObject *argument) {
  return view(self, argument, TEGULA_LAYOUT_SHARED_TENSOR, TEGULA_LAYOUT_SHARED_HARDWARE);
}

static PyObject *is_trivial_over(PyObject *self, PyObject *argument) {
  WITH_NAMES Names dims = {0};
  bool is_trivial;
  if (!read_names(argument, &dims) ||
      !succeeds(tegula_layout_is_trivial_over(layout_of(self), &dims.names, &is_trivial)))
    return NULL;
  return PyBool_FromLong(is_trivial);
}

static PyObject *sublayout(PyObject *self, PyObject *arguments, PyObject *keywords) {
  WITH_NAMES Names inputs = {0};
  WITH_NAMES Names outputs = {0};
  if (!PARSE("O&O&:sublayout", KEYWORDS("in_dim_names", "out_dim_names"), read_names, &inputs, read_names, &outputs))
    return NULL;
  RETURN_LAYOUT(tegula_layout_sublayout, layout_of(self), &inputs.names, &outputs.names);
}

static PyObject *sublayout_is_zero(PyObject *self, PyObject *arguments, PyObject *keywords) {
  OWNED PyObject *part = sublayout(self, arguments, keywords);
  return part ? PyBool_FromLong(tegula_layout_is_zero(layout_of(part))) : NULL;
}

static PyObject *get_free_variable_masks(PyObject *self, PyObject *Py_UNUSED(unused)) {
  tegula_layout_dims inputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_INPUTS);
  int64_t masks[TEGULA_LAYOUT_MAX_DIMS];
  for (int i = 0; i < inputs.count; i++) masks[i] = tegula_layout_free_mask(layout_of(self), inputs.items[i].name);
  return dict_of_values(&inputs, masks);
}

static PyObject *remove_zero_bases(PyObject *self, PyObject *argument) {
  const char *input;
  if (!PyArg_Parse(argument, "s:remove_zero_bases", &input)) return NULL;
  RETURN_LAYOUT(tegula_layout_remove_zero_bases, layout_of(self), input);
}

static PyObject *select_bases(PyObject *self, PyObject *arguments, PyObject *keywords) {
  const char *input;
  Action action;
  if (!PARSE("sO&:select_bases", KEYWORDS("in_dim", "action"), &input, read_action, &action)) return NULL;
  RETURN_LAYOUT(tegula_layout_select_bases, layout_of(self), input, action.bits, action.count);
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
  tegula_layout_dims outputs = tegula_layout_get_dims(layout_of(self), TEGULA_LAYOUT_OUTPUTS);
  int64_t sizes[TEGULA_LAYOUT_MAX_DIMS];
  for (int i = 0; i < outputs.count; i++) sizes[i] = outputs.items[i].size;
  return Py_BuildValue("N(NNNO)", PyObject_GetAttrString(self, "from_bases"), get_bases(self, NULL),
                       list_of_dims(&outputs, false), list_of_integers(sizes, outputs.count), Py_False);
}

PyMethodDef layout_methods[] = {
    {"from_bases", WITH_KEYWORDS(from_bases) | METH_STATIC, "From a name and a list of bases for each input."},
    {"identity_1d", WITH_KEYWORDS(identity_1d) | METH_STATIC, "x -> x."},
    {"strided_1d", WITH_KEYWORDS(strided_1d) | METH_STATIC, "x -> stride * x."},
    {"zeros_1d", WITH_KEYWORDS(zeros_1d) | METH_STATIC, "x -> 0."},
    {"parse", parse, METH_O | METH_STATIC, "From text such as 'register:[(0,1)] lane:[(1,0)] -> dim0:2 dim1:2'."},
    {"apply", WITH_KEYWORDS(apply), "The outputs, for a dict with a value for each input."},
    {"compose", compose, METH_O, "x -> other(self(x))."},
    {"invert_and_compose", invert_and_compose, METH_O, "A C with other(C(x)) == self(x)."},
    {"invert", invert, METH_NOARGS, "The inverse."},
    {"pseudoinvert", pseudoinvert, METH_NOARGS, "A right inverse."},
    {"divide_left", divide_left, METH_O, "The C with self == other * C, or None."},
    {"divide_right", divide_right, METH_O, "The C with self == C * other, or None."},
    {"is_trivial_over", is_trivial_over, METH_O, "Whether these dimensions map to themselves, apart from the rest."},
    {"quotient", quotient, METH_O, "The layout without these dimensions if it is trivial over them, or None."},
    {"is_surjective", is_surjective, METH_NOARGS, "Whether every output is reached."},
    {"is_injective", is_injective, METH_NOARGS, "Whether no output is reached twice."},
    {"is_invertible", is_invertible, METH_NOARGS, "Whether every output is reached once."},
    {"transpose_ins", transpose_ins, METH_O, "With the inputs in this order."},
    {"transpose_outs", transpose_outs, METH_O, "With the outputs in this order."},
    {"reshape_ins", reshape_ins, METH_O, "With the input bits split among these names and sizes."},
    {"reshape_outs", reshape_outs, METH_O, "With the output bits split among these names and sizes."},
    {"flatten_ins", flatten_ins, METH_NOARGS, "With one input."},
    {"flatten_outs", flatten_outs, METH_NOARGS, "With one output."},
    {"sublayout", WITH_KEYWORDS(sublayout), "With only these inputs and outputs."},
    {"sublayout_is_zero", WITH_KEYWORDS(sublayout_is_zero), "Whether these inputs leave these outputs at 0."},
    {"concat_ins", concat_ins, METH_O, "With the other's inputs too."},
    {"concat_outs", concat_outs, METH_O, "With the other's outputs too."},
    {"remove_zero_bases", remove_zero_bases, METH_O, "Without this input's zero bases."},
    {"select_bases", WITH_KEYWORDS(select_bases), "With the input's old basis action[i] as its basis i."},
    {"get_free_variable_masks", get_free_variable_masks, METH_NOARGS, "The bits that depend on earlier ones."},
    {"get_num_consecutive_in_out", get_num_consecutive_in_out, METH_NOARGS, "The longest aligned run of neighbours."},
    {"get_in_dim_names", get_in_dim_names, METH_NOARGS, "The names of the inputs."},
    {"get_out_dim_names", get_out_dim_names, METH_NOARGS, "The names of the outputs."},
    {"get_matrix_view", get_matrix_view, METH_NOARGS, "A row for each output bit, and a column for each input bit."},
    {"get_distributed_view", get_distributed_view, METH_O,
     "Each element's owners, or if true each register's element."},
    {"get_shared_view", get_shared_view, METH_O, "The element at each offset, as a tensor, or if true as a list."},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {0},
};
