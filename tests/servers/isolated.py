"""Runs a command where there is no network but loopback, and where no process outlives it."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
_SET_FLAGS, _UP = 0x8914, 0x1


def can_isolate():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def isolated(command):
    """The command that runs `command` so."""
    return [*_UNSHARE, sys.executable, "-I", __file__, *command]


def is_isolated():
    """Whether this process can reach nothing but loopback."""
    with open("/proc/self/net/route") as routes:
        has_routes = len(routes.readlines()) > 1
    return not has_routes and [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    # This process stays as the namespace's first, and collects the children of those that die.
    child = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))
