from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.core.ledger.session import Session, message, section
from unabridged.core.summaries.digests import grow
from unabridged.core.summaries.tree import roots


def spans(summaries):
    return [(summary.first, summary.last) for summary in summaries]


def test_a_leaf_is_an_index_of_its_steps():
    session = Session()
    session.user("sow the peas")
    session.edit("/srv/seedbox/a.py", say="First the rows.")
    session.bash("pytest", "E   assert 1 == 2\n1 failed", 1)
    [leaf] = grow(session.ledger, [], session.last, 4)
    assert (leaf.number, leaf.first, leaf.last, leaf.quality) == (4, 1, 5, "mechanical")
    assert leaf.text.splitlines() == [
        'm1 user: "sow the peas"',
        "m2 agent: First the rows. [Edit a.py]",
        "m4 agent: [`pytest`]",
        "m5 check failed: E assert 1 == 2",
    ]


def test_a_leaf_ends_at_a_new_request_but_not_at_a_short_answer():
    session = Session()
    for text in ("sow the peas", "yes", "now something else: work out the watering schedule"):
        session.user(text)
        session.read("a.py", tokens=7000)
    assert spans(grow(session.ledger, [], session.last, 1)) == [(1, 6), (7, 9)]


def test_ten_million_tokens_are_three_levels_deep_and_all_named():
    session = Session()
    for _ in range(1000):
        session.read("a.py", tokens=10_000)
    tree = grow(session.ledger, [], session.last, 1)
    by_number = {summary.number: summary for summary in tree}
    top = roots(tree)[0]
    assert top.depth == 2
    assert [line.partition(":")[0] for line in top.text.splitlines()] == [
        by_number[child].label for child in top.children
    ]
    topics = " ".join(section(session.checkpoint(1000), "Topics Covered"))
    assert all(root.label in topics for root in roots(tree))


def test_overlapping_leaves_left_by_an_undo_give_one_cover():
    session = Session()
    for _ in range(4):
        session.read("a.py")
    tree = grow(session.ledger, [], 8, 1) + grow(session.ledger, [], 4, 2)
    assert spans(roots(tree)) == [(1, 8)]
    assert grow(session.ledger, tree, 8, 3) == []


@seed(3)
@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 40_000), st.integers(0, 3), st.booleans()), max_size=90))
def test_every_address_lies_in_one_leaf_under_one_root(steps):
    session, tree, results = Session(), [], set()
    session.add(message("system", "Be brief."))
    for tokens, gap, revise in [*steps, (0, 0, True)]:
        session.last += gap
        results.add(session.read("a.py", tokens=tokens))
        if revise:
            tree += grow(session.ledger, tree, session.last, len(tree) + 1)
    leaves = [summary for summary in tree if not summary.children]
    for level in (leaves, roots(tree)):
        for entry in session.ledger.entries:
            assert sum(s.first <= entry.number <= s.last for s in level) == 1
    children = [child for summary in tree for child in summary.children]
    assert sorted(children + [root.number for root in roots(tree)]) == [*range(1, len(tree) + 1)]
    assert not results & {leaf.first for leaf in leaves}
