// `tegula inspect`
#include <inttypes.h>
#include <stdlib.h>

#include "commands.h"
#include "pim_report.h"
#include "tensors.h"

static void print_ports(const char *title, const tegula_port *ports, int count) {
  say("%s:%s", title, count ? "" : " none");
  for (int i = 0; i < count; i++) {
    char *type = port_type_text(&ports[i]);
    if (ports[i].source_name) {
      say("  %s (%s): %s", ports[i].name, ports[i].source_name, type);
    } else {
      say("  %s: %s", ports[i].name, type);
    }
    free(type);
  }
}

// An old model has every weight among them.
static void print_overridable(const tegula_description *model) {
  enum { MOST_LISTED = 16 };
  const char *title = "Overridable initializers";
  if (model->overridable_count > MOST_LISTED) {
    say("%s: %d", title, model->overridable_count);
  } else if (model->overridable_count) {
    print_ports(title, model->inputs + model->input_count, model->overridable_count);
  }
}

static void print_bytes(const char *title, int64_t bytes) {
  if (bytes < 1 << 20) {
    say("  %s: %" PRId64 " bytes", title, bytes);
  } else {
    say("  %s: %.1f MiB", title, (double)bytes / (1 << 20));
  }
}

static void print_description(const tegula_description *model) {
  if (*model->graph_name) say("Graph: %s", model->graph_name);
  if (*model->producer) say("Producer: %s", model->producer);
  print_ports("Inputs", model->inputs, model->input_count);
  print_overridable(model);
  print_ports("Outputs", model->outputs, model->output_count);
  say("Operations:%s", model->operation_count ? "" : " none");
  for (int i = 0; i < model->operation_count; i++) {
    say("  %s: %d", model->operations[i].name, model->operations[i].count);
  }
  if (model->unsupported) {
    say("Unsupported:");
    say_lines(stdout, "  ", model->unsupported);
    return;
  }
  if (model->pim) {
    say("On the chip:");
    pim_report_print_program(model);
    return;
  }
  if (model->deferred) {
    say("Deferred:");
    say_lines(stdout, "  ", model->deferred);
  }
  say("Memory:");
  print_bytes("weights", model->weight_bytes);
  if (model->workspace_bytes >= 0) {
    print_bytes("workspace", model->workspace_bytes);
  } else {
    say("  workspace: decided at run time");
  }
}

ExitStatus command_inspect(const Arguments *arguments) {
  tegula_description *model;
  ExitStatus status = check(tegula_inspect(&arguments->source, &arguments->options, &model));
  if (status) return status;
  print_description(model);
  fflush(stdout);
  if (model->unsupported) status = fail("%s is not supported", arguments->source.path);
  tegula_description_destroy(model);
  return status;
}
