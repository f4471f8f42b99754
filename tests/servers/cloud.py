"""Stand-ins for cloud services: SeaweedFS for S3, moto for Glue and STS, Azurite for Azure."""

import base64
import json
import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.process import HOST, conda_programs, free_ports, listening, npm_programs, serving

REGION = "us-east-1"
BUCKET = "lake"
PUBLIC_BUCKET = "public"
# Access key id -> secret. "reader" cannot write.
KEYS = {name: f"secret-of-{name}" for name in ("admin", "first", "second", "reader")}
AZURE_ACCOUNT = "floe"
AZURE_KEY = base64.b64encode(b"secret-of-the-azure-account").decode()


def aws_client(service, endpoint):
    import boto3
    from botocore.config import Config

    return boto3.Session("admin", KEYS["admin"], region_name=REGION).client(
        service, endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1})
    )


@dataclass(frozen=True)
class S3:
    endpoint: str

    def properties(self, key="admin", endpoint=None):
        return {
            "s3.endpoint": endpoint or self.endpoint,
            "s3.region": REGION,
            "s3.access-key-id": key,
            "s3.secret-access-key": KEYS[key],
        }

    def client(self):
        return aws_client("s3", self.endpoint)


@contextmanager
def s3_server(folder):
    """Yields an `S3` that checks signatures. Anyone may use `PUBLIC_BUCKET` without one."""
    from botocore.exceptions import BotoCoreError, ClientError

    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": secret}],
            "actions": ["Read", "List"] if name == "reader" else ["Admin", "Read", "List", "Write"],
        }
        for name, secret in KEYS.items()
    ]
    public = [f"{action}:{PUBLIC_BUCKET}" for action in ("Read", "List", "Write")]
    identities.append({"name": "anonymous", "actions": public})
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    settings = {
        **ports,
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "master.raftHashicorp": "true",
        "master.electionTimeout": "1s",
        "volume.max": 64,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
    }
    flags = [f"-{name}={value}" for name, value in settings.items()]
    s3 = S3(f"http://{HOST}:{ports['s3.port']}")
    client = s3.client()

    def ready():
        if not listening(ports["s3.port"]):
            return False
        try:
            made = {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}
            for bucket in {BUCKET, PUBLIC_BUCKET} - made:
                client.create_bucket(Bucket=bucket)
                client.put_object(Bucket=bucket, Key="ready", Body=b"ready" * 1000)
        except (BotoCoreError, ClientError):
            return False
        return True

    with serving([conda_programs("seaweedfs") / "weed", "server", "-s3", *flags], folder, ready):
        yield s3
    # No flag moves or turns off these sockets.
    for part in parts:
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


@contextmanager
def moto_server(folder):
    """Yields the endpoint."""
    [port] = free_ports(1)
    program = Path(__file__).with_name("moto_main.py")
    with serving([sys.executable, program, str(port)], folder, lambda: listening(port)):
        yield f"http://{HOST}:{port}"


@contextmanager
def azure_server(folder):
    """Yields the connection string of an account that has the container `BUCKET`."""
    from azure.storage.blob import BlobServiceClient

    [port] = free_ports(1)
    command = [
        npm_programs("azurite@3.35.0") / "azurite-blob",
        *("--blobHost", HOST, "--blobPort", str(port)),
        *("--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"),
    ]
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    with serving(command, folder, lambda: listening(port), env=environment):
        connection = (
            f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
            f"BlobEndpoint=http://{HOST}:{port}/{AZURE_ACCOUNT};"
        )
        BlobServiceClient.from_connection_string(connection).create_container(BUCKET)
        yield connection
