// Imports ops in order, each through its row. Calls are inlined, with a frame of values for each.
#include "import/mlir/driver.h"

#include <assert.h>
#include <string.h>

// A region may be imported more often than the survey counted.
enum { MAX_IMPORTED_OPS = 4 << 20 };

static bool check_count(Builder *builder, const char *what, int allowed, int found) {
  if (allowed >= 0) return found == allowed || REJECT(builder, "expected %d %s, found %d", allowed, what, found);
  int least = (-allowed - 1) >> 8, most = (-allowed - 1) & 0xFF;
  if (!most) return found >= least || REJECT(builder, "expected %d or more %s, found %d", least, what, found);
  return (least <= found && found <= most) ||
         REJECT(builder, "expected %d to %d %s, found %d", least, most, what, found);
}

static bool check_kinds(Builder *builder, ValueKinds kinds, MlirValueList values) {
  FOR_EACH (value, values) {
    const MlirType *type = value->type;
    if (kinds == ANY_VALUES || (!mlir_is_tuple(type) && (kinds != REAL_TENSORS || !type->is_complex))) continue;
    return REJECT(builder, "expected %s to be a %stensor, found %s", value->name, kinds == REAL_TENSORS ? "real " : "",
                  type->text);
  }
  return true;
}

static bool check_against_row(Builder *builder, const OpRow *row, const MlirOp *syntax) {
  return check_count(builder, "operand(s)", row->operand_count, syntax->operands.count) &&
         check_count(builder, "result(s)", row->result_count, syntax->results.count) &&
         check_count(builder, "region(s)", row->region_count, syntax->regions.count) &&
         check_kinds(builder, row->kinds, syntax->operands) && check_kinds(builder, row->kinds, syntax->results);
}

static ImportedList values_of(const Driver *driver, MlirValueList values) {
  ImportedList found = {NEW_ARRAY(&driver->context->arena, Imported, values.count), values.count, values.count};
  FOR_EACH (value, values) found.items[value_index] = driver->frame->values[value->number];
  return found;
}

static bool define(Driver *driver, Builder *builder, MlirValueList values, const Imported *imported) {
  FOR_EACH (value, values) {
    Imported *slot = &driver->frame->values[value->number];
    *slot = imported[value_index];
    if (!imported_conform(builder, value->name, slot, value->type)) return false;
  }
  return true;
}

static bool run_importer(const OpRow *row, Operation *op, Imported *operands, Imported **results) {
  Arena *arena = &op->context->arena;
  op->operands = operands;
  op->inputs = NEW_ARRAY(arena, Value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) op->inputs[i] = operands[i].value;
  *results = op->results = NEW_ARRAY(arena, Imported, op->result_count);
  return row->import(op) && !op->has_bad_attribute;
}

static bool run_row(const OpRow *row, Operation *op, ImportedList operands, Imported **results) {
  bool is_complex = false;
  FOR_EACH (operand, operands) is_complex |= operand.imaginary != NULL;
  if (row->kinds != PART_BY_PART || !is_complex) return run_importer(row, op, operands.items, results);
  Imported *real = NEW_ARRAY(&op->context->arena, Imported, 2 * operands.count), *imaginary = real + operands.count;
  FOR_EACH (operand, operands) {
    real[operand_index].value = operand.value;
    imaginary[operand_index].value = operand.imaginary ? operand.imaginary : operand.value;
  }
  Imported *imaginary_results;
  if (!run_importer(row, op, real, results) || !run_importer(row, op, imaginary, &imaginary_results)) return false;
  FOR_EACH (result, op->syntax->results) {
    if (result->type->is_complex) (*results)[result_index].imaginary = imaginary_results[result_index].value;
  }
  return true;
}

bool driver_import_op(Driver *driver, Builder *outer, const MlirOp *syntax) {
  Context *context = driver->context;
  Location *location = COPY_ARRAY(&context->arena, Location, syntax->location, 1);
  location->operation = syntax->name;
  Builder builder = *outer;
  builder.location = location;
  const OpRow *row = program_find_row(context, driver->program, syntax);
  const char *obstacle = survey_obstacle(context, driver->program, syntax);
  if (obstacle || !row)
    return REJECT(&builder, "expected a supported op, found %s", obstacle ? obstacle : syntax->name);
  if (++driver->op_count > MAX_IMPORTED_OPS) {
    return REJECT(&builder, "expected at most %d ops after inlining, found more", MAX_IMPORTED_OPS);
  }
  if (!check_against_row(&builder, row, syntax)) return false;
  Operation op = {.context = context,
                  .builder = &builder,
                  .syntax = syntax,
                  .variant = row->variant,
                  .operand_count = syntax->operands.count,
                  .result_count = syntax->results.count,
                  .driver = driver,
                  .attributes_used = NEW_ARRAY(&context->arena, bool, syntax->attributes.count)};
  Imported *results;
  driver->scratch_users++;
  if (!run_row(row, &op, values_of(driver, syntax->operands), &results)) return false;
  if (!define(driver, &builder, syntax->results, results)) return false;
  location->attributes = operation_discardable_text(&op);
  if (!--driver->scratch_users) arena_release(&context->scratch);
  return true;
}

bool driver_import_region(Driver *driver, Builder *builder, const MlirRegion *region, ImportedList arguments,
                          ImportedList *results) {
  if (arguments.count != region->arguments.count) {
    return REJECT(builder, "expected a body with %d argument(s), found one with %d", arguments.count,
                  region->arguments.count);
  }
  const MlirOp *terminator = region->ops.count ? region->ops.items[region->ops.count - 1] : NULL;
  if (!terminator || !op_is_terminator(terminator)) {
    return REJECT(builder, "expected a body that ends in a return, found %s", terminator ? terminator->name : "no ops");
  }
  if (!define(driver, builder, region->arguments, arguments.items)) return false;
  FOR_EACH (op, region->ops) {
    if (op != terminator && !driver_import_op(driver, builder, op)) return false;
  }
  *results = values_of(driver, terminator->operands);
  return true;
}

static bool conform_results(Builder *builder, const MlirOp *function, ImportedList results) {
  MlirTypeList types = function_result_types(function);
  Builder at_return = *builder;
  at_return.location = function_body(function)->ops.items[function_body(function)->ops.count - 1]->location;
  if (!check_count(&at_return, "result(s)", types.count, results.count)) return false;
  FOR_EACH (type, types) {
    if (!imported_conform(&at_return, "the result", &results.items[type_index], type)) return false;
  }
  return true;
}

bool driver_inline(Driver *driver, Builder *builder, const MlirOp *function, ImportedList arguments,
                   ImportedList *results) {
  Frame *caller = driver->frame;
  Frame frame = {function, NEW_ARRAY(&driver->context->arena, Imported, function->value_count)};
  driver->frame = &frame;
  bool is_imported = driver_import_region(driver, builder, function_body(function), arguments, results);
  driver->frame = caller;
  return is_imported && conform_results(builder, function, *results);
}

bool operation_import_region(Operation *op, int region, Builder *builder, ImportedList arguments,
                             ImportedList *results) {
  assert(region < op->syntax->regions.count);
  return driver_import_region(op->driver, builder, op->syntax->regions.items[region], arguments, results);
}

static bool is_symbol_for(const MlirAttribute *attribute, const char *name) {
  return attribute->kind == MLIR_SYMBOL && !strcmp(attribute->string, name);
}

// Only a symbol counts, as it did for the survey that ruled out recursion.
const MlirOp *operation_find_callee(Operation *op, const char *name) {
  bool is_symbol = false;
  FOR_EACH (entry, op->syntax->attributes) {
    if (!strcmp(entry.name, "call_target_name")) continue;
    is_symbol |= is_symbol_for(entry.value, name);
    FOR_EACH (item, entry.value->items) is_symbol |= is_symbol_for(item, name);
  }
  if (!is_symbol) return REJECT(op->builder, "expected a symbol to name a function, found \"%s\"", name);
  return program_find_function(op->context, op->driver->program, op->builder->location, name);
}

bool operation_call(Operation *op, const char *function, ImportedList arguments, ImportedList *results) {
  const MlirOp *callee = operation_find_callee(op, function);
  return callee && driver_inline(op->driver, op->builder, callee, arguments, results);
}

bool import_call(Operation *op) {
  if (!operation_required(op, "callee")) return false;
  const char *callee = operation_string(op, "callee", NULL);
  ImportedList results;
  // A whole model may lie within one call, which holds no scratch memory meanwhile.
  op->driver->scratch_users--;
  bool is_imported = callee && operation_call(op, callee, operation_operands(op, 0, op->operand_count), &results);
  op->driver->scratch_users++;
  return is_imported && operation_give_all(op, results);
}
