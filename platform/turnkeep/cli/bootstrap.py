"""Gets a command to the point where it can use the models."""

import os
import sys
from pathlib import Path

from turnkeep.agents.errors import Unavailable
from turnkeep.embedded.home import Home, load_environment
from turnkeep.embedded.processes import running_processes

REQUIRED_SETTINGS = (
    "DATABASE_URL",
    "REDIS_URL",
    "TURNKEEP_S3_URL",
    "TURNKEEP_SECRET_KEY",
    "TURNKEEP_ENCRYPTION_KEYS",
)


def setup_django(*, check_database: bool = True) -> None:
    """Set Django up against the configured stack, or say why there is none to use."""
    import django
    from django.core.exceptions import ImproperlyConfigured

    require_settings()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "turnkeep.settings")
    # For TURNKEEP_AGENTS. Last, so that nothing in the user's folder shadows a library.
    sys.path.append(str(Path.cwd()))
    if check_database:
        _require_database()
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise Unavailable(str(error)) from error


def require_settings() -> None:
    load_environment()
    missing = [name for name in REQUIRED_SETTINGS if not os.environ.get(name)]
    if missing:
        raise Unavailable(
            f"No stack has been set up in {Home.locate().path}. Start one with `turnkeep up`, "
            f"point TURNKEEP_HOME at one, or set {', '.join(missing)}."
        )


def _require_database() -> None:
    """Asked directly, because Django's pool waits out its timeout and then hides the cause."""
    import psycopg

    home, url = Home.locate(), os.environ["DATABASE_URL"]
    try:
        psycopg.connect(url, connect_timeout=10).close()
    except psycopg.ProgrammingError:  # Its message would quote the password.
        raise Unavailable(
            "DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with special characters percent-encoded."
        ) from None
    except psycopg.OperationalError as error:
        if url == home.read("environment").get("DATABASE_URL") and not running_processes(home):
            raise Unavailable(
                f"The stack in {home.path} is not running. Start it with `turnkeep up`."
            ) from None
        raise Unavailable(f"Cannot use the database at DATABASE_URL: {error}") from None
