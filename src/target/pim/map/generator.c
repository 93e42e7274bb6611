// Global memory, and the order of a program. Each image and each piece has an address of its own, written once a round.
#include "target/pim/map/generator.h"

#include "support/integers.h"
#include "target/pim/map/events.h"

static void remember(Generator *generator, Map *map, const void *key, const void *value, size_t bytes) {
  map_put(&generator->context->scratch, map, key, arena_copy(&generator->context->scratch, value, 1, bytes));
}

int64_t global_allocate(Generator *generator, int64_t bytes) {
  generator->program->global_bytes += bytes;
  return generator->program->global_bytes - bytes;
}

static int add_quantity(Generator *generator, Quantity quantity) {
  LIST_PUSH(&generator->context->arena, &generator->program->quantities, quantity);
  return generator->program->quantities.count - 1;
}

int first_quantity(Generator *generator, const Layer *layer) {
  const int *known = map_get(&generator->quantities, layer);
  if (known) return *known;
  int first = generator->program->quantities.count;
  for (int i = 0; i < QUANTITY_STEPS + layer->epilogue.count; i++)
    add_quantity(generator, (Quantity){.layer = layer->name});
  remember(generator, &generator->quantities, layer, &first, sizeof(first));
  return first;
}

const Stored *stored_image(Generator *generator, const Image *image, const char *user) {
  if (!map_get(&generator->images, image)) {
    Widths widths = generator->hardware->widths;
    int64_t count = image_size(image);
    Stored stored = {.bits = image->values ? widths.sums : widths.activations};
    stored.address = global_allocate(generator, count * bytes_of_bits(stored.bits));
    stored.quantity = add_quantity(
        generator, (Quantity){image->producer ? image->producer->name : user, image->scale, image->values != NULL});
    ConstantBlock block = {stored.address, count, stored.bits, stored.quantity, image->values};
    if (image->values) LIST_PUSH(&generator->context->arena, &generator->program->constants, block);
    remember(generator, &generator->images, image, &stored, sizeof(stored));
  }
  return map_get(&generator->images, image);
}

int64_t load_pixel(Generator *generator, Assembler *assembler, const Layer *layer, const View *view, InputRun wanted,
                   int64_t to) {
  int channel = 0;
  FOR_EACH (run, view->runs) {
    int64_t first = max_of(wanted.channel, channel), end = min_of(wanted.channel + wanted.count, channel + run.count);
    if (first < end) {
      const Stored *stored = stored_image(generator, run.image, layer->name);
      int64_t element =
          ((int64_t)wanted.y * run.image->width + wanted.x) * run.image->channels + run.first + first - channel;
      Span local = {to, (end - first) * bytes_of_bits(stored->bits)};
      assemble_load(assembler, local, stored->address + element * bytes_of_bits(stored->bits));
      to += local.bytes;
    }
    channel += run.count;
  }
  return to;
}

void release_sum_row(Assembler *assembler, SumRow *row) {
  if (--row->users == 0) local_free(assembler, row->address);
}

static PimPort place_port(Generator *generator, const NetworkPort *source) {
  PimPort port = source->port;
  FOR_EACH (run, source->view.runs) {
    const Stored *stored = stored_image(generator, run.image, port.name);
    LIST_PUSH(&generator->context->arena, &port.spans,
              (PortSpan){stored->address, image_size(run.image), stored->quantity});
  }
  return port;
}

static void generate_batch(Generator *generator, Events *events, const Batch *batch) {
  const Task *first = &generator->tasks.items[batch->tasks.items[0]];
  generator->assemblers[batch->core].quantity = first_quantity(generator, first->node->stage->layer);
  FOR_EACH (task, batch->tasks) events_before_task(events, generator->assemblers, task);
  if (task_is_product(first)) generate_products(generator, batch);
  FOR_EACH (number, batch->tasks) {
    const Task *task = &generator->tasks.items[number];
    (task_is_product(task) ? send_pieces : generate_output)(generator, task);
    events_after_task(events, generator->assemblers, number);
  }
}

int64_t generate_program(Context *context, const Network *network, const Hardware *hardware, TaskList tasks,
                         BatchList batches, PimProgram *program) {
  const Chip *chip = hardware->chip;
  Generator generator = {.context = context,
                         .hardware = hardware,
                         .program = program,
                         .tasks = tasks,
                         .assemblers = NEW_ARRAY(&context->scratch, Assembler, chip->core_count)};
  program->core_count = chip->core_count;
  program->cores = NEW_ARRAY(&context->arena, CoreProgram, chip->core_count);
  for (int core = 0; core < chip->core_count; core++)
    generator.assemblers[core] = assembler_start(&context->arena, chip, &program->cores[core]);
  FOR_EACH (input, network->inputs) LIST_PUSH(&context->arena, &program->inputs, place_port(&generator, &input));
  FOR_EACH (layer, network->layers) first_quantity(&generator, layer);  // Reports list layers in this order.
  FOR_EACH (output, network->outputs) LIST_PUSH(&context->arena, &program->outputs, place_port(&generator, &output));
  Events *events = events_plan(&context->scratch, chip, tasks, program->repeats);
  FOR_EACH (batch, batches) generate_batch(&generator, events, &batch);
  events_end_round(events, generator.assemblers);
  int64_t peak_bytes = 0;
  for (int core = 0; core < chip->core_count; core++) {
    assembler_finish(&generator.assemblers[core]);
    peak_bytes = max_of(peak_bytes, generator.assemblers[core].peak_bytes);
  }
  return peak_bytes;
}
