import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.servers.fixtures import *  # noqa: F403
from tests.servers.spark import spark  # noqa: F401
from tests.support.fixtures import *  # noqa: F403

pytest_plugins = ["tests.support.skips"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["DO_NOT_TRACK"] = "1"  # Daft reports its own import otherwise.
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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers run in one process, so that each server starts only once."""
    for item in items:
        is_of_catalogs = item.nodeid.startswith(("tests/catalog/", "tests/pyiceberg_scripts/"))
        item.add_marker(pytest.mark.xdist_group("catalogs" if is_of_catalogs else "others"))
