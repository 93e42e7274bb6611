// A GPU behind NVIDIA's driver, which is loaded when it is asked for. Work goes to the device's primary context, which
// other libraries share. Each method makes it current for its own duration, and leaves the thread as it found it.
//
// Graphs are built node by node. Capturing a stream would be as short, but any thread of the process could spoil it by
// synchronising the device.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/device.h"
#include "runtime/driver_api.h"
#include "support/integers.h"

typedef struct {
  Device device;
#define AS_POINTER(name, ...) CudaResult (*name)(__VA_ARGS__);
  FOR_EACH_DRIVER_FUNCTION(AS_POINTER)
  FOR_EACH_LATER_DRIVER_FUNCTION(AS_POINTER)  // May be NULL.

  int ordinal, handle, max_pitch_bytes;
  CudaContext context;
  pid_t process;
} Driver;

static const char fork_advice[] = "CUDA does not work in a process that was forked after its first use";

static bool report(const Driver *driver, CudaResult result, const char *doing, Failure *failure) {
  if (result == DRIVER_CUDA_ERROR_OUT_OF_MEMORY) return failure_out_of_memory(failure, 0, doing);
  const char *text = NULL;
  driver->cuGetErrorString(result, &text);
  return failure_report(failure, "CUDA error %u in %s: %s", result, doing, text ? text : "unknown error");
}

static bool enter(const Driver *driver, Failure *failure) {
  if (getpid() != driver->process) return failure_report(failure, "%s", fork_advice);
  CudaResult result = driver->cuCtxPushCurrent_v2(driver->context);
  return !result || report(driver, result, "choosing the device", failure);
}

// Ends what `enter` began, and reports the `result` of what came between.
static bool leave(const Driver *driver, CudaResult result, const char *doing, Failure *failure) {
  CudaContext left;
  driver->cuCtxPopCurrent_v2(&left);
  return !result || report(driver, result, doing, failure);
}

#define CALL(device, doing, failure, function, ...) \
  (enter((Driver *)(device), failure) &&            \
   leave((Driver *)(device), ((Driver *)(device))->function(__VA_ARGS__), doing, failure))

// Nothing can be done about a failure to free.
#define RELEASE(device, function, handle)                           \
  do {                                                              \
    Failure ignored;                                                \
    if (handle) (void)CALL(device, "", &ignored, function, handle); \
  } while (0)

static CudaAddress as_address(const void *memory) { return (uintptr_t)memory; }

static void close_driver(Device *device) {
  Driver *driver = (Driver *)device;
  if (driver->context && getpid() == driver->process) driver->cuDevicePrimaryCtxRelease_v2(driver->handle);
  free(driver);
}

static DeviceModule *load(Device *device, const char *ptx, Failure *failure) {
  char log[sizeof(failure->message)] = "";
  CudaEnum options[] = {DRIVER_CU_JIT_ERROR_LOG_BUFFER, DRIVER_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(sizeof(log) - 1)};  // NOLINT(performance-no-int-to-ptr)
  CudaModule module;
  if (CALL(device, "loading kernels", failure, cuModuleLoadDataEx, &module, ptx, COUNT_OF(options), options, values))
    return (DeviceModule *)module;
  if (*log) failure_append(failure, "\n%s", log);
  return NULL;
}

static void unload(Device *device, DeviceModule *module) { RELEASE(device, cuModuleUnload, (CudaModule)module); }

// A kernel that starts early goes wherever there is room by then. That can put two blocks on one multiprocessor, and
// none on another. So one that has tiles, and a multiprocessor for each block, claims too much for two to fit.
static uint32_t bytes_to_claim(const Device *device, uint32_t blocks, uint32_t shared_bytes) {
  enum { LEAST_TILE_BYTES = 8 << 10 };
  const DeviceLimits *limits = &device->limits;
  bool is_spread =
      limits->architecture >= 90 && blocks <= (uint32_t)limits->multiprocessors && shared_bytes >= LEAST_TILE_BYTES;
  return is_spread ? (uint32_t)max_of(shared_bytes, limits->max_shared_bytes / 2) : shared_bytes;
}

static DeviceKernel *find(Device *device, DeviceModule *module, const char *name, uint32_t shared_bytes,
                          Failure *failure) {
  enum { SHARED_BYTES_WITHOUT_ASKING = 48 << 10 };
  CudaFunction function;
  shared_bytes = bytes_to_claim(device, 1, shared_bytes);
  if (!CALL(device, "finding a kernel", failure, cuModuleGetFunction, &function, (CudaModule)module, name)) return NULL;
  if (shared_bytes > SHARED_BYTES_WITHOUT_ASKING &&
      !CALL(device, "asking for shared memory", failure, cuFuncSetAttribute, function,
            DRIVER_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shared_bytes))
    return NULL;
  return (DeviceKernel *)function;
}

static char *explain_shortage(size_t bytes, const char *purpose, const char *kind, Failure *failure) {
  if (!failure->is_out_of_memory) return NULL;
  failure_out_of_memory(failure, bytes, purpose);
  failure_append(failure, " %s", kind);
  return NULL;
}

static char *allocate(Device *device, size_t bytes, const char *purpose, Failure *failure) {
  CudaAddress address;
  if (!CALL(device, "allocating memory", failure, cuMemAlloc_v2, &address, bytes))
    return explain_shortage(bytes, purpose, "on the GPU", failure);
  return (char *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
}

static void free_memory(Device *device, char *memory) { RELEASE(device, cuMemFree_v2, as_address(memory)); }

static char *pin(Device *device, size_t bytes, const char *purpose, Failure *failure) {
  void *memory;
  if (CALL(device, "pinning memory", failure, cuMemHostAlloc, &memory, bytes, 0)) return memory;
  return explain_shortage(bytes, purpose, "of pinned memory", failure);
}

static void unpin(Device *device, char *memory) { RELEASE(device, cuMemFreeHost, memory); }

static bool locate(Device *device, const void *memory, bool *is_on_device, Failure *failure) {
  const Driver *driver = (Driver *)device;
  CudaEnum attributes[] = {DRIVER_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, DRIVER_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  CudaEnum type = 0;
  int ordinal = 0;
  if (!CALL(device, "locating a tensor", failure, cuPointerGetAttributes, COUNT_OF(attributes), attributes,
            (void *[]){&type, &ordinal}, as_address(memory)))
    return false;
  *is_on_device = type == DRIVER_CU_MEMORYTYPE_DEVICE;
  return !*is_on_device || ordinal == driver->ordinal ||
         failure_report(failure, "expected a tensor on the host or on GPU %d, found one on GPU %d", driver->ordinal,
                        ordinal);
}

static CudaCopyEnd copy_end(const char *memory, bool is_on_host, size_t pitch, size_t height) {
  if (is_on_host) return (CudaCopyEnd){.memory_type = DRIVER_CU_MEMORYTYPE_HOST, memory, .pitch = pitch, height};
  return (CudaCopyEnd){
      .memory_type = DRIVER_CU_MEMORYTYPE_DEVICE, .device = as_address(memory), .pitch = pitch, .height = height};
}

// In three dimensions, because a copy in two may refuse pitches that the driver did not choose.
static CudaCopy describe_copy(const DeviceCommand *command) {
  const DeviceCopy *copy = &command->copy;
  bool is_one = copy->runs == 1;
  return (CudaCopy){
      copy_end(copy->source, command->kind == COMMAND_UPLOAD, is_one ? copy->bytes : copy->source_stride, copy->runs),
      copy_end(copy->target, command->kind == COMMAND_DOWNLOAD, is_one ? copy->bytes : copy->target_stride, copy->runs),
      copy->bytes, copy->runs, 1};
}

static CudaResult submit_copy(const Driver *driver, CudaStream stream, const DeviceCommand *command) {
  const DeviceCopy *copy = &command->copy;
  size_t most = (size_t)driver->max_pitch_bytes;
  if (copy->runs > 1 && copy->source_stride <= most && copy->target_stride <= most) {
    CudaCopy described = describe_copy(command);
    return driver->cuMemcpy3DAsync_v2(&described, stream);
  }
  CudaResult result = 0;
  for (size_t run = 0; !result && run < copy->runs; run++) {
    result = driver->cuMemcpyAsync(as_address(copy->target + run * copy->target_stride),
                                   as_address(copy->source + run * copy->source_stride), copy->bytes, stream);
  }
  return result;
}

static void **point_to_parameters(const DeviceLaunch *launch, void **pointers) {
  for (int i = 0; i < launch->parameter_count; i++) pointers[i] = (void *)&launch->parameters[i];
  return pointers;
}

static CudaResult submit_launch(const Driver *driver, CudaStream stream, const DeviceLaunch *launch) {
  void *pointers[DEVICE_MAX_PARAMETERS];
  return driver->cuLaunchKernel((CudaFunction)launch->kernel, launch->blocks, 1, 1, launch->threads, 1, 1,
                                launch->shared_bytes, stream, point_to_parameters(launch, pointers), NULL);
}

static CudaResult time_launch(const Driver *driver, CudaStream stream, const DeviceLaunch *launch,
                              DeviceCounters *counters) {
  CudaEvent start = NULL, end = NULL;
  float milliseconds = 0;
  CudaResult result = driver->cuEventCreate(&start, 0);
  if (!result) result = driver->cuEventCreate(&end, 0);
  if (!result) result = driver->cuEventRecord(start, stream);
  if (!result) result = submit_launch(driver, stream, launch);
  if (!result) result = driver->cuEventRecord(end, stream);
  if (!result) result = driver->cuStreamSynchronize(stream);
  if (!result) result = driver->cuEventElapsedTime(&milliseconds, start, end);
  if (start) driver->cuEventDestroy_v2(start);
  if (end) driver->cuEventDestroy_v2(end);
  counters->nanoseconds += (int64_t)(milliseconds * 1e6);
  return result;
}

static bool submit(Device *device, DeviceStream *stream, const DeviceCommand *command, DeviceCounters *counters,
                   Failure *failure) {
  const Driver *driver = (Driver *)device;
  if (!enter(driver, failure)) return false;
  if (command->kind != COMMAND_LAUNCH)
    return leave(driver, submit_copy(driver, (CudaStream)stream, command), "copying a tensor", failure);
  CudaResult result = counters ? time_launch(driver, (CudaStream)stream, &command->launch, counters)
                               : submit_launch(driver, (CudaStream)stream, &command->launch);
  return leave(driver, result, "launching a kernel", failure);
}

static DeviceStream *stream_create(Device *device, Failure *failure) {
  CudaStream stream;
  return CALL(device, "creating a stream", failure, cuStreamCreate, &stream, DRIVER_CU_STREAM_NON_BLOCKING)
             ? (DeviceStream *)stream
             : NULL;
}

static void stream_destroy(Device *device, DeviceStream *stream) {
  RELEASE(device, cuStreamDestroy_v2, (CudaStream)stream);
}

static bool synchronize(Device *device, DeviceStream *stream, Failure *failure) {
  return CALL(device, "waiting for a stream", failure, cuStreamSynchronize, (CudaStream)stream);
}

static bool synchronize_all(Device *device, Failure *failure) {
  const Driver *driver = (Driver *)device;
  return enter(driver, failure) && leave(driver, driver->cuCtxSynchronize(), "waiting for the device", failure);
}

// `*last` is the node of the command before, or NULL, and becomes the new one.
static CudaResult add_node(const Driver *driver, CudaGraph graph, const DeviceCommand *command, CudaNode *last) {
  CudaNode previous = *last;
  const CudaNode *dependencies = previous ? &previous : NULL;
  if (command->kind != COMMAND_LAUNCH) {
    CudaCopy copy = describe_copy(command);
    return driver->cuGraphAddMemcpyNode(last, graph, dependencies, !!previous, &copy, driver->context);
  }
  const DeviceLaunch *launch = &command->launch;
  void *pointers[DEVICE_MAX_PARAMETERS];
  CudaKernelNode node = {(CudaFunction)launch->kernel,
                         {launch->blocks, 1, 1},
                         {launch->threads, 1, 1},
                         launch->shared_bytes,
                         .parameters = point_to_parameters(launch, pointers)};
  if (!previous || command[-1].kind != COMMAND_LAUNCH || !launch->starts_early || !driver->cuGraphAddDependencies_v2)
    return driver->cuGraphAddKernelNode_v2(last, graph, dependencies, !!previous, &node);
  node.shared_bytes = bytes_to_claim(&driver->device, launch->blocks, launch->shared_bytes);
  CudaEdge edge = {DRIVER_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, .type = DRIVER_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CudaResult result = driver->cuGraphAddKernelNode_v2(last, graph, NULL, 0, &node);
  return result ? result : driver->cuGraphAddDependencies_v2(graph, &previous, last, &edge, 1);
}

static DeviceGraph *record(Device *device, DeviceStream *stream, const DeviceCommand *commands, int count,
                           Failure *failure) {
  (void)stream;
  const Driver *driver = (Driver *)device;
  if (!enter(driver, failure)) return NULL;
  CudaGraph graph = NULL;
  CudaNode last = NULL;
  CudaExecutable executable = NULL;
  CudaResult result = driver->cuGraphCreate(&graph, 0);
  for (int i = 0; !result && i < count; i++) result = add_node(driver, graph, &commands[i], &last);
  if (!result) result = driver->cuGraphInstantiateWithFlags(&executable, graph, 0);
  if (graph) driver->cuGraphDestroy(graph);
  return leave(driver, result, "recording a graph", failure) ? (DeviceGraph *)executable : NULL;
}

static bool replay(Device *device, DeviceStream *stream, DeviceGraph *graph, Failure *failure) {
  return CALL(device, "launching a graph", failure, cuGraphLaunch, (CudaExecutable)graph, (CudaStream)stream);
}

static void graph_destroy(Device *device, DeviceGraph *graph) {
  RELEASE(device, cuGraphExecDestroy, (CudaExecutable)graph);
}

static const DeviceMethods methods = {
    .close = close_driver,
    .load = load,
    .unload = unload,
    .find = find,
    .allocate = allocate,
    .free = free_memory,
    .submit = submit,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .synchronize = synchronize,
    .pin = pin,
    .unpin = unpin,
    .record = record,
    .replay = replay,
    .graph_destroy = graph_destroy,
    .locate = locate,
    .synchronize_all = synchronize_all,
};

// The library stays loaded, since it has threads of its own.
static bool find_functions(Driver *driver, Failure *failure) {
#define AS_ENTRY(name, ...) {#name, offsetof(Driver, name)},
  static const struct {
    const char *name;
    size_t offset;
  } entries[] = {FOR_EACH_DRIVER_FUNCTION(AS_ENTRY)};
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    failure_report(failure, "NVIDIA's driver was not found: %s", dlerror());
    return false;
  }
#define FIND_IF_THERE(name, ...) *(void **)&driver->name = dlsym(library, #name);
  FOR_EACH_LATER_DRIVER_FUNCTION(FIND_IF_THERE)
  for (int i = 0; i < COUNT_OF(entries); i++) {
    void **pointer = (void **)((char *)driver + entries[i].offset);
    if ((*pointer = dlsym(library, entries[i].name))) continue;
    failure_report(failure, "expected a driver for CUDA 12 or later, found one without %s", entries[i].name);
    return false;
  }
  return true;
}

static bool find_device(Driver *driver, Failure *failure) {
  int count = 0;
  CudaResult result = driver->cuInit(0);
  if (!result) result = driver->cuDeviceGetCount(&count);
  if (result == DRIVER_CUDA_ERROR_NO_DEVICE || (!result && !count))
    return failure_report(failure, "NVIDIA's driver found no GPU");
  if (!result && driver->ordinal >= count)
    return failure_report(failure, "expected a GPU from 0 to %d, found %d", count - 1, driver->ordinal);
  if (!result) result = driver->cuDeviceGet(&driver->handle, driver->ordinal);
  if (!result) return true;
  report(driver, result, "starting the driver", failure);
  if (result == DRIVER_CUDA_ERROR_NOT_INITIALIZED) failure_append(failure, " (%s)", fork_advice);
  return false;
}

static bool start_device(Driver *driver, Failure *failure) {
  DeviceLimits *limits = &driver->device.limits;
  int major = 0, minor = 0, max_grid_blocks = 0;
  const struct {
    CudaEnum attribute;
    int *value;
  } queries[] = {
      {DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
      {DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
      {DRIVER_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &limits->multiprocessors},
      {DRIVER_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &limits->max_block_threads},
      {DRIVER_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &limits->max_shared_bytes},
      {DRIVER_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &max_grid_blocks},
      {DRIVER_CU_DEVICE_ATTRIBUTE_MAX_PITCH, &driver->max_pitch_bytes},
  };
  CudaResult result = 0;
  for (int i = 0; !result && i < COUNT_OF(queries); i++)
    result = driver->cuDeviceGetAttribute(queries[i].value, queries[i].attribute, driver->handle);
  limits->architecture = 10 * major + minor;
  limits->max_grid_blocks = max_grid_blocks;
  if (!result) result = driver->cuDevicePrimaryCtxRetain(&driver->context, driver->handle);
  return !result || report(driver, result, "starting the GPU", failure);
}

Device *driver_open(int ordinal, Failure *failure) {
  Driver *driver = calloc(1, sizeof(Driver));
  if (!driver) {
    failure_out_of_memory(failure, 0, "a device");
    return NULL;
  }
  *driver = (Driver){.device.methods = &methods, .ordinal = ordinal, .process = getpid()};
  if (find_functions(driver, failure) && find_device(driver, failure) && start_device(driver, failure))
    return &driver->device;
  free(driver);
  return NULL;
}
