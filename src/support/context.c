#include "support/context.h"

#include "support/text.h"

enum { EXCERPT_BYTES_BEFORE = 80, EXCERPT_BYTES_AFTER = 60 };

void context_unwind_to(Context *context, jmp_buf *on_exhaustion) {
  context->lasting.on_exhaustion = context->arena.on_exhaustion = context->scratch.on_exhaustion = on_exhaustion;
}

static void add_cleanup(Arena *arena, CleanupList *cleanups, Cleanup cleanup) {
  jmp_buf on_exhaustion, *outer = arena->on_exhaustion;
  arena->on_exhaustion = &on_exhaustion;
  if (setjmp(on_exhaustion)) {
    arena->on_exhaustion = outer;
    cleanup.release(cleanup.resource);
    longjmp(*outer, 1);
  }
  LIST_PUSH(arena, cleanups, cleanup);
  arena->on_exhaustion = outer;
}

void context_defer(Context *context, void (*release)(void *resource), void *resource) {
  add_cleanup(&context->arena, &context->cleanups, (Cleanup){release, resource});
}

void context_defer_lasting(Context *context, void (*release)(void *resource), void *resource) {
  add_cleanup(&context->lasting, &context->lasting_cleanups, (Cleanup){release, resource});
}

static void run_cleanups(CleanupList cleanups) {
  for (int i = cleanups.count; i-- > 0;) cleanups.items[i].release(cleanups.items[i].resource);
}

void context_reset(Context *context) {
  run_cleanups(context->cleanups);
  arena_release(&context->scratch);
  arena_release(&context->arena);
  *context =
      (Context){context->lasting, context->arena, context->scratch, .lasting_cleanups = context->lasting_cleanups};
}

void context_release(Context *context) {
  context_reset(context);
  run_cleanups(context->lasting_cleanups);
  arena_release(&context->lasting);
  *context = (Context){0};
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }

// The location's line over a caret. A line can hold a whole tensor, so only the part near the place is read.
static const char *excerpt(Arena *arena, const Location *location) {
  while (location->first) location = location->first;
  if (!location->text) return "";
  const char *place = location->text + location->column - 1;
  const char *next = location->column > EXCERPT_BYTES_BEFORE ? place - EXCERPT_BYTES_BEFORE : location->text;
  while (next < place && continues_character(*next)) next++;
  Text shown = {.arena = arena};
  text_print(&shown, "%s", next > location->text ? "..." : "");
  int indent = (int)shown.length;
  for (; next < location->text_end && *next != '\n' && (next < place || *next != '\r'); next++) {
    if (next - place >= EXCERPT_BYTES_AFTER + (continues_character(*next) ? 3 : 0)) {
      text_print(&shown, "...");
      break;
    }
    text_append(&shown, (unsigned char)*next < ' ' || *next == 0x7F ? " " : next, 1);
    indent += next < place && !continues_character(*next);
  }
  return arena_format(arena, "\n  %s\n  %*s^", text_string(&shown), indent, "");
}

bool error_at(Context *context, const Location *location, const char *format, ...) {
  Arena *arena = &context->arena;
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(arena, format, arguments);
  va_end(arguments);
  if (location) {
    message = arena_format(arena, "%s: %s%s", location_describe(arena, location), message, excerpt(arena, location));
  }
  context->error = context->error ? arena_format(arena, "%s\n%s", context->error, message) : message;
  return false;
}

const Location *location_join(Context *context, const Location *first, const Location *second) {
  if (!first || first == second) return second;
  if (!second) return first;
  Location *joined = NEW(&context->arena, Location);
  *joined = (Location){.first = first, .second = second};
  return joined;
}

LocationList location_parts(Arena *arena, const Location *location) {
  LocationList parts = {0}, pending = {0};
  Map seen = {0};
  if (location) LIST_PUSH(arena, &pending, location);
  while (pending.count) {
    const Location *next = pending.items[--pending.count];
    if (map_get(&seen, next)) continue;
    map_put(arena, &seen, next, &seen);
    if (next->first) {
      LIST_PUSH(arena, &pending, next->second);
      LIST_PUSH(arena, &pending, next->first);
    } else {
      LIST_PUSH(arena, &parts, next);
    }
  }
  return parts;
}

const char *location_describe(Arena *arena, const Location *location) {
  while (location->first) location = location->first;
  if (location->node && location->operation) {
    return arena_format(arena, "node \"%s\" (%s)", location->node, location->operation);
  }
  if (location->node) return arena_format(arena, "node \"%s\"", location->node);
  if (!location->line) return location->file;
  return arena_format(arena, "%s:%d:%d", location->file, location->line, location->column);
}
