"""Controls the process's cache of decoded manifests."""

from floeberg import _native
from floeberg.errors import InvalidArgumentError


def clear_cache() -> None:
    """Empty the process's cache of manifests, so that the next plan reads them from storage."""
    _native.clear_cache()


def set_cache_size(size_bytes: int) -> None:
    """Limit the memory that the process's cache of manifests takes.

    Args:
        size_bytes: The limit in bytes. 0 turns the cache off.

    Raises:
        InvalidArgumentError: If the size is negative or is not an integer.
    """
    if not isinstance(size_bytes, int) or not 0 <= size_bytes < 2**63:
        raise InvalidArgumentError(f"the cache size is a number of bytes, not {size_bytes!r}")
    _native.set_cache_size(size_bytes)
