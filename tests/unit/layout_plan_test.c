// Plans for moving data are carried out here, value by value, on a model of a GPU that knows no algebra.
#include "support/integers.h"
#include "support/layout_fixture.h"

enum { MAX_SLOTS = 1 << 13, UNWRITTEN = -1, WARP_SIZE = 32 };

// The registers of all threads. Each holds the number of an element.
typedef struct {
  int registers, lanes, warps, blocks;
  int values[MAX_SLOTS];
} Threads;

static int thread_count(const Threads *threads) { return threads->lanes * threads->warps * threads->blocks; }

static int *registers_of(Threads *threads, int thread) { return &threads->values[thread * threads->registers]; }

// The layout's inputs are in the hardware's order.
static void distribute(const Layout *layout, Threads *threads) {
  threads->registers = layout_input_size(layout, LAYOUT_REGISTER);
  threads->lanes = layout_input_size(layout, LAYOUT_LANE);
  threads->warps = layout_input_size(layout, LAYOUT_WARP);
  threads->blocks = layout_input_size(layout, LAYOUT_BLOCK);
  assert_in_range(threads->registers * thread_count(threads), 1, MAX_SLOTS);
  for (int slot = 0; slot < threads->registers * thread_count(threads); slot++)
    threads->values[slot] = layout_apply(layout, slot);
}

static void move_registers(const RegisterMove *move, const Threads *old, Threads *new) {
  *new = *old;
  new->registers = layout_input_size(&move->rename, LAYOUT_REGISTER);
  for (int thread = 0; thread < thread_count(old); thread++)
    for (int i = 0; i < new->registers; i++) {
      int from = layout_apply(&move->rename, i);
      for (const LaneSwap *swap = move->swaps; swap < move->swaps + move->swap_count; swap++)
        if (__builtin_parity(thread % old->lanes & swap->lane_mask)) from ^= swap->flip;
      assert_in_range(from, 0, old->registers - 1);
      registers_of(new, thread)[i] = old->values[thread * old->registers + from];
    }
}

static void run_shuffles(const Shuffles *plan, int element_bits, const Threads *source, Threads *target) {
  static Threads sent, received;
  move_registers(&plan->send, source, &sent);
  received = sent;
  assert_true(plan->pack == 1 || plan->pack * element_bits <= 32);
  int64_t shuffle_count = 0;
  for (int first = 0; first < sent.registers; first += plan->pack) {
    if (shuffles_value_stays(plan, first)) continue;
    shuffle_count += ceil_divide(element_bits, 32);
    for (int thread = 0; thread < thread_count(source); thread++) {
      int lane = thread % sent.lanes, from = layout_apply(&plan->source_lane, first + lane * sent.registers);
      memcpy(registers_of(&received, thread) + first, registers_of(&sent, thread - lane + from) + first,
             plan->pack * sizeof(int));
    }
  }
  assert_int_equal(plan->shuffle_count, shuffle_count);
  move_registers(&plan->receive, &received, target);
}

// The most distinct words in one bank, for the lanes of one group. An offset of UNWRITTEN is an idle lane.
static int count_passes(const int64_t *offsets, int count, int element_bytes, int access_bytes) {
  int64_t words[WARP_SIZE][WARP_SIZE];
  int word_counts[WARP_SIZE] = {0}, passes = 0;
  for (int lane = 0; lane < count; lane++)
    for (int byte = 0; byte < access_bytes && offsets[lane] != UNWRITTEN; byte += 4) {
      int64_t word = (offsets[lane] * element_bytes + byte) / 4, *bank = words[word % 32];
      int *size = &word_counts[word % 32], position = 0;
      while (position < *size && bank[position] != word) position++;
      if (position == *size) bank[(*size)++] = word;
      passes = max_of(passes, *size);
    }
  return passes;
}

typedef struct {
  const SharedAccess *access;
  int element_bytes, lanes;
  int64_t addresses[WARP_SIZE];
} Instruction;

// Where one of a lane's elements lies, by the PTX manual's description of each instruction.
static int64_t locate(const Instruction *instruction, int lane, int element) {
  int per_word = max_of(4 / instruction->element_bytes, 1);
  const int64_t *rows = instruction->addresses + 8 * (element / per_word);
  switch (instruction->access->kind) {
    case ACCESS_MATRIX: return rows[lane / 4] + lane % 4 * per_word + element % per_word;
    case ACCESS_MATRIX_TRANSPOSED: return rows[lane % 4 * 2 + element % 2] + lane / 4;
    default: return instruction->addresses[lane] + element;
  }
}

static void check_banks(const Instruction *instruction) {
  const SharedAccess *access = instruction->access;
  int thread_bytes = access->width * instruction->element_bytes, passes = 0;
  int bytes = access->kind == ACCESS_VECTOR ? thread_bytes : 16,
      group = min_of(128 / max_of(bytes, 4), instruction->lanes);
  int lanes = access->kind == ACCESS_VECTOR ? instruction->lanes : thread_bytes / 4 * 8;
  assert_in_range(thread_bytes, access->kind == ACCESS_VECTOR ? 1 : 4, 16);
  for (int lane = 0; lane < lanes; lane++)
    assert_true(instruction->addresses[lane] == UNWRITTEN ||
                instruction->addresses[lane] * instruction->element_bytes % bytes == 0);
  for (int first = 0; first < lanes; first += group) {
    int group_passes = count_passes(instruction->addresses + first, group, instruction->element_bytes, bytes);
    assert_true(group_passes == 0 || group_passes == access->conflicts + 1);
    passes += group_passes;
  }
  assert_int_equal(passes * access->count, access->passes);
}

typedef struct {
  int values[MAX_SLOTS];
  int size;  // For each block, if each has its own.
  bool is_common;
} Memory;

// Moves one round between the memory and the threads' slots. Nothing may be written twice, or read unwritten.
static void run_access(const SharedAccess *access, int element_bytes, bool is_store, int round, Threads *slots,
                       Memory *memory) {
  for (int warp = 0; warp < slots->warps * slots->blocks; warp++) {
    int block = warp / slots->warps, *buffer = memory->values + (memory->is_common ? 0 : block * memory->size);
    if (warp % slots->warps & access->idle_warps || block & access->idle_blocks) continue;
    for (int i = 0; i < access->count; i++) {
      Instruction instruction = {access, element_bytes, slots->lanes, {0}};
      for (int lane = 0; lane < slots->lanes; lane++)
        instruction.addresses[lane] =
            lane & access->idle_lanes
                ? UNWRITTEN
                : (int64_t)layout_apply(&access->address, i + access->count * (warp * slots->lanes + lane));
      check_banks(&instruction);
      for (int lane = 0; lane < slots->lanes; lane++)
        for (int element = 0; element < access->width && !(lane & access->idle_lanes); element++) {
          int64_t offset = locate(&instruction, lane, element);
          assert_in_range(offset, 0, memory->size - 1);
          int *slot =
              registers_of(slots, warp * slots->lanes + lane) + element + access->width * (i + access->count * round);
          assert_true((buffer[offset] == UNWRITTEN) == is_store);
          *(is_store ? &buffer[offset] : slot) = is_store ? *slot : buffer[offset];
        }
    }
  }
}

static RegisterMove renaming(Layout rename) {
  rename.inputs.items[0].name = LAYOUT_REGISTER;
  return (RegisterMove){.rename = rename};
}

static void run_rounds(const Swizzle *plan, int element_bytes, const Threads *source, Threads *target) {
  static Threads stored, loaded;
  static Memory memory;
  RegisterMove gather = renaming(plan->store.registers), scatter = renaming(plan->load.slots);
  move_registers(&gather, source, &stored);
  loaded = stored;
  loaded.registers = layout_output_size(&plan->load.slots, LAYOUT_SLOT);
  memory.size = plan->buffer_bytes / element_bytes;
  memory.is_common = plan->crosses_blocks;
  for (int round = 0; round < plan->round_count; round++) {
    for (int i = 0; i < memory.size * (memory.is_common ? 1 : source->blocks); i++) memory.values[i] = UNWRITTEN;
    run_access(&plan->store, element_bytes, true, round, &stored, &memory);
    for (int i = 0; i < memory.size; i++)
      assert_int_equal(memory.values[i], layout_apply(&plan->shared, round * memory.size + i));
    run_access(&plan->load, element_bytes, false, round, &loaded, &memory);
  }
  move_registers(&scatter, &loaded, target);
}

// Plans a conversion, and checks that following the plan leaves every element where the target wants it.
static Conversion convert(Layout source, Layout target, TransferOptions options) {
  static Threads before, after, expected;
  Conversion plan = conversion_plan(source, target, &options);
  distribute(&source, &before);
  distribute(&target, &expected);
  switch (plan.method) {
    case CONVERSION_FAILED: fail_msg("%s", plan.failure.error); break;
    case CONVERSION_NONE: after = before; break;
    case CONVERSION_REGISTERS: move_registers(&(RegisterMove){.rename = plan.rename}, &before, &after); break;
    case CONVERSION_SHUFFLES: run_shuffles(&plan.shuffles, options.element_bits, &before, &after); break;
    case CONVERSION_SHARED: run_rounds(&plan.swizzle, options.element_bits / 8, &before, &after); break;
  }
  assert_int_equal(after.registers, expected.registers);
  if (memcmp(after.values, expected.values, expected.registers * thread_count(&expected) * sizeof(int)) != 0)
    fail_msg("method %d from %s to %s", plan.method, printed(source), printed(target));
  return plan;
}

static Conversion convert_floats(const char *target) {
  return convert(parsed("register:[1,2] lane:[4,8,16,32,64] warp:[128]"), parsed(target),
                 (TransferOptions){.element_bits = 32});
}

static void what_moves_picks_the_method(void **state) {
  (void)state;
  assert_int_equal(convert_floats("register:[1,2] lane:[4,8,16,32,64] warp:[128]").method, CONVERSION_NONE);
  assert_int_equal(convert_floats("register:[2,1] lane:[4,8,16,32,64] warp:[128]").method, CONVERSION_REGISTERS);
  assert_int_equal(convert_floats("register:[2,0,3] lane:[4,8,16,32,64] warp:[128]").method, CONVERSION_REGISTERS);
  assert_int_equal(convert_floats("register:[4,8] lane:[1,2,16,32,64] warp:[128]").method, CONVERSION_SHUFFLES);
  assert_int_equal(convert_floats("register:[1,2] lane:[4,8,16,32,128] warp:[64]").method, CONVERSION_SHARED);
}

static void shuffles_cost_what_they_should(void **state) {
  (void)state;
  Shuffles lanes = convert_floats("register:[1,2] lane:[8,4,16,32,64] warp:[128]").shuffles;
  assert_true(lanes.shuffle_count == 4 && lanes.select_count == 0);
  Shuffles swap = convert_floats("register:[1,4] lane:[2,8,16,32,64] warp:[128]").shuffles;
  assert_true(swap.shuffle_count == 2 && swap.select_count == 6);
  Shuffles bytes = convert(parsed("register:[1,2] lane:[4,8,16,32,64]"), parsed("register:[1,2] lane:[8,4,16,32,64]"),
                           (TransferOptions){.element_bits = 8})
                       .shuffles;
  assert_true(bytes.pack == 4 && bytes.shuffle_count == 1);
  Shuffles copies =
      convert(parsed("register:[1] lane:[0,2]"), parsed("lane:[1,2]"), (TransferOptions){.element_bits = 32}).shuffles;
  assert_true(copies.shuffle_count == 0 && copies.select_count == 1);
}

static void a_transpose_is_swizzled(void **state) {
  (void)state;
  Layout rows = parsed("register:[32,64,128,256,512] lane:[1,2,4,8,16]");
  Layout columns = parsed("register:[1,2,4,8,16] lane:[32,64,128,256,512]");
  TransferOptions scalar = {.element_bits = 32, .vector_bits = 32, .must_use_shared = true};
  Layout row_major = layout_identity(1024, LAYOUT_OFFSET, "dim0");
  assert_int_equal(access_plan(columns, row_major, false, 1, &scalar).conflicts, 31);
  assert_int_equal(access_plan(columns, row_major, false, 1, &(TransferOptions){.element_bits = 32}).conflicts, 7);
  Swizzle swizzle = convert(rows, columns, scalar).swizzle;
  expect_layout(swizzle.shared, "offset:[1,2,4,8,16,33,66,132,264,528]");
  assert_true(swizzle.vector_bits == 0 && swizzle.bank_bits == 5 && swizzle.segment_bits == 5);
  assert_true(swizzle.store.conflicts == 0 && swizzle.load.conflicts == 0);
  scalar.vector_bits = 0;
  swizzle = convert(rows, columns, scalar).swizzle;
  assert_int_equal(swizzle.store.width * swizzle.load.width, 4);
}

static void rounds_shrink_the_buffer_as_far_as_asked(void **state) {
  (void)state;
  Layout source = parsed("register:[1,2,256,512] lane:[4,8,16,32,64] warp:[128]");
  Layout target = parsed("register:[1,2,256,512] lane:[128,8,16,32,64] warp:[4]");
  const int64_t limits[] = {INT64_MAX, 2048, 1024, 0}, rounds[] = {1, 2, 4, 4};
  for (int i = 0; i < COUNT_OF(limits); i++) {
    Swizzle plan = convert(source, target, (TransferOptions){.element_bits = 32, .buffer_bytes = limits[i]}).swizzle;
    assert_true(plan.round_count == rounds[i] && plan.buffer_bytes == 4096 / rounds[i] && plan.load.width == 4);
  }
}

static void operands_are_loaded_as_matrices(void **state) {
  (void)state;
  MmaGrid grid = {.version = 2, .rank = 2, .warps = {2, 2}};
  const int64_t *shape = SHAPE(64, 64);
  for (int bits = 8; bits <= 32; bits *= 2)
    for (MmaOperand operand = MMA_A; operand <= (bits == 16 ? MMA_B : MMA_A); operand++) {
      Layout rows = layout_blocked(2, shape, SHAPE(1, 128 / bits), SHAPE(8, 4), SHAPE(4, 1), ORDER(1, 0));
      TransferOptions options = {.element_bits = bits, .may_load_matrix = true, .keeps_writer_vector = true};
      Swizzle plan = convert(rows, layout_mma_operand(&grid, operand, 32 / bits, shape), options).swizzle;
      assert_int_equal(plan.load.kind, operand == MMA_A ? ACCESS_MATRIX : ACCESS_MATRIX_TRANSPOSED);
      assert_int_equal(layout_consecutive_along(&plan.shared, LAYOUT_OFFSET, "dim1") >= plan.store.width, true);
      assert_true(plan.round_count == 1 && plan.store.width * bits == 128 && plan.load.width * bits == 128);
      assert_true(plan.store.conflicts == 0 && plan.load.conflicts == 0);
    }
  TransferOptions options = {.element_bits = 16, .may_load_matrix = true};
  SharedAccess load = access_plan(layout_mma_operand(&grid, MMA_A, 2, shape), layout_mma_shared(shape, 128, 16, false),
                                  false, 1, &options);
  assert_true(load.kind == ACCESS_MATRIX && load.width == 8 && load.conflicts == 0);
  expect_layout(load.registers, "slot:[1,2,4,8,16,32] -> register");
}

static void conflicts_within_a_word_are_counted(void **state) {
  (void)state;
  assert_int_equal(bank_conflicts((uint64_t[]){32, 65, 2, 4, 8}, 5, 2, 2), 1);
}

static void conflicts_agree_with_enumeration(void **state) {
  (void)state;
  for (int seed = 0; seed < 10000; seed++) {
    random_state = seed;
    int element_bytes = 1 << draw(4), bytes = min_of(element_bytes << draw(3), 16), range = 4 << draw(8);
    uint64_t bases[WARP_LANE_BITS];
    int64_t offsets[WARP_SIZE];
    for (int bit = 0; bit < WARP_LANE_BITS; bit++) bases[bit] = draw(range) * (bytes / element_bytes);
    for (int lane = 0; lane < WARP_SIZE; lane++) offsets[lane] = combine_vectors(bases, lane);
    assert_int_equal(bank_conflicts(bases, WARP_LANE_BITS, element_bytes, bytes) + 1,
                     count_passes(offsets, 128 / max_of(bytes, 4), element_bytes, bytes));
  }
}

// Shuffles the first `count` bases, and sometimes adds some of them to others.
static void scramble(Layout *layout, int count) {
  int order[WORD_BITS];
  Layout old = *layout;
  draw_order(order, count);
  for (int i = 0; i < count; i++) layout->bases[i] = old.bases[order[i]];
  for (int sums = count > 1 && !draw(3) ? draw(6) : 0; sums > 0; sums--) {
    int to = draw(count);
    layout->bases[to] ^= layout->bases[(to + 1 + draw(count - 1)) % count];
  }
}

// Surjective, with up to three bits of copies.
static Layout draw_distributed(void) {
  LayoutDims inputs = LAYOUT_DIMS({LAYOUT_REGISTER, 1 << draw(5)}, {LAYOUT_LANE, draw(8) ? 32 : 1 << draw(5)},
                                  {LAYOUT_WARP, 1 << draw(3)}, {LAYOUT_BLOCK, draw(8) ? 1 : 2});
  int bits = max_of(dims_bits(&inputs) - (draw(2) ? draw(4) : 0), 0);
  Layout layout = layout_new(&inputs, &LAYOUT_DIMS({"dim0", 1 << bits}));
  for (int i = 0; i < bits; i++) layout.bases[i] = bit_at(i);
  scramble(&layout, dims_bits(&inputs));
  return layout;
}

// The same elements, moved as far as some input, perhaps with a register more or fewer.
static Layout draw_target(Layout source) {
  Layout target = draw(4) ? source : layout_product(source, layout_zeros(2, LAYOUT_REGISTER, "dim0", 1));
  scramble(&target, dims_first_bit(&target.inputs, draw(8) ? 2 + draw(3) : 1));
  return draw(2) ? target : layout_remove_zero_bases(target, LAYOUT_REGISTER);
}

static void random_conversions_move_every_element_without_conflicts(void **state) {
  (void)state;
  int methods[CONVERSION_SHARED + 1] = {0}, loads[ACCESS_MATRIX_TRANSPOSED + 1] = {0}, stores[COUNT_OF(loads)] = {0};
  for (int seed = 0; seed < 10000; seed++) {
    random_state = seed;
    Layout source = draw_distributed(), target = draw_target(source);
    TransferOptions options = {.element_bits = 8 << draw(draw(8) ? 3 : 5)};
    options.vector_bits = draw(4) ? 0 : 8 << draw(4);
    options.may_load_matrix = draw(2);
    options.may_store_matrix = draw(2);
    options.buffer_bytes = draw(2) ? 0 : 64 << draw(8);
    options.keeps_writer_vector = !draw(8);
    Conversion plan = convert(source, target, options);
    methods[plan.method]++;
    if (plan.method != CONVERSION_SHARED) continue;
    assert_true(options.keeps_writer_vector || plan.swizzle.store.conflicts + plan.swizzle.load.conflicts == 0);
    loads[plan.swizzle.load.kind]++;
    stores[plan.swizzle.store.kind]++;
  }
  for (int method = CONVERSION_NONE; method <= CONVERSION_SHARED; method++) assert_true(methods[method] > 50);
  for (int kind = 0; kind < COUNT_OF(loads); kind++) assert_true(loads[kind] > 10 && stores[kind] > 10);
}

// Any layout of shared memory will do, at a price that the plan knows exactly.
static void random_accesses_know_their_conflicts(void **state) {
  (void)state;
  static Threads expected, slots, loaded;
  static Memory memory = {.is_common = true};
  for (int seed = 0; seed < 1000; seed++) {
    random_state = seed;
    Layout layout = draw_distributed();
    Layout shared = layout_identity(memory.size = layout.outputs.items[0].size, LAYOUT_OFFSET, "dim0");
    scramble(&shared, dims_bits(&shared.inputs));
    TransferOptions options = {.element_bits = 8 << draw(4), .may_load_matrix = true};
    SharedAccess load = access_plan(layout, shared, false, 1, &options);
    for (int offset = 0; offset < memory.size; offset++) memory.values[offset] = layout_apply(&shared, offset);
    distribute(&layout, &expected);
    slots = expected;
    slots.registers = load.width * load.count;
    run_access(&load, options.element_bits / 8, false, 0, &slots, &memory);
    move_registers(&(RegisterMove){.rename = load.slots}, &slots, &loaded);
    assert_memory_equal(loaded.values, expected.values, expected.registers * thread_count(&expected) * sizeof(int));
  }
}

static void layouts_that_do_not_go_together_are_refused(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      {"register:[1] lane:[2]", "register:[1,2]", "same number of lanes"},
      {"register:[1]", "register:[1,2]", "outputs differ"},
      {"register:[1] -> dim0:4", "register:[2] -> dim0:4", "the source lacks"},
      {"offset:[1]", "register:[1]", "found \"offset\""},
      {"lane:[1,2,4,8,16,32]", "lane:[1,2,4,8,16,32]", "at most 32 lanes"},
  };
  TransferOptions options = {.element_bits = 32};
  for (int i = 0; i < COUNT_OF(cases); i++)
    expect_failure(conversion_plan(parsed(cases[i][0]), parsed(cases[i][1]), &options).failure, cases[i][2]);
  Layout layout = parsed("register:[1] lane:[2] block:[4]");
  expect_failure(conversion_plan(layout, layout, &(TransferOptions){.element_bits = 4}).failure, "found 4");
  expect_failure(access_plan(layout, parsed("offset:[1,2]"), true, 1, &options).address, "holds every element");
  expect_failure(access_plan(layout, parsed("offset:[1,4] block:[2]"), true, 1, &options).address, "another block");
  expect_failure(access_plan(layout, parsed("offset:[1,2,4]"), true, 2, &options).address, "registers alone");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_moves_picks_the_method),
      cmocka_unit_test(shuffles_cost_what_they_should),
      cmocka_unit_test(a_transpose_is_swizzled),
      cmocka_unit_test(rounds_shrink_the_buffer_as_far_as_asked),
      cmocka_unit_test(operands_are_loaded_as_matrices),
      cmocka_unit_test(conflicts_within_a_word_are_counted),
      cmocka_unit_test(conflicts_agree_with_enumeration),
      cmocka_unit_test(random_conversions_move_every_element_without_conflicts),
      cmocka_unit_test(random_accesses_know_their_conflicts),
      cmocka_unit_test(layouts_that_do_not_go_together_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, release_layouts);
}
