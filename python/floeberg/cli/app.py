"""The list of commands, and how a run of any of them ends."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from floeberg.cli import messages
from floeberg.cli.commands import (
    alter,
    browse,
    changes,
    drop,
    load,
    maintain,
    refs,
    scan,
    sql,
    tree,
)
from floeberg.cli.options import CatalogName, Warehouse
from floeberg.errors import FloebergError, FloebergWarning

_COMMANDS: dict[str, dict[str, Any]] = {
    "Write": {"load": load.load, "import": load.import_},
    "Read": {"scan": scan.scan, "sql": sql.sql, "changes": changes.changes},
    "Look around": {
        "ls": browse.ls,
        "describe": browse.describe,
        "history": browse.history,
        "files": browse.files,
        "tree": tree.tree,
    },
    "Manage": {
        "alter": alter.alter,
        "tag": refs.tag,
        "branch": refs.branch,
        "rollback": refs.rollback,
        "maintain": maintain.maintain,
        "verify": maintain.verify,
        "drop": drop.drop,
    },
}

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from floeberg._native import __version__

        print(f"floeberg {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Load, query and look after Apache Iceberg tables."""
    if context.invoked_subcommand is None:
        print(context.get_help())
    else:
        shared = {"warehouse": warehouse, "catalog": catalog}
        context.default_map = {context.invoked_subcommand: shared}


def _runner(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        _keep_pandas_out()
        try:
            command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            raise messages.PipeClosed from None

    return run


def _keep_pandas_out() -> None:
    """pyarrow imports pandas, if it can, the first time that it sees a list. That takes longer
    than most commands, so let it try now and fail. Whoever needs pandas can still import it."""

    class Absent:
        @staticmethod
        def find_spec(name: str, *_: object) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    import pyarrow

    finder: Any = Absent
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


for _panel, _group in _COMMANDS.items():
    for _name, _command in _group.items():
        app.command(_name, rich_help_panel=_panel)(_runner(_command))


def main() -> NoReturn:
    """Exits with 0, with 1 after an error, with 2 after wrong usage, and with 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    warnings.simplefilter("default", FloebergWarning)
    warnings.showwarning = lambda message, *_, **__: messages.warning(str(message))
    sys.excepthook = messages.crash
    sys.exit(_run())


def _run() -> int:
    try:
        return int(app(prog_name="floeberg", standalone_mode=False) or 0)
    except (messages.PipeClosed, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 0
    except typer.Abort:
        messages.error("nothing was changed")
    except typer.TyperException as error:
        messages.error(getattr(error, "format_message", error.__str__)())
        return int(getattr(error, "exit_code", 2))
    except FloebergError as error:
        messages.error(messages.with_flags(str(error)))
    except UnicodeEncodeError as error:  # bytes in an argument that are not of the locale
        messages.error(f"{error.object!r} is not valid Unicode")
    except OSError as error:
        messages.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 1
