"""The `floeberg` command-line program.

`app` lists the commands and turns errors into exit codes, and `commands/` has their code. They
share `options` for their flags, `locate` to find a table, `output` for results on standard output,
and `messages` for everything else, which goes to standard error.

- `output` uses `values` to write each value, and `grid` to draw a table.
- `log` shows the library's log, and `remedies` says what to do about a catalog that fails.
- `batch` runs a command on many tables, and `serving` runs the REST catalog.
- `help` lays out `--help`, and `completion` suggests table names to a shell.

pyarrow, the Rust core and the catalogs are imported inside the commands, so that `--help` is quick.
"""

from floeberg.cli.app import main

__all__ = ["main"]
