"""The public API with its parsed docstrings, for the reference page and for the checks.

`tests.compatibility.surface` decides what is public. griffe reads the source, so annotations come
out as they are written, whatever the version of Python.
"""

import ast
import inspect
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import griffe

import floeberg as fb
from floeberg.load import ReadOptions
from tests.compatibility.surface import public_members, public_objects, signature

_MODULE_NAMES = {"dt": "datetime", "pa": "pyarrow", "pd": "pandas", "pl": "polars"}
_STYLE = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}


@dataclass
class Docs:
    """A Google-style docstring, by section. `unknown` has the titles of any other sections."""

    text: str = ""
    arguments: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)
    result: str = ""
    errors: list = field(default_factory=list)
    example: str = ""
    unknown: list = field(default_factory=list)


@dataclass
class Function:
    name: str
    signature: inspect.Signature
    argument_types: dict
    result_type: str
    docs: Docs


@dataclass
class Attribute:
    """A field or a property."""

    name: str
    type: str
    description: str


@dataclass
class Class:
    name: str
    bases: list
    attributes: list
    methods: list
    docs: Docs


@cache
def api():
    """Every public class and function by name, and the options that writes take."""
    described = {}
    for name, thing in (public_objects() | {"ReadOptions": ReadOptions}).items():
        if inspect.isclass(thing):
            described[name] = _class(thing)
        elif inspect.isfunction(thing):
            described[name] = _function(name, thing)
    return described


def functions():
    """Every public function and method."""
    for thing in api().values():
        yield from thing.methods if isinstance(thing, Class) else [thing]


@cache
def package():
    return griffe.load("floeberg", search_paths=[Path(fb.__file__).parents[1]])


def parse(docstring):
    """Sort a griffe docstring, or None, into its sections."""
    docs = Docs()
    for section in docstring.parse("google", **_STYLE) if docstring else []:
        match section.kind.value:
            case "text":
                docs.text = f"{docs.text}\n\n{section.value}".strip()
            case "parameters":
                docs.arguments = {item.name.lstrip("*"): item.description for item in section.value}
            case "attributes":
                docs.attributes = {item.name: item.description for item in section.value}
            case "returns" | "yields":
                # griffe takes a sentence's words before a colon for a type.
                docs.result = _section_text(docstring.value, section.kind.value.title())
            case "raises":
                docs.errors = [(str(item.annotation), item.description) for item in section.value]
            case "admonition" if section.title == "Example":
                docs.example = section.value.description
            case kind:
                docs.unknown.append(section.title or kind)
    return docs


def _section_text(docstring, title):
    return inspect.cleandoc(docstring.partition(f"\n{title}:")[2].partition("\n\n")[0])


def _source_of(thing):
    return package()[f"{thing.__module__}.{thing.__qualname__}".removeprefix("floeberg.")]


def _function(name, function):
    source, plain = _source_of(function), signature(function)
    owner = name.partition(".")[0]
    types = {key: _type_text(source.parameters[key].annotation, owner) for key in plain.parameters}
    return Function(name, plain, types, _type_text(source.returns, owner), parse(source.docstring))


def _class(cls):
    name, source = cls.__name__, _source_of(cls)
    listed = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("floeberg"):
            listed |= parse(_source_of(base).docstring).attributes
    attributes, methods = [], []
    for key, member in public_members(cls).items():
        if inspect.isfunction(member):
            methods.append(_function(f"{name}.{key}", member))
            continue
        declared = source.all_members[key]
        description = listed.get(key) or parse(declared.docstring).text
        kind = declared.returns if declared.is_function else declared.annotation
        attributes.append(Attribute(key, _type_text(kind, name), description))
    bases = [base.__name__ for base in cls.__bases__]
    return Class(name, bases, attributes, methods, parse(source.docstring))


def _type_text(annotation, owner):
    """An annotation, with the package's type aliases written out, since they are not public."""
    if annotation is None or isinstance(annotation, str):
        return annotation or ""
    text = "".join(_word(part, owner) for part in annotation.iterate(flat=True))
    return re.sub(r"^Unpack\[(.*)\]$", r"\1", text).replace(" | None | None", " | None")


def _word(part, owner):
    if isinstance(part, str):
        return part
    if part.name == "Self":
        return owner
    top, _, path = part.canonical_path.partition(".")
    if top == "floeberg" and path and (target := package()[path]).is_attribute:
        # An alias may be written as a string, which has to be parsed.
        value = ast.parse(str(target.value), mode="eval").body
        return _type_text(griffe.get_expression(value, target.parent, parse_strings=True), owner)
    return _MODULE_NAMES.get(part.name, part.name)
