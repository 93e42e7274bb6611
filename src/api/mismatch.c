#include "api/mismatch.h"

#include <inttypes.h>
#include <string.h>

#include "api/tensor.h"
#include "support/text.h"

static const char *describe_element(Arena *arena, ElementType type, int part_count, const Bits *parts) {
  if (type_is_signed(type)) return arena_format(arena, "%" PRId64, bits_to_integer(type, parts[0]));
  if (!type_is_float(type)) return arena_format(arena, "%" PRIu64, parts[0]);
  int digits = type == TYPE_F64 ? 17 : 9;
  double real = bits_to_double(type, parts[0]);
  if (part_count == 1) return arena_format(arena, "%.*g", digits, real);
  return arena_format(arena, "(%.*g, %.*g)", digits, real, digits, bits_to_double(type, parts[1]));
}

static const char *describe_position(Arena *arena, const tegula_tensor *tensor, int64_t offset, int64_t count) {
  Text text = {.arena = arena};
  for (int i = 0; i < tensor->rank; i++) {
    count /= tensor->dims[i];
    text_print(&text, "%s%" PRId64, i ? ", " : "", offset / count % tensor->dims[i]);
  }
  return text_string(&text);
}

static const char *describe_tolerance(Arena *arena, const Tolerance *tolerance) {
  if (tolerance->counts_ulps) {
    return arena_format(arena, " within %" PRIu64 " to %" PRIu64 " ULP", tolerance->least_ulps, tolerance->most_ulps);
  }
  if (tolerance->relative)
    return arena_format(arena, " within %g + %g of it", tolerance->absolute, tolerance->relative);
  if (!tolerance->absolute) return "";
  return arena_format(arena, " within %g%s", tolerance->absolute,
                      tolerance->signs_must_agree ? " and of its sign" : "");
}

const char *elements_mismatch(Arena *arena, const Tolerance *tolerance, const tegula_tensor *actual,
                              const void *expected, bool is_splat) {
  ElementType type = part_type(actual->type);
  int part_count = (int)tegula_type_bytes(actual->type) / type_bytes(type);
  int64_t count = (int64_t)(actual->bytes / tegula_type_bytes(actual->type)), mismatch_count = 0;
  const char *first = NULL;
  for (int64_t i = 0; i < count; i++) {
    Bits found[2] = {0}, wanted[2] = {0};
    for (int part = 0; part < part_count; part++) {
      found[part] = bits_load(type, actual->data, i * part_count + part);
      wanted[part] = bits_load(type, expected, (is_splat ? 0 : i * part_count) + part);
    }
    if (elements_match(tolerance, type, part_count, found, wanted) || mismatch_count++) continue;
    first = arena_format(arena, "at [%s]: expected %s%s, found %s", describe_position(arena, actual, i, count),
                         describe_element(arena, type, part_count, wanted),
                         type_is_float(type) ? describe_tolerance(arena, tolerance) : "",
                         describe_element(arena, type, part_count, found));
  }
  return first
             ? arena_format(arena, "%" PRId64 " of %" PRId64 " elements differ, first %s", mismatch_count, count, first)
             : NULL;
}

static bool have_one_form(const tegula_tensor *left, const tegula_tensor *right) {
  return left->type == right->type && left->rank == right->rank &&
         !memcmp(left->dims, right->dims, left->rank * sizeof(int64_t));
}

static const char *describe_form(Arena *arena, const tegula_tensor *value) {
  if (value->type == TEGULA_NONE) return "none";
  Text text = {.arena = arena};
  text_print(&text, "%s[", tegula_type_name(value->type));
  for (int i = 0; i < value->rank; i++) text_print(&text, "%s%" PRId64, i ? ", " : "", value->dims[i]);
  text_print(&text, "]");
  return text_string(&text);
}

const char *value_mismatch(Arena *arena, ToleranceRule *rule, const tegula_tensor *actual,
                           const tegula_tensor *expected) {
  if (!have_one_form(actual, expected))
    return arena_format(arena, "expected %s, found %s", describe_form(arena, expected), describe_form(arena, actual));
  if (actual->type == TEGULA_NONE) return NULL;
  if (actual->type != TEGULA_SEQUENCE) {
    Tolerance tolerance = rule->choose(rule, expected);
    return elements_mismatch(arena, &tolerance, actual, expected->data, false);
  }
  const tegula_tensor *found = actual->data, *wanted = expected->data;
  for (int64_t i = 0; i < actual->dims[0]; i++) {
    const char *mismatch = value_mismatch(arena, rule, &found[i], &wanted[i]);
    if (mismatch) return arena_format(arena, "tensor %" PRId64 " of the sequence: %s", i, mismatch);
  }
  return NULL;
}
