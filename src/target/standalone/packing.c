#include "target/standalone/packing.h"

#include <string.h>

#include "target/llvm/features.h"
#include "target/setup_builder.h"

// Other instructions have a portable form, but LLVM would end the process on these.
static bool check_instructions(LLVMModuleRef module, void *state, Failure *failure) {
  static const char family[] = "llvm.x86.avx512bf16";
  const Cpu *packer = state;
  if (features_include(packer->codegen.features, "+avx512bf16")) return true;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
    size_t length;
    if (strncmp(LLVMGetValueName2(function, &length), family, strlen(family)) != 0) continue;
    return failure_report(failure,
                          "packing the weights for that CPU needs avx512bf16, which this machine lacks: compile "
                          "the model on one that has it, or with an older --cpu");
  }
  return true;
}

bool standalone_pack_weights(Context *context, const Program *program, const Cpu *cpu, int threads, Plan *plan,
                             CpuImage *image, Failure *failure) {
  Cpu packer = *cpu;
  if (cpu->missing_features && !cpu_find(context, NULL, NULL, &packer))
    return failure_report(failure, "%s", context->error);
  Function setup = *program->function;
  setup.body = (Block){0};
  Program packing = {program->function, kernel_table_build(context, &setup), .weights = program->weights};
  Bytes object;
  if (!codegen_whole(context, &packing.kernels, &packer.codegen, check_instructions, &packer, &object, failure)) {
    return false;
  }
  CpuBinary binary = {{{&object, 1, 1}, packing.kernels.distinct.count}, setup_build(context, &packing)};
  return cpu_program_load(&context->arena, &binary, threads, plan, image, failure);
}
