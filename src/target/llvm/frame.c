// What a launch needs to know of a kernel: its threads, and where its buffers lie in the scratch area.
#include "target/buffer_layout.h"
#include "target/llvm/emit.h"

KernelFrame kernel_frame(Context *context, const Op *kernel) {
  BufferLayout layout = buffer_layout(context, kernel->body, NULL);
  KernelFrame frame = {.scratch_bytes = layout.bytes};
  FOR_EACH (placed, layout.buffers)
    LIST_PUSH(&context->arena, &frame.scratch, (ScratchSlot){placed.buffer, placed.offset_bytes});
  return frame;
}

int kernel_threads(const Op *kernel) {
  const Op *last = kernel->body.count ? kernel->body.items[kernel->body.count - 1] : NULL;
  return last && last->opcode == OP_THREADS ? (int)last->domain.extents[0]->value : 0;
}

bool kernel_starts_early(const Op *kernel) {
  FOR_EACH (op, kernel->body.items[kernel->body.count - 1]->body) {
    if (op->opcode == OP_FOLLOW) return true;
  }
  return false;
}
