#include "api/model_snapshot.h"

#include "runtime/plan_snapshot.h"

SNAPSHOT_KNOWS(tegula_port, 288);
SNAPSHOT_KNOWS(tegula_description, 176);
SNAPSHOT_KNOWS(Guard, 144);

typedef struct {
  tegula_description description;
  Plan plan;
  Guard guard;
  bool may_vary;
} Compiled;

static void snapshot_ports(Snapshot *snapshot, const tegula_port *ports, int count) {
  for (int i = 0; i < count; i++) {
    snapshot_text(snapshot, &ports[i].name);
    snapshot_text(snapshot, &ports[i].source_name);
    for (int axis = 0; axis < ports[i].rank; axis++) snapshot_text(snapshot, &ports[i].dim_names[axis]);
  }
}

static void snapshot_lists(Snapshot *snapshot, const tegula_description *model) {
  int inputs = model->input_count + model->overridable_count;
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, model->inputs, inputs), inputs);
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, model->outputs, model->output_count), model->output_count);
  const tegula_property *properties = SNAPSHOT_ARRAY(snapshot, model->properties, model->property_count);
  for (int i = 0; i < model->property_count; i++) {
    snapshot_text(snapshot, &properties[i].key);
    snapshot_text(snapshot, &properties[i].value);
  }
  const tegula_operation *operations = SNAPSHOT_ARRAY(snapshot, model->operations, model->operation_count);
  for (int i = 0; i < model->operation_count; i++) snapshot_text(snapshot, &operations[i].name);
  const tegula_value *values = SNAPSHOT_ARRAY(snapshot, model->values, model->value_count);
  for (int i = 0; i < model->value_count; i++) {
    snapshot_text(snapshot, &values[i].name);
    snapshot_text(snapshot, &values[i].node);
    snapshot_text(snapshot, &values[i].operation);
  }
}

static void snapshot_description(Snapshot *snapshot, const tegula_description *model) {
  const char *const *texts[] = {&model->producer,      &model->graph_name,          &model->domain,
                                &model->documentation, &model->graph_documentation, &model->unsupported,
                                &model->deferred};
  for (int i = 0; i < COUNT_OF(texts); i++) snapshot_text(snapshot, texts[i]);
  snapshot_point(snapshot, &model->pim, NULL);
  snapshot_lists(snapshot, model);
}

static void snapshot_compiled(Snapshot *snapshot, void *root) {
  const Compiled *compiled = root;
  snapshot_description(snapshot, &compiled->description);
  snapshot_plan(snapshot, &compiled->plan);
  snapshot_signature(snapshot, &compiled->guard.shapes);
  SNAPSHOT_ARRAY(snapshot, compiled->guard.elements.items, compiled->guard.elements.count);
}

Bytes model_take_snapshot(Arena *arena, const tegula_model *model) {
  Compiled compiled = {model->description, model->plan, model->guard, model->variants != NULL};
  return snapshot_take(arena, &compiled, sizeof(compiled), snapshot_compiled);
}

bool model_restore_snapshot(tegula_model *model, Bytes snapshot) {
  const Compiled *compiled = snapshot_restore(&model->arena, snapshot);
  model->description = compiled->description;
  model->plan = compiled->plan;
  model->guard = compiled->guard;
  model_index_names(model);
  return compiled->may_vary;
}

bool model_snapshot_serves(Arena *scratch, Bytes snapshot, Facts facts) {
  const Compiled *compiled = snapshot_restore(scratch, snapshot);
  return verdict_accepts(scratch, guard_judge(&compiled->guard, facts));
}
