"""The layout of `--help`.

Typer's own layout shows Python types, as in `--evolve <bool>`. These classes print the usual Unix
form instead: a usage line, a description, and a list of options under each heading.
"""

from collections import defaultdict
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

_Sections = defaultdict[str, list[tuple[str, str]]]


class Command(TyperCommand):
    """A command such as `floeberg load`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        arguments = [p.metavar or "" for p in self.params if isinstance(p, TyperArgument)]
        formatter.write_usage(ctx.command_path, " ".join(["[OPTIONS]", *arguments]))
        _write_sections(formatter, self.help, _parameters(self.get_params(ctx)))


class Program(TyperGroup):
    """`floeberg` itself, whose help lists the commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write_usage(ctx.command_path, "[OPTIONS] COMMAND [ARGUMENTS]")
        commands: _Sections = defaultdict(list)
        for name, command in self.commands.items():
            assert isinstance(command, Command)
            summary = (command.help or "").partition("\n\n")[0]
            commands[command.rich_help_panel or "Commands"].append((name, summary))
        _write_sections(formatter, self.help, commands | _parameters(self.get_params(ctx)))
        formatter.write_paragraph()
        formatter.write_text(f"Run `{ctx.command_path} COMMAND --help` for a command's options.")


def _parameters(parameters: list[Any]) -> _Sections:
    """The rows that describe arguments and options, by heading."""
    sections: _Sections = defaultdict(list, Arguments=[], Options=[])
    for parameter in parameters:
        if isinstance(parameter, TyperArgument):
            sections["Arguments"].append((parameter.metavar or "", _description(parameter)))
        elif isinstance(parameter, TyperOption):
            heading = parameter.rich_help_panel or "Options"
            sections[heading].append((_spelling(parameter), _description(parameter)))
    return sections


def _spelling(option: TyperOption) -> str:
    """Such as `-o, --output FILE`. Long names line up, whether or not there is a short one."""
    names = ", ".join(sorted(option.opts, key=len))
    indent = "    " if names.startswith("--") else ""
    return f"{indent}{names} {option.metavar or ''}".rstrip()


def _description(parameter: TyperArgument | TyperOption) -> str:
    default = f" [default: {parameter.default}]" if isinstance(parameter.default, str) else ""
    repeats = " [repeatable]" if isinstance(parameter, TyperOption) and parameter.multiple else ""
    return f"{parameter.help}{default}{repeats}"


def _write_sections(formatter: Any, description: str | None, sections: _Sections) -> None:
    formatter.write_paragraph()
    formatter.write_text(description or "")
    width = max(len(name) for rows in sections.values() for name, _ in rows)
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows])
