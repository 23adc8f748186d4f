"""Prepared statements that wait on their connection, and go to Postgres in one round trip.

psycopg's own pipeline makes a cursor for each statement, which costs more than a short one takes
to run. This uses the layer beneath it: libpq, and psycopg's conversion of values.
"""

import re
import select
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Buffer, PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

_PLACEHOLDER = re.compile(r"%\((\w+)\)([sb])|%%")
# libpq starts to send once it holds 8 kB.
_LEAVES_WHOLE_BYTES = 8_000
# Where Postgres finds that a migration changed a statement's columns, or that it was deallocated.
_OUTDATED = ("RevalidateCachedQuery", "FetchPreparedStatement")


@dataclass(frozen=True, eq=False)
class _Query:
    sql: bytes
    names: tuple[str, ...]
    formats: tuple[PyFormat, ...]


@cache
def _numbered(text: str) -> _Query:
    """`%(name)s` as `$1`. With `b` for `s`, the value goes in binary."""
    formats: dict[str, PyFormat] = {}

    def number(found: re.Match[str]) -> str:
        if found[1] is None:
            return "%"
        formats.setdefault(found[1], PyFormat(found[2]))
        return f"${list(formats).index(found[1]) + 1}"

    return _Query(_PLACEHOLDER.sub(number, text).encode(), (*formats,), (*formats.values(),))


@dataclass(slots=True)
class Queued:
    query: _Query
    values: list[Buffer | None]
    types: tuple[int, ...]
    formats: list[Format]
    rows: list[Any] = field(init=False)
    """Named tuples. Unset until it has been sent."""


class _Step(NamedTuple):
    """The preparing of a statement, or its run. Each has one result."""

    queued: Queued
    name: bytes
    prepares: bool

    @property
    def size(self) -> int:
        """Its bytes on the wire, or a few more."""
        text = len(self.queued.query.sql) if self.prepares else 0
        return 64 + text + sum(8 + len(value or b"") for value in self.queued.values)

    def put_on(self, wire: PGconn) -> None:
        queued = self.queued
        if self.prepares:
            wire.send_prepare(self.name, queued.query.sql, queued.types)
        else:
            wire.send_query_prepared(self.name, queued.values, queued.formats, Format.BINARY)


class Pipeline:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._converter: Any = Transformer(connection)
        self._names: dict[tuple[_Query, tuple[int, ...]], bytes] = {}
        self._prepared = 0
        self.waiting: list[Queued] = []

    def execute(self, sql: str, params: Mapping[str, object] | None = None) -> Queued:
        """Only queues it. The name is a cursor's, so that Django's instruments can wrap it."""
        query, converter = _numbered(sql), self._converter
        given = [params[name] for name in query.names] if params else []
        values = converter.dump_sequence(given, query.formats)
        self.waiting.append(queued := Queued(query, values, converter.types, converter.formats))
        return queued

    def send(self) -> None:
        """Unless a transaction is open or they begin one, the statements make up one themselves."""
        batch, self.waiting = self.waiting, []
        if not batch:
            return
        try:
            error = self._exchange(batch)
        except BaseException:
            self._connection.close()  # It is in the middle of a message.
            raise
        if error and error.diag.source_function in _OUTDATED:
            self._connection.close()  # Or the statement would fail for as long as it lives.
            raise psycopg.OperationalError(f"a prepared statement is out of date: {error}")
        if error:
            raise error

    def _exchange(self, batch: list[Queued]) -> psycopg.Error | None:
        steps = self._steps(batch)
        is_open = self._connection.pgconn.transaction_status != TransactionStatus.IDLE
        in_transaction = is_open or batch[0].query.sql == b"BEGIN"
        if in_transaction and sum(step.size for step in steps) >= _LEAVES_WHOLE_BYTES:
            results = self._one_by_one(steps)
        else:
            results = self._together(steps)
        for result, (queued, name, prepares) in zip(results, steps, strict=False):
            if result.status == ExecStatus.FATAL_ERROR:
                break
            if prepares:
                self._names[queued.query, queued.types] = name
            else:
                queued.rows = self._rows(result)
        return _first_error(results)

    def _steps(self, batch: list[Queued]) -> list[_Step]:
        steps = []
        preparing: dict[tuple[_Query, tuple[int, ...]], bytes] = {}
        for queued in batch:
            key = queued.query, queued.types
            if (name := self._names.get(key) or preparing.get(key)) is None:
                self._prepared += 1
                name = preparing[key] = b"turnkeep_%d" % self._prepared
                steps.append(_Step(queued, name, prepares=True))
            steps.append(_Step(queued, name, prepares=False))
        return steps

    def _together(self, steps: list[_Step]) -> list[PGresult]:
        """One result more than was asked for means that the closing commit failed."""
        wire = self._connection.pgconn
        wire.enter_pipeline_mode()
        for step in steps:
            step.put_on(wire)
        wire.pipeline_sync()
        results = self._receive()
        wire.exit_pipeline_mode()
        return results

    def _one_by_one(self, steps: list[_Step]) -> list[PGresult]:
        """For a batch that would leave in parts.

        Postgres's idle timeout does not run between those, so a process that froze there would
        keep its transaction's locks for good.
        """
        results: list[PGresult] = []
        for step in steps:
            step.put_on(self._connection.pgconn)
            results += self._receive()
            if results[-1].status == ExecStatus.FATAL_ERROR:
                break
        return results

    def _receive(self) -> list[PGresult]:
        wire = self._connection.pgconn
        results: list[PGresult] = []
        try:
            while wire.flush():
                self._wait(select.POLLIN | select.POLLOUT)
            while wire.status == ConnStatus.OK:
                while wire.is_busy():
                    self._wait(select.POLLIN)
                if (result := wire.get_result()) is None:
                    if not wire.pipeline_status:
                        return results
                elif result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                else:
                    results.append(result)
            raise psycopg.OperationalError("the connection is lost")
        except psycopg.OperationalError as lost:
            raise _first_error(results) or lost from None  # The server may have said why.

    def _wait(self, events: int) -> None:
        wire, ready = self._connection.pgconn, select.poll()
        ready.register(wire.socket, events)
        ready.poll()
        wire.consume_input()

    def _rows(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        columns = tuple(map(result.fname, range(result.nfields)))
        self._converter.set_pgresult(result)
        rows: list[Any] = self._converter.load_rows(0, result.ntuples, _row_type(columns)._make)
        self._converter.set_pgresult(None)
        return rows


@cache
def _row_type(columns: tuple[bytes, ...]) -> Any:
    return namedtuple("Row", [name.decode() for name in columns], rename=True)


def _first_error(results: list[PGresult]) -> psycopg.Error | None:
    failed = (result for result in results if result.status == ExecStatus.FATAL_ERROR)
    return next(map(error_from_result, failed), None)
