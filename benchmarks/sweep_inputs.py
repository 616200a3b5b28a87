"""The inputs of `sweep.py`: skewed, heavy-tailed rows in groups of unequal size, and documents."""

import functools

import numpy as np
import pandas as pd
import scipy.sparse


def groups(n, width, seed=48):
    """Each group spreads along a few directions of its own."""
    rng = np.random.default_rng(seed)
    labels, rank = rng.choice(9, n, p=np.arange(3, 12) / 63), min(width, 7)
    x = 1.2 * rng.normal(size=(9, width))[labels] + 0.3 * rng.standard_t(5, (n, width))
    for label in range(9):
        own = rng.gamma(4, 0.5, ((labels == label).sum(), rank)) - 2
        x[labels == label] += own @ rng.normal(size=(rank, width)) / rank**0.5
    return np.float32(x)


def counts(n, n_words=6000, length=70):
    rng = np.random.default_rng(48)
    words = (rng.integers(12, size=(n, 1)) * 431 + rng.zipf(1.25, (n, length))) % n_words
    places = np.repeat(np.arange(n, dtype=np.int32), length), np.int32(words.ravel())
    return scipy.sparse.csr_array((np.ones(n * length, np.float32), places), (n, n_words))


def texts(n):
    rows = counts(n).tolil()
    return [
        " ".join(f"word{word} " * int(count) for word, count in zip(*row, strict=True))
        for row in zip(rows.rows, rows.data, strict=True)
    ]


def table(n):
    x = groups(n, 8)
    words = {name: np.char.add(name, np.int32(x[:, i]).astype(str)) for i, name in enumerate("ab")}
    return pd.DataFrame(x[:, 2:]).add_prefix("number").assign(**words)


_MAKERS = {
    "small": lambda: groups(450, 11),
    "medium": lambda: groups(2700, 23),  # stands for "tall" where the peer's time is quadratic
    "long": lambda: groups(11_000, 23),
    "tall": lambda: groups(90_000, 23),
    "wide": lambda: groups(1300, 1700),
    "plane": lambda: groups(90_000, 2),
    "space": lambda: groups(90_000, 3),
    "places": lambda: np.float32(np.tanh(groups(30_000, 2) / 3) * [1.2, 3]),
    "bits": lambda: groups(7000, 300) > 1,
    "sparse": lambda: counts(5500),
    "texts": lambda: texts(5500),
    "table": lambda: table(25_000),
}


@functools.cache
def named(name):
    """An input. A "+" after its name makes it non-negative."""
    return np.abs(named(name[:-1])) if name.endswith("+") else _MAKERS[name]()


def target_of(x):
    """A noisy sum of the first columns."""
    return np.float32(x[:, :6] @ np.arange(1, 7) + np.random.default_rng(0).normal(size=x.shape[0]))


def classes_of(x):
    return np.searchsorted(np.quantile(target_of(x), np.arange(1, 7) / 7), target_of(x))
