"""The docs point only at what exists, and their recipes work."""

import json
import re
import sqlite3
from contextlib import closing

from support.gateway import ROOT
from support.plain import plain_policy

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_promise_names_tests_that_exist():
    table = (ROOT / "docs/security.md").read_text().partition("## Promises")[2].partition("## Not")[0]
    rows = [row.split("|") for row in table.splitlines() if row.startswith("| ") and "**" not in row][1:]
    assert len(rows) > 20
    for _, promise, held_by, _ in rows:
        names = re.findall(r"`([^`]+)`", held_by)
        assert names, promise
        for path, _, test in (name.partition("::") for name in names):
            assert (ROOT / "tests" / path).exists(), path
            assert not test or f"def {test}(" in (ROOT / "tests" / path).read_text(), test


def test_every_link_has_its_target():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page.name, path, anchor)


def test_the_sqlite_recipe(start_gateway, tmp_path):
    source, request, *_ = re.findall(
        r"```json\n(.*?)```", (ROOT / "docs/sqlite-sources.md").read_text(), re.S
    )
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("""
            CREATE TABLE Invoice(Total); INSERT INTO Invoice VALUES (4), (6), (7);
            CREATE TABLE Customer(CustomerId, FirstName, City, Country);
            INSERT INTO Customer VALUES (1, 'A', 'Gouda', 'Netherlands'), (2, 'B', 'Gent', 'Belgium')""")
    gateway = start_gateway(plain_policy(sources=json.loads(f"{{{source}}}")))
    assert gateway.run(**json.loads(request))["result"] == [13, [{"FirstName": "A", "City": "Gouda"}]]
