#include "explain.h"

#include <inttypes.h>
#include <stdlib.h>

static char *problem_of(tegula_status *status) {
  char *problem = status ? format_text("%s", tegula_status_message(status)) : NULL;
  tegula_status_destroy(status);
  return problem;
}

static void print_instruction(FILE *out, const tegula_shared_access *access, bool is_store, int element_bits) {
  int bits = access->width * element_bits;
  const char *verb = is_store ? "st" : "ld";
  if (access->kind != TEGULA_ACCESS_VECTOR) {
    fprintf(out, "%smatrix.x%d%s", verb, bits / 32, access->kind == TEGULA_ACCESS_MATRIX ? "" : ".trans");
  } else if (bits > 32) {
    fprintf(out, "%s.shared.v%d.b32", verb, bits / 32);
  } else {
    fprintf(out, "%s.shared.b%d", verb, bits);
  }
}

// Of the lanes that are served with lane 0, those that need other words of its bank.
static void print_clash(FILE *out, const tegula_shared_access *access, int element_bits) {
  enum { MATRIX_ROW_BYTES = 16 };
  int bytes = access->kind == TEGULA_ACCESS_VECTOR ? access->width * element_bits / 8 : MATRIX_ROW_BYTES;
  int64_t group = bytes > BANK_BYTES ? BANK_ROW_BYTES / bytes : BANKS, words[BANKS], unused[TEGULA_LAYOUT_MAX_DIMS];
  int count = 0;
  fputs("           lanes ", out);
  for (int64_t lane = 0; lane < group && lane < input_size(access->address, "lane"); lane++) {
    int64_t word = apply_one(access->address, "lane", lane, unused) * element_bits / 8 / BANK_BYTES;
    bool is_new = word % BANKS == 0 && !(lane & access->idle_lanes);
    for (int i = 0; i < count; i++) is_new &= words[i] != word;
    if (!is_new) continue;
    fprintf(out, "%s%" PRId64, count ? "," : "", lane);
    words[count++] = word;
  }
  fputs(" need different words of bank 0\n", out);
}

static void print_access(FILE *out, const tegula_shared_access *access, bool is_store, int64_t rounds,
                         int element_bits) {
  int64_t passes = access->passes * rounds;
  fprintf(out, "  %-9s%" PRId64 " x ", is_store ? "store" : "load", access->count * rounds);
  print_instruction(out, access, is_store, element_bits);
  fprintf(out, " of %d element%s, ", access->width, plural(access->width));
  if (access->conflicts) {
    fprintf(out, "%d-way bank conflicts", access->conflicts + 1);
  } else {
    fputs("no bank conflicts", out);
  }
  fprintf(out, ", %" PRId64 " pass%s for each warp\n", passes, passes == 1 ? "" : "es");
  if (access->conflicts) print_clash(out, access, element_bits);
  if (access->idle_lanes || access->idle_warps)
    fprintf(out, "           threads with lane & %" PRId64 " or warp & %" PRId64 " hold copies, and store nothing\n",
            access->idle_lanes, access->idle_warps);
}

static void print_swaps(FILE *out, const char *label, const tegula_register_move *move) {
  for (int i = 0; i < move->swap_count; i++)
    fprintf(out, "  %-9swhere lane & %d has an odd number of bits, swap values i and i ^ %" PRId64 "\n", i ? "" : label,
            move->swaps[i].lane_mask, move->swaps[i].flip);
}

static void print_shuffles(FILE *out, const tegula_conversion *plan) {
  fprintf(out,
          "  method   shuffles: the data stays within each warp\n  cost     %" PRId64 " x shfl.sync of %d element%s",
          plan->shuffle_count, plan->pack, plural(plan->pack));
  fprintf(out, ", %" PRId64 " x selp, no shared memory\n", plan->select_count);
  print_swaps(out, "before", &plan->send);
  fputs("  shuffle  each value comes from lane ", out);
  print_notation(out, plan->source_lane);
  print_swaps(out, "after", &plan->receive);
}

static void print_swizzle(FILE *out, const tegula_conversion *plan, int element_bits) {
  fprintf(out, "  method   %sshared memory: %" PRId64 " bytes, in %" PRId64 " round%s of store, barrier, load\n",
          plan->crosses_blocks ? "a cluster's " : "", plan->buffer_bytes, plan->round_count, plural(plan->round_count));
  static const char *const parts[] = {"vector", "bank", "segment", "round"};
  int bits[] = {plan->vector_bits, plan->bank_bits, plan->segment_bits, bits_of(plan->round_count)};
  fputs("  swizzle  the bases of an offset, low bits first:\n", out);
  for (int i = 0, first = 0; i < 4; first += bits[i++]) {
    if (!bits[i]) continue;
    fprintf(out, "           %-8s", parts[i]);
    print_bases(out, plan->shared, "offset", first, bits[i]);
    fputc('\n', out);
  }
  print_access(out, &plan->store, true, plan->round_count, element_bits);
  print_access(out, &plan->load, false, plan->round_count, element_bits);
}

static char *explain_conversion(FILE *out, const Journey *journey, tegula_layout **chosen) {
  tegula_conversion plan;
  char *problem =
      problem_of(tegula_conversion_plan(journey->layouts[0], journey->layouts[1], &journey->options, &plan));
  if (problem) return problem;
  switch (plan.method) {
    case TEGULA_CONVERT_NONE: fputs("  method   none: the layouts are the same\n", out); break;
    case TEGULA_CONVERT_REGISTERS:
      fputs("  method   registers: each thread has its data already, so no instruction is needed\n", out);
      fputs("  rename   each register comes from ", out);
      print_notation(out, plan.rename);
      break;
    case TEGULA_CONVERT_SHUFFLES: print_shuffles(out, &plan); break;
    case TEGULA_CONVERT_SHARED:
      print_swizzle(out, &plan, journey->tensor.bits);
      problem = problem_of(tegula_layout_copy(plan.shared, chosen));
  }
  tegula_conversion_release(&plan);
  return problem;
}

typedef struct {
  int64_t conflicts, passes;
} Cost;

// The store into `shared` and the load from it, whichever the journey has. `out` may be NULL.
static char *go_through(FILE *out, const Journey *journey, const tegula_layout *shared, Cost *cost) {
  *cost = (Cost){0};
  for (int i = 0; i < journey->count; i++) {
    if (holder_of(journey->layouts[i]) == HELD_IN_SHARED) continue;
    tegula_shared_access access;
    char *problem =
        problem_of(tegula_shared_access_plan(journey->layouts[i], shared, i == 0, &journey->options, &access));
    if (problem) return problem;
    if (out) print_access(out, &access, i == 0, 1, journey->tensor.bits);
    cost->conflicts += access.conflicts;
    cost->passes += access.passes;
    tegula_shared_access_release(&access);
  }
  return NULL;
}

typedef struct {
  int64_t vector, per_phase, max_phase;
  tegula_layout_axes order;
  Cost cost;
} Swizzle;

static void try_swizzle(const Journey *journey, const tegula_layout_axes *shape, Swizzle swizzle, Swizzle *best) {
  tegula_layout *shared;
  char *problem = problem_of(tegula_layout_swizzled_shared(shape, swizzle.vector, swizzle.per_phase, swizzle.max_phase,
                                                           &swizzle.order, &shared));
  if (!problem) problem = go_through(NULL, journey, shared, &swizzle.cost);
  if (!problem && swizzle.cost.passes < best->cost.passes) *best = swizzle;
  free(problem);
  tegula_layout_destroy(shared);
}

// Among Triton's swizzles of a matrix that keep the given layout's fastest axis, so that whatever fills it still can.
static void suggest_swizzle(FILE *out, const Journey *journey, const tegula_layout *shared, Cost given) {
  enum { MAX_PHASES = 32 };
  tegula_layout_axes shape = shape_of(shared);
  if (shape.count != 2 || input_size(shared, "block") > 1) return;
  int64_t first[TEGULA_LAYOUT_MAX_DIMS], fastest = apply_one(shared, "offset", 1, first) ? 0 : 1;
  Swizzle best = {.cost = given};
  for (int64_t phases = 1; phases <= MAX_PHASES; phases *= 2) {
    for (int64_t vector = BANK_ROW_BYTES * 8 / journey->tensor.bits / 2; vector >= 1; vector /= 2) {
      for (int64_t rows = 1; rows <= MAX_PHASES; rows *= 2)
        try_swizzle(journey, &shape, (Swizzle){vector, rows, phases, {2, {fastest, !fastest}}, {0}}, &best);
    }
  }
  if (!best.vector) return;
  fprintf(out,
          "  better   #ttg.swizzled_shared<{vec = %" PRId64 ", perPhase = %" PRId64 ", maxPhase = %" PRId64
          ", order = [%d, %d]}>\n           takes %" PRId64 " passes in place of %" PRId64 ", with %s bank conflicts\n",
          best.vector, best.per_phase, best.max_phase, (int)fastest, !fastest, best.cost.passes, given.passes,
          best.cost.conflicts ? "some" : "no");
}

char *explain_journey(FILE *out, const Journey *journey, tegula_layout **chosen) {
  const tegula_layout *shared = NULL;
  int shared_count = 0;
  for (int i = 0; i < journey->count; i++) {
    if (holder_of(journey->layouts[i]) != HELD_IN_SHARED) continue;
    shared = journey->layouts[i];
    shared_count++;
  }
  if (journey->count == MAX_LAYOUTS && (shared_count != 1 || shared != journey->layouts[1]))
    return format_text("expected the second of three layouts, and no other, to be of shared memory");
  if (shared_count > 1) return format_text("expected a layout in registers, found two of shared memory");
  print_tensor(out, journey->layouts[shared == journey->layouts[0]], &journey->tensor);
  fputc('\n', out);
  for (int i = 0; i < journey->count; i++) {
    fprintf(out, "  %-9s", i == 0 ? "from" : i == journey->count - 1 ? "to" : "through");
    print_notation(out, journey->layouts[i]);
  }
  if (!shared) return explain_conversion(out, journey, chosen);
  Cost cost;
  char *problem = go_through(out, journey, shared, &cost);
  if (!problem && cost.conflicts) suggest_swizzle(out, journey, shared, cost);
  return problem;
}
