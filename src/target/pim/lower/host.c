// Each format spells a softmax differently, so it is recognised by what it does: a few ops that depend on one tensor
// alone, take its maxima, hold no constants but 0, 1 and -inf, and give the right values on probes of several sizes.
#include "target/pim/lower/host.h"

#include <float.h>
#include <math.h>

#include "target/pim/lower/access.h"
#include "target/pim/lower/constants.h"

// The longest path from an output back to its logits.
enum { MAX_DEPTH = 8 };

// The read that the op takes maxima of, or NULL.
static Scalar *maximised_read(Context *context, const Op *op) {
  if (op->accumulators.count != 1 || op->accumulators.items[0].update->opcode != SCALAR_MAX) return NULL;
  Scalar *const *operands = op->accumulators.items[0].update->operands;
  Access access;
  bool is_read = access_match(context, operands[operands[0]->opcode == SCALAR_ACCUMULATOR], &access);
  return is_read && !access.conditions.count ? access.read : NULL;
}

// A maximum that is exactly `depth` ops before `value`, or NULL.
static const Op *find_maximum(Context *context, const Value *value, int depth) {
  if (!value_is(value, OP_GENERIC)) return NULL;
  if (depth == 0) return maximised_read(context, value->op) ? value->op : NULL;
  ScalarList reads = op_reads(context, value->op);
  for (int i = 0; i < reads.count && reads.count <= 3; i++) {
    const Op *maximum = find_maximum(context, reads.items[i]->tensor, depth - 1);
    if (maximum) return maximum;
  }
  return NULL;
}

static bool follows_from(Context *context, const Value *value, const Value *logits, int depth) {
  if (value == logits) return true;
  if (depth == 0 || !value_is(value, OP_GENERIC)) return false;
  ScalarList nodes = op_scalars(context, value->op);
  FOR_EACH (node, nodes) {
    double constant = node->opcode == SCALAR_CONSTANT ? bits_to_double(node->type, node->bits) : 0;
    if (constant != 0 && constant != 1 && constant > -FLT_MAX) return false;
    if (node->tensor && !follows_from(context, node->tensor, logits, depth - 1)) return false;
  }
  return true;
}

static bool row_matches(HostOperation operation, int64_t length, const float *logits, const float *results,
                        double tolerance) {
  double maximum = -INFINITY, total = 0;
  for (int64_t i = 0; i < length; i++) maximum = fmax(maximum, logits[i]);
  for (int64_t i = 0; i < length; i++) total += exp(logits[i] - maximum);
  for (int64_t i = 0; i < length; i++) {
    double expected = logits[i] - maximum - log(total);
    if (operation == HOST_SOFTMAX) expected = exp(expected);
    if (!(fabs(results[i] - expected) <= tolerance * (fabs(expected) + (operation == HOST_SOFTMAX ? 1e-5 : 1))))
      return false;
  }
  return true;
}

static bool probes_match(Lowering *lowering, Value *output, Value *source, HostWork work) {
  Context *context = lowering->context;
  int64_t count = shape_element_count(context, &output->shape)->value,
          sources = shape_element_count(context, &source->shape)->value;
  void *probe = arena_allocate(&context->scratch, (size_t)sources, (size_t)type_bytes(source->type));
  float *logits = NEW_ARRAY(&context->scratch, float, count), *results = NEW_ARRAY(&context->scratch, float, count);
  double tolerance = type_bytes(output->type) < 4 ? 0.05 : 1e-4;
  for (int spread = 1; spread <= 16; spread *= 4) {
    for (int64_t i = 0; i < sources; i++)
      bits_store(source->type, probe, i,
                 bits_from_double(source->type, spread * sin((double)(i + 1) * (double)(i + spread))));
    if (!compute_tensor(lowering, work.value, logits, source, probe) ||
        !compute_tensor(lowering, output, results, source, probe))
      return false;
    for (int64_t row = 0; row < count; row += work.length) {
      if (!row_matches(work.operation, work.length, logits + row, results + row, tolerance)) return false;
    }
  }
  return true;
}

HostWork split_host_work(Lowering *lowering, Value *output) {
  Context *context = lowering->context;
  HostWork none = {output, HOST_NOTHING, 0};
  const Op *maximum = NULL;
  for (int depth = 1; depth < MAX_DEPTH && !maximum; depth++) maximum = find_maximum(context, output, depth);
  if (!maximum || maximum->domain.count > MAX_RANK || !type_is_float(output->type)) return none;
  const Domain *domain = &maximum->domain;
  Scalar *logit = maximised_read(context, maximum);
  Shape shape = {.rank = domain->count};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = domain->extents[i];
  if (shape_element_count(context, &shape) != shape_element_count(context, &output->shape) ||
      !follows_from(context, output, logit->tensor, MAX_DEPTH)) {
    return none;
  }
  Builder builder = {context, lowering->function, &lowering->function->body, maximum->location};
  HostWork work = {build_map(&builder, &shape, logit), HOST_SOFTMAX, loops_size(domain, reduction_loops(domain))};
  for (; work.operation <= HOST_LOG_SOFTMAX; work.operation++) {
    if (probes_match(lowering, output, logit->tensor, work)) return work;
  }
  return none;
}
