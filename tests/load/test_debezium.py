"""Debezium's events, in the forms that Kafka Connect's JSON converter documents."""

import datetime as dt
import json
from decimal import Decimal

import pytest

import floeberg as fb
from tests.support.tables import values_of

UTC = dt.timezone.utc
SOURCE = {"connector": "postgresql", "table": "t", "lsn": 5}
# For each column: its type, its field in Connect's schema, its encoded value, and its value.
TYPED = {
    "day": ("date", ("int32", "io.debezium.time.Date"), 19787, dt.date(2024, 3, 5)),
    "ms": (
        "timestamp",
        ("int64", "io.debezium.time.Timestamp"),
        -1,
        dt.datetime(1969, 12, 31, 23, 59, 59, 999_000),
    ),
    "us": (
        "timestamp",
        ("int64", "io.debezium.time.MicroTimestamp"),
        1529507596945104,
        dt.datetime(2018, 6, 20, 15, 13, 16, 945104),
    ),
    "zoned": (
        "timestamptz",
        ("string", "io.debezium.time.ZonedTimestamp"),
        "2018-06-20T13:13:16.945104Z",
        dt.datetime(2018, 6, 20, 13, 13, 16, 945104, UTC),
    ),
    "time": ("time", ("int64", "io.debezium.time.MicroTime"), 3_600_000_001, dt.time(1, 0, 0, 1)),
    "price": (
        "decimal(9, 2)",
        ("bytes", "org.apache.kafka.connect.data.Decimal"),
        "+y4=",
        Decimal("-12.34"),
    ),
    "exact": (
        "decimal(20, 3)",
        ("struct", "io.debezium.data.VariableScaleDecimal"),
        {"scale": 1, "value": "AIA="},
        Decimal("12.8"),
    ),
    "blob": ("binary", ("bytes", ""), "AP8=", b"\0\xff"),
    "code": ("string", ("string", ""), "007", "007"),
}


def event(op, row):
    side = "before" if op == "d" else "after"
    return {"before": None, "after": None, "source": SOURCE, "op": op, "ts_ms": 1, side: row}


def with_schema(payload):
    fields = [
        {"field": name, "type": kind, "name": logical, "parameters": {"scale": "2"}}
        for name, (_, (kind, logical), *_) in TYPED.items()
    ]
    images = [{"field": side, "type": "struct", "fields": fields} for side in ("before", "after")]
    return {"schema": {"type": "struct", "fields": images}, "payload": payload}


@pytest.fixture(params=["lines", "array", "dicts"])
def given(request, save):
    """Turns events into one of the forms of input."""
    return {
        "lines": lambda events: save("\n".join(map(json.dumps, events)), "events.jsonl"),
        "array": lambda events: save(json.dumps(events, indent=2), "events.json"),
        "dicts": list,
    }[request.param]


@pytest.mark.parametrize("wrap", [lambda payload: payload, with_schema], ids=["plain", "schema"])
def test_every_kind_of_event(table, given, wrap):
    events = [
        event("r", {"id": 4, "v": "NA"}),
        event("d", {"id": 1, "v": None}),
        None,
        event("u", {"id": 2, "v": "__debezium_unavailable_value"}),
        event("u", {"id": 3, "v": None}),
        event("c", {"id": 5, "v": ""}),
    ]
    table.apply_changes(given([*map(wrap, events)]), "id")
    assert values_of(table) == {2: "old", 3: None, 4: "NA", 5: ""}


@pytest.mark.parametrize("evolve", [False, True])
def test_values_are_decoded_as_the_schema_says(create, given, evolve):
    table = create({"id": "long"} | ({} if evolve else {n: c[0] for n, c in TYPED.items()}))
    row = {"id": 1} | {name: case[2] for name, case in TYPED.items()}
    table.apply_changes(given([with_schema(event("c", row))]), "id", evolve=evolve)
    [found] = table.scan().to_arrow().to_pylist()
    assert found == {"id": 1} | {name: case[3] for name, case in TYPED.items()}


def test_without_a_schema_the_unit_of_times_is_not_guessed(create, given):
    names = ["day", "us", "zoned", "time", "exact", "blob"]
    table = create({"id": "long", "price": "decimal(9, 2)"} | {n: TYPED[n][0] for n in names})
    events = given([event("c", {"id": 1, "price": "12.34"} | {n: TYPED[n][2] for n in names})])
    with pytest.raises(fb.SchemaError, match=r"event 1, column 'us'.*time_unit"):
        table.apply_changes(events, "id")
    table.apply_changes(events, "id", time_unit="us")
    [found] = table.scan().to_arrow().to_pylist()
    assert found == {"id": 1, "price": Decimal("12.34")} | {n: TYPED[n][3] for n in names}


def test_a_field_of_the_event_can_order_it(table, given):
    late = event("u", {"id": 1, "v": "late"}) | {"source": {"lsn": 4}}
    table.apply_changes(
        given([event("u", {"id": 1, "v": "new"}), late]), "id", order_by="source.lsn"
    )
    assert values_of(table)[1] == "new"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"op": "t", "source": SOURCE}, "row 2: the op 't' is unknown"),
        (event("d", None), "event 2 has the op 'd', but no row"),
        ({"id": 1}, "event 2 has no op"),
    ],
)
def test_other_events_are_refused(table, given, second, message):
    with pytest.raises(fb.InvalidArgumentError, match=message):
        table.apply_changes(given([event("d", {"id": 1}), second]), "id")
    assert table.refresh().scan().count() == 3


def test_a_batch_may_start_with_a_tombstone_or_hold_nothing_else(table, given):
    table.apply_changes(given([None]), "id", checkpoint={"topic": 1})
    table.apply_changes(given([with_schema(None)]), "id", checkpoint={"topic": 2})
    table.apply_changes(given([None, event("d", {"id": 1})]), "id")
    assert (table.checkpoints(), table.scan().count()) == ({"topic": 2}, 2)


def test_new_columns_get_their_declared_types_whatever_their_first_values(create, given):
    table = create({"id": "long"})
    row = {"id": 1, "day": None, "us": None, "price": None, "code": "2020-01-01"}
    table.apply_changes(given([with_schema(event("c", row))]), "id", evolve=True)
    kinds = [field.field_type for field in table.schema().fields]
    assert kinds == ["long", "date", "timestamp", "decimal(38, 2)", "string"]


def test_unavailable_values_of_every_type_are_kept(catalog, given):
    marker = "__debezium_unavailable_value"
    stored = {"id": 1, "ints": [1], "hstore": '{"a":"b"}', "uuids": ["x"], "blobs": [b"x"], "n": 0}
    table = catalog.write("db.wide", [stored])
    marked = {
        "ints": [*marker.encode()],
        "hstore": json.dumps({marker: marker}, separators=",:"),
        "uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        "blobs": ["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="],
    }
    table.apply_changes(given([event("u", {"id": 1, "n": 1} | marked)]), "id")
    assert table.scan().to_arrow().to_pylist() == [stored | {"n": 1}]


def test_the_op_of_an_event_wins_over_a_column_of_the_table(catalog, given):
    table = catalog.write("db.ops", [{"id": 1, "op": "u"}])
    table.apply_changes(given([event("d", {"id": 1, "op": "u"})]), "id", op="op")
    assert table.scan().count() == 0
    with pytest.raises(fb.InvalidArgumentError, match="the op 't' is unknown"):
        table.apply_changes(given([{"op": "t", "source": SOURCE}]), "id")
