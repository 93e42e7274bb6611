// Layouts to and from text.
#include <string.h>

#include "api/layout/handle.h"
#include "layout/notation.h"
#include "layout/views.h"

typedef struct {
  const char *text;
  tegula_layout **result;
} Reading;

static tegula_status *read_layout(Context *context, void *state) {
  Reading *reading = state;
  return handle_publish(layout_parse(&context->arena, reading->text), reading->result);
}

tegula_status *tegula_layout_parse(const char *text, tegula_layout **result) {
  *result = NULL;
  if (!text) return handle_refuse("expected text, found NULL", result);
  return status_guard_briefly(read_layout, &(Reading){text, result});
}

static const char *print_as(Text *text, const Layout *layout, tegula_layout_format format) {
  switch (format) {
    case TEGULA_LAYOUT_NOTATION: layout_print(text, layout); return NULL;
    case TEGULA_LAYOUT_TABLE: layout_print_table(text, layout); return NULL;
    case TEGULA_LAYOUT_DISTRIBUTED_TENSOR: return layout_distributed_view(text, layout, false);
    case TEGULA_LAYOUT_DISTRIBUTED_HARDWARE: return layout_distributed_view(text, layout, true);
    case TEGULA_LAYOUT_SHARED_TENSOR: return layout_shared_view(text, layout, false);
    case TEGULA_LAYOUT_SHARED_HARDWARE: return layout_shared_view(text, layout, true);
  }
  return "expected one of the formats of tegula_layout_format";
}

typedef struct {
  Layout layout;
  tegula_layout_format format;
  char **result;
} Writing;

static tegula_status *write_layout(Context *context, void *state) {
  Writing *writing = state;
  Text text = {.arena = &context->arena};
  const Layout *layout = &writing->layout;
  const char *problem = layout->has_failed ? layout->error : print_as(&text, layout, writing->format);
  if (problem) return handle_refuse(problem, NULL);
  return (*writing->result = strdup(text_string(&text))) ? NULL : status_out_of_memory();
}

tegula_status *tegula_layout_to_text(const tegula_layout *layout, tegula_layout_format format, char **text) {
  *text = NULL;
  return status_guard_briefly(write_layout, &(Writing){handle_value(layout), format, text});
}
