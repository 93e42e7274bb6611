#include "api/tensor.h"

#include <stdlib.h>

#include "ir/op.h"
#include "support/integers.h"

// The public enumeration is the IR's, so a cast converts between them, followed by the complex types.
#define ASSERT_SAME_NUMBER(type, ...) _Static_assert((int)TEGULA_##type == (int)TYPE_##type, "types are out of step");
FOR_EACH_TYPE(ASSERT_SAME_NUMBER)
_Static_assert((int)TEGULA_C64 == (int)TYPE_COUNT, "types are out of step");
_Static_assert((int)TEGULA_MAX_RANK == (int)MAX_RANK, "ranks are out of step");

static bool is_type(tegula_type type) { return (unsigned)type < TEGULA_TYPE_COUNT; }

static bool is_complex(tegula_type type) { return type == TEGULA_C64 || type == TEGULA_C128; }

ElementType part_type(tegula_type type) {
  if (!is_complex(type)) return (ElementType)type;
  return type == TEGULA_C64 ? TYPE_F32 : TYPE_F64;
}

const char *tegula_type_name(tegula_type type) {
  if (type == TEGULA_CACHE) return "cache";
  if (type == TEGULA_SEQUENCE || type == TEGULA_NONE) return type == TEGULA_NONE ? "none" : "sequence";
  if (is_complex(type)) return type == TEGULA_C64 ? "c64" : "c128";
  return is_type(type) ? type_info[type].spelling : "unknown";
}

size_t tegula_type_bytes(tegula_type type) {
  return is_type(type) ? (size_t)type_bytes(part_type(type)) << is_complex(type) : 0;
}

double tegula_element_get(tegula_type type, const void *data, size_t index) {
  return bits_to_double(part_type(type), bits_load(part_type(type), data, (int64_t)index));
}

void tegula_element_set(tegula_type type, void *data, size_t index, double value) {
  bits_store(part_type(type), data, (int64_t)index, bits_from_double(part_type(type), value));
}

size_t dense_bytes(const tegula_tensor *tensor) {
  int64_t bytes = (int64_t)tegula_type_bytes(tensor->type);
  for (int i = 0; i < tensor->rank; i++) bytes = saturating_multiply(bytes, tensor->dims[i]);
  return (size_t)bytes;
}

static void free_data(void *tensor) { free(((tegula_tensor *)tensor)->data); }

tegula_tensor *outputs_owned_by(Context *context, int count) {
  tegula_tensor *outputs = NEW_ARRAY(&context->arena, tegula_tensor, count);
  for (int i = 0; i < count; i++) context_defer(context, free_data, &outputs[i]);
  return outputs;
}
