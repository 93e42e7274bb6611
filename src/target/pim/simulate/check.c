// Walks the program with a tag in place of each byte, which says what part of what element the byte is.
#include "target/pim/simulate/check.h"

#include <inttypes.h>
#include <string.h>

#include "support/allowance.h"
#include "target/pim/simulate/conflicts.h"
#include "target/pim/simulate/ordering.h"
#include "target/pim/simulate/usage.h"
#include "target/pim/simulate/walk.h"

// The third round shows a program that alternates between two buffers coming back to the first.
enum { CHECKED_ROUNDS = 3 };

// Any other tag is a width in bits, plus TAG_NEXT_BYTE for each byte of the element before this one.
typedef uint8_t Tag;
enum { TAG_UNWRITTEN = 0, TAG_ZERO = 63, TAG_NEXT_BYTE = 64 };

// Its tags start at `address`.
typedef struct {
  const char *name;
  Tag *tags;
  int64_t address;
} TaggedMemory;

typedef struct {
  Context *context;
  const PimProgram *program;
  TaggedMemory *locals, global;
  Ordering *ordering;
} Checker;

static Tag *tags_at(const TaggedMemory *memory, int64_t address) { return &memory->tags[address - memory->address]; }

static void tag_elements(const TaggedMemory *memory, ByteRange range, int bits) {
  Tag *tags = tags_at(memory, range.address);
  int64_t done = 0;
  for (; done < min_of(bytes_of_bits(bits), range.bytes); done++) tags[done] = (Tag)(bits + done * TAG_NEXT_BYTE);
  for (; done < range.bytes; done *= 2) memcpy(tags + done, tags, (size_t)min_of(done, range.bytes - done));
}

// The address of the first byte that keeps the range from being elements of that width, or -1.
static int64_t find_misfit(const TaggedMemory *memory, ByteRange range, int bits) {
  const Tag *tags = tags_at(memory, range.address);
  int size = bytes_of_bits(bits);
  bool is_uniform = !memcmp(tags, tags + size, (size_t)(range.bytes - size));
  for (int64_t first = 0; first < (is_uniform ? size : range.bytes); first += size) {
    for (int i = 0; i < size; i++) {
      if (tags[first + i] != (tags[first] == TAG_ZERO ? TAG_ZERO : bits + i * TAG_NEXT_BYTE))
        return range.address + first + i;
    }
  }
  return -1;
}

static const char *describe_tag(Arena *arena, Tag tag) {
  if (tag == TAG_ZERO) return "a zero byte";
  return arena_format(arena, "byte %d of an element of %d bits", tag / TAG_NEXT_BYTE, tag % TAG_NEXT_BYTE);
}

static bool report_unwritten(const Checker *checker, const Operation *operation, const TaggedMemory *memory,
                             int64_t address) {
  return error_at_point(checker->context, checker->program, operation->point,
                        "reads %s address %" PRId64 " before anything has written it", memory->name, address);
}

static bool check_elements(const Checker *checker, const Operation *operation, ByteRange range) {
  const TaggedMemory *memory = &checker->locals[operation->point.core];
  int64_t misfit = range.bytes ? find_misfit(memory, range, operation->input_bits) : -1;
  if (misfit < 0) return true;
  Tag tag = *tags_at(memory, misfit);
  if (tag == TAG_UNWRITTEN) return report_unwritten(checker, operation, memory, misfit);
  return error_at_point(checker->context, checker->program, operation->point,
                        "reads elements of %d bits from local address %" PRId64 ", but address %" PRId64 " holds %s",
                        operation->input_bits, range.address, misfit, describe_tag(&checker->context->scratch, tag));
}

static bool check_inputs(const Checker *checker, const Operation *operation) {
  if (!operation_is_strided(operation))
    return check_elements(checker, operation, operation->read[0]) &&
           check_elements(checker, operation, operation->read[1]);
  for (int64_t i = 0; i < (operation->input_stride ? operation->instruction.d : 1); i++) {
    ByteRange element = {operation->first_input + i * operation->input_stride, bytes_of_bits(operation->input_bits)};
    if (!check_elements(checker, operation, element)) return false;
  }
  return true;
}

static bool copy_tags(const Checker *checker, const Operation *operation, const TaggedMemory *to, int64_t to_address,
                      const TaggedMemory *from, ByteRange range) {
  const Tag *tags = tags_at(from, range.address), *unwritten = memchr(tags, TAG_UNWRITTEN, (size_t)range.bytes);
  if (unwritten) return report_unwritten(checker, operation, from, range.address + (unwritten - tags));
  memcpy(tags_at(to, to_address), tags, (size_t)range.bytes);
  return true;
}

static bool follow_transfer(const Checker *checker, const Operation *operation, const Operation *recv) {
  const TaggedMemory *local = &checker->locals[operation->point.core], *global = &checker->global;
  ByteRange written = operation->written, read = operation->read[0];
  switch (operation->instruction.code) {
    case PIM_LD: return copy_tags(checker, operation, local, written.address, global, operation->global);
    case PIM_ST: return copy_tags(checker, operation, global, operation->global.address, local, read);
    case PIM_LMV: return copy_tags(checker, operation, local, written.address, local, read);
    case PIM_SEND:
      return copy_tags(checker, operation, &checker->locals[recv->point.core], recv->written.address, local, read);
    case PIM_LLDI:
      memset(tags_at(local, written.address), (uint8_t)operation->instruction.a ? 8 : TAG_ZERO, (size_t)written.bytes);
      return true;
    default: return true;
  }
}

static bool follow(void *user, const Operation *operation, const Operation *recv) {
  const Checker *checker = user;
  PimOpcode code = operation->instruction.code;
  if ((code == PIM_LMV || code == PIM_VMV) && range_intersection(operation->written, operation->read[0]).bytes)
    return error_at_point(checker->context, checker->program, operation->point,
                          "its source and its destination overlap");
  if (operation->unit == UNIT_TRANSFER)
    return follow_transfer(checker, operation, recv) && ordering_follow(checker->ordering, operation, recv);
  if (!check_inputs(checker, operation)) return false;
  tag_elements(&checker->locals[operation->point.core], operation->written, operation->written_bits);
  return true;
}

static void add_host_data(const Checker *checker, int64_t address, int64_t count, int bits, bool is_input) {
  ByteRange range = {address, count * bytes_of_bits(bits)};
  tag_elements(&checker->global, range, bits);
  ordering_add_host_data(checker->ordering, range, is_input);
}

static bool check_output(const Checker *checker, const PimPort *port) {
  int bits = checker->program->widths.activations;
  FOR_EACH (span, port->spans) {
    ByteRange range = {span.address, span.count * bytes_of_bits(bits)};
    if (!range.bytes ||
        (ordering_is_stored(checker->ordering, range) && find_misfit(&checker->global, range, bits) < 0))
      continue;
    return error_at(checker->context, NULL,
                    "output \"%s\": the program does not store %" PRId64
                    " elements of %d bits at global address %" PRId64,
                    port->name, span.count, bits, span.address);
  }
  return true;
}

static bool refuse_scalar_loads(Context *context, const PimProgram *program) {
  for (int core = 0; core < program->core_count; core++) {
    FOR_EACH (instruction, program->cores[core].instructions) {
      if (instruction.code != PIM_SLD) continue;
      return error_at_point(context, program, (ProgramPoint){core, instruction_index, 0},
                            "global memory holds only tensors, whose data may not pass through a register");
    }
  }
  return true;
}

static void earn_for_ports(Allowance *allowance, const PimPort *ports, int count) {
  for (int i = 0; i < count; i++) {
    FOR_EACH (span, ports[i].spans) allowance_earn(allowance, span.count * (int64_t)sizeof(int32_t));
  }
}

// The check and the simulator keep a few bytes for each of the program's, and a small folder may claim any number.
static bool check_affordable(Context *context, const PimProgram *program, const ByteRange *footprints) {
  enum { BYTES_FOR_EACH = sizeof(Tag) + sizeof(int32_t) };
  Allowance allowance = MEMORY_ALLOWANCE;
  earn_for_ports(&allowance, program->inputs.items, program->inputs.count);
  earn_for_ports(&allowance, program->outputs.items, program->outputs.count);
  int64_t bytes = program->global_bytes;
  for (int core = 0; core < program->core_count; core++) {
    allowance_earn(&allowance, program->cores[core].instructions.count * (int64_t)sizeof(Instruction));
    bytes = saturating_add(bytes, footprints[core].bytes);
  }
  return bytes <= allowance.left / BYTES_FOR_EACH ||
         error_at(context, NULL,
                  "expected a program of this size to use at most %" PRId64 " bytes of memory, found %" PRId64,
                  allowance.left / BYTES_FOR_EACH, bytes);
}

bool pim_check(Context *context, const PimProgram *program, const Chip *chip) {
  Arena *arena = &context->scratch;
  int round_count = program->repeats ? CHECKED_ROUNDS : 1;
  if (!refuse_scalar_loads(context, program)) return false;
  const ByteRange *footprints = measure_footprints(context, program, chip, round_count);
  if (!footprints || !check_affordable(context, program, footprints)) return false;
  Checker checker = {context,
                     program,
                     NEW_ARRAY(arena, TaggedMemory, program->core_count),
                     {"global", NEW_ARRAY(arena, Tag, program->global_bytes), 0},
                     ordering_create(context, program)};
  for (int core = 0; core < program->core_count; core++)
    checker.locals[core] =
        (TaggedMemory){"local", NEW_ARRAY(arena, Tag, footprints[core].bytes), footprints[core].address};
  FOR_EACH (block, program->constants) add_host_data(&checker, block.address, block.count, block.bits, false);
  FOR_EACH (port, program->inputs) {
    FOR_EACH (span, port.spans) add_host_data(&checker, span.address, span.count, program->widths.activations, true);
  }
  if (!walk_program(context, program, chip, round_count, follow, &checker)) return false;
  FOR_EACH (port, program->outputs) {
    if (!check_output(&checker, &port)) return false;
  }
  return check_hazards(context, program, chip, round_count);
}
