// Each operation on seeded random layouts, against its meaning at every point. The model here keeps a point as a value
// for each name, and knows nothing of elimination.
#include "support/integers.h"
#include "support/layout_fixture.h"

enum { CASE_COUNT = 10000, NAME_COUNT = 4, MAX_POINTS = 1 << 14 };

// Both inputs and outputs are named from these, so that they often meet.
static const char *const names[NAME_COUNT] = {LAYOUT_REGISTER, "dim0", "dim1", "dim2"};

typedef struct {
  int64_t at[NAME_COUNT];
} Point;

static int name_index(const char *name) { return name[0] == 'r' ? 0 : 1 + name[3] - '0'; }

static int count_points(const LayoutDims *dims) {
  int count = 1;
  FOR_EACH (dim, *dims) count *= dim.size;
  assert_in_range(count, 1, MAX_POINTS);
  return count;
}

static Point point_at(const LayoutDims *dims, int64_t number) {
  Point point = {0};
  FOR_EACH (dim, *dims) {
    point.at[name_index(dim.name)] = number % dim.size;
    number /= dim.size;
  }
  return point;
}

// Leaves out what the dimensions do not hold.
static int number_of(const LayoutDims *dims, Point point) {
  int number = 0;
  for (int i = dims->count - 1; i >= 0; i--)
    number = number * dims->items[i].size + point.at[name_index(dims->items[i].name)] % dims->items[i].size;
  return number;
}

static int value_at(const Layout *layout, int number) {
  int value = 0;
  for (int bit = 0; number >> bit; bit++) value ^= number >> bit & 1 ? layout->bases[bit] : 0;
  return value;
}

static Point evaluate(const Layout *layout, Point point) {
  return point_at(&layout->outputs, value_at(layout, number_of(&layout->inputs, point)));
}

static bool same_point(Point a, Point b) { return !memcmp(&a, &b, sizeof(Point)); }

#define FOR_POINTS(x, dims)                                                                 \
  for (int number = 0, point_count = count_points(&(dims)); number < point_count; number++) \
    for (Point x = point_at(&(dims), number), *once = &x; once; once = NULL)

static LayoutDims shuffled(const LayoutDims *dims) {
  int order[NAME_COUNT];
  draw_order(order, dims->count);
  LayoutDims result = *dims;
  for (int i = 0; i < dims->count; i++) result.items[i] = dims->items[order[i]];
  return result;
}

// At most 6 bits, with the names in their usual order.
static LayoutDims draw_dims(void) {
  LayoutDims dims = {0};
  for (int i = 0; i < NAME_COUNT && dims.count < 3; i++)
    if (draw(3)) dims.items[dims.count++] = (LayoutDim){names[i], 1 << draw(3)};
  return dims;
}

// Any bases, or mostly the identity's, or single bits.
static Layout draw_layout(LayoutDims inputs, LayoutDims outputs) {
  Layout layout = layout_new(&inputs, &outputs);
  int style = draw(3), size = count_points(&outputs);
  for (int bit = 0; 1 << bit < count_points(&inputs); bit++)
    layout.bases[bit] = style == 0 || !draw(6) ? draw(size) : (1 << (style == 1 ? bit : draw(6))) % size;
  return layout;
}

static Layout any_layout(void) {
  LayoutDims inputs = draw_dims(), outputs = draw_dims();
  return draw_layout(shuffled(&inputs), shuffled(&outputs));
}

// The first point with that value, or -1.
static int find_preimage(const Layout *layout, int value, int limit) {
  for (int number = 0; number < limit; number++)
    if (value_at(layout, number) == value) return number;
  return -1;
}

static void check_questions(void) {
  Layout a = any_layout();
  int input_count = count_points(&a.inputs), output_count = count_points(&a.outputs), reached = 0, free_bits = 0;
  for (int value = 0; value < output_count; value++) reached += find_preimage(&a, value, input_count) >= 0;
  assert_true(layout_is_surjective(&a) == (reached == output_count) &&
              layout_is_injective(&a) == (reached == input_count));
  assert_true(layout_is_invertible(&a) == (reached == output_count && reached == input_count));
  assert_true(layout_is_zero(&a) == (reached == 1));
  for (int unit = 1; unit < input_count; unit *= 2)
    free_bits |= find_preimage(&a, value_at(&a, unit), unit) < 0 ? 0 : unit;
  FOR_EACH (input, a.inputs)
    assert_int_equal(layout_free_mask(&a, input.name), point_at(&a.inputs, free_bits).at[name_index(input.name)]);
  for (int number = 0; number < input_count; number++) assert_int_equal(layout_apply(&a, number), value_at(&a, number));
  assert_true(layout_equal(AT(parsed(printed(a))), &a));
  if (!a.inputs.count || !a.outputs.count) return;
  int run = min_of(a.inputs.items[0].size, a.outputs.items[0].size);
  for (int number = 0; number < input_count; number++)
    while (value_at(&a, number) - value_at(&a, number - number % run) != number % run ||
           value_at(&a, number) % run != number % run) {
      run /= 2;
      number = 0;
    }
  assert_int_equal(layout_consecutive_count(&a), run);
}

static void check_product(void) {
  Layout a = draw_layout(draw_dims(), draw_dims()), b = draw_layout(draw_dims(), draw_dims());
  Layout product = layout_product(a, b);
  assert_int_equal(count_points(&product.inputs), count_points(&a.inputs) * count_points(&b.inputs));
  assert_int_equal(count_points(&product.outputs), count_points(&a.outputs) * count_points(&b.outputs));
  FOR_POINTS(x, product.inputs) {
    Point high = x, expected = evaluate(&a, x);
    FOR_EACH (input, a.inputs) high.at[name_index(input.name)] /= input.size;
    high = evaluate(&b, high);
    for (int i = 0; i < NAME_COUNT; i++) expected.at[i] += high.at[i] * layout_output_size(&a, names[i]);
    assert_true(same_point(evaluate(&product, x), expected));
  }
  Layout left = layout_divide_left(product, a), right = layout_divide_right(product, b);
  assert_true(layout_equal(AT(layout_project(&left, b.inputs, b.outputs)), &b));
  assert_true(layout_equal(AT(layout_project(&right, a.inputs, a.outputs)), &a));
  if (!dims_bits(&product.inputs)) return;
  // With one bit of the matrix flipped, a quotient remains just if that bit is in the other factor's block.
  int input_bit = draw(dims_bits(&product.inputs)), flipped = 1 << draw(dims_bits(&product.outputs) + 1) >> 1;
  product.bases[input_bit] ^= flipped;
  bool is_in_b = !number_of(&a.inputs, point_at(&product.inputs, 1 << input_bit)) &&
                 !number_of(&a.outputs, point_at(&product.outputs, flipped));
  bool is_in_a = number_of(&a.inputs, point_at(&product.inputs, 1 << input_bit)) &&
                 number_of(&a.outputs, point_at(&product.outputs, flipped));
  assert_true(layout_divide_left(product, a).has_failed == (flipped && !is_in_b));
  assert_true(layout_divide_right(product, b).has_failed == (flipped && !is_in_a));
}

static LayoutDims no_smaller(const LayoutDims *dims) {
  LayoutDims larger = shuffled(dims);
  if (larger.count && !draw(3)) larger.items[0].size *= 2;
  return larger;
}

static void check_compose(void) {
  Layout a = any_layout(), b = draw_layout(no_smaller(&a.outputs), draw_dims()), composed = layout_compose(a, b);
  assert_true(dims_equal(&composed.inputs, &a.inputs) && dims_equal(&composed.outputs, &b.outputs));
  FOR_POINTS(x, a.inputs) assert_true(same_point(evaluate(&composed, x), evaluate(&b, evaluate(&a, x))));
}

static void check_solving(void) {
  Layout a = any_layout(), b = draw_layout(draw(2) ? a.inputs : draw_dims(), no_smaller(&a.outputs));
  Layout solution = layout_invert_and_compose(a, b);
  bool is_solvable = true, shares_input = false;
  FOR_EACH (input, a.inputs) shares_input |= input.size > 1 && input.size == layout_input_size(&b, input.name);
  FOR_POINTS(x, a.inputs) {
    int smallest = find_preimage(&b, number_of(&b.outputs, evaluate(&a, x)), count_points(&b.inputs));
    is_solvable &= smallest >= 0;
    if (solution.has_failed) continue;
    assert_true(same_point(evaluate(&b, evaluate(&solution, x)), evaluate(&a, x)));
    assert_true(shares_input || value_at(&solution, number) == smallest);
  }
  assert_true(solution.has_failed != is_solvable);
  Layout inverse = layout_pseudoinvert(a);
  assert_true(inverse.has_failed != layout_is_surjective(&a) &&
              layout_invert(a).has_failed != layout_is_invertible(&a));
  if (inverse.has_failed) return;
  FOR_POINTS(y, a.outputs) assert_true(same_point(evaluate(&a, evaluate(&inverse, y)), y));
}

static LayoutNames some_names(const LayoutDims *dims) {
  LayoutDims order = shuffled(dims);
  order.count = draw(order.count + 1);
  return dims_names(&order);
}

static void check_arranging(void) {
  Layout a = any_layout();
  LayoutDims inputs = shuffled(&a.inputs), outputs = shuffled(&a.outputs);
  Layout moved = layout_transpose_outputs(layout_transpose_inputs(a, dims_names(&inputs)), dims_names(&outputs));
  Layout regrouped = layout_reshape_outputs(layout_reshape_inputs(a, inputs), outputs);
  Layout flat = layout_flatten_outputs(layout_flatten_inputs(a));
  assert_true(dims_equal(&moved.inputs, &inputs) && dims_equal(&moved.outputs, &outputs));
  assert_true(dims_equal(&regrouped.inputs, &inputs) && dims_equal(&regrouped.outputs, &outputs));
  assert_true(flat.inputs.count <= 1 && count_points(&flat.inputs) == count_points(&inputs));
  FOR_POINTS(x, a.inputs) {
    assert_true(same_point(evaluate(&moved, x), evaluate(&a, x)));
    assert_true(value_at(&regrouped, number) == value_at(&a, number) &&
                value_at(&flat, number) == value_at(&a, number));
  }
  LayoutNames from = some_names(&a.inputs), to = some_names(&a.outputs);
  Layout part = layout_sublayout(a, from, to);
  assert_true(part.inputs.count == from.count && part.outputs.count == to.count);
  FOR_POINTS(x, part.inputs) assert_int_equal(value_at(&part, number), number_of(&part.outputs, evaluate(&a, x)));
  Layout beside = layout_project(&a, part.inputs, dims_filter(&a.outputs, &to, false));
  Layout below = layout_project(&a, dims_filter(&a.inputs, &from, false), a.outputs);
  Layout joined = layout_concat_inputs(layout_concat_outputs(part, beside), below);
  FOR_POINTS(x, a.inputs) assert_true(same_point(evaluate(&joined, x), evaluate(&a, x)));
}

static void check_column_action(void) {
  Layout a = any_layout();
  if (!a.inputs.count) return;
  LayoutDim input = a.inputs.items[draw(a.inputs.count)];
  int action[2], count = draw(dim_bits(input) + 1), index = name_index(input.name);
  draw_order(action, dim_bits(input));
  Layout selected = layout_select_bases(a, input.name, action, count), dense = layout_remove_zero_bases(a, input.name);
  FOR_POINTS(x, selected.inputs) {
    Point old = x;
    old.at[index] = action_source(action, count, x.at[index]);
    assert_true(same_point(evaluate(&selected, x), evaluate(&a, old)));
  }
  int kept = 0;
  for (int bit = 0; bit < dim_bits(input); bit++)
    if (layout_bases(&a, input.name)[bit])
      assert_true(layout_bases(&dense, input.name)[kept++] == layout_bases(&a, input.name)[bit]);
  assert_int_equal(layout_input_bits(&dense, input.name), kept);
}

static void check_squares(void) {
  LayoutDims dims = draw_dims();
  Layout a = draw_layout(dims, draw(2) ? dims : shuffled(&dims));
  LayoutNames chosen = some_names(&dims);
  LayoutDims block = dims_filter(&dims, &chosen, true), rest = dims_filter(&dims, &chosen, false);
  bool is_trivial = true, is_identity = true, is_permutation = true;
  FOR_POINTS(x, dims) {
    Point y = evaluate(&a, x), rest_alone = evaluate(&a, point_at(&rest, number_of(&rest, x)));
    is_trivial &= number_of(&block, y) == number_of(&block, x) && number_of(&rest, y) == number_of(&rest, rest_alone);
  }
  FOR_POINTS(x, block) {
    int image = number_of(&block, evaluate(&a, x));
    is_identity &= image == number;
    is_permutation &= __builtin_popcount(image) == __builtin_popcount(number);
  }
  assert_int_equal(layout_square_kind(&a, chosen), is_identity      ? SQUARE_IDENTITY
                                                   : is_permutation ? SQUARE_PERMUTATION
                                                                    : SQUARE_OTHER);
  Layout quotient = layout_quotient(a, chosen);
  assert_true(layout_is_trivial_over(&a, chosen) == is_trivial && quotient.has_failed != is_trivial);
  if (!is_trivial) return;
  assert_true(dims_equal(&quotient.inputs, &rest));
  FOR_POINTS(x, rest) assert_true(same_point(evaluate(&quotient, x), evaluate(&a, x)));
}

static Layout draw_tensor_layout(int rank, int64_t *shape) {
  for (int i = 0; i < rank; i++) shape[i] = 1 << draw(3);
  LayoutDims axes = dims_standard(rank, shape);
  return draw_layout(LAYOUT_DIMS({LAYOUT_REGISTER, 1 << draw(4)}, {"dim0", 1 << draw(3)}), shuffled(&axes));
}

static void check_fitting(void) {
  int rank = 1 + draw(3);
  int64_t sizes[3];
  Layout a = draw_tensor_layout(rank, sizes);
  for (int i = 0; i < rank; i++) sizes[i] = 1 << draw(3);
  LayoutDims shape = dims_standard(rank, sizes);
  Layout shrunk = layout_shrink(a, shape, true), lean = layout_shrink(a, shape, false), grown = layout_grow(a, shape);
  FOR_EACH (axis, shape) {
    assert_int_equal(layout_output_size(&shrunk, axis.name), min_of(axis.size, layout_output_size(&a, axis.name)));
    assert_int_equal(layout_output_size(&grown, axis.name), max_of(axis.size, layout_output_size(&a, axis.name)));
  }
  FOR_POINTS(x, a.inputs)
  assert_true(same_point(evaluate(&shrunk, x), point_at(&shape, number_of(&shape, evaluate(&a, x)))));
  int kept = 0;
  for (int bit = 0; bit < dim_bits(a.inputs.items[0]); bit++)
    if (shrunk.bases[bit] || !a.bases[bit]) assert_true(lean.bases[kept++] == shrunk.bases[bit]);
  assert_true(dim_bits(lean.inputs.items[0]) == kept && dims_equal(&lean.outputs, &shrunk.outputs));
  FOR_POINTS(x, grown.inputs) {
    Point expected = evaluate(&a, x);
    int64_t repeat = x.at[0] / a.inputs.items[0].size;
    FOR_EACH (axis, a.outputs) {
      int64_t repeats = layout_output_size(&grown, axis.name) / axis.size;
      expected.at[name_index(axis.name)] += repeat % repeats * axis.size;
      repeat /= repeats;
    }
    assert_true(repeat == 0 && same_point(evaluate(&grown, x), expected));
  }
}

static int64_t row_major(Point point, int rank, const int64_t *shape) {
  int64_t position = 0;
  for (int i = 0; i < rank; i++) position = position * shape[i] + point.at[1 + i];
  return position;
}

static void check_tensor_views(void) {
  int rank = 1 + draw(3), order[3];
  int64_t shape[3], other[2];
  Layout a = draw_tensor_layout(rank, shape);
  draw_order(order, rank);
  other[0] = 1 << draw(dims_bits(&a.outputs) + 1);
  other[1] = count_points(&a.outputs) / other[0];
  Layout reshaped = layout_reshape(a, 2, other), transposed = layout_transpose(a, rank, order);
  FOR_POINTS(x, a.inputs) {
    assert_int_equal(row_major(evaluate(&reshaped, x), 2, other), row_major(evaluate(&a, x), rank, shape));
    for (int i = 0; i < rank; i++)
      assert_int_equal(evaluate(&transposed, x).at[1 + i], evaluate(&a, x).at[1 + order[i]]);
  }
  Layout identity = layout_identity_nd(LAYOUT_REGISTER, rank, shape, order);
  FOR_POINTS(x, identity.inputs)
  for (int i = 0, rest = number; i < rank; rest /= shape[order[i++]])
    assert_int_equal(evaluate(&identity, x).at[1 + order[i]], rest % shape[order[i]]);
}

static void agrees_with_enumeration(void **state) {
  void (**check)(void) = *state;
  for (int seed = 0; seed < CASE_COUNT; seed++) {
    random_state = seed;
    (*check)();
    release_layouts(NULL);
  }
}

#define CHECK(function)                                                             \
  {                                                                                 \
    #function, agrees_with_enumeration, NULL, NULL, (void (*[])(void)) { function } \
  }

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECK(check_questions), CHECK(check_product),   CHECK(check_compose),
      CHECK(check_solving),   CHECK(check_arranging), CHECK(check_column_action),
      CHECK(check_squares),   CHECK(check_fitting),   CHECK(check_tensor_views),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
