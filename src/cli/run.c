// `tegula run`, and `tegula simulate`, which runs a PIM program that is already compiled.
#include <inttypes.h>
#include <stdlib.h>

#include "commands.h"
#include "file_names.h"
#include "job.h"
#include "npy.h"
#include "output_files.h"
#include "pim_report.h"

static void print_output(const tegula_tensor *output, const char *relation, const char *detail) {
  char *type = tensor_type_text(output);
  say("%s: %s %s %s", output->name, type, relation, detail);
  free(type);
}

static void preview_outputs(Tensors outputs) {
  for (int i = 0; i < outputs.count; i++) {
    char *preview = tensor_preview(&outputs.items[i]);
    print_output(&outputs.items[i], "=", preview);
    free(preview);
  }
}

static ExitStatus save_outputs(Tensors outputs, const char *folder, bool lists_files) {
  int count = outputs.count;
  char **stems = file_stems(outputs.items, count);
  NpyHeader *headers = allocate(count, sizeof(NpyHeader));
  OutputFile *files = allocate(count, sizeof(OutputFile));
  for (int i = 0; i < count; i++) {
    headers[i] = npy_header(&outputs.items[i]);
    append_text(&stems[i], ".npy");
    files[i] = (OutputFile){.path = path_within(folder, stems[i]),
                            .header = headers[i].bytes,
                            .header_bytes = headers[i].length,
                            .body = outputs.items[i].data,
                            .body_bytes = outputs.items[i].bytes};
  }
  ExitStatus status = output_files_write(folder, files, count);
  for (int i = 0; i < count; i++) {
    if (!status && lists_files) print_output(&outputs.items[i], "->", files[i].path);
    free(files[i].path);
    free(stems[i]);
  }
  free(files);
  free(headers);
  free(stems);
  return status;
}

// The tensors of a sequence are NAME.0, NAME.1 and so on, after a line with its length.
static void list_tensors(const tegula_tensor *output, Tensors *views) {
  if (output->type == TEGULA_NONE) {
    say("%s: none", output->name);
  } else if (output->type == TEGULA_SEQUENCE) {
    say("%s: sequence of %" PRId64, output->name, output->dims[0]);
    const tegula_tensor *members = output->data;
    for (int64_t i = 0; i < output->dims[0]; i++) {
      char *name = format_text("%s.%" PRId64, output->name, i);
      tensors_add_as(views, name, members[i]);
      free(name);
    }
  } else {
    tensors_add_as(views, output->name, *output);
  }
}

static ExitStatus show_outputs(const Job *job, const Arguments *arguments) {
  Tensors views = {0};
  for (int i = 0; i < job->output_count; i++) list_tensors(&job->outputs[i], &views);
  ExitStatus status = arguments->output_dir ? save_outputs(views, arguments->output_dir, !arguments->json) : SUCCESS;
  if (!arguments->output_dir && !arguments->json) preview_outputs(views);
  for (int i = 0; i < views.count; i++) views.items[i].data = NULL;  // It is the job's.
  tensors_release(&views);
  return status;
}

static ExitStatus measure(const Job *job, const char *report_path, tegula_pim_figures *figures) {
  char *html = NULL;
  ExitStatus status = check(tegula_pim_measure(job->model, figures, report_path ? &html : NULL));
  if (!status && report_path) status = output_text_write(report_path, html);
  tegula_free(html);
  return status;
}

static void print_figures(const Job *job, const tegula_pim_figures *figures, bool has_values, bool as_json) {
  if (as_json) {
    pim_report_print_json(job->description, figures, !has_values ? "off" : job->quantizes ? "quantized" : "f32");
  } else {
    pim_report_print_figures(job->description, figures);
  }
}

static ExitStatus run_once(const Arguments *arguments, bool has_values) {
  Job job;
  tegula_pim_figures figures;
  bool is_pim = arguments_target_pim(arguments);
  ExitStatus status = job_prepare(&job, arguments);
  announce("%s %s", is_pim ? "simulating" : "running", arguments->source.path);
  if (!status && has_values) status = job_run(&job);
  if (!status && is_pim) status = measure(&job, arguments->report, &figures);
  if (!status && has_values) status = show_outputs(&job, arguments);
  if (!status && is_pim) print_figures(&job, &figures, has_values, arguments->json);
  job_release(&job);
  return status;
}

ExitStatus command_run(const Arguments *arguments) { return run_once(arguments, true); }

ExitStatus command_simulate(const Arguments *arguments) {
  bool has_values = arguments->input_count && !arguments->no_values;
  if (!has_values && (arguments->output_dir || arguments->quantize)) {
    return fail_usage("%s needs values: give --input, and not --no-values",
                      arguments->output_dir ? "--output-dir" : "quantizing");
  }
  return run_once(arguments, has_values);
}
