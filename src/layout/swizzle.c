// A shared layout is a basis of the tensor's bits. Each instruction that a side might use, its tile, dictates the
// lowest bases, and has a group of lanes that are served together. For each pair of tiles that agree on the lowest
// bases, the segments are chosen so that no combination of them is the difference of two lanes of either group. Every
// candidate is then planned and counted exactly. The pair of equal vectors always ends without conflicts, since two
// subspaces no larger than the banks have a common complement.
#include "layout/swizzle.h"

#include <string.h>

#include "support/integers.h"

// Independent vectors. The span's tags are coordinates in them.
typedef struct {
  uint64_t vectors[WORD_BITS];
  int count;
  Span span;
} Basis;

enum { MAX_RUN_BITS = 4, MAX_TILES = MAX_RUN_BITS + 3 };

typedef struct {
  uint64_t run[MAX_RUN_BITS];  // What must be the lowest offset bits.
  uint64_t group[WARP_LANE_BITS];
  int run_bits, group_bits;
} Tile;

typedef struct {
  const Layout *layout;
  int register_bits, lane_bits, bits;  // `bits` leaves out the blocks if each has its own buffer.
  const uint64_t *lanes;
  Tile tiles[MAX_TILES];
  int tile_count;
} Side;

typedef struct {
  Side sides[2];  // The writer and the reader.
  Basis common;   // What only registers select, on both sides.
  int element_bytes;
  bool crosses_blocks;
  const TransferOptions *options;
} Search;

static bool basis_add(Basis *basis, uint64_t vector) {
  if (basis->count == WORD_BITS || !span_add(&basis->span, vector, bit_at(basis->count))) return false;
  basis->vectors[basis->count++] = vector;
  return true;
}

static void basis_add_all(Basis *basis, const uint64_t *vectors, int count) {
  for (int i = 0; i < count; i++) basis_add(basis, vectors[i]);
}

static void add_threads(Basis *basis, const Side *side) {
  basis_add_all(basis, side->lanes, side->bits - side->register_bits);
}

// The intersection of the spans of the registers, less what threads select too. A register of the writer that depends
// on the reader's and on earlier ones of its own is tagged with the part that is its own, which both sides then hold.
static Basis find_common_registers(const Side *sides) {
  Basis taken = {0}, common = {0};
  Span registers = {0};
  for (int i = 0; i < 2; i++) add_threads(&taken, &sides[i]);
  for (int bit = 0; bit < sides[1].register_bits; bit++) span_add(&registers, sides[1].layout->bases[bit], 0);
  for (int bit = 0; bit < sides[0].register_bits; bit++) {
    uint64_t vector = sides[0].layout->bases[bit], own;
    if (!span_holds(&registers, vector, &own))
      span_add(&registers, vector, vector);
    else if (basis_add(&taken, vector ^ own))
      basis_add(&common, vector ^ own);
  }
  return common;
}

// The registers of a side in the order in which they join a run: the common ones, and then those that the other side
// has among its first lanes, which thereby fall in different banks.
static Basis order_registers(const Search *search, const Side *side, const Side *other) {
  Basis taken = {0}, order = {0};
  Span registers = distributed_span(side->layout, LAYOUT_REGISTER);
  add_threads(&taken, side);
  const uint64_t *lists[] = {search->common.vectors, other->lanes, side->layout->bases};
  int counts[] = {search->common.count, other->lane_bits, side->register_bits};
  for (int list = 0; list < COUNT_OF(lists); list++)
    for (int i = 0; i < counts[list]; i++)
      if (span_holds(&registers, lists[list][i], NULL) && basis_add(&taken, lists[list][i]))
        basis_add(&order, lists[list][i]);
  return order;
}

static Tile vector_tile(const Search *search, const Side *side, const uint64_t *run, int run_bits) {
  Tile tile = {.run_bits = run_bits};
  tile.group_bits = min_of(side->lane_bits, bank_group_bits(search->element_bytes << run_bits));
  memcpy(tile.run, run, run_bits * sizeof(*run));
  memcpy(tile.group, side->lanes, tile.group_bits * sizeof(*side->lanes));
  return tile;
}

static Tile first_registers_tile(const Search *search, const Side *side) {
  Basis taken = {0};
  add_threads(&taken, side);
  int bits = 0, limit = min_of(side->register_bits, transfer_vector_bits(search->options));
  if (search->options->writer_width) limit = min_of(limit, lowest_bit(search->options->writer_width));
  while (bits < limit && basis_add(&taken, side->layout->bases[bits])) bits++;
  return vector_tile(search, side, side->layout->bases, bits);
}

static void add_matrix_tile(const Search *search, Side *side, AccessKind kind, const Basis *registers) {
  int word_bits = lowest_bit(BANK_BYTES / search->element_bytes);
  if (registers->count < word_bits) return;
  Tile tile = {0};
  if (kind == ACCESS_MATRIX_TRANSPOSED) tile.group[tile.group_bits++] = side->layout->bases[0];
  for (int bit = 0; kind == ACCESS_MATRIX && bit < word_bits; bit++)
    tile.run[tile.run_bits++] = registers->vectors[bit];
  for (int bit = 0; bit < WARP_LANE_BITS; bit++) {
    if (access_row_lanes(kind) >> bit & 1)
      tile.run[tile.run_bits++] = side->lanes[bit];
    else
      tile.group[tile.group_bits++] = side->lanes[bit];
  }
  side->tiles[side->tile_count++] = tile;
}

static void list_tiles(Search *search, int index) {
  Side *side = &search->sides[index];
  Basis registers = order_registers(search, side, &search->sides[!index]);
  if (index == 0 && search->options->keeps_writer_vector) {
    side->tiles[side->tile_count++] = first_registers_tile(search, side);
    return;
  }
  for (int bits = 0; bits <= min_of(registers.count, transfer_vector_bits(search->options)); bits++)
    side->tiles[side->tile_count++] = vector_tile(search, side, registers.vectors, bits);
  for (AccessKind kind = ACCESS_MATRIX; kind <= ACCESS_MATRIX_TRANSPOSED; kind++)
    if (access_is_allowed(kind, side->layout, index == 0, search->options))
      add_matrix_tile(search, side, kind, &registers);
}

// The widest vector that a side can have along the run of the other's tile.
static Tile follow_run(const Search *search, const Side *side, const Tile *leader) {
  Span registers = distributed_span(side->layout, LAYOUT_REGISTER);
  int bits = 0, limit = min_of(leader->run_bits, transfer_vector_bits(search->options));
  while (bits < limit && span_holds(&registers, leader->run[bits], NULL)) bits++;
  return vector_tile(search, side, leader->run, bits);
}

// Extends the run to a basis of all that the writer holds, in which threads keep clear of the run and of the rounds
// where they can. The rounds come last; returns how many bits they have.
static int complete_basis(const Search *search, const Side *leader, const Side *follower, const Tile *tiles[2],
                          Basis *basis) {
  if (search->options->keeps_writer_vector) basis_add_all(basis, search->sides[0].layout->bases, search->sides[0].bits);
  add_threads(basis, leader);
  basis_add_all(basis, tiles[0]->group, tiles[0]->group_bits);
  add_threads(basis, follower);
  basis_add_all(basis, tiles[1]->group, tiles[1]->group_bits);
  Span whole = span_of(search->sides[0].layout->bases, search->sides[0].bits);
  int64_t bytes = (int64_t)search->element_bytes << span_rank(&whole);
  int64_t limit = max_of(search->options->buffer_bytes, BANK_ROW_BYTES);
  Basis all = *basis;
  int first_round = all.count;
  for (int i = search->common.count - 1; i >= 0 && bytes > limit; i--)
    if (basis_add(&all, search->common.vectors[i])) bytes /= 2;
  int round_bits = all.count - first_round;
  basis_add_all(&all, leader->layout->bases, leader->register_bits);
  basis_add_all(&all, follower->layout->bases, follower->register_bits);
  basis_add_all(basis, all.vectors + first_round + round_bits, all.count - first_round - round_bits);
  for (int bit = round_bits - 1; bit >= 0; bit--) basis_add(basis, all.vectors[first_round + bit]);
  return round_bits;
}

// The differences between lanes of the group that, apart from their place in a word, have no coordinate below
// `fixed_bits`. The others fall in different banks whatever the segments are.
static Span differences_at_risk(const Basis *basis, const Tile *tile, int word_bits, int fixed_bits) {
  Span fixed = {0}, at_risk = {0};
  for (int bit = 0; bit < tile->group_bits; bit++) {
    uint64_t coordinates, same;
    span_holds(&basis->span, tile->group[bit], &coordinates);
    coordinates &= ~low_bits(word_bits);
    if (span_holds(&fixed, coordinates & low_bits(fixed_bits), &same))
      span_add(&at_risk, coordinates ^ same, 0);
    else
      span_add(&fixed, coordinates & low_bits(fixed_bits), coordinates);
  }
  return at_risk;
}

// The lowest bit of `choices` that is in neither span, or 0.
static uint64_t bit_outside(uint64_t choices, const Span *a, const Span *b) {
  for (; choices; choices &= choices - 1)
    if (!span_holds(a, choices & -choices, NULL) && !span_holds(b, choices & -choices, NULL)) return choices & -choices;
  return 0;
}

// A bit in neither span, or else the sum of a bit that only one has and a bit that only the other has. If one span is
// everything, that side has a conflict.
static uint64_t choose_segment(uint64_t choices, const Span *at_risk, const Span *chosen) {
  uint64_t segment = bit_outside(choices, &at_risk[0], &at_risk[1]);
  if (!segment) segment = bit_outside(choices, &at_risk[0], chosen) ^ bit_outside(choices, &at_risk[1], chosen);
  return segment ? segment : bit_outside(choices, chosen, chosen);
}

// Rewrites the bases above the run and below the rounds as banks and then segments.
static void choose_segments(const Search *search, const Basis *basis, const Tile *tiles[2], Swizzle *swizzle) {
  int word_bits = lowest_bit(max_of(BANK_BYTES / search->element_bytes, 1));
  int buffer_bits = swizzle->vector_bits + swizzle->bank_bits + swizzle->segment_bits;
  int fixed_bits = min_of(max_of(swizzle->vector_bits, word_bits), buffer_bits);
  uint64_t choices = low_bits(buffer_bits) & ~low_bits(fixed_bits), *bases = swizzle->shared.bases;
  Span at_risk[2], chosen = {0};
  for (int i = 0; i < 2; i++) at_risk[i] = differences_at_risk(basis, tiles[i], word_bits, fixed_bits);
  for (int bit = buffer_bits - swizzle->segment_bits; bit < buffer_bits; bit++) {
    uint64_t segment = choose_segment(choices, at_risk, &chosen);
    for (int i = 0; i < 2; i++) span_add(&at_risk[i], segment, 0);
    span_add(&chosen, segment, 0);
    bases[bit] = combine_vectors(basis->vectors, segment);
  }
  for (int bit = fixed_bits, next = fixed_bits; bit < buffer_bits; bit++)
    if (span_add(&chosen, bit_at(bit), 0)) bases[next++] = basis->vectors[bit];
}

static Layout shared_layout(const Search *search, const Basis *basis) {
  const Layout *writer = search->sides[0].layout;
  int block_bits = dims_bits(&writer->inputs) - search->sides[0].bits;
  LayoutDims inputs = LAYOUT_DIMS({LAYOUT_OFFSET, bit_at(basis->count)}, {LAYOUT_BLOCK, bit_at(block_bits)});
  if (!block_bits) inputs.count--;
  Layout shared = layout_new(&inputs, &writer->outputs);
  memcpy(shared.bases, basis->vectors, basis->count * sizeof(uint64_t));
  memcpy(shared.bases + basis->count, layout_bases(writer, LAYOUT_BLOCK), block_bits * sizeof(uint64_t));
  return shared;
}

static AccessCost swizzle_cost(const Swizzle *swizzle) {
  AccessCost store = access_cost(&swizzle->store), load = access_cost(&swizzle->load);
  return (AccessCost){store.conflicts + load.conflicts, (store.passes + load.passes) * swizzle->round_count,
                      (store.instructions + load.instructions) * swizzle->round_count};
}

// A buffer that overshoots a stated limit by less wins over anything but fewer conflicts.
static bool is_better(const Swizzle *a, const Swizzle *b, int64_t buffer_bytes) {
  if (b->shared.has_failed) return true;
  AccessCost first = swizzle_cost(a), second = swizzle_cost(b);
  int64_t a_bytes = max_of(a->buffer_bytes, buffer_bytes), b_bytes = max_of(b->buffer_bytes, buffer_bytes);
  if (buffer_bytes && first.conflicts == second.conflicts && a_bytes != b_bytes) return a_bytes < b_bytes;
  return access_cost_is_less(first, second);
}

// The first tile, of side `leader`, has a run that begins with that of the second.
static void try_tiles(const Search *search, int leader, const Tile *tiles[2], Swizzle *best) {
  Basis basis = {0};
  for (int bit = 0; bit < tiles[0]->run_bits; bit++)
    if (!basis_add(&basis, tiles[0]->run[bit])) return;
  int round_bits = complete_basis(search, &search->sides[leader], &search->sides[!leader], tiles, &basis);
  int buffer_bits = basis.count - round_bits;
  int row_bits = min_of(buffer_bits, lowest_bit(BANK_ROW_BYTES / search->element_bytes));
  Swizzle swizzle = {.shared = shared_layout(search, &basis),
                     .vector_bits = tiles[0]->run_bits,
                     .bank_bits = row_bits - tiles[0]->run_bits,
                     .segment_bits = buffer_bits - row_bits,
                     .round_count = bit_at(round_bits),
                     .buffer_bytes = (int64_t)search->element_bytes << buffer_bits,
                     .crosses_blocks = search->crosses_blocks};
  choose_segments(search, &basis, tiles, &swizzle);
  TransferOptions storing = *search->options;
  if (storing.writer_width) storing.vector_bits = (int)storing.writer_width * storing.element_bits;
  swizzle.store = access_plan(*search->sides[0].layout, swizzle.shared, true, swizzle.round_count, &storing);
  swizzle.load = access_plan(*search->sides[1].layout, swizzle.shared, false, swizzle.round_count, search->options);
  if (is_better(&swizzle, best, search->options->buffer_bytes)) *best = swizzle;
}

static bool begins_with(const Tile *tile, const Tile *start) {
  return start->run_bits <= tile->run_bits && !memcmp(start->run, tile->run, start->run_bits * sizeof(uint64_t));
}

static void try_leader(const Search *search, int leader, const Tile *tile, Swizzle *best) {
  const Side *other = &search->sides[!leader];
  if (search->options->keeps_writer_vector && !begins_with(tile, &search->sides[0].tiles[0])) return;
  Tile vector = follow_run(search, other, tile);
  try_tiles(search, leader, (const Tile *[]){tile, &vector}, best);
  for (const Tile *match = other->tiles; match < other->tiles + other->tile_count; match++)
    if (begins_with(tile, match) && memcmp(match, &vector, sizeof(Tile)) != 0)
      try_tiles(search, leader, (const Tile *[]){tile, match}, best);
}

static Side describe_side(const Layout *layout, bool crosses_blocks) {
  return (Side){.layout = layout,
                .register_bits = layout_input_bits(layout, LAYOUT_REGISTER),
                .lane_bits = layout_input_bits(layout, LAYOUT_LANE),
                .bits = dims_bits(&layout->inputs) - (crosses_blocks ? 0 : layout_input_bits(layout, LAYOUT_BLOCK)),
                .lanes = layout_bases(layout, LAYOUT_LANE)};
}

Swizzle swizzle_search(Layout writer, Layout reader, const TransferOptions *options) {
  if (!distributed_pair(&writer, &reader, options)) return (Swizzle){.shared = writer};
  bool crosses_blocks = !distributed_stays_within(&writer, &reader, LAYOUT_BLOCK);
  Search search = {.sides = {describe_side(&writer, crosses_blocks), describe_side(&reader, crosses_blocks)},
                   .element_bytes = options->element_bits / 8,
                   .crosses_blocks = crosses_blocks,
                   .options = options};
  search.common = find_common_registers(search.sides);
  for (int i = 0; i < 2; i++) list_tiles(&search, i);
  Swizzle best = {.shared.has_failed = true};
  for (int i = 0; i < 2; i++)
    for (int k = 0; k < search.sides[i].tile_count; k++) try_leader(&search, i, &search.sides[i].tiles[k], &best);
  return best;
}
