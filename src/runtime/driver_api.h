// The few entry points of NVIDIA's driver that tegula calls, declared here so that building it needs no toolkit. Each
// is named by the symbol that libcuda.so.1 exports, version included, and nearly all are there from CUDA 12.0 on. Types
// and constants have the names of cuda.h under a prefix, so that a test can hold them against it.
#pragma once

#include <stddef.h>

// cuda.h's own tags, so that the prototypes agree with its.
typedef struct CUctx_st *CudaContext;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUgraph_st *CudaGraph;
typedef struct CUgraphNode_st *CudaNode;
typedef struct CUgraphExec_st *CudaExecutable;
typedef unsigned long long CudaAddress;
typedef unsigned CudaEnum;
typedef CudaEnum CudaResult;

#define FOR_EACH_DRIVER_CONSTANT(X)                            \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                               \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                             \
  X(CUDA_ERROR_NO_DEVICE, 100)                                 \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)              \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                     \
  X(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11)                         \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)          \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)          \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)        \
  X(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)                  \
  X(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 1)                 \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                                \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                     \
  X(CU_MEMORYTYPE_HOST, 1)                                     \
  X(CU_MEMORYTYPE_DEVICE, 2)                                   \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                       \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
  X(CU_STREAM_NON_BLOCKING, 1)
#define AS_DRIVER_CONSTANT(name, value) DRIVER_##name = value,
enum { FOR_EACH_DRIVER_CONSTANT(AS_DRIVER_CONSTANT) };

// One end of a CUDA_MEMCPY3D.
typedef struct {
  size_t x_bytes, y, z, level;
  CudaEnum memory_type;
  const void *host;
  CudaAddress device;
  void *array, *reserved;
  size_t pitch, height;
} CudaCopyEnd;

typedef struct {
  CudaCopyEnd source, target;
  size_t width_bytes, height, depth;
} CudaCopy;

// CUDA_KERNEL_NODE_PARAMS_v2
typedef struct {
  CudaFunction function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters, **extra;
  void *kernel;
  CudaContext context;
} CudaKernelNode;

// CUgraphEdgeData
typedef struct {
  unsigned char from_port, to_port, type, reserved[5];
} CudaEdge;

// From CUDA 12.3 on.
#define FOR_EACH_LATER_DRIVER_FUNCTION(X)                                                                        \
  X(cuGraphAddDependencies_v2, CudaGraph graph, const CudaNode *from, const CudaNode *to, const CudaEdge *edges, \
    size_t count)

#define FOR_EACH_DRIVER_FUNCTION(X)                                                                                  \
  X(cuInit, unsigned flags)                                                                                          \
  X(cuGetErrorString, CudaResult error, const char **text)                                                           \
  X(cuDeviceGetCount, int *count)                                                                                    \
  X(cuDeviceGet, int *device, int ordinal)                                                                           \
  X(cuDeviceGetAttribute, int *value, CudaEnum attribute, int device)                                                \
  X(cuDevicePrimaryCtxRetain, CudaContext *context, int device)                                                      \
  X(cuDevicePrimaryCtxRelease_v2, int device)                                                                        \
  X(cuCtxPushCurrent_v2, CudaContext context)                                                                        \
  X(cuCtxPopCurrent_v2, CudaContext *context)                                                                        \
  X(cuCtxSynchronize, void)                                                                                          \
  X(cuModuleLoadDataEx, CudaModule *module, const void *image, unsigned count, CudaEnum *options, void **values)     \
  X(cuModuleUnload, CudaModule module)                                                                               \
  X(cuModuleGetFunction, CudaFunction *function, CudaModule module, const char *name)                                \
  X(cuFuncSetAttribute, CudaFunction function, CudaEnum attribute, int value)                                        \
  X(cuMemAlloc_v2, CudaAddress *address, size_t bytes)                                                               \
  X(cuMemFree_v2, CudaAddress address)                                                                               \
  X(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                                                     \
  X(cuMemFreeHost, void *memory)                                                                                     \
  X(cuPointerGetAttributes, unsigned count, CudaEnum *attributes, void **values, CudaAddress address)                \
  X(cuMemcpyAsync, CudaAddress target, CudaAddress source, size_t bytes, CudaStream stream)                          \
  X(cuMemcpy3DAsync_v2, const CudaCopy *copy, CudaStream stream)                                                     \
  X(cuLaunchKernel, CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,      \
    unsigned block_y, unsigned block_z, unsigned shared_bytes, CudaStream stream, void **parameters, void **extra)   \
  X(cuStreamCreate, CudaStream *stream, unsigned flags)                                                              \
  X(cuStreamDestroy_v2, CudaStream stream)                                                                           \
  X(cuStreamSynchronize, CudaStream stream)                                                                          \
  X(cuEventCreate, CudaEvent *event, unsigned flags)                                                                 \
  X(cuEventDestroy_v2, CudaEvent event)                                                                              \
  X(cuEventRecord, CudaEvent event, CudaStream stream)                                                               \
  X(cuEventElapsedTime, float *milliseconds, CudaEvent start, CudaEvent end)                                         \
  X(cuGraphCreate, CudaGraph *graph, unsigned flags)                                                                 \
  X(cuGraphDestroy, CudaGraph graph)                                                                                 \
  X(cuGraphAddKernelNode_v2, CudaNode *node, CudaGraph graph, const CudaNode *dependencies, size_t dependency_count, \
    const CudaKernelNode *launch)                                                                                    \
  X(cuGraphAddMemcpyNode, CudaNode *node, CudaGraph graph, const CudaNode *dependencies, size_t dependency_count,    \
    const CudaCopy *copy, CudaContext context)                                                                       \
  X(cuGraphInstantiateWithFlags, CudaExecutable *executable, CudaGraph graph, unsigned long long flags)              \
  X(cuGraphLaunch, CudaExecutable executable, CudaStream stream)                                                     \
  X(cuGraphExecDestroy, CudaExecutable executable)
