// How long a program takes and what it uses, by pimsim-nn's model. Times are in nanoseconds, energies in picojoules.
#pragma once

#include "target/pim/program.h"

// At any moment a core does what its oldest unfinished instruction does. Waiting is for another core.
typedef enum { ACTIVITY_MATRIX, ACTIVITY_VECTOR, ACTIVITY_TRANSFER, ACTIVITY_WAITING, ACTIVITY_COUNT } Activity;

enum { TIMELINE_SLICES = 256, NO_LAYER = -1 };

typedef struct {
  float shares[ACTIVITY_COUNT];  // Of the slice. In what is left of 1 the core has finished.
  int layer;                     // The one that it mostly worked on, waiting aside, or NO_LAYER.
} TimeSlice;

typedef struct {
  double times[ACTIVITY_COUNT];
  int64_t local_bytes;                // From its lowest address to its highest.
  TimeSlice slices[TIMELINE_SLICES];  // Equal parts of the period.
} CoreTiming;

typedef struct {
  const char *name;
  double times[ACTIVITY_COUNT];  // Summed over the cores.
  double start, end;             // Of its work, waiting aside, from the start of the period.
} LayerTiming;

// Everything is for one sample. Cores and layers are watched for one period: the whole run of a program that does not
// repeat, and a stretch of the steady state of one that does.
typedef struct {
  double latency;            // Until every core has finished its first round.
  double period;             // Between samples, so the throughput is 1e9 / period. The latency unless it repeats.
  int64_t reported_samples;  // What pimsim-nn counts within the chip's `duration_ms`; 1 unless the program repeats.
  double energy;             // The work of one round, and the static power over one period.
  int64_t instruction_count, pass_count, loaded_bytes, stored_bytes, sent_bytes;
  int64_t local_bytes, global_bytes;  // Peaks: of the fullest core, and of the chip.
  CoreTiming *cores;                  // One for each of the program's.
  LIST(LayerTiming) layers;           // In the order of the program's quantities.
  const int *quantity_layers;         // For each of the program's quantities.
} Timing;

// Takes a program that `pim_verify` accepts. Fails on a deadlock or an access out of range, and leaves the other limits
// to `pim_check`. The result lives in the context's arena.
MUST_USE bool pim_time(Context *context, const PimProgram *program, const Chip *chip, Timing *timing);
