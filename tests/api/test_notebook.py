from html.parser import HTMLParser

MARKUP = "<script>alert(1)</script>&amp;"


def shown(thing):
    """Check that the HTML holds only floeberg's own tags, and return the text that it shows."""
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = text.append
    parser.feed(thing._repr_html_())
    assert tags <= {"div", "b", "p", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    return " ".join(text)


def test_tables_and_plans_show_users_text_as_text(catalog):
    rows = [{MARKUP: f"{MARKUP}{n}", "n": n} for n in range(12)]
    table = catalog.write(("db", MARKUP), rows, partition_by=f'"{MARKUP}"')
    assert f"db.{MARKUP}" in shown(table)
    assert "Records 12" in shown(table)
    scan = table.scan(f"\"{MARKUP}\" > '{MARKUP}'")
    assert f"={MARKUP}" in shown(scan.plan_files())
    assert "and 2 more" in shown(scan.plan_files())
    assert f"'{MARKUP}'" in shown(scan.explain())


def test_an_empty_table(catalog):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"id": "long not null"})
    assert "long not null" in shown(table)
    assert "0 files" in shown(table.scan().plan_files())
