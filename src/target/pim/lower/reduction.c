// Every term of the reduction is traced to the image, channel and pixel that it reads for the first output pixel. The
// window is the smallest grid that holds those pixels, and each weight goes where its term reads. So convolutions,
// products of flattened images and shuffled channels need no cases of their own.
#include "target/pim/lower/reduction.h"

#include <math.h>
#include <stdlib.h>

#include "support/integers.h"
#include "target/pim/lower/access.h"
#include "target/pim/lower/constants.h"
#include "transform/common/contraction.h"

enum {
  MAX_TERMS = 1 << 24,
  MAX_UNROLLED_TERMS = 512,
  MAX_PADDING_TERMS = 1 << 27,  // The interpreter adds these up.
  COPIED_TOGETHER = 16,         // Outputs whose weights fill a cache line.
};

// The outputs that share a point of the loops that the operand follows, and so read the same elements.
typedef struct {
  int point;
  const Site *sites;  // For each point of the reduction loops.
  Source *sources;    // The distinct ones among them, in order.
  int source_count;
} Bundle;

typedef struct {
  Lowering *lowering;
  const Op *op;
  Draft *draft;
  ScalarOpcode combiner;
  Scalar *operand, *weights;  // The weights of a pool are NULL.
  Access access;
  VariableSet bundle_loops;
  int bundle_count, term_count;
  Bundle *bundles;
} Reducer;

static bool match_reduction(Reducer *reducer) {
  Lowering *lowering = reducer->lowering;
  const Op *op = reducer->op;
  Scalar *update = op->accumulators.items[0].update, *factors[2];
  if (match_contraction(op, factors)) {
    if (factors[0]->is_dynamic && factors[1]->is_dynamic)
      return REFUSE(lowering, "crossbars hold constants, and neither factor of this product is one");
    reducer->combiner = SCALAR_ADD;
    reducer->operand = factors[factors[1]->is_dynamic];
    reducer->weights = factors[!factors[1]->is_dynamic];
  } else if (op->accumulators.count == 1 && (update->opcode == SCALAR_ADD || update->opcode == SCALAR_MAX)) {
    int side = update->operands[0]->opcode == SCALAR_ACCUMULATOR;
    reducer->combiner = update->opcode;
    if (update->operands[!side]->opcode == SCALAR_ACCUMULATOR) reducer->operand = update->operands[side];
  }
  if (!reducer->operand || !access_match(lowering->context, reducer->operand, &reducer->access))
    return REFUSE(lowering, "the only reductions are sums, maxima and products with constants, over stored values");
  if (op->accumulators.items[0].initial->is_dynamic) return REFUSE(lowering, "a reduction must start from a constant");
  return true;
}

static int compare_sources(const void *left, const void *right) {
  const Source *a = left, *b = right;
  return a->image != b->image ? a->image->number - b->image->number : a->channel - b->channel;
}

static int compare_inputs(const Bundle *a, const Bundle *b) {
  for (int i = 0; i < a->source_count && i < b->source_count; i++) {
    int order = compare_sources(&a->sources[i], &b->sources[i]);
    if (order) return order;
  }
  return a->source_count - b->source_count;
}

static int compare_bundles(const void *left, const void *right) {
  const Bundle *a = left, *b = right;
  int order = compare_inputs(a, b);
  return order ? order : a->point - b->point;
}

static Bundle trace_bundle(const Reducer *reducer, int point) {
  Arena *scratch = &reducer->lowering->context->scratch;
  const Domain *domain = &reducer->op->domain;
  Site *sites = NEW_ARRAY(scratch, Site, reducer->term_count);
  Bundle bundle = {point, sites, NEW_ARRAY(scratch, Source, reducer->term_count), 0};
  int64_t variables[MAX_LOOPS] = {0};
  loops_visit(domain, reducer->bundle_loops, point, variables);
  int count = 0;
  for (int term = 0; term < reducer->term_count; term++) {
    loops_visit(domain, reduction_loops(domain), term, variables);
    sites[term] = access_site(&reducer->access, &reducer->draft->frame, variables);
    if (sites[term].source.image) bundle.sources[count++] = sites[term].source;
  }
  qsort(bundle.sources, (size_t)count, sizeof(Source), compare_sources);
  for (int i = 0; i < count; i++) {
    if (i == 0 || compare_sources(&bundle.sources[i], &bundle.sources[bundle.source_count - 1]))
      bundle.sources[bundle.source_count++] = bundle.sources[i];
  }
  return bundle;
}

// Sorts the bundles by what they read, so that the layer's input has the fewest runs.
static bool trace_bundles(Reducer *reducer) {
  const Domain *domain = &reducer->op->domain;
  reducer->bundle_loops = reducer->draft->frame.loops[AXIS_CHANNEL] & reducer->operand->variables;
  if (loops_size(domain, reducer->bundle_loops | reduction_loops(domain)) > MAX_TERMS)
    return REFUSE(reducer->lowering, "one pixel of its result reads over %d elements", MAX_TERMS);
  reducer->bundle_count = (int)loops_size(domain, reducer->bundle_loops);
  reducer->term_count = (int)loops_size(domain, reduction_loops(domain));
  reducer->bundles = NEW_ARRAY(&reducer->lowering->context->scratch, Bundle, reducer->bundle_count);
  for (int point = 0; point < reducer->bundle_count; point++) reducer->bundles[point] = trace_bundle(reducer, point);
  qsort(reducer->bundles, (size_t)reducer->bundle_count, sizeof(Bundle), compare_bundles);
  return true;
}

// Makes the outputs of each bundle neighbours in the image.
static void order_outputs(const Reducer *reducer) {
  Context *context = reducer->lowering->context;
  Frame *frame = &reducer->draft->frame;
  const Domain *domain = &frame->domain;
  VariableSet loops = frame->loops[AXIS_CHANNEL];
  Expr *point = loops_point(context, domain, loops, shape_variables(context, &reducer->op->result->shape));
  int *points = NEW_ARRAY(&context->scratch, int, frame->sizes[AXIS_CHANNEL]);
  int width = frame->sizes[AXIS_CHANNEL] / reducer->bundle_count;
  int64_t variables[MAX_LOOPS] = {0};
  for (int channel = 0; channel < frame->sizes[AXIS_CHANNEL]; channel++) {
    loops_visit(domain, reducer->bundle_loops, reducer->bundles[channel / width].point, variables);
    loops_visit(domain, loops & ~reducer->bundle_loops, channel % width, variables);
    points[channel] = (int)index_at(point, variables);
  }
  frame->points = points;
}

static WindowAxis enclose_sites(const Reducer *reducer, Axis axis) {
  int64_t first = INT64_MAX, last = INT64_MIN, dilation = 0;
  for (const Bundle *bundle = reducer->bundles; bundle < reducer->bundles + reducer->bundle_count; bundle++) {
    for (const Site *site = bundle->sites; site < bundle->sites + reducer->term_count; site++) {
      if (!site->source.image) continue;
      if (first <= last) dilation = greatest_common_divisor(dilation, site->at[axis] - first);
      first = min_of(first, site->at[axis]);
      last = max_of(last, site->at[axis]);
    }
  }
  if (first > last) first = last = 0;
  dilation = max_of(dilation, 1);
  int64_t stride = max_of(access_stride(&reducer->access, &reducer->draft->frame, axis), 1);
  return (WindowAxis){(int)((last - first) / dilation + 1), (int)stride, (int)dilation, (int)-first};
}

static int64_t tap_of(const Layer *layer, const Site *site) {
  return (site->at[AXIS_ROW] + layer->vertical.padding) / layer->vertical.dilation * layer->horizontal.size +
         (site->at[AXIS_COLUMN] + layer->horizontal.padding) / layer->horizontal.dilation;
}

static int64_t tap_count(const Layer *layer) { return (int64_t)layer->vertical.size * layer->horizontal.size; }

static bool has_empty_window(WindowAxis axis, int outputs, int inputs) {
  for (int output = 0; output < outputs; output++) {
    int64_t start = (int64_t)output * axis.stride - axis.padding, tap = max_of(ceil_divide(-start, axis.dilation), 0);
    if (tap >= axis.size || start + tap * axis.dilation >= inputs) return true;
  }
  return false;
}

// Whether each output takes every tap of the window once, from one channel.
static bool is_pool(const Reducer *reducer) {
  const Layer *layer = reducer->draft->layer;
  const int *inputs = reducer->access.placement->frame.sizes;
  if (reducer->weights || tap_count(layer) > reducer->term_count ||
      has_empty_window(layer->vertical, layer->output->height, inputs[AXIS_ROW]) ||
      has_empty_window(layer->horizontal, layer->output->width, inputs[AXIS_COLUMN])) {
    return false;
  }
  int *takers = NEW_ARRAY(&reducer->lowering->context->scratch, int, tap_count(layer));
  for (int i = 0; i < reducer->bundle_count; i++) {
    const Bundle *bundle = &reducer->bundles[i];
    int taken = 0;
    for (const Site *site = bundle->sites; site < bundle->sites + reducer->term_count; site++) {
      if (site->source.image && takers[tap_of(layer, site)]++ != i) return false;
      taken += site->source.image != NULL;
    }
    if (bundle->source_count != 1 || taken != tap_count(layer)) return false;
  }
  return true;
}

static void make_pool(const Reducer *reducer) {
  Layer *layer = reducer->draft->layer;
  layer->kind = reducer->combiner == SCALAR_MAX ? LAYER_MAX_POOL : LAYER_SUM_POOL;
  int width = layer->output->channels / reducer->bundle_count;
  for (int channel = 0; channel < layer->output->channels; channel++) {
    const Source *source = reducer->bundles[channel / width].sources;
    view_append(&reducer->lowering->context->arena, &layer->input, (ChannelRun){source->image, source->channel, 1});
  }
}

// Neighbouring bundles that read the same channels can be one group. Groups are equal in size.
static int bundles_per_group(const Reducer *reducer) {
  int64_t count = reducer->bundle_count;
  for (int i = 1; i < reducer->bundle_count; i++) {
    if (compare_inputs(&reducer->bundles[i - 1], &reducer->bundles[i])) count = greatest_common_divisor(count, i);
  }
  return (int)count;
}

// A group that reads fewer channels than the widest is filled up with some of that one's, at weight 0.
static void choose_groups(const Reducer *reducer) {
  Layer *layer = reducer->draft->layer;
  const Bundle *widest = reducer->bundles, *end = reducer->bundles + reducer->bundle_count;
  for (const Bundle *bundle = reducer->bundles; bundle < end; bundle++) {
    if (bundle->source_count > widest->source_count) widest = bundle;
  }
  int step = bundles_per_group(reducer);
  layer->groups = reducer->bundle_count / step;
  for (const Bundle *bundle = reducer->bundles; bundle < end; bundle += step) {
    for (int i = 0; i < widest->source_count; i++) {
      Source source = (i < bundle->source_count ? bundle : widest)->sources[i];
      view_append(&reducer->lowering->context->arena, &layer->input, (ChannelRun){source.image, source.channel, 1});
    }
  }
}

// Where each term's weights start in the matrix, for the first output of a bundle; or -1.
static void find_rows(const Reducer *reducer, int number, int64_t *rows) {
  const Layer *layer = reducer->draft->layer;
  const Bundle *bundle = &reducer->bundles[number];
  int64_t inputs = layer->input.channels / layer->groups, outputs = layer->output->channels / layer->groups;
  int64_t first = (int64_t)number * (layer->output->channels / reducer->bundle_count);
  for (int term = 0; term < reducer->term_count; term++) {
    const Site *site = &bundle->sites[term];
    rows[term] = -1;
    if (!site->source.image) continue;
    const Source *source =
        bsearch(&site->source, bundle->sources, (size_t)bundle->source_count, sizeof(Source), compare_sources);
    int64_t channel = first / outputs * inputs + (source - bundle->sources);
    rows[term] = (tap_of(layer, site) * layer->input.channels + channel) * outputs + first % outputs;
  }
}

static void copy_weights(const Reducer *reducer, const Table *table) {
  Lowering *lowering = reducer->lowering;
  const Frame *frame = &reducer->draft->frame;
  const int64_t *terms = table_offsets(lowering, table, &frame->domain, reduction_loops(&frame->domain));
  const int64_t *outputs = table_offsets(lowering, table, &frame->domain, frame->loops[AXIS_CHANNEL]);
  int64_t *rows = NEW_ARRAY(&lowering->context->scratch, int64_t, reducer->term_count);
  int width = frame->sizes[AXIS_CHANNEL] / reducer->bundle_count;
  for (int bundle = 0; bundle < reducer->bundle_count; bundle++) {
    find_rows(reducer, bundle, rows);
    for (int first = 0; first < width; first += COPIED_TOGETHER) {
      int count = (int)min_of(COPIED_TOGETHER, width - first);
      int64_t from[COPIED_TOGETHER];
      for (int i = 0; i < count; i++) from[i] = outputs[frame->points[bundle * width + first + i]];
      for (int term = 0; term < reducer->term_count; term++) {
        if (rows[term] < 0) continue;
        float *to = reducer->draft->weights + rows[term] + first;
        for (int i = 0; i < count; i++) to[i] += table_at(table, from[i] + terms[term]);
      }
    }
  }
}

// A sum that is no pool is a matrix of ones.
static bool make_matrix(const Reducer *reducer) {
  Lowering *lowering = reducer->lowering;
  Layer *layer = reducer->draft->layer;
  choose_groups(reducer);
  int64_t count =
      saturating_multiply(tap_count(layer), (int64_t)layer->input.channels * (layer->output->channels / layer->groups));
  if (count > MAX_ELEMENTS) return REFUSE(lowering, "its matrix would have over %d weights", MAX_ELEMENTS);
  Table table;
  Scalar *weights = reducer->weights ? reducer->weights : scalar_number(lowering->context, TYPE_F32, 1);
  if (!tabulate(lowering, &reducer->op->domain, weights, &table)) return false;
  layer->weights = reducer->draft->weights = NEW_ARRAY(&lowering->context->arena, float, count);
  copy_weights(reducer, &table);
  return true;
}

// What the padding alone contributes to each output, as a constant; or NULL.
static Scalar *reduce_padding(const Reducer *reducer, Scalar *accumulator, Scalar *identity) {
  Context *context = reducer->lowering->context;
  const Domain *domain = &reducer->op->domain;
  Scalar *read = reducer->access.read;
  Scalar *update = scalar_replace(context, reducer->op->accumulators.items[0].update, read,
                                  scalar_identity(context, reducer->combiner, read->type));
  if (loops_size(domain, update->variables | reduction_loops(domain)) > MAX_PADDING_TERMS) {
    refuse(reducer->lowering, "padding that takes part in a reduction may make at most %d terms", MAX_PADDING_TERMS);
    return NULL;
  }
  Shape shape = reducer->op->result->shape;
  for (int i = 0; i < shape.rank; i++) {
    if (!(update->variables & variable_bit(i))) shape.extents[i] = expr_constant(context, 1);
  }
  Value *totals = build_reduction(&(Builder){context, reducer->lowering->function, &(Block){0}, NULL}, &shape,
                                  domain->count - shape.rank, domain->extents + shape.rank, 1,
                                  &(Accumulator){identity, update}, accumulator);
  return scalar_read(context, totals, shape_variables(context, &shape));
}

// Infinity has no fixed-point form, so where a window holds no padding its maximum is compared with itself.
static Scalar *rival_maximum(Context *context, Scalar *result, Scalar *padding, Scalar *identity) {
  Scalar *is_inside = scalar_binary(context, SCALAR_EQUAL, padding, identity);
  return scalar_fma(context, result, scalar_convert(context, result->type, is_inside),
                    scalar_select(context, is_inside, scalar_bits(context, result->type, 0), padding));
}

// The accumulator's final value, in terms of the result of a layer, which starts from nothing and skips padding.
static Scalar *complete_result(const Reducer *reducer, Scalar *result) {
  Context *context = reducer->lowering->context;
  Scalar *identity = scalar_identity(context, reducer->combiner, result->type);
  bool skips_padding = true;
  FOR_EACH (fill, reducer->access.fills) skips_padding &= scalar_convert(context, result->type, fill) == identity;
  if (!skips_padding) {
    Scalar *padding = reduce_padding(reducer, result, identity);
    if (!padding) return NULL;
    if (reducer->combiner == SCALAR_MAX) padding = rival_maximum(context, result, padding, identity);
    result = scalar_binary(context, reducer->combiner, result, padding);
  }
  Scalar *initial = reducer->op->accumulators.items[0].initial;
  return initial == identity ? result : scalar_binary(context, reducer->combiner, result, initial);
}

void draft_map(Lowering *lowering, const Op *op, Scalar *value, Draft *draft) {
  *draft = (Draft){.frame = choose_frame(lowering, &op->domain, value, NULL, 0), .value = value};
  const int *sizes = draft->frame.sizes;
  draft->layer = layer_create(lowering, LAYER_MAP, sizes[AXIS_ROW], sizes[AXIS_COLUMN], sizes[AXIS_CHANNEL]);
}

// A maximum that is no pool, such as one across channels, takes its terms one by one as operands.
static bool unroll_maximum(const Reducer *reducer, Scalar *accumulator) {
  Context *context = reducer->lowering->context;
  const Op *op = reducer->op;
  Scalar *identity = scalar_identity(context, SCALAR_MAX, accumulator->type),
         *maximum = op->accumulators.items[0].initial;
  bool is_possible = reducer->term_count <= MAX_UNROLLED_TERMS;
  FOR_EACH (fill, reducer->access.fills) is_possible &= isfinite(constant_value(fill));
  if (!is_possible) {
    return REFUSE(reducer->lowering,
                  "a maximum must be over windows of one channel that each hold a pixel, or over at most %d elements "
                  "without padding",
                  MAX_UNROLLED_TERMS);
  }
  for (int term = 0; term < reducer->term_count; term++) {
    int64_t variables[MAX_LOOPS] = {0};
    loops_visit(&op->domain, reduction_loops(&op->domain), term, variables);
    Rewriter rewriter = {.context = context};
    for (int loop = op->domain.parallel_count; loop < op->domain.count; loop++)
      rewriter.variables[loop] = expr_constant(context, variables[loop]);
    Scalar *element = rewrite_scalar(&rewriter, reducer->operand);
    maximum = maximum == identity ? element : scalar_binary(context, SCALAR_MAX, maximum, element);
  }
  draft_map(reducer->lowering, op, scalar_replace(context, generic_store(op)->value, accumulator, maximum),
            reducer->draft);
  return true;
}

bool draft_reduction(Lowering *lowering, const Op *op, Draft *draft) {
  Context *context = lowering->context;
  Reducer reducer = {.lowering = lowering, .op = op, .draft = draft};
  if (!match_reduction(&reducer)) return false;
  Scalar *accumulator = scalar_accumulator(context, reducer.operand->type, 0),
         *result = complete_result(&reducer, accumulator);
  if (!result) return false;
  *draft = (Draft){.frame = choose_frame(lowering, &op->domain, generic_store(op)->value, reducer.operand,
                                         reducer.weights ? reducer.weights->variables : 0),
                   .value = scalar_replace(context, generic_store(op)->value, accumulator, result)};
  access_locate(lowering, &reducer.access);
  if (!trace_bundles(&reducer)) return false;
  order_outputs(&reducer);
  const int *sizes = draft->frame.sizes;
  draft->layer = layer_create(lowering, LAYER_MATRIX, sizes[AXIS_ROW], sizes[AXIS_COLUMN], sizes[AXIS_CHANNEL]);
  if (reducer.combiner == SCALAR_ADD && !reducer.bundles[reducer.bundle_count - 1].source_count) {
    // Every term is padding.
    draft->layer->kind = LAYER_MAP;
    draft->value = scalar_replace(context, draft->value, accumulator, scalar_bits(context, accumulator->type, 0));
    return true;
  }
  draft->layer->vertical = enclose_sites(&reducer, AXIS_ROW);
  draft->layer->horizontal = enclose_sites(&reducer, AXIS_COLUMN);
  if (is_pool(&reducer)) {
    make_pool(&reducer);
    return true;
  }
  return reducer.combiner == SCALAR_ADD ? make_matrix(&reducer) : unroll_maximum(&reducer, accumulator);
}
