#include "inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file_names.h"
#include "npy.h"
#include "npz.h"

static ExitStatus fail_listing_inputs(const tegula_description *model, const char *argument, const char *problem) {
  char *names = model->input_count ? NULL : format_text("none");
  for (int i = 0; i < model->input_count; i++) append_text(&names, "%s\"%s\"", i ? ", " : "", model->inputs[i].name);
  fail("--input %s: %s; the model's inputs are %s", argument, problem, names);
  free(names);
  return FAILURE;
}

static int64_t read_from_file(void *file, const char *name, void *buffer, size_t count) {
  size_t found = fread(buffer, 1, count, file);
  if (!ferror(file)) return (int64_t)found;
  fail("cannot read %s: %s", name, strerror(errno));
  return -1;
}

static ExitStatus read_npy(FILE *file, const char *path, tegula_tensor *tensor) {
  struct stat about;
  bool sized = !fstat(fileno(file), &about) && S_ISREG(about.st_mode);
  return npy_read(&(Stream){path, read_from_file, file, sized ? (uint64_t)about.st_size : UINT64_MAX}, tensor);
}

static const tegula_port *ports_end(const tegula_description *model) {
  return model->inputs + model->input_count + model->overridable_count;
}

// NULL if there is none.
static const tegula_port *find_port(const tegula_description *model, const char *name) {
  for (const tegula_port *port = model->inputs; port < ports_end(model); port++) {
    if (!strcmp(port->name, name)) return port;
  }
  return NULL;
}

static ExitStatus add_copy(Tensors *inputs, const char *name, const tegula_tensor *original, const char *path) {
  tegula_tensor *tensor = tensors_add_as(inputs, name, *original);
  ExitStatus status = tensor_allocate_data(tensor, path);
  if (!status && tensor->bytes) memcpy(tensor->data, original->data, tensor->bytes);
  return status;
}

// The tensors of a sequence are added one by one, as if each had a file.
static ExitStatus read_protobuf(const tegula_description *model, const char *name, const char *path, Tensors *inputs) {
  tegula_tensor value;
  if (check(tegula_value_read(path, find_port(model, name), &value))) return FAILURE;
  bool has_members = value.type == TEGULA_SEQUENCE && value.dims[0];
  const tegula_tensor *tensors = has_members ? value.data : &value;
  ExitStatus status = SUCCESS;
  for (int64_t i = 0; !status && i < (has_members ? value.dims[0] : 1); i++)
    status = add_copy(inputs, name, &tensors[i], path);
  tegula_free(value.data);
  return status;
}

typedef enum { NPY, NPZ, PROTOBUF, UNKNOWN } Format;

// Looks at one byte, which can be put back even on a pipe. A protobuf has no signature, so it goes by its suffix.
static Format detect_format(FILE *file, const char *path) {
  int first = getc(file);
  if (first != EOF) ungetc(first, file);
  if (first == 0x93) return NPY;
  if (first == 'P') return NPZ;
  return strcasecmp(path_suffix(path), ".pb") ? UNKNOWN : PROTOBUF;
}

// `name` is NULL for a bare file.
static ExitStatus read_file(const tegula_description *model, const char *name, const char *path, Tensors *inputs) {
  FILE *file = fopen(path, "rb");
  if (!file) return fail("cannot open %s: %s", path, strerror(errno));
  const char *sole_name = name || model->input_count != 1 ? name : model->inputs[0].name;
  Format format = detect_format(file, path);
  ExitStatus status;
  if (ferror(file)) {
    status = fail("cannot read %s: %s", path, strerror(errno));
  } else if (format == UNKNOWN) {
    status = fail("%s: expected a .npy, .npz or .pb file, found %s", path, feof(file) ? "an empty one" : "other data");
  } else if (format == NPZ) {
    status = npz_read(path, name, sole_name, inputs);
  } else if (!sole_name) {
    status = fail_listing_inputs(model, path, "expected NAME=FILE");
  } else if (format == NPY) {
    status = read_npy(file, path, tensors_add(inputs, sole_name));
  } else {
    status = read_protobuf(model, sole_name, path, inputs);
  }
  fclose(file);
  return status;
}

// Moves the split between name and path, if `argument` starts with a longer `candidate=`.
static void split_after(const char *argument, const char *candidate, const char **name, const char **path) {
  size_t length = strlen(candidate);
  if (strncmp(argument, candidate, length) != 0 || argument[length] != '=' || argument + length < *path) return;
  *name = candidate;
  *path = argument + length + 1;
}

// Names and paths may both hold '=', so the split is after the longest name that the model has.
static ExitStatus read_argument(const tegula_description *model, const char *argument, Tensors *inputs) {
  const char *name = NULL, *path = argument;
  for (const tegula_port *port = model->inputs; port < ports_end(model); port++) {
    split_after(argument, port->name, &name, &path);
    if (port->source_name) split_after(argument, port->source_name, &name, &path);
  }
  if (!name && strchr(argument, '=') && access(argument, F_OK)) {
    return fail_listing_inputs(model, argument, "no input has that name");
  }
  return read_file(model, name, path, inputs);
}

static void settle_name(const tegula_description *model, tegula_tensor *tensor) {
  for (const tegula_port *port = model->inputs; port < model->inputs + model->input_count; port++) {
    if (!port->source_name || strcmp(port->source_name, tensor->name) != 0) continue;
    free((char *)tensor->name);
    tensor->name = format_text("%s", port->name);
  }
}

static ExitStatus settle_opaque_type(const tegula_description *model, tegula_tensor *tensor) {
  const tegula_port *port = find_port(model, tensor->name);
  if (!port) return SUCCESS;
  if (!npy_is_opaque_byte(port->type))
    return fail("input \"%s\": expected type %s, found opaque bytes", port->name, tegula_type_name(port->type));
  tensor->type = port->type;
  return SUCCESS;
}

// Makes one sequence of all the tensors for an input that is one.
static void gather_sequences(const tegula_description *model, Tensors *inputs) {
  Tensors gathered = {0};
  for (tegula_tensor *tensor = inputs->items; tensor < inputs->items + inputs->count; tensor++) {
    const tegula_port *port = find_port(model, tensor->name);
    if (port && port->is_sequence && tensor->type < TEGULA_TYPE_COUNT) {
      tensors_add_member(&gathered, *tensor);
    } else {
      tensors_add_as(&gathered, tensor->name, *tensor);
    }
    tensor->data = NULL;
  }
  tensors_release(inputs);
  *inputs = gathered;
}

ExitStatus inputs_read(const char *const *files, int count, const tegula_description *model, Tensors *inputs) {
  for (int i = 0; i < count; i++) {
    if (read_argument(model, files[i], inputs)) return FAILURE;
  }
  for (int i = 0; i < inputs->count; i++) {
    settle_name(model, &inputs->items[i]);
    if (inputs->items[i].type == NPY_OPAQUE_BYTE && settle_opaque_type(model, &inputs->items[i])) return FAILURE;
  }
  gather_sequences(model, inputs);
  return SUCCESS;
}
