"""The manual's fenced blocks, and what it takes to run each."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OUTPUT = ("", "text")


@dataclass
class Snippet:
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def has(self, pattern):
        """Whether the pattern is in the code, comments apart."""
        bare = re.sub(r"(^|\s)(# |// ).*", "", self.code).replace("\\\n", " ")
        return bool(re.search(pattern, bare, re.MULTILINE))

    @property
    def needs_checkout(self):
        """Whether it builds or installs something, or runs anything but the command."""
        return self.language == "cmake" or (self.language == "sh" and self.has(r"^(?!nibblas )\S"))

    @property
    def is_slow(self):
        searches_this_cpu = self.has(r"(nibblas tune|\btune\()(?!.*(chip|ascend))")
        return self.needs_checkout or searches_this_cpu


def pages():
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "tutorial/README.md"]


def snippets_of(page, text):
    """A page's Python blocks continue one another, so they make one snippet, lines in place."""
    python = None
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start(3)) + 1
        snippet = Snippet(page, line, match[2], textwrap.dedent(match[3]))
        if snippet.language == "python":
            python = python or Snippet(page, line, "python", "")
            python.code += "\n" * (line - python.line - python.code.count("\n")) + snippet.code
        elif snippet.language not in OUTPUT:
            yield snippet
    if python:
        yield python


def snippets():
    for path in pages():
        yield from snippets_of(str(path.relative_to(ROOT)), path.read_text())
