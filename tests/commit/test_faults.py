"""A fault at each step of a commit, in the catalog and in storage."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.state import TableState
from tests.support.commits import QUICK, always_second, intercept, record_waits
from tests.support.tables import (
    MODES,
    assert_tidy,
    files_under,
    ids_of,
    pairs,
    reachable_files,
    settings_of,
    values_of,
)

OLD = dict.fromkeys([1, 2, 3], "old")


def several(table):
    with table.transaction() as tx:
        tx.append(pairs(4))
        tx.update({"v": "new"}, "id = 1")
        tx.set_properties(done=True)


WRITES = {
    "append": (lambda t: t.append(pairs(4)), OLD | {4: "old"}),
    "delete": (lambda t: t.delete("id = 1"), {2: "old", 3: "old"}),
    "overwrite": (lambda t: t.overwrite(pairs(1, v="new"), "id < 3"), {1: "new", 3: "old"}),
    "upsert": (lambda t: t.upsert(pairs(1, 4, v="new"), "id"), OLD | {1: "new", 4: "new"}),
    "transaction": (several, OLD | {1: "new", 4: "old"}),
}
_NATIVE = ("TableFiles", "Writer", "SnapshotWriter", "Plan", "Matches", "Storage")
_STEPS = ("read", "write", "write_all", "finish", "write_deletes", "plan", "match_rows")
_STEPS += ("match_keys",)


class Faults:
    """Numbers the calls that reach the catalog or storage, and fails one before or after it."""

    def __init__(self):
        self.arm(None, False)

    def arm(self, target, after):
        self.target, self.after, self.count, self.hit = target, after, 0, None

    def step(self, name, call):
        self.count += 1
        if self.count != self.target:
            return call()
        self.hit = name
        if not self.after:
            raise (fb.CatalogError if "pointer" in name else fb.StorageError)("injected")
        call()
        raise (fb.CommitStateUnknownError if "swap" in name else fb.StorageError)("injected")


class Watched:
    """Stands in for an object of the native module."""

    def __init__(self, inner, faults):
        self.inner, self.faults = inner, faults

    def __bool__(self):
        return True

    def __len__(self):
        return len(self.inner)

    def __getattr__(self, name):
        found = getattr(self.inner, name)
        if not callable(found):
            return found

        def method(*args, **kwargs):
            def call():
                result = found(*(getattr(arg, "inner", arg) for arg in args), **kwargs)
                return Watched(result, self.faults) if type(result).__name__ in _NATIVE else result

            return self.faults.step(name, call) if name in _STEPS else call()

        return method


@pytest.fixture
def faults(catalog, monkeypatch):
    faults = Faults()
    files, commit = TableState.files.func, MetastoreBackend.commit

    def watched_commit(self, request):
        base = request.base
        request.base = replace(base, storage=Watched(base.storage, faults))
        try:
            return replace(commit(self, request), storage=base.storage)
        finally:
            request.base = base

    monkeypatch.setattr(TableState, "files", property(lambda s: Watched(files(s), faults)))
    monkeypatch.setattr(MetastoreBackend, "commit", watched_commit)
    for name in ("_read_pointer", "_swap_pointer"):
        real = getattr(catalog._backend, name)
        monkeypatch.setattr(
            catalog._backend, name, lambda *args, n=name, f=real: faults.step(n, lambda: f(*args))
        )
    return faults


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_a_fault_at_each_step_leaves_the_table_whole(catalog, faults, mode, after, write):
    change, changed = WRITES[write]
    hit = set()
    for step in itertools.count(1):
        table = catalog.write(
            f"db.t{step}", pairs(1, 2, 3), properties=settings_of(2, mode, **QUICK)
        )
        faults.arm(step, after)
        try:
            change(table)
            acknowledged = True
        except (fb.StorageError, fb.CatalogError):
            acknowledged = False
        where = faults.hit
        faults.arm(None, False)
        if where is None:
            break
        # After the swap, the pointer is read only to update the version hint.
        is_late = "_swap_pointer" in hit and where == "_read_pointer"
        hit.add(where)
        assert acknowledged == (is_late or (where == "_swap_pointer" and after))
        assert values_of(table.refresh()) == (changed if acknowledged else OLD), where
        # If a call writes files and then fails to report them, nothing can delete them.
        if not (after and where in ("finish", "write_deletes")):
            assert_tidy(table)
        table.append(pairs(50))
    assert hit >= {"write", "_read_pointer", "_swap_pointer"}


@pytest.mark.parametrize("folder", ["data", "metadata"])
@pytest.mark.parametrize("write", WRITES)
def test_a_folder_that_cannot_be_written_leaves_the_table_whole(table, tmp_path, folder, write):
    target = tmp_path / "elsewhere"
    table.set_properties({f"write.{folder}.path": str(target)})
    before = files_under(table.location())
    shutil.rmtree(target, ignore_errors=True)
    target.touch()
    with pytest.raises(fb.StorageError, match="elsewhere"):
        WRITES[write][0](table)
    assert values_of(table) == OLD
    assert files_under(table.location()) == before


@pytest.mark.parametrize(
    "error", [fb.CommitStateUnknownError, TimeoutError, fb.CommitConflictError]
)
@pytest.mark.parametrize("write", WRITES)
def test_a_commit_whose_reply_is_lost_happens_once(catalog, table, monkeypatch, error, write):
    change, changed = WRITES[write]

    def lose_reply(send):
        send()
        raise error("no reply")

    intercept(monkeypatch, catalog, lose_reply)
    change(table)
    assert values_of(table) == changed
    assert len(table.metadata.metadata_log) == 1
    assert_tidy(table)
    table.update_schema().add_column("n", "int").commit()
    assert table.schema().column_names == ["id", "v", "n"]


def test_a_commit_that_may_yet_arrive_keeps_its_files(catalog, table, monkeypatch):
    table.set_properties(QUICK)
    delayed = []

    def delay(send):
        delayed.append(send)
        raise fb.CommitStateUnknownError("timed out")

    intercept(monkeypatch, catalog, delay)
    with pytest.raises(fb.CommitStateUnknownError, match=r"timed out.*look for snapshot"):
        table.upsert(pairs(1, 4, v="new"), "id")
    (send,) = delayed
    send()
    assert values_of(table.refresh()) == WRITES["upsert"][1]


def test_ctrl_c_during_the_swap_deletes_nothing(catalog, table, monkeypatch):
    def interrupt(send):
        send()
        raise KeyboardInterrupt

    intercept(monkeypatch, catalog, interrupt)
    with pytest.raises(KeyboardInterrupt):
        several(table)
    assert values_of(table.refresh()) == WRITES["transaction"][1]


def test_a_first_write_whose_reply_is_lost_succeeds(catalog, monkeypatch):
    create = catalog._backend._create_pointer

    def lose_reply(state):
        create(state)
        raise fb.CommitStateUnknownError("no reply")

    monkeypatch.setattr(catalog._backend, "_create_pointer", lose_reply)
    assert ids_of(catalog.write("db.t", pairs(1))) == [1]


@pytest.mark.parametrize("rows", [None, pairs(1)], ids=["create_table", "write"])
def test_a_creation_that_is_refused_because_of_itself_succeeds(catalog, monkeypatch, rows):
    def send_twice(send):
        send()
        raise fb.TableAlreadyExistsError("409")

    catalog.create_namespace("db")
    intercept(monkeypatch, catalog, send_twice)
    made = catalog.write("db.t", rows) if rows else catalog.create_table("db.t", pairs().schema)
    assert ids_of(made) == ([1] if rows else [])
    assert_tidy(made)


def test_a_refusal_that_cannot_be_checked_deletes_nothing(catalog, table, monkeypatch):
    def unreachable(*_):
        raise fb.CatalogError("unreachable")

    def send_twice_and_go_down(send):
        send()
        monkeypatch.setattr(catalog._backend, "_read_pointer", unreachable)
        raise fb.CommitConflictError("409")

    table.set_properties(QUICK)
    intercept(monkeypatch, catalog, send_twice_and_go_down)
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(pairs(4))
    monkeypatch.undo()
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


def test_by_default_a_commit_keeps_trying_with_jitter(catalog, warehouse, table, monkeypatch):
    waits = record_waits(monkeypatch)
    always_second(monkeypatch, catalog, warehouse, 12)
    table.append(pairs(4))
    assert ids_of(table) == [1, 2, 3, 4, *range(100, 112)]
    assert len({*waits}) == 12
    assert 0.01 <= min(waits) <= max(waits) <= 1
    assert_tidy(table)


@pytest.mark.parametrize(
    ("key", "value", "attempts"),
    [("commit.retry.num-retries", 2, 3), ("commit.retry.total-timeout-ms", 0, 1)],
)
@pytest.mark.parametrize("write", ["append", "delete"])
def test_a_commit_that_gives_up_removes_its_files(
    catalog, warehouse, table, monkeypatch, key, value, attempts, write
):
    table.set_properties(QUICK | {key: value})
    always_second(monkeypatch, catalog, warehouse, 50)
    with pytest.raises(fb.CommitConflictError, match=key):
        WRITES[write][0](table)
    assert ids_of(table.refresh()) == [1, 2, 3, *range(100, 100 + attempts)]
    assert_tidy(table)


def test_every_file_is_in_place_before_the_pointer_moves(catalog, table, monkeypatch):
    swap, seen = catalog._backend._swap_pointer, []

    def look(base, new):
        seen.append(reachable_files(new) <= files_under(table.location()))
        swap(base, new)

    monkeypatch.setattr(catalog._backend, "_swap_pointer", look)
    several(table)
    assert seen == [True]


def test_a_commit_on_a_cut_manifest_list_is_refused(table):
    path = Path(table.current_snapshot().manifest_list)
    data = path.read_bytes()
    path.write_bytes(data[: data.index(data[-16:]) + 16])
    before = files_under(table.location())
    fb.clear_cache()
    with pytest.raises(fb.CorruptFileError, match=path.name):
        table.append(pairs(4))
    assert files_under(table.location()) == before
