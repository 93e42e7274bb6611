#include "runtime/signature.h"

#include <inttypes.h>

void failure_append_shape(Failure *failure, TensorShape shape) {
  failure_append(failure, "[");
  for (int i = 0; i < shape.rank; i++) failure_append(failure, "%s%" PRId64, i ? ", " : "", shape.extents[i]);
  failure_append(failure, "]");
}

static void report_shape(const SignaturePort *input, TensorShape found, Failure *failure) {
  failure_report(failure, "input \"%s\": expected shape %s, found ", input->name, input->shape);
  failure_append_shape(failure, found);
}

static bool check_form(const Signature *signature, const SignaturePort *input, TensorShape shape, Failure *failure) {
  if (shape.rank != input->rank) {
    report_shape(input, shape, failure);
    failure_append(failure, ": the rank must be %d, not %d", input->rank, shape.rank);
    return false;
  }
  for (int i = 0; i < shape.rank; i++) {
    if (shape.extents[i] >= 0 && shape.extents[i] <= signature->max_extent) continue;
    report_shape(input, shape, failure);
    failure_append(failure, ": an extent must be from 0 to %" PRId64, signature->max_extent);
    return false;
  }
  return true;
}

// The first dimension whose extent is not the one in its slot, or -1.
static int find_mismatch(const SignaturePort *input, TensorShape shape, const int64_t *slots) {
  for (int i = 0; i < input->rank; i++) {
    if (shape.extents[i] != slots[input->extents[i]]) return i;
  }
  return -1;
}

static bool check_extents(const Signature *signature, const SignaturePort *input, TensorShape shape,
                          const int64_t *slots, Failure *failure) {
  int dimension = find_mismatch(input, shape, slots);
  if (dimension < 0) return true;
  Slot slot = input->extents[dimension];
  report_shape(input, shape, failure);
  failure_append(failure, ": dimension %d must be %" PRId64, dimension, slots[slot]);
  if (slot < signature->symbol_count) {
    const SignatureSymbol *symbol = &signature->symbols[slot];
    failure_append(failure, ", the size of \"%s\" in input \"%s\"", symbol->name,
                   signature->inputs[symbol->input].name);
  }
  return false;
}

void signature_append_symbol(const Signature *signature, Slot symbol, const int64_t *slots, bool is_first,
                             Failure *failure) {
  failure_append(failure, "%s%s = %" PRId64, is_first ? "; found " : ", ", signature->symbols[symbol].name,
                 slots[symbol]);
}

static bool report_with_symbols(const Signature *signature, const char *message, const int64_t *slots,
                                Failure *failure) {
  failure_report(failure, "%s", message);
  for (int i = 0, count = 0; i < signature->symbol_count; i++) {
    if (signature->symbols[i].input >= 0) signature_append_symbol(signature, i, slots, !count++, failure);
  }
  return false;
}

bool signature_bind(const Signature *signature, const TensorShape *shapes, int64_t *slots, Failure *failure) {
  for (int i = 0; i < signature->input_count; i++) {
    if (!check_form(signature, &signature->inputs[i], shapes[i], failure)) return false;
  }
  for (int i = 0; i < signature->symbol_count; i++) {
    const SignatureSymbol *symbol = &signature->symbols[i];
    slots[i] = symbol->input < 0 ? 0 : shapes[symbol->input].extents[symbol->dimension];
  }
  bool fits = sizes_evaluate(signature->sizes.instructions, signature->sizes.instruction_count, slots);
  for (int i = 0; i < signature->input_count; i++) {
    if (!check_extents(signature, &signature->inputs[i], shapes[i], slots, failure)) return false;
  }
  if (!fits) return report_with_symbols(signature, "the inputs are too large: a size exceeds 64 bits", slots, failure);
  for (int i = 0; i < signature->requirement_count; i++) {
    const Requirement *requirement = &signature->requirements[i];
    if (slots[requirement->condition] < 0) return report_with_symbols(signature, requirement->message, slots, failure);
  }
  return true;
}

bool signature_matches(const Signature *signature, const TensorShape *shapes, const int64_t *slots) {
  for (int i = 0; i < signature->input_count; i++) {
    const SignaturePort *input = &signature->inputs[i];
    if (shapes[i].rank != input->rank || find_mismatch(input, shapes[i], slots) >= 0) return false;
  }
  return true;
}
