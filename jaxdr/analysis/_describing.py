"""Each cluster's name, markers and typical rows."""

import collections
from typing import Any

import numpy as np

from jaxdr.analysis._outcome import Outcome
from jaxdr.analysis._records import Cluster
from jaxdr.tables import explain
from jaxdr.text.corpus import Corpus

_LONGEST_PHRASE = 44
_N_TYPICAL = 3


def described(
    labels: np.ndarray,
    rows: np.ndarray,
    evidence: Any,
    outcome: Outcome | None,
    is_separate: np.ndarray | None,
    names: dict[int, str],
) -> tuple[Cluster, ...]:
    """The `evidence` is a table or a corpus. The clusters in `names` keep theirs."""
    numbers, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    markers: list[list[str]]
    if len(numbers) == 1:
        phrases, markers = [["all rows"]], [[]]
    elif isinstance(evidence, Corpus):
        phrases = explain.words(evidence.counts, codes, evidence.vocabulary, 8)
        markers = [[f"words: {', '.join(each)}"] * bool(each) for each in phrases]
    else:
        explanation = explain.clusters(evidence, codes)
        phrases = list(map(_with_gaps_as_one, explanation.phrases(5)))
        markers = [[each.rsplit(" (AUC", 1)[0] for each in own] for own in explanation.sentences(3)]
    length = 3 if isinstance(evidence, Corpus) else 2
    titles = _distinct_names(numbers.tolist(), phrases, length, names)
    estimates = None if outcome is None else outcome.estimates(codes)
    return tuple(
        Cluster(
            number,
            titles[code],
            int(sizes[code]),
            None if is_separate is None else bool(is_separate[number]),
            tuple(markers[code]),
            typical,
            estimates[code] if estimates else None,
        )
        for code, (number, typical) in enumerate(
            zip(numbers.tolist(), _typical(rows, codes, sizes), strict=True)
        )
    )


def _with_gaps_as_one(phrases: list[str]) -> list[str]:
    """Those who skip a survey's questions skip many, and no single one names them."""
    for ending, whole in (
        (" is missing", "many values missing"),
        (" is known", "few values missing"),
    ):
        if len(phrases) > 2 and all(each.endswith(ending) for each in phrases[:3]):
            return [whole, *(each for each in phrases if not each.endswith(ending))]
    return phrases


def _distinct_names(
    numbers: list[int], phrases: list[list[str]], length: int, given: dict[int, str]
) -> list[str]:
    """A name takes more phrases while another has the same ones, and at last its number."""
    lengths = dict.fromkeys(numbers, length)

    def parts_of(number: int, own: list[str]) -> list[str]:
        if number in given:
            return given[number].split(", ")
        return list(map(_shortened, own[: lengths[number]])) or ["no clear marker"]

    for _ in range(3):
        parts = list(map(parts_of, numbers, phrases))
        uses = collections.Counter(map(frozenset, parts))
        for number, each in zip(numbers, parts, strict=True):
            lengths[number] += uses[frozenset(each)] > 1
    return [
        ", ".join(each) + f" ({number})" * (uses[frozenset(each)] > 1 and number not in given)
        for number, each in zip(numbers, parts, strict=True)
    ]


def _shortened(phrase: str) -> str:
    """A long question loses its middle, since its end and the answer say most."""
    if len(phrase) <= _LONGEST_PHRASE:
        return phrase
    return f"{phrase[:14].rsplit(' ', 1)[0]} … {phrase[14 - _LONGEST_PHRASE :].split(' ', 1)[-1]}"


def _typical(rows: np.ndarray, codes: np.ndarray, sizes: np.ndarray) -> list[tuple[int, ...]]:
    def nearest(members: np.ndarray) -> tuple[int, ...]:
        offsets = rows[members] - rows[members].mean(axis=0, dtype=float).astype(rows.dtype)
        order = np.argsort(np.einsum("ij,ij->i", offsets, offsets), kind="stable")
        return tuple(members[order[:_N_TYPICAL]].tolist())

    return list(map(nearest, np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])))
