"""Mixtures and NMF: the time to reach scikit-learn's final objective, from the same start.

python benchmarks/mixtures.py --data FOLDER [full] [diagonal] [text] [images] [whole]

FOLDER holds 20newsgroups.jsonl.gz (Lang 1995), with a `text` in each line. scikit-learn stops by
its own defaults. jaxdr takes the fewest steps that do as well, to within float32's rounding.
"""

import gzip
import json
import warnings

import jax
import numpy as np
from harness import fashion_mnist, race, run_jobs
from sklearn import decomposition, mixture
from sklearn.feature_extraction.text import TfidfVectorizer

from jaxdr import estimators, gaussian_mixture, nmf


def race_to(title, fit, loss_of, peer, name):
    """`peer` returns parameters that `loss_of` scores, and `fit` takes a callback."""
    target, seen = loss_of(peer()), []
    enough = target + 1e-6 * abs(target)
    fit(max_iter=1000, callback=lambda s: seen.append(loss_of(s.params)) or seen[-1] <= enough)
    n_steps = len(seen)
    while fit(max_iter=n_steps).loss > enough and n_steps < 1000:  # rounding can change the path
        n_steps += 1 + n_steps // 20
    jax.clear_caches()
    contenders = {"jaxdr": lambda: fit(max_iter=n_steps).loss, name: peer}
    race(
        f"{title}, {n_steps} steps",
        contenders,
        lambda who, result: {"loss": result if who == "jaxdr" else target},
        long=8,
    )


def race_mixture(x, k, covariance):
    means = gaussian_mixture.fit(
        x, k, key=jax.random.key(0), covariance=covariance, max_iter=0
    ).means
    settings = {"covariance": covariance, "init": means, "tol": 0.0}
    start, problem = (
        gaussian_mixture.fit(x, k, max_iter=0, **settings),
        gaussian_mixture.prepare(x, k, **settings),
    )
    weights, spreads = np.float64(start.weights), np.float64(start.covariances)
    peer = mixture.GaussianMixture(
        k,
        covariance_type=covariance,
        init_params="random_from_data",  # the quickest, and what follows overrules it
        weights_init=weights / weights.sum(),
        means_init=np.asarray(start.means),
        precisions_init=np.linalg.inv(spreads) if covariance == "full" else 1 / spreads,
    )

    def loss_of(params):
        return -params.score(x) if params is peer else float(gaussian_mixture.loss(problem, params))

    title = f"Mixture, {len(x):,} x {x.shape[1]}, {k} {covariance}"
    race_to(
        title,
        lambda **more: gaussian_mixture.fit(x, k, **settings, **more),
        loss_of,
        lambda: peer.fit(x),
        "scikit-learn",
    )


def race_nmf(x, k, loss, solver):
    problem = nmf.prepare(x, k, loss=loss)
    start = nmf.init(problem).params
    w, h = np.array(start.embedding), np.array(start.components)

    def peer():
        model = decomposition.NMF(
            k, init="custom", solver=solver, beta_loss=1 + (loss == "squared")
        )
        return type(start)(model.fit_transform(x, W=w.copy(), H=h.copy()), model.components_)

    race_to(
        f"NMF, {x.shape[0]:,} x {x.shape[1]:,}, {k} parts, {loss}",
        lambda **more: nmf.fit(x, k, loss=loss, init=(w, h), tol=0.0, **more),
        lambda params: float(nmf.loss(problem, params)),
        peer,
        f"scikit-learn, {solver}",
    )


def diagonal(_):
    rng, n = np.random.default_rng(0), 10**6
    x = 2 * rng.normal(size=(16, 8))[rng.integers(16, size=n)] + rng.normal(size=(n, 8))
    race_mixture(np.float32(x), 16, "diag")


def text(arguments):
    with gzip.open(arguments.data / "20newsgroups.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    x = TfidfVectorizer(stop_words="english", min_df=5, dtype=np.float32).fit_transform(texts)
    for loss, solver in (("squared", "cd"), ("squared", "mu"), ("kl", "mu")):
        race_nmf(x, 20, loss, solver)


def whole(arguments):
    """Each library from its own start, with scikit-learn's default rule for stopping."""
    x = decomposition.PCA(50).fit_transform(fashion_mnist(arguments.images)[0])
    kinds = {"jaxdr": estimators.GaussianMixture, "scikit-learn": mixture.GaussianMixture}
    race(
        "Three whole mixture fits, 70,000 x 50, 10 full",
        {
            name: lambda kind=kind: [kind(10, random_state=seed).fit(x) for seed in range(3)]
            for name, kind in kinds.items()
        },
        lambda _, models: {"loss": -np.mean([model.score(x) for model in models])},
        repeats=1,
    )


JOBS = {
    "whole": whole,
    "full": lambda arguments: race_mixture(
        decomposition.PCA(50).fit_transform(fashion_mnist(arguments.images)[0]), 10, "full"
    ),
    "diagonal": diagonal,
    "text": text,
    "images": lambda arguments: race_nmf(
        fashion_mnist(arguments.images)[0][:20_000], 32, "squared", "cd"
    ),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*converge")  # the steps are fixed on purpose
    run_jobs(JOBS, __doc__)
