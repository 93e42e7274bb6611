// Keeps the list in docs/operators.md equal to the importer's tables: `operators_page check|write PAGE`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/operators.h"
#include "support/text.h"

static const char begin_mark[] = "<!-- Written by `make docs`, up to the next comment. -->\n";
static const char end_mark[] = "<!-- End of the list. -->\n";

typedef struct {
  const OperatorTable *table;
  const Operator *row;
} Entry;

static int compare_entries(const void *first, const void *second) {
  const Entry *left = first, *right = second;
  int order = strcmp(left->table->domain, right->table->domain);
  if (!order) order = strcmp(left->table->group, right->table->group);
  return order ? order : strcmp(left->row->name, right->row->name);
}

static void list_operators(Text *page) {
  LIST(Entry) entries = {0};
  for (const OperatorTable *const *table = operator_tables; *table; table++) {
    for (int i = 0; i < (*table)->count; i++) LIST_PUSH(page->arena, &entries, (Entry){*table, &(*table)->rows[i]});
  }
  if (entries.count) qsort(entries.items, (size_t)entries.count, sizeof(Entry), compare_entries);
  const OperatorTable *last = NULL;
  FOR_EACH (entry, entries) {
    bool starts_domain = !last || strcmp(last->domain, entry.table->domain) != 0;
    bool starts_group = starts_domain || strcmp(last->group, entry.table->group) != 0;
    if (last && starts_group) text_print(page, " |\n");
    if (starts_domain)
      text_print(page, "\n### %s\n\n| Group | Operators |\n|---|---|\n",
                 proto_operation_set(entry.table->domain, 0).domain);
    if (starts_group) text_print(page, "| %s |", entry.table->group);
    text_print(page, " `%s`", entry.row->name);
    int since = operator_first_opset(entry.table, entry.row);
    if (since > 1) text_print(page, "<sup>%d</sup>", since);
    last = entry.table;
  }
  text_print(page, " |\n\n");
}

static bool write_page(Context *context, const char *path, const char *page) {
  FILE *file = fopen(path, "w");
  bool is_written = file && fputs(page, file) >= 0;
  return (file && !fclose(file) && is_written) || error_at(context, NULL, "cannot write %s", path);
}

static bool update(Context *context, const char *path, bool may_write) {
  Bytes bytes;
  if (!mapped_file_open(context, path, "page", &bytes)) return false;
  const char *old = arena_format(&context->arena, "%.*s", (int)bytes.size, (const char *)bytes.data);
  const char *begin = strstr(old, begin_mark), *end = begin ? strstr(begin, end_mark) : NULL;
  if (!end) return error_at(context, NULL, "expected the two comments around the list in %s, found fewer", path);
  Text page = {.arena = &context->arena};
  text_print(&page, "%.*s%s", (int)(begin - old), old, begin_mark);
  list_operators(&page);
  text_print(&page, "%s", end);
  if (!strcmp(old, text_string(&page))) return true;
  return may_write ? write_page(context, path, text_string(&page))
                   : error_at(context, NULL, "%s is stale: run `make docs`", path);
}

int main(int argc, char **argv) {
  Context context = {0};
  bool is_current = argc == 3 ? update(&context, argv[2], !strcmp(argv[1], "write"))
                              : error_at(&context, NULL, "usage: operators_page check|write PAGE");
  if (!is_current) fprintf(stderr, "%s\n", context.error);
  context_release(&context);
  return !is_current;
}
