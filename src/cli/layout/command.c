// `tegula layout`: shows one layout, explains the way between two or three, or explains every move in a file of
// Triton's IR. The whole page is made in memory first, so a failure prints no part of it.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "../commands.h"
#include "../file_names.h"
#include "../output_files.h"
#include "explain.h"
#include "svg.h"

enum { MAX_IR_BYTES = 16 << 20, DEFAULT_BITS = 32, MAX_UNASKED_PICTURE_BITS = 14, MAX_MISTAKES = 20 };

const char layout_help[] =
    "\nWho holds each element of an accumulator:\n"
    "  tegula layout '#ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [1, 1]}>' --shape 16x8\n"
    "\nHow to transpose a tile:\n"
    "  tegula layout --shape 32x32 --type f16 \\\n"
    "    'blocked{sizePerThread=[1,8], threadsPerWarp=[8,4], warpsPerCTA=[4,1], order=[1,0]}' \\\n"
    "    'blocked{sizePerThread=[8,1], threadsPerWarp=[4,8], warpsPerCTA=[1,4], order=[0,1]}'\n"
    "\nThe bank conflicts of a load from shared memory, and a better swizzle:\n"
    "  tegula layout --shape 64x64 --type f16 'swizzled_shared{vec=1, perPhase=1, maxPhase=1, order=[1,0]}' \\\n"
    "    'dot_op{opIdx=0, kWidth=2, parent=nvidia_mma{versionMajor=2, warpsPerCTA=[4,1]}}'\n"
    "\nA layout is plain bases, or one of Triton's: blocked, nvidia_mma, dot_op, slice, linear, swizzled_shared,\n"
    "nvmma_shared or shared_linear. It may follow definitions of aliases, and may be within a tensor<...> or "
    "memdesc<...>.\n";

typedef struct {
  const LayoutArguments *options;
  char *ir;
  Reader reader;
  TensorType tensor;  // As the options give it.
  bool is_svg;
  Section sections[MAX_LAYOUTS + 1];
  int section_count;
} Viewer;

// Text that grows in memory.
typedef struct {
  FILE *stream;
  char *text;
  size_t length;
} Draft;

static FILE *draft_open(Draft *draft) {
  return draft->stream = must_exist(open_memstream(&draft->text, &draft->length));
}

// The caller frees the text.
static char *draft_close(Draft *draft) {
  return must_exist(ferror(draft->stream) | fclose(draft->stream) ? NULL : draft->text);
}

static ExitStatus parse_shape(const char *text, tegula_layout_axes *shape) {
  for (const char *next = text; shape->count < TEGULA_LAYOUT_MAX_DIMS;) {
    char *end;
    int64_t size = shape->items[shape->count++] = strtoll(next, &end, 10);
    if (size < 1 || size & (size - 1) || !strchr("x,", *end)) break;
    if (!*end) return SUCCESS;
    next = end + 1;
  }
  return fail_usage("--shape: expected up to 16 powers of two, such as 16x32, found \"%s\"", text);
}

static ExitStatus read_options(Viewer *viewer, const Arguments *arguments) {
  const LayoutArguments *options = viewer->options;
  viewer->is_svg = options->svg || (arguments->output && !strcasecmp(path_suffix(arguments->output), ".svg"));
  if (arguments->path_count > MAX_LAYOUTS) return fail_usage("expected at most three layouts, each in quotes");
  if (!arguments->path_count && (options->view || options->shape || options->type))
    return fail_usage("--view, --shape and --type need a layout");
  if (options->view && strcmp(options->view, "tensor") != 0 && strcmp(options->view, "hardware") != 0 &&
      strcmp(options->view, "bases") != 0)
    return fail_usage("--view: expected tensor, hardware or bases, found \"%s\"", options->view);
  viewer->tensor = (TensorType){.type = options->type, .bits = options->type ? element_bits(options->type) : 0};
  if (options->type && !viewer->tensor.bits)
    return fail_usage("--type: expected a type of 8 to 128 bits, such as f16 or i8, found \"%s\"", options->type);
  return options->shape ? parse_shape(options->shape, &viewer->tensor.shape) : SUCCESS;
}

static ExitStatus read_ir(Viewer *viewer, Place *place) {
  const char *path = viewer->options->ir;
  bool is_piped = !strcmp(path, "-");
  FILE *file = is_piped ? stdin : fopen(path, "rb");
  if (!file) return fail("cannot open %s: %s", path, strerror(errno));
  char *text = viewer->ir = allocate(MAX_IR_BYTES + 2, 1);
  size_t length = fread(text, 1, MAX_IR_BYTES + 1, file);
  int error = ferror(file) ? errno : 0;
  if (!is_piped) fclose(file);
  if (error) return fail("cannot read %s: %s", path, strerror(error));
  if (length > MAX_IR_BYTES || strlen(text) != length) return fail("%s: expected at most 16 MiB of text", path);
  *place = (Place){path, text, text};
  return SUCCESS;
}

static Journey start_journey(const Viewer *viewer) {
  return (Journey){.tensor = viewer->tensor,
                   .options = {.may_load_matrix = true,
                               .may_store_matrix = viewer->options->stmatrix,
                               .buffer_bytes = viewer->options->buffer_bytes}};
}

static void settle_type(Journey *journey) {
  if (!journey->tensor.bits) journey->tensor = (TensorType){journey->tensor.shape, "f32", DEFAULT_BITS};
  journey->options.element_bits = journey->tensor.bits;
}

// A picture that was not asked for is left out if it would flood a terminal.
static ExitStatus show_layout(Viewer *viewer, const char *title, const tegula_layout *layout,
                              const TensorType *tensor) {
  const char *view = viewer->options->view, *problem = picture_problem(layout);
  bool is_asked = view || viewer->is_svg, is_wanted = !view || strcmp(view, "bases") != 0;
  if (problem && is_asked && is_wanted) return fail("%s; --view bases shows any layout", problem);
  if (!problem && !is_asked && side_bits(layout, TEGULA_LAYOUT_OUTPUTS) > MAX_UNASKED_PICTURE_BITS)
    problem = "it is large, so ask for it with --view tensor";
  Draft draft;
  fputs(title, draft_open(&draft));
  print_facts(draft.stream, layout, tensor);
  if (problem && is_wanted) fprintf(draft.stream, "No picture: %s.\n", problem);
  Section *section = &viewer->sections[viewer->section_count++];
  section->text = draft_close(&draft);
  if (!problem && is_wanted)
    section->picture =
        picture_create(layout, tensor->bits, view && !strcmp(view, "hardware") ? VIEW_HARDWARE : VIEW_TENSOR);
  return SUCCESS;
}

static ExitStatus show_journey(Viewer *viewer, const Journey *journey) {
  Draft draft;
  tegula_layout *chosen = NULL;
  char *problem = explain_journey(draft_open(&draft), journey, &chosen);
  viewer->sections[viewer->section_count++].text = draft_close(&draft);
  ExitStatus status = problem ? fail("%s", problem) : SUCCESS;
  const tegula_layout *stops[] = {journey->layouts[0], journey->count == MAX_LAYOUTS ? journey->layouts[1] : chosen,
                                  journey->layouts[journey->count - 1]};
  static const char *const titles[] = {"From: ", "Through: ", "To: "};
  for (int i = 0; i < MAX_LAYOUTS && !status && (viewer->is_svg || viewer->options->view); i++) {
    if (stops[i]) status = show_layout(viewer, titles[i], stops[i], &journey->tensor);
  }
  free(problem);
  tegula_layout_destroy(chosen);
  return status;
}

static ExitStatus show_arguments(Viewer *viewer, const Arguments *arguments) {
  static const char *const names[] = {"<layout 1>", "<layout 2>", "<layout 3>"};
  Journey journey = start_journey(viewer);
  for (int i = 0; i < arguments->path_count && i < MAX_LAYOUTS; i++) {
    const char *text = arguments->paths[i];
    journey.layouts[journey.count++] = layout_of_text(&viewer->reader, (Place){names[i], text, text}, &journey.tensor);
    if (viewer->reader.has_failed) return FAILURE;
  }
  settle_type(&journey);
  return journey.count > 1 ? show_journey(viewer, &journey)
                           : show_layout(viewer, "", journey.layouts[0], &journey.tensor);
}

static const char *find_text(const char *from, const char *end, const char *text) {
  return memmem(from, (size_t)(end - from), text, strlen(text));
}

static const char *find_type(const char *from, const char *end) {
  const char *memory = find_text(from, end, "memdesc<");
  return memory ? memory : find_text(from, end, "tensor<");
}

// Explains a line that moves data from one type to another, and passes over any other. Returns whether it was one.
static bool explain_line(Viewer *viewer, FILE *out, Place place, const char *end, int number) {
  static const char *const moves[] = {".convert_layout ", ".local_alloc ", ".local_store ", ".local_load "};
  const char *move = NULL, *found = NULL;
  for (size_t i = 0; !found && i < sizeof moves / sizeof moves[0]; i++) {
    move = moves[i];
    found = find_text(place.at, end, move);
  }
  const char *arrow = found ? find_text(found, end, "->") : NULL;
  if (!arrow || find_text(place.at, found, "//")) return false;
  const char *types[] = {find_type(found, arrow), find_type(arrow, end)};
  if (!types[0] || !types[1]) return false;
  Journey journey = start_journey(viewer);
  for (int i = 0; i < 2; i++) {
    place.at = types[i];
    journey.layouts[journey.count++] =
        layout_of_node(&viewer->reader, read_value(&viewer->reader, &place), &journey.tensor);
  }
  if (viewer->reader.has_failed) return true;
  settle_type(&journey);
  fprintf(out, "%sLine %d: %sof ", ftell(out) ? "\n" : "", number, move + 1);
  tegula_layout *chosen = NULL;
  char *problem = explain_journey(out, &journey, &chosen);
  if (problem) reader_fail(&viewer->reader, (Place){place.name, place.text, found}, "%s", problem);
  free(problem);
  tegula_layout_destroy(chosen);
  return true;
}

// A dump may hold several modules, so each line sees the aliases defined above it. The other lines are still explained
// after one that cannot be.
static ExitStatus show_moves(Viewer *viewer, Place place) {
  Draft draft;
  draft_open(&draft);
  int moves = 0, mistakes = 0;
  for (int number = 1; *place.at && mistakes < MAX_MISTAKES; number++) {
    const char *end = place.at + strcspn(place.at, "\n");
    reader_note_aliases(&viewer->reader, place, end);
    moves += explain_line(viewer, draft.stream, place, end, number);
    mistakes += viewer->reader.has_failed;
    reader_reset(&viewer->reader);
    place.at = end + (*end == '\n');
  }
  if (!moves) fputs("No convert_layout, local_alloc, local_store or local_load moves any data.\n", draft.stream);
  viewer->sections[viewer->section_count++].text = draft_close(&draft);
  return mistakes ? FAILURE : SUCCESS;
}

static ExitStatus write_page(const Viewer *viewer, const char *path) {
  Draft draft;
  FILE *out = draft_open(&draft);
  if (viewer->is_svg) svg_print(out, viewer->sections, viewer->section_count);
  for (int i = 0; !viewer->is_svg && i < viewer->section_count; i++) {
    fprintf(out, "%s%s", i ? "\n" : "", viewer->sections[i].text);
    if (viewer->sections[i].picture.rows) picture_print(out, &viewer->sections[i].picture);
  }
  char *page = draft_close(&draft);
  bool is_printed = !path || !strcmp(path, "-");
  ExitStatus status = is_printed ? SUCCESS : output_text_write(path, page);
  if (is_printed) fputs(page, stdout);
  free(page);
  return status;
}

ExitStatus command_layout(const Arguments *arguments) {
  Viewer viewer = {.options = &arguments->layout};
  Place ir = {0};
  ExitStatus status = read_options(&viewer, arguments);
  if (!status && viewer.options->ir) status = read_ir(&viewer, &ir);
  if (!status && arguments->path_count) {
    if (ir.text) reader_note_aliases(&viewer.reader, ir, ir.text + strlen(ir.text));
    status = show_arguments(&viewer, arguments);
    if (!status) status = write_page(&viewer, arguments->output);
  } else if (!status && ir.text) {
    status = show_moves(&viewer, ir);
    if (!(status && arguments->output) && write_page(&viewer, arguments->output)) status = FAILURE;
  }
  for (int i = 0; i < viewer.section_count; i++) {
    free(viewer.sections[i].text);
    picture_destroy(&viewer.sections[i].picture);
  }
  reader_release(&viewer.reader);
  free(viewer.ir);
  return status;
}
