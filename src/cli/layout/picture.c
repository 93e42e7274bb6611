// Slots are counted from register to block, or from offset to block, and elements in row-major order.
#include "picture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WRAPPED_COLUMNS = 32, MAX_LISTED_OWNERS = 4, MAX_DETAILED_OWNERS = 32, NO_SLOT = -1 };

typedef struct {
  bool is_shared;
  tegula_layout_axes shape;
  int element_bytes;
  int own, lanes, warps, blocks;  // `own` counts the registers of a thread, or the offsets of a block.
  int slot_count, element_count;
  int *elements;  // For each slot.
} Holdings;

const char *picture_problem(const tegula_layout *layout) {
  if (holder_of(layout) == HELD_ELSEWHERE || !shape_of(layout).count)
    return "a picture needs an output, and inputs among register, lane, warp and block, or offset and block";
  if (side_bits(layout, TEGULA_LAYOUT_INPUTS) > MAX_PICTURE_BITS ||
      side_bits(layout, TEGULA_LAYOUT_OUTPUTS) > MAX_PICTURE_BITS)
    return "a picture has at most 65536 elements, copies included";
  return NULL;
}

static Holdings find_holdings(const tegula_layout *layout, int element_bits) {
  bool is_shared = holder_of(layout) == HELD_IN_SHARED;
  const char *inputs[] = {is_shared ? "offset" : "register", "lane", "warp", "block"};
  Holdings holdings = {is_shared,
                       shape_of(layout),
                       element_bits / 8,
                       (int)input_size(layout, inputs[0]),
                       (int)input_size(layout, inputs[1]),
                       (int)input_size(layout, inputs[2]),
                       (int)input_size(layout, inputs[3]),
                       1 << side_bits(layout, TEGULA_LAYOUT_INPUTS),
                       1 << side_bits(layout, TEGULA_LAYOUT_OUTPUTS),
                       NULL};
  holdings.elements = allocate((size_t)holdings.slot_count, sizeof(int));
  int known = 1;
  for (size_t i = 0; i < sizeof inputs / sizeof inputs[0]; i++) {
    for (int64_t value = 1; value < input_size(layout, inputs[i]); value *= 2, known *= 2) {
      int64_t basis[TEGULA_LAYOUT_MAX_DIMS], step = 0;
      apply_one(layout, inputs[i], value, basis);
      for (int axis = 0; axis < holdings.shape.count; axis++) step = step * holdings.shape.items[axis] + basis[axis];
      for (int slot = 0; slot < known; slot++) holdings.elements[known + slot] = holdings.elements[slot] ^ (int)step;
    }
  }
  return holdings;
}

// The first `rank` indices of an element: `(1,2)`, or a single one alone.
static char *element_text(const Holdings *holdings, int element, int rank) {
  char *text = NULL;
  int below = holdings->element_count;
  for (int axis = 0; axis < rank; axis++) {
    int size = (int)holdings->shape.items[axis];
    below /= size;
    append_text(&text, "%s%d", axis ? "," : rank > 1 ? "(" : "", element / below % size);
  }
  if (rank > 1) append_text(&text, ")");
  return text;
}

static int thread_of(const Holdings *holdings, int slot) {
  return slot / holdings->own % (holdings->lanes * holdings->warps);
}

static int bank_of(const Holdings *holdings, int slot) {
  return slot % holdings->own * holdings->element_bytes / BANK_BYTES % BANKS;
}

static void append_block(char **text, const Holdings *holdings, int slot) {
  if (holdings->blocks > 1) append_text(text, "B%d:", slot / (holdings->slot_count / holdings->blocks));
}

static void append_slot(char **text, const Holdings *holdings, int slot) {
  append_block(text, holdings, slot);
  if (holdings->is_shared) {
    append_text(text, "%d/%d", slot % holdings->own, bank_of(holdings, slot));
  } else {
    append_text(text, "T%d:%d", thread_of(holdings, slot), slot % holdings->own);
  }
}

// The first `most` slots of a chain, and how many more there are.
static char *owners_text(const Holdings *holdings, int first, const int *next, int most) {
  char *text = format_text("%s", first == NO_SLOT ? "-" : "");
  int count = 0;
  for (int slot = first; slot != NO_SLOT; slot = next[slot]) {
    if (count++ >= most) continue;
    if (slot != first) append_text(&text, "|");
    append_slot(&text, holdings, slot);
  }
  if (count > most) append_text(&text, "+%d", count - most);
  return text;
}

// A warp has a band of hues, through which its lanes run.
static void colour_by_slot(const Holdings *holdings, int slot, Cell *cell) {
  if (holdings->is_shared) {
    cell->hue = 360 * bank_of(holdings, slot) / BANKS;
    cell->is_darker = bank_of(holdings, slot) % 2;
    return;
  }
  int thread = slot / holdings->own, warps = holdings->warps * holdings->blocks, lane = thread % holdings->lanes;
  cell->hue = (360 * (thread / holdings->lanes) + (warps > 1 ? 180 : 330) * lane / holdings->lanes) / warps;
  cell->is_darker = lane % 2;
}

static Picture empty_picture(const char *legend, int count, int columns) {
  columns = columns < count ? columns : count;
  return (Picture){legend,
                   count / columns,
                   columns,
                   allocate((size_t)(count / columns), sizeof(char *)),
                   allocate((size_t)columns, sizeof(char *)),
                   allocate((size_t)count, sizeof(Cell))};
}

static Picture tensor_picture(const Holdings *holdings) {
  int rank = holdings->shape.count;
  Picture picture =
      empty_picture(holdings->is_shared ? "Each element's <offset>/<bank>" : "Each element's T<thread>:<register>",
                    holdings->element_count, rank > 1 ? (int)holdings->shape.items[rank - 1] : WRAPPED_COLUMNS);
  for (int row = 0; row < picture.rows; row++)
    picture.row_headings[row] = element_text(holdings, row * picture.columns, rank > 1 ? rank - 1 : 1);
  for (int column = 0; column < picture.columns; column++) picture.column_headings[column] = format_text("%d", column);
  int *first = allocate((size_t)holdings->element_count, sizeof(int)),
      *next = allocate((size_t)holdings->slot_count, sizeof(int));
  for (int element = 0; element < holdings->element_count; element++) first[element] = NO_SLOT;
  for (int slot = holdings->slot_count; slot-- > 0;) {
    next[slot] = first[holdings->elements[slot]];
    first[holdings->elements[slot]] = slot;
  }
  int listed = holdings->slot_count / holdings->element_count > MAX_LISTED_OWNERS ? 1 : MAX_LISTED_OWNERS;
  for (int element = 0; element < holdings->element_count; element++) {
    Cell *cell = &picture.cells[element];
    char *all = owners_text(holdings, first[element], next, MAX_DETAILED_OWNERS);
    *cell = (Cell){owners_text(holdings, first[element], next, listed), owners_text(holdings, first[element], next, 1),
                   element_text(holdings, element, rank), -1, false};
    append_text(&cell->detail, " in %s", all);
    free(all);
    if (first[element] != NO_SLOT) colour_by_slot(holdings, first[element], cell);
  }
  free(first);
  free(next);
  return picture;
}

// Hues follow the last axis, and rows are light and dark in turn.
static Picture hardware_picture(const Holdings *holdings) {
  int row_elements = BANK_ROW_BYTES / holdings->element_bytes;
  Picture picture = empty_picture(
      holdings->is_shared ? "The element at each offset, by bank" : "The element in each register, by thread",
      holdings->slot_count, holdings->is_shared && row_elements < holdings->own ? row_elements : holdings->own);
  for (int row = 0; row < picture.rows; row++) {
    int slot = row * picture.columns;
    append_block(&picture.row_headings[row], holdings, slot);
    append_text(&picture.row_headings[row], "%s%d", holdings->is_shared ? "" : "T",
                holdings->is_shared ? slot % holdings->own : thread_of(holdings, slot));
  }
  for (int column = 0; column < picture.columns; column++)
    picture.column_headings[column] =
        holdings->is_shared ? format_text("b%d", bank_of(holdings, column)) : format_text("r%d", column);
  int rank = holdings->shape.count, width = (int)holdings->shape.items[rank - 1];
  for (int slot = 0; slot < holdings->slot_count; slot++) {
    int element = holdings->elements[slot];
    char *text = element_text(holdings, element, rank);
    picture.cells[slot] = (Cell){text, format_text("%s", text), format_text("%s in ", text),
                                 330 * (element % width) / width, element / width % 2};
    append_slot(&picture.cells[slot].detail, holdings, slot);
  }
  return picture;
}

Picture picture_create(const tegula_layout *layout, int element_bits, View view) {
  Holdings holdings = find_holdings(layout, element_bits);
  Picture picture = view == VIEW_TENSOR ? tensor_picture(&holdings) : hardware_picture(&holdings);
  free(holdings.elements);
  return picture;
}

void picture_destroy(Picture *picture) {
  for (int row = 0; row < picture->rows; row++) free(picture->row_headings[row]);
  for (int column = 0; column < picture->columns; column++) free(picture->column_headings[column]);
  for (size_t i = 0; i < (size_t)picture->rows * picture->columns; i++) {
    Cell *cell = &picture->cells[i];
    free(cell->text);
    free(cell->label);
    free(cell->detail);
  }
  free(picture->row_headings);
  free(picture->column_headings);
  free(picture->cells);
}

int longest_text(char *const *texts, int count) {
  size_t longest = 0;
  for (int i = 0; i < count; i++) longest = strlen(texts[i]) > longest ? strlen(texts[i]) : longest;
  return (int)longest;
}

void picture_print(FILE *out, const Picture *picture) {
  int margin = longest_text(picture->row_headings, picture->rows),
      width = longest_text(picture->column_headings, picture->columns);
  for (int i = 0; i < picture->rows * picture->columns; i++) {
    int length = (int)strlen(picture->cells[i].text);
    if (length > width) width = length;
  }
  fprintf(out, "%s:\n%*s ", picture->legend, margin, "");
  for (int column = 0; column < picture->columns; column++)
    fprintf(out, " %*s", width, picture->column_headings[column]);
  for (int i = 0; i < picture->rows * picture->columns; i++) {
    if (i % picture->columns == 0) fprintf(out, "\n%*s ", margin, picture->row_headings[i / picture->columns]);
    fprintf(out, " %*s", width, picture->cells[i].text);
  }
  fputc('\n', out);
}
