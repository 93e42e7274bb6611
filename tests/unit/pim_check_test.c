#include "support/pim_sketch.h"
#include "target/pim/simulate/check.h"

static void expect_passes(Sketch *sketch) {
  if (!pim_check(sketch->context, &sketch->program, &sketch->chip)) fail_msg("%s", sketch->context->error);
}

static void expect_refused(Sketch *sketch, const char *part) {
  assert_false(pim_check(sketch->context, &sketch->program, &sketch->chip));
  expect_error_with(sketch->context, part);
}

static void zero(Sketch *sketch, int core, int address, int bytes) {
  sketch_operation(sketch, core, PIM_LLDI, address, 0, 0, bytes);
}

static void produce(Sketch *sketch, int core, int address) {
  zero(sketch, core, 0, 8);
  sketch_operation(sketch, core, PIM_ST, address, 0, 0, 8);
}

static void consume(Sketch *sketch, int core, int address) { sketch_operation(sketch, core, PIM_LD, 0, address, 0, 8); }

static void a_deadlock_says_who_waits_for_whom(void **state) {
  Sketch sketch = sketch_start(*state, 2);
  for (int core = 0; core < 2; core++) {
    sketch_message(&sketch, core, PIM_SEND, 1 - core, 0, 1);
    sketch_message(&sketch, core, PIM_RECV, 1 - core, 0, 1);
  }
  expect_refused(&sketch,
                 "deadlock:\n  core 0, instruction 4 (send) of layer \"first\" waits for core 1 to receive\n"
                 "  core 1, instruction 4 (send) of layer \"first\" waits for core 0 to receive");
  sketch = sketch_start(*state, 2);
  sketch_sync(&sketch, 0, 1, 5);
  sketch_wait(&sketch, 1, 5, 2);
  expect_refused(&sketch, "waits for event 5 to reach 2, from core 0, which has finished");
}

static void a_message_has_one_size(void **state) {
  Sketch sketch = sketch_start(*state, 2);
  sketch_message(&sketch, 0, PIM_SEND, 1, 0, 8);
  sketch_message(&sketch, 1, PIM_RECV, 0, 0, 9);
  expect_refused(&sketch, "sends 8 bytes, but core 1, instruction 4 (recv) of layer \"first\" expects 9");
}

static void a_small_program_cannot_claim_huge_memory(void **state) {
  Sketch sketch = sketch_start(*state, 1);
  zero(&sketch, 0, 0, 8);
  sketch.program.global_bytes = UINT32_MAX;
  expect_refused(&sketch, "bytes of memory, found 4294967303");
}

static void accesses_stay_within_their_memories(void **state) {
  Sketch sketch = sketch_start(*state, 1);
  zero(&sketch, 0, (1 << 20) - 8, 8);
  expect_passes(&sketch);
  zero(&sketch, 0, (1 << 20) - 8, 9);
  expect_refused(&sketch,
                 "core 0, instruction 8 (lldi) of layer \"first\": 9 bytes at address 1048568 lie outside the 1048576 "
                 "bytes of local memory");
  sketch = sketch_start(*state, 1);
  sketch_operation(&sketch, 0, PIM_VMV, 0, 8, INT32_MIN, INT32_MAX);
  expect_refused(&sketch, "bytes of local memory");
  sketch = sketch_start(*state, 1);
  consume(&sketch, 0, 16380);
  expect_refused(&sketch, "8 bytes at address 16380 lie outside the 16384 bytes of global memory");
}

static void every_byte_read_was_written(void **state) {
  Sketch sketch = sketch_start(*state, 1);
  zero(&sketch, 0, 0, 7);
  sketch_operation(&sketch, 0, PIM_VRELU, 100, 0, 0, 8);
  expect_refused(&sketch, "(vrelu) of layer \"first\": reads local address 7 before anything has written it");
  sketch = sketch_start(*state, 1);
  produce(&sketch, 0, 0);
  consume(&sketch, 0, 1);
  expect_refused(&sketch, "reads global address 8 before anything has written it");
}

static void elements_keep_their_width_and_alignment(void **state) {
  static const struct {
    int bits, address;
    const char *error;
  } cases[] = {
      {32, 4, NULL},
      {8, 0, "reads elements of 8 bits from local address 0, but address 0 holds byte 0 of an element of 32 bits"},
      {32, 2, "address 2 holds byte 2 of an element of 32 bits"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Sketch sketch = sketch_start(*state, 1);
    zero(&sketch, 0, 0, 16);
    sketch_widths(&sketch, 0, 32, 32);
    sketch_operation(&sketch, 0, PIM_VRELU, 0, 0, 0, 2);
    sketch_widths(&sketch, 0, cases[i].bits, cases[i].bits);
    sketch_operation(&sketch, 0, PIM_VRELU, 100, cases[i].address, 0, 3);
    cases[i].error ? expect_refused(&sketch, cases[i].error) : expect_passes(&sketch);
  }
}

static void what_the_instruction_set_leaves_undefined_is_refused(void **state) {
  Sketch sketch = sketch_start(*state, 1);
  zero(&sketch, 0, 0, 8);
  sketch_operation(&sketch, 0, PIM_LMV, 7, 0, 0, 8);
  expect_refused(&sketch, "its source and its destination overlap");
  sketch_instruction(&sketch, 0, (Instruction){.code = PIM_SLD});
  zero(&sketch, 0, 0, 8);
  expect_refused(&sketch, "(sld)");
}

static void outputs_are_stored(void **state) {
  Sketch sketch = sketch_start(*state, 1);
  LIST_PUSH(&sketch.context->arena, &sketch.program.outputs, sketch_port(&sketch, 0, 16, false));
  produce(&sketch, 0, 0);
  expect_refused(&sketch, "output \"port\": the program does not store 16 elements of 8 bits at global address 0");
  produce(&sketch, 0, 8);
  expect_passes(&sketch);
}

static void global_data_needs_an_ordering_whatever_the_timing(void **state) {
  enum { NONE, TOO_EARLY, THROUGH_THIRD_CORE, BY_MESSAGE, WAY_COUNT };
  for (int way = NONE; way < WAY_COUNT; way++) {
    Sketch sketch = sketch_start(*state, 3);
    if (way == TOO_EARLY) sketch_sync(&sketch, 0, 1, 0);
    produce(&sketch, 0, 0);
    if (way == THROUGH_THIRD_CORE) {
      sketch_sync(&sketch, 0, 2, 0);
      sketch_wait(&sketch, 2, 0, 1);
      sketch_sync(&sketch, 2, 1, 0);
    }
    if (way == TOO_EARLY || way == THROUGH_THIRD_CORE) sketch_wait(&sketch, 1, 0, 1);
    if (way == BY_MESSAGE) {
      sketch_message(&sketch, 0, PIM_SEND, 1, 0, 1);
      sketch_message(&sketch, 1, PIM_RECV, 0, 0, 1);
    }
    consume(&sketch, 1, 0);
    way > TOO_EARLY ? expect_passes(&sketch)
                    : expect_refused(&sketch, "reads global address 0, which core 0, instruction");
  }
}

static void a_shared_event_proves_only_what_every_order_of_signals_does(void **state) {
  for (int count = 1; count <= 2; count++) {
    Sketch sketch = sketch_start(*state, 3);
    produce(&sketch, 1, 0);
    sketch_sync(&sketch, 1, 0, 0);
    sketch_sync(&sketch, 2, 0, 0);
    for (int i = 0; i < count; i++) sketch_wait(&sketch, 0, 0, 1);
    consume(&sketch, 0, 0);
    count == 2 ? expect_passes(&sketch) : expect_refused(&sketch, "no sync and wait or send and recv orders the two");
  }
  // Core 2 is held up by a shared event of its own, so its signal turns up only after core 0 has gone on.
  Sketch sketch = sketch_start(*state, 3);
  sketch_sync(&sketch, 1, 0, 0);
  for (int core = 0; core < 2; core++) sketch_sync(&sketch, core, 2, 0);
  sketch_wait(&sketch, 0, 0, 1);
  sketch_wait(&sketch, 2, 0, 2);
  sketch_sync(&sketch, 2, 0, 0);
  expect_refused(&sketch,
                 "may release core 0, instruction 2 (wait) of layer \"first\" in place of a signal from core 1");
}

static void the_next_round_waits_for_the_readers_of_this_one(void **state) {
  Sketch sketch = sketch_start(*state, 2);
  produce(&sketch, 0, 0);
  sketch_sync(&sketch, 0, 1, 0);
  sketch_wait(&sketch, 1, 0, 1);
  consume(&sketch, 1, 0);
  expect_passes(&sketch);
  sketch.program.repeats = true;
  expect_refused(&sketch, "(st) of layer \"first\" in round 2 writes, and no sync");
  sketch_sync(&sketch, 1, 0, 0);
  sketch_wait(&sketch, 0, 0, 1);
  expect_passes(&sketch);
  LIST_PUSH(&sketch.context->arena, &sketch.program.inputs, sketch_port(&sketch, 4, 8, false));
  expect_refused(&sketch, "overwrites global address 4, where the host puts the next input");
}

static void an_overwrite_waits_for_the_readers(void **state) {
  Sketch sketch = sketch_start(*state, 2);
  LIST_PUSH(&sketch.context->arena, &sketch.program.inputs, sketch_port(&sketch, 0, 16, false));
  consume(&sketch, 0, 0);
  produce(&sketch, 1, 8);
  expect_passes(&sketch);
  produce(&sketch, 1, 7);
  expect_refused(&sketch, "overwrites global address 7, which core 0, instruction 4 (ld) of layer \"first\" reads");
}

static void a_dependence_that_the_conflict_check_misses_needs_a_fence(void **state) {
  enum { SEEN, MISSED, FENCED };
  for (int way = SEEN; way <= FENCED; way++) {
    Sketch sketch = sketch_start(*state, 1);
    zero(&sketch, 0, 100, 64);
    if (way == FENCED) zero(&sketch, 0, 300, 1);
    sketch_operation(&sketch, 0, PIM_VRELU, 200, way == SEEN ? 100 : 110, 0, 8);
    expect_passes(&sketch);
    sketch.chip.reorder_slots = 4;
    way != MISSED
        ? expect_passes(&sketch)
        : expect_refused(
              &sketch,
              "may overtake core 0, instruction 4 (lldi) of layer \"first\", which also uses local address 110");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_deadlock_says_who_waits_for_whom),
      IR_TEST(a_message_has_one_size),
      IR_TEST(a_small_program_cannot_claim_huge_memory),
      IR_TEST(accesses_stay_within_their_memories),
      IR_TEST(every_byte_read_was_written),
      IR_TEST(elements_keep_their_width_and_alignment),
      IR_TEST(what_the_instruction_set_leaves_undefined_is_refused),
      IR_TEST(outputs_are_stored),
      IR_TEST(global_data_needs_an_ordering_whatever_the_timing),
      IR_TEST(a_shared_event_proves_only_what_every_order_of_signals_does),
      IR_TEST(the_next_round_waits_for_the_readers_of_this_one),
      IR_TEST(an_overwrite_waits_for_the_readers),
      IR_TEST(a_dependence_that_the_conflict_check_misses_needs_a_fence),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
