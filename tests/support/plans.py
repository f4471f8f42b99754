"""Compares plans that were made with a planning index and without one."""

import msgspec

import floeberg as fb
from floeberg.maintenance import index

LOCATION = "floeberg.index.location"


def described(scan):
    """All that a plan says, apart from where its manifests came from."""
    report = msgspec.structs.asdict(scan.explain())
    for key in "manifests_from_index", "files_from_index", "terms", "table":
        del report[key]
    # `repr` makes a NaN partition value equal to itself.
    return [repr(task) for task in scan.plan_files()], report


def without_index(table):
    """The same version of the table, as if it had no index."""
    return fb.Table(table._store, index.without_index(table._state))


def assert_same_plans(table, filters, **at):
    """Each filter gives one plan, from Avro or from the index, with an empty or a full cache."""
    bare, cases = without_index(table), []
    for where in filters:
        fb.clear_cache()
        cases.append((where, described(bare.scan(where, **at))))
        fb.clear_cache()
        assert (where, described(table.scan(where, **at))) == cases[-1]
    for order in [table], [bare], [table, bare], [bare, table]:
        fb.clear_cache()
        for number, (where, expected) in enumerate(cases * 2):
            scan = order[number % len(order)].scan(where, **at)
            assert described(scan) == expected, where
