// Telling MLIR's containers apart, from each other and from ONNX.
#include "import/mlir/text/format.h"

#include <string.h>

#include "import/mlir/text/lexer.h"
#include "support/text.h"

enum { PROBE_BYTES = 512, MAX_ROOT_OFFSET = 256 };

static const char bytecode_magic[] = "ML\xEFR";

static Slice prefix_of(Bytes bytes, size_t length) {
  return (Slice){bytes.data, bytes.size < length ? bytes.size : length};
}
static bool contains(Slice slice, const char *part) { return memmem(slice.start, slice.length, part, strlen(part)); }

size_t byte_order_mark_length(Bytes bytes) { return slice_starts_with(prefix_of(bytes, 3), "\xEF\xBB\xBF") ? 3 : 0; }

// As Windows PowerShell's `>` writes.
static bool is_utf16(Bytes bytes) {
  return slice_starts_with(prefix_of(bytes, 2), "\xFF\xFE") || slice_starts_with(prefix_of(bytes, 2), "\xFE\xFF");
}

// A flatbuffer starts with the offset of its root table. JAX's has no identifier, but holds bytecode.
static bool is_jax_exported(Bytes bytes) {
  uint32_t root = 0;
  if (bytes.size >= sizeof(root)) memcpy(&root, bytes.data, sizeof(root));
  return root && root % 4 == 0 && root < MAX_ROOT_OFFSET && contains(prefix_of(bytes, SIZE_MAX), bytecode_magic);
}

// Only what comes before any control character counts. An ONNX model starts with one, or with its graph's tag, a colon.
static bool is_text(Bytes bytes) {
  static const char *const signs[] = {"//",    "module", "func.", "tensor<", "stablehlo.",
                                      "tosa.", "loc(",   "{-#",   "= #",     "= !"};
  Slice probe = prefix_of(bytes, PROBE_BYTES);
  if (slice_starts_with(probe, "//") || slice_starts_with(probe, "\x1B[")) return true;
  if (slice_starts_with(probe, ":")) return false;
  size_t blanks = 0;
  for (size_t i = 0; i < probe.length; i++) {
    bool is_blank = probe.start[i] && strchr(" \t\r\n", probe.start[i]);
    if ((unsigned char)probe.start[i] < ' ' && !is_blank && probe.start[i] != '\x1B') probe.length = i;
    blanks += is_blank;
  }
  for (int i = 0; i < COUNT_OF(signs); i++)
    if (contains(probe, signs[i])) return true;
  return blanks == PROBE_BYTES || slice_starts_with(probe, "#") || slice_starts_with(probe, "!");
}

MlirFormat mlir_format(Bytes bytes) {
  if (slice_starts_with(prefix_of(bytes, SIZE_MAX), bytecode_magic)) return MLIR_FORMAT_BYTECODE;
  if (is_jax_exported(bytes)) return MLIR_FORMAT_JAX_EXPORTED;
  return is_text(bytes) || is_utf16(bytes) ? MLIR_FORMAT_TEXT : MLIR_FORMAT_NONE;
}

// As one word of a shell command, which no program takes for an option.
static const char *quote_path(Arena *arena, const char *path, const char *suffix) {
  Text text = {.arena = arena};
  text_print(&text, "'%s", path[0] == '-' ? "./" : "");
  for (; *path; path++) text_append(&text, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
  text_print(&text, "%s'", suffix);
  return text_string(&text);
}

static bool refuse(Context *context, const char *path, const char *found, const char *command) {
  Arena *arena = &context->arena;
  return error_at(context, &(Location){.file = path}, "expected MLIR text, found %s. This converts it:\n  %s %s > %s",
                  found, command, quote_path(arena, path, ""), quote_path(arena, path, ".mlir"));
}

#define PYTHON_PRINTING(imports, text) \
  "python -c \"import sys; " imports "; data = open(sys.argv[1], 'rb').read(); print(" text ")\""
#define IMPORT_MLIR "from jax.interpreters.mlir import ir, make_ir_context"
#define AS_TEXT ".operation.get_asm(enable_debug_info=True)"

bool check_is_text(Context *context, const MlirSource *source) {
  const char *path = source->path;
  Bytes bytes = source->bytes;
  if (is_utf16(bytes)) return refuse(context, path, "text in UTF-16", "iconv -f UTF-16 -t UTF-8");
  if (mlir_format(bytes) == MLIR_FORMAT_JAX_EXPORTED) {
    return refuse(context, path, "a serialized jax.export.Exported",
                  PYTHON_PRINTING("from jax import export", "export.deserialize(bytearray(data)).mlir_module()"));
  }
  if (mlir_format(bytes) != MLIR_FORMAT_BYTECODE) return true;
  // The header names the producer.
  if (contains(prefix_of(bytes, 32), "StableHLO")) {
    return refuse(context, path, "a StableHLO portable artifact (MLIR bytecode)",
                  PYTHON_PRINTING(IMPORT_MLIR "; from jaxlib.mlir.dialects import stablehlo",
                                  "stablehlo.deserialize_portable_artifact(make_ir_context(), data)" AS_TEXT));
  }
  // mlir-opt knows TOSA and not StableHLO, and JAX the reverse.
  return refuse(context, path, "MLIR bytecode",
                contains(prefix_of(bytes, SIZE_MAX), "stablehlo")
                    ? PYTHON_PRINTING(IMPORT_MLIR, "ir.Module.parse(data, make_ir_context())" AS_TEXT)
                    : "mlir-opt --mlir-print-debuginfo");
}
