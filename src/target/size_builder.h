// Compiles index expressions over a function's symbols into the runtime's size programs, and describes the function's
// inputs and outputs in its terms. Equal expressions share a slot.
//
// What depends on late symbols is computed by a step just before its first use, and is remembered until the end of that
// loop body. So a run evaluates each size once for each trip of the loop that it stands in.
#pragma once

#include "ir/op.h"
#include "runtime/plan.h"

// The body of the function or of a loop.
typedef struct SizeScope {
  struct SizeScope *outer;
  bool has_ended;
} SizeScope;

typedef struct {
  Context *context;
  Arena *kept;  // Takes the results, which borrow nothing from the context.
  const Function *function;
  SignatureSymbol *symbols;
  SizeScope *scope;
  Map slots;
  LIST(int64_t) initial_slots;
  LIST(bool) is_late;
  LIST(SizeInstruction) instructions, late_instructions;
} SizeBuilder;

SizeBuilder size_builder_start(Context *context, Arena *kept, const Function *function);
Slot size_builder_slot(SizeBuilder *builder, Expr *expr);
void size_builder_enter_loop(SizeBuilder *builder);
void size_builder_leave_loop(SizeBuilder *builder);
// Gives the sizes that a loop carries their initial values, or else their next.
void size_builder_carry(SizeBuilder *builder, const Op *loop, bool is_initial);
// The step that does the late work asked for since the last such step. Its `instruction_count` may be 0.
Step size_builder_take_step(SizeBuilder *builder, const Location *location);
// The function's signature, whose size program computes every slot asked for so far that is not late. The sizes of late
// outputs are left for one last step.
Signature size_builder_finish(SizeBuilder *builder);

bool output_is_late(const Port *port);

// `message` after its place.
const char *located_message(Arena *arena, const Location *location, const char *message);
// The message of a `require`, a `check` or a `bind`, after its place.
const char *op_failure_message(Arena *arena, const Op *op);
