"""The arguments that every write takes besides its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from floeberg.commit.checkpoints import AFTER, BEFORE, Checkpoints, checked_checkpoint
from floeberg.commit.summary_keys import IDEMPOTENCY_KEY
from floeberg.errors import InvalidArgumentError
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import as_strings, check_text


@dataclass(frozen=True)
class WriteSettings:
    """Which branch a write goes to, and what its snapshot's summary records."""

    snapshot_properties: Mapping[str, str] = field(default_factory=dict)
    branch: str = MAIN
    idempotency_key: str | None = None
    checkpoint: Checkpoints = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        snapshot_properties: Mapping[str, object] | None,
        branch: str | None,
        key: str | None,
        checkpoint: Checkpoints | None = None,
    ) -> "WriteSettings":
        """Validate the arguments as the user gave them."""
        properties = as_strings(snapshot_properties, "snapshot properties")
        for name in ("operation", IDEMPOTENCY_KEY, AFTER, BEFORE):
            if name in properties:
                raise InvalidArgumentError(f"the snapshot property {name!r} is floeberg's to set")
        if key is not None and not (isinstance(key, str) and key):
            raise InvalidArgumentError(f"idempotency_key must be a non-empty string, not {key!r}")
        check_text(key or "", "idempotency_key")
        if not isinstance(branch, str):
            raise InvalidArgumentError(f"branch must be the name of a branch, not {branch!r}")
        return cls(properties, branch, key, checked_checkpoint(checkpoint))
