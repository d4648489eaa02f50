"""The manual's snippets run, and what it points to exists."""

import functools
import os
import re
from pathlib import Path
from unittest import mock

import pytest
from pages import PAGES, ROOT, PageError, prose_of, snippets_of
from sessions import Session, check_make_targets, compile_cpp

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def cpp_program(request, tmp_path_factory):
    """Compiles the pages that were selected, when the first needs it."""
    tests = [test for test in request.session.items if test.originalname == "test_snippets"]
    pages = [test.callspec.params["page"] for test in tests]
    return functools.cache(lambda: compile_cpp(pages, tmp_path_factory.mktemp("snippets")))


def read(page, cpp_program, capture):
    with mock.patch.dict(os.environ), Session(cpp_program, capture) as session:
        for snippet in snippets_of(page):
            session.run(snippet)


@each_page
def test_snippets(page, cpp_program, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for other in PAGES:
        for snippet in snippets_of(other) if "file=" in other.read_text() else []:
            if "file" in snippet.marks:
                Path(snippet.marks["file"]).write_text(snippet.code)
    read(page, cpp_program, capfd)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_references(page):
    prose = prose_of(page)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), f"a link leads to {path}"
        assert not anchor or anchor in anchors_of(target), f"a link leads to {path}#{anchor}"

    folders = "ir|passes|runtime|codegen|frontend|tests|examples|bench|cmake|scripts|tools"
    for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", prose):
        assert (ROOT / path).exists(), f"the page names {path}"
    check_make_targets(page, " ".join(re.findall(r"`make [^`]*`", prose)))


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    paths = [page.relative_to(ROOT).as_posix() for page in others]
    assert [path for path in paths if f"]({path})" not in readme.read_text()] == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```\nx\n```", "the language must be"),
        ("```c++\nx\n```", "the language must be"),
        ("```sh skip\nx\n```", "may be marked"),
        ("```sh\nnever closed", "outside a pair of fences"),
        ("Run:\n\n    frit run", "outside a pair of fences"),
        ("```cmake\nproject(x)\n```", "must be quoted"),
        ("```cpp from=Makefile\nint x;\n```", "does not hold"),
        ("- Run:\n  ```sh\n  false\n  true\n  ```", "exit status 1"),
        ("```sh fails\ntrue\n```", "exit status 0"),
        ("```sh norun\nmake tea\n```", "no target tea"),
        ("```sh\necho 12\n```\n```text output\n13\n```", "not in the output"),
        ("```python\nx = 0\n```\n```python\n1 / x\n```", "division by zero"),
        ("```cpp\nint x = 0;\n```\n```cpp\nassert(x == 1);\n```", "page.md:5: the program ended"),
    ],
)
def test_a_wrong_page_fails(text, error, capfd, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text + "\n")
    with pytest.raises((PageError, ZeroDivisionError), match=error):
        read(page, lambda: compile_cpp([page], tmp_path), capfd)
