"""Which name node the HDFS client calls, seen from a socket that never answers."""

import socket

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.process import HOST

NAME_SERVICE = """<configuration>
<property><name>dfs.ha.namenodes.localhost</name><value>one</value></property>
<property><name>dfs.namenode.rpc-address.localhost.one</name><value>{}:{}</value></property>
</configuration>"""


def first_bytes_of_a_read(listener, location):
    with pytest.raises(fb.StorageError, match="did not answer in time"):
        open_storage({"hdfs.request-timeout": "0.2"}).read(location)
    listener.settimeout(30)
    with listener.accept()[0] as client:
        return client.recv(4)


def test_a_host_without_a_port_has_hadoops_default(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with socket.create_server((HOST, 8020)) as listener:
        assert first_bytes_of_a_read(listener, f"hdfs://{HOST}/file") == b"hrpc"


def test_a_name_service_comes_before_a_host_of_that_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with socket.create_server((HOST, 0)) as listener:
        (tmp_path / "hdfs-site.xml").write_text(NAME_SERVICE.format(*listener.getsockname()))
        assert first_bytes_of_a_read(listener, "hdfs://localhost/file") == b"hrpc"
