#include "facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static tegula_layout_dims inputs_of(const tegula_layout *layout) {
  return tegula_layout_get_dims(layout, TEGULA_LAYOUT_INPUTS);
}

Holder holder_of(const tegula_layout *layout) {
  tegula_layout_dims inputs = inputs_of(layout);
  int offsets = 0, threads = 0, blocks = 0;
  for (const tegula_layout_dim *input = inputs.items; input < inputs.items + inputs.count; input++) {
    offsets += !strcmp(input->name, "offset");
    threads += !strcmp(input->name, "register") || !strcmp(input->name, "lane") || !strcmp(input->name, "warp");
    blocks += !strcmp(input->name, "block");
  }
  if (threads + blocks == inputs.count) return HELD_IN_REGISTERS;
  return offsets + blocks == inputs.count ? HELD_IN_SHARED : HELD_ELSEWHERE;
}

int64_t input_size(const tegula_layout *layout, const char *input) {
  tegula_layout_dims inputs = inputs_of(layout);
  for (int i = 0; i < inputs.count; i++) {
    if (!strcmp(inputs.items[i].name, input)) return inputs.items[i].size;
  }
  return 1;
}

int side_bits(const tegula_layout *layout, tegula_layout_side side) {
  tegula_layout_dims dims = tegula_layout_get_dims(layout, side);
  int bits = 0;
  for (int i = 0; i < dims.count; i++) bits += bits_of(dims.items[i].size);
  return bits;
}

int64_t apply_one(const tegula_layout *layout, const char *input, int64_t value,
                  int64_t outputs[TEGULA_LAYOUT_MAX_DIMS]) {
  tegula_layout_dims inputs = inputs_of(layout);
  int64_t point[TEGULA_LAYOUT_MAX_DIMS] = {0};
  for (int i = 0; i < inputs.count; i++) point[i] = strcmp(inputs.items[i].name, input) ? 0 : value;
  outputs[0] = 0;
  tegula_layout_apply(layout, point, outputs);
  return outputs[0];
}

void print_element(FILE *out, int rank, const int64_t *element) {
  if (rank != 1) fputc('(', out);
  for (int axis = 0; axis < rank; axis++) fprintf(out, "%s%" PRId64, axis ? "," : "", element[axis]);
  if (rank != 1) fputc(')', out);
}

void print_bases(FILE *out, const tegula_layout *layout, const char *input, int first, int count) {
  fputc('[', out);
  for (int bit = first; bit < first + count; bit++) {
    int64_t basis[TEGULA_LAYOUT_MAX_DIMS];
    apply_one(layout, input, (int64_t)1 << bit, basis);
    if (bit > first) fputc(',', out);
    print_element(out, shape_of(layout).count, basis);
  }
  fputc(']', out);
}

static void print_name(FILE *out, const char *name) {
  char *escaped = escape_text(name);
  fputs(escaped, out);
  free(escaped);
}

void print_notation(FILE *out, const tegula_layout *layout) {
  tegula_layout_dims inputs = inputs_of(layout), outputs = tegula_layout_get_dims(layout, TEGULA_LAYOUT_OUTPUTS);
  for (const tegula_layout_dim *input = inputs.items; input < inputs.items + inputs.count; input++) {
    if (input->size == 1) continue;
    print_name(out, input->name);
    fputc(':', out);
    print_bases(out, layout, input->name, 0, bits_of(input->size));
    fputc(' ', out);
  }
  fputs("->", out);
  for (int axis = 0; axis < outputs.count; axis++) {
    fputc(' ', out);
    print_name(out, outputs.items[axis].name);
    fprintf(out, ":%" PRId64, outputs.items[axis].size);
  }
  fputc('\n', out);
}

void print_tensor(FILE *out, const tegula_layout *layout, const TensorType *tensor) {
  tegula_layout_axes shape = shape_of(layout);
  char *text = shape_text(&shape);
  if (tensor->type) {
    fprintf(out, "%s %s", text, tensor->type);
  } else {
    fprintf(out, "%s of %d bits", text, tensor->bits);
  }
  free(text);
}

// The neighbours along one axis that lie in the lowest registers or offsets.
static void print_run(FILE *out, const tegula_layout *layout, int bits) {
  tegula_layout_dims outputs = tegula_layout_get_dims(layout, TEGULA_LAYOUT_OUTPUTS);
  for (int axis = 0; axis < outputs.count; axis++) {
    tegula_layout_names order = {1, {outputs.items[axis].name}};
    for (int i = 0; i < outputs.count; i++) {
      if (i != axis) order.items[order.count++] = outputs.items[i].name;
    }
    tegula_layout *ordered;
    if (check(tegula_layout_transpose_dims(layout, TEGULA_LAYOUT_OUTPUTS, &order, &ordered))) return;
    int64_t run = tegula_layout_consecutive_count(ordered);
    tegula_layout_destroy(ordered);
    if (run == 1) continue;
    fprintf(out, "  runs     %" PRId64 " neighbours along ", run);
    print_name(out, order.items[0]);
    fprintf(out, ", which are %.0f bytes\n", (double)run * bits / 8);
  }
}

static void print_copies(FILE *out, const tegula_layout *layout) {
  tegula_layout_dims inputs = inputs_of(layout);
  const char *lead = "  copies   an element's holders differ in ";
  for (const tegula_layout_dim *input = inputs.items; input < inputs.items + inputs.count; input++) {
    int64_t mask = tegula_layout_free_mask(layout, input->name);
    if (!mask) continue;
    fputs(lead, out);
    print_name(out, input->name);
    fprintf(out, " & %" PRId64, mask);
    lead = " and ";
  }
  if (!tegula_layout_is_injective(layout)) fputc('\n', out);
  if (!tegula_layout_is_surjective(layout)) fputs("  holes    some elements are held nowhere\n", out);
}

void print_facts(FILE *out, const tegula_layout *layout, const TensorType *tensor) {
  Holder holder = holder_of(layout);
  int64_t registers = input_size(layout, "register"), lanes = input_size(layout, "lane"),
          warps = input_size(layout, "warp"), blocks = input_size(layout, "block");
  print_tensor(out, layout, tensor);
  if (holder == HELD_IN_REGISTERS) {
    fprintf(out, " in %" PRId64 " warp%s of %" PRId64 " lane%s, with %" PRId64 " element%s in each thread", warps,
            plural(warps), lanes, plural(lanes), registers, plural(registers));
  } else if (holder == HELD_IN_SHARED) {
    fprintf(out, " in %.0f bytes of shared memory", (double)input_size(layout, "offset") * tensor->bits / 8);
  }
  if (blocks > 1) fprintf(out, ", in each of %" PRId64 " blocks", blocks);
  fputs("\n  bases    ", out);
  print_notation(out, layout);
  tegula_layout_dims inputs = inputs_of(layout);
  if (inputs.count && !strcmp(inputs.items[0].name, holder == HELD_IN_SHARED ? "offset" : "register"))
    print_run(out, layout, tensor->bits);
  print_copies(out, layout);
}
