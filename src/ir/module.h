// What a reader makes of a model: its function, and what the file says about itself, in no format's terms.
// Everything lives in the context's arena. Strings are "" where the file gives none, and need not be valid UTF-8.
#pragma once

#include "ir/facts.h"

// A fixed size, a name, or neither.
typedef struct {
  int64_t size;      // -1 unless fixed.
  const char *name;  // NULL unless named.
} DeclaredExtent;

// What a port holds, and which consecutive tensors of the function stand for it. A sequence is two: the elements of all
// its tensors, [total], and their shapes, i64 [count, rank]. The row of a tensor of lower rank is filled up with -1.
typedef enum {
  PORT_TENSOR,
  PORT_SEQUENCE,
  PORT_OPTIONAL,           // A sequence of no tensor, or of one.
  PORT_OPTIONAL_SEQUENCE,  // A sequence, and then a bool of rank 0. If that is false the sequence is absent, and empty.
} PortKind;

static inline int port_tensor_count(PortKind kind) {
  return kind == PORT_TENSOR ? 1 : kind == PORT_OPTIONAL_SEQUENCE ? 3 : 2;
}

// An input or output as its user knows it. An input is as the file declares it, with overridden dimensions fixed. An
// output has the type, the rank and the fixed sizes that were computed, and the file's names for its other dimensions.
typedef struct {
  const char *name;
  PortKind kind;     // The type and the shape are those of each tensor that it holds, as far as all have them.
  ElementType type;  // TYPE_COUNT if it is unknown or unsupported, which only a failed import leaves.
  int rank;          // -1 likewise.
  DeclaredExtent extents[MAX_RANK];
  // Then `type` is f32 or f64, and the function's tensor has one more dimension than `rank`, last and of extent 2,
  // for the real and imaginary parts.
  bool is_complex;
  const char *source_name;  // Optional: what the program that wrote the file called an input.
} DeclaredPort;

typedef struct {
  const char *key, *value;
} Property;

typedef struct {
  const char *domain;
  int64_t version;
} OperationSet;

typedef struct {
  const char *name;
  int count;
} OperationCount;

typedef struct {
  const char *node, *operation;
  OperationSet set;
} UnsupportedNode;

// A value that the source names, which can be asked for as an output.
typedef struct {
  const char *name;
  const char *node, *operation;  // What computes it.
} NamedValue;

typedef LIST(DeclaredPort) DeclaredPortList;
typedef LIST(Property) PropertyList;

typedef struct {
  Function *function;  // NULL if the import failed.
  // Whether the rest is filled in. It is once the file has been parsed, even if the import then fails.
  bool is_described;
  const char *format, *producer, *producer_version, *domain, *description, *graph_name, *graph_description;
  int64_t version;
  PropertyList properties;
  LIST(OperationSet) operation_sets;
  LIST(OperationCount) operations;  // The source's, in order of first use.
  LIST(UnsupportedNode) unsupported;
  LIST(NamedValue) values;           // In the order in which they are computed, as far as the import came.
  DeclaredPortList inputs, outputs;  // In the order of the function's.
  DeclaredPortList overridable;      // Constants, which a run may feed instead.
  bool shares_dimensions;            // Several input dimensions are taken to be equal, because they have one name.
  Guards guards;
  // After those ports the function has this many pairs of an input and an output of one static shape, which users do
  // not see. Each input is zeros in the first run, and then what its output was in the run before.
  int state_count;
  bool state_ends_in_key;  // Then the last is a u64, which starts as random bits instead.
  int64_t weight_bytes;
} Module;

// Fixes the input dimensions of one name.
typedef struct {
  const char *name;
  int64_t size;
} DimensionOverride;
