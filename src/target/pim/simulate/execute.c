// Memory has an f32 for each byte, and an element's value lies at its first. `pim_check` has shown that elements are
// read as they were written, and that every order which the program allows gives the same values, so any walk will do.
#include "target/pim/simulate/execute.h"

#include <math.h>
#include <string.h>

#include "support/cancel.h"
#include "support/integers.h"
#include "target/pim/simulate/arithmetic.h"
#include "target/pim/simulate/quantizer.h"
#include "target/pim/simulate/usage.h"
#include "target/pim/simulate/walk.h"

typedef enum { MODE_EXACT, MODE_CALIBRATE, MODE_ROUND } Mode;

// Room for the dense operands of an instruction.
typedef struct {
  float *values;
  int64_t capacity;
} Operands;

typedef struct {
  Context *context;
  const PimProgram *program;
  const Chip *chip;
  const ByteRange *footprints;
  float **locals, *global;
  Operands left, right;
  Mode mode;
  Quantizer *quantizer;
  const Matrix *matrices;
  Samples samples;
  int64_t first_sample;   // The one in round 0.
  float *const *outputs;  // NULL while calibrating.
} Machine;

static float *local_at(const Machine *machine, int core, int64_t address) {
  return &machine->locals[core][address - machine->footprints[core].address];
}

static float *reserve(Machine *machine, Operands *operands, int64_t count) {
  if (count >= operands->capacity)
    *operands = (Operands){NEW_ARRAY(&machine->context->scratch, float, 2 * count + 1), 2 * count + 1};
  return operands->values;
}

static float *gather(Machine *machine, Operands *operands, const float *from, int64_t stride, int64_t count) {
  float *values = reserve(machine, operands, count);
  for (int64_t i = 0; i < count; i++) values[i] = from[i * stride];
  return values;
}

static void scatter(float *to, int bits, const float *values, int64_t count) {
  for (int64_t i = 0, size = bytes_of_bits(bits); i < count; i++) to[i * size] = values[i];
}

// Every value that comes into being passes through here.
static void put(Machine *machine, float *to, int quantity, int bits, float *values, int64_t count) {
  if (machine->mode == MODE_CALIBRATE) quantizer_observe(machine->quantizer, quantity, values, count);
  if (machine->mode == MODE_ROUND) quantizer_round(machine->quantizer, quantity, bits, values, count);
  scatter(to, bits, values, count);
}

static int64_t element_count(const PimPort *port) {
  int64_t count = 0;
  FOR_EACH (span, port->spans) count += span.count;
  return count;
}

// The elements of the span that start within the range.
static PortSpan part_within(PortSpan span, int size, ByteRange range) {
  ByteRange shared = range_intersection((ByteRange){span.address, span.count * size}, range);
  if (!shared.bytes) return (PortSpan){span.address, 0, span.quantity};
  int64_t first = ceil_divide(shared.address - span.address, size),
          end = ceil_divide(range_end(shared) - span.address, size);
  return (PortSpan){span.address + first * size, end - first, span.quantity};
}

static void supply_inputs(Machine *machine, ByteRange range, int64_t sample) {
  int bits = machine->program->widths.activations, size = bytes_of_bits(bits);
  FOR_EACH (port, machine->program->inputs) {
    const float *tensor = machine->samples.inputs[port_index] + sample * element_count(&port);
    const int32_t *order = port.order;
    FOR_EACH (span, port.spans) {
      PortSpan part = part_within(span, size, range);
      float *values = reserve(machine, &machine->left, part.count);
      for (int64_t i = 0, first = (part.address - span.address) / size; i < part.count; i++)
        values[i] = tensor[order[first + i]];
      put(machine, &machine->global[part.address], part.quantity, bits, values, part.count);
      order += span.count;
    }
  }
}

static void collect_outputs(const Machine *machine, ByteRange range, int64_t sample) {
  int size = bytes_of_bits(machine->program->widths.activations);
  FOR_EACH (port, machine->program->outputs) {
    float *tensor = machine->outputs[port_index] + sample * element_count(&port);
    const int32_t *order = port.order;
    FOR_EACH (span, port.spans) {
      PortSpan part = part_within(span, size, range);
      for (int64_t i = 0, first = (part.address - span.address) / size; i < part.count; i++)
        tensor[order[first + i]] = machine->global[part.address + i * size];
      order += span.count;
    }
  }
}

static void compute(Machine *machine, const Operation *operation) {
  const Instruction *instruction = &operation->instruction;
  int core = operation->point.core;
  int64_t stride = operation->input_stride, count = operation->written.bytes / bytes_of_bits(operation->written_bits);
  const float *first = local_at(machine, core, operation->first_input), *right = NULL;
  float *result;
  if (operation->unit == UNIT_MATRIX) {
    const Matrix *matrix = &machine->matrices[machine->program->cores[core].groups.items[instruction->c].matrix];
    result = reserve(machine, &machine->left, count);
    compute_product(matrix, gather(machine, &machine->right, first, stride, matrix->rows), instruction->b, result,
                    count);
  } else {
    result = gather(machine, &machine->left, first, stride, instruction->d);
    if (operation->read[1].bytes)
      right =
          gather(machine, &machine->right, local_at(machine, core, operation->read[1].address), stride, instruction->d);
    compute_vector(operation, result, right);
  }
  float *to = local_at(machine, core, operation->written.address);
  if (instruction->code == PIM_VMV) {
    scatter(to, operation->written_bits, result, count);
  } else {
    put(machine, to, instruction->quantity, operation->written_bits, result, count);
  }
}

static void transfer(Machine *machine, const Operation *operation, const Operation *recv) {
  PimOpcode code = operation->instruction.code;
  const Operation *writer = recv ? recv : operation;
  int64_t count = operation->instruction.d, sample = machine->first_sample + operation->point.round;
  float *global = &machine->global[operation->global.address];
  float *to = code == PIM_ST ? global : local_at(machine, writer->point.core, writer->written.address);
  if (code == PIM_LLDI) {
    for (int64_t i = 0; i < count; i++) to[i] = (int8_t)operation->instruction.a;
    return;
  }
  // Cores are in different rounds, and each finds its own round's sample in the same place.
  if (code == PIM_LD && machine->program->repeats) supply_inputs(machine, operation->global, sample);
  memmove(to, code == PIM_LD ? global : local_at(machine, operation->point.core, operation->read[0].address),
          (size_t)count * sizeof(float));
  if (code == PIM_ST && machine->outputs) collect_outputs(machine, operation->global, sample);
}

static bool run_operation(void *user, const Operation *operation, const Operation *recv) {
  if (cancel_is_requested(cancel_watched())) return error_at(((Machine *)user)->context, NULL, CANCELLED_MESSAGE);
  if (operation->unit != UNIT_TRANSFER) {
    compute(user, operation);
  } else if (operation->instruction.code != PIM_WAIT && operation->instruction.code != PIM_SYNC) {
    transfer(user, operation, recv);
  }
  return true;
}

static bool run_samples(Machine *machine, Samples samples) {
  const PimProgram *program = machine->program;
  int64_t round_count = program->repeats ? samples.count : 1;
  machine->samples = samples;
  for (machine->first_sample = 0; machine->first_sample < samples.count; machine->first_sample += round_count) {
    FOR_EACH (block, program->constants) {
      put(machine, &machine->global[block.address], block.quantity, block.bits,
          gather(machine, &machine->left, block.values, 1, block.count), block.count);
    }
    if (!program->repeats) supply_inputs(machine, (ByteRange){0, program->global_bytes}, machine->first_sample);
    if (!walk_program(machine->context, program, machine->chip, round_count, run_operation, machine)) return false;
  }
  return true;
}

static bool calibrate(Machine *machine, Samples samples) {
  Arena *arena = &machine->context->scratch;
  const PimProgram *program = machine->program;
  machine->quantizer = quantizer_create(arena, program);
  machine->mode = MODE_CALIBRATE;
  if (!run_samples(machine, samples)) return false;
  Matrix *matrices = NEW_ARRAY(arena, Matrix, program->matrices.count);
  FOR_EACH (matrix, program->matrices) matrices[matrix_index] = round_weights(arena, matrix, program->widths.weights);
  machine->matrices = matrices;
  machine->mode = MODE_ROUND;
  return true;
}

static void apply_softmax(float *values, int64_t count, bool takes_logarithm) {
  double largest = -INFINITY, sum = 0;
  for (int64_t i = 0; i < count; i++) largest = fmax(largest, values[i]);
  for (int64_t i = 0; i < count; i++) sum += exp(values[i] - largest);
  for (int64_t i = 0; i < count; i++)
    values[i] = (float)(takes_logarithm ? values[i] - largest - log(sum) : exp(values[i] - largest) / sum);
}

bool pim_execute(Context *context, const PimProgram *program, const Chip *chip, Samples samples,
                 const Samples *calibration, float *const *outputs) {
  Arena *arena = &context->scratch;
  int64_t round_count = program->repeats ? max_of(samples.count, calibration ? calibration->count : 0) : 1;
  Machine machine = {.context = context,
                     .program = program,
                     .chip = chip,
                     .footprints = measure_footprints(context, program, chip, round_count),
                     .locals = NEW_ARRAY(arena, float *, program->core_count),
                     .global = NEW_ARRAY(arena, float, program->global_bytes),
                     .matrices = program->matrices.items};
  if (!machine.footprints) return false;
  for (int core = 0; core < program->core_count; core++)
    machine.locals[core] = NEW_ARRAY(arena, float, machine.footprints[core].bytes);
  if (calibration && !calibrate(&machine, *calibration)) return false;
  machine.outputs = outputs;
  if (!run_samples(&machine, samples)) return false;
  FOR_EACH (port, program->outputs) {
    int64_t count = port.host == HOST_NOTHING ? 0 : samples.count * element_count(&port);
    for (int64_t i = 0; i < count; i += port.host_length)
      apply_softmax(outputs[port_index] + i, port.host_length, port.host == HOST_LOG_SOFTMAX);
  }
  return true;
}
