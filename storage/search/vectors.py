"""Vectors in pgvector: a space per corpus and embedder, filled in order of position.

A search scans its own space exactly. An approximate index shared between tenants would lose the
rows of the small ones.
"""

from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import F, FilteredRelation, Q, QuerySet
from django.db.models.functions import Coalesce
from pgvector.django import CosineDistance

from storage.models.search import Corpus, Document, Vector, VectorSpace
from storage.search.postings import Owner
from storage.search.scoring import Embedding, Meaning, same_model
from tenants.sql import Statement

_INSERT = Statement("""
    INSERT INTO storage_vector (tenant_id, space_id, position, embedding)
    SELECT %(tenant)s, %(space)s, position, embedding::vector
    FROM unnest(%(positions)s::int[], %(embeddings)s::text[]) AS added (position, embedding)
    ON CONFLICT DO NOTHING
""")


def current_space(corpus_id: int, embedder: str, fingerprint: Embedding) -> VectorSpace | None:
    """None if there is none yet, or another model filled it under the same name."""
    space = VectorSpace.objects.filter(corpus_id=corpus_id, embedder=embedder).first()
    return space if space and same_model(space.fingerprint, fingerprint) else None


def nearest(
    space: VectorSpace,
    meaning: Meaning,
    count: int,
    *,
    among: QuerySet[Any] | None,
    also: Collection[int],
) -> dict[int, float]:
    """Similarity by position, of the `count` nearest documents and of those in `also`."""
    distance = CosineDistance("embedding", list(meaning.vector))
    vectors = Vector.objects.filter(space=space).annotate(distance=distance)
    allowed = vectors if among is None else vectors.filter(position__in=among.values("position"))
    found = [
        *allowed.order_by("distance").values_list("position", "distance")[:count],
        *vectors.filter(position__in=also).values_list("position", "distance"),
    ]
    # A vector of zeros has no direction, and its distance is not a number.
    return {position: 1 - distance for position, distance in found if distance <= 2}


def behind(embedder: str) -> QuerySet[Corpus]:
    """The corpora with documents that this embedder has not seen."""
    space = FilteredRelation("spaces", condition=Q(spaces__embedder=embedder))
    corpora = Corpus.objects.alias(space=space).filter(documents__gt=0)
    return corpora.filter(next_position__gt=Coalesce(F("space__next_position"), 0))


def open_space(owner: Owner, embedder: str, fingerprint: Embedding) -> VectorSpace | None:
    """The space to fill, emptied first if the model has changed. None without a corpus."""
    corpus = _lock_corpus(**{owner.column: owner.id})
    if corpus is None:
        return None
    if space := current_space(corpus.id, embedder, fingerprint):
        space.corpus = corpus
        return space
    VectorSpace.objects.filter(corpus=corpus, embedder=embedder).delete()
    return VectorSpace.objects.create(corpus=corpus, embedder=embedder, fingerprint=fingerprint)


def next_batch(space: VectorSpace, size: int) -> tuple[dict[int, str], int]:
    """Texts to embed by position, and the position that the space has reached after them."""
    waiting = _documents(space).filter(position__gte=space.next_position).order_by("position")
    texts = {document.position: document.embeddable for document in waiting[:size]}
    return texts, max(texts) + 1 if len(texts) == size else space.corpus.next_position


def save_batch(space: VectorSpace, vectors: dict[int, Embedding], reached: int) -> None:
    """Skips the documents that were deleted or rewritten while they were being embedded."""
    # Whoever removes a document takes this lock before removing its vectors.
    _lock_corpus(id=space.corpus_id)
    spaces = VectorSpace.objects.filter(id=space.id, next_position=space.next_position)
    if not spaces.update(next_position=reached):
        return
    alive = list(_documents(space).filter(position__in=vectors).values_list("position", flat=True))
    _INSERT.run(
        space=space.id, positions=alive, embeddings=[_literal(vectors[each]) for each in alive]
    )


def _lock_corpus(**where: object) -> Corpus | None:
    return Corpus.objects.filter(**where).select_for_update(no_key=True).first()


def _documents(space: VectorSpace) -> QuerySet[Any]:
    of_visitor = space.corpus.visitor_id is not None
    (model,) = (
        model for model in Document.__subclasses__() if hasattr(model, "visitor") == of_visitor
    )
    return model.objects.filter(corpus_id=space.corpus_id).defer("terms")


def _literal(vector: Sequence[float]) -> str:
    return f"[{','.join(f'{value:.7g}' for value in vector)}]"
