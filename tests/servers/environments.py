"""Python environments with other releases than those of `.venv`, kept under `.cache/`.

uv makes them, because it takes seconds and stores each package once.
"""

import os
import subprocess
import sys

from tests.servers.jars import CACHE


def python_with(name, requirements, *, python=sys.executable, overrides=()):
    """The interpreter of a new environment with the newest releases that meet `requirements`.

    The pins in `overrides` hold even against a package that asks for another release.
    """
    folder = CACHE / "environments" / name
    _uv("venv", "--clear", "--python", python, folder)
    (folder / "overrides.txt").write_text("\n".join(overrides))
    options = ["--python", folder, "--upgrade", "--overrides", folder / "overrides.txt"]
    _uv("pip", "install", *options, *requirements)
    return folder / "bin" / "python"


def resolved(requirements, python=sys.executable):
    """A pin for each package that installing `requirements` would bring today."""
    options = ["--python", python, "--upgrade", "--no-header", "--no-annotate"]
    return _uv("pip", "compile", *options, "-", stdin="\n".join(requirements)).splitlines()


def without_this_environment():
    """The environment variables for a process that must import only its own packages."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}


def _uv(*arguments, stdin=""):
    command = [sys.executable, "-m", "uv", "--cache-dir", CACHE / "uv", "--no-python-downloads"]
    done = subprocess.run(
        [*command, *arguments], input=stdin, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"uv {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return done.stdout
