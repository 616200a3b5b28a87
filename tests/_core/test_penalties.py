"""A penalty that asks for the number of the step."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial

from jaxdr import autoencoder, parametric, sammon, toolkit, tsne, umap
from tests.oracles import rows_for

KEY, X = jax.random.key(0), rows_for("euclidean", 90)
FLAT = toolkit.gradient_method(
    lambda x: x,
    lambda x, key: jnp.zeros(()),
    lambda x, params: 0 * params,
    optimizer=optax.sgd(1.0),
    max_iter=5,
    tol=None,
)


@pytest.mark.parametrize(
    ("penalty", "descent", "last_slope"),
    [
        (lambda params, step: step * params, 0 + 1 + 2 + 3 + 4, 5),
        (Partial(lambda weight, params, step: weight * step * params, 2.0), 20, 10),
        (lambda params, weight=3: weight * params, 15, 3),
        (Partial(lambda weight, params: weight * params, 3.0), 15, 3),
        (Partial(lambda params, weight: weight * params, weight=3.0), 15, 3),
    ],
)
def test_only_a_second_argument_without_a_value_is_the_step(penalty, descent, last_slope):
    model = FLAT.fit(X, penalty=penalty)
    assert (model.params, model.loss) == (-descent, -descent * last_slope)


@pytest.mark.exhaustive
@pytest.mark.parametrize("method", [tsne, umap], ids=["tsne", "umap"])
def test_a_map_feels_a_penalty_from_the_step_at_which_it_sets_in(method):
    def late(first, y, step):
        return (step >= first) * 100 * y[:, 0].sum()

    def centre(first):
        model = method.fit(X, key=KEY, max_iter=20, penalty=Partial(late, np.int32(first)))
        return model.embedding[:, 0].mean()

    assert centre(10) < centre(19) < centre(20) == centre(1000)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:The network rebuilds")
@pytest.mark.parametrize("method", [autoencoder, parametric], ids=["autoencoder", "parametric"])
def test_a_networks_penalty_gets_each_steps_number(method):
    def fitted(penalty):
        settings = {"pretrain": False} if method is autoencoder else {}
        return method.fit(X, key=KEY, max_iter=5, penalty=penalty, **settings)

    def late(first, params, step):
        return (step >= first) * 0.01 * optax.tree.sum(params)

    def total(model):
        return optax.tree.sum(model.params)

    early, last, never = (fitted(Partial(late, np.int32(first))) for first in (2, 5, 6))
    assert total(early) < total(last) == total(never)
    np.testing.assert_allclose(last.loss - never.loss, 0.01 * total(last), atol=1e-5)


@pytest.mark.exhaustive
def test_sammon_does_not_settle_before_its_penalty_sets_in():
    def pull(y, step):
        return (step >= 150) * (jnp.square(y.mean(axis=0) - 3).sum() + 20)

    plain, pulled = sammon.fit(X), sammon.fit(X, penalty=pull, max_iter=400)
    assert plain.n_iter < 150 < pulled.n_iter
    np.testing.assert_allclose(pulled.embedding.mean(axis=0), 3, atol=0.02)
    np.testing.assert_allclose(pulled.loss, plain.loss + 20, atol=1e-3)
