"""Assembles the commands into one program, and turns errors into messages and exit codes."""

import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from floeberg.cli import log, messages
from floeberg.cli.commands import (
    adopt,
    alter,
    browse,
    changes,
    create,
    delete,
    doctor,
    drop,
    du,
    erase,
    load,
    maintain,
    recover,
    refs,
    scan,
    serve,
    sql,
    transfer,
    tree,
)
from floeberg.cli.help import Command, Program
from floeberg.cli.options import CatalogName, Verbose, Warehouse
from floeberg.errors import FloebergError, FloebergWarning

_COMMANDS: dict[str, dict[str, Any]] = {
    "Write data": {"load": load.load, "import": adopt.import_, "delete": delete.delete},
    "Read data": {"scan": scan.scan, "sql": sql.sql, "changes": changes.changes},
    "Inspect tables": {
        "ls": browse.ls,
        "describe": browse.describe,
        "history": browse.history,
        "files": browse.files,
        "du": du.du,
        "tree": tree.tree,
        "doctor": doctor.doctor,
    },
    "Manage tables": {
        "create": create.create,
        "alter": alter.alter,
        "rename": create.rename,
        "tag": refs.tag,
        "branch": refs.branch,
        "rollback": refs.rollback,
        "restore": recover.restore,
        "publish": recover.publish,
        "maintain": maintain.maintain,
        "verify": maintain.verify,
        "erase": erase.erase,
        "drop": drop.drop,
        "register": create.register,
    },
    "Move and back up": {"copy": transfer.copy, "relocate": transfer.relocate},
    "Share a catalog": {"serve": serve.serve, "client": serve.client},
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from floeberg._native import __version__

        print(f"floeberg {__version__}")
        raise typer.Exit


def _root(
    context: typer.Context,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    verbose: Verbose = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Load, query and maintain Apache Iceberg tables."""
    if context.invoked_subcommand is None:
        print(context.get_help())
    else:
        shared = {"warehouse": warehouse, "catalog": catalog, "verbose": verbose}
        context.default_map = {context.invoked_subcommand: shared}


def _runner(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command in what all commands share, which includes the option `--verbose`."""

    @wraps(command)
    def run(verbose: bool, **arguments: Any) -> None:
        if verbose:
            log.show_everything()
        _import_pyarrow_alone()
        try:
            command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            raise messages.PipeClosed from None

    signature = inspect.signature(command, eval_str=True)
    verbose = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose
    )
    parameters = [*signature.parameters.values(), verbose]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    return run


def _import_pyarrow_alone() -> None:
    """Stop pyarrow from importing NumPy and pandas, which takes longer than most commands.

    Both are optional for pyarrow, and no command needs them. It tries to import NumPy at once, and
    pandas when it first converts a list. We make it try now, while they are hidden. Other code can
    still import them afterwards.
    """

    class Absent:
        @staticmethod
        def find_spec(name: str, *_: object) -> None:
            if name in ("numpy", "pandas"):
                raise ModuleNotFoundError(name)

    finder: Any = Absent
    sys.meta_path.insert(0, finder)
    try:
        import pyarrow
        import pyarrow.compute

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


def program(first_argument: str = "") -> typer.Typer:
    """Assemble the program. If its first argument is a command, the others are left out.

    Typer builds a validator for each option of each command, which takes longer than a small scan.
    """
    is_command = any(first_argument in group for group in _COMMANDS.values())
    app = typer.Typer(
        cls=Program,
        add_completion=not is_command,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_root)
    for panel, group in _COMMANDS.items():
        for name, command in group.items():
            if name == first_argument or not is_command:
                app.command(name, cls=Command, rich_help_panel=panel)(_runner(command))
    return app


def main() -> NoReturn:
    """Run the program. It exits with 0, or with 1 on an error, 2 on wrong usage, 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    warnings.simplefilter("default", FloebergWarning)
    warnings.showwarning = lambda message, *_, **__: messages.warning(str(message))
    sys.excepthook = messages.crash
    with log.showing_warnings():
        sys.exit(_run())


def _run() -> int:
    app = program(*sys.argv[1:2])
    try:
        return int(app(prog_name="floeberg", standalone_mode=False) or 0)
    except (messages.PipeClosed, BrokenPipeError):
        # Python flushes standard output at exit, which would fail on the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except typer.Abort:
        messages.error("nothing was changed")
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" (see `{context.command_path} --help`)" if context else ""
        messages.error(getattr(error, "format_message", error.__str__)() + hint)
        return int(getattr(error, "exit_code", 2))
    except FloebergError as error:
        messages.error(messages.with_flags(str(error)))
    except UnicodeEncodeError as error:  # An argument is not in the locale's encoding.
        messages.error(f"{error.object!r} is not valid Unicode")
    except OSError as error:
        messages.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 1
