"""Django's PostgreSQL backend, with two round trips fewer in every scope."""

import select
from typing import Any

import psycopg
from django.db import OperationalError
from django.db.backends.postgresql import base
from psycopg import pq
from psycopg.rows import namedtuple_row
from psycopg_pool.base import AttemptWithBackoff

# The pool would double its pause after each failure, and stay away for as long again as an outage.
AttemptWithBackoff.DELAY_BACKOFF = 1

_reserved_pools: dict[str, Any] = {}


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        # libpq would otherwise try whatever server is on this machine's default socket.
        if self.settings_dict["NAME"] == "":
            raise OperationalError("DATABASE_URL is not set, and no embedded stack was found.")
        return super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """A health check that sends nothing, and does not back off between dead connections."""
        while _hung_up(connection := super().get_new_connection(conn_params)) and self.pool:
            connection.close()
            self.pool.putconn(connection)
        return connection

    def use_reserved_pool(self) -> None:
        """For a thread that must not queue behind the process's ordinary work."""
        self._connection_pools = _reserved_pools

    def set_scope(self, scope: str) -> None:
        """Set what row-level security reads, beginning the transaction in the same message."""
        wire = self.connection.pgconn
        begin = "BEGIN; " if wire.transaction_status == pq.TransactionStatus.IDLE else ""
        with self.wrap_database_errors:
            literal = pq.Escaping(wire).escape_literal(scope.encode()).decode()
            result = wire.exec_(f"{begin}SET LOCAL turnkeep.tenant = {literal}".encode())
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise psycopg.OperationalError(result.get_error_message())

    def run_prepared(self, sql: str, params: dict[str, Any]) -> list[Any]:
        # A cursor that runs the same text again keeps its parsed query and its adapters.
        cursors = vars(self.connection).setdefault("prepared_cursors", {})
        if (cursor := cursors.get(sql)) is None:
            cursor = cursors[sql] = psycopg.Cursor(self.connection, row_factory=namedtuple_row)
            cursor.format = pq.Format.BINARY
        # Django's wrapper translates errors and lets tests count these statements too.
        wrap = self.make_debug_cursor if self.queries_logged else self.make_cursor
        wrap(cursor).execute(sql, params)
        rows = cursor.fetchall() if cursor.rownumber is not None else []
        cursor.pgresult.clear()
        return rows


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """A server has nothing to say to an idle connection but goodbye."""
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    return bool(waiting.poll(0))
