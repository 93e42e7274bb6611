"""The CUDA target's benchmarks: a race on a GPU, and what `ptxas` makes of the suite without one."""
