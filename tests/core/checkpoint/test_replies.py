import re

import pytest

from tests.core.ledger.session import Session, section
from unabridged.engine.tokenizer import count_tokens

FILLER = " ".join(f"Row {n} of the table was looked over." for n in range(80))
CAUSE = (
    "The last day is lost because the upper bound is parsed as midnight in the local zone, while "
    "the rows that it is compared with were stored in UTC by the importer long ago, so every range "
    "that ends on a day with an offset stops some hours before that day's first row is reached."
)
CHOICE = "I chose to convert the bound instead of padding it."
OPTIONS = {
    "numbered": "Two ways.\n\n1. Sow in rows. They are easy to hoe.\n2. Sow in beds.\n\nWhich one?",
    "titled": (
        "Two ways.\n## Option A: Sow in rows\n1. Draw lines.\n2. Hoe them.\n"
        "## Option B: Sow in beds\nRaise them first.\n\nWhich one?"
    ),
    "bulleted": "Two ways:\n- Sow in rows.\n- Sow in beds.\n\nWhich one?",
    "table": "| # | Way |\n|---|---|\n| 1 | Sow in rows |\n| 2 | Sow in beds |\n\nWhich one?",
    "asked last": "1. Dig.\n2. Rake.\n\nWould you like me to:\n1. Sow in rows\n2. Sow in beds",
}


def test_a_long_reply_keeps_its_cause_its_choice_and_no_greeting():
    session = Session()
    session.user("why does the export lose the last day of each range?")
    session.agent(f"Great question! I found it.\n{FILLER} {CAUSE} {CHOICE}\nLet me know if so.")
    checkpoint = session.checkpoint(400)
    assert CAUSE in checkpoint
    assert CHOICE in checkpoint
    assert "Great" not in checkpoint
    assert "Let me know" not in checkpoint


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_diagnosis_in_the_midst_of_work_stays_whole_and_once(is_finished):
    session = Session()
    session.user("why does the export lose the last day of each range?")
    session.read("export.py", say=f"Let me look. {CAUSE}")
    for number in range(40):
        session.read(f"part{number}.py", say=f"Now let me read part {number}.")
    if is_finished:
        session.agent("Done.")
    assert session.checkpoint(600).count(CAUSE) == 1
    assert session.checkpoint(6000).count(CAUSE) == 1


def test_an_item_keeps_the_title_that_it_stands_under():
    session = Session()
    session.user("compare the ways to store the seed lots for me")
    session.agent(f"I compared them. {FILLER}\n## Paper bags\n- They fail because mice get in.")
    assert "Paper bags - They fail because mice get in." in session.checkpoint(300)


@pytest.mark.parametrize("form", OPTIONS)
@pytest.mark.parametrize(
    "answer",
    [
        "2.",
        "option b",
        "the second",
        "let's do 2",
        "Go with option 2, and leave a path that is wide enough for the barrow",
    ],
)
def test_the_goal_shows_the_option_that_was_picked(form, answer):
    session = Session()
    session.user("how should I sow the carrots this year, do you think?")
    session.agent(OPTIONS[form])
    session.user(answer)
    follows = section(session.checkpoint(), "Goal")[1]
    assert "Sow in beds" in follows
    assert not re.search("rows|Hoe|Rake", follows)


def test_what_the_head_shows_is_not_repeated():
    session = Session()
    session.user("Never touch seed_lots.py, and count the trays.")
    session.bash("ls")
    assert "Never touch" in session.checkpoint()
    checkpoint = session.checkpoint(head={1})
    assert "m1 user: (shown above)" in checkpoint
    assert not re.search("Never touch|seed_lots", checkpoint)


def coding():
    session = Session()
    session.user("tidy the export code, then tell me what you changed and why " * 20)
    session.bash("gh api pulls", '{"html_url": "x", "per_page": 1}')
    session.edit("a.py", "", "sown_on = 1\nself.assertTrue(sown_on)", say="Now let me use GitHub.")
    return session


def test_names_are_the_projects_own():
    assert "Names in use: sown_on" in section(coding().checkpoint(), "Critical Context")


def test_there_are_no_names_while_a_message_of_the_users_is_cut():
    session = coding()
    session.user("it crashed\n" + "    at frame (lib.js:1:1)\n" * 2000)
    assert "sown_on" not in session.checkpoint()


def test_names_and_signatures_together_take_at_most_twelve_percent():
    session = coding()
    session.agent(FILLER)
    session.edit("b.py", "", "".join(f"def count_bed_{n}(rows):\n" for n in range(300)))
    checkpoint = session.checkpoint()
    listed = re.findall(r"Declared in .*|Names in use.*|(?<=\d): count_bed.*", checkpoint)
    assert len(listed) == 3
    assert sum(map(count_tokens, listed)) <= 0.12 * count_tokens(checkpoint)


def test_when_room_is_short_the_files_that_took_most_work_are_still_named():
    session = Session()
    session.edit("src/core/export.py")
    session.edit("src/core/export.py")
    session.bash("sed -i s/a/b/ " + " ".join(f"docs/part{n}/page{n}.md" for n in range(90)))
    assert section(session.checkpoint(500), "Files Modified")[-2].startswith("- also: export.py ")
