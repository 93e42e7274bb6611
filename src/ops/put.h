// The inverses of the operations in gather.h and window.h: writing elements back to where those would read them.
#pragma once

#include "ops/window.h"

enum { BY_TUPLES = -1 };

// As for tensor_take_along_axis, or with an axis of BY_TUPLES as for tensor_take_tuples without a batch.
typedef struct {
  Value *indices;
  int axis;
} Places;

// How an element and its updates combine. The mean of integers is rounded down, and bools have none.
typedef enum { PUT_OVERWRITE, PUT_SUM, PUT_PRODUCT, PUT_MAX, PUT_MIN, PUT_MEAN } PutKind;

// Updates have the type of `data`, and those of one element are applied in order.
Value *tensor_put(Builder *builder, Value *data, Value *updates, Places places, PutKind kind);
// Sums `columns`, [batch, channels * elements of a window, windows], into a tensor of `shape`. The window has all of
// its dimensions after the first two, and twice their number is at most MAX_RANK - 2.
Value *tensor_add_columns(Builder *builder, Value *columns, const Window *window, const Shape *shape);
