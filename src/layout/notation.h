// Layouts on one line: `register:[(0,1),(0,2)] lane:[(1,0)] -> dim0:2 dim1:4`. Each input lists its bases, low bit
// first. With one output the parentheses may go, and printing leaves them out. An output without a size gets the least
// that holds its values. Without the arrow the outputs are dim0, dim1, ..., and the layout must be surjective.
#pragma once

#include "layout/layout.h"
#include "support/text.h"

// The names are copied to `arena`.
Layout layout_parse(Arena *arena, const char *text);
void layout_print(Text *text, const Layout *layout);
// One basis on each line, as Triton prints a layout.
void layout_print_table(Text *text, const Layout *layout);
