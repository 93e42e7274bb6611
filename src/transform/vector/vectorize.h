#pragma once

#include "transform/common/schedule.h"

// Appends the loops and statements that do the work of a generic or an update over flat buffers.
void vectorize_generic(Builder *builder, const Op *op, const Schedule *schedule);
