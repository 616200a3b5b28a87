"""The rules that every method follows."""

import dataclasses
import functools
import pydoc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxdr
from tests.method import all_methods, for_methods
from tests.oracles import assert_lowers, compilations, slope
from tests.saved import write as saved

METHODS = all_methods()

# Short runs keep the tests quick; whether they converge is not what these rules are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")


@functools.cache
def fitted(name, seed=0):
    method = METHODS[name]
    return method.fit(*method.data(seed), **method.keyed(seed), **(method.varied if seed else {}))


@functools.cache
def batched(name):
    """One traced fit of four members, which differ in data, key and settings.

    The third has NaN, and the fourth has negative settings.
    """
    method = METHODS[name]
    data = [np.stack(parts) for parts in zip(*map(method.data, (0, 1, 0, 0)), strict=True)]
    data[0][2, 3, 1] = np.nan
    settings = {
        name: np.float32([method.settings[name], other, other, -1])
        for name, other in method.varied.items()
    }
    if method.random:
        settings["key"] = jax.vmap(jax.random.key)(np.arange(4))
    return jax.jit(jax.vmap(method.fit))(*data, **settings)


def assert_close(method, got, expected):
    scale = np.abs(expected).max()
    assert scale > 0
    np.testing.assert_allclose(got, expected, rtol=0, atol=method.tolerance * scale)


def assert_spoilt(result):
    assert (result == -1 if result.dtype.kind == "i" else np.isnan(result)).all()


def assert_same_bits(model, other):
    for a, b in zip(jax.tree.leaves(model), jax.tree.leaves(other), strict=True):
        if jax.default_backend() == "cpu":
            assert jnp.array_equal(a, b)
        elif jnp.issubdtype(a.dtype, jnp.floating):
            np.testing.assert_allclose(a, b, atol=1e-2 * np.abs(b).max(initial=0))


def test_the_compilation_counter_counts():
    with compilations() as events:
        jax.jit(lambda x: x + 1)(1.0)
    assert events


@for_methods()
def test_jit_equals_eager(method):
    model = jax.jit(method.fit)(*method.data(0))
    assert_close(method, getattr(model, method.result), getattr(fitted(method.name), method.result))


@for_methods(is_slow=True)
def test_vmap_equals_a_loop(method):
    for seed in (0, 1):
        expected = getattr(fitted(method.name, seed), method.result)
        assert_close(method, getattr(batched(method.name), method.result)[seed], expected)


@for_methods(is_slow=True)
def test_traced_nan_is_flagged_and_spoils_only_its_own_result(method):
    models = batched(method.name)
    assert models.status.non_finite.tolist() == [False, False, True, False]
    assert_spoilt(getattr(models, method.result)[2])
    with pytest.raises(ValueError, match=r"batch members 2 \(of 4\).*NaN"):
        jaxdr.check(models)


@for_methods()
def test_the_same_call_gives_the_same_bits(method):
    assert_same_bits(fitted(method.name), method.fit(*method.data(0)))


@for_methods()
def test_other_rows_keys_and_continuous_settings_compile_nothing(method):
    first, key = method.fit(*method.data(0)), method.keyed(5)
    with compilations() as events:
        other = method.fit(*method.data(5), **key, **method.varied)
    assert not events
    assert not np.array_equal(getattr(first, method.result), getattr(other, method.result))


@for_methods(lambda method: method.varied, is_slow=True)
def test_a_traced_setting_out_of_range_is_flagged(method):
    models = batched(method.name)
    for name in method.varied:
        assert models.status.flags[f"invalid_{name}"].tolist() == [False, False, False, True]
    assert_spoilt(getattr(models, method.result)[3])


@for_methods(lambda method: method.new_rows, is_slow=True)
def test_a_failed_model_spoils_new_rows(method):
    model = jax.tree.map(lambda leaf: np.asarray(leaf)[2], batched(method.name))
    assert_spoilt(getattr(method.module, method.new_rows)(model, method.data(1)[0][:8]))


@for_methods(lambda method: method.random)
def test_randomness_needs_a_key(method):
    with pytest.raises(ValueError, match="key"):
        method.fit(*method.data(0), key=None)


@for_methods(lambda method: method.is_iterative, is_slow=True)
def test_an_own_loop_equals_fit(method):
    module, model = method.module, fitted(method.name)
    problem = module.prepare(*method.data(0), *method.size, **method.settings)
    state = module.init(problem, **method.keyed())

    def advance(state, _):
        return module.step(problem, state), None

    state, _ = jax.lax.scan(advance, state, length=int(model.n_iter))
    own = module.finish(problem, state)
    assert_close(method, getattr(own, method.result), getattr(model, method.result))
    assert_close(method, module.loss(problem, state.params), model.loss)


@for_methods(lambda method: method.is_iterative, is_slow=True)
def test_a_callback_can_stop_the_run(method):
    model = method.fit(*method.data(0), callback=lambda state: state.n_iter >= 1)
    assert model.n_iter == 1
    with pytest.raises(ValueError, match="max_time and callback"):
        jax.eval_shape(functools.partial(method.fit, max_time=1.0), *method.data(0))


@for_methods()
def test_every_kind_of_input_gives_the_same_model(method):
    x, *rest = method.data(0)
    kinds = [jnp.asarray(x), x.tolist(), np.asfortranarray(x, float), pd.DataFrame(x)]
    kinds.append(pl.DataFrame(x, orient="row"))
    if (x == x.astype(np.uint8)).all():
        kinds.append(x.astype(np.uint8))
    expected = getattr(fitted(method.name), method.result)
    for kind in kinds:
        got = getattr(method.fit(kind, *rest), method.result)
        assert got.dtype in (np.float32, np.int32)
        assert_close(method, got, expected)


def are_all(tree, kind):
    return all(isinstance(leaf, kind) for leaf in jax.tree.leaves(tree))


@for_methods()
def test_results_are_the_kind_that_came_in_also_when_loaded(method, tmp_path):
    x, *rest = method.data(0)
    for rows, kind in ((x, np.ndarray | np.generic), (jnp.asarray(x), jax.Array)):
        jaxdr.save(tmp_path / "model", model := method.fit(rows, *rest))
        for each in (model, jaxdr.load(tmp_path / "model")):
            assert are_all(getattr(each, method.result), kind) and are_all(each.status, kind)
            assert jax.default_backend() != "cpu" or are_all(each, kind)
            if method.new_rows:
                assert are_all(getattr(method.module, method.new_rows)(each, rows[:8]), kind)


@for_methods(lambda method: method.new_rows)
def test_a_model_of_either_kind_takes_the_same_program(method):
    apply, rows = getattr(method.module, method.new_rows), method.data(1)[0][:8]
    expected, on_device = apply(fitted(method.name), rows), jax.device_put(fitted(method.name))
    with compilations() as events:
        np.testing.assert_array_equal(apply(on_device, rows), expected)
    assert not events


@for_methods(lambda method: method.new_rows)
def test_another_methods_model_is_refused_by_name(method):
    other = "standardize" if method.name == "pca" else "pca"
    wanted = "Selection" if method.name in ("lasso", "greedy") else rf"{method.name}\."
    with pytest.raises(TypeError, match=rf"must be a {wanted}.*but is a {other}\."):
        getattr(method.module, method.new_rows)(fitted(other), method.data(0)[0])


@for_methods()
def test_the_input_is_neither_changed_nor_shared(method):
    x, *rest = method.data(0)
    model = method.fit(x, *rest)
    np.testing.assert_array_equal(x, method.data(0)[0])
    jax.block_until_ready(model)
    x[:] = 7
    assert_same_bits(model, fitted(method.name))


@for_methods()
def test_bad_input_names_its_cause(method):
    x, *rest = method.data(0)
    frame = pd.DataFrame(x).add_prefix("c")
    with pytest.raises(TypeError, match="'c1'"):
        method.fit(frame.assign(c1="?"), *rest)
    with pytest.raises(ValueError, match=r"NaN.*'c2'"):
        method.fit(frame.assign(c2=frame.c2.where(frame.index != 4)), *rest)
    with pytest.raises(TypeError, match=r"'c3'.*categories"):
        method.fit(frame.assign(c3=pd.Categorical(frame.c3)), *rest)
    with pytest.raises(ValueError, match="too few rows"):
        method.fit(x[:0], *[part[:0] for part in rest])
    with pytest.raises(ValueError, match="two axes"):
        method.fit(x[:, 0], *rest)


@for_methods(lambda method: method.new_rows)
def test_a_new_row_does_not_depend_on_its_company(method):
    apply = functools.partial(getattr(method.module, method.new_rows), fitted(method.name))
    rows = method.data(1)[0][:8]
    others = np.concatenate([method.data(2)[0][:5], rows[:3]])
    assert_close(method, apply(others)[5:], apply(rows)[:3])
    with pytest.raises(ValueError, match="columns"):
        apply(rows[:, :-1])


@for_methods()
def test_a_model_is_frozen_and_has_a_short_repr(method):
    model = fitted(method.name)
    assert len(repr(model)) < 500
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, method.result, None)


@for_methods(lambda method: not method.differentiable)
def test_a_fit_without_a_derivative_refuses(method):
    x, *rest = method.data(0)
    with pytest.raises(TypeError, match="has no derivative"):
        jax.eval_shape(jax.grad(lambda x: getattr(method.fit(x, *rest), method.result).mean()), x)


@for_methods(is_slow=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_under_x64_floats_keep_their_width(method, dtype):
    with jax.enable_x64():
        model = jax.eval_shape(method.fit, *[part.astype(dtype) for part in method.data(0)])
    assert getattr(model, method.result).dtype in (dtype, np.int32)


DEGENERATE = {
    "equal": np.ones_like,
    "twins": lambda x: x[np.arange(len(x)) // 2],
    "tiny": lambda x: x * 1e-25,
    "huge": lambda x: x * 1e25,
    "outlier": lambda x: np.r_[x[1:], 1e12 * x[:1]],
}
# Each of these holds a sum of squares, which is past 1e50 and so has no float32.
OVERFLOWS = {"pca", "classical_scaling", "isomap", "kmeans", "gaussian_mixture", "nmf"}


@for_methods(is_slow=True)
@pytest.mark.parametrize("kind", DEGENERATE)
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_degenerate_rows_give_a_finite_result_unless_that_overflows(method, kind):
    x, *rest = method.data(0)
    if kind == "huge" and method.name in OVERFLOWS:
        with pytest.raises(ValueError, match="overflow"):
            method.fit(DEGENERATE[kind](x), *rest)
    else:
        assert np.isfinite(getattr(method.fit(DEGENERATE[kind](x), *rest), method.result)).all()


def in_float64(tree):
    def widen(leaf):
        return leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(widen, tree)


def assert_gradient(function, point):
    direction = np.random.default_rng(0).normal(size=point.shape)
    value_and_gradient = jax.jit(jax.value_and_grad(function))
    expected = slope(lambda at: value_and_gradient(at)[0], point, direction)
    assert expected != 0
    np.testing.assert_allclose(np.sum(value_and_gradient(point)[1] * direction), expected, 1e-4)


# A SOM's results for new rows are whole numbers, as labels are.
@for_methods(
    lambda method: method.new_rows and method.name != "som" and method.result != "labels",
    is_slow=True,
)
def test_new_rows_have_the_right_gradient(method):
    model, rows = fitted(method.name), method.data(1)[0][:8]
    rows = rows + np.random.default_rng(0).uniform(0.1, 0.5, rows.shape) * (rows != 0)
    with jax.enable_x64():
        apply = functools.partial(getattr(method.module, method.new_rows), in_float64(model))
        assert_gradient(lambda at: jnp.square(apply(rows * (1 + at / 10))).sum(), 0 * rows)


@for_methods()
def test_a_saved_model_comes_back_whole(method, tmp_path):
    things = [fitted(method.name)]
    if method.is_iterative:
        problem = method.module.prepare(*method.data(0), *method.size, **method.settings)
        things.append(method.module.init(problem, **method.keyed()))
    for thing in things:
        jaxdr.save(tmp_path / "saved.npz", thing)
        loaded = jaxdr.load(tmp_path / "saved.npz")
        assert jax.tree.structure(loaded) == jax.tree.structure(thing)
        assert_same_bits(loaded, thing)


@for_methods()
def test_the_files_of_every_release_open_and_work(method):
    since = [(folder / f"{method.name}.npz").exists() for folder in saved.FOLDERS].index(True)
    for folder in saved.FOLDERS[since:]:
        with np.load(folder / f"{method.name}-results.npz") as promised:
            for name, got in saved.results_of(method, folder).items():
                if (method.name, name) == ("umap", "resumed"):  # the changelog has its new rate
                    np.testing.assert_allclose(got, promised[name], 0.03)
                else:
                    assert_close(method, got, promised[name])
        flags = jaxdr.load(folder / f"{method.name}.npz").status.flags
        assert flags.keys() - {"far_from_origin"} <= fitted(method.name).status.flags.keys()


@for_methods(is_slow=True)
def test_it_lowers_for_accelerators_at_full_precision(method, accelerator):
    def analysis(*data):
        model = method.fit(*data)
        apply = getattr(method.module, method.new_rows) if method.new_rows else lambda *_: None
        return jax.tree.leaves((model, apply(model, data[0])))

    assert_lowers(analysis, *method.data(0))


def frame_of(x, prefix="c"):
    return pd.DataFrame(x).add_prefix(prefix)


@for_methods()
def test_a_frames_names_are_kept_and_saved_and_compile_nothing(method, tmp_path):
    x, *rest = method.data(0)
    assert fitted(method.name).feature_names is None
    method.fit(x, *rest)
    with compilations() as events:
        model = method.fit(frame_of(x), *rest)
    assert not events
    jaxdr.save(tmp_path / "model", model)
    assert jaxdr.load(tmp_path / "model").feature_names == tuple(frame_of(x))
    assert "feature_names=('c0'" in repr(model)


@for_methods(lambda method: method.new_rows)
def test_new_rows_are_matched_by_name(method):
    x, *rest = method.data(0)
    apply, rows = getattr(method.module, method.new_rows), method.data(1)[0][:8]
    model, frame = method.fit(frame_of(x), *rest), frame_of(rows)
    expected, turned = apply(fitted(method.name), rows), frame.iloc[:, ::-1]
    with compilations() as events:
        for each in (
            turned,
            turned.assign(note="text"),
            pl.DataFrame(turned.to_dict("list")),
            rows,
        ):
            np.testing.assert_array_equal(apply(model, each), expected)
    assert not events
    with pytest.raises(ValueError, match=r"lacks the columns 'c1'.*It has 'other'"):
        apply(model, frame.rename(columns={"c1": "other"}))


@for_methods()
def test_help_lists_every_field(method):
    model = fitted(method.name)
    described = pydoc.plaintext.document(type(model)).split("Method resolution order")[0]
    described = described.split("Attributes:")[1]
    fields = [field.name for field in dataclasses.fields(model) if field.name[0] != "_"]
    assert [name for name in fields if f"{name}:" not in described] == []


class AnnData:
    """As the real one, NumPy would take it for a sequence of sequences."""

    obsm, shape = None, (60, 5)

    def __len__(self):
        return 60

    def __getitem__(self, index):
        raise AssertionError("It was walked.")


@for_methods()
def test_a_wrong_container_is_told_what_to_pass(method):
    x, *rest = method.data(0)
    for container, remedy in ((AnnData(), r"\.X"), (pl.LazyFrame(x), r"\.collect\(\)")):
        with pytest.raises(TypeError, match=remedy):
            method.fit(container, *rest)
        if method.new_rows:
            with pytest.raises(TypeError, match=remedy):
                getattr(method.module, method.new_rows)(fitted(method.name), container)
