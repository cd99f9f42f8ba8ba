from tests.core.ledger.session import Session
from unabridged.core.ledger.damage import Damage, damage_signals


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
