"""How a method joins test_rules.py: one `Method(...)` line in its family's cases.py."""

import dataclasses
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import jax
import numpy as np
import pytest


def table(seed):
    """Small whole numbers, so that every dtype holds the same values, with no constant column."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(3, 5)) * [20, 14, 9, 5, 3]
    rows = centers[np.arange(60) % 3] + rng.normal(size=(60, 5)) * [22, 16, 10, 6, 4]
    return (np.float32(np.clip(np.round(rows + 128), 0, 255)),)


@dataclasses.dataclass
class Method:
    module: ModuleType
    size: tuple = ()
    """Positional arguments of `fit` after the data."""
    settings: dict = dataclasses.field(default_factory=dict)
    result: str = "embedding"
    """The field that the rules compare."""
    new_rows: str | None = "transform"
    """The traceable function for new rows."""
    random: bool = False
    differentiable: bool = False
    data: Callable = table
    """From a seed to the data arguments of `fit`, rows first."""
    varied: dict = dataclasses.field(default_factory=dict)
    """Other values of the continuous `settings`, for the second member of a batch."""
    tolerance: float = 1e-3
    """Relative to the result's largest entry."""

    @property
    def name(self):
        return self.module.__name__.rsplit(".", 1)[-1]

    @property
    def is_iterative(self):
        return hasattr(self.module, "step")

    def keyed(self, seed=0):
        return {"key": jax.random.key(seed)} if self.random else {}

    def fit(self, *data, **more):
        return self.module.fit(*data, *self.size, **{**self.settings, **self.keyed(), **more})


def all_methods():
    """The methods of every cases.py, by name."""
    root = Path(__file__).parents[1]
    paths = [path.relative_to(root) for path in sorted(root.glob("tests/**/cases.py"))]
    modules = [importlib.import_module(".".join(path.with_suffix("").parts)) for path in paths]
    return {method.name: method for module in modules for method in module.METHODS}


def for_methods(wanted=lambda method: True, *, is_slow=False):
    """One worker takes all of a method's tests, so that they share its compiled code.

    A test `is_slow` if it compiles each fit anew. It is then exhaustive, but for a few methods.
    """

    def marks(name):
        is_rare = is_slow and name not in ("pca", "kmeans", "dbscan", "sammon", "lda")
        return [pytest.mark.xdist_group(name), *[pytest.mark.exhaustive] * is_rare]

    cases = [
        pytest.param(method, id=name, marks=marks(name))
        for name, method in all_methods().items()
        if wanted(method)
    ]
    return pytest.mark.parametrize("method", cases)


def exhaustive(*values):
    """Cases that run only under `-m exhaustive`."""
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]
