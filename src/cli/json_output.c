#include "json_output.h"

#include <stdlib.h>

#include "console.h"
#include "progress.h"

static void *allocate_json(size_t bytes) { return allocate(bytes, 1); }

json_t *json_output_start(void) {
  json_set_alloc_funcs(allocate_json, free);
  return json_object();
}

void json_output_finish(json_t *root) {
  progress_hide();
  json_dumpf(root, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
  putchar('\n');
  json_decref(root);
}

json_t *name_json(const char *name) {
  json_t *string = json_string(name);
  if (string) return string;
  char *escaped = escape_text(name);
  string = json_string(escaped);
  free(escaped);
  return string;
}
