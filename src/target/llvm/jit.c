#include "target/llvm/jit.h"

#include <stdio.h>

static bool succeeded(LLVMErrorRef error, Failure *failure) {
  if (!error) return true;
  char *message = LLVMGetErrorMessage(error);
  failure_report(failure, "LLVM cannot link the kernels: %s", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

// LLVM's own reporter prints. The first error is the cause of the others.
static void keep_first_error(void *state, LLVMErrorRef error) {
  LLVMErrorRef *kept = state;
  if (kept && !*kept) {
    *kept = error;
  } else {
    LLVMConsumeError(error);
  }
}

// Code calls these for what the CPU lacks, such as fmod or converting to f16. A host that loads tegula as a plug-in
// need not have them among its own symbols.
static void add_support_libraries(LLVMOrcLLJITRef linker) {
  static const char *const libraries[] = {"libm.so.6", "libgcc_s.so.1"};
  for (int i = 0; i < COUNT_OF(libraries); i++) {
    LLVMOrcDefinitionGeneratorRef generator;
    LLVMErrorRef error = LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
        &generator, libraries[i], LLVMOrcLLJITGetGlobalPrefix(linker), NULL, NULL);
    if (error) {
      LLVMConsumeError(error);
    } else {
      LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(linker), generator);
    }
  }
}

static bool add_object(Jit *jit, Bytes object, Failure *failure) {
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(object.data, object.size, "kernels", false);
  return succeeded(LLVMOrcLLJITAddObjectFile(jit->linker, LLVMOrcLLJITGetMainJITDylib(jit->linker), buffer), failure);
}

// Objects are linked when first looked into.
static bool look_up(Jit *jit, const char *name, KernelFunction **function, Failure *failure) {
  LLVMOrcExecutionSessionRef session = LLVMOrcLLJITGetExecutionSession(jit->linker);
  LLVMErrorRef first_error = NULL;
  LLVMOrcExecutorAddress address = 0;
  LLVMOrcExecutionSessionSetErrorReporter(session, keep_first_error, &first_error);
  LLVMErrorRef error = LLVMOrcLLJITLookup(jit->linker, &address, name);
  LLVMOrcExecutionSessionSetErrorReporter(session, keep_first_error, NULL);
  if (error) keep_first_error(&first_error, error);
  *function = (KernelFunction *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
  return succeeded(first_error, failure);
}

bool jit_create(Jit *jit, const ObjectCode *code, KernelFunction **functions, Failure *failure) {
  if (!code->kernel_count) return true;
  if (!codegen_prepare(1, failure) || !succeeded(LLVMOrcCreateLLJIT(&jit->linker, NULL), failure)) return false;
  add_support_libraries(jit->linker);
  FOR_EACH (object, code->objects) {
    if (!add_object(jit, object, failure)) return false;
  }
  for (int i = 0; i < code->kernel_count; i++) {
    char name[32];
    (void)snprintf(name, sizeof(name), KERNEL_NAME_FORMAT, i);
    if (!look_up(jit, name, &functions[i], failure)) return false;
  }
  return true;
}

void jit_destroy(Jit *jit) {
  LLVMErrorRef error = jit->linker ? LLVMOrcDisposeLLJIT(jit->linker) : NULL;
  if (error) LLVMConsumeError(error);
  jit->linker = NULL;
}
