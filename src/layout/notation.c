#include "layout/notation.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "support/integers.h"

typedef struct {
  Arena *arena;
  const char *next;
  const char *expected;  // Set at the first mistake, after which nothing more is read.
  int64_t values[WORD_BITS * LAYOUT_MAX_DIMS];
  int row_count, column_count;
} Parser;

static bool mistake(Parser *parser, const char *expected) {
  if (!parser->expected) parser->expected = expected;
  return false;
}

static char peek(Parser *parser) {
  while (isspace((unsigned char)*parser->next)) parser->next++;
  return parser->expected ? '\0' : *parser->next;
}

static bool accept(Parser *parser, char character) {
  if (peek(parser) != character) return false;
  parser->next++;
  return true;
}

static int64_t parse_number(Parser *parser) {
  int64_t number = 0;
  if (!isdigit((unsigned char)peek(parser))) return mistake(parser, "a number");
  for (; isdigit((unsigned char)*parser->next); parser->next++)
    number = saturating_add(saturating_multiply(number, 10), *parser->next - '0');
  return number == INT64_MAX ? mistake(parser, "a smaller number") : number;
}

static LayoutDim *parse_name(Parser *parser, LayoutDims *dims) {
  size_t length = peek(parser) ? strcspn(parser->next, " \t\n\v\f\r:,[]()->") : 0;
  if (!length || dims->count == LAYOUT_MAX_DIMS) {
    mistake(parser, length ? "at most 16 dimensions" : "a name");
    return NULL;
  }
  dims->items[dims->count].name = arena_format(parser->arena, "%.*s", (int)length, parser->next);
  parser->next += length;
  return &dims->items[dims->count++];
}

static bool parse_basis(Parser *parser) {
  if (parser->row_count == WORD_BITS) return mistake(parser, "at most 64 bases");
  int64_t *values = &parser->values[parser->row_count * parser->column_count];
  int count = 0;
  bool is_tuple = accept(parser, '(');
  if (!is_tuple || peek(parser) != ')') {
    do values[count++] = parse_number(parser);
    while (is_tuple && count < LAYOUT_MAX_DIMS && accept(parser, ','));
  }
  if (is_tuple && !accept(parser, ')')) return mistake(parser, "\")\"");
  if (parser->row_count++ && count != parser->column_count) return mistake(parser, "bases of equal lengths");
  parser->column_count = count;
  return !parser->expected;
}

static bool parse_input(Parser *parser, LayoutDims *inputs) {
  LayoutDim *input = parse_name(parser, inputs);
  if (!accept(parser, ':') || !accept(parser, '[')) return mistake(parser, "\":[\" after a name");
  int first = parser->row_count;
  if (peek(parser) != ']')
    while (parse_basis(parser) && accept(parser, ',')) {
    }
  if (!accept(parser, ']')) return mistake(parser, "\",\" or \"]\"");
  if (parser->row_count - first > LAYOUT_MAX_DIM_BITS) return mistake(parser, "at most 62 bases in one input");
  input->size = bit_at(parser->row_count - first);
  return true;
}

Layout layout_parse(Arena *arena, const char *text) {
  Parser parser = {.arena = arena, .next = text};
  LayoutDims inputs = {0}, outputs = {0};
  while (peek(&parser) && peek(&parser) != '-') parse_input(&parser, &inputs);
  bool has_outputs = accept(&parser, '-');
  if (has_outputs && !accept(&parser, '>')) mistake(&parser, "\"->\"");
  while (peek(&parser)) {
    LayoutDim *output = parse_name(&parser, &outputs);
    if (accept(&parser, ':') && !(output->size = parse_number(&parser))) mistake(&parser, "a power of two");
  }
  if (parser.expected)
    return layout_failure("column %d of the layout: expected %s", (int)(parser.next - text) + 1, parser.expected);
  if (!has_outputs) outputs = dims_standard(parser.column_count, (int64_t[LAYOUT_MAX_DIMS]){0});
  if (parser.row_count && outputs.count != parser.column_count)
    return layout_failure("expected bases of %d values, one for each output, found %d", outputs.count,
                          parser.column_count);
  return layout_from_bases(inputs, outputs, parser.values, !has_outputs);
}

static void print_point(Text *text, const LayoutDims *dims, uint64_t point, const char *separator) {
  FOR_EACH (dim, *dims) text_print(text, "%s%" PRId64, dim_index ? separator : "", dims_value(dims, point, dim.name));
}

void layout_print(Text *text, const Layout *layout) {
  const uint64_t *basis = layout->bases;
  bool is_tuple = layout->outputs.count != 1;
  FOR_EACH (input, layout->inputs) {
    text_print(text, "%s:[", input.name);
    for (int bit = 0; bit < dim_bits(input); bit++) {
      text_print(text, "%s%s", bit ? "," : "", is_tuple ? "(" : "");
      print_point(text, &layout->outputs, *basis++, ",");
      if (is_tuple) text_print(text, ")");
    }
    text_print(text, "] ");
  }
  text_print(text, "->");
  FOR_EACH (output, layout->outputs) text_print(text, " %s:%" PRId64, output.name, output.size);
}

void layout_print_table(Text *text, const Layout *layout) {
  const uint64_t *basis = layout->bases;
  if (!layout->inputs.count && !layout->outputs.count) return text_print(text, "\n(empty layout)");
  FOR_EACH (input, layout->inputs) {
    if (input.size == 1) text_print(text, "\n - %s is a size 1 dimension", input.name);
    for (int bit = 0; bit < dim_bits(input); bit++) {
      text_print(text, "\n %c %s=%" PRIu64 " -> (", bit ? ' ' : '-', input.name, bit_at(bit));
      print_point(text, &layout->outputs, *basis++, ", ");
      text_print(text, ")");
    }
  }
  text_print(text, layout->inputs.count ? "\nwhere out dims are: [" : "\n(empty layout with out-dims [");
  FOR_EACH (output, layout->outputs)
    text_print(text, "%s%s (size %" PRId64 ")", output_index ? ", " : "", output.name, output.size);
  text_print(text, layout->inputs.count ? "]" : "])");
}
