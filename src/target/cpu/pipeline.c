#include "target/cpu/pipeline.h"

#include "transform/passes.h"

static const Pass *const passes[] = {
    &simplify_pass,            //
    &estimate_sizes_pass,      //
    &stack_updates_pass,       //
    &batch_steps_pass,         //
    &trim_results_pass,        //
    &fuse_attention_pass,      //
    &reorder_products_pass,    //
    &absorb_operands_pass,     //
    &pool_first_pass,          //
    &fuse_elementwise_pass,    //
    &merge_branches_pass,      //
    &fold_scales_pass,         //
    &store_codes_pass,         //
    &tabulate_bytes_pass,      //
    &round_cheaply_pass,       //
    &choose_layouts_pass,      //
    &interleave_gates_pass,    //
    &fold_gates_pass,          //
    &merge_groups_pass,        //
    &form_matrices_pass,       //
    &split_reductions_pass,    //
    &split_taps_pass,          //
    &arrange_windows_pass,     //
    &round_products_pass,      //
    &winograd_pass,            //
    &pair_integers_pass,       //
    &pair_floats_pass,         //
    &widen_products_pass,      //
    &pack_operands_pass,       //
    &arrange_attention_pass,   //
    &hoist_constants_pass,     //
    &fill_lanes_pass,          //
    &bufferize_pass,           //
    &tile_attention_pass,      //
    &tile_steps_pass,          //
    &pair_loops_pass,          //
    &tile_and_fuse_pass,       //
    &separate_slices_pass,     //
    &flatten_pass,             //
    &tile_loops_pass,          //
    &fold_loops_pass,          //
    &look_ahead_pass,          //
    &vectorize_pass,           //
    &carry_in_registers_pass,  //
    &legalize_pass,            //
};

const Pipeline cpu_pipeline = {passes, COUNT_OF(passes)};
