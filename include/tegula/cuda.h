// Tensors in a GPU's memory, for the "cuda" target. Its runs tell where each tensor lies from its address, so any input
// or supplied output, but for those within a sequence or an optional, may be on the model's GPU, at any alignment.
#pragma once

#include "tegula/tegula.h"

#ifdef __cplusplus
extern "C" {
#endif

// As tegula_model_step, once the work that `stream` has been given so far is done. That is a CUstream or a cudaStream_t
// of the GPU's primary context, or NULL for the default one. The outputs are complete when the call returns.
//
// Each output that the call allocates stays on the GPU, and comes back as a TEGULA_CACHE. Its elements are dense unless
// it `is_shared`. It may be destroyed while kernels still read it. If a sequence or an optional is among the outputs,
// they all come back on the host instead, as from tegula_model_run.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_cuda_run(tegula_model *model, const tegula_tensor *inputs,
                                                          int input_count, tegula_tensor *outputs, int output_count,
                                                          void *stream);

#ifdef __cplusplus
}
#endif
