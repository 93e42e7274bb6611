// The runtime's bitcode is linked into the module of the kernels, and all but the interface is made internal. The image
// is a snapshot whose pointers become relocations, so there is nothing to do at load.
//
// LLVM would hold several copies of the weights. It gets a section of one byte instead, whose header is then made to
// describe the bytes after the end of its file.
#include "target/standalone/object.h"

#include <elf.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#include "runtime/pages.h"
#include "runtime/plan_snapshot.h"
#include "support/integers.h"
#include "support/text.h"
#include "target/llvm/features.h"
#include "target/standalone/embedded.h"

// Linkers put a section of this name last, so that weights of any size keep nothing else out of the code's reach.
#define WEIGHTS_SECTION ".lrodata.tegula"
enum { WEIGHTS_ALIGNMENT = 4096, NOTE_ALIGNMENT = 4 };

typedef struct {
  Context *context;
  const KernelTable *kernels;
  const StandaloneImage *image;
  const char *prefix;
  Bytes runtime;
  LLVMModuleRef module;
} Assembly;

SNAPSHOT_KNOWS(tegula_standalone, 112);
SNAPSHOT_KNOWS(tegula_standalone_port, 48);

static void snapshot_texts(Snapshot *snapshot, const char *const *texts, int count) {
  for (int i = 0; i < count; i++) snapshot_text(snapshot, &texts[i]);
}

static void snapshot_ports(Snapshot *snapshot, const tegula_standalone_port *ports, int count) {
  for (const tegula_standalone_port *port = ports; port < ports + count; port++) {
    const char *const *texts[] = {&port->name, &port->source_name, &port->type};
    for (int i = 0; i < COUNT_OF(texts); i++) snapshot_text(snapshot, texts[i]);
    SNAPSHOT_ARRAY(snapshot, port->dims, port->rank);
    snapshot_texts(snapshot, SNAPSHOT_ARRAY(snapshot, port->dim_names, port->rank), port->rank);
  }
}

static void snapshot_image(Snapshot *snapshot, void *root) {
  const StandaloneImage *image = root;
  const tegula_standalone *model = &image->description;
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, model->inputs, model->input_count), model->input_count);
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, model->outputs, model->output_count), model->output_count);
  snapshot_texts(snapshot, SNAPSHOT_ARRAY(snapshot, model->features, model->feature_count), model->feature_count);
  snapshot_texts(snapshot, SNAPSHOT_ARRAY(snapshot, model->properties, model->property_count),
                 2 * model->property_count);
  const char *const *texts[] = {&model->producer, &model->graph_name, &model->domain, &model->documentation,
                                &model->graph_documentation};
  for (int i = 0; i < COUNT_OF(texts); i++) snapshot_text(snapshot, texts[i]);
  snapshot_plan(snapshot, &image->plan);
}

static LLVMTypeRef pointer_type(const Assembly *assembly) {
  return LLVMPointerTypeInContext(LLVMGetModuleContext(assembly->module), 0);
}

static LLVMValueRef add_constant(const Assembly *assembly, LLVMValueRef value) {
  LLVMValueRef global = LLVMAddGlobal(assembly->module, LLVMTypeOf(value), "");
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  return global;
}

static LLVMValueRef add_section(const Assembly *assembly, const char *name, unsigned alignment, Bytes bytes) {
  LLVMContextRef llvm = LLVMGetModuleContext(assembly->module);
  LLVMValueRef global = add_constant(assembly, LLVMConstStringInContext2(llvm, bytes.data, bytes.size, true));
  LLVMSetSection(global, name);
  LLVMSetAlignment(global, alignment);
  return global;
}

// Those that only pack weights are left out.
static LLVMValueRef add_kernel_table(const Assembly *assembly) {
  const Plan *plan = &assembly->image->plan;
  int count = assembly->kernels->distinct.count;
  LLVMValueRef *functions = NEW_ARRAY(&assembly->context->arena, LLVMValueRef, count);
  for (int i = 0; i < count; i++) functions[i] = LLVMConstNull(pointer_type(assembly));
  for (const Step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->kind != STEP_LAUNCH) continue;
    functions[step->kernel] =
        LLVMGetNamedFunction(assembly->module, assembly->kernels->distinct.items[step->kernel]->name);
  }
  return add_constant(assembly, LLVMConstArray2(pointer_type(assembly), functions, (uint64_t)count));
}

static void add_image(const Assembly *assembly) {
  Arena *arena = &assembly->context->arena;
  LLVMContextRef llvm = LLVMGetModuleContext(assembly->module);
  Bytes snapshot = snapshot_take(arena, assembly->image, sizeof(StandaloneImage), snapshot_image);
  size_t count = snapshot_word_count(snapshot);
  LLVMTypeRef pointer = pointer_type(assembly);
  LLVMValueRef image = LLVMAddGlobal(assembly->module, LLVMArrayType2(pointer, count), STANDALONE_IMAGE_SYMBOL);
  LLVMValueRef *words = NEW_ARRAY(arena, LLVMValueRef, count);
  for (size_t i = 0; i < count; i++) {
    LLVMValueRef word = LLVMConstInt(LLVMInt64TypeInContext(llvm), ((const uint64_t *)snapshot.data)[i], false);
    words[i] = snapshot_is_pointer(snapshot, i) ? LLVMConstGEP2(LLVMInt8TypeInContext(llvm), image, &word, 1)
                                                : LLVMConstIntToPtr(word, pointer);
  }
  words[offsetof(StandaloneImage, plan.kernels) / sizeof(uint64_t)] = add_kernel_table(assembly);
  words[offsetof(StandaloneImage, plan.weights) / sizeof(uint64_t)] =
      add_section(assembly, WEIGHTS_SECTION, WEIGHTS_ALIGNMENT, (Bytes){.data = "w", .size = 1});
  LLVMSetInitializer(image, LLVMConstArray2(pointer, words, count));
  LLVMSetGlobalConstant(image, true);
  LLVMSetAlignment(image, BUFFER_ALIGNMENT);
}

static void append_padded(Text *text, const char *name) {
  text_append(text, name, strlen(name) + 1);
  while (text->length % NOTE_ALIGNMENT) text_append(text, "", 1);
}

static void add_note(const Assembly *assembly) {
  Elf64_Nhdr header = {sizeof(STANDALONE_NOTE_OWNER), strlen(assembly->prefix) + 1, TEGULA_STANDALONE_FORMAT};
  Text note = {.arena = &assembly->context->arena};
  text_append(&note, (const char *)&header, sizeof(header));
  append_padded(&note, STANDALONE_NOTE_OWNER);
  append_padded(&note, assembly->prefix);
  add_section(assembly, ".note.tegula", NOTE_ALIGNMENT, (Bytes){.data = note.characters, .size = note.length});
}

static bool link_runtime(const Assembly *assembly, Failure *failure) {
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRange(assembly->runtime.data, assembly->runtime.size, "runtime", false);
  LLVMModuleRef runtime;
  bool is_read = !LLVMParseBitcodeInContext2(LLVMGetModuleContext(assembly->module), buffer, &runtime);
  LLVMDisposeMemoryBuffer(buffer);
  if (is_read) LLVMSetTarget(runtime, LLVMGetTarget(assembly->module));
  return (is_read && !LLVMLinkModules2(assembly->module, runtime)) ||
         failure_report(failure, "LLVM cannot link the runtime of stand-alone models");
}

// What follows the placeholder, or NULL if the value is not part of the interface.
static const char *exported_ending(LLVMValueRef value) {
  size_t length;
  const char *name = LLVMGetValueName2(value, &length);
  return strncmp(name, STANDALONE_PLACEHOLDER "_", strlen(STANDALONE_PLACEHOLDER "_"))
             ? NULL
             : name + strlen(STANDALONE_PLACEHOLDER);
}

static void hide(LLVMValueRef value) {
  if (!LLVMIsDeclaration(value) && LLVMGetLinkage(value) == LLVMExternalLinkage && !exported_ending(value))
    LLVMSetLinkage(value, LLVMInternalLinkage);
}

static void keep_only_interface(LLVMModuleRef module) {
  for (LLVMValueRef value = LLVMGetFirstFunction(module); value; value = LLVMGetNextFunction(value)) hide(value);
  for (LLVMValueRef value = LLVMGetFirstGlobal(module); value; value = LLVMGetNextGlobal(value)) hide(value);
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMConsumeError(LLVMRunPasses(module, "globaldce", NULL, options));
  LLVMDisposePassBuilderOptions(options);
}

// Through its C API, LLVM would list them in the old .ctors section, which not every linker heeds.
static void list_constructors(const Assembly *assembly) {
  LLVMValueRef list = LLVMGetNamedGlobal(assembly->module, "llvm.global_ctors");
  if (!list) return;
  LLVMValueRef entries = LLVMGetInitializer(list);
  for (int i = 0; i < LLVMGetNumOperands(entries); i++) {
    LLVMValueRef entry = add_constant(assembly, LLVMGetOperand(LLVMGetOperand(entries, i), 1));
    LLVMSetSection(entry, ".init_array");
  }
  LLVMDeleteGlobal(list);
}

static bool apply_prefix(const Assembly *assembly, Failure *failure) {
  for (LLVMValueRef value = LLVMGetFirstFunction(assembly->module); value; value = LLVMGetNextFunction(value)) {
    const char *ending = exported_ending(value);
    if (!ending) continue;
    const char *name = arena_format(&assembly->context->arena, "%s%s", assembly->prefix, ending);
    LLVMValueRef namesake = LLVMGetNamedFunction(assembly->module, name);
    if (namesake && LLVMIsDeclaration(namesake))
      return failure_report(failure, "the C library has a %s too: choose another prefix", name);
    if (namesake) LLVMSetValueName2(namesake, "", 0);
    LLVMSetValueName2(value, name, strlen(name));
  }
  return true;
}

static bool assemble(LLVMModuleRef module, void *state, Failure *failure) {
  Assembly *assembly = state;
  assembly->module = module;
  add_image(assembly);
  if (!link_runtime(assembly, failure)) return false;
  keep_only_interface(module);
  list_constructors(assembly);
  add_note(assembly);
  return apply_prefix(assembly, failure);
}

static Bytes make_room_for_weights(Arena *arena, Bytes object, int64_t weight_bytes) {
  size_t size = (size_t)round_up((int64_t)object.size, BUFFER_ALIGNMENT);
  char *file = memcpy(NEW_ARRAY(arena, char, size), object.data, object.size);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
  Elf64_Shdr *sections = (Elf64_Shdr *)(file + header->e_shoff);
  const char *names = file + sections[header->e_shstrndx].sh_offset;
  for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
    if (strcmp(names + section->sh_name, WEIGHTS_SECTION) != 0) continue;
    section->sh_offset = size;
    section->sh_size = (uint64_t)weight_bytes;
  }
  return (Bytes){.data = file, .size = size};
}

static const char *restrict_features(Arena *arena, const char *features, EmbeddedRuntime runtime,
                                     tegula_standalone *description) {
  const char **names = NEW_ARRAY(arena, const char *, runtime.feature_count);
  Text kept = {.arena = arena};
  for (int i = 0; i < runtime.feature_count; i++) {
    const char *feature = arena_format(arena, "+%s", runtime.features[i]);
    if (!features_include(features, feature)) continue;
    names[description->feature_count++] = runtime.features[i];
    text_print(&kept, "%s%s", kept.length ? "," : "", feature);
  }
  description->features = names;
  return text_string(&kept);
}

bool standalone_object(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                       StandaloneImage *image, const char *prefix, Bytes *head, Failure *failure) {
  const Architecture *architecture =
      target->triple ? architecture_of_triple(context, target->triple) : architecture_of_host();
  EmbeddedRuntime runtime = embedded_runtime(architecture);
  if (!runtime.bitcode.size) {
    return failure_report(failure,
                          "this build of tegula has no runtime for %s: build it with LLVM's clang and that machine's "
                          "C headers installed (Debian: clang-19 and libc6-dev-arm64-cross)",
                          architecture->name);
  }
  // A CPU's name would bring in features that nothing checks, so it only tunes the code.
  CodegenTarget restricted = *target;
  restricted.cpu = architecture->cpus[0].name;
  restricted.features = restrict_features(&context->arena, target->features, runtime, &image->description);
  Assembly assembly = {context, kernels, image, prefix, .runtime = runtime.bitcode};
  Bytes object;
  if (!codegen_whole(context, kernels, &restricted, assemble, &assembly, &object, failure)) return false;
  *head = make_room_for_weights(&context->arena, object, image->description.weight_bytes);
  return true;
}
