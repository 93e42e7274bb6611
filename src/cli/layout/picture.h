// A layout as a table of cells, which can be printed as text or drawn.
#pragma once

#include "facts.h"

enum { MAX_PICTURE_BITS = 16 };

typedef enum {
  VIEW_TENSOR,    // A cell for each element, which says where it is held.
  VIEW_HARDWARE,  // A cell for each register of each thread, or each offset, which says what it holds.
} View;

typedef struct {
  char *text;
  char *label, *detail;  // For a drawing: the text at its shortest, and in full.
  int hue;               // In degrees, or -1 for no colour.
  bool is_darker;        // Tells neighbours of like hue apart.
} Cell;

// Its strings are ASCII of our own making, and only the legend needs escaping in XML.
typedef struct {
  const char *legend;
  int rows, columns;
  char **row_headings, **column_headings;
  Cell *cells;  // Row by row.
} Picture;

// NULL, or why the layout has no picture.
const char *picture_problem(const tegula_layout *layout);
Picture picture_create(const tegula_layout *layout, int element_bits, View view);
void picture_destroy(Picture *picture);
void picture_print(FILE *out, const Picture *picture);
// The length of the longest.
int longest_text(char *const *texts, int count);
