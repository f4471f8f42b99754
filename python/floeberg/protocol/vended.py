"""Vended credentials: the storage credentials that a REST catalog hands out with a table."""

import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence

from floeberg.errors import FloebergError
from floeberg.protocol.messages import StorageCredential
from floeberg.storage import Grants

_LOG = logging.getLogger(__name__)

_CREDENTIAL = (
    *("s3.access-key-id", "s3.secret-access-key", "s3.session-token"),
    *("gcs.oauth2.token", "adls.sas-token", "adls.token", "expiration-time"),
)
_AWS_IDENTITY = (
    *("access-key-id", "secret-access-key", "session-token"),
    *("role-arn", "assume-role.arn", "anonymous"),
)
_EXPIRY = (
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
    "adls.sas-token-expires-at-ms",
    "expiration-time",
)
_MARGIN_SECONDS = 300
_SHORTEST_SECONDS = 0.2


def without_credentials(config: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in config.items() if not key.startswith(_CREDENTIAL)}


def grants_of(config: Mapping[str, str], credentials: Sequence[StorageCredential]) -> Grants:
    """List a table's credentials by prefix. Those in `config` apply where no prefix matches."""
    general = {key: value for key, value in config.items() if key.startswith(_CREDENTIAL)}
    grants = [(credential.prefix, credential.config) for credential in credentials]
    return [*grants, ("", general)] if general else grants


def with_current_credentials(
    settings: Mapping[str, str], grants: Grants, folder: str
) -> dict[str, str]:
    """Add the folder's vended credentials to `settings`, in place of the user's own AWS keys."""
    matching = [
        grant
        for grant in grants
        if _with_s3_scheme(f"{folder}/").startswith(_with_s3_scheme(grant[0]))
    ]
    _, granted = max(matching, key=lambda grant: len(_with_s3_scheme(grant[0])), default=("", {}))
    replaced = _AWS_IDENTITY if "s3.access-key-id" in granted else ()
    return {k: v for k, v in settings.items() if not k.endswith(replaced)} | granted


def _with_s3_scheme(location: str) -> str:
    return re.sub("^s3[an]:", "s3:", location)


class VendedCredentials:
    """A `Vendor` that fetches a table's grants again before they expire, or once refused."""

    def __init__(self, grants: Grants, fetch: Callable[[], Grants]) -> None:
        self._fetch = fetch
        self._keep(grants)

    def __call__(self, refused: bool) -> tuple[Grants, float | None]:
        if refused or time.time() >= self._renew_at:
            try:
                self._keep(self._fetch() or self._grants)
            except FloebergError as error:
                # While the old credentials are valid, a catalog outage need not stop a scan.
                if refused or time.time() >= self._expires_at:
                    raise
                message = "could not renew storage credentials (%s); using the old ones for now"
                _LOG.warning(message, type(error).__name__)
                self._keep(self._grants)
        seconds = self._renew_at - time.time()
        return self._grants, None if seconds == float("inf") else max(seconds, 0)

    def _keep(self, grants: Grants) -> None:
        """Store the grants, and work out when to renew them."""
        times = [
            int(value) / 1000
            for _, settings in grants
            for key, value in settings.items()
            if key.startswith(_EXPIRY) and value.isdecimal() and len(value) < 20
        ]
        now, self._expires_at = time.time(), min(times, default=float("inf"))
        left = self._expires_at - now
        self._renew_at = now + max(left - min(_MARGIN_SECONDS, left / 2), _SHORTEST_SECONDS)
        self._grants = grants
