"""`tegula layout`."""

import re
import shlex
from xml.etree import ElementTree

import pytest

BLOCKED = "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>"
BLOCKED_BASES = "register:[(0,1),(0,2),(8,0)] lane:[(0,4),(0,8),(0,0),(1,0),(2,0)] warp:[(4,0)]"
MMA = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}>"
MMA_LANES = "lane:[(0,2),(0,4),(1,0),(2,0),(4,0)]"
SWIZZLED = "#ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 4, order = [1, 0]}>"
SWIZZLED_BASES = "offset:[(0,1),(0,2),(0,4),(1,2),(2,4)]"
ROWS, COLUMNS = "register:[32,64,128,256,512] lane:[1,2,4,8,16]", "register:[1,2,4,8,16] lane:[32,64,128,256,512]"
SVG = "{http://www.w3.org/2000/svg}"


def words(command):
    return shlex.split(command.replace("\\\n", " "))


def test_the_examples_of_the_help_work(cli):
    commands = re.findall(r"^  tegula (layout (?:.*\\\n)*.*)", cli("layout", "--help").stdout, re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        cli(*words(command))


@pytest.mark.parametrize(
    ("text", "shape", "bases"),
    [
        (BLOCKED, "16x16", BLOCKED_BASES),
        (BLOCKED.replace("#ttg.", "#triton_gpu."), "16,16", BLOCKED_BASES),
        (BLOCKED.replace("#ttg.", "").replace("<{", "<").replace("}>", ">"), "16x16", BLOCKED_BASES),
        (f"#blocked1 = {BLOCKED}", "16x16", BLOCKED_BASES),
        (f"#a = {BLOCKED}\n#b = #a\ntensor<16x16x!tt.ptr<f32>, #b>", None, BLOCKED_BASES),
        (BLOCKED_BASES, None, BLOCKED_BASES),
        (f"#ttg.slice<{{dim = 1, parent = {BLOCKED}}}>", "16", "register:[8] lane:[0,0,0,1,2] warp:[4]"),
        (MMA, "64x32", f"register:[(0,1),(8,0),(0,16),(32,0)] {MMA_LANES} warp:[(0,8),(16,0)]"),
        (
            "nvidia_mma{versionMajor=3, warpsPerCTA=[4,1], instrShape=[16,32,16]}",
            "64x32",
            f"register:[(0,1),(8,0),(0,8),(0,16)] {MMA_LANES} warp:[(16,0),(32,0)]",
        ),
        (
            f"#mma = {MMA} #ttg.dot_op<{{opIdx = 0, parent = #mma, kWidth = 2}}>",
            "32x16",
            f"register:[(0,1),(8,0),(0,8)] {MMA_LANES} warp:[(0,0),(16,0)]",
        ),
        (
            f"dot_op{{opIdx=0, parent={BLOCKED}}}",
            "8x8",
            "register:[(0,1),(0,2),(0,4)] lane:[(0,0),(0,0),(0,0),(1,0),(2,0)] warp:[(4,0)]",
        ),
        (SWIZZLED, "4x8", SWIZZLED_BASES),
        (f"!ttg.memdesc<3x4x8xf16, {SWIZZLED}, #smem, mutable>", None, SWIZZLED_BASES),
        (f"!ttg.memdesc<4x4xf16, {SWIZZLED}, #smem, mutable, 2x4x8>", None, SWIZZLED_BASES),
        ("offset:[1,2,4,10,20]", "4x8", SWIZZLED_BASES),
        ("#ttg.shared_linear<{offset = [[0,1],[0,2],[0,4],[1,2],[2,4]]}, alignment = 16>", None, SWIZZLED_BASES),
        (
            "#ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>",
            "8x32",
            "offset:[(0,1),(0,2),(0,4),(0,8),(1,0),(2,0),(4,8),(0,16)]",
        ),
        (
            "#ttg.linear<{register = [[1, 0]], lane = [[0, 1], [0, 2]], warp = [], block = []}>",
            "4x8",
            "register:[(1,0),(2,0),(0,4)] lane:[(0,1),(0,2)]",
        ),
        (
            BLOCKED.replace("}", ", CGALayout = [[1, 0], [0, 0]]}"),
            "32x16",
            f"{BLOCKED_BASES} block:[(16,0),(0,0)]",
        ),
        (
            BLOCKED.replace("}", ", CTAsPerCGA = [4, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}"),
            "32x16",
            f"{BLOCKED_BASES} block:[(16,0),(0,0)]",
        ),
    ],
)
def test_reads_layouts(cli, text, shape, bases):
    output = cli("layout", text, "--view", "bases", *(["--shape", shape] if shape else [])).stdout
    assert re.search(r"bases +(.*) ->", output)[1] == bases


def cells(output):
    return [line.split()[1:] for line in output.split(":\n")[-1].splitlines()[1:]]


def test_the_two_views_are_inverses(cli):
    owners = cells(cli("layout", BLOCKED, "--shape", "16x16").stdout)
    threads = cells(cli("layout", BLOCKED, "--shape", "16x16", "--view", "hardware").stdout)
    assert owners[9][6] == "T9:6|T13:6"
    by_element = {
        (f"({row},{column})", owner)
        for row in range(16)
        for column in range(16)
        for owner in owners[row][column].split("|")
    }
    assert by_element == {(threads[t][r], f"T{t}:{r}") for t in range(64) for r in range(8)}


def test_shows_banks_holes_and_many_copies(cli):
    assert cells(cli("layout", SWIZZLED, "--shape", "4x8", "--type", "f16").stdout)[1][:3] == ["10/5", "11/5", "8/4"]
    assert cells(cli("layout", "lane:[2,0,0,0,0] -> x:4").stdout) == [["T0:0+15", "-", "T1:0+15", "-"]]


def test_explains_each_method(cli):
    assert "method   none" in cli("layout", ROWS, ROWS).stdout
    assert "method   registers" in cli("layout", "register:[1,2]", "register:[2,1]").stdout
    pair = "--shape", "64x64", "--type", "f16", MMA, BLOCKED.replace("[2, 1]", "[4, 1]").replace("[1, 4]", "[1, 8]")
    assert "stmatrix" not in cli("layout", *pair).stdout
    assert "stmatrix.x4" in cli("layout", *pair, "--stmatrix").stdout
    assert "8192 bytes, in 1 round " in cli("layout", *pair, "--buffer-bytes", 8192).stdout
    assert "in 1 round " not in cli("layout", *pair, "--buffer-bytes", 4096).stdout


def test_the_suggested_swizzle_has_no_conflicts(cli):
    output = cli("layout", "--shape", "32x32", ROWS, "offset:[1,2,4,8,16,32,64,128,256,512]", COLUMNS).stdout
    assert re.search(r"store +32 x st.shared.b32 .* no bank conflicts", output)
    assert re.search(r"load +8 x ld.shared.v4.b32 .* 8-way bank conflicts", output)
    better = re.search(r"better +(.*)", output)[1]
    assert cli("layout", "--shape", "32x32", ROWS, better, COLUMNS).stdout.count("no bank conflicts") == 2


KERNEL = f"""#blocked = {BLOCKED.replace("[2, 1]", "[4, 1]")}
#loc = loc("kernel.py":1:0)
#mma = {MMA}
#shared = #ttg.swizzled_shared<{{vec = 8, perPhase = 2, maxPhase = 4, order = [1, 0]}}>
#other = #ttg.amd_mfma<{{version = 3}}>
module {{
  %0 = ttg.local_alloc : () -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
  %1 = ttg.local_alloc %a {{allocation.offset = 0 : i32}} : (tensor<32x32xf16, #blocked>) -> !ttg.memdesc<32x32xf16, #shared, #smem>
  %2 = ttg.local_load %1 : !ttg.memdesc<32x32xf16, #shared, #smem> -> tensor<32x32xf16, #ttg.dot_op<{{opIdx = 1, parent = #mma, kWidth = 2}}>>
  // %3 = ttg.convert_layout %b : tensor<32x32xf32, #mma> -> tensor<32x32xf32, #missing>
  %3 = ttg.convert_layout %b : tensor<32x32xf32, #mma> -> tensor<32x32xf32, #blocked> loc(#loc)
}}
"""  # noqa: E501


def test_explains_the_moves_of_a_kernel(cli, tmp_path):
    output = cli("layout", "--ir", "-", input=KERNEL).stdout
    assert re.findall(r"Line (\d+): (\w+)", output) == [
        ("8", "local_alloc"),
        ("9", "local_load"),
        ("11", "convert_layout"),
    ]
    assert "ldmatrix.x4.trans" in output
    (tmp_path / "k.ttgir").write_text(KERNEL)
    assert MMA_LANES in cli("layout", "--ir", "k.ttgir", "#mma", "--shape", "32x32").stdout
    (tmp_path / "k.ttgir").write_text(KERNEL.replace("parent = #mma", "parent = #other"))
    result = cli("layout", "--ir", "k.ttgir", status=1)
    assert "k.ttgir:5:10: expected blocked" in result.stderr
    assert "Line 11" in result.stdout


def test_a_drawing_has_a_coloured_cell_for_each_element(cli, tmp_path):
    assert cli("layout", MMA, "--shape", "32x16", "-o", "mma.svg").stdout == ""
    assert cli("layout", MMA, "--shape", "32x16", "--svg", "-o", "-").stdout == (tmp_path / "mma.svg").read_text()
    groups = ElementTree.parse(tmp_path / "mma.svg").findall(f"{SVG}g")
    assert len(groups) == 32 * 16
    assert groups[8 * 16 + 3].find(f"{SVG}title").text == "(8,3) in T1:3"
    colours = {(group.find(f"{SVG}text").text.split(":")[0], group.find(f"{SVG}rect").get("fill")) for group in groups}
    assert len(colours) == 128
    assert len({colour for _, colour in colours}) > 100


def test_a_drawing_of_a_conversion_has_all_three_layouts(cli):
    page = ElementTree.fromstring(
        cli(
            "layout", ROWS + " warp:[1024]", "register:[1024,2,4,8,16] lane:[32,64,128,256,512] warp:[1]", "--svg"
        ).stdout
    )
    assert len(page.findall(f"{SVG}g")) == 3 * 2048


def test_names_stay_text(cli):
    text = "lane:[1,2] -> <script&\"'%s\x1b:4"
    page = ElementTree.fromstring(cli("layout", text, "--svg").stdout)
    assert {element.tag.removeprefix(SVG) for element in page.iter()} == {"svg", "style", "rect", "text", "g", "title"}
    assert "<script&\"'%s\\x1b:4" in "".join(page.itertext())
    assert "\x1b" not in cli("layout", text).stdout


def test_a_large_shape_is_summarised_or_refused(cli, tmp_path):
    huge = "--shape", f"{1 << 19}x{1 << 19}"
    assert "No picture" in cli("layout", MMA, *huge).stdout
    assert "No picture" in cli("layout", MMA, "--shape", "256x256").stdout
    assert "no bank conflicts" in cli("layout", MMA, BLOCKED.replace("[2, 1]", "[4, 1]"), *huge).stdout
    assert "at most 65536" in cli("layout", MMA, *huge, "-o", "a.svg", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(cli, tmp_path):
    (tmp_path / "a.svg").write_text("old")
    cli("layout", MMA, "--shape", "32x32", "-o", "a.svg", file_bytes=1000, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["register:[1,x]"], "<layout 1>:1:13: expected a number"),
        ([BLOCKED.replace("[1, 4]", "[1, 3]")], "1:35: sizePerThread: expected a power of two, found 3"),
        ([BLOCKED.replace("[4, 8]", "[32]")], "1:56: expected a number for each of 2 axes, found 1"),
        ([BLOCKED.replace("order", "ordre")], "blocked has no field ordre"),
        ([BLOCKED.replace(", order = [1, 0]", "")], "1:1: blocked needs order"),
        ([BLOCKED.replace("}", ", order = [0, 1]}")], "order is given twice"),
        ([BLOCKED.replace("[1, 0]", "[1, 1]")], "order"),
        ([BLOCKED, BLOCKED[:-1]], '<layout 2>:1:101: expected ">", found the end'),
        ([f"{BLOCKED}\n  oops"], '2:3: expected the end of the layout, found "oops"'),
        ([""], "expected a layout, found the end"),
        (["#mma"], "#mma is not defined"),
        (["#a = #b #b = #a"], "is defined by itself"),
        (["#a = slice{dim=0, parent=#a}"], "15 axes at most"),
        (["#a = dot_op{opIdx=0, parent=#a}"], "expected nvidia_mma or blocked"),
        (["linear{lane=" + "[" * 10000], "at most 32 levels"),
        (["linear{lane=[[" + "9" * 30 + "]]}"], "a smaller number"),
        (["#ttg.padded_shared<[4:+4] {order = [1, 0]}>"], "not linear"),
        ([f"tensor<16x16xf4E2M1FN, {BLOCKED}>"], "1:14: expected a type of 8 to 128 bits"),
        ([f"tensor<12x16xf16, {BLOCKED}>"], "power of two"),
        ([f"tensor<16x16xf16, {BLOCKED}>", f"tensor<16x16xf32, {BLOCKED}>"], "expected elements of 16 bits, found f32"),
        ([BLOCKED, MMA], "warps"),
        ([SWIZZLED, SWIZZLED], "found two of shared memory"),
        ([BLOCKED, BLOCKED, SWIZZLED], "the second of three"),
    ],
)
def test_a_bad_layout_is_an_error_with_its_place(cli, texts, message):
    result = cli("layout", "--shape", "16x16", *texts, status=1)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [ROWS] * 4,
        *([ROWS, "--shape", shape] for shape in ("12", "16x", "x", "0", "-4", "2x" * 16 + "2", "9" * 30)),
        *([ROWS, "--type", name] for name in ("f4", "x32", "f8e<")),
        [ROWS, "--view", "sideways"],
        [ROWS, "--target", "cpu"],
    ],
)
def test_bad_usage(cli, arguments):
    cli("layout", *arguments, status=2)


def test_a_missing_shape_or_file_is_named(cli):
    assert "needs a shape" in cli("layout", BLOCKED, status=1).stderr
    assert "cannot open missing" in cli("layout", "--ir", "missing", status=1).stderr
    assert "cannot read ." in cli("layout", "--ir", ".", status=1).stderr
