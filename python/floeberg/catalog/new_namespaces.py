"""Creates the namespaces that a new table needs, and drops them again if it is not created."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier
from floeberg.errors import (
    CatalogError,
    CommitStateUnknownError,
    FloebergError,
    NamespaceAlreadyExistsError,
)

_LOG = logging.getLogger(__name__)


class NewNamespaces:
    """The namespaces that one operation has created."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._created: list[Identifier] = []

    def ensure(self, namespace: Identifier, properties: dict[str, str] | None = None) -> None:
        """Create each missing level of a namespace. The last gets the properties, if it is new."""
        for level in (namespace[: depth + 1] for depth in range(len(namespace))):
            if self._backend.namespace_exists(level):
                continue
            own = properties if level == namespace else None
            try:
                self._backend.create_namespace(level, own or {})
                self._created.append(level)
            except NamespaceAlreadyExistsError:
                pass
            except CatalogError:
                # Some servers answer 500 to the loser of a race to create a namespace.
                if not self._backend.namespace_exists(level):
                    raise

    @contextmanager
    def dropped_on_failure(self) -> Iterator[None]:
        """If the block fails, drop the namespaces, unless its commit may have landed."""
        try:
            yield
        except CommitStateUnknownError:
            raise
        except BaseException:
            for namespace in reversed(self._created):
                try:
                    self._backend.drop_namespace(namespace)
                except FloebergError as error:  # Another writer may be using it by now.
                    message = "could not drop namespace %r, which a failed write had created (%s)"
                    _LOG.warning(message, dotted(namespace), type(error).__name__)
            raise
