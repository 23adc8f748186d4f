"""One run: a round of orders for each fault, some before it strikes and the rest during it."""

import random
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faults import traps
from benchmarks.faults.evidence import KEEP_JOURNALS, Evidence, gather
from benchmarks.faults.model import Model
from benchmarks.faults.schedule import FAULTS, WORKERS, Saboteur
from benchmarks.faults.visitors import Visitors
from tests.support.waiting import wait_until

PARTS = ("web", *WORKERS, "worker-upkeep", "beat")


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int
    turns: int
    faults: list[str]
    outage_seconds: tuple[float, float]
    """The range from which each fault's length is drawn. A freeze also outlasts the lease."""
    patience_seconds: float = 180


@dataclass(frozen=True)
class Outcome:
    evidence: Evidence
    resume_seconds: list[float]
    """For each turn that died with its worker, the time until its code ran again."""


def environment(folder: Path, *, fence: bool = True) -> dict[str, str]:
    modules = ["agents"] if fence else ["agents", "unfenced"]
    return {
        traps.SETTING: str(folder),
        "TURNKEEP_AGENTS": ",".join(f"benchmarks.faults.{name}" for name in modules),
        "TURNKEEP_MAX_MODEL_SILENCE_SECONDS": "3",
        "TURNKEEP_SWEEP_SECONDS": "3",
    }


def run(stack, plan: Plan, report: Callable[[str], None] = print) -> Outcome:
    """`stack` was made with `environment`, is migrated, and has its web and both workers up."""
    folder, dice = Path(stack.env[traps.SETTING]), random.Random(plan.seed)
    stack.sql(KEEP_JOURNALS)
    with Model(plan.seed) as model, closing(Visitors(stack, model.openai_url)) as visitors:
        saboteur = Saboteur(stack, folder, dice, lambda: visitors.release(1))
        share = -(-plan.turns // len(plan.faults))
        for fault in plan.faults:
            report(f"{len(visitors.accepted):5} accepted; next: {fault}")
            seconds = dice.uniform(*plan.outage_seconds)
            visitors.release(share // 2)
            time.sleep(dice.uniform(0.2, 1))
            with FAULTS[fault](saboteur):
                for _ in range(share - share // 2):
                    visitors.release(1)
                    time.sleep(seconds / (share - share // 2))
            _wait(plan, lambda: visitors.all_accepted() and not _any(stack, "losses > 0"))
        _wait(plan, lambda: not _any(stack, "true"))
        stack.stop(*WORKERS)  # So that a thawed worker has done its worst.
        evidence = gather(stack, visitors, model)
    return Outcome(evidence, _resume_seconds(traps.read_starts(folder), saboteur.kills, evidence))


def _wait(plan: Plan, condition: Callable[[], bool]) -> None:
    with suppress(AssertionError):  # It is for the checker to say what never happened.
        wait_until(condition, timeout=plan.patience_seconds, interval=0.25)


def _any(stack, condition: str) -> bool:
    unended = f"SELECT 1 FROM workers_turn WHERE ended_at IS NULL AND {condition} LIMIT 1"
    return bool(stack.sql(unended))


def _resume_seconds(starts, kills, evidence: Evidence) -> list[float]:
    orders = (turn for turn in evidence.turns if not turn["parent_id"])
    outcomes = {turn["message"]: turn["outcomes"] for turn in orders}
    killed_at = dict(kills)
    began = {(start.order, start.attempt): start.at for start in starts}
    return [
        began[order, attempt + 1] - killed_at[pid]
        for order, attempt, pid, _ in starts
        if pid in killed_at
        and began.get((order, attempt + 1), 0) > killed_at[pid]
        and outcomes[order][attempt - 1] == "lost"
    ]
