// tegula's C interface: open a model, run it, look inside it.
//
// No function prints or ends the process. Everything may be called from several threads at once, also on one model,
// except that an object must not be in use while it is destroyed. Arguments are borrowed only for the call.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEGULA_API __attribute__((visibility("default")))
#define TEGULA_MUST_USE __attribute__((warn_unused_result))

enum { TEGULA_MAX_RANK = 16 };

// A failure. Functions that can fail return NULL on success, and otherwise a status that the caller destroys.
typedef struct tegula_status tegula_status;

typedef enum {
  TEGULA_OK,
  TEGULA_BAD_ARGUMENT,  // An option or an argument makes no sense, whatever the model holds.
  TEGULA_BAD_MODEL,     // The model is unreadable, malformed or unsupported.
  TEGULA_BAD_DATA,      // The tensors are unreadable or do not suit the model.
  TEGULA_OUT_OF_MEMORY,
  TEGULA_DEVICE_FAILURE,  // There is no suitable GPU or no driver, or the GPU or its emulator reports a fault.
  TEGULA_CANCELLED,       // See tegula_cancel.
} tegula_code;

// These accept NULL, which is TEGULA_OK and "". A message has one line for each problem.
TEGULA_API tegula_code tegula_status_code(const tegula_status *status);
TEGULA_API const char *tegula_status_message(const tegula_status *status);
TEGULA_API void tegula_status_destroy(tegula_status *status);

// Frees an output's data, emitted text, or the data of a tensor that was read. Accepts NULL.
TEGULA_API void tegula_free(void *memory);

typedef enum {
  TEGULA_BOOL,  // One byte, 0 or 1.
  TEGULA_I8,
  TEGULA_I16,
  TEGULA_I32,
  TEGULA_I64,
  TEGULA_U8,
  TEGULA_U16,
  TEGULA_U32,
  TEGULA_U64,
  TEGULA_F16,
  TEGULA_BF16,
  TEGULA_F32,
  TEGULA_F64,
  // Types of under 8 bits take the low bits of a byte. The other bits are ignored in inputs, and 0 in outputs.
  TEGULA_I2,
  TEGULA_I4,
  TEGULA_I48,  // Held in an int64_t, and an input may be given as TEGULA_I64.
  TEGULA_U2,
  TEGULA_U4,
  TEGULA_F8E5M2,
  TEGULA_F8E4M3,
  TEGULA_F8E3M4,
  TEGULA_F8E4M3FN,
  TEGULA_F8E4M3FNUZ,
  TEGULA_F8E4M3B11FNUZ,
  TEGULA_F8E5M2FNUZ,
  TEGULA_F8E8M0FNU,
  TEGULA_F6E2M3FN,
  TEGULA_F6E3M2FN,
  TEGULA_F4E2M1FN,
  TEGULA_C64,   // A real and an imaginary f32.
  TEGULA_C128,  // Likewise of f64.
  TEGULA_TYPE_COUNT,
  // Not types of elements, but what a tegula_tensor may stand for instead of an array.
  TEGULA_SEQUENCE = 64,  // Of rank 1; `data` is `dims[0]` tegula_tensors, whose names are unused.
  TEGULA_NONE,           // An optional that is absent. One that is present is just its tensor or its sequence.
  TEGULA_CACHE,          // `data` is a tegula_cache, and nothing else but the name counts. See tegula_model_step.
} tegula_type;

// "f32" and 4, for instance; "sequence", "none", "cache" or "unknown", and 0, for what is not a type of elements.
TEGULA_API const char *tegula_type_name(tegula_type type);
TEGULA_API size_t tegula_type_bytes(tegula_type type);
// Element `index` of an array, for types that C lacks. In a complex array `index` counts the parts. Setting rounds a
// float to the nearest, and truncates and saturates an integer. `type` must be a type.
TEGULA_API double tegula_element_get(tegula_type type, const void *data, size_t index);
TEGULA_API void tegula_element_set(tegula_type type, void *data, size_t index, double value);

// A dense row-major array, at any alignment. `data` may be NULL if it has no elements.
typedef struct {
  const char *name;
  tegula_type type;
  int rank;
  int64_t dims[TEGULA_MAX_RANK];
  void *data;
  size_t bytes;  // How many `data` holds.
} tegula_tensor;

// Reads a file that holds one ONNX TensorProto. `name` is left NULL, and the caller frees `data`.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_tensor_read(const char *path, tegula_tensor *tensor);

// A model file, or if `path` is NULL its contents. The format is told by content.
typedef struct {
  const char *path;
  const void *bytes;
  size_t byte_count;
} tegula_source;

typedef struct {
  const char *name;
  int64_t size;
} tegula_dim;

// See tegula/pim.h.
typedef struct tegula_pim_options tegula_pim_options;
typedef struct tegula_pim_description tegula_pim_description;

// Zero is the default of every member, and NULL stands for all defaults.
typedef struct {
  const char *target;      // "cpu", "cuda", "cuda-emulated", "pim" or "reference".
  const char *cpu;         // LLVM's name for the processor, such as "haswell" or "sm_80"; by default this one.
  int threads;             // By default, tegula_default_threads().
  const tegula_dim *dims;  // Named dimensions to fix at compile time.
  int dim_count;
  const char *function;           // Of an MLIR module. By default `main`, or else the only public one.
  const tegula_pim_options *pim;  // Read only for the "pim" target.
  const char *precision;  // "bf16", or for the CUDA targets "tf32", lets f32 products round their factors to that.
  int device;             // For "cuda": the number of the GPU.
  const char *triple;     // For "cpu": "x86_64-linux-gnu" or "aarch64-linux-gnu"; by default that of `cpu`.
} tegula_options;

// The number of cores that the process may use, going by its affinity and its cgroup's quota.
TEGULA_API int tegula_default_threads(void);

// An input or an output. Where the file does not say, and the model is deferred or unsupported, `type` may be
// TEGULA_TYPE_COUNT and `rank` -1.
typedef struct {
  const char *name;
  tegula_type type;
  int rank;
  int64_t dims[TEGULA_MAX_RANK];           // -1 where the extent is known only at run time.
  const char *dim_names[TEGULA_MAX_RANK];  // There, the model's name for it, if any; otherwise NULL.
  const char *source_name;  // Optional: an input's name in the program that wrote the model. It works as `name` does.
  bool is_sequence;         // Then the type and the shape are those of its tensors.
  bool is_optional;         // It may be TEGULA_NONE, and as an input it may be left out.
} tegula_port;

// As tegula_tensor_read, for what `port` holds: a TensorProto, a SequenceProto or an OptionalProto.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_value_read(const char *path, const tegula_port *port,
                                                            tegula_tensor *value);

// An intermediate value, which a run can ask for as it does for an output.
typedef struct {
  const char *name;
  const char *node, *operation;  // What computes it.
} tegula_value;

typedef struct {
  const char *key, *value;
} tegula_property;

typedef struct {
  const char *name;  // In the model's own format.
  int count;
} tegula_operation;

typedef struct {
  const tegula_port *inputs, *outputs;
  int input_count, output_count;
  const char *producer, *graph_name, *domain, *documentation;  // "" where the model does not say.
  int64_t version;
  const tegula_property *properties;  // The model's own metadata.
  int property_count;
  const tegula_operation *operations;
  int operation_count;
  int64_t weight_bytes;  // As held once loaded; -1 if the model is unsupported.
  // For one run on one thread, beside inputs and outputs; -1 if that depends on the inputs' sizes or is not planned.
  int64_t workspace_bytes;
  const char *unsupported;  // What keeps the model from opening, one line for each thing; NULL if nothing does.
  const char *graph_documentation;
  const tegula_pim_description *pim;  // NULL for other targets, and if the model is unsupported.
  int overridable_count;  // `inputs` has this many more, after `input_count`: constants that a run may feed instead.
  const tegula_value *values;  // In the order in which they are computed. An output that a node computes is one too.
  int value_count;
  const char *deferred;  // NULL, or why the model is not compiled until it runs. Its outputs are then as declared.
  int device;            // The number of the GPU whose memory its runs take and give, or -1. See tegula/cuda.h.
} tegula_description;

typedef struct tegula_model tegula_model;

// Compiles a model. Once it is open, its files may be renamed, replaced or deleted. If a large one is changed in place,
// the runs that need a new variant fail.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_model_open(const tegula_source *source, const tegula_options *options,
                                                            tegula_model **model);
TEGULA_API void tegula_model_destroy(tegula_model *model);
// Lives as long as the model.
TEGULA_API const tegula_description *tegula_model_describe(const tegula_model *model);
// The name of a file of external data that opening the model read, within the model's folder; NULL past the last.
TEGULA_API const char *tegula_model_data_file(const tegula_model *model, int index);
// Sets `*byte_count` to the size of the source that the model keeps for its variants, or to 0 if it keeps none. If
// `bytes` is not NULL, and `*byte_count` was at least that size, the source is copied there.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_model_read_source(const tegula_model *model, void *bytes,
                                                                   size_t *byte_count);

// Runs the model on all of its inputs, which are named, come in any order, and are not written. If no variant of the
// model suits the run, one is compiled first.
//
// Each of `outputs` names an output or an intermediate value; the call sets its `type`, `rank`, `dims` and `bytes`.
// Where `data` is NULL it is set to fresh memory, aligned to 64 bytes, that the caller frees with tegula_free.
// Otherwise the result goes there: it must hold `bytes` bytes, be large enough, and overlap no other tensor. After a
// failure `outputs` are as they were, apart from the contents of such memory. A sequence's `data` is one block, with
// its tensors' elements.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_model_run(tegula_model *model, const tegula_tensor *inputs,
                                                           int input_count, tegula_tensor *outputs, int output_count);

// Stops runs. It starts zeroed, and a request stands until it is zeroed again, which no run may overlap that watches
// it.
typedef struct {
  bool is_requested;
} tegula_cancel;

// Has all later runs and profiles of the calling thread watch `cancel`, or nothing if it is NULL, and returns what they
// watched before. It is borrowed until then. Any number of threads may watch one.
TEGULA_API const tegula_cancel *tegula_cancel_watch(const tegula_cancel *cancel);
// Any thread may call this, and so may a signal handler. The runs that watch `cancel`, now or later, soon fail with
// TEGULA_CANCELLED, unless they finish first. Their models stay usable. A compilation is not stopped.
TEGULA_API void tegula_cancel_request(tegula_cancel *cancel);

// An output that is an input and then more along one axis, as a decoder's keys and values are. Its members are
// constant.
typedef struct {
  tegula_tensor tensor;  // Without a name. Its elements lie at `strides_bytes`, which may leave room for more.
  int64_t strides_bytes[TEGULA_MAX_RANK];
  bool is_shared;  // Other caches may hold the same elements, which must then not be written.
} tegula_cache;

// As tegula_model_run, for a model that is fed its own outputs. If the call allocates all the outputs, those that
// extend an input come back as TEGULA_CACHE, and the caller destroys them. Fed to this model again, such a cache is not
// copied: the next one shares its elements. No cache ever changes, and one may be fed any number of times.
// The CUDA targets give caches only through tegula_cuda_run.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_model_step(tegula_model *model, const tegula_tensor *inputs,
                                                            int input_count, tegula_tensor *outputs, int output_count);
// Whether the model gave the cache, and so may be fed it.
TEGULA_API bool tegula_cache_belongs_to(const tegula_cache *cache, const tegula_model *model);
// Accepts NULL. A cache may outlive its model.
TEGULA_API void tegula_cache_destroy(tegula_cache *cache);

// Totals over all the launches of one kernel within one run.
typedef struct {
  const char *name;  // As in emitted LLVM IR and assembly. Equal kernels share one.
  const char *const *nodes;
  int node_count;  // The model's nodes that it computes, each as `name (Operation)`.
  int64_t launches;
  double seconds, flops;
} tegula_kernel_profile;

// Likewise, summed over warps. An access is one instruction of one warp.
typedef struct {
  int64_t instructions;
  int64_t shared_accesses, bank_conflicts;       // A conflict is a pass beyond the fewest that an access's width needs.
  int64_t global_accesses, global_transactions;  // A transaction is one sector of 32 bytes.
  int64_t loop_bank_conflicts;                   // Those of instructions that lie in a loop of the kernel.
  int64_t global_bytes;                          // That the threads asked for.
} tegula_kernel_counters;

typedef struct {
  const tegula_kernel_profile *kernels;  // In program order.
  int kernel_count;
  const tegula_kernel_counters *counters;  // One for each kernel on "cuda-emulated"; otherwise NULL.
} tegula_profile;

// Runs the model `run_count` times, discarding the outputs, and gives the mean. Only for targets with kernels. The
// profile's strings live as long as the model.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_model_profile(tegula_model *model, const tegula_tensor *inputs,
                                                               int input_count, int run_count,
                                                               tegula_profile **profile);
TEGULA_API void tegula_profile_destroy(tegula_profile *profile);

// Describes a model without generating code. This succeeds for a model with unsupported operations too.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_inspect(const tegula_source *source, const tegula_options *options,
                                                         tegula_description **description);
TEGULA_API void tegula_description_destroy(tegula_description *description);

// Compiles a model to text, which the caller frees. `kind` is "ir", "linalg", "llvm", "asm" or "ptx". For "ir",
// `after_pass` may name the last pass to run, or be "import" for none; NULL runs them all, and for "pim" gives the
// spatial level. The CPU need not be one whose code the host can run, and no GPU or driver is needed.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_emit(const tegula_source *source, const tegula_options *options,
                                                      const char *kind, const char *after_pass, char **text);

// As tegula_emit, for text that is read a part at a time and never held whole: "linalg" spells out every weight. The
// source's bytes or files must not change until the listing is destroyed. One thread at a time may use a listing.
typedef struct tegula_listing tegula_listing;
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_emit_listing(const tegula_source *source,
                                                              const tegula_options *options, const char *kind,
                                                              const char *after_pass, tegula_listing **listing);
// The next `*length` characters, which are not NUL-terminated and stay valid until the next call; NULL at the end.
TEGULA_API const char *tegula_listing_next(tegula_listing *listing, size_t *length);
TEGULA_API void tegula_listing_destroy(tegula_listing *listing);

// A float passes if |actual - expected| <= absolute + relative * |expected|.
typedef struct {
  double absolute, relative;
} tegula_tolerance;

// That of ONNX's own test runner.
#define TEGULA_ONNX_TOLERANCE {1e-7, 1e-3}

typedef struct {
  int case_count, check_count;
  int kernel_count;  // Those that ran.
  char
      *operations;  // The source's operations that they computed, as "a, b". The caller frees it. NULL after a failure.
  bool is_wrong;    // A result differs. Any other failure is a refusal.
} tegula_check_report;

// Runs self-checking MLIR, with its constants fed at run time, or the ONNX test folder at `source->path`. A mismatch is
// TEGULA_BAD_DATA, and a source without a check is TEGULA_BAD_MODEL. The message has the first problem of each case.
// `onnx_tolerance` may be NULL for TEGULA_ONNX_TOLERANCE; MLIR states its own.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_check(const tegula_source *source, const tegula_options *options,
                                                       const tegula_tolerance *onnx_tolerance,
                                                       tegula_check_report *report);

// Runs two models on the same inputs, and compares the intermediate values and the outputs that both have. The first
// that differs is TEGULA_BAD_DATA, with a message that names it. A float passes if it is within `tolerance` times the
// sum of its magnitude in `against` and its tensor's mean one; a negative `tolerance` chooses one to suit the types.
// `*value_count` counts the values that agree, before any that does not. It is -1 if a run fails.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_compare(tegula_model *model, tegula_model *against,
                                                         const tegula_tensor *inputs, int input_count, double tolerance,
                                                         int *value_count);

#ifdef __cplusplus
}
#endif
