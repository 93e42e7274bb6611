// Einsum: reads the equation. A letter is its own label, and the dimensions of "..." take the labels below the letters,
// counted from the last.
#include "ops/einsum.h"

#include <string.h>

#include "import/onnx/operators.h"
#include "support/integers.h"

typedef struct {
  Node *node;
  const char *text, *next;  // Without spaces.
  int ellipsis_rank;        // The greatest among the inputs.
  int occurrences[MAX_LABELS];
} Equation;

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static bool take(Equation *equation, const char *token) {
  if (strncmp(equation->next, token, strlen(token)) != 0) return false;
  equation->next += strlen(token);
  return true;
}

static bool reject_equation(const Equation *equation, const char *expected) {
  return REJECT(equation->node->builder, "expected %s, found the equation \"%.200s\"", expected, equation->text);
}

static bool append_label(const Equation *equation, Subscripts *subscripts, int label) {
  if (!check_rank(equation->node->builder, subscripts->count + 1)) return false;
  subscripts->labels[subscripts->count++] = label;
  return true;
}

static bool read_letters(Equation *equation, Subscripts *subscripts) {
  while (is_letter(*equation->next))
    if (!append_label(equation, subscripts, *equation->next++)) return false;
  return true;
}

static bool append_ellipsis(const Equation *equation, Subscripts *subscripts, int rank) {
  while (rank-- > 0)
    if (!append_label(equation, subscripts, rank)) return false;
  return true;
}

static bool read_input(Equation *equation, int rank, Subscripts *subscripts) {
  if (!read_letters(equation, subscripts)) return false;
  if (take(equation, "...")) {
    int covered = rank - subscripts->count;
    for (const char *c = equation->next; is_letter(*c) && covered >= 0; c++) covered--;
    equation->ellipsis_rank = (int)max_of(equation->ellipsis_rank, covered);
    if (!append_ellipsis(equation, subscripts, covered) || !read_letters(equation, subscripts)) return false;
  }
  for (int i = 0; i < subscripts->count; i++) equation->occurrences[subscripts->labels[i]]++;
  return subscripts->count == rank || reject_equation(equation, "a subscript for each dimension of each input");
}

// The ellipsis, and then in order the letters that occur once.
static bool imply_result(const Equation *equation, Subscripts *result) {
  if (!append_ellipsis(equation, result, equation->ellipsis_rank)) return false;
  for (int label = 'A'; label <= 'z'; label++)
    if (equation->occurrences[label] == 1 && !append_label(equation, result, label)) return false;
  return true;
}

static bool read_result(Equation *equation, Subscripts *result) {
  if (!take(equation, "->")) return imply_result(equation, result);
  if (!read_letters(equation, result)) return false;
  if (take(equation, "...") &&
      !(append_ellipsis(equation, result, equation->ellipsis_rank) && read_letters(equation, result))) {
    return false;
  }
  for (int i = 0; i < result->count; i++) {
    if (!equation->occurrences[result->labels[i]] || subscripts_find(result, result->labels[i]) != i)
      return reject_equation(equation, "distinct subscripts of the inputs in the output");
  }
  return true;
}

static const char *without_spaces(Arena *arena, const char *text) {
  char *result = NEW_ARRAY(arena, char, strlen(text) + 1), *end = result;
  for (; *text; text++)
    if (*text != ' ') *end++ = *text;
  return result;
}

static bool read_equation(Node *node, Subscripts *inputs, Subscripts *result) {
  const AttributeProto *attribute = node_required_attribute(node, "equation", ATTRIBUTE_STRING);
  if (!attribute) return false;
  Equation equation = {.node = node, .text = without_spaces(&node->context->scratch, attribute->string)};
  equation.next = equation.text;
  for (int i = 0; i < node->input_count; i++) {
    if (i && !take(&equation, ",")) return reject_equation(&equation, "a term of letters for each input");
    if (!read_input(&equation, node->inputs[i]->shape.rank, &inputs[i])) return false;
  }
  return read_result(&equation, result) &&
         (!*equation.next || reject_equation(&equation, "a term of letters for each input, and at most one output"));
}

static Value *import_einsum(Node *node) {
  if (node->input_count > MAX_EINSUM_OPERANDS)
    return REJECT(node->builder, "expected at most %d inputs, found %d", MAX_EINSUM_OPERANDS, node->input_count);
  Subscripts *inputs = NEW_ARRAY(&node->context->scratch, Subscripts, node->input_count), result = {0};
  if (!read_equation(node, inputs, &result)) return NULL;
  return tensor_einsum(node->builder, node->input_count, node->inputs, inputs, &result);
}

static const Operator rows[] = {
    {"Einsum", 12, 1, MANY, 1, ON_NUMBER, MANY, import_einsum, 0},
};

const OperatorTable onnx_einsum_table = {"", "Linear algebra", rows, COUNT_OF(rows)};
