from itertools import islice, product

import pytest

from tests.core.ledger.session import Session

RULES = [
    "Weights are in grams.",
    "No new dependencies.",
    "Dates go in ISO format.",
    "Use British spelling.",
    "The vendor folder is read-only.",
    "Never log a grower's address.",
    "Every tray has a barcode.",
    "Python 3.11 only.",
]
_NOUNS = ["shed", "pond", "hedge", "gate", "orchard", "cellar", "porch", "meadow", "barn", "well"]
_ADJECTIVES = ["muddy", "quiet", "windy", "frosty", "sunny", "damp", "busy", "dusty", "bright"]
_PLACES = [f"{a} {b} by the {c}" for a, b, c in product(_ADJECTIVES, _NOUNS, _NOUNS[:3])]
CHAT = {
    "thanks": ["Thanks, that looks good!", "ok great", "Nice work."] * 90,
    "counted": [f"Batch {number} is fine, the totals are right." for number in range(270)],
    "varied": [f"Ha, I just walked past the {place}." for place in _PLACES],
}
WORK = {
    "requests": [f"Draw the {place}." for place in _PLACES],
    "rules": [f"Make sure to draw the {place}." for place in _PLACES],
}


def talk(*turns):
    session = Session()
    for text in turns:
        session.user(text)
        session.agent("Done.")
    return session


@pytest.mark.parametrize("chat", CHAT.values(), ids=CHAT)
def test_chat_and_near_repeats_leave_before_old_rules(chat):
    checkpoint = talk("Build a seed inventory.", *RULES, *islice(chat, 150)).checkpoint(800)
    assert [rule for rule in RULES if rule not in checkpoint] == []
    assert "do not fit here" in checkpoint


@pytest.mark.parametrize("later", (CHAT | WORK).values(), ids=CHAT | WORK)
@pytest.mark.parametrize("opening", [[], ["Build a seed inventory."]])
@pytest.mark.parametrize(
    "reversal",
    ["Change of plan: the live site is frozen.", "Thanks! I had production locked today."],
)
def test_a_rule_is_never_shown_without_what_reversed_it(opening, reversal, later):
    rule = "Always deploy to production."
    session = talk(*opening, rule, "Add a footer.", reversal, *later)
    for allowance in (400, 1000, 3000):
        checkpoint = session.checkpoint(allowance)
        assert rule not in checkpoint or reversal.removeprefix("Thanks! ") in checkpoint


def test_what_reversed_a_rule_in_the_head_is_shown():
    session = talk("Always deploy to production.", "Production is frozen.", *WORK["rules"])
    assert "Production is frozen." in session.checkpoint(600, head={1})


def test_a_reversal_deep_in_a_long_message_is_shown_with_the_rule():
    filler = " ".join(WORK["requests"][:12])
    reversal = "Change of plan: production is frozen."
    session = talk("Always deploy to production.", f"{filler} {reversal} {filler}", *CHAT["varied"])
    assert reversal in session.checkpoint(800)


@pytest.mark.parametrize("later", WORK.values(), ids=WORK)
@pytest.mark.parametrize(
    ("rule", "reversal"),
    [
        ("Always use yarn for installs.", "We moved to pnpm."),
        ("Always indent with tabs.", "Switch to spaces."),
        ("Always answer in French.", "Actually, English please."),
        ("Always run the linter.", "Skip linting."),
    ],
)
def test_a_reversal_need_not_repeat_the_words_of_its_rule(rule, reversal, later):
    session = talk("Hello.", rule, "Add a footer.", reversal, *later)
    for allowance in (400, 1000, 3000):
        checkpoint = session.checkpoint(allowance)
        assert rule not in checkpoint or reversal in checkpoint
