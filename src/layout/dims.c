#include "layout/dims.h"

#include <assert.h>
#include <string.h>

const char *layout_dim(int index) {
  static const char *const names[LAYOUT_MAX_DIMS] = {"dim0",  "dim1",  "dim2",  "dim3", "dim4",  "dim5",
                                                     "dim6",  "dim7",  "dim8",  "dim9", "dim10", "dim11",
                                                     "dim12", "dim13", "dim14", "dim15"};
  assert(index >= 0 && index < LAYOUT_MAX_DIMS);
  return names[index];
}

LayoutDims dims_standard(int rank, const int64_t *shape) {
  LayoutDims dims = {.count = rank};
  for (int i = 0; i < rank && rank <= LAYOUT_MAX_DIMS; i++) dims.items[i] = (LayoutDim){layout_dim(i), shape[i]};
  return dims;
}

LayoutNames names_standard(int rank) {
  LayoutNames names = {.count = rank};
  for (int i = 0; i < rank; i++) names.items[i] = layout_dim(i);
  return names;
}

bool same_name(const char *a, const char *b) { return a == b || (*a == *b && !strcmp(a, b)); }

LayoutNames dims_names(const LayoutDims *dims) {
  LayoutNames names = {.count = dims->count};
  for (int i = 0; i < dims->count; i++) names.items[i] = dims->items[i].name;
  return names;
}

int dims_find(const LayoutDims *dims, const char *name) {
  for (int i = 0; i < dims->count; i++)
    if (same_name(dims->items[i].name, name)) return i;
  return -1;
}

int names_find(const LayoutNames *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (same_name(names->items[i], name)) return i;
  return -1;
}

int64_t dims_size(const LayoutDims *dims, const char *name) {
  int position = dims_find(dims, name);
  return position < 0 ? 1 : dims->items[position].size;
}

bool dims_equal(const LayoutDims *a, const LayoutDims *b) {
  if (a->count != b->count) return false;
  for (int i = 0; i < a->count; i++)
    if (a->items[i].size != b->items[i].size || !same_name(a->items[i].name, b->items[i].name)) return false;
  return true;
}

bool dims_equal_in_any_order(const LayoutDims *a, const LayoutDims *b) {
  FOR_EACH (dim, *a)
    if (dims_find(b, dim.name) < 0 || dims_size(b, dim.name) != dim.size) return false;
  return a->count == b->count;
}

LayoutDims dims_filter(const LayoutDims *dims, const LayoutNames *names, bool is_named) {
  LayoutDims kept = {0};
  FOR_EACH (dim, *dims)
    if ((names_find(names, dim.name) >= 0) == is_named) kept.items[kept.count++] = dim;
  return kept;
}

LayoutDims dims_reversed(const LayoutDims *dims) {
  LayoutDims reversed = *dims;
  for (int i = 0; i < dims->count && dims->count <= LAYOUT_MAX_DIMS; i++)
    reversed.items[i] = dims->items[dims->count - 1 - i];
  return reversed;
}

LayoutDims dims_select(const LayoutDims *dims, const LayoutNames *names) {
  LayoutDims selected = {.count = names->count};
  FOR_EACH (name, *names) selected.items[name_index] = (LayoutDim){name, dims_size(dims, name)};
  return selected;
}

const char *names_supremum(const LayoutNames *x, const LayoutNames *y, LayoutNames *merged) {
  merged->count = 0;
  for (int i = 0, j = 0; i < x->count || j < y->count;) {
    if (merged->count == LAYOUT_MAX_DIMS) return "together they have more than 16 names";
    const char **next = &merged->items[merged->count++];
    if (i < x->count && j < y->count && same_name(x->items[i], y->items[j])) {
      *next = x->items[i++];
      j++;
    } else if (i < x->count && names_find(y, x->items[i]) < 0) {
      *next = x->items[i++];
    } else if (j < y->count && names_find(x, y->items[j]) < 0) {
      *next = y->items[j++];
    } else {
      return "the names that they share are in conflicting orders";
    }
  }
  return NULL;
}

int dims_first_bit(const LayoutDims *dims, int position) {
  int bits = 0;
  for (int i = 0; i < position; i++) bits += dim_bits(dims->items[i]);
  return bits;
}

uint64_t dims_mask(const LayoutDims *dims, const char *name) {
  int position = dims_find(dims, name);
  return position < 0 ? 0 : shift_up(dims->items[position].size - 1, dims_first_bit(dims, position));
}

int64_t dims_value(const LayoutDims *dims, uint64_t point, const char *name) {
  uint64_t mask = dims_mask(dims, name);
  return mask ? (point & mask) >> lowest_bit(mask) : 0;
}

uint64_t dims_pack(const LayoutDims *dims, const int64_t *values) {
  uint64_t point = 0;
  for (int i = dims->count - 1; i >= 0; i--)
    point = point << dim_bits(dims->items[i]) | (values[i] & (dims->items[i].size - 1));
  return point;
}

void dims_unpack(const LayoutDims *dims, uint64_t point, int64_t *values) {
  for (int i = 0; i < dims->count; point >>= dim_bits(dims->items[i++])) values[i] = point & (dims->items[i].size - 1);
}

void dims_repack(const LayoutDims *from, const LayoutDims *to, const LayoutDims *below, const uint64_t *points,
                 int count, uint64_t *moved) {
  memset(moved, 0, count * sizeof(*moved));
  for (int i = 0, source = 0; i < from->count; source += dim_bits(from->items[i++])) {
    LayoutDim dim = from->items[i];
    uint64_t mask = dim.size > 1 ? dims_mask(to, dim.name) : 0;
    if (!mask) continue;
    int target = lowest_bit(mask) + (below ? lowest_bit(dims_size(below, dim.name)) : 0);
    for (int k = 0; k < count; k++) moved[k] |= shift_up(points[k] >> source & (dim.size - 1), target) & mask;
  }
}
