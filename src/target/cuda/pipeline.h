#pragma once

#include "runtime/device.h"
#include "transform/pass.h"

// Kernels are joined only while they use no more tensors than this. Each is a parameter of the launch, as sizes are.
enum { MAX_JOINED_TENSORS = DEVICE_MAX_PARAMETERS * 3 / 4 };

extern const Pass arrange_operands_pass, fuse_rows_pass, join_kernels_pass, distribute_pass, overlap_kernels_pass,
    quicken_halves_pass;
// From the graph level to the vector level.
extern const Pipeline cuda_pipeline;
// As the shared passes see any GPU from sm_80 on: its vectors are a warp's 32 words.
extern const Machine cuda_machine;
