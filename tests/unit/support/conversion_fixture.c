#include "conversion_fixture.h"

#include <inttypes.h>
#include <string.h>

#include "ir/verify.h"
#include "layout/encodings.h"
#include "support/integers.h"
#include "target/cuda/convert.h"
#include "target/cuda/ptx.h"

enum { MAX_RANK_DRAWN = 3, MAX_REGISTERS = 64, MAX_WARP_BITS = 3, MAX_TENSOR_BITS = 13 };

// Writes 2^bits as a product of `rank` powers of two.
static void draw_factors(uint64_t *seed, int bits, int rank, int64_t *factors) {
  for (int axis = 0; axis < rank; axis++) factors[axis] = 1;
  while (bits-- > 0) factors[random_between(seed, 0, rank - 1)] *= 2;
}

static void shuffle_words(uint64_t *seed, uint64_t *words, int count) {
  for (int i = count - 1; i > 0; i--) {
    uint64_t *other = words + random_between(seed, 0, i), word = *other;
    *other = words[i];
    words[i] = word;
  }
}

static Layout draw_blocked(uint64_t *seed, int rank, const int64_t *shape, int warp_bits) {
  int64_t own[MAX_RANK_DRAWN], lanes[MAX_RANK_DRAWN], warps[MAX_RANK_DRAWN];
  draw_factors(seed, (int)random_between(seed, 0, 4), rank, own);
  draw_factors(seed, WARP_LANE_BITS, rank, lanes);
  draw_factors(seed, warp_bits, rank, warps);
  uint64_t axes[MAX_RANK_DRAWN] = {0, 1, 2};
  shuffle_words(seed, axes, rank);
  return layout_blocked(rank, shape, own, lanes, warps, (int[]){(int)axes[0], (int)axes[1], (int)axes[2]});
}

static Layout draw_slice(uint64_t *seed, const int64_t *shape, int warp_bits) {
  int axis = (int)random_between(seed, 0, 2);
  int64_t parent[3] = {1, 1, 1};
  for (int i = 0; i < 2; i++) parent[i + (i >= axis)] = shape[i];
  return layout_slice(draw_blocked(seed, 3, parent, warp_bits), axis);
}

static Layout draw_mma(uint64_t *seed, const int64_t *shape, int warp_bits, bool is_operand) {
  MmaGrid grid = {.version = 2, .rank = 2};
  draw_factors(seed, warp_bits, 2, grid.warps);
  if (!is_operand) return layout_mma_accumulator(&grid, shape);
  MmaOperand operand = random_between(seed, 0, 1) ? MMA_A : MMA_B;
  return layout_mma_operand(&grid, operand, 1 << random_between(seed, 0, 3), shape);
}

// Inputs beyond the tensor's bits hold copies.
static Layout draw_permutation(uint64_t *seed, const int64_t *shape, int warp_bits) {
  LayoutDims axes = dims_standard(2, shape);
  int register_bits = (int)(max_of(dims_bits(&axes) - WARP_LANE_BITS - warp_bits, 0) + random_between(seed, 0, 2));
  Layout layout = layout_new(
      &LAYOUT_DIMS({LAYOUT_REGISTER, 1 << register_bits}, {LAYOUT_LANE, WARP_THREADS}, {LAYOUT_WARP, 1 << warp_bits}),
      &axes);
  for (int bit = 0; bit < dims_bits(&axes); bit++) layout.bases[bit] = bit_at(bit);
  shuffle_words(seed, layout.bases, dims_bits(&layout.inputs));
  return layout;
}

static Layout draw_layout(uint64_t *seed, const int64_t *shape, int warp_bits) {
  switch (random_between(seed, 0, 4)) {
    case 0: return draw_blocked(seed, 2, shape, warp_bits);
    case 1: return draw_slice(seed, shape, warp_bits);
    case 2: return draw_mma(seed, shape, warp_bits, false);
    case 3: return draw_mma(seed, shape, warp_bits, true);
    default: return draw_permutation(seed, shape, warp_bits);
  }
}

static int64_t register_count(const Layout *layout) { return layout_input_size(layout, LAYOUT_REGISTER); }

Trial trial_random(uint64_t seed) {
  static const ElementType types[] = {TYPE_U8, TYPE_U16, TYPE_F16, TYPE_U32, TYPE_F32, TYPE_U64};
  seed <<= 32;  // It is a counter, so trials must start far apart.
  Trial trial = {.type = types[random_between(&seed, 0, COUNT_OF(types) - 1)]};
  trial.buffer_bytes = random_between(&seed, 0, 1) ? INT64_MAX : 0;
  int warp_bits = (int)random_between(&seed, 0, MAX_WARP_BITS);
  do {
    int64_t shape[2];
    draw_factors(&seed, (int)random_between(&seed, 4, MAX_TENSOR_BITS), 2, shape);
    trial.source = draw_layout(&seed, shape, warp_bits);
    trial.target = draw_layout(&seed, shape, warp_bits);
  } while (max_of(register_count(&trial.source), register_count(&trial.target)) > MAX_REGISTERS);
  // Two independent layouts seldom keep their data within threads or warps, so some are drawn that do.
  int64_t reach = random_between(&seed, 0, 9);
  if (reach <= 1) {
    trial.target = trial.source;
    shuffle_words(&seed, trial.target.bases,
                  layout_input_bits(&trial.source, LAYOUT_REGISTER) + (reach ? WARP_LANE_BITS : 0));
  }
  return trial;
}

Conversion trial_plan(const Trial *trial) {
  TransferOptions options = tile_transfer_options(trial->type);
  options.buffer_bytes = trial->buffer_bytes;
  return conversion_plan(trial->source, trial->target, &options);
}

static int64_t slot_count(const Layout *layout) { return (int64_t)bit_at(dims_bits(&layout->inputs)); }

// An element's number has more bits than a narrow type, so each block takes one byte of it.
static int block_count(ElementType type) { return type_bytes(type) == 1 ? 2 : 1; }

static Expr *place_of(const Threads *threads, const Op *kernel, const Layout *layout, int64_t slot) {
  Context *context = threads->builder.context;
  Expr *block = expr_scale(context, domain_variable(context, &kernel->domain, 0), slot_count(layout));
  return expr_add(context, block,
                  expr_offset(context, expr_scale(context, threads->thread, register_count(layout)), slot));
}

static Shape buffer_shape(Context *context, const Layout *layout, ElementType type) {
  return (Shape){1, {expr_constant(context, block_count(type) * slot_count(layout))}};
}

static Op *build_kernel(Context *context, Function *function, const Trial *trial) {
  Builder builder = {context, function, &function->body, NULL};
  Shape input_shape = buffer_shape(context, &trial->source, trial->type),
        output_shape = buffer_shape(context, &trial->target, trial->type);
  Value *input = function_add_input(context, function, "input", trial->type, &input_shape),
        *output = build_buffer(&builder, trial->type, &output_shape);
  function_add_output(context, function, "output", output);
  Op *kernel = build_op(&builder, OP_KERNEL);
  kernel->domain = (Domain){0, 1, 1, {expr_constant(context, block_count(trial->type))}};
  kernel->expr = expr_constant(context, 0);
  Threads threads =
      threads_begin(context, function, kernel, WARP_THREADS * (int)layout_input_size(&trial->source, LAYOUT_WARP));
  Scalar *values[MAX_REGISTERS];
  for (int slot = 0; slot < register_count(&trial->source); slot++)
    values[slot] = threads_keep(
        &threads, scalar_read(context, input, (Expr *[]){place_of(&threads, kernel, &trial->source, slot)}));
  Conversion conversion = trial_plan(trial);
  Scalar **converted = tile_follow(&threads, &conversion, values);
  Op *assign = build_op(&threads.builder, OP_ASSIGN);
  for (int slot = 0; slot < register_count(&trial->target); slot++)
    op_add_store(context, assign, output, place_of(&threads, kernel, &trial->target, slot), converted[slot], NULL);
  function->level = LEVEL_VECTOR;
  return kernel;
}

TrialKernel trial_compile(Context *context, const Trial *trial) {
  Function *function = function_create(context);
  const Op *op = build_kernel(context, function, trial);
  if (!verify_function(context, function)) fail_msg("%s", context->error);
  KernelTable table = kernel_table_build(context, function);
  const Kernel *kernel = kernel_table_find(&table, op);
  Failure failure;
  const char *ptx = ptx_text(context, &table, "sm_80", CODE_ASSEMBLY, &failure);
  if (!ptx) fail_msg("%s", failure.message);
  return (TrialKernel){
      ptx,           kernel->name, (uint32_t)kernel_threads(op), (uint32_t)kernel->frame.scratch_bytes->value, 2,
      trial->source, trial->target};
}

// What each place holds. An odd factor spreads the element's number over a wide type, and keeps numbers distinct.
static char *expected_bytes(Context *context, const Layout *places, ElementType type) {
  char *bytes = NEW_ARRAY(&context->arena, char, block_count(type) * slot_count(places) * type_bytes(type));
  for (int64_t i = 0; i < block_count(type) * slot_count(places); i++) {
    uint64_t mark = (layout_apply(places, (uint64_t)i) + 1) * 0x9e3779b97f4a7c15 >> 8 * (i / slot_count(places));
    bits_store(type, bytes, i, mark & type_mask(type));
  }
  return bytes;
}

static bool copy(Device *device, DeviceCommandKind kind, char *target, const char *source, size_t bytes,
                 Failure *failure) {
  return device->methods->submit(device, NULL, &(DeviceCommand){kind, .copy = {target, source, bytes, 1}}, NULL,
                                 failure);
}

static bool compare(const Layout *places, ElementType type, const char *found, const char *expected, Failure *failure) {
  for (int64_t i = 0; i < block_count(type) * slot_count(places); i++) {
    if (bits_load(type, found, i) != bits_load(type, expected, i))
      return failure_report(failure, "place %" PRId64 " of the output has the wrong element", i);
  }
  return true;
}

bool trial_run(Context *context, const TrialKernel *kernel, ElementType type, DeviceCounters *counters,
               Failure *failure) {
  enum { MAX_PARAMETERS = 4 };
  Device *device = emulator_open(TRIAL_ARCHITECTURE, failure);
  if (!device) return false;
  const DeviceMethods *methods = device->methods;
  int blocks = block_count(type);
  size_t input_bytes = blocks * slot_count(&kernel->input) * type_bytes(type),
         output_bytes = blocks * slot_count(&kernel->output) * type_bytes(type);
  char *input = methods->allocate(device, input_bytes, "the input", failure),
       *output = methods->allocate(device, output_bytes, "the output", failure),
       *found = NEW_ARRAY(&context->arena, char, output_bytes);
  DeviceModule *module = input && output ? methods->load(device, kernel->ptx, failure) : NULL;
  DeviceLaunch launch = {module ? methods->find(device, module, kernel->name, kernel->shared_bytes, failure) : NULL,
                         (uint32_t)blocks,
                         kernel->threads,
                         kernel->shared_bytes,
                         kernel->parameter_count,
                         .parameters = (uint64_t[MAX_PARAMETERS]){(uintptr_t)input, (uintptr_t)output}};
  DeviceCounters all = {0};
  bool is_right =
      launch.kernel &&
      copy(device, COMMAND_UPLOAD, input, expected_bytes(context, &kernel->input, type), input_bytes, failure) &&
      methods->submit(device, NULL, &(DeviceCommand){COMMAND_LAUNCH, .launch = launch}, &all, failure) &&
      copy(device, COMMAND_DOWNLOAD, found, output, output_bytes, failure) &&
      compare(&kernel->output, type, found, expected_bytes(context, &kernel->output, type), failure);
  *counters = (DeviceCounters){.instructions = all.instructions / blocks,
                               .shared_accesses = all.shared_accesses / blocks,
                               .bank_conflicts = all.bank_conflicts / blocks};
  methods->unload(device, module);
  methods->free(device, input);
  methods->free(device, output);
  methods->close(device);
  return is_right;
}
