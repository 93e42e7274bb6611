#include "support/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *resource) {
  const Bytes *bytes = resource;
  munmap((void *)bytes->data, bytes->size);
}

// Returns why it failed, or NULL.
static const char *map_descriptor(int descriptor, Bytes *bytes) {
  struct stat status;
  if (fstat(descriptor, &status)) return strerror(errno);
  if (S_ISDIR(status.st_mode)) return "expected a file, found a folder";
  if (!S_ISREG(status.st_mode)) return "expected a regular file, found a pipe, socket or device";
  *bytes = (Bytes){.data = ""};
  if (!status.st_size) return NULL;
  void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return strerror(errno);
  *bytes = (Bytes){data, (size_t)status.st_size, true};
  return NULL;
}

int mapped_file_descriptor(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

static bool finish_mapping(Context *context, const char *failure, const char *path, const char *role, Bytes *mapping,
                           Bytes *bytes) {
  if (failure) return error_at(context, NULL, "cannot read %s \"%s\": %s", role, path, failure);
  if (mapping->is_mapped) context_defer_lasting(context, unmap, mapping);
  *bytes = *mapping;
  return true;
}

bool mapped_file_map(Context *context, int descriptor, const char *path, const char *role, Bytes *bytes) {
  int reason = errno;
  Bytes *mapping = NEW(&context->lasting, Bytes);
  const char *failure = descriptor < 0 ? strerror(reason) : map_descriptor(descriptor, mapping);
  return finish_mapping(context, failure, path, role, mapping, bytes);
}

bool mapped_file_open(Context *context, const char *path, const char *role, Bytes *bytes) {
  Bytes *mapping = NEW(&context->lasting, Bytes);
  int descriptor = mapped_file_descriptor(path);
  const char *failure = descriptor < 0 ? strerror(errno) : map_descriptor(descriptor, mapping);
  if (descriptor >= 0) close(descriptor);
  return finish_mapping(context, failure, path, role, mapping, bytes);
}

bool file_write(int descriptor, BytesList parts) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit)) return false;
  size_t total = 0;
  FOR_EACH (part, parts) {
    total += part.size;
    if (total > limit.rlim_cur) return false;
    for (size_t done = 0; done < part.size;) {
      ssize_t count = write(descriptor, (const char *)part.data + done, part.size - done);
      if (count <= 0) return false;
      done += (size_t)count;
    }
  }
  return true;
}
