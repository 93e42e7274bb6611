// What the tests of src/layout share. It is all in this header, since they link with nothing but that folder's library.
#pragma once

#include <string.h>

#include "layout/conversion.h"
#include "layout/encodings.h"
#include "layout/notation.h"
#include "unit_test.h"

#define SHAPE(...) ((const int64_t[]){__VA_ARGS__})
#define ORDER(...) ((const int[]){__VA_ARGS__})

static Arena layout_arena;

static inline int release_layouts(void **state) {
  (void)state;
  arena_release(&layout_arena);
  return 0;
}

static inline Layout parsed(const char *text) {
  Layout layout = layout_parse(&layout_arena, text);
  if (layout.has_failed) fail_msg("%s: %s", text, layout.error);
  return layout;
}

static inline const char *printed(Layout layout) {
  Text text = {.arena = &layout_arena};
  if (layout.has_failed)
    text_print(&text, "failure: %s", layout.error);
  else
    layout_print(&text, &layout);
  return text_string(&text);
}

#define expect_layout(layout, text) assert_string_equal(printed(layout), printed(parsed(text)))
#define expect_failure(layout, words)                                                      \
  do {                                                                                     \
    const char *found = printed(layout);                                                   \
    if (strncmp(found, "failure", 7) != 0 || !strstr(found, words)) fail_msg("%s", found); \
  } while (0)
// For questions, which take a pointer.
#define AT(layout) ((const Layout[]){layout})

static uint64_t random_state;

// Below `limit`, by SplitMix64.
static inline int64_t draw(int64_t limit) {
  uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits ^ bits >> 31) % limit;
}

static inline void draw_order(int *order, int count) {
  for (int i = 0; i < count; i++) {
    int other = draw(i + 1);
    order[i] = other == i ? i : order[other];
    order[other] = i;
  }
}
