"""The functions that a model defines for itself."""

import numpy as np

from graph_texts import agree, fails, parse, refused
from graphs import floats


def function(text, opset=18, overload=""):
    return f'<domain: "local", overload: "{overload}", opset_import: ["": {opset}, "local": 1]>\n{text}\n'


def test_attributes_defaults_absent_inputs_and_nested_calls():
    model = parse(
        """g (float[n] x, float low, bool c) => (float[n] a, float[n] b, float[n] d) {
          a = local.Outer<slope = 0.5>(x, c, low)  b = local.Outer(x, c)  d = local.Inner(x) }"""
        + function("""Outer <slope: float = 2.0> (x, c, low) => (y) {
          t = If(c) <then_branch = t () => (p) { p = local.Inner<alpha: float = @slope>(x) },
                     else_branch = e () => (q) { q = Elu<alpha: float = @slope>(x) }>
          y = Clip(t, low) }""")
        + function("Inner <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }")
    )

    def expected(_, feeds):
        x = feeds["x"]
        negative = x if feeds["c"] else np.expm1(x)
        a, b, d = (np.where(x < 0, part, x) for part in (negative / 2, negative * 2, x / 100))
        return [np.maximum(a, feeds["low"]), b, d]

    agree(model, *[(floats(9), np.array(-0.2, np.float32), c) for c in (True, False)], oracle=expected)


def test_overloads_and_own_opsets():
    model = parse(
        "g (float[2, 3] x) => (a, b) { a = local.F:old(x)  b = local.F(x) }"
        + function("F (x) => (y) { y = Unsqueeze<axes = [0]>(x) }", opset=11, overload="old")
        + function("F (x) => (y, unused) { y = Neg(x)  unused = Abs(x) }")
    )
    agree(model, (floats(2, 3),), oracle=lambda _, feeds: [feeds["x"][None], -feeds["x"]])


def test_the_microsoft_domain_needs_no_import():
    agree(parse("g (float[2, 3] x) => (float[2, 3] y) { y = com.microsoft.Gelu(x) }"), (floats(2, 3),))


def test_a_graph_passed_to_a_function_reads_the_values_of_its_caller():
    model = parse(
        "g (bool c, float[2] x) => (y) { t = Abs(x)  y = local.F<yes = b () => (r) { r = Add(t, t) }>(c, x) }"
        + function("""F <yes> (c, x) => (y) { t = Neg(x)
          y = If(c) <then_branch: graph = @yes, else_branch = e () => (r) { r = Identity(t) }> }""")
    )
    x = floats(2)
    agree(model, (True, x), (False, x), oracle=lambda _, feeds: [2 * abs(x) if feeds["c"] else -x])


def test_errors_name_the_call_and_the_node():
    main = "g (float[2] x, int64 i) => (y) { y = local.F(x, i) }"
    fails(parse(main + function("F (x, i) => (z) { z = Gather(x, i) }")), (floats(2), 2), r'node "y/z" \(Gather\)')
    refused(parse(main + function("F (x, i) => (z) { z = Odd(x) }")), 'Odd .* at "F/z"')
    refused(parse(main + function("F (x) => (z) { z = Neg(x) }")), "at most 1 inputs")
    refused(parse(main + function("F (a, b) => (z) { z = Neg(x) }")), 'define "x"')


def test_recursion_and_runaway_expansion_are_refused():
    main = "g (float[2] x) => (y) { y = local.F0(x) }"

    def chain(count, body, last):
        calls = [function(f"F{i} (x) => (y) {{ {body.format(f'local.F{i + 1}')} }}") for i in range(count)]
        return parse(main + "".join(calls) + function(f"F{count} (x) => (y) {{ y = {last}(x) }}"))

    refused(chain(2, "y = {0}(x)", "local.F1"), 'no recursion, found that the function "F1" calls itself')
    refused(chain(60, "t = {0}(x)  y = {0}(t)", "Neg"), "expand to at most 500000 further nodes")
    wide = "t = {0}(x)  u = {0}(t)  y = Sum(" + ", ".join(["u"] * 2000) + ")"
    refused(chain(14, wide, "Neg"), "expand to at most 500000 further nodes")
    refused(chain(5000, "y = {0}(x)", "Neg"), "nested at most 64 deep")
