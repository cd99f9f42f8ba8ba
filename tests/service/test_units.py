"""Units, with a recording fake for the manager. Nothing is ever really registered."""

import plistlib
import shutil
import subprocess
from pathlib import Path

import pytest

from unabridged.service import Service
from unabridged.service.units import add_unit, remove_unit

ANALYZE = shutil.which("systemd-analyze")


@pytest.fixture
def manager(tmp_path, monkeypatch, user):
    """Puts one fake on an otherwise empty PATH, and gives the calls that it has had."""
    folder, calls = tmp_path / "bin", tmp_path / "calls"
    for each in (folder, user):
        each.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def fake(name, code=0):
        (folder / name).write_text(f'#!/bin/sh\necho "$@" >> "{calls}"\nexit {code}\n')
        (folder / name).chmod(0o700)
        return lambda: calls.read_text().splitlines()

    return fake


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path / '100% "my" $data' / "service")


def test_a_systemd_unit_is_registered_once_and_removed_whole(manager, service, user):
    calls = manager("systemctl")
    path = add_unit(service)
    assert add_unit(service) == path
    assert '/100%% \\"my\\" $data/service"\n' in path.read_text()
    assert "\nRestart=on-abnormal\n" in path.read_text()
    if ANALYZE:
        subprocess.run([ANALYZE, "verify", "--man=no", path], check=True)
    remove_unit(service)
    assert calls() == [
        "--user daemon-reload",
        f"--user enable {path.name}",
        f"--user start {path.name}",
        f"--user disable --now {path.name}",
    ]
    assert not any(map(Path.is_file, user.rglob("*")))


def test_a_launchd_job_is_restarted_only_after_a_crash(manager, service):
    calls = manager("launchctl")
    job = plistlib.loads((path := add_unit(service)).read_bytes())
    assert job["ProgramArguments"] == service.daemon_command
    assert job["KeepAlive"] == {"Crashed": True}
    remove_unit(service)
    assert [line.split()[0] for line in calls()] == ["bootstrap", "bootout"]
    assert not path.exists()


def test_no_file_is_left_where_no_manager_takes_the_unit(manager, service, user):
    assert add_unit(service) is None
    manager("systemctl", code=1)
    assert add_unit(service) is None
    assert not any(map(Path.is_file, user.rglob("*")))
