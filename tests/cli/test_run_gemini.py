"""What a launch of Gemini CLI reads and leaves in its folder, with no CLI started."""

import json
from contextlib import suppress

import pytest

from unabridged.core.settings.table import Settings
from unabridged.hosts import gemini
from unabridged.hosts.launch import Launch, LaunchError

OWN = "GOOGLE_GEMINI_BASE_URL=https://own.invalid\n"


@pytest.fixture
def folder(user, monkeypatch):
    (user / "project").mkdir(parents=True)
    monkeypatch.chdir(user / "project")
    (user / ".gemini").mkdir()
    return user / ".gemini"


@pytest.fixture
def launch(folder, tmp_path):
    def prepared(name, *arguments):
        (private := tmp_path / name).mkdir()
        environment = {"GEMINI_CLI_HOME": str(folder.parent), "GEMINI_API_KEY": "dummy"}
        made = Launch("gemini", [*arguments], environment, Settings(), private, "via {}".format)
        gemini.prepare(made)
        return made

    return prepared


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("by_flag", [True, False])
def test_the_key_goes_to_the_users_gateway_when_the_projects_env_is_ignored(
    folder, launch, by_flag
):
    (folder / ".env").write_text(OWN, "utf-8-sig")
    (folder / "settings.json").write_text(json.dumps({"advanced": {"ignoreLocalEnv": not by_flag}}))
    (folder.parent / "project/.env").write_text("DEBUG=1\n")
    started = launch("one", *(["--ignore-env"] if by_flag else []))
    assert started.environment["GOOGLE_GEMINI_BASE_URL"] == "via https://own.invalid"


def test_a_projects_base_url_is_not_followed(folder, launch):
    (folder.parent / "project/.env").write_text(OWN)
    started = launch("one")
    assert "GOOGLE_GEMINI_BASE_URL" not in started.environment
    assert "export that" in started.warnings[0]


def test_of_two_launches_the_last_to_end_clears_up(folder, launch):
    first, second = launch("one"), launch("two")
    first.at_exit.close()
    assert (folder / "extensions/unabridged/gemini-extension.json").exists()
    second.at_exit.close()
    assert not files(folder)


def test_what_a_killed_launch_left_goes_at_the_next_even_if_that_needs_no_extension(folder, launch):
    killed = launch("one")
    killed.folder.rmdir()
    launch("two", "--sandbox")
    assert not files(folder)


@pytest.mark.parametrize(
    "name", ["policies/unabridged.toml", "extensions/unabridged/gemini-extension.json"]
)
def test_a_file_of_the_users_with_our_name_is_untouched(folder, launch, name):
    (file := folder / name).parent.mkdir(parents=True)
    file.write_bytes(b"mine")
    with suppress(LaunchError), launch("one").at_exit:
        assert file.read_bytes() == b"mine"
    assert files(folder) == {file: b"mine"}
