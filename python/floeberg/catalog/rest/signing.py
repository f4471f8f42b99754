"""Remote signing: the catalog signs each of a table's requests to S3."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from floeberg.catalog.rest.session import Session
from floeberg.errors import StorageError
from floeberg.protocol import messages
from floeberg.storage import Headers, Signer
from floeberg.storage.settings import first, flag

_OWN_IDENTITY = tuple(
    f"{scope}.{name}"
    for scope in ("s3", "client")
    for name in ("access-key-id", "profile-name", "role-arn", "assume-role.arn")
)


def _signs_remotely(settings: Mapping[str, str]) -> bool:
    """Whether the catalog offers to sign, and the settings name no keys, profile or role."""
    is_offered = bool(settings.get("s3.signer")) or flag(settings, "s3.remote-signing-enabled")
    return is_offered and not first(settings, *_OWN_IDENTITY)


def signer_of(
    settings: Mapping[str, str],
    config: messages.RemoteSigningConfig | None,
    default_path: str,
    session: Callable[[], Session],
) -> Signer | None:
    """The signer that a table's settings ask for, if any. `default_path` follows `/v1/`."""
    if not _signs_remotely(settings):
        return None
    config = config or messages.RemoteSigningConfig()
    base = first(settings, "signer.uri", "s3.signer.uri")
    endpoint = first(settings, "signer.endpoint", "s3.signer.endpoint") or f"v1/{default_path}"
    extra = {name: ",".join(values) for name, values in (config.headers or {}).items()}
    return _RemoteSigner(session, base, endpoint, extra, config.properties or {})


@dataclass(frozen=True, repr=False)
class _RemoteSigner:
    session: Callable[[], Session]
    base: str | None
    endpoint: str
    extra_headers: Mapping[str, str]
    properties: dict[str, str]

    def __call__(self, region: str, method: str, url: str, headers: Headers) -> tuple[str, Headers]:
        request = messages.RemoteSignRequest(region, url, method, headers, self.properties)
        catalog = self.session()
        reply = catalog.ask_signer(self.base, self.endpoint, request, self.extra_headers)
        if not reply.ok:
            raise StorageError(f"the catalog did not sign the request: {reply.problem}")
        signed = messages.parse_reply(reply.body, messages.RemoteSignResult, catalog)
        return signed.uri, signed.headers
