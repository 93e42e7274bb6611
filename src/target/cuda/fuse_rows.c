// Joins runs of kernels that work row by row, as softmax and normalisations do, into one launch with a block for each
// row. Nothing is computed twice. A row's intermediates go to shared memory, unless they may be too long for it.
#include "target/cuda/pipeline.h"
#include "transform/common/contraction.h"
#include "transform/common/online_attention.h"
#include "transform/tile/fusion_group.h"

enum { MAX_ROW_POINTS = 1 << 15, MAX_ROW_BYTES = 16 << 10, MAX_STRIDED_POINTS = 1 << 17 };

typedef struct {
  Context *context;
  Map uses;
  FusionGroup group;
} Fuser;

// Products and attention have kernels of their own.
static bool works_on_rows(Context *context, const Op *kernel) {
  if (kernel->opcode != OP_KERNEL || kernel->body.count != 1 || kernel->domain.count) return false;
  const Op *op = kernel->body.items[0];
  return op->opcode == OP_GENERIC && !match_outer_product(op, &(OuterProduct){0}) &&
         !match_online_attention(context, op, &(OnlineAttention){0});
}

// Whether a block for each point of the loop would use one element of each sector that a large reduction reads.
static bool cuts_across_memory(Context *context, const Op *op, int loop) {
  const Scalar *read = generic_reduces(op) ? largest_plain_read(context, op->accumulators.items[0].update) : NULL;
  return read && typical_stride(context, read_offset(context, read), op->domain.first + loop) == 1 &&
         expr_estimate(generic_point_count(context, op)) > MAX_STRIDED_POINTS;
}

// Whether each block has a part of the group's latest member to itself, and a small one.
static bool is_shared_out(const FusionGroup *group) {
  Context *context = group->context;
  const Domain *domain = &group->members[group->count - 1]->domain;
  VariableSet tiles = 0;
  Expr *points = domain_size(context, domain, domain->parallel_count, domain->count);
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    Range range = group->domains[group->count - 1][loop];
    bool is_one_row =
        range.first->kind == EXPR_VARIABLE && expr_is(range.count, 1) && !(tiles & range.first->variables);
    if (!is_one_row && (range.count != domain->extents[loop] || !expr_is(range.first, 0))) return false;
    if (is_one_row && cuts_across_memory(context, group->members[group->count - 1], loop)) return false;
    tiles |= range.first->variables;
    points = expr_multiply(context, points, range.count);
  }
  return tiles == variable_bit(group->tiles.count) - 1 && expr_estimate(points) <= MAX_ROW_POINTS;
}

// Starts the group at the last of `kernels`, with a block for each point of `outer_count` loops, and takes in at most
// `most` of them. Gives how many it can have, counting only up to a reduction.
static int gather_group(Fuser *fuser, Op *const *last, int most, int outer_count) {
  int64_t sizes[MAX_RANK] = {0};
  for (int loop = 0; loop < outer_count; loop++) sizes[loop] = 1;
  group_start(&fuser->group, fuser->context, (*last)->body.items[0], sizes);
  if (!is_shared_out(&fuser->group)) return 1;
  bool reduces = generic_reduces((*last)->body.items[0]);
  int count = 1;
  for (int back = 1; back < most; back++) {
    group_add(&fuser->group, last[-back]->body.items[0]);
    if (!is_shared_out(&fuser->group)) break;
    reduces |= generic_reduces(last[-back]->body.items[0]);
    if (reduces) count = back + 1;
  }
  return count;
}

// How many of `kernels`, from the last back, one launch could do.
static int count_joinable(Fuser *fuser, Block kernels) {
  Op *const *last = kernels.items + kernels.count - 1;
  int count = 1, tensor_count = op_used_values(fuser->context, *last).count;
  for (; count < kernels.count && count < MAX_MEMBERS; count++) {
    tensor_count += op_used_values(fuser->context, last[-count]).count;
    if (tensor_count > MAX_JOINED_TENSORS || !kernel_can_join(fuser->context, &fuser->uses, last, count)) break;
  }
  return count;
}

// Gives the number of kernels that the last of `kernels` has taken the place of.
static int fuse_run(Fuser *fuser, Function *function, Block kernels) {
  Op *const *last = kernels.items + kernels.count - 1;
  int most = count_joinable(fuser, kernels), best = 1, best_outer_count = 0;
  for (int outer_count = (*last)->body.items[0]->domain.parallel_count; most > best && outer_count >= 0;
       outer_count--) {
    int count = gather_group(fuser, last, most, outer_count);
    if (count <= best) continue;
    best = count;
    best_outer_count = outer_count;
  }
  if (best == 1) return 1;
  gather_group(fuser, last, best, best_outer_count);
  group_build(&fuser->group, function, last, MAX_ROW_BYTES);
  return best;
}

static void fuse_block(Fuser *fuser, Function *function, Block *block) {
  Block run = {0};
  for (int i = 0; i <= block->count; i++) {
    Op *op = i < block->count ? block->items[i] : NULL;
    if (op && op->opcode == OP_LOOP) fuse_block(fuser, function, &op->body);
    if (op && works_on_rows(fuser->context, op)) {
      LIST_PUSH(&fuser->context->scratch, &run, op);
    } else if (!op || op->opcode != OP_BUFFER) {
      while (run.count) run.count -= fuse_run(fuser, function, run);
    }
  }
  remove_empty_kernels(block);
}

static void fuse_rows(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  fuse_block(&(Fuser){context, find_uses(context, function), {0}}, function, &function->body);
}

const Pass fuse_rows_pass = {"fuse-rows", LEVEL_TILE, fuse_rows};
