import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.linalg import subspace_angles

from jaxdr._core.ops.linalg.eigen import operator_eigenpairs, top_eigenpairs
from jaxdr._core.runtime.contexts import at_full_precision
from tests.oracles import assert_derivative

AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 200)))[0]


def with_spectrum(leading, rest):
    return AXES * np.r_[leading, np.linspace(*rest, 200 - len(leading))] @ AXES.T


@jax.jit
@at_full_precision
def iterative(matrix):
    return operator_eigenpairs(Partial(jnp.matmul, matrix), len(matrix), 3, matrix.dtype)


@pytest.mark.parametrize(
    ("leading", "rest"),
    [
        ([5, 5, 5], (4.9, 0)),
        ([3, 2, 1], (0, 0)),
        ([3, 2, 1], (0.9, -50)),
        ([1, 0.999, 0.998], (0.99, 0)),
    ],
    ids=["repeated", "low rank", "indefinite", "crowded"],
)
def test_the_iterative_solver_finds_every_leading_pair(leading, rest):
    pairs = iterative(np.float32(with_spectrum(leading, rest)))
    assert pairs.converged
    np.testing.assert_allclose(pairs.values, leading, atol=1e-4)
    assert subspace_angles(np.float64(pairs.vectors), AXES[:, :3]).max() < 3e-3


def test_zeros_converge_and_nan_does_not():
    assert iterative(np.zeros((200, 200), np.float32)).converged
    assert not iterative(np.full((200, 200), np.nan, np.float32)).converged


@pytest.mark.exhaustive
@pytest.mark.parametrize("solve", [iterative, lambda matrix: top_eigenpairs(matrix, 3)])
def test_derivatives_are_right_where_kept_and_discarded_eigenvalues_repeat(float64, solve):
    def score(matrix):
        pairs = solve((matrix + matrix.T) / 2)
        y = pairs.scaled_by(jnp.sqrt)
        return jnp.sin(30 * y @ y[0]).sum() + (pairs.vectors @ pairs.vectors[1])[2]

    assert_derivative(score, with_spectrum([5, 3, 3], (1, 1)))


@pytest.mark.exhaustive
def test_more_copies_than_a_block_holds_are_found_or_flagged():
    expected = np.r_[[5.0] * 11, 4.95]
    matrix = np.float32(with_spectrum(expected, (4.9, 0)))
    pairs = at_full_precision(operator_eigenpairs)(
        Partial(jnp.matmul, matrix), 200, 12, matrix.dtype
    )
    assert not pairs.converged or np.allclose(pairs.values, expected, atol=1e-4)
