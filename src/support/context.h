// What one compilation shares: memory, interned nodes and diagnostics. Used by one thread at a time.
//
//   Context context = {0};
//   jmp_buf on_exhaustion;
//   context_unwind_to(&context, &on_exhaustion);
//   if (setjmp(on_exhaustion)) ... out of memory ... else ... work ...
//   context_release(&context);
#pragma once

#include <stdbool.h>

#include "support/arena.h"
#include "support/list.h"
#include "support/map.h"

// Where an op came from: a node of a graph, a place in a text file, or (`first` and `second`) two joined places.
typedef struct Location {
  const char *node, *operation;
  const char *file;
  int line, column;
  const char *text, *text_end;  // Optional: the start of that line in the file's text, and the end of the file.
  const char *attributes;       // Optional: the discardable ones of an MLIR op, as the text between `{` and `}`.
  const struct Location *first, *second;
} Location;

typedef LIST(const Location *) LocationList;

typedef struct {
  void (*release)(void *resource);
  void *resource;
} Cleanup;

typedef LIST(Cleanup) CleanupList;

enum { RECENT_CONSTANT_COUNT = 64 };

typedef struct {
  Arena lasting;  // Lives as long as the context.
  Arena arena;    // Likewise, unless the context is reset.
  Arena scratch;  // Released after each pass.
  Map exprs, scalars, proofs;
  struct Expr *recent_constants[RECENT_CONSTANT_COUNT];  // Most look-ups in `exprs` are for these.
  int next_id;
  CleanupList cleanups, lasting_cleanups;
  const char *error;  // Every error so far, each starting a line; NULL if there was none.
} Context;

void context_unwind_to(Context *context, jmp_buf *on_exhaustion);
// Has `context_release` release a resource from outside the arenas, last first. `release` also runs if this unwinds.
void context_defer(Context *context, void (*release)(void *resource), void *resource);
// The same for a resource that outlives a reset.
void context_defer_lasting(Context *context, void (*release)(void *resource), void *resource);
// Releases all but what is lasting, which includes mapped files. The context stays usable.
void context_reset(Context *context);
void context_release(Context *context);

// Records "PLACE: MESSAGE", or just the message when `location` is NULL. A location with text adds two indented lines,
// which show the place. Always returns false.
bool error_at(Context *context, const Location *location, const char *format, ...) PRINTF_LIKE(3, 4);

// Either may be NULL.
const Location *location_join(Context *context, const Location *first, const Location *second);
// The distinct places that were joined into `location`, in order.
LocationList location_parts(Arena *arena, const Location *location);
// `node "name" (Conv)` or `file:line:column`; a joined location gives its first place.
const char *location_describe(Arena *arena, const Location *location);
