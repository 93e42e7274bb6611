#include "arguments.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
  INPUT,
  OUTPUT_DIR,
  EMIT,
  STOP_AFTER,
  OUTPUT,
  PREFIX,
  RUNS,
  PROFILE,
  JSON,
  TARGET,
  AGAINST,
  TOLERANCE,
  FUNCTION,
  DIM,
  THREADS,
  CPU,
  TRIPLE,
  PRECISION,
  DEVICE,
  CHIP,
  CORES,
  CROSSBARS,
  CROSSBAR_SIZE,
  OPTIMIZE,
  WEIGHT_BITS,
  ACTIVATION_BITS,
  SUM_BITS,
  ENCODING,
  QUANTIZE,
  CALIBRATE,
  NO_VALUES,
  REPORT,
  SHAPE,
  TYPE,
  VIEW,
  SVG,
  IR,
  STMATRIX,
  BUFFER_BYTES,
  HELP,
  OPTION_COUNT
} OptionId;

enum { FIRST_FOR_PIM = CHIP, LAST_FOR_PIM = REPORT };

typedef struct {
  const char *name, *value, *help;
  unsigned commands;
  char letter;
} Option;

enum { FOR_MAPPING = WITH_MODEL & ~BENCH, FOR_CHIP = FOR_MAPPING | SIMULATE };

static const Option options[OPTION_COUNT] = {
    [INPUT] = {"input", "[NAME=]FILE", "a .npy, .npz or ONNX .pb file; may be repeated",
               RUN | BENCH | SIMULATE | COMPARE, 0},
    [OUTPUT_DIR] = {"output-dir", "DIR", "write each output to DIR/NAME.npy", RUN | SIMULATE, 0},
    [EMIT] = {"emit", "KIND", "what to write: ir, linalg, llvm, asm or ptx", COMPILE, 0},
    [STOP_AFTER] = {"stop-after", "PASS", "with --emit ir, the last pass to run; 'import' runs none", COMPILE, 0},
    [OUTPUT] = {"output", "PATH|NAME",
                "where to write (default: standard output); run: a value to give; may be repeated",
                COMPILE | RUN | LAYOUT, 'o'},
    [PREFIX] = {"prefix", "NAME", "what the functions of a .so or .o start with (default: the file's name)", COMPILE,
                0},
    [RUNS] = {"runs", "N", "how many runs to time (default: a second's worth)", BENCH, 0},
    [PROFILE] = {"profile", NULL, "also give time, GFLOP/s and source nodes for each kernel", BENCH, 0},
    [JSON] = {"json", NULL, "print the results as JSON", BENCH | SIMULATE, 0},
    [TARGET] = {"target", "NAME", "cpu (the default), cuda, cuda-emulated, pim, or reference for the interpreter",
                WITH_MODEL, 0},
    [AGAINST] = {"against", "NAME", "the target to compare with (default: reference)", COMPARE, 0},
    [TOLERANCE] = {"tolerance", "T", "the relative difference that floats may have (default: by type)", COMPARE, 0},
    [FUNCTION] = {"function", "NAME", "the MLIR function to use (default: main, or the only public one)", WITH_MODEL,
                  0},
    [DIM] = {"dim", "NAME=N", "fix a named dimension at compile time; may be repeated", WITH_MODEL, 0},
    [THREADS] = {"threads", "N", "default: the cores that this process may use", WITH_MODEL, 0},
    [CPU] = {"cpu", "NAME", "LLVM's name for the CPU or GPU to compile for (default: this one)", WITH_MODEL, 0},
    [TRIPLE] = {"triple", "TRIPLE", "x86_64-linux-gnu or aarch64-linux-gnu (default: that of --cpu)", WITH_MODEL, 0},
    [PRECISION] = {"precision", "TYPE", "let f32 products round their factors to bf16, or on cuda tf32", WITH_MODEL, 0},
    [DEVICE] = {"device", "N", "cuda: the number of the GPU (default: 0)", WITH_MODEL, 0},
    [CHIP] = {"chip", "FILE", "pim: pimsim-nn's configuration (default: 64 cores, or the folder's own)", FOR_CHIP, 0},
    [CORES] = {"cores", "N", "pim: change the chip's core count, and with it the mesh", FOR_CHIP, 0},
    [CROSSBARS] = {"crossbars", "N", "pim: change the crossbars of each core", FOR_CHIP, 0},
    [CROSSBAR_SIZE] = {"crossbar-size", "R[xC]", "pim: change each crossbar's rows and cells", FOR_CHIP, 0},
    [OPTIMIZE] = {"optimize", "GOAL", "pim: latency (the default) or throughput", FOR_MAPPING, 0},
    [WEIGHT_BITS] = {"weight-bits", "N", "pim: the width of weights (default: 8)", FOR_MAPPING, 0},
    [ACTIVATION_BITS] = {"activation-bits", "N", "pim: the width of activations (default: 8)", FOR_MAPPING, 0},
    [SUM_BITS] = {"sum-bits", "N", "pim: the width of partial sums (default: that of activations)", FOR_MAPPING, 0},
    [ENCODING] = {"encoding", "KIND", "pim: instructions as binary (the default) or json", COMPILE, 0},
    [QUANTIZE] = {"quantize", NULL, "pim: compute at the declared widths, not in f32", RUN | SIMULATE, 0},
    [CALIBRATE] = {"calibrate", "[NAME=]FILE", "pim: quantize, with scales from these samples instead of the inputs",
                   RUN | SIMULATE, 0},
    [NO_VALUES] = {"no-values", NULL, "pim: only time the program, as without --input", SIMULATE, 0},
    [REPORT] = {"report", "FILE", "pim: write an HTML page on where the time goes", RUN | SIMULATE, 0},
    [SHAPE] = {"shape", "RxC", "layout: the tensor's shape, in powers of two", LAYOUT, 0},
    [TYPE] = {"type", "TYPE", "layout: its elements, such as f16 or i8 (default: f32)", LAYOUT, 0},
    [VIEW] = {"view", "KIND", "layout: tensor (who holds each element), hardware (what each holds) or bases", LAYOUT,
              0},
    [SVG] = {"svg", NULL, "layout: draw in colour, as -o FILE.svg does", LAYOUT, 0},
    [IR] = {"ir", "FILE", "layout: Triton's IR, for its aliases; with no layout, explain all its moves", LAYOUT, 0},
    [STMATRIX] = {"stmatrix", NULL, "layout: let plans use stmatrix, as on sm_90", LAYOUT, 0},
    [BUFFER_BYTES] = {"buffer-bytes", "N", "layout: the shared memory that a conversion may take (default: the least)",
                      LAYOUT, 0},
    [HELP] = {"help", NULL, "show this help", ANY_COMMAND, 'h'},
};

// What getopt_long returns for an argument that is not an option, and for a long option that has no letter.
enum { POSITIONAL = 1, FIRST_CODE = 256 };

static int option_code(OptionId id) { return options[id].letter ? options[id].letter : FIRST_CODE + (int)id; }

static OptionId option_with_code(int code) {
  OptionId id = 0;
  while (id < OPTION_COUNT && option_code(id) != code) id++;
  return id;
}

static bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(text, &end, 10);
  return end != text && !*end && !errno && least <= *value && *value <= most;
}

static ExitStatus parse_number(OptionId id, const char *text, int least, int most, int *number) {
  int64_t value;
  if (!parse_integer(text, least, most, &value)) {
    return fail_usage("--%s: expected a whole number from %d to %d, found \"%s\"", options[id].name, least, most, text);
  }
  *number = (int)value;
  return SUCCESS;
}

static ExitStatus parse_count(OptionId id, const char *text, int most, int *count) {
  return parse_number(id, text, 1, most, count);
}

static ExitStatus parse_dim(Arguments *arguments, char *text) {
  char *equals = strrchr(text, '=');
  int64_t size;
  if (!equals || equals == text || !parse_integer(equals + 1, 0, INT64_MAX, &size)) {
    return fail_usage("--dim: expected NAME=N with N of 0 or more, found \"%s\"", text);
  }
  *equals = '\0';
  arguments->dims[arguments->options.dim_count++] = (tegula_dim){text, size};
  return SUCCESS;
}

static ExitStatus parse_crossbar_size(tegula_pim_chip *chip, char *text) {
  char *cross = strchr(text, 'x');
  if (cross) *cross = '\0';
  ExitStatus status = parse_count(CROSSBAR_SIZE, text, INT_MAX, &chip->crossbar_rows);
  return status ? status : parse_count(CROSSBAR_SIZE, cross ? cross + 1 : text, INT_MAX, &chip->crossbar_cells);
}

static ExitStatus parse_encoding(const char *text, tegula_pim_encoding *encoding) {
  *encoding = strcmp(text, "json") ? TEGULA_PIM_BINARY : TEGULA_PIM_JSON;
  if (*encoding == TEGULA_PIM_JSON || !strcmp(text, "binary")) return SUCCESS;
  return fail_usage("--encoding: expected binary or json, found \"%s\"", text);
}

static ExitStatus parse_tolerance(const char *text, double *tolerance) {
  char *end;
  *tolerance = strtod(text, &end);
  if (!*end && *tolerance >= 0 && isfinite(*tolerance)) return SUCCESS;
  return fail_usage("--tolerance: expected a number of 0 or more, found \"%s\"", text);
}

static ExitStatus apply_option(Arguments *arguments, OptionId id, char *value) {
  enum { MOST_RUNS = 10000000, MOST_BITS = 32 };
  tegula_pim_options *pim = &arguments->pim;
  if (FIRST_FOR_PIM <= (int)id && (int)id <= LAST_FOR_PIM) arguments->pim_option = options[id].name;
  switch (id) {
    case INPUT: arguments->inputs[arguments->input_count++] = value; break;
    case OUTPUT_DIR: arguments->output_dir = value; break;
    case EMIT: arguments->emit = value; break;
    case STOP_AFTER: arguments->stop_after = value; break;
    case OUTPUT: arguments->output = arguments->outputs[arguments->output_count++] = value; break;
    case PREFIX: arguments->prefix = value; break;
    case RUNS: return parse_count(id, value, MOST_RUNS, &arguments->runs);
    case PROFILE: arguments->profile = true; break;
    case JSON: arguments->json = true; break;
    case TARGET: arguments->options.target = value; break;
    case AGAINST: arguments->against = value; break;
    case TOLERANCE: return parse_tolerance(value, &arguments->tolerance);
    case FUNCTION: arguments->options.function = value; break;
    case DIM: return parse_dim(arguments, value);
    case THREADS: return parse_count(id, value, INT_MAX, &arguments->options.threads);
    case CPU: arguments->options.cpu = value; break;
    case TRIPLE: arguments->options.triple = value; break;
    case PRECISION: arguments->options.precision = value; break;
    case DEVICE: return parse_number(id, value, 0, INT_MAX, &arguments->options.device);
    case CHIP: pim->chip.path = value; break;
    case CORES: return parse_count(id, value, INT_MAX, &pim->chip.core_count);
    case CROSSBARS: return parse_count(id, value, INT_MAX, &pim->chip.crossbars_per_core);
    case CROSSBAR_SIZE: return parse_crossbar_size(&pim->chip, value);
    case OPTIMIZE: pim->optimize = value; break;
    case WEIGHT_BITS: return parse_count(id, value, MOST_BITS, &pim->weight_bits);
    case ACTIVATION_BITS: return parse_count(id, value, MOST_BITS, &pim->activation_bits);
    case SUM_BITS: return parse_count(id, value, MOST_BITS, &pim->sum_bits);
    case ENCODING: return parse_encoding(value, &arguments->encoding);
    case QUANTIZE: arguments->quantize = true; break;
    case CALIBRATE:
      arguments->calibrations[arguments->calibration_count++] = value;
      arguments->quantize = true;
      break;
    case NO_VALUES: arguments->no_values = true; break;
    case REPORT: arguments->report = value; break;
    case SHAPE: arguments->layout.shape = value; break;
    case TYPE: arguments->layout.type = value; break;
    case VIEW: arguments->layout.view = value; break;
    case SVG: arguments->layout.svg = true; break;
    case IR: arguments->layout.ir = value; break;
    case STMATRIX: arguments->layout.stmatrix = true; break;
    case BUFFER_BYTES: return parse_count(id, value, INT_MAX, &arguments->layout.buffer_bytes);
    case HELP: arguments->help = true; break;
    case OPTION_COUNT: break;
  }
  return SUCCESS;
}

static ExitStatus add_path(Arguments *arguments, CommandSet command, const char *path) {
  arguments->paths[arguments->path_count++] = path;
  if (command == CHECK || command == LAYOUT) return SUCCESS;
  if (arguments->source.path) {
    return fail_usage("expected one model, found \"%s\" and \"%s\"", arguments->source.path, path);
  }
  arguments->source.path = path;
  return SUCCESS;
}

// Acts on one result of getopt_long.
static ExitStatus apply_code(Arguments *arguments, CommandSet command, int code, char **argv) {
  if (code == POSITIONAL) return add_path(arguments, command, optarg);
  bool refused = code == '?' || code == ':';
  OptionId id = option_with_code(refused ? optopt : code);
  if (id == OPTION_COUNT) {
    return optopt ? fail_usage("unknown option -%c", optopt) : fail_usage("unknown option %s", argv[optind - 1]);
  }
  const Option *option = &options[id];
  if (!(option->commands & command)) return fail_usage("--%s is not an option of %s", option->name, argv[0]);
  if (option->value && (refused || !*optarg)) return fail_usage("--%s needs %s", option->name, option->value);
  if (refused) return fail_usage("--%s takes no value", option->name);
  return apply_option(arguments, id, optarg);
}

ExitStatus arguments_parse(Arguments *arguments, CommandSet command, int argc, char **argv) {
  *arguments = (Arguments){.command = command, .tolerance = -1, .dims = allocate(argc, sizeof(tegula_dim))};
  arguments->inputs = allocate(argc, sizeof(char *));
  arguments->calibrations = allocate(argc, sizeof(char *));
  arguments->outputs = allocate(argc, sizeof(char *));
  arguments->paths = allocate(argc, sizeof(char *));
  arguments->options.dims = arguments->dims;
  arguments->options.pim = &arguments->pim;

  struct option long_options[OPTION_COUNT + 1] = {0};
  for (OptionId id = 0; id < OPTION_COUNT; id++) {
    int takes = options[id].value ? required_argument : no_argument;
    long_options[id] = (struct option){options[id].name, takes, NULL, option_code(id)};
  }
  ExitStatus status = SUCCESS;
  for (int code; !status && (code = getopt_long(argc, argv, "-:o:h", long_options, NULL)) != -1;) {
    status = apply_code(arguments, command, code, argv);
  }
  while (!status && optind < argc) status = add_path(arguments, command, argv[optind++]);
  if (status || arguments->help) return status;
  if (arguments->pim_option && !arguments_target_pim(arguments)) {
    return fail_usage("--%s needs --target pim", arguments->pim_option);
  }
  if (arguments->path_count || arguments->layout.ir) return SUCCESS;
  if (command == LAYOUT) return fail_usage("layout needs a layout, or --ir FILE");
  if (command == SIMULATE) return fail_usage("simulate needs a folder that compile --target pim wrote");
  return fail_usage("%s needs %s", argv[0], command == CHECK ? "a file or a folder" : "a model file");
}

bool arguments_target_pim(const Arguments *arguments) {
  const char *target = arguments->options.target;
  return arguments->command == SIMULATE || (target && !strcmp(target, "pim"));
}

void arguments_release(Arguments *arguments) {
  free(arguments->dims);
  free(arguments->inputs);
  free(arguments->calibrations);
  free(arguments->outputs);
  free(arguments->paths);
}

// Each command has a meaning of its own for --output.
static Option option_of(int index, CommandSet commands) {
  Option option = options[index];
  if (index != OUTPUT || commands == ANY_COMMAND) return option;
  option.value = commands == RUN ? "NAME" : "PATH";
  option.help = commands == RUN       ? "give this value, which may be any node's; may be repeated"
                : commands == COMPILE ? "FILE.so, FILE.o, a folder for pim, or a file for --emit's text"
                                      : "where to write (default: standard output)";
  return option;
}

void arguments_print_help(CommandSet commands) {
  for (int i = 0; i < OPTION_COUNT; i++) {
    Option option = option_of(i, commands);
    if (!(option.commands & commands)) continue;
    char *spelling = option.letter ? format_text("-%c, ", option.letter) : NULL;
    append_text(&spelling, "--%s %s", option.name, option.value ? option.value : "");
    say("  %-25s%s", spelling, option.help);
    free(spelling);
  }
}
