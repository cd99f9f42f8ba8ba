"""Shortening before the first send."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.host import prose, sent_text
from tests.support.rig import cli
from unabridged.core.budget.shorten import fair_share, shorten_text

ERROR = "ERROR linker: undefined symbol sow_row"


def test_a_400k_token_result_fits_and_comes_back_exactly(start, protocol):
    host = start(budget="48k").host(protocol).say("Build it.")
    log = "\n".join([prose(200_000, "first"), ERROR, prose(200_000), "last line\r\n"])
    host.step(log)
    text = sent_text(host.finish())
    address = "m4" if protocol == "chat" else "m3"
    for kept in ("first\n", ERROR, "last line", f"the whole text is {address}"):
        assert kept in text
    assert cli("expand", address, "--raw").stdout_bytes == log.encode()


@pytest.mark.parametrize("opening", [True, False])
def test_a_giant_paste_fits_and_keeps_the_request_around_it(start, protocol, opening):
    host = start(budget="20k").host(protocol)
    if not opening:
        host.say("Hello.").finish()
    host.say(f"Here is the log.\n{prose(100_000)}\nWhy does it fail?")
    text = sent_text(host.work(1)[0])
    assert "Here is the log." in text
    assert "Why does it fail?" in text
    host.work(20)


def test_what_the_host_put_in_the_head_is_not_shortened(start):
    rules = f"<system-reminder>\n{prose(9000, 'rules')}\n</system-reminder>"
    host = start(budget="12k").host()
    host.promises.typed.append("Go.")
    host.add("user", [{"type": "text", "text": rules}, {"type": "text", "text": "Go."}])
    assert rules in sent_text(host.work(12)[-1])


def test_observation_cap_sets_the_length_and_the_heads_share(start, protocol):
    host = start(observation_cap="2000:0.25").host(protocol).say("Go.")
    host.step("<" * 5000 + ">" * 5000, "y" * 2000)
    text = sent_text(host.finish())
    assert 1900 < text.count("<") + text.count(">") < 2000
    assert text.count(">") == pytest.approx(3 * text.count("<"), abs=4)
    assert "y" * 2000 in text


def test_a_result_in_several_blocks_is_capped_as_one(start):
    host = start(observation_cap="300").host().say("Go.")
    host.step([{"type": "text", "text": letter * 250} for letter in "abcdef"])
    (block,) = host.finish().body["messages"][-1]["content"][0]["content"]
    assert len(block["text"]) <= 300
    assert block["text"].startswith("aaa")
    assert block["text"].endswith("fff")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("mcp__ctx__expand", {"address": "m1"}), ("bash", {"command": "unabridged expand m1"})],
)
def test_what_recall_returned_is_not_shortened_again(start, protocol, tool, arguments):
    host = start(budget="20k", observation_cap="500").host(protocol).say("Go.")
    host.step(prose(7000, "recalled"), tool=tool, arguments=arguments)
    assert prose(7000, "recalled") in sent_text(host.finish())


def test_a_marker_names_only_a_way_of_recall_that_the_request_offers(start):
    rig = start(budget="12k")
    for name in ("mcp__ctx__expand", "lookup"):
        host = rig.host(session=name).say(f"Use {name[:3]}.")
        host.fields["tools"].append(host.tool(name))
        host.step(prose(9000))
        assert ("expand" in sent_text(host.work(9)[-1])) == (name != "lookup")


@given(st.text(), st.integers(1, 400), st.integers(200, 3000), st.floats(0.01, 1))
def test_shortened_text_is_within_its_limit_and_carries_the_address(piece, times, limit, head):
    text = (piece + "\nerror: no\n") * times
    short = shorten_text(text, limit, "m12", head)
    assert len(short) <= limit
    assert short == text or "the whole text is m12" in short


@pytest.mark.parametrize("first", [1, 501])
def test_a_shortened_text_says_which_lines_are_missing(first):
    numbers = range(first, first + 400)
    lines = {n: f"row {n} ends" for n in numbers}
    short = shorten_text("\n".join(lines.values()), 1000, "m1", first_line=first)
    missing = [n for n, line in lines.items() if line not in short.splitlines()]
    assert f"lines {missing[0]}-{missing[-1]} " in short


@pytest.mark.parametrize(
    "code", ["    except KeyError:", "  41\t  raise Bad('ERROR: no')", 'log.warn("failed: %s", x)']
)
def test_source_code_about_errors_is_no_error_line(code):
    filler = "pass\n" * 2000
    short = shorten_text(f"{filler}{code}\nKeyError: 'lot'\n{filler}", 2000, "m1")
    assert "KeyError: 'lot'" in short
    assert code not in short


def test_an_error_in_one_enormous_line_is_kept():
    assert ERROR in shorten_text(f"{'a ' * 50_000}{ERROR}{' b' * 50_000}", 2000, "m1")


@given(st.lists(st.integers(0, 1000), min_size=1), st.integers(0, 5000))
def test_a_fair_share_is_the_largest_that_fits(sizes, total):
    share = fair_share(sizes, total)
    assert sum(min(size, share) for size in sizes) <= total
    assert share == max(sizes) or sum(min(size, share + 1) for size in sizes) > total


@pytest.mark.parametrize("tag", ["build_log", "system-reminder", "file"])
def test_a_giant_opening_in_tags_is_a_paste_and_not_the_hosts_prompt(start, tag):
    host = start(budget="20k").host().say(f"<{tag}>\n{prose(60_000)}\n</{tag}>")
    assert host.work(2)[-1].tokens < 20_000


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "search_result", "content": [{"type": "text", "text": prose(40_000)}]}],
        [{"type": "document", "source": {"type": "content", "content": prose(40_000)}}],
        [{"type": "text", "text": prose(50, str(n))} for n in range(800)],
    ],
)
def test_giant_content_of_any_shape_fits_and_carries_its_address(start, blocks):
    host = start(budget="16k").host()
    host.add("user", [*blocks, {"type": "text", "text": "Summarize this."}])
    text = sent_text(host.finish())
    assert "the whole text is m1" in text
    assert "Summarize this." in text


def test_an_error_line_is_found_wherever_it_lies_in_a_long_text():
    for length in range(8400, 9000):
        text = "." * length + " NOERROR ERRORS\nFATAL disk full\n" + "." * 5000
        kept = shorten_text(text, 1000, "m1")
        assert kept.count("FATAL disk full") == 1 and "NOERROR" not in kept
