"""Django's PostgreSQL backend, with a pipeline on each connection for scopes and prepared SQL.

What waits in the pipeline is sent before the ORM's next query, or together with the commit.
"""

import select
from collections.abc import Mapping
from typing import Any

import psycopg
from django.db import InternalError, OperationalError
from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus
from psycopg_pool.base import AttemptWithBackoff

from tenants.postgres.pipeline import Pipeline, Queued

# The pool would double its pause after each failure, and stay away for as long again as an outage.
AttemptWithBackoff.DELAY_BACKOFF = 1

_SET_SCOPE = "SELECT FROM set_config('turnkeep.tenant', %(scope)s, true)"

_reserved_pools: dict[str, Any] = {}


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        # libpq would otherwise try whatever server is on this machine's default socket.
        if self.settings_dict["NAME"] == "":
            raise OperationalError("DATABASE_URL is not set, and no embedded stack was found.")
        return super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        return self._borrow() if self.pool else super().get_new_connection(conn_params)

    def use_reserved_pool(self) -> None:
        """For a thread that must not queue behind the process's ordinary work."""
        self._connection_pools = _reserved_pools

    def borrowers(self) -> int:
        """How many of this process's threads hold a pooled connection or wait for one."""
        stats = self.pool.get_stats()
        return int(stats["pool_size"] - stats["pool_available"] + stats["requests_waiting"])

    def set_scope(self, scope: str, *, begin: bool = False) -> None:
        """Set what row-level security reads, until the transaction ends."""
        pipeline = _pipeline(self.connection)
        if begin:
            pipeline.execute("BEGIN")
        pipeline.execute(_SET_SCOPE, {"scope": scope})

    def queue(self, sql: str, params: Mapping[str, object]) -> Queued:
        return self._queue_on(_pipeline(self.connection), sql, params)

    def send_queued(self) -> None:
        with self.wrap_database_errors:
            _pipeline(self.connection).send()

    def run_alone(self, scope: str, sql: str, params: Mapping[str, object]) -> list[Any]:
        """A whole transaction in one round trip, without the bookkeeping of `atomic`."""
        with self.wrap_database_errors:
            pipeline = _pipeline(connection := self._borrow())
            try:
                pipeline.execute(_SET_SCOPE, {"scope": scope})
                queued = self._queue_on(pipeline, sql, params)
                pipeline.send()
            finally:
                pipeline.waiting.clear()
                self.pool.putconn(connection)
        return queued.rows

    def create_cursor(self, name: str | None = None) -> Any:
        _pipeline(self.connection).send()
        return super().create_cursor(name)

    def _commit(self) -> None:
        if self.connection is None:
            return
        with self.wrap_database_errors:
            # Postgres would roll back without a word.
            if self.connection.pgconn.transaction_status == TransactionStatus.INERROR:
                raise InternalError("The transaction cannot commit: a statement in it failed.")
            if (pipeline := _pipeline(self.connection)).waiting:
                pipeline.execute("COMMIT")
                pipeline.send()
            else:
                self.connection.commit()

    def _rollback(self) -> None:
        self._drop_queued()
        super()._rollback()  # type: ignore[misc]

    def _savepoint_rollback(self, sid: str) -> None:
        self._drop_queued()  # Making the savepoint sent all that came before it.
        super()._savepoint_rollback(sid)  # type: ignore[misc]

    def _close(self) -> None:
        self._drop_queued()
        super()._close()  # type: ignore[misc]

    def _drop_queued(self) -> None:
        if self.connection is not None:
            _pipeline(self.connection).waiting.clear()

    def _queue_on(self, pipeline: Pipeline, sql: str, params: Mapping[str, object]) -> Queued:
        wrapped: Any = self.make_cursor(pipeline)  # type: ignore[arg-type]
        queued: Queued = wrapped.execute(sql, params)
        return queued

    def _borrow(self) -> psycopg.Connection[Any]:
        """With a health check that sends nothing, and no backing off between dead connections."""
        pool = self.pool
        if pool.closed:
            pool.open()
        connection: psycopg.Connection[Any]
        while _hung_up(connection := pool.getconn()):
            connection.close()
            pool.putconn(connection)
        return connection


def _pipeline(connection: psycopg.Connection[Any]) -> Pipeline:
    attached: dict[str, Pipeline] = vars(connection)
    return attached.get("turnkeep") or attached.setdefault("turnkeep", Pipeline(connection))


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """A server has nothing to say to an idle connection but goodbye."""
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    return bool(waiting.poll(0))
