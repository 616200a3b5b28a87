import jax
import numpy as np
import pytest

from jaxdr import datasets


def roll(t, h):
    return t * np.cos(t), h, t * np.sin(t)


def helix(t):
    return (2 + np.cos(8 * t)) * np.cos(t), (2 + np.cos(8 * t)) * np.sin(t), np.sin(8 * t)


def ten_columns(a, b, c, d, e):
    curved = np.cos(a), np.tanh(3 * b), a + c, d * np.sin(b), np.sin(a + e), e * np.cos(b)
    return *curved, e + d, b, c * d, a


FORMULAS = {
    "swiss_roll": roll,
    "broken_swiss_roll": roll,
    "helix": helix,
    "twin_peaks": lambda u, v: (u, v, 10 * np.sin(np.pi * u) * np.tanh(3 * v)),
    "high_dimensional": ten_columns,
    "blobs": lambda *center: center,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_rows_are_their_formula_plus_noise(name):
    data = getattr(datasets, name)(243, key=jax.random.key(0), noise=0.01)
    errors = np.asarray(data.x) - np.transpose(FORMULAS[name](*np.float64(data.coordinates).T))
    scales = [0.01, 0.01, 0.1] if name == "twin_peaks" else 0.01
    np.testing.assert_allclose(errors.std(axis=0), scales, rtol=0.2)
    assert len(np.unique(data.labels)) > 1


def test_the_broken_roll_has_a_gap_between_equal_halves():
    t = np.asarray(datasets.broken_swiss_roll(243, key=jax.random.key(0)).coordinates)[:, 0]
    assert [(t <= 2.7 * np.pi).sum(), (t >= 3.3 * np.pi).sum()] == [122, 121]


def test_a_key_is_needed():
    with pytest.raises(ValueError, match="key"):
        datasets.helix(10)
