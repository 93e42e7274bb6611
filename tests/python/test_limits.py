"""What passes the limits of docs/limits.md is refused at once, within the `cli` fixture's 2 GiB."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from conftest import SANITIZED
from graph_texts import parse
from graphs import Graph, Weight, check, single
from small_models import copy


def field(number, payload):
    """One field of a protobuf message, which may be appended to another."""
    wrapped = onnx.TensorProto(raw_data=payload).SerializeToString()
    return bytes([number << 3 | 2]) + wrapped[1:]


def with_graph_fields(fields):
    return copy([1]).SerializeToString() + field(7, fields)


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return with_graph_fields(graph)


def sparse_constants(count, extent):
    graph = Graph()
    parts = map(numpy_helper.from_array, (np.float32([1]), np.int64([0])))
    tensor = helper.make_sparse_tensor(*parts, [extent])
    graph.add("Sum", *(graph.add("Constant", sparse_value=tensor) for _ in range(count)))
    return graph.model().SerializeToString()


def main(body="", argument="tensor<f32>"):
    return f"func.func @main(%x: {argument}) -> {argument} {{\n{body}\nreturn %x : {argument}\n}}\n"


def doubling_calls(depth):
    calls = [f"func.func private @f{i + 1}() {{\ncall @f{i}() : () -> ()\ncall @f{i}() : () -> ()\nreturn\n}}\n" for i in range(depth)]  # fmt: skip  # noqa: E501
    return "func.func private @f0() { return }\n" + "".join(calls) + main(f"call @f{depth}() : () -> ()")


def nested_loops(depth):
    """Each is short and changes a size, and so is unrolled."""
    body = "y0 = Concat<axis = 0>(a1, x)"
    for i in range(1, depth + 1):
        graph = f"b{i} (int64 i{i}, bool c{i}, float[] a{i}) => (bool c{i}, float[] y{i - 1}) {{ {body} }}"
        body = f"y{i} = Loop<body = {graph}>(n, , {f'a{i + 1}' if i < depth else 'x'})"
    return parse(
        f"g (float[4] x) => (float[] y{depth}) {{ n = Constant<value_int = 8>()  {body} }}"
    ).SerializeToString()


def nested_conditions(depth):
    body = "%r0 = stablehlo.not %x : tensor<i1>"
    for i in range(1, depth + 1):
        body = f"""%r{i} = stablehlo.while(%a{i} = %x) : tensor<i1> cond {{ {body}
            stablehlo.return %r{i - 1} : tensor<i1> }} do {{ stablehlo.return %a{i} : tensor<i1> }}"""
    return main(body, "tensor<i1>")


def padded_everywhere(rank):
    sizes, pads = ", ".join(f"n{i}" for i in range(rank)), [1] * 2 * rank
    body = f"pads = Constant<value_ints = {pads}>()  y = Pad(x, pads)"
    return parse(f"g (float[{sizes}] x) => (float[] y) {{ {body} }}").SerializeToString()


SPARSE = "stablehlo.constant sparse<[[0]], 1.0> : tensor<100000000xf32>\n"
EXCESSES = {
    "onnx rank": (lambda: copy([1] * 17).SerializeToString(), "16 dimensions"),
    "onnx size": (lambda: copy([1 << 20, 1 << 21]).SerializeToString(), "1099511627776 elements"),
    "onnx terms": (lambda: padded_everywhere(16), "4096 terms"),
    "onnx nesting": (lambda: nested_graphs(2000), "64 deep"),
    "onnx nodes": (lambda: with_graph_fields(field(1, field(4, b"Neg")) * 500_000), "500000 nodes"),
    "onnx loops": (lambda: nested_loops(8), "loops that expand"),
    "onnx sparse": (lambda: sparse_constants(8, 100_000_000), "once dense"),
    "mlir rank": (lambda: main(argument=f"tensor<{'1x' * 17}f32>"), "16"),
    "mlir size": (lambda: main(argument="tensor<1048576x2097152xf32>"), "2^40 elements"),
    "mlir nesting": (lambda: "module {" * 100_000, "200 levels"),
    "mlir ops": (lambda: main('"a.b"() : () -> ()\n' * 500_000), "500000 ops"),
    "mlir calls": (lambda: doubling_calls(60), "500000 ops"),
    "mlir loops": (lambda: nested_conditions(40), "500000 ops"),
    "mlir sparse": (lambda: main(SPARSE * 8), "once dense"),
}


@pytest.fixture
def briefly(cli):
    """Runs the command, which may take a second of processor time."""

    def seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def run(*arguments, **options):
        start = seconds()
        result = cli(*arguments, **options)
        assert SANITIZED or seconds() - start < 1
        return result

    return run


@pytest.mark.parametrize("name", EXCESSES)
def test_an_excess_is_refused_at_once(briefly, tmp_path, name):
    make, words = EXCESSES[name]
    contents = make()
    (tmp_path / "model").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    assert words in briefly("run", "model", status=1).stderr


def test_many_opsets_do_not_slow_each_node(briefly, tmp_path):
    nodes = with_graph_fields(field(1, field(4, b"Unknown")) * 30_000)
    (tmp_path / "model").write_bytes(nodes + field(8, field(1, b"other")) * 100_000)
    assert "1 unsupported in 30000 nodes" in briefly("run", "model", status=1).stderr


def with_table(side, ending):
    """A few bytes that describe a table of `side` squared floats."""
    return parse(f"""g (int64[1] i, float[1, 1] x) => (float[1] y) {{
        zero = Constant<value_float = 0.0>()  one = Constant<value_float = 1.0>()
        side = Constant<value_float = {side}.0>()  last = Constant<value_ints = [1]>()
        row = Range(zero, side, one)  column = Unsqueeze(row, last)
        sums = Add(row, column)  table = Sin(sums)
        {ending} }}""")


@pytest.mark.parametrize("target", ["cpu", "cuda-emulated"])
@pytest.mark.parametrize(
    "ending",
    ["y = ReduceMax(table)", "square = MatMul(table, table)  y = Gather(square, i)"],
    ids=["time", "memory"],
)
def test_a_small_file_cannot_make_compiling_costly(briefly, tmp_path, target, ending):
    onnx.save(with_table(1 << 19, ending), tmp_path / "model")
    # The lack of an input is only noticed once the model is open.
    assert '"i"' in briefly("run", "model", "--target", target, status=1).stderr


@pytest.mark.parametrize(
    ("step", "meaning", "count"),
    [
        ("t{i} = Identity(a{i})  a{next} = Mul(a{i}, t{i})", lambda a: a * a, 40),
        ("t{i} = Add(a{i}, three)  a{next} = Mul(a{i}, t{i})", lambda a: a * (a + 3), 40),
        ("t{i} = Mul(a{i}, more)  a{next} = Div(t{i}, less)", lambda a: a * 41 // 40, 300),
    ],
    ids=["degree", "terms", "depth"],
)
def test_long_arithmetic_on_a_size_is_not_multiplied_out(briefly, tmp_path, step, meaning, count):
    steps = "  ".join(step.format(i=i, next=i + 1) for i in range(count))
    constants = (
        "three = Constant<value_int = 3>()  more = Constant<value_int = 41>()  less = Constant<value_int = 40>()"
    )
    model = parse(f"g (float[n] x) => (int64[1] a{count}) {{ {constants}  a0 = Shape(x)  {steps} }}")
    onnx.save(model, tmp_path / "model")
    np.save(tmp_path / "x.npy", np.zeros(99, np.float32))
    assert "multiply" in briefly("compile", "model", "--emit", "ir").stdout
    briefly("run", "model", "--input", "x.npy", "--output-dir", ".")
    expected = np.int64([99])
    for _ in range(count):
        expected = meaning(expected)
    assert np.load(tmp_path / f"a{count}.npy") == expected


def test_the_tables_of_a_long_transform_are_not_listed(briefly, tmp_path):
    graph = Graph(17)
    graph.add("Sum", *(graph.add("DFT", np.zeros((1, 4, 1), np.float32), (1 << 26) - 5) for _ in range(2)))
    onnx.save(graph.model(), tmp_path / "model")
    briefly("compile", "model", "--emit", "ir", "-o", "out")


def test_calls_share_the_constants_of_their_function(briefly, tmp_path):
    """It has 16 MiB once dense."""
    body = onnx.load_from_string(sparse_constants(1, 1 << 22)).graph.node[:1]
    body.append(helper.make_node("Gather", [body[0].output[0], "i"], ["y"]))
    graph = Graph()
    calls = [graph.add("Pick", np.int64([i % 2]), domain="local") for i in range(150)]
    graph.add("Sum", *calls)
    model = graph.model()
    model.functions.append(helper.make_function("local", "Pick", ["i"], ["y"], body, model.opset_import))
    onnx.save(model, tmp_path / "model")
    np.savez(tmp_path / "inputs.npz", **graph.feeds)
    briefly("run", "model", "--input", "inputs.npz", "--output-dir", ".")
    assert np.load(tmp_path / f"{model.graph.output[0].name}.npy") == 75


def test_pim_refuses_a_costly_constant(briefly, tmp_path):
    model = with_table(1 << 19, "top = ReduceMax(table)  y = Mul(x, top)")
    del model.graph.input[0]
    onnx.save(model, tmp_path / "model")
    assert "too much memory or time" in briefly("compile", "model", "--target", "pim", "-o", "out", status=1).stderr


def test_what_the_budget_leaves_is_computed_by_runs(ir_after):
    """The branch that would take hours is not taken."""
    costly = with_table(1 << 19, "top = ReduceMax<keepdims = 0>(table)  y = Neg(top)").graph
    cheap = single("Neg", Weight(np.float32(2))).model().graph
    del costly.input[:]
    costly.output[0].ClearField("type")
    graph = single("If", np.array(False), then_branch=costly, else_branch=cheap)
    setup, _, body = ir_after(graph, "hoist-constants").partition("loop")
    assert "reduce" not in setup
    assert "reduce" in body
    check(graph, oracle=lambda *_: [np.float32(-2)])
