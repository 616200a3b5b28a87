import re
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.model_selection import LeaveOneOut

from jaxdr import (
    autoencoder,
    datasets,
    diffusion_map,
    greedy,
    isomap,
    kmeans,
    lasso,
    lda,
    lle,
    neighbors,
    parametric,
    pca,
    som,
    standardize,
    tsne,
)
from jaxdr._core.runtime import machine, memory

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
    "parametric": lambda: parametric.fit(X, key=KEY, hidden=(1000, 1000)),
    "kmeans": lambda: kmeans.fit(COUNTS, 500, key=KEY),
    "lda": lambda: lda.fit(COUNTS, 500, key=KEY, method="online"),
    "lda stream": lambda: lda.init_stream(COUNTS, 500, key=KEY),
    "lasso": lambda: lasso.path(X, X[:, 0], 10**5),
    "datasets": lambda: datasets.swiss_roll(10**5, key=KEY),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_for_more_memory_than_there_is_gets_a_refusal(name, monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda **_: 10**6)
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
    room = int(re.search(r"but only ([\d,]+) can be had", errors)[1].replace(",", ""))
    assert 2**29 < room < 2**31  # what the process holds already is taken off


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "8000"}),
        ("0::/not/mounted/here", {"memory.max": "8000"}),
        ("5:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "8000"}),
    ],
)
def test_a_containers_limit_is_read(listing, files, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.memory_limits(tmp_path) == [8000]


def one_entry_a_row(n_rows, n_columns):
    return scipy.sparse.csr_array(
        (np.ones(n_rows), np.arange(n_rows) % 999, np.arange(n_rows + 1)), (n_rows, n_columns)
    )


LONG = np.arange(120_000.0).reshape(-1, 2)
TOO_LARGE = {
    "sparse k-means": lambda: kmeans.fit(
        one_entry_a_row(400_000, 1000), 10_000, key=jax.random.key(0)
    ),
    "sparse PCA": lambda: pca.fit(one_entry_a_row(50, 2**28)),
    "sparse scaling": lambda: standardize.fit(one_entry_a_row(50, 2**29)),
    "sparse LASSO": lambda: lasso.fit(one_entry_a_row(50, 2**28), np.arange(50), 0.1),
    "classes": lambda: lasso.fit(LONG, np.arange(60_000) % 40_000, 0.1, loss="logistic"),
    "folds": lambda: lasso.cross_validate(LONG, LONG[:, 0], cv=60_000),
    "splitter": lambda: greedy.fit(LONG, LONG[:, 0], 1, cv=LeaveOneOut()),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_what_cannot_fit_in_a_container_is_refused(name, monkeypatch):
    monkeypatch.setattr(memory, "memory_limits", lambda: [8 * 2**30])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="can be had here"):
            TOO_LARGE[name]()
        assert tracemalloc.get_traced_memory()[1] < 2**29  # the refusal comes before the work
    finally:
        tracemalloc.stop()


@pytest.mark.exhaustive
def test_a_cap_on_the_address_space_gives_the_refusal():
    """The distances take 3.6 GB. The cap is higher, but what is mapped already counts too."""
    code = (
        "import os, resource; os.environ['JAX_PLATFORMS'] = 'cpu';"
        "import jax, jaxdr; jax.devices();"
        "mapped = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize();"
        "resource.setrlimit(resource.RLIMIT_AS, (mapped + 3_400_000_000,) * 2);"
        "jaxdr.hierarchical.fit([[row] for row in range(30_000)], linkage='average')"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search("ValueError: .* can be had", errors.splitlines()[-1])
