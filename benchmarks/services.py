"""A throwaway Postgres and Redis, with Django set up on them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.core.management import call_command
from django.db import connection

from tests.support.stack import StackHandle, environment_for_tests, temporary_stack


@contextmanager
def services(**settings: str) -> Iterator[StackHandle]:
    """Modules that define or use models can be imported only inside this."""
    chosen = {name: value for name, value in os.environ.items() if "TURNKEEP_LOCAL_" in name}
    patient = {"TURNKEEP_EMBEDDING_WAIT_SECONDS": "600"}
    with temporary_stack(environment_for_tests() | chosen | patient | settings) as stack:
        os.environ.clear()
        os.environ.update(stack.env)
        stack.start("redis", "postgres")
        django.setup()
        call_command("migrate", verbosity=0)
        yield stack
        connection.close_pool()
