#include "runtime/device_ports.h"

#include <stdlib.h>
#include <string.h>

#include "support/integers.h"
#include "support/map.h"

enum {
  KERNEL_ALIGNMENT = 16,
  // Copying less costs about as much as a launch, and so less than a run without its graph.
  LEAST_UNCOPIED_BYTES = 4 << 20,
  RUNS_TO_EARN_A_GRAPH = 8,
};

static int port_count(const Plan *plan) { return plan->signature.input_count + plan->signature.output_count; }
static bool is_input(const Ports *ports, int number) { return number < ports->plan->signature.input_count; }

Ports *ports_create(const Plan *plan) {
  Ports *ports = calloc(1, sizeof(Ports) + port_count(plan) * (sizeof(char *) + sizeof(PortRoute)));
  if (!ports) return NULL;
  ports->plan = plan;
  ports->tensors = (char **)(ports + 1);
  ports->routes = (PortRoute *)(ports->tensors + port_count(plan));
  return ports;
}

void ports_destroy(Ports *ports, Queue *queue) {
  if (!ports) return;
  queue_free(queue, &ports->places);
  queue_unpin(queue, &ports->pinned);
  free(ports);
}

static bool choose_route(Ports *ports, int number, const int64_t *slots, char **region, Failure *failure) {
  const Signature *signature = &ports->plan->signature;
  const SignaturePort *port =
      is_input(ports, number) ? &signature->inputs[number] : &signature->outputs[number - signature->input_count];
  char *tensor = ports->tensors[number];
  PortRoute *route = &ports->routes[number];
  *route = (PortRoute){.route = ROUTE_NONE};
  if (port->is_late) return true;
  *region = NULL;
  route->bytes = (size_t)slots[port->bytes];
  if (!tensor || (port->cache ? is_input(ports, number) : !route->bytes)) return true;
  bool is_on_device;
  if (!device_locate(ports->plan->device, tensor, &is_on_device, failure)) return false;
  if (!is_on_device) {
    route->route = is_input(ports, number) ? ROUTE_UPLOADED : ROUTE_DOWNLOADED;
  } else if ((uintptr_t)tensor % KERNEL_ALIGNMENT || (!port->cache && route->bytes < LEAST_UNCOPIED_BYTES)) {
    route->route = ROUTE_COPIED;
  } else {
    *region = tensor;
  }
  return true;
}

static bool keeps_coming(Ports *ports, uint64_t hash) {
  int place = 0;
  while (place < REMEMBERED_SETS - 1 && ports->recent[place].hash != hash) place++;
  int earlier = ports->recent[place].hash == hash ? ports->recent[place].run_count : 0;
  memmove(ports->recent + 1, ports->recent, place * sizeof(TensorSet));
  ports->recent[0] = (TensorSet){hash, earlier + (earlier < RUNS_TO_EARN_A_GRAPH)};
  return earlier == RUNS_TO_EARN_A_GRAPH;
}

static bool need_not_be_copied(const Ports *ports, int number) {
  return ports->routes[number].route == ROUTE_COPIED && !((uintptr_t)ports->tensors[number] % KERNEL_ALIGNMENT);
}

static void spare_copies(Ports *ports, char **regions) {
  uint64_t hash = 0;
  for (int i = 0; i < port_count(ports->plan); i++) {
    if (need_not_be_copied(ports, i)) hash = hash_combine(hash, (uintptr_t)ports->tensors[i]);
  }
  if (!hash || !keeps_coming(ports, hash)) return;
  for (int i = 0; i < port_count(ports->plan); i++) {
    if (!need_not_be_copied(ports, i)) continue;
    ports->routes[i].route = ROUTE_NONE;
    regions[i] = ports->tensors[i];
  }
}

static void lay_out(Ports *ports) {
  size_t end = 0;
  for (Route route = 0; route < ROUTE_NONE; route++) {
    for (PortRoute *port = ports->routes; port < ports->routes + port_count(ports->plan); port++) {
      if (port->route != route) continue;
      port->offset_bytes = (size_t)round_up((int64_t)end, DEVICE_ALIGNMENT);
      end = port->offset_bytes + port->bytes;
    }
    ports->ends_bytes[route] = end;
  }
}

// Sizes that creep up would otherwise cost an allocation, and every graph, on each run.
static size_t generously(Pages present, size_t bytes) {
  return (size_t)max_of((int64_t)bytes, (int64_t)(present.bytes + present.bytes / 4));
}

static bool reserve(Ports *ports, Queue *queue, Failure *failure) {
  size_t bytes = ports->ends_bytes[ROUTE_COPIED], pinned_bytes = ports->ends_bytes[ROUTE_DOWNLOADED];
  if (bytes > ports->places.bytes) {
    bytes = generously(ports->places, bytes);
    queue_free(queue, &ports->places);
    if (!queue_allocate(queue, &ports->places, bytes, "inputs and outputs", failure)) return false;
  }
  if (pinned_bytes <= ports->pinned.bytes) return true;
  pinned_bytes = generously(ports->pinned, pinned_bytes);
  queue_unpin(queue, &ports->pinned);
  return queue_pin(queue, &ports->pinned, pinned_bytes, "inputs and outputs", failure);
}

bool ports_place(Ports *ports, Queue *queue, const int64_t *slots, char **regions, Failure *failure) {
  for (int i = 0; i < port_count(ports->plan); i++) {
    if (!choose_route(ports, i, slots, &regions[i], failure)) return false;
  }
  spare_copies(ports, regions);
  lay_out(ports);
  if (!reserve(ports, queue, failure)) return false;
  for (int i = 0; i < port_count(ports->plan); i++) {
    const PortRoute *port = &ports->routes[i];
    if (port->route != ROUTE_NONE && port->bytes) regions[i] = ports->places.start + port->offset_bytes;
  }
  return true;
}

bool ports_send(const Ports *ports, Queue *queue, Failure *failure) {
  for (int i = 0; is_input(ports, i); i++) {
    PortRoute port = ports->routes[i];
    if (port.route == ROUTE_UPLOADED) memcpy(ports->pinned.start + port.offset_bytes, ports->tensors[i], port.bytes);
    if (port.route != ROUTE_COPIED) continue;
    DeviceCopy copy = plain_copy(ports->places.start + port.offset_bytes, ports->tensors[i], port.bytes);
    if (!queue_copy(queue, COMMAND_COPY, copy, failure)) return false;
  }
  return queue_transfer(queue, COMMAND_UPLOAD, ports->places.start, ports->pinned.start,
                        ports->ends_bytes[ROUTE_UPLOADED], failure);
}

bool ports_fetch(const Ports *ports, Queue *queue, Failure *failure) {
  size_t start = (size_t)round_up((int64_t)ports->ends_bytes[ROUTE_UPLOADED], DEVICE_ALIGNMENT);
  size_t end = ports->ends_bytes[ROUTE_DOWNLOADED];
  if (end > start && !queue_transfer(queue, COMMAND_DOWNLOAD, ports->pinned.start + start, ports->places.start + start,
                                     end - start, failure))
    return false;
  for (int i = ports->plan->signature.input_count; i < port_count(ports->plan); i++) {
    PortRoute port = ports->routes[i];
    if (port.route != ROUTE_COPIED || !port.bytes) continue;
    DeviceCopy copy = plain_copy(ports->tensors[i], ports->places.start + port.offset_bytes, port.bytes);
    if (!queue_copy(queue, COMMAND_COPY, copy, failure)) return false;
  }
  return true;
}

void ports_deliver(const Ports *ports) {
  for (int i = 0; i < port_count(ports->plan); i++) {
    PortRoute port = ports->routes[i];
    if (port.route == ROUTE_DOWNLOADED && port.bytes)
      memcpy(ports->tensors[i], ports->pinned.start + port.offset_bytes, port.bytes);
  }
}
