"""report, and the page that it shares with replay."""

import base64
import hashlib
import json
import stat
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.support.catalog import without_the_catalog
from tests.support.host import prose
from tests.support.provider import Provider, Reply, ToolCall
from tests.support.rig import cli, cli_json
from unabridged import Context
from unabridged.actions.report.cost import Size, modelled
from unabridged.core.model.usage import Usage
from unabridged.store.events import DamageEvent

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror='y'>&amp;[bold]"
KEY = "sk-ant-api03-" + "a1B2" * 12
TAGS = """html meta title style main h1 h2 p figure figcaption svg line text path span div table
tr th td details summary pre"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], {}
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = "".join(text for texts in self.texts.values() for text in texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data)


@pytest.fixture
def no_prices():
    with without_the_catalog():
        yield


def words(text):
    return " ".join(text.split())


def test_tokens_money_and_the_cache_are_the_providers_own_figures(start):
    rig = start(budget="12k")
    exchanges = rig.host(model="claude-haiku-4-5").say("Sow.").work(16)
    report = cli_json("report")
    total, read, written = (
        sum(getattr(each, name) for each in exchanges)
        for name in ("tokens", "cache_read", "cache_write")
    )
    cost, real = report["cost"], report["cost"]["reported"]
    assert (real["input_tokens"], real["modelled"]) == (total, False)
    assert real["cache_hit_rate"] == round(read / total, 3) > 0.4
    # Dollars a million: 1 for input, 0.1 to read, 1.25 to write and 5 for output.
    dollars = (total - read - written) + read * 0.1 + written * 1.25 + real["output_tokens"] * 5
    assert real["usd"] == pytest.approx(dollars / 1e6, abs=1e-6)
    proxied, direct = cost["with_proxy"], cost["without_proxy"]
    assert proxied["modelled"] and direct["modelled"]
    assert proxied["usd"] == pytest.approx(real["usd"], rel=0.1)
    assert direct["input_tokens"] > 1.5 * total
    assert (cost["ratio"], cost["ratio_of"]) == (round(proxied["usd"] / direct["usd"], 3), "usd")
    drops = [n for n in range(2, 17) if exchanges[n - 1].tokens < exchanges[n - 2].tokens]
    assert [each["request"] for each in report["revisions"]] == drops != []
    text = words(cli("report").stdout)
    for expected in ("Without it, modelled", f"${real['usd']:.3f}", "engine: nearly full", "█"):
        assert expected in text


def test_an_unknown_price_is_unknown_and_a_window_that_is_passed_is_mentioned(start):
    start(window="14k").host("chat").say("Sow.").work(14)
    cost = cli_json("report")["cost"]
    assert (cost["unknown_prices"], cost["ratio_of"]) == (["test-model"], "input_tokens")
    assert cost["reported"]["usd"] is cost["without_proxy"]["usd"] is None
    text = words(cli("report").stdout)
    assert "The price of test-model is unknown." in text
    assert "would pass the model's window of 14k" in text
    assert "$" not in text


@pytest.mark.parametrize(
    ("second", "reads"),
    [
        ({}, (1000, 5000)),
        ({"revision": 1}, (0, 5000)),
        ({"cache_expired": True}, (0, 0)),
        ({"tokens": 400, "host_tokens": 400}, (0, 0)),
        ({"usage": Usage(1100)}, (0, 0)),
    ],
    ids=["appended", "revised", "idle", "the host compacted", "never cached"],
)
def test_what_the_model_of_the_cache_reads(second, reads):
    first = Size(1000, 5000, 0, 9000, False, "m", 0)
    sizes = [first, Size(**vars(first) | {"tokens": 1100, "host_tokens": 5100} | second)]
    assert tuple(modelled(sizes, proxied=p)[1].usage.cache_read for p in (True, False)) == reads


@pytest.mark.usefixtures("no_prices")
def test_recall_damage_and_overflows_are_counted(start):
    rig = start(Provider(window=9000), budget="12k")
    host = rig.host(tools=[]).say("Sow.")
    host.fields["tools"] = [host.tool(name) for name in ("read", "bash", "mcp__ctx__grep")]
    host.step(prose(1500), arguments={"path": "src/first.py"})
    host.work(6)
    host.step("Again.", arguments={"path": "src/first.py"})
    host.step("A hit.", tool="mcp__ctx__grep", arguments={"query": "seed"})
    host.step("A text.", tool="bash", arguments={"command": "unabridged expand m3"})
    host.finish()
    rig.drain()
    report = cli_json("report")
    assert report["recall"]["calls"] == {"grep": 1, "shell or script": 1}
    assert report["overflows"] == 1
    assert [(each["kind"], each["subject"]) for each in report["damage"]] == [
        ("reread", "src/first.py")
    ]
    assert "reread: src/first.py" in cli("report").stdout


@pytest.mark.usefixtures("no_prices")
def test_the_models_edits_and_revisions_put_off_are_listed(start):
    rig = start(budget="20k")
    host = rig.host(tools=[]).say("Sow.")
    host.fields["tools"] = [host.tool(name) for name in ("read", "ctx_edit")]
    host.work(11, tokens=1600)
    (waited, *_) = cli_json("report")["put_off"]
    assert 14_000 <= waited["tokens"] <= 17_000
    assert waited["reason"] in cli("report").stdout.partition("Revisions put off")[2]
    with Context("anthropic", session="work") as context:
        for span in ("m900", "m20-m21"):
            context.call_tool("ctx_edit", {"edits": [{"at": span}]})
    host.finish()
    report = cli_json("report")
    assert [each["accepted"] for each in report["edits"]] == [False, True]
    assert report["revisions"][-1]["author"] == "model"
    assert "12 tool no m900 is not in the view" in words(cli("report").stdout)


@pytest.mark.usefixtures("no_prices")
def test_the_page_is_private_stands_alone_and_shows_stored_text_as_text(start):
    rig = start(budget="12k")
    host = rig.host(session=MARKUP, model=f"{MARKUP}\x1b[2J")
    host.say("Sow.").work(1)
    host.say(f"Keep {MARKUP} \x1b]0;title\x07 and {KEY}").work(11, tokens=2500)
    signal = {"kind": "reread", "message": 3, "revision": 1, "subject": f"{MARKUP}\x1b[31m\ud800"}
    rig.store.add_event(MARKUP, DamageEvent(**signal), 0)
    Path("out.html").write_text("An older page.")
    shown = cli("report", "--html", "out.html").stdout
    assert "\x1b" not in shown and f"{MARKUP}\\x1b[31m" in shown
    assert stat.S_IMODE(Path("out.html").stat().st_mode) == 0o600
    page = Page("out.html")
    assert set(page.tags) <= set(TAGS.split())
    assert not {"src", "href", "style", "onerror"} & {name for name, _ in page.attributes}
    style = base64.b64encode(hashlib.sha256(page.texts["style"][0].encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'"
    assert ("content", policy) in page.attributes
    assert page.texts["title"] == page.texts["h1"] == [f"Session {MARKUP}"]
    assert len(page.texts["pre"]) == len(cli_json("report")["revisions"]) > 1
    assert all("<script>alert(1)</script>" in each for each in page.texts["pre"])
    assert "\x1b" not in page.text and KEY not in page.text


def test_the_page_masks_passwords_before_it_cuts_and_obeys_no_override(start):
    rig = start()
    rig.host(session="s").say("Use password: tulip and curl -u a:tulip").finish("Done.")
    subject = f"\u202e{'x' * 80} app:tulips-and-roses@tcp(db)"
    signal = {"kind": "reread", "message": 1, "revision": 1, "subject": subject}
    rig.store.add_event("s", DamageEvent(**signal), 0)
    shown = cli("report", "--html", "out.html").stdout
    text = Page("out.html").text
    assert "Use password: [secret] and curl -u a:[secret]" in text and "tulip" not in text
    assert all("\u202e" not in each and "\\u202exxx" in each for each in (shown, text))


def test_an_imported_session_has_no_requests_and_shows_its_checkpoint():
    messages = [{"role": "user", "content": "Never sow."}, {"role": "assistant", "content": "No."}]
    Path("saved.json").write_text(json.dumps(messages))
    cli("import", "saved.json")
    (session,) = cli_json("sessions", "--all")["sessions"]
    report = cli_json("report", "--session", session["id"], "--html", "out.html")
    assert (report["requests"], report["cost"]["ratio"]) == ([], None)
    page = Page(report["html"])
    assert "No request of this session" in page.text
    assert 'm1 user: "Never sow."' in page.texts["pre"][0]
    assert "No request of this session" in cli("report", "--session", session["id"]).stdout


@pytest.mark.parametrize("target", ["notes.md/out.html", ".", "notes.md"])
@pytest.mark.usefixtures("no_prices")
def test_a_bad_target_gets_one_line_and_no_other_file_is_overwritten(start, target):
    start().host().say("Sow.").send(Reply(calls=[ToolCall("read", {})]))
    Path("notes.md").write_text("Mine.")
    (line,) = cli("report", "--html", target, fails=True).stderr.splitlines()
    assert target in line
    assert Path("notes.md").read_text() == "Mine."


def test_a_session_that_was_sent_whole_is_not_compared_with_itself(start):
    rig = start(budget="64k")
    rig.host().say("Go.").work(2)
    rig.drain()
    text = cli("report").stdout
    assert "Sent, as reported" in text
    assert "no saving to show" in text
    assert "modelled" not in text
