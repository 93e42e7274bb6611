#include "runtime/device_graphs.h"

#include <stdlib.h>
#include <string.h>

#include "support/map.h"

// Fewer are submitted as quickly one by one.
enum { LEAST_RECORDED_COMMANDS = 3 };

static size_t command_bytes(CommandList list) { return list.command_count * sizeof(DeviceCommand); }
static size_t parameter_bytes(CommandList list) { return list.parameter_count * sizeof(uint64_t); }

static uint64_t hash_words(uint64_t hash, const void *words, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    uint64_t word;
    memcpy(&word, (const char *)words + at, sizeof(word));
    hash = hash_combine(hash, word);
  }
  return hash;
}

static bool are_equal(CommandList a, CommandList b) {
  return a.command_count == b.command_count && a.parameter_count == b.parameter_count &&
         !memcmp(a.commands, b.commands, command_bytes(a)) && !memcmp(a.parameters, b.parameters, parameter_bytes(a));
}

static void forget(KeptGraph *entry, Device *device) {
  if (entry->graph) device->methods->graph_destroy(device, entry->graph);
  free(entry->recorded.commands);
  *entry = (KeptGraph){0};
}

// Whether the list has an entry. Either way the first is then its own.
static bool bring_to_front(Graphs *graphs, Device *device, CommandList list) {
  uint64_t hash = hash_words(hash_words(1, list.commands, command_bytes(list)), list.parameters, parameter_bytes(list));
  KeptGraph *entries = graphs->entries;
  int place = 0;
  while (place < KEPT_GRAPHS - 1 && entries[place].hash != hash) place++;
  KeptGraph entry = entries[place];
  bool is_known = entry.hash == hash && (!entry.graph || are_equal(entry.recorded, list));
  if (!is_known) forget(&entry, device);
  entry.hash = hash;
  memmove(entries + 1, entries, place * sizeof(KeptGraph));
  entries[0] = entry;
  return is_known;
}

static bool record(KeptGraph *entry, Device *device, DeviceStream *stream, CommandList list, Failure *failure) {
  DeviceCommand *copy = malloc(command_bytes(list) + parameter_bytes(list));
  if (!copy) return failure_out_of_memory(failure, 0, "a graph");
  entry->recorded = list;
  entry->recorded.commands = memcpy(copy, list.commands, command_bytes(list));
  entry->recorded.parameters = memcpy(copy + list.command_count, list.parameters, parameter_bytes(list));
  entry->graph = device->methods->record(device, stream, list.commands, list.command_count, failure);
  if (!entry->graph) forget(entry, device);
  return entry->graph;
}

bool graphs_submit(Graphs *graphs, Device *device, DeviceStream *stream, CommandList list, Failure *failure) {
  if (device->methods->record && list.command_count >= LEAST_RECORDED_COMMANDS &&
      bring_to_front(graphs, device, list)) {
    KeptGraph *entry = &graphs->entries[0];
    return (entry->graph || record(entry, device, stream, list, failure)) &&
           device->methods->replay(device, stream, entry->graph, failure);
  }
  for (int i = 0; i < list.command_count; i++) {
    if (!device->methods->submit(device, stream, &list.commands[i], NULL, failure)) return false;
  }
  return true;
}

void graphs_forget(Graphs *graphs, Device *device) {
  for (int i = 0; i < KEPT_GRAPHS; i++) forget(&graphs->entries[i], device);
}
