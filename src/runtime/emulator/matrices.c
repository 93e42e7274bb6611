// Tensor cores. A matrix is spread over a warp's registers as a fragment. For `mma` and `ldmatrix` the manual says who
// holds what; for `wmma` it does not, so lanes take the elements in order. Sums are exact for integers, and rounded
// once for floats, where a GPU may lose a little more.
#include "runtime/emulator/access.h"
#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/reals.h"

enum { MAX_MATRIX_ELEMENTS = 512, TILE_ROWS = 8 };

typedef enum { MATRIX_A, MATRIX_B, MATRIX_C } MatrixRole;

typedef struct {
  MatrixRole role;
  bool is_wmma;
  PtxType type;
  int rows, columns;
  int register_count, per_register;
} Fragment;

static Fragment fragment_of(const Instruction *op, MatrixRole role, bool is_wmma, PtxType type) {
  Fragment fragment = {role,
                       is_wmma,
                       type,
                       .rows = role == MATRIX_B ? op->k : op->m,
                       .columns = role == MATRIX_A ? op->k : op->n,
                       .per_register = 32 / type.bits};
  bool has_copies = is_wmma && role != MATRIX_C && type.exponent_bits == 5;
  fragment.register_count = has_copies ? 8 : fragment.rows * fragment.columns / (WARP_LANES * fragment.per_register);
  return fragment;
}

// Where element `part` of a lane's register lies in the matrix, counting along its rows.
static ALWAYS_INLINE int position_of(const Fragment *fragment, int lane, int number, int part) {
  int per_register = fragment->per_register, element = number * per_register + part;
  if (fragment->is_wmma)
    return (lane * fragment->register_count * per_register + element) & (fragment->rows * fragment->columns - 1);
  int group = lane >> 2, in_group = lane & 3, along_k = in_group * per_register + part;
  switch (fragment->role) {
    case MATRIX_A: return (group + (number & 1) * 8) * fragment->columns + along_k + (number >> 1) * 4 * per_register;
    case MATRIX_B: return (along_k + number * 4 * per_register) * fragment->columns + group;
    default: return (group + (element >> 1) * 8) * fragment->columns + in_group * 2 + (element & 1);
  }
}

static ALWAYS_INLINE void gather(const Warp *warp, const Instruction *op, const int *rows, const Fragment *fragment,
                                 double *matrix) {
  PtxType type = fragment->type;
  for (int number = 0; number < fragment->register_count; number++) {
    const Row *row = warp_use(warp, op, rows[number], ALL_LANES);
    for (int part = 0; part < fragment->per_register; part++) {
      Reals reals;
      if (type.kind == PTX_FLOAT) {
        reals_unpack(row, type, part, 0, &reals);
      } else {
        FOR_ALL_LANES (lane) reals.lanes[lane] = (int32_t)extended(type, row->lanes[lane] >> part * type.bits);
      }
      for (int lane = 0; lane < WARP_LANES; lane++)
        matrix[position_of(fragment, lane, number, part)] = reals.lanes[lane];
    }
  }
}

static ALWAYS_INLINE int64_t integer_sum(double sum, bool saturates) {
  return !saturates ? (int64_t)sum : sum < INT32_MIN ? INT32_MIN : sum > INT32_MAX ? INT32_MAX : (int64_t)sum;
}

static ALWAYS_INLINE void scatter(Warp *warp, const Instruction *op, const Fragment *fragment, const double *matrix) {
  for (int number = 0; number < fragment->register_count; number++) {
    Row *row = &warp->rows[op->results[number]];
    for (int part = 0; part < fragment->per_register; part++) {
      Reals reals;
      for (int lane = 0; lane < WARP_LANES; lane++)
        reals.lanes[lane] = matrix[position_of(fragment, lane, number, part)];
      if (fragment->type.kind == PTX_FLOAT) {
        reals_pack(&reals, fragment->type, part, TO_NEAREST_EVEN, 0, row);
      } else {
        FOR_ALL_LANES (lane) row->lanes[lane] = integer_sum(reals.lanes[lane], op->flags & FLAG_FINITE);
      }
    }
    warp->written[op->results[number]] = ALL_LANES;
  }
}

// D, A, B and C, in the order of the types. `variant` is set for `wmma`.
static Fragment operand_fragment(const Instruction *op, int index) {
  return fragment_of(op, index == 1 ? MATRIX_A : index == 2 ? MATRIX_B : MATRIX_C, op->variant, op->types[index]);
}

VECTORIZED static void multiply(Warp *warp, const Instruction *op, LaneMask lanes) {
  (void)lanes;
  _Alignas(64) double matrices[3][MAX_MATRIX_ELEMENTS];
  const int *rows = op->sources;
  for (int i = 0; i < 3; i++) {
    Fragment fragment = operand_fragment(op, i + 1);
    gather(warp, op, rows, &fragment, matrices[i]);
    rows += fragment.register_count;
  }
  typedef double Eight __attribute__((vector_size(8 * sizeof(double)), may_alias));
  const double *a = matrices[MATRIX_A];
  Eight *b = (Eight *)matrices[MATRIX_B], *c = (Eight *)matrices[MATRIX_C];
  for (int row = 0, width = op->n / 8; row < op->m; row++)
    for (int column = 0; column < width; column++) {
      Eight sum = c[row * width + column];
      for (int k = 0; k < op->k; k++) sum += a[row * op->k + k] * b[k * width + column];
      c[row * width + column] = sum;
    }
  Fragment result = operand_fragment(op, 0);
  scatter(warp, op, &result, matrices[MATRIX_C]);
}

static const char *prepare_product(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  if (op->type_count == 2) {
    op->types[3] = op->types[1];
    op->types[1] = op->types[2] = *ptx_type_named("f16");
  }
  if (!op->m || op->layout_count != 2) return "expected a shape and two layouts";
  if (!op->variant && (op->is_column_major[0] || !op->is_column_major[1])) return "expected .row.col";
  int source_count = 0;
  for (int i = 1; i < 4; i++) source_count += operand_fragment(op, i).register_count;
  int depth_bits = op->k * op->types[1].bits;
  bool fits = op->types[1].bits == op->types[2].bits && (depth_bits == 128 || depth_bits == 256) &&
              op->types[0].bits > 8 && op->types[3].bits > 8;
  if (!fits) return "the types do not suit the shape";
  return source_count == op->source_count && operand_fragment(op, 0).register_count == op->result_count
             ? NULL
             : "the fragments have the wrong number of registers";
}

// Lanes 8i to 8i + 7 give the addresses of the rows of tile i, which has 8 by 8 elements of 16 bits. A lane gets two
// neighbours in row `lane / 4` of each tile or of its transpose.
static void load_tiles(Warp *warp, const Instruction *op, LaneMask lanes) {
  Access access;
  Payload rows;
  access_start(&access, warp, op, 0, op->space, lanes & low_bits(TILE_ROWS * op->vector), MAX_ACCESS_BYTES);
  access.marks = STAMP_SEVERAL;
  access_read(&access, &rows);
  access_count(&access);
  for (int tile = 0; tile < op->vector; tile++) {
    uint16_t elements[TILE_ROWS][TILE_ROWS];
    for (int row = 0; row < TILE_ROWS; row++)
      for (int half = 0; half < 2; half++)
        memcpy(&elements[row][half * 4], &rows.halves[half].lanes[tile * TILE_ROWS + row], sizeof(uint64_t));
    Row *result = &warp->rows[op->results[tile]];
    for (int lane = 0; lane < WARP_LANES; lane++) {
      int row = lane / 4, column = lane % 4 * 2;
      result->lanes[lane] = op->flags & FLAG_TRANSPOSE
                                ? elements[column][row] | (uint64_t)elements[column + 1][row] << 16
                                : elements[row][column] | (uint64_t)elements[row][column + 1] << 16;
    }
    warp->written[op->results[tile]] = ALL_LANES;
  }
}

static const char *prepare_tiles(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  return op->result_count == op->vector ? NULL : "expected a register for each tile";
}

// `wmma.load` and `wmma.store`, an element at a time, and not counted. The last source may be the stride.
static void move_fragment(Warp *warp, const Instruction *op, LaneMask lanes) {
  Fragment fragment = fragment_of(op, op->variant, true, op->types[0]);
  bool is_store = !op->result_count, by_columns = op->is_column_major[0];
  bool has_stride = op->source_count + op->result_count > 1 + fragment.register_count;
  int bits = fragment.type.bits;
  uint32_t stride = has_stride ? warp_use(warp, op, op->sources[op->source_count - 1], lanes)->lanes[0]
                               : (uint32_t)(by_columns ? fragment.rows : fragment.columns);
  Access matrix;
  access_start(&matrix, warp, op, 0, op->space, lanes, bits / 8);
  for (int number = 0; number < fragment.register_count; number++) {
    Row value = is_store ? *warp_use(warp, op, op->sources[1 + number], lanes) : (Row){0};
    for (int part = 0; part < fragment.per_register; part++) {
      Access access = matrix;
      Payload payload = {0};
      for (int lane = 0; lane < WARP_LANES; lane++) {
        uint64_t position = position_of(&fragment, lane, number, part), row = position / fragment.columns,
                 column = position % fragment.columns;
        access.addresses.lanes[lane] += (by_columns ? column * stride + row : row * stride + column) * access.bytes;
        payload.halves[0].lanes[lane] = value.lanes[lane] >> part * bits;
      }
      if (is_store) {
        access_write(&access, &payload);
      } else {
        access_read(&access, &payload);
        FOR_ALL_LANES (lane) value.lanes[lane] |= (payload.halves[0].lanes[lane] & low_bits(bits)) << part * bits;
      }
    }
    if (!is_store) warp_set(warp, op->results[number], lanes, &value, ALL_LANES);
  }
}

static const char *prepare_fragment(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  if (!op->m || op->layout_count != 1) return "expected a shape and a layout";
  int registers = fragment_of(op, op->variant, true, op->types[0]).register_count;
  bool fits = op->result_count ? op->result_count == registers
                               : op->source_count == registers + 1 || op->source_count == registers + 2;
  return fits ? NULL : "the fragment has the wrong number of registers";
}

#define ELEMENTS " row col f16 bf16 tf32 f32 s8 u8 s32 "
#define WMMA ELEMENTS " m16n16k16 m32n8k16 m8n32k16 m16n16k8 "
#define WMMA_MOVE(name, operands, role)                                                                        \
  {name ".sync.aligned", WMMA "global shared shared::cta", 1, operands, .act = move_fragment, .variant = role, \
   .flow = FLOW_ALIGNED, .prepare = prepare_fragment}
#define PRODUCT(name, words, type_count, is_wmma)                          \
  {name ".sync.aligned", words "satfinite",  type_count,           "DSSS", \
   .act = multiply,      .variant = is_wmma, .flow = FLOW_ALIGNED, .prepare = prepare_product}

const PtxOpcode matrix_opcodes[] = {
    {"ldmatrix.sync.aligned.m8n8", "x1 x2 x4 trans shared shared::cta b16", 1, "Da", .act = load_tiles,
     .flow = FLOW_ALIGNED, .prepare = prepare_tiles},
    PRODUCT("mma", ELEMENTS "m16n8k4 m16n8k8 m16n8k16 m16n8k32 ", 4, false),
    PRODUCT("wmma.mma", WMMA, 4, true),
    PRODUCT("wmma.mma", WMMA, 2, true),
    WMMA_MOVE("wmma.load.a", "Da?s", MATRIX_A),
    WMMA_MOVE("wmma.load.b", "Da?s", MATRIX_B),
    WMMA_MOVE("wmma.load.c", "Da?s", MATRIX_C),
    WMMA_MOVE("wmma.store.d", "aS?s", MATRIX_C),
    {0},
};
