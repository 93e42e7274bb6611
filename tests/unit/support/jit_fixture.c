#include "jit_fixture.h"

#include "target/cpu/cpu.h"
#include "target/plan_builder.h"

static void unload(void *resource) {
  Loaded *loaded = resource;
  workspace_destroy(loaded->workspace);
  cpu_image_destroy(&loaded->image);
}

Loaded *load_function(Context *context, Function *function) {
  Loaded *loaded = NEW(&context->arena, Loaded);
  context_defer(context, unload, loaded);
  Cpu cpu;
  assert_true(cpu_find(context, NULL, NULL, &cpu));
  loaded->program = program_create(context, function, false);
  loaded->workspace_bytes = plan_build(context, &context->arena, &loaded->program, &loaded->plan);
  CpuBinary binary;
  if (!cpu_program_compile(context, &loaded->program, &cpu.codegen, &binary, &loaded->failure) ||
      !cpu_program_load(&context->arena, &binary, 3, &loaded->plan, &loaded->image, &loaded->failure)) {
    fail_msg("%s", loaded->failure.message);
  }
  loaded->workspace = workspace_create(&loaded->plan, 3);
  return loaded;
}

bool loaded_run(Loaded *loaded) {
  Workspace *workspace = loaded->workspace;
  return workspace_bind(workspace, &loaded->failure) && workspace_place(workspace, &loaded->failure) &&
         plan_execute(workspace, NULL, &loaded->failure);
}
