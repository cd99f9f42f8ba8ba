import json

import pytest

from tests.support.rig import cli
from unabridged.actions import ACTIONS, CTX_COMMANDS
from unabridged.config import load_config, store_place
from unabridged.store.records import token_hash


def test_a_token_is_printed_alone_and_only_its_hash_is_kept(home, store):
    made = cli("token", "create", "ann@example.org")
    (token,) = made.stdout.split()
    assert (made.exit_code, made.stdout, made.stderr) == (0, f"{token}\n", "")
    assert [each[:2] for each in store.tokens.all()] == [("ann@example.org", token_hash(token))]
    assert not any(token.encode() in file.read_bytes() for file in home.glob("store.db*"))
    assert "ann@example.org" in (listed := cli("token", "list").stdout) and token not in listed


def test_a_second_token_needs_the_first_revoked(store):
    first = cli("token", "create", "ann").stdout.strip()
    assert cli("token", "create", "ann", fails=True).stdout == ""
    assert store.tokens.all()[0].hash == token_hash(first)
    cli("token", "revoke", "ann")
    assert "has no token" in cli("token", "revoke", "ann", fails=True).stderr
    assert json.loads(cli("token", "list", "--json").stdout) == {"users": []}
    assert cli("token", "create", "ann").stdout.strip() not in ("", first)


@pytest.mark.parametrize("name", ["", "Ann", "uid 0", "..", "a/b", "é", "a\n", "nul", "a" * 65])
def test_a_name_that_could_collide_is_refused_and_makes_no_store(name, home):
    assert "a user's name is" in cli("token", "create", name, fails=True).stderr
    assert not home.exists()


def test_no_host_reaches_the_tokens():
    assert "token" not in {*ACTIONS, *CTX_COMMANDS}


def test_the_store_is_the_flags_else_the_variables_and_never_a_files(home, monkeypatch, tmp_path):
    assert store_place() == home
    monkeypatch.setenv("UNABRIDGED_STORE", "postgres:///one")
    assert store_place() == "postgres:///one"
    assert store_place("postgresql://ann:p%40@/two") == "postgresql://ann:p%40@/two"
    assert load_config({}, tmp_path).values() == {"summarizer": "none"}
    monkeypatch.delenv("UNABRIDGED_STORE")
    (tmp_path / "project/.unabridged.toml").write_text('store = "postgres:///one"')
    assert store_place() == home
    assert "store" in cli("config", fails=True).stderr


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mysql://ann:hunter2@/db",
        "host=/none password=hunter2",
        "postgresql://ann:a@hunter2@/db",
        "postgresql://ann:hunter2/a@/db",
        "postgresql://ann:hunter2%zz@/db",
    ],
)
def test_what_is_no_postgresql_url_is_refused_and_not_repeated(url):
    refused = cli("token", "list", "--store", url, fails=True)
    assert "--store takes a PostgreSQL URL" in refused.stderr
    assert "hunter2" not in refused.output
