"""Makes a turn repeatable: what one attempt learned from outside, the next is told again."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

from turnkeep.agents.values import Json, dump_json

Entry: TypeAlias = tuple[str, str]
"""A request's key, and its answer as JSON text."""


class Journal:
    """Answers are JSON. Each caller gets its own decoded copy, live or replayed alike.

    Reads wait in memory until something outside is about to depend on them; then `save` must
    make them durable.
    """

    def __init__(
        self,
        earlier: Iterable[Entry] = (),
        save: Callable[[list[Entry]], None] = lambda entries: None,
    ) -> None:
        self._earlier = dict(earlier)
        self._save = save
        self._unsaved: list[Entry] = []
        self._asked: Counter[str] = Counter()
        self._replaying = True
        self._urgent = False

    def read(
        self, kind: str, request: Json, fetch: Callable[[], Json], *, shared: bool = True
    ) -> Json:
        """`fetch()`, unless every request so far, this one too, is one that was answered before.

        What no other turn can change meanwhile is not `shared`, and is not worth a write of its
        own before a model call: it is saved with the reply.
        """
        key = self._key(kind, request)
        self._replaying = self._replaying and key in self._earlier
        self._urgent |= shared and not self._replaying
        return json.loads(self._earlier[key] if self._replaying else self._record(key, fetch()))

    def call(self, kind: str, request: Json, fetch: Callable[[], Json]) -> Json:
        """A read that is paid for: what led to it is saved first, and its answer at once."""

        def paid() -> Json:
            if self._urgent:
                self.flush()
            return fetch()

        answer = self.read(kind, request, paid, shared=False)
        self.flush()
        return answer

    def effect(self, kind: str, request: Json, perform: Callable[[str], Json]) -> Json:
        """`perform(key)`, unless it finished before, even on a path that the turn has since left.

        `key` is the same in every attempt, for an effect that was cut off and must be repeated.
        """
        key = self._key(kind, request)
        if key in self._earlier:
            return json.loads(self._earlier[key])
        self.flush()
        answer = self._record(key, perform(key))
        self.flush()
        return json.loads(answer)

    def flush(self) -> None:
        if self._unsaved:
            self._save(self._unsaved)
        self._unsaved, self._urgent = [], False

    def _key(self, kind: str, request: Json) -> str:
        text = json.dumps([kind, request], sort_keys=True)
        digest = hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
        self._asked[digest] += 1
        return f"{digest}-{self._asked[digest]}"

    def _record(self, key: str, answer: Json) -> str:
        text = dump_json(answer)
        self._unsaved.append((key, text))
        return text
