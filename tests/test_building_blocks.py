"""The rules that make every method a part of a larger JAX program."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

import jaxdr
from tests.method import for_methods
from tests.test_rules import METHODS, assert_close, assert_spoilt, fitted

pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")

# The first row is left out, and the second mask keeps few.
MASKS = np.random.default_rng(3).random((2, 60)) < [[0.8], [0.4]]
MASKS[:, 0] = False
MESH, SPLIT = AbstractMesh((2,), ("rows",), (AxisType.Auto,)), PartitionSpec("rows")


def takes_mask(method):
    return "where" in inspect.signature(method.module.fit).parameters


def with_nan(data, where):
    return [np.where(where, part.T, np.float32("nan")).T for part in data]


@functools.cache
def alone(name, member):
    return METHODS[name].fit(*(part[MASKS[member]] for part in METHODS[name].data(0)))


@functools.cache
def masked_batch(name):
    """One traced fit under each of `MASKS`, and a third that keeps no row."""
    method, masks = METHODS[name], np.r_[MASKS, np.zeros((1, 60), bool)]
    data = zip(*(with_nan(method.data(0), where) for where in masks), strict=True)
    return jax.jit(jax.vmap(method.fit))(*map(np.stack, data), where=masks)


def assert_fit_of_kept_rows(method, model, member):
    where, expected = MASKS[member], alone(method.name, member)
    for name in {method.result, "labels", "embedding", "loss"} & set(vars(model)):
        got = np.asarray(getattr(model, name))
        if got.shape[:1] == where.shape:
            assert (got[~where] == (-1 if name == "labels" else 0)).all()
            got = got[where]
        np.testing.assert_allclose(
            got, getattr(expected, name), atol=method.tolerance * abs(got).max()
        )
    apply = getattr(method.module, method.new_rows)
    rows = np.r_[method.data(0)[0][~where][:4], method.data(1)[0][:4]]
    wanted = apply(expected, rows)
    np.testing.assert_allclose(
        apply(model, rows), wanted, atol=method.tolerance * abs(wanted).max()
    )


@for_methods(takes_mask, is_slow=True)
def test_a_mask_gives_the_fit_of_the_kept_rows(method, tmp_path):
    x, *rest = with_nan(method.data(0), MASKS[0])
    jaxdr.save(tmp_path / "model", method.fit(x, *rest, where=MASKS[0]))
    assert_fit_of_kept_rows(method, jaxdr.load(tmp_path / "model"), 0)
    assert method.fit(pd.DataFrame(x), *rest, where=MASKS[0]).feature_names == tuple(range(5))
    with pytest.raises(ValueError, match="where has 59 entries"):
        method.fit(x, *rest, where=MASKS[0][1:])
    with pytest.raises(TypeError, match="one boolean for each row"):
        method.fit(x, *rest, where=np.arange(60))


@for_methods(takes_mask, is_slow=True)
def test_traced_masks_give_the_fits_of_the_kept_rows_or_a_flag(method):
    models = masked_batch(method.name)
    for member in (0, 1):
        model = jax.tree.map(lambda leaf, at=member: np.asarray(leaf)[at], models)
        assert_fit_of_kept_rows(method, model, member)
    assert models.status.too_few_rows.tolist() == [False, False, True]
    assert_spoilt(getattr(models, method.result)[2])


@pytest.mark.exhaustive
@for_methods(lambda method: takes_mask(method) and method.differentiable)
def test_masked_rows_have_no_gradient_and_change_none(method):
    def size(x, *rest, where=None):
        return jnp.sin(getattr(method.fit(x, *rest, where=where), method.result) / 9).sum()

    where, gradient = MASKS[0], jax.jit(jax.grad(size))
    got = np.asarray(gradient(*with_nan(method.data(0), where), where=where))
    assert not got[~where].any()
    assert_close(method, got[where], gradient(*(part[where] for part in method.data(0))))


@for_methods(lambda method: method.new_rows)
def test_new_rows_may_have_batch_axes(method):
    apply = functools.partial(getattr(method.module, method.new_rows), fitted(method.name))
    rows = method.data(1)[0][:8]
    expected = apply(rows)
    got = apply(rows.reshape(2, 1, 4, -1))
    assert type(got) is type(expected)
    np.testing.assert_array_equal(got, expected.reshape(2, 1, 4, *expected.shape[1:]))


@for_methods()
def test_a_fit_of_three_axes_advises_vmap_and_reshape(method):
    x, *rest = method.data(0)
    with pytest.raises(ValueError, match=rf"jax\.vmap.*reshape\(-1, {x.shape[1]}\)"):
        method.fit(x.reshape(2, -1, x.shape[1]), *rest)


@for_methods(lambda method: method.new_rows, is_slow=True)
def test_new_rows_export_for_any_batch(method):
    apply = functools.partial(getattr(method.module, method.new_rows), fitted(method.name))
    rows = method.data(1)[0][:8]
    shape = jax.export.symbolic_shape(f"batch, {rows.shape[1]}")
    exported = jax.export.export(jax.jit(apply))(jax.ShapeDtypeStruct(shape, rows.dtype))
    many = np.arange(131) % 8
    assert_close(method, exported.call(rows[many]), apply(rows)[many])


@for_methods(is_slow=True)
def test_a_fit_passes_the_checks_of_shard_map(method):
    """blocks_on_four_devices.py checks the values."""

    def job(*data):
        model = method.fit(*data)
        if not method.new_rows:
            return getattr(model, method.result)
        return getattr(method.module, method.new_rows)(model, data[0][:2])

    data = [np.concatenate([part, part]) for part in method.data(0)]
    jax.eval_shape(jax.shard_map(job, mesh=MESH, in_specs=SPLIT, out_specs=SPLIT), *data)


@for_methods(lambda method: hasattr(method.module, "update"), is_slow=True)
def test_an_update_passes_the_checks_of_shard_map(method):
    def job(batch):
        state = method.module.init_stream(batch, *method.size, **method.keyed())
        model = method.module.finish_stream(method.module.update(state, batch))
        return method.module.transform(model, batch)

    jax.eval_shape(jax.shard_map(job, mesh=MESH, in_specs=SPLIT, out_specs=SPLIT), *method.data(0))
