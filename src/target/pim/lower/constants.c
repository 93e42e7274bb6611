#include "target/pim/lower/constants.h"

#include "ir/interpret.h"
#include "ops/broadcast.h"
#include "transform/arrange/constant_budget.h"

// The ops that `root` depends on, operands first, without recursion. `boundary` counts as given.
static Block ops_before(Context *context, Value *root, const Value *boundary) {
  Arena *scratch = &context->scratch;
  Block ops = {0};
  ValueList pending = {0};
  Map entered = {0}, listed = {0};
  LIST_PUSH(scratch, &pending, root);
  while (pending.count) {
    Value *value = pending.items[pending.count - 1];
    if (value != boundary && !map_get(&entered, value)) {
      map_put(scratch, &entered, value, value);
      ScalarList reads = op_reads(context, value->op);
      FOR_EACH (read, reads) LIST_PUSH(scratch, &pending, read->tensor);
      continue;
    }
    pending.count--;
    if (value != boundary && !map_get(&listed, value)) LIST_PUSH(scratch, &ops, value->op);
    map_put(scratch, &listed, value, value);
  }
  return ops;
}

static bool is_affordable(Context *context, Block ops) {
  ConstantBudget budget = constant_budget();
  FOR_EACH (op, ops) {
    if (op_is_constant_work(op) && !constant_budget_admits(context, &budget, op)) return false;
  }
  return true;
}

bool compute_tensor(Lowering *lowering, Value *result, float *elements, Value *input, const void *data) {
  Context *context = lowering->context, *run = lowering->interpreter;
  Function *function = function_create(context);
  result = tensor_convert(&(Builder){context, function, &(Block){0}, NULL}, result, TYPE_F32);
  function->body = ops_before(context, result, input);
  if (!is_affordable(context, function->body))
    return REFUSE(lowering, "a constant takes too much memory or time to compute, for a model of this size");
  if (input) LIST_PUSH(&context->scratch, &function->inputs, (Port){.value = input, .shape = input->shape});
  function_add_output(context, function, "", result);
  context_unwind_to(run, context->arena.on_exhaustion);
  bool is_done = interpret_function(run, function, &data, (void *[]){elements}, NULL);
  if (!is_done) refuse(lowering, "a constant cannot be computed: %s", run->error);
  context_release(run);
  *run = (Context){0};
  return is_done;
}

static bool read_in_place(Context *context, const Domain *domain, const Scalar *constant, Table *table) {
  if (constant->opcode == SCALAR_CONVERT &&
      (constant->type == TYPE_F64 || type_contains(constant->type, constant->operands[0]->type))) {
    return read_in_place(context, domain, constant->operands[0], table);
  }
  if (constant->opcode != SCALAR_READ || constant->expr || !value_is(constant->tensor, OP_CONSTANT)) return false;
  Expr *offset = read_offset(context, constant);
  if (offset->has_data) return false;
  for (int loop = 0; loop < domain->count; loop++) {
    Expr *stride = expr_stride(context, offset, loop);
    if (!stride || !expr_is_constant(stride)) return false;
    table->strides[loop] = stride->value;
  }
  table->type = constant->type;
  table->data =
      (const char *)constant->tensor->op->data + index_at(offset, (int64_t[MAX_LOOPS]){0}) * type_bytes(constant->type);
  return true;
}

bool tabulate(Lowering *lowering, const Domain *domain, Scalar *constant, Table *table) {
  Context *context = lowering->context;
  if (read_in_place(context, domain, constant, table)) return true;
  int64_t size = loops_size(domain, constant->variables);
  if (size > MAX_ELEMENTS || __builtin_popcountll(constant->variables) > MAX_RANK)
    return REFUSE(lowering, "a constant has over %d elements or %d dimensions", MAX_ELEMENTS, MAX_RANK);
  float *elements = NEW_ARRAY(&context->scratch, float, size);
  *table = (Table){.type = TYPE_F32, .data = (const char *)elements};
  Rewriter rewriter = {.context = context};
  Shape shape = {0};
  for (int loop = 0; loop < domain->count; loop++) {
    if (!(constant->variables & variable_bit(loop))) continue;
    rewriter.variables[loop] = expr_variable(context, shape.rank, domain->extents[loop]);
    shape.extents[shape.rank++] = domain->extents[loop];
    table->strides[loop] = size /= domain->extents[loop]->value;
  }
  Builder builder = {context, lowering->function, &(Block){0}, NULL};
  return compute_tensor(lowering, build_map(&builder, &shape, rewrite_scalar(&rewriter, constant)), elements, NULL,
                        NULL);
}

int64_t *table_offsets(Lowering *lowering, const Table *table, const Domain *domain, VariableSet loops) {
  int64_t count = loops_size(domain, loops), variables[MAX_LOOPS] = {0};
  int64_t *offsets = NEW_ARRAY(&lowering->context->scratch, int64_t, count);
  for (int64_t point = 0; point < count; point++) {
    loops_visit(domain, loops, point, variables);
    for (int loop = 0; loop < domain->count; loop++) offsets[point] += variables[loop] * table->strides[loop];
  }
  return offsets;
}

Image *constant_image(Lowering *lowering, const Frame *frame, Scalar *constant) {
  Table table;
  if (!tabulate(lowering, &frame->domain, constant, &table)) return NULL;
  int64_t *offsets[AXIS_COUNT];
  int sizes[AXIS_COUNT];
  for (int axis = 0; axis < AXIS_COUNT; axis++) {
    bool varies = axis == AXIS_CHANNEL || constant->variables & frame->loops[axis];
    offsets[axis] = table_offsets(lowering, &table, &frame->domain, varies ? frame->loops[axis] : 0);
    sizes[axis] = varies ? frame->sizes[axis] : 1;
  }
  Image *image = image_create(lowering, sizes[AXIS_ROW], sizes[AXIS_COLUMN], sizes[AXIS_CHANNEL]);
  float *next = NEW_ARRAY(&lowering->context->arena, float, image_size(image));
  image->values = next;
  for (int y = 0; y < image->height; y++) {
    for (int x = 0; x < image->width; x++) {
      int64_t pixel = offsets[AXIS_ROW][y] + offsets[AXIS_COLUMN][x];
      for (int channel = 0; channel < image->channels; channel++)
        *next++ = table_at(&table, pixel + offsets[AXIS_CHANNEL][channel_point(frame, channel)]);
    }
  }
  return image;
}
