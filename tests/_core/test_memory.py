import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.sparse

from jaxdr import (
    autoencoder,
    datasets,
    diffusion_map,
    isomap,
    kmeans,
    lasso,
    lda,
    lle,
    neighbors,
    pca,
    som,
    tsne,
)
from jaxdr._core.execution import memory

KEY = jax.random.key(0)
X = np.random.default_rng(0).random((600, 3), np.float32)
COUNTS = scipy.sparse.eye_array(600, format="csr")

REQUESTS = {
    "neighbors": lambda: neighbors.search(X, 500),
    "tsne": lambda: tsne.fit(X, perplexity=150, init=X[:, :2]),
    "lle": lambda: lle.fit(X, n_neighbors=100),
    "diffusion_map": lambda: diffusion_map.fit(X, 500, n_neighbors=5),
    "isomap": lambda: isomap.fit(X, max_bytes=np.inf),
    "pca": lambda: pca.fit(COUNTS, 500),
    "som": lambda: som.fit(X, (100, 100)),
    "autoencoder": lambda: autoencoder.fit(X, key=KEY, hidden=(500, 500)),
    "kmeans": lambda: kmeans.fit(COUNTS, 500, key=KEY),
    "lda": lambda: lda.fit(COUNTS, 500, key=KEY, method="online"),
    "lda stream": lambda: lda.init_stream(COUNTS, 500, key=KEY),
    "lasso": lambda: lasso.path(X, X[:, 0], 10**5),
    "datasets": lambda: datasets.swiss_roll(10**5, key=KEY),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_for_more_memory_than_there_is_gets_a_refusal(name, monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda: 10**6)
    with pytest.raises(ValueError, match="but only 1,000,000 can be had"):
        REQUESTS[name]()


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on the process")
def test_a_limit_on_the_process_counts():
    code = (
        "import os, resource; os.environ['JAX_PLATFORMS'] = 'cpu'; import jaxdr;"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31));"
        "jaxdr.neighbors.search([[row] for row in range(20_000)], 19_000)"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f"but only {2**31:,} can be had" in errors
