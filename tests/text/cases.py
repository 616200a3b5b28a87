import numpy as np

from jaxdr.text import lda, tfidf
from tests.method import Method


def counts(seed):
    """Sixty documents over twenty words, from three topics."""
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet([0.3] * 3, 60) @ rng.dirichlet([0.2] * 20, 3)
    return (np.float32(rng.multinomial(rng.poisson(40, 60), mixes)),)


METHODS = [
    # tfidf.transform returns sparse rows, which test_tfidf.py compares.
    Method(tfidf, result="idf", new_rows=None, data=counts),
    Method(
        lda, (3,), {"eta": 0.01}, varied={"eta": 0.1}, result="topics", random=True, data=counts
    ),
]
