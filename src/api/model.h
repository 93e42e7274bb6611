// An open model. Only `state`, `idle_workspaces` and the list of `variants` change once it is open.
//
// A variant is a model too, whose ports are all tensors. The user's model is its own first variant, unless it is
// deferred: then it has a description, but no plan.
#pragma once

#include <stdatomic.h>

#include "api/compilation.h"
#include "api/guard.h"
#include "runtime/device_heap.h"
#include "runtime/idle_workspaces.h"
#include "runtime/state.h"
#include "target/cpu/program.h"
#include "target/cuda/program.h"

typedef struct Library Library;
typedef struct PimModel PimModel;
typedef struct Variants Variants;
typedef struct Feedback Feedback;

struct tegula_model {
  tegula_description description;  // First, so that a description leads back to its model.
  Arena arena;                     // Holds the description and the plan.
  Map input_ports, output_ports;   // The description's, by name.
  Map values;                      // Likewise.
  const Target *target;
  int64_t created_at;  // Tells it from an earlier model at the same address.
  int threads;
  Plan plan;
  State state;
  CpuImage cpu_image;
  Device *device;  // NULL unless the target has one.
  Heap *heap;      // Owns it.
  CudaImage cuda_image;
  Context context;           // Released after loading, unless `function` or `pim` is set.
  const Function *function;  // For a target that runs the IR itself.
  PimModel *pim;
  Library *library;  // Of a stand-alone model, which has no plan here.
  Guard guard;
  KeptFiles files;
  LIST(const char *) data_files;  // The names of those of external data.
  Variants *variants;             // NULL if there can be no other.
  IdleWorkspaces idle_workspaces;
};

// Has `build` fill an empty model, guarded as by status_guard. `*result` is NULL after a failure.
MUST_USE tegula_status *model_create(tegula_status *(*build)(tegula_model *model, void *state), void *state,
                                     tegula_model **result);
// Goes as far as tegula_inspect does, and calls `finish` while the compilation still exists.
typedef tegula_status *ModelFinisher(tegula_model *model, Compilation *compilation, void *state);
MUST_USE tegula_status *model_plan(const tegula_source *source, const tegula_options *options, ModelFinisher *finish,
                                   void *state, tegula_model **model);
// Gives an empty model its target, and unless it `only_inspects` its device, for which `compilation` then compiles.
MUST_USE tegula_status *model_start(tegula_model *model, Compilation *compilation, bool only_inspects);
// Completes a started model from the code cache, if it is there. If not, model_compile will put it there.
MUST_USE tegula_status *model_load_cached(tegula_model *model, Compilation *compilation, bool *is_found);
// Fills the description and the maps from what the file says. Memory is left unknown.
void model_describe(tegula_model *model, const Module *module);
// Adds what only further variants can offer: intermediate values and overridable inputs.
void model_describe_variety(tegula_model *model, const Module *module);
// Fills the maps from a description that came whole.
void model_index_names(tegula_model *model);
// Compiles a model that is imported and described: lowers and plans it, and unless it `only_inspects` loads it. That
// may reset the context, after which nothing that the compilation points to is left.
MUST_USE tegula_status *model_compile(tegula_model *model, Compilation *compilation, bool only_inspects);
// As tegula_model_run and tegula_model_profile, on this one variant, whose arguments are known to be sound. With
// `feedback`, the first is tegula_model_step.
MUST_USE tegula_status *model_run(tegula_model *model, const tegula_tensor *inputs, int input_count,
                                  tegula_tensor *outputs, int output_count, const Feedback *feedback);
MUST_USE tegula_status *model_profile(tegula_model *model, const tegula_tensor *inputs, int input_count, int run_count,
                                      tegula_profile **profile);
// As tegula_model_open. The model borrows from the test case's tree.
MUST_USE tegula_status *model_open_test_case(const tegula_source *source, const tegula_options *options,
                                             const TestCase *test, tegula_model **model);
