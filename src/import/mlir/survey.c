// One look at everything that a function reaches, before anything is built. Each function is visited once, so a file
// whose calls would expand exponentially is refused in linear time.
#include <inttypes.h>
#include <string.h>

#include "import/expansion.h"
#include "import/mlir/driver.h"
#include "support/integers.h"
#include "support/text.h"

enum { MAX_NESTING = 200, MAX_PLACES_SHOWN = 4 };

// What a function or a region comes to once its calls are inlined.
typedef struct {
  int64_t op_count;
  int nesting;
  bool is_finished;
} Expansion;

typedef struct {
  Context *context;
  const Program *program;
  Module *module;
  Map expansions, counts;
  LIST(OperationCount *) operations;
  int64_t op_count;
  int nesting;
} Survey;

static const char *const collectives[] = {
    "stablehlo.all_gather",
    "stablehlo.all_reduce",
    "stablehlo.all_to_all",
    "stablehlo.collective_broadcast",
    "stablehlo.collective_permute",
    "stablehlo.collective_reduce",
    "stablehlo.cross-replica-sum",
    "stablehlo.reduce_scatter",
    "stablehlo.send",
    "stablehlo.recv",
    "interpreter.run_parallel",
};

static const MlirType *find_unsupported_type(const MlirType *type, bool allows_quantized) {
  if (!mlir_is_tuple(type))
    return type->element == TYPE_COUNT || (type->is_quantized && !allows_quantized) ? type : NULL;
  FOR_EACH (member, type->members) {
    const MlirType *found = find_unsupported_type(member, allows_quantized);
    if (found) return found;
  }
  return NULL;
}

// In TOSA a quantised type only annotates its storage: scales and zero points are operands.
static const char *type_obstacle(Arena *arena, const MlirOp *op, MlirValueList values) {
  bool allows_quantized = mlir_name_starts_with(op->name, "tosa.") || mlir_name_starts_with(op->name, "func.");
  FOR_EACH (value, values) {
    const MlirType *type = find_unsupported_type(value->type, allows_quantized);
    if (type) return arena_format(arena, "%stype %s", type->is_quantized ? "quantised " : "", type->element_text);
  }
  return NULL;
}

static const char *op_obstacle(Arena *arena, const MlirOp *op) {
  for (int i = 0; i < COUNT_OF(collectives); i++) {
    if (op_is(op, collectives[i])) return arena_format(arena, "%s (a multi-device op)", op->name);
  }
  const char *custom = op_is(op, "tosa.custom") ? mlir_as_string(mlir_attribute(op, "operator_name")) : NULL;
  if (custom) return arena_format(arena, "%s \"%s\"", op->name, custom);
  const char *name = op_row_name(arena, op);
  return name == op->name ? name : arena_format(arena, "%s %s", op->name, name);
}

const char *survey_obstacle(Context *context, const Program *program, const MlirOp *op) {
  Arena *arena = &context->arena;
  const char *type = type_obstacle(arena, op, op->results);
  if (!type) type = type_obstacle(arena, op, op->operands);
  FOR_EACH (region, op->regions) {
    if (!type) type = type_obstacle(arena, op, region->arguments);
  }
  if (type) return arena_format(arena, "%s (on the %s)", op->name, type);
  bool is_known = op_is(op, "func.func") || op_is_terminator(op) || program_find_row(context, program, op);
  return is_known ? NULL : op_obstacle(arena, op);
}

static void note_obstacle(Survey *survey, const MlirOp *op) {
  Arena *arena = &survey->context->arena;
  const char *obstacle = survey_obstacle(survey->context, survey->program, op);
  if (!obstacle) return;
  LIST_PUSH(arena, &survey->module->unsupported,
            (UnsupportedNode){.node = location_describe(arena, op->location), .operation = obstacle});
}

static void count_op(Survey *survey, const MlirOp *op) {
  Arena *scratch = &survey->context->scratch;
  OperationCount *operation = map_get_named(&survey->counts, op->name);
  if (!operation) {
    operation = COPY_ARRAY(scratch, OperationCount, &(OperationCount){.name = op->name}, 1);
    map_put_named(scratch, &survey->counts, op->name, operation);
    LIST_PUSH(scratch, &survey->operations, operation);
  }
  operation->count++;
}

static bool visit_function(Survey *survey, const MlirOp *function, const Location *caller, Expansion *total);

static bool visit_attribute(Survey *survey, const MlirOp *op, const MlirAttribute *attribute, Expansion *total) {
  if (attribute->kind == MLIR_ELEMENTS && attribute->data && !attribute->is_splat) {
    const MlirType *type = attribute->type;
    survey->module->weight_bytes += mlir_element_count(type) * type_bytes(type->element) * (1 + type->is_complex);
  }
  FOR_EACH (item, attribute->items) {
    if (item->kind == MLIR_SYMBOL && !visit_attribute(survey, op, item, total)) return false;
  }
  const MlirOp *callee =
      attribute->kind == MLIR_SYMBOL ? map_get_named(&survey->program->functions, attribute->string) : NULL;
  return !callee || visit_function(survey, callee, op->location, total);
}

static void include(Expansion *total, Expansion part) {
  total->op_count = saturating_add(total->op_count, part.op_count);
  total->nesting = (int)max_of(total->nesting, part.nesting);
}

static bool reject_nesting(Survey *survey, const Location *location) {
  return error_at(survey->context, location, "expected calls and regions at most %d deep, found more", MAX_NESTING);
}

static bool visit_regions(Survey *survey, const MlirOp *op, Expansion *total);

static bool visit_op(Survey *survey, const MlirOp *op, Expansion *total) {
  int weight = operation_weight(op->operands.count + op->results.count + op->attributes.count);
  total->op_count = saturating_add(total->op_count, weight);
  survey->op_count += weight;
  count_op(survey, op);
  note_obstacle(survey, op);
  FOR_EACH (entry, op->attributes) {
    if (strcmp(entry.name, "call_target_name") != 0 && !visit_attribute(survey, op, entry.value, total)) return false;
  }
  return visit_regions(survey, op, total);
}

static bool visit_regions(Survey *survey, const MlirOp *op, Expansion *total) {
  if (!op->regions.count) return true;
  if (++survey->nesting > MAX_NESTING) return reject_nesting(survey, op->location);
  Expansion inside = {0};
  FOR_EACH (region, op->regions) {
    FOR_EACH (inner, region->ops) {
      if (!op_is_terminator(inner) && !visit_op(survey, inner, &inside)) return false;
    }
    // A loop's condition is imported twice.
    if (!region_index && (op_is(op, "stablehlo.while") || op_is(op, "tosa.while_loop")))
      inside.op_count = saturating_multiply(inside.op_count, 2);
  }
  survey->nesting--;
  inside.nesting++;
  include(total, inside);
  return true;
}

static bool visit_function(Survey *survey, const MlirOp *function, const Location *caller, Expansion *total) {
  Expansion *expansion = map_get(&survey->expansions, function);
  if (!expansion) {
    expansion = NEW(&survey->context->scratch, Expansion);
    map_put(&survey->context->scratch, &survey->expansions, function, expansion);
    note_obstacle(survey, function);
    if (!visit_regions(survey, function, expansion)) return false;
    expansion->is_finished = true;
  }
  if (!expansion->is_finished) {
    return error_at(survey->context, caller, "expected no recursion, found that @%s calls itself",
                    function_name(function));
  }
  include(total, *expansion);
  return survey->nesting + expansion->nesting <= MAX_NESTING || reject_nesting(survey, caller);
}

bool survey_function(Context *context, const Program *program, const MlirOp *function, Module *module) {
  Survey survey = {.context = context, .program = program, .module = module};
  Expansion total = {0};
  FOR_EACH (op, program->module->regions.items[0]->ops) {
    if (!op_is(op, "func.func") && !visit_op(&survey, op, &total)) return false;
  }
  if (!visit_function(&survey, function, function->location, &total)) return false;
  FOR_EACH (operation, survey.operations) LIST_PUSH(&context->arena, &module->operations, *operation);
  return total.op_count - survey.op_count <= MAX_ADDED_OPERATIONS ||
         error_at(context, function->location, "expected inlining to add at most %d ops, found that it adds %" PRId64,
                  MAX_ADDED_OPERATIONS, total.op_count - survey.op_count);
}

typedef struct {
  Text text;
  int count;
} ReportLine;

bool survey_report_unsupported(Context *context, const Module *module) {
  Arena *scratch = &context->scratch;
  Map by_obstacle = {0};
  LIST(ReportLine *) lines = {0};
  FOR_EACH (node, module->unsupported) {
    ReportLine *line = map_get_named(&by_obstacle, node.operation);
    if (!line) {
      line = COPY_ARRAY(scratch, ReportLine, &(ReportLine){.text.arena = scratch}, 1);
      text_print(&line->text, "%s at ", node.operation);
      map_put_named(scratch, &by_obstacle, node.operation, line);
      LIST_PUSH(scratch, &lines, line);
    }
    if (line->count < MAX_PLACES_SHOWN) text_print(&line->text, "%s%s", line->count ? ", " : "", node.node);
    line->count++;
  }
  Text list = {.arena = scratch};
  FOR_EACH (line, lines) {
    text_print(&list, "\n  %s", text_string(&line->text));
    if (line->count > MAX_PLACES_SHOWN) text_print(&list, " and %d more", line->count - MAX_PLACES_SHOWN);
  }
  return error_at(context, NULL, "expected supported ops, found %d unsupported:%s", module->unsupported.count,
                  text_string(&list));
}
