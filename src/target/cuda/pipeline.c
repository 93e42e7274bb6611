#include "target/cuda/pipeline.h"

#include "transform/passes.h"

static const Pass *const passes[] = {
    &simplify_pass,          //
    &estimate_sizes_pass,    //
    &trim_results_pass,      //
    &fuse_attention_pass,    //
    &absorb_operands_pass,   //
    &fuse_elementwise_pass,  //
    &fold_scales_pass,       //
    &round_factors_pass,     //
    &round_cheaply_pass,     //
    &choose_layouts_pass,    //
    &split_reductions_pass,  //
    &arrange_operands_pass,  //
    &hoist_constants_pass,   //
    &stack_products_pass,    //
    &bufferize_pass,         //
    &fuse_rows_pass,         //
    &flatten_pass,           //
    &join_kernels_pass,      //
    &distribute_pass,        //
    &overlap_kernels_pass,   //
    &quicken_halves_pass,    //
    &legalize_pass,          //
};

const Pipeline cuda_pipeline = {passes, COUNT_OF(passes)};

const Machine cuda_machine = {.vector_bytes = 128,
                              .vector_registers = 32,
                              .cores = 132,
                              .l1_bytes = 128 << 10,
                              .l2_bytes = 256 << 10,
                              .block_bytes = 163 << 10,
                              .converts_bf16 = true};
