// Finds the elements of tensors that lie in files beside the model, and never outside its folder.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

typedef struct {
  Context *context;
  const char *model_path;  // NULL if the model has no file.
  KeptFiles *kept;         // Optional: see OnnxSource.
  DataFiles *opened;
} ExternalFiles;

ExternalFiles external_files(Context *context, const OnnxSource *source);
// A whole file, by the name that the model gives it.
MUST_USE bool external_open(ExternalFiles *files, const Location *location, const char *name, Bytes *file);
// The `size` bytes that the tensor's `external_data` points to.
MUST_USE bool external_find(ExternalFiles *files, const Location *location, const TensorProto *tensor, size_t size,
                            Bytes *bytes);
// Opens those of the files that no tensor has needed so far, so that they are kept too.
MUST_USE bool external_keep_all(ExternalFiles *files, NameList names);
