import argparse
import logging
from collections.abc import Callable
from functools import partial

from turnkeep.agents.errors import TurnkeepError
from turnkeep.cli import Subparsers
from turnkeep.cli.bootstrap import setup_django
from turnkeep.operations.startup import Advice, require_database


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("doctor", help="check the set-up, and say how to fix it")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    logging.disable()  # Each finding says the same, with its fix.
    failed: list[str] = []
    check = partial(_check, failed)
    if not check("settings", partial(setup_django, check_database=False), "All present"):
        return 1

    from turnkeep.operations import checks

    check("secrets", checks.secret_strength)
    check("address", checks.address)
    check("agents", checks.agents)
    reached = check("database", require_database, "Answers, and row-level security binds its role")
    if reached and check("schema", checks.schema):
        check("isolation", checks.isolation)
        check("encryption", checks.encryption)
    check("s3", checks.bucket)
    if check("redis", checks.redis):
        check("redis files", checks.redis_files)
        check("workers", checks.workers)
        check("sweeps", checks.sweeps)
    print(f"\nTo fix: {', '.join(failed)}." if failed else "\nNothing is broken.")
    return int(bool(failed))


def _check(failed: list[str], name: str, look: Callable[[], str | None], fine: str = "") -> bool:
    try:
        verdict, finding = "ok", look() or fine
    except Advice as advice:
        verdict, finding = "warning", str(advice)
    except TurnkeepError as error:
        verdict, finding = "FAILED", str(error)
        failed.append(name)
    print(f"{verdict:<8} {name:<12} {finding}", flush=True)
    return verdict != "FAILED"
