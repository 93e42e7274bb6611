// A graph as a PIM chip sees it, before anything is known of the chip: images, and layers that compute them.
//
// An image is height x width pixels of some channels, stored in that order. The rows of a matrix product are pixels
// too. Concatenations, splits and shuffles of channels are no layers: they only change what a View refers to.
#pragma once

#include "target/pim/program.h"

typedef struct Layer Layer;

typedef struct {
  int number;  // In order of creation.
  int height, width, channels;
  Layer *producer;      // NULL for an input or a constant.
  const float *values;  // Of a constant; otherwise NULL.
  double scale;         // As in Quantity.
} Image;

static inline int64_t image_size(const Image *image) { return (int64_t)image->height * image->width * image->channels; }

// Channels [first, first + count) of an image.
typedef struct {
  Image *image;
  int first, count;
} ChannelRun;

// The runs, end to end, of images of one height and width. As an operand of an epilogue, a view whose height or width
// is 1 is broadcast.
typedef struct {
  int height, width, channels;
  LIST(ChannelRun) runs;
} View;

// Output position p sees input positions p * stride - padding + k * dilation, for k in [0, size), where they exist.
typedef struct {
  int size, stride, dilation, padding;
} WindowAxis;

typedef enum {
  STEP_RESULT,   // The layer's product or pooled value.
  STEP_OPERAND,  // `operand`, at the same pixel. It has the layer's channels.
  STEP_ADD,
  STEP_SUBTRACT,
  STEP_MULTIPLY,
  STEP_MAX,  // Of steps `left` and `right`.
  STEP_RELU,
  STEP_SIGMOID,
  STEP_TANH,  // Of step `left`.
} EpilogueOpcode;

typedef struct {
  EpilogueOpcode opcode;
  int left, right;  // Earlier steps.
  View operand;
} EpilogueStep;

typedef enum {
  LAYER_MATRIX,    // A convolution, of which a matrix product is the 1x1 case.
  LAYER_MAX_POOL,  // Every window holds at least one pixel.
  LAYER_SUM_POOL,  // Likewise. An average is a sum and a factor in the epilogue.
  LAYER_MAP,       // Only an epilogue, without STEP_RESULT.
} LayerKind;

struct Layer {
  LayerKind kind;
  const char *name;  // The nodes that it comes from.
  View input;
  WindowAxis vertical, horizontal;
  // For a matrix: input and output channels each fall into this many equal runs, which are connected in pairs.
  int groups;
  const float *weights;         // [vertical tap][horizontal tap][input channel][output channel within its group]
  LIST(EpilogueStep) epilogue;  // At least one step. The last is the output.
  Image *output;
};

// `port` lacks only its spans. Its order counts through the runs of the view, each as an image of its own.
typedef struct {
  PimPort port;
  View view;  // Of an input: one whole image. Of an output: whole images that layers compute.
} NetworkPort;

typedef struct {
  LIST(Layer *) layers;  // Producers come first.
  LIST(NetworkPort) inputs, outputs;
} Network;
