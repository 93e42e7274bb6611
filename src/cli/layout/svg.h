// A page of text and pictures as one SVG document, without scripts or outside resources.
#pragma once

#include "picture.h"

// Lines of printable UTF-8, and then perhaps a picture.
typedef struct {
  char *text;
  Picture picture;  // Has no rows if there is none.
} Section;

void svg_print(FILE *out, const Section *sections, int count);
