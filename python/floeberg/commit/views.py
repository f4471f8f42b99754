"""Commits changes to views.

A view has no data files to clean up, and no change to it depends on what it was before. So a change
is only a function that gives the updates that a version of the view still lacks, and it has been
applied once that function gives none.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, ViewState
from floeberg.commit.retry import Backoff
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NoSuchViewError,
    ViewAlreadyExistsError,
)
from floeberg.spec import updates as u
from floeberg.spec.metadata import now_ms
from floeberg.spec.view import ViewDefinition, ViewMetadata
from floeberg.spec.view.apply import apply_view_updates, replacement_updates
from floeberg.spec.view.updates import ViewUpdate


def put_view(
    backend: Backend, identifier: Identifier, definition: ViewDefinition, *, replace: bool
) -> ViewState:
    """Create a view. With `replace`, a view that exists gets the definition as a new version."""

    def replacement(view: ViewMetadata) -> list[ViewUpdate]:
        return replacement_updates(view, definition)

    if replace:
        with suppress(NoSuchViewError):
            return _change(backend, identifier, replacement)
    try:
        return backend.create_view(identifier, definition)
    except ViewAlreadyExistsError:
        if not replace:
            raise
        return _change(backend, identifier, replacement)
    except CommitStateUnknownError as error:
        return _confirmed(backend, identifier, replacement, error)


def set_view_properties(
    backend: Backend,
    identifier: Identifier,
    updates: dict[str, str],
    removals: Collection[str] = (),
) -> ViewState:
    """Set some properties of a view, and remove others. A key that is in both is set."""

    def lacking(view: ViewMetadata) -> list[ViewUpdate]:
        found: list[ViewUpdate] = []
        if removed := sorted(view.properties.keys() & {*removals} - updates.keys()):
            found.append(u.RemoveProperties(tuple(removed)))
        if updates.items() - view.properties.items():
            found.append(u.SetProperties(updates))
        return found

    return _change(backend, identifier, lacking)


def _change(
    backend: Backend,
    identifier: Identifier,
    lacking: Callable[[ViewMetadata], Sequence[ViewUpdate]],
) -> ViewState:
    view = backend.load_view(identifier)
    backoff = Backoff(f"view {view.name!r}")
    while updates := lacking(view.metadata):
        # Applying them here gives the same refusals on every catalog.
        backoff.configure([apply_view_updates(view.metadata, updates, now_ms())])
        try:
            return backend.commit_view(view, updates)
        except CommitConflictError as conflict:
            backoff.wait(conflict, "another writer committed first")
        except CommitStateUnknownError as error:
            return _confirmed(backend, identifier, lacking, error)
        view = backend.load_view(identifier)
    return view


def _confirmed(
    backend: Backend,
    identifier: Identifier,
    lacking: Callable[[ViewMetadata], Sequence[ViewUpdate]],
    error: CommitStateUnknownError,
) -> ViewState:
    """After a commit that got no answer, return the view if it shows the change, or raise."""
    with suppress(FloebergError):
        view = backend.load_view(identifier)
        if not lacking(view.metadata):
            return view
    raise error
