#include "target/standalone/header.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "runtime/workspace.h"
#include "support/text.h"
#include "target/standalone/embedded.h"

// The memory that a run on one thread needs; -1 if that depends on the inputs, or if there can be no such run.
static int64_t fixed_bytes(Arena *scratch, const StandaloneImage *image) {
  const Signature *signature = &image->plan.signature;
  if (signature->state.count) return -1;
  TensorShape *shapes = NEW_ARRAY(scratch, TensorShape, signature->input_count);
  for (int i = 0; i < signature->input_count; i++)
    shapes[i] = (TensorShape){image->description.inputs[i].rank, image->description.inputs[i].dims};
  int64_t *slots = COPY_ARRAY(scratch, int64_t, signature->sizes.initial_slots, signature->sizes.slot_count);
  Failure ignored;
  // A free dimension's -1 is no extent.
  if (image->description.has_late_sizes || !signature_bind(signature, shapes, slots, &ignored)) return -1;
  return (int64_t)workspace_lent_bytes(&image->plan, slots);
}

static void print_interface(Text *text, const char *prefix) {
  static const char placeholder[] = STANDALONE_PLACEHOLDER;
  Bytes interface = embedded_interface();
  const char *rest = interface.data, *end = rest + interface.size;
  for (const char *at; (at = memmem(rest, (size_t)(end - rest), placeholder, strlen(placeholder)));) {
    text_print(text, "%.*s%s", (int)(at - rest), rest, prefix);
    rest = at + strlen(placeholder);
  }
  text_append(text, rest, (size_t)(end - rest));
}

// Nothing in a model's name may end the comment that it is in, or continue it.
static void print_name(Text *text, const char *name) {
  for (; *name; name++) text_append(text, *name >= ' ' && *name <= '~' && !strchr("\\?", *name) ? name : "_", 1);
}

static void print_ports(Text *text, const char *role, const tegula_standalone_port *ports, int count) {
  for (int i = 0; i < count; i++) {
    text_print(text, "// %s %d: \"", role, i);
    print_name(text, ports[i].name);
    text_print(text, "\" %s[", ports[i].type);
    for (int axis = 0; axis < ports[i].rank; axis++) {
      if (axis) text_print(text, ", ");
      if (ports[i].dim_names[axis]) {
        print_name(text, ports[i].dim_names[axis]);
      } else {
        text_print(text, "%" PRId64, ports[i].dims[axis]);
      }
    }
    text_print(text, "]\n");
  }
}

const char *standalone_header(Arena *arena, const StandaloneImage *image, const char *prefix) {
  const tegula_standalone *model = &image->description;
  char *upper = arena_format(arena, "%s", prefix);
  for (char *letter = upper; *letter; letter++) *letter = (char)toupper(*letter);
  Text text = {.arena = arena};
  print_interface(&text, prefix);
  text_print(&text, "\n");
  print_ports(&text, "input", model->inputs, model->input_count);
  print_ports(&text, "output", model->outputs, model->output_count);
  text_print(&text, "#define %s_INPUT_COUNT %d\n#define %s_OUTPUT_COUNT %d\n", upper, model->input_count, upper,
             model->output_count);
  int64_t bytes = fixed_bytes(arena, image);
  if (bytes >= 0) text_print(&text, "#define %s_MEMORY_BYTES %" PRId64 "  // For %s_run_in.\n", upper, bytes, prefix);
  return text_string(&text);
}
