"""An S3 bucket in memory that takes keys literally, as Amazon's does and SeaweedFS's does not."""

import re
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.servers.proxy import ALWAYS, Reply

KEYS = {"s3.access-key-id": "key", "s3.secret-access-key": "the-secret-key"}
STAMPS = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


def is_signed(request):
    """Whether botocore arrives at the request's signature, and that covers all `x-amz` headers."""
    headers = request.headers
    names, signature = re.search(r"Headers=(.*), Signature=(.*)", headers["authorization"]).groups()
    signed = {name: headers[name] for name in names.split(";")}
    again = AWSRequest(request.method, f"http://{headers['host']}{request.path}", signed)
    again.context["timestamp"] = headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(*KEYS.values()), "s3", "us-east-1")
    text = signer.string_to_sign(again, signer.canonical_request(again))
    is_covered = all(name in signed for name in headers if name.startswith("x-amz-"))
    return is_covered and signer.signature(text, again) == signature


class LiteralBucket:
    """Serves `s3://lake` from a scripted server. Every object is years old."""

    def __init__(self, server):
        self.objects, self.server = {}, server
        self.properties = KEYS | {"s3.endpoint": server.url, "s3.region": "us-east-1"}
        server.on("", self._serve, ALWAYS)

    def _serve(self, request, forward):
        url = urlsplit(request.path)
        key = unquote(url.path).removeprefix("/lake/")
        query = {name: value for name, [value] in parse_qs(url.query).items()}
        if not is_signed(request):
            return Reply(403, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        if "list-type" in query:
            return self._list(query.get("prefix", ""), "delimiter" in query)
        if request.method == "POST":
            keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
            self.objects = {k: data for k, data in self.objects.items() if k not in keys}
            deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
            return Reply(200, f"<DeleteResult>{deleted}</DeleteResult>".encode())
        if request.method == "PUT":
            self.objects[key] = request.body
            return Reply(200, headers=STAMPS)
        if request.method == "DELETE":
            self.objects.pop(key, None)
            return Reply(204)
        return self._read(key, request.headers.get("range")) if key in self.objects else Reply(404)

    def _read(self, key, wanted):
        data = self.objects[key]
        if not wanted:
            return Reply(200, data, STAMPS | {"content-length": len(data)})
        first, last = wanted.removeprefix("bytes=").split("-")
        part = range(len(data))[int(first) : int(last) + 1] if first else None
        part = part or range(len(data))[-int(last) :]
        covered = {"Content-Range": f"bytes {part[0]}-{part[-1]}/{len(data)}"}
        return Reply(206, data[part.start : part.stop], STAMPS | covered)

    def _list(self, prefix, is_shallow):
        files, folders = [], set()
        for key, data in sorted(self.objects.items()):
            step, slash, _ = key[len(prefix) :].partition("/")
            if key.startswith(prefix) and is_shallow and slash:
                start = escape(f"{prefix}{step}/")
                folders.add(f"<CommonPrefixes><Prefix>{start}</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                files.append(
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size>"
                    "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
                )
        found = "".join([*files, *folders])
        return Reply(200, f"<ListBucketResult>{found}</ListBucketResult>".encode())
