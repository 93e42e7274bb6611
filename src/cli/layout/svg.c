// The font is monospaced, so sizes follow from counting characters. Each cell's title shows when it is pointed at.
#include "svg.h"

#include <string.h>

// In pixels. Text is 13 high and labels are 10, and a character is at most 0.62 as wide.
enum { MARGIN = 16, LINE_HEIGHT = 18, TEXT_CHARACTER = 8, LABEL_TENTHS = 62, CELL_HEIGHT = 22, CELL_PADDING = 8 };

static int label_pixels(int characters) { return characters * LABEL_TENTHS / 10 + CELL_PADDING; }

static int heading_width(const Picture *picture) {
  return label_pixels(longest_text(picture->row_headings, picture->rows));
}

static int cell_width(const Picture *picture) {
  int longest = longest_text(picture->column_headings, picture->columns);
  for (int i = 0; i < picture->rows * picture->columns; i++) {
    int length = (int)strlen(picture->cells[i].label);
    if (length > longest) longest = length;
  }
  return label_pixels(longest);
}

static void print_escaped(FILE *out, const char *text, size_t length) {
  for (const char *end = text + length; text < end; text++) {
    if (strchr("<>&\"", *text)) {
      fprintf(out, "&#%d;", *text);
    } else {
      fputc(*text, out);
    }
  }
}

typedef struct {
  FILE *out;  // NULL only measures.
  int width, height;
} Page;

static void take_room(Page *page, int width, int height) {
  if (width + 2 * MARGIN > page->width) page->width = width + 2 * MARGIN;
  page->height += height;
}

static void draw_lines(Page *page, const char *text) {
  while (*text) {
    size_t length = strcspn(text, "\n");
    take_room(page, (int)length * TEXT_CHARACTER, LINE_HEIGHT);
    if (page->out) {
      fprintf(page->out, "<text class=\"line\" xml:space=\"preserve\" x=\"%d\" y=\"%d\">", MARGIN, page->height - 5);
      print_escaped(page->out, text, length);
      fputs("</text>\n", page->out);
    }
    text += length + (text[length] == '\n');
  }
}

// A pastel colour, in the notation that every renderer knows.
static unsigned colour_of(const Cell *cell) {
  if (cell->hue < 0) return 0xffffff;
  int high = cell->is_darker ? 240 : 255, low = cell->is_darker ? 150 : 195;
  unsigned colour = 0;
  for (int peak = 0; peak < 360; peak += 120) {
    int turn = (cell->hue - peak + 360) % 360, distance = turn > 180 ? 360 - turn : turn;
    int fade = distance < 60 ? 0 : distance > 120 ? 60 : distance - 60;
    colour = colour << 8 | (unsigned)(high - (high - low) * fade / 60);
  }
  return colour;
}

static void draw_label(FILE *out, int left, int top, int width, const char *attributes, const char *text) {
  fprintf(out, "<text x=\"%d\" y=\"%d\"%s>%s</text>", left + width / 2, top + CELL_HEIGHT / 2 + 4, attributes, text);
}

static void draw_picture(Page *page, const Picture *picture) {
  static const char heading[] = " class=\"heading\"";
  draw_lines(page, picture->legend);
  FILE *out = page->out;
  int margin = heading_width(picture), width = cell_width(picture), top = page->height;
  take_room(page, margin + width * picture->columns, CELL_HEIGHT * (picture->rows + 1));
  if (!out) return;
  for (int column = 0; column < picture->columns; column++)
    draw_label(out, MARGIN + margin + column * width, top, width, heading, picture->column_headings[column]);
  const Cell *cell = picture->cells;
  for (int row = 0; row < picture->rows; row++) {
    top += CELL_HEIGHT;
    draw_label(out, MARGIN, top, margin, heading, picture->row_headings[row]);
    for (int column = 0, left = MARGIN + margin; column < picture->columns; column++, left += width, cell++) {
      fprintf(out, "\n<g><title>%s</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"#%06x\"/>",
              cell->detail, left, top, width - 1, CELL_HEIGHT - 1, colour_of(cell));
      draw_label(out, left, top, width, "", cell->label);
      fputs("</g>", out);
    }
    fputc('\n', out);
  }
}

static Page draw_page(FILE *out, const Section *sections, int count) {
  Page page = {out, 0, MARGIN};
  for (const Section *section = sections; section < sections + count; section++) {
    draw_lines(&page, section->text);
    if (section->picture.rows) draw_picture(&page, &section->picture);
    take_room(&page, 0, MARGIN);
  }
  return page;
}

void svg_print(FILE *out, const Section *sections, int count) {
  Page page = draw_page(NULL, sections, count);
  fprintf(out,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n"
          "<style>text{font-family:monospace;font-size:10px;text-anchor:middle;fill:#111}.heading{fill:#666}"
          ".line{font-size:13px;text-anchor:start;white-space:pre}g:hover rect{stroke:#000}</style>\n"
          "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
          page.width, page.height, page.width, page.height);
  draw_page(out, sections, count);
  fputs("</svg>\n", out);
}
