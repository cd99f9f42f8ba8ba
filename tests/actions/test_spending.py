"""report --all."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from genai_prices import Usage as Listed
from genai_prices import calc_price

from tests.actions.test_report import MARKUP, TAGS, Page, words
from tests.support.catalog import without_the_catalog
from tests.support.rig import cli, cli_json
from unabridged.engine.catalog import _price

HAIKU = "claude-haiku-4-5"
NOON = 1_773_489_600  # 2026-03-14, in UTC
COUNTS = ("requests", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@pytest.fixture(autouse=True)
def prices_in_this_process(monkeypatch):
    def apart(question, calls):
        return [_price(*call) for call in calls] if question == "prices" else None

    monkeypatch.setattr("unabridged.engine.catalog._apart", apart)
    monkeypatch.setattr("unabridged.engine.load.look_up_window", lambda model: None)


def stamp(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def said(name, parent, moment=NOON):
    message = {"role": "user", "content": f"Prompt {name}."}
    record = {"type": "user", "uuid": name, "parentUuid": parent, "timestamp": stamp(moment)}
    return record | {"message": message}


def reply(name, parent, moment=NOON, id=None, model=HAIKU, **usage):
    usage = {"input_tokens": 1000, "output_tokens": 10} | usage
    message = {"id": f"msg_{id or name:0>24}", "model": model, "usage": usage}
    message |= {"role": "assistant", "content": [{"type": "text", "text": f"Reply {name}."}]}
    return said(name, parent, moment) | {"type": "assistant", "message": message}


def imported(records, name="saved"):
    Path(f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    cli("import", f"{name}.jsonl")


def claude(session, *records, folder="/gone/garden"):
    imported([each | {"sessionId": session, "cwd": folder} for each in records], session)


def total(*options):
    return cli_json("report", "--all", *options)["total"]


def test_a_reply_counts_once_whatever_copies_rows_and_imports_hold_it():
    greeting = said("u0", None), reply("a0", "u0")
    opening = *greeting, said("u1", "a0"), reply("a1", "u1", output_tokens=1)
    rest = reply("a2", "a1", id="a1", output_tokens=50), said("u2", "a2")
    claude("first", *opening)
    claude("first", *opening, *rest)
    claude("first", *opening, *rest)
    claude("fork", *opening, *rest, reply("a3", "u2", NOON + 60))
    spent = total()
    assert [spent[name] for name in COUNTS] == [3, 3000, 0, 0, 70]
    assert (spent["usd"], spent["saved_tokens"], spent["saved_usd"]) == (0.00335, 0, 0)


def test_the_same_question_and_answer_on_two_days_are_two_requests():
    for day in range(2):
        answer = reply("a", "u", NOON + day * 86400)
        answer["message"]["id"] = "msg_1"
        claude(f"day{day}", said("u", None), answer)
    assert total()["requests"] == 2


def test_abandoned_branches_and_subagents_were_paid_for_too():
    helper = reply("h1", "h0")
    progress = {"type": "progress", "data": {"type": "agent_progress", "message": helper}}
    kept = said("u1", None), reply("a1", "u1"), progress
    claude("main", *kept, said("u2", "a1"), reply("a2", "u2"), said("u3", "a1"), reply("a3", "u3"))
    own = cli_json("report", "--session", "main")["cost"]["reported"]
    assert own["requests"] == total()["requests"] == 4
    aside = {"isSidechain": True, "agentId": "h"}
    claude("main", *(each | aside for each in (said("h0", None), helper, reply("h2", "h1"))))
    assert total()["requests"] == 5


def test_a_codex_fork_keeps_its_parents_replies_on_their_own_day():
    def turn(name, tokens):
        info = {"last_token_usage": {"input_tokens": 100}}
        info["total_token_usage"] = {"input_tokens": tokens}
        count = "event_msg", {"type": "token_count", "info": info}
        texts = [{"type": "message", "role": r, "content": name} for r in ("user", "assistant")]
        context = "turn_context", {"turn_id": name, "model": "gpt-5"}
        return [context, *(("response_item", each) for each in texts), count, count]

    def save(moment, *rows):
        imported([{"timestamp": stamp(moment), "type": k, "payload": p} for k, p in rows])

    parent = [("session_meta", {"id": "parent"}), *turn("one", 100)]
    header = "session_meta", {"id": "fork", "forked_from_id": "parent"}
    save(NOON + 86400, header, *parent, *turn("two", 200))
    save(NOON, *parent)
    assert [each["requests"] for each in cli_json("report", "--all")["days"].values()] == [1, 1]
    assert total("--since", stamp(NOON + 60))["requests"] == 1


@pytest.mark.parametrize("name", ["work", "fork"])
def test_what_the_proxy_saw_counts_once_and_what_came_before_it_counts_too(start, name):
    rig = start()
    host = rig.host(model=HAIKU).say("Prompt u1.")
    host.add("assistant", "Reply a1.")
    seen, now = host.say("Prompt u2.").finish("Reply a2."), rig.provider.now
    relayed = total()
    same = {"input_tokens": seen.tokens, "output_tokens": 1}
    earlier = said("u1", None, now - 90), reply("a1", "u1", now - 80)
    claude(name, *earlier, said("u2", "a1", now - 9), reply("a2", "u2", now - 5, **same))
    spent = total()
    assert (spent["requests"], spent["input_tokens"]) == (2, seen.tokens + 1000)
    assert spent["output_tokens"] == relayed["output_tokens"] + 10


def test_totals_and_savings_are_those_of_the_sessions_own_reports(start):
    rig = start(budget="12k")
    for name in ("a", "b"):
        rig.host(session=name, model=HAIKU).say("Sow.").work(9)
    rig.drain()
    cli("summarize", "--session", "a", "--summarizer-url", rig.upstream, "--summarizer", HAIKU)
    costs = [cli_json("report", "--session", name)["cost"] for name in ("a", "b")]
    report = cli_json("report", "--all")

    def summed(field, *rows):
        return sum(cost[row][field] for cost in costs for row in rows)

    spent = report["total"]
    assert report["own_calls"]["requests"] == summed("requests", "own_calls") > 0
    for field in (*COUNTS, "usd"):
        assert spent[field] == pytest.approx(summed(field, "reported", "own_calls"), abs=1e-5)
    for saved, field in (("saved_tokens", "input_tokens"), ("saved_usd", "usd")):
        expected = summed(field, "without_proxy") - summed(field, "with_proxy", "own_calls")
        assert spent[saved] == pytest.approx(expected, abs=1e-5) != 0


def test_days_are_the_users_own_and_since_starts_at_their_midnight(monkeypatch):
    late = reply("a2", "u2", NOON + 4 * 3600)
    claude("s", said("u1", None), reply("a1", "u1"), said("u2", "a1"), late)
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "JST-9")
        time.tzset()
        days = cli_json("report", "--all")["days"]
        later = total("--since", "2026-03-15")
    time.tzset()
    assert (list(days), later["requests"]) == (["2026-03-14", "2026-03-15"], 1)


def test_each_kind_of_token_has_its_price_and_an_unknown_price_is_never_zero():
    cache = {"cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 3000}
    cached = reply("a1", "u1", **cache, cache_creation={"ephemeral_1h_input_tokens": 2000})
    claude("a", said("u1", None), cached)
    claude("b", said("u2", None), reply("a2", "u2", model="home-made"), folder="/gone/shed")
    report = cli_json("report", "--all")
    # Dollars a million: 1 for input, 0.1 to read, 1.25 or 2 to write, and 5 for output.
    dollars = (1000 + 20_000 * 0.1 + 1000 * 1.25 + 2000 * 2 + 10 * 5) / 1e6
    assert (report["total"]["usd"], report["total"]["unpriced_requests"]) == (dollars, 1)
    assert report["models"]["home-made"]["usd"] is report["projects"]["/gone/shed"]["usd"] is None
    text = words(cli("report", "--all").stdout)
    for expected in ("$0.008 + unknown", "unknown - home-made", "subscription is not billed"):
        assert expected in text


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-5.4", "gemini-2.5-pro", "gpt-4"])
@pytest.mark.parametrize("tokens", [900, 200_000, 200_001, 272_000, 272_001, 600_000])
def test_prices_are_the_librarys_on_both_sides_of_a_tier(model, tokens):
    cache = {"cache_read_tokens": 500, "cache_write_tokens": 300, "cache_write_1h_tokens": 100}
    listed = calc_price(Listed(input_tokens=tokens, output_tokens=70, **cache), model)
    assert _price(model, 0, tokens, 500, 300, 70, 100) == pytest.approx(float(listed.total_price))


def test_stored_names_stay_text_on_the_page_and_on_one_line_of_the_terminal():
    claude("s", said("u", None), reply("a", "u", model=MARKUP), folder=f"/x\n\x1b[2J{MARKUP}")
    with without_the_catalog():
        text = cli("report", "--all", "--html", "all.html").stdout
    page = Page("all.html")
    assert set(page.tags) <= set(TAGS.split())
    assert MARKUP in page.texts["td"]
    assert "\x1b" not in text and "/x\n" not in text


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--since", "7d"], "goes with --all"),
        (["--all", "--session", "s"], "not both"),
        (["--all", "--since", "soon"], "since takes a time"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, problem):
    assert problem in cli("report", *options, fails=True).output


def test_an_empty_store_says_how_to_fill_it():
    assert "import --all" in words(cli("report", "--all").stdout)


def counted_in(file):
    """Each reply's name, input and output, read with none of the product's code."""
    if file.suffix == ".json":
        for message in json.loads(file.read_text())["messages"]:
            if tokens := (info := message.get("info", message)).get("tokens"):
                input = tokens["input"] + sum(tokens["cache"].values())
                yield (file, info["id"]), input, tokens["output"] + tokens["reasoning"]
        return
    text = file.read_text()
    for line in text.rstrip().split("\n"):
        row = json.loads(line)
        row = row["data"].get("message") if row["type"] == "progress" else row
        row = row if isinstance(row, dict) else {}
        payload, message = row.get("payload", {}), row.get("message") or row
        if row.get("type") == "token_usage_record":
            name, usage = payload["response_id"], payload["usage"]
        elif payload.get("info") and "token_usage_record" not in text:
            name, usage = (
                str(payload["info"]["total_token_usage"]),
                payload["info"]["last_token_usage"],
            )
        else:
            name, usage = message.get("id") or line, message.get("usage") or {}
        inputs = "input_tokens cache_read_input_tokens cache_creation_input_tokens"
        input = sum(usage.get(key, 0) for key in f"{inputs} input cacheRead cacheWrite".split())
        yield name, input, usage.get("output_tokens") or usage.get("output", 0)


@pytest.mark.shared
def test_real_sessions_add_up_to_what_their_files_say(shared):
    files = [*shared.glob("history/sessions/*"), *shared.glob("transcripts/*/*.json*")]
    files = [each for each in files if not each.name.startswith("edge-")]
    cli("import", *files)
    replies = {name: counts for file in files for name, *counts in counted_in(file) if counts[0]}
    spent = total()
    assert spent["requests"] == len(replies) > 3000
    assert [spent["input_tokens"], spent["output_tokens"]] == [
        *map(sum, zip(*replies.values(), strict=True))
    ]


def test_the_status_of_an_imported_session_gives_the_size_that_its_report_shows():
    imported([said("a", None), reply("b", "a", input_tokens=21_000)])
    status = cli("status", "--session", cli_json("sessions")["sessions"][0]["id"]).stdout
    assert "its last request: 21k tokens, with system prompt and tools" in status
    assert "saved messages only" in status
    assert "Fixed" not in status


def test_the_report_and_the_list_say_what_a_reader_of_imported_sessions_could_mistake():
    imported([said("a", None) | {"cwd": "/srv/elsewhere"}, reply("b", "a")])
    assert "too few output tokens" in " ".join(cli("report", "--all").stdout.split())
    assert "None is of this project" in cli("sessions").stdout
    assert "None is of this project" not in cli("sessions", "--all").stdout
