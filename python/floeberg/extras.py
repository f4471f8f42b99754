"""Imports of the packages that only some features need."""

from importlib import import_module
from typing import Any

from floeberg.errors import UnsupportedError


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional module, or raise an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"{purpose} needs {module}. In floeberg's source folder, run: pip install '.[{extra}]'"
        ) from error
