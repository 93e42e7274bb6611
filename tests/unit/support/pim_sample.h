// A chip and a small program for the tests of PIM files and reports.
#pragma once

#include "ir_fixture.h"
#include "target/pim/format/chip_file.h"
#include "target/pim/program.h"

Chip built_in_chip_with(Context *context, ChipOverrides overrides);
// On two cores: core 0 multiplies the input by a matrix in layer "dense", and core 1 adds a bias in layer "bias".
PimProgram sample_pim_program(Context *context);
