"""The embedded catalog, with faults in its database driver."""

import os
import sqlite3
import threading

import floeberg as fb
from floeberg.catalog import sqlite
from tests.simulation.world import Violation


class Sqlite:
    _IN_COMMIT = ("commit fails", "commit reply lost", "fork in commit", "ctrl-c in commit")
    FAULTS = (*_IN_COMMIT, "read lock", "write lock")

    def __init__(self, world, warehouse, patch):
        self.world, self.warehouse = world, warehouse
        self._holder = self._forking = None
        run = sqlite.run
        patch.setattr(sqlite, "BUSY_SECONDS", 0.3)
        # No other thread runs meanwhile, so it is no use to wait inside SQLite.
        patch.setattr(sqlite, "_TURN_SECONDS", 0)
        patch.setattr(sqlite, "run", lambda *call: self._run(run, *call))
        patch.setattr(sqlite._Connection, "commit", lambda it: self._commit(it), raising=False)

    def open(self):
        return fb.load_catalog(warehouse=self.warehouse)

    def _run(self, run, work, database):
        self.world.sleep()
        if not self._holder and (kind := self.world.fault("read lock", "write lock", boost=0.15)):
            self._hold_lock(kind)
        try:
            return run(work, database)
        finally:
            if self._forking and not self.world.is_child:
                thread, self._forking = self._forking, None
                thread.join()

    def _hold_lock(self, kind):
        """Another program keeps a transaction open, for less or more than floeberg will wait."""
        with self.world.outside():
            holder = sqlite3.connect(self.warehouse / "catalog.db", 0, check_same_thread=False)
            try:
                holder.execute("BEGIN" if kind == "read lock" else "BEGIN EXCLUSIVE")
                holder.execute("SELECT * FROM iceberg_tables").fetchall()
            except sqlite3.OperationalError:
                holder.close()
                return
        self._holder = holder
        self.world.inject(kind)
        self.world.after(self.world.dice.choice([0.1, 1]), self._release_lock)

    def _release_lock(self):
        self._holder.close()
        self._holder = None

    def _commit(self, connection):
        kind = self.world.fault(*self._IN_COMMIT)
        if kind == "fork in commit" and (self._holder or self.world.actor.limit):
            kind = None
        if kind:
            self.world.inject(kind)
        if kind == "ctrl-c in commit":
            raise KeyboardInterrupt
        if kind == "fork in commit":
            self._forking = threading.Thread(target=self._fork_and_write)
            self._forking.start()
            self._forking.join(0.02)
        if kind != "commit fails":
            sqlite3.Connection.commit(connection)
        if kind in ("commit fails", "commit reply lost"):
            raise sqlite3.OperationalError("disk I/O error")

    def _fork_and_write(self):
        reader, writer = os.pipe()
        if child := os.fork():
            with sqlite._IN_USE:
                os.write(writer, b"the commit is over")
            if os.waitpid(child, 0)[1]:
                self.world.failures.append(Violation("a forked child cannot use the catalog"))
            os.close(reader)
            os.close(writer)
            return
        try:
            # A storage fault of the committing actor may have begun before the fork.
            self.world._apply(None)
            os.read(reader, 1)
            catalog = self.open()
            catalog.load_table("db.t")
            catalog.create_namespace(f"child_{os.getpid()}")
            os._exit(0)
        finally:
            os._exit(1)
