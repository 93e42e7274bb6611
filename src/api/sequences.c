#include "api/sequences.h"

#include <string.h>

#include "api/inputs.h"
#include "support/integers.h"

PortKind port_kind(const tegula_port *port) {
  if (port->is_sequence) return port->is_optional ? PORT_OPTIONAL_SEQUENCE : PORT_SEQUENCE;
  return port->is_optional ? PORT_OPTIONAL : PORT_TENSOR;
}

static bool are_tensors(DeclaredPortList ports) {
  FOR_EACH (port, ports) {
    if (port.kind != PORT_TENSOR) return false;
  }
  return true;
}

bool module_has_sequences(const Module *module) {
  return !are_tensors(module->inputs) || !are_tensors(module->outputs);
}

// The further tensors get names that are not UTF-8, so that no model's can clash with them.
static DeclaredPortList flatten_ports(Arena *arena, DeclaredPortList declared, PortList tensors) {
  DeclaredPortList flat = {0};
  FOR_EACH (port, declared) {
    for (int part = 0; part < port_tensor_count(port.kind); part++) {
      const char *name = part ? arena_format(arena, "\xff%d", flat.count) : port.name;
      ElementType type = tensors.items[flat.count].value->type;
      DeclaredPort tensor = {.name = name, .kind = part ? PORT_TENSOR : port.kind, .type = type, .rank = -1};
      LIST_PUSH(arena, &flat, port.kind == PORT_TENSOR ? port : tensor);
    }
  }
  return flat;
}

void module_flatten_ports(Arena *arena, Module *module) {
  module->inputs = flatten_ports(arena, module->inputs, module->function->inputs);
  module->outputs = flatten_ports(arena, module->outputs, module->function->outputs);
}

static tegula_tensor allocate_tensor(Arena *arena, tegula_tensor tensor) {
  tensor.bytes = dense_bytes(&tensor);
  tensor.data = arena_allocate(arena, tensor.bytes, 1);
  return tensor;
}

void sequence_flatten(Arena *arena, const tegula_port *port, bool is_absent, TensorList members, TensorList *flat) {
  int64_t width = max_of(port->rank, 0), total = 0;
  FOR_EACH (member, members) {
    width = max_of(width, member.rank);
    total += (int64_t)(dense_bytes(&member) / tegula_type_bytes(port->type));
  }
  tegula_tensor elements = allocate_tensor(arena, (tegula_tensor){.type = port->type, .rank = 1, .dims = {total}});
  tegula_tensor table =
      allocate_tensor(arena, (tegula_tensor){.type = TEGULA_I64, .rank = 2, .dims = {members.count, width}});
  char *next = elements.data;
  int64_t *extent = table.data;
  FOR_EACH (member, members) {
    if (dense_bytes(&member)) next = mempcpy(next, member.data, dense_bytes(&member));
    for (int i = 0; i < width; i++) *extent++ = i < member.rank ? member.dims[i] : -1;
  }
  LIST_PUSH(arena, flat, elements);
  LIST_PUSH(arena, flat, table);
  if (port_kind(port) != PORT_OPTIONAL_SEQUENCE) return;
  tegula_tensor is_present = allocate_tensor(arena, (tegula_tensor){.type = TEGULA_BOOL});
  *(bool *)is_present.data = !is_absent;
  LIST_PUSH(arena, flat, is_present);
}

TensorList sequence_members(Arena *arena, PortKind kind, const tegula_tensor *flat, bool *is_absent) {
  const tegula_tensor *elements = &flat[0], *table = &flat[1];
  TensorList members = {0};
  char *next = elements->data;
  for (int64_t row = 0, width = table->dims[1]; row < table->dims[0]; row++) {
    const int64_t *extents = (const int64_t *)table->data + row * width;
    tegula_tensor member = {.type = elements->type, .data = next};
    for (; member.rank < width && extents[member.rank] >= 0; member.rank++)
      member.dims[member.rank] = extents[member.rank];
    member.bytes = dense_bytes(&member);
    next += member.bytes;
    LIST_PUSH(arena, &members, member);
  }
  *is_absent = kind == PORT_OPTIONAL_SEQUENCE ? !*(const bool *)flat[2].data : kind == PORT_OPTIONAL && !members.count;
  return members;
}

static size_t aligned_bytes(size_t bytes) { return (size_t)round_up((int64_t)bytes, BUFFER_ALIGNMENT); }

// Gives `value` the memory of `output`, or fresh memory.
static bool find_room(tegula_tensor *value, const tegula_tensor *output, Failure *failure) {
  if (!check_output_room(output, value->bytes, failure)) return false;
  value->name = output->name;
  value->data = output->data ? output->data : tensor_allocate(value->bytes);
  return value->data || failure_out_of_memory(failure, value->bytes, "an output");
}

static bool store_tensor(tegula_tensor tensor, tegula_tensor *output, Failure *failure) {
  const void *elements = tensor.data;
  if (!find_room(&tensor, output, failure)) return false;
  if (tensor.bytes) memcpy(tensor.data, elements, tensor.bytes);
  *output = tensor;
  return true;
}

// One block holds the tensors, and then the elements of each.
static bool store_sequence(TensorList members, tegula_tensor *output, Failure *failure) {
  size_t offset = aligned_bytes(members.count * sizeof(tegula_tensor));
  tegula_tensor sequence = {.type = TEGULA_SEQUENCE, .rank = 1, .dims = {members.count}, .bytes = offset};
  FOR_EACH (member, members) sequence.bytes += aligned_bytes(member.bytes);
  if (!find_room(&sequence, output, failure)) return false;
  char *block = sequence.data;
  FOR_EACH (member, members) {
    if (member.bytes) memcpy(block + offset, member.data, member.bytes);
    member.data = block + offset;
    memcpy(block + member_index * sizeof(tegula_tensor), &member, sizeof(tegula_tensor));
    offset += aligned_bytes(member.bytes);
  }
  *output = sequence;
  return true;
}

bool value_store(PortKind kind, bool is_absent, TensorList members, tegula_tensor *output, Failure *failure) {
  if (is_absent) {
    *output = (tegula_tensor){.name = output->name, .type = TEGULA_NONE, .data = output->data, .bytes = 0};
    return true;
  }
  if (kind == PORT_TENSOR || kind == PORT_OPTIONAL) return store_tensor(members.items[0], output, failure);
  return store_sequence(members, output, failure);
}
