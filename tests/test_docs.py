import re
from pathlib import Path

import pytest

from unabridged.cli import main
from unabridged.core.settings import TABLE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("name", TABLE)
def test_each_setting_is_documented_as_the_table_has_it(name):
    facts = TABLE[name].metadata
    row = f"| `{name}` | {facts['kind'].takes} | {facts['default']} | {facts['meaning']} |"
    assert row in (ROOT / "docs/configuration.md").read_text()


@pytest.mark.parametrize("name", main.commands)
def test_each_command_is_documented(name):
    assert re.search(rf"`{name}[ `]", (ROOT / "docs/commands.md").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_resolve(page):
    links = re.findall(r"\]\(([\w./-]+\.md)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
