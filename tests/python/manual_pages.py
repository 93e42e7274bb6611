"""The manual's pages, as prose and fenced blocks. docs/building.md explains the languages and marks of a block."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]

MARK = r"<!-- (file|needs|not run|exit status): (.+?) -->"
BLOCK = re.compile(
    rf"^(?P<marks>(?: *{MARK}\n+)*)(?P<indent> *)```(?P<language>.*)\n(?P<text>(?:.*\n)*?)(?P=indent)```$", re.MULTILINE
)


@dataclass
class Block:
    place: str
    language: str
    text: str
    marks: dict[str, str]
    output: str | None = None  # What the page says that it prints.


@dataclass
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(REPOSITORY))

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def prose(self):
        return BLOCK.sub("", self.text)

    @cached_property
    def blocks(self):
        blocks = []
        for match in BLOCK.finditer(self.text):
            line = self.text.count("\n", 0, match.start("language")) + 1
            text = textwrap.dedent(match["text"]) if match["indent"] else match["text"]
            if match["language"] == "output":
                blocks[-1].output = text
            elif match["language"] != "text" or match["marks"]:
                blocks.append(Block(f"{self}:{line}", match["language"], text, dict(re.findall(MARK, match["marks"]))))
        return blocks

    @cached_property
    def anchors(self):
        """As GitHub derives them from the headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    @cached_property
    def code_spans(self):
        return re.findall(r"`([^`]+)`", self.prose)

    @cached_property
    def links(self):
        """The file and the anchor of each link within the repository."""
        targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]+`", "", self.prose))
        return [((self.path.parent / name).resolve() if name else self.path, anchor) for name, anchor in targets]

    def section(self, heading):
        """The prose under a heading of the second level."""
        return self.prose.split(f"\n## {heading}\n")[1].split("\n## ")[0]


PAGES = [Page(path) for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]]
