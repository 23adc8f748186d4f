"""Datasets at rest. Everything here assumes a scope, except `answer_rows`."""

from storage.datasets.definitions import delete_dataset, get_dataset, save_dataset
from storage.datasets.histories import SNAPSHOT_SQL
from storage.datasets.reports import Completion, answer_rows, completion
from storage.datasets.visitors import (
    Answer,
    answers_of,
    forget_answer,
    forget_answers,
    in_order,
    merge_visitors,
    prompt_of,
    versions_of,
)

__all__ = [
    "SNAPSHOT_SQL",
    "Answer",
    "Completion",
    "answer_rows",
    "answers_of",
    "completion",
    "delete_dataset",
    "forget_answer",
    "forget_answers",
    "get_dataset",
    "in_order",
    "merge_visitors",
    "prompt_of",
    "save_dataset",
    "versions_of",
]
