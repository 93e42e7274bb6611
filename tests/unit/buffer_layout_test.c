#include "target/buffer_layout.h"

#include "support/ir_fixture.h"

enum { BUFFER_COUNT = 40 };

// Only the uses of buffers matter to a layout, so these blocks are just declarations, users and loops.
static Value *declare(Builder *builder, Expr *bytes) { return build_buffer(builder, TYPE_U8, &(Shape){1, {bytes}}); }

static Value *declare_fixed(Builder *builder, int64_t bytes) {
  return declare(builder, expr_constant(builder->context, bytes));
}

static void use(Builder *builder, Value *first, Value *second) {
  Op *op = build_op(builder, OP_PREFETCH);
  LIST_PUSH(&builder->context->arena, &op->operands, first);
  if (second) LIST_PUSH(&builder->context->arena, &op->operands, second);
}

static Expr *offset_of(BufferLayout layout, const Value *buffer) {
  FOR_EACH (placed, layout.buffers) {
    if (placed.buffer == buffer) return placed.offset_bytes;
  }
  return NULL;
}

static void a_chain_alternates_between_two_places(void **state) {
  Builder builder = start_function(*state);
  Value *previous = declare_fixed(&builder, 1000);
  for (int i = 0; i < 100000; i++) {
    Value *next = declare_fixed(&builder, 1000);
    use(&builder, previous, next);
    previous = next;
  }
  assert_true(expr_is(buffer_layout(*state, *builder.block, NULL).bytes, 2 * 1024));
}

static void the_place_freed_last_is_taken_first(void **state) {
  Builder builder = start_function(*state);
  Value *cold = declare_fixed(&builder, 256), *warm = declare_fixed(&builder, 256),
        *next = declare_fixed(&builder, 200);
  use(&builder, cold, warm);
  use(&builder, warm, NULL);
  use(&builder, next, NULL);
  BufferLayout layout = buffer_layout(*state, *builder.block, NULL);
  assert_ptr_equal(offset_of(layout, next), offset_of(layout, warm));
}

static void a_small_buffer_leaves_a_large_place_free(void **state) {
  Builder builder = start_function(*state);
  Value *large = declare_fixed(&builder, 65536), *small = declare_fixed(&builder, 64);
  use(&builder, large, NULL);
  use(&builder, small, NULL);
  use(&builder, small, declare_fixed(&builder, 65536));
  assert_true(expr_is(buffer_layout(*state, *builder.block, NULL).bytes, 65536 + 64));
}

static void a_buffer_used_in_a_loop_lives_through_all_of_it(void **state) {
  Builder builder = start_function(*state);
  Value *outer = declare_fixed(&builder, 64);
  Builder loop = build_for(&builder, 0, expr_constant(*state, 5));
  Value *first = declare_fixed(&loop, 64), *second = declare_fixed(&loop, 64);
  use(&loop, first, NULL);
  use(&loop, outer, NULL);
  use(&loop, second, NULL);
  BufferLayout layout = buffer_layout(*state, *builder.block, NULL);
  assert_ptr_equal(offset_of(layout, first), offset_of(layout, second));
  assert_ptr_not_equal(offset_of(layout, first), offset_of(layout, outer));
}

typedef struct {
  Value *buffer;
  int first, last;
} Life;

static void expect_disjoint(Context *context, BufferLayout layout, const Life *lives, const int64_t *symbols) {
  ExprBindings bindings = {.symbols = symbols};
  int64_t starts[BUFFER_COUNT], ends[BUFFER_COUNT];
  for (int i = 0; i < BUFFER_COUNT; i++) {
    starts[i] = expr_evaluate(offset_of(layout, lives[i].buffer), &bindings);
    ends[i] = starts[i] + expr_evaluate(buffer_bytes(context, lives[i].buffer), &bindings);
    assert_int_equal(starts[i] % 64, 0);
    assert_in_range(ends[i], starts[i], expr_evaluate(layout.bytes, &bindings));
    for (int j = 0; j < i; j++) {
      bool meet = lives[i].first <= lives[j].last && lives[j].first <= lives[i].last;
      assert_false(meet && starts[i] < ends[j] && starts[j] < ends[i]);
    }
  }
}

static void live_buffers_never_overlap_whatever_the_symbols_are(void **state) {
  Context *context = *state;
  uint64_t seed = 1;
  for (int round = 0; round < 30; round++) {
    Builder builder = start_function(context);
    Expr *n = function_add_symbol(context, builder.function, "n"),
         *m = function_add_symbol(context, builder.function, "m");
    Expr *factors[] = {expr_constant(context, 100), n, m, expr_multiply(context, n, m), expr_offset(context, n, -3)};
    Life lives[BUFFER_COUNT];
    for (int i = 0; i < BUFFER_COUNT; i++) {
      Expr *factor = factors[random_between(&seed, 0, COUNT_OF(factors) - 1)];
      lives[i] = (Life){declare(&builder, expr_scale(context, factor, random_between(&seed, 0, 50))), i, i};
      Life *earlier = &lives[random_between(&seed, i < 6 ? 0 : i - 6, i)];
      use(&builder, lives[i].buffer, earlier->buffer);
      earlier->last = i;
    }
    BufferLayout layout = buffer_layout(context, *builder.block, NULL);
    static const int64_t sizes[][2] = {{0, 0}, {1, 1}, {2, 5000}, {5000, 1}, {77, 131}};
    for (int i = 0; i < COUNT_OF(sizes); i++) expect_disjoint(context, layout, lives, sizes[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_chain_alternates_between_two_places),
      IR_TEST(the_place_freed_last_is_taken_first),
      IR_TEST(a_small_buffer_leaves_a_large_place_free),
      IR_TEST(a_buffer_used_in_a_loop_lives_through_all_of_it),
      IR_TEST(live_buffers_never_overlap_whatever_the_symbols_are),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
