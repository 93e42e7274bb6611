// The command line after the command's name. One table of options feeds the parser and the help.
#pragma once

#include "console.h"
#include "tegula/pim.h"

// Bits, so that an option can name the commands that take it.
typedef enum {
  RUN = 1,
  COMPILE = 2,
  BENCH = 4,
  INSPECT = 8,
  CHECK = 16,
  SIMULATE = 32,
  COMPARE = 64,
  LAYOUT = 128,
  WITH_MODEL = RUN | COMPILE | BENCH | INSPECT | CHECK | COMPARE,
  ANY_COMMAND = WITH_MODEL | SIMULATE | LAYOUT,
} CommandSet;

typedef struct {
  const char *shape, *type, *view, *ir;
  int buffer_bytes;
  bool svg, stmatrix;
} LayoutArguments;

// Strings point into argv.
typedef struct {
  CommandSet command;
  tegula_source source;  // For `simulate`, the folder.
  tegula_options options;
  tegula_dim *dims;        // What `options.dims` points to.
  tegula_pim_options pim;  // What `options.pim` points to.
  const char **inputs, **calibrations;
  const char **outputs;  // For `run`, the values to give. For `compile`, the last is `output`.
  const char **paths;    // Several for `check`, and the layouts for `layout`. These two have no `source`.
  int input_count, calibration_count, output_count, path_count;
  const char *output_dir, *output, *prefix, *emit, *stop_after, *report, *against;
  LayoutArguments layout;
  double tolerance;  // Negative if not given.
  tegula_pim_encoding encoding;
  const char *pim_option;  // The name of the last one given that only that target takes.
  int runs;                // 0 if not given.
  bool profile, json, quantize, no_values, help;
} Arguments;

// `argv[0]` is the command's name. Release `arguments` whatever the result.
ExitStatus arguments_parse(Arguments *arguments, CommandSet command, int argc, char **argv);
bool arguments_target_pim(const Arguments *arguments);
void arguments_release(Arguments *arguments);
// Lists the options that any of `commands` takes.
void arguments_print_help(CommandSet commands);
