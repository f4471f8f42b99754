"""The REST protocol's updates and requirements for views. Most updates are those of tables."""

from collections.abc import Iterable
from typing import TypeAlias

import msgspec

from floeberg.errors import CommitConflictError
from floeberg.spec import updates as u
from floeberg.spec.view.metadata import ViewMetadata, ViewVersion


class _ViewOnlyUpdate(msgspec.Struct, frozen=True, rename="kebab", tag_field="action"):
    """Not a subclass of `Update`, so that a table's commit cannot hold one."""


class AddViewVersion(_ViewOnlyUpdate, frozen=True, tag="add-view-version"):
    view_version: ViewVersion


class SetCurrentViewVersion(_ViewOnlyUpdate, frozen=True, tag="set-current-view-version"):
    view_version_id: int


ViewUpdate: TypeAlias = (
    u.AssignUuid
    | u.UpgradeFormatVersion
    | u.AddSchema
    | u.SetLocation
    | u.SetProperties
    | u.RemoveProperties
    | AddViewVersion
    | SetCurrentViewVersion
)


class AssertViewUuid(msgspec.Struct, frozen=True, tag="assert-view-uuid", tag_field="type"):
    """The only requirement that a view's commit can have."""

    uuid: str


def check_view_requirements(view: ViewMetadata, requirements: Iterable[AssertViewUuid]) -> None:
    """Raise `CommitConflictError` unless all hold."""
    for requirement in requirements:
        if requirement.uuid.lower() != view.view_uuid.lower():
            raise CommitConflictError(f"the view has changed: {requirement} does not hold")
