"""Runs on_ray.py, which must not have a network.

Even with usage statistics off, Ray asks the cloud providers' metadata addresses where it is, and
finds its own address by connecting a socket to a public one. The settings below turn both off, and
the namespace makes sure of it for every process that Ray starts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers.isolated import can_isolate, isolated

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.servers
def test_on_a_cluster_of_two_workers(tmp_path):
    if not can_isolate():
        pytest.skip("Ray is started only in a network namespace, and none can be made here")
    # Ray takes a cluster with this file for one whose provider it knows.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
        "HOME": str(tmp_path),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: the node is 127.0.0.1
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    inner = [sys.executable, "-m", "pytest", "-v", "--tb=short", "--durations=0"]
    inner += [f"--basetemp={tmp_path / 'tests'}", "tests/engines/on_ray.py"]
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # as the path of a socket must be
        environment["RAY_TMPDIR"] = short
        done = subprocess.run(isolated(inner), cwd=ROOT, env=environment, timeout=900)
    assert done.returncode == 0
