"""Opens the core's storage layer, and supplies the credentials that it cannot find by itself.

All file I/O is the core's. `settings` reads connection settings, `known` lists their names,
`aws` finds AWS credentials in profiles and roles, and `google` gets tokens for GCS. `pool` lets
Python code wait for several requests at once.
"""

from collections.abc import Callable, Mapping

from floeberg._native import Storage
from floeberg.storage.aws import S3Keys
from floeberg.storage.google import GcsToken
from floeberg.storage.settings import Settings

Grants = list[tuple[str, dict[str, str]]]
"""Settings for the locations under each prefix. The longest prefix that matches wins."""

Vendor = Callable[[bool], tuple[Grants, float | None]]
"""A source of grants. It takes whether storage refused the last ones. It returns the grants, and
how many seconds they may be used for, or None if there is no limit."""

Headers = dict[str, list[str]]
Signer = Callable[[str, str, str, Headers], tuple[str, Headers]]
"""Takes the region, method, URL and headers of a request to S3. Returns the URL and the headers to
send. It is used unless the settings or the grants hold keys."""

_S3_SCHEMES = ("s3", "s3a", "s3n")
# boto3 and google-auth renew credentials some minutes before they expire, but only when asked.
_ASK_AGAIN_SECONDS = 120.0


def open_storage(
    properties: Settings,
    relocate: Mapping[str, str] | None = None,
    vendor: Vendor | None = None,
    signer: Signer | None = None,
) -> Storage:
    """Open the storage of one catalog or table. Credentials are looked up on first use."""
    s3_keys, gcs_token = S3Keys(properties), GcsToken(properties)

    def credentials(scheme: str, refused: bool) -> tuple[Grants, float | None]:
        grants, seconds = vendor(refused) if vendor else ([], None)
        vended = {key for _, settings in grants for key in settings}
        keys = {}
        if scheme in _S3_SCHEMES and not ("s3.access-key-id" in vended or signer):
            keys = s3_keys.current()
        elif scheme == "gs" and "gcs.oauth2.token" not in vended:
            keys = gcs_token.current()
        if keys:
            grants = [(prefix, keys | settings) for prefix, settings in [*grants, ("", {})]]
            seconds = min(_ASK_AGAIN_SECONDS, _ASK_AGAIN_SECONDS if seconds is None else seconds)
        return grants, seconds

    relocation = None if relocate is None else dict(relocate)
    return Storage(dict(properties), relocation, credentials, signer)
