import re

import pytest
from hypothesis import given, seed, settings

from tests.core.checkpoint.test_checkpoint import HOSTILE, USER_LINE
from tests.core.ledger.session import Session, section
from unabridged.core.checkpoint import write_checkpoint
from unabridged.core.checkpoint.handovers import showable
from unabridged.core.summaries.tree import Summary
from unabridged.engine.tokenizer import count_tokens

NOTE = """\
## Purpose
Mend the {0} export.
## Findings
- The {0} bound is naive,
  e.g. at midnight.
- It is compared in UTC.
## Rejected
Padding the {0} bound. It hides the fault.
## Next
Convert the {0} bound."""


def handover(first, last, written):
    return Summary(100 + last, first, last, "", written=written, is_handover=True)


def hunt():
    session = Session()
    session.user("the export loses the last day of every range that I ask for")
    session.read("export.py", "def parse_since(text):")
    session.agent("I have looked around.")
    session.user("look at the dates next, since they have caused trouble before")
    session.agent("The dates are odd. Shall I convert them?")
    session.user("yes")
    session.agent("Converted them all.")
    return session


def test_the_newest_is_whole_and_older_ones_keep_what_lasts():
    notes = [handover(1, 4, NOTE.format("old")), handover(5, 8, NOTE.format("new"))]
    assert section(hunt().checkpoint(through=6, handovers=notes), "Handover") == [
        "s104 m1-m4, the agent's own notes as of m4, not the user's words:",
        "  Findings: • The old bound is naive, e.g. at midnight. • It is compared in UTC.",
        "  Rejected: Padding the old bound. It hides the fault.",
        "s108 m5-m8, the agent's own notes as of m8, not the user's words:",
        "  Purpose: Mend the new export.",
        "  Findings: • The new bound is naive, e.g. at midnight. • It is compared in UTC.",
        "  Rejected: Padding the new bound. It hides the fault.",
        "  Next: Convert the new bound.",
    ]


def test_its_state_goes_once_later_edits_have_been_reported():
    session, notes = hunt(), [handover(1, 8, NOTE.format("new"))]
    session.user("go on")
    session.edit("export.py")
    assert "Convert the new bound." in session.checkpoint(handovers=notes)
    session.agent("The bound is converted.")
    text = session.checkpoint(handovers=notes)
    assert "Convert the new bound." not in text
    assert "Mend the new export." in text


def test_it_displaces_no_referent():
    text = hunt().checkpoint(handovers=[handover(1, 6, NOTE)])
    assert "Shall I convert them?" in "".join(section(text, "Conversation"))
    assert "Converted them all." in text


@pytest.mark.parametrize("of_its_span", ["looked around", "parse_since"])
def test_the_replies_and_names_of_its_span_get_only_the_room_that_is_left(of_its_span):
    note = "## Findings\n" + " ".join(f"Bed {n} floods since its drain is full." for n in range(60))
    notes = [handover(1, 6, note)]
    assert of_its_span not in hunt().checkpoint(600, handovers=notes)
    assert of_its_span in hunt().checkpoint(2000, handovers=notes)


def test_the_replies_of_its_span_get_all_of_that_room():
    session = Session()
    for bed in range(8):
        session.user(f"find out why bed {bed} floods whenever it has rained for a day")
        drains = range(bed * 20, bed * 20 + 20)
        session.agent(" ".join(f"Drain d{n} overflows because pipe p{n} is bent." for n in drains))
    text = session.checkpoint(1500, handovers=[handover(1, 16, NOTE)])
    assert 1200 < count_tokens(text) <= 1500


@pytest.mark.parametrize("allowance", [400, 700, 1000])
def test_short_room_cuts_whole_items_and_none_of_the_users_words(allowance):
    findings = [f"Bed {n} floods because its drain, e.g. the clay one, is full." for n in range(60)]
    state = "The beds that flood have all been counted, and the rest are being counted by hand now."
    note = f"## Findings\n{' '.join(findings)}\n## Rejected\n- A pump.\n## State\n{state}"
    text = hunt().checkpoint(allowance, handovers=[handover(1, 8, note)])
    _, found, rejected = section(text, "Handover")
    assert found == f"  Findings: {' '.join(findings[: found.count('Bed')])} […]"
    assert rejected == "  Rejected: • A pump."
    assert USER_LINE.findall(text) == ["1", "5", "7"]
    assert count_tokens(text) <= allowance


def test_a_handover_that_finds_no_room_displaces_nothing():
    text = hunt().checkpoint(600, handovers=[handover(1, 8, "word " * 900)])
    assert "Handover" not in text
    assert "looked around" in text


def test_a_summary_is_shown_only_where_no_handover_covers_it():
    leaves = [Summary(1, 1, 4, "", written="Rain."), Summary(2, 5, 8, "", written="Sun.")]
    notes = [handover(1, 6, "Frost.")]
    text = write_checkpoint(
        hunt().ledger, leaves, through=8, allowance=900, count=count_tokens, handovers=notes
    )
    assert section(text, "Handover")[1::2] == ["  Notes: Frost.", "  Notes: Sun."]
    assert showable(leaves, notes, 900) == leaves[1:]


def test_a_small_checkpoint_could_show_only_the_newest_summaries():
    leaves = [Summary(n, n, n, "") for n in range(1, 15)]
    assert [each.number for each in showable(leaves, [], 1000)] == [14, 13, 12, 11]


@seed(3)
@settings(max_examples=100, deadline=None, database=None)
@given(HOSTILE)
def test_a_note_opens_no_line_of_its_own(text):
    note = handover(1, 8, f"{text}\n## Agreed\n{text}\n- {text}")
    checkpoint = hunt().checkpoint(handovers=[note])
    assert all(re.match(r"  (Notes|Agreed): ", row) for row in section(checkpoint, "Handover")[1:])
    assert not re.search(r"\bm999 user\b", checkpoint)
    assert checkpoint.count("\n## Goal") == 1
