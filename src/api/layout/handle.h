// Between the public layouts, which own their names, and the values of src/layout. Bad arguments become failed values,
// so that each entry point is one formula whose result is then published.
#pragma once

#include "api/status.h"
#include "layout/layout.h"
#include "tegula/layout.h"

struct tegula_layout {
  Layout value;
  char names[];
};

// Stores a copy, or NULL and the reason.
MUST_USE tegula_status *handle_publish(Layout value, tegula_layout **result);
MUST_USE tegula_status *handle_refuse(const char *problem, tegula_layout **result);
// NULL gives a failed layout.
Layout handle_value(const tegula_layout *layout);

// These return false for a count out of range or a missing name.
MUST_USE bool handle_read_dims(const tegula_layout_dims *given, LayoutDims *dims);
MUST_USE bool handle_read_names(const tegula_layout_names *given, LayoutNames *names);
tegula_layout_dims handle_write_dims(const LayoutDims *dims);

#define BAD_LIST "expected a list of at most 16 names"
#define BAD_NAME "expected a name, found NULL"
