// A warp's accesses to memory, with every check: range, alignment, unwritten bytes and races.
#pragma once

#include "runtime/emulator/machine.h"

typedef struct {
  Warp *warp;
  const Instruction *op;
  Space space;
  LaneMask lanes;
  int bytes;      // In each lane: a power of two up to MAX_ACCESS_BYTES.
  Stamp marks;    // STAMP_STRONG; STAMP_SEVERAL if the whole warp gets the data; STAMP_IN_FLIGHT.
  Row addresses;  // Generic.
} Access;

// Each lane's bytes, low half first.
typedef struct {
  Row halves[2];
} Payload;

// An access at the instruction's first or second address, which is the source of that number.
void access_start(Access *access, Warp *warp, const Instruction *op, int address, Space space, LaneMask lanes,
                  int bytes);
void access_check_alignment(const Access *access);
// Returns the lanes whose bytes were written. Only local memory, which stands in for registers, may be read unwritten.
LaneMask access_read(const Access *access, Payload *payload);
void access_write(const Access *access, const Payload *payload);
// Turns an asynchronous write to shared memory into an ordinary one that the thread has just made.
void access_land(Warp *warp, int lane, uint32_t offset, int bytes);

// Adds the access to the launch's counters.
void access_count(const Access *access);
