import json
from dataclasses import asdict

from tests.core.ledger.session import Session
from unabridged.core.ledger.damage import Damage, damage_signals
from unabridged.core.ledger.fingerprint import Fingerprint, fingerprint


def test_damage_after_a_revision():
    session = Session()
    session.read("dropped.py")
    through = session.agent("Which database should the export use?")
    session.user("SQLite")
    since = session.read("kept.py")
    for path in ("kept.py", "new.py", "dropped.py", "dropped.py"):
        session.read(path)
    session.agent("One thing. Which database should the export use?")
    session.user("I already told you: SQLite")
    assert damage_signals(session.ledger, through, since) == [
        Damage("reread", 12, "dropped.py"),
        Damage("repeated_question", 15, "Which database should the export use?"),
        Damage("complaint", 16, "I already told you: SQLite"),
    ]


def test_damage_is_watched_for_fifteen_messages():
    session = Session()
    since = session.read("dropped.py")
    for _ in range(7):
        session.bash("ls")
    session.read("dropped.py")
    assert damage_signals(session.ledger, since, since) == []


def test_a_fingerprint_builds_on_the_stored_one():
    first = Session()
    for path in ("manage.py", "shop/views.py", "shop/gone.py", "web/app.js", "/etc/hosts"):
        first.read(path)
    stored = json.loads(json.dumps(asdict(fingerprint(first.ledger, None, True))))
    second = Session()
    second.edit("shop/urls.py")
    second.bash("rm shop/gone.py")
    assert fingerprint(second.ledger, Fingerprint(**stored), True) == Fingerprint(
        "python",
        "django",
        ("shop", "web"),
        ("shop/urls.py", "web/app.js", "shop/views.py", "manage.py"),
        2,
    )


def test_a_fingerprint_keeps_the_last_fifty_files():
    session = Session()
    for number in range(60):
        session.read(f"{number}.rs")
    found = fingerprint(session.ledger, Fingerprint(sessions=3), False)
    assert (found.files[0], len(found.files), found.sessions) == ("59.rs", 50, 3)
