"""Works out what a request to S3 would touch, and signs it with the server's keys.

Whatever is not known to be harmless is refused. A signature covers the method, the URL and the
`x-amz-` headers. Amazon refuses a request with such a header that is not signed, but other stores
do not. For those, a write is signed with an empty `x-amz-copy-source`, or a client could add that
header, and so copy any file into its table.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

from floeberg.errors import StorageError
from floeberg.extras import require
from floeberg.protocol.messages import RemoteSignRequest
from floeberg.server.refusals import bad_request, forbidden
from floeberg.storage.aws import aws_session
from floeberg.storage.settings import Settings, first, flag

_AMAZON = re.compile(
    r"(?:(.+)\.)?s3(?:\.dualstack)?(?:[.-][a-z]{2}(?:-[a-z]+)+-\d)?\.amazonaws\.com"
)
_OF_FILES = {"x-id", "uploads", "uploadId", "partNumber"}
_OF_LISTINGS = {
    *("x-id", "list-type", "prefix", "delimiter", "encoding-type", "fetch-owner"),
    *("max-keys", "continuation-token", "start-after"),
}
_HARMLESS_HEADERS = re.compile(
    "x-amz-(content-sha256|date|checksum-.*|sdk-.*|server-side-encryption.*|storage-class|te"
    "|request-payer|decoded-content-length|trailer|meta-.*|user-agent|tagging|mp-object-size)"
)


@dataclass(frozen=True)
class Effect:
    """What a request does, and to which files. A listing names its folder."""

    action: Literal["read", "write", "delete"]
    locations: list[str]


class S3Signer:
    """Signs for the store that the catalog's own settings name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        variables = first(os.environ, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        endpoint = settings.get("s3.endpoint") or variables
        self._endpoint = endpoint and (endpoint if "://" in endpoint else f"https://{endpoint}")
        self._session: Any = None
        is_amazon = not endpoint or ".amazonaws.com" in endpoint
        self._forbids_copies = flag(settings, "s3.sign-empty-copy-source", not is_amazon)

    def client_settings(self, location: str) -> dict[str, str]:
        """What tells a client where a table's store is, and to have its requests signed."""
        if not re.match("s3[an]?://", location) or flag(self._settings, "s3.anonymous"):
            return {}
        settings = {"s3.remote-signing-enabled": "true", "s3.signer": "S3V4RestSigner"}
        if region := first(self._settings, "s3.region", "client.region") or os.getenv("AWS_REGION"):
            settings |= {"s3.region": region, "client.region": region}
        if self._endpoint:
            by_path = not flag(self._settings, "s3.force-virtual-addressing")
            settings |= {
                "s3.endpoint": self._endpoint,
                "s3.path-style-access": str(by_path).lower(),
            }
        return settings

    def effect_of(self, request: RemoteSignRequest) -> Effect:
        try:
            url = urlsplit(request.uri)
            pairs = parse_qsl(url.query, keep_blank_values=True, errors="strict")
            bucket, key = self._bucket_and_key(url)
        except ValueError:
            raise bad_request("the uri to sign is not a valid URL") from None
        query, method = dict(pairs), request.method
        if len(query) < len(pairs) or not re.fullmatch(r"[!-~]+", request.uri) or url.fragment:
            raise bad_request("the uri to sign is not a valid URL")
        for name in map(str.lower, request.headers):
            if name.startswith("x-amz-") and not _HARMLESS_HEADERS.fullmatch(name):
                raise forbidden(f"the server signs no request with the header {name}")
        if key and query.keys() <= _OF_FILES:
            if method in ("GET", "HEAD"):
                return Effect("read", [f"s3://{bucket}/{key}"])
            if method in ("PUT", "POST", "DELETE"):
                return Effect("delete" if method == "DELETE" else "write", [f"s3://{bucket}/{key}"])
        elif not key and method == "GET" and "list-type" in query and query.keys() <= _OF_LISTINGS:
            # Without its slash, the prefix `sales` would also list `sales_archive`.
            folder = query.get("prefix", "").rpartition("/")[0]
            return Effect("read", [f"s3://{bucket}/{folder}/"])
        elif not key and method == "POST" and query.keys() - {"x-id"} == {"delete"}:
            return Effect("delete", [f"s3://{bucket}/{each}" for each in _keys_in(request.body)])
        raise forbidden("the server signs only requests that read, write, list or delete files")

    def _bucket_and_key(self, url: SplitResult) -> tuple[str, str]:
        bucket, path = None, None
        if self._endpoint:
            own = urlsplit(self._endpoint.rstrip("/"))
            host = re.fullmatch(rf"(?:([\w.-]+)\.)?{re.escape(own.netloc)}", url.netloc)
            is_hosted = flag(self._settings, "s3.force-virtual-addressing")
            if host and bool(host[1]) == is_hosted and url.path.startswith(f"{own.path}/"):
                bucket, path = host[1], url.path[len(own.path) :]
        elif host := _AMAZON.fullmatch(url.netloc):
            bucket, path = host[1], url.path
        if path is None:
            raise forbidden(f"{url.hostname!r} is not the store of this catalog")
        key = unquote(path, errors="strict").removeprefix("/")
        if not bucket:
            bucket, _, key = key.partition("/")
        return bucket, key

    def sign(self, request: RemoteSignRequest) -> dict[str, list[str]]:
        """The request's headers, with the signature among them."""
        require("boto3", "aws", "Signing requests to S3")
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        given = {name.lower(): ",".join(values) for name, values in request.headers.items()}
        headers = {name: value for name, value in given.items() if name.startswith("x-amz-")}
        # The body of a bulk delete names the files, so there the signature must cover it.
        is_bulk = "delete" in dict(parse_qsl(urlsplit(request.uri).query, keep_blank_values=True))
        digest = hashlib.sha256((request.body or "").encode()).hexdigest()
        payload = digest if is_bulk else "UNSIGNED-PAYLOAD"
        headers.pop("x-amz-date", None)
        if request.method == "PUT" and self._forbids_copies:
            headers["x-amz-copy-source"] = ""

        class Signature(S3SigV4Auth):  # type: ignore[misc]
            def payload(self, _: Any) -> str:
                return payload

        signed = AWSRequest(request.method, request.uri, headers)
        try:
            self._session = self._session or aws_session(self._settings, "s3")
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            Signature(credentials.get_frozen_credentials(), "s3", request.region).add_auth(signed)
        except (BotoCoreError, ClientError) as error:
            raise StorageError(f"cannot get AWS credentials: {error}") from None
        added = {name.lower(): (name, [value]) for name, value in signed.headers.items()}
        kept = {name.lower(): (name, values) for name, values in request.headers.items()}
        return dict((kept | added).values())


def _keys_in(body: str | None) -> list[str]:
    try:
        if not body or "<!" in body:
            raise ElementTree.ParseError
        elements = [*ElementTree.fromstring(body).iter()]
    except ElementTree.ParseError:
        raise bad_request("a bulk delete is signed only with its body, as plain XML") from None
    names = [element.tag.rpartition("}")[2] for element in elements]
    keys = [element for element, name in zip(elements, names, strict=True) if name == "Key"]
    if not keys or {*names} - {"Delete", "Object", "Key", "Quiet"} or any(map(len, keys)):
        raise forbidden("a bulk delete may only name files")
    return [key.text or "" for key in keys]
