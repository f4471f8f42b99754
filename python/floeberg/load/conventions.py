"""Which decimal mark and which order of day and month each column of each file uses.

A value such as 1.234 or 01/02/2024 cannot tell. Then other values do, the nearest first: those
of its column, of that column in other files, of its file, and of all files.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert import numbers, times
from floeberg.convert.checks import Misfit, every, matches, some
from floeberg.convert.primitives import is_text
from floeberg.convert.storable import folded, joined
from floeberg.convert.text import NAN_SPELLINGS, NULL_SPELLINGS, nulled
from floeberg.errors import SchemaError
from floeberg.load.options import ReadOptions
from floeberg.load.part import Part

_Place = tuple[Part, str]


class Ambiguous(SchemaError):
    """Only an option can say how a value is to be read."""


@dataclass
class _Question:
    grammar: str
    evidence: Callable[[pa.Array], tuple[str | None, str | None]]
    settled: dict[_Place, str] = field(default_factory=dict)
    everywhere: dict[_Place, str] | None = None
    """What each column proves. Finding out takes a pass over the whole input."""


class Conventions:
    def __init__(
        self, parts: Sequence[Part], options: ReadOptions, known: Sequence[pa.Field]
    ) -> None:
        self._parts, self.options, self._known = parts, options, known
        self.marks = _Question(numbers.ANY_NUMBER, numbers.mark_evidence)
        self.orders = _Question(times.ANY_DATE, times.order_evidence)

    def spelling(self, part: Part, path: str) -> "ColumnSpelling":
        return ColumnSpelling(self, part, path)

    def cleaned(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        spellings = self.options.get("null_values")
        if spellings is None:
            if every(pc.ascii_is_decimal(text)):
                return text
            spellings = NULL_SPELLINGS if keep_nan else NULL_SPELLINGS + NAN_SPELLINGS
        return nulled(pc.utf8_trim_whitespace(text), ["", *spellings])

    def answer(
        self, question: _Question, place: _Place, text: pa.Array
    ) -> tuple[str | None, str | None]:
        """The answer if there is one, and the value that made it take more than its column."""
        if place in question.settled:
            return question.settled[place], None
        answer, doubt = question.evidence(text)
        if answer or not doubt:
            return answer, None
        proved = self._everywhere(question)
        if place in proved:
            return proved[place], None
        part, path = place
        for answers in (
            {found for (_, name), found in proved.items() if name == path},
            {found for (other, _), found in proved.items() if other is part},
            set(proved.values()),
        ):
            if answers:
                return answers.pop() if len(answers) == 1 else None, doubt
        return None, doubt

    def _everywhere(self, question: _Question) -> dict[_Place, str]:
        if question.everywhere is None:
            proved: dict[_Place, str] = {}
            other_text: set[_Place] = set()
            for part in self._parts:
                for batch in part.batches(self._known) if part.typed_by_hand else ():
                    for path, text in string_leaves(batch.to_struct_array()):
                        place = part, folded(path)
                        if place in other_text or place in proved:
                            continue
                        text = pc.unique(self.cleaned(text, keep_nan=False))
                        fitting = matches(text, question.grammar)
                        if fitting.false_count > fitting.true_count:
                            other_text.add(place)
                        elif answer := question.evidence(text)[0]:
                            proved[place] = answer
            question.everywhere = proved
        return question.everywhere


class ColumnSpelling:
    """The `Spelling` of one column of one file."""

    def __init__(self, conventions: Conventions, part: Part, path: str) -> None:
        self._all, self._part, self._path = conventions, part, path
        self._place = part, folded(path)

    def cleaned(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        return self._all.cleaned(text, keep_nan=keep_nan)

    def plain_numbers(self, text: pa.Array) -> pa.Array:
        if numbers.are_integers(text):
            return text
        mark = self.mark(text)
        try:
            return numbers.plain_numbers(text, mark)
        except Misfit:
            if every(matches(text, numbers.ANY_NUMBER)):
                raise Misfit(f"the decimal mark of this column is {mark!r}") from None
            raise

    def mark(self, text: pa.Array) -> str:
        if "decimal" in self._all.options:
            return self._all.options["decimal"]
        mark, doubt = self._all.answer(self._all.marks, self._place, text)
        if doubt:
            delimiter = self._part.delimiter
            usual = "." if delimiter == "," or ("." in doubt and delimiter != ";") else None
            if usual and not mark and delimiter in ("\t", "|"):
                self._part.warn(
                    f"{self._part.file.name}: column {self._path!r}: took the point in {doubt!r} "
                    'for the decimal mark; pass decimal="," if it separates thousands'
                )
            if (mark == "," and delimiter in (",", "")) or not (mark := mark or usual):
                raise Ambiguous(
                    f"{self._part.file.name}: column {self._path!r}: {doubt!r} may have decimals "
                    'or thousands; pass decimal="." or decimal=","'
                )
        if mark:
            self._all.marks.settled[self._place] = mark
        return mark or "."

    def date_order(self, text: pa.Array) -> str | None:
        if "date_order" in self._all.options:
            return self._all.options["date_order"]
        if some(matches(text, times.SHORT_YEAR)):
            raise Misfit('its year has two digits; pass date_order="dmy", "mdy" or "ymd"')
        order, doubt = self._all.answer(self._all.orders, self._place, text)
        if doubt and not order:
            raise Ambiguous(
                f"{self._part.file.name}: column {self._path!r}: day and month are ambiguous in "
                f'{doubt!r}; pass date_order="dmy" or date_order="mdy"'
            )
        if order:
            self._all.orders.settled[self._place] = order
        return order or "dmy"  # where no value is in doubt, both orders read the same


def string_leaves(values: pa.Array, path: str = "") -> Iterator[tuple[str, pa.Array]]:
    if is_text(values.type):
        yield path, values.cast(pa.string())
    elif types.is_struct(values.type):
        for name, child in zip(values.type.names, values.flatten(), strict=True):
            yield from string_leaves(child, joined(path, name))
    elif types.is_list(values.type):
        yield from string_leaves(values.flatten(), joined(path, "element"))
