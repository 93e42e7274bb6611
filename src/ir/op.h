// Functions, ops and values, at three levels.
//
// Graph:  whole tensors, each defined once. A generic defines its result.
// Tile:   mutable buffers. Kernels hold loops, scratch buffers and generics, which store into a part of a buffer.
// Vector: as tile, but every buffer has rank 1 and every generic has become loops around `assign`. A scalar that
//         depends on LANE_VARIABLE is a vector; one assign has one lane count.
//
// Tensors and buffers are dense and row-major: a view is a generic that only reads, and a data layout is a
// permutation applied to a tensor and all its reads. Everything lives in the context's arena.
#pragma once

#include "ir/scalar.h"

enum { MAX_RANK = 16, MAX_LOOPS = 32 };

typedef enum { LEVEL_GRAPH = 1, LEVEL_TILE = 2, LEVEL_VECTOR = 4, LEVEL_LOWERED = 6, LEVEL_ANY = 7 } Level;

typedef struct {
  int rank;
  Expr *extents[MAX_RANK];
} Shape;

typedef struct Op Op;

struct Value {
  ElementType type;
  Shape shape;
  Op *op;            // What defines it; NULL for a function's input.
  const char *name;  // Optional, except for inputs.
};

typedef LIST(Value *) ValueList;
typedef LIST(Op *) Block;

// Nested loops from 0 to each extent, over variables first, first + 1, ...; `first` is the number of enclosing loops
// within the kernel, so 0 at the graph level. The loops after the first `parallel_count` are reductions.
typedef struct {
  int first, parallel_count, count;
  Expr *extents[MAX_LOOPS];
} Domain;

// Starts as `initial` (a function of the parallel variables). At each point of the reduction loops, in order, all the
// accumulators of an op take their `update` at once. `accumulator = combiner(accumulator, x)` may be reordered.
typedef struct {
  Scalar *initial, *update;
} Accumulator;

// target[indices] = value, where `condition` (optional) is >= 0. In a generic, `value` goes unread elsewhere.
typedef struct {
  Value *target;
  Expr **indices;
  Scalar *value;
  Expr *condition;
} Store;

// A symbol that a loop carries. It starts as `initial`, and after each trip all of them take their `next` at once. It
// keeps its last value until the block around the loop ends.
typedef struct {
  Expr *symbol, *initial, *next;
} CarriedSize;

//  opcode  spelling  levels
#define FOR_EACH_OP(X)                                                                                                 \
  /* `result` holds `data`. */                                                                                         \
  X(CONSTANT, "constant", LEVEL_ANY)                                                                                   \
  /* At each parallel point of `domain`: runs the `accumulators`, then makes its one store. At the graph level the     \
     target is `result`, the indices are the parallel variables and there is no condition. */                          \
  X(GENERIC, "generic", LEVEL_GRAPH | LEVEL_TILE)                                                                      \
  /* `results` start as `operands`. At each point of `domain` the `stores` into them are evaluated, and then made;     \
     they may read the results as they are by then. The loops after the parallel ones run in order, and points that    \
     differ in a parallel loop share only what none stores. Scatter, scan and sort are made of it. Below the graph     \
     level both lists are empty. */                                                                                    \
  X(UPDATE, "update", LEVEL_GRAPH | LEVEL_TILE)                                                                        \
  /* Fails the run with `message` unless `expr`, over symbols, is >= 0. See requirements.h for when. */                \
  X(REQUIRE, "require", LEVEL_ANY)                                                                                     \
  /* Fails the run with `message` unless operands[0], one bool, is true. */                                            \
  X(CHECK, "check", LEVEL_ANY)                                                                                         \
  /* Gives `symbol` the value of operands[0], one i64, until the block ends. Fails the run with `message` if that is   \
     outside the symbol's bounds. */                                                                                   \
  X(BIND, "bind", LEVEL_ANY)                                                                                           \
  /* Runs `body` `expr` times, with the symbol `counter` counting. At the graph level `arguments` start as             \
     `operands` and then take the first `yields`; `results` are their last values, followed by each further yield      \
     stacked along a new first dimension. A loop that `is_conditional` ends early once its first argument, one bool,   \
     is false: that makes `while` and `if`. An extent that changes from trip to trip is one of `sizes`, and so is the  \
     length of a conditional loop's stacks. Below the graph level the lists of values are empty, except that the       \
     buffer of such a condition is the one operand. */                                                                 \
  X(LOOP, "loop", LEVEL_ANY)                                                                                           \
  /* `result` is uninitialised memory until its block ends. Within a kernel it is private to the task. With an         \
     operand, it is that buffer's memory instead, which grows to fit and keeps its bytes. */                           \
  X(BUFFER, "buffer", LEVEL_ANY)                                                                                       \
  /* As buffer, but held in registers: an index is a constant, plus perhaps a multiple of the lane. */                 \
  X(REGISTER, "register", LEVEL_VECTOR)                                                                                \
  /* Runs `body` as one task for each point of `domain`, in any order or at once. `expr` counts its arithmetic. */     \
  X(KERNEL, "kernel", LEVEL_LOWERED)                                                                                   \
  /* Runs `body` over the one loop of `domain`, in order. An extent below 1 skips it. One of at most 1 may depend on   \
     data. At any trip of one that `is_conditional`, the kernel may end if the run is cancelled. */                    \
  X(FOR, "for", LEVEL_LOWERED)                                                                                         \
  /* Evaluates the values of all `stores`, then makes them. */                                                         \
  X(ASSIGN, "assign", LEVEL_VECTOR)                                                                                    \
  /* Hints that element `expr` of operands[0] is needed later. It may lie outside. As the first op of a kernel, it     \
     also tells the runtime where each task's weights start. */                                                        \
  X(PREFETCH, "prefetch", LEVEL_LOWERED)                                                                               \
  /* `result`, which can only be prefetched, is the memory from element `expr` of operands[0] on. For a negative       \
     `expr` it starts at element -1 - `expr` of operands[1], or without one, at the weights of the thread's next task. \
   */                                                                                                                  \
  X(UPCOMING, "upcoming", LEVEL_LOWERED)                                                                               \
  /* The rest is for GPUs, where a task is a block of threads and its buffers are shared memory. Runs `body` in each   \
     thread at once, with the one variable of `domain` counting them. It is the last op of its kernel. */              \
  X(THREADS, "threads", LEVEL_VECTOR)                                                                                  \
  /* Waits until earlier kernels have ended. The kernel may start before that, so `operands` are all the buffers       \
     that it shares with them, and this is in the body of `threads` before any op that uses one. */                    \
  X(FOLLOW, "follow", LEVEL_VECTOR)                                                                                    \
  /* Waits for all the threads of the block, or of the warp, and orders their accesses to memory. */                   \
  X(BARRIER, "barrier", LEVEL_VECTOR)                                                                                  \
  X(WARP_BARRIER, "warp_barrier", LEVEL_VECTOR)                                                                        \
  /* As assign, but each thread stores the values of thread `expr` of its warp. The whole warp takes part. */          \
  X(SHUFFLE, "shuffle", LEVEL_VECTOR)                                                                                  \
  /* As assign, of reads of 4, 8 or 16 aligned bytes into shared memory; but the stores happen at some later time. */  \
  X(COPY, "copy", LEVEL_VECTOR)                                                                                        \
  /* Makes a group of the thread's copies since the last one. */                                                       \
  X(COMMIT, "commit", LEVEL_VECTOR)                                                                                    \
  /* Waits until at most the last `expr`, a constant, of the thread's groups are unfinished. */                        \
  X(AWAIT, "await", LEVEL_VECTOR)                                                                                      \
  /* PTX's ldmatrix, from element `expr` of operands[0] into the other operands: registers of 4, 8 or 16 bytes in all. \
   */                                                                                                                  \
  X(LOAD_MATRIX, "load_matrix", LEVEL_VECTOR)                                                                          \
  X(LOAD_TRANSPOSED, "load_transposed", LEVEL_VECTOR)                                                                  \
  /* PTX's mma.sync on a tile of 16 by 8: adds the product of registers operands[1], of 16 bytes, and operands[2], of  \
     8, to register operands[0], four f32 or i32. The factors are f16, bf16, bytes, or f32 that counts as tf32. */     \
  X(MMA, "mma", LEVEL_VECTOR)

#define AS_OPCODE(opcode, ...) OP_##opcode,
typedef enum { FOR_EACH_OP(AS_OPCODE) OP_COUNT } Opcode;
#undef AS_OPCODE

typedef struct {
  const char *spelling;
  unsigned levels;
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

// Members that an opcode does not mention are zero.
struct Op {
  Opcode opcode;
  const Location *location;
  Value *result;
  Domain domain;
  LIST(Accumulator) accumulators;
  LIST(Store) stores;
  Block body;
  Expr *expr, *counter, *symbol;
  LIST(CarriedSize) sizes;
  ValueList operands, arguments, yields, results;
  bool is_conditional;
  const char *message;
  const void *data;  // Borrowed until the context is released; at any alignment.
  bool is_mapped;    // `data` lies in a read-only file mapping, whose pages may be dropped and read again.
};

typedef struct {
  const char *name;
  Value *value;
  Shape shape;      // As the caller sees it: the value itself is flat at the vector level.
  bool is_complex;  // The caller takes the last dimension, of extent 2, for the parts of one element.
} Port;

typedef LIST(Port) PortList;

// An output that is an input and then more along `axis`. The input itself goes unused: whoever runs the function has
// put its elements in the output's buffer already, which is longer than the output along that axis by the symbol
// `spare`.
typedef struct {
  int input, output, axis;
  Expr *spare;
} Cache;

typedef LIST(Cache) CacheList;

typedef struct {
  Level level;
  // Each symbol is, alone, an extent of some input, or a cache's spare room, or else is late: a loop or a `bind` gives
  // it its value.
  ExprList symbols;
  // Below the graph level each output is a buffer of its own, declared in `body`.
  PortList inputs, outputs;
  CacheList caches;  // Only below the graph level.
  // Runs once, when the model is loaded. It depends on no input or size, and `body` may read what it defines.
  Block setup;
  Block body;
} Function;

Function *function_create(Context *context);
Expr *function_add_symbol(Context *context, Function *function, const char *name);
Expr *function_add_late_symbol(Context *context, Function *function, const char *name, Interval bounds);
Value *function_add_input(Context *context, Function *function, const char *name, ElementType type, const Shape *shape);
void function_add_output(Context *context, Function *function, const char *name, Value *value);

static inline bool op_is_for_gpu(const Op *op) { return op->opcode >= OP_THREADS; }
// Whether it has stores and a lane count, but no loops.
static inline bool op_is_statement(const Op *op) {
  return op->opcode == OP_ASSIGN || op->opcode == OP_SHUFFLE || op->opcode == OP_COPY;
}

Value *value_create(Context *context, ElementType type, const Shape *shape, Op *op);
static inline bool value_is(const Value *value, Opcode opcode) { return value->op && value->op->opcode == opcode; }
// Whether a graph-level value follows from constants alone.
bool value_is_constant(const Value *value);

// The buffer whose memory a buffer is: itself, unless it lies in another.
static inline const Value *buffer_storage(const Value *buffer) {
  return value_is(buffer, OP_BUFFER) && buffer->op->operands.count ? buffer->op->operands.items[0] : buffer;
}
// Whether an op of a function's body, outside any loop, is a requirement that is checked before anything runs.
static inline bool op_is_checked_first(const Op *op) { return op->opcode == OP_REQUIRE && !op->expr->is_late; }
// The size that a loop carries as `symbol`, or NULL.
const CarriedSize *loop_find_size(const Op *loop, const Expr *symbol);
// Whether a loop's result has an extent that the loop carries.
bool value_is_resized(const Value *value);
// The symbols that an op gives values for the rest of its block. In the scratch arena.
ExprList op_bound_symbols(Context *context, const Op *op);

bool shape_equal(const Shape *left, const Shape *right);
bool shape_is_static(const Shape *shape);
Expr *shape_element_count(Context *context, const Shape *shape);
// The row-major offset of `indices`, and its inverse.
Expr *shape_linearize(Context *context, const Shape *shape, Expr *const *indices);
Expr **shape_delinearize(Context *context, const Shape *shape, Expr *offset);
// The parallel variables of a graph-level generic of this shape.
Expr **shape_variables(Context *context, const Shape *shape);

// One parallel loop for each dimension.
static inline Domain domain_of_shape(const Shape *shape) {
  Domain domain = {.parallel_count = shape->rank, .count = shape->rank};
  for (int i = 0; i < shape->rank; i++) domain.extents[i] = shape->extents[i];
  return domain;
}

static inline Expr *domain_variable(Context *context, const Domain *domain, int loop) {
  return expr_variable(context, domain->first + loop, domain->extents[loop]);
}

// The distinct scalar nodes of an op itself (not of its body), and the reads among them. In the scratch arena.
ScalarList op_scalars(Context *context, const Op *op);
ScalarList op_reads(Context *context, const Op *op);
// The distinct values that an op and its body read or write, wherever they are defined, in order of first use.
ValueList op_used_values(Context *context, const Op *op);
