// Stores x - zero point as a tensor of its own where a reduction reads that, so that padding stays 0.
#pragma once

#include "transform/pass.h"

extern const Pass subtract_zero_points_pass;
