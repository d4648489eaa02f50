"""Reads the manual's pages. docs/internals/extending.md says how their snippets are marked."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

MARKS = {
    "c": {"from"},
    "cpp": {"from", "gpu", "norun"},
    "python": {"from", "file", "gpu", "norun"},
    "sh": {"from", "fails", "norun"},
    "json": {"from", "file"},
    "cmake": {"from"},
    "text": {"from", "file", "output"},
}
FENCED = re.compile(r"^( *)```([^`\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OTHER_CODE = re.compile(r"```|~~~|<pre|(?<=\n\n)( {4,}|\t)\S")


class PageError(Exception):
    pass


@dataclass
class Snippet:
    page: Path
    line: int
    language: str
    marks: dict[str, str]
    code: str

    @property
    def place(self):
        return f"{self.page}:{self.line}"

    @property
    def is_code(self):
        """Whether it is part of the page's own program, and not a file or an excerpt."""
        return not self.marks.keys() & {"from", "file"}


def line_at(text, position):
    return text.count("\n", 0, position) + 1


def prose_of(page):
    """The page without its snippets. Lines keep their numbers."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def snippets_of(page):
    prose = prose_of(page)
    if stray := OTHER_CODE.search(prose):
        raise PageError(f"{page}:{line_at(prose, stray.start())}: code outside a pair of fences")

    text = page.read_text()
    snippets = []
    for block in FENCED.finditer(text):
        language, *words = block[2].split() or [""]
        marks = dict(word.partition("=")[::2] for word in words)
        code = textwrap.dedent(block[3])
        snippet = Snippet(page, line_at(text, block.start(3)), language, marks, code)
        if language not in MARKS:
            raise PageError(f"{snippet.place}: the language must be one of {list(MARKS)}")
        if not marks.keys() <= MARKS[language]:
            raise PageError(f"{snippet.place}: {language} may be marked {sorted(MARKS[language])}")
        if language in ("c", "cmake") and snippet.is_code:
            raise PageError(
                f"{snippet.place}: {language} must be quoted from= a file that is tested"
            )
        snippets.append(snippet)
    return snippets
