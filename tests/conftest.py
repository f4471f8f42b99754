import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import floeberg as fb
from tests.servers.fixtures import *  # noqa: F403
from tests.servers.spark import spark  # noqa: F401

pytest_plugins = ["tests.support.skips"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def warehouse(tmp_path):
    folder = tmp_path / "lake"
    folder.mkdir()
    return folder


@pytest.fixture
def catalog(warehouse):
    """An empty embedded catalog, without namespaces."""
    with fb.load_catalog(warehouse=warehouse) as embedded:
        yield embedded
