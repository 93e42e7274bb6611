"""Each way in which the emulator stops, beside a near miss that must run; what it counts; and what it refuses."""

import re

import numpy as np
import pytest

from ptx_tools import StoppedError, Unwritten, run_ptx

# `in` and `out` point at the buffers, `my_in`, `my_out` and `mine` at the thread's 16 bytes in them and in shared
# memory, and `next` and `far` at those of its neighbour and of its counterpart in the other warp.
PROLOGUE = """.version 8.0
.target sm_80
.address_size 64
.const .u32 table[2] = {7};
.visible .entry k(.param .u64 k_in, .param .u64 k_out) TUNING {
.reg .pred p, q, odd, first_warp; .reg .b16 h<2>; .reg .b32 r<8>, t, mine, next, far;
.reg .b64 d, in, out, my_in, my_out;
.shared .align 16 .b8 tile[1024]; .local .u32 stack[2];
ld.param.u64 in, [k_in]; ld.param.u64 out, [k_out]; mov.u32 t, %tid.x;
mad.wide.u32 my_in, t, 16, in; mad.wide.u32 my_out, t, 16, out;
mov.u32 mine, tile; mad.lo.u32 mine, t, 16, mine; xor.b32 next, mine, 16; xor.b32 far, mine, 512;
and.b32 r7, t, 1; setp.eq.u32 odd, r7, 1; setp.lt.u32 first_warp, t, 32;
"""
LINE = PROLOGUE.count("\n") + 1
INPUT = np.arange(256, dtype=np.int32).reshape(64, 4)

WRITE = "st.shared.v4.u32 [mine], {t, t, t, t};"
READY = f"{WRITE} bar.sync 0;"
COPY = "cp.async.cg.shared.global [mine], [my_in], 16;"
COMMIT = "cp.async.commit_group;"
TILES = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {r0, r1, r2, r3}, [mine];"
MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r0, r1}, {t, t}, {t}, {t, t};"


def kernel(body, tuning=""):
    return f"{PROLOGUE.replace('TUNING', tuning)}{body}\n}}\n"


def run(body, tuning="", threads=64, **options):
    buffers, counters = run_ptx(
        kernel(body, tuning), INPUT, Unwritten(INPUT.shape, np.int32), threads=threads, **options
    )
    return buffers[1], counters


# In each body, `<stops|runs>` is the difference between the fault and its near miss.
FAULTS = [
    (
        WRITE + "<|bar.warp.sync -1;> ld.shared.u32 r0, [next];",
        "thread 0: race: reads 4 bytes at shared address 0x10, which thread 1 wrote with no barrier",
    ),
    (
        READY + WRITE + "<bar.warp.sync -1|bar.sync 0>; ld.shared.u32 r0, [far];",
        "thread 32: race: writes 16 bytes .* thread 0 read",
    ),
    (
        WRITE + "<bar.warp.sync -1|bar.sync 0>; @!first_warp ld.shared.u32 r0, [far];",
        "thread 32: race: reads .* thread 0 wrote",
    ),
    (
        READY + "ld.shared.u32 r0, [next]; <shfl.sync.idx.b32 r1, t, 0, 31,|bar.warp.sync> -1;" + WRITE,
        "race: writes .* thread 1 read",
    ),
    (
        READY + "@first_warp ld.shared.u32 r0, [<tile|mine>]; setp.eq.u32 p, t, 0; @p" + " " + WRITE,
        "race: .* thread 0 and others read",
    ),
    ("st.shared.u32 [tile], <t|5>;", "thread 1: race: writes .* thread 0 wrote"),
    ("st.shared.<u16|u8> [mine], t; st.shared.u8 [next+1], 99;", "race: writes 1 bytes at shared address 0x11"),
    (WRITE + "<|bar.warp.sync -1;>" + TILES, "race: reads 16 bytes"),
    (READY + TILES + "<|bar.warp.sync -1;>" + WRITE, "race: writes 16 bytes"),
    (READY + "red.shared.add.u32 [tile], 1; <|bar.sync 0;> ld.shared.u32 r0, [tile];", "race: reads"),
    (COPY + COMMIT + "cp.async.wait_group <1|0>; ld.shared.u32 r0, [mine];", "copy by thread 0 has not been awaited"),
    (COPY + f"<|{COMMIT}> cp.async.wait_group 0; ld.shared.u32 r0, [mine];", "has not been awaited"),
    (COPY + COMMIT + f"<|{COMMIT}> cp.async.wait_group 1; ld.shared.u32 r0, [mine];", "has not been awaited"),
    (COPY + "<|cp.async.wait_all;> bar.sync 0; ld.shared.u32 r0, [far];", "copy by thread 32 has not been awaited"),
    (COPY + "bar.sync 0; cp.async.wait_all; <|bar.sync 0;> ld.shared.u32 r0, [next];", "race: reads .* thread 1 wrote"),
    (COPY + "<@odd|> cp.async.wait_all;" + WRITE, "thread 0: race: writes .* has not been awaited"),
    (COPY + "<|cp.async.wait_all;>" + COPY, "race: writes .* has not been awaited"),
    (READY + "ld.shared.u32 r0, [far]; <|bar.sync 0;>" + COPY, "race: "),
    ("st.global.u32 [out], <t|5>;", r"thread 1: race: writes 4 bytes at global address 0x\w+, which thread 0 wrote"),
    ("xor.b64 d, my_in, 512; ld.u32 r0, [d]; <|bar.sync 0;> st.u32 [my_in], t;", "race: reads"),
    ("st.global.u32 [my_out], t; ld.global<.nc|>.u32 r0, [my_out];", "non-coherent"),
    (
        "st.shared.u16 [mine], t; ld.shared.<u32|u16> r0, [mine];",
        "unwritten memory: reads 4 bytes at shared address 0x0$",
    ),
    (
        "@odd st.global.u32 [my_out], t; <|@odd> ld.global.u32 r0, [my_out];",
        "thread 0: unwritten memory: reads 4 bytes at global",
    ),
    ("st.global.u32 [my_out], t; cp.async.ca.shared.global [mine], [my_out], 8, <5|4>;", "unwritten memory"),
    ("add.u32 r1, <r0|t>, 1; st.global.u32 [my_out], r1;", "unwritten register: r1 "),
    ("@odd mov.u32 r0, 1; <|@odd> st.global.u32 [my_out], r0;", "thread 0: unwritten register: r0 "),
    ("@odd mov.u32 r0, 1; selp.b32 r1, <0, r0|r0, 0>, odd; st.global.u32 [my_out], r1;", "unwritten register: r1 "),
    ("<|mov.b16 h0, 1;> mov.b32 r0, {h0, h1}; st.global.u16 [my_out], r0;", "unwritten register: r0 "),
    ("@odd mov.pred q, 1; <or|and>.pred p, q, odd; @p bra end; end:", "thread 0: unwritten register: p "),
    ("<|mov.u64 d, in;> ld.global.u32 r0, [d];", "unwritten register: d "),
    (
        "st.local.u32 [stack], t; st.local.u32 [stack+4], r0; ld.local.u32 r1, [stack<+4|>]; st.u32 [my_out], r1;",
        "unwritten register",
    ),
    ("@odd shfl.sync.bfly.b32 r0, t, <1|2>, 31, 0xAAAAAAAA; @odd st.u32 [my_out], r0;", "unwritten register: r0 "),
    ("ld.global.v2.u32 {r0, r1}, [in+<4|8>];", "misaligned: accesses 8 bytes at global"),
    ("st.shared.u16 [mine+<1|2>], t;", "misaligned: accesses 2 bytes at shared address 0x1$"),
    (READY + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [tile+<8|16>];", "misaligned"),
    ("cp.async.cg.shared.global [mine], [in+8], 16, <4|0>;", "misaligned"),
    ("ld.global.u32 r0, [my_in+<16|12>];", "thread 63: out of range: .* offset 1024 in 1024 bytes"),
    ("ld.global.u8 r0, [my_in+<-1|0>];", "thread 0: out of range"),
    ("st.shared.u32 [mine+<16|12>], t;", "thread 63: out of range: accesses 4 bytes at shared address 0x400"),
    ("st.local.u32 [stack+<8|4>], t;", "out of range: .* local"),
    ("cvt.u64.u32 d, mine; <|cvta.shared.u64 d, d;> st.u32 [d], t;", "out of range: .* nothing is allocated"),
    ("cp.async.cg.shared.global [mine], [in+1024], 16, <1|0>;", "out of range"),
    ("mov.u64 d, table; cvta.const.u64 d, d; <st.u32 [d], 1|ld.u32 r0, [d]>;", "read-only memory"),
    ("@odd bra skip; <bar.sync 0; skip:|skip: bar.sync 0;>", "thread 0: divergent barrier: thread 1 has exited"),
    ("<@odd|> bar.sync 0;", "thread 1: divergent barrier: thread 0 skips it"),
    ("<@first_warp|> bar.sync 0;", "thread 0: divergent barrier: thread 32 has exited"),
    ("<@first_warp|> bra other; bar.sync 0; ret;\nother: bar.sync 0;", "divergent barrier: thread 32 waits at line"),
    ("@odd shfl.sync.idx.b32 r0, t, 1, 31, <-1|0xAAAAAAAA>;", "divergent warp-wide instruction: thread 0 skips it"),
    ("@<odd|first_warp> ret;" + MMA, "divergent warp-wide instruction: thread 1 has exited"),
    ("setp.eq.u32 p, t, <63|64>; @p trap;", "thread 63: trap"),
]


def variants(body):
    return [re.sub(r"<(.*?)\|(.*?)>", side, body) for side in (r"\1", r"\2")]


@pytest.mark.parametrize(("body", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_stops_the_launch_and_its_near_miss_does_not(body, message):
    fault, near_miss = variants(body)
    with pytest.raises(StoppedError, match=message) as stop:
        run(fault)
    assert str(stop.value).startswith(f"kernel k, PTX line {LINE + fault.count(chr(10))}, block 0, thread ")
    run(near_miss)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("st.global.u32 [my_out], <r6|t>; bar.sync 0;", "race: writes .* wrote in another block"),
        ("ld.u32 r0, [my_in]; bar.sync 0; @p st.u32 [my_in<|+4>], t;", "race: writes .* read in another block"),
        ("<@!p|> st.shared.u32 [mine], t; bar.sync 0; ld.shared.u32 r0, [mine];", "unwritten memory"),
        ("<@!p|> mov.u32 r0, 0; st.shared.u32 [mine], r0;", "unwritten register"),
    ],
)
def test_a_block_inherits_nothing_from_the_one_before(body, message):
    fault, near_miss = variants("mov.u32 r6, %ctaid.x; setp.eq.u32 p, r6, 1;" + body)
    with pytest.raises(StoppedError, match=f"block 1, thread 0: {message}"):
        run(fault, blocks=2)
    run(near_miss, blocks=2)


def test_races_are_still_found_after_the_clock_has_wrapped():
    spin = "mov.u32 r0, 0; again: bar.warp.sync -1; add.u32 r0, r0, 1; setp.lt.u32 p, r0, 600000; @p bra again;"
    fault, near_miss = variants(
        f"{READY} st.shared.u32 [mine], t; {spin} ld.shared.u32 r1, [next]; @!first_warp ld.shared.u32 r1, [far+<0|4>];"
    )
    with pytest.raises(StoppedError, match="thread 32: race: reads .* thread 0 wrote with no barrier"):
        run(fault)
    run(near_miss)


@pytest.mark.parametrize(
    ("tuning", "option", "refused", "accepted", "message"),
    [
        ("", "threads", 1025, 1024, "expected 1 to 1024 threads, found 1025"),
        ("", "blocks", 2**31, 2, "expected 1 to 2147483647 blocks"),
        ("", "blocks", 0, 1, "found 0"),
        (".maxntid 16, 2, 1", "threads", 33, 31, r"expected 1 to 32 threads \(.maxntid\)"),
        (".reqntid 64", "threads", 32, 64, r"expected 64 threads \(.reqntid\)"),
        ("", "shared_bytes", (226 << 10) + 1, 226 << 10, "expected at most 232448 bytes of shared memory"),
    ],
)
def test_a_launch_keeps_to_the_limits_of_a_device(tuning, option, refused, accepted, message):
    with pytest.raises(StoppedError, match=f"^kernel k: .*{message}"):
        run("", tuning, **{option: refused})
    run("", tuning, **{option: accepted})


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        ("ld.shared.u32 r0, [r6];", 0, 0),
        ("ld.shared.u16 r0, [r6];", 2, 0),
        ("ld.shared.u32 r0, [r6];", 8, 1),
        ("ld.shared.u32 r0, [r6];", 12, 0),
        ("st.shared.u8 [r6], t;", 32, 7),
        ("ld.shared.v2.u32 {r0, r1}, [r6];", 8, 0),
        ("ld.shared.v2.u32 {r0, r1}, [r6];", 16, 2),
        ("st.shared.v4.u32 [r6], {t, t, t, t};", 16, 0),
        ("cp.async.cg.shared.global [r6], [my_in], 16;", 32, 4),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r0, r1}, [r6];", 16, 0),
        ("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r0, r1}, [r6];", 64, 6),
    ],
)
def test_bank_conflicts(access, stride, conflicts):
    _, counters = run(f"{READY} mul.lo.u32 r6, t, {stride}; @first_warp {access}")
    assert (counters["shared_accesses"], counters["bank_conflicts"], counters["loop_bank_conflicts"]) == (
        3,
        conflicts,
        0,
    )


def test_conflicts_are_in_a_loop_only_if_their_instruction_can_run_again():
    conflict = "st.shared.u32 [mine], t;"
    loop = f"bra test; done: {conflict} ret; body: {conflict} add.u32 r0, r0, 1;"
    loop += "test: setp.lt.u32 p, r0, 5; @p bra body; bra done;"
    _, counters = run(f"{conflict} mov.u32 r0, 0; {loop}", threads=32)
    assert (counters["bank_conflicts"], counters["loop_bank_conflicts"]) == (7 * 3, 5 * 3)


@pytest.mark.parametrize(("stride", "offset", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (32, 0, 32), (-4, 124, 4)])
def test_global_transactions(stride, offset, sectors):
    _, counters = run(f"mad.wide.s32 d, t, {stride}, in; ld.global.u32 r0, [d+{offset}];", threads=32)
    assert (counters["global_accesses"], counters["global_transactions"], counters["global_bytes"]) == (1, sectors, 128)


def test_lanes_meet_after_a_loop_whose_exit_comes_first_in_the_text():
    body = "mov.u32 r0, 0; bra again; done: st.u32 [my_out], r0; ret;"
    body += "again: setp.ge.u32 p, r0, t; @p bra done; add.u32 r0, r0, 1; bra again;"
    out, counters = run(body, threads=32)
    assert list(out[:32, 0]) == list(range(32))
    assert counters["global_accesses"] == 1
    assert counters["instructions"] - run("", threads=32)[1]["instructions"] == 2 + 31 * 4 + 2 + 1


def test_an_asynchronous_copy_fills_with_zeros():
    copy = "rem.u32 r0, t, 17; cp.async.cg.shared.global [mine], [my_in], 16, r0; cp.async.wait_all;"
    out, _ = run(copy + "ld.shared.v4.u32 {r0, r1, r2, r3}, [mine]; st.v4.u32 [my_out], {r0, r1, r2, r3};")
    np.testing.assert_array_equal(
        out.view(np.uint8), INPUT.view(np.uint8) * (np.arange(16) < np.arange(64)[:, None] % 17)
    )


# Worked from the manual's descriptions, for what the compilers of the other tests do not emit.
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("lop3.b32 r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A),
        ("prmt.b32 r0, 0x80FF017F, 0, 0xB9A8;", 0xFF00FF00),
        ("bfe.s32 r0, 0x80000000, 28, 8;", 0xFFFFFFF8),
        ("bfe.u32 r0, 0x80000000, 28, 8;", 8),
        ("bfe.s32 r0, -1, 3, 0;", 0),
        ("bfi.b32 r0, 0xAB, 0x11111111, 28, 8;", 0xB1111111),
        ("shf.l.clamp.b32 r0, 5, 9, 40;", 5),
        ("shr.s32 r0, -8, 99;", 0xFFFFFFFF),
        ("szext.wrap.s32 r0, 0x1F6, 36;", 6),
        ("szext.clamp.s32 r0, 0x1F6, 5;", 0xFFFFFFF6),
        ("bmsk.clamp.b32 r0, 28, 40;", 0xF0000000),
        ("bfind.s32 r0, -9;", 3),
        ("dp4a.u32.s32 r0, 0xFF02, 0xFF03, 1;", 2**32 - 248),
        ("dp2a.hi.s32.u32 r0, 0xFFFF0002, 0x05030000, 0;", 1),
        ("add.sat.s32 r0, 0x7FFFFFFF, 1;", 0x7FFFFFFF),
        ("cvt.sat.u8.s32 r0, -3;", 0),
        ("cvt.rni.sat.s8.f32 r0, -200.0;", 0xFFFFFF80),
        ("cvt.rni.s32.f32 r0, 2.5;", 2),
        ("cvt.rna.tf32.f32 r0, 0f3F801000;", 0x3F802000),
        ("cvt.rn.relu.f16x2.f32 r0, 1.0, -1.0;", 0x3C000000),
        ("cvt.rz.bf16x2.f32 r0, 0f7F7FFFFF, 0f7FC00000;", 0x7F7F7FFF),
        ("cvt.rn.satfinite.f16x2.f32 r0, 0f7F800000, -70000.0;", 0x7BFFFBFF),
        ("mul.ftz.f32 r0, 0f80800000, 0.5;", 0x80000000),
        ("add.rm.f32 r0, 1.0, -1.0;", 0x80000000),
        ("ex2.approx.ftz.f32 r0, -127.0;", 0),
        ("mov.b32 r1, 0x3C007E00; set.eq.f16x2.f16x2 r0, r1, r1;", 0x3C000000),
        ("setp.lt.and.s32 p|q, 2, 1, !odd; selp.b32 r0, 5, 6, q;", 5),
        ("ld.const.u32 r1, [table]; ld.const.u32 r0, [table+4]; add.u32 r0, r0, r1;", 7),
        ("mov.u32 r0, 1; { .reg .b32 r0; mov.u32 r0, 2; }", 1),
    ],
)
def test_an_instruction_gives_what_the_manual_says(body, expected):
    out, _ = run(body + "st.u32 [my_out], r0;", threads=1)
    assert out.view(np.uint32)[0, 0] == expected


@pytest.mark.parametrize("left", ["s8", "u8"])
@pytest.mark.parametrize("right", ["s8", "u8"])
def test_a_product_of_bytes_takes_each_side_with_its_own_sign(left, right):
    product = f"mma.sync.aligned.m16n8k32.row.col.s32.{left}.{right}.s32 "
    product += "{r0, r1, r2, r3}, {r4, r4, r4, r4}, {r5, r5}, {t, t, t, t};"
    out, _ = run(f"mov.b32 r4, 0xFEFEFEFE; mov.b32 r5, 0x80808080; {product} st.u32 [my_out], r3;")
    assert list(out[:, 0]) == [
        32 * (-2 if left == "s8" else 254) * (-128 if right == "s8" else 128) + t for t in range(64)
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("wgmma.fence.sync.aligned;", "the instruction wgmma.fence.sync.aligned is not emulated"),
        ("add.cc.u32 r0, t, t;", "the instruction add.cc.u32 is not emulated"),
        ("mov.u32 r8, 0;", "r8 is not declared"),
        ("mov.u32 r0, %clock;", "%clock is not declared, or is a special register that is not emulated"),
        ("add.u32 r0, t;", 'expected ,, found ";"'),
        ("ld.v4.u32 {r0, r1}, [in];", "ld.v4.u32: expected a register for each element"),
        (MMA.replace("{t},", "{t, t},"), "the fragments have the wrong number of registers"),
        ("cp.async.cg.shared.global [mine], [in], 8;", "expected 16 bytes"),
        ("bra nowhere;", "there is no label nowhere"),
        (".shared .b8 big[49152]; mov.u32 r0, big;", "shared variables take more than 49152 bytes"),
        (".global .b8 big[2000000000];", "the module's variables take more than 67108864 bytes"),
        ("{" * 70 + "}" * 70, "scopes are nested over 64 deep"),
        pytest.param(".reg .pred never;" + "@never ret;" * 20001, "over 20000 branches", id="exits"),
        pytest.param(
            "a: b: .branchtargets a" + ", a" * 200 + ";" + "brx.idx t, b;" * 100, "over 20000 branches", id="targets"
        ),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_line(body, message):
    with pytest.raises(StoppedError, match=f"^PTX line {LINE}: .*{re.escape(message)}"):
        run(body)


def test_truncated_text_is_refused():
    text = kernel(READY + TILES + MMA)
    for length in range(0, len(text) - 2, 23):
        with pytest.raises(StoppedError, match="PTX"):
            run_ptx(text[:length], 0, 0)
