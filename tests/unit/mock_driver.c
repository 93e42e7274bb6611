// A libcuda.so.1 with the emulator behind it, which holds its caller to the rules of NVIDIA's driver. A stream does its
// work as late as it may, when it is synchronised, so that a caller who fails to wait reads stale data. A broken rule
// is an error, and is kept in `mock_state` too.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "runtime/driver_api.h"

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE(name, ...) EXPORTED CudaResult name(__VA_ARGS__);
FOR_EACH_DRIVER_FUNCTION(DECLARE)
FOR_EACH_LATER_DRIVER_FUNCTION(DECLARE)

enum { INVALID_VALUE = 1, INVALID_PTX = 218, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
enum { DEFAULT_SHARED_BYTES = 48 << 10 };

// Tests set the first line, and read the rest.
EXPORTED struct {
  int64_t device_count, architecture, max_grid_blocks, max_pitch_bytes, memory_bytes;
  int64_t live_objects, retains, used_bytes, allocations, launches, copies, recordings, replays, waits, opt_ins,
      overlaps;
  char violation[1200];
} mock_state = {1, 90, INT32_MAX, INT32_MAX, .memory_bytes = 1 << 30};

typedef enum { MEMORY, PINNED, MODULE, FUNCTION, STREAM, EVENT, GRAPH, EXECUTABLE } Kind;

typedef struct {
  DeviceCommand command;
  uint64_t *parameters;
  char *staged;  // What an upload from pageable memory found there.
} Work;

// A handle is the address of its object.
typedef struct Object {
  Kind kind;
  struct Object *next, *module;
  char *start;  // Of memory, or of a module's text.
  size_t bytes;
  void *emulated;  // A module or a kernel.
  int parameter_count, shared_bytes;
  Work *work;  // Pending in a stream, or the nodes of a graph.
  size_t work_count;
  bool is_loose;  // A graph whose last node follows nothing yet.
} Object;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int context_depth;
static Device *emulator;
static Object *objects, default_stream = {.kind = STREAM};

static CudaResult violate(const char *function, const char *rule) {
  if (!*mock_state.violation) snprintf(mock_state.violation, sizeof(mock_state.violation), "%s: %s", function, rule);
  return INVALID_VALUE;
}

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }

#define REQUIRE(condition) \
  if (!(condition)) return violate(__func__, #condition)
#define LOCK()               \
  pthread_mutex_lock(&lock); \
  __attribute__((cleanup(unlock), unused)) pthread_mutex_t *held = &lock
#define ENTER() \
  LOCK();       \
  REQUIRE(context_depth > 0 && mock_state.retains > 0)

static void *create(Object object) {
  object.next = objects;
  objects = memcpy(malloc(sizeof(Object)), &object, sizeof(Object));
  mock_state.live_objects++;
  return objects;
}

static void drop_work(Object *object) {
  for (size_t i = 0; i < object->work_count; i++) {
    free(object->work[i].parameters);
    free(object->work[i].staged);
  }
  free(object->work);
  object->work = NULL;
  object->work_count = 0;
}

static void destroy(Object *object) {
  Object **link = &objects;
  while (*link != object) link = &(*link)->next;
  *link = object->next;
  drop_work(object);
  free(object);
  mock_state.live_objects--;
}

static Object *find(Kind kind, const void *handle) {
  if (kind == STREAM && (uintptr_t)handle <= 1) return &default_stream;
  Object *object = objects;
  while (object && (object != handle || object->kind != kind)) object = object->next;
  return object;
}

static Object *memory_holding(Kind kind, const char *start, size_t bytes) {
  Object *object = objects;
  while (object && (object->kind != kind || start < object->start || start + bytes > object->start + object->bytes))
    object = object->next;
  return object;
}

static char *as_pointer(CudaAddress address) {
  return (char *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
}

static CudaResult release(Kind kind, const void *handle) {
  ENTER();
  Object *object = find(kind, handle);
  REQUIRE(object && object != &default_stream && (kind != STREAM || !object->work_count));
  destroy(object);
  return 0;
}

static CudaResult create_plain(Kind kind, void *handle) {
  ENTER();
  *(void **)handle = create((Object){.kind = kind});
  return 0;
}

CudaResult cuInit(unsigned flags) {
  LOCK();
  REQUIRE(!flags);
  Failure failure;
  if (!emulator) emulator = emulator_open(90, &failure);
  return mock_state.device_count ? 0 : DRIVER_CUDA_ERROR_NO_DEVICE;
}

CudaResult cuGetErrorString(CudaResult error, const char **text) {
  *text = error == LAUNCH_FAILED ? "unspecified launch failure" : "mock error";
  return 0;
}

CudaResult cuDeviceGetCount(int *count) {
  REQUIRE(emulator);
  *count = (int)mock_state.device_count;
  return 0;
}

CudaResult cuDeviceGet(int *device, int ordinal) {
  REQUIRE(ordinal >= 0 && ordinal < mock_state.device_count);
  *device = ordinal;
  return 0;
}

CudaResult cuDeviceGetAttribute(int *value, CudaEnum attribute, int device) {
  REQUIRE(device < mock_state.device_count);
  switch (attribute) {
    case DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = (int)mock_state.architecture / 10; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = (int)mock_state.architecture % 10; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = (int)mock_state.max_grid_blocks; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_MAX_PITCH: *value = (int)mock_state.max_pitch_bytes; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = emulator->limits.multiprocessors; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = emulator->limits.max_block_threads; break;
    case DRIVER_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      *value = emulator->limits.max_shared_bytes;
      break;
    default: return violate(__func__, "an unknown attribute");
  }
  return 0;
}

CudaResult cuDevicePrimaryCtxRetain(CudaContext *context, int device) {
  LOCK();
  REQUIRE(device < mock_state.device_count);
  mock_state.retains++;
  *context = (CudaContext)emulator;
  return 0;
}

CudaResult cuDevicePrimaryCtxRelease_v2(int device) {
  LOCK();
  REQUIRE(device >= 0 && mock_state.retains-- > 0);
  REQUIRE(mock_state.retains || !mock_state.live_objects);
  return 0;
}

CudaResult cuCtxPushCurrent_v2(CudaContext context) {
  REQUIRE(context == (CudaContext)emulator && !context_depth++);
  return 0;
}

CudaResult cuCtxPopCurrent_v2(CudaContext *context) {
  REQUIRE(context_depth-- > 0);
  *context = (CudaContext)emulator;
  return 0;
}

CudaResult cuModuleLoadDataEx(CudaModule *module, const void *image, unsigned count, CudaEnum *options, void **values) {
  ENTER();
  REQUIRE(count == 2 && options[0] == DRIVER_CU_JIT_ERROR_LOG_BUFFER &&
          options[1] == DRIVER_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  REQUIRE(strtol(strstr(image, ".target sm_") + strlen(".target sm_"), NULL, 10) <= mock_state.architecture);
  Failure failure;
  DeviceModule *emulated = emulator->methods->load(emulator, image, &failure);
  if (emulated) *module = create((Object){MODULE, .start = strdup(image), .emulated = emulated});
  if (!emulated) snprintf(values[0], (uintptr_t)values[1], "%s", failure.message);
  return emulated ? 0 : INVALID_PTX;
}

CudaResult cuModuleUnload(CudaModule module) {
  ENTER();
  Object *object = find(MODULE, module);
  REQUIRE(object);
  for (Object *next, *other = objects; other; other = next) {
    next = other->next;
    if (other->module == object) destroy(other);
  }
  emulator->methods->unload(emulator, object->emulated);
  free(object->start);
  destroy(object);
  return 0;
}

CudaResult cuModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
  ENTER();
  Object *owner = find(MODULE, module);
  REQUIRE(owner);
  char heading[256];
  snprintf(heading, sizeof(heading), ".entry %s(", name);
  const char *at = strstr(owner->start, heading);
  if (!at) return NOT_FOUND;
  int count = 0;
  for (const char *end = strchr(at, ')'); (at = strstr(at + 1, ".param ")) && at < end; count++)
    REQUIRE(!strncmp(at, ".param .u64", strlen(".param .u64")) || !strncmp(at, ".param .b64", strlen(".param .b64")));
  Failure failure;
  void *kernel = emulator->methods->find(emulator, owner->emulated, name, emulator->limits.max_shared_bytes, &failure);
  REQUIRE(kernel);
  *function = create((Object){FUNCTION, .module = owner, .emulated = kernel, count, DEFAULT_SHARED_BYTES});
  return 0;
}

CudaResult cuFuncSetAttribute(CudaFunction function, CudaEnum attribute, int value) {
  ENTER();
  Object *object = find(FUNCTION, function);
  REQUIRE(object && attribute == DRIVER_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  REQUIRE(value <= emulator->limits.max_shared_bytes);
  object->shared_bytes = value;
  mock_state.opt_ins++;
  return 0;
}

CudaResult cuMemAlloc_v2(CudaAddress *address, size_t bytes) {
  ENTER();
  REQUIRE(bytes);
  Failure failure;
  bool fits =
      bytes <= (size_t)mock_state.memory_bytes && mock_state.used_bytes + (int64_t)bytes <= mock_state.memory_bytes;
  char *start = fits ? emulator->methods->allocate(emulator, bytes, "", &failure) : NULL;
  if (!start) return DRIVER_CUDA_ERROR_OUT_OF_MEMORY;
  create((Object){MEMORY, .start = start, bytes});
  mock_state.used_bytes += (int64_t)bytes;
  mock_state.allocations++;
  *address = (uintptr_t)start;
  return 0;
}

static bool holds(const Object *memory, const char *address) {
  return address >= memory->start && address < memory->start + memory->bytes;
}

static bool work_names(const Object *list, const Object *memory) {
  for (size_t i = 0; i < list->work_count; i++) {
    const DeviceCommand *command = &list->work[i].command;
    if (command->kind != COMMAND_LAUNCH && (holds(memory, command->copy.source) || holds(memory, command->copy.target)))
      return true;
    for (int j = 0; list->kind == STREAM && command->kind == COMMAND_LAUNCH && j < command->launch.parameter_count;
         j++) {
      if (holds(memory, as_pointer(command->launch.parameters[j]))) return true;
    }
  }
  return false;
}

// By pending work, or by a graph's copy.
static bool is_in_use(const Object *memory) {
  for (const Object *object = objects; object; object = object->next) {
    if (work_names(object, memory)) return true;
  }
  return work_names(&default_stream, memory);
}

CudaResult cuMemFree_v2(CudaAddress address) {
  ENTER();
  Object *memory = memory_holding(MEMORY, as_pointer(address), 1);
  REQUIRE(memory && memory->start == as_pointer(address) && !is_in_use(memory));
  emulator->methods->free(emulator, memory->start);
  mock_state.used_bytes -= (int64_t)memory->bytes;
  destroy(memory);
  return 0;
}

CudaResult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  ENTER();
  REQUIRE(bytes && !flags);
  create((Object){PINNED, .start = *memory = calloc(1, bytes), bytes});
  mock_state.allocations++;
  return 0;
}

CudaResult cuMemFreeHost(void *memory) {
  ENTER();
  Object *pinned = memory_holding(PINNED, memory, 1);
  REQUIRE(pinned && pinned->start == memory && !is_in_use(pinned));
  destroy(pinned);
  free(memory);
  return 0;
}

CudaResult cuPointerGetAttributes(unsigned count, CudaEnum *attributes, void **values, CudaAddress address) {
  ENTER();
  bool is_on_device = memory_holding(MEMORY, as_pointer(address), 1);
  for (unsigned i = 0; i < count; i++) {
    bool is_type = attributes[i] == DRIVER_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    REQUIRE(is_type || attributes[i] == DRIVER_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    *(int *)values[i] = is_type ? (is_on_device ? DRIVER_CU_MEMORYTYPE_DEVICE : 0) : (is_on_device ? 0 : -2);
  }
  return 0;
}

static size_t span_bytes(const DeviceCopy *copy, size_t stride) { return (copy->runs - 1) * stride + copy->bytes; }

static void add_work(Object *list, DeviceCommand command) {
  Work work = {.command = command};
  const DeviceCopy *copy = &command.copy;
  if (command.kind == COMMAND_LAUNCH) {
    size_t bytes = command.launch.parameter_count * sizeof(uint64_t);
    work.command.launch.parameters = work.parameters = memcpy(malloc(bytes + 1), command.launch.parameters, bytes);
  } else if (command.kind == COMMAND_UPLOAD && !memory_holding(PINNED, copy->source, 1)) {
    size_t bytes = span_bytes(copy, copy->source_stride);
    work.command.copy.source = work.staged = memcpy(malloc(bytes), copy->source, bytes);
  }
  if (!(list->work_count & (list->work_count - 1)))
    list->work =
        realloc(list->work, (2 * list->work_count + 1) * sizeof(Work));  // NOLINT(bugprone-suspicious-realloc-usage)
  list->work[list->work_count++] = work;
}

static CudaResult drain(Object *stream) {
  Failure failure;
  bool succeeded = true;
  for (size_t i = 0; succeeded && i < stream->work_count; i++)
    succeeded = emulator->methods->submit(emulator, NULL, &stream->work[i].command, NULL, &failure);
  drop_work(stream);
  if (!succeeded) violate("the emulator", failure.message);
  return succeeded ? 0 : LAUNCH_FAILED;
}

// To a stream or to a graph.
static CudaResult add_copy(Object *list, DeviceCopy copy) {
  REQUIRE(list && copy.bytes && copy.runs);
  size_t source_bytes = span_bytes(&copy, copy.source_stride), target_bytes = span_bytes(&copy, copy.target_stride);
  bool from_device = memory_holding(MEMORY, copy.source, 1), to_device = memory_holding(MEMORY, copy.target, 1);
  REQUIRE(from_device || to_device);
  REQUIRE(!from_device || memory_holding(MEMORY, copy.source, source_bytes));
  REQUIRE(!to_device || memory_holding(MEMORY, copy.target, target_bytes));
  bool is_pageable = (!from_device && !memory_holding(PINNED, copy.source, source_bytes)) ||
                     (!to_device && !memory_holding(PINNED, copy.target, target_bytes));
  REQUIRE(list->kind == STREAM || !is_pageable);
  add_work(list, (DeviceCommand){!from_device ? COMMAND_UPLOAD
                                 : to_device  ? COMMAND_COPY
                                              : COMMAND_DOWNLOAD,
                                 .copy = copy});
  mock_state.copies += list->kind == STREAM;
  return is_pageable && !to_device ? drain(list) : 0;
}

static bool is_sound(const CudaCopyEnd *end, const CudaCopy *copy) {
  bool is_on_device = end->memory_type == DRIVER_CU_MEMORYTYPE_DEVICE;
  return !(end->x_bytes || end->y || end->z || end->level || end->array || end->reserved) &&
         (is_on_device ? !!memory_holding(MEMORY, as_pointer(end->device), 1)
                       : end->memory_type == DRIVER_CU_MEMORYTYPE_HOST && !memory_holding(MEMORY, end->host, 1)) &&
         end->pitch >= copy->width_bytes && end->height >= copy->height &&
         (copy->height == 1 || end->pitch <= (size_t)mock_state.max_pitch_bytes);
}

static char *address_of(const CudaCopyEnd *end) {
  return end->memory_type == DRIVER_CU_MEMORYTYPE_DEVICE ? as_pointer(end->device) : (char *)end->host;
}

static CudaResult add_described_copy(Object *list, const CudaCopy *copy) {
  REQUIRE(copy->depth == 1 && is_sound(&copy->source, copy) && is_sound(&copy->target, copy));
  return add_copy(list, (DeviceCopy){address_of(&copy->target), address_of(&copy->source), copy->width_bytes,
                                     copy->height, copy->target.pitch, copy->source.pitch});
}

static CudaResult add_launch(Object *list, const CudaKernelNode *node) {
  const Object *function = find(FUNCTION, node->function);
  REQUIRE(list && function && !node->extra && !node->kernel && !node->context);
  REQUIRE(node->grid[0] && node->grid[0] <= mock_state.max_grid_blocks && node->grid[1] == 1 && node->grid[2] == 1);
  REQUIRE(node->block[0] && node->block[1] == 1 && node->block[2] == 1);
  REQUIRE(node->shared_bytes <= (unsigned)function->shared_bytes);
  uint64_t parameters[DEVICE_MAX_PARAMETERS];
  for (int i = 0; i < function->parameter_count; i++) parameters[i] = *(uint64_t *)node->parameters[i];
  add_work(list, (DeviceCommand){COMMAND_LAUNCH,
                                 .launch = {function->emulated, node->grid[0], node->block[0], node->shared_bytes,
                                            function->parameter_count, .parameters = parameters}});
  mock_state.launches += list->kind == STREAM;
  return 0;
}

CudaResult cuMemcpyAsync(CudaAddress target, CudaAddress source, size_t bytes, CudaStream stream) {
  ENTER();
  return add_copy(find(STREAM, stream), (DeviceCopy){as_pointer(target), as_pointer(source), bytes, 1, bytes, bytes});
}

CudaResult cuMemcpy3DAsync_v2(const CudaCopy *copy, CudaStream stream) {
  ENTER();
  return add_described_copy(find(STREAM, stream), copy);
}

CudaResult cuLaunchKernel(CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, CudaStream stream,
                          void **parameters, void **extra) {
  ENTER();
  return add_launch(
      find(STREAM, stream),
      &(CudaKernelNode){
          function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters, .extra = extra});
}

CudaResult cuStreamCreate(CudaStream *stream, unsigned flags) {
  REQUIRE(flags == DRIVER_CU_STREAM_NON_BLOCKING);
  return create_plain(STREAM, stream);
}

CudaResult cuStreamDestroy_v2(CudaStream stream) { return release(STREAM, stream); }

CudaResult cuStreamSynchronize(CudaStream stream) {
  ENTER();
  Object *object = find(STREAM, stream);
  REQUIRE(object);
  mock_state.waits++;
  return drain(object);
}

CudaResult cuCtxSynchronize(void) {
  ENTER();
  CudaResult result = drain(&default_stream);
  for (Object *object = objects; object && !result; object = object->next) {
    if (object->kind == STREAM) result = drain(object);
  }
  return result;
}

CudaResult cuEventCreate(CudaEvent *event, unsigned flags) {
  REQUIRE(!flags);
  return create_plain(EVENT, event);
}

CudaResult cuEventDestroy_v2(CudaEvent event) { return release(EVENT, event); }

CudaResult cuEventRecord(CudaEvent event, CudaStream stream) {
  ENTER();
  Object *object = find(EVENT, event);
  REQUIRE(object && find(STREAM, stream));
  object->emulated = find(STREAM, stream);
  return 0;
}

// Everything takes a millisecond.
CudaResult cuEventElapsedTime(float *milliseconds, CudaEvent start, CudaEvent end) {
  ENTER();
  const Object *first = find(EVENT, start), *second = find(EVENT, end);
  REQUIRE(first && second && first->emulated && first->emulated == second->emulated);
  REQUIRE(!((Object *)first->emulated)->work_count);
  *milliseconds = 1;
  return 0;
}

CudaResult cuGraphCreate(CudaGraph *graph, unsigned flags) {
  REQUIRE(!flags);
  return create_plain(GRAPH, graph);
}

CudaResult cuGraphDestroy(CudaGraph graph) { return release(GRAPH, graph); }

// Nodes count from 1, and each must follow the one before it. NULL if this one does not.
static Object *extend_chain(CudaNode *node, CudaGraph graph, const CudaNode *dependencies, size_t count) {
  Object *object = find(GRAPH, graph);
  if (!object || object->is_loose || count > 1 || (count && (uintptr_t)*dependencies != object->work_count))
    return NULL;
  object->is_loose = object->work_count && !count;
  *node = (CudaNode)as_pointer(object->work_count + 1);
  return object;
}

CudaResult cuGraphAddKernelNode_v2(CudaNode *node, CudaGraph graph, const CudaNode *dependencies,
                                   size_t dependency_count, const CudaKernelNode *launch) {
  ENTER();
  return add_launch(extend_chain(node, graph, dependencies, dependency_count), launch);
}

CudaResult cuGraphAddMemcpyNode(CudaNode *node, CudaGraph graph, const CudaNode *dependencies, size_t dependency_count,
                                const CudaCopy *copy, CudaContext context) {
  ENTER();
  REQUIRE(context == (CudaContext)emulator);
  return add_described_copy(extend_chain(node, graph, dependencies, dependency_count), copy);
}

// Only a kernel can start early, and only after a kernel.
CudaResult cuGraphAddDependencies_v2(CudaGraph graph, const CudaNode *from, const CudaNode *to, const CudaEdge *edges,
                                     size_t count) {
  ENTER();
  Object *object = find(GRAPH, graph);
  REQUIRE(object && object->is_loose && count == 1);
  size_t last = object->work_count;
  REQUIRE((uintptr_t)*from == last - 1 && (uintptr_t)*to == last);
  REQUIRE(object->work[last - 2].command.kind == COMMAND_LAUNCH &&
          object->work[last - 1].command.kind == COMMAND_LAUNCH);
  REQUIRE(edges->from_port == DRIVER_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC && !edges->to_port);
  REQUIRE(edges->type == DRIVER_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC && mock_state.architecture >= 90);
  object->is_loose = false;
  mock_state.overlaps++;
  return 0;
}

static void append_work(Object *list, const Object *graph) {
  for (size_t i = 0; i < graph->work_count; i++) add_work(list, graph->work[i].command);
}

CudaResult cuGraphInstantiateWithFlags(CudaExecutable *executable, CudaGraph graph, unsigned long long flags) {
  ENTER();
  const Object *object = find(GRAPH, graph);
  REQUIRE(object && !object->is_loose && !flags);
  append_work((Object *)(*executable = create((Object){.kind = EXECUTABLE})), object);
  mock_state.recordings++;
  return 0;
}

CudaResult cuGraphLaunch(CudaExecutable executable, CudaStream stream) {
  ENTER();
  Object *graph = find(EXECUTABLE, executable), *list = find(STREAM, stream);
  REQUIRE(graph && list);
  append_work(list, graph);
  mock_state.replays++;
  return 0;
}

CudaResult cuGraphExecDestroy(CudaExecutable executable) { return release(EXECUTABLE, executable); }
