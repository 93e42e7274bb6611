// Holds tegula's declarations of NVIDIA's driver against the toolkit's header, where that is installed.
#include "runtime/driver_api.h"

#include "support/unit_test.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

static void constants_agree(void **state) {
  (void)state;
#define CHECK_CONSTANT(name, value) assert_int_equal(name, value);
  FOR_EACH_DRIVER_CONSTANT(CHECK_CONSTANT)
}

#define CHECK_MEMBER(ours, member, theirs, their_member)                    \
  assert_int_equal(offsetof(ours, member), offsetof(theirs, their_member)); \
  assert_int_equal(sizeof(((ours *)0)->member), sizeof(((theirs *)0)->their_member))
#define CHECK_COPY(member, their_member) CHECK_MEMBER(CudaCopy, member, CUDA_MEMCPY3D, their_member)
#define CHECK_COPY_END(end, prefix)                \
  CHECK_COPY(end.memory_type, prefix##MemoryType); \
  CHECK_COPY(end.host, prefix##Host);              \
  CHECK_COPY(end.device, prefix##Device);          \
  CHECK_COPY(end.pitch, prefix##Pitch);            \
  CHECK_COPY(end.height, prefix##Height)
#define CHECK_NODE(member, their_member) CHECK_MEMBER(CudaKernelNode, member, CUDA_KERNEL_NODE_PARAMS_v2, their_member)

static void structures_agree(void **state) {
  (void)state;
  assert_int_equal(sizeof(CudaCopy), sizeof(CUDA_MEMCPY3D));
  CHECK_COPY_END(source, src);
  CHECK_COPY_END(target, dst);
  CHECK_COPY(width_bytes, WidthInBytes);
  CHECK_COPY(height, Height);
  CHECK_COPY(depth, Depth);
  assert_int_equal(sizeof(CudaKernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
  CHECK_NODE(function, func);
  CHECK_NODE(grid[0], gridDimX);
  CHECK_NODE(block[0], blockDimX);
  CHECK_NODE(shared_bytes, sharedMemBytes);
  CHECK_NODE(parameters, kernelParams);
  assert_int_equal(sizeof(CudaEdge), sizeof(CUgraphEdgeData));
  CHECK_MEMBER(CudaEdge, from_port, CUgraphEdgeData, from_port);
  CHECK_MEMBER(CudaEdge, type, CUgraphEdgeData, type);
}

// The header renames a function that has a later version. Only this one's came after CUDA 12.0, with the same type.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

static void functions_have_the_current_names_and_types(void **state) {
  (void)state;
#define CudaCopy CUDA_MEMCPY3D
#define CudaKernelNode CUDA_KERNEL_NODE_PARAMS
#define CudaEdge CUgraphEdgeData
#define SPELL(name) #name
#define CHECK_FUNCTION(name, ...)          \
  assert_string_equal(#name, SPELL(name)); \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), CudaResult(__VA_ARGS__)), #name);
  FOR_EACH_DRIVER_FUNCTION(CHECK_FUNCTION)
  FOR_EACH_LATER_DRIVER_FUNCTION(CHECK_FUNCTION)
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(constants_agree), cmocka_unit_test(structures_agree),
                                     cmocka_unit_test(functions_have_the_current_names_and_types)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
enum { SKIPPED = 77 };

int main(void) { return SKIPPED; }
#endif
