// Conversions between element types, above all to and from the narrow floats.
#include <math.h>

#include "ir/evaluate.h"
#include "support/unit_test.h"

static const ElementType narrow_floats[] = {TYPE_F16, TYPE_BF16};

static Bits convert(ElementType to, ElementType from, Bits bits) {
  return scalar_evaluate(SCALAR_CONVERT, to, from, &bits);
}

static void narrow_floats_have_their_standard_encodings(void **state) {
  (void)state;
  assert_true(bits_to_double(TYPE_F16, 0x3c00) == 1);
  assert_true(bits_to_double(TYPE_F16, 0x3555) == 0.333251953125);
  assert_true(bits_to_double(TYPE_F16, 0xfbff) == -65504);
  assert_true(bits_to_double(TYPE_F16, 0x0001) == 0x1p-24);
  assert_true(bits_to_double(TYPE_F16, 0x7c00) == INFINITY);
  assert_true(isnan(bits_to_double(TYPE_F16, 0x7c01)));
  for (Bits bits = 0; bits <= UINT16_MAX; bits++) {
    double narrow = bits_to_double(TYPE_BF16, bits), wide = bits_to_double(TYPE_F32, bits << 16);
    assert_true(isnan(wide) ? isnan(narrow) : narrow == wide && !signbit(narrow) == !signbit(wide));
  }
}

static void narrowing_rounds_to_nearest_and_ties_to_even(void **state) {
  (void)state;
  for (int i = 0; i < COUNT_OF(narrow_floats); i++) {
    ElementType type = narrow_floats[i];
    for (Bits bits = 0; bits < bits_highest(type); bits++) {
      double value = bits_to_double(type, bits), next = bits_to_double(type, bits + 1);
      double tie = value + (isinf(next) ? value - bits_to_double(type, bits - 1) : next - value) / 2;
      assert_int_equal(bits_from_double(type, value), bits);
      assert_int_equal(bits_from_double(type, -value), bits | 0x8000);
      assert_int_equal(bits_from_double(type, nextafter(tie, 0)), bits);
      assert_int_equal(bits_from_double(type, tie), bits + bits % 2);
      assert_int_equal(bits_from_double(type, nextafter(tie, INFINITY)), bits + 1);
    }
    assert_true(isnan(bits_to_double(type, bits_from_double(type, NAN))));
  }
}

static void floats_truncate_and_saturate_into_integers(void **state) {
  (void)state;
  for (ElementType type = TYPE_I8; type <= TYPE_U64; type++) {
    assert_int_equal(bits_from_double(type, 7.9), 7);
    assert_int_equal(bits_to_integer(type, bits_from_double(type, -7.9)), type_is_signed(type) ? -7 : 0);
    assert_int_equal(bits_from_double(type, 0x1p64), bits_highest(type));
    assert_int_equal(bits_from_double(type, -INFINITY), bits_lowest(type));
    assert_int_equal(bits_from_double(type, NAN), 0);
  }
  assert_int_equal(bits_from_double(TYPE_BOOL, NAN), 1);
}

// Each is just above a tie that rounding to f64 first would land on.
static void wide_integers_round_once(void **state) {
  (void)state;
  assert_true(bits_to_double(TYPE_F32, convert(TYPE_F32, TYPE_I64, (1ULL << 60) + (1ULL << 36) + 1)) == 0x1.000002p60);
  assert_true(bits_to_double(TYPE_F32, convert(TYPE_F32, TYPE_U64, (1ULL << 63) + (1ULL << 39) + 1)) == 0x1.000002p63);
  assert_true(bits_to_double(TYPE_BF16, convert(TYPE_BF16, TYPE_I64, -((1ULL << 60) + (1ULL << 52) + 1))) ==
              -0x1.02p60);
}

// From the formats' definitions: the greatest value, the least above 0, and what overflows.
static void byte_floats_have_their_standard_ranges(void **state) {
  (void)state;
  static const struct {
    ElementType type;
    double greatest, least, overflow;
  } formats[] = {
      {TYPE_F8E5M2, 57344, 0x1p-16, INFINITY},
      {TYPE_F8E4M3, 240, 0x1p-9, INFINITY},
      {TYPE_F8E3M4, 15.5, 0x1p-6, INFINITY},
      {TYPE_F8E4M3FN, 448, 0x1p-9, NAN},
      {TYPE_F8E4M3FNUZ, 240, 0x1p-10, NAN},
      {TYPE_F8E4M3B11FNUZ, 30, 0x1p-13, NAN},
      {TYPE_F8E5M2FNUZ, 57344, 0x1p-17, NAN},
      {TYPE_F8E8M0FNU, 0x1p127, 0x1p-127, NAN},
      {TYPE_F6E2M3FN, 7.5, 0.125, 7.5},
      {TYPE_F6E3M2FN, 28, 0.0625, 28},
      {TYPE_F4E2M1FN, 6, 0.5, 6},
  };
  for (int i = 0; i < COUNT_OF(formats); i++) {
    ElementType type = formats[i].type;
    double overflow = bits_to_double(type, bits_from_double(type, 2 * formats[i].greatest));
    assert_true(bits_to_double(type, float_landmarks(type).largest) == formats[i].greatest);
    assert_true(bits_to_double(type, type != TYPE_F8E8M0FNU) == formats[i].least);
    assert_true(isnan(overflow) ? isnan(formats[i].overflow) : overflow == formats[i].overflow);
    assert_true(bits_to_double(type, bits_highest(type)) == (isinf(overflow) ? INFINITY : formats[i].greatest));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(narrow_floats_have_their_standard_encodings),
      cmocka_unit_test(narrowing_rounds_to_nearest_and_ties_to_even),
      cmocka_unit_test(floats_truncate_and_saturate_into_integers),
      cmocka_unit_test(wide_integers_round_once),
      cmocka_unit_test(byte_floats_have_their_standard_ranges),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
