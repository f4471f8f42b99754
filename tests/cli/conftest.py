import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from dataclasses import dataclass

import pytest

import floeberg as fb
from tests.support.saved_rows import ROWS

COMMAND = [sys.executable, "-m", "floeberg"]
PROGRESS = r"\x1b\[\?25l.*?\x1b\[\?25h\r(?:\x1b\[1A\x1b\[2K)*"


@dataclass
class Shell:
    """Runs the command as a process, in a folder whose `lake` is the warehouse."""

    folder: object
    variables: dict | None = None

    def start(self, *arguments, **streams):
        home = {"HOME": str(self.folder), "TERM": "xterm-256color"}
        unset = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "FLOEBERG_C", "PYICEBERG_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(unset)}
        environment |= home | (self.variables or {})
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=environment, **streams)

    def run(self, *arguments, stdin=""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.start(*arguments, **pipes) as process:
            out, err = process.communicate(stdin.encode(), timeout=120)
        return process.returncode, out.decode(), err.decode()

    def __call__(self, *arguments, stdin=""):
        """The standard output of a run that succeeds and says nothing else."""
        code, out, err = self.run(*arguments, "--warehouse", "lake", stdin=stdin)
        assert (code, err) == (0, "")
        return out

    def fails(self, *arguments, code=1, stdin=""):
        """The one line of a run that fails."""
        result = self.run(*arguments, "--warehouse", "lake", stdin=stdin)
        assert result[:2] == (code, ""), result
        assert re.fullmatch(r"error: [^\n]+\n", result[2]), result[2]
        return result[2]

    def on_terminal(self, *arguments, typed="", styles=False):
        """What an 80-column terminal is sent."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        sent = b""
        with self.start(*arguments, "--warehouse", "lake", **streams):
            os.close(theirs)
            os.write(ours, typed.encode())
            with suppress(OSError):  # how Linux reports the other end's closing
                while chunk := os.read(ours, 65_536):
                    sent += chunk
        os.close(ours)
        text = sent.decode().replace("\r\n", "\n")
        return text if styles else re.sub(rf"{PROGRESS}|\x1b\[[0-9;]*m", "", text, flags=re.DOTALL)


@pytest.fixture
def floeberg(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def sales(catalog) -> fb.Table:
    """Two commits: one row, then two more."""
    table = catalog.write("shop.sales", ROWS[:1], partition_by="month(day)")
    table.append(ROWS[1:])
    return table
