"""Each public docstring names every argument, the result and the errors, and nothing untrue."""

import builtins
import inspect

import griffe
import pytest

import floeberg as fb
from tests.reference.model import Class, Function, api, functions, parse

# Functions that take arguments, and yet have no error to document.
RAISES_NOTHING = {
    f"{owner}.{method}"
    for owners, methods in {
        "Table": "snapshot_as_of_timestamp snapshot_by_id snapshot_by_name",
        "TableMetadata": "schema_by_id snapshot_by_id snapshot_by_name",
        "Schema": "find_column_name",
        "View": "sql_for",
        "Table Transaction": "update_schema update_sort_order update_spec",
        "Scan IncrementalAppendScan": "use_ref",
        "IncrementalAppendScan": (
            "from_snapshot_id_exclusive from_snapshot_id_inclusive to_snapshot_id_inclusive"
        ),
    }.items()
    for owner in owners.split()
    for method in methods.split()
}


def function_faults(function):
    docs, parameters = function.docs, function.signature.parameters
    if not docs.text:
        yield "has no docstring"
        return
    yield from (f"does not describe {name}" for name in parameters if not docs.arguments.get(name))
    yield from (f"has no argument {name}" for name in docs.arguments if name not in parameters)
    # For a function without arguments, the first sentence says what it returns.
    if parameters and function.result_type != "None" and not docs.result:
        yield "has no Returns section"
    if function.result_type == "None" and docs.result:
        yield "returns nothing"
    if parameters and not docs.errors and function.name not in RAISES_NOTHING:
        yield "has no Raises section"
    for name, _ in docs.errors:
        error = getattr(fb, name, None) or getattr(builtins, name, None)
        if not (inspect.isclass(error) and issubclass(error, BaseException)):
            yield f"names {name}, which is no error class"
    yield from (f"has a section {title}, which the reference omits" for title in docs.unknown)


def class_faults(cls):
    if not cls.docs.text:
        yield "has no docstring"
    names = [attribute.name for attribute in cls.attributes]
    yield from (f"does not describe {a.name}" for a in cls.attributes if not a.description)
    yield from (f"has no attribute {name}" for name in cls.docs.attributes if name not in names)
    yield from (f"has a section {title}, which the reference omits" for title in cls.docs.unknown)


def test_public_docstrings_are_complete():
    classes = [thing for thing in api().values() if isinstance(thing, Class)]
    faults = [f"{cls.name} {fault}" for cls in classes for fault in class_faults(cls)]
    faults += [f"{each.name} {fault}" for each in functions() for fault in function_faults(each)]
    assert not faults, "\n".join(sorted(faults))


def test_the_list_of_functions_without_errors_is_current():
    assert {each.name for each in functions() if not each.docs.errors} >= RAISES_NOTHING


@pytest.mark.parametrize(
    ("before", "after", "faults"),
    [
        ("", "", []),
        ("name:", "nmae:", ["does not describe name", "has no argument nmae"]),
        ("Returns:\n    The table.\n\n", "", ["has no Returns section"]),
        (
            "Raises:",
            "Throws:",
            ["has no Raises section", "has a section Throws, which the reference omits"],
        ),
        ("NoSuchTableError", "Table", ["names Table, which is no error class"]),
    ],
)
def test_the_check_finds_faults(before, after, faults):
    text = (
        "Load a table.\n\nArgs:\n    name: Its name.\n\nReturns:\n    The table.\n\n"
        "Raises:\n    NoSuchTableError: If it does not exist."
    )
    docs = parse(griffe.Docstring(text.replace(before, after)))
    function = Function("load", inspect.signature(lambda name: None), {}, "Table", docs)
    assert [*function_faults(function)] == faults
