// A file is a magic string, a version, a header's length, the header (a Python dictionary literal), then the elements.
#include "npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only '>' is swapped, and '<' is written");

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, MOST_HEADER_BYTES = 1 << 16 };

static const char *const type_codes[TEGULA_TYPE_COUNT] = {
    [TEGULA_BOOL] = "b1", [TEGULA_I8] = "i1",  [TEGULA_I16] = "i2",  [TEGULA_I32] = "i4",
    [TEGULA_I64] = "i8",  [TEGULA_U8] = "u1",  [TEGULA_U16] = "u2",  [TEGULA_U32] = "u4",
    [TEGULA_U64] = "u8",  [TEGULA_F16] = "f2", [TEGULA_BF16] = "V2", [TEGULA_F32] = "f4",
    [TEGULA_F64] = "f8",  [TEGULA_I48] = "i8", [TEGULA_C64] = "c8",  [TEGULA_C128] = "c16",
};

static const char *type_code(tegula_type type) { return type_codes[type] ? type_codes[type] : "V1"; }

bool npy_is_opaque_byte(tegula_type type) { return type < TEGULA_TYPE_COUNT && !type_codes[type]; }

typedef struct {
  char descr[32];
  bool fortran_order;
  int rank;  // May exceed what `dims` holds.
  int64_t dims[TEGULA_MAX_RANK];
} Header;

static bool take(const char **cursor, const char *token) {
  while (isspace((unsigned char)**cursor)) ++*cursor;
  if (strncmp(*cursor, token, strlen(token)) != 0) return false;
  *cursor += strlen(token);
  return true;
}

static bool take_string(const char **cursor, char *string, size_t capacity) {
  if (!take(cursor, "'") && !take(cursor, "\"")) return false;
  const char *end = strchr(*cursor, (*cursor)[-1]);
  if (!end || (size_t)(end - *cursor) >= capacity) return false;
  *(char *)mempcpy(string, *cursor, (size_t)(end - *cursor)) = '\0';
  *cursor = end + 1;
  return true;
}

static bool take_boolean(const char **cursor, bool *value) {
  *value = take(cursor, "True");
  return *value || take(cursor, "False");
}

static bool take_shape(const char **cursor, Header *header) {
  if (!take(cursor, "(")) return false;
  for (header->rank = 0; !take(cursor, ")");) {
    char *end;
    errno = 0;
    int64_t size = strtoll(*cursor, &end, 10);
    if (end == *cursor || errno || size < 0) return false;
    *cursor = end + (*end == 'L');  // Python 2's long integers.
    if (header->rank < TEGULA_MAX_RANK) header->dims[header->rank] = size;
    header->rank++;
    if (!take(cursor, ",")) return take(cursor, ")");
  }
  return true;
}

static bool parse_header(const char *cursor, Header *header) {
  if (!take(&cursor, "{")) return false;
  bool has_descr = false, has_order = false, has_shape = false;
  for (char key[16]; take_string(&cursor, key, sizeof key) && take(&cursor, ":"); take(&cursor, ",")) {
    bool valid = false;
    if (!strcmp(key, "descr")) valid = has_descr = take_string(&cursor, header->descr, sizeof header->descr);
    if (!strcmp(key, "fortran_order")) valid = has_order = take_boolean(&cursor, &header->fortran_order);
    if (!strcmp(key, "shape")) valid = has_shape = take_shape(&cursor, header);
    if (!valid) return false;
  }
  return has_descr && has_order && has_shape && take(&cursor, "}");
}

static ExitStatus fail_cut_off(const Stream *stream, const char *part, size_t expected, uint64_t found) {
  return fail("%s is cut off: expected %zu bytes of %s, found %" PRIu64, stream->name, expected, part, found);
}

static ExitStatus read_exactly(Stream *stream, const char *part, void *buffer, size_t count) {
  int64_t found = stream->read(stream->handle, stream->name, buffer, count);
  if (found < 0) return FAILURE;
  stream->remaining_bytes -= (uint64_t)found;
  return (size_t)found == count ? SUCCESS : fail_cut_off(stream, part, count, (uint64_t)found);
}

static ExitStatus read_header(Stream *stream, Header *header) {
  uint8_t start[MAGIC_BYTES + 2];
  if (read_exactly(stream, ".npy signature", start, sizeof start)) return FAILURE;
  if (memcmp(start, MAGIC, MAGIC_BYTES) != 0) return fail("%s: expected .npy data, found no signature", stream->name);
  int version = start[MAGIC_BYTES];
  if (version < 1 || version > 3) return fail("%s: expected .npy version 1 to 3, found %d", stream->name, version);

  uint32_t length = 0;
  if (read_exactly(stream, "header length", &length, version == 1 ? 2 : 4)) return FAILURE;
  if (length > MOST_HEADER_BYTES) {
    return fail("%s: expected a header of at most %d bytes, found %" PRIu32, stream->name, MOST_HEADER_BYTES, length);
  }
  char *text = allocate(length + 1, 1);
  ExitStatus status = read_exactly(stream, "header", text, length);
  if (!status && !parse_header(text, header)) {
    text[strcspn(text, "}\n")] = '\0';
    status = fail("%s: expected the header of a plain array of numbers, found %.200s", stream->name, text);
  }
  free(text);
  return status;
}

static ExitStatus describe_tensor(const Stream *stream, const Header *header, tegula_tensor *tensor) {
  const char *code = header->descr + strspn(header->descr, "<>|=");
  // That is how ml_dtypes saves float8_e5m2, though NumPy cannot load it again.
  tensor->type = strcmp(code, "f1") != 0 ? 0 : TEGULA_F8E5M2;
  if (tensor->type == TEGULA_F8E5M2) code = "V1";
  while (tensor->type < TEGULA_TYPE_COUNT && strcmp(code, type_code(tensor->type)) != 0) tensor->type++;
  if (tensor->type == TEGULA_TYPE_COUNT) {
    return fail(
        "%s: expected booleans, integers or floats of up to 64 bits, or complex numbers, found the NumPy type '%s'",
        stream->name, header->descr);
  }
  if (header->rank > TEGULA_MAX_RANK) {
    return fail("%s: expected at most %d dimensions, found %d", stream->name, TEGULA_MAX_RANK, header->rank);
  }
  tensor->rank = header->rank;
  memcpy(tensor->dims, header->dims, sizeof tensor->dims);
  return tensor_measure(tensor) ? SUCCESS : fail("%s: its shape has more elements than memory can hold", stream->name);
}

static void swap_bytes(tegula_tensor *tensor) {
  size_t width = tegula_type_bytes(tensor->type) / type_part_count(tensor->type);
  for (uint8_t *element = tensor->data, *end = element + tensor->bytes; element < end; element += width) {
    for (uint8_t *low = element, *high = element + width - 1; low < high; low++, high--) {
      uint8_t kept = *low;
      *low = *high;
      *high = kept;
    }
  }
}

// NumPy takes any byte but 0 for true.
static void normalize_booleans(tegula_tensor *tensor) {
  uint8_t *bytes = tensor->data;
  for (size_t i = 0; i < tensor->bytes; i++) bytes[i] = bytes[i] != 0;
}

static ExitStatus transpose_to_row_major(tegula_tensor *tensor, const char *place) {
  char *source = tensor->data;
  ExitStatus status = tensor_allocate_data(tensor, place);
  size_t width = tegula_type_bytes(tensor->type), strides[TEGULA_MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) {
    strides[axis] = axis ? strides[axis - 1] * (size_t)tensor->dims[axis - 1] : width;
  }
  int64_t index[TEGULA_MAX_RANK] = {0};
  for (size_t to = 0, from = 0; !status && to < tensor->bytes; to += width) {
    memcpy((char *)tensor->data + to, source + from, width);
    for (int axis = tensor->rank; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < tensor->dims[axis]) break;
      from -= strides[axis] * (size_t)tensor->dims[axis];
      index[axis] = 0;
    }
  }
  free(source);
  return status;
}

ExitStatus npy_read(Stream *stream, tegula_tensor *tensor) {
  Header header = {0};
  if (read_header(stream, &header) || describe_tensor(stream, &header, tensor)) return FAILURE;
  if (tensor->bytes > stream->remaining_bytes) {
    return fail_cut_off(stream, "data", tensor->bytes, stream->remaining_bytes);
  }
  if (tensor_allocate_data(tensor, stream->name) || read_exactly(stream, "data", tensor->data, tensor->bytes)) {
    return FAILURE;
  }
  if (header.descr[0] == '>') swap_bytes(tensor);
  if (tensor->type == TEGULA_BOOL) normalize_booleans(tensor);
  return header.fortran_order ? transpose_to_row_major(tensor, stream->name) : SUCCESS;
}

NpyHeader npy_header(const tegula_tensor *tensor) {
  enum { PREFIX_BYTES = MAGIC_BYTES + 4, ALIGNMENT = 64 };
  NpyHeader header = {.bytes = MAGIC "\x01"};
  _Static_assert(sizeof header.bytes >= 2 * ALIGNMENT + TEGULA_MAX_RANK * sizeof "9223372036854775807, ", "it fits");
  char *text = header.bytes + PREFIX_BYTES, *end = text;
  char order = tegula_type_bytes(tensor->type) == 1 ? '|' : '<';
  end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", order, type_code(tensor->type));
  for (int axis = 0; axis < tensor->rank; axis++) end += sprintf(end, "%" PRId64 ", ", tensor->dims[axis]);
  end = stpcpy(end, "), }");
  while ((end + 1 - header.bytes) % ALIGNMENT) *end++ = ' ';
  *end++ = '\n';
  uint16_t text_length = (uint16_t)(end - text);
  memcpy(text - sizeof text_length, &text_length, sizeof text_length);
  header.length = (size_t)(end - header.bytes);
  return header;
}
