"""The format, one numbered step at a time. A released step never changes: add another."""

import json

from unabridged.store.sql.completing import title_from
from unabridged.store.sql.packing import content_name, unpacked

FORMAT_1 = """
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    host TEXT NOT NULL,
    -- The host's working folder, and the proxy's.
    project TEXT NOT NULL,
    started_in TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    -- Rises with every write, so that each process can tell when its cache is stale.
    version INTEGER NOT NULL,
    -- The newest message of the live branch.
    tip INTEGER NOT NULL,
    -- The last message that a handoff brought from another session.
    inherited INTEGER NOT NULL,
    settings TEXT NOT NULL,
    last_turn TEXT NOT NULL
);
CREATE INDEX sessions_by_time ON sessions (updated);

CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    -- 0 at a root. The first message of an epoch has the last of the one before as its parent.
    parent INTEGER NOT NULL,
    role TEXT NOT NULL,
    -- The message's own share of its identity; empty for an aside.
    key TEXT NOT NULL,
    -- The tools that it calls or answers, between spaces.
    tools TEXT NOT NULL,
    recalled INTEGER NOT NULL,
    provisional INTEGER NOT NULL,
    created REAL NOT NULL,
    PRIMARY KEY (session, number)
) WITHOUT ROWID;
CREATE INDEX messages_by_key ON messages (key);

-- A message that the host keeps through its own compaction has one identity in each epoch.
CREATE TABLE identities (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    identity TEXT NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (session, identity)
) WITHOUT ROWID;
CREATE INDEX identities_by_identity ON identities (identity);

CREATE TABLE bodies (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message INTEGER NOT NULL,
    variant INTEGER NOT NULL,
    digest TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    bound_tokens INTEGER NOT NULL,
    made_under INTEGER NOT NULL,
    protocol TEXT NOT NULL,
    -- What search reads. It can be rebuilt from `wire`, the message's items as they were sent.
    text TEXT NOT NULL,
    wire BLOB NOT NULL,
    UNIQUE (session, message, variant)
);
CREATE VIRTUAL TABLE search USING fts5 (text, content = bodies, content_rowid = id);
CREATE TRIGGER index_body AFTER INSERT ON bodies BEGIN
    INSERT INTO search (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER unindex_body AFTER DELETE ON bodies BEGIN
    INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
END;

CREATE TABLE patches (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message INTEGER NOT NULL,
    binds TEXT NOT NULL,
    patch TEXT NOT NULL,
    PRIMARY KEY (session, message, binds)
);

CREATE TABLE revisions (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    tip TEXT NOT NULL,
    revision TEXT NOT NULL,
    created REAL NOT NULL,
    PRIMARY KEY (session, number)
);

CREATE TABLE summaries (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    last INTEGER NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (session, number)
);

CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    proposal TEXT NOT NULL
);

-- Work that only one process may do on a session at a time.
CREATE TABLE leases (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    work TEXT NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (session, work)
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_kind ON events (session, kind);

CREATE TABLE projects (
    folder TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    expires REAL NOT NULL
);

-- What is known of a model at an upstream: its window, the size of its tokens.
CREATE TABLE models (
    upstream TEXT NOT NULL,
    model TEXT NOT NULL,
    fact TEXT NOT NULL,
    value REAL NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (upstream, model, fact)
);
"""

FORMAT_2 = """
CREATE TABLE annotations (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    -- It holds on the branches that have this message.
    anchor INTEGER NOT NULL,
    annotation TEXT NOT NULL,
    PRIMARY KEY (session, number)
);
"""

# What rows from before format 3 lack. `sql/completing.py` does the same for an import.
_COMPLETE_ROWS = (
    """
UPDATE messages SET relayed = 1 WHERE role = 'assistant' AND (session, parent) IN (
    SELECT session, iif(key = '', parent, number) FROM events JOIN messages USING (session)
    WHERE kind = 'request' AND json_valid(detail)
        AND number = json_extract(detail, '$.message')
        AND json_extract(detail, '$.mode') IS NOT 'imported'
);
""",
    """
UPDATE revisions SET revision = json_set(revision, '$.kind',
    CASE json_extract(revision, '$.reason')
        WHEN 'edit' THEN 'edit' WHEN 'undo' THEN 'undo' WHEN 'reset' THEN 'reset'
        WHEN 'withheld' THEN 'withhold' WHEN 'switched off' THEN 'switch off'
        WHEN 'new system section' THEN 'system section' ELSE 'cut' END
) WHERE json_valid(revision) AND json_type(revision, '$.kind') IS NULL;
""",
    """
UPDATE events SET detail = json_insert(detail, '$.human_turn', json(iif((
    SELECT role = 'user' FROM messages m
    WHERE m.session = events.session AND number = json_extract(detail, '$.message')
), 'true', 'false')), '$.mode', '')
WHERE kind = 'request' AND json_valid(detail)
    AND (json_type(detail, '$.human_turn') IS NULL OR json_type(detail, '$.mode') IS NULL);
""",
    """
UPDATE events SET detail = json_insert(detail,
    '$.cache_read', 0, '$.cache_write', 0, '$.fallback', json('false'),
    '$.error', iif(json_extract(detail, '$.failed'), 'failed', '')
) WHERE kind = 'model_call' AND json_valid(detail)
    AND json_type(detail, '$.error') IS NULL;
""",
    """
UPDATE sessions SET last_turn = json_set(last_turn, '$.title', json(coalesce((
    SELECT title_of(CAST(text AS BLOB)) FROM messages m
    CROSS JOIN bodies b ON b.session = m.session AND message = number
    CROSS JOIN contents c ON c.id = b.content
    WHERE m.session = sessions.id AND role = 'user'
        AND title_of(CAST(text AS BLOB)) != json_quote('')
    ORDER BY number LIMIT 1
), json_quote(''))))
WHERE id IN (SELECT session FROM messages)
    AND json_valid(last_turn) AND json_type(last_turn, '$.title') IS NULL;
""",
)
_COMPLETE_ALL = "".join(_COMPLETE_ROWS)
_NAME_OF_OLD = "name_of(old.protocol, CAST(old.text AS BLOB), CAST(old.wire AS BLOB))"

FORMAT_3 = f"""
-- A commit does not touch the search index. `index.py` replaces its tables when they are needed.
DROP TRIGGER index_body;
DROP TRIGGER unindex_body;

ALTER TABLE bodies RENAME TO old_bodies;
CREATE TABLE contents (
    id INTEGER PRIMARY KEY,
    -- A hash of the other three.
    name TEXT NOT NULL UNIQUE,
    protocol TEXT NOT NULL,
    -- What search reads. It can be rebuilt from `wire`, the message's items as they were sent.
    text TEXT NOT NULL,
    wire BLOB NOT NULL
);
CREATE TABLE bodies (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message INTEGER NOT NULL,
    variant INTEGER NOT NULL,
    digest TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    bound_tokens INTEGER NOT NULL,
    made_under INTEGER NOT NULL,
    content INTEGER NOT NULL REFERENCES contents,
    PRIMARY KEY (session, message, variant)
) WITHOUT ROWID;
CREATE INDEX bodies_by_content ON bodies (content);
CREATE TRIGGER release_content AFTER DELETE ON bodies BEGIN
    DELETE FROM contents
    WHERE id = old.content AND NOT EXISTS (SELECT 1 FROM bodies WHERE content = old.content);
END;
-- Row by row, so that the new tables take the pages that the old one frees.
CREATE TRIGGER move_body AFTER DELETE ON old_bodies BEGIN
    INSERT INTO contents (name, protocol, text, wire)
    VALUES ({_NAME_OF_OLD}, old.protocol, old.text, old.wire) ON CONFLICT DO NOTHING;
    INSERT INTO bodies SELECT old.session, old.message, old.variant, old.digest, old.tokens,
        old.bound_tokens, old.made_under, id
    FROM contents WHERE name = {_NAME_OF_OLD};
END;
DELETE FROM old_bodies WHERE session IN (SELECT id FROM sessions);
DROP TABLE old_bodies;

-- The version at which rows last went or were replaced. A reader with an older one starts afresh.
ALTER TABLE sessions ADD COLUMN rewritten INTEGER NOT NULL DEFAULT 0;

-- Whether it is a reply that the provider gave through us, which only its caller can know.
ALTER TABLE messages ADD COLUMN relayed INTEGER NOT NULL DEFAULT 0;

-- The version at which it last changed, or gained a body, an identity or a patch.
ALTER TABLE messages ADD COLUMN touched INTEGER NOT NULL DEFAULT 0;
CREATE INDEX messages_by_version ON messages (session, touched);

-- A hash of the id of each session that was forgotten, so that no import brings it back unasked.
CREATE TABLE forgotten (hash TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE tokens (name TEXT PRIMARY KEY, hash TEXT NOT NULL, created REAL NOT NULL);

DROP TABLE projects;
CREATE TABLE rules (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    words TEXT NOT NULL,
    created REAL NOT NULL,
    -- Where it was said, or '' and 0. The session may have been retired since.
    session TEXT NOT NULL,
    message INTEGER NOT NULL,
    UNIQUE (project, words)
);
{_COMPLETE_ALL}
-- Who called is not known, so a request joins such a session only by a relayed reply.
UPDATE sessions SET last_turn = json_set(last_turn, '$.caller', 'unknown')
WHERE json_valid(last_turn) AND id IN (SELECT session FROM events WHERE kind = 'request');
"""

MIGRATIONS = (FORMAT_1, FORMAT_2, FORMAT_3)


def name_of(protocol: str, text: bytes | None, wire: bytes | None) -> str:
    return content_name(protocol, text or b"", unpacked(wire or b""))


def title_of(text: bytes) -> str:
    """For the statements above, as JSON."""
    return json.dumps(title_from(text))
