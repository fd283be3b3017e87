"""The docs point only at what exists."""

import re

from support.gateway import ROOT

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
