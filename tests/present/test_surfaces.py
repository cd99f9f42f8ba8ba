"""One document, on each surface."""

import subprocess
import sys

import pytest

from tests.panel.sessions import write_session
from unabridged.present.cells import fitted, folded
from unabridged.present.document import Fields, Section, Span, Table, line
from unabridged.present.html import html_of
from unabridged.present.text import text_of


def test_a_long_table_is_cut_in_text_and_whole_in_html():
    table = Table([(f"r{number}", "<why>") for number in range(1, 33)], ("", "Why"))
    document = [Section("Title"), Section("Revisions", table)]
    lines = text_of(document).split("\n")
    assert lines[:5] == ["Title", "", "Revisions", "       Why", "  r3   <why>"]
    assert lines[-1] == "  and 2 earlier; --json and --html list them all"
    assert html_of(document).count("<td>&lt;why&gt;</td>") == 32


def test_any_block_stays_text_in_html():
    page = html_of([Section("Title"), Fields([("Name", "<b>")])])
    assert "<pre>Name     &lt;b&gt;</pre>" in page


def test_a_line_keeps_its_styles_and_target_when_it_is_cut_or_folded():
    whole = line("木木 ", ("red words", "red"), target="m1")
    cut = fitted(whole, 9)
    assert (cut.plain, cut.spans[1], cut.target) == ("木木 red…", Span("red…", "red"), "m1")
    first, second = folded(whole, 9)
    assert (first.plain, second.spans[0], second.target) == ("木木 red ", ("words", "red"), "m1")


@pytest.mark.parametrize("command", ["status", "report"])
def test_plain_text_loads_no_terminal_library(store, command):
    write_session(store, "s", 4)
    arguments = [sys.executable, "-X", "importtime", "-m", "unabridged", command]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert "unabridged.present" in loaded
    assert not loaded & {"rich", "textual"}
