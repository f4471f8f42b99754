"""A cache of loaded tables. The catalog is still asked each time which version is current."""

import hashlib
import os
import threading
from collections import OrderedDict
from contextlib import suppress

import msgspec

from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, TableState
from floeberg.lazy import cached_property
from floeberg.server.places import confined, local_path
from floeberg.spec.codec import encode_metadata

_BUDGET_BYTES = 16 * 2**20
"""Of JSON. The decoded metadata takes several times as much."""


class Loaded:
    """One version of a table, with what replies need of it."""

    def __init__(self, state: TableState) -> None:
        self.state = state
        self.json = encode_metadata(state.metadata)
        self.tag = hashlib.sha256(str(state.metadata_location).encode()).hexdigest()[:32]

    @cached_property
    def confined(self) -> TableState:
        return confined(self.state)

    def json_of_refs(self) -> bytes:
        """The metadata without the snapshots that no branch or tag points to."""
        metadata = self.state.metadata
        heads = {ref.snapshot_id for ref in metadata.refs.values()}
        snapshots = tuple(each for each in metadata.snapshots if each.snapshot_id in heads)
        return encode_metadata(msgspec.structs.replace(metadata, snapshots=snapshots))


class LoadedTables:
    """Keeps the tables that were used last."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._tables: OrderedDict[Identifier, Loaded] = OrderedDict()
        self._bytes = 0

    def at_hand(self, name: Identifier) -> Loaded | None:
        """The table's current version, if that can be had without waiting."""
        cached = self._tables.get(name)
        if (
            cached
            and self._backend.is_surely_current(cached.state)
            and _is_still_there(cached.state)
        ):
            with self._lock, suppress(KeyError):
                self._tables.move_to_end(name)
            return cached
        return None

    def load(self, name: Identifier) -> Loaded:
        if current := self.at_hand(name):
            return current
        cached = self._tables.get(name)
        known = cached.state if cached and _is_still_there(cached.state) else None
        return self.keep(self._backend.load(name, known))

    def keep(self, state: TableState) -> Loaded:
        known = self._tables.get(state.identifier)
        loaded = known if known and known.state is state else Loaded(state)
        with self._lock:
            if replaced := self._tables.pop(state.identifier, None):
                self._bytes -= len(replaced.json)
            self._tables[state.identifier] = loaded
            self._bytes += len(loaded.json)
            while self._bytes > _BUDGET_BYTES and len(self._tables) > 1:
                self._bytes -= len(self._tables.popitem(last=False)[1].json)
        return loaded


def _is_still_there(state: TableState) -> bool:
    """The cache should not hide a lost metadata file. Only a local one is cheap to look for."""
    path = local_path(state.metadata_location or "")
    return path is None or os.path.exists(path)
