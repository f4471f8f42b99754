"""Keeps the JSON keys that floeberg does not know, so that a commit does not drop them.

A key's place is a path of object keys and list items. A list item is named by its id, since
commits add and remove items; an item without an id is named by its position.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from msgspec import inspect

from floeberg.spec.metadata import UnknownKey

_ID_KEYS = ("version-id", "timestamp-ms", "schema-id", "spec-id", "order-id", "id", "field-id")


def remove_unknown(document: dict[str, Any], model: type) -> tuple[UnknownKey, ...]:
    """Remove the keys that `model` lacks from a document and return them. Nulls are removed too."""
    return tuple(_remove(document, _type_info(model), ()))


def restore_unknown(document: dict[str, Any], keys: Sequence[UnknownKey]) -> None:
    """Put each key back, unless the object that held it has been removed from the metadata."""
    lists: dict[int, dict[str | int, Any]] = {}
    for unknown in keys:
        place: Any = document
        for step in unknown.path:
            if isinstance(place, list | tuple):
                if id(place) not in lists:
                    lists[id(place)] = dict(_items(place))
                place = lists[id(place)]
            place = place.get(step) if isinstance(place, dict) else None
        if isinstance(place, dict):
            place.setdefault(unknown.key, unknown.value)


@cache
def _type_info(model: type) -> inspect.Type:
    return inspect.type_info(model)


def _items(values: Sequence[Any]) -> Iterator[tuple[str | int, Any]]:
    for position, value in enumerate(values):
        keys = ("snapshot-id", *_ID_KEYS) if isinstance(value, dict) else ()
        name = next((value[key] for key in keys if key in value), position)
        yield name if isinstance(name, int) else position, value


def _has_tag(value: dict[str, Any], kind: inspect.StructType) -> bool:
    return kind.tag_field is None or kind.tag == value.get(kind.tag_field)


def _remove(value: Any, kind: inspect.Type, path: tuple[str | int, ...]) -> Iterator[UnknownKey]:
    match kind, value:
        case inspect.UnionType(), dict():
            for option in kind.types:
                if isinstance(option, inspect.StructType) and _has_tag(value, option):
                    yield from _remove(value, option, path)
        case inspect.VarTupleType() | inspect.ListType(), list():
            for name, item in _items(value):
                yield from _remove(item, kind.item_type, (*path, name))
        case inspect.DictType(value_type=inspect.StructType()), dict():
            for key, item in value.items():
                yield from _remove(item, kind.value_type, (*path, key))
        case inspect.StructType(), dict():
            fields = {field.encode_name: field.type for field in kind.fields}
            for key in [*value]:
                if key not in fields and key != kind.tag_field:
                    yield UnknownKey(path, key, value.pop(key))
                elif value[key] is None:
                    del value[key]
                elif key in fields and isinstance(value[key], dict | list):
                    yield from _remove(value[key], fields[key], (*path, key))
