"""Matches the column names of the data with those of a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from floeberg.errors import SchemaError


def fold_name(name: str) -> str:
    """Normalize a name for a comparison that ignores letter case and surrounding spaces."""
    return normalize("NFC", name).strip().casefold()


def child_path(parent: str, name: str) -> str:
    """Return the dotted path of a field. The parent of a top-level column is `""`."""
    return f"{parent}.{name}" if parent else name


def match_names(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Return the index in `names` of each wanted name, or None where it has no match.

    Exact matches come first. The remaining names match in another letter case, but only where
    that leaves one candidate on each side.
    """
    unused = {name: index for index, name in reversed(list(enumerate(names)))}
    result = [unused.pop(name, None) for name in wanted]
    if None in result and unused:
        candidates, unmatched = defaultdict(list), defaultdict(list)
        for name, index in unused.items():
            candidates[fold_name(name)].append(index)
        for place, name in enumerate(wanted):
            if result[place] is None:
                unmatched[fold_name(name)].append(place)
        for key, places in unmatched.items():
            if len(places) == len(candidates[key]) == 1:
                result[places[0]] = candidates[key][0]
    return result


def refuse_duplicates(names: Iterable[str], where: str) -> None:
    """Raise `SchemaError` if a name occurs twice. `where` is the subject of the message."""
    for name, count in Counter(names).items():
        if count > 1:
            raise SchemaError(f"{where} has {count} columns named {name!r}", column=name)
