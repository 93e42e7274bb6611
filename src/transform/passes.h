// The shared passes, in the order that a target would run them. Each one's file explains it.
#pragma once

#include "transform/pass.h"

// Graph level: doing less work.
extern const Pass simplify_pass, simplify_around_contractions_pass;
extern const Pass estimate_sizes_pass;
extern const Pass stack_updates_pass;
extern const Pass batch_steps_pass;
extern const Pass trim_results_pass;
extern const Pass fuse_attention_pass;
extern const Pass reorder_products_pass;
extern const Pass absorb_operands_pass;
extern const Pass pool_first_pass;

// Fusing, and folding the epilogues.
extern const Pass fuse_elementwise_pass, fuse_epilogues_pass;
extern const Pass merge_branches_pass;
extern const Pass fold_scales_pass;
extern const Pass store_codes_pass;
extern const Pass tabulate_bytes_pass;
extern const Pass round_cheaply_pass;

// Choosing layouts and algorithms.
extern const Pass choose_layouts_pass;
extern const Pass interleave_gates_pass;
extern const Pass fold_gates_pass;
extern const Pass merge_groups_pass;
extern const Pass form_matrices_pass;
extern const Pass split_reductions_pass;
extern const Pass split_taps_pass;
extern const Pass arrange_windows_pass;
extern const Pass round_factors_pass, round_products_pass;
extern const Pass winograd_pass;

// Filling the lanes, and packing.
extern const Pass pair_integers_pass;
extern const Pass pair_floats_pass;
extern const Pass widen_products_pass;
extern const Pass pack_operands_pass;
extern const Pass arrange_attention_pass;
extern const Pass hoist_constants_pass;
extern const Pass fill_lanes_pass;
extern const Pass stack_products_pass;

// From the graph level to the tile level.
extern const Pass bufferize_pass;
// Tile level.
extern const Pass tile_attention_pass;
extern const Pass tile_steps_pass;
extern const Pass pair_loops_pass;
extern const Pass tile_and_fuse_pass;
extern const Pass separate_slices_pass;
extern const Pass flatten_pass;
extern const Pass tile_loops_pass;
extern const Pass fold_loops_pass;
extern const Pass look_ahead_pass;
// From the tile level to the vector level.
extern const Pass vectorize_pass;
// Vector level.
extern const Pass carry_in_registers_pass;
extern const Pass legalize_pass;
