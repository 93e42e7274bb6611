"""The emulator on what LLVM's NVPTX back end makes of each operation, in every type, against NumPy."""

import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from ptx_tools import Unwritten, compile_to_ptx, run_ptx

COUNT = 1024
FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
DTYPES = FLOATS | INTEGERS
ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[("llc-19", "sm_80"), ("llc-19", "sm_90"), ("llc-22", "sm_90")], ids="-".join)
def back_end(request):
    return request.param


def kernel_text(element, width, cases):
    """A case is the type of its result, and lines that compute %r from %a, %b and %c. T is the type of those, V(x) a
    vector of x that is as long, and K(n) the constant n."""

    def vector(name):
        return f"<{width} x {name}>" if width > 1 else name

    def constant(match):
        return f"splat ({element} {match[1]})" if width > 1 else match[1]

    outputs = "".join(f", ptr %out{i}" for i in range(len(cases)))
    lines = [f"define ptx_kernel void @k(ptr %in_a, ptr %in_b, ptr %in_c{outputs}) {{"]
    lines += ["%i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()"]
    for name in "abc":
        lines += [f"%at_{name} = getelementptr T, ptr %in_{name}, i32 %i", f"%{name} = load T, ptr %at_{name}"]
    for i, (result, code, _) in enumerate(cases):
        code += f"; %at = getelementptr V({result}), ptr %out{i}, i32 %i; store V({result}) %r, ptr %at"
        lines += re.sub(r"%(r|at|[u-z])\b", rf"%\g<1>_{i}", code).split("; ")
    text = re.sub(r"\bT\b", vector(element), "\n".join([*lines, "ret void", "}"]))
    return re.sub(r"K\((.*?)\)", constant, re.sub(r"V\((\w+)\)", lambda match: vector(match[1]), text))


def check(back_end, element, width, inputs, cases):
    program, architecture = back_end
    ptx = compile_to_ptx(
        program,
        ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={architecture}", "-mattr=+ptx80"],
        kernel_text(element, width, cases),
    )
    outputs = [Unwritten(COUNT, DTYPES[result]) for result, _, _ in cases]
    buffers, _ = run_ptx(ptx, *inputs, *outputs, threads=COUNT // width)
    for (result, code, expected), found in zip(cases, buffers[3:], strict=True):
        expected = np.asarray(expected).astype(DTYPES[result])
        bits = f"u{found.itemsize}"
        same = (found.view(bits) == expected.view(bits)) | (np.isnan(found) & np.isnan(expected))
        assert same.all(), (code, [(*(x[i] for x in inputs), found[i], expected[i]) for i in np.flatnonzero(~same)[:4]])


def operands(dtype, edges):
    """Every pair of edge values, then random bits, then ordinary numbers."""
    random = np.random.default_rng(1)
    values = random.integers(0, 256, (3, COUNT * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    values[:, -COUNT // 3 :] = (random.normal(0, 40, (3, COUNT))[:, -COUNT // 3 :]).astype(dtype)
    edges = np.array(edges).astype(dtype)
    values[:2, : len(edges) ** 2] = np.repeat(edges, len(edges)), np.tile(edges, len(edges))
    return values


def call(name, *arguments, result="T"):
    return f"%r = call {result} @llvm.{name}({', '.join(x if ' ' in x else f'T {x}' for x in arguments)})"


def selection(comparison):
    return f"%u = {comparison} T %a, %b; %r = select V(i1) %u, T %a, T %c"


def round_to(dtype, values):
    """Rounds exact values once, to nearest and to even, by scaling them so that NumPy's `rint` does it."""
    info = ml_dtypes.finfo(dtype)
    values = values.astype(np.longdouble)
    step = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.rint(np.ldexp(values, -step)), step).astype(np.float64).astype(dtype)


def fused(a, b, c, will_round_again):
    """If the result is to be rounded again, the first rounding is to odd, which makes it harmless."""
    if not np.isfinite([a, b, c]).all():
        return c if np.isfinite([a, b]).all() else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0 or abs(exact) >= 2**1024:
        return a * b + c
    nearest = np.float64(exact)
    if will_round_again and exact != nearest and nearest.view(np.int64) % 2 == 0:
        return np.nextafter(nearest, np.inf if exact > nearest else -np.inf)
    return nearest


def integer_cases(element, inputs):
    bits = int(element[1:])
    a, b, c = inputs.astype(object)
    ua, ub = a % 2**bits, b % 2**bits
    amount, least, greatest, wide = b % bits, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, f"V(i{2 * bits})"
    divisor = (b & ~3) | 2
    quotient = abs(a) // abs(divisor) * np.where((a < 0) == (divisor < 0), 1, -1)
    by_divisor, by_amount = (
        "%u = and T %b, K(-4); %v = or T %u, K(2); %r = {} T %a, %v",
        f"%u = and T %b, K({bits - 1}); %r = {{}} T %a, %u",
    )
    high = f"%u = {{0}} T %a to {wide}; %v = {{0}} T %b to {wide}; %w = mul {wide} %u, %v; "
    high += f"%x = {{1}}; %y = lshr {wide} %w, %x; %r = trunc {wide} %y to T"
    half_width = f"zext T K({bits}) to {wide}"

    def each(function):
        return np.frompyfunc(function, 1, 1)(ua)

    cases = {
        "%r = sub T %a, %b": a - b,
        "%u = mul T %a, %b; %r = add T %u, %c": a * b + c,
        "%r = add T %a, %c": a + c,
        "%u = xor T %a, K(-1); %v = and T %u, %b; %r = or T %v, %c": ~a & b | c,
        high.format("sext", half_width): a * b >> bits,
        high.format("zext", half_width): ua * ub >> bits,
        by_divisor.format("sdiv"): quotient,
        by_divisor.format("srem"): a - quotient * divisor,
        by_divisor.format("udiv"): ua // (divisor % 2**bits),
        by_divisor.format("urem"): ua % (divisor % 2**bits),
        "%r = udiv T %a, K(7)": ua // 7,
        "%r = sdiv T %a, K(7)": abs(a) // 7 * np.where(a < 0, -1, 1),
        by_amount.format("shl"): a << amount,
        by_amount.format("ashr"): a >> amount,
        by_amount.format("lshr"): ua >> amount,
        "%u = lshr T %a, K(2); %r = and T %u, K(7)": a >> 2 & 7,
        "%u = shl T %a, K(2); %r = ashr T %u, K(5)": ((a << 2) - least) % 2**bits + least >> 5,
        call("fshl", "%a", "%c", "%b"): ((ua << bits | c % 2**bits) << amount) >> bits,
        call("fshr", "%a", "%a", "%b"): (ua << bits | ua) >> amount,
        call("smin", "%a", "%b"): np.minimum(a, b),
        call("smax", "%a", "%b"): np.maximum(a, b),
        "%u = call T @llvm.smin(T %a, T %b); " + call("smax", "%u", "K(0)"): np.maximum(np.minimum(a, b), 0),
        call("umin", "%a", "%b"): np.minimum(ua, ub),
        call("umax", "%a", "%b"): np.maximum(ua, ub),
        call("abs", "%a", "i1 0"): abs(a),
        call("sadd.sat", "%a", "%b"): np.clip(a + b, least, greatest),
        call("usub.sat", "%a", "%b"): np.maximum(ua - ub, 0),
        call("ctpop", "%a"): each(lambda x: f"{x:b}".count("1")),
        call("ctlz", "%a", "i1 0"): each(lambda x: bits - x.bit_length()),
        call("cttz", "%a", "i1 0"): each(lambda x: (x & -x).bit_length() - 1 if x else bits),
        call("bitreverse", "%a"): each(lambda x: int(f"{x:0{bits}b}"[::-1], 2)),
        selection("icmp ne"): np.where(a != b, a, c),
        "%u = icmp eq T %a, %b; %v = trunc T %c to V(i1); %w = xor V(i1) %u, %v; %r = sext V(i1) %w to T": -(
            (a == b) ^ (c & 1)
        ),
    }
    if bits > 8:
        cases[call("bswap", "%a")] = inputs[0].byteswap().astype(object)
    for name, order in ORDERS.items():
        cases[selection(f"icmp s{name}")] = np.where(order(a, b), a, c)
        cases[selection(f"icmp u{name}")] = np.where(order(ua, ub), a, c)
    cases = [(element, code, (expected % 2**bits).astype(np.uint64)) for code, expected in cases.items()]
    signed, unsigned = inputs[0], ua.astype(np.uint64)
    for other in INTEGERS.keys() - {element}:
        kinds = [("sext", signed), ("zext", unsigned)] if int(other[1:]) > bits else [("trunc", signed)]
        cases += [(other, f"%r = {kind} T %a to V({other})", value) for kind, value in kinds]
    # Before sm_90 LLVM goes to bfloat through float, which rounds a wide integer twice.
    for other in FLOATS.keys() - ({"bfloat"} if bits > 16 else set()):
        for kind, value in [("sitofp", signed), ("uitofp", unsigned)]:
            cases.append((other, f"%r = {kind} T %a to V({other})", round_to(FLOATS[other], value)))
    return cases


@pytest.mark.parametrize(("element", "width"), [("i8", 1), ("i8", 4), ("i16", 1), ("i16", 2), ("i32", 4), ("i64", 1)])
def test_integers(back_end, element, width):
    info = np.iinfo(INTEGERS[element])
    inputs = operands(INTEGERS[element], [0, 1, -1, 2, 7, -8, info.bits - 1, info.min, info.min + 1, info.max])
    check(back_end, element, width, inputs, integer_cases(element, inputs))


def float_cases(element, inputs):
    dtype = FLOATS[element]
    a, b, c = inputs.astype(np.float64)
    is_unordered, both_zero = np.isnan(a + 0 * np.sign(b)), (a == 0) & (b == 0)
    lesser_zero, greater_zero = -(-a - b), a + b
    cases = {
        "%r = fadd T %a, %b": a + b,
        "%r = fsub T %a, %b": a - b,
        "%r = fmul T %a, %b": a * b,
        "%r = fdiv T %a, %b": a / b,
        "%r = fneg T %a": -a,
        call("sqrt", "%a"): np.sqrt(a),
        call("fma", "%a", "%b", "%c"): np.array(
            [fused(*terms, element != "double") for terms in zip(a, b, c, strict=True)]
        ),
        call("fabs", "%a"): abs(a),
        call("copysign", "%a", "%c"): np.copysign(a, c),
        call("floor", "%a"): np.floor(a),
        call("ceil", "%a"): np.ceil(a),
        call("trunc", "%a"): np.trunc(a),
        call("roundeven", "%a"): np.rint(a),
        selection("fcmp uno"): np.where(is_unordered, a, c),
        selection("fcmp ord"): np.where(is_unordered, c, a),
    }
    if element != "double":
        cases[call("minimum", "%a", "%b")] = np.where(both_zero, lesser_zero, np.minimum(a, b))
        cases[call("maximum", "%a", "%b")] = np.where(both_zero, greater_zero, np.maximum(a, b))
    cases[call("minnum", "%a", "%b")] = np.where(
        both_zero, lesser_zero, np.where(np.isnan(a), b, np.where(b < a, b, a))
    )
    cases[call("maxnum", "%a", "%b")] = np.where(
        both_zero, greater_zero, np.where(np.isnan(a), b, np.where(b > a, b, a))
    )
    for name, order in (ORDERS | {"eq": np.equal, "ne": np.not_equal}).items():
        cases[selection(f"fcmp o{name}")] = np.where(order(a, b) & ~is_unordered, a, c)
        cases[selection(f"fcmp u{name}")] = np.where(order(a, b) | is_unordered, a, c)
    cases = [(element, code, round_to(dtype, expected)) for code, expected in cases.items()]
    for other, other_dtype in FLOATS.items():
        growth = np.dtype(other_dtype).itemsize - inputs.itemsize
        if growth:
            cases.append(
                (other, f"%r = {'fpext' if growth > 0 else 'fptrunc'} T %a to V({other})", round_to(other_dtype, a))
            )
    for other, other_dtype in INTEGERS.items():
        info = np.iinfo(other_dtype)
        for kind, least, greatest in [("fptosi", info.min, info.max), ("fptoui", 0, 2 * info.max + 1)]:
            expected = [
                0 if np.isnan(x) else min(max(int(np.clip(x, -1e30, 1e30)), least), greatest) % 2**64 for x in a
            ]
            cases.append((other, call(f"{kind}.sat", "%a", result=f"V({other})"), np.array(expected, np.uint64)))
    return cases


@pytest.mark.parametrize(
    ("element", "width"), [("half", 1), ("half", 2), ("bfloat", 1), ("bfloat", 2), ("float", 4), ("double", 1)]
)
def test_floats(back_end, element, width):
    info = ml_dtypes.finfo(FLOATS[element])
    edges = [0.5, 1, 2.5, 0, np.inf, info.max, info.tiny, info.smallest_subnormal]
    inputs = operands(FLOATS[element], [*map(float, edges), *(-float(x) for x in edges), np.nan])
    check(back_end, element, width, inputs, float_cases(element, inputs))


SWITCH = """
@table = internal addrspace(4) constant [4 x i16] [i16 -5, i16 300, i16 0, i16 9]
define ptx_kernel void @k(ptr %out) {
  %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %low = and i32 %i, 7
  %stack = alloca [8 x i32]
  %slot = getelementptr i32, ptr %stack, i32 %low
  store volatile i32 %i, ptr %slot
  switch i32 %low, label %other [i32 4, label %four  i32 5, label %five  i32 6, label %six  i32 7, label %seven]
four:
  %squared = mul i32 %i, %i
  br label %end
five:
  %kept = load volatile i32, ptr %slot
  br label %end
six:
  %doubled = call i32 asm "{ .reg .b32 t; add.s32 t, $1, $1; mov.b32 $0, t; }", "=r,r"(i32 %i)
  br label %end
seven:
  br label %end
other:
  %at = getelementptr i16, ptr addrspace(4) @table, i32 %low
  %narrow = load i16, ptr addrspace(4) %at
  %entry = sext i16 %narrow to i32
  br label %end
end:
  %value = phi i32 [%squared, %four], [%kept, %five], [%doubled, %six], [-1, %seven], [%entry, %other]
  %swapped = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %value, i32 1, i32 31)
  %to = getelementptr i32, ptr %out, i32 %i
  store i32 %swapped, ptr %to
  ret void
}
"""


def test_lanes_meet_again_after_a_switch(back_end):
    ptx = compile_to_ptx(back_end[0], ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={back_end[1]}"], SWITCH)
    (found,), counters = run_ptx(ptx, Unwritten(32, np.int32))
    assert list(found) == [[-5, 300, 0, 9, i * i, i, 2 * i, -1][i % 8] for i in np.arange(32) ^ 1]
    assert counters["global_accesses"] == 1
