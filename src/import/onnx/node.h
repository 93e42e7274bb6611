// One node while it is imported, and the reading of its attributes and of the inputs that give sizes and axes.
// Errors are reported at the node. An attribute that nothing asks for is an error too: it would have changed the
// result.
#pragma once

#include "import/onnx/tensor.h"
#include "ops/check.h"
#include "ops/reduction.h"
#include "ops/sizes.h"

typedef struct Scope Scope;

typedef struct {
  Context *context;
  Builder *builder;
  SymbolicEvaluator *evaluator;
  TensorReader *tensors;
  Scope *scope;
  const NodeProto *proto;
  int opset;
  int variant;  // From the operator's row.
  // There is room for all that the operator can have. An absent input is NULL.
  int input_count, output_count;
  Value **inputs, **outputs;
  bool *attributes_used;
  bool has_bad_attribute;
} Node;

bool node_wants_output(const Node *node, int index);

// An attribute of another type is reported, and then looks absent: the node fails once its importer returns.
const AttributeProto *node_attribute(Node *node, const char *name, AttributeType type);
// Reports an absent attribute as well.
const AttributeProto *node_required_attribute(Node *node, const char *name, AttributeType type);
int64_t node_integer(Node *node, const char *name, int64_t fallback);
double node_float(Node *node, const char *name, double fallback);
// The place of a string attribute among the NULL-terminated `choices`, whose first is the default.
int node_choice(Node *node, const char *name, const char *const *choices);
// Leaves `type` as it is if the attribute is absent or UNDEFINED.
MUST_USE bool node_element_type(Node *node, const char *name, ElementType *type);
MUST_USE bool node_check_attributes(Node *node);

// Counts a negative axis from the end of `rank` dimensions.
MUST_USE bool node_resolve_axis(Node *node, int64_t given, int rank, int *axis);
// The attribute "axis", as a dimension of input 0.
MUST_USE bool node_axis(Node *node, int64_t fallback, int *axis);
MUST_USE bool node_check_rank(Node *node, int input, int least, int most);
MUST_USE bool node_check_floats(Node *node, int input);

MUST_USE bool check_one_element(Builder *builder, const char *subject, const Value *value);
// The one element of an input, as a read. An input of symbolic shape is replaced by one of rank 0.
Scalar *node_scalar(Node *node, int input, const char *subject);
// The same, without reads if it follows from constants and sizes.
Scalar *node_known_scalar(Node *node, int input, const char *subject);
// The one element of an input of integers, as a size.
Expr *node_size(Node *node, int input, SizeRange range, const char *subject);

// What must be known at compile time. If it comes from the model's inputs, the model is specialised on them, which
// costs a compilation for each value: these then fail at first, and succeed when the model is imported for a run.

// A SCALAR_CONSTANT for the element at row-major `offset` of a tensor of static shape, or NULL.
Scalar *node_constant_element(Node *node, Value *value, int64_t offset, const char *subject);
// The same for the one element of an input.
Scalar *node_constant_scalar(Node *node, int input, const char *subject);
// A constant expression for `size`, or NULL.
Expr *node_constant_size(Node *node, Expr *size, const char *subject);
// An input of signed integers, with its last extent as a constant.
Value *node_index_tuples(Node *node, int input);
// Whether a condition on sizes holds.
MUST_USE bool node_decide(Node *node, Expr *condition, const char *subject, bool *holds);
// Whether the node may rely on a condition on sizes that nearly always holds. It never fails: if a run breaks the
// condition, the model is imported again and this gives false.
bool node_assume(Node *node, Expr *condition);

// Where a list of integers is: in the attribute `name` before opset `since`, and in `input` from then on.
typedef struct {
  const char *name;
  int input, since;
} ListSource;

// At most `limit` integers, as sizes. `items` is NULL if the list is absent. A symbolic length is specialised on.
MUST_USE bool node_list(Node *node, ListSource source, int limit, ExprList *list);
MUST_USE bool node_list_within(Node *node, ListSource source, SizeRange range, int limit, ExprList *list);
// The same as constants.
MUST_USE bool node_constant_list(Node *node, ListSource source, int limit, ExprList *list);
// The same as i64 scalars, which bind no symbols.
MUST_USE bool node_scalar_list(Node *node, ListSource source, int limit, ScalarList *list);
// A list that must be there, with one entry for each dimension of a shape. A negative one from data fails the run.
MUST_USE bool node_shape(Node *node, ListSource source, Shape *shape);

typedef struct {
  bool is_given;
  int count, items[MAX_RANK];
  AxisSet set;
} Axes;

// Distinct dimensions of a tensor of `rank`.
MUST_USE bool node_resolve_axes(Node *node, ExprList list, int rank, Axes *axes);
MUST_USE bool node_axes(Node *node, ListSource source, int rank, Axes *axes);
// The attribute "axes", of an operator that never takes them as an input.
MUST_USE bool node_attribute_axes(Node *node, int rank, Axes *axes);
