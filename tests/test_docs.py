import re
from pathlib import Path

import pytest

from docs.tables import fresh
from unabridged.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "name", ["checkpoint.md", "configuration.md", "moving-over.md", "commands.md"]
)
def test_the_generated_tables_are_current(name):
    text = (ROOT / "docs" / name).read_text("utf-8")
    assert "<!-- make docs" in text
    assert text == fresh(text), "run `make docs`"


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_is_documented(name):
    assert re.search(rf"`{name}[ `]", (ROOT / "docs/commands.md").read_text())


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_pages_that_the_source_names_exist():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    named = set(re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source))
    assert named
    assert [link for link in named if not resolves(ROOT / "README.md", link)] == []
