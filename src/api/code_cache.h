// Compiled models on disk. A model that is found there is neither imported nor compiled: its code is linked, and its
// weights are computed from its own files as always.
//
// An entry is found by a digest of all that compiling depends on: every byte of the model, the options, the CPU, and
// the builds of tegula and LLVM. It has digests of the files of external data, and of itself. An entry that fails any
// check is not there, and one that cannot be written is not an error.
#pragma once

#include "api/model.h"

typedef struct CodeCache CodeCache;

// For a compilation that is started, and keeps its files. Opens its source. `*cache` lives in the context, and is NULL
// if there is no cache to use.
MUST_USE tegula_status *code_cache_open(Compilation *compilation, CodeCache **cache);
// If there is an entry: sets the compilation's binary, and gives the snapshot of the model.
MUST_USE bool code_cache_find(const CodeCache *cache, Bytes *model_snapshot);
void code_cache_store(const CodeCache *cache, Bytes model_snapshot);
