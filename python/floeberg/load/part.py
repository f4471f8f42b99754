"""What every kind of input file offers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa

from floeberg.errors import FloebergWarning
from floeberg.load.options import ReadOptions
from floeberg.load.paths import InputFile


class Part(ABC):
    """One file of the input. It can be read any number of times."""

    typed_by_hand = False
    """Whether its strings may spell dates, numbers and nulls in people's ways."""
    only_strings = False
    """Whether a number, too, can only arrive as a string."""
    delimiter = ""
    has_no_rows = False
    """Whether it was found to say so, as `[]` does and a file of no bytes does not."""
    marks_gaps = False
    """Set to ask that a key which a row lacks is told from a null; see `floeberg.convert.gaps`."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self.file, self.options = file, options
        self._warned: set[str] = set()

    def declared(self) -> pa.Schema | None:
        """Its columns, if they can be told without reading all rows."""
        return None

    @abstractmethod
    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        """Its rows, in types of its own choice, from which `wanted` can be cast without loss."""

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, FloebergWarning, stacklevel=2)
