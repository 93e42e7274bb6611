#include "target/pim/simulate/agenda.h"

#include <stdbool.h>

#include "target/pim/heap.h"

static bool is_before(Appointment a, Appointment b) { return a.time != b.time ? a.time < b.time : a.serial < b.serial; }

void agenda_add(Agenda *agenda, double time, int action, int core, int item) {
  HEAP_PUSH(agenda->arena, &agenda->heap, is_before, (Appointment){time, agenda->next_serial++, action, core, item});
}

Appointment agenda_take(Agenda *agenda) {
  Appointment first = agenda->heap.items[0];
  HEAP_REMOVE_FIRST(&agenda->heap, is_before);
  return first;
}
