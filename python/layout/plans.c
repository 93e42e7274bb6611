// Plans for moving data, as read-only records.
#include "binding.h"

#define FIELDS(...) \
  (PyStructSequence_Field[]) { __VA_ARGS__, {0} }
#define RECORD(name, description, ...)                      \
  {"tegula.layout." name, description, FIELDS(__VA_ARGS__), \
   sizeof(FIELDS(__VA_ARGS__)) / sizeof(PyStructSequence_Field) - 1}

enum { ACCESS, MOVE, SHUFFLES, SWIZZLE, CONVERSION, RECORD_COUNT };

static PyStructSequence_Desc records[RECORD_COUNT] = {
    [ACCESS] = RECORD("SharedAccess", "How threads move registers to or from shared memory.", {.name = "kind"},
                      {.name = "width"}, {.name = "instruction_count"}, {.name = "address"}, {.name = "registers"},
                      {.name = "slots"}, {.name = "idle_lanes"}, {.name = "idle_warps"}, {.name = "idle_blocks"},
                      {.name = "conflicts"}, {.name = "passes"}),
    [MOVE] = RECORD("RegisterMove", "Swaps that depend on the lane, and then a renaming.", {.name = "swaps"},
                    {.name = "rename"}),
    [SHUFFLES] = RECORD("Shuffles", "A conversion within each warp.", {.name = "send"}, {.name = "source_lane"},
                        {.name = "receive"}, {.name = "pack"}, {.name = "shuffle_count"}, {.name = "select_count"}),
    [SWIZZLE] = RECORD("Swizzle", "A conversion through shared memory.", {.name = "shared"}, {.name = "vector_bits"},
                       {.name = "bank_bits"}, {.name = "segment_bits"}, {.name = "round_count"},
                       {.name = "buffer_bytes"}, {.name = "crosses_blocks"}, {.name = "store"}, {.name = "load"}),
    [CONVERSION] = RECORD("Conversion", "A method, and the plan for it. The other plans are None.", {.name = "method"},
                          {.name = "rename"}, {.name = "shuffles"}, {.name = "swizzle"}),
};

static PyTypeObject *record_types[RECORD_COUNT];

static PyObject *record(int kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  OWNED PyObject *fields = Py_VaBuildValue(format, arguments);
  va_end(arguments);
  return fields ? PyObject_CallOneArg((PyObject *)record_types[kind], fields) : NULL;
}

// These are converters for "O&". What a plan lacks becomes None.
static PyObject *copy_layout(const tegula_layout *layout) {
  if (!layout) Py_RETURN_NONE;
  RETURN_LAYOUT(tegula_layout_copy, layout);
}

static PyObject *write_access(const tegula_shared_access *access) {
  static const char *const kinds[] = {"vector", "matrix", "matrix_transposed"};
  return record(ACCESS, "siLO&O&O&LLLiL", kinds[access->kind], access->width, (long long)access->count, copy_layout,
                access->address, copy_layout, access->registers, copy_layout, access->slots,
                (long long)access->idle_lanes, (long long)access->idle_warps, (long long)access->idle_blocks,
                access->conflicts, (long long)access->passes);
}

static PyObject *write_move(const tegula_register_move *move) {
  PyObject *swaps = PyList_New(0);
  for (int i = 0; swaps && i < move->swap_count; i++)
    append(&swaps, Py_BuildValue("iL", move->swaps[i].lane_mask, (long long)move->swaps[i].flip));
  return record(MOVE, "NO&", swaps, copy_layout, move->rename);
}

static PyObject *write_shuffles(const tegula_conversion *plan) {
  if (plan->method != TEGULA_CONVERT_SHUFFLES) Py_RETURN_NONE;
  return record(SHUFFLES, "O&O&O&iLL", write_move, &plan->send, copy_layout, plan->source_lane, write_move,
                &plan->receive, plan->pack, (long long)plan->shuffle_count, (long long)plan->select_count);
}

static PyObject *write_swizzle(const tegula_conversion *plan) {
  if (plan->method != TEGULA_CONVERT_SHARED) Py_RETURN_NONE;
  return record(SWIZZLE, "O&iiiLLOO&O&", copy_layout, plan->shared, plan->vector_bits, plan->bank_bits,
                plan->segment_bits, (long long)plan->round_count, (long long)plan->buffer_bytes,
                plan->crosses_blocks ? Py_True : Py_False, write_access, &plan->store, write_access, &plan->load);
}

static int read_flag(PyObject *object, bool *flag) {
  int truth = PyObject_IsTrue(object);
  *flag = truth;
  return truth >= 0;
}

static PyObject *plan_conversion(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
  static const char *const methods[] = {"none", "registers", "shuffles", "shared"};
  const tegula_layout *source, *target;
  tegula_transfer_options options = {0};
  tegula_conversion plan;
  if (!PARSE("O&O&i|$iO&O&O&O&O&:plan_conversion",
             KEYWORDS("source", "target", "element_bits", "vector_bits", "ldmatrix", "stmatrix", "use_shared",
                      "buffer_bytes", "keep_source_vector"),
             read_layout, &source, read_layout, &target, &options.element_bits, &options.vector_bits, read_flag,
             &options.may_load_matrix, read_flag, &options.may_store_matrix, read_flag, &options.must_use_shared,
             read_integer, &options.buffer_bytes, read_flag, &options.keeps_writer_vector) ||
      !succeeds(tegula_conversion_plan(source, target, &options, &plan)))
    return NULL;
  PyObject *result = record(CONVERSION, "sO&O&O&", methods[plan.method], copy_layout, plan.rename, write_shuffles,
                            &plan, write_swizzle, &plan);
  tegula_conversion_release(&plan);
  return result;
}

static PyObject *plan_access(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
  const tegula_layout *distributed, *shared;
  tegula_transfer_options options = {0};
  tegula_shared_access plan;
  bool is_store = false;
  if (!PARSE("O&O&i|$O&iO&", KEYWORDS("distributed", "shared", "element_bits", "store", "vector_bits", "matrices"),
             read_layout, &distributed, read_layout, &shared, &options.element_bits, read_flag, &is_store,
             &options.vector_bits, read_flag, &options.may_load_matrix))
    return NULL;
  options.may_store_matrix = options.may_load_matrix;
  if (!succeeds(tegula_shared_access_plan(distributed, shared, is_store, &options, &plan))) return NULL;
  PyObject *result = write_access(&plan);
  tegula_shared_access_release(&plan);
  return result;
}

static PyObject *bank_conflicts(PyObject *module, PyObject *arguments, PyObject *keywords) {
  OWNED PyObject *plan = plan_access(module, arguments, keywords);
  return plan ? PyObject_GetAttrString(plan, "conflicts") : NULL;
}

static PyMethodDef planners[] = {
    {"plan_conversion", WITH_KEYWORDS(plan_conversion), "How to move a tensor from one distributed layout to another."},
    {"plan_access", WITH_KEYWORDS(plan_access), "The best instruction between registers and shared memory."},
    {"bank_conflicts", WITH_KEYWORDS(bank_conflicts), "The extra passes of each group of lanes in that instruction."},
    {0},
};

bool add_planners(PyObject *module) {
  for (int i = 0; i < RECORD_COUNT; i++)
    if (!(record_types[i] = PyStructSequence_NewType(&records[i])) || PyModule_AddType(module, record_types[i]))
      return false;
  return !PyModule_AddFunctions(module, planners);
}
