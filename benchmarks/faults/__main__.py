"""Breaks a throwaway stack under load, then checks its data: python -m benchmarks.faults"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.faults.checker import journalled_calls, violations
from benchmarks.faults.driver import PARTS, Outcome, Plan, environment, run
from benchmarks.faults.model import MISBEHAVIOUR, SERIAL
from benchmarks.faults.schedule import deal
from tests.support.stack import environment_for_tests, temporary_stack

TURNS_PER_DEAL = 1_000
RESUME_TARGET_SECONDS = 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=2_000, help="at least this many")
    parser.add_argument("--no-fence", action="store_true", help="the checks must then fail")
    parser.add_argument("--logs", type=Path, help="copy the stack's logs into this folder")
    options = parser.parse_args()
    if options.turns < 1:
        parser.error("--turns must be at least 1")

    faults = deal(random.Random(options.seed), times=max(options.turns // TURNS_PER_DEAL, 1))
    plan = Plan(seed=options.seed, turns=options.turns, faults=faults, outage_seconds=(2, 14))
    outcome = _run_on_a_new_stack(plan, fence=not options.no_fence, logs=options.logs)
    _print_figures(outcome)
    found = violations(outcome.evidence)
    for check, lines in found.items():
        print(f"{check}: {f'FAILED {len(lines)} times' if lines else 'ok'}")
        for line in lines[:3]:
            print(f"    {line[:200]}")
    return int(any(found.values()))


def _run_on_a_new_stack(plan: Plan, *, fence: bool, logs: Path | None) -> Outcome:
    began = time.monotonic()

    def report(line: str) -> None:
        print(f"{time.monotonic() - began:4.0f} s {line}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        settings = environment_for_tests() | environment(Path(folder), fence=fence)
        with temporary_stack(settings) as stack:
            try:
                stack.start(*stack.embedded.services)
                stack.embedded.migrate()
                stack.start(*PARTS)
                return run(stack, plan, report)
            finally:
                report("finished")
                stack.kill(*stack.running_parts())
                if logs:
                    shutil.copytree(stack.home.folder("logs"), logs, dirs_exist_ok=True)


def _print_figures(outcome: Outcome) -> None:
    evidence = outcome.evidence
    stages = Counter(turn["stage"] for turn in evidence.turns if not turn["parent_id"])
    follow_ups = len(evidence.turns) - stages.total()
    attempts = Counter(ending for turn in evidence.turns for ending in turn["outcomes"])
    mishaps = Counter(call.answer for call in evidence.calls if call.answer in MISBEHAVIOUR)
    replies = sum(bool(SERIAL.match(call.answer)) for call in evidence.calls)
    unsaved = replies - len(journalled_calls(evidence))
    print(f"\nturns: {len(evidence.accepted)} accepted, {dict(stages)}, {follow_ups} follow-ups")
    print(f"attempts: {dict(attempts)}")
    print(f"model calls: {len(evidence.calls)}, of which {dict(mishaps)}")
    print(f"replies that a fault kept out of the journal: {unsaved} of {replies}")
    if resumed := outcome.resume_seconds:
        met = "met" if max(resumed) <= RESUME_TARGET_SECONDS else "MISSED"
        print(
            f"{len(resumed)} turns of killed workers resumed after {statistics.median(resumed):.1f}"
            f" s (median), {max(resumed):.1f} s at most (target {RESUME_TARGET_SECONDS} s: {met})"
        )
    print()


if __name__ == "__main__":
    sys.exit(main())
