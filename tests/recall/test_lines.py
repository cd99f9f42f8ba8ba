"""expand --lines, and its agreement with the cuts that name lines."""

import json
import re

import pytest

from tests.support.host import sent_text
from tests.support.rig import cli, cli_json
from unabridged.core.budget.shorten import Shortener
from unabridged.core.model.messages import Call, Media, Message, Text, full_text
from unabridged.core.model.view import Logged
from unabridged.engine.tokenizer import count_tokens
from unabridged.recall.expand import lines_of

KEY = "-----BEGIN PRIVATE KEY-----\n" + "tulip\n" * 9 + "-----END PRIVATE KEY-----"
ROWS = "\n".join(f"{number}\trow {number} is sown." for number in range(500, 3500))


def expand(lines, *more, **options):
    return cli("expand", "m3", "--lines", lines, *more, **options)


@pytest.fixture
def host(start):
    host = start(budget="16k").host().say("Sow.")
    host.step("one\r\ntwo\x0cstill two\nthree\nfour\n")
    host.finish()
    return host


def test_only_the_lines_asked_for_are_printed(host):
    assert expand("3-4").stdout == "three\nfour\n[m3, lines 3-4 of 4]\n"
    assert expand("3-900").stdout == expand("3-4").stdout
    assert expand("1-2", "--raw").stdout_bytes == b"one\r\ntwo\x0cstill two\n"
    result = cli_json("expand", "m3", "--lines", "3")
    assert (result["text"], result["lines"]) == ("three\n", {"first": 3, "last": 3, "total": 4})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("5-6", "there is no line 5; the last is 4"),
        ("3-2", "runs backwards"),
        *((bad, "such as 40-60") for bad in ("0-2", "a-b", "-3", "1-2-3", "9" * 5000)),
    ],
)
def test_a_bad_range_is_explained(host, lines, message):
    assert message in expand(lines, fails=True).stderr


def test_a_masked_secret_moves_no_line_and_no_range_shows_a_part_of_it(start):
    rig = start()
    rig.host(session="other").say(f"{KEY}\nafter the key").finish()
    rig.host().say("Sow.").finish()
    assert cli_json("expand", "other:m1", "--lines", "12")["text"] == "after the key"
    assert "tulip" not in cli("expand", "other:m1", "--lines", "3-5").stdout


def test_the_lines_that_a_cut_names_are_those_that_the_model_lacks(start):
    host = start(budget="16k").host().say("Sow.")
    host.step(ROWS)
    seen = sent_text(host.finish())
    missing = re.search(r"lines (\d+-\d+) are missing", seen)[1]
    lacking = [row for row in ROWS.split("\n") if row not in seen]
    assert expand(missing, "--raw").stdout.splitlines() == lacking


@pytest.mark.parametrize(
    "message",
    [
        Message("user", (Text("First\nblock."), Text(ROWS))),
        Message("tool", (Media("image", "a"), Text("Top"), Media("image", "b"), Text(ROWS))),
        Message("assistant", (Text("A\nB"), Call("c", "patch", ROWS))),
        Message("assistant", (Call("c", "edit", json.dumps({"old": "a\nb", "new": f"\n{ROWS}"})),)),
    ],
)
def test_a_cut_counts_lines_from_the_start_of_its_message(message):
    patch = Shortener(count_tokens).patch(Logged(0, message, "", "key", 7), 1000)
    seen = "\n".join(patch.texts.values()).replace("\\t", "\t")
    fetched, _ = lines_of(full_text(message), re.search(r"lines (\d+-\d+) are missing", seen)[1])
    assert fetched.splitlines() == [row for row in ROWS.split("\n") if row not in seen]
