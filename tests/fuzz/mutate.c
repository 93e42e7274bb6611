// Changes that leave an input well formed, so that it gets past the syntax: a number takes an awkward value, or a field
// of a protobuf message is dropped or repeated. libFuzzer's own changes seldom survive a length prefix.
#include <ctype.h>
#include <inttypes.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum { MOST_NUMBER_BYTES = 24 };

typedef struct {
  uint8_t *data;
  size_t size, capacity;
  unsigned seed;
} Mutant;

static size_t draw(Mutant *mutant, size_t count) { return (size_t)rand_r(&mutant->seed) % count; }

static int64_t awkward_number(Mutant *mutant) {
  static const int exponents[] = {8, 16, 20, 30, 31, 32, 40, 62, 63};
  if (draw(mutant, 2)) return (int64_t)draw(mutant, 22) - 4;
  uint64_t power = UINT64_C(1) << exponents[draw(mutant, sizeof exponents / sizeof exponents[0])];
  return (int64_t)(draw(mutant, 4) ? power - draw(mutant, 2) : -power);
}

// `bytes` may lie before `end` in the mutant itself.
static void splice(Mutant *mutant, size_t start, size_t end, const void *bytes, size_t count) {
  if (mutant->size - (end - start) + count > mutant->capacity) return;
  memmove(mutant->data + start + count, mutant->data + end, mutant->size - end);
  memmove(mutant->data + start, bytes, count);
  mutant->size += count - (end - start);
}

static void splice_varint(Mutant *mutant, size_t start, size_t end, uint64_t value) {
  uint8_t bytes[MOST_NUMBER_BYTES];
  pb_ostream_t stream = pb_ostream_from_buffer(bytes, sizeof bytes);
  if (pb_encode_varint(&stream, value)) splice(mutant, start, end, bytes, stream.bytes_written);
}

static bool starts_number(const Mutant *mutant, size_t at) {
  return isdigit(mutant->data[at]) && !(at && (isdigit(mutant->data[at - 1]) || strchr("%_fi", mutant->data[at - 1])));
}

// Half the time every number that is spelt alike changes too, as an extent must to stay consistent.
static void mutate_text(Mutant *mutant) {
  size_t start = draw(mutant, mutant->size), length = 0;
  while (start < mutant->size && !starts_number(mutant, start)) start++;
  char old[MOST_NUMBER_BYTES], new[MOST_NUMBER_BYTES];
  for (; length < sizeof old && start + length < mutant->size && isdigit(mutant->data[start + length]); length++)
    old[length] = (char)mutant->data[start + length];
  size_t count = (size_t)snprintf(new, sizeof new, "%" PRId64, awkward_number(mutant));
  bool is_everywhere = draw(mutant, 2);
  for (size_t at = mutant->size - length + 1; length && at-- > 0;) {
    bool is_alike = starts_number(mutant, at) && !memcmp(mutant->data + at, old, length) &&
                    (at + length == mutant->size || !isdigit(mutant->data[at + length]));
    if (is_alike && (is_everywhere || at == start)) splice(mutant, at, at + length, new, count);
    if (at + length > mutant->size) at = mutant->size > length ? mutant->size - length : 0;
  }
}

typedef struct {
  pb_wire_type_t wire_type;
  size_t start, after_tag, payload, end;
} Field;

// Longer fields are likelier. False unless the bytes are a message.
static bool choose_field(Mutant *mutant, size_t start, size_t end, Field *chosen) {
  pb_istream_t stream = pb_istream_from_buffer(mutant->data + start, end - start);
  size_t total = 0;
  while (stream.bytes_left) {
    Field field = {.start = end - stream.bytes_left};
    uint32_t number;
    bool at_end;
    if (!pb_decode_tag(&stream, &field.wire_type, &number, &at_end) || !number) return false;
    field.payload = field.after_tag = end - stream.bytes_left;
    if (!pb_skip_field(&stream, field.wire_type)) return false;
    field.end = end - stream.bytes_left;
    while (field.wire_type == PB_WT_STRING && mutant->data[field.payload++] & 0x80) continue;
    size_t weight = field.wire_type == PB_WT_VARINT ? 16 : (field.end - field.start) % 256 + 1;
    if (draw(mutant, total += weight) < weight) *chosen = field;
  }
  return total;
}

static bool mutate_message(Mutant *mutant, size_t start, size_t end) {
  Field field = {0};
  if (!choose_field(mutant, start, end, &field)) return false;
  size_t choice = draw(mutant, 32), size = mutant->size, length = field.end - field.payload;
  int64_t number = awkward_number(mutant);
  if (choice < 2) {
    splice(mutant, field.start, field.end, "", 0);
  } else if (choice == 2) {
    splice(mutant, field.end, field.end, mutant->data + field.start, field.end - field.start);
  } else if (field.wire_type == PB_WT_VARINT) {
    splice_varint(mutant, field.payload, field.end, (uint64_t)number);
  } else if (field.wire_type == PB_WT_STRING && mutate_message(mutant, field.payload, field.end)) {
    splice_varint(mutant, field.after_tag, field.payload, length + mutant->size - size);
  } else if (length && length % sizeof number == 0) {
    memcpy(mutant->data + field.payload + draw(mutant, length / sizeof number) * sizeof number, &number, sizeof number);
  } else if (length) {
    mutant->data[field.end - 1] ^= 1 << draw(mutant, field.wire_type == PB_WT_STRING ? 3 : 8);
  }
  return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  Mutant mutant = {data, size, capacity, seed};
  if (!size || !draw(&mutant, 3)) return LLVMFuzzerMutate(data, size, capacity);
  if (!mutate_message(&mutant, 0, size)) mutate_text(&mutant);
  return mutant.size;
}
