"""Random merges, compared with a plain model."""

import random
from collections import Counter

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.operations.merge import pruning, results, source
from tests.support.oracles import duckdb_rows
from tests.support.tables import KINDS, assert_tidy, settings_of

SCHEMA = pa.schema({"id": pa.int64(), "g": pa.int32(), "n": pa.int64()})


def equal(one, other):
    return one is not None and one == other


# Each piece of SQL is paired with its meaning, as a function of the two rows.
JOINS = {
    "t.id = s.id": lambda t, s: equal(t["id"], s["id"]),
    "s.id IS NOT DISTINCT FROM t.id": lambda t, s: t["id"] == s["id"],
    "t.id = s.id AND t.g = s.g": lambda t, s: equal(t["id"], s["id"]) and t["g"] == s["g"],
    "t.id = s.id AND t.g < 2": lambda t, s: equal(t["id"], s["id"]) and t["g"] < 2,
    "t.id = s.id OR t.n = s.n": lambda t, s: equal(t["id"], s["id"]) or t["n"] == s["n"],
}
OF_TARGET = {"t.g = 1": lambda t, s: t["g"] == 1, "t.id > 20": lambda t, s: (t["id"] or 0) > 20}
OF_SOURCE = {"s.n % 2 = 0": lambda t, s: s["n"] % 2 == 0, "s.g <> 0": lambda t, s: s["g"] != 0}
CLAUSES = {
    "matched": [
        ("update", {"n": "t.n + s.n"}, lambda t, s: t | {"n": t["n"] + s["n"]}),
        ("update", {"g": "s.g"}, lambda t, s: t | {"g": s["g"]}),
        ("update_all", None, lambda t, s: s),
        ("delete", None, lambda t, s: None),
    ],
    "not_matched": [
        ("insert_all", None, lambda t, s: s),
        ("insert", {"g": "g", "n": "n + 1"}, lambda t, s: s | {"id": None, "n": s["n"] + 1}),
    ],
    "not_matched_by_source": [
        ("update", {"n": "n + 7"}, lambda t, s: t | {"n": t["n"] + 7}),
        ("delete", None, lambda t, s: None),
    ],
}
CONDITIONS = {
    "matched": OF_TARGET | OF_SOURCE,
    "not_matched": OF_SOURCE,
    "not_matched_by_source": OF_TARGET,
}


def random_rows(chance, count):
    ids = chance.sample([None, *range(40)], count)
    ids += chance.sample(ids, min(count, chance.random() < 0.2))
    return [{"id": key, "g": chance.randrange(3), "n": chance.randrange(1000)} for key in ids]


def add_clauses(chance, merge):
    """Returns the clauses of each kind as (condition's SQL, action, function)."""
    chosen = {when: [] for when in CLAUSES}
    for when in chance.choices([*CLAUSES], [3, 2, 1], k=chance.randint(1, 5)):
        if chosen[when] and chosen[when][-1][0] is None:
            continue
        condition = chance.choice([None, *CONDITIONS[when]])
        action, values, function = chance.choice(CLAUSES[when])
        getattr(merge, f"when_{when}_{action}")(*filter(None, [values]), condition)
        chosen[when].append((condition, action[:6], function))
    return chosen


def modelled(stored, given, matches, clauses):
    """The rows and the counts after the merge, or None if it must be refused."""
    rows, counts = [], Counter()

    def outcomes(when, pairs):
        for t, s in pairs:
            fitting = (c for c in clauses[when] if not c[0] or CONDITIONS[when][c[0]](t, s))
            if clause := next(fitting, None):
                yield clause[1], clause[2](t, s)

    for t in stored:
        pairs = [(t, s) for s in given if matches(t, s)]
        changes = [*outcomes("matched" if pairs else "not_matched_by_source", pairs or [(t, None)])]
        if len(changes) > 1 and clauses["matched"][0][:2] != (None, "delete"):
            return None
        action, row = changes[0] if changes else (None, t)
        rows += [row] if row else []
        counts[action] += 1
    new = [(None, s) for s in given if not any(matches(t, s) for t in stored)]
    inserted = [row for _, row in outcomes("not_matched", new)]
    return rows + inserted, (counts["update"], len(inserted), counts["delete"])


def bag(rows):
    return Counter(tuple(row.values()) for row in rows)


@pytest.mark.parametrize("seed", range(15))
def test_random_merges(create, monkeypatch, seed):
    chance = random.Random(seed)
    if seed % 3 == 0:  # as for a source that is too large to list or to keep in memory
        monkeypatch.setattr(pruning, "_LISTED_KEYS", 3)
        monkeypatch.setattr(source, "_BATCH_ROWS", 3)
        monkeypatch.setattr(source, "_MEMORY_BYTES", 0)
        monkeypatch.setattr(results, "_CHUNK_BYTES", 0)
    properties = settings_of(*KINDS[seed % 5], **{"write.parquet.row-group-limit": 4})
    layout = chance.choice([None, "g", "truncate(10, id)", ["g", "bucket(2, id)"]])
    table, stored = create(SCHEMA, partition_by=layout, properties=properties), []
    for _ in range(5):
        if len(stored) < 15:
            stored += (more := random_rows(chance, 20))
            table.append(more)
        given, join = random_rows(chance, chance.randrange(15)), chance.choice([*JOINS])
        merge = table.merge(pa.Table.from_pylist(given, SCHEMA), join)
        expected = modelled(stored, given, JOINS[join], add_clauses(chance, merge))
        if expected is None:
            with pytest.raises(fb.InvalidArgumentError, match="more than one source row"):
                merge.execute()
        else:
            stored, result = expected[0], merge.execute()
            assert (result.rows_updated, result.rows_inserted, result.rows_deleted) == expected[1]
        assert bag(table.refresh().scan().to_arrow().to_pylist()) == bag(stored)
    assert bag(duckdb_rows(table).to_pylist()) == bag(stored)
    assert_tidy(table)
