// The reference target: the interpreter behind the same signature and workspace as compiled code. Its plan only
// computes the sizes of late outputs, and its context lives as long as the model.
#pragma once

#include "ir/op.h"
#include "runtime/workspace.h"
#include "support/mapped_file.h"

Plan reference_plan(Context *context, Arena *kept, const Function *function);
// Copies the constants that lie in a mapped file or in `source` into the context.
void reference_load(Context *context, Function *function, Bytes source);
// The workspace is bound and placed.
MUST_USE bool reference_execute(const Function *function, Workspace *workspace, Failure *failure);
