"""Access to a table's files, in a form that can be sent to another process."""

import pickle
from collections.abc import Callable
from functools import lru_cache, partial

from floeberg._native import Storage, TableFiles
from floeberg.catalog.state import TableState
from floeberg.spec.codec import encode_layout
from floeberg.storage import open_storage
from floeberg.storage.settings import storage_settings


class PortableFiles:
    """When pickled, this holds the storage settings and keys.

    It holds the catalog's credentials only with `may_ask_catalog`, and only if the catalog vends
    keys or signs requests. Without them, another process cannot renew vended keys.
    """

    def __init__(self, state: TableState, *, may_ask_catalog: bool = False) -> None:
        plain = partial(open_storage, storage_settings(state.storage_properties), state.relocate)
        self._opener = pickle.dumps(state.reopen if may_ask_catalog and state.reopen else plain)
        self._layout = encode_layout(state.metadata)
        # The original process keeps using the table's own storage, which can renew credentials.
        self._storage: Storage | None = state.storage

    @property
    def storage(self) -> Storage:
        return self._storage or _storage(self._opener)

    @property
    def files(self) -> TableFiles:
        return TableFiles(self.storage, self._layout)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_storage": None}


@lru_cache(maxsize=8)
def _storage(pickled_opener: bytes) -> Storage:
    """The result is cached, so that the tasks of one worker share connections and credentials."""
    opener: Callable[[], Storage] = pickle.loads(pickled_opener)
    return opener()
