"""A penalty that asks for the number of the step."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial

from jaxdr import toolkit, tsne, umap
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


@pytest.mark.parametrize("method", [tsne, umap], ids=["tsne", "umap"])
def test_a_map_feels_a_penalty_from_the_step_at_which_it_sets_in(method):
    def late(first, y, step):
        return (step >= first) * 100 * y[:, 0].sum()

    def centre(first):
        model = method.fit(X, key=KEY, max_iter=20, penalty=Partial(late, np.int32(first)))
        return model.embedding[:, 0].mean()

    assert centre(10) < centre(19) < centre(20) == centre(1000)
