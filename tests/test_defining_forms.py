"""What defines the library stands on the methods' pages, and is what a default fit runs."""

import jax
import numpy as np
import pytest

from jaxdr import dbscan, kmeans, lda, sammon, tsne
from tests.oracles import rows_for

KEY = jax.random.key(0)
COUNTS = np.float32(np.random.default_rng(0).poisson(1, (47, 13)))


class Reached(Exception):
    pass


def reached(*_):
    raise Reached


@pytest.mark.parametrize(
    ("module", "name", "fit", "x"),
    [
        (kmeans, "lloyd_step", lambda x: kmeans.fit(x, 3, key=KEY), rows_for("euclidean", 47)),
        (dbscan, "count_neighbors", lambda x: dbscan.fit(x, 1.0), rows_for("euclidean", 47)),
        (dbscan, "count_neighbors", lambda x: dbscan.fit(x, 1.0), rows_for("euclidean", 4700)),
        (sammon, "pair_cost", sammon.fit, rows_for("euclidean", 47)),
        (tsne, "cross_entropy", tsne.fit, rows_for("euclidean", 47)),
        (lda, "em_step", lambda x: lda.fit(x, 3, key=KEY), COUNTS),
    ],
    ids=["kmeans", "dbscan", "tiled dbscan", "sammon", "tsne", "lda"],
)
def test_an_edit_to_a_page_changes_the_fit(module, name, fit, x, monkeypatch):
    monkeypatch.setattr(module._fit, name, reached)
    with pytest.raises(Reached):
        jax.eval_shape(fit, x)
