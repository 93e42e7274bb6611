#include "import/onnx/node.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "import/onnx/tensor.h"
#include "ops/broadcast.h"
#include "ops/specialize.h"
#include "ops/view.h"
#include "support/text.h"

bool node_wants_output(const Node *node, int index) {
  return index < node->output_count && *node->proto->outputs.items[index];
}

static const char *describe_attribute_type(int64_t type) {
  switch (type) {
    case ATTRIBUTE_FLOAT: return "a float";
    case ATTRIBUTE_INTEGER: return "an integer";
    case ATTRIBUTE_STRING: return "a string";
    case ATTRIBUTE_TENSOR: return "a tensor";
    case ATTRIBUTE_GRAPH: return "a graph";
    case ATTRIBUTE_SPARSE_TENSOR: return "a sparse tensor";
    case ATTRIBUTE_TYPE: return "a type";
    case ATTRIBUTE_FLOATS: return "a list of floats";
    case ATTRIBUTE_INTEGERS: return "a list of integers";
    case ATTRIBUTE_STRINGS: return "a list of strings";
    default: return "another type";
  }
}

static void *reject_attribute(Node *node, const char *name, const char *expected, const char *found) {
  if (node->has_bad_attribute) return NULL;
  node->has_bad_attribute = true;
  return REJECT(node->builder, "expected %s as attribute \"%s\", found %s", expected, name, found);
}

static bool has_content(const AttributeProto *attribute) {
  switch (attribute->type) {
    case ATTRIBUTE_TENSOR:
    case ATTRIBUTE_SPARSE_TENSOR: return attribute->tensor;
    case ATTRIBUTE_GRAPH: return attribute->graph;
    case ATTRIBUTE_TYPE: return attribute->value_type;
    default: return true;
  }
}

const AttributeProto *node_attribute(Node *node, const char *name, AttributeType type) {
  for (int i = 0; i < node->proto->attributes.count; i++) {
    const AttributeProto *attribute = &node->proto->attributes.items[i];
    if (strcmp(attribute->name, name) != 0) continue;
    node->attributes_used[i] = true;
    if (attribute->type == type && has_content(attribute)) return attribute;
    return reject_attribute(node, name, describe_attribute_type(type),
                            attribute->type == type ? "none" : describe_attribute_type(attribute->type));
  }
  return NULL;
}

const AttributeProto *node_required_attribute(Node *node, const char *name, AttributeType type) {
  const AttributeProto *attribute = node_attribute(node, name, type);
  return attribute ? attribute : reject_attribute(node, name, describe_attribute_type(type), "none");
}

int64_t node_integer(Node *node, const char *name, int64_t fallback) {
  const AttributeProto *attribute = node_attribute(node, name, ATTRIBUTE_INTEGER);
  return attribute ? attribute->integer : fallback;
}

double node_float(Node *node, const char *name, double fallback) {
  const AttributeProto *attribute = node_attribute(node, name, ATTRIBUTE_FLOAT);
  return attribute ? attribute->number : fallback;
}

int node_choice(Node *node, const char *name, const char *const *choices) {
  const AttributeProto *attribute = node_attribute(node, name, ATTRIBUTE_STRING);
  if (!attribute || !*attribute->string) return 0;
  Text expected = {.arena = &node->context->scratch};
  for (int i = 0; choices[i]; i++) {
    if (!strcmp(choices[i], attribute->string)) return i;
    text_print(&expected, "%s\"%s\"", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
  }
  reject_attribute(node, name, text_string(&expected), arena_format(expected.arena, "\"%s\"", attribute->string));
  return 0;
}

bool node_element_type(Node *node, const char *name, ElementType *type) {
  int64_t code = node_integer(node, name, 0);
  return !code || onnx_check_element_type(node->context, node->builder->location, code, type);
}

bool node_check_attributes(Node *node) {
  for (int i = 0; i < node->proto->attributes.count && !node->has_bad_attribute; i++) {
    const char *name = node->proto->attributes.items[i].name;
    bool is_annotation = !strncmp(name, "__", 2);  // ONNX leaves such names to tools.
    if (node->attributes_used[i] || is_annotation) continue;
    return REJECT(node->builder, "expected the attributes of opset %d, each once, found \"%s\"", node->opset, name);
  }
  return !node->has_bad_attribute;
}

bool node_resolve_axis(Node *node, int64_t given, int rank, int *axis) {
  if (given < -rank || given >= rank) {
    return REJECT(node->builder, "expected an axis of a tensor of %d dimensions, found %" PRId64, rank, given);
  }
  *axis = (int)(given < 0 ? given + rank : given);
  return true;
}

bool node_axis(Node *node, int64_t fallback, int *axis) {
  return node_resolve_axis(node, node_integer(node, "axis", fallback), node->inputs[0]->shape.rank, axis);
}

bool node_check_rank(Node *node, int input, int least, int most) {
  const Shape *shape = &node->inputs[input]->shape;
  if (shape->rank >= least && shape->rank <= most) return true;
  const char *bound = least == most ? "" : shape->rank < least ? "at least " : "at most ";
  return REJECT(node->builder, "expected input %d to have %s%d dimensions, found shape %s", input, bound,
                shape->rank < least ? least : most, describe_shape(node->context, shape));
}

bool node_check_floats(Node *node, int input) {
  ElementType type = node->inputs[input]->type;
  return type_is_float(type) ||
         REJECT(node->builder, "expected floats as input %d, found %s", input, type_info[type].spelling);
}

bool check_one_element(Builder *builder, const char *subject, const Value *value) {
  Context *context = builder->context;
  Expr *count = shape_element_count(context, &value->shape);
  return expr_is(count, 1) ||
         require_that(builder, expr_condition_equal(context, count, expr_constant(context, 1)),
                      "expected one element as %s, found shape %s", subject, describe_shape(context, &value->shape));
}

Scalar *node_scalar(Node *node, int input, const char *subject) {
  Value *value = node->inputs[input];
  if (!check_one_element(node->builder, subject, value)) return NULL;
  if (!shape_is_static(&value->shape)) value = node->inputs[input] = tensor_reshape(node->builder, value, &(Shape){0});
  return value ? broadcast_read(node->context, value, &value->shape) : NULL;
}

Scalar *node_known_scalar(Node *node, int input, const char *subject) {
  return node_scalar(node, input, subject) ? size_element(node->evaluator, node->inputs[input], 0) : NULL;
}

Expr *node_size(Node *node, int input, SizeRange range, const char *subject) {
  Scalar *element = node_scalar(node, input, subject);
  if (!element) return NULL;
  if (!type_is_integer(element->type))
    return REJECT(node->builder, "expected an integer as %s, found %s", subject, type_info[element->type].spelling);
  return size_from_scalar(node->builder, node->evaluator, element, range, subject);
}

Scalar *node_constant_element(Node *node, Value *value, int64_t offset, const char *subject) {
  return specialize_element(node->builder, node->evaluator, subject, value, offset);
}

Scalar *node_constant_scalar(Node *node, int input, const char *subject) {
  return node_scalar(node, input, subject) ? node_constant_element(node, node->inputs[input], 0, subject) : NULL;
}

Expr *node_constant_size(Node *node, Expr *size, const char *subject) {
  return specialize_size(node->builder, node->evaluator, subject, size);
}

Value *node_index_tuples(Node *node, int input) {
  if (!node_check_rank(node, input, 1, MAX_RANK) || !check_signed(node->builder, "indices", node->inputs[input]))
    return NULL;
  Shape shape = node->inputs[input]->shape;
  Expr **length = &shape.extents[shape.rank - 1];
  *length = node_constant_size(node, *length, "the length of an index tuple");
  return *length ? tensor_conform(node->builder, "the indices", node->inputs[input], &shape) : NULL;
}

bool node_decide(Node *node, Expr *condition, const char *subject, bool *holds) {
  return specialize_condition(node->builder, node->evaluator, subject, condition, holds);
}

bool node_assume(Node *node, Expr *condition) { return specialize_assume(node->builder, node->evaluator, condition); }

static const char *describe_list(Node *node, ListSource source) {
  return arena_format(&node->context->scratch, "the input \"%s\"", source.name);
}

static bool allocate_list(Node *node, const char *name, int64_t count, int limit, ScalarList *list) {
  if (count > limit)
    return REJECT(node->builder, "expected at most %d entries in \"%s\", found %" PRId64, limit, name, count);
  *list = (ScalarList){NEW_ARRAY(&node->context->scratch, Scalar *, count), (int)count, (int)count};
  return true;
}

static bool list_from_input(Node *node, ListSource source, int limit, bool is_constant, ScalarList *list) {
  Context *context = node->context;
  Value *value = node->inputs[source.input];
  if (!type_is_signed(value->type) || value->shape.rank > 1) {
    return REJECT(node->builder, "expected a list of signed integers as \"%s\", found %s%s", source.name,
                  type_info[value->type].spelling, describe_shape(context, &value->shape));
  }
  const char *subject = arena_format(&context->scratch, "the length of \"%s\"", source.name);
  Expr *count = node_constant_size(node, shape_element_count(context, &value->shape), subject);
  if (!count || !allocate_list(node, source.name, count->value, limit, list)) return false;
  if (value->shape.rank) value = tensor_conform(node->builder, source.name, value, &(Shape){1, {count}});
  for (int i = 0; value && i < list->count; i++) {
    Scalar *element = is_constant ? node_constant_element(node, value, i, describe_list(node, source))
                                  : size_element(node->evaluator, value, i);
    if (!element) return false;
    list->items[i] = scalar_convert(context, TYPE_I64, element);
  }
  return value;
}

static bool read_list(Node *node, ListSource source, int limit, bool is_constant, ScalarList *list) {
  *list = (ScalarList){0};
  bool has_input = node->inputs[source.input];
  if (node->opset >= source.since) return !has_input || list_from_input(node, source, limit, is_constant, list);
  if (has_input) {
    return REJECT(node->builder, "expected \"%s\" as an attribute in opset %d, found an input", source.name,
                  node->opset);
  }
  const AttributeProto *attribute = node_attribute(node, source.name, ATTRIBUTE_INTEGERS);
  if (!attribute) return !node->has_bad_attribute;
  if (!allocate_list(node, source.name, attribute->integers.count, limit, list)) return false;
  FOR_EACH (integer, attribute->integers) list->items[integer_index] = scalar_integer(node->context, TYPE_I64, integer);
  return true;
}

static ExprList as_sizes(Node *node, ListSource source, SizeRange range, ScalarList entries) {
  Arena *scratch = &node->context->scratch;
  if (!entries.items) return (ExprList){0};
  ExprList sizes = {NEW_ARRAY(scratch, Expr *, entries.count), entries.count, entries.count};
  FOR_EACH (entry, entries) {
    const char *name = arena_format(scratch, "%s[%d]", source.name, entry_index);
    sizes.items[entry_index] = size_from_scalar(node->builder, node->evaluator, entry, range, name);
  }
  return sizes;
}

bool node_list_within(Node *node, ListSource source, SizeRange range, int limit, ExprList *list) {
  ScalarList entries;
  if (!read_list(node, source, limit, false, &entries)) return false;
  *list = as_sizes(node, source, range, entries);
  return true;
}

bool node_list(Node *node, ListSource source, int limit, ExprList *list) {
  return node_list_within(node, source, SIZE_SIGNED, limit, list);
}

bool node_constant_list(Node *node, ListSource source, int limit, ExprList *list) {
  ScalarList entries;
  if (!read_list(node, source, limit, true, &entries)) return false;
  *list = as_sizes(node, source, SIZE_SIGNED, entries);
  return true;
}

bool node_scalar_list(Node *node, ListSource source, int limit, ScalarList *list) {
  return read_list(node, source, limit, false, list);
}

bool node_shape(Node *node, ListSource source, Shape *shape) {
  ExprList list;
  if (!node_list_within(node, source, SIZE_NATURAL, MAX_RANK, &list)) return false;
  *shape = (Shape){0};
  FOR_EACH (entry, list) shape->extents[shape->rank++] = entry;
  return list.items || REJECT(node->builder, "expected \"%s\", found none", source.name);
}

bool node_resolve_axes(Node *node, ExprList list, int rank, Axes *axes) {
  *axes = (Axes){.is_given = list.items};
  FOR_EACH (entry, list) {
    int axis;
    if (!expr_is_constant(entry)) {
      return REJECT(node->builder, "expected a constant axis, found %s", describe_extent(node->context, entry));
    }
    if (!node_resolve_axis(node, entry->value, rank, &axis)) return false;
    if (axes->set & axis_bit(axis)) return REJECT(node->builder, "expected distinct axes, found %d twice", axis);
    axes->set |= axis_bit(axis);
    axes->items[axes->count++] = axis;
  }
  return true;
}

bool node_axes(Node *node, ListSource source, int rank, Axes *axes) {
  ExprList list;
  return node_constant_list(node, source, MAX_RANK, &list) && node_resolve_axes(node, list, rank, axes);
}

bool node_attribute_axes(Node *node, int rank, Axes *axes) {
  return node_axes(node, (ListSource){"axes", node->input_count, INT_MAX}, rank, axes);
}
