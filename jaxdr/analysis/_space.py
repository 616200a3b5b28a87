"""The rows in which clusters are found: encoded columns or weighted words, in at most 50 axes."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import is_sparse, record, static
from jaxdr._core.values.status import FitWarning, listing
from jaxdr.analysis._source import Source, is_sparse_matrix
from jaxdr.embedding import pca
from jaxdr.tables import encode
from jaxdr.tables._drift import Profile, compared, profiles_of
from jaxdr.text import corpus, tfidf

_N_AXES = 50


@record(saved_as="analysis.Space")
class Space:
    """The fitted steps, without their rows. Each is None if it does not apply."""

    encoding: encode.Encoding | None
    profiles: tuple[Profile, ...]
    words: corpus.Corpus | None
    weighting: tfidf.TFIDF | None
    axes: pca.PCA | None
    text_column: Hashable | None = static()
    n_unnamed: int | None = static()


class Placed(NamedTuple):
    rows: np.ndarray
    strangeness: np.ndarray
    """(n,): the squared distance that `rows` do not show: off the axes, and in unknown values."""
    drift: dict[Hashable, str]


def words_of(texts: list[str]) -> corpus.Corpus:
    """Words that nearly all or nearly no documents have tell none apart."""
    try:
        return corpus.fit(texts, min_df=2, max_df=0.7, max_features=50_000, stop_words="english")
    except ValueError as error:
        raise ValueError(
            "No word is shared by some of the documents but not by nearly all, so nothing tells "
            "them apart. Pass text= other documents."
        ) from error


def fitted_space(source: Source, words: corpus.Corpus | None, numbers: str) -> tuple[Space, Placed]:
    encoding, weighting, axes, n_unknown = None, None, None, np.zeros(1)
    profiles: tuple[Profile, ...] = ()
    if source.features is None:
        assert words is not None
        weighting = tfidf.fit(words.counts, tf="log")
        x: Any = weighting.weights
        words, weighting = (
            replace(words, counts=words.counts[:1]),
            replace(weighting, weights=x[:1]),
        )
    elif is_sparse_matrix(source.features):
        x, words = source.features, None
    else:
        encoding, words = encode.fit(source.features, numbers=numbers), None
        x, encoding = encoding.data, replace(encoding, data=encoding.data[:0])
        profiles, n_unknown = profiles_of(encoding, source.features)
    if x.shape[1] > _N_AXES or is_sparse(x):
        with warnings.catch_warnings():  # axes beyond the rank are 0, which does no harm
            warnings.simplefilter("ignore", FitWarning)
            axes = pca.fit(x, min(_N_AXES, x.shape[0] - 1, x.shape[1]))
        axes = replace(axes, embedding=axes.embedding[:1])
    space = Space(encoding, profiles, words, weighting, axes, source.text_column, source.n_unnamed)
    return space, _placed(space, x, n_unknown, {})


def placed(space: Space, source: Source) -> Placed:
    """New rows in a fitted space."""
    if space.words is not None and space.weighting is not None:
        assert source.texts is not None
        weights = tfidf.transform(space.weighting, corpus.transform(space.words, source.texts))
        return _placed(space, weights, np.zeros(1), {})
    if space.encoding is None:
        return _placed(space, source.features, np.zeros(1), {})
    names = (
        list(source.features)
        if isinstance(source.features, dict)
        else list(source.features.columns)
    )
    if source.n_unnamed and space.n_unnamed not in (None, source.n_unnamed):
        raise ValueError(
            f"The model has {space.n_unnamed} columns, but the table has {source.n_unnamed}."
        )
    if absent := [name for name in space.encoding.feature_names or () if name not in names]:
        raise ValueError(
            f"The table lacks {listing(absent)}, which the model was fitted on. Add each of these "
            "columns under that name, empty if it is unknown."
        )
    drift, n_unknown = compared(space.encoding, space.profiles, source.features)
    with warnings.catch_warnings():  # the drift says it all
        warnings.simplefilter("ignore", FitWarning)
        return _placed(space, encode.transform(space.encoding, source.features), n_unknown, drift)


def _placed(space: Space, x: Any, n_unknown: np.ndarray, drift: dict[Hashable, str]) -> Placed:
    rows = x if space.axes is None else np.asarray(pca.transform(space.axes, x))
    if space.words is not None:  # documents are compared by their directions
        is_empty = np.diff(x.to_scipy().indptr) == 0
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
        return Placed(rows, 2.0 * is_empty, drift)
    # A value that is not known may lie anywhere, so it is as far as two values of a column are.
    strangeness = 2 * n_unknown * _variance_of_a_column(space) + np.zeros(len(rows))
    if space.axes is not None and not is_sparse(x):
        centered = x - space.axes.mean
        off_axes = np.einsum("ij,ij->i", centered, centered) - np.einsum("ij,ij->i", rows, rows)
        strangeness += np.maximum(off_axes, 0)
    return Placed(rows, strangeness, drift)


def _variance_of_a_column(space: Space) -> float:
    """1, unless the numbers have kept their own unit."""
    blocks = () if space.encoding is None else space.encoding._blocks
    spreads = [
        block.at(profile.percentiles).var()
        for block, profile in zip(blocks, space.profiles, strict=True)
        if isinstance(block, encode.Numbers)
    ]
    return float(np.mean(spreads)) if spreads else 1.0
