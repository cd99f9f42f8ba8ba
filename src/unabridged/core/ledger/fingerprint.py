"""What a project looks like, from the files that its sessions touched."""

import posixpath
from collections import Counter
from dataclasses import dataclass

from unabridged.core.ledger import Ledger
from unabridged.core.ledger.files import is_absolute
from unabridged.core.ledger.names import LANGUAGES

MOST_FILES = 50
MOST_FOLDERS = 8

# Files that only one framework has. The first match wins, so build tools come last.
_FRAMEWORKS = {
    "next.js": ("/next.config.",),
    "nuxt": ("/nuxt.config.",),
    "angular": ("/angular.json", ".component.ts"),
    "astro": ("/astro.config.",),
    "svelte": (".svelte",),
    "vue": (".vue",),
    "django": ("/manage.py",),
    "rails": ("/config/routes.rb", "_controller.rb"),
    "laravel": (".blade.php", "/app/Http/Controllers/"),
    "phoenix": ("_web/router.ex", ".heex"),
    "spring": ("/application.properties",),
    "android": ("/AndroidManifest.xml",),
    "flutter": ("/lib/main.dart",),
    "tauri": ("/tauri.conf.",),
    "react": (".jsx", ".tsx"),
    "vite": ("/vite.config.",),
}


@dataclass(frozen=True)
class Fingerprint:
    language: str = ""
    framework: str = ""
    folders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The most recently touched first."""
    sessions: int = 0


def fingerprint(ledger: Ledger, earlier: Fingerprint | None, new_session: bool) -> Fingerprint:
    earlier = earlier or Fingerprint()
    known = ledger.files.by_path
    gone = {file.moved_from for file in known.values()} - known.keys()
    gone |= {path for path, file in known.items() if file.state == "deleted"}
    files = [
        path
        for path in dict.fromkeys([*reversed(known), *earlier.files])
        if path not in gone and not (ledger.root and is_absolute(path))
    ]
    languages = Counter(filter(None, (LANGUAGES.get(path.rpartition(".")[2]) for path in files)))
    folders = Counter(filter(None, map(posixpath.dirname, files)))
    listing = "".join(f"\n/{path}" for path in files)
    frameworks = (name for name, signs in _FRAMEWORKS.items() if any(s in listing for s in signs))
    return Fingerprint(
        language=languages.most_common(1)[0][0] if languages else earlier.language,
        framework=next(frameworks, earlier.framework),
        folders=tuple(folder for folder, _ in folders.most_common(MOST_FOLDERS)),
        files=tuple(files[:MOST_FILES]),
        sessions=earlier.sessions + new_session,
    )
