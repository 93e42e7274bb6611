// Compiling to text.
#include <stdlib.h>
#include <string.h>

#include "api/targets.h"
#include "ir/print.h"
#include "support/fork.h"
#include "target/linalg/linalg.h"

struct tegula_listing {
  Context context;  // Holds what the listing borrows.
  Listing listing;
};

typedef struct {
  const tegula_source *source;
  const tegula_options *options;
  const char *kind, *after_pass;
  Listing *listing;
} Request;

static tegula_status *check_kind(const Request *request, const Target *target) {
  const char *kind = request->kind;
  if (!strcmp(kind, "ir")) return NULL;
  bool is_ptx = !strcmp(kind, "ptx"), is_code = is_ptx || !strcmp(kind, "llvm") || !strcmp(kind, "asm");
  if (!is_code && strcmp(kind, "linalg") != 0) {
    return status_create(TEGULA_BAD_ARGUMENT, "cannot emit \"%s\"; expected one of: ir, linalg, llvm, asm, ptx", kind);
  }
  if (is_ptx && !target->open)
    return status_create(TEGULA_BAD_ARGUMENT, "expected target \"cuda\" for ptx, found \"%s\"", target->name);
  if (is_code && !target->emit_code) {
    return status_create(TEGULA_BAD_ARGUMENT, "target \"%s\" can emit only ir and linalg, not %s", target->name, kind);
  }
  if (!request->after_pass) return NULL;
  return status_create(TEGULA_BAD_ARGUMENT, "only ir can be emitted after a chosen pass, not %s", kind);
}

static tegula_status *list_ir(Compilation *compilation, const Request *request) {
  Text text = {.arena = &compilation->context->arena};
  tegula_status *status = NULL;
  if (compilation->target->print && !request->after_pass) {
    status = compilation->target->print(compilation, &text);
  } else {
    print_function(&text, compilation->context, compilation->module.function);
  }
  listing_add_text(text.arena, request->listing, text_string(&text));
  return status;
}

static tegula_status *list_linalg(Compilation *compilation, Listing *listing) {
  Context *context = compilation->context;
  Function *function = compilation->module.function;
  if (!pipeline_run(context, function, &compilation->machine, linalg_pipeline, NULL) ||
      !linalg_write(listing, context, function)) {
    return status_from_context(TEGULA_BAD_MODEL, context);
  }
  return NULL;
}

static tegula_status *list_lowered(Compilation *compilation, const Request *request) {
  tegula_status *status = compilation_lower(compilation, request->after_pass);
  if (status) return status;
  if (!strcmp(request->kind, "ir")) return list_ir(compilation, request);
  Failure failure;
  CodeForm form = strcmp(request->kind, "llvm") ? CODE_ASSEMBLY : CODE_LLVM_IR;
  const char *text = compilation->target->emit_code(compilation, form, &failure);
  if (!text) return status_from_failure(TEGULA_BAD_MODEL, &failure);
  listing_add_text(&compilation->context->arena, request->listing, text);
  return NULL;
}

static tegula_status *emit(Context *context, void *state) {
  const Request *request = state;
  Compilation compilation;
  tegula_status *status = compilation_start(&compilation, context, request->source, request->options);
  if (!status) status = check_kind(request, compilation.target);
  if (!status) status = compilation_import(&compilation);
  if (status) return status;
  return strcmp(request->kind, "linalg") ? list_lowered(&compilation, request)
                                         : list_linalg(&compilation, request->listing);
}

static tegula_status *report_missing_argument(void) {
  return status_create(TEGULA_BAD_ARGUMENT, "expected a kind and a place for the text, found NULL");
}

tegula_status *tegula_emit_listing(const tegula_source *source, const tegula_options *options, const char *kind,
                                   const char *after_pass, tegula_listing **listing) {
  if (listing) *listing = NULL;
  if (!kind || !listing) return report_missing_argument();
  tegula_listing *made = calloc(1, sizeof(tegula_listing));
  if (!made) return status_out_of_memory();
  fork_postpone();
  tegula_status *status =
      status_guard(&made->context, emit, &(Request){source, options, kind, after_pass, &made->listing});
  fork_allow();
  if (status) {
    tegula_listing_destroy(made);
  } else {
    *listing = made;
  }
  return status;
}

const char *tegula_listing_next(tegula_listing *listing, size_t *length) {
  return listing && length ? listing_next(&listing->listing, length) : NULL;
}

void tegula_listing_destroy(tegula_listing *listing) {
  if (!listing) return;
  fork_postpone();
  context_release(&listing->context);
  fork_allow();
  free(listing);
}

static char *join_parts(Listing *listing) {
  char *text = malloc(listing->length + 1), *end = text;
  if (!text) return NULL;
  size_t length;
  for (const char *part; (part = listing_next(listing, &length));) end = mempcpy(end, part, length);
  *end = '\0';
  return text;
}

tegula_status *tegula_emit(const tegula_source *source, const tegula_options *options, const char *kind,
                           const char *after_pass, char **text) {
  if (!text) return report_missing_argument();
  *text = NULL;
  tegula_listing *listing;
  tegula_status *status = tegula_emit_listing(source, options, kind, after_pass, &listing);
  if (!listing) return status;
  *text = join_parts(&listing->listing);
  tegula_listing_destroy(listing);
  return *text ? NULL : status_out_of_memory();
}
