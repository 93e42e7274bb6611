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

typedef struct {
  const char *reason;  // NULL for none.
  bool is_exhaustion;
} Fault;

static Fault fault_from(int error) { return (Fault){strerror(error), error == ENOMEM}; }

static Fault map_descriptor(int descriptor, Bytes *bytes) {
  struct stat status;
  if (fstat(descriptor, &status)) return fault_from(errno);
  if (S_ISDIR(status.st_mode)) return (Fault){.reason = "expected a file, found a folder"};
  if (!S_ISREG(status.st_mode)) return (Fault){.reason = "expected a regular file, found a pipe, socket or device"};
  *bytes = (Bytes){.data = ""};
  if (!status.st_size) return (Fault){0};
  void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return fault_from(errno);
  *bytes = (Bytes){data, (size_t)status.st_size, true};
  return (Fault){0};
}

int mapped_file_descriptor(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

// Lack of memory unwinds as an arena's does, or it would pass for a fault of the file.
static bool finish_mapping(Context *context, Fault fault, const char *path, const char *role, Bytes *mapping,
                           Bytes *bytes) {
  if (fault.reason) error_at(context, NULL, "cannot read %s \"%s\": %s", role, path, fault.reason);
  if (fault.is_exhaustion) longjmp(*context->arena.on_exhaustion, 1);
  if (fault.reason) return false;
  if (mapping->is_mapped) context_defer_lasting(context, unmap, mapping);
  *bytes = *mapping;
  return true;
}

bool mapped_file_map(Context *context, int descriptor, const char *path, const char *role, Bytes *bytes) {
  int reason = errno;
  Bytes *mapping = NEW(&context->lasting, Bytes);
  Fault fault = descriptor < 0 ? fault_from(reason) : map_descriptor(descriptor, mapping);
  return finish_mapping(context, fault, path, role, mapping, bytes);
}

bool mapped_file_open(Context *context, const char *path, const char *role, Bytes *bytes) {
  Bytes *mapping = NEW(&context->lasting, Bytes);
  int descriptor = mapped_file_descriptor(path);
  Fault fault = descriptor < 0 ? fault_from(errno) : map_descriptor(descriptor, mapping);
  if (descriptor >= 0) close(descriptor);
  return finish_mapping(context, fault, path, role, mapping, bytes);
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
