"""The user's systemd or launchd unit. It starts the service at login and after a crash.

`ensure` does not depend on it: whichever of them takes the port first runs the service.
A start that fails is not tried again: with the package gone, that would never end.
"""

import hashlib
import os
import plistlib
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unabridged.service.process import ensure, is_running, stop
from unabridged.service.state import Service


class Unit(NamedTuple):
    path: Path
    text: str
    register: list[list[str]]
    start: list[str]
    remove: list[str]


def unit_for(service: Service) -> Unit | None:
    """None on a system that has neither manager."""
    # A user can have several data folders.
    name = "unabridged-" + hashlib.sha256(os.fsencode(service.folder)).hexdigest()[:8]
    if sys.platform != "win32" and shutil.which("launchctl"):
        return _launchd(service, name, f"gui/{os.getuid()}")
    return _systemd(service, f"{name}.service") if shutil.which("systemctl") else None


def add_unit(service: Service) -> Path | None:
    """The unit's file. None, with nothing left behind, if no manager takes it."""
    if not (unit := unit_for(service)):
        return None
    with suppress(OSError):
        if unit.path.is_file() and unit.path.read_text("utf-8") == unit.text:
            return unit.path
        remove_unit(service)
        unit.path.parent.mkdir(parents=True, exist_ok=True)
        unit.path.write_text(unit.text, "utf-8")
        if all(map(_succeeds, unit.register)) and _hand_over(service, unit):
            return unit.path
    remove_unit(service)
    return None


def remove_unit(service: Service) -> None:
    if (unit := unit_for(service)) and unit.path.exists():
        _succeeds(unit.remove)
        unit.path.unlink()


def _hand_over(service: Service, unit: Unit) -> bool:
    """A manager restarts only the process that it started itself."""
    was_running = is_running(service)
    stop(service)
    has_started = _succeeds(unit.start)
    if was_running:
        ensure(service)
    return has_started


def _succeeds(command: list[str]) -> bool:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _systemd(service: Service, name: str) -> Unit:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"})
    words = " ".join(f'"{word.translate(escapes)}"' for word in service.daemon_command)
    # The colon keeps a `$` in a path from being read as a variable. KillMode spares the standby.
    text = (
        "[Unit]\nDescription=unabridged, the proxy for coding agents\n\n"
        f"[Service]\nExecStart=:{words}\nRestart=on-abnormal\nRestartSec=1\nKillMode=process\n\n"
        "[Install]\nWantedBy=default.target\n"
    )
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    manager = ["systemctl", "--user"]
    register = [[*manager, "daemon-reload"], [*manager, "enable", name]]
    start, remove = [*manager, "start", name], [*manager, "disable", "--now", name]
    return Unit(folder / name, text, register, start, remove)


def _launchd(service: Service, name: str, domain: str) -> Unit:
    job = {
        "Label": name,
        "ProgramArguments": service.daemon_command,
        "RunAtLoad": True,
        "KeepAlive": {"Crashed": True},
    }
    path = Path.home() / "Library/LaunchAgents" / f"{name}.plist"
    start = ["launchctl", "bootstrap", domain, str(path)]
    remove = ["launchctl", "bootout", f"{domain}/{name}"]
    return Unit(path, plistlib.dumps(job).decode(), [], start, remove)
