// An op's attributes, by type.
#include <inttypes.h>
#include <string.h>

#include "import/mlir/operation.h"
#include "support/integers.h"
#include "support/text.h"

enum { MAX_QUOTED_LENGTH = 60 };

// Finds the first step of `path`, and moves past it.
static const MlirEntry *follow(const MlirDictionary *entries, const char **path) {
  const char *name = *path;
  size_t length = strcspn(name, "/");
  *path += length + (name[length] == '/');
  FOR_EACH (entry, *entries) {
    if (!strncmp(entry.name, name, length) && !entry.name[length]) return &entries->items[entry_index];
  }
  return NULL;
}

const MlirAttribute *operation_attribute(Operation *op, const char *name) {
  const MlirEntry *entry = follow(&op->syntax->attributes, &name);
  if (entry) op->attributes_used[entry - op->syntax->attributes.items] = true;
  while (entry && *name) entry = follow(&entry->value->entries, &name);
  return entry ? entry->value : NULL;
}

static const char *last_step(const char *name) {
  const char *slash = strrchr(name, '/');
  return slash ? slash + 1 : name;
}

// Only the first bad attribute of an op is reported.
static bool reject(Operation *op, const char *name, const char *expected) {
  if (op->has_bad_attribute) return false;
  op->has_bad_attribute = true;
  const MlirAttribute *found = operation_attribute(op, name);
  if (!found) return REJECT(op->builder, "expected the attribute `%s`, found none", last_step(name));
  if (!found->source_length) return REJECT(op->builder, "expected `%s` to be %s", last_step(name), expected);
  int length = (int)min_of((int64_t)found->source_length, MAX_QUOTED_LENGTH);
  return REJECT(op->builder, "expected `%s` to be %s, found %.*s%s", last_step(name), expected, length, found->source,
                found->source_length > MAX_QUOTED_LENGTH ? "..." : "");
}

const MlirAttribute *operation_required(Operation *op, const char *name) {
  const MlirAttribute *attribute = operation_attribute(op, name);
  if (!attribute) reject(op, name, NULL);
  return attribute;
}

int64_t operation_integer(Operation *op, const char *name, int64_t fallback) {
  const MlirAttribute *attribute = operation_attribute(op, name);
  if (attribute && !mlir_as_integer(attribute, &fallback)) reject(op, name, "an integer");
  return fallback;
}

double operation_number(Operation *op, const char *name, double fallback) {
  const MlirAttribute *attribute = operation_attribute(op, name);
  if (attribute && !mlir_as_number(attribute, &fallback)) reject(op, name, "a number");
  return fallback;
}

const char *operation_string(Operation *op, const char *name, const char *fallback) {
  const MlirAttribute *attribute = operation_attribute(op, name);
  const char *string = mlir_as_string(attribute);
  if (attribute && !string) reject(op, name, "a name");
  return string ? string : fallback;
}

int operation_choice(Operation *op, const char *name, const char *const *choices) {
  const char *chosen = operation_string(op, name, choices[0]);
  Text expected = {.arena = &op->context->scratch};
  for (int i = 0; choices[i]; i++) {
    if (!strcmp(chosen, choices[i])) return i;
    text_print(&expected, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
  }
  reject(op, name, text_string(&expected));
  return 0;
}

bool operation_integers(Operation *op, const char *name, MlirIntegers *values) {
  const MlirAttribute *attribute = operation_attribute(op, name);
  *values = (MlirIntegers){0};
  return !attribute || mlir_as_integers(&op->context->scratch, attribute, values) ||
         reject(op, name, "a list of integers");
}

bool operation_fixed_integers(Operation *op, const char *name, int count, int64_t fallback, int64_t *values) {
  MlirIntegers given;
  if (!operation_integers(op, name, &given)) return false;
  if (given.count != count && (given.count || fallback == NO_FALLBACK)) {
    return reject(op, name, arena_format(&op->context->scratch, "a list of %d integer(s)", count));
  }
  for (int i = 0; i < count; i++) values[i] = given.count ? given.items[i] : fallback;
  return true;
}

static bool check_axis(Operation *op, const char *name, int64_t axis, int rank) {
  return (0 <= axis && axis < rank) ||
         REJECT(op->builder, "expected `%s` to name one of %d dimension(s), found %" PRId64, last_step(name), rank,
                axis);
}

bool operation_axis(Operation *op, const char *name, int rank, int *axis) {
  int64_t given;
  if (!mlir_as_integer(operation_attribute(op, name), &given)) return reject(op, name, "an integer");
  *axis = (int)given;
  return check_axis(op, name, given, rank);
}

bool operation_axes(Operation *op, const char *name, int rank, AxisList *axes) {
  MlirIntegers given;
  if (!operation_integers(op, name, &given)) return false;
  *axes = (AxisList){0};
  FOR_EACH (axis, given) {
    if (!check_axis(op, name, axis, (int)min_of(rank, MAX_RANK))) return false;
    if (axes->set & axis_bit((int)axis)) {
      return REJECT(op->builder, "expected distinct dimensions in `%s`, found %" PRId64 " twice", last_step(name),
                    axis);
    }
    axes->items[axes->count++] = (int)axis;
    axes->set |= axis_bit((int)axis);
  }
  return true;
}

bool operation_fixed_axes(Operation *op, const char *name, int rank, int count, AxisList *axes) {
  return operation_axes(op, name, rank, axes) &&
         (axes->count == count ||
          REJECT(op->builder, "expected %d entries in `%s`, found %d", count, last_step(name), axes->count));
}
