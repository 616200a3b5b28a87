"""The words that name a model's columns."""

from collections.abc import Sequence

import numpy as np

from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_count
from jaxdr._core.values.tracing import is_concrete


def heaviest_words(weights: ArrayLike, vocabulary: Sequence[str], n_words: int) -> list[list[str]]:
    """For each row of weights, the words that weigh most, without those that weigh nothing."""
    if not is_concrete(weights):
        raise TypeError("top_words returns text, which cannot be traced. Call it outside jit.")
    weights = np.asarray(weights)
    if weights.ndim != 2:
        raise ValueError("model is a batch of models. Pick one with jax.tree.map first.")
    if not np.isfinite(weights).all():
        raise ValueError("The model's fit failed, so it has no words. jaxdr.check says why.")
    if isinstance(vocabulary, str | dict | set) or not hasattr(vocabulary, "__len__"):
        raise TypeError(
            f"vocabulary must list the words in column order, but is {type(vocabulary).__name__}. "
            "Pass a corpus's .vocabulary."
        )
    if len(vocabulary) != weights.shape[1]:
        raise ValueError(
            f"vocabulary has {len(vocabulary)} words, but the model has {weights.shape[1]}."
        )
    words = list(vocabulary)
    ranked = np.argsort(-weights, axis=1, kind="stable")[:, : as_count(n_words, "n_words")]
    return [
        [str(words[column]) for column in columns if row[column] != 0]
        for row, columns in zip(weights, ranked, strict=True)
    ]
