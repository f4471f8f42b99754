"""`docs/api.md` is what `make docs` writes, and its links lead somewhere."""

import re

from tests.reference.page import PAGE, render, slug


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run `make docs`"


def test_each_link_within_the_page_leads_to_one_heading():
    page = re.sub(r"```.*?```", "", render(), flags=re.DOTALL)
    anchors = [slug(title) for title in re.findall(r"^#+ (.*)", page, re.MULTILINE)]
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r"\]\(#(.*?)\)", page)) - set(anchors) == set()
