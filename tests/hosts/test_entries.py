"""Putting our entries into a user's file, and taking them out after the user has edited it."""

from pathlib import Path

import pytest

from unabridged.config.installation import Entry
from unabridged.hosts.install.entries import add, place_of, take_out
from unabridged.hosts.install.formats import parse

JSON, TOML, LINES = Path("tui.json"), Path("config.toml"), Path(".npmrc")
PLUGIN = Entry(["plugin"], "ours", in_list=True)
URL = Entry(["url"], "ours")
PROVIDER = Entry(["providers", "my.own", "url"], "ours")
SERVER = Entry(["servers", "ctx"], {"command": "ours", "args": ["a", 'b"\\']})
HOOK = Entry(["hooks", "Stop"], {"hooks": [{"command": "ours"}]}, in_list=True)

CASES = [
    (JSON, PLUGIN, "{}"),
    (JSON, PLUGIN, '{"theme": "a // b"}'),
    (JSON, PLUGIN, '\ufeff{\n\t// mine\n\t"theme": "dark" // at night\n}\n'),
    (JSON, PLUGIN, '{\n  "plugin": [\n    "mine", /* ] */\n  ],\n}'),
    (JSON, PLUGIN, '{"plugin": [["mine", {"a": []}]]}'),
    (JSON, PLUGIN, '{"plugin": [ // none yet\n]}'),
    (JSON, HOOK, '{\n  "hooks": {\n    "Stop": [{"hooks": []}]\n  }\n}\n'),
    (JSON, HOOK, '{"description": "ünï"}\n'),
    (TOML, URL, ""),
    (TOML, URL, '#:schema x\n\n# about the table\n[table]\nurl = "not this"\n'),
    (TOML, URL, 'url   =   "mine"  # the gateway\nmodel = "m"\n'),
    (TOML, PROVIDER, '[providers."my.own"]\n  url = "mine" # here\n[other]\n'),
    (TOML, PROVIDER, 'providers."my.own" = {name = "Mine", url = "mine"}\n'),
    (TOML, PROVIDER, '[providers."my.own"]\nname = "Mine"\n\n# next\n[other]\n'),
    (TOML, SERVER, '\ufeff[servers.mine]\ncommand = "x"\n\n[other]\na = nan\n# the end\n'),
    (TOML, SERVER, 'servers.mine.command = "x"\n'),
    (TOML, SERVER, 'servers = {mine = {command = "x"}}\n'),
    (TOML, HOOK, '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ncommand = "mine"\n'),
    (TOML, HOOK, '[hooks]\nStop = [{hooks = [{command = "mine"}]}]\n'),
    (LINES, Entry(["fetch-retries"], "0"), "; mine\n//registry/:_authToken=abc\n"),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("path", "entry", "text"), CASES)
def test_taking_an_entry_out_leaves_the_text_as_it_was(path, entry, text, newline):
    text = text.replace("\n", newline)
    changed, added = add(path, text, entry)
    assert place_of(parse(path, changed), entry)
    assert newline == "\n" or not text.count("\n") or "\n" not in changed.replace("\r\n", "")
    assert take_out(path, changed, added) == text


def test_a_new_member_gets_a_line_and_leaves_a_comment_with_its_own():
    text = '{\n    "theme": "dark" // at night\n}\n'
    expected = '{\n    "theme": "dark", // at night\n    "plugin": ["ours"]\n}\n'
    assert add(JSON, text, PLUGIN)[0] == expected


def test_what_the_user_added_beside_ours_stays():
    text, added = add(JSON, "{}", PLUGIN)
    edited = text.replace('"ours"', '"ours", "mine"')
    assert parse(JSON, take_out(JSON, edited, added)) == {"plugin": ["mine"]}

    text, added = add(TOML, "a = 1\n", SERVER)
    later = '\n# my server\n[servers.mine]\ncommand = "x"\n'
    assert take_out(TOML, text + later, added) == "a = 1\n" + later


def test_our_table_goes_though_the_user_adjusted_it():
    text, added = add(TOML, "a = 1\n", SERVER)
    edited = f"{text}timeout   = 9\n\n# about b\n[b]\nc = 1\n"
    left = take_out(TOML, edited, added)
    assert parse(TOML, left) == {"a": 1, "b": {"c": 1}}
    assert "# about b\n[b]" in left


def test_a_value_that_the_user_replaced_stays_theirs():
    text, added = add(TOML, 'url = "old"\n', URL)
    assert take_out(TOML, text.replace("ours", "new"), added) == 'url = "new"\n'


@pytest.mark.parametrize(
    ("path", "entry", "text", "cause"),
    [
        (JSON, PLUGIN, '{"plugin": "mine"}', "'plugin' is not a list"),
        (JSON, PLUGIN, "[]", "not a JSON object"),
        (JSON, PLUGIN, '{\n"plugin": [', "line 2"),
        (TOML, SERVER, "servers = 3", "'servers' is not a table"),
        (TOML, URL, "a = 1\na = 2\n", "line 2"),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_refused(path, entry, text, cause):
    with pytest.raises(ValueError, match=cause):
        add(path, text, entry)
