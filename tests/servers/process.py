"""Installs programs into `.cache/`, and runs them as servers on loopback."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

from tests.servers.jars import CACHE

HOST = "127.0.0.1"
_START_SECONDS = 180


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind((HOST, 0))
        return [each.getsockname()[1] for each in sockets]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def conda_programs(package):
    """The `bin` folder of a conda-forge package."""
    tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), "micromamba")
    channel = ["--override-channels", "--channel", "conda-forge"]
    return _installed(package, [tool, "create", "--yes", *channel, package, "--prefix"]) / "bin"


def npm_programs(package):
    """The `bin` folder of an npm package."""
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
    return (
        _installed(package, ["npm", "install", *quiet, package, "--prefix"]) / "node_modules/.bin"
    )


def _installed(package, command):
    folder = CACHE / "programs" / package
    folder.mkdir(parents=True, exist_ok=True)
    prefix = folder / "prefix"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            if shutil.which(command[0]) is None:
                raise RuntimeError(f"`{command[0]}` is needed to install {package}")
            shutil.rmtree(prefix, ignore_errors=True)
            done = subprocess.run([*command, prefix], capture_output=True, text=True, check=False)
            if done.returncode:
                raise RuntimeError(f"cannot install {package}:\n{done.stdout}{done.stderr}")
            (folder / "complete").touch()
    return prefix


@contextmanager
def serving(command, folder, ready, *, stop=signal.SIGKILL, **options):
    """Run `command` in `folder` from when `ready()` holds until the block ends."""
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [os.fspath(word) for word in command],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            **options,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-6000:]
                raise RuntimeError(f"{command[0]} did not start:\n{tail}")
            time.sleep(0.1)
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.communicate()
