#include "import/onnx/containers.h"

typedef struct {
  Value handle;  // First, so that its address is the container's.
  PortKind kind;
  Sequence *sequence;
  Value *is_present;
  // An input of the model is its tensors, and has no `sequence` until one is asked for.
  const DeclaredPort *port;
  Value *elements, *shapes;
  Builder home;
} Container;

static Container *container_of(const Value *value) { return value->type == TYPE_COUNT ? (Container *)value : NULL; }

PortKind container_kind(const Value *value) { return container_of(value) ? container_of(value)->kind : PORT_TENSOR; }

const char *container_describe(PortKind kind) {
  return (const char *[]){"a tensor", "a sequence", "an optional tensor", "an optional sequence"}[kind];
}

static bool is_optional(PortKind kind) { return kind == PORT_OPTIONAL || kind == PORT_OPTIONAL_SEQUENCE; }

static PortKind as_optional(PortKind kind) {
  return kind == PORT_TENSOR || kind == PORT_OPTIONAL ? PORT_OPTIONAL : PORT_OPTIONAL_SEQUENCE;
}

static Value *store(Context *context, Container container) {
  container.handle.type = TYPE_COUNT;
  return &COPY_ARRAY(&context->arena, Container, &container, 1)->handle;
}

Value *container_create(Context *context, PortKind kind, Sequence *sequence, Value *is_present) {
  return sequence ? store(context, (Container){.kind = kind, .sequence = sequence, .is_present = is_present}) : NULL;
}

Value *container_from_port(const Builder *builder, const DeclaredPort *port, Value *const *tensors) {
  if (port->kind == PORT_TENSOR) return tensors[0];
  return store(builder->context, (Container){.kind = port->kind,
                                             .is_present = port->kind == PORT_OPTIONAL_SEQUENCE ? tensors[2] : NULL,
                                             .port = port,
                                             .elements = tensors[0],
                                             .shapes = tensors[1],
                                             .home = *builder});
}

// An optional tensor must have the fixed sizes that it declares, like any other.
static void fix_declared_sizes(Container *input, SequenceForm *form) {
  Context *context = input->home.context;
  Shape rows = {1, {input->shapes->shape.extents[0]}};
  for (int i = 0; i < input->port->rank; i++) {
    int64_t size = input->port->extents[i].size;
    if (size < 0) continue;
    form->shape.extents[i] = expr_constant(context, size);
    Scalar *found =
        scalar_read(context, input->shapes, (Expr *[]){shape_variables(context, &rows)[0], expr_constant(context, i)});
    check_elements(&input->home, &rows,
                   scalar_binary(context, SCALAR_EQUAL, found, scalar_integer(context, TYPE_I64, size)),
                   "expected the declared size in dimension %d, found another", i);
  }
}

Sequence *container_sequence(Node *node, Value *container) {
  Container *input = container_of(container);
  if (input->sequence) return input->sequence;
  Expr *rank = node_constant_size(node, input->shapes->shape.extents[1], "the rank of a sequence's tensors");
  if (!rank || !check_rank(node->builder, rank->value)) return NULL;
  SequenceForm form = {
      .type = input->elements->type, .has_mixed_ranks = input->port->rank < 0, .shape = {.rank = (int)rank->value}};
  if (input->kind == PORT_OPTIONAL) fix_declared_sizes(input, &form);
  return input->sequence = sequence_from_port(&input->home, &form, input->elements, input->shapes);
}

Expr *container_length(const Value *container) {
  const Container *held = container_of(container);
  return held->port ? held->shapes->shape.extents[0] : held->sequence->count;
}

Value *container_adopt(const Builder *builder, Value *value) {
  const Container *container = container_of(value);
  if (!container || container->port) return value;
  Sequence *sequence = COPY_ARRAY(&builder->context->arena, Sequence, container->sequence, 1);
  sequence->home = *builder;
  return container_create(builder->context, container->kind, sequence, container->is_present);
}

static Value *build_truth(Builder *builder, Expr *condition) {
  return build_map(builder, &(Shape){0}, scalar_truth(builder->context, condition));
}

Value *optional_is_present(Builder *builder, Value *value) {
  Context *context = builder->context;
  PortKind kind = container_kind(value);
  if (kind == PORT_OPTIONAL_SEQUENCE) return container_of(value)->is_present;
  return build_truth(
      builder, kind == PORT_OPTIONAL ? expr_offset(context, container_length(value), -1) : expr_constant(context, 0));
}

Value *optional_wrap(Builder *builder, Value *value) {
  PortKind kind = container_kind(value);
  if (is_optional(kind)) return value;
  if (kind == PORT_TENSOR)
    return container_create(builder->context, PORT_OPTIONAL, sequence_of_list(builder, value->type, 1, &value), NULL);
  Container wrapped = *container_of(value);
  wrapped.kind = PORT_OPTIONAL_SEQUENCE;
  wrapped.is_present = optional_is_present(builder, value);
  return store(builder->context, wrapped);
}

Value *optional_unwrap(Node *node, Builder *builder, Value *value) {
  static const char *const message = "expected an optional with an element, found an empty one";
  Context *context = builder->context;
  if (!is_optional(container_kind(value))) return value;
  Sequence *sequence = container_sequence(node, value);
  if (!sequence) return NULL;
  if (container_kind(value) == PORT_OPTIONAL) {
    return build_require(builder, expr_offset(context, sequence->count, -1), message)
               ? sequence_at(builder, node->evaluator, sequence, expr_constant(context, 0))
               : NULL;
  }
  build_check(builder, container_of(value)->is_present, message);
  return container_create(context, PORT_SEQUENCE, sequence, NULL);
}

// Keeps the file's names for the extents that are not fixed.
static void declare_shape(DeclaredPort *port, ElementType type, const Shape *shape) {
  for (int i = 0; i < shape->rank; i++) {
    const Expr *extent = shape->extents[i];
    const char *name = port->rank == shape->rank ? port->extents[i].name : NULL;
    port->extents[i] =
        extent && expr_is_constant(extent) ? (DeclaredExtent){.size = extent->value} : (DeclaredExtent){-1, name};
  }
  port->type = type;
  port->rank = shape->rank;
}

void container_add_output(Builder *builder, Value *value, DeclaredPort *port) {
  Context *context = builder->context;
  const Container *container = container_of(value);
  port->kind = container_kind(value);
  if (!container) {
    declare_shape(port, value->type, &value->shape);
    function_add_output(context, builder->function, port->name, value);
    return;
  }
  Value *elements = container->elements, *shapes = container->shapes;
  if (!container->port) sequence_to_port(builder, container->sequence, &elements, &shapes);
  SequenceForm form = container->port ? (SequenceForm){.has_mixed_ranks = container->port->rank < 0,
                                                       .shape = {.rank = container->port->rank}}
                                      : sequence_form(context, container->sequence);
  declare_shape(port, elements->type, &form.shape);
  if (form.is_empty || form.has_mixed_ranks) port->rank = -1;
  function_add_output(context, builder->function, port->name, elements);
  function_add_output(context, builder->function, arena_format(&context->arena, "%s.shapes", port->name), shapes);
  if (container->is_present)
    function_add_output(context, builder->function, arena_format(&context->arena, "%s.present", port->name),
                        container->is_present);
}

bool carried_form_of(Node *node, Value *value, CarriedForm *form) {
  form->kind = container_kind(value);
  if (form->kind == PORT_TENSOR) {
    form->sequence = (SequenceForm){.type = value->type, .shape = value->shape};
    return true;
  }
  const Sequence *sequence = container_sequence(node, value);
  if (sequence) form->sequence = sequence_form(node->context, sequence);
  return sequence;
}

bool carried_form_include(Node *node, CarriedForm *form, Value *value, int first_local, bool *is_widened) {
  CarriedForm other;
  if (!carried_form_of(node, value, &other)) return false;
  if (as_optional(form->kind) != as_optional(other.kind))
    return REJECT(node->builder, "expected %s each time, found %s too", container_describe(form->kind),
                  container_describe(other.kind));
  ElementType type = form->sequence.type;
  if (type != other.sequence.type && type != TYPE_COUNT && other.sequence.type != TYPE_COUNT) {
    return REJECT(node->builder, "expected %s of %s each time, found %s too", container_describe(form->kind),
                  type_info[type].spelling, type_info[other.sequence.type].spelling);
  }
  if (is_optional(other.kind) && !is_optional(form->kind)) {
    form->kind = other.kind;
    *is_widened = true;
  }
  bool differs = sequence_form_include(node->context, &form->sequence, &other.sequence, first_local);
  *is_widened |= differs && form->kind != PORT_TENSOR;
  return true;
}

void carried_flatten(Builder *builder, const CarriedForm *form, Value *value, ValueList *tensors) {
  Arena *arena = &builder->context->arena;
  if (form->kind == PORT_TENSOR) {
    LIST_PUSH(arena, tensors, value);
    return;
  }
  const Container *container = container_of(is_optional(form->kind) ? optional_wrap(builder, value) : value);
  PackedSequence packed = sequence_pack_as(builder, container->sequence, &form->sequence);
  LIST_PUSH(arena, tensors, packed.elements);
  LIST_PUSH(arena, tensors, packed.table);
  if (container->is_present) LIST_PUSH(arena, tensors, container->is_present);
}

static Value *take(Value ***tensors) { return *(*tensors)++; }

Value *carried_restore(const Builder *builder, const CarriedForm *form, Value ***tensors) {
  if (form->kind == PORT_TENSOR) return take(tensors);
  PackedSequence packed = {.form = form->sequence};
  packed.elements = take(tensors);
  packed.table = take(tensors);
  Sequence *sequence = sequence_of_packed(builder, packed);
  return container_create(builder->context, form->kind, sequence,
                          form->kind == PORT_OPTIONAL_SEQUENCE ? take(tensors) : NULL);
}
