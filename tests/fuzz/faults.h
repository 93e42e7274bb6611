// Makes one of tegula's own requests for memory fail. The linker sends them here, and those of its libraries are left
// alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  FROM_SYSTEM,  // The C library's blocks, and mappings.
  FROM_ARENAS,  // Each could be the one that needs a new block, in another model.
} Requests;

// Has request `number` from now on fail, counting from 0.
void faults_arm(Requests requests, int64_t number);
// Returns whether it came.
bool faults_disarm(void);
// What tegula has mapped and not unmapped, which no sanitizer checks.
int64_t faults_mapped_pages(void);
