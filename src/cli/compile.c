// `tegula compile`
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "output_files.h"
#include "pim_report.h"
#include "standalone.h"

// Escaping needs whole lines, so a terminal gets the text in one piece.
static ExitStatus show_on_terminal(const Arguments *arguments) {
  char *text;
  ExitStatus status =
      check(tegula_emit(&arguments->source, &arguments->options, arguments->emit, arguments->stop_after, &text));
  if (!status) say_lines(stdout, "", text);
  tegula_free(text);
  return status;
}

static ExitStatus write_pim_program(const Arguments *arguments) {
  if (!arguments->output || !strcmp(arguments->output, "-") || arguments->stop_after) {
    return fail_usage("compile --target pim needs -o DIR for the program, or --emit ir");
  }
  tegula_model *model;
  ExitStatus status = check(tegula_model_open(&arguments->source, &arguments->options, &model));
  if (!status) status = output_program_write(arguments->output, model, arguments->encoding);
  if (!status) pim_report_print_program(tegula_model_describe(model));
  tegula_model_destroy(model);
  return status;
}

ExitStatus command_compile(const Arguments *arguments) {
  bool stands_alone = !arguments->emit && !arguments->stop_after && !arguments_target_pim(arguments) &&
                      arguments->output && names_standalone_model(arguments->output);
  if (stands_alone) return standalone_write(arguments);
  if (arguments->prefix) return fail_usage("--prefix needs -o FILE.so or -o FILE.o, and no --emit");
  if (!arguments->emit && arguments_target_pim(arguments)) return write_pim_program(arguments);
  if (!arguments->emit) {
    return fail_usage("compile needs --emit ir, linalg, llvm, asm or ptx, or else -o FILE.so or -o FILE.o");
  }
  bool has_path = arguments->output && strcmp(arguments->output, "-") != 0;
  if (!has_path && isatty(STDOUT_FILENO)) return show_on_terminal(arguments);
  tegula_listing *listing;
  ExitStatus status = check(
      tegula_emit_listing(&arguments->source, &arguments->options, arguments->emit, arguments->stop_after, &listing));
  if (status) return status;
  if (has_path) {
    status = output_listing_write(arguments->output, listing);
  } else {
    listing_write(listing, stdout);  // `main` reports a failure of standard output.
  }
  tegula_listing_destroy(listing);
  return status;
}
