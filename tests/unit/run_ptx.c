// Runs one kernel of a PTX file under the emulator, and prints what it counted as JSON.
//
//   run_ptx FILE KERNEL BLOCKS THREADS SHARED_BYTES [ARGUMENT]...
//
// An argument is an integer, `@PATH` for a buffer that starts as that file's bytes, or `?PATH` for an unwritten buffer
// of that file's size. Buffers are written back to their files.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/device.h"

enum { ARCHITECTURE = 90, FIRST_ARGUMENT = 6, MAX_ARGUMENTS = 64 };

typedef struct {
  const char *path;
  char *host, *device;
  size_t bytes;
} Buffer;

// The bytes are followed by a NUL.
static bool read_file(Buffer *buffer, Failure *failure) {
  FILE *file = fopen(buffer->path, "rb");
  long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  buffer->bytes = size;
  bool is_read = size >= 0 && !fseek(file, 0, SEEK_SET) && (buffer->host = calloc(size + 1, 1)) &&
                 fread(buffer->host, 1, size, file) == buffer->bytes;
  if (file) (void)fclose(file);
  return is_read || failure_report(failure, "cannot read %s", buffer->path);
}

static bool write_file(const Buffer *buffer, Failure *failure) {
  FILE *file = fopen(buffer->path, "wb");
  bool is_written = file && fwrite(buffer->host, 1, buffer->bytes, file) == buffer->bytes;
  return (file && !fclose(file) && is_written) || failure_report(failure, "cannot write %s", buffer->path);
}

static bool transfer(Device *device, DeviceCommandKind kind, const Buffer *buffer, Failure *failure) {
  bool is_upload = kind == COMMAND_UPLOAD;
  DeviceCommand command = {kind, .copy = {.target = is_upload ? buffer->device : buffer->host,
                                          .source = is_upload ? buffer->host : buffer->device,
                                          .bytes = buffer->bytes,
                                          .runs = 1}};
  return device->methods->submit(device, NULL, &command, NULL, failure);
}

static bool bind_argument(Device *device, const char *text, Buffer *buffer, uint64_t *parameter, Failure *failure) {
  if (*text != '@' && *text != '?') {
    *parameter = strtoull(text, NULL, 0);
    return true;
  }
  buffer->path = text + 1;
  if (!read_file(buffer, failure)) return false;
  buffer->device = device->methods->allocate(device, buffer->bytes, buffer->path, failure);
  *parameter = (uintptr_t)buffer->device;
  return buffer->device && (*text == '?' || transfer(device, COMMAND_UPLOAD, buffer, failure));
}

static bool run(Device *device, DeviceModule *module, char **words, int count, Buffer *buffers, Failure *failure) {
  uint64_t parameters[MAX_ARGUMENTS];
  DeviceLaunch launch = {.blocks = strtoul(words[3], NULL, 0),
                         .threads = strtoul(words[4], NULL, 0),
                         .shared_bytes = strtoul(words[5], NULL, 0),
                         .parameter_count = count,
                         .parameters = parameters};
  if (!(launch.kernel = device->methods->find(device, module, words[2], launch.shared_bytes, failure))) return false;
  for (int i = 0; i < count; i++)
    if (!bind_argument(device, words[FIRST_ARGUMENT + i], &buffers[i], &parameters[i], failure)) return false;
  DeviceCounters counters = {0};
  if (!device->methods->submit(device, NULL, &(DeviceCommand){COMMAND_LAUNCH, .launch = launch}, &counters, failure))
    return false;
  for (int i = 0; i < count; i++)
    if (buffers[i].host &&
        !(transfer(device, COMMAND_DOWNLOAD, &buffers[i], failure) && write_file(&buffers[i], failure)))
      return false;
  printf("{\"instructions\": %" PRId64 ", \"shared_accesses\": %" PRId64 ", \"bank_conflicts\": %" PRId64
         ", \"loop_bank_conflicts\": %" PRId64 ", \"global_accesses\": %" PRId64 ", \"global_transactions\": %" PRId64
         ", \"global_bytes\": %" PRId64 "}\n",
         counters.instructions, counters.shared_accesses, counters.bank_conflicts, counters.loop_bank_conflicts,
         counters.global_accesses, counters.global_transactions, counters.global_bytes);
  return true;
}

int main(int word_count, char **words) {
  int count = word_count - FIRST_ARGUMENT;
  if (count < 0 || count > MAX_ARGUMENTS) {
    (void)fputs("usage: run_ptx FILE KERNEL BLOCKS THREADS SHARED_BYTES [INTEGER | @PATH | ?PATH]...\n", stderr);
    return 2;
  }
  Failure failure;
  Buffer text = {.path = words[1]}, buffers[MAX_ARGUMENTS] = {0};
  Device *device = read_file(&text, &failure) ? emulator_open(ARCHITECTURE, &failure) : NULL;
  DeviceModule *module = device ? device->methods->load(device, text.host, &failure) : NULL;
  bool has_run = module && run(device, module, words, count, buffers, &failure);
  if (!has_run) (void)fprintf(stderr, "%s\n", failure.message);
  if (device) {
    device->methods->unload(device, module);
    device->methods->close(device);
  }
  for (int i = 0; i < count; i++) free(buffers[i].host);
  free(text.host);
  return !has_run;
}
