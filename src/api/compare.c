// Finds where two models part ways. One pair of runs with every intermediate value as an output shows the first that
// differs. But an output is not fused with its readers, so the models also run as they are, and a difference that shows
// only then is traced by bisection to the value whose exposure makes it vanish.
#include <math.h>

#include "api/inputs.h"
#include "api/mismatch.h"
#include "api/tensor.h"

typedef LIST(tegula_value) NamedValues;

typedef struct {
  tegula_model *models[2];
  const tegula_tensor *inputs;
  int input_count;
  double tolerance;
  int *agreeing_count;
  NamedValues values;  // Those of both, in order. One that no node computes has none.
  int intermediate_count;
} Comparison;

// Of the finite values that are not 0, and not so large that they can only be a mask.
static double mean_magnitude(const tegula_tensor *tensor) {
  ElementType type = part_type(tensor->type);
  double sum = 0, count = 0;
  for (size_t i = 0; i < tensor->bytes / type_bytes(type); i++) {
    double magnitude = fabs(tegula_element_get(tensor->type, tensor->data, i));
    if (!(magnitude > 0 && magnitude < 1e30)) continue;
    sum += magnitude;
    count++;
  }
  return count ? sum / count : 0;
}

static Tolerance as_given(ToleranceRule *rule, const tegula_tensor *expected) {
  bool is_float = type_is_float(part_type(expected->type));
  return (Tolerance){.absolute = is_float ? rule->base.relative * mean_magnitude(expected) : 0,
                     .relative = rule->base.relative};
}

// Rounding errors pass on to wider types, so the coarsest type so far decides.
static Tolerance by_type(ToleranceRule *rule, const tegula_tensor *expected) {
  ElementType type = part_type(expected->type);
  double least = type == TYPE_F64 ? 1e-9 : type == TYPE_F32 ? 1e-3 : type == TYPE_F16 ? 2e-2 : 0.125;
  if (type_is_float(type)) rule->base.relative = fmax(rule->base.relative, least);
  return as_given(rule, expected);
}

static bool is_output(const tegula_model *model, const char *name) { return map_get_named(&model->output_ports, name); }

static bool can_give(const tegula_model *model, const char *name) {
  return is_output(model, name) || map_get_named(&model->values, name);
}

static bool is_intermediate(const Comparison *comparison, const char *name) {
  return !is_output(comparison->models[0], name);
}

static void list_values(Arena *arena, Comparison *comparison) {
  const tegula_model *first = comparison->models[0], *second = comparison->models[1];
  const tegula_description *description = &first->description;
  for (int i = 0; i < description->value_count; i++) {
    tegula_value value = description->values[i];
    if (!can_give(second, value.name)) continue;
    LIST_PUSH(arena, &comparison->values, value);
    comparison->intermediate_count += is_intermediate(comparison, value.name);
  }
  for (int i = 0; i < description->output_count; i++) {
    const char *name = description->outputs[i].name;
    if (!map_get_named(&first->values, name)) LIST_PUSH(arena, &comparison->values, (tegula_value){.name = name});
  }
}

// One pair of runs, with the outputs and the first `exposed_count` intermediate values.
typedef struct {
  const Comparison *comparison;
  int exposed_count;
  tegula_value last_exposed;
  int agreeing_count;
  bool differs;
  Failure difference;
} Trial;

static const char *describe_value(Arena *arena, const Comparison *comparison, tegula_value value) {
  const char *role = is_intermediate(comparison, value.name) ? "value" : "output";
  if (!value.node) return arena_format(arena, "%s \"%s\"", role, value.name);
  const char *node = location_describe(arena, &(Location){.node = value.node, .operation = value.operation});
  return arena_format(arena, "%s: %s \"%s\"", node, role, value.name);
}

static tegula_status *run_for(Context *context, const Comparison *comparison, int side, NamedValues wanted,
                              tegula_tensor **results) {
  tegula_tensor *outputs = *results = outputs_owned_by(context, wanted.count);
  FOR_EACH (value, wanted) outputs[value_index].name = value.name;
  return tegula_model_run(comparison->models[side], comparison->inputs, comparison->input_count, outputs, wanted.count);
}

static tegula_status *run_trial(Context *context, void *state) {
  Trial *trial = state;
  const Comparison *comparison = trial->comparison;
  NamedValues wanted = {0};
  int exposed = 0;
  FOR_EACH (value, comparison->values) {
    if (is_intermediate(comparison, value.name)) {
      if (exposed++ >= trial->exposed_count) continue;
      trial->last_exposed = value;
    }
    LIST_PUSH(&context->arena, &wanted, value);
  }
  tegula_tensor *actual, *expected;
  tegula_status *status = run_for(context, comparison, 0, wanted, &actual);
  if (!status) status = run_for(context, comparison, 1, wanted, &expected);
  if (status) return status;
  ToleranceRule rule = {comparison->tolerance < 0 ? by_type : as_given, {.relative = fmax(comparison->tolerance, 0)}};
  FOR_EACH (value, wanted) {
    const char *mismatch = value_mismatch(&context->arena, &rule, &actual[value_index], &expected[value_index]);
    if (!mismatch) {
      trial->agreeing_count++;
      continue;
    }
    trial->differs = true;
    failure_report(&trial->difference, "%s: %s", describe_value(&context->arena, comparison, value), mismatch);
    break;
  }
  return NULL;
}

static tegula_status *try_exposing(const Comparison *comparison, int count, Trial *trial) {
  *trial = (Trial){.comparison = comparison, .exposed_count = count};
  return status_guard_briefly(run_trial, trial);
}

// `differing` exposes fewer values than `agreeing`.
static tegula_status *bisect(Arena *arena, const Comparison *comparison, Trial differing, Trial agreeing) {
  while (agreeing.exposed_count - differing.exposed_count > 1) {
    Trial middle;
    tegula_status *status = try_exposing(comparison, (differing.exposed_count + agreeing.exposed_count) / 2, &middle);
    if (status) return status;
    *(middle.differs ? &differing : &agreeing) = middle;
  }
  *comparison->agreeing_count = differing.agreeing_count;
  return status_create(TEGULA_BAD_DATA,
                       "%s: the models differ unless this is an output, so the cause is in how its node is compiled "
                       "together with others\n  %s",
                       describe_value(arena, comparison, agreeing.last_exposed), differing.difference.message);
}

static tegula_status *compare(Context *context, void *state) {
  Comparison *comparison = state;
  list_values(&context->arena, comparison);
  Trial plain;
  tegula_status *status = try_exposing(comparison, 0, &plain);
  if (status) return status;
  Trial exposed = plain;
  if (comparison->intermediate_count) status = try_exposing(comparison, comparison->intermediate_count, &exposed);
  if (status) return status;
  if (plain.differs && !exposed.differs) return bisect(&context->arena, comparison, plain, exposed);
  *comparison->agreeing_count = exposed.agreeing_count;
  return exposed.differs ? status_from_failure(TEGULA_BAD_DATA, &exposed.difference) : NULL;
}

tegula_status *tegula_compare(tegula_model *model, tegula_model *against, const tegula_tensor *inputs, int input_count,
                              double tolerance, int *value_count) {
  if (!model || !against || !is_array(inputs, input_count) || isnan(tolerance) || !value_count) {
    return status_create(TEGULA_BAD_ARGUMENT,
                         "expected two models, their inputs, a tolerance and a place for the count");
  }
  *value_count = -1;
  return status_guard_briefly(
      compare, &(Comparison){{model, against}, inputs, input_count, tolerance, .agreeing_count = value_count});
}
