"""A PostgreSQL server: the machine's own programs if it has them, else conda-forge's."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers.process import HOST, conda_programs, free_ports, serving

PASSWORD = "pg-secret-password"


@contextmanager
def postgres_server():
    """Yields the URI of the database `postgres`."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = installed[-1].parent if installed else conda_programs("postgresql")
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="floeberg-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        if user:
            shutil.chown(folder, **user)
        login = ["--username=floe", "--pwfile=password", "--auth=scram-sha-256"]
        text = ["--encoding=UTF8", "--no-locale"]
        initdb = [programs / "initdb", *login, *text, "--no-sync", "data"]
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        [port] = free_ports(1)
        address = ["-h", HOST, "-p", str(port)]
        command = [programs / "postgres", "-D", "data", *address, "-k", "", "-F"]
        command += ["-c", "wal_level=logical"]

        def ready():
            probe = [programs / "pg_isready", "--quiet", *address]
            return subprocess.run(probe, check=False).returncode == 0

        with serving(command, folder, ready, stop=signal.SIGQUIT, **user):
            yield f"postgresql://floe:{PASSWORD}@{HOST}:{port}/postgres"
