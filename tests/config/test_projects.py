import shutil
import subprocess

import pytest

from unabridged.config.projects import project_of


def git(folder, *arguments):
    author = ("-c", "user.name=Ann", "-c", "user.email=ann@example.org")
    subprocess.run(["git", "-C", folder, *author, *arguments], check=True, capture_output=True)


def repository(folder):
    (folder / "src/deep").mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch, user):
    folder = tmp_path.resolve() / "ann"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_subfolders_worktrees_and_links_belong_to_their_repository(home):
    garden = repository(home / "garden")
    git(garden, "worktree", "add", home / "spring")
    (home / "spring/beds").mkdir()
    (home / "link").symlink_to(garden / "src")
    for name in ("garden", "garden/src/deep", "spring", "spring/beds", "link/deep"):
        assert project_of(str(home / name)) == str(garden)


def test_the_worktrees_of_a_bare_repository_are_one_project(home):
    git(home, "clone", "--bare", repository(home / "garden"), "bare.git")
    for name in ("one", "two"):
        git(home / "bare.git", "worktree", "add", home / name)
        assert project_of(str(home / name)) == str(home / "bare.git")


def test_a_repository_inside_another_is_a_project_of_its_own(home):
    inner = repository(repository(home / "garden") / "vendor")
    assert project_of(str(inner / "src")) == str(inner)


def test_a_repository_of_dotfiles_does_not_make_the_home_folder_one_project(home):
    repository(home)
    assert project_of(str(home / "src/deep")) == str(home / "src/deep")
    assert project_of(str(home)) == str(home)


def test_a_folder_cannot_claim_a_repository_that_does_not_know_it(home):
    garden, copy = repository(home / "garden"), home / "copy"
    git(garden, "worktree", "add", home / "spring")
    shutil.copytree(home / "spring", copy)
    assert project_of(str(copy)) == str(copy)
    (copy / "entry").mkdir()
    (copy / ".git").write_text("gitdir: entry")
    (copy / "entry/gitdir").write_text("../.git")
    (copy / "entry/commondir").write_text(str(garden / ".git"))
    assert project_of(str(copy)) == str(copy)


def test_a_folder_that_is_gone_stays_in_the_repository_that_held_it(home):
    garden = repository(home / "garden")
    assert project_of(str(garden / "gone/too")) == str(garden)
    assert project_of(str(home / "gone")) == str(home / "gone")


@pytest.mark.parametrize("folder", ["", "C:\\garden", "src", "/a\0b", "/" + "a" * 5000])
def test_what_is_no_folder_here_is_a_project_by_its_own_name(home, monkeypatch, folder):
    monkeypatch.chdir(repository(home / "garden"))
    assert project_of(folder) == folder
