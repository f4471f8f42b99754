"""The Python examples of the README and the manual run as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
FENCE = re.compile(r"( *)```(\S*)")


def examples(text):
    """The page's runnable blocks as one program, with each statement on its line of the page."""
    program, previous, indent, running = [], "", None, False
    for line in text.splitlines():
        fence = FENCE.match(line)
        if fence and indent is None:
            indent = len(fence[1])
            running = fence[2] == "python" and previous.strip() != "<!-- not run -->"
        elif fence:
            indent, running = None, False
        program.append(line[indent:] if running and not fence else "")
        previous = line
    assert indent is None, "a code block is never closed"
    return "\n".join(program)


def test_examples_are_told_from_other_blocks():
    page = ["```python", "a", "```", "<!-- not run -->", "```python", "b", "```", "```sh", "c"]
    page += ["```", "- item", "  ```python", "  d", "  ```"]
    lines = examples("\n".join(page)).splitlines()
    assert {number: line for number, line in enumerate(lines) if line} == {1: "a", 12: "d"}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page.read_text()).strip()],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, tmp_path):
    script, folder = tmp_path / f"{page.stem}_md.py", tmp_path / "empty"
    script.write_text(examples(page.read_text()))
    folder.mkdir()
    done = subprocess.run(
        [sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{page.name} (line numbers are the page's):\n{done.stderr}"
    for promised in re.findall(r"^print\(.*# \.\.\. (.*)", script.read_text(), re.MULTILINE):
        assert promised in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
