"""Sequences and optionals, as lists at compile time and packed at run time."""

import numpy as np
import pytest

from graph_texts import agree, fails, feed, open_model, parse, refused
from graphs import floats

RAGGED = [floats(2, 3), floats(0, 3), floats(1, 3), floats(4, 3)]


def test_positions_from_data():
    model = parse("""g (seq(float[?, ?]) s, float[n, 2] x, int64 i)
      => (float[?, ?] at, seq(float[?, ?]) more, seq(float[?, ?]) less, seq(float[?, ?]) both, int64 n) {
      at = SequenceAt(s, i)  more = SequenceInsert(s, x, i)  less = SequenceErase(s, i)
      shorter = SequenceErase(s)  both = SequenceInsert(shorter, x)  n = SequenceLength(more) }""")
    agree(model, *[(RAGGED, floats(i % 3, 2), i) for i in range(-4, 4)], (RAGGED[:1], floats(1, 2), 0))
    for position in (4, -5, 1 << 62):
        fails(model, (RAGGED, floats(1, 2), position), "a position within a sequence")
    fails(model, ([], floats(1, 2), 0), "expected a")


def test_lists_keep_their_own_tensors_and_ranks():
    model = parse("""g (float[n] x, float[2, n] y, int64 i) => (seq(float) a, seq(float) b, seq(float) c, float[n] d, e)
      <int64 zero = {0}> {
      s = SequenceConstruct(x, y)  z = Neg(x)  a = SequenceInsert(s, x)  b = SequenceInsert(s, z)
      t = SequenceInsert(b, y, zero)  c = SequenceErase(t, i)  u = SequenceErase(t, zero)  d = SequenceAt(u, zero)
      v = SequenceConstruct(x, z)  e = SequenceAt(v, i) }""")

    def expected(_, feeds):
        x, y, i = feeds.values()
        return [[x, y, x], [x, y, -x], [t for k, t in enumerate([y, x, y, -x]) if k != i % 4], x, [x, -x][i]]

    agree(model, (floats(3), floats(2, 3), 1), (floats(0), floats(2, 0), -1), oracle=expected)


def test_a_tensor_that_is_known_to_have_fewer_dimensions_fails_the_run():
    model = parse("""g (float[n] x, float[2, 2, n] y, int64 i) => (z) {
      s = SequenceConstruct(x, x, y)  t = SequenceInsert(s, x, i)
      u = SequenceMap(t) <body = b (p) => (q) { q = Neg(p) }>  z = SequenceAt(u, i) }""")
    fails(model, (floats(3), floats(2, 2, 3), 1), "found one of fewer")


@pytest.mark.parametrize("shape", ["2, 6, 3", "a, b, 3"])
@pytest.mark.parametrize("split", ["(x)", "<keepdims = 0>(x)", "(x, four)", "(x, chunk)", "(x, fixed)", "(x, parts)"])
def test_split_and_concatenate(shape, split):
    call = split.replace("<", "<axis = 1, ") if "<" in split else f"<axis = -2>{split}"
    model = parse(f"""g (float[{shape}] x, int64 chunk, int64[k] parts, int64 i) => (seq(float) s, one, whole)
      <int64 four = {{4}}, int64[3] fixed = {{1, 0, 5}}> {{
      s = SplitToSequence{call}  one = SequenceAt(s, i)
      whole = ConcatFromSequence<axis = 1, new_axis = {int("keepdims" in split)}>(s) }}""")

    def expected(_, feeds):
        x, chunk, parts, i = feeds.values()
        step = 4 if "four" in split else int(chunk) if "chunk" in split else 1
        cuts = [1, 1] if "fixed" in split else np.cumsum(parts)[:-1] if "parts" in split else range(step, 6, step)
        pieces = [piece[:, 0] if "keepdims" in split else piece for piece in np.split(x, cuts, 1)]
        return [pieces, pieces[i], x]

    x = floats(2, 6, 3)
    agree(model, (x, 5, np.array([0, 2, 0, 4, 0]), 1), (x, 9, np.array([6]), -1), oracle=expected)


def test_bad_splits_and_concatenations():
    model = parse("g (float[n] x, int64[k] parts) => (seq(float[?]) s) { s = SplitToSequence(x, parts) }")
    fails(model, (floats(3), np.array([1, 1])), "lengths that add up to the extent")
    fails(model, (floats(3), np.array([4, -1])), "lengths from 0 to the extent")
    model = parse("g (seq(float[?, ?]) s) => (float[?, ?] y) { y = ConcatFromSequence<axis = 0>(s) }")
    agree(model, (RAGGED,))
    fails(model, ([floats(2, 2), floats(2, 3)],), "agree in dimension 1")
    fails(model, ([],), "found an empty one")
    model = parse("g (seq(float[?, ?]) s) => (float[?, ?, ?] y) { y = ConcatFromSequence<axis = 0, new_axis = 1>(s) }")
    fails(model, ([floats(1, 3), floats(0, 3)],), "expected")


@pytest.mark.parametrize("limit", ["m", "k"])
def test_loop_appends_and_reads_back(limit):
    model = parse(f"""g (int64 m, float[n] x) => (seq(float[?]) ragged, float[?, n] stack, float[?] joined)
      <int64 k = {{3}}, int64 zero = {{0}}, int64 last = {{-1}}> {{
      none = SequenceEmpty()
      ragged, even = Loop({limit}, "", none, none) <body = b (int64 i, bool go, seq(float[?]) s, seq(float[n]) t)
                                                         => (bool on, seq(float[?]) s2, seq(float[n]) t2) {{
        on = Identity(go)  first = Equal(i, zero)
        next = If(first) <then_branch = t () => (float[?] a) {{ a = Identity(x) }},
                          else_branch = e () => (float[?] b) {{ p = SequenceAt(s, last)  b = Concat<axis = 0>(p, x) }}>
        s2 = SequenceInsert(s, next)  f = Cast<to = 1>(i)  y = Add(x, f)  t2 = SequenceInsert(t, y) }}>
      stack = ConcatFromSequence<axis = 0, new_axis = 1>(even)  joined = ConcatFromSequence<axis = 0>(ragged) }}""")
    agree(model, (1, floats(2)), (11, floats(3)))


def test_appending_in_a_loop_copies_nothing():
    """A copy on each trip would move terabytes."""
    model = parse("""g (int64 m, float[8] x) => (y) <int64 last = {-1}> { first = SequenceConstruct(x)
      s = Loop(m, "", first) <body = b (i, go, t) => (go, u) {
        p = SequenceAt(t, last)  q = Neg(p)  u = SequenceInsert(t, q) }>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(s) }""")
    x, pairs = floats(8), 300_000
    (found,) = open_model(model, "cpu").run(None, feed(model, (2 * pairs - 1, x)))
    np.testing.assert_array_equal(found, np.tile([x, -x], (pairs, 1)))


def test_sequence_map():
    model = parse("""g (seq(float[?, 3]) s, seq(float[?, 3]) t, float[3] x) => (seq(float[?, 3]) u, seq(int64[2]) v) {
      u, v = SequenceMap(s, x, t) <body = b (float[?, 3] p, float[3] q, float[?, 3] r) => (float[?, 3] y, int64[2] z) {
        m = Mul(p, q)  y = Concat<axis = 0>(m, r)  z = Shape(y) }> }""")
    agree(model, (RAGGED, RAGGED[::-1], floats(3)))
    agree(model, ([], [], floats(3)), oracle=lambda *_: [[], []])
    fails(model, (RAGGED, RAGGED[:1], floats(3)), "the length of each sequence")


def test_sequence_map_over_tensors_of_undeclared_rank():
    model = parse("g (seq(float[]) s) => (t) { t = SequenceMap(s) <body = b (p) => (y) { y = MatMul(p, p) }> }")
    agree(model, ([],), ([floats(2, 2), floats(3, 3)],), oracle=lambda _, feeds: [[p @ p for p in feeds["s"]]])


def test_optionals():
    model = parse("""g (optional(float[n, 2]) o, optional(seq(float[?, 3])) s, float[1, 2] x)
                       => (float[?, 2] y, optional(float[1, 2]) p, optional(seq(float[?, 3])) t, bool h) {
      has = OptionalHasElement(o)  h = OptionalHasElement(s)  t = Identity(s)
      y, p = If(has) <then_branch = a () => (v, w) { e = OptionalGetElement(o)  v = Add(e, x)  w = Optional(x) },
                      else_branch = b () => (v, w) { v = Neg(x)  w = Optional<type = float[1, 2]>() }> }""")

    def expected(_, feeds):
        o, s, x = feeds.values()
        return [-x if o is None else o + x, None if o is None else x, s, np.array(s is not None)]

    x = floats(1, 2)
    agree(model, (floats(3, 2), None, x), (None, RAGGED, x), (floats(0, 2), [], x), oracle=expected)
    fails(parse("g (optional(float[2]) o) => (y) { y = OptionalGetElement(o) }"), (None,), "found an empty one")


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Neg(s)", "a tensor as input 0, found a sequence"),
        ("y = SequenceAt(x, i)", "a sequence as input 0, found a tensor"),
        ("y = SequenceAt(s, i)", "a position within a sequence of 1 tensors, found 1"),
        ("y = SequenceInsert(s, i)", "the tensor, like the sequence,"),
        ("y = SequenceInsert(s, s)", "a tensor as input 1, found a sequence"),
        ("y = SplitToSequence(i)", "an axis"),
        ("y = Optional()", 'a type as attribute "type"'),
    ],
)
def test_bad_sequences(node, message):
    refused(parse(f"g (float[2] x) => (y) <int64 i = {{1}}> {{ s = SequenceConstruct(x)  {node} }}"), message)
