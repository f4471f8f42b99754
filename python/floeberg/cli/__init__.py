"""The `floeberg` command. Until one runs, nothing here imports pyarrow, the core or a catalog."""

from floeberg.cli.app import main

__all__ = ["main"]
