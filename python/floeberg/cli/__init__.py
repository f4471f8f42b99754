"""The `floeberg` command-line program.

`app` lists the commands and turns errors into exit codes, and `commands/` has their code. They
share `options` for their flags, `locate` to find a table, `output` for results on standard output,
and `messages` for everything else, which goes to standard error.

pyarrow, the Rust core and the catalogs are imported inside the commands, so that `--help` is quick.
"""

from floeberg.cli.app import main

__all__ = ["main"]
