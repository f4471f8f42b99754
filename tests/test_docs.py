"""The examples of the README and the manual run and print what is shown, and their links work.

All `python` blocks of a page run as one program, except those that follow `<!-- not run -->`. A
`text` block directly after one of them is its output, in which `...` stands for any text.
"""

import doctest
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.sources import need_deltalake

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
FENCE = re.compile(r"( *)```(\S*)")
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
SHOWN_OUTPUT = re.compile(r"\s*```text\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
END_OF_EXAMPLE = "\x1e"


def examples(text):
    """Return the page's examples as one program, and the output shown for each example, or None.

    Each statement keeps its line number, so that a traceback points into the page.
    """
    lines = text.splitlines()
    program, outputs, indent, running = [], [], None, False
    for number, line in enumerate(lines):
        fence = FENCE.match(line)
        statement = line[indent:] if running and not fence else ""
        if fence and indent is None:
            indent = len(fence[1])
            running = fence[2] == "python" and lines[number - 1].strip() != "<!-- not run -->"
        elif fence:
            if running:
                statement = f"print(end={END_OF_EXAMPLE!r})"
                shown = SHOWN_OUTPUT.match("\n".join(lines[number + 1 :]))
                outputs.append(dedent(shown[1]) if shown else None)
            indent, running = None, False
        program.append(statement)
    assert indent is None, "a code block is never closed"
    return "\n".join(program), outputs


def anchors(text):
    """Return the anchors that GitHub gives to the page's headings, and those written in HTML."""
    prose = CODE_BLOCK.sub("", text)
    found = set(re.findall(r'<a (?:id|name)="([^"]+)"', prose))
    for heading in re.findall(r"^#+ (.*)", prose, re.MULTILINE):
        anchor = slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", CODE_BLOCK.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(link)
    return broken


def page_name(page):
    return str(page.relative_to(ROOT))


def test_examples_are_told_from_other_blocks():
    page = ["```python", "a", "```", "<!-- not run -->", "```python", "b", "```", "```text", "c"]
    page += ["```", "- item", "  ```python", "  d", "  ```", "", "  ```text", "  e", "  ```"]
    program, outputs = examples("\n".join(page))
    lines = enumerate(program.split("\n"))
    assert {n: line for n, line in lines if line and "print" not in line} == {1: "a", 12: "d"}
    assert outputs == [None, "e\n"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text())[1]], ids=page_name
)
def test_examples_run(page, tmp_path):
    if "import deltalake" in page.read_text(encoding="utf-8"):
        need_deltalake()
    program, outputs = examples(page.read_text())
    script, folder = tmp_path / f"{page.stem}_md.py", tmp_path / "empty"
    script.write_text(program)
    folder.mkdir()
    done = subprocess.run(
        [sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{page.name} (line numbers are the page's):\n{done.stderr}"
    for promised in re.findall(r"^print\(.*# \.\.\. (.*)", program, re.MULTILINE):
        assert promised in done.stdout
    checker, flags = doctest.OutputChecker(), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for shown, printed in zip(outputs, done.stdout.split(END_OF_EXAMPLE)[:-1], strict=True):
        if shown is not None:
            assert checker.check_output(shown, printed, flags), f"not\n{shown}but\n{printed}"


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# What `run` does\n## Ray\n## Ray\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#what-run-does", "other.md#ray-1", "#top", "https://example.com/"]
    bad = ["missing.md", "other.md#ray-2", "other.md#comment", "#ray"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n" + " ".join(f"[link]({link})" for link in good + bad))
    assert broken_links(page) == bad


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files_and_headings(page):
    assert broken_links(page) == []
