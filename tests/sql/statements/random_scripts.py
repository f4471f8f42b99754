"""Seeded statements that both floeberg and DuckDB can run, and a run that compares the two.

`python -m tests.sql.statements.random_scripts FIRST COUNT` runs more seeds than the tests do.
"""

import random
import sys
import tempfile

import duckdb
import pytest

import floeberg as fb

MODES = ("copy-on-write", "merge-on-read")
PARTITIONS = ("", "k", "bucket(3, id)", "month(day), truncate(1, s)")
COLUMNS = {
    "id": "INTEGER",
    "k": "BIGINT",
    "s": "VARCHAR",
    "d": "DECIMAL(9, 2)",
    "day": "DATE",
    "x": "DOUBLE",
    "p": "STRUCT(a INTEGER, b VARCHAR)",
    "l": "INTEGER[]",
}
_CONSTANTS = {
    "id": [*map(str, range(12)), "'7'", "2.5"],
    "k": ["0", "1", "2", "-1", "true", "1.5::DOUBLE"],
    "s": ["'a'", "'ab'", "''", "'it''s; --'", "'서울'", "1.10", "$$when$$", "DATE '2024-01-01'"],
    "d": ["1.5", "2.345", "-0.005", "7", "'3.14159'", "1e3"],
    "day": ["'2024-01-31'", "DATE '2024-02-01'", "'1969-12-31'", "TIMESTAMP '2024-02-01 23:00'"],
    "x": ["0.5", "-2", "'nan'", "'inf'", "1e300"],
    "p": ["{'a': 1, 'b': 'x'}", "{'b': 2, 'a': NULL}", "row(3, 'y')"],
    "l": ["[]", "[1, NULL]", "['2', '3']", "[1.5]"],
}
_EXPRESSIONS = {
    "id": ["({0}.id + 1) % 12", "{0}.k", "{0}.id / 2"],
    "k": ["{0}.id % 3", "CASE WHEN {0}.x > 0 THEN 1 ELSE 2 END", "(SELECT count(*) % 3 FROM u)"],
    "s": ["upper({0}.s)", "left({0}.s, 3) || {0}.id", "{0}.p.b", "{0}.d"],
    "d": ["{0}.d / 3", "{0}.d + 1", "(SELECT max(d) FROM u AS o WHERE o.id = {0}.id)"],
    "day": ["{0}.day + 1", "{0}.day - INTERVAL 1 MONTH"],
    "x": ["-{0}.x", "{0}.d", "{0}.id / 4"],
    "p": ["{0}.p", "{{'a': {0}.id, 'b': {0}.s}}"],
    "l": ["[{0}.id, {0}.k]", "list_transform({0}.l, lambda n: n + 1)", "{0}.l[2:]"],
}
_CONDITIONS = [
    "{0}.id < {n}",
    "{0}.id % 3 = {m}",
    "{0}.id IN ({n}, {m}, NULL)",
    "{0}.id NOT IN ({n}, {m})",
    "{0}.id BETWEEN {m} AND {n}",
    "{0}.k = {m}",
    "{0}.k IS DISTINCT FROM {m}",
    "{0}.s LIKE 'a%'",
    "{0}.s IS NULL",
    "{0}.s >= 'b'",
    "{0}.d > 1.5",
    "{0}.day < '2024-02-01'",
    "month({0}.day) = 2",
    "{0}.x > 0",
    "{0}.x <> 0.5",
    "{0}.p.a = 1",
    "len({0}.l) > 0",
    "CASE WHEN {0}.k = 1 THEN {0}.id > {n} ELSE true END",
    "{0}.id IN (SELECT id FROM u)",
    "{0}.id > (SELECT avg(id) FROM t AS o)",
    "EXISTS (FROM u AS o WHERE o.k = {0}.k AND o.id > {n})",
]
_UNIQUE_U = "(FROM u QUALIFY row_number() OVER (PARTITION BY id ORDER BY u::VARCHAR) = 1)"


class Statements:
    """Makes statements on two tables, `t` and `u`, which have the same columns."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def next(self):
        kinds = [self.values, self.select, self.update, self.update, self.delete, self.merge]
        return self.pick([*kinds, self.merge, self.other])()

    def some(self, items, most):
        return self.random.sample([*items], self.random.randint(1, most))

    def condition(self, *aliases):
        n, m = self.random.randrange(12), self.random.randrange(3)
        text = self.pick(_CONDITIONS).format(self.pick(aliases), n=n, m=m)
        if self.random.random() < 0.3:
            return f"({text}) {self.pick(['AND', 'OR', 'AND NOT'])} ({self.condition(*aliases)})"
        return text

    def constant(self, column):
        return self.pick([*_CONSTANTS[column] * 2, "NULL", "DEFAULT"])

    def value(self, column, *aliases):
        if self.random.random() < 0.3:
            return self.constant(column)
        return self.pick(_EXPRESSIONS[column]).format(self.pick(aliases))

    def assignments(self, *aliases):
        columns = self.some(COLUMNS, 3)
        values = [self.value(column, *aliases) for column in columns]
        if len(columns) > 1 and self.random.random() < 0.2:
            return f"({', '.join(columns)}) = ({', '.join(values)})"
        return ", ".join(map("{} = {}".format, columns, values))

    def values(self, table=None, most=5):
        columns = [*COLUMNS] if table or self.random.random() < 0.6 else self.some(COLUMNS, 5)
        listed = "" if columns == [*COLUMNS] else f"({', '.join(columns)}) "
        count = self.random.randint(most // 2, most)
        rows = (f"({', '.join(map(self.constant, columns))})" for _ in range(count))
        return f"INSERT INTO {table or self.pick('ttu')} {listed}VALUES {', '.join(rows)}"

    def select(self):
        columns = self.some(COLUMNS, 8)
        selected = ", ".join(f"{self.pick(_EXPRESSIONS[c]).format('z')} AS {c}" for c in columns)
        how = self.pick(["BY NAME", f"({', '.join(columns)})"])
        source = f"{self.pick('tuu')} AS z WHERE {self.condition('z')}"
        return f"INSERT INTO t {how} SELECT {selected} FROM {source}"

    def update(self):
        if self.random.random() < 0.3:
            return (
                f"WITH z AS {_UNIQUE_U} UPDATE t SET {self.assignments('t', 'z')} FROM z "
                f"WHERE t.id = z.id AND ({self.condition('t', 'z')})"
            )
        where = self.pick(["", *[f" WHERE {self.condition('y')}"] * 4])
        return f"UPDATE {self.pick('tttu')} AS y SET {self.assignments('y')}{where}"

    def delete(self):
        if self.random.random() < 0.3:
            return f"DELETE FROM t USING u WHERE t.id = u.id AND ({self.condition('t', 'u')})"
        return f"DELETE FROM t WHERE ({self.condition('t')}) AND ({self.condition('t')})"

    def merge(self):
        on = self.pick(["ON y.id = z.id", "USING (id)", "ON y.id IS NOT DISTINCT FROM z.id"])
        on = self.pick([on, on, "ON y.id = z.id + 1 AND y.k = 1", "ON z.id = y.id AND z.k <> y.k"])
        columns = self.some(COLUMNS, 4)
        values = ", ".join(self.value(column, "z") for column in columns)
        kinds = {
            "MATCHED": (
                "yz",
                ["DELETE", "UPDATE", "DO NOTHING", *[f"UPDATE SET {self.assignments(*'yz')}"] * 3],
            ),
            "NOT MATCHED": (
                "z",
                ["INSERT", "INSERT BY NAME", f"INSERT ({', '.join(columns)}) VALUES ({values})"],
            ),
            "NOT MATCHED BY SOURCE": ("y", ["DELETE", f"UPDATE SET {self.assignments('y')}"]),
        }
        clauses = []
        for when in self.some(kinds, 3):
            aliases, actions = kinds[when]
            conditions = [f" AND {self.condition(*aliases)}" for _ in range(2)]
            for condition in self.pick([[""], conditions[:1], conditions, [conditions[0], ""]]):
                clauses.append(f"WHEN {when}{condition} THEN {self.pick(actions)}")
        return f"MERGE INTO t AS y USING {_UNIQUE_U} AS z {on} {' '.join(clauses)}"

    def other(self):
        inside = "; ".join(self.pick([self.values, self.update, self.merge])() for _ in range(2))
        return self.pick(
            [
                f"BEGIN; {inside}; COMMIT",
                f"BEGIN; {inside}; COMMIT",
                f"BEGIN; {inside}; ROLLBACK",
                f"TRUNCATE u; {self.values('u', 8)}",
                f"CREATE OR REPLACE TABLE u AS FROM t WHERE {self.condition('t')}",
                "ALTER TABLE t DROP COLUMN l; ALTER TABLE t ADD COLUMN l INTEGER[]",
                "UPDATE t SET id = 'no number' || id",
            ]
        )


def compare(catalog, seed, steps, namespace="db"):
    """Run a seed's statements in floeberg and in DuckDB, and return DuckDB's connection."""
    make, theirs = Statements(seed), duckdb.connect()
    theirs.execute("SET threads = 1")
    mode, partition = MODES[seed % 2], PARTITIONS[(seed + seed // 12) // 2 % 4]
    properties = [f"'write.{command}.mode' = '{mode}'" for command in ("delete", "update", "merge")]
    layout = f"PARTITIONED BY ({partition})" if partition else ""
    layout += f" TBLPROPERTIES ('format-version' = {seed % 3 + 1}, {', '.join(properties)})"
    catalog.create_namespace_if_not_exists(namespace)
    for name in "tu":
        create = f"CREATE TABLE {name} ({', '.join(map(' '.join, COLUMNS.items()))})"
        theirs.execute(create)
        catalog.execute(f"{create} {layout}", namespace=namespace)
    for statement in [
        make.values("t", 16),
        make.values("u", 8),
        *(make.next() for _ in range(steps)),
    ]:
        try:
            _compare_one(catalog, namespace, theirs, statement)
        except (AssertionError, fb.FloebergError, duckdb.Error) as error:
            raise AssertionError(f"seed {seed}, {layout}:\n{statement}\n{error}") from error
    return theirs


def _compare_one(catalog, namespace, theirs, statement):
    try:
        expected = theirs.execute(statement).fetchall()
    except duckdb.Error as error:
        if statement.startswith("BEGIN"):
            theirs.execute("ROLLBACK")
        if isinstance(error, duckdb.InternalException) and "MERGE" in statement:
            return  # DuckDB 1.5 cannot plan its own MERGE with some subqueries in its clauses.
        if not isinstance(error, duckdb.ConversionException):
            raise
        with pytest.raises(fb.QueryError, match="Conversion Error"):
            catalog.execute(statement, namespace=namespace)
    else:
        counts = catalog.execute(statement, namespace=namespace).to_pylist()
        assert [(sum(row.values()),) for row in counts] == expected, (counts, expected)
    for name in "tu":
        ours = catalog.load_table((namespace, name)).scan().to_arrow()
        assert_same_rows(ours, theirs, name)


def assert_same_rows(ours, theirs, name):
    expected = theirs.execute(f"FROM {name}").to_arrow_table()
    found, wanted = (sorted(map(repr, rows.to_pylist())) for rows in (ours, expected))
    assert found == wanted, f"{name} has {[*{*found} - {*wanted}]}, not {[*{*wanted} - {*found}]}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for number in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder, fb.load_catalog(warehouse=folder) as lake:
            try:
                compare(lake, number, 20).close()
            except AssertionError as failure:
                print(failure, end="\n\n", flush=True)
