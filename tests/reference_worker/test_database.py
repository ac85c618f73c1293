import os
import signal
import socket
from dataclasses import replace
from typing import get_args

import psycopg
import pytest

from reference_worker import flows
from reference_worker.database import Database
from reference_worker.errors import StoreDown
from reference_worker.migrate import MIGRATIONS, apply_migrations
from reference_worker.orders import place_order
from reference_worker.saga.run import RunState
from reference_worker.saga.steps import perform_local


def test_migrations_are_recorded_and_applied_once(shop):
    files = sorted(path.stem for path in MIGRATIONS.glob("*.sql"))
    assert shop.value("select array_agg(name order by name) from migrations") == files
    assert apply_migrations(shop.settings.database_url) == []


def test_the_code_and_the_table_of_transitions_name_the_same_states(shop):
    states = shop.rows("select source from transitions union select target from transitions")
    assert {state for (state,) in states} == set(get_args(RunState))


@pytest.mark.parametrize(
    ("sql", "refusal"),
    [
        ("update runs set state = 'pending', owner = null", "may not go from running to pending"),
        ("update runs set state = 'succeeded', owner = null, due_at = null", "unconfirmed"),
        ("update runs set state = 'failed', owner = null, due_at = null", "not undone"),
        ("update runs set due_at = null", "never_forgotten"),
        ("update runs set version = 1", "keeps its definition"),
        ("update steps set reference = null", "success_has_reference"),
        ("update orders set quantity = 2", "new revision"),
    ],
)
def test_postgres_itself_refuses_a_wrong_write(shop, sql, refusal):
    shop.start_run()
    perform_local(shop.claim("w"), flows.RESERVE)
    with pytest.raises(psycopg.Error, match=refusal):
        shop.rows(sql)


def test_a_lost_connection_is_reported_once_and_then_replaced(shop):
    place_order(shop.database, 1, "widget", 1)
    shop.rows(
        "select pg_terminate_backend(pid, 30000) from pg_stat_activity"
        " where datname = current_database() and pid <> pg_backend_pid()"
    )
    with pytest.raises(StoreDown):
        place_order(shop.database, 2, "widget", 1)
    assert place_order(shop.database, 2, "widget", 1) == 1


def test_a_read_only_server_counts_as_down(shop, stores):
    stores[0].refuse_writes(True)
    with pytest.raises(StoreDown, match="read-only"):
        place_order(shop.database, 1, "widget", 1)


def test_a_statement_that_gets_no_answer_is_given_up(shop):
    with Database(shop.settings) as database:
        connection = database._connect()
        connection.patience = 0.2
        backend = connection.info.backend_pid
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(StoreDown, match="did not answer"):
                place_order(database, 1, "widget", 1)
        finally:
            os.kill(backend, signal.SIGCONT)


def test_a_server_that_refuses_connections_counts_as_down(settings):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{closed.getsockname()[1]}/app"
        with pytest.raises(StoreDown):
            place_order(Database(replace(settings, database_url=url)), 1, "widget", 1)
