"""One run of the simulation: writers, a maintainer and a reader on one catalog, under faults."""

import logging
import random
import tempfile
import traceback
import warnings
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.commit import retry
from tests.simulation import lines, oracle
from tests.simulation.on_hive import Hive
from tests.simulation.on_nessie import NEED_HISTORY, Nessie
from tests.simulation.on_rest import Rest
from tests.simulation.on_server import Server
from tests.simulation.on_sqlite import Sqlite
from tests.simulation.operations import ON_BOTH_TABLES, ON_SECOND_TABLE, OPERATIONS, Call, rows
from tests.simulation.world import Violation, World
from tests.support.ray_stand_in import Cluster
from tests.support.tables import KINDS, settings_of

BACKENDS = {"sqlite": Sqlite, "rest": Rest, "hive": Hive, "server": Server, "nessie": Nessie}
_ACTORS = {"writer 1": 4, "writer 2": 3, "writer 3": 3, "maintainer": 4, "reader": 2}
_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def simulate(seed, *, backend=None, faults=None, operations=None):
    """Raises `Violation`. Arguments that are left out are drawn from the seed."""
    if faults != []:
        _warm_up()
    dice = random.Random(f"setup {seed}")
    kind = BACKENDS[backend or dice.choice([*BACKENDS, "sqlite", "rest"])]
    if faults is None:
        # With fewer kinds of fault, a run gets further into the paths that each one opens.
        share = dice.choice([0, 0.3, 0.3, 0.6, 0.6, 1, 1])
        faults = [fault for fault in (*kind.FAULTS, *lines.FAULTS) if dice.random() < share]
    world = World(seed, faults)
    with (
        tempfile.TemporaryDirectory(dir=_MEMORY) as folder,
        pytest.MonkeyPatch.context() as patch,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        # SQLAlchemy logs an interrupt that comes while it closes a connection.
        patch.setattr(logging.getLogger("sqlalchemy"), "handlers", [logging.NullHandler()])
        random.seed(seed)
        patch.setattr(retry, "_RANDOM", random.Random(seed))
        world.install(patch)
        Cluster(patch, world.dice)
        # DuckDB aborts the process if files run out between floeberg's check and its start.
        patch.setattr(duckdb, "connect", world.outside()(duckdb.connect))
        warehouse = Path(folder) / "warehouse"
        run = Run(world, warehouse, kind(world, warehouse, patch))
        try:
            left_out = {Hive: ON_BOTH_TABLES, Nessie: NEED_HISTORY}.get(kind, ())
            run.play(operations or [name for name in OPERATIONS if name not in left_out])
            run.check()
        except Exception as error:
            story = "\n".join(world.log)
            raise Violation(f"seed {seed} on {kind.__name__}: {error!r}\n{story}") from error
    return run


@cache
def _warm_up():
    """Run every operation, so that no fault strikes in an import, which happens only once."""
    for name in OPERATIONS:
        with suppress(Violation):  # A safeguard may have been taken out.
            simulate(0, backend="sqlite", faults=[], operations=[name])


def _needs_no_fault(error):
    """Whether the other actors alone can cause this error."""
    if isinstance(error, fb.CommitStateUnknownError):
        # A copy of a refused request may have been applied, and its snapshot then expired.
        return "history has expired" in str(error)
    lost_race = fb.CommitConflictError | fb.TableAlreadyExistsError
    return isinstance(error, lost_race | fb.NoSuchSnapshotError | fb.SchemaError)


@contextmanager
def _interrupt_unmasked():
    """SQLAlchemy fails an assertion of its own if Ctrl-C comes while it ends a transaction."""
    try:
        yield
    except AssertionError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


class Run:
    def __init__(self, world, warehouse, backend):
        self.world, self.warehouse, self.backend = world, warehouse, backend
        self.calls, self._errors = [], []
        self.adopted = []
        """The ids that `db.adopted` is known to have got."""
        dice = world.dice
        self.properties = settings_of(*dice.choice(KINDS)) | {
            "commit.retry.num-retries": dice.choice([0, 2, 20]),
            "commit.status-check.min-wait-ms": 20,
            "commit.manifest.min-count-to-merge": dice.choice([2, 100]),
            "write.metadata.previous-versions-max": dice.choice([1, 3, 100]),
            "write.metadata.delete-after-commit.enabled": dice.choice([False, True]),
        }
        world.note(f"{self.properties} with the faults {world.faults}")

    def play(self, names):
        dice, works = self.world.dice, {}
        first = rows(*range(sum(_ACTORS.values()) + 1))
        layout = dice.choice([None, "bucket(2, id)"])
        for name in ("db.t", "db.twin"):
            self.backend.open().write(name, first, partition_by=layout, properties=self.properties)
        for actor, count in _ACTORS.items():
            choices = [name for name in names if actor.startswith(OPERATIONS[name][0])]
            chosen = dice.choices(choices, k=count) if choices else []
            calls = [Call(name, n, self) for n, name in enumerate(chosen, len(self.calls) + 1)]
            self.calls += calls
            catalog = self.backend.open()
            works[actor] = partial(self._act, catalog, catalog.load_table("db.t"), calls)
        for call in self.calls:
            call.marks, call.twin_marks = OPERATIONS[call.name][2:]
        self.world.run(works)

    def _act(self, catalog, table, calls):
        """The table is not refreshed between calls, so it is often stale."""
        for call in calls:
            call.catalog, call.table = catalog, table
            self.world.note(f"{call.name} {call.number} begins")
            error = self._attempt(call)
            vars(catalog._backend).pop("commit", None)
            self.world.note(f"{call.name} {call.number} {call.outcome} {error or ''!r:.300}")
            self.world.sleep()

    def _attempt(self, call):
        try:
            with _interrupt_unmasked(), lines.maybe_fault(self.world):
                OPERATIONS[call.name][1](call)
        except (fb.FloebergError, KeyboardInterrupt) as error:
            # A notebook keeps the last exception, and with it all that its frames refer to.
            self._errors.append(error)
            is_unknown = isinstance(error, fb.CommitStateUnknownError | KeyboardInterrupt)
            if call.outcome != "unknown":
                call.outcome = "unknown" if is_unknown else "failed"
            if isinstance(error, fb.InternalError) or not (
                self.world.injected or _needs_no_fault(error)
            ):
                raise Violation("".join(traceback.format_exception(error))) from None
            return error
        call.outcome = "acknowledged"
        return None

    def check_read(self, found, acknowledged):
        """A reader sees whole writes only, among them all that were acknowledged before it."""
        calls = [call for call in self.calls if call.name not in ON_SECOND_TABLE]
        oracle.check_rows(
            calls, found, lambda c: "acknowledged" if c in acknowledged else "unknown"
        )

    def check_read_of_both(self, found):
        oracle.check_read_of_both(self.calls, found)

    def check(self):
        """Check the tables with a fresh catalog and empty caches, before and after a clean-up."""
        # Locks that an interrupted client left in the metastore have expired by then.
        self.world.clock += 60
        catalog = self.backend.open()
        names = filter(catalog.table_exists, ["db.t", "db.second", "db.twin"])
        tables = [*map(catalog.load_table, names)]
        self._check_tables(tables)
        if self.adopted or catalog.table_exists("db.adopted"):
            self._check_adopted(catalog.load_table("db.adopted"))
        tables[0].append(rows(10**6))
        # Commits that were lost with their lock look like those of a second catalog, and a first
        # write that failed looks like a second table in the folder. Both stop orphan removal.
        unknown = {call.name for call in self.calls if call.outcome == "unknown"}
        may_refuse = self.world.injected["lock lost"] or unknown & {*ON_SECOND_TABLE}
        refusals = [fb.InvalidArgumentError] if may_refuse else []
        # Nessie hides snapshots that it still needs, so there the files are only checked.
        for table in () if isinstance(self.backend, Nessie) else tables:
            with suppress(*refusals):
                table.maintenance.remove_orphans(older_than=timedelta(0))
        self._check_tables(tables)

    def _check_adopted(self, table):
        oracle.check_files(table, with_log=False)
        found = sorted(table.scan().to_arrow()["id"].to_pylist())
        source = pq.read_table(self.warehouse.with_name("source"))["id"].to_pylist()
        if len(found) > len({*found}) or not {*self.adopted} <= {*found} <= {*source}:
            raise Violation(f"the adopted table has {found}, and its source {sorted(source)}")

    def _check_tables(self, tables):
        fb.clear_cache()
        for table in tables:
            # A commit that overwrites others after a lost lock brings an older log back.
            oracle.check_files(table, with_log=not self.world.injected["lock lost"])
        *others, twin = (table.scan().to_arrow().to_pylist() for table in tables)
        found = [row for each in others for row in each]
        oracle.check_rows(self.calls, found, lambda call: call.outcome, twin)
