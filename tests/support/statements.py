"""Records what this thread asks of Postgres."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from django.db import connection

from tenants.postgres.pipeline import Pipeline


@dataclass
class Asked:
    statements: list[str] = field(default_factory=list)
    batches: int = 0
    """The pipeline's round trips. Each query of the ORM makes one more."""


@contextmanager
def recording():
    asked, send = Asked(), Pipeline.send

    def record(execute, sql, *arguments):
        asked.statements.append(sql)
        return execute(sql, *arguments)

    def count(pipeline):
        asked.batches += bool(pipeline.waiting)
        send(pipeline)

    with connection.execute_wrapper(record), patch.object(Pipeline, "send", count):
        yield asked
