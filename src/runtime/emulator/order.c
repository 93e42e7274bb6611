// Where diverged lanes meet again. Instructions are ranked in a weak topological order (Bourdoncle, 1993): each comes
// after all that lead to it, back edges aside, and a loop comes whole before what follows it. Running the lowest rank
// first then holds lanes at a join until the rest arrive, however the compiler laid its blocks out.
#include <limits.h>

#include "runtime/emulator/kernel.h"

// A basic block goes by the number of its first instruction.
typedef struct {
  PtxKernel *kernel;
  bool *starts_block;
  int *visit_number;  // 0 before the visit, INT_MAX once ranked.
  int *stack;
  int stack_size, visit_count;
  int next_rank;  // Counts down: blocks are ranked last first.
} Ordering;

static int last_of_block(const Ordering *ordering, int block) {
  while (!ordering->starts_block[block + 1]) block++;
  return block;
}

static void rank_block(Ordering *ordering, int block, bool is_in_loop) {
  for (int i = last_of_block(ordering, block); i >= block; i--) {
    Instruction *instruction = &ordering->kernel->instructions.items[i];
    instruction->rank = ordering->next_rank--;
    instruction->is_in_loop = is_in_loop;
  }
}

static int visit(Ordering *ordering, int block, bool is_in_loop);

// The lowest visit number among the unranked blocks that can be reached from this one's end.
static int visit_successors(Ordering *ordering, int block, bool is_in_loop) {
  int last = last_of_block(ordering, block), lowest = INT_MAX;
  const Instruction *end = &ordering->kernel->instructions.items[last];
  bool falls_through = end->guard || (end->flow != FLOW_BRANCH && end->flow != FLOW_EXIT);
  for (int i = 0; i < end->target_count + falls_through; i++) {
    int next = i < end->target_count ? end->targets[i] : last + 1;
    int reached = ordering->visit_number[next] ? ordering->visit_number[next] : visit(ordering, next, is_in_loop);
    if (reached < lowest) lowest = reached;
  }
  return lowest;
}

static int visit(Ordering *ordering, int block, bool is_in_loop) {
  int number = ordering->visit_number[block] = ++ordering->visit_count;
  ordering->stack[ordering->stack_size++] = block;
  int lowest = visit_successors(ordering, block, is_in_loop);
  if (lowest < number) return lowest;

  bool heads_loop = lowest == number;
  for (int member; (member = ordering->stack[--ordering->stack_size]) != block;) ordering->visit_number[member] = 0;
  ordering->visit_number[block] = INT_MAX;
  if (heads_loop) visit_successors(ordering, block, true);
  rank_block(ordering, block, is_in_loop || heads_loop);
  return INT_MAX;
}

void ptx_order_instructions(Arena *scratch, PtxKernel *kernel) {
  int count = kernel->instructions.count;
  Ordering ordering = {.kernel = kernel,
                       .starts_block = NEW_ARRAY(scratch, bool, count + 1),
                       .visit_number = NEW_ARRAY(scratch, int, count),
                       .stack = NEW_ARRAY(scratch, int, count),
                       .next_rank = count};
  for (int i = 0; i < count; i++) {
    const Instruction *instruction = &kernel->instructions.items[i];
    if (instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_EXIT) ordering.starts_block[i + 1] = true;
    for (int j = 0; j < instruction->target_count; j++) ordering.starts_block[instruction->targets[j]] = true;
  }
  visit(&ordering, 0, false);
}
