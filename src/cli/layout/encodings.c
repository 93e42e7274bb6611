// One function for each of Triton's encodings. The library judges the numbers, and takes a missing layout as a mistake
// of its own, so a formula runs to its end after a failure.
#include "encodings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PARENTS = 32 };

typedef tegula_layout_axes Axes;

// An encoding to be laid over a shape, whose rank is 0 if none was given.
typedef struct {
  Reader *reader;
  const Node *node;
  Axes shape;
  TensorType *tensor;
  int depth;
  tegula_layout *made;  // Where the library stores its result.
} Request;

char *shape_text(const Axes *shape) {
  char *text = format_text("%s", shape->count ? "" : "scalar");
  for (int i = 0; i < shape->count; i++) append_text(&text, "%s%" PRId64, i ? "x" : "", shape->items[i]);
  return text;
}

Axes shape_of(const tegula_layout *layout) {
  tegula_layout_dims outputs = tegula_layout_get_dims(layout, TEGULA_LAYOUT_OUTPUTS);
  Axes shape = {.count = outputs.count};
  for (int i = 0; i < shape.count; i++) shape.items[i] = outputs.items[i].size;
  return shape;
}

static void destroy_layout(void *layout) { tegula_layout_destroy(layout); }

static bool succeeds(const Request *request, tegula_status *status) {
  if (!status) return true;
  reader_fail(request->reader, request->node->place, "%s", tegula_status_message(status));
  tegula_status_destroy(status);
  return false;
}

static const tegula_layout *take(Request *request, tegula_status *status) {
  return succeeds(request, status) ? reader_own(request->reader, request->made, destroy_layout) : NULL;
}

// MAKE(request, slice, parent, axis) calls tegula_layout_slice.
#define MAKE(request, function, ...) take(request, tegula_layout_##function(__VA_ARGS__, &(request)->made))

static Node *find_field(const Node *encoding, const char *key) {
  Node *field = encoding->first;
  while (field && strcmp(field->key, key) != 0) field = field->next;
  return field;
}

static Node *need_field(const Request *request, const char *key) {
  Node *field = find_field(request->node, key);
  return field ? field : reader_fail(request->reader, request->node->place, "%s needs %s", request->node->word, key);
}

static int number_of(const Request *request, const Node *node) {
  if (!node) return 0;
  if (node->kind == NODE_NUMBER && node->number <= INT32_MAX) return (int)node->number;
  reader_fail(request->reader, node->place, "expected a number below 2^31");
  return 0;
}

static int number(const Request *request, const char *key) { return number_of(request, need_field(request, key)); }

static bool flag(const Request *request, const char *key) {
  const Node *field = find_field(request->node, key);
  if (!field) return false;
  if (field->kind == NODE_NAME && !strcmp(field->word, "true")) return true;
  if (field->kind != NODE_NAME || strcmp(field->word, "false") != 0)
    reader_fail(request->reader, field->place, "expected true or false");
  return false;
}

// `rank` is 0 for any.
static Axes axes_of(const Request *request, const Node *list, int rank) {
  Axes axes = {0};
  if (!list) return axes;
  const Node *item = list->kind == NODE_LIST ? list->first : NULL;
  for (; item && axes.count < TEGULA_LAYOUT_MAX_DIMS; item = item->next)
    axes.items[axes.count++] = number_of(request, item);
  if (item || !axes.count) reader_fail(request->reader, list->place, "expected a list of 1 to 16 numbers");
  if (rank && axes.count != rank)
    reader_fail(request->reader, list->place, "expected a number for each of %d axes, found %d", rank, axes.count);
  return axes;
}

static Axes axes(const Request *request, const char *key) {
  return axes_of(request, need_field(request, key), request->shape.count);
}

static Axes sizes(const Request *request, const char *key) {
  const Node *list = need_field(request, key);
  Axes result = axes_of(request, list, request->shape.count);
  for (const Node *item = list && list->kind == NODE_LIST ? list->first : NULL; item; item = item->next) {
    if (item->number < 1 || item->number & (item->number - 1))
      reader_fail(request->reader, item->place, "%s: expected a power of two, found %" PRId64, key, item->number);
  }
  return result;
}

static tegula_layout_dims standard_dims(const Request *request, const Axes *shape) {
  tegula_layout_dims dims = {0};
  succeeds(request, tegula_layout_standard_dims(shape, &dims));
  return dims;
}

// The fields `keys`, as the bases of the inputs `names`. A missing field has none.
static const tegula_layout *from_bases(Request *request, int count, const char *const *keys, const char *const *names) {
  int64_t values[TEGULA_LAYOUT_MAX_BITS * TEGULA_LAYOUT_MAX_DIMS], *next = values;
  tegula_layout_dims inputs = {.count = count};
  int rank = request->shape.count, rows = 0;
  for (int i = 0; i < count; i++) {
    const Node *field = find_field(request->node, keys[i]);
    if (field && field->kind != NODE_LIST)
      return reader_fail(request->reader, field->place, "expected a list of bases");
    inputs.items[i] = (tegula_layout_dim){names[i], 1};
    for (const Node *item = field ? field->first : NULL; item; item = item->next) {
      if (++rows > TEGULA_LAYOUT_MAX_BITS - 2)
        return reader_fail(request->reader, item->place, "expected at most 62 bases");
      Axes basis = axes_of(request, item, rank);
      rank = basis.count;
      next = mempcpy(next, basis.items, (size_t)rank * sizeof(int64_t));
      inputs.items[i].size *= 2;
    }
  }
  Axes ones = {.count = rank};
  for (int i = 0; i < rank; i++) ones.items[i] = 1;
  tegula_layout_dims outputs = standard_dims(request, &ones);
  for (int i = 0; i < rank; i++) outputs.items[i].size = 0;
  return request->reader->has_failed ? NULL : MAKE(request, from_bases, &inputs, &outputs, values, false);
}

static const tegula_layout *in_order(Request *request, const tegula_layout *layout, const tegula_layout_dims *dims) {
  tegula_layout_names names = {.count = dims->count};
  for (int i = 0; i < dims->count; i++) names.items[i] = dims->items[i].name;
  return MAKE(request, transpose_dims, layout, TEGULA_LAYOUT_OUTPUTS, &names);
}

// Which part of the tensor each block has, in units of a part; NULL for one block. Axis `whole` is not split.
static const tegula_layout *find_blocks(Request *request, int whole) {
  const tegula_layout *blocks;
  Axes most = request->shape;
  if (find_field(request->node, "CGALayout")) {
    blocks = from_bases(request, 1, (const char *[]){"CGALayout"}, (const char *[]){"block"});
  } else if (find_field(request->node, "CTAsPerCGA")) {
    Axes counts = sizes(request, "CTAsPerCGA"), splits = sizes(request, "CTASplitNum"),
         order = axes(request, "CTAOrder");
    blocks = MAKE(request, identity_nd, "block", &counts, &order);
    for (int i = 0; i < splits.count; i++)
      most.items[i] = splits.items[i] < most.items[i] ? splits.items[i] : most.items[i];
  } else {
    return NULL;
  }
  if (whole >= 0) most.items[whole] = 1;
  tegula_layout_dims dims = standard_dims(request, &most);
  return in_order(request, MAKE(request, shrink, blocks, &dims, true), &dims);
}

static Axes share_of(const Request *request, const tegula_layout *blocks) {
  Axes share = request->shape, splits = blocks ? shape_of(blocks) : (Axes){0};
  for (int i = 0; i < splits.count; i++) share.items[i] /= splits.items[i];
  return share;
}

static const tegula_layout *over(Request *request, const tegula_layout *share, const tegula_layout *blocks) {
  return blocks ? MAKE(request, product, share, blocks) : share;
}

// Each thread holds all of axis `whole`, unless that is -1.
static const tegula_layout *blocked_holding(Request *request, int whole) {
  Axes own = sizes(request, "sizePerThread"), threads = sizes(request, "threadsPerWarp"),
       warps = sizes(request, "warpsPerCTA"), order = axes(request, "order");
  const tegula_layout *blocks = find_blocks(request, whole);
  Axes share = share_of(request, blocks);
  if (whole >= 0) own.items[whole] = share.items[whole];
  return over(request, MAKE(request, blocked, &share, &own, &threads, &warps, &order), blocks);
}

static const tegula_layout *blocked(Request *request) { return blocked_holding(request, -1); }

static tegula_mma_grid mma_grid(const Request *request) {
  tegula_mma_grid grid = {.version = number(request, "versionMajor")};
  grid.warps = sizes(request, "warpsPerCTA");
  if (grid.version == 3) grid.instruction_columns = axes_of(request, need_field(request, "instrShape"), 3).items[1];
  return grid;
}

static const tegula_layout *nvidia_mma(Request *request) {
  tegula_mma_grid grid = mma_grid(request);
  const tegula_layout *blocks = find_blocks(request, -1);
  Axes share = share_of(request, blocks);
  return over(request, MAKE(request, mma_accumulator, &share, &grid), blocks);
}

typedef const tegula_layout *Encoder(Request *request);
static Encoder *find_encoder(Request *request);

static Request parent_of(const Request *request) {
  Request parent = *request;
  Node *field = need_field(request, "parent");
  if (++parent.depth > MAX_PARENTS) reader_fail(request->reader, request->node->place, "a layout is its own parent");
  if (field) parent.node = read_encoding(request->reader, field);
  return parent;
}

static const tegula_layout *dot_op(Request *request) {
  int operand = number(request, "opIdx"), inner = request->shape.count - 1 - operand;
  if (operand > 1 || request->shape.count < 2)
    return reader_fail(request->reader, request->node->place, "expected an opIdx of 0 or 1, and at least two axes");
  Request parent = parent_of(request);
  Encoder *encoder = find_encoder(&parent);
  if (encoder == blocked) return blocked_holding(&parent, inner);
  if (encoder != nvidia_mma)
    return reader_fail(request->reader, parent.node->place, "expected nvidia_mma or blocked as the parent of dot_op");
  tegula_mma_grid grid = mma_grid(&parent);
  const tegula_layout *blocks = find_blocks(&parent, inner);
  Axes share = share_of(request, blocks);
  return over(request, MAKE(request, mma_operand, &share, &grid, operand, number(request, "kWidth")), blocks);
}

static const tegula_layout *slice(Request *request) {
  int axis = number(request, "dim"), rank = request->shape.count;
  if (axis > rank || rank == TEGULA_LAYOUT_MAX_DIMS)
    return reader_fail(request->reader, request->node->place, "expected a dim of at most %d, and 15 axes at most",
                       rank);
  Request parent = parent_of(request);
  parent.shape.count++;
  for (int i = axis; i <= rank; i++) parent.shape.items[i] = i == axis ? 1 : request->shape.items[i - 1];
  Encoder *encoder = find_encoder(&parent);
  return encoder ? MAKE(request, slice, encoder(&parent), axis) : NULL;
}

// A buffer for several stages of a pipeline has a first axis more than its layout.
static void drop_stages(Request *request, int rank) {
  Axes *shape = &request->shape;
  if (shape->count == rank + 1) memmove(shape->items, shape->items + 1, (size_t)--shape->count * sizeof(int64_t));
}

static const tegula_layout *swizzled_shared(Request *request) {
  if (flag(request, "hasLeadingOffset"))
    return reader_fail(request->reader, request->node->place, "expected nvmma_shared in place of hasLeadingOffset");
  drop_stages(request, axes_of(request, need_field(request, "order"), 0).count);
  int vector = number(request, "vec"), per_phase = number(request, "perPhase"), max_phase = number(request, "maxPhase");
  Axes order = axes(request, "order");
  const tegula_layout *blocks = find_blocks(request, -1);
  Axes share = share_of(request, blocks);
  return over(request, MAKE(request, swizzled_shared, &share, vector, per_phase, max_phase, &order), blocks);
}

// Row-major boxes as large as TMA's, which repeat along the rows first.
static const tegula_layout *unswizzled(Request *request, const Axes *shape) {
  enum { MAX_BOX_SIDE = 256 };
  Axes box = *shape, order = {2, {1, 0}};
  for (int i = 0; i < box.count; i++) box.items[i] = box.items[i] < MAX_BOX_SIDE ? box.items[i] : MAX_BOX_SIDE;
  tegula_layout_dims dims = standard_dims(request, shape);
  return in_order(request, MAKE(request, grow, MAKE(request, identity_nd, "offset", &box, &order), &dims), &dims);
}

static const tegula_layout *nvmma_shared(Request *request) {
  if (flag(request, "fp4Padded"))
    return reader_fail(request->reader, request->node->place,
                       "expected a linear layout, found padding, which is not linear");
  if (find_field(request->node, "rank") && number(request, "rank") != 2)
    return reader_fail(request->reader, request->node->place, "expected nvmma_shared of rank 2");
  drop_stages(request, 2);
  int bytes = number(request, "swizzlingByteWidth"), bits = number(request, "elementBitWidth");
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
    return reader_fail(request->reader, request->node->place, "expected an elementBitWidth of 8, 16, 32 or 64");
  const tegula_layout *blocks = find_blocks(request, -1);
  Axes share = share_of(request, blocks);
  const tegula_layout *layout =
      bytes ? MAKE(request, mma_shared, &share, bytes, bits, flag(request, "transposed")) : unswizzled(request, &share);
  if (!request->tensor->bits) request->tensor->bits = bits;
  return over(request, layout, blocks);
}

// As in Triton, repeats go first along the axes that the first input follows, and then from the last axis.
static tegula_layout_dims repeat_order(const tegula_layout *layout, const tegula_layout_dims *shape) {
  tegula_layout_dims order = {0}, inputs = tegula_layout_get_dims(layout, TEGULA_LAYOUT_INPUTS);
  bool is_listed[TEGULA_LAYOUT_MAX_DIMS] = {0};
  int bits = inputs.count ? bits_of(inputs.items[0].size) : 0;
  for (int bit = 0; bit <= bits; bit++) {
    int64_t point[TEGULA_LAYOUT_MAX_DIMS] = {(int64_t)1 << bit}, basis[TEGULA_LAYOUT_MAX_DIMS];
    tegula_layout_apply(layout, point, basis);
    for (int axis = shape->count; axis-- > 0;) {
      if (is_listed[axis] || (bit < bits && !basis[axis])) continue;
      is_listed[axis] = true;
      order.items[order.count++] = shape->items[axis];
    }
  }
  return order;
}

// Bases have a shape of their own. A single output is taken as the row-major position in a shape of higher rank.
static const tegula_layout *fit(Request *request, const tegula_layout *layout) {
  if (!layout || !request->shape.count) return layout;
  tegula_layout_dims dims = tegula_layout_get_dims(layout, TEGULA_LAYOUT_OUTPUTS);
  if (dims.count == 1 && request->shape.count > 1) return MAKE(request, reshape, layout, &request->shape);
  if (dims.count != request->shape.count)
    return reader_fail(request->reader, request->node->place, "expected bases for %d axes, found %d",
                       request->shape.count, dims.count);
  bool grows = false;
  for (int i = 0; i < dims.count; i++) {
    grows |= dims.items[i].size < request->shape.items[i];
    dims.items[i].size = request->shape.items[i];
  }
  tegula_layout_dims order = repeat_order(layout, &dims);
  if (grows) layout = in_order(request, MAKE(request, grow, in_order(request, layout, &order), &dims), &dims);
  return MAKE(request, shrink, layout, &dims, false);
}

static const tegula_layout *linear(Request *request) {
  static const char *const inputs[] = {"register", "lane", "warp", "block"};
  return fit(request, from_bases(request, 4, inputs, inputs));
}

static const tegula_layout *shared_linear(Request *request) {
  static const char *const inputs[] = {"offset", "block"};
  const Node *offset = need_field(request, "offset");
  if (offset && offset->kind == NODE_LIST) drop_stages(request, axes_of(request, offset->first, 0).count);
  return fit(request, from_bases(request, 2, inputs, inputs));
}

#define BLOCK_FIELDS "CGALayout CTAsPerCGA CTASplitNum CTAOrder "

// Each name and field stands between spaces.
static const struct {
  const char *names, *fields;
  Encoder *encoder;
} encodings[] = {
    {" blocked ", " sizePerThread threadsPerWarp warpsPerCTA order " BLOCK_FIELDS, blocked},
    {" nvidia_mma mma ", " versionMajor versionMinor warpsPerCTA instrShape " BLOCK_FIELDS, nvidia_mma},
    {" dot_op ", " opIdx parent kWidth ", dot_op},
    {" slice ", " dim parent ", slice},
    {" linear generic_linear ", " register lane warp block ", linear},
    {" swizzled_shared shared ", " vec perPhase maxPhase order hasLeadingOffset " BLOCK_FIELDS, swizzled_shared},
    {" nvmma_shared ", " swizzlingByteWidth transposed elementBitWidth fp4Padded rank " BLOCK_FIELDS, nvmma_shared},
    {" shared_linear ", " offset block alignment ", shared_linear},
};

static bool lists(const char *words, const char *word) {
  char *spaced = format_text(" %s ", word);
  bool is_listed = strstr(words, spaced);
  free(spaced);
  return is_listed;
}

// NULL after any mistake.
static Encoder *find_encoder(Request *request) {
  Reader *reader = request->reader;
  const Node *node = request->node;
  for (size_t i = 0; !reader->has_failed && i < sizeof encodings / sizeof encodings[0]; i++) {
    if (!lists(encodings[i].names, node->word)) continue;
    for (const Node *field = node->first; field && !reader->has_failed; field = field->next) {
      if (!lists(encodings[i].fields, field->key))
        reader_fail(reader, field->place, "%s has no field %s; it has:%s", node->word, field->key, encodings[i].fields);
      if (find_field(node, field->key) != field) reader_fail(reader, field->place, "%s is given twice", field->key);
    }
    Encoder *encoder = encodings[i].encoder;
    if (!request->shape.count && encoder != linear && encoder != shared_linear)
      reader_fail(reader, node->place, "%s needs a shape, such as --shape 16x16", node->word);
    return reader->has_failed ? NULL : encoder;
  }
  reader_fail(reader, node->place,
              "expected blocked, nvidia_mma, dot_op, slice, linear, swizzled_shared, nvmma_shared or shared_linear, "
              "found \"%s\"",
              node->word);
  return NULL;
}

static void take_type(Request *request, const Node *type) {
  TensorType *tensor = request->tensor;
  if (tensor->bits && tensor->bits != type->number)
    reader_fail(request->reader, type->place, "expected elements of %d bits, found %s", tensor->bits, type->word);
  tensor->type = type->word;
  tensor->bits = (int)type->number;
  request->shape = type->shape;
  // A part of an allocation has the layout of the whole.
  for (int i = 1; i <= type->shape.count && i <= type->whole.count; i++)
    request->shape.items[type->shape.count - i] = type->whole.items[type->whole.count - i];
}

static const tegula_layout *finish(const Request *request, const tegula_layout *layout) {
  if (request->reader->has_failed) return NULL;
  if (!request->tensor->shape.count) request->tensor->shape = shape_of(layout);
  return layout;
}

const tegula_layout *layout_of_node(Reader *reader, Node *node, TensorType *tensor) {
  if (reader->has_failed) return NULL;
  Request request = {.reader = reader, .shape = tensor->shape, .tensor = tensor};
  if (node->kind == NODE_TYPE) take_type(&request, node);
  request.node = read_encoding(reader, node->kind == NODE_TYPE ? node->first : node);
  Encoder *encoder = find_encoder(&request);
  return finish(&request, encoder ? encoder(&request) : NULL);
}

// Only plain bases have a colon before any bracket.
const tegula_layout *layout_of_text(Reader *reader, Place place, TensorType *tensor) {
  const char *colon = strchr(place.at, ':');
  if (!colon || place.at + strcspn(place.at, "<{=") < colon) {
    reader_note_aliases(reader, place, place.at + strlen(place.at));
    return layout_of_node(reader, read_last_value(reader, place), tensor);
  }
  Request request = {.reader = reader, .node = &(Node){.place = place}, .shape = tensor->shape, .tensor = tensor};
  tegula_status *status = tegula_layout_parse(place.at, &request.made);
  if (!status) return finish(&request, fit(&request, take(&request, NULL)));
  // The library's message starts with the column, if it has one.
  const char *message = tegula_status_message(status), *reason = strstr(message, ": ");
  if (reason && !strncmp(message, "column ", strlen("column "))) {
    place.at += strtol(message + strlen("column "), NULL, 10) - 1;
    message = reason + strlen(": ");
  }
  reader_fail(reader, place, "%s", message);
  tegula_status_destroy(status);
  return NULL;
}
