// Runs the CPU pipeline on IR text, and checks with the interpreter that the function still computes the same.
#pragma once

#include "ir_fixture.h"
#include "transform/passes.h"

// The text of the function after the pass called `last`. Its inputs and outputs must be f32, and symbols are set to 5.
const char *text_after(Context *context, const char *last, const char *source);
const char *text_after_for(Context *context, const Machine *target, const char *last, const char *source);
const char *text_after_only(Context *context, const Pass *pass, const char *source);
