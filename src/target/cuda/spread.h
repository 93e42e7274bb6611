// Spreads any generic or update over threads: maps, gathers, windows, reductions, scatters, scans and sorts.
#pragma once

#include "target/cuda/threads.h"

// Makes `kernel`, which is empty and has no domain yet, do the work of `op` with as many blocks as suit it.
void spread_over_grid(Context *context, Function *function, Op *kernel, const Op *op);
// Has one block's threads do all the work of `op`, whose variables follow those of the kernel.
void spread_over_block(Threads threads, const Op *op);
// How many threads of one block `op` can keep busy.
int spread_useful_threads(Context *context, const Op *op);
