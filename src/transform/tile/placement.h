// Decides where each tensor of a graph lives, so that as few as possible are ever copied.
//
// Places are decided backwards, from outputs and yields. A tensor takes the place of what is made from it when that is
// a piece of a concatenation, a copy in the same order, or an update or a loop that is its last user. A place that
// another tensor has before or after it says so, and is only shared where lifetimes allow. A place that depends
// on late symbols only takes tensors that are defined once they all have values.
//
// A loop's result that changes size has a storage: a buffer that grows, in which each of its shapes is laid in turn.
#pragma once

#include "transform/common/generic.h"

// Element v of a tensor is buffer[indices(v)], where v are the variables of the tensor's shape.
typedef struct {
  Value *buffer;
  Expr **indices;
  const Value *previous;  // What has the place before, or NULL.
  int overwritten_at;     // The position in the block of the op that changes it next, or INT_MAX.
} Place;

typedef struct {
  Context *context;
  Map places;        // From each computed value.
  Map storages;      // From each resized result.
  Map declarations;  // From an op to the Block of buffers that can be declared once it has bound its symbols.
  Map pieces;        // From a generic to the Block of those parts of it that have work to do, storing into its place.
  Map caches;        // The outputs that are, to their buffers.
} Placement;

// Places all that `ops` define, and declares the buffers through `builder` or in `declarations`. For the body of a
// `loop`, its arguments have their places already, unless they are resized. Each of `whole` gets a buffer of its own in
// `buffers`, and lives there if it can.
void place_block(Placement *placement, Builder *builder, Block ops, const Op *loop, ValueList whole, Place *buffers);

// Lays the input and the output of each in one buffer, and adds it to the function's.
void place_caches(Placement *placement, Builder *builder, CacheList caches);

Place place_create(Builder *builder, const Value *value);
// A tensor of `shape` at the start of the storage of `result`.
Place place_in_storage(const Placement *placement, Builder *builder, const Value *result, const Shape *shape);
// Whether the value lives in the place.
bool is_placed_at(const Placement *placement, const Value *value, const Place *place);
// The buffer's indices for a tensor's.
Expr **place_locate(Context *context, const Place *place, int rank, Expr *const *indices);
