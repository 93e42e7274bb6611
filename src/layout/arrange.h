// Reordering, regrouping, selecting and joining the dimensions of layouts. See layout.h for how failures pass through.
#pragma once

#include "layout/layout.h"

// The same map on other lists of dimensions, matched by name. What they lack, or what lies beyond their sizes, is
// dropped; what they add maps to 0, or is never reached.
Layout layout_project(const Layout *layout, LayoutDims inputs, LayoutDims outputs);

// Reorders the dimensions. Each name keeps its data.
Layout layout_transpose_inputs(Layout layout, LayoutNames order);
Layout layout_transpose_outputs(Layout layout, LayoutNames order);
// Joins the bits, first dimension lowest, and splits them anew.
Layout layout_reshape_inputs(Layout layout, LayoutDims inputs);
Layout layout_reshape_outputs(Layout layout, LayoutDims outputs);
// To one dimension, with the name of the first.
Layout layout_flatten_inputs(Layout layout);
Layout layout_flatten_outputs(Layout layout);

// Keeps some of the dimensions, in the layout's order. Fails if one is missing.
Layout layout_sublayout(Layout layout, LayoutNames inputs, LayoutNames outputs);
bool layout_is_zero(const Layout *layout);

// Joins disjoint inputs over the same outputs, or disjoint outputs over the same inputs, without scaling.
Layout layout_concat_inputs(Layout a, Layout b);
Layout layout_concat_outputs(Layout a, Layout b);

// Whether `action` lists distinct numbers from 0 to `bits` - 1.
bool action_is_valid(const int *action, int count, int bits);
// The column action: the new basis i of `input` is its old basis action[i]. None may be chosen twice.
Layout layout_select_bases(Layout layout, const char *input, const int *action, int count);
// The old value of the input that `value` stands for after that action, to reorder what the input indexes.
int64_t action_source(const int *action, int count, int64_t value);
// Drops the bases of `input` whose bits are set in `mask`, or those that are zero.
Layout layout_remove_bases(Layout layout, const char *input, uint64_t mask);
Layout layout_remove_zero_bases(Layout layout, const char *input);
// The bits of `input` whose bases are zero.
uint64_t layout_zero_mask(const Layout *layout, const char *input);
