"""The interface of the readers for each file format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from floeberg.load.input_file import InputFile
from floeberg.load.options import ReadOptions
from floeberg.warn import warn


class FileReader(ABC):
    """Reads one file of the input, any number of times.

    Attributes:
        format: The name of the file format, as the `file_format` option has it.
        is_text: Whether its strings may write nulls, numbers and dates in people's notations.
        only_strings: Whether all of its values arrive as strings, even numbers.
        encoding: The encoding of a text file, once reading has shown it.
        delimiter: The delimiter of a CSV file, once reading has shown it.
        is_empty_array: Whether the file says that it has no rows, as `[]` does. A file of no bytes
            does not say so.
        marks_omitted: Set this to have a key that a row lacks told from a null, as
            `floeberg.convert.omitted` describes.
    """

    is_text = only_strings = is_empty_array = marks_omitted = False
    format = encoding = delimiter = ""

    def __init__(self, file: InputFile, options: ReadOptions, known: Sequence[pa.Field]) -> None:
        """`known` are the columns whose types the table or `column_types` gives."""
        self.file, self.options, self.known = file, options, known
        self._warned: set[str] = set()
        self._held: list[str] | None = None

    def declared_schema(self) -> pa.Schema | None:
        """Return the file's columns, if they are known without reading all of its rows."""
        return None

    @abstractmethod
    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        """Yield the rows, in any types that can be cast to the `wanted` ones without loss."""

    @contextmanager
    def holding_warnings(self) -> Iterator[list[str]]:
        """Collect the warnings of the block, so that the caller can give them later."""
        outer = self._held
        try:
            self._held = []
            yield self._held
        finally:
            self._held = outer

    def warn(self, message: str) -> None:
        """Give a warning only once, however often the file is read."""
        if self._held is not None:
            self._held.append(message)
        elif message not in self._warned:
            self._warned.add(message)
            warn(message)
