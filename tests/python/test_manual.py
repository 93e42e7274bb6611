"""Runs the blocks of README.md and docs/, and checks that what the pages link to and name exists."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import pytest

import tegula
from conftest import SANITIZED
from manual_files import write_files_named_in
from manual_pages import PAGES, REPOSITORY, Page

SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
SOURCE_FOLDERS = ["bench", "cmake", "examples", "include", "python", "scripts", "src", "tests"]

# For each language, the commands that run the file $1, and that only check its syntax.
COMMANDS = {
    "sh": ('bash -eo pipefail "$1"', 'bash -n "$1"'),
    "python": ('python "$1"', 'python -m ast "$1"'),
    "c": ('cc -Wall -Wextra -Werror "$1" -ltegula -o snippet && ./snippet', 'cc -Werror -fsyntax-only "$1"'),
    "ir": ('run_ir "$1"', "true"),
}
SUFFIXES = {"python": "py"}


class Reader:
    """Follows a page, in a folder that looks like a checkout after `make`, with tegula as good as installed."""

    def __init__(self, folder, build):
        self.folder = folder
        tools = folder / "build/venv/bin"
        tools.mkdir(parents=True)
        for name in SOURCE_FOLDERS:
            (folder / name).symlink_to(REPOSITORY / name)
        for path in [build / "tegula", build / "python", *build.glob("libtegula*")]:
            (folder / "build" / path.name).symlink_to(path)
        (folder / "build/test").symlink_to(build)

        # Only Python needs a sanitizer preloaded, and only Python leaks.
        inherited = [f"{name}={os.environ.get(name, '')}" for name in ("LD_PRELOAD", "ASAN_OPTIONS")]
        python = ["env", *inherited, sys.executable]
        cc = [shutil.which("cc"), *(["-fsanitize=address,undefined"] if SANITIZED else [])]
        for name, command in {"python": python, "python3": python, "cc": cc}.items():
            (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (tools / name).chmod(0o755)
        self.environment = os.environ | {
            "PATH": os.pathsep.join([str(tools), str(build), SEARCH_PATH]),
            "PYTHONPATH": str(Path(tegula.__file__).parents[1]),
            "CPATH": str(REPOSITORY / "include"),
            "LIBRARY_PATH": str(build),
            "LD_LIBRARY_PATH": str(build),
            "HOME": str(folder),
            "LD_PRELOAD": "",
            "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
            "UBSAN_OPTIONS": "exitcode=99",
        }

    def shell(self, block, command, *arguments, status=0, output=None):
        result = subprocess.run(
            ["timeout", "300", "bash", "-o", "pipefail", "-c", command, "bash", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        assert result.returncode == status, f"{block.place} gives the exit status {result.returncode}:\n{result.stdout}"
        assert output is None or fits(result.stdout, output), f"{block.place} prints:\n{result.stdout}"

    def save(self, block):
        name = block.marks.get("file", f"snippet.{SUFFIXES.get(block.language, block.language)}")
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(block.text, encoding="utf-8")
        return name

    def follow(self, block):
        write_files_named_in(block.text, self.folder)
        name = self.save(block)
        status = int(block.marks.get("exit status", 0))
        if "file" in block.marks:
            return
        if block.language == "console":
            *earlier, (last_command, last_output) = steps_of(block.text)
            for command, output in earlier:
                self.shell(block, command, output=output)
            self.shell(block, last_command, status=status, output=last_output)
        else:
            assert block.language in COMMANDS, f"{block.place} needs a language that can be run, or a `file:` mark"
            self.shell(block, COMMANDS[block.language][0], name, status=status, output=block.output)

    def check_syntax(self, block):
        if block.language in COMMANDS:
            self.shell(block, COMMANDS[block.language][1], self.save(block))


def steps_of(transcript):
    """Each command, with what it prints."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE)


def fits(printed, shown):
    return re.fullmatch(".*".join(map(re.escape, shown.rstrip("\n").split("..."))), printed.rstrip("\n"), re.DOTALL)


def reason_to_skip(block):
    needs = block.marks.get("needs", "").split()
    missing = [name for name in needs if not shutil.which(name, path=SEARCH_PATH) and not is_module(name)]
    return f"it needs {' and '.join(missing)}" if missing else block.marks.get("not run")


def is_module(name):
    return name.isidentifier() and importlib.util.find_spec(name)


@pytest.fixture
def reader(program, tmp_path):
    if not (program.parent / "libtegula.so").exists():
        pytest.skip("the manual's examples need a build folder with libtegula.so")
    return Reader(tmp_path, program.parent)


@pytest.mark.parametrize("page", [page for page in PAGES if not all(map(reason_to_skip, page.blocks))], ids=str)
def test_blocks_run_and_print_what_the_page_shows(reader, page):
    for block in page.blocks:
        if not reason_to_skip(block):
            reader.follow(block)


SKIPPED = [block for page in PAGES for block in page.blocks if reason_to_skip(block)]


@pytest.mark.parametrize("block", SKIPPED, ids=lambda block: block.place)
def test_block_that_cannot_run_here(reader, block):
    reader.check_syntax(block)
    pytest.skip(f"{block.place}: {reason_to_skip(block)}")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "exit status 1"),
        ("```console\n$ echo a\nb\n$ echo c\nc\n```", r"prints:\s+a"),
        ("```sh\necho 1.5\n```\n\n```output\n1.4...\n```", r"prints:\s+1\.5"),
        ("<!-- exit status: 1 -->\n```sh\ntrue\n```", "exit status 0"),
        ("```\ntegula run\n```", "needs a language"),
    ],
    ids=["failure", "transcript", "output", "status", "language"],
)
def test_a_wrong_block_is_caught(reader, text, complaint):
    page = Page(REPOSITORY / "wrong.md")
    page.text = text
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(*page.blocks)


def test_no_code_escapes_by_being_indented_or_badly_fenced():
    stray = re.compile(r"(?:(?<=\n\n)(?: {4}|\t)|^ *(?:```|~~~)).*", re.MULTILINE)
    assert [(str(page), line) for page in PAGES for line in stray.findall(page.prose)] == []


def test_links_lead_somewhere():
    broken = [
        f"{page}: {path.name}#{anchor}"
        for page in [*PAGES, Page(REPOSITORY / "CHANGELOG.md")]
        for path, anchor in page.links
        if not path.exists() or (anchor and anchor not in Page(path).anchors)
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    linked = {path for path, _ in readme.links}
    assert [str(page) for page in pages if page.path not in linked] == []


@cache
def source_paths():
    paths = [path for folder in SOURCE_FOLDERS for path in (REPOSITORY / folder).rglob("*")]
    return [path for path in paths if "__pycache__" not in path.parts]


def named(pattern):
    return [(str(page), name) for page in PAGES for span in page.code_spans for name in re.findall(pattern, span)]


def test_source_files_that_are_named_exist():
    folders = "|".join(SOURCE_FOLDERS)
    names = named(rf"^(?:(?:{folders})/[\w/.*]*|\w+/[\w/*]+\.(?:[ch]|py))$")
    assert len(names) > 20
    assert [(page, name) for page, name in names if not any(path.match(name) for path in source_paths())] == []


def test_make_targets_that_are_named_exist():
    targets = re.findall(r"^([\w-]+):", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
    commands = [(block.place, name) for block in SKIPPED for name in re.findall(r"(?m)^make ([a-z0-9-]+)", block.text)]
    assert [(page, name) for page, name in named(r"^make ([a-z0-9-]+)") + commands if name not in targets] == []


def test_public_names_exist():
    files = [path for path in source_paths() if path.suffix in (".c", ".h", ".py", ".cmake", ".in")]
    source = "".join(path.read_text(encoding="utf-8") for path in [*files, REPOSITORY / "CMakeLists.txt"])
    assert [(page, name) for page, name in set(named(r"\b(?:tegula|TEGULA)_\w+")) if name not in source] == []


@pytest.mark.parametrize(("target", "heading"), [("cpu", "CPU"), ("cuda", "CUDA"), ("pim", "PIM")])
def test_the_architecture_lists_each_targets_passes_in_order(cli, tmp_path, target, heading):
    write_files_named_in("model.onnx", tmp_path)
    error = cli("compile", "model.onnx", "--target", target, "--emit", "ir", "--stop-after", "?", status=2).stderr
    section = Page(REPOSITORY / "docs/architecture.md").section(f"The {heading} pipeline")
    cells = re.findall(r"^\| ((?:`[a-z-]+`(?:, )?)+) \|", section, re.MULTILINE)
    assert re.findall(r"[a-z-]+", " ".join(cells)) == error.strip().split("import, ")[1].split(", ")
