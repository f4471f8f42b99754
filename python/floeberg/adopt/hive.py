"""A Hive lake as a source: a folder of data files, whose subfolders may be partitions."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

from floeberg import _native
from floeberg.adopt.add_files import define_for_lake, describe_lake, read_lake
from floeberg.adopt.hudi import PARTITION_MARK
from floeberg.adopt.source import Source, SourceFiles
from floeberg.commit import PendingCommit
from floeberg.commit.conflicts import branch_head
from floeberg.errors import InvalidArgumentError
from floeberg.spec.create import TableDefinition

_FILES = " with the files "


class HiveSource(Source):
    """Its version has the time of its newest file, by the store's own clock, and a digest.

    Hive overwrites a partition with files of the same names. So a file counts as a new one if it
    has another size or number of rows than before, or is newer than the last version.
    """

    title = "Hive lake"

    def __init__(self, storage: _native.Storage, folder: str) -> None:
        self.folder, listed = folder, storage.list(folder).to_pydict()
        self._modified = dict(zip(listed["location"], listed["modified_ms"], strict=True))
        self._lake = read_lake(storage, [folder])
        if any(PARTITION_MARK in location.rpartition("/")[2] for location in self._modified):
            raise InvalidArgumentError(
                f"{folder} has partitions of a Hudi table; adopt the folder that holds its .hoodie"
            )

    def is_still(self, version: str) -> bool:
        # A lake's version is known only once `stage` has described its files.
        return False

    def define(
        self, partition_by: Sequence[str] | None, properties: Mapping[str, str]
    ) -> TableDefinition:
        return define_for_lake(self._lake, partition_by, properties)

    def stage(self, pending: PendingCommit, branch: str, earlier: str | None) -> SourceFiles:
        newest, is_hive, _ = (earlier or f"0{_FILES}").partition(_FILES)
        if not (is_hive and newest.isdigit()):
            raise InvalidArgumentError(
                f"{self.folder} no longer has the log of the table that was adopted from it, and "
                "its files alone may hold deleted rows"
            )
        described = describe_lake(pending, self._lake, evolve=earlier is not None)
        state = pending.state
        found = _sizes(state.files.plan_files(described))
        times = {location: self._modified.get(location, 0) for location, _, _ in found}
        digest = sha256(repr(sorted(found)).encode()).hexdigest()[:32]
        self.version = f"{max(times.values(), default=0)}{_FILES}{digest}"
        same = found & _sizes(state.plan(branch_head(state, branch)))
        kept = {location for location, _, _ in same if times[location] <= int(newest)}
        return SourceFiles(kept, described)


def _sizes(plan: _native.Plan) -> set[tuple[str, int, int]]:
    files = plan.to_arrow().select(["file_path", "file_size_in_bytes", "record_count"])
    return {*zip(*files.to_pydict().values(), strict=True)}
