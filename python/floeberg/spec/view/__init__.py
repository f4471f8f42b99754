"""View metadata as the Iceberg view spec defines it, and the pure functions that change it.

`metadata` holds the immutable model, and `codec` converts it to and from JSON. `updates` are the
messages that make up a commit, and `apply` validates and applies them.
"""

from floeberg.spec.view.metadata import (
    SQLViewRepresentation,
    ViewDefinition,
    ViewHistoryEntry,
    ViewMetadata,
    ViewVersion,
)

__all__ = [
    "SQLViewRepresentation",
    "ViewDefinition",
    "ViewHistoryEntry",
    "ViewMetadata",
    "ViewVersion",
]
