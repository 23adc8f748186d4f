"""How search time grows with a corpus, and whether other tenants' data changes it.

python -m benchmarks.search_scale [--passages 100000] [--notes 10000] [--embeddings local]
"""

import argparse
import random
import time
from collections.abc import Callable
from itertools import accumulate
from statistics import median

from benchmarks.services import services

VOCABULARY = 50_000
QUERIES = 200


class Writer:
    """Made-up words in Zipf's distribution, so that queries hold very common ones too."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
        self.words = [
            "".join(self.random.choices(syllables, k=self.random.randint(2, 4)))
            for _ in range(VOCABULARY)
        ]
        self.weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def texts(self, count: int, words: int) -> list[str]:
        choose = self.random.choices
        return [
            " ".join(choose(self.words, cum_weights=self.weights, k=words)) for _ in range(count)
        ]


class Corpus:
    def __init__(self, label: str, texts: list[str], build: Callable[[list[str]], Callable]):
        started = time.perf_counter()
        self.search = build(texts)
        self.label = f"{len(texts):,} {label}"
        print(f"{self.label}: indexed in {time.perf_counter() - started:.1f} s", flush=True)
        rng = random.Random(1)
        self.queries = [" ".join(rng.sample(rng.choice(texts).split(), 5)) for _ in range(QUERIES)]

    def milliseconds(self, query: str) -> float:
        started = time.perf_counter()
        found = self.search(query, 5)
        assert found
        return 1000 * (time.perf_counter() - started)


def compare(label: str, texts: list[str], build: Callable[[list[str]], Callable]) -> None:
    small = Corpus(label, texts[: len(texts) // 10], build)
    alone = median(map(small.milliseconds, small.queries))
    large = Corpus(label, texts, build)
    # In turns, so that a busy machine slows both alike.
    pairs = zip(small.queries, large.queries, strict=True)
    times = [(small.milliseconds(one), large.milliseconds(other)) for one, other in pairs]
    beside, grown = map(median, zip(*times, strict=True))
    paste = " ".join(texts[:1_000])[:32_000]
    print(f"{small.label}: {alone:.1f} ms alone, {beside:.1f} ms beside the larger tenant")
    print(f"{large.label}: {grown:.1f} ms, {grown / beside:.1f} times as long")
    print(f"{large.label}: {large.milliseconds(paste):.0f} ms for 32,000 characters", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--embeddings", choices=["none", "local"], default="none")
    arguments = parser.parse_args()
    writer, semantic = Writer(), {"embeddings": arguments.embeddings}
    with services():
        from benchmarks.search_corpora import knowledge, notes

        def keyed(texts: list[str]) -> Callable:
            return notes({f"n{number}": text for number, text in enumerate(texts)}, **semantic)

        if arguments.notes:
            compare("notes", writer.texts(arguments.notes, 12), keyed)
        if arguments.passages:
            texts = writer.texts(arguments.passages, 60)
            compare("passages", texts, lambda texts: knowledge(texts, **semantic))


if __name__ == "__main__":
    main()
