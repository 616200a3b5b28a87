import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from scipy.optimize import curve_fit
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import jaxdr
from jaxdr import neighbors, parametric, umap
from jaxdr._core import arrays
from jaxdr.embedding.parametric._fit import sampled_loss
from tests.method import exhaustive, table

pytestmark = pytest.mark.xdist_group("parametric")

KEY = jax.random.key(0)
ROWS, KINDS = make_blobs(120, 5, centers=4, random_state=0)
X, NEW = np.float32(ROWS[:60]), np.float32(ROWS[60:])
SMALL = {"key": KEY, "hidden": (8,), "max_iter": 300, "batch_size": 16}


def accuracy(model, new=NEW):
    nearest = KDTree(model.embedding).query(parametric.transform(model, new))[1]
    return np.mean(KINDS[nearest] == KINDS[60:])


def reference_loss(loss, x, y):
    w, s = np.float64(umap.affinities(x).todense()), cdist(y, y, "sqeuclidean")
    others, n = 1 - np.eye(len(y)), len(y)
    if loss == "tsne":
        q = 1 / (1 + s)
        return -(w * np.log(q / (q + 500 * (q * others).mean(axis=1)[:, None]))).sum() / w.sum()
    gaps = np.linspace(0, 3, 300)[1:]
    wanted = np.exp(np.minimum(0.1 - gaps, 0))
    a, b = curve_fit(lambda gap, a, b: 1 / (1 + a * gap ** (2 * b)), gaps, wanted)[0]
    q, d = 1 / (1 + a * (s + 0.02) ** b), w.sum(axis=1)
    repulsion = 15 * (d + d[:, None]) / (2 * n) * others * np.log(1 - q)
    return -(w * np.log(q) + repulsion).sum() / w.sum()


@pytest.mark.parametrize("loss", ["umap", *exhaustive("tsne")])
def test_the_loss_is_the_papers_and_new_rows_land_among_their_class(loss):
    model = parametric.fit(X, loss=loss, **SMALL)
    assert model.loss == pytest.approx(reference_loss(loss, X, model.embedding), rel=1e-3)
    assert accuracy(model) == 1
    np.testing.assert_allclose(parametric.transform(model, X), model.embedding, atol=1e-4)


def test_the_batches_estimate_the_loss_without_bias():
    x = table(0)[0]
    problem = parametric.prepare(x, hidden=(8,), batch_size=16)
    params = parametric.fit(x, **SMALL).params
    draws = jax.jit(jax.vmap(lambda key: sampled_loss(problem, params, key)))
    values = np.float64(arrays.at_full_precision(draws)(jax.random.split(KEY, 4000)))
    assert values.mean() == pytest.approx(float(parametric.loss(problem, params)), rel=0.015)


@pytest.mark.parametrize(
    "changed", [lambda x: 1e-20 * x, lambda x: 1e4 + x, scipy.sparse.csr_array], ids=range(3)
)
def test_the_default_network_scales_its_own_input(changed):
    assert accuracy(parametric.fit(changed(X), **SMALL), changed(NEW)) == 1


@pytest.mark.filterwarnings("ignore:Some rows have no neighbours")
def test_a_far_row_does_not_squeeze_the_others():
    assert accuracy(parametric.fit(np.r_[X[:59], 1e9 * X[59:]], **SMALL)) > 0.95


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_wide_counts_are_mapped_by_their_direction(kind):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.05, 4, (4, 400))[KINDS] * rng.uniform(1, 30, (120, 1))
    counts = np.float32(rng.poisson(rates))
    model = parametric.fit(kind(counts[:60]), metric="cosine", **SMALL)
    assert accuracy(model, kind(counts[60:])) == 1
    longer = parametric.transform(model, 7 * counts[:60])
    np.testing.assert_allclose(longer, model.embedding, atol=1e-2)


def test_a_graph_may_come_from_other_columns():
    noisy = np.c_[ROWS[:, :2], np.random.default_rng(0).normal(0, 8, (120, 3))]
    model = parametric.fit(noisy[:60], graph=neighbors.search(X, 15), **SMALL)
    assert model.loss == pytest.approx(reference_loss("umap", X, model.embedding), rel=1e-3)


def test_the_model_keeps_no_rows():
    model = dataclasses.replace(parametric.fit(X, **SMALL), embedding=None)
    assert all(60 not in np.shape(leaf) for leaf in jax.tree.leaves(model))


def test_transform_exports_for_batches_of_any_size():
    model = parametric.fit(X, **SMALL)
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, 5"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: parametric.transform(model, x)))(rows)
    for new in (NEW[:1], NEW):
        np.testing.assert_allclose(exported.call(new), parametric.transform(model, new), atol=1e-4)


class Affine(NamedTuple):
    weights: jax.Array
    bias: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Module:
    """As in Equinox, a function is one of its leaves."""

    layers: list
    activation: object


def network_of(width):
    def init(key, rows):
        shapes = (rows.shape[1], width), (width, 2)
        layers = [Affine(0.1 * jax.random.normal(key, s), jnp.zeros(s[1])) for s in shapes]
        return Module(layers, jnp.tanh)

    def apply(module, rows):
        (a, b), (c, d) = module.layers
        return module.activation(rows @ a + b) @ c + d

    return init, apply


NETWORK = network_of(8)
OWN = {"key": KEY, "network": NETWORK, "max_iter": 300, "batch_size": 16}


def test_a_users_network_sees_the_rows_as_they_are_and_saves_without_its_code(tmp_path):
    model = parametric.fit(X, **OWN)
    (a, b), (c, d) = model.params.layers
    assert accuracy(model) == 1
    np.testing.assert_allclose(model.embedding, np.tanh(X @ a + b) @ c + d, atol=1e-4)

    jaxdr.save(path := tmp_path / "map", model)
    loaded = jaxdr.load(path, network=NETWORK)
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    np.testing.assert_array_equal(*(parametric.transform(each, NEW) for each in (loaded, model)))
    with pytest.raises(ValueError, match=r"load\(path, network=\.\.\.\)"):
        jaxdr.load(path)
    with pytest.raises(ValueError, match=r"network= does not fit.*\(5, 9\).*\(5, 8\)"):
        jaxdr.load(path, network=network_of(9))
    with pytest.raises(ValueError, match="pair of functions"):
        jaxdr.load(path, network=NETWORK[0])


@pytest.mark.exhaustive
def test_a_users_network_takes_sparse_rows_an_optimizer_and_a_penalty():
    assert (
        accuracy(parametric.fit(scipy.sparse.csr_array(X), **OWN), scipy.sparse.csr_array(NEW)) == 1
    )

    def penalty(module):
        return jnp.square(module.layers[1].bias - 3).sum()

    model = parametric.fit(X, optimizer=optax.adam(0.03), penalty=penalty, **OWN)
    np.testing.assert_allclose(model.params.layers[1].bias, 3, atol=0.05)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("library", ["flax.linen", "equinox"])
def test_flax_and_equinox_modules_train_save_and_load(library, tmp_path):
    nn = pytest.importorskip(library)
    if library == "equinox":
        network = (
            lambda key, rows: nn.nn.MLP(rows.shape[1], 2, 16, 1, key=key),
            lambda module, rows: jax.vmap(module)(rows),
        )
    else:
        network = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(2)])
    jaxdr.save(tmp_path / "map", parametric.fit(X, **OWN | {"network": network}))
    assert accuracy(jaxdr.load(tmp_path / "map", network=network)) == 1


@pytest.mark.exhaustive
def test_a_network_that_ignores_its_rows_is_flagged():
    network = (lambda key, rows: jnp.ones(2), lambda point, rows: 0 * rows[:, :2] + point)
    with pytest.warns(jaxdr.FitWarning, match="all rows to one point"):
        parametric.fit(X, **OWN | {"network": network})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "mse"}, "loss must be one of"),
        ({"metric": "precomputed"}, "needs the rows themselves"),
        ({"network": NETWORK, "hidden": (4,)}, "leave it out"),
        ({"network": NETWORK, "n_components": 3}, r"to \(m, 3\)"),
        ({"network": NETWORK[1]}, "pair of functions"),
        ({"network": (lambda key, rows: jnp.arange(2), NETWORK[1])}, "float arrays"),
        ({"batch_size": 1}, "batch_size must be at least 2"),
    ],
)
def test_bad_settings_name_their_remedy(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        parametric.fit(X, key=KEY, **settings)
