"""Faults that strike at any line: Ctrl-C, a fork, a long pause, and storage that fails."""

import linecache
import os
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy

import floeberg
from floeberg.catalog import sqlite

FAULTS = ("ctrl-c", "child exits", "pause", "disk full", "cannot open files")

_PACKAGE, _DRIVER = Path(floeberg.__file__).parent, Path(sqlalchemy.__file__).parent
# Each target is a group of folders, with roughly how many of their lines one operation runs.
_TARGETS = [
    ((f"{_PACKAGE}/",), 2500),
    (
        tuple(f"{_PACKAGE}/{name}/" for name in ("commit", "operations", "maintenance", "adopt")),
        500,
    ),
    ((f"{_PACKAGE}/commit/", f"{_PACKAGE}/catalog/", f"{_DRIVER}/engine", f"{_DRIVER}/pool"), 900),
]


@contextmanager
def maybe_fault(world):
    """Perhaps plant one fault at a random line of the block."""
    if kind := world.fault(*FAULTS, boost=3):
        sys.settrace(_Trap(world, kind).on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        if world.is_child:
            os._exit(0)
        if world.actor.limit:
            world.limit_storage(None)


class _Trap:
    def __init__(self, world, kind):
        self.world, self.kind, self.has_struck = world, kind, False
        self.folders, lines = world.dice.choice(_TARGETS)
        self.steps_left = world.dice.randrange(lines)

    def on_call(self, frame, event, argument):
        file = frame.f_code.co_filename
        if not file.startswith(self.folders):
            return None
        if file.startswith(str(_PACKAGE)):
            return self.on_line
        self.step(frame)
        return None

    def on_line(self, frame, event, argument):
        if event == "line":
            self.step(frame)
        return self.on_line

    def step(self, frame):
        world = self.world
        if world.actor is None or world.actor.calm:  # A later run may finalize an old frame.
            return
        self.steps_left -= 1
        if self.steps_left > 0 or not self.can_strike(frame):
            return
        if self.has_struck:
            world.limit_storage(None)
            sys.settrace(None)
            return
        self.has_struck, self.steps_left = True, world.dice.choice([5, 50, 500, 10**6])
        world.inject(self.kind, f"at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
        match self.kind:
            case "ctrl-c":
                raise KeyboardInterrupt
            case "pause":
                world.sleep(world.dice.random())
            case "child exits":
                if not (child := os.fork()):
                    sys.exit()
                os.waitpid(child, 0)
            case "disk full":
                world.limit_storage((resource.RLIMIT_FSIZE, world.dice.choice([0, 500, 3000])))
            case "cannot open files":
                world.limit_storage((resource.RLIMIT_NOFILE, 0))

    def can_strike(self, frame):
        if self.kind == "ctrl-c":
            # Python handles no signal while it enters a `try` block or leaves a `with` block.
            line = _source_line(frame).strip()
            return not line.startswith(("try:", "with "))
        # No code of the user's runs while floeberg is inside SQLite.
        return self.kind not in ("pause", "child exits") or not sqlite._IN_USE._is_owned()


def _source_line(frame):
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)
