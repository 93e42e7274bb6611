// StableHLO, with the CHLO and Shardy ops and the custom calls that JAX writes.
#pragma once

#include "import/mlir/operation.h"

extern const OpTable stablehlo_movement_table, stablehlo_indexing_table, stablehlo_contraction_table,
    stablehlo_reduction_table, stablehlo_batch_norm_table, stablehlo_control_flow_table, stablehlo_elementwise_table,
    stablehlo_formula_table, stablehlo_linear_algebra_table, stablehlo_random_table, stablehlo_jax_table,
    stablehlo_sharding_table, stablehlo_top_k_table;

// All of them, and then NULL.
extern const OpTable *const stablehlo_tables[];
