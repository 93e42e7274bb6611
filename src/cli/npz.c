#include "npz.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "file_names.h"
#include "npy.h"

static int64_t read_member(void *member, const char *name, void *buffer, size_t count) {
  int64_t found = zip_fread(member, buffer, count);
  if (found < 0) fail("cannot read %s: %s", name, zip_file_strerror(member));
  return found;
}

// libzip compares the checksum only once it has reached the end.
static ExitStatus read_to_end(const Stream *stream) {
  char rest;
  int64_t found = read_member(stream->handle, stream->name, &rest, 1);
  if (found > 0) return fail("%s: expected nothing after the array, found more data", stream->name);
  return found < 0 ? FAILURE : SUCCESS;
}

static ExitStatus read_array(zip_t *archive, const char *path, const zip_stat_t *entry, tegula_tensor *tensor) {
  zip_file_t *member = zip_fopen_index(archive, entry->index, 0);
  if (!member) return fail("cannot read %s in %s: %s", entry->name, path, zip_strerror(archive));
  char *place = format_text("%s in %s", entry->name, path);
  Stream stream = {place, read_member, member, entry->size};
  ExitStatus status = npy_read(&stream, tensor);
  if (!status) status = read_to_end(&stream);
  free(place);
  zip_fclose(member);
  return status;
}

static char *array_name(const char *member_name) {
  const char *suffix = path_suffix(member_name);
  size_t length = strcmp(suffix, ".npy") ? strlen(member_name) : (size_t)(suffix - member_name);
  return must_exist(strndup(member_name, length));
}

static ExitStatus fail_no_array(zip_t *archive, const char *path, const char *name) {
  enum { LISTED = 20 };
  int64_t count = zip_get_num_entries(archive, 0);
  char *found = count ? NULL : format_text("none");
  for (int i = 0; i < count && i < LISTED; i++) {
    const char *member_name = zip_get_name(archive, i, 0);
    char *other = array_name(member_name ? member_name : "");
    append_text(&found, "%s\"%s\"", i ? ", " : "", other);
    free(other);
  }
  fail("%s: expected an array named \"%s\", found %s%s", path, name, found, count > LISTED ? ", ..." : "");
  free(found);
  return FAILURE;
}

static ExitStatus read_arrays(zip_t *archive, const char *path, const char *name, const char *sole_name,
                              Tensors *tensors) {
  int64_t count = zip_get_num_entries(archive, 0);
  int count_before = tensors->count;
  ExitStatus status = SUCCESS;
  for (int64_t i = 0; i < count && !status; i++) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry)) return fail("cannot read %s: %s", path, zip_strerror(archive));
    char *own_name = array_name(entry.name);
    const char *given_name = count == 1 && sole_name ? sole_name : own_name;
    if (!name || !strcmp(name, given_name)) {
      status = read_array(archive, path, &entry, tensors_add(tensors, given_name));
    }
    free(own_name);
  }
  return name && tensors->count == count_before ? fail_no_array(archive, path, name) : status;
}

ExitStatus npz_read(const char *path, const char *name, const char *sole_name, Tensors *tensors) {
  int code;
  zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    fail("%s: expected a complete .npz archive: %s", path, zip_error_strerror(&error));
    zip_error_fini(&error);
    return FAILURE;
  }
  ExitStatus status = read_arrays(archive, path, name, sole_name, tensors);
  zip_discard(archive);
  return status;
}
