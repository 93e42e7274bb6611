"""Builds the benchmark's C programs, each once in a process's life."""

import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="tegula-bench-")


@cache
def build(name: str, *flags: str) -> Path:
    source, program = Path(__file__).with_name(f"{name}.c"), Path(scratch_folder().name, name)
    compiler = shlex.split(os.environ.get("CC") or "cc")
    subprocess.run([*compiler, "-O2", str(source), "-o", str(program), *flags], check=True)
    return program
