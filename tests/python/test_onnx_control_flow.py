"""If, Loop and Scan, and the scopes of their subgraphs."""

import numpy as np
import pytest
from onnx import helper

from graph_texts import agree, fails, parse, refused
from graphs import floats


def test_branches_read_outer_values_in_any_order_and_differ_in_shape():
    model = parse("""g (bool c, bool[1] d, float[n, 3] x) => (float[?, 3] y) <float[3] w = {1, 2, 3}> {
      y = If(c) <then_branch = t () => (float[?, 3] a) {
                   a = If(d) <then_branch = tt () => (float[?, 3] p) { p = Add(late, w) },
                              else_branch = te () => (float[?, 3] q) { q = Identity(x) }> },
                 else_branch = e () => (float[?, 3] b) { b = Concat<axis = 0>(r, late)  r = Neg(x) }>
      late = Relu(x) }""")

    def expected(_, feeds):
        c, d, x = feeds.values()
        late = np.maximum(x, 0)
        return [(late + np.float32([1, 2, 3]) if d else x) if c else np.concatenate([-x, late])]

    runs = [(c, np.array([d]), floats(n, 3)) for c in (True, False) for d in (True, False) for n in (0, 2)]
    agree(model, *runs, oracle=expected)


def test_only_the_branch_that_is_taken_can_fail():
    model = parse("""g (bool c, float[n] x, int64 i) => (float[?] y) <int64[2] s = {2, 2}, int64[1] flat = {-1}> {
      y = If(c) <then_branch = t () => (float[?] a) { m = Reshape(x, s)  a = Gather(m, i) },
                 else_branch = e () => (float[?] b) { b = Neg(x) }> }""")
    agree(model, (True, floats(4), 1), (False, floats(5), 9), (False, floats(4), 9))
    fails(model, (True, floats(5), 0), 'node "m"')
    fails(model, (True, floats(4), 2), 'node "a"')


def test_a_branch_that_cannot_be_imported_fails_only_its_runs():
    model = parse("""g (bool c, float[2, 3] x) => (float[2, 3] y) {
      y = If(c) <then_branch = t () => (float[2, 3] a) { a = MatMul(x, x) },
                 else_branch = e () => (float[2, 3] b) { b = Neg(x) }> }""")
    agree(model, (False, floats(2, 3)), oracle=lambda _, feeds: [-feeds["x"]])
    fails(model, (True, floats(2, 3)), r'node "y" \(If\): expected the else branch.*node "a" \(MatMul\)')


SQUEEZE_IF_ONE = """g (float[2, {size}] x) => (y) <int64[1] axis = {{1}}, int64[1] one = {{1}}> {{
  shape = Shape(x)  size = Gather(shape, axis)  c = Equal(size, one)
  y = If(c) <then_branch = t () => (a) {{ a = Squeeze(x, axis) }},
             else_branch = e () => (b) {{ b = Identity(x) }}> }}"""


@pytest.mark.parametrize(("declared", "sizes"), [("n", [1, 3, 0, 1]), (1, [1]), (3, [3])])
def test_branches_of_different_ranks(declared, sizes):
    model = parse(SQUEEZE_IF_ONE.format(size=declared))
    runs = [(floats(2, size),) for size in sizes]
    agree(model, *runs, oracle=lambda _, feeds: [x[:, 0] if x.shape[1] == 1 else x for x in feeds.values()])


def test_loop_ends_at_its_limit_or_its_condition():
    model = parse("""g (int64 m, bool c, float[n] x) => (float[n] y, float[?, n] all, int64[?] trips)
      <float top = {9}> {
      y, all, trips = Loop(m, c, x) <
       body = b (int64 i, bool go, float[n] v) => (bool on, float[n] w, float[n] s, int64 j) {
        w = Add(v, x)  most = ReduceMax<keepdims = 0>(w)  on = Less(most, top)  s = Neg(v)  j = Identity(i) }> }""")
    x = np.array([1, 2], np.float32)
    agree(model, (2, True, x), (1 << 62, True, x), (100, True, x[:1] / 8), (1, True, x))
    nothing = [x, np.zeros((0, 2), np.float32), np.zeros(0, np.int64)]
    agree(model, (0, True, x), (-3, True, x), (5, False, x), oracle=lambda *_: nothing)


@pytest.mark.parametrize(("limit", "constant"), [("m", 0), ("k", 1), ("k", 3), ("k", 20)])
def test_loop_whose_value_grows(limit, constant):
    model = parse(f"""g (int64 m, float[n, 2] x) => (float[?, 2] y, int64[?] sizes) <int64 k = {{{constant}}}> {{
      y, sizes = Loop({limit}, "", x) <
       body = b (int64 i, bool go, float[?, 2] v) => (bool on, float[?, 2] w, int64 s) {{
        on = Identity(go)  r = Relu(x)  w = Concat<axis = 0>(r, v)  s = Size(w) }}> }}""")
    agree(model, (3, floats(1, 2)), (1, floats(3, 2)), (2, floats(0, 2)))


def test_constant_loop_whose_value_changes_rank():
    model = parse("""g (float[2] x) => (y) <int64 k = {3}, int64[1] axis = {0}> {
      y = Loop(k, "", x) <body = b (int64 i, bool go, v) => (bool on, w) {
        on = Identity(go)  w = Unsqueeze(v, axis) }> }""")
    agree(model, (floats(2),), oracle=lambda _, feeds: [feeds["x"].reshape(1, 1, 1, 2)])


def test_nested_loops_and_swapped_values():
    model = parse("""g (int64 m, float[2] x) => (float[2] p, float[2] q) { z = Neg(x)
      p, q = Loop(m, "", x, z) <
       body = b (int64 i, bool go, float[2] u, float[2] v) => (bool on, float[2] v2, float[2] w) {
        on = Identity(go)  v2 = Identity(v)
        w = Loop(i, "", u) <body = c (int64 j, bool go2, float[2] t) => (bool on2, float[2] r) {
          on2 = Identity(go2)  f = Cast<to = 1>(j)  h = Add(t, f)  r = Add(h, v) }> }> }""")
    agree(model, *[(m, floats(2)) for m in (0, 1, 5)])


def test_scan_output_must_keep_its_shape():
    model = parse("""g (int64 m) => (int64[?, ?] y) <int64 zero = {0}, int64 one = {1}> {
      y = Loop(m, "") <body = b (int64 i, bool go) => (bool on, int64[?] s) {
        on = Identity(go)  s = Range(zero, i, one) }> }""")
    fails(model, (3,), r'node "y" \(Loop\): expected a stacked value to keep its shape')


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_axes = [0, 0]",
        "scan_input_axes = [1, -1], scan_input_directions = [1, 0]",
        "scan_output_axes = [-1, 0], scan_output_directions = [1, 1]",
    ],
)
def test_scan(attributes):
    model = parse(f"""g (float[n] s, float[n, n] a, float[n, n] b) => (float[n] t, float[n, n] u, float[n] v) {{
      t, u, v = Scan(s, a, b) <num_scan_inputs = 2, {attributes},
        body = step (float[?] h, float[?] p, float[?] q) => (float[?] k, float[?] o, float r) {{
          m = Mul(p, q)  k = Sub(m, h)  o = Add(k, s)  r = ReduceSum<keepdims = 0>(k) }}> }}""")
    agree(model, *[(floats(n), floats(n, n), floats(n, n, seed=1)) for n in (1, 3)])


@pytest.mark.parametrize(("lengths", "direction"), [('""', 0), ("lengths", 0), ("lengths", 1)])
def test_scan_of_opset_8(lengths, direction):
    text = f"""g (int64[b] lengths, float[b, 2] s, float[b, n, 2] a) => (float[b, 2] t, float[b, n, 2] u) {{
      t, u = Scan({lengths}, s, a) <num_scan_inputs = 1, directions = [{direction}],
        body = step (float[2] h, float[2] p) => (float[2] k, float[2] o) {{ k = Sub(p, h)  o = Identity(k) }}> }}"""
    agree(parse(text, opset=8), (np.array([3, 1]), floats(2, 2), floats(2, 3, 2)))


def nested_branches(depth):
    model = parse("g (bool c, float[2] x) => (float[2] y0) { y0 = Neg(x) }")
    graph = model.graph
    for level in range(depth):
        other = helper.make_graph([], "e", [], [helper.make_empty_tensor_value_info("x")])
        inner = helper.make_graph([helper.make_node("Neg", ["x"], [f"y{level + 1}"])], "t", [], [])
        inner.output.add(name=f"y{level + 1}")
        graph.node[0].CopyFrom(helper.make_node("If", ["c"], [f"y{level}"], then_branch=inner, else_branch=other))
        graph = next(attribute.g for attribute in graph.node[0].attribute if attribute.name == "then_branch")
    return model


def test_deep_nesting():
    x = floats(2)
    agree(nested_branches(20), (True, x), (False, x), oracle=lambda _, feeds: [-x if feeds["c"] else x])
    refused(nested_branches(65), "graphs nested more than 64 deep")


BRANCH = "b () => (float[2] r) { r = Neg(x) }"


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (f"y = If(c) <then_branch = {BRANCH}>", 'a graph as attribute "else_branch"'),
        (f"y, z = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}>", '2 outputs of "then_branch", found 1'),
        (
            f"y = If(c) <then_branch = {BRANCH}, else_branch = e () => (r) {{ r = IsNaN(x) }}>",
            "f32 each time, found bool",
        ),
        (f"y = If(c) <then_branch = {BRANCH}, else_branch = e () => (r) {{ r = Neg(y) }}>", "no cycle"),
        (f"y = If(c) <then_branch = {BRANCH}, else_branch = e () => (r) {{ r = Neg(no) }}>", 'define "no"'),
        (f"y = If(c) <then_branch = {BRANCH}, else_branch = e () => (r) {{ r = Odd(x) }}>", 'Odd .* at "r"'),
        ('y = Loop("", c, x) <body = b (i, go) => (on, w) { on = Not(go)  w = Neg(x) }>', "3 inputs, found 2"),
        ('y = Loop("", c, x) <body = b (i, go, v) => (on, w) { on = Neg(v)  w = Neg(v) }>', "the body's condition"),
        ('y = Loop("", "", x) <body = b (i, go, v) => (go, v) { }>', "a loop that can end"),
        ("y = Scan(x) <num_scan_inputs = 2, body = b (v) => (v) { }>", "num_scan_inputs"),
        ("y = Scan(c) <num_scan_inputs = 1, body = b (v) => (v) { }>", "an axis of a tensor of 0 dimensions"),
    ],
)
def test_bad_control_flow(node, message):
    refused(parse(f"g (bool c, float[2] x) => (y) {{ {node} }}"), message)
