"""Every error and warning that floeberg raises."""


class FloebergError(Exception):
    """The base of every floeberg error."""


class FilterError(FloebergError):
    """A filter cannot be parsed, or does not fit the table's columns."""


class QueryError(FloebergError):
    """An SQL query cannot be parsed or run."""


class SchemaError(FloebergError):
    """A schema, a change to one, or data that does not fit one."""


class InvalidArgumentError(FloebergError, ValueError):
    """An argument, table property or setting has a value that cannot be used."""


class CorruptFileError(FloebergError):
    """A metadata or data file is damaged."""


class StorageError(FloebergError):
    """A file cannot be read, written, listed or deleted."""


class NoSuchFileError(StorageError):
    """A file does not exist."""


class UnsupportedError(FloebergError):
    """A feature that floeberg does not implement, or input past one of its limits."""


class CatalogError(FloebergError):
    """A catalog cannot be reached, or refuses a request."""


class NoSuchTableError(CatalogError):
    """The table does not exist."""


class NoSuchNamespaceError(CatalogError):
    """The namespace does not exist."""


class TableAlreadyExistsError(CatalogError):
    """A table of that name exists."""


class NamespaceAlreadyExistsError(CatalogError):
    """A namespace of that name exists."""


class NamespaceNotEmptyError(CatalogError):
    """The namespace still holds tables or other namespaces."""


class NoSuchSnapshotError(FloebergError):
    """The table has no such snapshot, branch or tag."""


class CommitConflictError(FloebergError):
    """Another writer's change conflicts with this one. Nothing was committed."""


class CommitStateUnknownError(FloebergError):
    """The commit may or may not have happened. No file was deleted."""


class FloebergWarning(UserWarning):
    """Something about a table looks wrong, but does not stop it from being read."""
