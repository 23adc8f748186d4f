"""Random interleavings of two turns, checked against a model that is a plain dictionary."""

from contextlib import ExitStack
from dataclasses import dataclass, field

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.store.backends import names
from turnkeep.agents.store import Absent, Found

MISSING = object()

# These sort on both sides of "/", and one is a prefix of others.
segments = st.sampled_from(["a", "a-", "a0", "é"])
keys = st.lists(segments, min_size=1, max_size=3).map("/".join)
busy_keys = st.sampled_from(["a", "a/a", "a-/é"]) | keys
prefixes = st.sampled_from(["", "a"]) | keys
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text("a'é\\\"")
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(segments, scalars, max_size=2)
turns = st.sampled_from([0, 1])


@dataclass
class OpenTurn:
    exits: ExitStack
    store: object
    seen: dict = field(default_factory=dict)
    written: dict = field(default_factory=dict)
    log: list = field(default_factory=list)


def wrap(old):
    return [None if old is MISSING else old]


class TwoTurns(RuleBasedStateMachine):
    def __init__(self, backend):
        super().__init__()
        self.backend = backend
        self.committed = {}
        self.turns = [self.begin(), self.begin()]

    def begin(self):
        exits = ExitStack()
        return OpenTurn(exits, exits.enter_context(self.backend.turn()).store)

    def expected(self, turn, key):
        if key in turn.written:
            return turn.written[key]
        return turn.seen.setdefault(key, self.committed.get(key, MISSING))

    @initialize(entries=st.dictionaries(busy_keys, values, max_size=8))
    def fill(self, entries):
        for key, value in entries.items():
            self.set(0, key, value)
        self.commit(0)

    @rule(n=turns, key=busy_keys, value=values)
    def set(self, n, key, value):
        turn = self.turns[n]
        view, _, name = key.rpartition("/")
        (turn.store.scope(view) if view else turn.store).set(name, value)
        turn.written[key] = value
        turn.log.append((key, lambda _: value))

    @rule(n=turns, key=busy_keys)
    def delete(self, n, key):
        turn = self.turns[n]
        turn.store.delete(key)
        turn.written[key] = MISSING
        turn.log.append((key, lambda _: MISSING))

    @rule(n=turns, key=busy_keys)
    def update(self, n, key):
        turn = self.turns[n]
        turn.written[key] = wrap(self.expected(turn, key))
        turn.log.append((key, wrap))
        assert turn.store.update(key, wrap) == turn.written[key]

    @rule(n=turns, key=busy_keys)
    def get(self, n, key):
        value = self.expected(self.turns[n], key)
        wanted = Absent(key) if value is MISSING else Found(value)
        assert repr(self.turns[n].store.get(key)) == repr(wanted)

    @rule(n=turns, prefix=prefixes)
    def list(self, n, prefix):
        visible = self.committed | self.turns[n].written
        above = prefix.split("/") if prefix else []
        paths = (key.split("/") for key, value in visible.items() if value is not MISSING)
        rests = (path[len(above) :] for path in paths if path[: len(above)] == above)
        wanted = sorted({(rest[0], "/" * (len(rest) > 1)) for rest in rests if rest})
        assert names(self.turns[n].store.list(prefix)) == [*map("".join, wanted)]

    @rule(n=turns)
    def commit(self, n):
        self.turns[n].exits.close()
        for key, step in self.turns[n].log:
            self.committed[key] = step(self.committed.get(key, MISSING))
        self.turns[n] = self.begin()

    @rule(n=turns)
    def roll_back(self, n):
        self.turns[n].exits.__exit__(KeyError, KeyError(), None)
        self.turns[n] = self.begin()

    def teardown(self):
        self.commit(0)
        self.commit(1)
        self.list(0, "")
        for key in self.committed:
            self.get(0, key)


def test_the_store_agrees_with_a_dictionary(backend):
    machine = seed(20)(lambda: TwoTurns(type(backend)()))
    budget = settings(
        max_examples=30,
        stateful_step_count=40,
        deadline=None,
        database=None,
        suppress_health_check=[*HealthCheck],
    )
    run_state_machine_as_test(machine, settings=budget)
