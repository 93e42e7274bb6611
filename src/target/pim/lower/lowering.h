// What the parts of the lowering share: where each tensor lies, and the network so far.
#pragma once

#include "target/pim/lower/indices.h"
#include "target/pim/network.h"
#include "transform/common/generic.h"

// No tensor, constant image or matrix has more elements.
enum { MAX_ELEMENTS = 1 << 28 };

typedef enum { AXIS_ROW, AXIS_COLUMN, AXIS_CHANNEL, AXIS_COUNT } Axis;

// How the parallel loops of a generic, which are the dimensions of its result, run along the axes of an image. The
// loops of one axis count in row-major order, and a value of them all is a point.
typedef struct {
  Domain domain;
  VariableSet loops[AXIS_COUNT];
  int sizes[AXIS_COUNT];
  const int *points;  // The point that each channel of the image holds; NULL if they are in order.
} Frame;

// One channel of an image.
typedef struct {
  Image *image;
  int channel;
} Source;

typedef struct {
  Frame frame;
  const Source *sources;  // For each point of the channel loops. The images have the frame's height and width.
} Placement;

typedef struct {
  Context *context;
  Function *function;
  Network *network;
  Map placements, hints;  // From a value.
  Map resampled;          // From a Resampling to its image.
  Context *interpreter;   // For one run at a time.
  int image_count;
  const char *name;     // For the layers of the op at hand.
  const char *refusal;  // Why that op cannot be lowered.
} Lowering;

// Records the reason, unless there is one already.
void refuse(Lowering *lowering, const char *format, ...) PRINTF_LIKE(2, 3);
// The same, giving false. A macro, so that static analysis sees that.
#define REFUSE(...) (refuse(__VA_ARGS__), false)

// Saturates.
int64_t loops_size(const Domain *domain, VariableSet loops);
// Sets those of `variables` that are among `loops`.
void loops_visit(const Domain *domain, VariableSet loops, int64_t point, int64_t *variables);
// The point at which the loops have the values `indices`.
Expr *loops_point(Context *context, const Domain *domain, VariableSet loops, Expr *const *indices);

static inline VariableSet parallel_loops(const Domain *domain) { return variable_bit(domain->parallel_count) - 1; }
static inline VariableSet reduction_loops(const Domain *domain) {
  return variable_bit(domain->count) - variable_bit(domain->parallel_count);
}
static inline VariableSet pixel_loops(const Frame *frame) { return frame->loops[AXIS_ROW] | frame->loops[AXIS_COLUMN]; }
static inline int channel_point(const Frame *frame, int channel) {
  return frame->points ? frame->points[channel] : channel;
}

// The parallel loops that are neither rows nor columns are channels.
Frame frame_create(const Domain *domain, VariableSet rows, VariableSet columns);

Image *image_create(Lowering *lowering, int height, int width, int channels);
// Has `value` lie in the whole of `image`.
Placement *place_in_image(Lowering *lowering, const Value *value, const Frame *frame, Image *image);

// Adds channels to a view, as part of its last run if they continue that.
void view_append(Arena *arena, View *view, ChannelRun run);
View view_of_image(Arena *arena, Image *image);
View view_of_sources(Arena *arena, int count, const Source *sources);
// The scale that all its images have, or else 0.
double view_scale(const View *view);

// A layer with a window of one pixel, and no epilogue yet. It joins the network once it is finished.
Layer *layer_create(Lowering *lowering, LayerKind kind, int height, int width, int channels);
int layer_add_step(Lowering *lowering, Layer *layer, EpilogueStep step);
Image *layer_finish(Lowering *lowering, Layer *layer);
// Adds a layer that copies `view`, broadcast to this size.
Image *copy_view(Lowering *lowering, View view, int height, int width);
