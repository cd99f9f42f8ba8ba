"""One user's store, in a database that holds every user's."""

from contextlib import ExitStack

from unabridged.store.postgres.database import Database
from unabridged.store.postgres.search import PostgresSearch
from unabridged.store.postgres.server import Server
from unabridged.store.postgres.storage import migrate
from unabridged.store.postgres.upkeep import PostgresUpkeep
from unabridged.store.sql.between_turns import SqlBetweenTurns
from unabridged.store.sql.logs import SqlLogs
from unabridged.store.sql.outline import SqlOutline
from unabridged.store.sql.rules import SqlRules
from unabridged.store.sql.tokens import SqlTokens
from unabridged.store.sql.transfer import SqlTransfer

# How long one statement may take.
_TURN_SECONDS, _SEARCH_SECONDS, _UPKEEP_SECONDS = 4, 30, 3600


class PostgresStore(SqlLogs, SqlBetweenTurns):
    """It holds nothing but the user's name, so one is made whenever it is asked for."""

    is_shared, is_temporary, folder = True, False, None

    def __init__(self, server: Server, user: str = "") -> None:
        self._server, self._user, self.location = server, user, server.location
        self.database = quick = Database(server, user, _TURN_SECONDS, is_slow=False)
        slow, slowest = (Database(server, user, s) for s in (_SEARCH_SECONDS, _UPKEEP_SECONDS))
        self.rules, self.tokens = SqlRules(quick), SqlTokens(quick)
        self.search, self.outline = PostgresSearch(slow), SqlOutline(slow)
        self.transfer, self.upkeep = SqlTransfer(slowest), PostgresUpkeep(slowest)

    def of_user(self, user: str) -> "PostgresStore":
        return PostgresStore(self._server, user) if user else self

    def users(self) -> list[str]:
        tables = ("sessions", "rules", "models", "forgotten")
        owners = " UNION ".join(f"SELECT substr(owner, 2) FROM all_{name}" for name in tables)
        return sorted(name for (name,) in self.upkeep.database.rows(owners) if name)

    def close(self) -> None:
        if not self._user:
            self._server.close()


def open_postgres(url: str) -> PostgresStore:
    server = Server(url)
    with ExitStack() as on_failure:
        on_failure.callback(server.close)
        migrate(server)
        on_failure.pop_all()
    return PostgresStore(server)
