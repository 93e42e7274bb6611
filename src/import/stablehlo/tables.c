#include "import/stablehlo/tables.h"

const OpTable *const stablehlo_tables[] = {
    &stablehlo_movement_table,
    &stablehlo_indexing_table,
    &stablehlo_contraction_table,
    &stablehlo_reduction_table,
    &stablehlo_batch_norm_table,
    &stablehlo_control_flow_table,
    &stablehlo_elementwise_table,
    &stablehlo_formula_table,
    &stablehlo_linear_algebra_table,
    &stablehlo_random_table,
    &stablehlo_jax_table,
    &stablehlo_sharding_table,
    &stablehlo_top_k_table,
    NULL,
};
