// Emission uses the context and so stays on the calling thread. It fills several modules, each in an LLVM context of
// its own, and the thread pool then compiles those at once. Going round by round bounds how much LLVM IR exists at a
// time.
#include "target/llvm/codegen.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "runtime/cores.h"
#include "runtime/pages.h"
#include "runtime/pool.h"
#include "support/build_id.h"
#include "support/integers.h"
#include "support/text.h"
#include "target/llvm/message.h"

enum {
  UNITS_PER_THREAD = 8,  // In a round; enough to even out kernels of very different sizes.
  MAX_KERNELS_PER_UNIT = 16,
  HURRIED_TEXT_BYTES = 2 << 20,  // Of the kernels. So much takes two cores about a second.
  // LLVM ends the process when an allocation fails, so it is only started with this much address space to spare for
  // each thread. Most of it is the heap that the C library reserves for a new thread.
  HEADROOM_BYTES = 192 << 20,
};

typedef struct {
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMMemoryBufferRef output;
  char *error;
} Unit;

typedef struct {
  Context *context;
  const CodegenTarget *target;
  LLVMCodeGenFileType file_type;
  bool is_hurried;
  int threads;
  LLVMTargetMachineRef *machines;  // One for each thread.
  Unit *units;
  int unit_count;
} Codegen;

static void initialize_targets(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  LLVMInitializeNativeAsmParser();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

// Most processes never compile for another architecture, and are spared the pages of its back end. Only the list of
// targets, which other threads may be searching, is made at the start.
static void initialize_foreign_targets(void) {
#ifdef __aarch64__
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
#else
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
#endif
}

static void clear_units(Codegen *codegen) {
  for (; codegen->unit_count; codegen->unit_count--) {
    Unit *unit = &codegen->units[codegen->unit_count - 1];
    if (unit->output) LLVMDisposeMemoryBuffer(unit->output);
    LLVMDisposeMessage(unit->error);
    LLVMContextDispose(unit->context);
  }
}

// May run more than once.
static void release_codegen(void *resource) {
  Codegen *codegen = resource;
  clear_units(codegen);
  for (; codegen->threads; codegen->threads--) {
    if (codegen->machines[codegen->threads - 1]) LLVMDisposeTargetMachine(codegen->machines[codegen->threads - 1]);
  }
}

// Returns how many of `threads` have room; 0 if not even one has.
static int threads_with_headroom(int threads) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY) return threads;
  // Heaps stay reserved, so most of the space is left for the model.
  threads = (int)max_of(1, min_of(threads, (int64_t)(limit.rlim_cur / HEADROOM_BYTES / 4)));
  Pages probe = {0};
  while (threads && !pages_create(&probe, (size_t)threads * HEADROOM_BYTES)) threads /= 2;
  pages_destroy(&probe);
  return threads;
}

int codegen_prepare(int threads, Failure *failure) {
  threads = threads_with_headroom(threads);
  if (!threads) return failure_out_of_memory(failure, HEADROOM_BYTES, "generating code");
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_targets);
  return threads;
}

Bytes codegen_identity(Arena *arena) {
  unsigned version[3];
  LLVMGetVersion(&version[0], &version[1], &version[2]);
  Bytes build = build_id_of((void (*)(void))LLVMGetVersion);
  Text identity = {.arena = arena};
  text_append(&identity, (const char *)version, sizeof(version));
  text_append(&identity, build.data, build.size);
  return (Bytes){.data = identity.characters, .size = identity.length};
}

static bool create_machines(Codegen *codegen, Failure *failure) {
  const char *named = codegen->target->triple;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (named) pthread_once(&once, initialize_foreign_targets);
  char *triple = named ? LLVMCreateMessage(named) : LLVMGetDefaultTargetTriple(), *error = NULL;
  LLVMTargetRef backend;
  bool found = !LLVMGetTargetFromTriple(triple, &backend, &error) || failure_report(failure, "LLVM: %s", error);
  for (int i = 0; found && i < codegen->threads; i++) {
    codegen->machines[i] = LLVMCreateTargetMachine(backend, triple, codegen->target->cpu, codegen->target->features,
                                                   LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
  }
  LLVMDisposeMessage(error);
  LLVMDisposeMessage(triple);
  return found;
}

static Codegen *start_codegen(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                              LLVMCodeGenFileType file_type, int wanted_threads, Failure *failure) {
  int threads = codegen_prepare(wanted_threads, failure);
  if (!threads) return NULL;
  Codegen *codegen = NEW(&context->arena, Codegen);
  *codegen = (Codegen){.context = context, .target = target, .file_type = file_type, .threads = threads};
  codegen->is_hurried = kernels->text_bytes > HURRIED_TEXT_BYTES;
  codegen->machines = NEW_ARRAY(&context->arena, LLVMTargetMachineRef, threads);
  codegen->units = NEW_ARRAY(&context->arena, Unit, threads * UNITS_PER_THREAD);
  context_defer(context, release_codegen, codegen);
  return create_machines(codegen, failure) ? codegen : NULL;
}

// LLVM's own handler prints, and exits after an error.
static void keep_first_error(LLVMDiagnosticInfoRef diagnostic, void *state) {
  Unit *unit = state;
  if (!unit->error && LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) {
    unit->error = LLVMGetDiagInfoDescription(diagnostic);
  }
}

static Unit *add_unit(Codegen *codegen) {
  Unit *unit = &codegen->units[codegen->unit_count++];
  *unit = (Unit){.context = LLVMContextCreate()};
  LLVMContextSetDiagnosticHandler(unit->context, keep_first_error, unit);
  LLVMContextSetDiscardValueNames(unit->context, codegen->file_type == LLVMObjectFile);
  unit->module = LLVMModuleCreateWithNameInContext("tegula", unit->context);
  char *triple = LLVMGetTargetMachineTriple(codegen->machines[0]);
  LLVMSetTarget(unit->module, triple);
  LLVMDisposeMessage(triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(codegen->machines[0]);
  LLVMSetModuleDataLayout(unit->module, layout);
  LLVMDisposeTargetData(layout);
  return unit;
}

static void emit_kernel(Codegen *codegen, Unit *unit, const Kernel *kernel) {
  bool is_hurried = codegen->is_hurried && !kernel_threads(kernel->op);
  LLVMValueRef function = llvm_emit_kernel(codegen->context, unit->module, kernel->name, kernel->op, &kernel->frame,
                                           codegen->target->features, is_hurried);
  arena_release(&codegen->context->scratch);
  LLVMAddTargetDependentFunctionAttr(function, "target-cpu", codegen->target->cpu);
  LLVMAddTargetDependentFunctionAttr(function, "target-features", codegen->target->features);
  if (kernel_threads(kernel->op)) return;
  LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", codegen->target->tuning);
  // Without a frame pointer LLVM does not align the stack, and most spilled vectors then straddle two cache lines.
  LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "all");
  // Without these, LLVM splits 512-bit vectors in two on CPUs that it thinks slow down for them.
  LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
  LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", "512");
}

static void run_passes(const char *passes, LLVMTargetMachineRef machine, const Unit *unit) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMConsumeError(LLVMRunPasses(unit->module, passes, machine, options));
  LLVMDisposePassBuilderOptions(options);
}

static void compile_unit(const Codegen *codegen, LLVMTargetMachineRef machine, Unit *unit) {
#ifndef NDEBUG
  if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &unit->error)) return;
  LLVMDisposeMessage(unit->error);
  unit->error = NULL;
#endif
  if (codegen->target->passes) run_passes(codegen->target->passes, machine, unit);
  LLVMTargetMachineEmitToMemoryBuffer(machine, unit->module, codegen->file_type, &unit->error, &unit->output);
}

static void compile_units(void *state, int thread, int64_t first, int64_t end) {
  Codegen *codegen = state;
  for (int64_t i = first; i < end; i++) compile_unit(codegen, codegen->machines[thread], &codegen->units[i]);
}

static bool check_unit(const Unit *unit, Failure *failure) {
  return !unit->error || failure_report(failure, "LLVM cannot compile a kernel: %s", unit->error);
}

// With a NUL after it.
static Bytes keep_output(const Codegen *codegen, const Unit *unit) {
  size_t size = LLVMGetBufferSize(unit->output);
  char *copy = NEW_ARRAY(&codegen->context->arena, char, size + 1);
  return (Bytes){.data = memcpy(copy, LLVMGetBufferStart(unit->output), size), .size = size};
}

static bool compile_round(Codegen *codegen, const Kernel *const *kernels, int count, BytesList *objects,
                          Failure *failure) {
  int unit_count = (int)min_of(count, (int64_t)codegen->threads * UNITS_PER_THREAD);
  for (int i = 0; i < unit_count; i++) {
    Unit *unit = add_unit(codegen);
    // Neighbours cost about the same, so they go to different units.
    for (int k = i; k < count; k += unit_count) emit_kernel(codegen, unit, kernels[k]);
  }
  pool_run(codegen->threads, unit_count, compile_units, codegen);
  for (int i = 0; i < unit_count; i++) {
    Unit *unit = &codegen->units[i];
    if (!check_unit(unit, failure)) return false;
    LIST_PUSH(&codegen->context->arena, objects, keep_output(codegen, unit));
  }
  clear_units(codegen);
  return true;
}

bool codegen_objects(Context *context, const KernelTable *kernels, const CodegenTarget *target, ObjectCode *code,
                     Failure *failure) {
  int count = kernels->distinct.count;
  *code = (ObjectCode){.kernel_count = count};
  int threads = (int)max_of(1, min_of(count, cores_available()));
  Codegen *codegen = start_codegen(context, kernels, target, LLVMObjectFile, threads, failure);
  if (!codegen) return false;
  int round_size = codegen->threads * UNITS_PER_THREAD * MAX_KERNELS_PER_UNIT;
  for (int first = 0; first < count; first += round_size) {
    int size = (int)min_of(round_size, count - first);
    if (!compile_round(codegen, kernels->distinct.items + first, size, &code->objects, failure)) return false;
  }
  release_codegen(codegen);
  return true;
}

bool codegen_whole(Context *context, const KernelTable *kernels, const CodegenTarget *target, ModuleEditor *edit,
                   void *state, Bytes *object, Failure *failure) {
  Codegen *codegen = start_codegen(context, kernels, target, LLVMObjectFile, 1, failure);
  if (!codegen) return false;
  Unit *unit = add_unit(codegen);
  FOR_EACH (kernel, kernels->distinct) emit_kernel(codegen, unit, kernel);
  if (!edit(unit->module, state, failure)) return false;
  compile_unit(codegen, codegen->machines[0], unit);
  if (!check_unit(unit, failure)) return false;
  *object = keep_output(codegen, unit);
  release_codegen(codegen);
  return true;
}

const char *codegen_text(Context *context, const KernelTable *kernels, const CodegenTarget *target, CodeForm form,
                         Failure *failure) {
  Codegen *codegen = start_codegen(context, kernels, target, LLVMAssemblyFile, 1, failure);
  if (!codegen) return NULL;
  Unit *unit = add_unit(codegen);
  FOR_EACH (kernel, kernels->distinct) emit_kernel(codegen, unit, kernel);
  if (form == CODE_LLVM_IR) return llvm_keep_message(context, LLVMPrintModuleToString(unit->module));
  compile_unit(codegen, codegen->machines[0], unit);
  return check_unit(unit, failure) ? keep_output(codegen, unit).data : NULL;
}
