// Compiled models on disk. A model that is found there is neither imported nor compiled: its code is linked, and its
// weights are computed from its own files as always.
//
// An entry is found by the compilation's fingerprint. It has digests of the files of external data, and of itself. An
// entry that fails any check is not there, and one that cannot be written is not an error.
#pragma once

#include "api/model.h"

// For a compilation that is started, and keeps its files. Opens its source, and sets its cache if there is one to use.
MUST_USE tegula_status *code_cache_open(Compilation *compilation);
// If there is an entry: sets the compilation's binary, and gives the snapshot of the model.
MUST_USE bool code_cache_find(CodeCache *cache, Bytes *model_snapshot);
// Follows a look-up that failed.
void code_cache_store(const CodeCache *cache, Bytes model_snapshot);
