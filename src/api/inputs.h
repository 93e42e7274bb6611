// Matches a caller's tensors with a model's inputs and outputs.
#pragma once

#include "api/model.h"

// The rank of an input that has not been given.
enum { ABSENT = -1 };

static inline bool is_array(const tegula_tensor *tensors, int count) { return count == 0 || (count > 0 && tensors); }

// The number of the port with a name, which is most likely `guess`; -1 on failure.
MUST_USE int find_input(const tegula_model *model, const char *name, int guess, Failure *failure);
MUST_USE int find_output(const tegula_model *model, const char *name, int guess, Failure *failure);

// Checks the type, and that the rank is one that a tensor can have.
MUST_USE bool check_input_form(const tegula_port *port, const tegula_tensor *input, Failure *failure);
// Lists the inputs whose `shapes` are absent. Always returns false.
bool report_missing_inputs(const tegula_description *description, const TensorShape *shapes, int missing_count,
                           Failure *failure);
// Checks that each input is given once, with its type, and sets `shapes` in the model's order.
MUST_USE bool take_shapes(const tegula_model *model, TensorShape *shapes, const tegula_tensor *inputs, int count,
                          Failure *failure);
MUST_USE bool check_input_bytes(const tegula_tensor *input, size_t needed, Failure *failure);
// An output without memory of its own has room.
MUST_USE bool check_output_room(const tegula_tensor *output, size_t needed, Failure *failure);

// Checks names, types, shapes and sizes, binds the workspace and sets its inputs. Every output is left unwanted.
MUST_USE bool bind_inputs(const tegula_model *model, Workspace *workspace, const tegula_tensor *inputs, int count,
                          Failure *failure);
