from dataclasses import dataclass, replace

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.cloud import AZURE_ACCOUNT, BUCKET, PUBLIC_BUCKET
from tests.servers.proxy import ALWAYS, HttpProxy, Reply
from tests.storage.literal_bucket import LiteralBucket
from tests.support.racing import unique

GCS_TOKEN = "token-for-google"


@dataclass
class Place:
    """An empty folder in a store."""

    kind: str
    folder: str
    properties: dict

    def storage(self, **changes):
        return open_storage(self.properties | changes)


def like_gcs(request, forward):
    """Google's XML API is S3's, with a bearer token in place of the signature."""
    headers = dict(request.headers)
    if headers.pop("authorization", None) != f"Bearer {GCS_TOKEN}":
        return Reply(401)
    return forward(replace(request, headers=headers))


@pytest.fixture
def bucket():
    with HttpProxy() as server:
        yield LiteralBucket(server)


@pytest.fixture
def catalog_in(bucket, tmp_path):
    """Opens the same catalog each time, with a warehouse in `bucket` and further settings."""

    def open_catalog(warehouse="s3://lake/wh", **settings):
        uri = f"sqlite:///{tmp_path}/catalog.db"
        return fb.load_catalog("t", uri=uri, warehouse=warehouse, **bucket.properties, **settings)

    fb.clear_cache()
    return open_catalog


@pytest.fixture(params=["s3", "hdfs", "azure", "gcs"])
def place(request):
    kind, name = request.param, unique("folder")
    if kind == "s3":
        yield Place(kind, f"s3://{BUCKET}/{name}", request.getfixturevalue("s3").properties())
    elif kind == "hdfs":
        yield Place(kind, f"{request.getfixturevalue('hdfs_uri')}/{name}", {})
    elif kind == "azure":
        properties = {"adls.connection-string": request.getfixturevalue("azure_connection")}
        yield Place(
            kind, f"abfss://{BUCKET}@{AZURE_ACCOUNT}.dfs.core.windows.net/{name}", properties
        )
    else:
        with HttpProxy(request.getfixturevalue("s3").endpoint) as proxy:
            proxy.on("", like_gcs, ALWAYS)
            properties = {"gcs.service.host": proxy.url, "gcs.oauth2.token": GCS_TOKEN}
            yield Place(kind, f"gs://{PUBLIC_BUCKET}/{name}", properties)
