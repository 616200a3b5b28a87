"""Rows of one shape, so that the tests share compiled code."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles


def cloud(seed=0):
    return np.float32(np.random.default_rng(seed).normal(size=(60, 5)) * [5, 3, 2, 1, 1])


def degrees(a, b):
    return np.degrees(subspace_angles(np.float64(a), np.float64(b)).max())


def assert_same_axes(got, expected, tolerance=1e-3):
    """Equal but for each column's sign."""
    got = np.asarray(got) * np.sign((np.asarray(got) * expected).sum(axis=0))
    np.testing.assert_allclose(got, expected, atol=tolerance * np.abs(expected).max())


def shares_compiles_with(name):
    """Run on the worker that has the method's rule tests."""
    return pytest.mark.xdist_group(name)
