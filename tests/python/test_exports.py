"""A program that links tegula sees the public interface, and no name that could clash with one of its own."""

import re
import subprocess
from pathlib import Path

import pytest

HEADERS = Path(__file__).parents[2] / "include/tegula"


@pytest.mark.parametrize(("name", "table"), [("libtegula.so", "--dynamic"), ("libtegula.a", "--extern-only")])
def test_only_the_public_interface_is_exported(program, name, table):
    library = program.with_name(name)
    if not library.exists():
        pytest.skip(f"{name} was not built")
    listing = subprocess.check_output(["nm", "--defined-only", table, library], text=True)
    exported = set(re.findall(r"^[0-9a-f]+ \w (\S+)", listing, re.MULTILINE))
    declared = set(re.findall(r"\btegula_\w+", "".join(header.read_text() for header in HEADERS.glob("*.h"))))
    assert "tegula_model_open" in exported and exported <= declared
