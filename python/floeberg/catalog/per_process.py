"""A dict for what must not be shared with another process, such as connections and locks."""

from typing import TypeVar

_Value = TypeVar("_Value")


class PerProcess(dict[int, _Value]):
    """Values by process id, so that a forked child makes its own. A pickled copy is empty."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PerProcess, ()
