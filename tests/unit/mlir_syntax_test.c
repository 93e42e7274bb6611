// The MLIR text reader, from bytes to the syntax tree.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "import/mlir/parse.h"
#include "support/ir_fixture.h"
#include "support/text.h"

static MlirSource source_of(const char *text, size_t length) {
  return (MlirSource){.path = "test", .bytes = {.data = text, .size = length}};
}

static const MlirOp *try_read(Context *context, const char *text) {
  MlirSource source = source_of(text, strlen(text));
  return mlir_parse(context, &source);
}

static const MlirOp *must_read(Context *context, const char *text) {
  const MlirOp *module = try_read(context, text);
  if (!module) fail_msg("%s", context->error);
  return module;
}

static const MlirOp *child(const MlirOp *op, int index) { return op->regions.items[0]->ops.items[index]; }

static const MlirAttribute *read_attribute(Context *context, const char *text) {
  return mlir_attribute(
      child(must_read(context, arena_format(&context->arena, "\"a.b\"() {x = %s} : () -> ()", text)), 0), "x");
}

static const MlirType *read_type(Context *context, const char *text) { return read_attribute(context, text)->type; }

static void describe_type(Text *text, const MlirType *type) {
  for (int i = 0; i < type->rank; i++) text_print(text, "%" PRId64 "x", type->extents[i]);
  if (type->kind != MLIR_TYPE_FUNCTION) text_print(text, "%s ", type->element_text);
  FOR_EACH (member, type->members) describe_type(text, member);
  FOR_EACH (result, type->results) describe_type(text, result);
}

static void describe_attribute(Text *text, const MlirAttribute *attribute) {
  MlirIntegers integers;
  double number;
  text_print(text, "(");
  if (mlir_as_string(attribute)) {
    text_print(text, "%s", attribute->string);
  } else if (mlir_as_integers(text->arena, attribute, &integers)) {
    for (int i = 0; i < integers.count; i++) text_print(text, "%" PRId64 " ", integers.items[i]);
  } else if (mlir_as_number(attribute, &number)) {
    text_print(text, "%g", number);
  } else if (attribute->kind == MLIR_TYPE) {
    describe_type(text, attribute->type);
  } else {
    FOR_EACH (item, attribute->items) describe_attribute(text, item);
    FOR_EACH (entry, attribute->entries) {
      text_print(text, "%s", entry.name);
      describe_attribute(text, entry.value);
    }
  }
  text_print(text, ")");
}

// Values are numbered in the order in which this meets them.
static void describe_values(Text *text, Map *numbers, MlirValueList values) {
  FOR_EACH (value, values) {
    if (!map_get(numbers, value))
      map_put(text->arena, numbers, value, arena_format(text->arena, "%zu", numbers->count));
    text_print(text, "%%%s:", (const char *)map_get(numbers, value));
    describe_type(text, value->type);
  }
}

static void describe_op(Text *text, Map *numbers, const MlirOp *op) {
  text_print(text, "%s ", op->name);
  describe_values(text, numbers, op->operands);
  describe_attribute(text, &(MlirAttribute){.kind = MLIR_DICTIONARY, .entries = op->attributes});
  FOR_EACH (region, op->regions) {
    text_print(text, "{");
    describe_values(text, numbers, region->arguments);
    FOR_EACH (inner, region->ops) describe_op(text, numbers, inner);
    text_print(text, "}");
  }
  describe_values(text, numbers, op->results);
}

static const char *tree_text(Context *context, const char *source) {
  Text text = {.arena = &context->arena};
  describe_op(&text, &(Map){0}, must_read(context, source));
  return text_string(&text);
}

static const char *in_function(Context *context, const char *body) {
  return arena_format(&context->arena,
                      "!m = tensor<2x2xf32>\n!s = tensor<f32>\n!p = tensor<i1>\n"
                      "func.func @f(%%m: !m, %%s: !s, %%p: !p) {\n%s\n}",
                      body);
}

// Each op in its own syntax, and in the generic one.
static const char *const spellings[][2] = {
    {"stablehlo.add %m, %m : !m", "\"stablehlo.add\"(%m, %m) : (!m, !m) -> !m"},
    {"chlo.is_inf %s : !s -> !p", "\"chlo.is_inf\"(%s) : (!s) -> !p"},
    {"stablehlo.select %p, %m, %m : !p, !m", "\"stablehlo.select\"(%p, %m, %m) : (!p, !m, !m) -> !m"},
    {"stablehlo.complex %m, %m : tensor<2x2xcomplex<f32>>",
     "\"stablehlo.complex\"(%m, %m) : (!m, !m) -> tensor<2x2xcomplex<f32>>"},
    {"stablehlo.tuple %m, %s : tuple<!m, !s>", "\"stablehlo.tuple\"(%m, %s) : (!m, !s) -> tuple<!m, !s>"},
    {"%a, %b = stablehlo.optimization_barrier %m, %s : !m, !s return %b : !s",
     "%0:2 = \"stablehlo.optimization_barrier\"(%m, %s) : (!m, !s) -> (!m, !s) \"func.return\"(%0#1) : (!s) -> ()"},
    {"stablehlo.iota dim = 1 : !m", "\"stablehlo.iota\"() <{iota_dimension = 1 : i64}> : () -> !m"},
    {"arith.constant 2.5 : f32", "\"arith.constant\"() {value = 2.5 : f32} : () -> f32"},
    {"stablehlo.compare LT, %s, %s, FLOAT : (!s, !s) -> !p",
     "\"stablehlo.compare\"(%s, %s) {comparison_direction = #stablehlo<comparison_direction LT>, "
     "compare_type = #stablehlo<comparison_type FLOAT>} : (!s, !s) -> !p"},
    {"stablehlo.slice %m [0:1, 0:2:2] : (!m) -> !m",
     "\"stablehlo.slice\"(%m) {start_indices = array<i64: 0, 0>, limit_indices = dense<[1, 2]> : tensor<2xi64>, "
     "strides = [1, 2]} : (!m) -> !m"},
    {"stablehlo.pad %m, %s, low = [-1, 0], high = [1, 2], interior = [3, 3] : (!m, !s) -> !m",
     "\"stablehlo.pad\"(%m, %s) {edge_padding_low = array<i64: -1, 0>, edge_padding_high = array<i64: 1, 2>, "
     "interior_padding = dense<3> : tensor<2xi64>} : (!m, !s) -> !m"},
    {"stablehlo.reduce_precision %s, format = e5m10 : !s",
     "\"stablehlo.reduce_precision\"(%s) {exponent_bits = 5 : i32, mantissa_bits = 10 : i32} : (!s) -> !s"},
    {"stablehlo.dot_general %m, %m, batching_dims = [0] x [1], contracting_dims = [1] x [0], precision = [HIGH, HIGH], "
     "algorithm = <accumulation_type = tf32> : (!m, !m) -> !m",
     "\"stablehlo.dot_general\"(%m, %m) {dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], "
     "rhs_batching_dimensions = [1], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, "
     "precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>], "
     "algorithm = #stablehlo.dot_algorithm<accumulation_type = tf32>} : (!m, !m) -> !m"},
    {"stablehlo.convolution(%m, %m) dim_numbers = [b, 1, 0, f]x[o, i, 0, 1]->[f, 0, 1, b], "
     "window = {stride = [2, 1], pad = [[1, -2], [3, 4]], reverse = [true, false]} : (!m, !m) -> !m",
     "\"stablehlo.convolution\"(%m, %m) {dimension_numbers = #stablehlo.conv<raw input_batch_dimension = 0, "
     "input_feature_dimension = 3, input_spatial_dimensions = [2, 1], kernel_output_feature_dimension = 0, "
     "kernel_input_feature_dimension = 1, kernel_spatial_dimensions = [2, 3], output_feature_dimension = 0, "
     "output_batch_dimension = 3, output_spatial_dimensions = [1, 2]>, window_strides = array<i64: 2, 1>, "
     "padding = dense<[[1, -2], [3, 4]]> : tensor<2x2xi64>, window_reversal = array<i1: true, false>} : (!m, !m) -> "
     "!m"},
    {"stablehlo.reduce(%m init: %s) applies stablehlo.add across dimensions = [0, 1] : (!m, !s) -> !s",
     "\"stablehlo.reduce\"(%m, %s) ({^bb0(%a: !s, %b: !s): %c = stablehlo.add %a, %b : !s stablehlo.return %c : !s}) "
     "{dimensions = array<i64: 0, 1>} : (!m, !s) -> !s"},
    {"stablehlo.reduce(%m init: %s), (%m init: %p) across dimensions = [] : (!m, !m, !s, !p) -> (!s, !p) "
     "reducer(%a: !s, %c: !s) (%b: !p, %d: !p) {stablehlo.return %c, %b : !s, !p}",
     "\"stablehlo.reduce\"(%m, %m, %s, %p) ({^bb0(%a: !s, %b: !p, %c: !s, %d: !p): stablehlo.return %c, %b : !s, !p}) "
     "{dimensions = array<i64>} : (!m, !m, !s, !p) -> (!s, !p)"},
    {"stablehlo.while(%a = %p) : !p cond {stablehlo.return %a : !p} do {stablehlo.return %a : !p}",
     "\"stablehlo.while\"(%p) ({^bb0(%a: !p): stablehlo.return %a : !p}, {^bb0(%b: !p): stablehlo.return %b : !p}) : "
     "(!p) -> !p"},
    {"stablehlo.custom_call @\"a b\"(%s) {k} : (!s) -> ()",
     "\"stablehlo.custom_call\"(%s) {call_target_name = \"a\\20b\", k} : (!s) -> ()"},
    {"stablehlo.composite \"a.b\" %s {decomposition = @g} : (!s) -> !s",
     "\"stablehlo.composite\"(%s) {name = \"a.b\", decomposition = @g} : (!s) -> !s"},
    {"chlo.scan(%m) inits (%s, %s) dimension=1 {^bb0(%a: !s): stablehlo.return %a : !s} : (!m, !s, !s) -> !m",
     "\"chlo.scan\"(%m, %s, %s) ({^bb0(%a: !s): stablehlo.return %a : !s}) {operandSegmentSizes = [1, 2], dimension = "
     "1} "
     ": (!m, !s, !s) -> !m"},
    {"check.expect_almost_eq_const %s, dense<1.0> : !s, tolerance = 0.5",
     "\"check.expect_almost_eq_const\"(%s) {value = dense<1.0> : !s, tolerance = 0.5} : (!s) -> ()"},
    {"check.expect_almost_eq(%s, %s, atol 0.5) : !s",
     "\"check.expect_almost_eq\"(%s, %s) {atol = 0.5} : (!s, !s) -> ()"},
    {"sdy.mesh @m = <[\"x\"=1], device_ids=[0]>",
     "\"sdy.mesh\"() {sym_name = \"m\", mesh = #sdy.mesh<[\"x\"=1], device_ids=[0]>} : () -> ()"},
    {"sdy.sharding_constraint %m <@m, [{\"x\"}, {?}]> : !m",
     "\"sdy.sharding_constraint\"(%m) {sharding = #sdy.sharding<@m, [{\"x\"}, {?}]>} : (!m) -> !m"},
    {"tosa.argmax %m {axis = 0 : i32, nan_mode = IGNORE} : (!m) -> !m",
     "\"tosa.argmax\"(%m) <{axis = 0 : i32, nan_mode = #tosa.nan_mode<IGNORE>}> : (!m) -> !m"},
    {"tosa.argmax %m axis(0) nan_mode<IGNORE> : (!m) -> !m",
     "\"tosa.argmax\"(%m) {axis = 0 : i32, nan_mode = \"IGNORE\"} : (!m) -> !m"},
    {"tosa.cond_if %p -> (!s) {tosa.yield %s : !s} else {tosa.yield %s : !s}",
     "\"tosa.cond_if\"(%p) ({tosa.yield %s : !s}, {tosa.yield %s : !s}) : (!p) -> !s"},
    {"tosa.cond_if %p (%a = %s) : !p (!s) -> !s {^bb0(%a: !s): tosa.yield %a : !s} else {^bb0(%b: !s): tosa.yield %b : "
     "!s}",
     "\"tosa.cond_if\"(%p, %s) ({^bb0(%a: !s): tosa.yield %a : !s}, {^bb0(%a: !s): tosa.yield %a : !s}) : (!p, !s) -> "
     "!s"},
    {"tosa.while_loop (%a = %p) : (!p) -> !p {tosa.yield %a : !p} do {^bb0(%b: !p): tosa.yield %b : !p}",
     "\"tosa.while_loop\"(%p) ({^bb0(%a: !p): tosa.yield %a : !p}, {^bb0(%a: !p): tosa.yield %a : !p}) : (!p) -> !p"},
    {"tosa.cond_if %p : !p -> () {tosa.yield  : \n} else {tosa.yield}",
     "\"tosa.cond_if\"(%p) ({\"tosa.yield\"() : () -> ()}, {\"tosa.yield\"() : () -> ()}) : (!p) -> ()"},
    {"tosa.variable_write @v, %s : !s", "\"tosa.variable.write\"(%s) {name = \"v\"} : (!s) -> ()"},
    {"func.func private @g(%a: !s {k = 1}) -> (!s {r}) {return %a : !s}",
     "\"func.func\"() <{sym_visibility = \"private\", sym_name = \"g\", function_type = (!s) -> !s, arg_attrs = [{k = "
     "1}], "
     "res_attrs = [{r}]}> ({^bb0(%a: !s): \"func.return\"(%a) : (!s) -> ()}) : () -> ()"},
};

static void both_syntaxes_give_one_tree(void **state) {
  for (int i = 0; i < COUNT_OF(spellings); i++) {
    assert_string_equal(tree_text(*state, in_function(*state, spellings[i][0])),
                        tree_text(*state, in_function(*state, spellings[i][1])));
  }
}

static void a_variable_has_its_whole_type_in_every_spelling(void **state) {
  const MlirOp *module = must_read(
      *state,
      "tosa.variable @v : tensor<2x3xi8> tosa.variable @v = dense<1> : tensor<2x3xi8>"
      "\"tosa.variable\"() {name = \"v\", type = i8, var_shape = dense<[2, 3]> : tensor<2xindex>} : () -> ()");
  for (int i = 0; i < 3; i++) {
    assert_string_equal(mlir_attribute(child(module, i), "type")->type->text, "tensor<2x3xi8>");
    assert_string_equal(mlir_as_string(mlir_attribute(child(module, i), "sym_name")), "v");
  }
}

static void types_say_what_the_ir_makes_of_them(void **state) {
  static const struct {
    const char *spelling;
    ElementType element;
  } elements[] = {{"i1", TYPE_BOOL},           {"si8", TYPE_I8},           {"ui4", TYPE_U4},
                  {"i48", TYPE_I48},           {"index", TYPE_I64},        {"bf16", TYPE_BF16},
                  {"f4E2M1FN", TYPE_F4E2M1FN}, {"complex<f64>", TYPE_F64}, {"f80", TYPE_COUNT},
                  {"i128", TYPE_COUNT},        {"complex<i8>", TYPE_COUNT}};
  for (int i = 0; i < COUNT_OF(elements); i++)
    assert_int_equal(read_type(*state, elements[i].spelling)->element, elements[i].element);
  const MlirType *bounded = read_type(*state, "tensor<0x?x3xcomplex<f32>, #stablehlo.bounds<?, 4, ?>>");
  assert_memory_equal(bounded->extents, ((int64_t[]){0, MLIR_DYNAMIC, 3}), 3 * sizeof(int64_t));
  assert_true(bounded->is_complex && bounded->encoding);
  assert_true(mlir_types_equal(bounded, read_type(*state, "tensor<0 x ? x 3 x complex<f32>>")));
  assert_int_equal(read_type(*state, "tensor<*xf32>")->rank, MLIR_UNRANKED);
  assert_true(read_type(*state, "tensor<2x!quant.uniform<i8<-127:127>:f32, 0.5:1>>")->is_quantized);
  assert_int_equal(read_type(*state, "!tosa.shape<3>")->extents[0], 3);
  assert_int_equal(read_type(*state, "tuple<!stablehlo.token>")->members.items[0]->kind, MLIR_TYPE_TOKEN);
  assert_string_equal(read_type(*state, "!a.b<(x) -> \">\">")->text, "!a.b<(x) -> \">\">");
}

static const struct {
  const char *text;
  Bits scalars[4];
} literals[] = {
    {"dense<[[1, -2], [255, 0x7F]]> : tensor<2x2xi8>", {1, 0xFE, 0xFF, 0x7F}},
    {"dense<[-0.0, 0x7FC00001, 1.0e-45, 3.4028235E+38]> : tensor<4xf32>", {0x80000000, 0x7FC00001, 1, 0x7F7FFFFF}},
    // Just above a tie, on which rounding to f64 first would land.
    {"dense<1.00000005960464477539062500000000000000000000000000000000000000000001> : tensor<4xf32>",
     {0x3F800001, 0x3F800001, 0x3F800001, 0x3F800001}},
    {"dense<[1., 65504.0, 1.0e99999999999999999999, 0.1]> : tensor<4xf16>", {0x3C00, 0x7BFF, 0x7C00, 0x2E66}},
    {"dense<[18446744073709551615, 0, 1, 2]> : tensor<4xui64>", {UINT64_MAX, 0, 1, 2}},
    {"dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>", {0x3F800000, 0xC0000000, 0x3F800000, 0xC0000000}},
    {"dense<[true, false, 1, 0]> : tensor<4xi1>", {1, 0, 1, 0}},
    {"dense<\"0x0D\"> : tensor<4xi1>", {1, 0, 1, 1}},
    {"dense<\"0x01000101\"> : tensor<4xi1>", {1, 0, 1, 1}},
    {"dense<\"0xFF\"> : tensor<40xi1>", {1, 1, 1, 1}},
    {"dense<\"0x010EF308\"> : tensor<4xi4>", {1, 14, 3, 8}},
    {"dense<\"0xFEFFFFFFFFFF\"> : tensor<4xi48>", {0xFFFFFFFFFFFE, 0xFFFFFFFFFFFE, 0xFFFFFFFFFFFE, 0xFFFFFFFFFFFE}},
    {"dense<\"0x0123456789abcdefABCDEF0000000000\"> : tensor<4xi32>", {0x67452301, 0xEFCDAB89, 0xEFCDAB, 0}},
    {"sparse<[[0, 1], [1, 0]], [5, 6]> : tensor<2x2xi8>", {0, 5, 6, 0}},
    {"sparse<[0, 3], 7> : tensor<4xi8>", {7, 0, 0, 7}},
    {"sparse<> : tensor<4xi8>", {0, 0, 0, 0}},
};

static void elements_keep_every_bit_in_every_spelling(void **state) {
  for (int i = 0; i < COUNT_OF(literals); i++) {
    const MlirAttribute *elements = read_attribute(*state, literals[i].text);
    for (int j = 0; j < 4; j++)
      if (mlir_element(elements, j) != literals[i].scalars[j]) fail_msg("scalar %d of %s", j, literals[i].text);
  }
  assert_true(read_attribute(*state, "dense<1.0> : tensor<1000000x1000000xf64>")->is_splat);
  assert_non_null(read_attribute(*state, "dense<> : tensor<3x0xf32>")->data);
  assert_true(isinf(read_attribute(*state, "0xFF800000 : f32")->number));
}

static void hexadecimal_is_decoded_and_checked_at_every_position(void **state) {
  Context *context = *state;
  uint64_t seed = 1;
  uint8_t bytes[43];
  Text digits = {.arena = &context->arena};
  for (int i = 0; i < COUNT_OF(bytes); i++)
    text_print(&digits, i % 3 ? "%02x" : "%02X", bytes[i] = (uint8_t)random_bits(&seed));
  char *text = arena_format(&context->arena, "arith.constant dense<\"0x%s\"> : tensor<43xi8>", text_string(&digits));
  assert_memory_equal(mlir_attribute(child(must_read(context, text), 0), "value")->data, bytes, sizeof(bytes));
  for (char *at = strchr(text, 'x') + 1; *at != '"'; at++) {
    for (const char *mistake = "/:@G`g\x10\xB0"; *mistake; mistake++) {
      char digit = *at;
      *at = *mistake;
      assert_null(try_read(context, text));
      expect_error_with(context, arena_format(&context->arena, "test:1:%td: ", at - text + 1));
      *at = digit;
    }
  }
}

static const char annotated[] =
    "\xEF\xBB\xBF#early = loc(\"x\")\r\n"
    "#map = affine_map<(d0) -> (d0)>\r\n"
    "!t = tensor<2xi16, #sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>>\r\n"
    "// ----------\r\n"
    "module @m attributes {set = affine_set<(d0) : (d0 >= 0)>} {\r\n"
    "  func.func @f(%a: !t loc(#early), %b: !t {k} loc(#late), %c: !t loc(\"z\"), %d: !t loc(\"f.py\":1:2)) {\r\n"
    "    %0 = \"a.b\"() <{p = dense_resource<w> : !t}> {q = [#map, // c\n\"#map\"]} : () -> !t loc(fused[#late])\r\n"
    "  } loc(callsite(#early at #late))\r\n"
    "}\r\n"
    "#late = loc(\"y\"(#early))\r\n"
    "{-# dialect_resources: {builtin: {w: \"0x0400000001000201\"}}, external_resources: {r: {a: true}} #-}\r\n";

static void aliases_locations_and_resources_are_resolved(void **state) {
  Context *context = *state;
  const MlirOp *function = child(must_read(context, annotated), 0), *op = child(function, 0);
  const MlirValue *const *arguments = function->regions.items[0]->arguments.items;
  for (int i = 0; i < 3; i++) assert_string_equal(arguments[i]->source_name, ((char[]){"xyz"[i], 0}));
  assert_null(arguments[3]->source_name);
  assert_int_equal(function->value_count, 5);
  assert_string_equal(location_describe(&context->arena, op->location), "test:7:10");
  assert_int_equal(mlir_element(mlir_attribute(op, "p"), 1), 0x0102);
  assert_true(op->attributes.items[0].is_property && !op->attributes.items[1].is_property);
  assert_null(mlir_attribute_text(&context->arena, mlir_attribute(op, "p"), &MEMORY_ALLOWANCE));
  assert_string_equal(mlir_attribute_text(&context->arena, mlir_attribute(op, "q"), &MEMORY_ALLOWANCE),
                      "[affine_map<(d0) -> (d0)>,  \"#map\"]");
}

static void parts_are_read_apart_even_after_an_error(void **state) {
  Context *context = *state;
  static const char text[] = "!t = i8\n// -----\nfunc.func @f(!t)\nmore\n  // -----\r\nfunc.func @g()\n// -----";
  MlirSource source = source_of(text, strlen(text));
  assert_int_equal(mlir_parse(context, &source)->regions.items[0]->ops.count, 0);
  assert_null(mlir_parse(context, &source));
  expect_error(context,
               "test:3:14: func.func: expected the alias !t to be defined before its use\n"
               "  func.func @f(!t)\n"
               "               ^");
  assert_int_equal(child(mlir_parse(context, &source), 0)->location->line, 6);
  assert_true(mlir_source_is_finished(&source));
}

static void errors_say_where_what_was_expected_and_what_was_found(void **state) {
  static const char *const cases[][2] = {
      {"linalg.fill ins(%s)", "5:1: linalg.fill: unsupported operation"},
      {"stablehlo.add %m, %x : !m", "5:19: stablehlo.add: expected %x to be defined before its use"},
      {"func.func @g() { return %m : !m }", "5:25: func.return: expected %m to be defined"},
      {"\"a.b\"() ({%x = arith.constant 1}) : () -> () return %x : i64",
       "5:53: func.return: expected %x to be defined"},
      {"%m = stablehlo.abs %m : !m", "5:1: stablehlo.abs: expected one definition of %m"},
      {"stablehlo.abs %m#1 : !m", "5:15: stablehlo.abs: expected a result of %m below 1, found #1"},
      {"%a, %b = stablehlo.abs %m : !m", "5:1: stablehlo.abs: expected names for 1 results, found 2"},
      {"stablehlo.add %m, %s : !m",
       "5:24: stablehlo.add: expected %s to have the type it was defined with, tensor<f32>, found tensor<2x2xf32>"},
      {"stablehlo.transpose %m, dim = [0] : !m", "5:23: stablehlo.transpose: expected `:`, found `,`"},
      {"stablehlo.abs %m {a, a} : !m", "5:22: stablehlo.abs: expected one attribute called `a`, found two"},
      {"arith.constant dense<[[1.0], [2.0]]> : !m",
       "5:23: arith.constant: expected 2 items in dimension 1 of tensor<2x2xf32>, found 1"},
      {"arith.constant dense<[1, 2]> : tensor<1xi8>",
       "5:22: arith.constant: expected 1 items in dimension 0 of tensor<1xi8>, found more"},
      {"arith.constant dense<[1]> : tensor<1000000000000xi64>", "found 1"},
      {"arith.constant dense<256> : tensor<i8>", "5:22: arith.constant: expected a value of type i8, found `256`"},
      {"arith.constant dense<-1> : tensor<ui8>", "found `-1`"},
      {"arith.constant dense<1.5> : tensor<i8>", "found `1.5`"},
      {"arith.constant dense<1> : tensor<?xi8>", "5:27: arith.constant: expected a tensor type with a static shape"},
      {"arith.constant dense<\"0x0000\"> : !m", "5:22: arith.constant: expected 16 bytes for tensor<2x2xf32>, found 2"},
      {"arith.constant dense<\"0x00\n \"a.b\"",
       "5:27: arith.constant: expected a hexadecimal digit or the closing quote, found the end of the line"},
      {"arith.constant dense_resource<__elided__> : !m", "5:31: expected the data of `__elided__`"},
      {"arith.constant sparse<[[0, 2]], 1.0> : !m", "expected indices within tensor<2x2xf32>, found 2 in dimension 1"},
      {"stablehlo.iota dim = 0 : tensor<9999999x9999999xf32>",
       "5:33: stablehlo.iota: expected a tensor of at most 2^40 elements"},
      {"stablehlo.iota dim = 0 : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>", "at most 16 dimensions"},
      {"stablehlo.iota dim = 0 : tensor<2xfloat>", "5:35: stablehlo.iota: expected a type, found `float`"},
      {"return ^bb1: return", "5:8: func.func: expected a region of one block, found a second"},
  };
  Context *context = *state;
  for (int i = 0; i < COUNT_OF(cases); i++) {
    assert_null(try_read(context, in_function(context, cases[i][0])));
    expect_error_with(context, cases[i][1]);
  }
}

static const char *repeated(Context *context, const char *start, const char *piece, int count) {
  Text text = {.arena = &context->arena};
  text_print(&text, "%s", start);
  for (int i = 0; i < count; i++) text_print(&text, "%s", piece);
  return text_string(&text);
}

static void a_long_line_is_clipped_around_the_caret(void **state) {
  Context *context = *state;
  assert_null(try_read(context, repeated(context, repeated(context, "#a = [", "\"\xC3\xA9\",\t", 1000), "?", 1000)));
  const char *line = strchr(context->error, '\n') + 1, *caret_line = strchr(line, '\n') + 1;
  assert_in_range(caret_line - line, 100, 160);
  int column = 0;
  for (const char *at = line; *at != '?'; at++) column += *at != '\xA9';
  assert_int_equal(strspn(caret_line, " "), column);
}

static void depth_and_alias_growth_are_bounded(void **state) {
  static const char *const nests[][2] = {{"#a = ", "["}, {"#a = ", "{a = "}, {"!a = ", "tuple<"}, {"", "module {"}};
  Context *context = *state;
  for (int i = 0; i < COUNT_OF(nests); i++) {
    assert_null(try_read(context, repeated(context, nests[i][0], nests[i][1], 100000)));
    expect_error_with(context, "levels of nesting");
  }
  Text types = {.arena = &context->arena}, arrays = types;
  text_print(&types, "!t0 = i8\n");
  text_print(&arrays, "#a0 = 1\n");
  for (int i = 0; i < 30; i++) {
    text_print(&types, "!t%d = tuple<!t%d, !t%d>\n", i + 1, i, i);
    text_print(&arrays, "#a%d = [#a%d, #a%d]\n", i + 1, i, i);
  }
  assert_null(try_read(context, text_string(&types)));
  expect_error_with(context, "expected an alias of at most");
  text_print(&arrays, "module attributes {x = #a30} {}");
  const MlirAttribute *doubled = mlir_attribute(must_read(context, text_string(&arrays)), "x");
  assert_null(mlir_attribute_text(&context->arena, doubled, &(Allowance){.left = 1 << 16}));
}

#define FORMAT_OF(literal) mlir_format((Bytes){.data = (literal), .size = sizeof(literal) - 1})

static void formats_are_told_by_content(void **state) {
  (void)state;
  assert_int_equal(FORMAT_OF(annotated), MLIR_FORMAT_TEXT);
  assert_int_equal(FORMAT_OF("\n\"builtin.module\"() ({"), MLIR_FORMAT_TEXT);
  assert_int_equal(FORMAT_OF("ML\xEFR\x0DMLIR22"), MLIR_FORMAT_BYTECODE);
  assert_int_equal(FORMAT_OF("\x30\0\0\0\0\0ML\xEFR"), MLIR_FORMAT_JAX_EXPORTED);
  assert_int_equal(FORMAT_OF("\x08\x07\x12\x06module ML\xEFR"), MLIR_FORMAT_NONE);
  assert_int_equal(FORMAT_OF(""), MLIR_FORMAT_NONE);
}

// The copy has no NUL after it, so that a sanitizer sees a read past the end.
static void expect_tree_or_error(Context *context, const char *text, size_t length) {
  char *copy = memcpy(malloc(length + !length), text, length);
  MlirSource source = source_of(copy, length);
  context->error = NULL;
  const MlirOp *module = mlir_parse(context, &source);
  assert_true(!module != !context->error);
  if (module) describe_op(&(Text){.arena = &context->arena}, &(Map){0}, module);
  free(copy);
}

static void cut_and_mangle(Context *context, uint64_t *seed, const char *text) {
  static const char characters[] = "\0\n \"\\%#!^@<>()[]{},:=-?*x019e.\xFF";
  size_t length = strlen(text);
  for (size_t at = 0; at < length; at++) {
    char *mangled = COPY_ARRAY(&context->arena, char, text, length);
    mangled[at] = characters[random_between(seed, 0, COUNT_OF(characters) - 1)];
    expect_tree_or_error(context, mangled, length);
    expect_tree_or_error(context, text, at);
  }
  context_release(context);
}

static void cut_or_mangled_text_is_a_tree_or_an_error(void **state) {
  Context *context = *state;
  uint64_t seed = 1;
  cut_and_mangle(context, &seed, annotated);
  for (int i = 0; i < 2 * COUNT_OF(spellings); i++)
    cut_and_mangle(context, &seed, in_function(context, spellings[i / 2][i % 2]));
  for (int i = 0; i < 10 * COUNT_OF(literals); i++) {
    cut_and_mangle(context, &seed, arena_format(&context->arena, "arith.constant %s", literals[i / 10].text));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(both_syntaxes_give_one_tree),
      IR_TEST(a_variable_has_its_whole_type_in_every_spelling),
      IR_TEST(types_say_what_the_ir_makes_of_them),
      IR_TEST(elements_keep_every_bit_in_every_spelling),
      IR_TEST(hexadecimal_is_decoded_and_checked_at_every_position),
      IR_TEST(aliases_locations_and_resources_are_resolved),
      IR_TEST(parts_are_read_apart_even_after_an_error),
      IR_TEST(errors_say_where_what_was_expected_and_what_was_found),
      IR_TEST(a_long_line_is_clipped_around_the_caret),
      IR_TEST(depth_and_alias_growth_are_bounded),
      IR_TEST(formats_are_told_by_content),
      IR_TEST(cut_or_mangled_text_is_a_tree_or_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
