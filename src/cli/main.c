// The `tegula` command: a user of the public C interface and of nothing else in the compiler.
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "commands.h"

typedef struct {
  const char *name;
  CommandSet id;
  ExitStatus (*execute)(const Arguments *arguments);
  const char *summary, *example;
} Command;

static const Command commands[] = {
    {"run", RUN, command_run, "Compile a model and run it once.", "model.onnx --input x=x.npy --output-dir out"},
    {"compile", COMPILE, command_compile, "Write a model's IR, MLIR, LLVM IR, assembly or PIM program.",
     "model.onnx --emit asm -o model.s"},
    {"bench", BENCH, command_bench, "Time a model, on random inputs where none are given.",
     "model.onnx --dim batch=8 --profile"},
    {"check", CHECK, command_check, "Run self-checking MLIR files and ONNX test folders.", "tests/ add.mlir"},
    {"compare", COMPARE, command_compare, "Run a model on two targets, and name the first node whose result differs.",
     "model.onnx --input x=x.npy --against reference"},
    {"inspect", INSPECT, command_inspect, "List a model's inputs, outputs, operations, memory and what is unsupported.",
     "model.onnx"},
    {"simulate", SIMULATE, command_simulate, "Run and time a folder that compile --target pim wrote.",
     "program --input x.npy --report program.html"},
    {"layout", LAYOUT, command_layout, "Show a GPU layout, or explain how data moves from one to another.",
     "'register:[1,2] lane:[4,8,16,32,64]' --shape 8x16 -o layout.svg"},
};
enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void print_help(void) {
  puts(
      "Usage: tegula COMMAND MODEL [OPTION]...\nCompile ONNX, StableHLO and TOSA models to machine code, and run "
      "them.\n\nCommands:");
  for (int i = 0; i < COMMAND_COUNT; i++) say("  %-10s%s", commands[i].name, commands[i].summary);
  puts("\nOptions ('tegula COMMAND --help' lists those of one command):");
  arguments_print_help(ANY_COMMAND);
  say("  %-25s%s", "--version", "show the version");
  puts("\nExamples:");
  for (int i = 0; i < COMMAND_COUNT; i++) say("  tegula %s %s", commands[i].name, commands[i].example);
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
  printf("\nExample:\n  tegula %s %s\n", command->name, command->example);
  if (command->id == LAYOUT) fputs(layout_help, stdout);
}

static ExitStatus execute(const Command *command, int argc, char **argv) {
  Arguments arguments;
  ExitStatus status = arguments_parse(&arguments, command->id, argc, argv);
  if (!status && arguments.help) {
    print_command_help(command);
  } else if (!status) {
    status = command->execute(&arguments);
  }
  arguments_release(&arguments);
  return status;
}

static ExitStatus dispatch(int argc, char **argv) {
  if (argc < 2)
    return fail_usage("expected a command: run, compile, bench, check, compare, inspect, simulate or layout");
  const char *name = argv[1];
  for (int i = 0; i < COMMAND_COUNT; i++) {
    if (!strcmp(name, commands[i].name)) return execute(&commands[i], argc - 1, argv + 1);
  }
  if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
    print_help();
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
  ExitStatus status = dispatch(argc, argv);
  if (fflush(stdout) || ferror(stdout)) status = fail("cannot write to standard output: %s", strerror(errno));
  return (int)status;
}
