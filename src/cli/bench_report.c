#include "bench_report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "json_output.h"

static double gflops(double flops, double seconds) { return seconds > 0 ? flops / seconds * 1e-9 : 0; }

static void print_counters(const tegula_profile *profile) {
  putchar('\n');
  say("%14s %16s %14s %10s %16s %14s  %s", "instructions", "shared accesses", "bank conflicts", "in loops",
      "global accesses", "transactions", "kernel");
  for (int i = 0; i < profile->kernel_count; i++) {
    const tegula_kernel_counters *counters = &profile->counters[i];
    say("%14" PRId64 " %16" PRId64 " %14" PRId64 " %10" PRId64 " %16" PRId64 " %14" PRId64 "  %s",
        counters->instructions, counters->shared_accesses, counters->bank_conflicts, counters->loop_bank_conflicts,
        counters->global_accesses, counters->global_transactions, profile->kernels[i].name);
  }
}

static void print_kernel(const tegula_kernel_profile *kernel, double total_seconds) {
  enum { SHOWN_NODES = 8 };
  char *nodes = format_text("%s", kernel->node_count ? "" : "-");
  for (int i = 0; i < kernel->node_count && i < SHOWN_NODES; i++) {
    append_text(&nodes, "%s%s", i ? ", " : "", kernel->nodes[i]);
  }
  if (kernel->node_count > SHOWN_NODES) append_text(&nodes, " and %d more", kernel->node_count - SHOWN_NODES);
  say("%10.4f %5.1f%% %8.1f %8" PRId64 "  %-16s %s", kernel->seconds * 1e3,
      total_seconds > 0 ? 100 * kernel->seconds / total_seconds : 0, gflops(kernel->flops, kernel->seconds),
      kernel->launches, kernel->name, nodes);
  free(nodes);
}

static void print_profile(const tegula_profile *profile) {
  tegula_kernel_profile total = {.name = "total"};
  for (int i = 0; i < profile->kernel_count; i++) {
    total.seconds += profile->kernels[i].seconds;
    total.flops += profile->kernels[i].flops;
    total.launches += profile->kernels[i].launches;
  }
  putchar('\n');
  say("%10s %6s %8s %8s  %-16s %s", "ms", "share", "GFLOP/s", "launches", "kernel", "nodes");
  for (int i = 0; i < profile->kernel_count; i++) print_kernel(&profile->kernels[i], total.seconds);
  print_kernel(&total, total.seconds);
  if (profile->counters) print_counters(profile);
}

void bench_report_print(const BenchReport *report) {
  const Job *job = report->job;
  say("model      %s", report->path);
  say("target     %s, %d thread%s", report->target, report->threads, plural(report->threads));
  for (int i = 0; i < job->inputs.count; i++) {
    char *type = tensor_type_text(&job->inputs.items[i]);
    say("input      %s: %s", job->inputs.items[i].name, type);
    free(type);
  }
  say("compile    %.1f ms", job->compile_seconds * 1e3);
  say("first run  %.4f ms", report->first_run_seconds * 1e3);
  say("median     %.4f ms (min %.4f, max %.4f, %d run%s)", report->median_seconds * 1e3, report->min_seconds * 1e3,
      report->max_seconds * 1e3, report->runs, plural(report->runs));
  if (report->profile) print_profile(report->profile);
}

static json_t *inputs_json(const Tensors *inputs) {
  json_t *list = json_array();
  for (const tegula_tensor *input = inputs->items; input != inputs->items + inputs->count; input++) {
    json_t *shape = json_array();
    for (int axis = 0; axis < input->rank; axis++) json_array_append_new(shape, json_integer(input->dims[axis]));
    json_array_append_new(list, json_pack("{so ss so}", "name", name_json(input->name), "type",
                                          tegula_type_name(input->type), "shape", shape));
  }
  return list;
}

static json_t *counters_json(const tegula_kernel_counters *counters) {
  return json_pack("{sI sI sI sI sI sI sI}", "instructions", (json_int_t)counters->instructions, "shared_accesses",
                   (json_int_t)counters->shared_accesses, "bank_conflicts", (json_int_t)counters->bank_conflicts,
                   "global_accesses", (json_int_t)counters->global_accesses, "global_transactions",
                   (json_int_t)counters->global_transactions, "loop_bank_conflicts",
                   (json_int_t)counters->loop_bank_conflicts, "global_bytes", (json_int_t)counters->global_bytes);
}

static json_t *kernels_json(const tegula_profile *profile) {
  json_t *list = json_array();
  for (int i = 0; i < profile->kernel_count; i++) {
    const tegula_kernel_profile *kernel = &profile->kernels[i];
    json_t *nodes = json_array();
    for (int node = 0; node < kernel->node_count; node++) json_array_append_new(nodes, name_json(kernel->nodes[node]));
    json_array_append_new(
        list, json_pack("{so sf sf sf sI so}", "name", name_json(kernel->name), "ms", kernel->seconds * 1e3, "flops",
                        kernel->flops, "gflops", gflops(kernel->flops, kernel->seconds), "launches",
                        (json_int_t)kernel->launches, "nodes", nodes));
    if (profile->counters) json_object_update_new(json_array_get(list, i), counters_json(&profile->counters[i]));
  }
  return list;
}

void bench_report_print_json(const BenchReport *report) {
  json_t *root = json_output_start();
  json_object_set_new(root, "model", name_json(report->path));
  json_object_set_new(root, "target", json_string(report->target));
  json_object_set_new(root, "threads", json_integer(report->threads));
  json_object_set_new(root, "inputs", inputs_json(&report->job->inputs));
  json_object_set_new(root, "compile_ms", json_real(report->job->compile_seconds * 1e3));
  json_object_set_new(root, "first_run_ms", json_real(report->first_run_seconds * 1e3));
  json_object_set_new(root, "runs", json_integer(report->runs));
  json_object_set_new(root, "median_ms", json_real(report->median_seconds * 1e3));
  json_object_set_new(root, "min_ms", json_real(report->min_seconds * 1e3));
  json_object_set_new(root, "max_ms", json_real(report->max_seconds * 1e3));
  if (report->profile) json_object_set_new(root, "kernels", kernels_json(report->profile));
  json_output_finish(root);
}
