"""Opens the core's storage layer, with the credentials that have to be found or renewed."""

from collections.abc import Callable, Mapping

from floeberg._native import Storage
from floeberg.storage.aws import S3Keys
from floeberg.storage.settings import Settings

Grants = list[tuple[str, dict[str, str]]]
"""Settings for the locations under each prefix. The longest prefix that matches wins."""

Vendor = Callable[[bool], tuple[Grants, float | None]]
"""Told whether storage refused the last grants, returns grants and for how many seconds they may
be used, if there is a limit."""

_S3_SCHEMES = ("s3", "s3a", "s3n")
# boto3 renews keys at least ten minutes before they expire, but only when asked for them.
_ASK_AGAIN_SECONDS = 120.0


def open_storage(
    properties: Settings, relocate: Mapping[str, str] | None = None, vendor: Vendor | None = None
) -> Storage:
    """Storage for one catalog or table. No credential is looked for until a file needs it."""
    s3_keys = S3Keys(properties)

    def credentials(scheme: str, refused: bool) -> tuple[Grants, float | None]:
        grants, seconds = vendor(refused) if vendor else ([], None)
        vended_keys = any("s3.access-key-id" in settings for _, settings in grants)
        if scheme in _S3_SCHEMES and not vended_keys and (keys := s3_keys.current()):
            grants = [(prefix, keys | settings) for prefix, settings in [*grants, ("", {})]]
            seconds = min(_ASK_AGAIN_SECONDS, _ASK_AGAIN_SECONDS if seconds is None else seconds)
        return grants, seconds

    return Storage(dict(properties), None if relocate is None else dict(relocate), credentials)
