#pragma once

#include "arguments.h"

ExitStatus command_run(const Arguments *arguments);
ExitStatus command_compile(const Arguments *arguments);
ExitStatus command_bench(const Arguments *arguments);
ExitStatus command_compare(const Arguments *arguments);
ExitStatus command_inspect(const Arguments *arguments);
ExitStatus command_simulate(const Arguments *arguments);
ExitStatus command_layout(const Arguments *arguments);
ExitStatus command_check(const Arguments *arguments);

// What `tegula layout --help` says after its first example.
extern const char layout_help[];
