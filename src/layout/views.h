// Layouts drawn as text, in the formats of Triton's tools. The outputs are the tensor's axes, in the order listed. The
// tensor's point of view has the tensor's shape, and the hardware's is a list of its slots.
#pragma once

#include "layout/layout.h"
#include "support/text.h"

// These return NULL, or why the layout cannot be drawn: it has other inputs, or more than 2^20 slots or elements.
// Each element's owners, as `T<thread>:<register>`; or for each warp, a row for each register and a column for each
// lane.
MUST_USE const char *layout_distributed_view(Text *text, const Layout *layout, bool is_from_hardware);
// The element at each offset.
MUST_USE const char *layout_shared_view(Text *text, const Layout *layout, bool is_from_hardware);
