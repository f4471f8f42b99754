"""A temporary local copy of a source's log, for the library that reads it.

`deltalake` and `hudi` have storage clients of their own. Those lack some of floeberg's stores and
ways to log in, so they are shown a local folder instead, and never get a credential.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from floeberg import _native
from floeberg.errors import CorruptFileError, FloebergError, UnsupportedError
from floeberg.progress import report

_DOWNLOADS = 16


def sizes_in(
    storage: _native.Storage, folder: str, below: str = "", *, recursive: bool = True
) -> dict[str, int]:
    """The size of each file in a folder or one `below` it, by its path within the former."""
    listed = storage.list(f"{folder}/{below}".rstrip("/"), recursive=recursive)
    paths = (location[len(folder) + 1 :] for location in listed["location"].to_pylist())
    return dict(zip(paths, listed["size"].to_pylist(), strict=True))


@dataclass(frozen=True)
class LocalCopy:
    """A local folder that stands for `folder`. Files are named by their paths within either."""

    storage: _native.Storage
    folder: str
    root: Path

    def download(self, paths: Iterable[str]) -> None:
        def one(path: str) -> None:
            self._place(path).write_bytes(self.storage.read(f"{self.folder}/{path}"))

        wanted, pool = [*paths], ThreadPoolExecutor(_DOWNLOADS)
        try:
            for done, _ in enumerate(pool.map(one, wanted), 1):
                report("Reading the log", done, len(wanted))
        finally:
            pool.shutdown(cancel_futures=True)

    def leave_empty(self, sizes: Mapping[str, int]) -> None:
        """Make sparse files of these sizes, for a library that only lists them."""
        for path, size in sizes.items():
            with self._place(path).open("wb") as file:
                file.truncate(size)

    def _place(self, path: str) -> Path:
        if ".." in Path(path).parts or Path(path).anchor:
            raise CorruptFileError(f"{self.folder} names a file outside itself: {path}")
        place = self.root / path
        place.parent.mkdir(parents=True, exist_ok=True)
        return place


@contextmanager
def local_copy(storage: _native.Storage, folder: str) -> Iterator[LocalCopy]:
    """An empty copy of the folder, which is deleted when the block ends."""
    with TemporaryDirectory(prefix="floeberg-log-") as root:
        yield LocalCopy(storage, folder, Path(root).resolve())


@contextmanager
def library_errors(library: str, folder: str, root: Path) -> Iterator[None]:
    """Raise what a library raises as floeberg's errors, with `folder` in place of its `root`."""
    try:
        yield
    except (FloebergError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        reason = reason.replace(root.as_uri(), folder).replace(str(root), folder)
        is_unsupported = any(
            word in reason.lower() for word in ("support", "feature", "implement", "payload")
        )
        kind = UnsupportedError if is_unsupported else CorruptFileError
        raise kind(f"{library} cannot read the table at {folder}: {reason}") from None
