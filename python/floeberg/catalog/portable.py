"""Access to a table's files, in a form that can be sent to another process."""

from functools import lru_cache

from floeberg._native import Storage, TableFiles
from floeberg.catalog.state import TableState
from floeberg.spec.codec import encode_layout
from floeberg.storage import open_storage
from floeberg.storage.settings import storage_settings

_Pairs = tuple[tuple[str, str], ...]


class PortableFiles:
    """When pickled, this holds the storage settings and keys, but no catalog credentials."""

    def __init__(self, state: TableState) -> None:
        self._settings = tuple(storage_settings(state.storage_properties).items())
        self._relocate = None if state.relocate is None else tuple(state.relocate.items())
        self._layout = encode_layout(state.metadata)
        # The original process keeps using the table's own storage, which can renew credentials.
        self._storage: Storage | None = state.storage

    @property
    def storage(self) -> Storage:
        return self._storage or _storage(self._settings, self._relocate)

    @property
    def files(self) -> TableFiles:
        return TableFiles(self.storage, self._layout)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_storage": None}


@lru_cache(maxsize=8)
def _storage(settings: _Pairs, relocate: _Pairs | None) -> Storage:
    """The result is cached, so that the tasks of one worker share their connections."""
    return open_storage(dict(settings), None if relocate is None else dict(relocate))
