#include "api/fingerprint.h"

#include <string.h>

#include "api/targets.h"

// Each part has its length before it, so that no two lists give the same bytes.
static void add_to_key(Arena *arena, BytesList *key, const void *data, size_t size) {
  LIST_PUSH(arena, key, (Bytes){.data = COPY_ARRAY(arena, size_t, &size, 1), .size = sizeof(size)});
  LIST_PUSH(arena, key, (Bytes){.data = arena_copy(arena, data, size, 1), .size = size});
}

static void add_number_to_key(Arena *arena, BytesList *key, int64_t number) {
  add_to_key(arena, key, &number, sizeof(number));
}

static void add_text_to_key(Arena *arena, BytesList *key, const char *text) {
  add_to_key(arena, key, text, text ? strlen(text) + 1 : 0);
}

_Static_assert(sizeof(tegula_options) == 80, "add to the key any new option that compiling depends on");
_Static_assert(sizeof(Machine) == 48, "its bytes are in the key, so it must have no padding");

static void add_options_to_key(Arena *arena, BytesList *key, const Compilation *compilation) {
  const tegula_options *options = &compilation->options;
  const CodegenTarget *cpu = &compilation->cpu.codegen;
  // Messages and profiles give places in MLIR by the file's path.
  const char *path = mlir_format(compilation->bytes) == MLIR_FORMAT_NONE ? NULL : compilation->source->path;
  const char *texts[] = {compilation->target->name,
                         options->function,
                         options->precision,
                         cpu->cpu,
                         cpu->features,
                         cpu->tuning,
                         cpu->triple,
                         path};
  for (int i = 0; i < COUNT_OF(texts); i++) add_text_to_key(arena, key, texts[i]);
  add_to_key(arena, key, &compilation->machine, sizeof(Machine));
  add_number_to_key(arena, key, options->dim_count);
  for (int i = 0; i < options->dim_count; i++) {
    add_text_to_key(arena, key, options->dims[i].name);
    add_number_to_key(arena, key, options->dims[i].size);
  }
}

// Which sizes and values a variant depends on, only its guard knows.
static void add_variant_to_key(Arena *arena, BytesList *key, const OnnxSource *onnx) {
  add_number_to_key(arena, key, onnx->separates_dimensions);
  add_number_to_key(arena, key, onnx->is_wary);
  add_number_to_key(arena, key, onnx->extra_output_count);
  for (int i = 0; i < onnx->extra_output_count; i++) add_text_to_key(arena, key, onnx->extra_outputs[i]);
  add_number_to_key(arena, key, onnx->facts ? onnx->facts->count : -1);
  for (int i = 0; onnx->facts && i < onnx->facts->count; i++) {
    add_text_to_key(arena, key, onnx->facts->items[i].name);
    add_number_to_key(arena, key, onnx->facts->items[i].rank);
  }
}

Digest compilation_fingerprint(const Compilation *compilation, Bytes build) {
  Arena *scratch = &compilation->context->scratch;
  BytesList key = {0};
  add_to_key(scratch, &key, build.data, build.size);
  Bytes llvm = codegen_identity(scratch);
  add_to_key(scratch, &key, llvm.data, llvm.size);
  Digest model = digest_file(scratch, compilation->bytes);
  add_to_key(scratch, &key, &model, sizeof(model));
  add_options_to_key(scratch, &key, compilation);
  add_variant_to_key(scratch, &key, &compilation->onnx);
  return digest_parts(key);
}
