// The ONNX reader. Weights are not copied: what it returns borrows from the bytes it was given, and from files that it
// maps until the context is released.
#pragma once

#include "ir/module.h"
#include "support/kept_files.h"

typedef struct {
  const char *name;
  Bytes bytes;
} DataFile;

// The files of external data that are open, in the context's arena. Each is mapped once.
typedef struct {
  LIST(DataFile) list;
  Map by_name;
} DataFiles;

typedef struct {
  Bytes bytes;
  // The file that `bytes` came from: errors name it, and external data is looked for in its folder. Without one, a
  // model with external data is refused.
  const char *path;
  int override_count;
  const DimensionOverride *overrides;  // A name that no input dimension has is an error.
  // Values of the main graph that become further outputs, after its own. Any that is one already is not repeated.
  int extra_output_count;
  const char *const *extra_outputs;
  const Facts *facts;         // Optional.
  bool separates_dimensions;  // Input dimensions of one name get a symbol each.
  bool is_wary;               // As in Guards.
  KeptFiles *kept;            // Optional: keeps the files of external data, or once it is sealed gives them back.
  DataFiles *opened;          // Optional: gives the files that are open already, and gets the others.
} OnnxSource;

// Fills a zeroed `module`, with a graph-level function. Unsupported operators are reported all at once; after that
// failure, or any other that leaves `module->is_described` set, the module's description is still good.
MUST_USE bool onnx_import(Context *context, const OnnxSource *source, Module *module);

typedef struct {
  const char *name;
  ElementType type;
  int rank;
  int64_t extents[MAX_RANK];
  Bytes elements;  // Dense and row-major, at any alignment.
} OnnxTensor;

// Reads a lone TensorProto, as in a `.pb` file. Overrides are ignored.
MUST_USE bool onnx_read_tensor(Context *context, const OnnxSource *source, OnnxTensor *tensor);

typedef struct {
  bool is_absent;
  LIST(OnnxTensor) tensors;
} OnnxValue;

// Reads a lone TensorProto, SequenceProto or OptionalProto. Their bytes look alike, so `kind` has to say which.
MUST_USE bool onnx_read_value(Context *context, const OnnxSource *source, PortKind kind, OnnxValue *value);
