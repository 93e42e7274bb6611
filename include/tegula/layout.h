// Linear layouts: matrices over GF(2) from hardware indices (register, lane, warp, block; or offset) to a tensor's.
//
// A layout has ordered lists of named inputs and outputs, minor first, whose sizes are powers of two. Each input bit
// has a basis, with one value for each output, and the value at a point is the exclusive or of the bases of its set
// bits. Each side has at most 16 dimensions and 64 bits, and a dimension at most 62 bits.
//
// This interface is in libtegula, and also in libtegula_layout, which needs only the C library. The rules of tegula.h
// hold. A layout never changes. A function that makes one stores it in its last argument, for the caller to destroy,
// or stores NULL if it fails. Questions treat a missing dimension as one of size 1.
#pragma once

#include "tegula/tegula.h"

#ifdef __cplusplus
extern "C" {
#endif

// How each function that can fail is declared.
#define TEGULA_LAYOUT_CALL TEGULA_API TEGULA_MUST_USE tegula_status *

enum { TEGULA_LAYOUT_MAX_DIMS = 16, TEGULA_LAYOUT_MAX_BITS = 64 };

typedef struct tegula_layout tegula_layout;

typedef struct {
  const char *name;
  int64_t size;
} tegula_layout_dim;

typedef struct {
  int count;
  tegula_layout_dim items[TEGULA_LAYOUT_MAX_DIMS];
} tegula_layout_dims;

typedef struct {
  int count;
  const char *items[TEGULA_LAYOUT_MAX_DIMS];
} tegula_layout_names;

// Numbers for the axes of a tensor: sizes, counts, or an order, which lists the axes fastest first.
typedef struct {
  int count;
  int64_t items[TEGULA_LAYOUT_MAX_DIMS];
} tegula_layout_axes;

typedef enum { TEGULA_LAYOUT_INPUTS, TEGULA_LAYOUT_OUTPUTS } tegula_layout_side;

// Making layouts.

// `values` has a row for each input bit, with a value for each output. An output of size 0 gets the least size that
// holds its values.
TEGULA_LAYOUT_CALL tegula_layout_from_bases(const tegula_layout_dims *inputs, const tegula_layout_dims *outputs,
                                            const int64_t *values, bool must_be_surjective, tegula_layout **result);
// From `register:[(0,1),(0,2)] lane:[(1,0)] -> dim0:2 dim1:4`. With one output the parentheses may go, sizes may go,
// and so may the arrow if the layout is surjective onto dim0, dim1, ...
TEGULA_LAYOUT_CALL tegula_layout_parse(const char *text, tegula_layout **result);
// x -> stride * x, which is the identity for a stride of 1; and x -> 0. Size 0 gives the layout without dimensions.
TEGULA_LAYOUT_CALL tegula_layout_strided(int64_t size, int64_t stride, const char *input, const char *output,
                                         tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_zeros(int64_t size, const char *input, const char *output, int64_t output_size,
                                       tegula_layout **result);
// The product of identities from `input` to dim0, dim1, ..., with the outputs listed in `order`.
TEGULA_LAYOUT_CALL tegula_layout_identity_nd(const char *input, const tegula_layout_axes *shape,
                                             const tegula_layout_axes *order, tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_copy(const tegula_layout *layout, tegula_layout **result);
// Accepts NULL.
TEGULA_API void tegula_layout_destroy(tegula_layout *layout);

// Questions.

// The names live as long as the layout.
TEGULA_API tegula_layout_dims tegula_layout_get_dims(const tegula_layout *layout, tegula_layout_side side);
// From a value for each input to one for each output. Bits beyond an input's size are ignored.
TEGULA_API void tegula_layout_apply(const tegula_layout *layout, const int64_t *inputs, int64_t *outputs);
TEGULA_API bool tegula_layout_equal(const tegula_layout *a, const tegula_layout *b);
TEGULA_API bool tegula_layout_is_surjective(const tegula_layout *layout);
TEGULA_API bool tegula_layout_is_injective(const tegula_layout *layout);
TEGULA_API bool tegula_layout_is_invertible(const tegula_layout *layout);
TEGULA_API bool tegula_layout_is_zero(const tegula_layout *layout);
// The bits of `input` whose bases depend on earlier ones, of any input.
TEGULA_API int64_t tegula_layout_free_mask(const tegula_layout *layout, const char *input);
// The longest aligned run of the first input that steps the first output by 1, with no other basis touching those bits.
TEGULA_API int64_t tegula_layout_consecutive_count(const tegula_layout *layout);
// Whether each of `dims` maps to itself, and neither affects nor is affected by any other dimension.
TEGULA_LAYOUT_CALL tegula_layout_is_trivial_over(const tegula_layout *layout, const tegula_layout_names *dims,
                                                 bool *result);

typedef enum { TEGULA_SQUARE_OTHER, TEGULA_SQUARE_PERMUTATION, TEGULA_SQUARE_IDENTITY } tegula_square_kind;
// What the block from `dims` to `dims` does to their bits, matched by name. Coupling to other dimensions is ignored.
TEGULA_LAYOUT_CALL tegula_layout_square_kind(const tegula_layout *layout, const tegula_layout_names *dims,
                                             tegula_square_kind *result);

typedef enum {
  TEGULA_LAYOUT_NOTATION,              // What tegula_layout_parse reads.
  TEGULA_LAYOUT_TABLE,                 // A basis on each line. This and the rest are Triton's formats.
  TEGULA_LAYOUT_DISTRIBUTED_TENSOR,    // The owners of each element. Views show at most 2^20 slots and elements.
  TEGULA_LAYOUT_DISTRIBUTED_HARDWARE,  // The element in each register of each lane.
  TEGULA_LAYOUT_SHARED_TENSOR,         // The element at each offset, folded to the tensor's shape.
  TEGULA_LAYOUT_SHARED_HARDWARE,       // The same as a list.
} tegula_layout_format;
// The caller frees the text with tegula_free.
TEGULA_LAYOUT_CALL tegula_layout_to_text(const tegula_layout *layout, tegula_layout_format format, char **text);

// The algebra.

// Block diagonal. On a shared input the bases of `outer` follow those of `inner`; on a shared output its values are
// scaled by the size in `inner`. Dimensions are in the supremum of the two orders.
TEGULA_LAYOUT_CALL tegula_layout_product(const tegula_layout *inner, const tegula_layout *outer,
                                         tegula_layout **result);
// x -> second(first(x)). The outputs of `first` are the inputs of `second`, in any order, and no larger.
TEGULA_LAYOUT_CALL tegula_layout_compose(const tegula_layout *first, const tegula_layout *second,
                                         tegula_layout **result);
// A C with b(C(x)) = a(x). The outputs have the same names, and those of `b` may be larger. If none is, an input with
// the same name and bases in both maps to itself. Elsewhere the earliest independent bases of `b` are used.
TEGULA_LAYOUT_CALL tegula_layout_invert_and_compose(const tegula_layout *a, const tegula_layout *b,
                                                    tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_invert(const tegula_layout *layout, tegula_layout **result);
// A right inverse of a surjective layout.
TEGULA_LAYOUT_CALL tegula_layout_pseudoinvert(const tegula_layout *layout, tegula_layout **result);

// These three succeed, and store NULL, if there is no such layout.
// The C, with all the dimensions of `whole`, such that whole = divisor * C (left) or C * divisor (right).
TEGULA_LAYOUT_CALL tegula_layout_divide_left(const tegula_layout *whole, const tegula_layout *divisor,
                                             tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_divide_right(const tegula_layout *whole, const tegula_layout *divisor,
                                              tegula_layout **result);
// The layout without `dims`, if it is trivial over them.
TEGULA_LAYOUT_CALL tegula_layout_quotient(const tegula_layout *layout, const tegula_layout_names *dims,
                                          tegula_layout **result);

// Arranging dimensions.

// Each name keeps its data.
TEGULA_LAYOUT_CALL tegula_layout_transpose_dims(const tegula_layout *layout, tegula_layout_side side,
                                                const tegula_layout_names *order, tegula_layout **result);
// Joins the bits, first dimension lowest, and splits them anew.
TEGULA_LAYOUT_CALL tegula_layout_reshape_dims(const tegula_layout *layout, tegula_layout_side side,
                                              const tegula_layout_dims *dims, tegula_layout **result);
// To one dimension, with the name of the first.
TEGULA_LAYOUT_CALL tegula_layout_flatten_dims(const tegula_layout *layout, tegula_layout_side side,
                                              tegula_layout **result);
// Joins layouts whose dimensions are disjoint on that side, and the same on the other.
TEGULA_LAYOUT_CALL tegula_layout_concat(const tegula_layout *a, const tegula_layout *b, tegula_layout_side side,
                                        tegula_layout **result);
// Keeps some of the dimensions, in the layout's order.
TEGULA_LAYOUT_CALL tegula_layout_sublayout(const tegula_layout *layout, const tegula_layout_names *inputs,
                                           const tegula_layout_names *outputs, tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_remove_zero_bases(const tegula_layout *layout, const char *input,
                                                   tegula_layout **result);
// The column action: the new basis i of `input` is its old basis action[i]. None may be chosen twice.
TEGULA_LAYOUT_CALL tegula_layout_select_bases(const tegula_layout *layout, const char *input, const int *action,
                                              int count, tegula_layout **result);
// The old value of that input which `value` stands for after the action.
TEGULA_LAYOUT_CALL tegula_layout_action_source(const int *action, int count, int64_t value, int64_t *source);
// Merges two lists, keeping both orders, `x` first on ties. Conflicting orders fail. The names stay the caller's.
TEGULA_LAYOUT_CALL tegula_layout_supremum(const tegula_layout_names *x, const tegula_layout_names *y,
                                          tegula_layout_names *result);

// Tensors. Outputs named dim0, dim1, ... are those axes wherever they are listed. Others are axes in the order listed.

// dim0, dim1, ... with these sizes.
TEGULA_LAYOUT_CALL tegula_layout_standard_dims(const tegula_layout_axes *shape, tegula_layout_dims *result);
// In these two `shape` names every output, or is empty and changes nothing.
// Takes each larger output modulo its size in `shape`. Registers whose bases thereby become zero hold copies, or are
// deleted if `broadcast_registers` is false.
TEGULA_LAYOUT_CALL tegula_layout_shrink(const tegula_layout *layout, const tegula_layout_dims *shape,
                                        bool broadcast_registers, tegula_layout **result);
// Repeats the layout along each smaller output, with new bases of its first input, which is register or offset.
TEGULA_LAYOUT_CALL tegula_layout_grow(const tegula_layout *layout, const tegula_layout_dims *shape,
                                      tegula_layout **result);
// The layout of the tensor after a row-major reshape, or after a transpose that makes axis order[k] its axis k.
TEGULA_LAYOUT_CALL tegula_layout_reshape(const tegula_layout *layout, const tegula_layout_axes *shape,
                                         tegula_layout **result);
TEGULA_LAYOUT_CALL tegula_layout_transpose(const tegula_layout *layout, const tegula_layout_axes *order,
                                           tegula_layout **result);

// The standard encodings. Distributed ones have the inputs register, lane and warp; shared ones have offset.

TEGULA_LAYOUT_CALL tegula_layout_blocked(const tegula_layout_axes *shape, const tegula_layout_axes *per_thread,
                                         const tegula_layout_axes *threads, const tegula_layout_axes *warps,
                                         const tegula_layout_axes *order, tegula_layout **result);
// What is left of `parent` when `axis` is reduced away.
TEGULA_LAYOUT_CALL tegula_layout_slice(const tegula_layout *parent, int axis, tegula_layout **result);

// How warps share a matrix product. The last two axes are M and N; any before them are batches.
typedef struct {
  int version;  // 2 for mma.sync, 3 for wgmma.
  tegula_layout_axes warps;
  int64_t instruction_columns;  // The N of a wgmma.
} tegula_mma_grid;

TEGULA_LAYOUT_CALL tegula_layout_mma_accumulator(const tegula_layout_axes *shape, const tegula_mma_grid *grid,
                                                 tegula_layout **result);
// Operand 0 is M x K, and 1 is K x N. Each thread holds `k_width` consecutive elements along K.
TEGULA_LAYOUT_CALL tegula_layout_mma_operand(const tegula_layout_axes *shape, const tegula_mma_grid *grid, int operand,
                                             int64_t k_width, tegula_layout **result);
// Row r has its groups of `vector` elements permuted by an exclusive or with (r / per_phase) mod max_phase.
TEGULA_LAYOUT_CALL tegula_layout_swizzled_shared(const tegula_layout_axes *shape, int64_t vector, int64_t per_phase,
                                                 int64_t max_phase, const tegula_layout_axes *order,
                                                 tegula_layout **result);
// A matrix for wgmma and TMA, in rows of 32, 64 or 128 bytes.
TEGULA_LAYOUT_CALL tegula_layout_mma_shared(const tegula_layout_axes *shape, int swizzle_bytes, int element_bits,
                                            bool is_transposed, tegula_layout **result);
// Adds the input block to the layout of one block's share. Each axis is cut in `splits`; further `blocks` hold copies.
TEGULA_LAYOUT_CALL tegula_layout_over_blocks(const tegula_layout *share, const tegula_layout_axes *blocks,
                                             const tegula_layout_axes *splits, const tegula_layout_axes *order,
                                             tegula_layout **result);

// Moving data. Distributed layouts have inputs among register, lane (at most 32), warp and block.

// Zero is the default of every member but the first.
typedef struct {
  int element_bits;                        // 8, 16, 32, 64 or 128.
  int vector_bits;                         // The most that a plain load or store may move. By default 128.
  bool may_load_matrix, may_store_matrix;  // ldmatrix and stmatrix.
  bool must_use_shared;                    // Asks for the swizzle search even where registers or shuffles would do.
  int64_t buffer_bytes;                    // Rounds halve a larger buffer, as far as they can.
  bool keeps_writer_vector;  // The source's first registers stay neighbours, in order, as cp.async needs. No rounds.
} tegula_transfer_options;

typedef enum { TEGULA_ACCESS_VECTOR, TEGULA_ACCESS_MATRIX, TEGULA_ACCESS_MATRIX_TRANSPOSED } tegula_access_kind;

// In each round a thread issues `count` instructions. Each moves `width` slots, where
// slot = element + width * (instruction + count * round). For a matrix the address is that of the row that the lane
// names.
typedef struct {
  tegula_access_kind kind;
  int width;
  int64_t count;
  tegula_layout *address;    // instruction, lane, warp, block -> offset, in elements.
  tegula_layout *registers;  // slot -> register: what a store reads.
  tegula_layout *slots;      // register -> slot: where a register finds its value after the loads.
  int64_t idle_lanes, idle_warps,
      idle_blocks;  // A thread with any of these bits holds only copies, and stores nothing.
  int conflicts;    // The extra passes of each group of lanes that is served together.
  int64_t passes;   // All that one warp takes in a round.
} tegula_shared_access;

// The best instruction between registers and a given layout of shared memory, with its exact count of bank conflicts.
TEGULA_LAYOUT_CALL tegula_shared_access_plan(const tegula_layout *distributed, const tegula_layout *shared,
                                             bool is_store, const tegula_transfer_options *options,
                                             tegula_shared_access *result);
// Destroys the layouts within. Also safe after a failed plan.
TEGULA_API void tegula_shared_access_release(tegula_shared_access *access);

// For each swap in turn, value[i] and value[i ^ flip] change places in the lanes where lane & lane_mask has an odd
// number of bits. Then new[i] = old[rename(i)].
typedef struct {
  struct {
    int lane_mask;
    int64_t flip;
  } swaps[5];
  int swap_count;
  tegula_layout *rename;
} tegula_register_move;

typedef enum {
  TEGULA_CONVERT_NONE,
  TEGULA_CONVERT_REGISTERS,
  TEGULA_CONVERT_SHUFFLES,
  TEGULA_CONVERT_SHARED
} tegula_conversion_method;

// Members that the method does not use are zero.
typedef struct {
  tegula_conversion_method method;
  tegula_layout *rename;  // None and registers: target[r] = source[rename(r)].

  // Shuffles: `send`; then value i is read from the lane source_lane(register = i, lane); then `receive`.
  tegula_register_move send, receive;
  tegula_layout *source_lane;
  int pack;  // Values in one shfl.
  int64_t shuffle_count, select_count;

  // Shared memory: for each round, store, barrier, load, barrier. From its low bits, an offset of `shared` is a place
  // in a vector, a bank, a segment and a round.
  tegula_layout *shared;
  int vector_bits, bank_bits, segment_bits;
  int64_t round_count, buffer_bytes;
  bool crosses_blocks;  // If so there is one buffer, which every block must reach.
  tegula_shared_access store, load;
} tegula_conversion;

// The layouts are of one tensor, on the same numbers of lanes, warps and blocks.
TEGULA_LAYOUT_CALL tegula_conversion_plan(const tegula_layout *source, const tegula_layout *target,
                                          const tegula_transfer_options *options, tegula_conversion *result);
// Destroys the layouts within. Also safe after a failed plan.
TEGULA_API void tegula_conversion_release(tegula_conversion *conversion);

#ifdef __cplusplus
}
#endif
