import os
import signal

from hypothesis import HealthCheck, settings

from tests.servers.fixtures import *  # noqa: F403
from tests.servers.spark import spark  # noqa: F401
from tests.support.fixtures import *  # noqa: F403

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
