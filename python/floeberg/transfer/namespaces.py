"""Copies whole namespaces, with their tables and views."""

from collections.abc import Iterator

from floeberg.catalog.backend import Backend
from floeberg.catalog.new_namespaces import NewNamespaces
from floeberg.catalog.state import Identifier, Kind
from floeberg.commit.views import put_view
from floeberg.errors import NoSuchNamespaceError, NoSuchViewError
from floeberg.spec.properties import FOLDER_PROPERTIES
from floeberg.spec.updates import RemoveProperties
from floeberg.spec.view import ViewDefinition, ViewMetadata
from floeberg.spec.view.apply import replacement_updates
from floeberg.sql.names import namespaces
from floeberg.transfer import marks
from floeberg.transfer.files import without


def prepare_copies(
    catalog: Backend, root: Identifier, to: Backend, new_root: Identifier
) -> Iterator[tuple[Kind, Identifier, Identifier]]:
    """Create the namespaces from `root` down in `to`, and yield each table and view to copy.

    Each comes with its kind and its name in `to`. The root of everything is `()`.
    """
    # The list is made first, because the copies may go into the same catalog.
    for namespace in [*([root] if root else []), *namespaces(catalog, root)]:
        new = (*new_root, *namespace[len(root) :])
        NewNamespaces(to).ensure(new, without(catalog.namespace_properties(namespace), "location"))
        for name in sorted(catalog.list_tables(namespace)):
            yield "table", name, (*new, name[-1])
        for name in sorted(catalog.list_views(namespace)):
            yield "view", name, (*new, name[-1])


def copy_view(catalog: Backend, identifier: Identifier, to: Backend, name: Identifier) -> bool:
    """Copy a view's current version, and return whether its copy changed."""
    source = catalog.load_view(identifier)
    view = source.metadata
    added = {marks.SOURCE: view.view_uuid, marks.FINGERPRINT: _fingerprint(view)}
    properties = without(view.properties, *FOLDER_PROPERTIES) | added
    definition = ViewDefinition(view.schema(), view.current_version(), properties)
    try:
        existing = to.load_view(name)
    except (NoSuchViewError, NoSuchNamespaceError):
        NewNamespaces(to).ensure(name[:-1])
        put_view(to, name, definition, replace=False)
        return True
    found = _fingerprint(existing.metadata)
    marks.check_is_untouched_copy(existing, found, view.view_uuid, source.name)
    if found == added[marks.FINGERPRINT]:
        return False
    updates = replacement_updates(existing.metadata, definition)
    if removed := tuple(key for key in existing.metadata.properties if key not in properties):
        updates.append(RemoveProperties(removed))
    to.commit_view(existing, updates)
    return True


def _fingerprint(view: ViewMetadata) -> str:
    version = view.current_version()
    columns = [(field.name, str(field.field_type)) for field in view.schema().fields]
    properties = without(marks.unmarked(view.properties), *FOLDER_PROPERTIES)
    return marks.digest(version.queries(), version.default_namespace, columns, properties)
