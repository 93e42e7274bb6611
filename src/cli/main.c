// The `tegula` command: a user of the public C interface. It shares only support/stage.h with the compiler.
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "commands.h"
#include "progress.h"

typedef struct {
  const char *purpose, *arguments;
} Example;

enum { MOST_EXAMPLES = 5 };

typedef struct {
  const char *name;
  CommandSet id;
  ExitStatus (*execute)(const Arguments *arguments);
  const char *first_activity;  // What it does to its model, for the line of progress.
  const char *summary;
  Example examples[MOST_EXAMPLES];
} Command;

// clang-format off
static const Command commands[] = {
  {"run", RUN, command_run, "compiling", "Compile a model and run it once.", {
    {"Save each output as out/NAME.npy", "model.onnx --input x=x.npy --output-dir out"},
    {"Take all the inputs from one archive, and print how each output starts", "model.onnx --input inputs.npz"},
    {"Run StableHLO or TOSA, on one thread", "model.mlir --input arg0=x.npy --threads 1"}}},
  {"compile", COMPILE, command_compile, "compiling",
   "Write a model as a library, an object, a PIM program, or text such as assembly.", {
    {"Write a library that needs no tegula, and its header model.h", "model.onnx -o model.so"},
    {"Write the assembly of its kernels", "model.onnx --emit asm -o model.s"},
    {"Print the IR as it was imported", "model.onnx --emit ir --stop-after import"},
    {"Write a folder that simulate runs", "model.onnx --target pim -o program"}}},
  {"bench", BENCH, command_bench, "compiling", "Time a model, on random inputs where none are given.", {
    {"Find the slowest kernels at a batch of 8", "model.onnx --dim batch=8 --profile"},
    {"Time 100 runs on your own input, for a script to read", "model.onnx --input x=x.npy --runs 100 --json"}}},
  {"check", CHECK, command_check, NULL, "Run self-checking MLIR files and ONNX test folders.", {
    {"Check all that is within a folder, and one more file", "tests/ add.mlir"},
    {"Check the interpreter instead", "add.mlir --target reference"}}},
  {"compare", COMPARE, command_compare, "compiling",
   "Run a model on two targets, and name the first node whose result differs.", {
    {"Compare the CPU's code with the interpreter", "model.onnx --input x=x.npy --against reference"},
    {"Compare emulated GPU code with the CPU's, on random inputs", "model.onnx --target cuda-emulated --against cpu"}}},
  {"inspect", INSPECT, command_inspect, "inspecting",
   "List a model's inputs, outputs, operations, memory and what is unsupported.", {
    {"See whether a model can run, and what it takes", "model.onnx"},
    {"See its memory at a batch of 8", "model.onnx --dim batch=8"}}},
  {"simulate", SIMULATE, command_simulate, "loading", "Run and time a folder that compile --target pim wrote.", {
    {"Run it on values, and write a page on where the time goes", "program --input x.npy --report program.html"},
    {"Only time it, for a script to read", "program --json"}}},
  {"layout", LAYOUT, command_layout, NULL, "Show a GPU layout, or explain how data moves from one to another.", {
    {"Draw a layout", "'register:[1,2] lane:[4,8,16,32,64]' --shape 8x16 -o layout.svg"}}},
};
// clang-format on
enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void print_help(void) {
  puts(
      "Usage: tegula COMMAND MODEL [OPTION]...\nCompile ONNX, StableHLO and TOSA models to machine code, and run "
      "them.\n\nCommands:");
  for (int i = 0; i < COMMAND_COUNT; i++) say("  %-10s%s", commands[i].name, commands[i].summary);
  puts("\nOptions ('tegula COMMAND --help' lists those of one command, with more examples):");
  arguments_print_help(ANY_COMMAND);
  say("  %-25s%s", "--version", "show the version");
  puts("\nExamples:");
  for (int i = 0; i < COMMAND_COUNT; i++) say("  tegula %s %s", commands[i].name, commands[i].examples[0].arguments);
  puts("\nExit status: 0 success, 1 bad model, bad data or failed check, 2 bad usage.");
}

static const char *operands_of(const Command *command) {
  switch (command->id) {
    case CHECK: return "PATH...";
    case SIMULATE: return "DIR";
    case LAYOUT: return "LAYOUT [[SHARED] LAYOUT]";
    default: return "MODEL";
  }
}

static void print_command_help(const Command *command) {
  printf("Usage: tegula %s %s [OPTION]...\n%s\n\nOptions:\n", command->name, operands_of(command), command->summary);
  arguments_print_help(command->id);
  puts("\nExamples:");
  for (int i = 0; i < MOST_EXAMPLES && command->examples[i].purpose; i++)
    printf("\n%s:\n  tegula %s %s\n", command->examples[i].purpose, command->name, command->examples[i].arguments);
  if (command->id == LAYOUT) fputs(layout_help, stdout);
}

static ExitStatus execute(const Command *command, int argc, char **argv) {
  Arguments arguments;
  ExitStatus status = arguments_parse(&arguments, command->id, argc, argv);
  if (!status && arguments.help) {
    print_command_help(command);
  } else if (!status) {
    progress_start();
    if (command->first_activity) announce("%s %s", command->first_activity, arguments.source.path);
    status = command->execute(&arguments);
    progress_stop();
  }
  arguments_release(&arguments);
  return status;
}

static const Command *find_command(const char *name) {
  for (int i = 0; i < COMMAND_COUNT; i++) {
    if (!strcmp(name, commands[i].name)) return &commands[i];
  }
  return NULL;
}

static ExitStatus dispatch(int argc, char **argv) {
  if (argc < 2)
    return fail_usage("expected a command: run, compile, bench, check, compare, inspect, simulate or layout");
  const char *name = argv[1];
  const Command *command = find_command(name);
  if (command) return execute(command, argc - 1, argv + 1);
  if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
    command = argc > 2 ? find_command(argv[2]) : NULL;
    command ? print_command_help(command) : print_help();
  } else if (!strcmp(name, "--version")) {
    puts("tegula " TEGULA_VERSION);
  } else {
    return fail_usage(
        "expected a command (run, compile, bench, check, compare, inspect, simulate or layout), found \"%s\"", name);
  }
  return SUCCESS;
}

int main(int argc, char **argv) {
  console_initialize();
  signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails like any other, and is cleaned up.
  signal(SIGCHLD, SIG_DFL);  // If the parent ignored it, the linker's exit status would be lost.
  ExitStatus status = dispatch(argc, argv);
  if (fflush(stdout) || ferror(stdout)) status = fail("cannot write to standard output: %s", strerror(errno));
  return (int)status;
}
