// What the attention operators of all domains share. Tensors of heads are [batch, heads, tokens, features].
#pragma once

#include "import/onnx/node.h"
#include "ops/attention.h"
#include "ops/rotary.h"

// An input of one signed integer for each of `rows`, as a vector. `subject` names it in errors.
Value *node_row_integers(Node *node, int input, const char *subject, Expr *rows);
// Element `row` of such a vector, clamped to [0, most].
Expr *row_length(Context *context, Value *lengths, Expr *row, Expr *most);

// Sets outputs 1 and 2 to the keys and values, after those of inputs `past_key` and `past_key + 1` if it has them.
MUST_USE bool node_extend_caches(Node *node, int past_key, Value *key, Value *value);
// Finishes the attention. If output 3 is wanted, sets it to the scores at `stage`.
Value *node_attend(Node *node, Attention *attention, ScoresStage stage);
// Rotates as many features as "rotary_embedding_dim" says of `heads`, a view of input 0, and restores that shape.
Value *node_rotate_input(Node *node, Value *heads, Rotation rotation);

// Reads "scale", where 0 stands for the default, and adds `bias` (optional), as com.microsoft's operators do.
MUST_USE bool node_scale_and_bias(Node *node, Attention *attention, Value *bias);
// com.microsoft's Attention from its projection on, which is [batch, tokens, queries + keys + values] with the bias
// added. The other tensors are optional. Reads the attributes, sets output 1 to the present, and gives output 0.
Value *node_attend_projected(Node *node, Value *projected, Value *mask, Value *past, Value *attention_bias);
