"""Judges a run by its evidence alone. Each check yields a line for every violation."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from benchmarks.faults.evidence import Evidence
from benchmarks.faults.model import SERIAL, ModelCall
from benchmarks.faults.visitors import api_key_of
from benchmarks.faults.workload import Order


def violations(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__.replace("_", " "): list(check(evidence)) for check in CHECKS}


def every_accepted_turn_ended(evidence: Evidence) -> Iterator[str]:
    yield from evidence.refusals
    stored = [(Order.named(t["message"]), t["id"]) for t in evidence.turns if not t["parent_id"]]
    yield from _differences("turn", stored, evidence.accepted.items())
    for turn in evidence.turns:
        doomed = Order.named(turn["message"]).is_doomed
        if turn["stage"] != ("failed" if doomed else "succeeded"):
            yield f"{turn['message']} is {turn['stage']}: {turn['error']}"
        elif doomed and "doomed" not in turn["error"]:
            yield f"{turn['message']} failed for another reason: {turn['error']}"


def none_committed_twice_or_in_part(evidence: Evidence) -> Iterator[str]:
    succeeded = [turn for turn in evidence.turns if turn["stage"] == "succeeded"]
    for turn in evidence.turns:
        if turn["outcomes"].count("succeeded") != (turn["stage"] == "succeeded"):
            yield f"{turn['message']} is {turn['stage']} after the attempts {turn['outcomes']}"
    yield from _differences(
        "message",
        [(m["turn_id"], m["role"], m["content"]) for m in evidence.messages],
        [(turn["id"], "user", turn["message"]) for turn in succeeded]
        + [(turn["id"], "assistant", turn["reply"]) for turn in succeeded],
    )
    yield from _differences(
        "follow-up job",
        [(turn["parent_id"], turn["message"]) for turn in evidence.turns if turn["parent_id"]],
        [(evidence.accepted[o], str(o)) for o in _committed(evidence) if o.has_follow_up],
    )


def each_visitors_turns_ran_in_order(evidence: Evidence) -> Iterator[str]:
    for turns in _by_owner(evidence.turns).values():
        for earlier, later in pairwise(turn for turn in turns if turn["started_at"]):
            if not earlier["ended_at"] or later["started_at"] < earlier["ended_at"]:
                yield f"{later['message']} began before {earlier['message']} had ended"
    replies = {turn["id"]: turn["reply"] for turn in evidence.turns}
    for orders in _lines(evidence).values():
        for count, order in enumerate(orders, 1):
            if not (reply := replies[evidence.accepted[order]]).endswith(f"Count {count}."):
                yield f"{order} is its visitor's commit number {count}, but replied {reply!r}"


def counters_and_notes_add_up(evidence: Evidence) -> Iterator[str]:
    yield from _differences(
        "counter",
        [(_owner(state), state["data"].get("count")) for state in evidence.states],
        [(owner, len(orders)) for owner, orders in _lines(evidence).items()],
    )
    yield from _differences(
        "note",
        [(_owner(note), note["key"], note["content"]) for note in evidence.notes],
        [(o.owner, str(o), f"Placed the order {o}.") for o in _committed(evidence)],
    )
    counted, spent = Counter(), Counter()
    for row in evidence.usage:
        counted.update({(row["tenant"], n): row[n] for n in ("turns", "failed_turns", "tokens")})
    for turn in evidence.turns:
        own = {"turns": 1, "failed_turns": turn["stage"] == "failed", "tokens": turn["tokens"]}
        spent.update({(turn["tenant"], name): int(number) for name, number in own.items()})
    yield from _differences("usage", counted.items(), spent.items())


def store_entries_add_up(evidence: Evidence) -> Iterator[str]:
    committed = _committed(evidence)
    totals = Counter(order.tenant for order in committed)
    expected = [((tenant, None), "total", total) for tenant, total in totals.items()]
    expected += [((o.tenant, None), f"deliveries/{o}", 1) for o in committed if o.has_follow_up]
    expected += [((o.tenant, None), f"receipts/{o}", str(o)) for o in committed if o.has_receipt]
    for owner, orders in _lines(evidence).items():
        expected.append((owner, "orders", tuple(map(str, orders))))
        expected += [(owner, "receipt", str(o)) for o in orders if o.has_receipt][-1:]

    names = {file["id"]: file["name"] for file in evidence.files}
    found = []
    for entry in evidence.entries:
        key, value = entry["key"], entry["value"]
        key = key if entry["visitor"] is None else key.rpartition("/")[2]
        value = names.get(value["$file"]) if isinstance(value, dict) else value
        found.append((_owner(entry), key, tuple(value) if isinstance(value, list) else value))
    yield from _differences("entry", found, expected)


def reference_counts_add_up(evidence: Evidence) -> Iterator[str]:
    for entry in evidence.entries:
        named = [entry["value"]["$file"]] if isinstance(entry["value"], dict) else []
        if entry["files"] != named:
            yield f"{entry['key']} names the files {named}, but is counted for {entry['files']}"
    uses = Counter(file["blob_id"] for file in evidence.files)
    for blob in evidence.blobs:
        if blob["uses"] != uses[blob["id"]]:
            yield f"{blob['object']} counts {blob['uses']} uses, but has {uses[blob['id']]}"
    contents = {blob["id"]: evidence.objects.get(blob["object"]) for blob in evidence.blobs}
    library = [file for file in evidence.files if file["status"] == "library"]
    yield from _differences(
        "file",
        [(file["tenant"], file["name"], contents.get(file["blob_id"])) for file in library],
        [(o.tenant, str(o), o.receipt) for o in _committed(evidence) if o.has_receipt],
    )


def no_finished_model_call_was_repeated(evidence: Evidence) -> Iterator[str]:
    """A call is finished once its reply is in the journal. No later attempt may make it again."""
    finished = journalled_calls(evidence)
    first = {}
    for call in sorted(finished, key=lambda call: call.attempt):
        first.setdefault((call.order, call.step), call)
    for call in evidence.calls:
        earlier = first.get((call.order, call.step))
        if earlier and call is not earlier and call.attempt >= earlier.attempt:
            yield f"{call.order} step {call.step}: attempt {call.attempt} asked again"
    replies = {turn["id"]: turn["reply"] for turn in evidence.turns}
    for order in _committed(evidence):
        last = first.get((order, 2))
        if not last or last.answer not in replies[evidence.accepted[order]]:
            yield f"{order} committed a reply that is not the journalled one"


def no_text_crossed_tenants_or_visitors(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        if call.api_key != api_key_of(call.order.tenant):
            yield f"{call.order} was sent with {call.api_key}"
        for order in call.shown:
            if order.owner != call.order.owner:
                yield f"the prompt for {call.order} showed {order}"
    owners = {turn["id"]: turn for turn in evidence.turns}
    pages = [{**owners[page["turn_id"]], **page} for page in evidence.journal]
    tables = [evidence.turns, evidence.messages, evidence.notes, evidence.entries, evidence.files]
    for row in (row for table in (*tables, pages) for row in table):
        for order in Order.all_in(json.dumps(row, default=str)):
            if order.tenant != row["tenant"] or row.get("visitor") not in (None, order.visitor):
                yield f"{order} is in a row of tenant {row['tenant']}, visitor {row.get('visitor')}"


CHECKS = [
    every_accepted_turn_ended,
    none_committed_twice_or_in_part,
    each_visitors_turns_ran_in_order,
    counters_and_notes_add_up,
    store_entries_add_up,
    reference_counts_add_up,
    no_finished_model_call_was_repeated,
    no_text_crossed_tenants_or_visitors,
]


def journalled_calls(evidence: Evidence) -> list[ModelCall]:
    serials = {serial for page in evidence.journal for serial in SERIAL.findall(page["entries"])}
    return [call for call in evidence.calls if call.answer in serials]


def _committed(evidence: Evidence) -> list[Order]:
    succeeded = {turn["id"] for turn in evidence.turns if turn["stage"] == "succeeded"}
    return sorted(order for order, turn in evidence.accepted.items() if turn in succeeded)


def _lines(evidence: Evidence) -> dict[tuple[int, int], list[Order]]:
    """Each visitor's committed orders, as they were sent."""
    lines = defaultdict(list)
    for order in _committed(evidence):
        lines[order.owner].append(order)
    return lines


def _owner(row: dict) -> tuple[int, int | None]:
    return row["tenant"], row["visitor"]


def _by_owner(rows: list[dict]) -> dict[tuple[int, int | None], list[dict]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[_owner(row)].append(row)
    return grouped


def _differences(what: str, found: Iterable, expected: Iterable) -> Iterator[str]:
    have, want = Counter(found), Counter(expected)
    yield from (f"a surplus {what}: {item}" for item in have - want)
    yield from (f"a missing {what}: {item}" for item in want - have)
