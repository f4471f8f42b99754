"""What holds for every statement: parsing, parameters, names, transactions and conflicts."""

import datetime as dt

import pyarrow as pa
import pytest

import floeberg as fb

ROWS = [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("statement", "at", "message"),
    [
        ("VACUUM t", "VACUUM", "VACUUM is not supported"),
        ("CREATE INDEX i ON t (id)", "INDEX", "CREATE INDEX is not supported"),
        ("CREATE TEMP TABLE u (a int)", "TEMP", "CREATE TEMP is not supported"),
        ("SET threads = 1", "threads", "SET threads is not supported"),
        ("EXPLAIN ANALYZE DELETE FROM t", "DELETE", "EXPLAIN DELETE is not supported"),
        ("COPY t FROM 'x.csv'", "FROM", "COPY ... FROM is not supported"),
        ("INSERT OR REPLACE INTO t VALUES (1, 'a')", "OR", "OR REPLACE is not supported"),
        ("INSERT INTO t VALUES (1, 'a') ON CONFLICT DO NOTHING", "ON C", "ON CONFLICT is not"),
        ("INSERT INTO t VALUES (1, 'a') RETURNING id", "RETURNING", "RETURNING is not"),
        ("DELETE FROM t RETURNING *", "RETURNING", "RETURNING is not"),
        ("UPDATE t SET v = 'x' WHERE true RETURNING *", "RETURNING", "RETURNING is not"),
        ("UPDATE t SET (id, v) = (SELECT 1, 2)", "(SELECT", "one subquery is not"),
        ("UPDATE t SET (id, v) = (1, 2, 3)", "(1", "2 columns, but 3 values"),
        ("UPDATE t SET v = WHERE id = 1", "WHERE", "expected an expression"),
        ("UPDATE t SET v = 1 +", "1 +", "syntax error"),
        ("DELETE FROM t WHERE id = 1) OR (true", ")", r"\) closes nothing"),
        ("DELETE FROM t WHERE (id = 1", "(", "is not closed"),
        ("DELETE FROM t WHERE v = 'a", "'a", "is not closed"),
        ("DELETE FROM t WHER id = 1", "id", "ID at this point"),
        ("DELETE FROM t WHERE;", ";", "expected an expression"),
        ("TRUNCATE t PARTITION (id = 1)", "PARTITION", "PARTITION at this point is not"),
        ("MERGE INTO t USING u ON true WHEN MATCHED THEN ERROR", "ERROR", "ERROR is not"),
        ("MERGE INTO t USING u ON true WHEN MATCHED THEN INSERT", "INSERT", "expected UPDATE"),
        ("MERGE INTO t USING u JOIN w ON true ON true", "JOIN", "in a subquery"),
        (
            "MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE WHEN matched THEN UPDATE",
            "matched",
            "can never apply",
        ),
        ("CREATE TABLE u (a int PRIMARY KEY)", "PRIMARY", "PRIMARY KEY is not supported"),
        ("CREATE TABLE u (a int, UNIQUE (a))", "UNIQUE", "UNIQUE is not supported"),
        ("CREATE TABLE u (a interval)", "interval", "the type INTERVAL is not supported"),
        ("CREATE TABLE u (a decimal(39, 1))", "decimal", "precision must be"),
        ("CREATE TABLE u (a date DEFAULT today())", "today", "a default is a constant"),
        ("CREATE TABLE u (a int) USING parquet", "parquet", "USING PARQUET is not supported"),
        ("CREATE TABLE u (a int) CLUSTERED BY (a)", "CLUSTERED", "CLUSTERED is not supported"),
        ("CREATE VIEW w WITH x", "WITH", "expected AS"),
        ("ALTER TABLE t SET LOCATION 'x'", "LOCATION", "SET LOCATION is not supported"),
        ("ALTER TABLE t ALTER id TYPE bigint USING 1", "USING", "USING is not supported"),
        ("DROP SCHEMA db CASCADE", "CASCADE", "CASCADE is not supported"),
        ("CALL system.migrate('t')", "system", "CALL system.migrate is not supported"),
        ("CALL system.rewrite_manifests('t', true)", "true", "use_caching .* not supported"),
        ("CALL system.ancestors_of(tabel => 't')", "tabel", "no argument tabel"),
        ("CALL system.fast_forward('t', 'main')", "system", "needs the argument to"),
        ("BEGIN; DROP TABLE t; COMMIT", "DROP", "DROP TABLE inside a transaction"),
        ("BEGIN; CALL system.expire_snapshots('t'); END", "CALL", "inside a transaction"),
        ("BEGIN; DELETE FROM t", "BEGIN", "no COMMIT or ROLLBACK"),
        ("BEGIN; begin", "begin", "already open"),
        ("COMMIT", "COMMIT", "no transaction is open"),
        ("DELETE FROM t\0 WHERE false", "\0", "NUL"),
        ("SELECT $missing", "$", "no value was given"),
        ("SELECT FROM WHERE", "SELECT", "syntax error"),
    ],
)
def test_a_mistake_is_named_with_its_place_before_anything_runs(db, statement, at, message):
    first = "CREATE SCHEMA 서울; -- a comment\n"
    place = f"line 2, column {statement.index(at) + 1}: "
    with pytest.raises(fb.QueryError, match=f"^{place}.*{message}") as caught:
        db(first + statement)
    assert caught.value.position == len(first) + statement.index(at) + 1
    assert db.catalog.list_namespaces() == [("db",)]


@pytest.mark.parametrize(
    "statement",
    [
        "WITH c AS (FROM u) MERGE WITH SCHEMA EVOLUTION INTO t y USING c z (a) ON y.a = z.a WHEN "
        "MATCHED AND CASE WHEN a THEN b END THEN UPDATE SET (a, b.c) = (1, DEFAULT) WHEN NOT "
        "MATCHED THEN INSERT (a) VALUES (1)",
        "CREATE TABLE t (a map<int, struct<b: int[]>> NOT NULL DEFAULT NULL) PARTITIONED BY "
        "(bucket(2, a)) TBLPROPERTIES (a.b = -1)",
        "INSERT OVERWRITE t PARTITION (a = 1, b) (c) VALUES (1), (DEFAULT)",
        "ALTER TABLE t CREATE BRANCH b AS OF VERSION 1 WITH SNAPSHOT RETENTION 2 SNAPSHOTS 1 DAYS",
        "CALL system.rewrite_data_files('t', options => map('a', 'b'))",
    ],
    ids=lambda statement: statement.split()[0],
)
def test_every_start_of_a_statement_gives_one_of_our_errors(catalog, statement):
    for end in (at for at, character in enumerate(statement) if not character.isalpha()):
        with pytest.raises(fb.FloebergError):
            catalog.execute(statement[:end])


@pytest.mark.parametrize("script", ["", " ; -- nothing", None, "SELECT '\ud800'"])
def test_a_script_must_be_text_with_a_statement(catalog, script):
    with pytest.raises((fb.QueryError, fb.InvalidArgumentError), match=r"empty|text|Unicode|UTF"):
        catalog.execute(script)


def test_a_failure_names_its_statement_and_keeps_the_earlier_commits(db, t):
    with pytest.raises(fb.NoSuchTableError, match=r"^statement 2 \(line 2, column 3\): ") as caught:
        db("DELETE FROM t WHERE id = 1;\n  DELETE FROM u; DELETE FROM t")
    assert (caught.value.position, db.rows()) == (31, ROWS[1:])


def test_parameters_are_counted_through_the_script_and_stay_values(db, t):
    text = "'); DROP TABLE t; -- ? $1"
    script = """
        INSERT INTO t VALUES (?, ?), (4, '?'); /* ?; */
        UPDATE t SET v = ? WHERE id = ?::int;
        ALTER TABLE t SET TBLPROPERTIES (? = ?);
        FROM t WHERE id > ?ORDER BY id"""
    assert db(script, [3, text, text, 2, text, 5, 1]) == [(2, text), (3, text), (4, "?")]
    assert db.table().properties[text] == "5"
    assert db("DELETE FROM t WHERE id = $2; SELECT $1 + $2", (1, 4)) == [(5,)]
    script = "WITH c AS (SELECT $Id AS id) DELETE FROM t USING c WHERE t.id = c.id; SELECT $day"
    assert db(script, {"id": 3, "day": dt.date.max}) == [(dt.date.max,)]
    assert [row[0] for row in db.rows()] == [1, 2]


@pytest.mark.parametrize(
    ("script", "parameters", "message"),
    [
        ("SELECT ?", [1, 2], r"given for \$2"),
        ("SELECT ?, $1", [1], r"either \? or \$"),
        ("SELECT ?", ["\ud800"], r"the parameter \$1"),
        ("SELECT ?", "a", "a list or a dict"),
    ],
)
def test_parameters_must_match(catalog, script, parameters, message):
    with pytest.raises(fb.FloebergError, match=message):
        catalog.execute(script, parameters)


def test_names_resolve_as_in_queries(db, t, catalog):
    catalog.execute(
        f"INSERT INTO T VALUES (3, 'c'); DELETE FROM \"{catalog.name}\".DB.`t` WHERE id = 1"
    )
    assert db.rows() == [(2, "b"), (3, "c")]
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.execute("CREATE TABLE DB.T (a int)")
    with pytest.raises(fb.InvalidArgumentError, match="give 't' its namespace"):
        catalog.execute("DROP TABLE t")
    catalog.execute('USE Db; CREATE TABLE "a;b" ("x""y" int); UPDATE `a;b` SET `x"y` = `x"y` + 1')
    assert db.table("a;b").schema().column_names == ['x"y']


@pytest.mark.parametrize("target", ["db.t.snapshots", "db.t.tag_v1", "w", "frame"])
def test_only_a_table_or_a_branch_can_be_changed(db, t, target):
    db("ALTER TABLE t CREATE TAG v1; CREATE VIEW w AS FROM t; CREATE TABLE frame AS FROM t")
    with pytest.raises(fb.FloebergError):
        db(f"DELETE FROM {target}", tables={"frame": pa.table({"id": [1]})})
    assert db.rows() == db.rows("frame") == ROWS


def test_a_stream_is_not_used_up_by_the_first_statement(db, t):
    stream = pa.table({"id": [3], "v": ["c"]}).to_reader()
    db("INSERT INTO t FROM s; INSERT INTO t FROM s", tables={"s": stream})
    assert db.rows() == [*ROWS, (3, "c"), (3, "c")]


def test_branches_as_targets(db, t):
    db("ALTER TABLE t CREATE BRANCH audit; INSERT INTO db.t.branch_audit VALUES (3, 'c')")
    script = "UPDATE t SET v = 'max' WHERE id = (SELECT max(id) FROM t); FROM t WHERE id = 3"
    assert db(script, branch="audit", snapshot_properties={"job": 7}) == [(3, "max")]
    assert db.table().snapshot_by_name("audit").summary["job"] == "7"
    assert db.rows() == ROWS
    with pytest.raises(fb.NoSuchSnapshotError):
        db("TRUNCATE t", branch="other")
    with pytest.raises(fb.InvalidArgumentError, match="not on the script's branch"):
        db("TRUNCATE db.t.branch_main", branch="audit")
    with pytest.raises(fb.InvalidArgumentError, match="on the branch main"):
        db("CREATE OR REPLACE TABLE t (a int)", branch="audit")


@pytest.mark.parametrize("create", ["CREATE", "CREATE OR REPLACE"])
def test_a_repeated_script_goes_on_where_it_failed(db, create):
    script = f"""
        {create} TABLE t (n int); INSERT INTO t VALUES (1); UPDATE t SET n = n + ?::int;
        INSERT INTO t VALUES (5)"""
    with pytest.raises(fb.QueryError, match="statement 3"):
        db(script, ["x"], idempotency_key="job")
    assert db(script, [1], idempotency_key="job") == [(0, 1, 0)]
    assert db(script, [1], idempotency_key="job") == [(0, 0, 0)]
    assert db.rows() == [(2,), (5,)]


def test_a_transaction_sees_its_own_changes_and_commits_them_together(db, t):
    script = """
        BEGIN TRANSACTION;
        ALTER TABLE t ADD COLUMN n int; UPDATE t SET n = id * 10;
        CREATE TABLE u AS FROM t; INSERT INTO u FROM t; DELETE FROM t WHERE n = 10;
        SELECT 1 + ?::int;
        {}"""
    db(script.format("ROLLBACK"), [1])
    with pytest.raises(fb.QueryError):
        db(script.format("COMMIT"), ["x"])
    assert (db.rows(), db.catalog.list_tables("db")) == (ROWS, [("db", "t")])
    assert db.table().maintenance.remove_orphans(dt.timedelta(0), dry_run=True).paths == ()
    db(script.format("COMMIT"), [1])
    assert (db.rows(), len(db.rows("u"))) == ([(2, "b", 20)], 4)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t SELECT max(id) + 1, 'next' FROM t",
        "INSERT OVERWRITE t FROM t",
        "CREATE OR REPLACE TABLE t AS FROM t",
        "INSERT INTO t FROM w",
    ],
)
def test_a_statement_that_reads_its_target_conflicts(db, t, meanwhile, statement):
    db("CREATE VIEW w AS FROM t")
    meanwhile("INSERT INTO t VALUES (3, 'c')")
    with pytest.raises(fb.CommitConflictError):
        db(statement)
    assert db.rows() == [*ROWS, (3, "c")]


def test_a_transaction_that_reads_its_target_conflicts(db, t, monkeypatch, warehouse):
    from floeberg.commit import PendingTransaction

    def commit_second(transaction, commit=PendingTransaction.commit):
        db.catalog.write("db.t", {"id": [3], "v": ["c"]})
        commit(transaction)

    monkeypatch.setattr(PendingTransaction, "commit", commit_second)
    db("BEGIN; INSERT INTO t VALUES (0, ''); DELETE FROM t WHERE id = 0; COMMIT")
    with pytest.raises(fb.CommitConflictError):
        db("BEGIN; INSERT INTO t VALUES (0, ''); INSERT INTO t FROM t; COMMIT")
    assert db.rows() == [*ROWS, (3, "c"), (3, "c")]


@pytest.mark.parametrize(
    ("statement", "other", "rows"),
    [
        ("INSERT INTO t VALUES (4, 'd')", "DELETE FROM t", [(4, "d")]),
        ("DELETE FROM t WHERE id = (FROM t SELECT max(id))", "INSERT INTO t VALUES (3, '')", ROWS),
        (
            "INSERT INTO t FROM t WHERE id = 1",
            "CALL system.rewrite_data_files('t', options => map('rewrite-all', true))",
            [ROWS[0], *ROWS],
        ),
    ],
)
def test_other_statements_follow_a_concurrent_commit(db, t, meanwhile, statement, other, rows):
    meanwhile(other)
    db(statement)
    assert db.rows() == rows


def test_a_transaction_finds_its_new_table_as_any_other(db):
    script = "BEGIN; CREATE TABLE db.n (x INT); INSERT INTO n VALUES (1); INSERT INTO DB.N FROM n"
    db.catalog.execute(f"{script}; COMMIT")
    assert db.rows("n") == [(1,), (1,)]


@pytest.mark.parametrize("form", ["SHOW NAMESPACES", "SHOW TABLES IN", "SHOW CREATE"])
def test_sparks_listings_are_refused_by_name(db, form):
    with pytest.raises(fb.QueryError, match=f"column 1: {form} is not supported"):
        db(f"{form} db")
