"""Whether a folder lies on another machine."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

Place = Literal["local", "network", "network without locks"]

_TABLE = Path("/proc/self/mounts")
_NETWORK = re.compile(r"\b(?:nfs4?|cifs|smb3|smbfs|afpfs|afs|ceph|glusterfs|lustre|gpfs|drvfs)\b")
# Locks taken here do not reach the other machines that use the folder.
_WITHOUT_LOCKS = re.compile(
    r"\b(?:sshfs|rclone|s3fs|gcsfuse|webdav|vboxsf|nolocks?|nobrl|local_lock=(?:all|posix))\b"
)


def place_of(folder: Path) -> Place:
    folder = folder.resolve()
    if sys.platform == "win32":
        # A mapped drive resolves to its share.
        return "network" if folder.drive.startswith("\\\\") else "local"
    mounts = {Path(point): traits for point, traits in _mounts(folder)}
    traits = next((mounts[each] for each in (folder, *folder.parents) if each in mounts), "")
    if _WITHOUT_LOCKS.search(traits):
        return "network without locks"
    return "network" if _NETWORK.search(traits) else "local"


def _mounts(folder: Path) -> list[tuple[str, str]]:
    """Each mount point, with its type and its options."""
    with suppress(OSError):
        if sys.platform != "darwin":
            rows = re.findall(r"(?m)^\S+ (\S+) (\S+ \S+)", _TABLE.read_text(errors="replace"))
            # An option's value can be a path, whose words say nothing of the mount.
            return [(at.replace("\\040", " "), re.sub("=/[^,;]*", "", how)) for at, how in rows]
        if folder.stat().st_dev != Path("/Users").stat().st_dev:
            import subprocess

            return re.findall(r" on (.+) \((.+)\)", subprocess.getoutput("/sbin/mount"))
    return []
