"""Every `>>>` example in the package runs as it is printed, alone, in an empty folder."""

import ast
import doctest
from pathlib import Path

import pytest

import floeberg as fb

PACKAGE = Path(fb.__file__).parent
_HAS_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef)


def examples():
    """Found in the source, so that collecting them imports no optional engine."""
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)) if ">>>" in source else ():
            if isinstance(node, _HAS_DOCSTRING) and ">>>" in (
                text := ast.get_docstring(node) or ""
            ):
                name = f"{path.relative_to(PACKAGE)}:{getattr(node, 'name', 'module')}"
                line = node.body[0].lineno - 1
                example = doctest.DocTestParser().get_doctest(text, {}, name, str(path), line)
                yield pytest.param(example, id=name)


@pytest.mark.parametrize("example", [*examples()])
def test_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failures = []
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(example, out=failures.append)
    assert not failures, "".join(failures)
