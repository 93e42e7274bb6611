#include "pim_sample.h"

Chip built_in_chip_with(Context *context, ChipOverrides overrides) {
  Chip chip;
  assert_true(chip_load(context, NULL, overrides, &chip));
  return chip;
}

enum { INPUT, PRODUCT, BIAS, OUTPUT };

static const Instruction multiplying_core[] = {
    {PIM_SETBW, .b = 8, .c = 8, .quantity = -1},
    {PIM_SLDI, .rd = 1, .a = 64, .quantity = INPUT},
    {PIM_LD, .rd = 1, .rs1 = 4, .d = 2, .quantity = INPUT},
    {PIM_SLDI, .rd = 2, .a = 1024, .quantity = PRODUCT},
    {PIM_MVMUL, .rd = 2, .rs1 = 1, .a = 8, .quantity = PRODUCT},
    {PIM_SEND, .rd = 2, .rs1 = 2, .a = 1, .d = 3, .quantity = PRODUCT},
};

static const Instruction adding_core[] = {
    {PIM_SETBW, .b = 8, .c = 8, .quantity = -1},
    {PIM_SLDI, .rd = 1, .a = 64, .quantity = BIAS},
    {PIM_LD, .rd = 1, .rs1 = 4, .b = 2, .c = 2, .d = 3, .quantity = BIAS},
    {PIM_SLDI, .rd = 2, .a = 128, .quantity = PRODUCT},
    {PIM_RECV, .rd = 2, .d = 3, .quantity = PRODUCT},
    {PIM_VVADD, .rd = 2, .rs1 = 2, .a = 1, .d = 3, .quantity = OUTPUT},
    {PIM_ST, .rd = 4, .rs1 = 2, .b = 1, .c = 5, .d = 3, .quantity = OUTPUT},
};

PimProgram sample_pim_program(Context *context) {
  static const float weights[] = {1, 2, 3, 4, 5, 6}, bias[] = {0.5F, -1, 2};
  static const int32_t input_order[] = {1, 0}, output_order[] = {0, 1, 2};
  Arena *arena = &context->arena;
  PimProgram program = {{8, 8, 8}, .core_count = 2, .cores = NEW_ARRAY(arena, CoreProgram, 2), .global_bytes = 8};
  for (int i = 0; i < COUNT_OF(multiplying_core); i++)
    LIST_PUSH(arena, &program.cores[0].instructions, multiplying_core[i]);
  for (int i = 0; i < COUNT_OF(adding_core); i++) LIST_PUSH(arena, &program.cores[1].instructions, adding_core[i]);
  LIST_PUSH(arena, &program.cores[0].groups, (ArrayGroup){.crossbars = 2});
  LIST_PUSH(arena, &program.matrices, (Matrix){2, 3, weights});
  LIST_PUSH(arena, &program.constants, (ConstantBlock){2, 3, 8, BIAS, bias});
  LIST_PUSH(arena, &program.quantities, (Quantity){"dense", 0.1, false});
  LIST_PUSH(arena, &program.quantities, (Quantity){"dense", 0, false});
  LIST_PUSH(arena, &program.quantities, (Quantity){"bias", 0, true});
  LIST_PUSH(arena, &program.quantities, (Quantity){"bias", 0, false});
  PimPort input = {"x", TYPE_F32, 2, {1, 2}, "reversed", .order = input_order};
  PimPort output = {
      "y", TYPE_F32, 2, {1, 3}, "channels", .order = output_order, .host = HOST_SOFTMAX, .host_length = 3};
  LIST_PUSH(arena, &input.spans, (PortSpan){0, 2, INPUT});
  LIST_PUSH(arena, &output.spans, (PortSpan){5, 3, OUTPUT});
  LIST_PUSH(arena, &program.inputs, input);
  LIST_PUSH(arena, &program.outputs, output);
  return program;
}
