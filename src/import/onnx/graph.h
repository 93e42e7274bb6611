// Turns a graph into a function, in time and memory linear in its size once calls are expanded.
#pragma once

#include "import/onnx/node.h"
#include "import/onnx/onnx.h"
#include "ops/random.h"

// `module` describes `model`, whose operators are all supported. This adds its values, and replaces what the file
// declares about the outputs by what is computed. NULL after an error.
Function *onnx_import_graph(Context *context, const OnnxSource *source, const ModelProto *model, Module *module);

// The required attribute `name`, a graph with `extra_outputs` more outputs than the node, which has some.
const GraphProto *onnx_subgraph(Node *node, const char *name, int extra_outputs);
// Imports `graph`, an attribute of `node`, through `builder`. That can be done any number of times. `outputs` takes as
// many values as the graph has. They may be containers, and so may the inputs. `trip` counts the trips of a loop, and
// is NULL for a branch.
MUST_USE bool onnx_import_subgraph(Node *node, const GraphProto *graph, const Builder *builder, Expr *trip,
                                   ValueList inputs, Value **outputs);
// Takes back the error of an import that failed, and returns it. `earlier` is what the context's was before. NULL if
// the import did not fail for what it found, but stopped for a request or at a limit.
const char *onnx_retract_error(Node *node, const char *earlier);
// A tensor of `type` with one element, at rank 0.
Value *onnx_as_scalar(Builder *builder, Value *value, const char *subject, ElementType type);
// Another stream at each call, which is new in each run and in each trip of a loop. The model then counts its runs, in
// its state. Without a `seed`, each loading of the model has streams of its own.
RandomStream onnx_random_stream(Node *node, const uint64_t *seed);
