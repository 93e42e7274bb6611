#include "import/mlir/syntax.h"

#include <string.h>

enum { MAX_INTEGERS = 1 << 16 };

static bool type_lists_equal(const MlirTypeList *a, const MlirTypeList *b) {
  if (a->count != b->count) return false;
  for (int i = 0; i < a->count; i++)
    if (!mlir_types_equal(a->items[i], b->items[i])) return false;
  return true;
}

bool mlir_types_equal(const MlirType *a, const MlirType *b) {
  if (a == b) return true;
  if (a->kind != b->kind || a->rank != b->rank) return false;
  if (a->kind == MLIR_TYPE_TUPLE || a->kind == MLIR_TYPE_FUNCTION) {
    return type_lists_equal(&a->members, &b->members) && type_lists_equal(&a->results, &b->results);
  }
  for (int i = 0; i < a->rank; i++)
    if (a->extents[i] != b->extents[i]) return false;
  // One quantised type has many spellings, and importers use only its storage.
  if (a->is_quantized && b->is_quantized) return a->element == b->element;
  return strcmp(a->element_text, b->element_text) == 0;
}

int64_t mlir_element_count(const MlirType *type) {
  int64_t count = 1;
  for (int i = 0; i < type->rank; i++) {
    if (type->extents[i] == MLIR_DYNAMIC) return -1;
    count *= type->extents[i];
  }
  return type->rank == MLIR_UNRANKED ? -1 : count;
}

bool mlir_name_starts_with(const char *name, const char *prefix) { return strncmp(name, prefix, strlen(prefix)) == 0; }

const MlirAttribute *mlir_lookup(const MlirDictionary *dictionary, const char *name) {
  FOR_EACH (entry, *dictionary) {
    if (strcmp(entry.name, name) == 0) return entry.value;
  }
  return NULL;
}

const MlirAttribute *mlir_attribute(const MlirOp *op, const char *name) { return mlir_lookup(&op->attributes, name); }

const MlirAttribute *mlir_field(const MlirAttribute *dictionary, const char *name) {
  return dictionary ? mlir_lookup(&dictionary->entries, name) : NULL;
}

Bits mlir_element(const MlirAttribute *elements, int64_t index) {
  if (elements->is_splat) index = elements->type->is_complex ? index % 2 : 0;
  return bits_load(elements->type->element, elements->data, index);
}

static bool is_kind(const MlirAttribute *attribute, MlirAttributeKind kind) {
  return attribute && attribute->kind == kind;
}

// How many real elements an attribute has, or -1.
static int64_t real_count(const MlirAttribute *attribute) {
  bool is_real = is_kind(attribute, MLIR_ELEMENTS) && attribute->data && !attribute->type->is_complex;
  return is_real ? mlir_element_count(attribute->type) : -1;
}

static int64_t integer_at(const MlirAttribute *elements, int64_t index) {
  return bits_to_integer(elements->type->element, mlir_element(elements, index));
}

bool mlir_as_integer(const MlirAttribute *attribute, int64_t *value) {
  bool is_element = real_count(attribute) == 1 && !type_is_float(attribute->type->element);
  if (!is_element && !is_kind(attribute, MLIR_INTEGER)) return false;
  *value = is_element ? integer_at(attribute, 0) : attribute->integer;
  return true;
}

bool mlir_as_number(const MlirAttribute *attribute, double *value) {
  if (real_count(attribute) == 1) {
    *value = bits_to_double(attribute->type->element, mlir_element(attribute, 0));
    return true;
  }
  if (!is_kind(attribute, MLIR_INTEGER) && !is_kind(attribute, MLIR_FLOAT)) return false;
  *value = attribute->kind == MLIR_FLOAT ? attribute->number : (double)attribute->integer;
  return true;
}

bool mlir_as_integers(Arena *arena, const MlirAttribute *attribute, MlirIntegers *values) {
  bool is_array = is_kind(attribute, MLIR_ARRAY);
  int64_t count = is_array ? attribute->items.count : real_count(attribute);
  if (count < 0 || count > MAX_INTEGERS || (!is_array && type_is_float(attribute->type->element))) return false;
  int64_t *items = NEW_ARRAY(arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    if (!is_array) items[i] = integer_at(attribute, i);
    if (is_array && !mlir_as_integer(attribute->items.items[i], &items[i])) return false;
  }
  *values = (MlirIntegers){items, (int)count};
  return true;
}

const char *mlir_as_string(const MlirAttribute *attribute) {
  bool has_string =
      is_kind(attribute, MLIR_STRING) || is_kind(attribute, MLIR_SYMBOL) || is_kind(attribute, MLIR_KEYWORD);
  return has_string ? attribute->string : NULL;
}
