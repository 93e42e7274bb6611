// An input that is only read to split its dimensions, as a flat image is, takes the new shape. Its port keeps the old.
#pragma once

#include "transform/pass.h"

extern const Pass reshape_inputs_pass;
