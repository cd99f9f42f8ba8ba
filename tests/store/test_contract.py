"""What every store must do, through its interface alone."""

import random
from contextlib import closing
from dataclasses import fields, replace
from math import inf
from typing import Literal

import pytest

from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.rules import Rule
from unabridged.core.model.usage import Usage
from unabridged.core.model.view import Keep, Note, Patch, Revision, notice_patch
from unabridged.core.summaries.tree import Summary
from unabridged.store import Conflict, events, open_store
from unabridged.store.errors import OtherMessages
from unabridged.store.log import Changes, Log
from unabridged.store.outline import ZOOMS
from unabridged.store.records import (
    BodyRow,
    Content,
    LastTurn,
    MessageRow,
    MirrorState,
    ModelFact,
    Proposal,
    RequestTraits,
    Session,
    SystemSection,
    Token,
    Told,
)
from unabridged.store.search import Filter, IndexEntry, Passage

POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)


@pytest.fixture(params=["sqlite", "temporary", POSTGRES])
def opened(request, home):
    if request.param == "postgres":
        place = request.getfixturevalue("postgres_url")
    else:
        place = home if request.param == "sqlite" else None
    with closing(open_store(place)) as opened:
        yield opened


@pytest.fixture
def store(opened):
    """Where users share tables, another has the same ids, and must be neither seen nor touched."""
    if not opened.is_shared:
        yield opened
        return
    decoy = opened.of_user("decoy")
    for name in ("s", "other"):
        commit(decoy, everything(conversation(decoy, "task", "reply", name=name)))
        decoy.add_event(name, events.ChargeEvent("a", "m", Usage(1)), 9)
        decoy.annotate(name, Annotation(0, "pin", "user", 1))
        decoy.propose(name, Proposal("reset"))
    decoy.lease("s", "heal", 99)
    decoy.rules.add(Rule("/a", "tabs", 7, "retired", 3))

    def held():
        rows = [decoy.transfer.rows(name) for name in ("s", "other")]
        return rows, decoy.log("s"), decoy.rules.of("/a"), decoy.upkeep.leased(50)

    assert found_by(decoy, "third") == {3}
    before = held()
    yield opened.of_user("tester")
    assert held() == before
    assert decoy.search.count_passages(None, [["third"]], 9) == (4, [1])


def content_of(text):
    return Content("chat", text, b"[\xff\0%b]" % text.encode())


def saying(log, text, *, provisional=False):
    """The changes that add one message."""
    number = log.newest + 1
    role = "user" if number % 2 else "assistant"
    return Changes(
        replace(log.session, tip=number, updated=number),
        identities={f"id-{text}": number},
        messages=[MessageRow(number, number - 1, role, text, "", False, provisional, number)],
        bodies={BodyRow(number, 1, f"hash-{text}", 5, 0, 0): content_of(text)},
    )


def commit(store, changes):
    store.commit(changes.session.version, changes)
    return store.log(changes.session.id)


def conversation(store, *texts, name="s"):
    log = Log(Session(name))
    for text in texts:
        log = commit(store, saying(log, text, provisional=text == "reply"))
    return log


def everything(log):
    """Changes of every kind, to a log that ends in the provisional reply m2."""
    changes = saying(log, "third")
    patch = Patch("hash-task", {0: "short \ud800"}, 3)
    recipe = (Keep(1, patch), Note("Earlier.", 2), Keep(3))
    changes.confirmed = [2]
    changes.identities["id-reply-again"] = 2
    changes.bodies[BodyRow(2, 2, "hash-other", 5, 0, 0)] = Content("chat", "reworded", b"[]")
    changes.patches = [(1, patch)]
    changes.revisions = [Revision(1, "id-third", recipe, "engine", "cut", "full", variants={2: 1})]
    changes.summaries = [Summary(1, 1, 2, "A digest.")]
    changes.events = [events.NoticeEvent("Cut.")]
    changes.settled = list(log.proposals)
    return changes


def test_what_is_committed_is_read_back(store):
    before = conversation(store, "task", "reply")
    changes = everything(before)
    changes.session = replace(
        changes.session,
        last_turn=LastTurn("m", 5, ((1, 3),), RequestTraits("chat", True), {"budget": "9k"}),
        system_section=SystemSection("Be brief.", 3),
        mirror=MirrorState("hash"),
        told=Told(reminded=1, untold=("Later.",)),
        reruns={2: (1, 2)},
        summarized_through=2,
    )
    version = store.commit(before.session.version, changes)
    assert store.version("s") == version > before.session.version
    session = replace(changes.session, version=version)
    assert store.log("s") == replace(before.after(changes), session=session)
    assert store.content("s", 1, 1) == content_of("task")


@pytest.mark.parametrize("name", ["s", "half a pair \ud800"])
def test_a_missing_session_has_nothing(store, name):
    assert (store.session(name), store.log(name), store.version(name)) == (None, None, 0)
    assert (store.content(name, 1, 1), store.transfer.rows(name)) == (None, [])
    assert store.counts(name)["messages"] == 0


WRITES = {
    "a turn": lambda store: commit(store, saying(store.log("s"), "other")),
    "a turn that does everything": lambda store: commit(store, everything(store.log("s"))),
    "a proposal": lambda store: store.propose("s", Proposal("compact", settings={"a": "b"})),
    "an annotation": lambda store: store.annotate("s", Annotation(0, "pin", "user", 1)),
    "a setting": lambda store: store.set_setting("s", "budget", "20k"),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_commit_on_a_version_that_has_moved_stores_nothing(store, write):
    stale = conversation(store, "task", "reply")
    WRITES[write](store)
    rows = store.transfer.rows("s")
    with pytest.raises(Conflict):
        commit(store, everything(stale))
    assert store.transfer.rows("s") == rows


def test_only_one_of_two_first_commits_makes_the_session(store):
    log = conversation(store, "task")
    with pytest.raises(Conflict):
        conversation(store, "another task")
    assert store.log("s") == log


def test_a_commit_that_fails_half_way_stores_nothing(store):
    before = conversation(store, "task")
    changes = saying(before, "copied")
    changes.bodies = dict.fromkeys(changes.bodies, "a session that is gone")
    with pytest.raises(Conflict):
        commit(store, changes)
    assert store.log("s") == before


@pytest.mark.parametrize("write", WRITES)
def test_catching_up_from_any_earlier_snapshot_equals_a_fresh_read(store, write):
    first = conversation(store, "task")
    second = commit(store, saying(first, "reply", provisional=True))
    WRITES[write](store)
    fresh = store.log("s")
    assert fresh != second
    assert store.log("s", first) == store.log("s", second) == store.log("s", fresh) == fresh


def test_taking_back_restores_the_session_also_for_a_reader_that_saw_the_commit(store):
    conversation(store, "task", "reply")
    store.propose("s", Proposal("undo"))
    before, rows = store.log("s"), store.transfer.rows("s")
    seen = commit(store, changes := everything(before))
    store.take_back(seen.session.version, changes, before)
    assert store.transfer.rows("s") == rows
    assert store.log("s", seen) == store.log("s")
    assert found_by(store, "third") == set()


def test_bare_sessions_tell_only_where_each_belongs(store):
    for time, name in enumerate(("old", LONG)):
        session = Session(name, "parent", "host", "/garden\0", updated=time, title="Beans")
        store.commit(0, saying(Log(session), "task"))
    wanted = [Session(name, "parent", project="/garden\0") for name in (LONG, "old")]
    assert store.sessions(bare=True) == wanted


def test_taking_back_a_first_commit_removes_the_session(store):
    changes = saying(empty := Log(Session("s")), "task")
    store.take_back(store.commit(0, changes), changes, empty)
    assert store.sessions() == []


def test_a_commit_that_another_has_built_on_cannot_be_taken_back(store):
    before = conversation(store, "task")
    log = commit(store, changes := saying(before, "answer"))
    latest = commit(store, saying(log, "more"))
    with pytest.raises(Conflict):
        store.take_back(log.session.version, changes, before)
    assert store.log("s") == latest


def test_users_with_one_session_id_stay_apart(opened):
    store = opened
    ann, bob = store.of_user("ann"), store.of_user("bob")
    conversation(ann, "tulips")
    conversation(bob, "roses")
    ann.add_event("s", events.NoticeEvent("For Ann."), 1)
    ann.learn(ModelFact("up", "m", "window", 9000, 10))
    assert store.of_user("ann").content("s", 1, 1).text == "tulips"
    assert (store.of_user("").sessions(), bob.content("s", 1, 1).text) == ([], "roses")
    assert (found_by(ann, "tulips"), found_by(bob, "tulips")) == ({1}, set())
    assert list(bob.holding("id-tulips")) == []
    assert (bob.events("s", events.NoticeEvent), bob.model_facts("up", "m", 1)) == ([], {})
    bob.upkeep.erase(["s"])
    assert (bob.session("s"), ann.session("s").tip) == (None, 1)


def test_every_kind_of_event_comes_back_in_order_with_its_time(store):
    conversation(store, "task")
    values = {int: 3, float: 0.5, bool: True, str: "local", Usage: Usage(4, 3, 2, 1)}
    values |= {int | None: None, events.Billing: "local", Literal["request", "tool"]: "tool"}
    added = [kind(**{f.name: values[f.type] for f in fields(kind)}) for kind in events.EVENTS]
    for now, event in enumerate(added):
        store.add_event("s", event, now)
    found = store.events("s", *events.EVENTS)
    assert (found, [each.time for each in found]) == (added, list(range(len(added))))
    assert store.events("s", events.CapEvent) == [events.CapEvent("local")]


def test_a_session_is_active_by_its_events_or_by_a_later_copy_of_its_charge(store):
    for name, reply, time in (("old", "a", 1), ("original", "b", 1), ("fork", "b", 5)):
        conversation(store, "hello", name=name)
        store.add_event(name, events.ChargeEvent(reply, "m", Usage(1)), time)
    assert store.active_since(5) == {"original", "fork"}
    assert store.active_since(6) == set()


def test_an_event_keeps_only_the_start_of_a_long_text(store):
    conversation(store, "task")
    store.add_event("s", events.ErrorEvent("x" * 5000), 1)
    assert store.events("s", events.ErrorEvent) == [events.ErrorEvent("x" * 1000)]


def test_a_lease_has_one_holder_until_it_expires(store):
    conversation(store, "task")
    assert store.lease("s", "heal", 10, unless_after=0)
    assert not store.lease("s", "heal", 15, unless_after=5)
    assert (store.upkeep.leased(5), store.upkeep.leased(11)) == ({"s"}, set())
    assert store.lease("s", "heal", 21, unless_after=11)


def test_a_failed_try_does_not_erase_a_written_summary(store):
    (digest,) = commit(store, everything(conversation(store, "task", "reply"))).summaries
    store.update_summaries("s", [written := replace(digest, written="Notes.")])
    store.update_summaries("s", [replace(digest, tried=True)])
    assert store.log("s").summaries == [written]


def found_by(store, word):
    """The messages of session `s`, once each body is indexed as one passage."""
    for batch in store.search.unindexed(["s", "other"], 1):
        texts = {body: body.wire[3:-1].decode() for body in batch}
        store.search.add({b: [IndexEntry(0, len(t), 1, 100, t)] for b, t in texts.items()})
    return {hit.message for hit in store.search.passages(Filter(["s"]), [[word]], 5)}


def test_search_keeps_to_the_filter_and_takes_words_as_text(store):
    conversation(store, "red tulips", "red roses")
    conversation(store, "red poppies", name="other")
    assert found_by(store, "red") == {1, 2}
    assert found_by(store, 'tulips" OR "roses') == set()
    found = store.search.newest_first(Filter(["other", "s"], role="user"))
    assert [hit.text for hit in found] == [b"red poppies", b"red tulips"]


def test_passages_are_counted_by_word_up_to_a_limit(store):
    conversation(store, "red tulips", "red roses", "red rose bed")
    conversation(store, "red poppies", name="other")
    words = [["red"], ["rosebed", "rose bed"], ["poppies"], ['" OR red']]
    assert store.search.count_passages(["s"], words[:1], 9) == (0, [0])
    found_by(store, "red")
    assert store.search.count_passages(["s"], words, 9) == (3, [3, 1, 0, 0])
    assert store.search.count_passages(["s"], words[:1], 2) == (3, [2])


def test_the_text_around_a_passage_ends_at_its_body_and_at_whole_characters(store):
    conversation(store, "é red tulips é")
    passage = Passage("s", 1, 1, "user", len("é ".encode()), 1, "red", True, 0)
    assert store.search.around(passage, 99, 99) == ("é ", " tulips é")
    assert store.search.around(passage, 2, 9) == (" ", " tulips ")
    assert store.search.around(passage._replace(session="gone"), 9, 9) == ("", "")


def test_rows_carry_a_session_to_another_store_once(store):
    commit(store, everything(conversation(store, "task", "reply")))
    rows, other = store.transfer.rows("s"), store.of_user("ann")
    assert [other.transfer.add("s", rows) for _ in range(2)] == [3, 0]
    assert other.transfer.rows("s") == rows
    conversation(other, "another task", name="taken")
    with pytest.raises(OtherMessages):
        other.transfer.add("taken", rows)


def test_adding_a_session_completes_its_rows_and_no_others(store):
    conversation(store, "task")
    detail = {"purpose": "prose", "model": "m", "seconds": 1, "failed": True}
    detail |= {"input": 1, "output": 0}
    old = {"row": "event", "time": 1.0, "kind": "model_call", "detail": detail}
    store.transfer.insert("s", old)
    store.transfer.add("copy", store.transfer.rows("s"))
    assert [call.error for call in store.events("copy", events.ModelCallEvent)] == ["failed"]
    assert store.transfer.rows("s")[-1] == old


def test_rules_stay_in_their_project_in_order_of_date_and_the_same_words_are_one(store):
    for words, created in [("tabs", 1), ("spaces", 2), ("tabs", 3), ("spaces", 0), ("old", 0)]:
        store.rules.add(Rule("/a", words, created))
    other = store.rules.add(Rule("/b", "tabs", 9, "s", 4))
    assert [(each.words, each.created) for each in store.rules.of("/a")] == [
        *[("old", 0), ("spaces", 2), ("tabs", 3)]
    ]
    assert (store.rules.projects(), store.of_user("ann").rules.projects()) == (["/a", "/b"], [])
    store.rules.drop("/a", other.number)
    assert store.rules.of("/b") == [other]
    assert store.of_user("ann").rules.of("/b") == []
    store.rules.drop("/b", other.number)
    assert store.rules.of("/b") == []
    assert store.rules.add(other).number > other.number


def test_erasing_a_session_takes_its_rules_also_once_it_has_been_retired(store):
    store.rules.add(Rule("/a", "tabs", 1, "retired", 3))
    other = store.rules.add(Rule("/a", "spaces", 2))
    assert [(each.id, each.project) for each in store.upkeep.listed_sessions()] == [
        ("retired", "/a")
    ]
    store.upkeep.erase(["retired"])
    assert store.rules.of("/a") == [other]
    assert not store.upkeep.has_fingerprints()


def test_sessions_are_found_by_the_text_that_was_added_to_them(store):
    log = conversation(store, "task")
    commit(store, Changes(log.session, patches=[(1, notice_patch('From "é":m4', 5))]))
    assert store.upkeep.adding_text(["absent", '"é":m']) == {"s"}
    assert store.upkeep.adding_text(["task", "%"]) == set()


def test_whereabouts_are_of_answered_sessions_with_their_last_branch(store):
    conversation(store, "unanswered", name="new")
    for name in ("old", "off", "s"):
        conversation(store, "task", "answer", name=name)
    store.set_setting("off", "mode", "off")
    for branch in ("main", "beans"):
        store.add_event("s", events.BranchEvent(branch), 1)
    found = [(each.id, each.branch) for each in store.outline.whereabouts()]
    assert found == [("s", "beans"), ("old", "")]


def test_the_whole_index_can_be_counted(store):
    for name in ("one", "two"):
        conversation(store, f"task {name}", name=name)
    for batch in store.search.unindexed(["one", "two"], 1000):
        store.search.add({body: [IndexEntry(0, 4, 1, 100, "task")] for body in batch})
    assert store.search.count_passages(None, [["task"], ["other"]], 10) == (2, [2, 0])


def test_a_user_has_one_token_until_it_is_revoked(store):
    first, second = Token("ada", "hash-1", 1.0), Token("ada", "hash-2", 2.0)

    assert [store.tokens.add(first), store.tokens.add(second)] == [True, False]
    assert store.tokens.all() == [first]
    assert [store.tokens.revoke("ada"), store.tokens.revoke("ada")] == [True, False]
    assert store.tokens.add(second)


def test_a_summary_that_was_rewritten_reaches_a_reader_of_the_old_one(store):
    log = conversation(store, "task", "reply")
    digests = [Summary(1, 1, 1, "One."), Summary(2, 2, 2, "Two.")]
    seen = commit(store, Changes(log.session, summaries=digests))
    store.update_summaries("s", [written := replace(digests[0], written="Notes.")])
    assert store.log("s", seen).summaries == [written, digests[1]]


def test_equal_bodies_in_one_commit_and_copied_ones_are_all_stored(store):
    source = conversation(store, "task", "reply")
    changes = saying(Log(Session("copy")), "task")
    changes.bodies = {row: "s" for (row,) in source.bodies.values()}
    changes.bodies |= {BodyRow(1, n, f"hash-{n}", 5, 0, 0): content_of("same") for n in (2, 3)}
    store.commit(0, changes)
    store.upkeep.erase(["s"])
    texts = [store.content("copy", *place).text for place in ((1, 1), (2, 1), (1, 2), (1, 3))]
    assert texts == ["task", "reply", "same", "same"]


# Random, so that no database can compress it.
LONG = random.Random(1).randbytes(6000).hex()
ODD = {"control": "a\0b\x01 \x010\x01#\\u0000 é😀 %_'\"?", "long": LONG}


@pytest.mark.parametrize("odd", ODD.values(), ids=ODD)
def test_any_text_comes_back_exactly(store, odd):
    broken = f"\ud800{odd}\udfff"
    changes = saying(Log(Session(odd, parent=odd, project=odd, title=broken)), "task")
    changes.messages = [changes.messages[0]._replace(tools=f" {odd} ")]
    changes.bodies = dict.fromkeys(changes.bodies, content_of(odd))
    changes.patches = [(1, notice_patch(broken, 5))]
    changes.summaries = [Summary(1, 1, 1, broken, is_handover=True)]
    changes.model_facts = [ModelFact(odd, odd, "window", 9000, 10)]
    version = store.commit(0, changes)
    session = replace(changes.session, version=version)
    assert store.log(odd) == replace(Log(session).after(changes), session=session)
    assert (store.sessions(), store.session(odd + "x")) == ([session], None)
    assert store.content(odd, 1, 1) == content_of(odd)
    assert store.model_facts(odd, odd, 1) == {"window": 9000}
    assert [each.session for each in store.search.newest_first(Filter([odd]))] == [odd]
    assert store.upkeep.adding_text([odd]) == {odd}

    store.set_setting(odd, broken, broken)
    store.add_event(odd, event := events.ErrorEvent(broken[:900]), 1)
    store.update_summaries(odd, [written := replace(changes.summaries[0], written=broken)])
    assert store.session(odd).settings == {broken: broken}
    assert store.events(odd, events.ErrorEvent) == [event]
    assert (store.log(odd).summaries, store.active_since(1)) == ([written], {odd})
    assert store.lease(odd, "heal", 10)

    rule = store.rules.add(Rule(odd, odd, 1, odd, 1))
    assert (store.rules.add(rule), store.rules.of(odd)) == (rule, [rule])
    other = store.of_user("ann")
    other.transfer.add(odd, rows := store.transfer.rows(odd))
    assert other.transfer.rows(odd) == rows


def test_a_long_id_is_searched_and_erased_like_any_other(store):
    conversation(store, "tulips", name=LONG)
    store.rules.add(Rule("/a", "tabs", 1, LONG, 1))
    store.upkeep.scrub()
    (batch,) = store.search.unindexed([LONG], 1000)
    store.search.add({batch[0]: [IndexEntry(0, 6, 1, 100, f"{LONG} " + "tulips " * 20_000)]})
    (hit,) = store.search.passages(Filter([LONG]), [["tulips"]], 5)
    assert hit.session == LONG
    store.upkeep.erase([LONG])
    assert store.upkeep.listed_sessions() == []


def test_the_outline_reads_records_that_hold_any_text(store):
    odd = "a\0\x01\\u0000😀\udce9"
    log = Log(Session("s", title=odd, traces=(odd,)))
    log = commit(store, saying(commit(store, saying(log, "task")), "reply", provisional=True))
    commit(store, changes := everything(log))
    store.add_event("s", events.BranchEvent("é😀\\u0000\x01"), 1)
    assert store.outline.whereabouts() == [("s", "", "é😀\\u0000\x01", [odd])]
    headings = store.outline.headings("s", [1, 2])
    assert (headings[1].patch, headings[2].variant) == (changes.patches[0][1], 2)
    assert (store.outline.branch("s", 3, 1), store.outline.branch("gone", 3)) == ([2, 3], [])
    assert store.outline.revision("s", 1) == (changes.revisions[0], 3)
    assert store.outline.revision_numbers("s") == [1]
    assert [each.author for each in store.outline.revision_headings("s", [1])] == ["engine"]
    assert store.outline.summaries("s") == changes.summaries


@pytest.mark.parametrize("zoom", ZOOMS)
def test_requests_are_drawn_from_events_or_else_from_the_messages(store, zoom):
    conversation(store, "task", "answer", "more", "done")

    def drawn():
        columns = store.outline.columns("s", zoom, 10, inf)
        return [(each.first, each.message, each.tokens, each.user_turns) for each in columns]

    assert drawn() == [(1, 1, 5, 1), (2, 3, 15, 1)]
    blank = {f.name: f.type() for f in fields(events.RequestEvent) if f.type in (int, str, bool)}
    for message, tokens in ((1, 70), (3, 90)):
        given = {"message": message, "tokens": tokens, "human_turn": True, "usage": Usage(1)}
        store.add_event("s", events.RequestEvent(**blank | given), 1)
    assert drawn() == [(1, 1, 70, 1), (2, 3, 90, 1)]
    assert store.outline.epoch_start("s", 4) == 0


def test_sessions_are_found_by_what_they_hold_and_await(store):
    conversation(store, "task", name="new")
    changes = saying(conversation(store, "task"), "call", provisional=True)
    changes.messages = [changes.messages[0]._replace(tools=" Read ")]
    commit(store, changes)
    assert [session.id for session, _ in store.holding("id-task")] == ["new", "s"]
    assert [session.id for session, _ in store.holding_key("task")] == ["s", "new"]
    assert [each.id for each in store.unanswered("id-task", had_reply=False)] == ["new"]
    assert [each.id for each in store.unanswered("id-task", had_reply=True)] == ["new", "s"]
    assert (store.awaiting_results(0), store.awaits_a_reply(0)) == ([("s", 2, 1)], True)
    assert [each.message for each in store.search.newest_first(Filter(["s"], tool="rEAD"))] == [2]


def test_a_rare_word_outranks_a_common_one_and_a_phrase_keeps_its_order(store):
    conversation(store, "red bed", "red red rose", "red hat", "old tulips", "red cap", "bed red")
    found_by(store, "red")

    def found(needs, *words):
        hits = store.search.passages(Filter(["s"]), [[word] for word in words], 9, needs)
        return [hit.message for hit in hits]

    assert found("any", "red", "tulips")[:2] == [4, 2]
    assert (found("all", "red", "bed"), found("phrase", "red", "bed")) == ([6, 1], [1])


def test_upkeep_checks_rebuilds_and_remembers_what_was_forgotten(store):
    log = conversation(store, "task", "answer")
    conversation(store, "task", "answer", name="other")
    found_by(store, "task")
    upkeep = store.upkeep
    assert (upkeep.sharing_replies("s"), upkeep.row_counts()["messages"]) == (["other"], 4)
    assert upkeep.is_sound()
    assert store.is_temporary or upkeep.index_is_sound()
    upkeep.rebuild_text("s", lambda protocol, wire: "é\\x\0")
    upkeep.rebuild_indexes()
    assert store.content("s", 1, 1).text == "é\\x\0"
    assert [upkeep.delete_unless_changed(log.session) for _ in range(2)] == [True, False]
    upkeep.note_forgotten(["s", "other"])
    assert (upkeep.was_forgotten("s"), upkeep.was_forgotten("other")) == (True, False)
    assert upkeep.session_ids() == ["other"]


def test_a_flag_may_be_given_as_a_number(store):
    changes = saying(Log(Session("s")), "task")
    changes.messages = [changes.messages[0]._replace(recalled=1, provisional=0, relayed=1)]
    assert list(commit(store, changes).messages.values()) == changes.messages


def test_each_user_numbers_their_own_rules(store):
    assert store.rules.add(Rule("/a", "spaces", 1)).number == 1


def test_users_are_listed_by_the_names_that_they_were_given(opened):
    store = opened
    for name in ("b/../c", "..", "uid 7"):
        store.of_user(name).rules.add(Rule("project", "Be brief.", 1.0, "", 0))

    assert store.users() == ["..", "b/../c", "uid 7"]
    assert store.rules.of("project") == []


def test_all_that_a_user_has_stored_can_be_erased(store):
    commit(store, everything(conversation(store, "task", "reply")))
    store.rules.add(Rule("/a", "Be brief.", 1.0))
    store.upkeep.note_forgotten(["gone"])

    store.upkeep.erase_all()

    assert not any(store.upkeep.row_counts().values())
    assert store.rules.of("/a") == [] and not store.upkeep.was_forgotten("gone")


def test_a_session_is_found_by_its_hosts_summary(store):
    for session in (Session("a", host_summary="f00d"), Session("f00d"), Session("b")):
        store.commit(0, Changes(session))
    assert {each.id for each in store.with_summary("f00d")} == {"a", "f00d"}


def test_a_spelling_of_several_terms_ranks_by_how_often_it_stands(store):
    filler = ["a", "b", "c", "d"]
    conversation(store, "seed lot seed lot", "lot seed seed lot", "lot of the seed", *filler)
    assert found_by(store, "seed lot") == {1, 2}
    twice, once = store.search.passages(Filter(["s"]), [["seed lot"]], 5)
    assert (twice.message, once.message) == (1, 2)
