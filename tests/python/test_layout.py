"""tegula.layout: that each call reaches the right function. The algebra itself is tested in C."""

import inspect
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tegula import layout
from tegula.errors import InvalidArgument
from tegula.layout import LinearLayout

L = LinearLayout.parse
W = LinearLayout.from_bases([("i", [[0, 1], [0, 2], [1, 1], [2, 2]])], ["r", "c"], [4, 4], False)
TRITON = os.environ.get("TEGULA_TRITON_PYTHON")


def test_takes_the_calls_of_tritons_binding():
    assert W.apply({"i": 6}) == W.apply(inputs={"i": 22}) == {"r": 1, "c": 3}
    assert (W.bases, W.out_dims) == ([("i", [[0, 1], [0, 2], [1, 1], [2, 2]])], [("r", 4), ("c", 4)])
    assert (W.get_in_dim_names(), W.get_out_dim_names(), W.num_in_dims, W.num_out_dims) == (["i"], ["r", "c"], 1, 2)
    assert W.get_matrix_view() == [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    product = LinearLayout()
    product *= LinearLayout.identity_1d(size=4, inDim="i", outDim="o") * LinearLayout.zeros_1d(2, "i", "o")
    assert product == LinearLayout.from_bases(bases=[("i", [[1], [2], [0]])], out_dim_names=["o"]) != W
    assert (product.is_surjective(), product.is_injective(), product.is_invertible()) == (True, False, False)
    assert LinearLayout.strided_1d(4, 2, "i", "o") == L("i:[2,4] -> o:8")
    assert W.compose(W.invert()) == W.invert_and_compose(W) == LinearLayout.identity_1d(16, "i", "i")
    assert product.pseudoinvert() == L("o:[1,2] -> i:8")


def test_prints_as_triton_does():
    assert str(LinearLayout()) == "\n(empty layout)"
    assert repr(L("i:[(0,1),(1,1)] j:[] -> r c")) == (
        "\n - i=1 -> (0, 1)\n   i=2 -> (1, 1)\n - j is a size 1 dimension\nwhere out dims are: [r (size 2), c (size 2)]"
    )
    threads = L("register:[(0,1)] lane:[(0,0)] warp:[(1,0)]")
    assert threads.get_distributed_view(False) == "[[T0:0|T1:0, T0:1|T1:1]\n[ T2:0|T3:0, T2:1|T3:1]]\n"
    assert (
        threads.get_distributed_view(True) == "Warp0:\n(0,0), (0,0)\n(0,1), (0,1)\nWarp1:\n(1,0), (1,0)\n(1,1), (1,1)\n"
    )
    assert L("offset:[(0,1),(1,1)]").get_shared_view(False) == "[[(0:0),(0:1)]\n[ (1:1),(1:0)]]\n"
    assert L("offset:[1]").get_shared_view(True) == "Block: 0:\nOffset: 0 -> (0)\nOffset: 1 -> (1)\n"
    assert L("offset:[1] block:[0]").get_shared_view(False) == "[[(0),(1)]\n[ (0),(1)]]\n"


def test_a_layout_is_a_value():
    assert {W: 1}[pickle.loads(pickle.dumps(W))] == 1
    assert L(W.notation) == W


def test_the_rest_of_the_algebra():
    assert L("i:[1,2,8,4]").divide_left(L("i:[1,2]")) == L("i:[2,1,4]").divide_right(L("i:[1]")) == L("i:[2,1]")
    assert L("i:[1,2,5]").divide_left(L("i:[1,2]")) is None
    square = L("a:[(2,0),(1,0)] b:[(0,1)] -> a b")
    assert square.is_trivial_over(["b"]) and square.quotient(["b"]) == L("a:[2,1] -> a")
    assert square.quotient(["a"]) is None
    assert square.transpose_ins(["b", "a"]).transpose_outs(["b", "a"]) == L("b:[(1,0)] a:[(0,2),(0,1)] -> b a")
    assert square.flatten_ins().flatten_outs() == L("a:[2,1,4] -> a")
    assert W.reshape_ins({"a": 2, "b": 8}).reshape_outs([("o", 16)]) == L("a:[4] b:[8,5,10] -> o")
    assert W.sublayout(["i"], ["r"]).concat_outs(W.sublayout(["i"], ["c"])) == W
    assert L("i:[1]").concat_ins(L("j:[1]")).in_dims == [("i", 2), ("j", 2)]
    assert square.sublayout_is_zero(["a"], ["b"]) and not square.sublayout_is_zero(["a"], ["a"])
    assert L("i:[1,0,2,3]").get_free_variable_masks() == {"i": 0b1010}
    assert L("r:[1,2,8] l:[4]").get_num_consecutive_in_out() == 4
    assert L("i:[1,0,2,4]").remove_zero_bases("i").select_bases("i", [2, 0, 1]) == L("i:[4,1,2]")
    assert layout.select_values(range(8), [2, 0, 1]) == [0, 4, 1, 5, 2, 6, 3, 7]


def test_utilities():
    swap = L("a:[2,1] -> a")
    assert layout.square_sublayout_is_permutation(swap, ["a"]) and not layout.square_sublayout_is_identity(swap, ["a"])
    tile = L("register:[1,8] lane:[2,4]")
    assert layout.ensure_layout_not_larger_than(tile, {"dim0": 4}) == L("register:[1,0] lane:[2,0]")
    assert layout.ensure_layout_not_larger_than(tile, {"dim0": 4}, False) == L("register:[1] lane:[2,0]")
    assert layout.ensure_layout_not_smaller_than(tile, {"dim0": 32}) == L("register:[1,8,16] lane:[2,4]")
    assert layout.standard_out_dim_names(2) == ["dim0", "dim1"]
    assert layout.standard_out_dim_pairs([4, 8]) == [("dim0", 4), ("dim1", 8)]
    assert layout.supremum(["a", "b"], ["c", "a"]) == ["c", "a", "b"]
    matrix = layout.identity_standard_nd("i", [2, 4], [1, 0])
    assert layout.reshape_layout(matrix, [8]) == L("i:[1,2,4]")
    assert layout.transpose_linear_layout(matrix, [1, 0]) == L("i:[(1,0),(2,0),(0,1)]")


def test_encodings():
    blocked = layout.blocked([16, 16], [1, 4], [4, 8], [2, 1], [1, 0])
    assert layout.sliced(blocked, 1) == L("register:[8] lane:[0,0,0,1,2] warp:[4]")
    assert layout.mma_operand([16, 16], [1, 1], 0, 2).bases[0] == ("register", [[0, 1], [8, 0], [0, 8]])
    assert layout.mma_accumulator([64, 32], [4, 1], 3, 32) == layout.mma_operand([64, 32], [4, 1], 0, 2, version=3)
    assert layout.reshape_layout(layout.swizzled_shared([4, 8], 2, 1, 4, [1, 0]), [32]) == L("offset:[1,2,4,10,20]")
    assert layout.mma_shared([8, 64], 128, 16) == layout.swizzled_shared([8, 64], 8, 1, 8, [1, 0])
    assert layout.over_blocks(L("lane:[1]"), [4], [2], [0]) == L("lane:[1] block:[2,0]")


def test_plans():
    source = L("register:[1,2] lane:[4,8,16,32,64] warp:[128]")
    plan = layout.plan_conversion(source, L("register:[2,1] lane:[4,8,16,32,64] warp:[128]"), 32)
    assert plan == ("registers", L("register:[2,1] -> register"), None, None)
    shuffles = layout.plan_conversion(source, L("register:[1,4] lane:[2,8,16,32,64] warp:[128]"), 32).shuffles
    assert (shuffles.shuffle_count, shuffles.select_count, shuffles.send.swaps) == (2, 6, [(1, 2)])
    swizzle = layout.plan_conversion(source, source, 32, use_shared=True, vector_bits=64, buffer_bytes=1024).swizzle
    assert (swizzle.buffer_bytes, swizzle.load.width, swizzle.load.instruction_count) == (1024, 2, 2)
    operand, shared = layout.mma_operand([16, 64], [1, 1], 1, 2), layout.mma_shared([16, 64], 128, 16)
    assert layout.plan_access(operand, shared, 16, matrices=True).kind == "matrix_transposed"
    rows = layout.blocked([32, 32], [1, 1], [32, 1], [1, 1], [0, 1])
    assert layout.bank_conflicts(rows, layout.swizzled_shared([32, 32], 1, 1, 1, [1, 0]), 32) == 7


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: LinearLayout.from_bases([("i", [[1], [4]])], ["o"]), "surjective"),
        (lambda: LinearLayout.from_bases([("i", [[1, 0]])], ["o"]), "bases of 1 values"),
        (lambda: LinearLayout.from_bases([("i", [[1]])], ["o"], [0]), "found size 0"),
        (lambda: LinearLayout.from_bases([("i", [[1]])], ["o"], None, False), "must be provided"),
        (lambda: LinearLayout.identity_1d(1 << 70, "i", "o"), "63 bits"),
        (lambda: W.apply({}), 'input "i"'),
        (lambda: W.apply({"i": 0, "j": 0}), "found 2"),
        (lambda: W * W.transpose_outs(["c", "r"]), "conflicting orders"),
        (lambda: layout.supremum(["a", "b"], ["b", "a"]), "conflicting orders"),
        (lambda: layout.square_sublayout_is_identity(W, ["i"]), 'no output "i"'),
        (lambda: layout.blocked([4, 4], [1], [32], [1], [0]), "one for each axis"),
        (lambda: W.get_shared_view(False), "offset and block"),
        (lambda: LinearLayout.identity_1d(1 << 40, "offset", "dim0").get_shared_view(True), r"2\^20"),
    ],
)
def test_bad_input_raises(call, words):
    with pytest.raises(InvalidArgument, match=words):
        call()


def test_no_arguments_end_the_process():
    """Calls everything with random arguments, of which some are earlier results."""
    draw = random.Random(0)
    names = ["register", "lane", "offset", "block", "dim0", "dim1", "", "a\0", "\ud800"]
    numbers = [-(2**63), -1, 0, 0, 1, 1, 1, 2, 2, 3, 4, 8, 16, 32, 2**31, 2**61, 2**62, 2**64]
    layouts = [W, LinearLayout(), layout.mma_accumulator([16, 16], [1, 1]), layout.mma_shared([16, 16], 32, 16)]
    kinds = [
        lambda: draw.choice(layouts),
        lambda: draw.choice(numbers),
        lambda: draw.choice(names),
        lambda: draw.choices(numbers, k=draw.choice([0, 1, 2, 2, 2, 17])),
        lambda: draw.sample([0, 1], 2),
        lambda: draw.choices(names, k=draw.randrange(3)),
        lambda: {name: draw.choice(numbers) for name in draw.sample(names[:6], draw.randrange(3))},
        lambda: [(name, [[draw.choice(numbers)]] * draw.choice([0, 2, 40])) for name in draw.choices(names, k=2)],
    ]
    functions = [f for owner in (layout, LinearLayout) for n, f in inspect.getmembers(owner, inspect.isroutine)]
    functions = [f for f in functions if not f.__name__.startswith("__")] + [LinearLayout.__mul__]
    signatures, results = [], 0
    for _ in range(150_000):
        is_known = signatures and draw.random() < 0.3
        function, chosen = (
            draw.choice(signatures) if is_known else (draw.choice(functions), draw.choices(kinds, k=draw.randint(1, 5)))
        )
        try:
            result = function(*(kind() for kind in chosen))
        except ValueError:
            result = None
        except (TypeError, OverflowError):
            continue
        signatures += [] if is_known else [(function, chosen)]
        if isinstance(result, LinearLayout):
            layouts.append(result)
            results += 1
    assert results > 1000


@pytest.mark.skipif(not TRITON, reason="TEGULA_TRITON_PYTHON does not name a Python that has Triton 3.6.0")
def test_agrees_with_triton():
    command = [sys.executable, "-m", "bench.layouts", TRITON]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[:5000] + result.stderr
