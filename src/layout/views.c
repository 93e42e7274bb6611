#include "layout/views.h"

#include <inttypes.h>

#include "layout/arrange.h"

enum { MAX_VIEW_BITS = 20, NO_SLOT = -1 };

static int digit_count(int64_t number) { return number < 10 ? 1 : 1 + digit_count(number / 10); }

// Lists the inputs as `names` does, so that slots count in that order.
static const char *prepare(const Layout *layout, LayoutNames names, const char *refusal, Layout *ordered) {
  if (dims_filter(&layout->inputs, &names, false).count) return refusal;
  if (!layout->outputs.count) return "a view needs a layout with an output";
  if (dims_bits(&layout->inputs) > MAX_VIEW_BITS || dims_bits(&layout->outputs) > MAX_VIEW_BITS)
    return "a view can show at most 2^20 slots and elements";
  *ordered = layout_project(layout, dims_select(&layout->inputs, &names), layout->outputs);
  return NULL;
}

static void print_element(Text *text, const Layout *layout, int64_t slot, char separator) {
  int64_t values[LAYOUT_MAX_DIMS];
  dims_unpack(&layout->outputs, layout_apply(layout, slot), values);
  FOR_EACH (axis, layout->outputs)
    text_print(text, "%c%*" PRId64, axis_index ? separator : '(', digit_count(axis.size), values[axis_index]);
  text_print(text, ")");
}

// How many axes, from the last, start over at this position in row-major order.
static int count_starts(const LayoutDims *shape, int64_t position) {
  int count = 0;
  for (; count < shape->count && position % shape->items[shape->count - 1 - count].size == 0; count++)
    position /= shape->items[shape->count - 1 - count].size;
  return count;
}

static void open_cell(Text *text, const LayoutDims *shape, int64_t position, const char *separator) {
  int starts = count_starts(shape, position);
  if (!starts) return text_print(text, "%s", separator);
  for (int i = 0; i < shape->count; i++) text_print(text, i < starts ? "[" : " ");
}

static void close_cell(Text *text, const LayoutDims *shape, int64_t position) {
  int ends = count_starts(shape, position + 1);
  for (int i = 0; i < ends; i++) text_print(text, i == ends - 1 ? "]\n" : "]");
}

static void print_owner(Text *text, const Layout *layout, int64_t slot) {
  int64_t registers = layout_input_size(layout, LAYOUT_REGISTER), blocks = layout_input_size(layout, LAYOUT_BLOCK);
  int64_t threads = layout_input_size(layout, LAYOUT_LANE) * layout_input_size(layout, LAYOUT_WARP);
  int64_t index = slot % registers, thread = slot / registers % threads, block = slot / registers / threads;
  int padding = digit_count(registers) + digit_count(threads) + digit_count(blocks) - digit_count(index) -
                digit_count(thread) - digit_count(block);
  text_print(text, "%*s", padding, "");
  if (blocks > 1) text_print(text, "B%" PRId64 ":", block);
  text_print(text, "T%" PRId64 ":%" PRId64, thread, index);
}

static void print_owners(Text *text, const Layout *layout) {
  Layout row_major = layout_project(layout, layout->inputs, dims_reversed(&layout->outputs));
  int slot_count = 1 << dims_bits(&layout->inputs), element_count = 1 << dims_bits(&layout->outputs);
  int *first = NEW_ARRAY(text->arena, int, element_count), *next = NEW_ARRAY(text->arena, int, slot_count);
  for (int element = 0; element < element_count; element++) first[element] = NO_SLOT;
  for (int slot = slot_count - 1; slot >= 0; slot--) {
    uint64_t element = layout_apply(&row_major, slot);
    next[slot] = first[element];
    first[element] = slot;
  }
  for (int element = 0; element < element_count; element++) {
    open_cell(text, &layout->outputs, element, ", ");
    for (int slot = first[element]; slot != NO_SLOT; slot = next[slot]) {
      if (slot != first[element]) text_print(text, "|");
      print_owner(text, layout, slot);
    }
    close_cell(text, &layout->outputs, element);
  }
}

static void print_warps(Text *text, const Layout *layout) {
  int64_t registers = layout_input_size(layout, LAYOUT_REGISTER), lanes = layout_input_size(layout, LAYOUT_LANE);
  int64_t warps = layout_input_size(layout, LAYOUT_WARP), blocks = layout_input_size(layout, LAYOUT_BLOCK);
  for (int64_t warp = 0; warp < warps * blocks; warp++) {
    if (blocks > 1 && warp % warps == 0) text_print(text, "Block%" PRId64 ":\n", warp / warps);
    text_print(text, "Warp%" PRId64 ":\n", warp % warps);
    for (int64_t index = 0; index < registers; index++)
      for (int64_t lane = 0; lane < lanes; lane++) {
        print_element(text, layout, (warp * lanes + lane) * registers + index, ',');
        text_print(text, lane == lanes - 1 ? "\n" : ", ");
      }
  }
}

const char *layout_distributed_view(Text *text, const Layout *layout, bool is_from_hardware) {
  Layout ordered;
  const char *problem = prepare(layout, LAYOUT_NAMES(LAYOUT_REGISTER, LAYOUT_LANE, LAYOUT_WARP, LAYOUT_BLOCK),
                                "a distributed view needs inputs among register, lane, warp and block", &ordered);
  if (!problem) (is_from_hardware ? print_warps : print_owners)(text, &ordered);
  return problem;
}

static void print_offsets(Text *text, const Layout *layout) {
  int64_t offsets = layout_input_size(layout, LAYOUT_OFFSET);
  for (int slot = 0; slot < 1 << dims_bits(&layout->inputs); slot++) {
    if (slot % offsets == 0) text_print(text, "Block: %" PRId64 ":\n", slot / offsets);
    text_print(text, "Offset: %" PRId64 " -> ", slot % offsets);
    print_element(text, layout, slot, ',');
    text_print(text, "\n");
  }
}

// Memory is folded to the tensor's shape, or if it is of another size, to a row for each block.
static void print_memory(Text *text, const Layout *layout) {
  bool is_whole = dims_bits(&layout->inputs) == dims_bits(&layout->outputs);
  LayoutDims shape = is_whole ? layout->outputs : dims_reversed(&layout->inputs);
  for (int slot = 0; slot < 1 << dims_bits(&layout->inputs); slot++) {
    open_cell(text, &shape, slot, ",");
    print_element(text, layout, slot, ':');
    close_cell(text, &shape, slot);
  }
}

const char *layout_shared_view(Text *text, const Layout *layout, bool is_from_hardware) {
  Layout ordered;
  const char *problem = prepare(layout, LAYOUT_NAMES(LAYOUT_OFFSET, LAYOUT_BLOCK),
                                "a shared view needs inputs among offset and block", &ordered);
  if (!problem) (is_from_hardware ? print_offsets : print_memory)(text, &ordered);
  return problem;
}
