"""Run by test_devices.py on four devices: layers keep their sharding, and fits run on shards."""

import re
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxdr import FitWarning, kmeans, pca
from tests.method import all_methods
from tests.on_four_devices import assert_close

METHODS = all_methods()
GATHERS = re.compile("all-gather|all-to-all|collective-permute")


def mesh_of(axis_type, shape=(4,)):
    return jax.make_mesh(shape, ("a", "b")[: len(shape)], axis_types=(axis_type,) * len(shape))


def on_shards(function, in_specs, out_specs):
    mesh = mesh_of(AxisType.Auto)
    return jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs)


def check_layer(method, layouts):
    model, rows = method.fit(*method.data(0)), method.data(1)[0][:48]
    apply = getattr(method.module, method.new_rows)
    expected = apply(model, rows)
    for mesh, batch, spec in layouts:
        sharding = NamedSharding(mesh, spec)
        x = jax.device_put(rows.reshape(*batch, -1), sharding)
        with jax.set_mesh(mesh):
            program = jax.jit(apply).lower(model, x).compile()
            results = [program(model, x), *([apply(model, x)] if len(layouts) > 2 else [])]
        case = f"{method.name} {mesh} {spec}"
        assert not GATHERS.search(program.as_text()), case
        for got in results:
            assert got.sharding.is_equivalent_to(sharding, got.ndim), (case, got.sharding)
            assert_close(np.reshape(np.asarray(got), expected.shape), expected, case)


def check_fit_on_shards(method):
    def job(*data):
        return getattr(method.fit(*data), method.result)[None]

    sets = [method.data(seed) for seed in range(4)]
    got = jax.jit(on_shards(job, P("a"), P("a")))(*map(np.concatenate, zip(*sets, strict=True)))
    for result, data in zip(np.asarray(got), sets, strict=True):
        assert_close(result, job(*data)[0], method.name)


def check_gradients():
    """A shared argument gets the sum of the devices' gradients, and each share its own."""
    x = np.float32(np.random.default_rng(0).normal(size=(4, 30, 3)))

    def loss(scales, x):
        return kmeans.fit(x * scales[None], 2, init=np.eye(2, 3)).loss[None]

    def split(scales, x):
        return on_shards(loss, (P(), P("a")), P("a"))(scales, x.reshape(-1, 3)) @ jnp.arange(4.0)

    def whole(scales, x):
        return jax.vmap(loss, (None, 0))(scales, x)[:, 0] @ jnp.arange(4.0)

    results = [jax.jit(jax.grad(each, (0, 1)))(np.float32([1, 2, 3]), x) for each in (split, whole)]
    for got, expected in zip(*results, strict=True):
        assert_close(got, expected, "gradient")


def check_streams():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(100, 5)) @ rng.normal(size=(5, 5)) + 100)
    counts = rng.integers(0, 4, 80) * (np.arange(80) < 60)  # the last device has no weight
    state = pca.init_stream(x[:20], 3)

    def update(state, batch, weights):
        return pca.update(state, batch, sample_weight=weights, axis_name="a")

    step = on_shards(update, (P(), P("a"), P("a")), P())
    model = pca.finish_stream(jax.jit(step)(state, x[20:], counts))
    seen = np.r_[x[:20], np.repeat(x[20:], counts, axis=0)].astype(float)
    assert_close(model.explained_variance, np.linalg.eigvalsh(np.cov(seen.T))[:1:-1], "variance")
    np.testing.assert_allclose(model.mean, seen.mean(axis=0), 1e-6)

    def own_mean(batch):
        return pca.finish_stream(pca.update(state, batch)).mean[None]

    means = on_shards(own_mean, P("a"), P("a"))(x[20:])  # eagerly, and each device for itself
    np.testing.assert_allclose(means, (x[:20].mean(0) + x[20:].reshape(4, 20, 5).mean(1)) / 2, 1e-6)


def main(names):
    warnings.filterwarnings("ignore", ".*before it converged", FitWarning)
    explicit, auto = mesh_of(AxisType.Explicit), mesh_of(AxisType.Auto)
    square = mesh_of(AxisType.Explicit, (2, 2))
    layouts = [(explicit, (48,), P("a")), (auto, (4, 12), P("a"))]
    more = [(auto, (48,), P("a")), (square, (48,), P("b")), (square, (4, 12), P("a", "b"))]
    for name in names:
        job, _, method = name.partition(":")
        if job == "layer":
            check_layer(METHODS[method], layouts + more * (method == "pca"))
        elif job == "fit":
            check_fit_on_shards(METHODS[method])
        else:
            {"gradients": check_gradients, "streams": check_streams}[job]()


if __name__ == "__main__":
    main(sys.argv[1:])
