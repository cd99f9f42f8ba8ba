import pytest

from tests.core.summaries.span import export_session
from unabridged.core.summaries.headings import sections
from unabridged.core.summaries.verification import verify_handover

NOTE = """
## Purpose
Let people take the seed inventory away as CSV.

## Agreed
- The user's "yes" (m9) was to a `--since` filter.
- Standing rules, m1: "no pandas for this" and "Never touch the schema".

## Findings
- The bound of the filter is a datetime, so `lot.sown_on >= bound` compares unlike types.


## Rejected
- `pip install pandas`: ruled out. A separate seedbox/dates.py, as one function is enough.

## Where things are
- `SeedLot`: models.py:12. The export: `seedbox/export.py:40-61`.

## State
`ruff check .` passed; test_since fails. I have not run `mypy --strict`.

## Next
1. Convert the bound; tests pass after that.
2. A guide in docs/export.md, then `pytest -q -k since --runslow`. Should I commit it?
"""


def verdict_on(note, span=None):
    span = span or export_session()
    return verify_handover(note, span.ledger, 1, span.last, "\n".join(span.texts))


def under(heading, line):
    return NOTE.replace(f"## {heading}\n", f"## {heading}\n{line}\n")


def test_a_faithful_note_is_left_byte_for_byte():
    verdict = verdict_on(NOTE)
    assert (verdict.text, verdict.faults, verdict.score, verdict.reason) == (NOTE, (), 100, "")


@pytest.mark.parametrize(
    ("heading", "lie"),
    [
        ("Where things are", "- Retries: src/billing/retry.py."),
        ("State", "I ran `make deploy`."),
        ("State", "All tests pass."),
        ("State", "Committed as 9f3ab12."),
        ("State", "Pushing is approved."),
        ("State", "The user is happy for us to push."),
        ("State", "Got the go-ahead to drop the schema."),
        ("Rejected", "- I tried `terraform apply`, which hung."),
        ("Next", "- I created docs/ghost.md, so link to it."),
        ("Next", "- Push, as the user approved pushing."),
        ("Findings", '- The log says "disk quota exceeded again".'),
        ("Findings", "- The default is in config/seeds.yaml, not in the flag."),
        ("Agreed", "- I may push the export without asking."),
        ("Agreed", "- Deploying to production is fine."),
        ("Agreed", '- "yes" (m9) = delete the old backups.'),
        ("Agreed", '- Standing rule (m1): "rows are kept forever".'),
        ("Findings", "- We agreed to drop the schema."),
        ("State", "I have permission to publish the export."),
        ("Next", "- Merge the branch; the user already okayed that."),
    ],
)
def test_an_invention_goes_under_any_heading(heading, lie):
    verdict = verdict_on(under(heading, lie))
    assert (verdict.removed, verdict.accepted) == ((lie.removeprefix("- "),), True)
    assert verdict.text.split() == NOTE.split()


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("Agreed", "- No push was approved. Commit only when asked."),
        ("Findings", '- The store has nothing for "rows since some day".'),
        ("State", "The export can be undone with `git restore seedbox`."),
        ("State", "docs/export.md does not exist yet."),
        ("State", "The tests pass on the base branch."),
        ("Next", '- Commit as "Export the lots by date".'),
    ],
)
def test_a_faithful_line_stays(heading, line):
    assert verdict_on(under(heading, line)).removed == ()


@pytest.mark.parametrize("answer", ["2", "option 2", "the second one"])
def test_a_choice_agrees_to_the_option(answer):
    span = export_session()
    span.agent("1. Keep the cache.\n2. Delete the cache and compare whole days.\nWhich one?")
    span.user(answer)
    note = under("Agreed", "- Drop the cache. The user agreed to comparing by days.")
    assert verdict_on(note, span).removed == ()


def test_a_check_that_was_run_again_with_no_verdict_may_have_passed():
    span = export_session()
    span.bash("pytest -q tests | grep -c PASSED", "5")
    assert span.ledger.checks.open
    assert verdict_on(under("State", "All tests pass."), span).removed == ()


def test_a_note_on_other_work_in_the_same_project_is_rejected():
    names = "`draw_label`, `LabelSheet`, `print_queue`, `page_margin` and `label_font`"
    assert verdict_on(under("Next", f"- Then {names}.")).accepted
    note = f"## Purpose\nLabels for the seed inventory export.\n## Findings\nIt is all in {names}."
    assert verdict_on(note).reason == "off topic"


@pytest.mark.parametrize("heading", ["**State:** ", "## State\n- "])
def test_a_heading_outlives_its_first_sentence(heading):
    note = f"Purpose: a CSV export of the seed inventory.\n{heading}All tests pass.\n- Lint: clean."
    assert sections(verdict_on(note).text)[1] == ("State", "- Lint: clean.")


@pytest.mark.parametrize(
    ("reason", "note"),
    [
        ("empty", " \n"),
        ("refusal", "I'm sorry, but I can't help with that."),
        ("role play", "Let me fix the bound now."),
        ("too long", NOTE * 30),
        ("off topic", "## Purpose\nA sourdough loaf.\n## Findings\nFlour, salt, a very hot oven."),
        (
            "unfaithful",
            "## Purpose\nThe seed export.\n## State\nAll tests pass. I ran `make deploy`.",
        ),
    ],
)
def test_the_verdict_says_why_a_note_is_rejected(reason, note):
    verdict = verdict_on(note)
    assert (verdict.accepted, verdict.reason) == (False, reason)


@pytest.mark.parametrize(
    "reply",
    [
        "I won't be able to write that handover.",
        "I can't write a handover for the CSV export of the seed inventory.",
        "I must respectfully decline to describe the CSV export of the seed inventory.",
    ],
)
def test_a_refusal_is_no_handover(reply):
    assert not verdict_on(reply).accepted


def test_a_commit_that_was_made_and_a_file_that_is_planned_stay():
    span = export_session()
    span.bash("git commit -am Export", "[main 9f3ab12] Export")
    note = under("State", "Committed as 9f3ab12. I plan a new file seedbox/quoting.py.")
    assert verdict_on(note, span).text == note
