// Ordered lists of named dimensions, minor first. A point of such a list is one machine word, with the first dimension
// in its lowest bits. Names are borrowed, and compared by their text.
#pragma once

#include "layout/span.h"
#include "support/list.h"

enum { LAYOUT_MAX_DIMS = 16, LAYOUT_MAX_DIM_BITS = 62 };

#define LAYOUT_REGISTER "register"
#define LAYOUT_LANE "lane"
#define LAYOUT_WARP "warp"
#define LAYOUT_BLOCK "block"
#define LAYOUT_OFFSET "offset"

typedef struct {
  const char *name;
  int64_t size;  // A power of two.
} LayoutDim;

typedef struct {
  int count;
  LayoutDim items[LAYOUT_MAX_DIMS];
} LayoutDims;

typedef struct {
  int count;
  const char *items[LAYOUT_MAX_DIMS];
} LayoutNames;

// LAYOUT_DIMS({LAYOUT_LANE, 32}, {LAYOUT_WARP, 4}) and LAYOUT_NAMES(LAYOUT_LANE, LAYOUT_WARP).
#define LAYOUT_DIMS(...) ((LayoutDims){COUNT_OF(((LayoutDim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define LAYOUT_NAMES(...) ((LayoutNames){COUNT_OF(((const char *[]){__VA_ARGS__})), {__VA_ARGS__}})

// "dim0", "dim1", ..., for an index below LAYOUT_MAX_DIMS.
const char *layout_dim(int index);
// dim0, dim1, ... with these sizes. A rank outside [0, LAYOUT_MAX_DIMS] gives a list that every operation refuses.
LayoutDims dims_standard(int rank, const int64_t *shape);
LayoutNames names_standard(int rank);

bool same_name(const char *a, const char *b);
LayoutNames dims_names(const LayoutDims *dims);
// The position, or -1.
int dims_find(const LayoutDims *dims, const char *name);
int names_find(const LayoutNames *names, const char *name);
// A missing dimension has size 1.
int64_t dims_size(const LayoutDims *dims, const char *name);
bool dims_equal(const LayoutDims *a, const LayoutDims *b);
bool dims_equal_in_any_order(const LayoutDims *a, const LayoutDims *b);
// Those that are (or are not) among `names`, in the order of `dims`.
LayoutDims dims_filter(const LayoutDims *dims, const LayoutNames *names, bool is_named);
// The named ones, in the order of `names`.
LayoutDims dims_select(const LayoutDims *dims, const LayoutNames *names);
// A point of the reversed axes of a tensor is its position in row-major order.
LayoutDims dims_reversed(const LayoutDims *dims);

// Merges two lists, keeping both orders, `x` first on ties. Returns NULL, or why there is no such list.
MUST_USE const char *names_supremum(const LayoutNames *x, const LayoutNames *y, LayoutNames *merged);

static inline int dim_bits(LayoutDim dim) { return lowest_bit(dim.size); }
// The bits of the dimensions before `position`, which may be the count.
int dims_first_bit(const LayoutDims *dims, int position);
static inline int dims_bits(const LayoutDims *dims) { return dims_first_bit(dims, dims->count); }
// The bits that a dimension has in a point, and its value there. Both are 0 for a missing one.
uint64_t dims_mask(const LayoutDims *dims, const char *name);
int64_t dims_value(const LayoutDims *dims, uint64_t point, const char *name);
// One value for each dimension. Bits beyond a dimension's size are ignored.
uint64_t dims_pack(const LayoutDims *dims, const int64_t *values);
void dims_unpack(const LayoutDims *dims, uint64_t point, int64_t *values);

// Moves points from one list of dimensions to another, by name. Each value is multiplied by that dimension's size in
// `below`, unless that is NULL. What has no place in `to` is dropped.
void dims_repack(const LayoutDims *from, const LayoutDims *to, const LayoutDims *below, const uint64_t *points,
                 int count, uint64_t *moved);
