// The C half of bench/conversions.py. Each mode prints a line of JSON for each of the first COUNT trials.
//
//   conversion_trials describe COUNT     the layouts, over the flattened tensor
//   conversion_trials run COUNT FOLDER   what the emulator measured, for our kernel and for Triton's FOLDER/SEED.ptx
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/conversion_fixture.h"
#include "support/mapped_file.h"

static json_t *describe_layout(const Layout *layout) {
  json_t *inputs = json_object();
  FOR_EACH (input, layout->inputs) {
    json_t *bases = json_array();
    for (int bit = 0; bit < dim_bits(input); bit++)
      json_array_append_new(bases, json_pack("[I]", (json_int_t)layout_bases(layout, input.name)[bit]));
    json_object_set_new(inputs, input.name, bases);
  }
  return inputs;
}

static json_t *describe(const Trial *trial) {
  return json_pack("{sisisoso}", "bits", type_bits(trial->type), "elements", 1 << dims_bits(&trial->source.outputs),
                   "source", describe_layout(&trial->source), "target", describe_layout(&trial->target));
}

static json_t *measure(Context *context, const TrialKernel *kernel, ElementType type) {
  DeviceCounters counters;
  Failure failure;
  if (!trial_run(context, kernel, type, &counters, &failure)) return json_pack("{ss}", "error", failure.message);
  return json_pack("{sIsI}", "conflicts", (json_int_t)counters.bank_conflicts, "accesses",
                   (json_int_t)counters.shared_accesses);
}

// Triton's kernel copies the tensor in memory order, and has two more parameters. The file starts with a comment that
// gives its bytes of shared memory.
static json_t *measure_triton(Context *context, const Trial *trial, uint32_t threads, const char *path) {
  Bytes file;
  if (!mapped_file_open(context, path, "Triton's PTX", &file)) return json_pack("{ss}", "error", context->error);
  const char *ptx = arena_format(&context->arena, "%.*s", (int)file.size, (const char *)file.data);
  Layout places = layout_identity_on(trial->source.outputs);
  TrialKernel kernel = {ptx, "convert", threads, (uint32_t)strtoul(ptx + strlen("//"), NULL, 10), 4, places, places};
  return measure(context, &kernel, trial->type);
}

static json_t *run(const Trial *trial, int seed, const char *folder) {
  static const char *const methods[] = {"failed", "none", "registers", "shuffles", "shared"};
  Context context = {0};
  TrialKernel kernel = trial_compile(&context, trial);
  const char *path = arena_format(&context.arena, "%s/%d.ptx", folder, seed);
  json_t *result = json_pack("{sssoso}", "method", methods[trial_plan(trial).method], "tegula",
                             measure(&context, &kernel, trial->type), "triton",
                             measure_triton(&context, trial, kernel.threads, path));
  context_release(&context);
  return result;
}

int main(int argc, char **argv) {
  bool runs = argc == 4 && !strcmp(argv[1], "run");
  if (!runs && (argc != 3 || strcmp(argv[1], "describe") != 0)) {
    fputs("usage: conversion_trials describe COUNT | run COUNT FOLDER\n", stderr);
    return 2;
  }
  for (int seed = 0; seed < strtol(argv[2], NULL, 10); seed++) {
    Trial trial = trial_random((uint64_t)seed);
    json_t *line = runs ? run(&trial, seed, argv[3]) : describe(&trial);
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
  }
  return 0;
}
