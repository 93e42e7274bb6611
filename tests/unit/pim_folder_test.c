#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/files_fixture.h"
#include "support/pim_sample.h"
#include "target/pim/format/folder.h"
#include "target/pim/format/labels.h"
#include "target/pim/format/verify.h"
#include "target/pim/instructions.h"

static const char *const shared_files[] = {"tegula.json", "config.json", "weights.bin",
                                           "memory.bin",  "ports.bin",   "quantities.bin"};

static bool write_program(Context *context, const char *path, const PimProgram *program, InstructionEncoding encoding) {
  Chip chip = built_in_chip_with(context, (ChipOverrides){.core_count = 2});
  return pim_write_folder(context, path, program, &chip, encoding);
}

static bool write_sample(Context *context, const char *path, InstructionEncoding encoding) {
  PimProgram program = sample_pim_program(context);
  return write_program(context, path, &program, encoding);
}

static PimProgram must_read(Context *context, const char *path) {
  PimProgram program;
  if (!pim_read_folder(context, path, &program)) fail_msg("%s", context->error);
  return program;
}

static void expect_same_file(Context *context, const char *name) {
  size_t first_size, second_size;
  const char *first = read_whole_file(context, arena_format(&context->arena, "first/%s", name), &first_size),
             *second = read_whole_file(context, arena_format(&context->arena, "second/%s", name), &second_size);
  assert_int_equal(first_size, second_size);
  assert_memory_equal(first, second, first_size);
}

static void push_every_instruction(Arena *arena, CoreProgram *core) {
  for (int code = 0; code < PIM_CODE_COUNT; code++) {
    const InstructionInfo *info = &instruction_info[code];
    if (!info->spelling) continue;
    bool has_a = info->keys[0] && !(info->unit == UNIT_SCALAR && info->rs2);
    LIST_PUSH(arena, &core->instructions,
              (Instruction){(uint8_t)code, 2, 4, has_a ? -7 : 0, info->keys[1] ? 3 : 0, info->keys[2] ? INT32_MIN : 0,
                            info->keys[3] ? INT32_MAX : 0, code % 4});
  }
}

static void a_program_survives_both_encodings(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  PimProgram program = sample_pim_program(context);
  push_every_instruction(&context->arena, &program.cores[1]);
  assert_true(write_program(context, "first", &program, ENCODING_BINARY));
  for (InstructionEncoding encoding = ENCODING_BINARY; encoding <= ENCODING_JSON; encoding++) {
    assert_true(write_program(context, "new parent/between/", &program, encoding));
    PimProgram read = must_read(context, "new parent/between");
    assert_true(read.quantities.items[0].scale == 0.1 && read.matrices.items[0].weights[5] == 6);
    assert_int_equal(read.outputs.items[0].host, HOST_SOFTMAX);
    assert_true(write_program(context, "second", &read, ENCODING_BINARY));
    for (int i = 0; i < COUNT_OF(shared_files); i++) expect_same_file(context, shared_files[i]);
    expect_same_file(context, "core_0.pim");
    expect_same_file(context, "core_1.pim");
  }
}

// Written out by the format's description, so that a change to the reader cannot go unnoticed along with the writer's.
static void a_folder_of_version_1_keeps_opening(void **state) {
  static const char manifest[] =
      "{\"version\":1,\"widths\":{\"weights\":4,\"activations\":8,\"sums\":16},\"repeats\":true,\"global_bytes\":4,"
      "\"inputs\":[],\"outputs\":[{\"name\":\"y\",\"type\":\"f32\",\"shape\":[2],\"layout\":\"channels\",\"spans\":"
      "[{\"address\":2,\"count\":2,\"quantity\":0}],\"host\":\"log_softmax\",\"host_length\":2}],"
      "\"quantities\":[{\"layer\":\"a\",\"scale\":0.5,\"is_constant\":false}],"
      "\"constants\":[{\"address\":0,\"count\":1,\"bits\":16,\"quantity\":0}],"
      "\"matrices\":[{\"rows\":1,\"columns\":2}],\"cores\":[{\"matrices\":[0]}]}";
  static const char groups[] = "{\"core_cnt\":1,\"array_group_map\":{\"core0\":[3]}}";
  static const char core[] = "PIMB\1\0\0\0\1\0\0\0\x09\2\1\0\4\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0";
  static const uint32_t labels[] = {1, 0x86AEA11E, 0};
  Context *context = *state;
  enter_temporary_folder(context);
  write_whole_file("tegula.json", manifest, sizeof(manifest) - 1);
  write_whole_file("config.json", groups, sizeof(groups) - 1);
  write_whole_file("core_0.pim", core, sizeof(core) - 1);
  write_whole_file("quantities.bin", labels, sizeof(labels));
  write_whole_file("weights.bin", (const float[]){1, 2}, 8);
  write_whole_file("memory.bin", (const float[]){3}, 4);
  write_whole_file("ports.bin", (const int32_t[]){1, 0}, 8);
  PimProgram program = must_read(context, ".");
  Instruction product = program.cores[0].instructions.items[0];
  assert_true(product.code == PIM_MVMUL && product.rd == 2 && product.a == 4 && product.b == 1 && !product.quantity);
  assert_int_equal(label_of(&product).fingerprint, labels[1]);
  assert_true(program.repeats && program.widths.sums == 16 && program.cores[0].groups.items[0].crossbars == 3);
  assert_true(program.matrices.items[0].weights[1] == 2 && program.constants.items[0].values[0] == 3);
  assert_true(program.outputs.items[0].order[0] == 1 && program.outputs.items[0].host == HOST_LOG_SOFTMAX);
}

static void only_an_earlier_output_is_replaced_and_the_users_files_stay(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  assert_true(write_sample(context, "out", ENCODING_BINARY));
  write_whole_file("out/notes.txt", "mine", 4);
  assert_true(write_sample(context, "out", ENCODING_JSON));
  assert_int_equal(count_matches("out/*.pim"), 0);
  assert_string_equal(read_whole_file(context, "out/notes.txt", NULL), "mine");
  assert_int_equal(mkdir("other", 0777), 0);
  write_whole_file("other/config.json", "mine", 4);
  assert_false(write_sample(context, "other", ENCODING_BINARY));
  expect_error_with(context, "it holds other files and no earlier output");
  assert_false(write_sample(context, "other/config.json", ENCODING_BINARY));
  expect_error_with(context, "a file of that name exists");
  assert_string_equal(read_whole_file(context, "other/config.json", NULL), "mine");
  assert_int_equal(count_matches(".tegula*"), 0);
}

static void a_failed_write_changes_nothing(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  assert_true(write_sample(context, "out", ENCODING_BINARY));
  struct rlimit before;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
  (void)signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max}), 0);
  bool replaced = write_sample(context, "out", ENCODING_JSON), made = write_sample(context, "a/b/c", ENCODING_JSON);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
  assert_false(replaced || made);
  expect_error_with(context, "cannot write folder \"out\": File too large");
  assert_int_equal(count_matches("out/*.pim"), 2);
  assert_int_equal(count_matches("*") + count_matches(".tegula*"), 1);
}

static void an_edited_folder_gives_an_error_with_the_place(void **state) {
  static const char *const cases[][4] = {
      {"out/tegula.json", "\"version\": 1", "\"version\": 2, \"new\": 0", "has format version 2, and this release"},
      {"out/tegula.json", "\"repeats\": false,", "", "repeats: expected true or false, found nothing"},
      {"out/tegula.json", "\"address\": 5", "\"address\": 6", "outputs[0].spans[0]: expected to end within"},
      {"out/tegula.json", "\"count\": 2", "\"count\": 1", "inputs[0].spans: expected the shape's 2 elements, found 1"},
      {"out/tegula.json", "\"quantity\": 2", "\"quantity\": 4", "constants[0]: expected one of the 4 quantities"},
      {"out/tegula.json", "\"host_length\": 3", "\"host_length\": 2", "expected a divisor of 3, found 2"},
      {"out/tegula.json", "\"rows\": 2", "\"rows\": 3", "out/weights.bin: expected 36 bytes, found 24"},
      {"out/config.json", "[2]", "[1, 1]", "core0: expected a group for each of the manifest's 1 matrices, found 2"},
      {"out/core_1.json", "vvadd", "vvdiv", "[5].op: expected the name of an instruction, found \"vvdiv\""},
      {"out/core_1.json", "\"len\"", "\"size\"", "[5]: unknown key \"size\""},
      {"out/core_1.json", "3},", "3}", "out/core_1.json:6:2: the instruction file is not valid JSON"},
  };
  Context *context = *state;
  enter_temporary_folder(context);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    assert_true(write_sample(context, "out", ENCODING_JSON));
    edit_file(context, cases[i][0], cases[i][1], cases[i][2]);
    PimProgram program;
    assert_false(pim_read_folder(context, "out", &program));
    expect_error_with(context, cases[i][3]);
  }
}

// A file that is cut short is always noticed. Other damage may be, and what gets through is safe to verify.
static void damage_file(Context *context, const char *name, const Chip *chip, uint64_t *seed) {
  size_t size;
  const char *path = arena_format(&context->arena, "out/%s", name), *whole = read_whole_file(context, path, &size);
  for (int trial = 0; trial < 40; trial++) {
    PimProgram program;
    write_whole_file(path, whole, (size_t)random_between(seed, 0, (int64_t)size - 2));
    assert_false(pim_read_folder(context, "out", &program));
    expect_error_with(context, name);
    char *damaged = COPY_ARRAY(&context->arena, char, whole, size);
    damaged[random_between(seed, 0, (int64_t)size - 1)] ^= (char)(1 << random_between(seed, 0, 7));
    write_whole_file(path, damaged, size);
    bool is_accepted = pim_read_folder(context, "out", &program) && pim_verify(context, &program, chip);
    assert_true(is_accepted == !context->error);
    context->error = NULL;
    arena_release(&context->scratch);
  }
  write_whole_file(path, whole, size);
}

static void a_damaged_folder_never_crashes_the_reader(void **state) {
  Context *context = *state;
  enter_temporary_folder(context);
  assert_true(write_sample(context, "out", ENCODING_BINARY));
  Chip chip = built_in_chip_with(context, (ChipOverrides){0});
  uint64_t seed = 1;
  for (int i = 0; i < COUNT_OF(shared_files); i++) damage_file(context, shared_files[i], &chip, &seed);
  damage_file(context, "core_0.pim", &chip, &seed);
}

static void quantities_follow_their_instructions_through_edits(void **state) {
  enum { COUNT = 2000 };
  Arena *arena = &((Context *)*state)->arena;
  Label *labels = NEW_ARRAY(arena, Label, COUNT);
  CoreProgram edited = {0};
  for (int i = 0; i < COUNT; i++) {
    labels[i] = label_of(&(Instruction){PIM_SLDI, .a = i, .quantity = i});
    bool is_deleted = i == 0 || (i >= 300 && i < 305) || (i >= 1000 && i < 1900);
    Instruction instruction = {i == 700 ? PIM_SADDI : PIM_SLDI, .a = i, .quantity = -1};
    for (int copies = is_deleted ? 0 : i == 100 ? 3 : 1; copies--;) LIST_PUSH(arena, &edited.instructions, instruction);
  }
  labels_apply(labels, COUNT, &edited);
  FOR_EACH (instruction, edited.instructions)
    assert_in_range(instruction.quantity, instruction.a, instruction.a + (instruction.a == 100));
}

static void the_verifier_names_each_broken_rule(void **state) {
  static const struct {
    int core, index;
    Instruction replacement;
    const char *error;
  } cases[] = {
      {0, 0, {PIM_SLDI, .rd = 9}, "core 0, instruction 4 (mvmul): no setbw has declared the widths yet"},
      {0, 0, {PIM_SETBW, .b = 8}, "obiw: expected 1 to 32, found 0"},
      {0, 1, {PIM_SLDI, .rd = 32}, "rd: expected 0 to 31, found 32"},
      {0, 2, {PIM_LD, .rs1 = 5, .d = 2}, "rs1: expected an even register for a global address, found 5"},
      {0, 2, {PIM_LMV, .d = 0}, "len: expected at least 1, found 0"},
      {0, 2, {PIM_WAIT, .b = 32}, "event_register: expected 0 to 31, found 32"},
      {0, 2, {PIM_SYNC, .a = 2}, "core: expected 0 to 1, found 2"},
      {0, 4, {PIM_MVMUL, .a = 4}, "mbiw: expected 8, found 4"},
      {0, 4, {PIM_MVMUL, .a = 8, .c = 1}, "group: expected one of the core's 1, found number 1"},
      {0, 5, {PIM_SEND, .d = 3}, "core: expected another than its own"},
      {0, 5, {PIM_SEND, .a = 1, .d = 1}, "expected the 1 bytes that core 0 sends in its instruction 5, found 3"},
      {0, 5, {PIM_LLDI, .d = 1}, "core 1, instruction 4 (recv): deadlock: core 0 has no send left for it"},
      {1, 4, {PIM_LLDI, .d = 1}, "core 0, instruction 5 (send): deadlock: core 1 has no recv left for it"},
      {1, 5, {PIM_VVADD, .a = -1, .d = 1}, "rs2: expected 0 to 31, found -1"},
      {1, 6, {PIM_SLDI, .rd = 1}, "cannot end in a scalar instruction"},
  };
  Context *context = *state;
  Chip chip = built_in_chip_with(context, (ChipOverrides){0});
  for (int i = 0; i < COUNT_OF(cases); i++) {
    PimProgram program = sample_pim_program(context);
    assert_true(pim_verify(context, &program, &chip));
    program.cores[cases[i].core].instructions.items[cases[i].index] = cases[i].replacement;
    assert_false(pim_verify(context, &program, &chip));
    expect_error_with(context, cases[i].error);
  }
}

static void the_verifier_refuses_a_chip_that_is_too_small(void **state) {
  static const struct {
    ChipOverrides overrides;
    const char *error;
  } cases[] = {
      {{.core_count = 1}, "the program has 2 cores, but the chip has 1"},
      {{.crossbars_per_core = 1}, "core 0 uses 2 crossbars, but the chip has 1 in a core"},
      {{.crossbar_rows = 1}, "core 0, group 0: its crossbars hold 1 x 256 weights, but its matrix has 2 x 3"},
  };
  PimProgram program = sample_pim_program(*state);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Chip chip = built_in_chip_with(*state, cases[i].overrides);
    assert_false(pim_verify(*state, &program, &chip));
    expect_error(*state, cases[i].error);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_program_survives_both_encodings),
      IR_TEST(a_folder_of_version_1_keeps_opening),
      IR_TEST(only_an_earlier_output_is_replaced_and_the_users_files_stay),
      IR_TEST(a_failed_write_changes_nothing),
      IR_TEST(an_edited_folder_gives_an_error_with_the_place),
      IR_TEST(a_damaged_folder_never_crashes_the_reader),
      IR_TEST(quantities_follow_their_instructions_through_edits),
      IR_TEST(the_verifier_names_each_broken_rule),
      IR_TEST(the_verifier_refuses_a_chip_that_is_too_small),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
