// The way from a source to a target's lowest level, which opening, inspecting and emitting share.
#pragma once

#include "api/status.h"
#include "import/mlir/import.h"
#include "import/onnx/onnx.h"
#include "target/cpu/cpu.h"
#include "target/cpu/program.h"

typedef struct Target Target;
typedef struct CodeCache CodeCache;

// Among the kept files. No external file can have this name.
#define MODEL_FILE_NAME "/"

// A function of a source that is already parsed, to be imported as a self-check.
typedef struct {
  const MlirOp *tree, *function;
  SelfCheck *self_check;
} TestCase;

typedef struct {
  const tegula_source *source;
  const TestCase *test_case;  // Optional.
  tegula_options options;
  Context *context;
  const Target *target;
  Machine machine;
  int architecture;  // Of the GPU: 80 for sm_80.
  Cpu cpu;           // For the targets that have no GPU.
  OnnxSource onnx;   // Its facts, further outputs and kept files may be set before the import, which fills in the rest.
  Bytes bytes;
  Module module;
  Program program;
  CpuBinary binary;
  CodeCache *cache;  // Optional.
} Compilation;

MUST_USE bool source_open(Context *context, const tegula_source *source, Bytes *bytes);
MlirSource source_as_mlir(const tegula_source *source, Bytes bytes);

// Checks the arguments, and fills in the options' defaults.
MUST_USE tegula_status *compilation_start(Compilation *compilation, Context *context, const tegula_source *source,
                                          const tegula_options *options);
// Sets `bytes`, unless that is done. The import does it too.
MUST_USE bool compilation_open_source(Compilation *compilation);
// Reads the source into `module`.
MUST_USE tegula_status *compilation_import(Compilation *compilation);
// Has the kept files hold the source, if it came as bytes.
void compilation_keep_source(Compilation *compilation);
// Runs the target's passes, up to the one named `last_pass`: "import" for none, NULL for all.
MUST_USE tegula_status *compilation_lower(Compilation *compilation, const char *last_pass);
