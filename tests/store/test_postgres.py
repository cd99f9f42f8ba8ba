"""What only a shared server must do: writers at once, outages, and keeping secrets."""

import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from tests.store.test_contract import LONG, commit, content_of, conversation, found_by, saying
from tests.support.postgres import PASSWORD
from unabridged.core.editing.annotations import Annotation
from unabridged.core.model.rules import Rule
from unabridged.store import Conflict, StoreError, open_store, storage_at
from unabridged.store.log import Changes
from unabridged.store.postgres import connection, server, store
from unabridged.store.postgres.schema import MIGRATIONS
from unabridged.store.postgres.storage import migrate
from unabridged.store.records import BodyRow, MessageRow, Session
from unabridged.store.search import Filter, IndexEntry

pytestmark = pytest.mark.postgres


@pytest.fixture
def replicas(postgres_url):
    with closing(open_store(postgres_url)) as one, closing(open_store(postgres_url)) as two:
        yield one, two


@pytest.fixture
def as_admin(postgres_server, postgres_url):
    return lambda sql: postgres_server.sql(sql, postgres_url.rpartition("/")[2])


def at_once(work, count):
    barrier = threading.Barrier(count)

    def start(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


def eventually(call):
    for _ in range(600):
        with suppress(StoreError):
            return call()
        time.sleep(0.05)
    return call()


def failure_of(call):
    with pytest.raises(StoreError) as raised:
        call()
    return raised.value


class Relay:
    """Stands between a store and the test's server, and can lose what the server answers."""

    def __init__(self, url):
        self.is_silent = False
        self.silent_after = b"never said"
        self._sockets = [listener := socket.create_server(("127.0.0.1", 0))]
        port = urlsplit(url).port
        self.url = url.replace(f":{port}/", f":{listener.getsockname()[1]}/") + "?sslmode=disable"
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def _accept(self, listener, port):
        with suppress(OSError):
            while client := listener.accept()[0]:
                upstream = socket.create_connection(("127.0.0.1", port))
                self._sockets += [client, upstream]
                for ends in ((client, upstream, False), (upstream, client, True)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, target, is_answer):
        with suppress(OSError):
            while data := source.recv(65536):
                self.is_silent |= not is_answer and self.silent_after in data
                if not (is_answer and self.is_silent):
                    target.sendall(data)

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def test_replicas_can_make_the_store_at_once(postgres_url):
    storage = storage_at(postgres_url)
    with closing(open_store(postgres_url, create=False)) as stand_in:
        assert (storage.exists(), stand_in.is_temporary) == (False, True)
    at_once(lambda _: open_store(postgres_url).close(), 4)
    assert (storage.format(), storage.size() > 0) == (len(MIGRATIONS), True)


def test_a_failed_migration_changes_nothing_and_a_newer_format_is_refused(replicas, postgres_url):
    later = (*MIGRATIONS, "CREATE TABLE later ()")
    with closing(server.Server(postgres_url)) as connections:
        failure_of(lambda: migrate(connections, (*later, "NOT SQL")))
        assert storage_at(postgres_url).format() == len(MIGRATIONS)
        migrate(connections, later)
    assert "upgrade unabridged" in str(failure_of(lambda: open_store(postgres_url)))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (PASSWORD, "wrong"),
        (f":{PASSWORD}", ""),
        ("gateway:", "nobody:"),
        ("/store", "/absent"),
        ("=prefer", "=require"),
        ("=prefer", "=misspelt"),
    ],
)
def test_a_refusal_that_waiting_will_not_cure_is_no_outage(postgres_url, right, wrong):
    url = f"{postgres_url}?sslmode=prefer&connect_timeout=9&options=-c%20search_path%3Dother"
    assert not storage_at(url).exists()
    assert failure_of(lambda: open_store(url.replace(right, wrong))).cause == "cannot open"


def test_a_role_that_can_make_no_schema_is_told_the_cure(postgres_url, as_admin):
    as_admin(f"ALTER DATABASE {postgres_url.rpartition('/')[2]} OWNER TO admin")
    assert "a schema named unabridged" in str(failure_of(lambda: open_store(postgres_url)))
    as_admin("CREATE SCHEMA unabridged AUTHORIZATION gateway")
    with closing(open_store(postgres_url)) as opened:
        assert conversation(opened, "task").newest == 1


def test_users_stay_apart_for_a_superuser_too(replicas, postgres_server, postgres_url, as_admin):
    conversation(replicas[0].of_user("ann"), "tulips")
    database = postgres_url.rpartition("/")[2]
    url = f"postgresql:///{database}?user=admin&host={postgres_server.folder}"
    with closing(open_store(f"{url}&port={postgres_server.port}")) as admins:
        assert [len(admins.of_user(name).sessions()) for name in ("ann", "bob", "")] == [1, 0, 0]
    assert as_admin("SELECT * FROM unabridged.sessions") == []


def test_one_users_text_does_not_move_anothers_scores(replicas):
    ann, bob = replicas[0].of_user("ann"), replicas[0].of_user("bob")
    conversation(ann, "red tulips", "roses", "hats")
    found_by(ann, "red")
    before = ann.search.passages(Filter(["s"]), [["red"]], 5)
    conversation(bob, "red tulips", "red", "red red")
    found_by(bob, "red")
    assert ann.search.passages(Filter(["s"]), [["red"]], 5) == before != []


def test_scores_forget_what_is_erased(replicas):
    ann, bob = replicas[0].of_user("ann"), replicas[0].of_user("bob")
    for each in (ann, bob):
        conversation(each, "red tulips", "roses", "hats")
        found_by(each, "red")
    conversation(bob, "red and many more words", "blue", name="gone")
    for batch in bob.search.unindexed(["gone"], 9999):
        bob.search.add({body: [IndexEntry(0, 3, 1, 100, "red and more")] for body in batch})
    assert bob.search.count_passages(None, [["red"]], 9) == (5, [3])
    bob.upkeep.erase(["gone"])
    bob.upkeep.scrub()
    anns, bobs = (each.search.passages(Filter(["s"]), [["red"]], 5) for each in (ann, bob))
    assert anns == bobs != []


def test_a_turn_reads_no_more_when_its_user_has_other_sessions(replicas, as_admin):
    """Also after the same connection has served a user who has little."""
    small, large = replicas[0].of_user("small"), replicas[0].of_user("large")
    for each in (small, large):
        conversation(each, "red tulips", "roses", "hats")
        found_by(each, "red")
    changes = Changes(Session("long", tip=1000))
    for n in range(1, 1001):
        changes.messages.append(MessageRow(n, n - 1, "user", f"{n}", "", False, False, n))
        changes.bodies[BodyRow(n, 1, f"{n}", 5, 0, 0)] = content_of(f"{n}")
    large.commit(0, changes)
    for batch in large.search.unindexed(["long"], 10**6):
        large.search.add({body: [IndexEntry(0, 1, 1, 100, "other")] for body in batch})
    as_admin("ANALYZE")

    def rows_read(user):
        read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class WHERE "
        read += "relnamespace = 'unabridged'::regnamespace"
        search, database = user.search, user.search.database
        with database.transaction():
            before = database.value(read)
            assert not list(search.unindexed(["s"], 99))
            assert search.count_passages(["s"], [["red"]], 9) == (3, [1])
            assert search.count_passages(None, [["red"]], 9)[1] == [1]
            assert len(search.passages(Filter(["s"]), [["red"]], 5)) == 1
            assert len(list(search.newest_first(Filter(["s"])))) == 3
            return database.value(read) - before

    assert max(map(rows_read, [large, *[small] * 12, large])) < 200


def test_writers_at_once_lose_nothing_and_readers_see_whole_commits(replicas):
    conversation(replicas[0], "task")

    def write(number):
        store, log = replicas[number % 2], None
        for step in range(5):
            while True:
                log = store.log("s", log)
                assert (
                    log.session.tip == len(log.messages) == len(log.bodies) == len(log.identities)
                )
                with suppress(Conflict):
                    store.commit(log.session.version, saying(log, f"{number}-{step}"))
                    break
        store.set_setting("s", f"name-{number}", "set")
        store.rules.add(Rule("/a", "tabs", number))
        return store.annotate("s", Annotation(0, "pin", "user", 1)).number

    assert sorted(at_once(write, 6)) == [1, 2, 3, 4, 5, 6]
    log = replicas[0].log("s")
    assert (log.newest, len(log.session.settings)) == (31, 6)
    assert [each.created for each in replicas[0].rules.of("/a")] == [5]


def test_one_replica_gets_a_lease_and_indexers_at_once_add_each_passage_once(replicas):
    conversation(replicas[0], "red tulips", "red roses", "red hats")
    assert sum(at_once(lambda n: replicas[n % 2].lease("s", "heal", 9, unless_after=0), 4)) == 1
    assert at_once(lambda n: found_by(replicas[n % 2], "red"), 4) == [{1, 2, 3}] * 4
    assert replicas[0].search.count_passages(None, [["red"]], 99) == (3, [3])


def test_shared_text_outlives_others_erasures_and_goes_with_the_last(replicas, as_admin):
    def come_and_go(number):
        store, name = replicas[number % 2], f"s{number}"
        for _ in range(15):
            conversation(store, "shared", name=name)
            assert store.content(name, 1, 1).text == "shared"
            store.upkeep.erase([name])

    at_once(come_and_go, 4)
    assert as_admin("SELECT * FROM unabridged.all_contents") == []


def test_a_deadlock_is_a_conflict(replicas, as_admin):
    one, two = replicas
    log = conversation(one, "task")
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as pool, two.database.transaction():
        two.database.rows("SELECT 1 FROM contents FOR UPDATE")
        committing = pool.submit(commit, one, replace(saying(log, "task"), identities={}))
        while not as_admin(waiting):
            time.sleep(0.01)
        two.database.rows("SELECT 1 FROM sessions FOR UPDATE")
    assert isinstance(committing.exception(), Conflict)


def test_a_session_begun_again_on_a_slow_clock_is_read_afresh(replicas, monkeypatch):
    one, two = replicas
    seen = conversation(one, "task", "answer")
    monkeypatch.setattr(time, "time_ns", lambda: 1)
    two.upkeep.erase(["s"])
    fresh = conversation(two, "another", "reply", "more")
    assert fresh.session.version > seen.session.version
    assert one.log("s", seen) == fresh


def test_connections_are_bounded(replicas, as_admin):
    users = [replicas[0].of_user(f"user {number}") for number in range(30)]
    at_once(lambda number: users[number].database.rows("SELECT 1 FROM pg_sleep(0.1)"), 30)
    ((count,),) = as_admin("SELECT count(*) FROM pg_stat_activity WHERE usename = 'gateway'")
    assert 2 < count <= server.MOST_CONNECTIONS + 2


def test_slow_searches_leave_connections_for_other_users_and_for_turns(replicas, as_admin):
    one, two = replicas
    ann, bob, cat = map(one.of_user, ("ann", "bob", "cat"))
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(20) as pool, two.database.transaction():
        two.database.rows("SELECT pg_advisory_xact_lock(1)::text")

        def search_slowly(user, until):
            for _ in range(10):
                pool.submit(user.search.database.rows, "SELECT pg_advisory_xact_lock(1)::text")
            while len(as_admin(waiting)) < until:
                time.sleep(0.01)

        search_slowly(ann, until=4)
        conversation(cat, "tulips")
        assert found_by(cat, "tulips") == {1}
        search_slowly(bob, until=7)
        assert (conversation(ann, "task").newest, one.tokens.all()) == (1, [])
        assert len(as_admin(waiting)) == 7


def test_a_search_is_given_up_once_the_server_is_known_to_be_silent(postgres_url, monkeypatch):
    monkeypatch.setattr(store, "_TURN_SECONDS", 0.5)
    monkeypatch.setattr(store, "_SEARCH_SECONDS", 3600)
    with (
        ThreadPoolExecutor(1) as pool,
        closing(Relay(postgres_url)) as relay,
        closing(open_store(relay.url)) as relayed,
    ):
        with relayed.database.transaction():
            relayed.search.handovers([])  # Opens a second connection.
        monkeypatch.setattr(connection, "_SHORT_PATIENCE", 0.5)
        relay.silent_after = b"searched"
        search = pool.submit(relayed.search.handovers, ["searched"])
        while not relay.is_silent:
            time.sleep(0.01)
        assert failure_of(relayed.tokens.all).cause == "unreachable"
        assert search.exception(timeout=60).cause == "unreachable"


def test_a_connection_that_cannot_write_is_replaced(postgres_url, as_admin):
    open_store(postgres_url).close()
    alter = f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET default_transaction_read_only ="
    as_admin(f"{alter} on")
    with closing(open_store(postgres_url)) as opened:
        as_admin(f"BEGIN READ WRITE; {alter} off; COMMIT")
        assert failure_of(lambda: conversation(opened, "task")).cause == "read-only"
        assert conversation(opened, "task").newest == 1


def test_a_failure_at_the_very_end_of_a_batch_is_a_store_error(replicas):
    database = replicas[0].database
    database.rows("CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    failure = failure_of(lambda: database.rows("INSERT INTO late VALUES (1), (1)"))
    assert failure.code == "UniqueViolation"


def test_a_server_at_its_limit_of_connections_is_used_with_those_there_are(replicas, as_admin):
    ((name,),) = as_admin("SELECT current_database()")
    as_admin(f"ALTER DATABASE {name} CONNECTION LIMIT 1")
    sql = "SELECT 1 FROM pg_sleep(0.02)"
    found = at_once(lambda _: [replicas[0].database.value(sql) for _ in range(5)], 4)
    assert found == [[1] * 5] * 4


def test_a_stopped_server_is_unreachable_until_it_is_back(replicas, postgres_server):
    used, idle = replicas
    log = conversation(used, "task")
    at_once(lambda _: idle.database.rows("SELECT 1 FROM pg_sleep(0.1)"), 3)
    postgres_server.stop("immediate")
    assert {failure_of(lambda: used.log("s")).cause for _ in range(3)} == {"unreachable"}
    postgres_server.start()
    assert eventually(lambda: used.log("s")) == idle.log("s") == log


def test_a_commit_whose_answer_is_lost_is_stored_once_and_nobody_waits_again(
    postgres_url, monkeypatch
):
    monkeypatch.setattr(store, "_TURN_SECONDS", 1)
    with closing(Relay(postgres_url)) as relay, closing(open_store(relay.url)) as relayed:
        log = conversation(relayed, "task")
        relay.silent_after = b"the lost answer"
        lost = failure_of(lambda: commit(relayed, saying(log, "the lost answer")))
        assert lost.cause == "unreachable"
        with monkeypatch.context() as patch:
            patch.setattr(server.ConnectionPool, "getconn", None)
            assert failure_of(lambda: relayed.version("s")).cause == "unreachable"
        relay.silent_after, relay.is_silent = b"never said", False
        assert eventually(lambda: relayed.log("s", log)).newest == 2
        with pytest.raises(Conflict):
            commit(relayed, saying(log, "the lost answer"))


def test_a_locked_session_does_not_pass_for_an_outage(replicas, monkeypatch):
    monkeypatch.setattr(store, "_TURN_SECONDS", 0.5)
    one, two = replicas[0].of_user("ann"), replicas[1].of_user("ann")
    log = conversation(one, "task")
    with two.database.transaction():
        two.database.rows("SELECT 1 FROM sessions FOR UPDATE")
        assert failure_of(lambda: commit(one, saying(log, "more"))).cause == "locked"
        assert one.log("s") == log


@pytest.mark.parametrize(
    "form",
    [
        "gateway:hunter2@{place}/absent",
        "gateway:%68unter2@{place}/absent",
        "gateway@{place}/absent?password=hunter2",
        "gateway:hunter2%zz@{place}/absent",
        "gateway:a@hunter2@{place}/absent",
        "gateway:1/hunter2@{place}/absent",
        "{place}?password=hunter2@hunter2",
        "{place}/absent?password=a&hunter2",
        "127.0.0.1:hunter2",
        "gateway:hunter2@[{place}",
        "gateway:hunter2\udcff@{place}/absent",
    ],
)
def test_no_error_or_log_holds_the_password(postgres_server, caplog, form):
    caplog.set_level("DEBUG")
    url = "postgresql://" + form.format(place=f"127.0.0.1:{postgres_server.port}")
    error = failure_of(lambda: open_store(url))
    assert "unter2" not in "".join(traceback.format_exception(error)) + repr(error) + caplog.text


def test_no_error_holds_stored_text(replicas, caplog):
    one = replicas[0]
    secret = "mari" + "gold"
    changes = saying(log := conversation(one, secret), secret)
    errors = [
        failure_of(lambda: one.commit(log.session.version, changes)),
        failure_of(lambda: one.database.rows("SELECT CAST(key AS INT) FROM messages")),
    ]
    told = "".join(line for each in errors for line in traceback.format_exception(each))
    assert secret not in told + caplog.text
    assert PASSWORD not in told + one.location + repr(vars(one))


def test_what_is_erased_and_scrubbed_is_in_no_table_and_no_statistics(replicas, as_admin, home):
    one = replicas[0]
    for name in ("s", LONG):
        conversation(one, "marigold", "nasturtium", name=name)
        one.rules.add(Rule(LONG, f"marigold {name}", 1, name, 1))
    found_by(one, "marigold")
    as_admin("ANALYZE")
    one.upkeep.erase(["s", LONG])
    one.upkeep.scrub()
    tables = as_admin("SELECT tablename FROM pg_tables WHERE tablename LIKE 'all%'")
    assert [name for (name,) in tables if as_admin(f"TABLE unabridged.{name}")] == ["all_counters"]
    one.upkeep.erase_all()
    assert as_admin("TABLE unabridged.all_counters") == []
    sampled = as_admin("SELECT attname FROM pg_stats WHERE schemaname = 'unabridged'")
    assert not {"text", "wire", "words", "last_turn"} & {name for (name,) in sampled}
    assert "pg_dump" in str(failure_of(lambda: one.upkeep.back_up(home / "copy")))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg_pool", None)
    assert "unabridged[gateway]" in str(failure_of(lambda: open_store("postgresql://127.0.0.1:1")))
