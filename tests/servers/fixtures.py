"""Servers as fixtures. Each starts when a test first needs it, and serves the whole session."""

import os
import socket

import pytest

from tests.servers import cloud, jvm
from tests.servers.postgres import postgres_server
from tests.servers.process import HOST
from tests.servers.served import served_catalog

_METADATA_URLS = ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "IDENTITY_ENDPOINT")


@pytest.fixture(scope="session", autouse=True)
def no_cloud_account():
    """Hides this machine's cloud settings, and keeps all clients from the metadata address."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        deaf.bind((HOST, 0))
        nowhere = f"{HOST}:{deaf.getsockname()[1]}"
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "HADOOP_")):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
            patch.setenv(name, nowhere)
        for name in _METADATA_URLS:
            patch.setenv(name, f"http://{nowhere}")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield


def _for_the_session(name, start):
    @pytest.fixture(scope="session", name=name)
    def server(tmp_path_factory):
        with start(tmp_path_factory.mktemp(name)) as address:
            yield address

    return server


s3 = _for_the_session("s3", cloud.s3_server)
moto_endpoint = _for_the_session("moto_endpoint", cloud.moto_server)
azure_connection = _for_the_session("azure_connection", cloud.azure_server)
rest_uri = _for_the_session("rest_uri", jvm.rest_server)
served_uri = _for_the_session("served_uri", served_catalog)
hive_uri = _for_the_session("hive_uri", jvm.hive_server)
hive3_uri = _for_the_session("hive3_uri", lambda folder: jvm.standalone_hive_server(folder, 3))
hive4_uri = _for_the_session("hive4_uri", lambda folder: jvm.standalone_hive_server(folder, 4))
hdfs_uri = _for_the_session("hdfs_uri", jvm.hdfs_server)
postgres_uri = _for_the_session("postgres_uri", lambda folder: postgres_server())
