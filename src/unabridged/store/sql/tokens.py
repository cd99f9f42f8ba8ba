"""The tokens of a gateway's users."""

from unabridged.store.records import Token
from unabridged.store.sql.database import Database, Whole


class SqlTokens:
    def __init__(self, database: Database) -> None:
        self.database = database

    def all(self) -> list[Token]:
        found = self.database.rows("SELECT name, hash, created FROM tokens ORDER BY name")
        return [Token(*row) for row in found]

    def add(self, token: Token) -> bool:
        ending = "ON CONFLICT DO NOTHING RETURNING 1"
        return bool(self.database.insert("tokens", "name, hash, created", [token], ending))

    def revoke(self, user: str) -> bool:
        return bool(
            self.database.rows("DELETE FROM tokens WHERE name = ? RETURNING 1", Whole(user))
        )
