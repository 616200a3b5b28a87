"""JAX's settings, random keys of any kind, and optax's optimisers."""

import contextlib
import functools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxdr import dbscan, kernel_pca, kmeans, lda, neighbors, pca, sammon, toolkit, tsne
from jaxdr._core.checks.optimizers import as_optimizer
from jaxdr._core.checks.settings import as_key
from jaxdr._core.runtime.process import in_threads
from tests.method import all_methods, for_methods, table
from tests.oracles import assert_lowers

pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")

(X,), W = table(0), np.float32(np.random.default_rng(0).normal(size=(5, 5)))


def stretched(a, b):
    return jnp.linalg.norm(W @ (a - b))


def spread(y):
    return jnp.trace(y.T @ y)


OWN_FUNCTIONS = {
    "metric": lambda x: dbscan.fit(x, 30.0, metric=stretched).labels,
    "metric's rule": jax.grad(lambda x: neighbors.search(x, 3, metric=stretched).distances.sum()),
    "kernel": lambda x: kernel_pca.fit(x, kernel=lambda a, b: a @ b).embedding,
    "penalty": lambda x: tsne.fit(x, perplexity=5.0, penalty=spread).embedding,
    "penalty's rule": jax.grad(lambda x: sammon.fit(x, penalty=spread).embedding.std()),
    "row": lambda x: toolkit.map_rows(lambda row: W @ row, x),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", OWN_FUNCTIONS)
def test_ones_own_products_have_full_precision(name):
    with jax.default_matmul_precision("bfloat16"):
        assert_lowers(OWN_FUNCTIONS[name], X)


def test_the_callers_rules_are_back_after_a_call():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        model = pca.fit(jax.numpy.asarray(X))
        with pytest.raises(ValueError, match="rank_promotion"):
            model.components + model.mean


def test_threads_see_the_callers_settings():
    chosen = {jax.enable_x64: True, jax.debug_nans: True, jax.default_device: jax.devices()[0]}
    chosen |= {jax.default_matmul_precision: "bfloat16", jax.numpy_rank_promotion: "warn"}

    def seen(_):
        assert threading.current_thread() is not threading.main_thread()
        return {context: context.value for context in chosen}

    with contextlib.ExitStack() as stack:
        for context, value in chosen.items():
            stack.enter_context(context(value))
        assert in_threads(seen, [0, 1], 2) == [chosen, chosen]


@pytest.mark.exhaustive
@for_methods()
def test_guards_and_nan_checks_change_no_result(method):
    data, key = jax.device_put(method.data(0)), method.keyed()
    fit = functools.partial(method.module.fit, *data, *method.size, **method.settings, **key)
    expected = getattr(fit(), method.result)
    with jax.transfer_guard("disallow"), jax.debug_nans(True), jax.debug_infs(True):
        model = fit()
        if method.new_rows:
            getattr(method.module, method.new_rows)(model, data[0])
    np.testing.assert_allclose(getattr(model, method.result), expected, rtol=method.tolerance)


def test_keys_of_any_kind_give_one_stream_for_each_seed():
    def draw(key):
        return jax.random.bits(as_key(key, "A test"))

    seeds = np.arange(3)
    for kind in ("rbg", "unsafe_rbg"):
        keys = jax.vmap(functools.partial(jax.random.key, impl=kind))(seeds)
        one_by_one = [int(draw(key)) for key in keys]
        assert jax.vmap(draw)(keys).tolist() == one_by_one and len(set(one_by_one)) == 3
        assert int(draw(jax.random.key_data(keys[1]))) == one_by_one[1]
    plain = jax.random.PRNGKey(1)
    with jax.default_prng_impl("rbg"):
        assert draw(plain) == jax.random.bits(jax.random.key(1, impl="threefry2x32"))


@pytest.mark.exhaustive
@pytest.mark.xdist_group("lda")
def test_an_rbg_key_draws_documents():
    method, key = all_methods()["lda"], jax.random.key(0, impl="rbg")
    model = method.fit(*method.data(0), key=key)
    lengths = lda.sample(model, 200, key=key).todense().sum(axis=1)
    np.testing.assert_allclose(lengths.mean(), method.data(0)[0].sum(axis=1).mean(), rtol=0.05)


@for_methods(lambda method: method.random)
def test_every_method_traces_with_rbg_as_the_default(method):
    with jax.default_prng_impl("rbg"):
        jax.eval_shape(lambda x: method.fit(x, key=jax.random.PRNGKey(0)), *method.data(0))


def test_a_batch_of_keys_is_refused():
    with pytest.raises(TypeError, match="one JAX key"):
        kmeans.fit(X, 3, key=jax.random.split(jax.random.key(0)))


def squares(target, y):
    return jnp.square(y - target).sum()


BOWL = toolkit.gradient_method(lambda x: x, lambda x, key: 0 * x, squares, tol=None)


def test_multi_steps_updates_once_for_several_gradients():
    def fit():
        return BOWL.fit(W, optimizer=optax.MultiSteps(optax.sgd(0.1), 3), max_iter=7).params

    np.testing.assert_allclose(fit(), W * (1 - 0.8**2), rtol=1e-5)
    made = [as_optimizer(optax.MultiSteps(optax.sgd(0.1), k)) for k in (3, 3, 4)]
    assert made[0] is made[1] is not made[2]


@pytest.mark.parametrize("before", [None, optax.clip(100.0)], ids=["alone", "chained"])
def test_lookahead_goes_a_share_of_the_way_after_each_period(before):
    optimizer = optax.lookahead(optax.sgd(0.1), 3, 0.5)
    model = BOWL.fit(
        W, optimizer=optax.chain(before, optimizer) if before else optimizer, max_iter=6
    )
    np.testing.assert_allclose(model.params, W * (1 - (0.5 + 0.5 * 0.8**3) ** 2), rtol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name",
    [
        "adabelief",
        "adadelta",
        "adafactor",
        "adagrad",
        "adam",
        "adamax",
        "adamw",
        "adan",
        "amsgrad",
        "lamb",
        "lars",
        "lbfgs",
        "lion",
        "nadam",
        "novograd",
        "polyak_sgd",
        "radam",
        "rmsprop",
        "rprop",
        "sgd",
        "sign_sgd",
        "sm3",
        "yogi",
    ],
)
def test_optaxs_optimisers_lower_a_loss(name):
    assert BOWL.fit(W, optimizer=getattr(optax, name)(0.1), max_iter=50).loss < squares(W, 0)
