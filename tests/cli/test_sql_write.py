import pytest

pytestmark = pytest.mark.servers


def test_a_script_from_standard_input(floeberg, sales):
    script = """
        ALTER TABLE sales CREATE BRANCH audit;
        DELETE FROM sales WHERE id IN (SELECT id FROM old WHERE id < 3)"""
    options = "--namespace", "shop", "--table", f"old={sales.metadata_location}"
    options += "--branch", "audit", "--idempotency-key", "job"
    out = floeberg("sql", "--write", "-", *options, stdin=script)
    assert out == "rows_updated,rows_inserted,rows_deleted\n0,0,2\n"
    sales.refresh()
    assert (sales.scan().count(), sales.scan(ref="audit").count()) == (3, 1)
    assert sales.snapshot_by_name("audit").summary["floeberg.idempotency-key"] == "job/2"


def test_a_definition_prints_nothing(floeberg, sales, catalog):
    assert floeberg("sql", "--write", "CREATE TABLE shop.new (id int)") == ""
    assert catalog.table_exists("shop.new")


def test_nothing_changes_without_the_flag_or_after_an_error(floeberg, sales):
    assert "--write" in floeberg.fails("sql", "DELETE FROM shop.sales")
    assert "--write" in floeberg.fails("sql", "FROM shop.sales", "--branch", "b", code=2)
    message = floeberg.fails("sql", "--write", "DELETE FROM shop.sales;\n  VACUUM")
    assert "line 2, column 3: VACUUM is not supported" in message
    assert sales.refresh().scan().count() == 3


def test_nothing_changes_if_the_result_has_nowhere_to_go(floeberg, sales, tmp_path):
    output = str(tmp_path / "missing" / "counts.csv")
    message = floeberg.fails("sql", "--write", "DELETE FROM shop.sales", "--output", output)
    assert "cannot write" in message
    assert sales.refresh().scan().count() == 3
