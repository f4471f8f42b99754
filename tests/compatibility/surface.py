"""Describes all that programs can rely on, a line for each name and each command-line flag.

`python -m tests.compatibility.surface` pins it again, after an addition.
"""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import typer

import floeberg as fb
from floeberg.cli.app import program

PINNED = Path(__file__).with_name("surface.txt")
_NOT_IMPORTED = ("floeberg._", "floeberg.cli", "floeberg.engines.", "floeberg.operations.on_ray.")
"""These hand out no classes, and some need optional packages."""
_PROTOCOLS = {"__enter__", "__iter__", "__len__", "__getitem__", "__arrow_c_stream__"}
_PROTOCOLS |= {"__and__", "__or__", "__invert__", "__lt__", "__le__", "__gt__", "__ge__"}


def describe():
    return sorted({*_library(), *_command_line()})


def public_objects():
    """The exported names, and every class that they hand out, however indirectly, by name."""
    classes, found = _classes_by_name(), {}
    pending = [(name, getattr(fb, name)) for name in fb.__all__]
    while pending:
        name, thing = pending.pop()
        if name in found:
            continue
        found[name] = thing
        for member in [thing, *public_members(thing).values()]:
            for word in re.findall(r"\w+", _result_type(member)):
                pending.extend((word, cls) for cls in classes.get(word, []))
    return found


def public_members(thing):
    """A class's methods and properties, and the annotations of its fields as text, by name."""
    members = {}
    for base in reversed(thing.__mro__ if inspect.isclass(thing) else ()):
        if base.__module__.startswith("floeberg"):
            members |= vars(base) | {k: str(v) for k, v in inspect.get_annotations(base).items()}
    unwrapped = {name: getattr(value, "__func__", value) for name, value in members.items()}
    return {k: v for k, v in unwrapped.items() if not k.startswith("_") or k in _PROTOCOLS}


def signature(function):
    """The function's parameters and their defaults, without `self` and without annotations."""

    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and " at 0x" in repr(default):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([plain(p) for p in parameters if p.name not in ("self", "cls")])


def _library():
    yield from (f"floeberg.{name}" for name in fb.__all__)
    for name, thing in public_objects().items():
        if inspect.isfunction(thing):
            yield f"{name}{signature(thing)}"
        if inspect.isclass(thing) and issubclass(thing, BaseException):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-1])
        for key, member in public_members(thing).items():
            yield f"{name}.{key}{signature(member) if inspect.isfunction(member) else ''}"


def _classes_by_name():
    found = {}
    for module in pkgutil.walk_packages(fb.__path__, "floeberg."):
        if not module.name.startswith(_NOT_IMPORTED):
            for name, value in vars(importlib.import_module(module.name)).items():
                if inspect.isclass(value) and value.__module__ == module.name and name[0] != "_":
                    found.setdefault(name, []).append(value)
    return found


def _result_type(member):
    if isinstance(member, str):
        return member
    function = getattr(member, "fget", member)
    return str(getattr(function, "__annotations__", {}).get("return", ""))


def _command_line():
    root = typer.main.get_command(program())
    commands = {"floeberg": root} | {f"floeberg {n}": c for n, c in root.commands.items()}
    for name, command in commands.items():
        arguments = [p.name.upper() for p in command.params if p.param_type_name == "argument"]
        yield " ".join(["$", name, *arguments])
        options = [p for p in command.params if p.param_type_name == "option"]
        yield from (f"$ {name} {flag}" for p in options for flag in p.opts + p.secondary_opts)


if __name__ == "__main__":
    PINNED.write_text("\n".join(describe()) + "\n")
