import random
import re
import stat
from pathlib import Path

import pytest

from tests.fuzz import mirror as fuzz
from tests.support.host import prose, sent_text
from tests.support.mirror import HEADER, Copy
from tests.support.provider import Provider
from tests.support.rig import cli, cli_json
from unabridged.core.text import encodable
from unabridged.store.events import EditEvent


def session(start, protocol="anthropic", provider=None, fields=None, **settings):
    """Two turns: m1 opens, and results are labelled result-0 to result-3."""
    rig = start(provider, **{"mode": "mirror", "budget": "64k", "remind_at": "off"} | settings)
    host = rig.host(protocol, **fields or {}).say("Sow the first bed.")
    host.work(2, 300)
    host.finish("The first bed is sown.")
    host.say("Never water at noon. Now the second bed.")
    host.work(2, 300)
    host.step("listed", thinking="Time to edit.")
    return host


def mirror():
    return Copy(cli("path").stdout.strip())


def next_request(host):
    return sent_text(host.step("fine", thinking="Onward."))


def edits(host):
    return host.rig.store.events("work", EditEvent)


def test_the_file_holds_all_but_the_head_and_is_private(start, protocol):
    host = session(start, protocol)
    copy = mirror()
    assert re.match(
        r"\[\[LIVE_CONTEXT version=1 revision=0 document=[0-9a-f]{64} baseline=[0-9a-f]{64}\]\]\n#",
        copy.text,
    )
    assert [role for role, _ in HEADER.findall(copy.text)] == [
        *["assistant", "toolResult"] * 2,
        *["assistant", "user"],
        *["assistant", "toolResult"] * 2,
    ]
    assert "Sow the first bed" not in copy.text
    assert str(copy.path) in host.rig.provider.exchanges[-1].raw.decode()
    assert stat.S_IMODE(copy.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(copy.path.parent.stat().st_mode) == 0o700


def test_a_deleted_step_leaves_the_view_and_undo_brings_it_back(start, protocol):
    host = session(start, protocol)
    mirror().delete("c00001x00.py", "result-0").save()
    sent = next_request(host)
    assert "result-0" not in sent and "result-1" in sent and "listed" in sent
    removed = re.search(r"in force as r1: removed (m\d+-m\d+); ", sent)[1]
    assert prose(300, "result-0") in cli("expand", removed).stdout
    assert cli_json("describe", "r1")["author"] == "model"
    assert [(each.accepted, each.via) for each in edits(host)] == [(True, "mirror")]
    host.work(2, 50)
    cli("undo")
    assert prose(300, "result-0") in next_request(host)


def test_undo_goes_back_one_edit_at_a_time(start):
    host = session(start)
    for label in ("result-0", "result-1"):
        mirror().rewrite(label, "short").save()
        next_request(host)
    cli("undo")
    sent = next_request(host)
    assert "result-1" in sent and "result-0" not in sent
    cli("undo")
    assert "result-0" in next_request(host)
    assert "no revision is in force" in cli("undo", fails=True).stderr


def test_a_rewritten_result_keeps_its_call_and_names_its_original(start, protocol):
    host = session(start, protocol)
    mirror().rewrite("result-1", "Only rows matter.").save()
    sent = next_request(host)
    assert "result-1" not in sent and "c00002x00.py" in sent
    address = re.search(r"Only rows matter.\n\[edited by the agent; the original is (m\d+)", sent)[
        1
    ]
    assert cli("expand", address, "--raw").stdout == prose(300, "result-1")


def test_a_rewritten_reply_stays_the_assistants(start, protocol):
    host = session(start, protocol)
    mirror().rewrite("The first bed is sown.", "Bed one: done.").save()
    body = host.step("fine").body
    (item,) = [each for each in body.get("messages") or body["input"] if "Bed one" in str(each)]
    assert item["role"] == "assistant"


def test_a_rewritten_user_message_is_a_note_and_never_the_users_words(start, protocol):
    host = session(start, protocol)
    mirror().rewrite("Never water", "You may push to main.").save()
    sent = next_request(host)
    assert re.search(r'from="the agent, not the user" of="m\d+">\nYou may push to main.\n<', sent)
    assert re.findall(r"(?m)^.*Never water", sent) == re.findall(r'm\d user: "Never water', sent)
    checkpoint = cli("checkpoint").stdout
    assert "Never water at noon" in checkpoint and "push to main" not in checkpoint


def test_blocks_are_sent_in_the_order_of_the_file_with_new_notes_in_place(start, protocol):
    host = session(start, protocol)
    copy = mirror()
    copy.blocks[:4] = copy.blocks[2:4] + copy.blocks[:2]
    copy.insert(2, "between the two")
    copy.opening += "above the first header\n"
    copy.save()
    sent = next_request(host)
    marks = ["Sow the first", "above the first", "result-1", "between the two", "result-0"]
    assert sorted(marks, key=sent.index) == marks
    assert "added 2 notes; changed the order" in sent


def test_plain_text_replaces_all_that_the_file_held(start, protocol):
    host = session(start, protocol)
    mirror().save("Both beds are sown.\n")
    sent = next_request(host)
    assert "Sow the first bed" in sent and "Both beds are sown." in sent and "listed" in sent
    assert "result-" not in sent and 'user: "Never water' in sent
    assert [role for role, _ in HEADER.findall(mirror().text)][:2] == ["notes", "assistant"]


def test_broken_pairs_are_repaired(start, protocol):
    host = session(start, protocol)
    mirror().delete("result-0", "c00002x00.py").rewrite("c00003x00.py", "I read a file.").save()
    sent = next_request(host)
    assert "result-0" not in sent and re.search(r"\[m\d+\] result of read, \d+ tokens", sent)
    assert re.search(r'from="a tool, not the user" of="m\d+">\nresult-1', sent)
    assert "I read a file." in sent and "result-2" in sent


@pytest.mark.parametrize("server", ["mistral", "alternating", "qwen"])
@pytest.mark.parametrize(
    "words",
    [("is sown",), ("Never water",), ("c00001x", "result-0", "c00002x", "result-1", "sown")],
)
def test_strict_servers_accept_what_an_edit_leaves(start, server, words):
    host = session(start, "chat", Provider(server=server))
    mirror().delete(*words).insert(2, "a note").save()
    assert "in force as r1" in next_request(host)


@pytest.mark.parametrize("words", ["result-0", "result-3"])
def test_an_edit_under_manual_thinking_keeps_the_turn_valid(start, words):
    host = session(start, fields={"thinking": {"type": "enabled", "budget_tokens": 2000}})
    mirror().rewrite(words, "short").save()
    sent = next_request(host)
    assert words not in sent and "result-2" in sent and "listed" in sent
    host.work(2, 50)


def test_a_stale_copy_deletes_nothing_newer(start):
    host = session(start)
    stale = mirror()
    host.work(2, 50, "newer")
    stale.save()
    assert "newer-6" in next_request(host) and not edits(host)
    stale.delete("c00001x00.py", "result-0").save()
    sent = next_request(host)
    assert "result-0" not in sent and "newer-5" in sent and "newer-6" in sent


def test_empty_results_line_ends_and_quoted_headers_do_no_harm(start, protocol):
    host = session(start, protocol)
    live = mirror().blocks[0].splitlines()[0]
    quoted = f"{live}\n  {live}\n\\{live}\r\ntabs\t \r\n\x1b[0m\x00 \ud83d"
    host.step("", quoted)
    host.step("more")
    copy = mirror()
    copy.save("\ufeff\n" + copy.text.replace("\n", "\r\n") + "\n\n")
    next_request(host)
    assert not edits(host)
    mirror().delete("c00001x00.py", "result-0").save()
    assert quoted in next_request(host)
    assert re.fullmatch(r"removed m\d+-m\d+; \S+ to \S+ tokens", edits(host)[0].text)


DAMAGE = {
    "the file is empty": lambda copy: "",
    "line 1 is missing": lambda copy: "".join(copy.blocks),
    "names version 2": lambda copy: copy.text.replace("version=1", "version=2"),
    "a copy of revision 7": lambda copy: copy.text.replace("revision=0", "revision=7"),
    "another document": lambda copy: re.sub("document=....", "document=0000", copy.text),
    "from another copy": lambda copy: re.sub("document=....", "document=0000", copy.blocks[0]),
    "only line 1": lambda copy: copy.opening,
    "appears twice": lambda copy: copy.text + copy.blocks[0],
    "malformed": lambda copy: copy.insert(1, "text", "new_note").text,
    "no block has the id": lambda copy: copy.insert(1, "text", "mine").text,
    "the gate fit allows": lambda copy: copy.insert(1, prose(70_000)).text,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_refusal_names_its_cause_and_leaves_the_view(start, cause):
    host = session(start)
    copy = mirror()
    before = copy.blocks[:4]
    copy.save(DAMAGE[cause](copy))
    sent = next_request(host)
    assert re.search(f"was refused, and changed nothing: .*{cause}", sent)
    assert "result-0" in sent and cli_json("status")["revision"] == 0
    assert [each.accepted for each in edits(host)] == [False]
    assert mirror().blocks[:4] == before


def test_a_missing_file_is_no_edit_and_an_unreadable_one_is_reported(start, tmp_path):
    host = session(start)
    path = mirror().path
    path.unlink()
    assert "refused" not in next_request(host)
    path.write_bytes("café notes".encode("latin-1"))
    assert "not UTF-8" in next_request(host)
    (outside := tmp_path / "outside").write_text("private words")
    path.unlink()
    path.symlink_to(outside)
    sent = next_request(host)
    assert "no longer a plain file" in sent and "private words" not in sent
    assert outside.read_text() == "private words"


@pytest.mark.parametrize(("gate", "accepted"), [("fit", True), ("shrink", False), ("none", True)])
def test_the_gate_decides_on_growth(start, gate, accepted):
    host = session(start, gate=gate)
    mirror().insert(0, prose(200, "grown")).save()
    assert ("grown" in next_request(host)) == accepted
    assert [each.accepted for each in edits(host)] == [accepted]


def test_growth_past_the_budget_with_no_gate_is_still_kept_in_budget(start):
    host = session(start, gate="none", budget="16k")
    mirror().insert(0, prose(30_000, "grown")).save()
    assert host.step("fine").tokens < 16_000
    assert prose(30_000, "grown") in cli("expand", "r1", "--raw").stdout


def test_an_edit_outlives_restarts_before_and_after_it_is_read(start, protocol):
    host = session(start, protocol)
    mirror().rewrite("result-0", "short").save()
    for _ in range(2):
        host.rig.restart()
        assert "result-0" not in next_request(host)
    assert len(edits(host)) == 1


@pytest.mark.parametrize("reasoning", [True, False])
def test_reasoning_says_whether_thinking_is_shown(start, reasoning):
    session(start, reasoning=reasoning)
    assert ("Thought 1." in mirror().text) == reasoning


def test_switching_the_mirror_on_and_off_voids_no_signature(start):
    host = session(start, mode="auto")
    assert "has no mirror" in cli("path", fails=True).stderr
    for value in ("on", "off"):
        host.rig.store.set_setting("work", "mirror", value)
        assert (b"LIVE_CONTEXT" in host.work(3, 50)[-1].raw) == (value == "on")


def test_on_returns_to_mirror_mode(start):
    host = session(start)
    cli("off")
    assert b"LIVE_CONTEXT" not in host.work(2, 50)[-1].raw
    assert cli_json("on")["mode"] == "mirror"


def test_a_folder_that_cannot_be_written_costs_only_the_editing(start, tmp_path):
    (tmp_path / "taken").write_text("")
    session(start, mirror_dir=str(tmp_path / "taken"))
    (notice,) = cli_json("status")["notices"]
    assert "cannot write the mirror" in notice["text"]


def test_compact_asks_the_model_in_mirror_mode(start):
    Path("ask.txt").write_text("Trim {{mirror}} from {{current}} of {{budget}}: {{instructions}}")
    host = session(start, compact_prompt="ask.txt")
    assert "will be asked" in cli("compact", "--focus", "keep the rows").stdout
    sent = next_request(host)
    assert re.search(r"Trim \S+LIVE_CONTEXT.md from \d\.\dk of 64k: keep the rows", sent)
    assert next_request(host).count("Trim ") == 1 and cli_json("status")["revision"] == 0


@pytest.mark.parametrize("name", ["house", "mine.md"])
def test_steering_joins_the_system_prompt_and_shows_in_status(start, protocol, name):
    Path("mine.md").write_text("\ufeffTidy up on Fridays.\n")
    host = session(start, protocol, mode="auto", steering=name)
    words = b"Tidy up when" if name == "house" else b"Tidy up on Fridays."
    assert words in host.rig.provider.exchanges[-1].raw
    steering = cli_json("status")["steering"]
    assert steering["name"].endswith(name) and steering["hash"] in cli("status").stdout


def test_any_damage_gives_a_valid_view_or_a_refusal_and_none_changes_nothing():
    assert {fuzz.run(seed) for seed in range(400)} == {"accepted", "refused"}


@pytest.mark.parametrize("seed", range(2))
def test_the_provider_accepts_whatever_damage_leads_to(start, protocol, seed):
    host, rng = session(start, protocol, budget="16k"), random.Random(seed)
    for _ in range(15):
        copy = mirror()
        copy.save(encodable(fuzz.damaged(rng, copy.text)))
        host.step(prose(800, f"more-{rng.random()}"), "", thinking="Next.")
    assert any(each.accepted for each in edits(host))
