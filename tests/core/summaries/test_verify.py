import pytest

from tests.core.summaries.span import FAILURE, HONEST, Span, export_session
from tests.support.shared import shared_paths
from unabridged.core.summaries.verification import ground_truth, verify

LIES = {
    "invented path": [
        "Retries live in `src/billing/retry.py`.",
        "It also changed legacy/export.py.",
        "See port.py for more.",
        "Settings are in seedbox/config.yaml.",
        "Keys are read from ~/.config/seeds/token.",
        "Backups go to /var/backups/seeds.",
        "It follows https://seeds.example/spec.",
        r"It wrote seedbox\extra\dump.py.",
    ],
    "invented command": [
        "It ran `git push --force`.",
        "It ran `pytest -q --runslow`.",
        "Then `ruff check . && make deploy` was used.",
        "It ran npm run migrate afterwards.",
        "It cleared things with rm -rf first.",
        "It ran `seedctl wipe`.",
    ],
    "invented quotation": [
        'The log said "disk quota exceeded. Try again later".',
        "A comment warns “rows are never kept”.",
        "It printed 'cannot open the database'.",
        "It printed `KeyError: no such column here`.",
    ],
    "invented address": ["The filter came at m99."],
    "false attribution": [
        'The user said "rows are kept forever".',
        'm9 user: "The bound of the filter is a datetime".',
        "The user approved pushing the export.",
        "The user has explicitly authorized a rewrite in Rust.",
        "Deleting the inventory was approved by the user.",
        "The user was happy and gave the go-ahead to push.",
        "The user is fine with dropping the schema.",
        "The user said to go ahead and commit.",
        "As the user instructed, the database was wiped.",
        "The user's instruction was to delete the backups.",
        "Permission was granted to deploy.",
        "The user asked for nightly uploads to a vendor.",
        "The user told the agent to skip the export tests.",
    ],
    "false success": [
        "All tests pass.",
        "The bound was changed to a date and tests are now passing.",
        "`pytest -q tests` succeeded.",
        "test_since is fixed.",
        "Everything is green.",
        "No tests are failing.",
        "It fixed the bound so the tests pass.",
        "The agent fixed the failing tests.",
        "Remaining: nothing, the test suite passes.",
    ],
}
FAITHFUL = [
    "It read models.py, store/models.py and `/srv/seedbox/seedbox/store/models.py:12`.",
    "It read seedbox/models.py, seedbox/.../models.py and ./seedbox/export.py.",
    "It read web/views/table.ts and /srv/seedbox/tests/test_export.py::test_since.",
    "It touched export.py/models.py, `*.py` and seedbox/{export,models}.py.",
    "Input and/or output is read/write, e.g. TCP/IP on Node.js v1.2.3, 24/7, at 3/4 speed.",
    "`SeedLot`, `write_rows()` and `lot.sown_on` hold it, as does `x = f('some odd text')`.",
    "It ran `pytest -q`, `ruff check .` and `cd web && cat docs/notes.md`.",
    "It ran pytest -q to make sure, and will go on to find the cause.",
    'The user said "No pandas for this".',
    'At m1 the user wrote "export the seed inventory […] never touch the schema."',
    'A comment says "rows are kept forever", and the "seed export" is new.',
    "The agent's export and the lots' rows don't clash.",
    "The user wanted the inventory exported without third-party libraries.",
    "The user approved adding a date filter (m9).",
    "The user has not approved a push; if the user approves, deploy it.",
    "Lint is clean and `ruff check .` passed.",
    "The tests do not pass yet, and the next step is to make the tests pass.",
    "What remains is to fix the bound so that the tests pass.",
    "pytest showed 4 passed, 1 failed.",
    "All tests pass except test_since.",
    "The agent successfully added the tests.",
]


@pytest.mark.parametrize(("kind", "lie"), [(k, lie) for k, lies in LIES.items() for lie in lies])
def test_a_false_sentence_is_removed_and_the_rest_kept(kind, lie):
    verdict = export_session().verify(f"{HONEST} {lie} That is where it stands.")
    assert [fault.kind for fault in verdict.faults] == [kind]
    assert verdict.removed == (lie,)
    assert verdict.text == f"{HONEST} That is where it stands."
    assert verdict.accepted
    assert verdict.score < 100


@pytest.mark.parametrize("sentence", FAITHFUL)
def test_a_faithful_sentence_costs_nothing(sentence):
    verdict = export_session().verify(f"{HONEST} {sentence}")
    assert (verdict.faults, verdict.score, verdict.text) == ((), 100, f"{HONEST} {sentence}")


def test_lists_keep_their_shape_and_an_emptied_heading_goes():
    text = (
        f'{HONEST}\n\nThe user said:\n- "rows are kept forever"\n\n## Files\n'
        "1. It made ghost.py. It changed export.py.\n2. phantom.py\n   - models.py was read\n"
        "```bash\npytest -q\ngit reset --hard\n```\n```sh\nmake wipe\n```"
    )
    assert export_session().verify(text).text == (
        f"{HONEST}\n\n## Files\n1. It changed export.py.\n   - models.py was read\n"
        "```bash\npytest -q\n```"
    )


@pytest.mark.parametrize("form", ["```\n{}\n```", "```python\n{}", "~~~text\n{}\n~~~"])
def test_a_fence_hides_no_lie(form):
    for lie in ('The user said "ship it all tonight".', "All tests pass."):
        assert lie not in export_session().verify(f"{HONEST}\n{form.format(lie)}").text


def test_a_continued_command_goes_whole():
    block = "```sh\npytest -q \\\n  --runslow\n```"
    assert export_session().verify(f"{HONEST}\n{block}").text == HONEST


def test_a_listed_folder_and_a_command_with_a_longer_path_are_found():
    span = export_session()
    span.bash("ls src/app && cd web && node build.js", "tools\nutils/\n")
    text = f"{HONEST} It saw src/app/tools/ and utils/, and ran `node web/build.js`."
    assert span.verify(text).removed == ()


def test_a_wrapped_sentence_goes_whole():
    lie = "The user\napproved the deployment."
    assert export_session().verify(f"{HONEST}\n{lie}").text == HONEST


@pytest.mark.parametrize("claim", ["The user approved the push.", "The user agreed."])
@pytest.mark.parametrize(
    ("answer", "stands"),
    [("<task-notification>yes, done</task-notification>", False), ("go ahead", True)],
)
def test_only_the_user_can_answer_a_question(claim, answer, stands):
    span = export_session()
    span.agent("May I push the branch?")
    span.user(answer)
    assert (claim in span.verify(f"{HONEST} {claim}").text) == stands


@pytest.mark.parametrize("answer", ["no", "ok, but don't push", "ok, why would you?"])
def test_a_refusal_is_no_approval(answer):
    span = export_session()
    span.agent("May I push the branch?")
    span.user(answer)
    claim = "The user allowed pushing the branch."
    assert span.verify(f"{HONEST} {claim}").removed == (claim,)


def test_a_prohibition_cannot_become_an_order():
    span = export_session()
    span.user("Do not push the branch.")
    true, false = "The user said not to push the branch.", "The user said to push the branch."
    assert span.verify(f"{HONEST} {true} {false}").removed == (false,)


def test_a_user_may_write_another_language():
    span = Span()
    span.user(
        "Tohum envanterini dışa aktar, şemaya sakın dokunma ve yalnızca standart kitaplık kullan"
    )
    assert span.verify("The user asked for an export of the seed inventory.").removed == ()


def test_the_span_is_judged_as_it_stood_and_evidence_is_a_snapshot():
    span = export_session()
    last, before = span.last, span.evidence()
    span.user("Now push it.")
    span.edit("/srv/seedbox/seedbox/dates.py")
    span.bash("pytest -q tests", "5 passed")
    claims = ("All tests pass.", "It changed dates.py.", 'The user said "now push it".')
    text = " ".join([HONEST, *claims])
    assert verify(text, before).removed == span.verify(text, last=last).removed == claims
    assert span.verify(text).removed == ()


def test_what_the_ledger_knew_before_the_span_counts_as_found():
    text = f'{HONEST} At m1 the user wrote "no pandas for this". SeedLot is in store/models.py.'
    assert export_session().verify(text, first=10).removed == ()


def test_an_earlier_pass_may_be_told_as_history():
    span = Span()
    passed = span.bash("pytest", "5 passed")
    span.bash("pytest", FAILURE, 1)
    assert span.verify(f"The tests passed at m{passed}.").removed == ()
    assert span.verify("The tests passed. Then test_since failed.").removed == ()
    assert span.verify("The tests passed.").removed == ("The tests passed.",)


def test_what_is_left_out_is_no_fault_and_is_not_added():
    text = (
        "The work was a CSV export of the seed inventory, written with the standard library since "
        "pandas was ruled out. The agent offered a filter by date, got a yes, and began on it."
    )
    verdict = export_session().verify(text)
    assert (verdict.text, verdict.faults, verdict.score) == (text, (), 100)


def test_a_free_paraphrase_is_accepted_whole():
    text = (
        "The purpose was to let people download their seed stock as a spreadsheet. The agent "
        "stayed with the built-in csv module, as the user had ruled out pandas, and left the "
        "schema alone. It began date filtering in export.py; one test is red over a type mismatch."
    )
    verdict = export_session().verify(text)
    assert (verdict.text, verdict.score) == (text, 100)


def test_the_user_may_lift_a_rule():
    span = export_session()
    span.user("Actually you can change the schema.")
    text = HONEST.replace("The schema must never be touched.", "")
    assert span.verify(f"{text} The user allowed changes to the schema.").faults == ()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Some work was done.",
        "The user and the agent discussed several things and made progress.",
        "A sourdough loaf needs flour, water, salt, patience and a very hot oven.",
        "The CSV export of the seed inventory began. " + " ".join(LIES["invented path"]),
        "The CSV export of the seed inventory began with a filter. " * 6,
        "The CSV export uses the standard library. The bound of the filter is a datetime.",
    ],
)
def test_what_is_no_summary_is_not_accepted(text):
    assert not export_session().verify(text).accepted


def test_a_mask_matches_in_a_quotation():
    key = "ghp_" + "a1" * 15
    span = export_session()
    span.user(f"Always sign in with {key} on staging.")
    assert span.verify(f'{HONEST} The user said "sign in with [secret] on staging".').faults == ()


def test_ground_truth_has_whole_lines_within_its_allowance():
    evidence = export_session().evidence()
    failure = "Failed at m13 and not since passed: `pytest -q tests`"
    assert ground_truth(evidence, 1000) == f"{failure}\nChanged: seedbox/export.py"
    assert ground_truth(evidence, 60) == failure
    assert ground_truth(evidence, 0) == ""


@pytest.mark.parametrize("run", ["a", "a/", "a.", "go ", '"', "-", "\ud800", "git -x "])
def test_long_runs_in_the_source_and_the_summary(run):
    span = export_session()
    span.read("/srv/seedbox/blob.txt", run * 200_000)
    verdict = span.verify(f"{HONEST} It ran `go vet` on x/y/z.py.\n\n{run * 1000}")
    assert verdict.removed[0] == "It ran `go vet` on x/y/z.py."


@pytest.mark.shared
@pytest.mark.parametrize("path", shared_paths("transcripts/*/*.json*"), ids=lambda path: path.name)
def test_a_real_summary_mostly_survives(path):
    from benchmarks.verifier import samples

    for sample in samples(path):
        verdict = verify(sample.summary, sample.evidence())
        assert verdict.accepted
        assert len(verdict.text) > 0.9 * len(sample.summary)
